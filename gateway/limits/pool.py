"""A worker's supply of one thing, such as memory or an upstream's slots, and teams' queue for it."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..caller import Caller


@dataclass(slots=True, eq=False)
class _Waiter:
    """A place in the queues of one or more pools."""

    team_id: int
    amount: int
    # Gives the pool that has served it, or None if it has lost its place in every queue.
    turn: "asyncio.Future[Pool | None]" = field(default_factory=asyncio.Future)
    queues: list["Pool"] = field(default_factory=list)

    def leave(self) -> None:
        for pool in self.queues[:]:
            pool._remove(self)


class Pool:
    """What is given back goes to the waiting team that has least."""

    def __init__(self, size: int | None, *, most: float = math.inf, share: float = 1) -> None:
        """A team may have `most`, and that `share` of what other teams leave."""
        self.size = size
        self.used = self.queued = 0
        self.used_by: Counter[int] = Counter()
        self._most, self._share = most, share
        self._waiting: dict[int, list[_Waiter]] = {}  # by team; the one that was served last comes last

    @property
    def is_full(self) -> bool:
        return self.size is not None and self.used >= self.size

    def has_room(self, team_id: int, amount: int = 1, share: float | None = None) -> bool:
        own = self.used_by[team_id]
        left = math.inf if self.size is None else self.size - (self.used - own)
        return own + amount <= min(self._most, left * (share or self._share))

    def take(self, team_id: int, amount: int = 1) -> None:
        self.used += amount
        self.used_by[team_id] += amount

    def release(self, team_id: int, amount: int = 1) -> None:
        self.take(team_id, -amount)
        if not self.used_by[team_id]:
            del self.used_by[team_id]
        if team_id in self._waiting:
            self._waiting[team_id] = self._waiting.pop(team_id)
        if self._waiting:
            self._serve()

    def resize(self, size: int | None) -> None:
        self.size = size
        self._serve()

    def _join(self, waiter: _Waiter, max_queued: float) -> None:
        """In a full queue it takes a place from the team that has most, if that leaves them no less even."""
        if self.queued >= max_queued:
            longest: list[_Waiter] = max(self._waiting.values(), key=len, default=[])
            if len(longest) <= len(self._waiting.get(waiter.team_id, ())) + 1:
                return
            self._remove(displaced := longest[-1])
            if not displaced.queues:
                displaced.turn.set_result(None)
        self._waiting.setdefault(waiter.team_id, []).append(waiter)
        self.queued += 1
        waiter.queues.append(self)

    def _remove(self, waiter: _Waiter) -> None:
        waiter.queues.remove(self)
        self.queued -= 1
        self._waiting[waiter.team_id].remove(waiter)
        if not self._waiting[waiter.team_id]:
            del self._waiting[waiter.team_id]

    def _serve(self) -> None:
        while waiter := self._next():
            self._waiting[waiter.team_id] = self._waiting.pop(waiter.team_id)
            waiter.leave()
            self.take(waiter.team_id, waiter.amount)
            waiter.turn.set_result(self)

    def _next(self) -> _Waiter | None:
        teams = sorted(filter(self.has_room, self._waiting), key=self.used_by.__getitem__)
        waiters = (waiter for team_id in teams for waiter in self._waiting[team_id])
        return next((each for each in waiters if self.has_room(each.team_id, each.amount)), None)


async def take_any(
    pools: Sequence[Pool],
    team_id: int,
    caller: Caller,
    amount: int = 1,
    timeout: float | None = None,
    max_queued: float = math.inf,
) -> Pool | None:
    """Takes from the first pool to have room. None if the time is up, or its queues have no place."""
    for pool in pools:
        if pool.has_room(team_id, amount):
            pool.take(team_id, amount)
            return pool
    waiter = _Waiter(team_id, amount)
    for pool in dict.fromkeys(pools):
        pool._join(waiter, max_queued)
    try:
        if waiter.queues:
            await caller.wait(timeout, waiter.turn)
    except BaseException:
        if waiter.turn.done() and (taken := waiter.turn.result()):
            taken.release(team_id, amount)
        raise
    finally:
        waiter.leave()
    return waiter.turn.result() if waiter.turn.done() else None
