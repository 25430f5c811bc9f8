"""The image files of a thread's messages."""

from collections.abc import Sequence
from typing import IO

from ....generated.models import ThreadMessageRequest
from ... import extras
from ...errors import BadRequest
from ..files import open_file
from ..objects import Storage

MAX_IMAGE_FILES = 500  # in one request


async def check_images(storage: Storage, requests: Sequence[ThreadMessageRequest] | None) -> None:
    """Before messages are stored, since one bad image would fail every later run of their thread."""
    file_ids = dict.fromkeys(
        part["image_file"]["file_id"]
        for request in requests or ()
        if not isinstance(request["content"], str)
        for part in request["content"]
        if part["type"] == "image_file"
    )
    if len(file_ids) > MAX_IMAGE_FILES:
        raise BadRequest(f"one request may name at most {MAX_IMAGE_FILES} image files", param="content")
    for file_id in file_ids:
        _, file = await open_file(storage, file_id)
        with file:
            await storage.scope.share.run(image_type, file, file_id)


def image_type(file: IO[bytes], file_id: str) -> str:
    """The media type, by the file's first bytes. It blocks."""
    extras.refuse_without("media", "image files in a thread")
    from PIL import Image

    try:
        with Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            return "image/jpeg" if image.format == "MPO" else f"image/{str(image.format).lower()}"
    except Exception:  # Pillow's readers fail in many ways
        message = f"file {file_id} is not a PNG, JPEG, GIF or WebP image of a usable size"
        raise BadRequest(message, param="content") from None
