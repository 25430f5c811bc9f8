"""Placing and growing one ticket's hold, and waiting while other holds are in its way."""

import time
from dataclasses import replace
from functools import partial

from .. import clock
from ..caller import Caller
from ..errors import Refusal, StoreUnavailable
from ..store.ledger_batch import rows_for_budgets, rows_for_hold
from . import holds
from .budgets import subjects_of
from .claim import Claim
from .credit_queue import Waiter
from .holds import Blocked, Grant, Undecided
from .ledger import POLL_INTERVAL, Ledger, Recount, Settlement
from .rate_limits import MINUTE, limited_ids

RECOUNT_TIMEOUT = 5  # seconds that a request waits for loose holds in its way to be counted


class Admission:
    """One ticket's hold. Unless it `waits`, it is refused at once: a job is postponed instead."""

    _claim: Claim
    _held = 0  # output tokens

    def __init__(self, ledger: Ledger, settlement: Settlement, caller: Caller, *, waits: bool) -> None:
        self._key = settlement.key
        self._ledger, self._settlement, self._caller, self._waits = ledger, settlement, caller, waits
        self._recount: Recount | None = None

    async def hold(self, claim: Claim, recount: Recount | None) -> Grant | None:
        """None if the claim is loose, and must be counted first."""
        self.close()
        ledger, entry, started = self._ledger, self._settlement.entry, time.monotonic()
        if claim.batched and ledger.queue.has_waiters(entry.team_id) and claim.cost(claim.output_tokens):
            raise holds.credit_held()
        while isinstance(verdict := await self._admit(claim), Blocked):
            if not await self._wait_out(verdict, time.monotonic() - started):
                verdict.refusal.needed = verdict.needed or None
                raise verdict.refusal
        if isinstance(verdict, Undecided):
            return None
        self._claim, self._held, self._recount = claim, verdict.held, recount
        ledger.stops.running[entry.inference_id] = entry.key_id, self._caller
        if claim.loose and recount:
            ledger.loose[entry.inference_id] = self._key, claim, verdict.held, recount
        return verdict

    async def extend(self, needed: int, *, wait: bool) -> int:
        """Without `wait` it is only an attempt, for which a loose prompt is not worth counting."""
        ledger, entry = self._ledger, self._settlement.entry
        if wait and self._claim.loose and self._recount:
            self._claim = replace(self._claim, prompt_tokens=await self._recount(), loose=False)
        give_up_at = time.monotonic() + ledger.credit_wait
        while True:
            extend = partial(
                holds.extend,
                inference_id=entry.inference_id,
                claim=self._claim,
                needed=needed,
                counted=wait,
                now=clock.now(),
            )
            verdict = await ledger.store.post(self._key.scopes, extend, self._settlement.reads())
            if not isinstance(verdict, Blocked):
                self._held = max(self._held, verdict)
                if self._claim.loose and self._recount:
                    ledger.loose[entry.inference_id] = self._key, self._claim, verdict, self._recount
                return self._held
            waiter = Waiter(
                entry.key_id, self._subjects, verdict.needed, used_up=self._claim.cost(self._held)
            )
            # It waits for a caller who has left too, since the upstream is at work.
            left = give_up_at - time.monotonic() if wait else 0
            if not await ledger.queue.wait(entry.team_id, waiter, left, Caller()):
                return self._held

    def close(self) -> None:
        self._recount = None  # it leads to the prompt
        self._ledger.loose.pop(self._settlement.entry.inference_id, None)
        self._ledger.stops.running.pop(self._settlement.entry.inference_id, None)

    @property
    def _subjects(self) -> tuple[str, ...]:
        return subjects_of(self._key, self._settlement.entry.end_user)

    async def _admit(self, claim: Claim) -> Grant | Undecided | Blocked:
        ledger, settlement = self._ledger, self._settlement
        again, settlement.may_hold = settlement.may_hold, True
        entry, now = settlement.entry, clock.now()
        admit = partial(
            holds.admit, entry=entry, claim=claim, worker_id=ledger.id, now=now, again=again, till=ledger.till
        )
        try:
            if again:  # the earlier hold is taken before any refusal, which must then undo that
                verdict = await ledger.store.write_within(self._key.scopes, admit)
            else:
                reads = rows_for_hold(entry.key_id, limited_ids(self._key), int(now) - MINUTE)
                reads += rows_for_budgets(self._subjects)
                verdict = await ledger.store.post(self._key.scopes, admit, reads)
        except Refusal as refusal:
            settlement.may_hold = again or (isinstance(refusal, StoreUnavailable) and refusal.perhaps_written)
            raise
        settlement.may_hold = isinstance(verdict, Grant)
        return verdict

    async def _wait_out(self, blocked: Blocked, waited: float) -> bool:
        """True if it is worth trying again."""
        ledger, entry = self._ledger, self._settlement.entry
        if blocked.contested:
            await ledger.count_contested()
        if blocked.needed and self._waits and waited < ledger.credit_wait:
            waiter = Waiter(entry.key_id, self._subjects, blocked.needed)
            return await ledger.queue.wait(entry.team_id, waiter, ledger.credit_wait - waited, self._caller)
        if blocked.contested and waited < RECOUNT_TIMEOUT:
            await self._caller.wait(POLL_INTERVAL)
            return True
        return False
