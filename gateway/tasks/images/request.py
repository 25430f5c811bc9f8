"""A caller's request for images, checked and put as the upstream takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from ....generated import models as wire
from ...conversation import Json
from ...dialects.content import refuse_fields, set_fields
from ...errors import BadRequest
from ...limits.limiter import Share
from ...uploads import Upload
from .inputs import read_images

_GENERATION_FIELDS = (
    "prompt", "size", "background", "complexity", "frame_count", "frame_duration_ms", "moderation",
    "output_compression", "output_format", "quality", "style",
)  # fmt: skip
_REFUSED = {
    "svg": "it would call a second model, which has no price here",
    "store": "edits are stateless",
    "previous_request_id": "edits are stateless; send the image again",
}


@dataclass(slots=True)
class ImageRequest:
    """A generation, an edit or a variation."""

    body: Mapping[str, Any]
    path: str
    fields: Json  # for the upstream
    event_prefix: str = ""

    @property
    def count(self) -> int:
        return int(self.body.get("n") or 1)

    @property
    def input_images(self) -> int:
        given = self.fields.get("image", [])
        return (len(given) if isinstance(given, list) else 1) + len(self.fields.keys() & {"mask", "markup"})


def generation(body: wire.ImageGenerationRequest) -> ImageRequest:
    return ImageRequest(body, "/images/generations", _generation_fields(body), "image_generation")


async def edit(share: Share, body: wire.ImageEditForm | wire.ImageEditRequest) -> ImageRequest:
    fields = _generation_fields(body) | set_fields(body, "input_fidelity", "encrypted_edit_state")
    sources = set_fields(body, "image", "images")
    if len(sources) != 1:
        raise BadRequest("an edit needs either image, in a form, or images, in JSON", param="images")
    param, given = sources.popitem()
    images = given if isinstance(given, list) else [given]
    fields |= await share.run(read_images, param, images, set_fields(body, "mask", "markup"))
    return ImageRequest(body, "/images/edits", fields, "image_edit")


async def variation(share: Share, body: wire.ImageVariationForm) -> ImageRequest:
    files = await share.run(read_images, "image", [cast(Upload, body["image"])], {})
    return ImageRequest(body, "/images/variations", set_fields(body, "size") | files)


def _generation_fields(body: wire.ImageGenerationRequest) -> Json:
    refuse_fields(body, _REFUSED)
    if not body.get("stream"):
        refuse_fields(body, {"partial_images": "it needs stream: true"})
        return set_fields(body, *_GENERATION_FIELDS)
    if body.get("response_format") == "url":
        raise BadRequest("response_format: a stream carries only base64", param="response_format")
    if body.get("output_format") in ("gif", "svg"):
        raise BadRequest("output_format: a stream carries only png, jpeg or webp", param="output_format")
    return set_fields(body, *_GENERATION_FIELDS, "stream", "partial_images")
