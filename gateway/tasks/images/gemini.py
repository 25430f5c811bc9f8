"""Gemini's image models, which draw one picture for each call of `generateContent`."""

import base64
import math
import re

from ...context import pictures
from ...conversation import Finish, Json, Media, Usage, WholeFragment
from ...dialects.gemini.upstream_answer import AnswerReader
from ...dialects.usage import modalities_of
from ...errors import BadRequest, Unsupported
from ...upstreams.route import Route
from ..media import text_of
from .request import ImageRequest

_RATIOS = ((1, 1), (2, 3), (3, 2), (3, 4), (4, 3), (4, 5), (5, 4), (9, 16), (16, 9), (21, 9))
_READ = ("prompt", "size", "image", "stream")
_REFUSED = {
    **dict.fromkeys(("mask", "markup"), "say in the prompt what is to change"),
    "encrypted_edit_state": "send the image again",
}
_VARIATION = "Make a variation of this image."
# Beside the picture: its caption, and from Gemini 3 on the thinking, which cannot be turned off.
_TEXT_TOKENS, _THINKING_TOKENS = 512, 4096
_MOST_INPUT_TOKENS = 4096  # of one image: 1,120 from Gemini 3 on, and before it 258 for each tile
_PROMPT_MARGIN = 64


class Drawing:
    """One request for images, as one Gemini route takes it."""

    def __init__(self, request: ImageRequest, route: Route) -> None:
        """Raises if the route cannot make what is asked for."""
        self._request, self._model, fields = request, route.model, request.fields
        for name in _REFUSED.keys() & fields.keys():
            raise Unsupported(f"{name} is not supported by this model: {_REFUSED[name]}", param=name)
        for name, value in (
            ("background", "transparent"),
            ("output_format", "gif"),
            ("output_format", "svg"),
        ):
            if fields.get(name) == value:
                raise Unsupported(f"{name}: this model makes no {value} images", param=name)
        self.dropped = [name for name, value in fields.items() if name not in _READ and value != "auto"]
        self._prompt = fields.get("prompt", _VARIATION)
        is_first = "gemini-2" in route.model
        self._config = _image_config(fields.get("size") or "auto", has_sizes=not is_first)
        self.picture_tokens = pictures.tokens_at(route.model, self._config.get("imageSize", "1K"))
        self.output_limit = self.picture_tokens + (_TEXT_TOKENS if is_first else _THINKING_TOKENS)

    def most_tokens(self) -> dict[str, int]:
        """Of one call. A prompt can have it spend all of its output on pictures."""
        return {
            "input": len(self._prompt.encode()) + _PROMPT_MARGIN,
            "image_input": self._request.input_images * _MOST_INPUT_TOKENS,
            "output": 0,
            "image_output": self.output_limit,
        }

    def body(self) -> Json:
        """This blocks."""
        given, parts = self._request.fields.get("image", []), list[Json]()
        for image in given if isinstance(given, list) else [given]:
            image.file.seek(0)
            data = base64.b64encode(image.file.read()).decode()
            parts.append({"inlineData": {"mimeType": image.media_type, "data": data}})
        config: Json = {"responseModalities": ["IMAGE"], "maxOutputTokens": self.output_limit}
        return {
            "contents": [{"role": "user", "parts": [*parts, {"text": self._prompt}]}],
            "generationConfig": config | ({"imageConfig": self._config} if self._config else {}),
        }

    def read(self, answer: Json) -> tuple[str | None, Json, bool]:
        """Its last picture, its usage in OpenAI's shape, and whether Google blocked it."""
        fragments = AnswerReader("", is_native=True).read_event(answer)
        parts = [each.part for each in fragments if isinstance(each, WholeFragment)]
        drawn = [text_of(part.data) for part in parts if isinstance(part, Media) and part.kind == "image"]
        usage = next((each for each in fragments if isinstance(each, Usage)), Usage())
        usage = pictures.with_pictures(usage, self._model, drawn)
        seen = modalities_of(usage, "{}_input", "cached_{}_input").get("image", 0)
        report = {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"image_tokens": seen},
            "output_tokens": usage.output,
            "output_tokens_details": {"image_tokens": modalities_of(usage, "{}_output").get("image", 0)},
        }
        is_blocked = any(isinstance(each, Finish) and each.reason == "content_filter" for each in fragments)
        return drawn[-1] if drawn else None, report, is_blocked


def no_picture(*, is_blocked: bool) -> BadRequest:
    if is_blocked:
        return BadRequest("the model's provider blocked the prompt or its image", code="prompt_blocked")
    return BadRequest("the model made no image of this prompt; describe a picture", code="no_image")


def _image_config(size: str, *, has_sizes: bool) -> Json:
    """The model has fixed shapes, of which it makes the nearest."""
    if size == "auto":
        return {}
    if not (sides := re.fullmatch(r"([1-9][0-9]{0,4})x([1-9][0-9]{0,4})", size)):
        raise BadRequest("size must be auto, or WIDTHxHEIGHT", param="size")
    width, height = int(sides[1]), int(sides[2])
    across, down = min(_RATIOS, key=lambda ratio: abs(math.log(ratio[0] * height / (ratio[1] * width))))
    config, name = {"aspectRatio": f"{across}:{down}"}, pictures.image_size(width * height)
    return config | {"imageSize": name} if has_sizes and name in ("2K", "4K") else config
