"""One request's record in the ledger, from its hold to its settlement."""

import secrets
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from types import TracebackType
from typing import Self

from .. import clock
from ..caller import Caller
from ..errors import CallerLeft, RateLimited, Refusal, StoreUnavailable
from ..store.rows import Entry, Key, Outcome, UsageSource
from ..trace import Payer, Trace
from .admission import Admission
from .claim import Claim
from .holds import Grant, Receipt, shrink
from .ledger import Ledger, Record, Recount, Settlement
from .money import RateCard
from .notes import Notes


class State(Enum):
    OPEN = "open"  # nothing is held
    HELD = "held"
    CHARGED = "charged"  # deferred, and waiting for `commit`
    SETTLED = "settled"


class TicketMisuse(RuntimeError):
    """A bug: a step that the ticket's state does not allow, such as a second charge."""


def _new_id(now: float) -> str:
    """Led by the time, so that the log's index grows at its end."""
    return f"inf_{int(now * 1000):012x}{secrets.token_hex(10)}"


class Ticket(Notes):
    """Holds credit for one model call, and charges it once. However its `async with` block ends, it settles.

    A deferred ticket settles in `commit`, in the transaction that stores the result. A job's is deferred.
    Work of several calls takes a `child` for each.
    """

    _is_owed = False  # the request itself made its work fail, so the team pays though it is refused

    def __init__(
        self,
        ledger: Ledger,
        key: Key,
        operation: str,
        caller: Caller,
        *,
        is_job: bool = False,
        parent: "Ticket | None" = None,
        inference_id: str | None = None,
    ) -> None:
        self.created_at = now = clock.now()
        self.id: str = f"{parent.id}.{len(parent._children) + 1}" if parent else inference_id or _new_id(now)
        self.key = key
        self.operation = operation
        self.state = State.OPEN
        self.trace = Trace(self.id, Payer(key.team.name, key.name, key.owner))
        self.caller = caller
        self.is_job = is_job
        self.ledger = ledger
        self._entry = Entry(self.id, now, key.team.id, key.id, operation)
        self._settlement = Settlement(self._entry, key, self.trace, Receipt(None, key.spent))
        self._admission = Admission(ledger, self._settlement, caller, waits=not is_job)
        self._deferrals = int(is_job and not parent)  # how many commits it waits for
        self._records: list[Record] = []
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
        return bool(self._deferrals or (self._parent and self._parent.is_deferred))

    def child(self) -> "Ticket":
        """A ticket for one step, logged as this one's id, a dot and its number. It commits with this one."""
        self._expect("take a child", State.OPEN, State.HELD)
        child = Ticket(self.ledger, self.key, self.operation, self.caller, is_job=self.is_job, parent=self)
        child.trace.parent = self.trace
        child.note_labels(self.labels)
        child.note_client(self._entry.client_address)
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
        if self._parent:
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
            self._expect("charge", State.HELD)
        self._note_usage(self._discounted(rates), usage, source)
        is_cut_off = self.caller.is_gone and self._entry.streamed
        if is_cut_off or self.caller.has_left:
            self._entry.status, self._entry.outcome = CallerLeft.status, "abandoned"
        if self._waiver:
            await self._close_for(self._waiver)
        else:
            await (self._settle() if is_cut_off else self._conclude())

    async def end_steps(self, failure: Refusal | None) -> None:
        """In place of `charge`, for work whose children have made the calls."""
        if failure:
            self._note_refusal(failure)
        await self._conclude()

    def note_failed_work(
        self, rates: RateCard | None, usage: dict[str, int], source: UsageSource, *, is_owed: bool = False
    ) -> None:
        """Notes what an upstream did in an attempt that failed. It is written off, unless it `is_owed`."""
        self._expect("note work", State.HELD)
        self._note_usage(self._discounted(rates), usage, source)
        self._is_owed = is_owed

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

    def defer(self) -> None:
        """Has its charge, and its children's, wait for a `commit`."""
        self._deferrals += 1

    def attach(self, record: Record) -> None:
        """Has the record written with the charge, whenever that is made; or not at all."""
        self._expect("attach a record", State.OPEN, State.HELD)
        self._records.append(record)

    async def commit(self, record: Record) -> None:
        """Ends one deferral. After the last, it settles with all the records; if that fails, it is free."""
        self._expect("commit", State.CHARGED, *((State.OPEN,) if self._deferrals and self._children else ()))
        self.state = State.CHARGED
        self._records.append(record)
        self._deferrals -= 1
        if not self._deferrals:
            await self._settle()

    async def refuse(self, refusal: Refusal) -> None:
        """Ends the ticket with no charge, unless it has ended already."""
        if self.state is State.SETTLED:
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
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._parent and error is None and self.state is State.CHARGED:
            return  # the parent commits it
        is_callers_doing = self.caller.is_gone or (isinstance(error, Refusal) and error.status < 500)
        for ticket in (*self._descendants(), self):
            if ticket.state is State.CHARGED and is_callers_doing and not ticket._waiver:
                with suppress(StoreUnavailable):
                    await ticket._settle()  # it had ended before the rest was cancelled or refused
            await ticket._end(error)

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
        if self.state is State.SETTLED:
            return
        if isinstance(error, Refusal):
            await self.refuse(error)
        elif isinstance(error, Exception):
            await self._close(500, "failed", "internal_error")
        elif self.state is State.CHARGED:
            await self._close(503, "failed", "not_recorded")  # never committed, so it will be done again
        elif error is None and self._children and not (self.is_deferred or self.caller.is_gone):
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
        self._settlement.is_written_off = not self._is_owed
        with suppress(StoreUnavailable):
            await self._settle()

    async def _conclude(self) -> None:
        self.state = State.CHARGED
        if not self.is_deferred:
            await self._settle()
        elif self._parent:  # or its worst case would be in the way of the next step's
            await self.ledger.store.write_within(self.key.scopes, shrink, self.id, self._settlement.due)

    async def _settle(self) -> None:
        """With its records and its charged children, unless it has failed: those then end by themselves."""
        is_paid = self.state is State.CHARGED and not (self._settlement.is_written_off or self._deferrals)
        children = [each for each in self._descendants() if each.state is State.CHARGED] if is_paid else []
        records = [record for ticket in (*children, self) for record in ticket._records]
        self._records = []
        await self.ledger.settle(
            [ticket._finish() for ticket in (*children, self)],
            records if is_paid else (),
            is_delivered=self._entry.streamed and not records,
        )

    def _finish(self) -> Settlement:
        self.state = State.SETTLED
        self._entry.duration_ms = self.trace.elapsed_ms
        self._entry.attempts = self.trace.logged_attempts()
        self._admission.close()
        return self._settlement
