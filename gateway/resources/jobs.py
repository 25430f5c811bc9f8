"""A job: leased work on one stored object, which goes on elsewhere if its worker dies."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from .. import clock
from ..billing.standing import key_state
from ..billing.ticket import Ticket
from ..caller import Caller
from ..deployment import Deployment
from ..errors import CallerLeft, RateLimited, Refusal, Unauthorized
from ..limits.limiter import Share
from ..scope import Scope
from ..store import jobs
from ..store.jobs import Lease
from ..store.objects import Private, Stored
from ..store.rows import Key, Labels
from ..store.transaction import Transaction
from .objects import Kind, Kinds, Repository, Storage
from .routes import Routes

LEASE = 15
SPARE_PLACES = 8  # at least, of each kind
PUBLISH_EVERY = 0.025  # a stream's events are gathered for so long, since each batch is a write to the store
# Seconds between looks for what no note tells of. They lengthen, so that a long wait costs little.
FIRST_LOOK, LONGEST_LOOK = 0.2, 5
LONGEST_CREDIT_WAIT = 3600  # at a time

T = TypeVar("T")
R = TypeVar("R")


class LeaseLost(Exception):
    """Another worker has taken the job, and will do its work again."""


class JobStopped(CallerLeft):
    """The team has ended the job or deleted its object. It pays for what has been done."""

    def __init__(self) -> None:
        super().__init__("the job was stopped")


class Postpone(Exception):
    """Raised by a job to free its place, and be run again after so many seconds."""

    def __init__(self, seconds: float, *, with_others: bool = False, needed: int | None = None) -> None:
        """`with_others` also postpones the key's waiting jobs of this kind, which would fare no better.

        With `needed`, it is run as soon as so much credit is free.
        """
        self.seconds, self.with_others, self.needed = seconds, with_others, needed

    @classmethod
    def after(cls, refusal: Refusal, until: float = math.inf) -> "Postpone | None":
        """Waits out a 429, if that can help and would be over by the time `until`."""
        if not isinstance(refusal, RateLimited) or refusal.final or refusal.retry_after is None:
            return None
        if (left := until - clock.now()) <= refusal.retry_after:
            return None
        if refusal.needed:
            return cls(min(left, LONGEST_CREDIT_WAIT), needed=refusal.needed)
        return cls(refusal.retry_after, with_others=True)


class Job(Storage, Generic[T, Private]):
    """One run of the work on one object. It may be cut off anywhere, so it starts from what is stored.

    Each write checks the lease in its own transaction, so two runs never both record a result.
    """

    def __init__(self, deployment: Deployment, routes: Routes, kinds: Kinds, lease: Lease) -> None:
        scope = Scope(deployment, Share(deployment.limiter, lease.team_id), Caller())
        super().__init__(scope, kinds, Labels(lease.end_user, lease.tags, bool(lease.user_is_fixed)))
        self.routes = routes
        self.kind: Kind[T, Private] = kinds[lease.kind]
        self.lease = lease
        self.failures = lease.failures
        self.callers: set[Caller] = set()  # of its model calls that are under way

    def subject(self, repo: Repository) -> Stored[T, Private]:
        """The object that the job works on."""
        stored = repo.find(self.kind, self.lease.object_id, self.lease.parent)
        if stored is None:
            raise JobStopped
        return stored

    async def write(self, work: Callable[[Repository], R]) -> R:
        return await super().write(lambda repo: work(self._fenced(repo)))

    async def commit(self, ticket: Ticket, work: Callable[[Repository], object]) -> None:
        await super().commit(ticket, lambda repo: work(self._fenced(repo)))
        self.failures = 0

    async def key(self) -> Key:
        """The key that pays for the work, as it is now."""
        self.scope.key = await self.deployment.store.read(Transaction.key, self.lease.key_id)
        return self.scope.key

    @asynccontextmanager
    async def charging(self, operation: str, inference_id: str | None = None) -> AsyncIterator[Scope]:
        """The scope of a model call, to be ended by `commit`. Raises Unauthorized for an inactive key."""
        if (state := key_state(key := await self.key())) != "active":
            raise Unauthorized(f"the API key that started this work is {state}")
        caller, share = Caller(), Share(self.deployment.limiter, self.team_id)
        share.is_heavy = self.scope.share.is_heavy
        ticket = Ticket(
            self.deployment.ledger, key, operation, caller, is_job=True, inference_id=inference_id
        )
        ticket.note_labels(self.labels)
        self.callers.add(caller)
        try:
            async with Scope(self.deployment, share, caller).charging(ticket) as scope:
                yield scope
        finally:
            share.close()
            self.callers.remove(caller)

    async def relay(
        self,
        scope: Scope,
        batches: AsyncGenerator[R],
        take: Callable[[R], object],
        publish: Callable[[], Awaitable[bool]],
        is_wanted: Callable[[Repository], object],
    ) -> None:
        """Hands an answer's events to `take`, and meanwhile calls `publish` until that gives False.

        If the team no longer wants the answer, the call ends as a stream does whose caller has left.
        """

        caller, changes, has_reader = scope.caller, self.deployment.changes, True
        news: asyncio.Future[None] = asyncio.Future()
        changed: asyncio.Future[None] = asyncio.Future()
        changed.set_result(None)  # it may have changed before anyone watched

        async def read() -> None:
            async with aclosing(batches):
                async for batch in batches:
                    take(batch)
                    if has_reader and not news.done():
                        news.set_result(None)

        reading = asyncio.create_task(read())
        try:
            while not caller.is_gone:
                await asyncio.wait([reading, changed, news], return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([reading], timeout=PUBLISH_EVERY)
                if reading.done():
                    break
                try:
                    if changed.done():
                        changed = changes.next_anywhere(self.lease.object_id)
                        if not await self.read(is_wanted):
                            raise JobStopped
                    if news.done():
                        news = asyncio.Future()
                        has_reader = has_reader and await publish()
                except JobStopped:
                    caller.leave()
            await reading
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)

    async def wait_for(
        self,
        is_ready: Callable[[], Awaitable[object]],
        seconds: float,
        *subjects: str,
        look: float = FIRST_LOOK,
    ) -> bool:
        """False if the time is up first. A change to its object wakes it, or one here to the subjects."""
        give_up_at, changes = time.monotonic() + seconds, self.deployment.changes
        while True:
            changed = [changes.next_anywhere(self.lease.object_id), *map(changes.next, subjects)]
            if await is_ready():
                return True
            if (left := give_up_at - time.monotonic()) <= 0:
                return False
            await asyncio.wait(changed, timeout=min(left, look), return_when=asyncio.FIRST_COMPLETED)
            look = min(1.2 * look, LONGEST_LOOK)

    def _fenced(self, repo: Repository) -> Repository:
        if not jobs.renew(repo.tx, self.lease, clock.now() + LEASE):
            raise JobStopped if jobs.was_stopped(repo.tx, self.lease) else LeaseLost
        repo.touched.add(self.lease.object_id)
        return repo


@dataclass(frozen=True)
class Runner(Generic[T, Private]):
    """How jobs on one kind of object are run. Each is listed in registry.py."""

    kind: Kind[T, Private]
    work: Callable[[Job[T, Private]], Awaitable[None]]
    on_failure: Callable[[Repository, Stored[T, Private]], None]  # after MAX_FAILURES
    concurrency: int  # the places in each worker that any team may fill

    def places_for_a_team(self, running: Counter[int]) -> int:
        """How many jobs a team may have running, given how many each team has.

        A running job is never put out, so a team that finds the places full gets its share in spare ones.
        Half of those are kept for teams that have nothing running.
        """
        beyond, spare = running.total() - self.concurrency, max(SPARE_PLACES, self.concurrency)
        if beyond < 0:
            return self.concurrency
        if beyond < spare // 2:
            return max(1, self.concurrency // max(2, len(running)))
        return 1 if beyond < spare else 0
