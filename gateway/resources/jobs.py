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
LOOK_EVERY = 0.2  # for what another worker has changed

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

    def __init__(self, seconds: float, *, with_others: bool = False) -> None:
        """`with_others` also postpones the key's waiting jobs of this kind, which would fare no better."""
        self.seconds, self.with_others = seconds, with_others

    @classmethod
    def after(cls, refusal: Refusal, until: float = math.inf) -> "Postpone | None":
        """Waits out a 429, if that can help and would be over by the time `until`."""
        wait = refusal.retry_after if isinstance(refusal, RateLimited) and not refusal.final else None
        return cls(wait, with_others=True) if wait is not None and clock.now() + wait < until else None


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
            share.release()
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

        async def read() -> None:
            async with aclosing(batches):
                async for batch in batches:
                    take(batch)

        reading, caller, has_reader = asyncio.create_task(read()), scope.caller, True
        changed, look_at = self.deployment.changes.next(self.lease.object_id), time.monotonic() + LOOK_EVERY
        try:
            while not caller.is_gone:
                pause = PUBLISH_EVERY if has_reader else LOOK_EVERY
                await asyncio.wait([reading, changed], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
                if reading.done():
                    break
                try:
                    if changed.done() or time.monotonic() >= look_at:
                        changed = self.deployment.changes.next(self.lease.object_id)
                        look_at = time.monotonic() + LOOK_EVERY
                        if not await self.read(is_wanted):
                            raise JobStopped
                    has_reader = has_reader and await publish()
                except JobStopped:
                    caller.leave()
            await reading
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)

    async def wait_for(
        self, is_ready: Callable[[], Awaitable[object]], seconds: float, *subjects: str
    ) -> bool:
        """False if the time is up first. A change to its object or the subjects, on this worker, wakes it."""
        give_up_at, changes = time.monotonic() + seconds, self.deployment.changes
        while True:
            changed = [changes.next(each) for each in (self.lease.object_id, *subjects)]
            if await is_ready():
                return True
            if (left := give_up_at - time.monotonic()) <= 0:
                return False
            await asyncio.wait(changed, timeout=min(left, LOOK_EVERY), return_when=asyncio.FIRST_COMPLETED)

    def _fenced(self, repo: Repository) -> Repository:
        if not jobs.renew(repo.tx, self.lease, clock.now() + LEASE):
            raise JobStopped if jobs.was_stopped(repo.tx, self.lease) else LeaseLost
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
