"""Vector stores, their files and their batches of files, as stored objects."""

from collections.abc import Iterator
from contextlib import contextmanager

from ....generated.models import (
    ChunkingStrategy,
    FileAttributes,
    IndexingStatus,
    StaticChunking,
    VectorStore,
    VectorStoreChange,
    VectorStoreFile,
    VectorStoreFileBatch,
    VectorStoreFileCounts,
    VectorStoreFileError,
    VectorStoreRequest,
)
from ....generated.operations import ListVectorStoreFilesParameters
from ... import clock, extras
from ...deployment import Deployment
from ...errors import BadRequest, ModelNotAllowed, NotFound
from ...store.objects import Stored
from ...store.rows import Key
from ..files import FILES
from ..objects import Kind, ObjectPage, Repository
from .private import StoredStoreFile, StoredVectorStore, StoreFilePrivate, VectorStorePrivate

MAX_FILES = 10_000
DAY = 86_400


def embedding_model(deployment: Deployment, key: Key) -> str:
    """The model that new stores use."""
    extras.refuse_without("documents", "vector stores")
    embedders = (model.id for model in deployment.models.configured(key, "embedding"))
    name = deployment.config.vector_stores.embedding_model or next(embedders, None)
    is_served = any(model.task == "embedding" for model in deployment.config.models.values())
    if is_served and name not in deployment.models.names(key):
        raise ModelNotAllowed("this key may not use the embedding model that vector stores need")
    if name is None:
        message = 'vector stores need a model with task = "embedding", and this deployment has none'
        raise BadRequest(message, code="no_embedding_model")
    return name


def create_store(repo: Repository, model: str, key_id: int, request: VectorStoreRequest) -> StoredVectorStore:
    """`model` comes from `embedding_model`. The key pays for indexing the files."""
    now = int(clock.now())
    data: VectorStore = {
        "id": repo.new_id(VECTOR_STORES),
        "object": "vector_store",
        "created_at": now,
        "name": request.get("name", ""),
        "status": "completed",
        "usage_bytes": 0,
        "file_counts": no_files(),
        "last_active_at": now,
        "metadata": request.get("metadata") or {},
        "expires_after": request.get("expires_after"),
        "expires_at": None,
    }
    if "description" in request:
        data["description"] = request["description"]
    repo.add(VECTOR_STORES, data["id"], data, private=VectorStorePrivate(model=model))
    touch(repo, data["id"])
    for file_id in request.get("file_ids", ()):
        attach(repo, key_id, data["id"], file_id, chunking=request.get("chunking_strategy"))
    return repo.get(VECTOR_STORES, data["id"])


def change_store(repo: Repository, store_id: str, change: VectorStoreChange) -> StoredVectorStore:
    store = live_store(repo, store_id)
    if "name" in change:
        store.data["name"] = change["name"] or ""
    if "metadata" in change:
        store.data["metadata"] = change["metadata"] or {}
    if "expires_after" in change:
        store.data["expires_after"] = change["expires_after"]
    repo.save(store)
    return touch(repo, store_id)


def live_store(repo: Repository, store_id: str) -> StoredVectorStore:
    store = repo.get(VECTOR_STORES, store_id)
    if store.data["status"] == "expired":
        raise BadRequest(f"vector store {store_id} has expired; make a new one", code="vector_store_expired")
    return store


def touch(repo: Repository, store_id: str) -> StoredVectorStore:
    """Notes that the store is in use, which postpones its expiry."""
    store, now = live_store(repo, store_id), int(clock.now())
    policy = store.data["expires_after"]
    store.data["last_active_at"] = now
    store.expires_at = store.data["expires_at"] = now + int(policy["days"]) * DAY if policy else None
    repo.save(store)
    return store


def attach(
    repo: Repository,
    key_id: int,
    store_id: str,
    file_id: str,
    *,
    attributes: FileAttributes | None = None,
    chunking: ChunkingStrategy | None = None,
    batch_id: str | None = None,
) -> StoredStoreFile:
    """Has the file indexed at the key's expense, unless the store already has it, cut the same way."""
    upload, strategy = repo.get(FILES, file_id), static_chunking(chunking)
    if member := repo.find(STORE_FILES, STORE_FILES.prefix + file_id, store_id):
        usable = member.data["status"] in ("in_progress", "completed")
        if usable and (chunking is None or asked_chunking(member) == strategy):
            touch(repo, store_id)
            with changing(repo, member):
                member.private["batch"] = batch_id or member.private["batch"]
                member.data["attributes"] = member.data["attributes"] if attributes is None else attributes
            return member
        repo.delete(member)
    check_room(touch(repo, store_id), 1)
    data: VectorStoreFile = {
        "id": file_id,
        "object": "vector_store.file",
        "created_at": int(clock.now()),
        "vector_store_id": store_id,
        "status": "in_progress",
        "last_error": None,
        "usage_bytes": 0,
        "attributes": attributes or {},
        "chunking_strategy": strategy,
    }
    private: StoreFilePrivate = {
        "filename": upload.data["filename"],
        "batch": batch_id,
        "document": DISCARDS.new_id(),
    }
    member = repo.add(
        STORE_FILES, STORE_FILES.prefix + file_id, data, parent=store_id, private=private, tag="in_progress"
    )
    repo.add(LINKS, LINKS.prefix + store_id, store_id, parent=file_id)
    _count(repo, member, 1)
    repo.start_job(member, key_id)
    return member


def asked_chunking(member: StoredStoreFile) -> StaticChunking:
    return member.private.get("asked_chunking") or member.data["chunking_strategy"]


def check_room(store: StoredVectorStore, more: int) -> None:
    if store.data["file_counts"]["total"] + more > MAX_FILES:
        raise BadRequest(f"a vector store holds at most {MAX_FILES} files", code="vector_store_full")


