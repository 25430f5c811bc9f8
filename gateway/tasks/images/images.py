"""Generating, editing and varying images, answered whole or as a stream."""

from collections.abc import AsyncGenerator
from typing import Any, cast

from ....generated import models as wire
from ... import clock
from ...conversation import Json
from ...dialects.codec import sse
from ...errors import Unsupported, UpstreamFault
from ...models.catalog import Destination
from ..media import each_event, integer, text_of
from .billing import BaseImageTask, write_usage
from .outputs import SIGNATURES, content_of, format_of

_BACKGROUNDS = ("transparent", "opaque")
_QUALITIES = ("low", "medium", "high", "xhigh", "max")


class ImageTask(BaseImageTask[wire.ImageList]):
    """All the images in one answer."""

    async def run(self, destination: Destination) -> AsyncGenerator[wire.ImageList]:
        async with self._send() as answer:
            assert isinstance(answer, dict)
            made = [answer | image for image in answer["data"][: self._count]]
            usage = await self._finish(made, [answer.get("usage")])
            images: wire.ImageList = {
                "created": int(clock.now()),
                "model": destination.model.id,
                "data": [await self._image(destination, image) for image in _at_least_one(made)],
                "usage": usage,
            }
            if answer.get("background") in _BACKGROUNDS:
                images["background"] = answer["background"]
            if answer.get("quality") in _QUALITIES:
                images["quality"] = answer["quality"]
            kinds = {_format(image, answer) for image in images["data"]}
            is_news = answer.get("output_format") or kinds != {
                self._request.body.get("output_format") or "png"
            }
            if is_news and len(kinds) == 1 and (kind := kinds.pop()) in SIGNATURES.values():
                images["output_format"] = kind
            if answer.get("size"):
                images["size"] = text_of(answer["size"])
        yield images

    async def _image(self, destination: Destination, source: Json) -> wire.GeneratedImage:
        image: wire.GeneratedImage
        content = await content_of(source, destination.route.upstream)
        if content is None:  # even if base64 was asked for: the image is made, and has to be paid for
            image = {"url": source["url"]}
        elif self._request.body.get("response_format") == "url":
            kind = format_of(content)
            media_type = f"image/{kind.replace('svg', 'svg+xml')}" if kind else "application/octet-stream"
            image = {"url": f"data:{media_type};base64,{content}"}
        else:
            image = {"b64_json": content}
        for name in ("revised_prompt", "encrypted_edit_state"):
            if source.get(name):
                image[name] = text_of(source[name])
        if "revised_prompt" in image and (guard := self.scope.guard(destination.model)):
            image["revised_prompt"] = guard.restored(image["revised_prompt"])
        return image


class StreamedImageTask(BaseImageTask[bytes]):
    """Finished images wait in `closing`, so that none leaves before its charge is on disk."""

    async def run(self, destination: Destination) -> AsyncGenerator[bytes]:
        finished: list[Json] = []
        self._images = 1  # an image counts from when it is begun
        async with self._send() as reply:
            if isinstance(reply, dict):
                finished = [reply | image for image in reply["data"][: self._count]]
                reports = [reply.get("usage")]
            else:
                async for event in each_event(reply):
                    stage = event.get("type", "").rpartition(".")[2]
                    if stage not in ("partial_image", "completed") or len(finished) == self._count:
                        continue
                    self.has_worked, self._images = True, len(finished) + 1
                    self._note_made(event)
                    if stage == "completed":
                        finished.append(event)
                        if len(finished) == self._count:  # at once, in case the stream then stalls
                            await self._finish(finished, [each.get("usage") for each in finished])
                    else:
                        yield await self._preview(destination, event)
                    reply.progressed()
                reports = [each.get("usage") for each in finished]
            if not finished and self._previews:
                raise UpstreamFault("the model made no image")
            usage = await self._finish(finished, reports)
            ends = [await self._event(destination, "completed", each) for each in _at_least_one(finished)]
        for end in ends:
            end["usage"] = usage | write_usage({}, 1)
        ends[-1]["usage"] = usage | {"images": 1}  # the tokens are all shown with the last image
        self.closing = b"".join(sse(end, end["type"]) for end in ends)
        yield b""

    async def _preview(self, destination: Destination, source: Json) -> bytes:
        self._previews += 1
        preview = await self._event(destination, "partial_image", source)
        preview["partial_image_index"] = integer(source.get("partial_image_index", self._previews - 1))
        return sse(preview, preview["type"])

    async def _event(self, destination: Destination, stage: str, source: Json) -> wire.ImageEvent:
        content = await content_of(source, destination.route.upstream)
        if content is None:
            raise Unsupported("stream: this model gives links, which a stream cannot carry", param="stream")
        if (kind := format_of(content)) not in ("png", "jpeg", "webp"):
            raise Unsupported("stream: a stream carries only PNG, JPEG and WebP images", param="stream")
        return {
            "type": cast(Any, f"{self._request.event_prefix}.{stage}"),
            "b64_json": content,
            "created_at": int(clock.now()),
            "background": source["background"] if source.get("background") in _BACKGROUNDS else "auto",
            "output_format": "jpeg" if kind == "jpeg" else "webp" if kind == "webp" else "png",
            "quality": source["quality"] if source.get("quality") in _QUALITIES else "auto",
            "size": text_of(source.get("size") or "auto"),
        }


def _format(image: wire.GeneratedImage, answer: Json) -> Any:
    """By its bytes, since some servers repeat the format that was asked for. A link's is taken on trust."""
    content = image.get("b64_json") or (image.get("url") or "").partition(";base64,")[2]
    return format_of(content) if content else text_of(answer.get("output_format") or "")


def _at_least_one(images: list[Json]) -> list[Json]:
    if not images:
        raise UpstreamFault("the model made no image")
    return images
