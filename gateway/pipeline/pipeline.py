"""The one paid path. Every model call is a task that is admitted, dispatched and settled here."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Generic, TypeVar

from ..billing.claim import Claim
from ..billing.money import RateCard
from ..billing.standing import refusal_if_stopped
from ..billing.ticket import State
from ..errors import BadRequest, Refusal, Unavailable, UpstreamFault
from ..limits.deadline import Deadline
from ..limits.patience import wait_out
from ..limits.pool import Pool, take_any
from ..models.balancing import Load
from ..models.catalog import Destination, Model
from ..models.lookup import require
from ..scope import Scope
from ..store.rows import UsageSource
from ..store.transaction import Transaction
from ..upstreams.providers.errors import EngineOverflow
from ..upstreams.workarounds import WorkaroundNeeded
from .failover import ModelBusy, RouteFull, fail_over, note_fault
from .task import Measured, Task

T = TypeVar("T")
R = TypeVar("R")

POLL_INTERVAL = 0.05


async def perform(scope: Scope, model: Model, task: Task[T]) -> T:
    """Gives a whole answer. It runs to its end even if the caller leaves, as the upstream charges for it."""
    call = _Dispatch(scope, model, task, streamed=False)
    try:
        result = await call.dispatch(call.read_whole)
        await call.settle()
    except asyncio.CancelledError:
        await call.interrupt(is_free=True)
        raise
    finally:
        call.leave_route()
    return result


async def perform_stream(scope: Scope, model: Model, task: Task[T]) -> AsyncGenerator[T]:
    """Gives an answer's pieces, and fails over until the first. It is always read to its end.

    Once the caller is gone it gives no more. It reads on until the usage is known, charges that, and raises.
    """
    call, caller = _Dispatch(scope, model, task, streamed=True), scope.caller
    caller.gone.add_done_callback(call.note_gone)
    try:
        try:
            with call.reading:
                pieces, first = await call.dispatch(call.read_first)
                async with aclosing(pieces):
                    if not caller.is_gone:
                        call.is_giving = True
                        yield first
                        call.is_giving = False
                    async for piece in pieces:
                        if not caller.is_gone:
                            call.is_giving = True
                            yield piece
                            call.is_giving = False
        except TimeoutError:
            if not caller.is_gone:
                raise
        await call.settle()
    except Refusal as refusal:
        await call.fail_mid_stream(refusal)
        raise
    except (asyncio.CancelledError, GeneratorExit):
        await call.interrupt(is_free=scope.ticket.is_job and not caller.is_gone)
        raise
    finally:
        call.leave_route()
        caller.gone.remove_done_callback(call.note_gone)
    caller.check()
    if task.closing is not None:
        yield task.closing


class _Dispatch(Generic[T]):
    """One task on its way through a model's routes."""

    destination: Destination  # the route that is being tried, or that has answered
    _rates: RateCard | None  # as they were when it was sent there
    _costs: RateCard | None  # likewise, the provider's
    _counted_on: Load | None = None  # the route's load, while this call is part of it
    _slots: Pool | None = None  # of which this call has one
    _admitted_to: Destination | None = None  # the route for which it was admitted, to queue
    _conversation: bytes | None = None  # the task's, if it was worked out beforehand
    _sent_at = 0.0
    _took: float | None = None  # seconds, for a whole answer
    _is_running = False  # the upstream has the call
    has_begun = False  # to stream
    is_giving = False  # a piece is with whoever reads the stream
    _failure: tuple[int, str] | None = None  # the status and code of an attempt that was written off

    def __init__(self, scope: Scope, model: Model, task: Task[T], *, streamed: bool) -> None:
        self._scope = task.scope = scope
        self._ticket = ticket = scope.ticket
        self._model, self._task, self._routing = model, task, scope.deployment.config.routing
        self.key, self.team, self.trace = ticket.key, ticket.key.team, ticket.trace
        if streamed:
            self.reading = Deadline()
        ticket.note_request(model.id, streamed=streamed, max_tokens=task.max_tokens)

    async def dispatch(self, read: Callable[[], Awaitable[R]]) -> R:
        """Tries routes until `read` succeeds on one. Until then the caller has seen nothing."""
        share, caller = self._scope.share, self._scope.caller
        if guard := self._scope.guard(self._model):
            await self._task.screen(guard)
        if self._routing.affinity and share.is_heavy:
            self._conversation = await share.run(self._task.conversation)
        attempt = partial(fail_over, self._model, self._routing, self, partial(self._attempt, read))
        return await (wait_out(attempt, caller.pause) if caller.patience else attempt())

    def conversation(self) -> bytes | None:
        digest = self._conversation or self._task.conversation()
        return digest and hashlib.sha256(b"%d %b" % (self.team.id, digest)).digest()

    async def queue(self, full: list[Destination]) -> Destination:
        """Waits for a slot. It is admitted first, so that only calls which can be paid for take places."""
        try:
            await self._prepare(full[0])
            choices = [each.route.upstream.slots for each in full]
            timeout, most = self._routing.queue_timeout, self._routing.max_queued
            self._slots = await take_any(choices, self.team.id, self._scope.caller, 1, timeout, most)
            if not self._slots:
                raise ModelBusy("the model is busy, as is its queue; try again shortly", retry_after=1)
            key = await self._scope.deployment.store.read(Transaction.key, self.key.id)  # as it is now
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
        self.has_begun = True
        if self.destination.weight:
            self.destination.load.to_first_output.add(time.monotonic() - self._sent_at)
        return pieces, first

    async def settle(self) -> None:
        self.leave_route()
        measured = await self._task.measure()
        if self._scope.caller.is_gone and not (self.has_begun or self._took or self._task.is_accepted):
            # It might yet have been refused, which would have cost the caller nothing.
            self._ticket.note_failed_work(*self._priced(measured))
            return
        if self.has_begun or self._took:
            self.destination.route.health.succeeded()
        if self.destination.weight and self._took:
            self.destination.load.to_whole_answer.add(self._took, measured[0].get("output", 0))
        await self._ticket.charge(*self._priced(measured))

    def note_gone(self, _: object) -> None:
        """The stream's caller is gone. If the stream cannot be closed at once, its hold says why it lasts."""
        if not self._close_if_known():
            ticket, ledger = self._ticket, self._ticket.ledger

            async def note() -> None:
                await ledger.store.write_within(self.team.id, Transaction.note_caller_left, ticket.id)

            ledger.background.start("noting that a caller left", note())

    def _close_if_known(self) -> bool:
        """Closes the stream as soon as that would lose no report of usage. Until then, it looks again."""
        if self._ticket.state not in (State.OPEN, State.HELD):
            return True
        if self._is_running and not self.is_giving and self._may_close():
            self.reading.expire()
            return True
        asyncio.get_running_loop().call_later(POLL_INTERVAL, self._close_if_known)
        return False

    def _may_close(self) -> bool:
        if self._rates is None or self._rates.is_free or self.destination.model.config.close_when_left:
            return True
        return self._task.is_accepted and self._task.usage_is_known

    async def interrupt(self, *, is_free: bool) -> None:
        """For a shutdown, or a job that has lost its lease. What will be asked for again `is_free`."""
        if is_free:
            self._ticket.waive(Unavailable("the call was interrupted", code="interrupted"))
        else:
            self._scope.caller.leave()
        if self._is_running and self._ticket.state is State.HELD:
            with suppress(Refusal):
                await self.settle()

    async def fail_mid_stream(self, refusal: Refusal) -> None:
        if not self.has_begun:
            return
        if isinstance(refusal, UpstreamFault):
            note_fault(self.destination, refusal, self)
        self.leave_route()
        self._is_running = False
        if self._ticket.state is State.HELD:
            measured = self._priced(await self._task.measure())
            self._ticket.note_failed_work(*measured, is_owed=isinstance(refusal, BadRequest))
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
        ticket.caller.check()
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
            was_running, self._is_running = self._is_running, False
            if was_running and ticket.state is State.HELD and (done := await task.measure_failed()):
                if is_owed := isinstance(refusal, BadRequest):
                    refusal.final = True  # another route would be paid for too
                    refusal.message += "; the work that the model had done by then is charged"
                ticket.note_failed_work(*self._priced(done), is_owed=is_owed)
                self._failure = refusal.status, refusal.code
            raise

    async def _run(self, read: Callable[[], Awaitable[R]]) -> R:
        while True:
            self._scope.caller.check()
            self._is_running, self._task.is_accepted = True, False
            try:
                return await read()
            except (EngineOverflow, WorkaroundNeeded) as cause:
                self._is_running = False
                await self._admit(await self._task.refit(cause))

    async def _admit(self, claim: Claim) -> None:
        task, destination = self._task, self.destination
        while (grant := await self._ticket.hold(claim, partial(task.recount, destination))) is None:
            claim = await task.claim(destination, counted=True)
        key = grant.funds.key if grant.funds else self.key  # it may have changed during a wait for credit
        require(key, destination.model)
        await task.grant(grant)
