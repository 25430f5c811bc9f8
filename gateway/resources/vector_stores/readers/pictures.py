"""Which pictures the caller is told of, since none is read."""

from io import BytesIO

import imagesize

from .document import OCR

ICON_PIXELS = 150 * 150


def may_hold_text(picture: bytes) -> bool:
    """Any but an icon or a small logo. A drawing or an embedded file has no size to go by."""
    width, height = imagesize.get(BytesIO(picture))
    return bool(width < 0 or width * height > ICON_PIXELS)


def not_read(count: int) -> str:
    which = "1 picture or embedded file was" if count == 1 else f"{count} pictures or embedded files were"
    return f"{which} not read; {OCR}" if count else ""
