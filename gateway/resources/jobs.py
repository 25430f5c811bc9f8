"""The one job runner. A job is leased, so that it goes on elsewhere if its worker dies."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from ..accounts import accounts
from ..billing.ticket import Ticket
from ..deployment import Deployment
from ..errors import StoreUnavailable, Unauthorized
from ..limits.limiter import Requester, requester
from ..logs import log_failure
from ..store import jobs
from ..store.jobs import Lease
from ..store.objects import Private, Stored
from ..store.rows import Key, Labels
from ..store.transaction import Transaction
from .objects import Kind, Kinds, Repository, Storage, remove_expired
from .routes import Routes

LEASE = 15
RENEW_EVERY = 3
POLL_EVERY = 0.5
MAX_FAILURES = 4  # with no paid result between them
SPARE_PLACES = 8  # at least, of each kind

T = TypeVar("T")
R = TypeVar("R")


class LeaseLost(Exception):
    """The job was stopped, or another worker has taken it."""


class Postpone(Exception):
    """Raised by a job to free its slot, and be run again after so many seconds."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Job(Storage, Generic[T, Private]):
    """One run of the work on one object. It may be cut off anywhere, so it starts from what is stored.

    Each write checks the lease in its own transaction, so two runs never both record a result.
    """

    def __init__(self, deployment: Deployment, routes: Routes, kinds: Kinds, lease: Lease) -> None:
        super().__init__(deployment, lease.team_id, kinds, Labels(lease.end_user, lease.tags))
        self.routes = routes
        self.kind: Kind[T, Private] = kinds[lease.kind]
        self.lease = lease
        self.failures = lease.failures

    def subject(self, repo: Repository) -> Stored[T, Private]:
        """The object that the job works on."""
        stored = repo.find(self.kind, self.lease.object_id, self.lease.parent)
        if stored is None:
            raise LeaseLost
        return stored

    async def write(self, work: Callable[[Repository], R]) -> R:
        return await super().write(lambda repo: work(self._fenced(repo)))

    async def key(self) -> Key:
        """The key that pays for the work."""
        return await self.deployment.store.read(Transaction.key, self.lease.key_id)

    async def ticket(self, operation: str, inference_id: str | None = None) -> Ticket:
        """For a model call, to be ended by `commit`. Raises Unauthorized if the key is not active."""
        key = await self.key()
        if (state := accounts.key_state(key)) != "active":
            raise Unauthorized(f"the API key that started this work is {state}")
        ticket = Ticket(self.deployment.ledger, key, operation, deferred=True, inference_id=inference_id)
        ticket.note_labels(self.labels)
        return ticket

    async def commit(self, ticket: Ticket, work: Callable[[Repository], object]) -> None:
        """Makes the ticket's charge and records its result in one transaction: both happen, or neither."""
        await ticket.commit(lambda tx: work(self._fenced(self.repo(tx))))
        self.failures = 0

    async def others_are_waiting(self) -> bool:
        """Whether a job of this kind is due, and no worker has had a free slot for it."""
        return await self.deployment.store.read(jobs.is_due, self.kind.name, time.time() - RENEW_EVERY)

    def _fenced(self, repo: Repository) -> Repository:
        if not jobs.renew(repo.tx, self.lease, time.time() + LEASE):
            raise LeaseLost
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


@contextmanager
def _logging_errors(what: str) -> Iterator[None]:
    """Keeps a background loop alive. An outage of the store is logged elsewhere."""
    try:
        yield
    except StoreUnavailable:
        pass
    except Exception as error:
        log_failure(what, error)


class JobScheduler:
    """Takes and runs due jobs, and removes expired objects."""

    def __init__(
        self, deployment: Deployment, routes: Routes, kinds: Kinds, runners: Iterable[Runner[Any, Any]]
    ) -> None:
        self._deployment = deployment
        self._routes = routes
        self._kinds = kinds
        self._runners = {runner.kind.name: runner for runner in runners}
        self._running: dict[asyncio.Task[None], Lease] = {}

    async def __aenter__(self) -> Self:
        self._loops = [
            asyncio.create_task(loop()) for loop in (self._poll, self._renew_leases, self._clean_up)
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [*self._loops, *self._running]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _poll(self) -> None:
        deployment = self._deployment
        while True:
            deployment.jobs_changed.clear()
            with _logging_errors("polling for jobs"):
                await self._take_due_jobs()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_EVERY):
                    await deployment.jobs_changed.wait()

    async def _clean_up(self) -> None:
        """A loop of its own, so that slow file storage delays no job."""
        while True:
            with _logging_errors("the clean-up of expired objects"):
                await remove_expired(self._deployment, self._kinds)
            await asyncio.sleep(POLL_EVERY)

    async def _take_due_jobs(self) -> None:
        store, now = self._deployment.store, time.time()
        due = await store.read(lambda tx: [kind for kind in self._runners if jobs.is_due(tx, kind, now)])
        for name in due:
            runner = self._runners[name]
            while most := runner.places_for_a_team(running := self._running_by_team(name)):
                full = [team for team, count in running.items() if count >= most]
                if not await store.read(jobs.is_due, name, time.time(), full):
                    break
                token, now = secrets.token_hex(16), time.time()
                lease = await store.write(jobs.take, name, running, most, token, now, now + LEASE)
                if lease is None:
                    break
                job = Job[Any, Any](self._deployment, self._routes, self._kinds, lease)
                task = asyncio.create_task(self._run(runner, job))
                self._running[task] = lease
                task.add_done_callback(self._ended)

    def _running_by_team(self, kind: str) -> Counter[int]:
        return Counter(lease.team_id for lease in self._running.values() if lease.kind == kind)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._deployment.jobs_changed.set()

    async def _renew_leases(self) -> None:
        def renew(tx: Transaction, tokens: Collection[str]) -> set[str]:
            return jobs.renew_all(tx, tokens, time.time() + LEASE)

        while True:
            await asyncio.sleep(RENEW_EVERY)
            if tasks := {lease.token: task for task, lease in self._running.items()}:
                with suppress(StoreUnavailable):
                    for lost in tasks.keys() - await self._deployment.store.write(renew, tasks):
                        tasks[lost].cancel()

    async def _run(self, runner: Runner[T, Private], job: Job[T, Private]) -> None:
        store, lease = self._deployment.store, job.lease
        requester.set(Requester(lease.team_id))

        async def release(pause: float) -> None:
            await store.write_within(lease.team_id, jobs.release, lease, time.time() + pause, job.failures)

        # If the store is down, the lease runs out by itself.
        with suppress(StoreUnavailable, LeaseLost):
            try:
                await runner.work(job)
            except Postpone as pause:
                await release(pause.seconds)
                return
            except asyncio.CancelledError:
                await release(0)
                raise
            except (StoreUnavailable, LeaseLost):
                raise
            except Exception as error:
                log_failure(f"the work on {lease.object_id}", error)
                job.failures += 1
                if job.failures < MAX_FAILURES:
                    await release(2 ** (job.failures - 1))
                    return
                await job.write(lambda repo: runner.on_failure(repo, job.subject(repo)))
            await store.write_within(lease.team_id, jobs.finish, lease)
