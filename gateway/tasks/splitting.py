"""A task over a list of inputs: one hold and one charge, however many requests the upstream needs."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar

import orjson

from ..billing.claim import Claim
from ..conversation import Json
from ..dialects.codec import ReportedError
from ..dialects.embedding import Input
from ..errors import BadRequest, ContextOverflow
from ..guardrails.guard import Guard
from ..models.catalog import Destination
from ..pipeline.task import Measured, Task
from ..upstreams.controls import Source, added_size, with_extra_fields
from ..upstreams.providers.errors import EngineOverflow
from ..upstreams.route import Route
from .reports import credible, is_free_hit

Item = TypeVar("Item")
Result = TypeVar("Result")

CONCURRENCY = 4  # requests to the upstream, for one call
SPECIAL_TOKENS = 4  # that an engine may put round an input
MAX_TEMPLATE_TOKENS = 512
MARGIN = 1.25  # for a tokenizer that is less efficient than the one which counted


class InputTooLong(ContextOverflow):
    """Names the one input of a list that does not fit."""

    def __init__(self, given: Input, window: int | None, remedy: str = "shorten or split it") -> None:
        limit = f"the model's limit of {window} tokens" if window else "the model takes"
        BadRequest.__init__(self, f"{given.name} is longer than {limit}; {remedy}", param=given.name)


class ListTask(Task[Result], Generic[Item, Result]):
    """Gets an `Item` for each input."""

    _destination: Destination
    # Requests that the upstream has accepted and whose usage is not noted, by their first input's name.
    _unreported: dict[str, list[Input]]

    def __init__(
        self, inputs: Sequence[Input], query: Input | None = None, source: Source | None = None
    ) -> None:
        """`source` is the caller's body, from which a model's `extra_fields` are copied."""
        self.inputs = inputs
        self._source = source or {}
        self._query = query  # read by the model along with every input
        self.reset()

    async def screen(self, guard: Guard) -> None:
        self._query, self.inputs = await guard.input((self._query, self.inputs))
        self._source = await guard.extras(self._source)

    @abstractmethod
    async def ask(self, destination: Destination, inputs: list[Input]) -> tuple[list[Item], Any]:
        """One request, made with `post`: an item for each input, and what was reported as their tokens."""

    @asynccontextmanager
    async def post(
        self, destination: Destination, path: str, body: Json, inputs: list[Input]
    ) -> AsyncIterator[tuple[Any, Mapping[str, str]]]:
        """Gives the answer and its headers. An error in reading them in the block is the upstream's fault."""
        trace = self.scope.ticket.trace
        body = with_extra_fields(body, self._source, destination.model.config.extra_fields, trace.fields)
        payload = await self.scope.share.run_if_heavy(orjson.dumps, body)
        async with destination.route.call(path, payload, trace) as reply:
            self._unreported[inputs[0].name] = inputs
            answer = await reply.json()
            if not isinstance(answer, list) and answer.get(
                "error"
            ):  # a failure sent with status 200: no work was done
                del self._unreported[inputs[0].name]
                raise ReportedError(answer)
            yield answer, reply.headers

    def reset(self) -> None:
        """Forgets an earlier attempt."""
        self.usage, self.usage_source, self._unreported = {"input": 0}, "reported", {}

    def too_long(self, given: Input, window: int | None) -> InputTooLong:
        return InputTooLong(given, window)

    async def finish(self, items: list[Item]) -> list[Item]:
        """Checks or reshapes one request's items, once their usage has been noted."""
        return items

    async def measure(self) -> Measured:
        while self._unreported:
            await self._note_usage(self._destination, next(iter(self._unreported.values())), None)
        return self.usage, self.usage_source

    async def measure_failed(self) -> Measured | None:
        return await self.measure() if self.usage["input"] or self._unreported else None

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        added = added_size(self._source, destination.model.config.extra_fields)  # to each input, at worst
        extra = SPECIAL_TOKENS + added + (self._query.size if self._query else 0)
        tokens = sum(each.size + extra for each in self.inputs)
        if counted:
            likely = await self._count(destination, self.inputs)
            exact = bool(self.inputs[0].tokens)
            high = likely if exact else math.ceil(likely * MARGIN) + SPECIAL_TOKENS * len(self.inputs)
            tokens = min(tokens, high + added * len(self.inputs))
        return Claim(destination.model.rates, tokens, loose=not counted)

    async def gather(self, destination: Destination, batches: Iterable[list[int]]) -> list[Item]:
        """The items in the order of the inputs. A batch is a list of their places."""
        self._destination = destination
        said = chain([self._query] if self._query else (), self.inputs)
        self.scope.deployment.monitor.note_texts(self.scope.ticket.trace, (each.titled_text for each in said))
        sizes = [each.size for each in self.inputs]
        found: dict[int, Item] = {}

        # What may be refused goes first, before the operator has paid for the rest.
        await for_each(
            sorted(batches, key=lambda places: -max(sizes[place] for place in places)),
            partial(self._send, found),
            destination.route,
        )
        return [found[place] for place in range(len(self.inputs))]

    async def _send(self, found: dict[int, Item], places: list[int]) -> None:
        destination = self._destination
        inputs = [self.inputs[place] for place in places]
        try:
            items, tokens = await self.ask(destination, inputs)
        except EngineOverflow as overflow:
            if len(places) == 1:
                raise self.too_long(inputs[0], overflow.window or destination.window.size) from None
            # Engines do not say which input it was. The longest is the likeliest, and a refusal is free.
            longest, *rest = sorted(places, key=lambda place: self.inputs[place].size, reverse=True)
            for part in filter(None, ([longest], rest[: len(rest) // 2], rest[len(rest) // 2 :])):
                await self._send(found, part)
            return
        await self._note_usage(destination, inputs, tokens)
        found.update(zip(places, await self.finish(items), strict=True))

    async def _note_usage(self, destination: Destination, inputs: list[Input], report: Any) -> None:
        del self._unreported[inputs[0].name]
        if is_free_hit(destination, report):
            return
        # No token is shorter than a byte, though an engine may add a template of its own to each input.
        extra = MAX_TEMPLATE_TOKENS + (self._query.size if self._query else 0)
        tokens = credible(report, len(inputs), sum(each.size + extra for each in inputs))
        if tokens is None:
            tokens, self.usage_source = await self._count(destination, inputs), "counted"
        self.usage["input"] += tokens

    async def _count(self, destination: Destination, inputs: Sequence[Input]) -> int:
        if inputs[0].tokens:
            return sum(each.size for each in inputs)
        count = await destination.counter.text_counter()
        query = self._query.text if self._query else ""
        return await self.scope.share.run(
            lambda: sum(count(each.titled_text) for each in inputs) + count(query) * len(inputs)
        )


def batches(
    inputs: Sequence[Input], most_inputs: int, most_tokens: float = math.inf, *, by_purpose: bool = False
) -> Iterator[list[int]]:
    groups: dict[str | None, list[int]] = {}
    for place, each in enumerate(inputs):
        groups.setdefault(each.purpose if by_purpose else None, []).append(place)
    for places in groups.values():
        batch: list[int] = []
        tokens = 0
        for place in places:
            size = inputs[place].size + SPECIAL_TOKENS
            if batch and (len(batch) == most_inputs or tokens + size > most_tokens):
                yield batch
                batch, tokens = [], 0
            batch.append(place)
            tokens += size
        yield batch


async def for_each(items: Sequence[Item], work: Callable[[Item], Awaitable[None]], route: Route) -> None:
    """A few at a time. After a failure no more begin, but those under way end, for their usage."""
    waiting, failures = iter(items), list[Exception]()

    async def worker() -> None:
        try:
            for item in waiting:
                if failures:
                    return
                await work(item)
        except Exception as error:
            failures.append(error)

    at_once = 1 if route.upstream.slots.size else CONCURRENCY  # a call has only one slot
    async with asyncio.TaskGroup() as workers:
        for _ in range(min(at_once, len(items))):
            workers.create_task(worker())
    if failures:
        raise failures[0]
