"""Requests that wait for other requests' holds to be freed."""

import asyncio
from dataclasses import dataclass, field
from functools import cache

from .. import clock
from ..caller import Caller
from ..store.database import Store
from ..store.transaction import Transaction
from .budgets import Funds, funds_of
from .standing import refusal_if_stopped

MAX_WAITING = 1000  # of one team, in one worker


@dataclass(slots=True, eq=False)
class Waiter:
    """One request's place in the queue."""

    key_id: int
    subjects: tuple[str, ...]  # of its other budgets
    needed: int  # free credit
    used_up: int = 0  # for a stream that waits to extend its hold: the amount of that hold
    turn: "asyncio.Future[bool]" = field(default_factory=asyncio.Future)


class CreditQueue:
    """One worker's waiting requests, by team and oldest first. Only the ledger's own rules admit one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._teams: dict[int, list[Waiter]] = {}

    def has_waiters(self, team_id: int) -> bool:
        return team_id in self._teams

    async def wait(self, team_id: int, waiter: Waiter, timeout: float, caller: Caller) -> bool:
        """True when it is worth trying again; False if waiting is in vain, or has taken too long."""
        if timeout <= 0 or len(self._teams.get(team_id, ())) >= MAX_WAITING:
            return False
        waiters = self._teams.setdefault(team_id, [])
        waiters.append(waiter)
        try:
            await caller.wait(timeout, waiter.turn)
            return waiter.turn.done() and waiter.turn.result()
        finally:
            waiters.remove(waiter)
            if not waiters:
                del self._teams[team_id]

    async def wake_all_teams(self) -> None:
        for team_id in list(self._teams):
            await self.wake(team_id)

    async def wake(self, team_id: int) -> None:
        """Gives a turn to as many as the free credit would serve. A small request may pass a large one."""
        found = await self._store.read(_funds_of_each, list(self._teams.get(team_id, ())))
        waiters = [each for each in self._teams.get(team_id, ()) if each in found and not each.turn.done()]
        streams = [waiter for waiter in waiters if waiter.used_up]
        promised = 0
        # Streams come first, since their upstreams are at work.
        for waiter in sorted(waiters, key=lambda waiter: not waiter.used_up):
            funds = found[waiter]
            if refusal_if_stopped(funds.key):
                waiter.turn.set_result(not waiter.used_up)  # admission refuses it, and a stream ends
                continue
            # With less funds than it once needed, a request is lowered or refused as soon as nothing is held.
            needed = min(waiter.needed, funds.left - waiter.used_up)
            if needed <= max(0, funds.free - promised):
                promised += needed
                waiter.turn.set_result(True)
            elif waiter.used_up and not promised and _is_all_used(funds, streams, found):
                waiter.turn.set_result(False)


def _funds_of_each(tx: Transaction, waiters: list[Waiter]) -> dict[Waiter, Funds]:
    """Each key is read once, and each set of budgets."""
    key = cache(tx.key)
    funds = cache(lambda key_id, subjects: funds_of(tx, key(key_id), subjects, clock.now()))
    return {waiter: funds(waiter.key_id, waiter.subjects) for waiter in waiters}


def _is_all_used(funds: Funds, streams: list[Waiter], found: dict[Waiter, Funds]) -> bool:
    """Whether every hold in the way is that of a stream which has used it, so that none will come back."""
    if budget := funds.scarcest:
        streams = [each for each in streams if budget.subject in (found[each].key.subject, *each.subjects)]
    return sum(each.used_up for each in streams) >= funds.left - funds.free
