"""What images, transcriptions and speech share: OpenAI's protocol upstream, and how usage is measured."""

import math
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import orjson

from ..billing.claim import Claim
from ..billing.money import RateCard
from ..conversation import Json
from ..dialects.codec import ReportedError, sse
from ..dialects.refusals import for_openai
from ..errors import BadRequest, Refusal
from ..guardrails.guard import Guard
from ..models.catalog import Destination
from ..pipeline.task import Measured, Task
from ..rates import TOKEN_RATES
from ..uploads import Upload
from ..upstreams.controls import extra_fields
from ..upstreams.providers.errors import EngineOverflow
from ..upstreams.reply import Reply
from ..upstreams.upstream import Form, Payload
from .reports import credible, is_free_hit

T = TypeVar("T")


# An honest report may pass the hold, which rests on today's models. One far past it cannot be true.
CREDIBLE_EXCESS = 4


class MediaTask(Task[T]):
    """Charges for units, such as images or seconds, and for tokens if the model has rates for them.

    `run` calls `finish` once the upstream has said all that it will. Until then, `measure` counts.
    """

    destination: Destination
    bills_tokens = False
    has_worked = False  # the upstream has done something that it will charge for
    _final: Measured | None = None

    def __init__(self, body: Mapping[str, Any], fields: Json) -> None:
        """`fields` are sent, with those of the caller's `body` that a model passes on."""
        self._body, self.fields = body, fields

    async def screen(self, guard: Guard) -> None:
        self.fields, self._body = await guard.input(self.fields), await guard.extras(self._body)

    @abstractmethod
    def units(self) -> dict[str, int]:
        """What the run has used so far, other than tokens, by the name of its rate."""

    def most_units(self) -> dict[str, int]:
        return self.units()

    @abstractmethod
    def most_tokens(self) -> dict[str, int]:
        """The tokens to hold for, by the name of their rate."""

    def credible_tokens(self) -> dict[str, int]:
        """The most that a report may claim."""
        return {name: tokens * CREDIBLE_EXCESS for name, tokens in self.most_tokens().items()}

    @abstractmethod
    def count_tokens(self, count_text: Callable[[str], int]) -> dict[str, int]:
        """What the run has used so far, erring low, so that leaving never costs more than staying."""

    @abstractmethod
    def read_tokens(self, report: Json, counted: dict[str, int]) -> dict[str, Any]:
        """The upstream's figures, unchecked, under the names of `count_tokens`."""

    def reset(self) -> None:
        """Forgets an earlier attempt."""
        self.has_worked, self._final, self.usage_source = False, None, "counted"

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        rates = destination.model.rates
        self.destination, self.bills_tokens = destination, rates is not None and _has_token_rates(rates)
        self.reset()
        said = (self.fields.get(name, "") for name in ("instructions", "prompt", "input"))
        self.scope.deployment.monitor.note_texts(self.scope.ticket.trace, said)
        return Claim(rates, 0, units=self.most_units() | (self.most_tokens() if self.bills_tokens else {}))

    @asynccontextmanager
    async def call(self, path: str, fields: Json) -> AsyncIterator[Reply]:
        """Sends a form if any of the fields is a file, and JSON otherwise."""
        route = self.destination.route
        extras = extra_fields(self._body, self.destination.model.config.extra_fields)
        trace = self.scope.ticket.trace
        trace.fields.passed = tuple(extras)
        try:
            async with route.call(path, _payload(extras | fields | {"model": route.model}), trace) as reply:
                self.is_accepted = True
                yield reply
        except EngineOverflow:
            raise BadRequest("the input is too long for the model", code="input_too_long") from None

    async def whole_answer(self, reply: Reply) -> Json:
        """A whole answer begins only when the work is done, so one that breaks off is still billed."""
        self.has_worked = True
        answer = await reply.json()
        self.has_worked = not _is_error(answer)
        return _unless_error(answer)

    async def finish(self, report: object) -> dict[str, int]:
        """Fixes the usage, and gives it. `report` is the upstream's own."""
        self._final = await self._complete(report if isinstance(report, dict) else {})
        return self._final[0]

    async def measure(self) -> Measured:
        return self._final or await self._complete({})

    async def measure_failed(self) -> Measured | None:
        return await self.measure() if self.has_worked else None

    @property
    def usage_is_known(self) -> bool:
        return self._final is not None

    async def _complete(self, report: Json) -> Measured:
        """Each figure of the report stands if it can be true, and is otherwise counted."""
        if not self.bills_tokens:
            return self.units(), self.usage_source
        count_text = await self.destination.counter.text_counter()
        counted = await self.scope.share.run(lambda: self.count_tokens(count_text))
        if is_free_hit(self.destination, report.get("total_tokens")):
            return self.units() | dict.fromkeys(counted, 0), "reported"
        reported, most = self.read_tokens(report, counted), self.credible_tokens()
        checked = {name: credible(reported[name], min(1, counted[name]), most[name]) for name in counted}
        tokens = {name: counted[name] if figure is None else figure for name, figure in checked.items()}
        is_counted = any(figure is None and counted[name] for name, figure in checked.items())
        return self.units() | tokens, "counted" if is_counted else "reported"


def _has_token_rates(rates: RateCard) -> bool:
    cards = (rates, *(card for _, card in rates.variants))
    return any(name in TOKEN_RATES for card in cards for name in card.published)


def split_tokens(total: Any, details: Any, kind: str, text_if_unsaid: int | None) -> tuple[Any, Any]:
    """A reported total as text and `kind`. Pass `text_if_unsaid` if there must be tokens of that kind."""
    details = details if isinstance(details, dict) else {}
    text, other = details.get("text_tokens"), details.get(f"{kind}_tokens")
    if not credible(total, 1, math.inf):
        return text, other
    if credible(other, 1, total):
        return total - other, other
    if text_if_unsaid is None:
        return total, 0
    text = credible(text, 1, total - 1) or min(text_if_unsaid, total - 1)
    return text, total - text


def _payload(fields: Json) -> Payload:
    form, texts = Form({}, []), dict[str, list[str]]()
    for name, value in (part for field in fields.items() for part in _parts(*field)):
        if isinstance(value, Upload):
            form.files.append((name, (value.name, value.file, value.media_type)))
        else:
            texts.setdefault(name, []).append(value if type(value) is str else orjson.dumps(value).decode())
    form.fields.update(texts)
    return form if form.files else orjson.dumps(fields)


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _parts(f"{name}[{key}]", child)
    elif isinstance(value, list):
        for item in value:
            yield from _parts(f"{name}[]", item)
    else:
        yield name, value


async def each_event(reply: Reply) -> AsyncGenerator[Json]:
    while (events := await reply.next_events()) is not None:
        for event in events:
            yield _unless_error(event)


def _is_error(data: Json) -> bool:
    return bool(data.get("error")) or data.get("type") == "error"


def _unless_error(data: Json) -> Json:
    if _is_error(data):
        raise ReportedError(data)
    return data


def text_of(value: object) -> str:
    """For reading an upstream's answer, where a TypeError becomes its fault."""
    if not isinstance(value, str):
        raise TypeError("text was expected")
    return value


def number(value: Any) -> float:
    """Likewise. Some servers write their numbers as strings."""
    if not abs(result := float(value or 0)) < 2**53:
        raise ValueError("not a number that could be written back")
    return result


def integer(value: Any) -> int:
    return int(number(value))


def failure_event(refusal: Refusal) -> bytes:
    return sse(for_openai(refusal))
