"""Takes and runs the jobs that are due, keeps their leases, and removes expired objects."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from .. import clock
from ..background import Background, on_the_beat
from ..deployment import Deployment
from ..errors import CallerLeft, StoreUnavailable
from ..logs import log_failure
from ..store import jobs
from ..store.transaction import Transaction
from . import credit_waits
from .blob_lifecycle import remove_due_blobs
from .jobs import LEASE, Job, LeaseLost, Postpone, Runner
from .objects import JOBS_CHANGED, Kinds, remove_expired
from .routes import Routes

RENEW_EVERY = 3
POLL_EVERY = 0.5  # for jobs that another worker has added, or that were postponed
MAX_FAILURES = 4  # with no paid result between them


class JobScheduler:
    """One worker's running jobs."""

    def __init__(
        self, deployment: Deployment, routes: Routes, kinds: Kinds, runners: Iterable[Runner[Any, Any]]
    ) -> None:
        self._deployment, self._routes, self._kinds = deployment, routes, kinds
        self._runners = {runner.kind.name: runner for runner in runners}
        self._running: dict[asyncio.Task[None], Job[Any, Any]] = {}
        self._background = Background()

    async def __aenter__(self) -> Self:
        repeat, store = self._background.repeat, self._deployment.store
        repeat("looking for other workers' changes", partial(self._deployment.changes.poll, store), 0)
        repeat("waking jobs that wait for credit", self._wake_for_credit, credit_waits.POLL_EVERY)
        repeat("taking jobs", self._take_and_wait, 0)
        repeat("renewing leases", self._renew_leases, RENEW_EVERY)
        repeat("removing expired objects", lambda: remove_expired(self._deployment, self._kinds), POLL_EVERY)
        repeat("removing unused blobs", lambda: remove_due_blobs(self._deployment), POLL_EVERY)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._running:
            task.cancel()
        await self._background.close()

    async def _take_and_wait(self) -> None:
        changed = self._deployment.changes.next(JOBS_CHANGED)
        await self._take_due_jobs()
        await asyncio.wait([changed], timeout=on_the_beat(POLL_EVERY))

    async def _wake_for_credit(self) -> None:
        if await credit_waits.wake_those_that_fit(self._deployment.store):
            self._deployment.changes.announce([JOBS_CHANGED])

    async def _take_due_jobs(self) -> None:
        store, now = self._deployment.store, clock.now()
        for (name,) in await store.poll(jobs.kinds_due(self._runners, now)):
            runner = self._runners[name]
            while most := runner.places_for_a_team(running := self._running_by_team(name)):
                if not (waiting := await store.read(jobs.next_due, name, running, most, clock.now())):
                    break
                token, now = secrets.token_hex(16), clock.now()
                lease = await store.write_within(waiting.team_id, jobs.take, waiting, token, now, now + LEASE)
                if lease is None:
                    continue
                job = Job[Any, Any](self._deployment, self._routes, self._kinds, lease)
                task = self._background.start(f"the job of {lease.object_id}", self._run(runner, job))
                self._running[task] = job
                task.add_done_callback(self._ended)

    def _running_by_team(self, kind: str) -> Counter[int]:
        return Counter(job.team_id for job in self._running.values() if job.lease.kind == kind)

    def _ended(self, task: asyncio.Task[None]) -> None:
        job = self._running.pop(task)
        job.scope.share.release()
        self._deployment.changes.announce([JOBS_CHANGED])

    async def _renew_leases(self) -> None:
        if not (running := dict(self._running)):
            return
        tokens = [job.lease.token for job in running.values()]
        teams = tuple({job.team_id for job in running.values()})
        was_stopped = await self._deployment.store.write_within(
            teams, jobs.renew_all, tokens, clock.now() + LEASE
        )
        for task, job in running.items():
            if was_stopped.get(job.lease.token) and job.callers:
                for caller in job.callers:  # each call ends by itself, once its usage is known
                    caller.leave()
            elif was_stopped.get(job.lease.token, True) and not task.cancelling():
                task.cancel()

    async def _run(self, runner: Runner[Any, Any], job: Job[Any, Any]) -> None:
        store, lease = self._deployment.store, job.lease

        def release(tx: Transaction, pause: Postpone) -> None:
            jobs.release(tx, lease, clock.now() + pause.seconds, job.failures, pause.needed)
            if pause.with_others:
                jobs.postpone_waiting(tx, lease, clock.now() + pause.seconds)

        # If the store is down, the lease runs out by itself.
        with suppress(StoreUnavailable, LeaseLost):
            try:
                await runner.work(job)
            except Postpone as pause:
                await store.write_within(lease.team_id, release, pause)
                return
            except asyncio.CancelledError:
                await store.write_within(lease.team_id, release, Postpone(0))
                raise
            except (StoreUnavailable, LeaseLost):
                raise
            except CallerLeft:
                pass
            except Exception as error:
                log_failure(f"the work on {lease.object_id}", error)
                job.failures += 1
                if job.failures < MAX_FAILURES:
                    await store.write_within(lease.team_id, release, Postpone(2 ** (job.failures - 1)))
                    return
                with suppress(CallerLeft):
                    await job.write(lambda repo: runner.on_failure(repo, job.subject(repo)))
            await store.write_within(lease.team_id, jobs.finish, lease)
