"""A job from start to end: creation, validation, the hold, training and the charge."""

import math
import os
import secrets
from functools import partial
from pathlib import Path
from typing import Literal

from ....generated.models import (
    FineTuningHyperparameters,
    FineTuningJob,
    FineTuningJobRequest,
    FineTuningMethod,
)
from ... import clock
from ...billing.claim import Claim
from ...billing.standing import is_trial, key_state
from ...billing.ticket import Ticket
from ...deployment import Deployment
from ...errors import (
    BadRequest,
    ModelNotAllowed,
    OutOfCredit,
    Refusal,
    Unauthorized,
    Unavailable,
    Unsupported,
)
from ...limits.patience import wait_out
from ...models.catalog import Destination, Model
from ...models.lookup import require
from ...models.tuned import READY, origin_of
from ...store.rows import Key
from ...store.transaction import Transaction
from ..files import FILES
from ..jobs import Runner
from ..objects import Repository
from .backend import Backend, Outcome, Training, TrainingFailed
from .private import StoredTuning, TuningJob, TuningPrivate
from .provider import ProviderBackend
from .records import ACTIVE, JOBS, MODELS, PROGRESS, add_event, drop_checkpoints, family, mark_cancelled

OPERATION = "createFineTuningJob"
CHECK_KEY_EVERY = 2
_ENDED = ("succeeded", "failed", "cancelled")


def check_request(model: Model, body: FineTuningJobRequest) -> None:
    method: FineTuningMethod = body.get("method") or {"type": "supervised"}
    for name in ("dpo", "reinforcement"):
        if method["type"] == name or method.get(name):
            raise Unsupported(f"method {name!r} is not supported; only 'supervised' is", param="method")
    if body.get("integrations"):
        raise Unsupported("integrations are not supported; read the job's events", param="integrations")
    if body.get("hyperparameters") and method.get("supervised", {}).get("hyperparameters"):
        raise BadRequest("give hyperparameters under method or beside it, not both", param="hyperparameters")
    if not model.config.fine_tuning:
        raise BadRequest(
            f"model {model.id!r} cannot be fine-tuned", code="model_not_available", param="model"
        )
    if model.config.fine_tuning == "local":
        from .local import is_installed

        if not is_installed():
            message = f"to fine-tune {model.id!r}, the operator must install Tollway's extra `finetune`"
            raise BadRequest(message, code="model_not_available", param="model")


def create(
    repo: Repository, deployment: Deployment, key: Key, model: Model, body: FineTuningJobRequest
) -> FineTuningJob:
    if is_trial(repo.tx.team(repo.team_id)):
        raise BadRequest("a trial key cannot fine-tune; ask the operator for credit", code="not_for_trials")
    files = {"training_file": body["training_file"], "validation_file": body.get("validation_file")}
    for field, file_id in files.items():
        if file_id is not None and repo.get(FILES, file_id).data["purpose"] != "fine-tune":
            raise BadRequest(f"{field} must be uploaded with the purpose 'fine-tune'", param=field)
    most = deployment.config.fine_tuning.max_active_jobs
    if sum(job.data["status"] not in _ENDED for job in repo.each(JOBS, tag=ACTIVE)) >= most:
        raise BadRequest(f"a team may have {most} unfinished jobs; wait, or cancel one", code="too_many_jobs")

    supervised = body["method"].get("supervised", {}) if "method" in body else {}
    given = supervised.get("hyperparameters") or body.get("hyperparameters", {})
    epochs, batch_size = given.get("n_epochs", "auto"), given.get("batch_size", "auto")
    hyperparameters: FineTuningHyperparameters = {
        # JSON Schema lets 2.0 pass as an integer.
        "n_epochs": epochs if epochs == "auto" else int(epochs),
        "batch_size": batch_size if batch_size == "auto" else int(batch_size),
        "learning_rate_multiplier": given.get("learning_rate_multiplier", "auto"),
    }
    seed = body.get("seed")
    job: FineTuningJob = {
        "id": repo.new_id(JOBS),
        "object": "fine_tuning.job",
        "created_at": int(clock.now()),
        "model": model.id,
        "organization_id": key.team.name,
        "status": "validating_files",
        "paused": False,
        "training_file": body["training_file"],
        "validation_file": body.get("validation_file"),
        "hyperparameters": hyperparameters,
        "method": {"type": "supervised", "supervised": {"hyperparameters": hyperparameters}},
        "seed": secrets.randbelow(2**31) if seed is None else int(seed),
        "result_files": [],
        "fine_tuned_model": None,
        "trained_tokens": None,
        "finished_at": None,
        "error": None,
        "metadata": body.get("metadata") or {},
    }
    model_id = f"{MODELS.prefix}{model.id}:{body.get('suffix') or ''}:{secrets.token_hex(6)}"
    private: TuningPrivate = {"origin": origin_of(model), "model_id": model_id}
    repo.start_job(repo.add(JOBS, job["id"], job, private=private, tag=ACTIVE), key.id)
    add_event(repo, job["id"], "The job is created, and its files are being checked")
    return job


