"""Batches of a vector store's files. They can be large, so each change is a series of transactions."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from ....generated.models import VectorStoreFileBatch, VectorStoreFileBatchRequest, VectorStoreFileRequest
from ... import clock
from ...errors import BadRequest, NotFound
from ...store.objects import Stored
from ..files import FILES
from ..objects import SLICE, Repository, Storage
from . import vector_stores as stores
from .vector_stores import FILE_BATCHES, STORE_FILES, VECTOR_STORES


async def create(
    storage: Storage, key_id: int, store_id: str, request: VectorStoreFileBatchRequest
) -> VectorStoreFileBatch:
    """All is checked first. If a slice is refused even so, as by the quota, the batch is cancelled."""
    files: Sequence[VectorStoreFileRequest] = request.get("files") or [
        {"file_id": file_id} for file_id in request.get("file_ids") or ()
    ]
    blank: VectorStoreFileBatch = {
        "id": FILE_BATCHES.new_id(),
        "object": "vector_store.files_batch",
        "created_at": int(clock.now()),
        "vector_store_id": store_id,
        "status": "in_progress",
        "file_counts": stores.no_files(),
    }

    def check(repo: Repository) -> None:
        store = stores.live_store(repo, store_id)
        if bool(request.get("file_ids")) == bool(request.get("files")):
            raise BadRequest("give either file_ids or files, with at least one file", param="file_ids")
        for file in files:
            stores.static_chunking(file.get("chunking_strategy", request.get("chunking_strategy")))
        ids = {repo.get(FILES, file["file_id"]).id for file in files}
        new = [each for each in ids if not repo.find(STORE_FILES, STORE_FILES.prefix + each, store_id)]
        stores.check_room(store, len(new))

    def add(start: int, repo: Repository) -> VectorStoreFileBatch:
        if start == 0:
            repo.add(FILE_BATCHES, blank["id"], blank, parent=store_id)
        for file in files[start : start + SLICE]:
            stores.attach(
                repo,
                key_id,
                store_id,
                file["file_id"],
                attributes=file.get("attributes", request.get("attributes")),
                chunking=file.get("chunking_strategy", request.get("chunking_strategy")),
                batch_id=blank["id"],
            )
        return find(repo, store_id, blank["id"]).data

    await storage.scan(check)
    batch = await storage.write(partial(add, 0))
    try:
        for start in range(SLICE, len(files), SLICE):
            batch = await storage.write(partial(add, start))
    except (BadRequest, NotFound):
        await cancel(storage, store_id, batch["id"])
        raise
    return batch


def find(repo: Repository, store_id: str, batch_id: str) -> Stored[VectorStoreFileBatch]:
    return repo.get(FILE_BATCHES, batch_id, repo.get(VECTOR_STORES, store_id).id)


async def cancel(storage: Storage, store_id: str, batch_id: str) -> VectorStoreFileBatch:
    """Files that are already indexed stay. A batch that has ended is left as it is."""
    cursor: str | None = None

    def cancel_some(repo: Repository) -> tuple[VectorStoreFileBatch, str | None]:
        batch = find(repo, store_id, batch_id)
        if batch.data["status"] == "in_progress":
            batch.data["status"] = "cancelled"
            repo.save(batch)
        members = list(islice(repo.each(STORE_FILES, store_id, tag="in_progress", after=cursor), SLICE))
        for member in members:
            if member.private["batch"] == batch_id:
                stores.abandon(repo, member, "cancelled")
        return find(repo, store_id, batch_id).data, members[-1].id if members else None

    while True:
        batch, cursor = await storage.write(cancel_some)
        if cursor is None or not batch["file_counts"]["in_progress"]:
            return batch
