"""Answering a batch's lines: a few at once, within the team's limits, each charged with its result."""

import asyncio
import time
from functools import partial
from typing import IO

from ....generated.models import Batch, BatchError, BatchResponse
from ... import clock
from ...conversation import Json
from ...dialects.refusals import for_openai
from ...errors import (
    BadRequest,
    CallerLeft,
    DiskFull,
    InternalError,
    NotFound,
    OutOfCredit,
    RateLimited,
    Refusal,
    StoreUnavailable,
    Unauthorized,
    UpstreamFault,
)
from ...limits.limiter import SMALL
from ...limits.patience import wait_out
from ...logs import log_failure
from ...store import batches, jobs
from ..files import FILES, open_file
from ..jobs import LeaseLost, Postpone
from ..jsonl import Line
from ..objects import Repository
from .input_file import INPUT_GONE, pages, route_of
from .output_files import CANCELLED, EXPIRED, LineResult
from .private import BatchJob, files_parent

TIME_SLICE = 30  # seconds, after which a batch yields to one that is waiting for a slot
WAITED_FOR_A_PLACE = 3  # seconds; any worker with a free place takes a job sooner
RETRY_PAUSES = (4, 16, 64)  # times `[routing] backoff`
LONGEST_PAUSE = 60
DISK_FULL_PAUSE = 5


class BatchWorker:
    """Runs a batch's unanswered lines. On a halt, those already sent are finished, since they cost money."""

    def __init__(self, job: BatchJob, batch: Batch) -> None:
        self._job = job
        self._batch = batch
        self._config = job.deployment.config
        self._operation = job.routes.operation_at(route_of(batch["endpoint"]))
        self._halt: BatchError | None = None
        self._yielding = False
        self._resume_in = 0
        self._ends_at = time.monotonic() + TIME_SLICE

    async def run(self) -> BatchError | None:
        """Gives the reason, if lines are left that will never be answered."""
        try:
            _, file = await open_file(self._job, self._batch["input_file_id"], files_parent(self._batch))
        except NotFound:
            return INPUT_GONE
        try:
            with file:
                async with asyncio.TaskGroup() as running:
                    await self._start_lines(file, running)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        if self._yielding and not self._halt:
            raise Postpone(self._resume_in)
        return self._halt

    async def _start_lines(self, file: IO[bytes], running: asyncio.TaskGroup) -> None:
        slots = asyncio.Semaphore(self._config.batches.concurrency)
        async for page in pages(file):
            due = await self._job.deployment.store.read(
                batches.unanswered, self._batch["id"], page[0].number, page[-1].number
            )
            for place, line in enumerate(line for line in page if line.number in due):
                has_waited = slots.locked() or not place  # or the last look still holds
                await slots.acquire()
                if has_waited and await self._should_stop():
                    return
                running.create_task(self._answer(line)).add_done_callback(lambda _: slots.release())

    async def _should_stop(self) -> bool:
        try:
            self._halt = self._halt or await self._job.read(self._reason_to_halt)
        except DiskFull:
            self._yielding, self._resume_in = True, DISK_FULL_PAUSE
        if time.monotonic() > self._ends_at and await self._job.deployment.store.read(
            jobs.is_due, self._job.kind.name, clock.now() - WAITED_FOR_A_PLACE
        ):
            self._yielding = True
        return bool(self._halt or self._yielding)

    def _reason_to_halt(self, repo: Repository) -> BatchError | None:
        batch = self._job.subject(repo).data
        if batch["status"] == "cancelling":
            return CANCELLED
        if batch["expires_at"] <= clock.now():
            return EXPIRED
        if not repo.find(FILES, batch["input_file_id"], files_parent(batch)):
            return INPUT_GONE
        try:
            repo.check_quota()
        except BadRequest as refusal:
            return {"code": refusal.code, "message": refusal.message}
        return None

    async def _answer(self, line: Line) -> None:
        request = await self._job.scope.share.run(line.record) if len(line.text) > SMALL else line.record()
        pauses = [self._config.routing.backoff * factor for factor in RETRY_PAUSES]
        while True:
            try:
                await wait_out(partial(self._attempt, line.number, request, last=not pauses), self._pause)
                return
            except (OutOfCredit, Unauthorized) as refusal:
                self._halt = self._halt or {"code": refusal.code, "message": refusal.message}
            except RateLimited:
                return  # the batch has halted
            except UpstreamFault as fault:
                await self._pause(min(max(pauses.pop(0), fault.retry_after or 0), LONGEST_PAUSE))
            if await self._should_stop():
                return

    async def _pause(self, seconds: float) -> bool:
        """False if the batch halts meanwhile."""
        return not await self._job.wait_for(self._should_stop, seconds)

    async def _attempt(self, number: int, request: Json, *, last: bool) -> None:
        """Records the line's result, or raises a refusal after which the line is still unanswered."""
        job, inference_id = self._job, None

        def answered(status: int, body: Json) -> LineResult:
            assert inference_id
            response: BatchResponse = {"status_code": status, "request_id": inference_id, "body": body}
            return LineResult(job, self._batch, number, request["custom_id"], response)

        try:
            async with job.charging(self._operation) as scope:
                scope.ticket.join_batch(self._config.batches.discount)
                inference_id = scope.ticket.id
                body = await job.routes.perform(scope, request["body"])
                await job.commit(scope.ticket, (await scope.share.run_if_heavy(answered, 200, body)).record)
            return
        except (OutOfCredit, StoreUnavailable, LeaseLost, CallerLeft):
            raise
        except Refusal as error:
            is_transient = isinstance(error, RateLimited) or (isinstance(error, UpstreamFault) and not last)
            if (is_transient and not error.final) or inference_id is None:
                raise
            refusal = error
        except Exception as error:
            log_failure(f"line {number} of {self._batch['id']}", error)
            refusal = InternalError("the gateway failed; its log has the details")
        await job.write(answered(refusal.status, dict(for_openai(refusal))).record)
