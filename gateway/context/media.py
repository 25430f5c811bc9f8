"""What images, audio and files are taken to cost when the engine cannot be asked."""

import base64
import io
import math

from ..conversation import Media

PATCH = 28  # pixels along one token's side, the finest grid in common use
LEAST_TOKENS = 256  # many engines scale any image up to a fixed grid
LARGEST_IMAGE = 16_384
# Some models bill an image of any size at over 2,000 tokens, and some use a grid of 14 pixels.
LEAST_HELD, FINER_GRID = 2560, 4
UNKNOWN_SIZE = 4096  # behind a URL, or unreadable
HEADER = 2**16  # base64 characters that nearly always hold an image's size
STEADY_AUDIO = ("audio/wav", "audio/mpeg", "audio/mp3")  # at least 1,000 bytes a second, even of silence
SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")  # PNG, JPEG, GIF and WebP


def most_tokens(media: Media) -> int:
    """Never less than `media_tokens`, and reads nothing."""
    return LARGEST_IMAGE if media.kind == "image" and media.data else media_tokens(media)


def unseen_tokens(media: Media, room: int, image_tokens: int | None = None) -> int:
    """The most that it is taken to add to a counted prompt, which leaves `room` in the window.

    A few bytes of a PDF or a video can hold any number of pages or seconds, so they may fill all of it.
    `image_tokens` is the most that the model bills for an image, if that is unusually many.
    """
    size, media_type = len(media.data or "") * 3 // 4, media.media_type or ""
    if media.kind == "image":
        guess = media_tokens(media)
        usual = min(LARGEST_IMAGE, max(LEAST_HELD, FINER_GRID * guess)) if size else LARGEST_IMAGE
        return (image_tokens or usual) - guess
    if size and media_type.startswith("text/"):
        return LEAST_TOKENS + size
    return LEAST_TOKENS + size // 25 if size and media_type in STEADY_AUDIO else room


def media_tokens(media: Media) -> int:
    if not media.data:
        return UNKNOWN_SIZE
    if media.kind == "image":
        return _image_tokens(media.data[:HEADER]) or _image_tokens(media.data) or UNKNOWN_SIZE
    size = len(media.data) * 3 // 4
    if media.kind == "audio":
        return LEAST_TOKENS + size // 100
    if (media.media_type or "").startswith("text/"):
        return LEAST_TOKENS + size // 2
    return UNKNOWN_SIZE + size // 16


def _image_tokens(data: str) -> int | None:
    # Not by Pillow, which is in an extra: a count must not depend on what is installed.
    import imagesize

    try:
        content = base64.b64decode(data)
        if not content.startswith(SIGNATURES):
            return None
        width, height = imagesize.get(io.BytesIO(content), exif_rotation=False)
    except ValueError:  # the engine is the judge of an image
        return None
    if min(width, height) < 1:
        return None
    return min(LARGEST_IMAGE, LEAST_TOKENS + math.ceil(width / PATCH) * math.ceil(height / PATCH))
