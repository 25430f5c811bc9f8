"""An upstream's `max_concurrency`, and the queue for it."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Waiter:
    """One call's place in the queues of one or more upstreams."""

    team_id: int
    # Gives the slots of which one is now the call's, or None if it has lost its place in every queue.
    turn: "asyncio.Future[Slots | None]" = field(default_factory=asyncio.Future)
    queues: list["Slots"] = field(default_factory=list)

    def leave(self) -> None:
        for slots in self.queues[:]:
            slots.remove(self)


class Slots:
    """Counts one worker's calls on an upstream. A freed slot goes to the waiting team that has fewest."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.running = 0
        self.queued = 0
        self._running: Counter[int] = Counter()  # by team
        self._waiting: dict[int, list[Waiter]] = {}  # by team; the one that was served last comes last

    @property
    def is_full(self) -> bool:
        return self.limit is not None and self.running >= self.limit

    def take(self, team_id: int) -> None:
        self.running += 1
        self._running[team_id] += 1

    def release(self, team_id: int) -> None:
        self.running -= 1
        self._running[team_id] -= 1
        if not self._running[team_id]:
            del self._running[team_id]
        if self._waiting:
            self._serve()

    def resize(self, limit: int | None) -> None:
        self.limit = limit
        self._serve()

    def join(self, waiter: Waiter, most: int) -> None:
        """In a full queue it takes a place from the team that has most, if that leaves them no less even."""
        if self.queued >= most:
            longest: list[Waiter] = max(self._waiting.values(), key=len, default=[])
            if len(longest) <= len(self._waiting.get(waiter.team_id, ())) + 1:
                return
            self.remove(displaced := longest[-1])
            if not displaced.queues:
                displaced.turn.set_result(None)
        self._waiting.setdefault(waiter.team_id, []).append(waiter)
        self.queued += 1
        waiter.queues.append(self)

    def remove(self, waiter: Waiter) -> None:
        waiter.queues.remove(self)
        self.queued -= 1
        self._waiting[waiter.team_id].remove(waiter)
        if not self._waiting[waiter.team_id]:
            del self._waiting[waiter.team_id]

    def _serve(self) -> None:
        while self._waiting and not self.is_full:
            team_id = min(self._waiting, key=self._running.__getitem__)
            self._waiting[team_id] = waiters = self._waiting.pop(team_id)
            waiter = waiters[0]
            waiter.leave()
            self.take(team_id)
            waiter.turn.set_result(self)
