"""The one limiter, which shares a worker's memory, threads and slow reads between teams."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Literal, ParamSpec, TypeVar

from ..caller import Caller
from ..errors import RateLimited
from .heap import Heap
from .pool import Pool, take_any

T = TypeVar("T")
P = ParamSpec("P")
Work = Literal["thread", "read", "file", "parse"]

NO_TEAM = 0
SMALL = 64 * 1024  # the server buffers so much for any connection, so that much needs no reservation
HEAVY = 2**21  # bytes over which one pass would keep other requests waiting
ROOM_TIMEOUT = 10  # seconds for which a request waits for memory
MAX_UNREAD = 64 * 2**20  # bytes of one team's large answers
THREADS, THREADS_A_TEAM = 16, 2  # two, so that a team's short texts need not wait for one long text
READS, READS_A_TEAM = 8, 2
FILE_READERS = 8  # each takes a core and much memory, so a team has one
REST = 2  # parsing holds the GIL, so the loop is then left to others for so many times as long


class Limiter:
    """One worker's pools. Paid work has places of its own, so it never waits for free requests."""

    def __init__(self, memory: int) -> None:
        # A team may take half of the memory that others leave, so some is always left for the next one.
        self.memory = Pool(memory, share=1 / 2)
        self.unread = Pool(None)
        self.heap = Heap()
        self.executor = ThreadPoolExecutor(2 * THREADS, "tollway-work")
        parser = Pool(1)
        self.places: dict[bool, dict[Work, Pool]] = {
            is_free: {
                "thread": Pool(THREADS, most=THREADS_A_TEAM),
                "read": Pool(READS, most=READS_A_TEAM),
                "file": Pool(FILE_READERS, most=1),
                "parse": parser,
            }
            for is_free in (False, True)
        }


class Share:
    """What one request or job has of the limiter. Its memory stays reserved until `release`."""

    reserved = 0
    is_heavy = False
    closers: tuple[Callable[[], object], ...] = ()  # of what else it keeps open, such as an MCP session

    def __init__(self, limiter: Limiter, team_id: int = NO_TEAM, *, is_free: bool = False) -> None:
        self._limiter = limiter
        self.team_id = team_id
        self.is_free = is_free

    async def reserve(self, size: int, caller: Caller) -> None:
        """Waits for so much more memory."""
        if not await take_any([self._limiter.memory], self.team_id, caller, size, ROOM_TIMEOUT):
            raise _no_room()
        self.reserved += size
        self.is_heavy |= self.reserved >= HEAVY

    def try_reserve(self, size: int) -> bool:
        """False if it would have to wait."""
        if has_room := self._limiter.memory.has_room(self.team_id, size):
            self._limiter.memory.take(self.team_id, size)
            self.reserved += size
            self.is_heavy |= self.reserved >= HEAVY
        return has_room

    def grow_to(self, size: int) -> None:
        """For what is in memory already. It may pass the team's half, and never waits."""
        memory, more = self._limiter.memory, size - self.reserved
        if more > 0 and size > SMALL:
            if not memory.has_room(self.team_id, more, 3 / 4):
                raise _no_room()
            memory.take(self.team_id, more)
            self.reserved = size
            self.is_heavy |= size >= HEAVY

    def close(self) -> None:
        """At the request's end."""
        self.release()
        for close in self.closers:
            close()

    def release(self, but: int = 0) -> None:
        if (freed := self.reserved - but) > 0:
            self.reserved = but
            self._limiter.memory.release(self.team_id, freed)
            self._limiter.heap.note_freed(freed, self)

    @asynccontextmanager
    async def turn(self, work: Work) -> AsyncIterator[None]:
        """Waits for a place. It waits for a caller who has left too, whose charge may need it."""
        pool = self._limiter.places[self.is_free][work]
        await take_any([pool], self.team_id, Caller())
        started = time.monotonic()
        try:
            yield
        finally:
            if work == "parse":
                rest = REST * (time.monotonic() - started)
                asyncio.get_running_loop().call_later(rest, pool.release, self.team_id)
            else:
                pool.release(self.team_id)

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs the work in one of the team's threads."""
        async with self.turn("thread"):
            return await asyncio.wrap_future(self._limiter.executor.submit(partial(work, *args, **kwargs)))

    async def run_if_heavy(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For a pass over the request. On a light one, that takes less time than the way to a thread."""
        return await self.run(work, *args, **kwargs) if self.is_heavy else work(*args, **kwargs)

    @contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """Counts an answer apart from other memory, since one that tells of a change cannot be refused."""
        self._limiter.unread.take(self.team_id, size)
        try:
            yield
        finally:
            self._limiter.unread.release(self.team_id, size)

    def check_unread(self) -> None:
        if self._limiter.unread.used_by[self.team_id] >= MAX_UNREAD:
            message = "the team's earlier answers are still unread; read them, or ask for fewer at once"
            raise RateLimited(message, code="too_many_bytes_in_flight", retry_after=1)


def _no_room() -> RateLimited:
    message = "the team's running requests fill its share of the memory for bodies; send fewer at once"
    return RateLimited(message, code="too_many_bytes_in_flight", retry_after=1)
