"""Sharing the tokenizers' processor time: paid work first, and teams in turn."""

import asyncio
import heapq
import itertools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from typing import NamedTuple, ParamSpec, TypeVar

from .json_text import body_tally

T = TypeVar("T")
P = ParamSpec("P")

THREADS_A_TEAM = 2  # so that its short texts need not wait for the end of one long text


class Requester(NamedTuple):
    """Whom the running request or job works for."""

    team_id: int
    is_free: bool = False


_NOBODY = Requester(0)
requester: ContextVar[Requester] = ContextVar("requester", default=_NOBODY)


class Turns:
    """A semaphore for threads, which serves paid work before free work, and each in order of arrival."""

    def __init__(self, places: int) -> None:
        self._free_places = places
        self._lock = threading.Lock()
        self._waiting: list[tuple[bool, int, threading.Event]] = []
        self._arrivals = itertools.count()

    def run(self, is_free: bool, steps: Iterable[Callable[[], T]]) -> list[T]:
        """Before each step, it gives way to those who wait, unless their work is free and its own is not."""
        results, has_place = [], False
        try:
            for step in steps:
                turn = threading.Event()
                with self._lock:
                    heapq.heappush(self._waiting, (is_free, next(self._arrivals), turn))
                    self._hand_on(has_place)
                turn.wait()
                has_place = True
                results.append(step())
        finally:
            with self._lock:
                self._hand_on(has_place)
        return results

    def _hand_on(self, gives_place: bool) -> None:
        self._free_places += gives_place
        if self._free_places and self._waiting:
            self._free_places -= 1
            heapq.heappop(self._waiting)[2].set()


_turns = Turns(max(1, min(4, (os.cpu_count() or 1) - 1)))  # a core is left to the event loop
_thread = threading.local()


@lru_cache(maxsize=64)
def _threads_of(who: Requester) -> ThreadPoolExecutor:
    """One that falls out of the cache ends when it has done its work."""
    return ThreadPoolExecutor(THREADS_A_TEAM, "tollway-count", setattr, (_thread, "is_free", who.is_free))


async def off_loop(work: Callable[[], T]) -> T:
    """Runs the work in one of its team's own threads, so that it queues behind no other team's."""
    return await asyncio.wrap_future(_threads_of(requester.get()).submit(copy_context().run, work))


def is_heavy() -> bool:
    """Whether the running request has a heavy body."""
    tally = body_tally.get()
    return tally is not None and tally.is_heavy


async def off_loop_if_heavy(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For a pass over the request. On a light one, that takes less time than the way to a thread."""
    if not is_heavy():
        return work(*args, **kwargs)
    return await off_loop(partial(work, *args, **kwargs))


def in_turns(steps: Iterable[Callable[[], T]]) -> list[T]:
    """For short steps of tokenising. Outside `off_loop` they run at once: the loop must never wait."""
    return _turns.run(_thread.is_free, steps) if hasattr(_thread, "is_free") else [step() for step in steps]
