"""The interface of a training back end, and its access to the job."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Literal, Protocol, Unpack

from ...caller import Caller
from ...errors import BadRequest, NotFound, Refusal
from ...guardrails.guard import GuardrailUnavailable
from ...limits.limiter import Share
from ...scope import Scope
from ..files import open_file
from ..objects import Repository
from .examples import Measure, read_examples, write_examples
from .private import FileField, StoredTuning, TuningJob, TuningProgress
from .records import add_event, mark_cancelled

POLL_EVERY = 0.25
LOOK_FOR_STOP = 2  # seconds; a command wakes the job, but a revoked key does not
EXAMPLES_AT_ONCE = 32

Command = Literal["train", "pause", "cancel"]


class TrainingFailed(Exception):
    """Ends the job, free of charge. The message goes to the caller."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        self.code, self.message, self.param = code, message, param


@dataclass(frozen=True, slots=True)
class Outcome:
    """How training ended, and the tokens to charge for."""

    trained_tokens: int
    finished: bool  # the job's own model exists
    reported: bool = True  # false if the tokens are our estimate


class Backend(Protocol):
    """Each method goes on from what is stored, and may raise TrainingFailed."""

    async def train(self) -> Outcome | None:
        """Trains to the end; or gives None once the caller pauses or cancels."""

    async def pause(self) -> None: ...

    async def cancel(self) -> Outcome: ...

    async def clean_up(self) -> None:
        """Leaves nothing running, and no copy of the examples."""


class Training:
    """One run of a fine-tuning job: a back end's access to its state, its files and the caller's commands."""

    def __init__(self, job: TuningJob, stored: StoredTuning) -> None:
        self.job = job
        self.stored = stored  # as last read
        self.caller = Caller()  # its ticket's, once it has one

    @property
    def files(self) -> list[FileField]:
        return (
            ["training_file", "validation_file"] if self.stored.data["validation_file"] else ["training_file"]
        )

    async def command(self) -> Command:
        """What the caller last asked for. Any worker may have taken that request, so the store is read.

        A key that is revoked, or a team that is suspended, cancels the job.
        """
        self.stored = await self.job.read(self.job.subject)
        if self.caller.stopped and self.stored.data["status"] != "cancelled":
            await self.update(partial(_cancel_for, self.caller.stopped))
        data = self.stored.data
        return "cancel" if data["status"] == "cancelled" else "pause" if data["paused"] else "train"

    async def wait(self, seconds: float, command: Command) -> None:
        """Ends early if the command changes."""

        async def has_changed() -> bool:
            return await self.command() != command

        await self.job.wait_for(has_changed, seconds, look=LOOK_FOR_STOP)

    async def update(self, change: Callable[[Repository, StoredTuning], object]) -> None:
        def write(repo: Repository) -> StoredTuning:
            stored = self.job.subject(repo)
            change(repo, stored)
            repo.save(stored)
            return stored

        self.stored = await self.job.write(write)

    async def save_progress(self, **fields: Unpack[TuningProgress]) -> None:
        def merge(_: Repository, stored: StoredTuning) -> None:
            progress: TuningProgress = stored.private
            progress.update(fields)

        await self.update(merge)

    async def copy(self, field: FileField, target: IO[bytes], *, numbered: bool = False) -> Measure:
        """Writes one of the job's files, checked, in the plain form, and as its guardrails let it go."""
        try:
            _, source = await open_file(self.job, self.stored.data[field] or "")
            with source:
                return await self._copy(source, target, numbered=numbered)
        except NotFound:
            raise TrainingFailed(f"invalid_{field}", "the file has been deleted", field) from None
        except BadRequest as fault:
            raise TrainingFailed(f"invalid_{field}", fault.message, field) from None
        except GuardrailUnavailable as fault:
            raise TrainingFailed(fault.code, fault.message) from None

    async def _copy(self, source: IO[bytes], target: IO[bytes], *, numbered: bool) -> Measure:
        job = self.job
        await job.key()
        base = job.deployment.models.tuned.base_of(self.stored.private["origin"])
        if base is None:
            raise TrainingFailed("model_not_available", "the model is no longer served")
        measure, examples = Measure(), read_examples(source, numbered=numbered)
        while some := await asyncio.to_thread(lambda: list(islice(examples, EXAMPLES_AT_ONCE))):
            scope = Scope(job.deployment, Share(job.deployment.limiter, job.team_id), self.caller)
            scope.key, scope.share.is_heavy = job.scope.key, True
            if guard := scope.guard(base.model):
                guard.asker.is_limited = False  # a file is far larger than a request, and paid for later
                some = await guard.input(some)
            await asyncio.to_thread(write_examples, some, target, measure)
        if not measure.examples:
            raise BadRequest("the file holds no example")
        return measure


def _cancel_for(refusal: Refusal, repo: Repository, job: StoredTuning) -> None:
    if job.data["status"] != "cancelled":
        add_event(repo, job.id, f"The job is stopped: {refusal.message}", "warn")
        mark_cancelled(repo, job)


def mark_running(job: StoredTuning) -> None:
    if job.data["status"] == "queued" and not job.data["paused"]:
        job.data["status"] = "running"
