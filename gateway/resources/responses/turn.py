"""One Responses turn, whatever carries it: a request's body in, and a Response or its events out."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from types import MappingProxyType
from typing import NamedTuple

from ....generated.models import Response, ResponsesRequest
from ...billing.budgets import Funds
from ...billing.rate_limits import MINUTE, Policy
from ...conversation import Answer, AnswerEnd, AnswerStart, Choice, Events, Json, PartDelta, Verbatim
from ...dialects.responses.caller_answer import ResponsesCaller
from ...dialects.responses.caller_request import input_items
from ...errors import BadRequest, DiskFull, OutOfCredit, Refusal, Unsupported
from ...generation.generate import check_carried, generate, whole_answer
from ...generation.hooks import Hook
from ...generation.tools.hosted import open_hosted
from ...generation.tools.toolset import Toolset
from ...generation.window import Truncation
from ...models.catalog import Model
from ...scope import Scope
from ..attachments import Attachments
from ..objects import Repository, Storage
from . import policy, progress, records, segments
from .code_interpreter import open_code_interpreter
from .file_search import open_file_search
from .history import Input, Remembered, gather
from .items import Item


class Keeping(NamedTuple):
    """What a turn that is to be stored needs for that."""

    whole_input: segments.HashedItems
    until: float


async def open_turn(
    storage: Storage, body: ResponsesRequest, remembered: Remembered = MappingProxyType({})
) -> "Turn":
    """Raises whatever refusal the body alone earns. `remembered` is looked in before the store."""
    config, team = storage.deployment.config, storage.scope.key.team
    stores = policy.should_store(config, team, body)
    found = await gather(storage, body, input_items(body), remembered)
    turn = await storage.scope.share.run_if_heavy(Turn, storage, body, found)
    if stores:
        whole = await storage.scope.share.run(
            segments.hashed, team.id, [*found.history, *found.own], found.stored_length
        )
        try:
            await storage.read(lambda repo: repo.check_quota(segments.growth(repo, whole)))
            turn.keeping = Keeping(whole, policy.expiry(config, team))
        except (BadRequest, DiskFull):
            if policy.asking_field(body):  # otherwise it is answered, and says `store: false`
                raise
    return turn


class Turn(Hook):
    """A request that is ready to be answered, once: by `whole`, by `events`, or later, by `queue`.

    A stored answer is written in the transaction of its charge, before its end is given out.
    """

    response: Response  # once it has ended, or is queued
    _begun: Response
    has_begun = False  # its first events have been given
    keeping: Keeping | None = None
    _answer: Answer

    def __init__(
        self, storage: Storage, body: ResponsesRequest, found: Input, queued: Response | None = None
    ) -> None:
        """A background job gives the Response that was `queued`, and stores the answer itself."""
        self._storage = storage
        self._body = body
        self._input = found
        self._queued = queued
        is_text = isinstance(body.get("input"), str)
        self._codec = ResponsesCaller(body if is_text else {**body, "input": found.own}, found.history)
        self.request = self._codec.request

    async def whole(self, scope: Scope, model: Model) -> Response:
        await whole_answer(await self._generate(scope, model))
        return self.response

    async def events(self, scope: Scope, model: Model) -> AsyncGenerator[list[Json]]:
        """The events of each read from the upstream. A refusal is raised, even after the first of them."""
        codec = self._codec
        self.request.stream = True
        async with aclosing(await self._generate(scope, model)) as batches:
            async for batch in batches:
                if len(batch) == 1 and isinstance(delta := batch[0], PartDelta):  # nearly always
                    if framed := codec.events.frame(delta):
                        yield framed
                    continue
                events: list[Json] = []
                for event in batch:
                    if isinstance(event, Verbatim):
                        events += codec.forward(event.data, self._begun)
                    elif isinstance(event, AnswerStart):
                        events += self._open(event.answer)
                    elif isinstance(event, AnswerEnd):
                        events += codec.closing(self.response)
                    else:
                        events += codec.events.frame(event)
                if events:
                    yield events

    async def skip(self, scope: Scope, model: Model) -> list[Json]:
        """The events of an empty answer, for which no model is called."""
        await scope.ticket.charge(None, {}, "counted")
        opening = self._open(answer := _blank(scope, model))
        await self.after(scope, answer)
        return opening + self._codec.closing(self.response)

    def failure(self, scope: Scope, model: Model, refusal: Refusal) -> list[Json]:
        """Ends a stream whose headers have been sent."""
        opening = [] if self.has_begun else self._open(_blank(scope, model))
        return opening + self._codec.failure(self._begun, refusal)

    async def queue(self, scope: Scope, model: Model) -> Response:
        """For `background`. This ticket costs nothing: the job takes its own."""
        ticket, key = scope.ticket, scope.key
        if ticket.is_job:
            raise Unsupported("background: a batch's lines run in the background already", param="background")
        if model.rates and model.rates.cost({"input": 1, "output": 1}) and key.team.balance <= 0:
            raise OutOfCredit(Funds(key, []).shortage("this model is not free", ticket.ledger.till))
        # What can be refused now is not left to the job.
        await Attachments(self._storage).before(scope, model, self.request)
        await self._tools(scope, model)
        await check_carried(scope, model, self.request)
        for owner, rpm in ((f"key {key.id}", key.rpm), (f"team {key.team.id}", key.team.rpm)):
            if rpm:
                await scope.deployment.ledger.quotas.require(
                    Policy("background responses", rpm, MINUTE), owner
                )
        assert self.keeping
        whole_input, until = self.keeping
        self.response = self._begin(_blank(scope, model))
        self.response["status"] = "queued"

        def add(repo: Repository) -> None:
            stored = records.new(repo, self.response, whole_input, until)
            stored.private["request"] = {**self._body, "input": []}
            stored.private["history_length"] = len(self._input.history)
            stored.private["streams"], stored.private["betas"] = self.request.stream, [*self.request.betas]
            progress.queue(repo, stored, key.id)

        self._storage.labels = ticket.labels  # for the job
        ticket.defer()
        await ticket.charge(None, {}, "counted")
        await self._storage.commit(ticket, add)
        return self.response

    async def after(self, scope: Scope, answer: Answer) -> None:
        self._answer = answer
        self.response = self._codec.finish(self._begun if self.has_begun else self._begin(answer), answer)
        if self.keeping:
            (whole_input, until), output = self.keeping, self.output

            def save(repo: Repository) -> None:
                stored = records.new(repo, self.response, whole_input, until)
                records.save_answer(repo, stored, self._input.history, self._input.own, output)

            await self._storage.commit(scope.ticket, save)

    @property
    def output(self) -> list[Item]:
        """The answer's items, with the reasoning that was not shown."""
        return self._codec.replay(self.response, self._answer)

    @property
    def transcript(self) -> list[Item]:
        """The conversation once the turn has ended, as a next turn's input begins."""
        return [*self._input.history, *self._input.own, *self.output]

    @property
    def truncation(self) -> Truncation | None:
        return Truncation(self.request) if self._body.get("truncation") == "auto" else None

    async def _generate(self, scope: Scope, model: Model) -> Events:
        if self.keeping:
            scope.ticket.defer()
        hooks, tools = [Attachments(self._storage), self], await self._tools(scope, model)
        return generate(scope, model, self.request, hooks=hooks, tools=tools, truncation=self.truncation)

    async def _tools(self, scope: Scope, model: Model) -> list[Toolset]:
        files = await open_file_search(
            self._storage, model, self._codec.tools, self._body.get("max_tool_calls")
        )
        items = [*self._input.history, *self._input.own]
        code = await open_code_interpreter(scope, self._storage, model, self.request, self._body, items)
        hosted = await open_hosted(scope, model, self.request)
        return [toolset for toolset in (files, code, *hosted) if toolset]

    def _begin(self, answer: Answer) -> Response:
        is_stored = self.keeping is not None
        return self._queued or self._codec.begin(answer.id, answer.model, answer.created, is_stored=is_stored)

    def _open(self, answer: Answer) -> list[Json]:
        self.has_begun, self._begun = True, self._begin(answer)
        return self._codec.opening(self._begun, is_forwarded=answer.is_verbatim and not self._queued)


def _blank(scope: Scope, model: Model) -> Answer:
    return Answer(scope.ticket.id, model.id, int(scope.ticket.created_at), [Choice()])
