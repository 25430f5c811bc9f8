"""Anthropic's Message Batches: ordinary batches, whose input and results are files that only they can see."""

from dataclasses import replace
from typing import IO

import orjson

from ....generated.models import Batch, MessageBatchCounts, MessageBatchRequest
from ...errors import BadRequest
from ...store import batches as lines
from ...store.disk import temporary_file
from ..files import add_file, open_file
from ..jsonl import MAX_LINE
from ..objects import Kind, Repository, Storage
from . import batches
from .private import MESSAGES, BatchPrivate, StoredBatch

RETENTION = 29 * 24 * 3600  # from its creation, as at Anthropic


def _remove_lines(repo: Repository, stored: StoredBatch) -> None:
    while lines.remove_page(repo.tx, stored.id):
        pass


MESSAGE_BATCHES: Kind[Batch, BatchPrivate] = Kind("message batch", "msgbatch_", on_delete=_remove_lines)
RUNNER = replace(batches.RUNNER, kind=MESSAGE_BATCHES)


async def create(storage: Storage, request: MessageBatchRequest, key_id: int) -> StoredBatch:
    def add(repo: Repository) -> StoredBatch:
        batch_id = repo.new_id(MESSAGE_BATCHES)
        file = add_file(repo, blob, size, "requests.jsonl", "batch", parent=batch_id)
        batch = batches.new_batch(batch_id, MESSAGES, file.id)
        private: BatchPrivate = {"lifetime": None, "total": len(request["requests"])}
        stored = repo.add(
            MESSAGE_BATCHES, batch_id, batch, private=private, expires_at=batch["created_at"] + RETENTION
        )
        repo.start_job(stored, key_id)
        return stored

    with temporary_file() as content:
        size = await storage.scope.share.run(_write_requests, request, content)
        await storage.read(lambda repo: repo.check_quota(size, in_blob=True))
        async with storage.new_blob(content) as blob:
            return await storage.write(add)


def _write_requests(request: MessageBatchRequest, file: IO[bytes]) -> int:
    """Refuses now what would fail the whole file later: a Message Batch has no state for that."""
    places: dict[str, int] = {}
    for place, each in enumerate(request["requests"]):
        param = f"requests[{place}]"
        if (first := places.setdefault(each["custom_id"], place)) != place:
            raise BadRequest(
                f"{param}.custom_id: requests[{first}] has the same one", param=f"{param}.custom_id"
            )
        line = {"custom_id": each["custom_id"], "method": "POST", "url": MESSAGES, "body": each["params"]}
        if file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)) > MAX_LINE:
            raise BadRequest(f"{param} is larger than {MAX_LINE} bytes", param=param)
    return file.tell()


def ended_at(batch: Batch) -> int | None:
    return batch["completed_at"] or batch["cancelled_at"] or batch["expired_at"] or batch["failed_at"]


def ended(repo: Repository, batch_id: str) -> StoredBatch:
    stored = repo.get(MESSAGE_BATCHES, batch_id)
    if not ended_at(stored.data):
        raise BadRequest("the batch has not ended; wait for it, or cancel it", code="batch_not_ended")
    return stored


def counts(stored: StoredBatch) -> MessageBatchCounts:
    """As at Anthropic, every request is `processing` until the batch has ended."""
    batch, total = stored.data, stored.private["total"]
    tally = MessageBatchCounts(processing=0, succeeded=0, errored=0, canceled=0, expired=0)
    if not ended_at(batch):
        tally["processing"] = total
        return tally
    if batch["status"] == "cancelled":
        tally["canceled"] = stored.private["unanswered"]
    elif batch["status"] == "expired":
        tally["expired"] = stored.private["unanswered"]
    if batch["output_file_id"]:
        tally["succeeded"] = batch["request_counts"]["completed"]
    tally["errored"] = total - tally["succeeded"] - tally["canceled"] - tally["expired"]
    return tally


async def open_results(storage: Storage, batch_id: str) -> IO[bytes]:
    batch = (await storage.read(lambda repo: ended(repo, batch_id))).data
    if not batch["output_file_id"]:
        cause = batch["errors"]["data"][0]["message"] if batch["errors"] else "it failed"
        raise BadRequest(f"the batch has no results: {cause}", code="batch_failed")
    return (await open_file(storage, batch["output_file_id"], parent=batch_id))[1]