def cancel(repo: Repository, job_id: str) -> FineTuningJob:
    """Like a pause, this is recorded at once, and carried out by whichever worker runs the job."""
    job = repo.get(JOBS, job_id)
    if job.data["status"] != "cancelled":
        _refuse_if_ended(job, "cancelled")
        mark_cancelled(repo, job)
    return job.data


def set_paused(repo: Repository, job_id: str, paused: bool) -> FineTuningJob:
    job, word = repo.get(JOBS, job_id), "paused" if paused else "resumed"
    _refuse_if_ended(job, word)
    if job.data["paused"] != paused:
        job.data["paused"] = paused
        if job.data["status"] == "running":
            job.data["status"] = "queued"
        repo.save(job)
        add_event(repo, job_id, f"The job is {word}")
    return job.data


def _refuse_if_ended(job: StoredTuning, action: str) -> None:
    if job.data["status"] in _ENDED:
        raise BadRequest(
            f"the job's status is {job.data['status']}, so it cannot be {action}", code="job_ended"
        )


async def _work(job: TuningJob) -> None:
    training = Training(job, await job.read(job.subject))
    if training.stored.tag != ACTIVE:
        return
    backend = None
    try:
        base = job.deployment.models.tuned.base_of(training.stored.private["origin"])
        if base is None:
            raise TrainingFailed("model_not_found", "the base model is no longer served as it was", "model")
        backend = _backend(training, base)
        require(await job.key(), base.model)
        if "most_tokens" not in training.stored.private:
            await _check_files(training)
        await _train_and_charge(training, base, backend)
    except (TrainingFailed, Unauthorized, ModelNotAllowed, OutOfCredit) as error:
        failure = TrainingFailed(error.code, error.message, error.param)
        if backend:
            await backend.clean_up()
        await job.write(lambda repo: _fail(repo, job.subject(repo), failure))


def _backend(training: Training, base: Destination) -> Backend:
    if training.stored.private["origin"]["backend"] == "provider":
        return ProviderBackend(training, base.route)
    from .local import LocalBackend

    return LocalBackend(training, base)


