"""Runs the loop within one request. Each model call and each search takes a child ticket."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from ....generated.models import VectorStoreSearchResult
from ...billing.ticket import Ticket
from ...conversation import (
    Answer,
    Choice,
    Event,
    Message,
    OutputPart,
    Part,
    PartDelta,
    PartEnd,
    PartStart,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from ...deployment import Deployment
from ...dialects.passages import Passage, SearchCall, labelled, show
from ...errors import CallerLeft, OutOfCredit, RateLimited, Refusal, StoreUnavailable, UpstreamFault
from ...models.catalog import Model
from ...pipeline.pipeline import perform, perform_stream
from ...tasks.chat.task import AnswerEnd, AnswerStart, Chat, StreamedChat, StreamEvent
from .citations import CitationReader
from .loop import NotSearched, ToolLoop

T = TypeVar("T")

LIMIT_WAIT = 65  # seconds in all that later steps wait for the team's limits, which count a minute
DISCONNECT_CHECK = 0.001


@dataclass(frozen=True, slots=True)
class Searches:
    """A request's search tool."""

    name: str
    run: Callable[[Ticket, str], Awaitable[list[VectorStoreSearchResult]]]
    limit: int | None
    earlier: Sequence[Sequence[Passage]]  # what each search in the prompt shows


