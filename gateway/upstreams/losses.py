"""Names, for `X-Dropped-Fields`, what a written request lacks of the caller's messages and fields."""

import orjson

from ..conversation import Media, Reasoning, Request, Text
from ..dialects.fields import unread
from ..dialects.protocols import FIELDS
from .providers.profiles import Profile

_DETAILS = {"cohere": ("low", "high"), **dict.fromkeys(("chat", "responses"), ("low", "high", "original"))}
_PAST_REASONING = {
    "chat": "messages.reasoning_content",
    "responses": "input.summary",
    "gemini": "contents.parts.thought",
    **dict.fromkeys(("messages", "cohere"), "messages.content.thinking"),
}
_OPENING = 40  # characters, by which a text is found in the payload


def name_losses(request: Request, media: list[Media], profile: Profile, payload: bytes) -> None:
    if request.original is None:
        return
    dialect, notes = request.original.dialect, request.notes
    thought, has_phase, has_speaker = "", False, False
    for message in request.messages:
        has_speaker = has_speaker or (bool(message.name) and message.role != "user")
        for part in message.parts if message.role == "assistant" else ():
            if type(part) is Text:
                has_phase = has_phase or bool(part.phase)
            elif type(part) is Reasoning and not part.seal:
                thought = part.text or thought
    # Most providers take back only the reasoning that they signed.
    if thought and orjson.dumps(thought[:_OPENING])[1:-1] not in payload:
        notes.drop(_PAST_REASONING[dialect])
    if request.is_native:
        return
    notes.drop(*(name for name in unread(request.source, FIELDS[dialect]) if name not in notes.passed))
    if has_phase and b'"phase":' not in payload:
        notes.drop("input.phase")
    if has_speaker and not (profile.protocol == "chat" and profile.quirks.speaker_names):
        notes.drop("messages.name")
    if media:
        _name_for_media(request, media, profile.protocol, is_googles=dialect == "gemini")


def _name_for_media(request: Request, media: list[Media], protocol: str, *, is_googles: bool) -> None:
    usual, taken = (None, "auto"), _DETAILS.get(protocol, ())
    lacks_detail = any(each.detail not in usual + taken * (each.kind == "image") for each in media)
    # Gemini has one resolution for the whole request.
    if lacks_detail and not (protocol == "gemini" and all(each.detail == "low" for each in media)):
        request.notes.drop("mediaResolution" if is_googles else "detail")
    named = (each for each in media if each.filename and not each.file_id)
    if any(
        protocol == "gemini" or each.kind != "file" or (each.url and protocol == "responses")
        for each in named
    ):
        request.notes.drop("displayName" if is_googles else "filename")
