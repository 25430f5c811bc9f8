"""Images: generations, edits and variations."""

from ...gateway.models.catalog import Model
from ...gateway.pipeline.pipeline import perform, perform_stream
from ...gateway.tasks.images.images import ImageTask, StreamedImageTask
from ...gateway.tasks.images.request import ImageRequest, edit, generation, variation
from ...gateway.tasks.media import failure_event
from ...generated import operations as op
from ...generated.models import (
    ImageEditForm,
    ImageEditRequest,
    ImageGenerationRequest,
    ImageList,
    ImageVariationForm,
)
from ..call import Call, Stream, handles
from ._streams import event_stream


@handles(op.create_image)
async def create_image(call: Call[ImageGenerationRequest]) -> ImageList | Stream:
    return await _create(call, await call.model(call.body["model"], "image"), generation(call.body))


@handles(op.create_image_edit)
async def create_image_edit(call: Call[ImageEditForm | ImageEditRequest]) -> ImageList | Stream:
    return await _create(
        call, await call.model(call.body["model"], "image"), await edit(call.share, call.body)
    )


@handles(op.create_image_variation)
async def create_image_variation(call: Call[ImageVariationForm]) -> ImageList:
    model, request = await call.model(call.body["model"], "image"), await variation(call.share, call.body)
    return await perform(call, model, ImageTask(request))


async def _create(call: Call, model: Model, request: ImageRequest) -> ImageList | Stream:
    if not request.fields.get("stream"):
        return await perform(call, model, ImageTask(request))
    task = StreamedImageTask(request)
    pieces = perform_stream(call, model, task)
    return event_stream(pieces, bytes, failure_event)
