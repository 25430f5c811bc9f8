"""One request's record in the ledger, from its hold to its settlement."""

import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from types import TracebackType
from typing import Self

from ..caller import Caller
from ..errors import CallerLeft, RateLimited, Refusal, StoreUnavailable
from ..logs import log_failure
from ..store.rows import Entry, Key, Outcome, UsageSource
from ..store.transaction import Transaction
from ..trace import RequestTrace, current
from .admission import Admission
from .claim import Claim
from .holds import Grant, Receipt, shrink
from .ledger import Ledger, Recount, Settlement
from .money import RateCard
from .notes import Notes


class State(Enum):
    OPEN = "open"  # nothing is held
    HELD = "held"
    ABANDONED = "abandoned"  # the caller has left, and a background task will make the charge
    CHARGED = "charged"  # deferred, and waiting for `commit`
    SETTLED = "settled"


class TicketMisuse(RuntimeError):
    """A bug: a step that the ticket's state does not allow, such as a second charge."""


def _new_id(now: float) -> str:
    """Led by the time, so that the log's index grows at its end."""
    return f"inf_{int(now * 1000):012x}{secrets.token_hex(10)}"


class Ticket(Notes):
    """Holds credit for one model call, and charges it once. However its `async with` block ends, it settles.

    A deferred ticket settles in `commit`, in the transaction that stores the call's result.
    Work of several calls takes a `child` for each.
    """

    _expects_record = False
    _record: Callable[[Transaction], object] | None = None

    def __init__(
        self,
        ledger: Ledger,
        key: Key,
        operation: str,
        *,
        deferred: bool = False,
        parent: "Ticket | None" = None,
        inference_id: str | None = None,
    ) -> None:
        self.created_at = now = time.time()
        self.id: str = f"{parent.id}.{len(parent._children) + 1}" if parent else inference_id or _new_id(now)
        self.key = key
        self.operation = operation
        self.state = State.OPEN
        self.trace = RequestTrace(self.id)
        self.caller: Caller = parent.caller if parent else Caller()
        self.ledger = ledger
        self._entry = Entry(self.id, now, key.team.id, key.id, operation)
        self._settlement = Settlement(self._entry, self.trace, Receipt(None, key.spent))
        self._admission = Admission(ledger, self._settlement, key, self.caller, waits=not deferred)
        self._deferred = deferred
        self._waiver: Refusal | None = None
        self._batch_discount: Decimal | None = parent._batch_discount if parent else None
        self._parent = parent
        self._children: list[Ticket] = []

    @property
    def receipt(self) -> Receipt:
        """What has been settled, its children's charges included."""
        if not self._children:
            return self._settlement.receipt
        receipts = [self._settlement.receipt, *(child.receipt for child in self._children)]
        costs = [receipt.cost for receipt in receipts if receipt.cost is not None]
        return Receipt(sum(costs) if costs else None, max(receipt.key_spent for receipt in receipts))

    @property
    def lowered_max_tokens(self) -> int | None:
        """The output limit that was granted, if it is less than the caller's."""
        entry = self._entry
        return None if entry.granted_max_tokens == entry.asked_max_tokens else entry.granted_max_tokens

    @property
    def is_deferred(self) -> bool:
        return self._deferred

    def child(self) -> "Ticket":
        """A ticket for one step, logged as this one's id, a dot and its number. It commits with this one."""
        self._expect("take a child", State.OPEN, State.HELD)
        child = Ticket(self.ledger, self.key, self.operation, deferred=self._deferred, parent=self)
        child.trace.parent = self.trace.parent
        child.note_labels(self.labels)
        self._children.append(child)
        return child

    def join_batch(self, discount: Decimal) -> None:
        """Lowers the rates that are held, charged and logged, and halves the limits a minute."""
        self._expect("join a batch", State.OPEN)
        self._batch_discount = discount

    async def hold(self, claim: Claim, recount: Recount | None = None) -> Grant | None:
        """Gives the output tokens that are paid for, or None if the claim is loose and must be counted first.

        It replaces any earlier hold. `recount` counts a loose claim, should it get in another request's way.
        """
        self._expect("hold", State.OPEN, State.HELD)
        if self._batch_discount is not None:
            claim = replace(claim, rates=self._discounted(claim.rates), batched=True)
        if self._deferred and self._parent:
            steps = self._parent._children
            claim = replace(claim, owed=sum(t._settlement.due for t in steps if t.state is State.CHARGED))
        grant = await self._admission.hold(claim, recount)
        self._expect("hold", State.OPEN, State.HELD)
        self.state = State.HELD if grant else State.OPEN
        if grant:
            self._note_grant(claim, grant)
        return grant

    async def extend(self, output_tokens: int, *, wait: bool) -> int:
        """Grows a slice. Gives the output tokens now held, which are fewer if the credit does not reach."""
        self._expect("extend", State.HELD)
        return await self._admission.extend(output_tokens, wait=wait)

    async def charge(self, rates: RateCard | None, usage: dict[str, int], source: UsageSource) -> None:
        """Returns once the charge is on disk; or at once, if the ticket defers it until `commit`."""
        if self.state is not State.OPEN or (rates and rates.cost(usage)):  # what is free needs no hold
            self._expect("charge", State.HELD, State.ABANDONED)
        self._note_usage(self._discounted(rates), usage, source)
        if self._waiver:
            await self._close_for(self._waiver)
        elif self.caller.has_left or self.state is State.ABANDONED:
            self._entry.status, self._entry.outcome = CallerLeft.status, "abandoned"
            await self._settle()
        elif self._deferred or self._expects_record:
            self.state = State.CHARGED
            if self._parent:  # or its worst case would be in the way of the next step's
                await self.ledger.store.write_within(self.key.team.id, shrink, self.id, self._settlement.due)
        else:
            await self._settle()

    def write_off(self, rates: RateCard | None, usage: dict[str, int], source: UsageSource) -> None:
        """Notes what an upstream did in an attempt that failed. The team does not pay for it."""
        self._expect("write off", State.HELD, State.ABANDONED)
        self._note_usage(self._discounted(rates), usage, source)

    def waive(self, reason: Refusal) -> None:
        """The gateway itself is cutting the call off, so whatever it comes to is written off."""
        for ticket in (self, *self._descendants()):
            ticket._waiver = reason

    async def log_failed_attempt(self, status: int, code: str) -> None:
        """Before another attempt, moves a write-off to a row of its own: a row has one set of rates."""
        entry = self._entry
        child = self.child()
        child._entry = child._settlement.entry = replace(entry, inference_id=child.id)
        child._parent, child._settlement.due = None, self._settlement.due
        entry.usage, entry.usage_source, entry.rates, self._settlement.due = None, None, None, 0
        entry.tier = entry.provider_cost = None
        await child._close(status, "failed", code)

    def expect_record(self) -> None:
        """Has the charge wait for `record`."""
        self._expects_record = True

    async def record(self, work: Callable[[Transaction], object]) -> None:
        """Stores a result in the transaction of its charge: now, or when the ticket's job commits it."""
        if self._deferred:
            self._record = work
        elif self.state is State.CHARGED:
            await self.commit(work)
        else:  # its children have been charged, each by itself
            await self.ledger.store.write_within(self.key.team.id, work)

    async def end_steps(self, failure: Refusal | None) -> None:
        """Logs work whose children have paid for it, before its answer leaves. A deferred ticket waits."""
        if not self._deferred:
            await (self._close_for(failure) if failure else self._close(200, "completed", None))
        elif failure:
            self._note_refusal(failure)

    async def commit(self, record: Callable[[Transaction], object]) -> None:
        """Settles a deferred ticket in the transaction that records its result. If that fails, it is free."""
        self._expect("commit", State.CHARGED, *((State.OPEN,) if self._deferred and self._children else ()))
        waiting = [ticket for ticket in self._descendants() if ticket.state is State.CHARGED]
        works = (self._record, record) if self._record else (record,)
        await self.ledger.settle_with(
            lambda tx: [work(tx) for work in works], [ticket._finish() for ticket in (*waiting, self)]
        )

    def abandon(self, charge: Callable[[], Awaitable[None]]) -> None:
        """The caller has left, and its task is being cancelled, so `charge` runs in another."""

        async def charge_in_background() -> None:
            try:
                await charge()
                if self.state is not State.SETTLED:  # it made no charge, or only a write-off
                    await self._close_for(self._waiver or CallerLeft("the caller left"))
            except StoreUnavailable:
                pass  # the ledger will write it when the store is back
            except Exception as error:
                log_failure(f"charging {self.id}", error)
                if self.state is not State.SETTLED:
                    await self._close(500, "failed", "internal_error")

        if self.state in (State.OPEN, State.HELD):
            self.state = State.ABANDONED
            self.ledger.run_in_background(charge_in_background())

    async def refuse(self, refusal: Refusal) -> None:
        """Ends the ticket with no charge, unless it has ended already."""
        if self.state in (State.ABANDONED, State.SETTLED):
            return
        # A batch waits for a limit and tries again, which is not worth a line in the log.
        waits = self._batch_discount is not None and isinstance(refusal, RateLimited) and not refusal.final
        if (waits or isinstance(refusal, StoreUnavailable)) and not self._settlement.may_hold:
            self.state = State.SETTLED
            if not waits:
                entry = replace(self._entry, status=refusal.status, outcome="failed", error_code=refusal.code)
                self.ledger.report(entry, self.trace)
            return
        await self._close_for(refusal)

    async def __aenter__(self) -> Self:
        self._expect("open", State.OPEN)
        current.set(self.trace)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        parent, self._parent = self._parent, None  # or the two would form a reference cycle
        if error is None or isinstance(error, Refusal):  # a bug is yet to be logged, with this id
            current.set(parent.trace if parent else None)
        if parent and error is None and self.state is State.CHARGED:
            return  # the parent commits it
        for ticket in self._descendants():
            if ticket.state is State.CHARGED and self.caller.has_left and not ticket._waiver:
                await ticket._settle()  # a step that ended before the work was cancelled
            await ticket._end(error)
        await self._end(error)

    def _expect(self, step: str, *states: State) -> None:
        if self.state not in states:
            raise TicketMisuse(f"cannot {step}: ticket {self.id} is {self.state.value}")

    def _descendants(self) -> list["Ticket"]:
        return [ticket for child in self._children for ticket in (*child._descendants(), child)]

    def _discounted(self, rates: RateCard | None) -> RateCard | None:
        return rates.less(self._batch_discount) if rates and self._batch_discount else rates

    def _note_usage(self, rates: RateCard | None, usage: dict[str, int], source: UsageSource) -> None:
        entry = self._entry
        entry.usage, entry.usage_source = usage, source
        if rates is None:
            entry.rates, entry.tier, self._settlement.due = None, None, 0
        else:
            card = rates.for_usage(usage)
            entry.rates, entry.tier, self._settlement.due = card.applied(usage), card.name, card.cost(usage)

    async def _end(self, error: BaseException | None) -> None:
        if self.state in (State.ABANDONED, State.SETTLED):
            return
        if isinstance(error, Refusal):
            await self.refuse(error)
        elif isinstance(error, Exception):
            await self._close(500, "failed", "internal_error")
        elif self.state is State.CHARGED:
            await self._close(503, "failed", "not_recorded")  # never committed, so it will be done again
        elif error is None and self._children and not (self._deferred or self.caller.has_left):
            await self._close(200, "completed", None)
        else:
            await self._close(CallerLeft.status, "abandoned", None)

    async def _close_for(self, refusal: Refusal) -> None:
        if isinstance(refusal, CallerLeft):
            await self._close(refusal.status, "abandoned", None)
        else:
            self._note_refusal(refusal)
            await self._close(refusal.status, self._entry.outcome, refusal.code)

    async def _close(self, status: int, outcome: Outcome, code: str | None) -> None:
        self._entry.status, self._entry.outcome, self._entry.error_code = status, outcome, code
        self._settlement.is_written_off = True
        with suppress(StoreUnavailable):
            await self._settle()

    async def _settle(self) -> None:
        await self.ledger.settle(self._finish(), is_delivered=self._entry.streamed and not self._deferred)

    def _finish(self) -> Settlement:
        self.state = State.SETTLED
        self._entry.duration_ms = self.trace.elapsed_ms
        self._entry.attempts = self.trace.logged_attempts()
        self._admission.close()
        return self._settlement
