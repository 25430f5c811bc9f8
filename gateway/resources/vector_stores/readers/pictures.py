"""Which pictures the caller is told of, since none is read."""

from io import BytesIO

import imagesize

ICON_PIXELS = 150 * 150


def may_hold_text(picture: bytes) -> bool:
    """Any but an icon or a small logo. A drawing or an embedded file has no size to go by."""
    width, height = imagesize.get(BytesIO(picture))
    return bool(width < 0 or width * height > ICON_PIXELS)
