"""The job of a run: one step after another, each recorded with its charge."""

from collections.abc import Callable
from functools import partial

from ....generated.models import RunError
from ... import clock
from ...conversation import ToolCall
from ...dialects.codec import sse
from ...errors import RateLimited, Refusal, StoreUnavailable
from ...generation.generate import generate
from ...generation.tools.loop import ToolLoop
from ...generation.window import Truncation
from ...models.catalog import Model
from ..jobs import JobStopped, Postpone, Runner
from ..objects import Repository
from . import code_interpreter, feed, file_search
from .attachments import check_attachments
from .draft import Draft
from .private import RunJob, StoredRun, labels_of
from .progress import RUNS, STEPS, WORKING, Progress, calls_of, next_own_call
from .prompt import OutOfTokens, next_prompt
from .runs import LIFETIME


def _changing(job: RunJob, change: Callable[[Progress], object]) -> Callable[[Repository], StoredRun]:
    def work(repo: Repository) -> StoredRun:
        with Progress(repo, job.subject(repo)) as progress:
            change(progress)
        return progress.run

    return work


async def _work(job: RunJob) -> None:
    """A run that only waits keeps its sandbox, for as long as no other needs the place."""
    sandboxes, owner, seconds = job.deployment.sandboxes, (job.team_id, job.lease.object_id), 0.0
    try:
        if (run := await _steps(job)).data["status"] == "requires_action":
            seconds = (run.expires_at or 0) - clock.now()
    except Postpone:
        seconds = LIFETIME
        raise
    finally:
        sandboxes.rest(owner, seconds)


async def _steps(job: RunJob) -> StoredRun:
    while (run := await job.write(_changing(job, partial(_resume, job)))).data["status"] in WORKING:
        try:
            await _step(job, run)
        except (StoreUnavailable, JobStopped):
            raise
        except Refusal as refusal:
            await _wait_or_fail(job, run, refusal)
        job.scope.share.release()
    return run


def _resume(job: RunJob, progress: Progress) -> None:
    run = progress.run
    run.private.setdefault("labels", list(job.labels))  # a job ends when the run waits for tools
    if run.data["status"] not in WORKING:
        return
    if stop := run.private["stop"]:
        progress.end(stop)
        return
    for step in progress.open_steps():
        if step.id != run.private["calls"]:
            progress.discard_step(step)
    if run.data["status"] == "queued":
        run.data["started_at"] = run.data["started_at"] or int(clock.now())
        progress.set_status("in_progress")


async def _step(job: RunJob, run: StoredRun) -> None:
    model = await job.deployment.models.find(await job.key(), run.data["model"], "chat")
    search = await file_search.open_toolset(job, run, model)
    code = await code_interpreter.open_toolset(job, run, model)
    loop = ToolLoop(
        [each for each in (search, code) if each], run.private["turns"], run.private["search_rounds"]
    )
    if step_id := run.private["calls"]:
        return await _run_next_call(job, run, loop, step_id)
    if search and not await check_attachments(job, run):
        return None
    try:
        prompt = await next_prompt(job, run, model, loop)
    except OutOfTokens as error:
        cut = error.cut

        def end(progress: Progress) -> None:
            progress.run.data["incomplete_details"] = cut
            progress.end("incomplete")

        await job.write(_changing(job, end))
        return None
    return await _generate(job, run, model, prompt, loop)


async def _run_next_call(job: RunJob, run: StoredRun, loop: ToolLoop, step_id: str) -> None:
    step = await job.read(lambda repo: repo.get(STEPS, step_id, run.parent))
    index, calls = next_own_call(step), calls_of(step.data)
    assert index is not None
    made, earlier = step.private["calls"][index], sum(each["type"] != "function" for each in calls[:index])
    run_call = file_search.run_call if calls[index]["type"] == "file_search" else code_interpreter.run_call
    await run_call(job, run, loop, ToolCall(made["id"], made["name"], made["arguments"]), index, earlier)


async def _generate(job: RunJob, run: StoredRun, model: Model, prompt: Truncation, loop: ToolLoop) -> None:
    async def publish() -> bool:
        if (changes := draft.take_changes()) and draft.is_open:
            frames = b"".join(sse(delta, event) for event, delta in draft.deltas(changes))
            return await job.write(partial(feed.publish, run_id=run.id, frames=frames))
        if changes:
            await job.write(_changing(job, partial(draft.publish, changes=changes)))
        return True

    def end(refusal: Refusal, progress: Progress) -> None:
        draft.save_partial(progress)
        progress.end("failed", _error(refusal))  # a request to stop outranks this

    async with job.charging("createRun") as scope:
        scope.ticket.note_model(run.data["model"], model.id)
        scope.ticket.note_labels(labels_of(run))
        scope.ticket.trace.conversation = run.parent
        draft, events = (
            Draft(scope.ticket.id, loop),
            generate(scope, model, prompt.request, truncation=prompt),
        )
        try:
            await job.relay(
                scope, events, draft.take, publish, lambda repo: not job.subject(repo).private["stop"]
            )
        except Refusal as refusal:
            if isinstance(refusal, RateLimited | StoreUnavailable):
                raise
            await scope.ticket.refuse(refusal)
            await job.write(_changing(job, partial(end, refusal)))
            return
        assert draft.answer
        await job.commit(scope.ticket, _changing(job, partial(draft.finish, answer=draft.answer)))


async def _wait_or_fail(job: RunJob, run: StoredRun, refusal: Refusal) -> None:
    if not (pause := Postpone.after(refusal, run.expires_at or 0)):
        await job.write(_changing(job, lambda progress: progress.end("failed", _error(refusal))))
        return
    if (await job.write(_changing(job, _requeue))).data["status"] == "queued":
        raise pause


def _requeue(progress: Progress) -> None:
    if not progress.run.private["stop"]:
        progress.set_status("queued")


def _error(refusal: Refusal) -> RunError:
    if refusal.status == 429:  # out of credit too, as on OpenAI
        return {"code": "rate_limit_exceeded", "message": refusal.message}
    return {
        "code": "invalid_prompt" if refusal.status in (400, 404) else "server_error",
        "message": refusal.message,
    }


def _mark_failed(repo: Repository, run: StoredRun) -> None:
    if run.data["status"] in WORKING:
        with Progress(repo, run) as progress:
            progress.end(
                "failed", {"code": "server_error", "message": "the gateway failed; its log has the details"}
            )


RUNNER = Runner(RUNS, _work, _mark_failed, concurrency=256)
