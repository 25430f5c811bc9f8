"""What all the turns of a conversation have in common."""

import hashlib
from collections.abc import Iterator

from ...conversation import Media, Request, Text

MEDIA_SAMPLE = 4096  # characters from the end of a picture's data, which tell it from others


def conversation_of(request: Request) -> bytes | None:
    """A digest of the caller's cache key, or else of every message up to the first answer to a user.

    The system prompt alone is not enough, nor the first user message: an agent opens every conversation
    with the same ones. Cache marks are left out, since they move from turn to turn.
    """
    key = request.source.get("prompt_cache_key")
    texts = [key] if key and isinstance(key, str) else list(_opening(request))
    return hashlib.sha256(b"\0".join(text.encode() for text in texts)).digest() if any(texts) else None


def _opening(request: Request) -> Iterator[str]:
    user_has_spoken = False
    for message in request.messages:
        if message.role == "assistant" and user_has_spoken:
            return
        if message.role == "system" and user_has_spoken:  # a reminder, which later turns may drop
            continue
        user_has_spoken |= message.role == "user"
        for part in message.parts:
            if isinstance(part, Text):
                yield part.text
            elif isinstance(part, Media):
                yield (part.data or part.url or "")[-MEDIA_SAMPLE:]