class Steps:
    """Answers one request in several steps, and gives them as one answer with the sum of their usage.

    Once a step is paid for, a refusal no longer raises: the answer ends with it as its `failure`.
    """

    _step: Answer  # of the latest model call
    _has_begun = False  # to stream

    def __init__(
        self, deployment: Deployment, ticket: Ticket, model: Model, request: Request, searches: Searches
    ) -> None:
        self._deployment, self._ticket, self._model = deployment, ticket, model
        self._request = replace(request, messages=list(request.messages))
        self._searches = searches
        self._loop = ToolLoop(searches.name, searches_left=searches.limit)
        self._number = len(searches.earlier)
        self._sources: dict[str, Passage] = {}
        for number, passages in enumerate(searches.earlier):
            self._sources |= labelled(number, passages)
        self._citations = CitationReader(self._sources)
        self._choice = Choice()
        self._answer = Answer(ticket.id, model.id, int(ticket.created_at), [self._choice])
        self._given = 0  # how many of the latest step's parts have gone out
        self._room: int | None = None  # what the first step left of the window
        self._waited = 0
        ticket.note_request(model.id, streamed=request.stream, max_tokens=request.max_tokens)

    async def whole(self) -> Answer:
        async for _ in self.events():
            pass
        return self._answer

    async def events(self) -> AsyncGenerator[list[StreamEvent]]:
        """As `perform_stream` gives them."""
        try:
            while self._choice.finish is None:
                for stage in (partial(self._patiently, self._generate), self._follow_up):
                    async with aclosing(stage()) as batches:
                        async for batch in batches:
                            if batch:
                                yield batch
        except Refusal as refusal:
            if not self._loop.steps or isinstance(refusal, CallerLeft | StoreUnavailable):
                if self._has_begun:  # the refusal becomes an event, and never reaches the ticket
                    await self._ticket.refuse(refusal)
                raise
            if isinstance(refusal, OutOfCredit):
                self._choice.finish = "length"  # as when the credit ends within a step
            else:
                self._answer.failure = refusal
        self._ticket.note_finish([self._choice.finish])
        await self._ticket.end_steps(self._answer.failure)
        if not self._ticket.caller.has_left:
            yield [AnswerEnd(self._answer)]

    async def _generate(self) -> AsyncGenerator[list[StreamEvent]]:
        """Passes a stream on up to its first search, which must wait until the step is paid for."""
        request, self._given = self._loop.next_request(self._request), 0
        async with self._ticket.child() as ticket:
            if not request.stream:
                self._step = await perform(self._deployment, ticket, self._model, Chat(request, ticket))
                self._report_on(ticket)
                return
            is_live = True
            task = StreamedChat(request, ticket)
            async with aclosing(perform_stream(self._deployment, ticket, self._model, task)) as batches:
                async for batch in batches:
                    events: list[StreamEvent] = []
                    for event in batch:
                        if isinstance(event, AnswerStart):
                            self._step, self._answer.model = event.answer, event.answer.model
                            self._report_on(ticket)
                            events += [] if self._has_begun else [AnswerStart(self._answer)]
                            self._has_begun = True
                        elif not isinstance(event, AnswerEnd):
                            is_live = is_live and not self._is_search(event.part)
                            if is_live:
                                self._given += isinstance(event, PartEnd)
                                events += self._give(event)
                    if events:
                        yield events

    async def _follow_up(self) -> AsyncGenerator[list[StreamEvent]]:
        """Gives the rest of the step's parts, runs its searches, and ends the answer unless it can go on."""
        if self._ticket.caller.has_left:
            raise CallerLeft("the caller left")
        made, request = self._step.choices[0], self._request
        calls = [part for part in made.parts if isinstance(part, ToolCall)]
        searches = sum(map(self._is_search, calls))
        self._add_usage()
        stuck = self._loop.count_step(searches=searches > 0)
        is_cut = made.finish in ("length", "content_filter")
        results: list[Part] = []
        for part in made.parts[self._given :]:
            if not (isinstance(part, ToolCall) and self._is_search(part)):
                yield [given for event in _events_of(part) for given in self._give(event)]
            elif not (is_cut or stuck):
                async with aclosing(self._search(part, results)) as batches:
                    async for batch in batches:
                        yield batch
        if is_cut or not searches or searches < len(calls):
            self._choice.finish = made.finish
        elif stuck:
            raise UpstreamFault(stuck)
        elif request.max_tokens == 0:
            self._choice.finish = "length"
        else:
            request.messages += [Message("assistant", [*made.parts]), Message("tool", results)]

    async def _search(self, call: ToolCall, results: list[Part]) -> AsyncGenerator[list[StreamEvent]]:
        """A call that is not run is answered to the model, and is no part of the answer."""
        try:
            query = self._loop.take_query(call.arguments, len(results))
        except NotSearched as reason:
            results.append(ToolResult(call.id, [Text(str(reason))]))
            return

        async def run() -> AsyncGenerator[list[VectorStoreSearchResult]]:
            async with self._ticket.child() as ticket:
                found = await self._searches.run(ticket, query)
            yield found

        search = SearchCall(call.id, call.name, call.arguments, query=query)
        yield [PartStart(0, search)]
        try:
            [found] = [found async for found in self._patiently(run)]
        except Refusal:
            yield [*self._give(PartEnd(0, search))]
            raise
        passages = await self._loop.take_passages(found, self._model, self._room)
        results.append(ToolResult(call.id, [Text(show(self._number, passages))]))
        self._sources |= labelled(self._number, passages)
        self._number += 1
        yield [*self._give(PartEnd(0, replace(search, passages=passages)))]

    async def _patiently(self, attempt: Callable[[], AsyncGenerator[T]]) -> AsyncGenerator[T]:
        """A later step waits for the team's limits, since the caller has paid for those before it."""
        while True:
            try:
                async with aclosing(attempt()) as pieces:
                    await self._pause(DISCONNECT_CHECK if self._loop.steps else 0)
                    async for piece in pieces:
                        yield piece
                return
            except RateLimited as refusal:
                wait = min(max(refusal.retry_after or 1, self._waited), LIMIT_WAIT - self._waited)
                if not self._loop.steps or refusal.final or wait <= 0:
                    raise
                self._waited += wait
            await self._pause(wait)

    async def _pause(self, seconds: float) -> None:
        """Raises CallerLeft. Nothing else would notice that the caller of a whole answer has left."""
        caller = self._ticket.caller
        if seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await (caller.wait_for_disconnect or asyncio.Event().wait)()
                caller.has_left = True
        if caller.has_left:
            raise CallerLeft("the caller left between two steps")
        if caller.stopped:
            raise caller.stopped

    def _is_search(self, part: OutputPart) -> bool:
        return isinstance(part, ToolCall) and part.name == self._searches.name

    def _give(self, event: Event) -> list[Event]:
        events = self._citations.read(event)
        self._choice.parts += [event.part for event in events if isinstance(event, PartEnd)]
        return events

    def _report_on(self, step: Ticket) -> None:
        """The answer's headers tell of the first step, since a stream's leave with it."""
        if not self._loop.steps:
            self._ticket.adopt_notes(step)

    def _add_usage(self) -> None:
        answer, step, request = self._answer, self._step, self._request
        answer.model = step.model
        answer.usage = replace(answer.usage + step.usage, service_tier=step.usage.service_tier)
        if request.max_tokens is not None:
            request.max_tokens = max(0, request.max_tokens - step.usage.output)
        if not self._loop.steps and (window := self._model.preferred.window.size):
            self._room = max(1, window - step.usage.total)


def _events_of(part: OutputPart) -> list[Event]:
    if isinstance(part, ToolCall):
        call = replace(part, arguments="")
        return [PartStart(0, call), PartDelta(0, call, part.arguments), PartEnd(0, part)]
    empty = replace(part, text="", logprobs=None) if isinstance(part, Text) else replace(part, text="")
    growth = [PartDelta(0, empty, part.text, getattr(part, "logprobs", None))] if part.text else []
    return [PartStart(0, empty), *growth, PartEnd(0, part)]
