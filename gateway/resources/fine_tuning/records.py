"""What is stored of a job: itself, its events, its checkpoints and its models."""

from typing import Literal

from ....generated.models import FineTuningCheckpoint, FineTuningEvent, FineTuningJob
from ... import clock
from ...conversation import Json
from ...models import tuned
from ...models.tuned import Tuned
from ...store.objects import Stored
from ..objects import Kind, Repository
from .private import StoredTuning, TuningPrivate

Level = Literal["info", "warn", "error"]
KEPT_CHECKPOINTS = 3
ACTIVE = "active"  # the tag of a job until it is settled

JOBS: Kind[FineTuningJob, TuningPrivate] = Kind("fine-tuning job", "ftjob-")
EVENTS: Kind[FineTuningEvent] = Kind("fine-tuning event", "ftevent-")
CHECKPOINTS: Kind[FineTuningCheckpoint] = Kind("fine-tuning checkpoint", "ftckpt_")
MODELS: Kind[Tuned] = Kind(tuned.KIND, tuned.PREFIX)
# Where local training has got to. Its blob holds the weights and the optimiser's state.
PROGRESS: Kind[Json] = Kind("training state", "")


def add_event(
    repo: Repository,
    job_id: str,
    message: str,
    level: Level = "info",
    metrics: dict[str, float] | None = None,
) -> None:
    event: FineTuningEvent = {
        "id": repo.new_id(EVENTS, job_id),
        "object": "fine_tuning.job.event",
        "created_at": int(clock.now()),
        "level": level,
        "message": message,
        "type": "metrics" if metrics else "message",
        "data": metrics or {},
    }
    repo.save(Stored(repo.team_id, EVENTS.name, job_id, event["id"], event))


def mark_cancelled(repo: Repository, job: StoredTuning) -> None:
    job.data.update({"status": "cancelled", "paused": False, "finished_at": int(clock.now())})
    repo.save(job)
    add_event(repo, job.id, "The job is cancelled")


def add_model(
    repo: Repository,
    job: StoredTuning,
    model_id: str,
    *,
    remote: str | None = None,
    blob: str | None = None,
    blob_size: int = 0,
) -> None:
    """It cannot be used until the job is charged."""
    if not repo.find(MODELS, model_id):
        model: Tuned = {"origin": job.private["origin"], "created": int(clock.now()), "remote": remote}
        repo.save(Stored(repo.team_id, MODELS.name, "", model_id, model, blob=blob, blob_size=blob_size))


def add_checkpoint(
    repo: Repository, job: StoredTuning, step: int, metrics: dict[str, float], *, last: bool
) -> str:
    """Gives the id for its model, which for the last checkpoint is the job's own."""
    model_id: str = job.private["model_id"] + ("" if last else f":ckpt-step-{step}")
    checkpoint: FineTuningCheckpoint = {
        "id": CHECKPOINTS.new_id(),
        "object": "fine_tuning.job.checkpoint",
        "created_at": int(clock.now()),
        "fine_tuning_job_id": job.id,
        "fine_tuned_model_checkpoint": model_id,
        "step_number": step,
        "metrics": metrics,
    }
    repo.save(Stored(repo.team_id, CHECKPOINTS.name, job.id, checkpoint["id"], checkpoint))
    drop_checkpoints(repo, job.id, keep=KEPT_CHECKPOINTS)
    return model_id


def drop_checkpoints(repo: Repository, job_id: str, *, keep: int) -> None:
    for checkpoint in list(repo.each(CHECKPOINTS, job_id, newest_first=True))[keep:]:
        if model := repo.find(MODELS, checkpoint.data["fine_tuned_model_checkpoint"]):
            repo.delete(model)
        repo.delete(checkpoint)


def family(repo: Repository, model_id: str) -> list[Stored[Tuned]]:
    """A model, and the models of its checkpoints."""
    return [model for model in repo.each(MODELS) if f"{model.id}:".startswith(f"{model_id}:")]
