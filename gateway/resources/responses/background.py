"""The job of a background response: its answer is recorded in the transaction of its charge."""

from functools import partial

from ....generated.models import Response, ResponsesFailure
from ...conversation import Json
from ...dialects.responses.output import ID_PREFIX
from ...dialects.responses.stream import ENDINGS
from ...errors import CallerLeft, Refusal, StoreUnavailable, UpstreamFault
from ..jobs import Job, JobStopped, Postpone, Runner
from ..objects import Repository
from . import progress, records, segments
from .history import Input
from .records import RESPONSES, ResponsePrivate, StoredResponse
from .turn import Turn

ResponseJob = Job[Response, ResponsePrivate]

LONGEST_WAIT = 3600  # seconds from its creation, for which a response waits out its team's limits
_OWN_EVENTS = ("response.created", "response.in_progress")  # the job publishes these before the model begins


async def _work(job: ResponseJob) -> None:
    response_id = job.lease.object_id
    while await job.write(partial(progress.discard_some_events, response_id=response_id)):
        pass
    if not (attempt := await job.write(partial(progress.begin_attempt, response_id=response_id))):
        return
    stored = await job.read(job.subject)
    try:
        await _attempt(job, stored, attempt)
    except (StoreUnavailable, CallerLeft):
        raise
    except Refusal as refusal:
        if pause := Postpone.after(refusal, stored.data["created_at"] + LONGEST_WAIT):
            raise pause from None
        error = _error(refusal)
        await job.write(lambda repo: progress.fail(repo, job.subject(repo), error))


async def _attempt(job: ResponseJob, stored: StoredResponse, attempt: int) -> None:
    private = stored.private
    if "request" not in private:  # it has just been cancelled
        return
    unsent: list[Json] = []

    def take(events: list[Json]) -> None:
        if private["streams"]:
            unsent.extend(event for event in events if event["type"] not in _OWN_EVENTS)

    async def publish() -> bool:
        if unsent and unsent[-1]["type"] not in ENDINGS:  # the last event goes only with the stored answer
            events, unsent[:] = unsent.copy(), []
            await job.write(partial(progress.publish, response_id=stored.id, events=events))
        return private["streams"]

    def finish(repo: Repository) -> None:
        if not progress.find(repo, stored.id):
            raise JobStopped
        current = job.subject(repo)
        current.data = turn.response
        progress.end(repo, current, unsent)
        records.save_answer(repo, current, history, own, turn.output)

    # Logged under the Inference-Id that the caller was given, a dot and the attempt's number.
    async with job.charging("createResponse", f"{stored.id.removeprefix(ID_PREFIX)}.{attempt}") as scope:
        model = await job.deployment.models.find(scope.key, private["request"]["model"], "chat")
        scope.ticket.note_model(private["request"]["model"], model.id)
        items = await job.load(lambda repo: segments.read(repo, private["input"]))
        history, own = items[: private["history_length"]], items[private["history_length"] :]
        scope.share.is_heavy = job.scope.share.is_heavy
        turn = await scope.share.run_if_heavy(Turn, job, private["request"], Input(history, own), stored.data)
        turn.request.betas = tuple(private["betas"])
        is_wanted = partial(progress.find, response_id=stored.id)
        try:
            await job.relay(scope, turn.events(scope, model), take, publish, is_wanted)
        except UpstreamFault as fault:
            if turn.has_begun:
                _retry(job, fault)
            raise
        await job.commit(scope.ticket, finish)


def _retry(job: ResponseJob, fault: UpstreamFault) -> None:
    """Postpones the job, if it has a retry left. The pipeline retries only before the first output."""
    routing = job.deployment.config.routing
    if not fault.final and job.failures < routing.retries:
        job.failures += 1
        raise Postpone(routing.backoff * 2 ** (job.failures - 1))


def _error(refusal: Refusal) -> ResponsesFailure:
    """The SDK knows only a fixed list of codes."""
    code = {400: "invalid_prompt", 404: "invalid_prompt", 429: "rate_limit_exceeded"}.get(refusal.status)
    return {"code": code or "server_error", "message": refusal.message, "type": refusal.type}


def _mark_failed(repo: Repository, stored: StoredResponse) -> None:
    progress.fail(
        repo, stored, {"code": "server_error", "message": "the gateway failed; its log has the details"}
    )


RUNNER = Runner(RESPONSES, _work, _mark_failed, concurrency=256)