async def _check_files(training: Training) -> None:
    with Path(os.devnull).open("wb") as nowhere:  # noqa: ASYNC230
        measure, *_ = [await training.copy(field, nowhere) for field in training.files]

    def record(repo: Repository, job: StoredTuning) -> None:
        chosen = job.data["hyperparameters"]
        # Chosen here even for a provider, since the hold depends on it.
        if (epochs := chosen["n_epochs"]) == "auto":
            epochs = chosen["n_epochs"] = min(max(100 // measure.examples, 3), 25)
        if job.private["origin"]["backend"] == "local":
            if chosen["batch_size"] == "auto":
                chosen["batch_size"] = min(math.ceil(measure.examples / 500), 32)
            if chosen["learning_rate_multiplier"] == "auto":
                chosen["learning_rate_multiplier"] = 1.0
        job.data["method"] = {"type": "supervised", "supervised": {"hyperparameters": chosen}}
        job.private["most_tokens"] = measure.most_tokens * epochs
        if job.data["status"] == "validating_files":
            job.data["status"] = "queued"
            add_event(repo, job.id, f"The files are valid. Training examples: {measure.examples}")

    await training.update(record)


async def _train_and_charge(training: Training, base: Destination, backend: Backend) -> None:
    job, rates = training.job, base.model.rates
    async with job.charging(OPERATION) as scope:
        ticket, training.caller = scope.ticket, scope.caller
        ticket.note_route(base.model.id, base.route.upstream.name)
        await _hold(
            training, ticket, Claim(rates, 0, units={"training": training.stored.private["most_tokens"]})
        )
        require(await job.key(), base.model)  # it may have waited for credit
        try:
            outcome = await _follow_commands(training, backend)
        except TrainingFailed as failure:
            kind: type[Refusal] = BadRequest if failure.param else Unavailable
            await ticket.refuse(kind(failure.message, code=failure.code))
            raise
        await backend.clean_up()
        await ticket.charge(
            rates, {"training": outcome.trained_tokens}, "reported" if outcome.reported else "counted"
        )
        await job.commit(ticket, lambda repo: _finish(repo, job.subject(repo), outcome))


async def _hold(training: Training, ticket: Ticket, claim: Claim) -> None:
    """Waits out other holds, such as the one that a dead worker left for this very job."""

    async def hold() -> None:
        if await training.command() != "cancel" or training.stored.private.get("held"):
            await ticket.hold(claim)
            await training.save_progress(held=True)

    async def pause(seconds: float) -> bool:
        await training.wait(seconds, await training.command())
        return True

    await wait_out(hold, pause)


async def _follow_commands(training: Training, backend: Backend) -> Outcome:
    while (command := await training.command()) != "cancel":
        if command == "pause":
            await backend.pause()
            await _wait_while_paused(training)
        elif outcome := await backend.train():
            return outcome
    return await backend.cancel()


async def _wait_while_paused(training: Training) -> None:
    """Cancels the job if its key lapses, or a trial's job could keep its hold and its slot for ever."""
    job = training.job

    def cancel_if_paused(repo: Repository, state: str) -> None:
        stored = job.subject(repo)
        if stored.data["paused"]:
            add_event(repo, stored.id, f"The API key that started this job is {state}", "warn")
            cancel(repo, stored.id)

    while await training.command() == "pause":
        state = key_state(await job.deployment.store.read(Transaction.key, job.lease.key_id))
        if state != "active":
            await job.write(partial(cancel_if_paused, state=state))
        await training.wait(CHECK_KEY_EVERY, "pause")


def _finish(repo: Repository, job: StoredTuning, outcome: Outcome) -> None:
    model_id = job.private["model_id"]
    for model in family(repo, model_id):
        model.tag = READY
        repo.save(model)
    job.data["trained_tokens"] = outcome.trained_tokens
    if outcome.finished:
        job.data["fine_tuned_model"] = model_id
        add_event(repo, job.id, f"Training has finished. The new model is {model_id}")
    _close(repo, job, "succeeded" if outcome.finished else "cancelled")


def _fail(repo: Repository, job: StoredTuning, failure: TrainingFailed) -> None:
    """Nothing is charged, so nothing is kept."""
    drop_checkpoints(repo, job.id, keep=0)
    for model in family(repo, job.private["model_id"]):
        repo.delete(model)
    if job.data["status"] != "cancelled":
        job.data["error"] = {"code": failure.code, "message": failure.message, "param": failure.param}
        add_event(repo, job.id, f"The job has failed: {failure.message}", "error")
    _close(repo, job, "failed")


def _close(repo: Repository, job: StoredTuning, status: Literal["succeeded", "failed", "cancelled"]) -> None:
    if job.data["status"] != "cancelled":
        job.data.update({"status": status, "paused": False, "finished_at": int(clock.now())})
    job.tag = None
    repo.save(job)
    for progress in list(repo.each(PROGRESS, job.id)):
        repo.delete(progress)


def _mark_failed(repo: Repository, job: StoredTuning) -> None:
    _fail(
        repo, job, TrainingFailed("server_error", "training kept failing; the gateway's log has the details")
    )


# A run lasts as long as its job, paused or not, because its hold does. Most of them only wait.
RUNNER = Runner(JOBS, _work, _mark_failed, concurrency=256)
