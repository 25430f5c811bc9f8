"""What a request for images is held for and charged: its images, their size and quality, and its tokens."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

import orjson

from ....generated import models as wire
from ...billing.claim import Claim
from ...billing.money import RateCard
from ...conversation import Json
from ...dialects.gemini.upstream import GeminiUpstream
from ...errors import BadRequest, Refusal
from ...models.catalog import Destination
from ...pipeline.task import Measured
from ...upstreams.providers.errors import EngineOverflow
from ...upstreams.reply import Reply
from ..media import CREDIBLE_EXCESS, MediaTask, split_tokens
from ..reports import credible
from ..splitting import for_each
from . import tokens, variants
from .gemini import Drawing, no_picture
from .outputs import size_of
from .request import ImageRequest
from .variants import AUTO, FIELDS, Choice

T = TypeVar("T")

_PROMPT_MARGIN = 64  # tokens
_MOST_TEXT_OUTPUT = 1024  # tokens that a model may write as it plans an image
_MOST_FRAMES = 16


class BaseImageTask(MediaTask[T]):
    """Holds the dearest that the request can incur, and charges what the upstream says that it made."""

    _rates: RateCard | None
    _drawing: Drawing | None = None  # on a route to Gemini

    def __init__(self, request: ImageRequest) -> None:
        super().__init__(request.body, request.fields)
        self._request, self._count = request, request.count
        self._asked: Choice = {name: request.fields.get(name) or AUTO for name in FIELDS}

    @property
    def _prompt(self) -> str:
        return str(self.fields.get("prompt", ""))

    def reset(self) -> None:
        super().reset()
        self._made = self._asked  # as far as is known
        self._images = self._count  # finished, or under way
        self._previews = 0
        self._is_finished = False

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        rates = self._rates = destination.model.rates
        route = destination.route
        self._drawing = (
            Drawing(replace(self._request, fields=self.fields), route)
            if route.profile.protocol == "gemini"
            else None
        )
        claim = await super().claim(destination, counted=counted)
        if rates and rates.variants:
            if not (choices := variants.possible(rates, self._asked)):
                raise variants.refusal(rates, self._asked)
            cards = (rates.variant(**choice) for choice in choices)
            claim.rates = max(cards, key=lambda card: card.cost(claim.units))
        return claim

    def units(self) -> dict[str, int]:
        return {"per_image": self._images}

    def most_tokens(self) -> dict[str, int]:
        if self._drawing:
            return {name: figure * self._count for name, figure in self._drawing.most_tokens().items()}
        fields = self.fields
        _, image = tokens.output_tokens(self.destination.route.model, **self._asked)
        if fields.get("output_format") == "gif":
            image *= int(fields.get("frame_count", _MOST_FRAMES))
        # Without a rate for each kind of output, the model writes no text.
        writes = self._rates is not None and self._rates.published.keys() >= {"output", "image_output"}
        each = {
            "input": len(self._prompt.encode()) + _PROMPT_MARGIN,
            "image_input": self._request.input_images * tokens.MOST_INPUT_TOKENS,
            "output": _MOST_TEXT_OUTPUT if writes else 0,
            "image_output": image + int(fields.get("partial_images", 0)) * tokens.PREVIEW_TOKENS,
        }
        return {name: figure * self._count for name, figure in each.items()}

    def credible_tokens(self) -> dict[str, int]:
        """The model may have made something other than was asked, or be of a family with other figures."""
        most, scale = super().credible_tokens(), CREDIBLE_EXCESS * self._count
        any_image = tokens.output_tokens("", None, None)[1] * scale
        return most | {
            "image_input": most["image_input"] or tokens.MOST_INPUT_TOKENS * scale,  # from an edit's state
            "output": (self._drawing.output_limit if self._drawing else _MOST_TEXT_OUTPUT) * scale,
            "image_output": max(most["image_output"], any_image),
        }

    def count_tokens(self, count_text: Callable[[str], int]) -> dict[str, int]:
        image, _ = tokens.output_tokens(self.destination.route.model, **self._made)
        if self._drawing:
            image = self._drawing.picture_tokens
        return {
            "input": count_text(self._prompt),
            "image_input": self._request.input_images * tokens.LEAST_INPUT_TOKENS,
            "output": 0,
            "image_output": self._images * image + self._previews * tokens.PREVIEW_TOKENS,
        }

    def read_tokens(self, report: Json, counted: dict[str, int]) -> dict[str, Any]:
        prompt = counted["input"] if counted["image_input"] else None
        text = (
            None if self._drawing else 0
        )  # Gemini's pictures are always named, and its other output is text
        read = (
            *split_tokens(report.get("input_tokens"), report.get("input_tokens_details"), "image", prompt),
            *split_tokens(report.get("output_tokens"), report.get("output_tokens_details"), "image", text),
        )
        return dict(zip(("input", "image_input", "output", "image_output"), read, strict=True))

    async def measure(self) -> Measured:
        self.usage, source = await super().measure()
        return self.usage, source

    def card(self, rates: RateCard) -> RateCard:
        return rates.variant(**self._choice(rates)) if rates.variants else rates

    @property
    def usage_is_known(self) -> bool:
        is_fixed = not self.bills_tokens and not (self._rates and self._rates.variants)
        return (is_fixed and self._images == self._count) or super().usage_is_known

    @asynccontextmanager
    async def _send(self) -> AsyncIterator[Reply | Json]:
        """The whole answer; or the reply, if a stream was asked for and has come."""
        if self._drawing:
            yield await self._draw(self._drawing)
            return
        fields = self.fields | {"n": self._count}
        if self.destination.route.takes_image_format:
            fields["response_format"] = "b64_json"  # a link may name the upstream
        async with self.call(self._request.path, fields) as reply:
            if fields.get("stream") and reply.is_event_stream(asked=True):
                yield reply
            else:
                self._images = self._count
                yield await self.whole_answer(reply)

    async def _draw(self, drawing: Drawing) -> Json:
        """An answer in OpenAI's shape.

        If some calls fail, the pictures of the others are delivered, since they have to be paid for.
        """
        route, trace = self.destination.route, self.scope.ticket.trace
        trace.fields.dropped = tuple(drawing.dropped)
        payload = await self.scope.share.run(lambda: orjson.dumps(drawing.body()))
        images: list[Json] = []
        reports: list[Json] = []
        self._images = self._count

        async def draw(_: int) -> None:
            async with route.call(GeminiUpstream.path, payload, trace) as reply:
                self.is_accepted = True
                picture, report, is_blocked = drawing.read(await self.whole_answer(reply))
            reports.append(report)
            if picture is None:
                raise no_picture(is_blocked=is_blocked)
            images.append({"b64_json": picture})

        try:
            await for_each(range(self._count), draw, route)
        except (Refusal, EngineOverflow) as error:
            if not images:
                if reports:
                    await self._finish([], reports)
                if isinstance(error, EngineOverflow):
                    raise BadRequest("the input is too long for the model", code="input_too_long") from None
                raise
        return {"data": images, "usage": _added(reports), "size": size_of(images[0]["b64_json"])}

    def _note_made(self, source: Json) -> None:
        said = {name: source.get(name) for name in FIELDS}
        self._made = self._made | {
            name: v for name, v in said.items() if isinstance(v, str) and v not in ("", AUTO)
        }

    async def _finish(self, images: list[Json], reports: list[Any]) -> wire.ImageUsage:
        """Fixes the usage of the images that are to be delivered, and gives it as the caller sees it."""
        self._images, self._is_finished, report = len(images), True, _added(reports)
        if images:
            self._note_made(images[0])
            if self._made["size"] == AUTO and (self.bills_tokens or (self._rates and self._rates.variants)):
                self._note_made({"size": size_of(images[0].get("b64_json"))})
        self.has_worked = bool(images or (self.bills_tokens and report))
        self.usage = await self.finish(report)
        if self.bills_tokens:
            usage = write_usage(self.usage, len(images))
        else:
            figures = self.read_tokens(report, {"input": 0, "image_input": 0}).items()
            usage = write_usage({name: credible(n, 0, 2**40) or 0 for name, n in figures}, len(images))
        if self._rates and self._rates.variants:
            choice = self._choice(self._rates)
            usage["size"], usage["quality"] = choice["size"], choice["quality"]
        return usage

    def _choice(self, rates: RateCard) -> Choice:
        """The size and quality that are charged. What is still unknown never counts against one who left."""
        if self._is_finished and variants.is_priced(rates, self._made):
            return self._made
        choices = variants.possible(rates, self._made) or variants.possible(rates, self._asked)
        pick = max if self._is_finished else min
        return pick(choices, key=lambda choice: rates.variant(**choice).cost(self.usage))


def _added(reports: list[Any]) -> Json:
    """Each finished image of a stream has its own report. A figure that any of them lacks is left out."""
    if not reports or not all(isinstance(report, dict) for report in reports):
        return {}
    total: Json = {}
    for name in reports[0]:
        figures = [report.get(name) for report in reports]
        is_number = all(type(figure) in (int, float) for figure in figures)
        total[name] = sum(figures) if is_number else _added(figures) or None
    return total


def write_usage(used: dict[str, int], images: int) -> wire.ImageUsage:
    text_in, image_in, text_out, image_out = (
        used.get(name, 0) for name in ("input", "image_input", "output", "image_output")
    )
    return {
        "input_tokens": text_in + image_in,
        "input_tokens_details": {"image_tokens": image_in, "text_tokens": text_in},
        "output_tokens": text_out + image_out,
        "output_tokens_details": {"image_tokens": image_out, "text_tokens": text_out},
        "total_tokens": text_in + image_in + text_out + image_out,
        "images": images,
    }
