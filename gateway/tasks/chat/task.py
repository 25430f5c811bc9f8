"""A conversation as a task."""

from contextlib import aclosing, suppress
from dataclasses import replace

from ...billing.claim import Claim
from ...billing.crossings import note_unpriced
from ...billing.holds import Grant
from ...billing.money import RateCard, picodollars
from ...config.prices import STANDARD
from ...conversation import Answer, AnswerEnd, AnswerStart, Choice, Events, Request, StreamEvent, Usage
from ...errors import Refusal, StoreUnavailable, Unsupported
from ...guardrails.answers import AnswerEditor
from ...guardrails.guard import Blocked, Guard
from ...models.catalog import Destination
from ...pipeline.task import Measured, Task
from ...upstreams.providers.errors import EngineOverflow
from ...upstreams.workarounds import WorkaroundNeeded
from . import pricing
from .affinity import conversation_of
from .meter import Meter
from .plan import Plan
from .reader import AnswerReader


class Chat(Task[list[StreamEvent]]):
    """Gives the events of each read from the upstream; unstreamed, only the answer's start and end.

    Guardrails stand at its edge: `_request`, once screened, and the reader's answer are as the provider has
    them, with placeholders. The events that it gives have the real values.
    """

    _plan: Plan
    _reader: AnswerReader
    _guard: Guard | None = None  # if it edits the answer
    _editor: AnswerEditor | None = None
    _tiers: tuple[str | None, str | None] = (None, None)  # served, and asked for

    def __init__(self, request: Request) -> None:
        self.max_tokens = request.max_tokens
        self._request = request

    async def screen(self, guard: Guard) -> None:
        self._request = await guard.input(self._request)
        if guard.edits_answers:
            self._request, self._guard = replace(self._request, is_edited=True), guard

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        if not counted:  # the first call for this attempt
            window = await destination.checked_window()
            share, adds_limit = self.scope.share, self.scope.deployment.config.server.limit_output_to_credit
            self._plan = await share.run_if_heavy(
                Plan, share, self._request, destination, window, limits_to_credit=adds_limit
            )
        return await self._plan.fit(counted=counted)

    def conversation(self) -> bytes | None:
        return conversation_of(self._request)

    async def recount(self, destination: Destination) -> int:
        return await self._plan.recount()

    async def grant(self, grant: Grant) -> None:
        await self._plan.grant(grant, self.scope.ticket.ledger.till)

    async def refit(self, cause: EngineOverflow | WorkaroundNeeded) -> Claim:
        return await self._plan.refit(cause)

    async def measure(self) -> Measured:
        ticket, reader = self.scope.ticket, self._reader
        is_cut_off = ticket.caller.is_gone and not reader.ended
        reader.answer.usage, source = await reader.usage(is_cut_off=is_cut_off)
        finishes = ("malformed" if each.is_malformed else each.finish for each in reader.answer.choices)
        ticket.note_finish(finishes if reader.ended else ())
        if reader.served_tier:
            self._note_tier(reader.served_tier.name)
        if (cost := reader.reported_cost) is not None:
            self.reported_cost = picodollars(cost)
            if source == "reported":
                plan = self._plan
                reader.answer.usage = pricing.with_billed_cost(
                    reader.answer.usage, plan.destination, plan.prompt
                )
        if reader.answer.usage.calls:
            await self._tell_of_unpriced(reader.answer.usage)
        if editor := self._editor:
            editor.answer.usage, editor.answer.is_counted = reader.answer.usage, reader.answer.is_counted
        return reader.answer.usage.quantities(), source

    async def _tell_of_unpriced(self, usage: Usage) -> None:
        ticket, destination = self.scope.ticket, self._plan.destination
        place = ticket.id, destination.model.id, destination.route.upstream.name
        for kind, calls in pricing.unpriced_calls(destination.model.rates, usage).items():
            with suppress(StoreUnavailable):  # the charge must still be tried
                await ticket.ledger.store.write_within(ticket.key.team.id, note_unpriced, *place, kind, calls)

    def card(self, rates: RateCard) -> RateCard:
        return rates.tier(pricing.tier_to_charge(rates, *self._tiers)) if rates.tiers else rates

    def _note_tier(self, served: str | None) -> None:
        destination, answer, asked = self._plan.destination, self._reader.answer, self._plan.prompt.tier
        self._tiers = served, asked.name if asked else None
        if served and not asked:  # an account's own setting, which later requests are held for
            destination.route.default_tier = None if served == STANDARD else served
        rates = destination.model.rates
        charged = pricing.tier_to_charge(rates, *self._tiers) if rates else STANDARD
        if asked or charged != STANDARD:
            answer.usage = replace(answer.usage, service_tier=charged)

    async def measure_failed(self) -> Measured | None:
        return await self.measure() if self._reader.has_anything else None

    @property
    def usage_is_known(self) -> bool:
        return self._reader.usage_is_known

    def run(self, destination: Destination) -> Events:
        ticket, choices = self.scope.ticket, [Choice() for _ in range(self._request.n)]
        answer = Answer(ticket.id, destination.model.id, int(ticket.created_at), choices)
        events = self._read(destination, answer)
        if self._guard:
            self._editor = AnswerEditor(self._guard, answer, is_json=self._request.output_format is not None)
            events = self._edited(events, self._editor)
            if self._guard.output_rules:
                choices = self._editor.checked
        self.scope.deployment.monitor.note_generation(ticket.trace, self._request, choices)
        return events

    async def _edited(self, events: Events, editor: AnswerEditor) -> Events:
        async with aclosing(events):
            try:
                async for batch in events:
                    if edited := await editor.edit(batch):
                        yield edited
            except Blocked:
                with suppress(Refusal):  # the model's work is charged, so it reads on until that is known
                    while not self.usage_is_known and await anext(events, None) is not None:
                        pass
                raise
        if self.closing:
            self.closing = await editor.edit(self.closing)

    async def _read(self, destination: Destination, answer: Answer) -> Events:
        plan, ticket, request = self._plan, self.scope.ticket, self._request
        meter = Meter(self.scope, destination.counter, plan.slice, request.n) if plan.slice else None
        self._reader = reader = AnswerReader(plan, answer, ticket.trace, meter, streamed=request.stream)
        self.reported_cost = None
        try:
            await reader.send()
            self.is_accepted = True
            events = await reader.next_events()
            ticket.note_first_output()
            if request.stream:
                yield [AnswerStart(answer), *(() if reader.ended else events)]
            while not reader.ended:
                events = await reader.next_events()
                if request.stream and not reader.ended:
                    yield events
        finally:
            await reader.close()
        if request.stream:
            self.closing = [*events, AnswerEnd(answer)]
        elif len(answer.choices) < request.n:
            raise Unsupported(f"model {destination.model.id!r} does not support n above 1", param="n")
        else:
            yield [AnswerStart(answer), AnswerEnd(answer)]