def store_file(repo: Repository, store_id: str, file_id: str) -> StoredStoreFile:
    repo.get(VECTOR_STORES, store_id)
    member = repo.find(STORE_FILES, STORE_FILES.prefix + file_id, store_id)
    if member is None:
        raise NotFound(f"vector store {store_id} has no file {file_id[:100]!r}")
    return member


def list_files(
    repo: Repository, store_id: str, query: ListVectorStoreFilesParameters, batch_id: str | None = None
) -> ObjectPage[VectorStoreFile]:
    repo.get(VECTOR_STORES, store_id)
    if batch_id is not None:
        repo.get(FILE_BATCHES, batch_id, store_id)
    query = query.copy()
    for cursor in ("after", "before"):
        if query.get(cursor):
            query[cursor] = STORE_FILES.prefix + query[cursor]
    page = repo.page(
        STORE_FILES,
        query,
        store_id,
        tag=query.get("filter"),
        where=lambda member: batch_id in (None, member.private["batch"]),
    )
    for end in ("first_id", "last_id"):
        if stored_id := page[end]:
            page[end] = stored_id.removeprefix(STORE_FILES.prefix)
    return page


@contextmanager
def changing(repo: Repository, member: StoredStoreFile) -> Iterator[None]:
    """Saves the changes to a store's file, and updates the counts of its store and its batch."""
    _count(repo, member, -1)
    yield
    member.tag, member.data["usage_bytes"] = member.data["status"], member.blob_size
    repo.save(member)
    _count(repo, member, 1)


def abandon(
    repo: Repository,
    member: StoredStoreFile,
    status: IndexingStatus,
    error: VectorStoreFileError | None = None,
) -> None:
    """Ends a file's indexing early, and drops the chunks that it has so far."""
    repo.stop_job(member)
    _discard_chunks(repo, member)
    with changing(repo, member):
        member.data["status"], member.data["last_error"] = status, error
        member.blob_size -= member.private.pop("chunk_bytes", 0)


def no_files() -> VectorStoreFileCounts:
    return {"in_progress": 0, "completed": 0, "failed": 0, "cancelled": 0, "total": 0}


def static_chunking(chunking: ChunkingStrategy | None) -> StaticChunking:
    size, overlap = 800, 400
    if chunking and chunking["type"] == "static":
        sizes = chunking["static"]
        size, overlap = int(sizes["max_chunk_size_tokens"]), int(sizes["chunk_overlap_tokens"])
    if overlap * 2 > size:
        message = f"chunk_overlap_tokens may be at most half of max_chunk_size_tokens, so {size // 2}"
        raise BadRequest(message, param="chunking_strategy.static.chunk_overlap_tokens")
    return {"type": "static", "static": {"max_chunk_size_tokens": size, "chunk_overlap_tokens": overlap}}


def _count(repo: Repository, member: StoredStoreFile, step: int) -> None:
    """Adds the file to its store's and its batch's counts, or with -1 takes it out of them."""

    def recount(counts: VectorStoreFileCounts) -> bool:
        counts[member.data["status"]] += step
        counts["total"] += step
        return counts["in_progress"] > 0

    store = repo.get(VECTOR_STORES, member.parent)
    busy = recount(store.data["file_counts"])
    if store.data["status"] != "expired":
        store.data["status"] = "in_progress" if busy else "completed"
    store.data["usage_bytes"] += step * member.data["usage_bytes"]
    repo.save(store)
    if (batch_id := member.private["batch"]) and (batch := repo.find(FILE_BATCHES, batch_id, store.id)):
        counts = batch.data["file_counts"]
        busy = recount(counts)
        if batch.data["status"] != "cancelled":
            all_failed = 0 < counts["failed"] == counts["total"]
            batch.data["status"] = "in_progress" if busy else "failed" if all_failed else "completed"
        repo.save(batch)


def _discard_chunks(repo: Repository, member: StoredStoreFile) -> None:
    """A job removes them bit by bit, since the ledger's writes would wait behind one large deletion."""
    if member.private.get("chunk_bytes"):
        discard = Stored(repo.team_id, DISCARDS.name, "", member.private["document"], None)
        repo.save(discard)
        repo.start_job(discard, key_id=0)


def _remove_from_store(repo: Repository, member: StoredStoreFile) -> None:
    _count(repo, member, -1)
    _discard_chunks(repo, member)
    link = repo.get(LINKS, LINKS.prefix + member.parent, member.data["id"])
    link.data = ""  # or it would delete this file in turn
    repo.delete(link)


def _follow_link(repo: Repository, link: Stored[str]) -> None:
    if link.data:
        repo.delete(store_file(repo, link.data, link.parent))


def _expire(repo: Repository, store: StoredVectorStore) -> None:
    is_empty = repo.delete_some_children(store)
    store = repo.get(VECTOR_STORES, store.id)
    store.data["status"] = "expired"
    store.expires_at = None if is_empty else clock.now()  # to be called again for the rest
    repo.save(store)


VECTOR_STORES: Kind[VectorStore, VectorStorePrivate] = Kind("vector store", "vs_", on_expiry=_expire)
FILE_BATCHES: Kind[VectorStoreFileBatch] = Kind("file batch", "vsfb_")
DISCARDS: Kind[None] = Kind("discarded document", "doc_")
# These two are named after another object. The prefix keeps that object's children from counting as theirs.
STORE_FILES: Kind[VectorStoreFile, StoreFilePrivate] = Kind(
    "vector store file", "of:", on_delete=_remove_from_store
)
# A child of an upload that names a store, so that deleting the upload takes it out of the store.
LINKS: Kind[str] = Kind("link to a vector store", "to:", on_delete=_follow_link)
