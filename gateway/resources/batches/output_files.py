"""A batch's results: recorded line by line, then written out as two files."""

from contextlib import AsyncExitStack

from ....generated.models import Batch, BatchError, BatchResponse, BatchResult, BatchUsage
from ... import clock
from ...conversation import Json
from ...limits.json_text import dump_answer
from ...store import batches, disk
from ..files import FILES, add_file
from ..objects import Repository
from .message_results import message_result
from .private import MESSAGES, BatchJob, StoredBatch, files_parent

CANCELLED: BatchError = {"code": "batch_cancelled", "message": "the batch was cancelled before this line ran"}
EXPIRED: BatchError = {"code": "batch_expired", "message": "the batch expired before this line ran"}


def _result(
    batch: Batch, line: int, custom_id: str, response: BatchResponse | None, error: BatchError | None = None
) -> bytes:
    result: BatchResult | Json
    if batch["endpoint"] == MESSAGES:
        result = message_result(custom_id, response, error)
    else:
        result_id = f"batch_req_{batch['id'].removeprefix('batch_')}_{line}"
        result = BatchResult(id=result_id, custom_id=custom_id, response=response, error=error)
    # Python's `splitlines`, the usual way to read these files, also splits at these three.
    text = dump_answer(result) + b"\n"
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return text


class LineResult:
    """One line's result, serialized outside the store's thread."""

    def __init__(
        self, job: BatchJob, batch: Batch, line: int, custom_id: str, response: BatchResponse
    ) -> None:
        self._job, self._line, self._response = job, line, response
        self._result = _result(batch, line, custom_id, response)

    def record(self, repo: Repository) -> None:
        stored = self._job.subject(repo)
        succeeded = self._response["status_code"] == 200
        batches.answer(repo.tx, stored.id, self._line, succeeded, self._result.decode())
        stored.data["request_counts"]["completed" if succeeded else "failed"] += 1
        _add_usage(stored.data["usage"], self._response["body"].get("usage") or {})
        stored.blob_size += len(self._result)
        repo.save(stored)


def _add_usage(total: BatchUsage, usage: Json) -> None:
    """Responses has its own names for the same figures."""
    read, written = ("input", "output") if "input_tokens" in usage else ("prompt", "completion")
    of_input, of_output = (usage.get(f"{side}_tokens_details") or {} for side in (read, written))
    total["input_tokens"] += usage.get(f"{read}_tokens", 0)
    total["output_tokens"] += usage.get(f"{written}_tokens", 0)
    total["total_tokens"] = total["input_tokens"] + total["output_tokens"]
    total["input_tokens_details"]["cached_tokens"] += of_input.get("cached_tokens", 0)
    total["output_tokens_details"]["reasoning_tokens"] += of_output.get("reasoning_tokens", 0)


async def publish(job: BatchJob, stored: StoredBatch) -> None:
    """Every line goes into one of the two files. They appear in the transaction that ends the batch."""
    halt: BatchError | None = CANCELLED if stored.data["status"] == "cancelling" else stored.private["halt"]
    parent = files_parent(stored.data)  # a Message Batch has one, and one file for all its lines

    def write(page: list[batches.Outcome]) -> None:
        for line, custom_id, succeeded, result in page:
            text = result.encode() if result else _result(stored.data, line, custom_id, None, halt)
            (output if succeeded or parent else errors).write(text)

    def end(repo: Repository) -> None:
        current = job.subject(repo)
        batch, lifetime, now = current.data, current.private["lifetime"], int(clock.now())
        ids = {
            name: add_file(
                repo, blob, size, f"{current.id}_{name}.jsonl", "batch_output", lifetime, parent=parent
            ).id
            for name, blob, size in made
        }
        batch["output_file_id"], batch["error_file_id"] = ids.get("output"), ids.get("error")
        counts = batch["request_counts"]
        if parent:
            current.private["unanswered"] = counts["total"] - counts["completed"] - counts["failed"]
            repo.delete(repo.get(FILES, batch["input_file_id"], parent))
        counts["failed"] = counts["total"] - counts["completed"]
        if halt == CANCELLED:
            batch["status"], batch["cancelled_at"] = "cancelled", now
        elif halt == EXPIRED:
            batch["status"], batch["expired_at"] = "expired", now
        else:
            batch["status"], batch["completed_at"] = "completed", now
            batch["errors"] = {"object": "list", "data": [halt]} if halt else None
        current.blob_size = 0
        repo.save(current)

    with disk.temporary_file() as output, disk.temporary_file() as errors:
        after = 0
        while page := await job.deployment.store.read(batches.outcomes, stored.id, after):
            await job.scope.share.run(write, page)
            after = page[-1].line
        async with AsyncExitStack() as blobs:
            made = [
                (name, await blobs.enter_async_context(job.new_blob(file)), size)
                for name, file in (("output", output), ("error", errors))
                if (size := file.tell())
            ]
            await job.write(end)
