"""One worker's side of the ledger: its heartbeat, and the settlements that it writes or still owes."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from .. import clock
from ..background import Background
from ..errors import CallerLeft, DiskFull, Refusal, StoreUnavailable
from ..logs import log_failure
from ..store import changes, controls, jobs
from ..store.backend import Query
from ..store.database import Store
from ..store.ledger_batch import rows_for_budgets, rows_for_settlement
from ..store.rows import Entry, Key
from ..store.skew import bring_back
from ..store.transaction import Transaction
from ..trace import Trace
from . import holds, renewals, stops
from .budgets import subjects_of
from .claim import Claim
from .credit_queue import CreditQueue
from .holds import Receipt
from .rate_limits import MINUTE, Quotas, RefusalSampler
from .till import NO_TILL

HEARTBEAT = 4
PRESUMED_DEAD = 20
SWEEP_EVERY = 60  # seconds, while nothing is due but to forget old rows
POLL_INTERVAL = 0.1
CONTESTS_EVERY = 0.5  # seconds between looks for contests by other workers
_WORKERS = -2  # a scope that is no team's, so that a heartbeat holds up no request
SETTLE_TIMEOUT = 8  # with the last attempt's own wait, a caller has its 503 within 10 seconds

Recount = Callable[[], Awaitable[int]]
Record = Callable[[Transaction], object]
log = logging.getLogger(__name__)


def sweep(tx: Transaction, now: float) -> bool:
    """True if more may be due."""
    holds.free_orphans(tx, now - PRESUMED_DEAD, now)
    has_more = renewals.renew_due(tx, now)
    tx.forget_workers(now - PRESUMED_DEAD)
    jobs.forget_stopped(tx, now)
    changes.forget_old(tx, now)
    bring_back(tx, now)
    tx.forget_old_windows(now, now - 2 * MINUTE)
    return has_more


def sweep_is_due(tx: Transaction, now: float) -> bool:
    return bool(tx.orphaned_holds(now - PRESUMED_DEAD) or renewals.any_due(tx, now))


@dataclass(slots=True, eq=False)
class Settlement:
    """What a ticket hands to the ledger when it ends."""

    entry: Entry
    key: Key
    trace: Trace
    receipt: Receipt
    due: int = 0
    is_written_off: bool = False  # the operator bears what is due
    may_hold: bool = False  # a hold has been written, or may have been

    def reads(self) -> list[Query]:
        entry = self.entry
        rows = rows_for_settlement(entry.key_id, entry.inference_id, is_held=self.may_hold)
        return rows + rows_for_budgets(subjects_of(self.key, entry.end_user))

    def write(self, tx: Transaction) -> Receipt:
        return holds.settle(tx, self.entry, self.due, clock.now(), self.is_written_off)


class Ledger:
    """Writes settlements, through outages of the store, and frees the holds of workers that have died."""

    def __init__(self, store: Store, report: Callable[[Entry, Trace], None], credit_wait: float = 0) -> None:
        self.store = store
        self.credit_wait = credit_wait  # seconds for which a request waits for other holds
        self.till = NO_TILL
        self.queue = CreditQueue(store)
        self.quotas = Quotas(store)
        self._refusals = RefusalSampler()
        self.report = report  # called once for each request, when it has ended
        self.id = secrets.token_hex(8)
        self.stops = stops.StopWatcher(store)
        self.loose: dict[str, tuple[Key, Claim, int, Recount]] = {}  # with the output tokens that are held
        # Bounded: only a request with a hold gets here, and no hold is placed while the store is down.
        self._owed: list[Settlement] = []
        self._last_outage = self._last_sweep = -math.inf
        self.background = Background()  # shutdown waits for what it starts

    async def settle(
        self, settlements: list[Settlement], records: Sequence[Record] = (), *, is_delivered: bool = False
    ) -> None:
        """Writes a request's settlements, its own last, in one transaction with the records they pay for.

        `is_delivered` says that the caller has the answer already, as at the end of a stream.
        """
        last = settlements[-1]
        entry, is_alone = last.entry, len(settlements) == 1 and not records
        reached_no_model = entry.outcome != "completed" and not last.may_hold and entry.usage is None
        if is_alone and reached_no_model and not self._refusals.keeps(entry):
            self.report(entry, last.trace)
            return
        is_retry = False

        def write(tx: Transaction) -> list[Receipt]:
            # A commit that seemed to fail may have been made, and only settling is safe to repeat.
            if records and not (is_retry and holds.is_settled(tx, entry.inference_id)):
                for record in records:
                    record(tx)
            return [each.write(tx) for each in settlements]

        # A finished answer is worth keeping while the store comes back.
        give_up_at = time.monotonic() + (SETTLE_TIMEOUT if records or entry.outcome == "completed" else 0)
        try:
            while True:
                if is_alone:
                    written = self.store.post(last.key.scopes, write, last.reads())
                else:
                    written = self.store.write_within(last.key.scopes, write)
                try:
                    receipts = await asyncio.shield(written)
                    break
                except StoreUnavailable as outage:
                    if isinstance(outage, DiskFull) or time.monotonic() >= give_up_at:
                        raise
                is_retry = True
                await asyncio.sleep(POLL_INTERVAL)
        except BaseException as error:
            if records and isinstance(error, Refusal) and error.status < 500:
                # The team has deleted the result's place, or has no room for it. It still owes the work.
                if isinstance(error, CallerLeft):
                    entry.status, entry.outcome = error.status, "abandoned"
                await self.settle(settlements)
                raise
            is_delivered &= isinstance(error, asyncio.CancelledError)
            written.add_done_callback(lambda _: self._conclude(written, settlements, is_delivered))
            raise
        for settlement, receipt in zip(settlements, receipts, strict=True):
            settlement.receipt = receipt
            self._report_settled(settlement)

    async def __aenter__(self) -> Self:
        await self._mark_alive()
        with suppress(StoreUnavailable):  # a long import may keep it waiting
            await self._sweep()
        self.background.repeat("the ledger's heartbeat", self._beat, HEARTBEAT)
        self.background.repeat("the ledger's upkeep", self._catch_up, POLL_INTERVAL)
        self.background.repeat("looking for contested holds", self.count_contested, CONTESTS_EVERY)
        self.background.repeat("looking for stopped keys", self.stops.poll, stops.POLL_EVERY)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.background.close()
        with suppress(StoreUnavailable):
            await self._pay_owed()
        for settlement in self._owed:
            _log_unsettled(settlement.entry)

    def _report_settled(self, settlement: Settlement) -> None:
        entry = settlement.entry
        self.report(entry, settlement.trace)
        # At once, or the caller's next request would take the credit from those that have waited.
        if settlement.may_hold and self.queue.has_waiters(entry.team_id):
            self.background.start("waking those who wait for credit", self.queue.wake(entry.team_id))

    def _conclude(
        self, written: "asyncio.Future[Any]", settlements: list[Settlement], delivered: bool
    ) -> None:
        """Follows up a write that its request did not see succeed."""
        failed, may_hold = written.exception() is not None, any(each.may_hold for each in settlements)
        for settlement in settlements:
            entry = settlement.entry
            if failed and entry.outcome == "completed" and not delivered:
                # The caller gets an error and will ask again, so the operator bears its cost.
                entry.status, entry.outcome, entry.error_code = 503, "failed", "not_recorded"
            if failed and may_hold:
                self._owed.append(settlement)
            else:
                self.report(entry, settlement.trace)

    async def _mark_alive(self) -> None:
        try:
            await self.store.write_within(_WORKERS, Transaction.mark_alive, self.id, clock.now())
        except StoreUnavailable:
            self._last_outage = time.monotonic()
            raise

    async def _beat(self) -> None:
        await self._mark_alive()
        await self._sweep()

    async def _sweep(self) -> None:
        # After an outage every worker looks dead, until the others have had time to show themselves.
        if (now := time.monotonic()) - self._last_outage > 2 * HEARTBEAT and (
            now - self._last_sweep > SWEEP_EVERY or await self.store.read(sweep_is_due, clock.now())
        ):
            while await self.store.write(sweep, clock.now()):
                await self._mark_alive()
            self._last_sweep = now

    async def _catch_up(self) -> None:
        await self._pay_owed()
        await self.queue.wake_all_teams()  # for top-ups, and for holds that other workers have freed

    async def count_contested(self) -> None:
        """Starts counting the prompts of this worker's loose holds that are in another request's way."""
        if self.loose:
            for (inference_id,) in await self.store.poll(controls.contested_holds(self.id)):
                if loose := self.loose.pop(inference_id, None):
                    self.background.start(f"counting {inference_id}", self._tighten(inference_id, *loose))

    async def _tighten(self, inference_id: str, key: Key, claim: Claim, held: int, recount: Recount) -> None:
        claim = replace(claim, output_tokens=held)
        counted = replace(claim, prompt_tokens=await recount())
        await self.store.write_within(key.scopes, holds.tighten, inference_id, claim, counted)

    async def _pay_owed(self) -> None:
        while self._owed:
            settlement = self._owed[0]
            try:
                await self.store.write_within(settlement.key.scopes, settlement.write)
            except StoreUnavailable:
                raise
            except Exception as error:
                log_failure(f"settling {settlement.entry.inference_id}", error)
                self._retry_without_usage(settlement)
            else:
                self.report(settlement.entry, settlement.trace)
            del self._owed[0]

    def _retry_without_usage(self, settlement: Settlement) -> None:
        """A row that the store will not take must still free its hold, and must not block those behind it."""
        entry = settlement.entry
        _log_unsettled(entry)
        if entry.usage is not None:
            bare = replace(entry, status=500, outcome="failed", error_code="internal_error", usage=None)
            self._owed.append(replace(settlement, entry=bare, due=0))


def _log_unsettled(entry: Entry) -> None:
    log.error("request %s could not be settled; its usage was %s", entry.inference_id, entry.usage)
