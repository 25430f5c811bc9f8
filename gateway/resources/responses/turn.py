"""One Responses turn, whatever carries it: a request's body in, and a Response or its events out."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import MappingProxyType
from typing import NamedTuple

from ....generated.models import Response, ResponsesRequest
from ...billing.ticket import Ticket
from ...conversation import Answer, Choice, Json, PartDelta, Request
from ...dialects.responses.caller_answer import ResponsesCaller
from ...dialects.responses.caller_request import input_items
from ...errors import BadRequest, ContextOverflow, DiskFull, OutOfCredit, Refusal, Unsupported
from ...generation.tools.steps import Searches, Steps
from ...generation.window import Truncation
from ...limits.limiter import off_loop_if_heavy
from ...models.catalog import Model
from ...pipeline.pipeline import perform, perform_stream
from ...store.rows import Team
from ...store.transaction import Transaction
from ...tasks.chat.task import AnswerEnd, AnswerStart, Chat, StreamedChat, StreamEvent
from ..objects import Repository, Storage
from . import policy, progress, records, segments
from .file_search import open_searches
from .history import Input, Remembered, gather
from .items import Item


class Keeping(NamedTuple):
    """What a turn that is to be stored needs for that."""

    whole_input: segments.HashedItems
    until: float


async def open_turn(
    storage: Storage, team: Team, body: ResponsesRequest, remembered: Remembered = MappingProxyType({})
) -> "Turn":
    """Raises whatever refusal the body alone earns. `remembered` is looked in before the store."""
    config = storage.deployment.config
    stores = policy.should_store(config, team, body)
    found = await gather(storage, body, input_items(body), remembered)
    turn = await off_loop_if_heavy(Turn, storage, body, found)
    if stores:
        whole = await asyncio.to_thread(
            segments.hashed, team.id, [*found.history, *found.own], found.stored_length
        )
        try:
            await storage.read(lambda repo: repo.check_quota(segments.growth(repo, whole)))
            turn.keeping = Keeping(whole, policy.expiry(config, team))
        except (BadRequest, DiskFull):
            if policy.asking_field(body):  # otherwise it is answered, and says `store: false`
                raise
    return turn


class Turn:
    """A request that is ready to be answered, once: by `whole`, by `events`, or later, by `queue`.

    A stored answer is written in the transaction of its charge, before its end is given out.
    """

    response: Response  # once the model has begun; whole, once it has ended
    has_begun = False
    keeping: Keeping | None = None
    _answer: Answer

    def __init__(
        self, storage: Storage, body: ResponsesRequest, found: Input, *, queued: Response | None = None
    ) -> None:
        """A background job gives the Response that was `queued`, and stores the answer itself."""
        self._storage = storage
        self._body = body
        self._input = found
        self._queued = queued
        self._codec = ResponsesCaller({**body, "input": found.own}, found.history)
        self.request = self._codec.request
        self.omitted_tools = self._codec.omitted_tools

    async def whole(self, ticket: Ticket, model: Model) -> Response:
        if self.keeping:
            ticket.expect_record()
        truncation = await self.truncation(model) if self._body.get("truncation") == "auto" else None
        while True:
            try:
                answer = await self._generate(
                    ticket, model, truncation.request if truncation else self.request
                )
                break
            except ContextOverflow:
                if not (truncation and truncation.halve()):
                    raise
        self._begin(answer.id, answer.model, answer.created)
        await self._finish(ticket, answer)
        return self.response

    async def events(self, ticket: Ticket, model: Model) -> AsyncGenerator[list[Json]]:
        """The events of each read from the upstream. A refusal is raised, even after the first of them."""
        codec = self._codec
        self.request.stream = True
        if self.keeping:
            ticket.expect_record()
        if self._body.get("truncation") == "auto":
            batches = self._truncated_stream(ticket, model)
        else:
            batches = self._generate_stream(ticket, model, self.request, await self._searches(ticket))
        async with aclosing(batches):
            async for batch in batches:
                if len(batch) == 1 and isinstance(delta := batch[0], PartDelta):  # nearly always
                    if framed := codec.events.frame(delta):
                        yield framed
                    continue
                if batch and isinstance(end := batch[-1], AnswerEnd):
                    await self._finish(ticket, end.answer)
                events: list[Json] = []
                for event in batch:
                    if isinstance(event, AnswerStart):
                        self._begin(event.answer.id, event.answer.model, event.answer.created)
                        events += codec.opening(self.response)
                    elif isinstance(event, AnswerEnd):
                        events += codec.closing(self.response)
                    else:
                        events += codec.events.frame(event)
                if events:
                    yield events

    async def skip(self, ticket: Ticket, model: Model) -> list[Json]:
        """The events of an empty answer, for which no model is called."""
        await ticket.charge(None, {}, "counted")
        self._begin(ticket.id, model.id, int(ticket.created_at))
        opening = self._codec.opening(self.response)
        await self._finish(ticket, Answer(ticket.id, model.id, int(ticket.created_at), [Choice()]))
        return opening + self._codec.closing(self.response)

    def failure(self, refusal: Refusal) -> list[Json]:
        """Ends a stream of events that has begun."""
        return self._codec.failure(self.response, refusal)

    async def queue(self, ticket: Ticket, model: Model) -> Response:
        """For `background`. This ticket costs nothing: the job takes its own."""
        if ticket.is_deferred:
            raise Unsupported("background: a batch's lines run in the background already", param="background")
        if model.rates and model.rates.cost({"input": 1, "output": 1}) and ticket.key.team.balance <= 0:
            raise OutOfCredit("the team has no credit left; top it up")
        await self._searches(ticket)  # refused now, not by the job
        assert self.keeping
        whole_input, until = self.keeping
        self._begin(ticket.id, model.id, int(ticket.created_at))
        self.response["status"] = "queued"

        def add(repo: Repository) -> None:
            stored = records.new(repo, self.response, whole_input, until)
            stored.private["request"] = {**self._body, "input": []}
            stored.private["history_length"] = len(self._input.history)
            stored.private["streams"], stored.private["betas"] = self.request.stream, [*self.request.betas]
            progress.queue(repo, stored, ticket.key.id)

        self._storage.labels = ticket.labels  # for the job
        ticket.expect_record()
        await ticket.charge(None, {}, "counted")
        await ticket.record(lambda tx: add(self._storage.repo(tx)))
        self._storage.deployment.jobs_changed.set()
        return self.response

    @property
    def output(self) -> list[Item]:
        """The answer's items, with the reasoning that was not shown."""
        return self._codec.replay(self.response, self._answer)

    @property
    def transcript(self) -> list[Item]:
        """The conversation once the turn has ended, as a next turn's input begins."""
        return [*self._input.history, *self._input.own, *self.output]

    async def _generate(self, ticket: Ticket, model: Model, request: Request) -> Answer:
        if searches := await self._searches(ticket):
            return await Steps(self._storage.deployment, ticket, model, request, searches).whole()
        return await perform(self._storage.deployment, ticket, model, Chat(request, ticket))

    def _generate_stream(
        self, ticket: Ticket, model: Model, request: Request, searches: Searches | None
    ) -> AsyncGenerator[list[StreamEvent]]:
        if searches:
            return Steps(self._storage.deployment, ticket, model, request, searches).events()
        return perform_stream(self._storage.deployment, ticket, model, StreamedChat(request, ticket))

    async def _searches(self, ticket: Ticket) -> Searches | None:
        return await open_searches(
            self._storage, ticket.key, self._codec.tools, self._body.get("max_tool_calls")
        )

    async def truncation(self, model: Model) -> Truncation:
        truncation = Truncation(self.request)
        await truncation.fit(model)
        return truncation

    async def _truncated_stream(self, ticket: Ticket, model: Model) -> AsyncGenerator[list[StreamEvent]]:
        truncation, has_begun = await self.truncation(model), False
        while True:
            try:
                batches = self._generate_stream(
                    ticket, model, truncation.request, await self._searches(ticket)
                )
                async with aclosing(batches):
                    async for batch in batches:
                        has_begun = True
                        yield batch
                return
            except ContextOverflow:
                if has_begun or not truncation.halve():
                    raise

    def _begin(self, inference_id: str, model: str, created: int) -> None:
        self.has_begun, is_stored = True, self.keeping is not None
        self.response = self._queued or self._codec.begin(inference_id, model, created, is_stored=is_stored)

    async def _finish(self, ticket: Ticket, answer: Answer) -> None:
        begun, self._answer = self.response, answer
        self.response = response = self._codec.finish(begun, answer)
        if not self.keeping or ticket.caller.has_left:
            return
        (whole_input, until), output = self.keeping, self.output

        def save(tx: Transaction) -> None:
            repo = self._storage.repo(tx)
            stored = records.new(repo, response, whole_input, until)
            records.save_answer(repo, stored, self._input.history, self._input.own, output)

        try:
            await ticket.record(save)
        except Refusal:
            self.response = begun  # for the event that tells of the failure
            raise
