"""The output tokens of a picture that a Gemini model draws, by Google's price list."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO

from ..usage import Usage
from .media import HEADER

LEAST_TOKENS = 258  # that any of its models has billed for one
_FLASH = {"512": 747, "1K": 1120, "2K": 1680, "4K": 2520}
_PRO = {"512": 1120, "1K": 1120, "2K": 1120, "4K": 2000}
_FIRST = 1290  # Gemini 2.5, which has one size


def image_size(pixels: int) -> str:
    """Google's `imageSize` that is nearest to so many pixels. Each has four times those of the last."""
    return "512" if pixels < 2**19 else "1K" if pixels < 2**21 else "2K" if pixels < 2**23 else "4K"


def tokens_at(model: str, size: str) -> int:
    return _FIRST if "gemini-2" in model else (_PRO if "-pro" in model else _FLASH)[size]


def tokens_of(model: str, content: str) -> int:
    """Of a picture in base64. One whose size cannot be read counts as 1K."""
    import imagesize

    try:
        width, height = imagesize.get(BytesIO(base64.b64decode(content[:HEADER])), exif_rotation=False)
    except ValueError:
        width = height = 0
    return tokens_at(model, image_size(width * height) if min(width, height) > 0 else "1K")


def with_pictures(usage: Usage, model: str, drawn: Sequence[str], *, is_final: bool = True) -> Usage:
    """Counts the pictures, in base64, that a report leaves out or passes off as text."""
    shares, shown = usage.shares or {}, usage.output - usage.reasoning
    reported = shares.get("image_output", 0)
    if not drawn or (is_final and reported >= LEAST_TOKENS * len(drawn)):
        return usage
    tokens = max(reported, sum(tokens_of(model, each) for each in drawn))
    if is_final and shown >= LEAST_TOKENS * len(drawn):
        return replace(usage, shares={**shares, "image_output": min(tokens, shown)})
    return replace(usage, output=usage.output + tokens - reported, shares={**shares, "image_output": tokens})
