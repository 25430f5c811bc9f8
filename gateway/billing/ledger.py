"""One worker's side of the ledger: its heartbeat, and the settlements that it writes or still owes."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from ..accounts import trials
from ..errors import StoreUnavailable
from ..logs import log_failure
from ..store import recent_prompts
from ..store.database import Store
from ..store.ledger_batch import rows_for_settlement
from ..store.rows import Entry
from ..store.transaction import Transaction
from ..trace import RequestTrace
from . import holds, renewals, stops
from .claim import Claim
from .credit_queue import CreditQueue
from .holds import Receipt
from .rate_limits import MINUTE, Quotas, RefusalSampler

HEARTBEAT = 4
PRESUMED_DEAD = 20
SWEEP_EVERY = 60  # seconds, while nothing is due but to forget old rows
POLL_INTERVAL = 0.1
_WORKERS = -2  # a scope that is no team's, so that a heartbeat holds up no request
SETTLE_TIMEOUT = 8  # with the last attempt's own wait, a caller has its 503 within 10 seconds

Recount = Callable[[], Awaitable[int]]
log = logging.getLogger(__name__)


def sweep(tx: Transaction, now: float) -> None:
    holds.free_orphans(tx, now - PRESUMED_DEAD, now)
    trials.close_expired(tx, now)
    renewals.renew_due(tx, now)
    recent_prompts.forget_old(tx, now)
    tx.forget_workers(now - PRESUMED_DEAD)
    tx.forget_old_windows(now, now - 2 * MINUTE)


def sweep_is_due(tx: Transaction, now: float) -> bool:
    """A sweep shuts out every other writer, so a read comes first."""
    return bool(tx.orphaned_holds(now - PRESUMED_DEAD) or tx.expired_trials(now) or renewals.any_due(tx, now))


@dataclass(slots=True, eq=False)
class Settlement:
    """What a ticket hands to the ledger when it ends."""

    entry: Entry
    trace: RequestTrace
    receipt: Receipt
    due: int = 0
    is_written_off: bool = False  # the operator bears what is due
    may_hold: bool = False  # a hold has been written, or may have been

    def write(self, tx: Transaction) -> Receipt:
        return holds.settle(tx, self.entry, self.due, time.time(), self.is_written_off)


class Ledger:
    """Writes settlements, through outages of the store, and frees the holds of workers that have died."""

    def __init__(
        self, store: Store, report: Callable[[Entry, RequestTrace], None], credit_wait: float = 0
    ) -> None:
        self.store = store
        self.credit_wait = credit_wait  # seconds for which a request waits for other holds
        self.queue = CreditQueue(store)
        self.quotas = Quotas(store)
        self._refusals = RefusalSampler()
        self.report = report  # called once for each request, when it has ended
        self.id = secrets.token_hex(8)
        self.stops = stops.StopWatcher(store)
        self.loose: dict[str, tuple[Claim, int, Recount]] = {}  # with the output tokens that are held
        # Bounded: only a request with a hold gets here, and no hold is placed while the store is down.
        self._owed: list[Settlement] = []
        self._last_outage = self._last_sweep = -math.inf
        self._background: set[asyncio.Task[None]] = set()

    async def settle(self, settlement: Settlement, *, is_delivered: bool) -> None:
        """`is_delivered` says that the caller has the answer already, as at the end of a stream."""
        entry = settlement.entry
        reached_no_model = entry.outcome != "completed" and not settlement.may_hold and entry.usage is None
        if reached_no_model and not self._refusals.keeps(entry):
            self.report(entry, settlement.trace)
            return
        reads = rows_for_settlement(entry.key_id, entry.inference_id, is_held=settlement.may_hold)
        # A finished answer is worth keeping while the store comes back. Settling twice changes nothing.
        give_up_at = time.monotonic() + (SETTLE_TIMEOUT if entry.outcome == "completed" else 0)
        try:
            while True:
                written = self.store.post(entry.team_id, settlement.write, reads)
                try:
                    settlement.receipt = await asyncio.shield(written)
                    break
                except StoreUnavailable:
                    if time.monotonic() >= give_up_at:
                        raise
                await asyncio.sleep(POLL_INTERVAL)
        except BaseException as error:
            is_delivered &= isinstance(error, asyncio.CancelledError)
            written.add_done_callback(lambda _: self._conclude(written, [settlement], is_delivered))
            raise
        self._report_settled(settlement)

    async def settle_with(
        self, record: Callable[[Transaction], object], settlements: list[Settlement]
    ) -> None:
        """Settles in the transaction that stores the result."""

        def write(tx: Transaction) -> list[Receipt]:
            record(tx)
            return [settlement.write(tx) for settlement in settlements]

        written = self.store.write_within(settlements[0].entry.team_id, write)
        try:
            receipts = await asyncio.shield(written)
        except BaseException:
            written.add_done_callback(lambda _: self._conclude(written, settlements, False))
            raise
        for settlement, receipt in zip(settlements, receipts, strict=True):
            settlement.receipt = receipt
            self._report_settled(settlement)

    def run_in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """For work that must outlive its request. Shutdown waits for it."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def __aenter__(self) -> Self:
        await self._beat()
        self._loops = [
            asyncio.create_task(self._repeat(step, pause))
            for step, pause in (
                (self._beat, HEARTBEAT),
                (self._catch_up, POLL_INTERVAL),
                (self.stops.poll, stops.POLL_EVERY),
            )
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, *self._background, return_exceptions=True)
        with suppress(StoreUnavailable):
            await self._pay_owed()
        for settlement in self._owed:
            _log_unsettled(settlement.entry)

    def _report_settled(self, settlement: Settlement) -> None:
        entry = settlement.entry
        self.report(entry, settlement.trace)
        # At once, or the caller's next request would take the credit from those that have waited.
        if settlement.may_hold and self.queue.has_waiters(entry.team_id):
            self.run_in_background(self._wake(entry.team_id))

    async def _wake(self, team_id: int) -> None:
        with suppress(StoreUnavailable):
            await self.queue.wake(team_id)

    def _conclude(
        self, written: "asyncio.Future[Any]", settlements: list[Settlement], delivered: bool
    ) -> None:
        """Follows up a write that its request did not see succeed."""
        failed = written.exception() is not None
        for settlement in settlements:
            entry = settlement.entry
            if failed and entry.outcome == "completed" and not delivered:
                # The caller gets an error and will ask again, so the operator bears its cost.
                entry.status, entry.outcome, entry.error_code = 503, "failed", "not_recorded"
            if failed and settlement.may_hold:
                self._owed.append(settlement)
            else:
                self.report(entry, settlement.trace)

    async def _repeat(self, step: Callable[[], Awaitable[None]], pause: float) -> None:
        while True:
            await asyncio.sleep(pause)
            try:
                await step()
            except StoreUnavailable:
                self._last_outage = time.monotonic()
                await asyncio.sleep(1)
            except Exception as error:
                log_failure("the ledger's upkeep", error)

    async def _beat(self) -> None:
        await self.store.write_within(_WORKERS, Transaction.mark_alive, self.id, time.time())
        # After an outage every worker looks dead, until the others have had time to show themselves.
        if (now := time.monotonic()) - self._last_outage > 2 * HEARTBEAT and (
            now - self._last_sweep > SWEEP_EVERY or await self.store.read(sweep_is_due, time.time())
        ):
            await self.store.write(sweep, time.time())
            self._last_sweep = now

    async def _catch_up(self) -> None:
        await self._pay_owed()
        await self.queue.wake_all_teams()  # for top-ups, and for holds that other workers have freed
        if self.loose:
            for inference_id in await self.store.read(Transaction.contested_holds, self.id):
                if loose := self.loose.pop(inference_id, None):
                    self.run_in_background(self._tighten(inference_id, *loose))

    async def _tighten(self, inference_id: str, claim: Claim, held: int, recount: Recount) -> None:
        claim = replace(claim, output_tokens=held)
        counted = replace(claim, prompt_tokens=await recount())
        with suppress(StoreUnavailable):
            await self.store.write(holds.tighten, inference_id, claim, counted)

    async def _pay_owed(self) -> None:
        while self._owed:
            settlement = self._owed[0]
            try:
                await self.store.write(settlement.write)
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
