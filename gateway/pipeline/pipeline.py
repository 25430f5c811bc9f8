"""The one paid path. Every model call is a task that is admitted, dispatched and settled here."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Generic, TypeVar

from ..accounts.accounts import refusal_if_stopped
from ..billing.claim import Claim
from ..billing.money import RateCard
from ..billing.ticket import State, Ticket
from ..deployment import Deployment
from ..errors import CallerLeft, Refusal, Unavailable, UpstreamFault
from ..limits.limiter import is_heavy, off_loop
from ..limits.pool import Slots
from ..models.balancing import Load
from ..models.catalog import Destination, Model
from ..models.lookup import require
from ..store.rows import UsageSource
from ..store.transaction import Transaction
from ..upstreams.providers.errors import EngineOverflow
from ..upstreams.workarounds import WorkaroundNeeded
from .failover import fail_over, note_fault
from .queueing import RouteFull, take_any
from .task import Measured, Task

T = TypeVar("T")
R = TypeVar("R")

POLL_INTERVAL = 0.02


async def perform(deployment: Deployment, ticket: Ticket, model: Model, task: Task[T]) -> T:
    """Runs to its end even if the caller has left, since the upstream charges for it all the same."""
    call = _Call(deployment, ticket, model, task, streamed=False)
    try:
        result = await call.dispatch(call.read_whole)
        await call.settle()
    except asyncio.CancelledError:  # a shutdown, or a job that has lost its lease
        ticket.waive(Unavailable("the call was interrupted", code="interrupted"))
        ticket.abandon(call.settle_abandoned)
        raise
    finally:
        call.leave_route()
    return result


async def perform_stream(
    deployment: Deployment, ticket: Ticket, model: Model, task: Task[T]
) -> AsyncGenerator[T]:
    """Fails over until the first piece. Whoever stops reading early calls `ticket.caller.leave` first."""
    call = _Call(deployment, ticket, model, task, streamed=True)
    ticket.caller.wait_for_usage = call.wait_for_usage
    try:
        pieces, first = await call.dispatch(call.read_first)
        try:
            async with aclosing(pieces):
                yield first
                async for piece in pieces:
                    yield piece
            await call.settle()
        except Refusal as refusal:
            await call.fail_mid_stream(refusal)
            raise
    except (asyncio.CancelledError, GeneratorExit):
        ticket.abandon(call.settle_abandoned)
        raise
    finally:
        call.leave_route()
        ticket.caller.wait_for_usage = None
    if task.closing is not None and not ticket.caller.has_left:
        yield task.closing


class _Call(Generic[T]):
    """One task on its way through a model's routes."""

    destination: Destination  # the route that is being tried, or that has answered
    _rates: RateCard | None  # as they were when it was sent there
    _costs: RateCard | None  # likewise, the provider's
    _counted_on: Load | None = None  # the route's load, while this call is part of it
    _slots: Slots | None = None  # of which this call has one
    _admitted_to: Destination | None = None  # the route for which it was admitted, to queue
    _conversation: bytes | None = None  # the task's, if it was worked out beforehand
    _sent_at = 0.0
    _took: float | None = None  # seconds, for a whole answer
    _is_running = False  # the upstream has the call
    _failure: tuple[int, str] | None = None  # the status and code of an attempt that was written off

    def __init__(
        self, deployment: Deployment, ticket: Ticket, model: Model, task: Task[T], *, streamed: bool
    ) -> None:
        self._routing = deployment.config.routing
        self._ticket, self._model, self._task = ticket, model, task
        self._store, self.key, self.team = deployment.store, ticket.key, ticket.key.team
        ticket.note_request(model.id, streamed=streamed, max_tokens=task.max_tokens)

    async def dispatch(self, read: Callable[[], Awaitable[R]]) -> R:
        """`read` goes as far into an answer as can be undone."""
        if self._routing.affinity and is_heavy():
            self._conversation = await off_loop(self._task.conversation)
        return await fail_over(self._model, self._routing, self, partial(self._attempt, read))

    def conversation(self) -> bytes | None:
        digest = self._conversation or self._task.conversation()
        return digest and hashlib.sha256(b"%d %b" % (self.team.id, digest)).digest()

    async def queue(self, full: list[Destination]) -> Destination:
        """It is admitted first, so that only calls which can be paid for take places in the queue."""
        try:
            await self._prepare(full[0])
            choices = [each.route.upstream.slots for each in full]
            self._slots = await take_any(choices, self.team.id, self._ticket.caller, self._routing)
            key = await self._store.read(Transaction.key, self.key.id)  # it may have changed meanwhile
            if stopped := refusal_if_stopped(key):
                raise stopped
            require(key, full[0].model)
        except Refusal:
            self.leave_route()
            raise
        self._admitted_to = full[0]
        return full[choices.index(self._slots)]

    def leave_route(self) -> None:
        self._count_on(None)
        if slots := self._slots:
            self._slots = None
            slots.release(self.team.id)

    async def read_whole(self) -> T:
        result = [result async for result in self._task.run(self.destination)][-1]
        self._took = time.monotonic() - self._sent_at
        return result

    async def read_first(self) -> tuple[AsyncGenerator[T], T]:
        pieces = self._task.run(self.destination)
        if (first := await anext(pieces, None)) is None:
            raise UpstreamFault("the model's answer was empty")
        self._ticket.note_first_output()
        if self.destination.weight:
            self.destination.load.to_first_output.add(time.monotonic() - self._sent_at)
        return pieces, first

    async def settle(self) -> None:
        self.destination.route.health.succeeded()
        self.leave_route()
        measured = await self._task.measure()
        if self.destination.weight and self._took:
            self.destination.load.to_whole_answer.add(self._took, measured[0].get("output", 0))
        await self._ticket.charge(*self._priced(measured))

    async def wait_for_usage(self) -> None:
        """Returns when the stream of a caller who has left may be closed."""
        task, trace = self._task, self._ticket.trace
        give_up_at = time.monotonic() + (task.usage_timeout if self._is_running else 0)
        while self._is_running and not (trace.is_accepted and task.usage_is_known):
            if time.monotonic() >= give_up_at:
                return
            await asyncio.sleep(POLL_INTERVAL)

    async def settle_abandoned(self) -> None:
        if self._is_running and self._ticket.trace.is_accepted:
            await self.settle()
        elif self._is_running:  # it might yet have been refused, which would have cost the caller nothing
            self._ticket.write_off(*self._priced(await self._task.measure()))

    async def fail_mid_stream(self, refusal: Refusal) -> None:
        if isinstance(refusal, UpstreamFault):
            note_fault(self.destination, refusal, self.team)
        self.leave_route()
        self._is_running = False
        if self._ticket.state is State.HELD:
            self._ticket.write_off(*self._priced(await self._task.measure()))
        await self._ticket.refuse(refusal)

    def _priced(self, measured: Measured) -> tuple[RateCard | None, dict[str, int], UsageSource]:
        """The arguments of a charge or a write-off. Either way, the provider's cost is logged."""
        task, (usage, source) = self._task, measured
        cost = task.reported_cost
        if cost is None and self._costs:
            cost = task.card(self._costs).cost_if_known(usage)
        self._ticket.note_provider_cost(cost)
        return self._rates and task.card(self._rates), usage, source

    def _count_on(self, load: Load | None) -> None:
        if self._counted_on:
            self._counted_on.calls -= 1
        if load:
            load.calls += 1
        self._counted_on = load

    async def _attempt(self, read: Callable[[], Awaitable[R]], destination: Destination) -> R:
        slots, admitted_to, self._admitted_to = destination.route.upstream.slots, self._admitted_to, None
        if slots.is_full and not self._slots:
            raise RouteFull
        destination.route.health.trying(self.team.id)
        try:
            if admitted_to is not destination:
                await self._prepare(destination)
            # Taken only now, or a call that waits for its team's credit would keep a slot from others.
            if not self._slots:
                if slots.is_full:
                    raise RouteFull
                slots.take(self.team.id)
                self._slots = slots
            return await self._send(read)
        except (Refusal, RouteFull):
            self.leave_route()
            raise

    async def _prepare(self, destination: Destination) -> None:
        task, ticket = self._task, self._ticket
        self._count_on(destination.load)
        if ticket.caller.has_left:
            raise CallerLeft("the caller left before the model answered")
        if self._failure:
            await ticket.log_failed_attempt(*self._failure)
        self.destination, self._failure = destination, None
        self._rates, self._costs = destination.model.rates, destination.list_rates
        ticket.note_route(destination.model.id, destination.route.upstream.name)
        await self._admit(await task.claim(destination, counted=False))

    async def _send(self, read: Callable[[], Awaitable[R]]) -> R:
        task, ticket = self._task, self._ticket
        self._sent_at = time.monotonic()
        try:
            return await self._run(read)
        except Refusal as refusal:
            self._is_running = False
            if ticket.state is State.HELD and (done := await task.measure_failed()):
                ticket.write_off(*self._priced(done))
                self._failure = refusal.status, refusal.code
            raise

    async def _run(self, read: Callable[[], Awaitable[R]]) -> R:
        while True:
            self._is_running, self._ticket.trace.is_accepted = True, False
            try:
                return await read()
            except (EngineOverflow, WorkaroundNeeded) as cause:
                self._is_running = False
                await self._admit(await self._task.refit(cause))

    async def _admit(self, claim: Claim) -> None:
        task, destination = self._task, self.destination
        while (grant := await self._ticket.hold(claim, partial(task.recount, destination))) is None:
            claim = await task.claim(destination, counted=True)
        require(grant.key or self.key, destination.model)  # it may have waited for credit
        await task.grant(grant)
