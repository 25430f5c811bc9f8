"""A batch's lifecycle: validated, answered and published, each step starting from what is stored."""

from functools import partial

from ....generated.models import Batch, BatchError, BatchRequest
from ... import clock
from ...errors import BadRequest
from ...logs import log_failure
from ...store import batches
from ..files import FILES
from ..jobs import Postpone, Runner
from ..objects import Kind, Repository
from .input_file import InputValidator
from .output_files import publish
from .private import BatchJob, BatchPrivate, StoredBatch
from .worker import BatchWorker

BATCHES: Kind[Batch, BatchPrivate] = Kind("batch", "batch_")
WINDOW = 24 * 3600
DISK_RETRY_DELAY = 30


def create(repo: Repository, request: BatchRequest, key_id: int) -> Batch:
    file = repo.get(FILES, request["input_file_id"])
    if file.tag != "batch":
        message = f"input_file_id: the file's purpose is {file.tag!r}; upload it with the purpose 'batch'"
        raise BadRequest(message, param="input_file_id")
    batch = new_batch(repo.new_id(BATCHES), request["endpoint"], file.id)
    batch["metadata"] = request.get("metadata") or {}
    expiry = request.get("output_expires_after")
    private: BatchPrivate = {"lifetime": int(expiry["seconds"]) if expiry else None}
    repo.start_job(repo.add(BATCHES, batch["id"], batch, private=private), key_id)
    return batch


def new_batch(batch_id: str, endpoint: str, input_file_id: str) -> Batch:
    now = int(clock.now())
    return {
        "id": batch_id,
        "object": "batch",
        "endpoint": endpoint,
        "input_file_id": input_file_id,
        "completion_window": "24h",
        "status": "validating",
        "model": None,
        "errors": None,
        "output_file_id": None,
        "error_file_id": None,
        "created_at": now,
        "expires_at": now + WINDOW,
        "in_progress_at": None,
        "finalizing_at": None,
        "completed_at": None,
        "failed_at": None,
        "expired_at": None,
        "cancelling_at": None,
        "cancelled_at": None,
        "request_counts": {"total": 0, "completed": 0, "failed": 0},
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
        "metadata": {},
    }


def cancel(repo: Repository, batch_id: str, kind: Kind[Batch, BatchPrivate] = BATCHES) -> StoredBatch:
    stored = repo.get(kind, batch_id)
    batch = stored.data
    if batch["status"] in ("validating", "in_progress"):
        batch["status"], batch["cancelling_at"] = "cancelling", int(clock.now())
        repo.save(stored)
    elif batch["status"] not in ("cancelling", "cancelled"):
        message = f"the batch's status is {batch['status']}, so it is too late to cancel it"
        raise BadRequest(message, code="batch_not_cancellable")
    return stored


async def _work(job: BatchJob) -> None:
    try:
        while await _take_step(job, await job.read(job.subject)):
            pass
    except OSError as error:  # a full disk must not cost the results that are paid for
        log_failure(f"the work on {job.lease.object_id}", error)
        raise Postpone(DISK_RETRY_DELAY) from None
    while await job.write(lambda repo: batches.remove_page(repo.tx, job.lease.object_id)):
        pass


async def _take_step(job: BatchJob, stored: StoredBatch) -> bool:
    """False once the batch has ended."""
    batch = stored.data
    match batch["status"]:
        case "validating" | "cancelling" if not batch["request_counts"]["total"]:
            await InputValidator(job, batch).run()
        case "in_progress":
            await job.write(partial(_finalize, job, await BatchWorker(job, batch).run()))
        case "finalizing" | "cancelling":
            await publish(job, stored)
        case _:
            return False
    return True


def _finalize(job: BatchJob, halt: BatchError | None, repo: Repository) -> None:
    stored = job.subject(repo)
    batch, counts = stored.data, stored.data["request_counts"]
    if batch["status"] == "in_progress":
        batch["status"], batch["finalizing_at"] = "finalizing", int(clock.now())
        stored.private["halt"] = halt if counts["completed"] + counts["failed"] < counts["total"] else None
        repo.save(stored)


def _mark_failed(repo: Repository, stored: StoredBatch) -> None:
    error: BatchError = {"code": "internal_error", "message": "the gateway failed; its log has the details"}
    stored.data["status"], stored.data["failed_at"] = "failed", int(clock.now())
    stored.data["errors"] = {"object": "list", "data": [error]}
    stored.blob_size = 0
    repo.save(stored)
    while batches.remove_page(repo.tx, stored.id):
        pass


RUNNER = Runner(BATCHES, _work, _mark_failed, concurrency=4)
