"""The jobs that put a file's chunks into a vector store's index, and take them out again."""

from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from itertools import islice
from typing import Any

from ....generated.models import UsedChunking
from ... import clock, extras
from ...dialects.embedding import DOCUMENT
from ...errors import (
    BadRequest,
    ContextOverflow,
    ModelNotAllowed,
    NotFound,
    OutOfCredit,
    RateLimited,
    Unauthorized,
    UpstreamAuthFailed,
)
from ...models.catalog import Model
from ...store.objects import Stored
from ...store.vectors import index as vectors
from ...tasks.embeddings import embed
from ..files import open_file
from ..jobs import Job, Postpone, Runner
from ..objects import Repository, Storage
from .chunking import Chunk, chunks
from .documents import Unreadable, read_document
from .passages import check_dimensions, model_of, passage, terms_of
from .private import IndexingJob, StoredStoreFile
from .structure import Structure
from .vector_stores import DISCARDS, STORE_FILES, VECTOR_STORES, abandon, asked_chunking, changing

BLOCK_CHUNKS = 64
BLOCK_TOKENS = 16_384
SHRINK = 0.7  # of the window at first, since the model's tokens may be smaller than the ones counted here
LEAST_CHUNK = 8


async def text_of(storage: Storage, member: StoredStoreFile) -> str:
    """The text that was read from a store's file."""
    if member.blob is None:
        raise BadRequest(f"no text has been read from {member.data['id']}, which is {member.data['status']}")
    try:
        file = await storage.deployment.blobs.open(member.blob)
    except FileNotFoundError:
        await storage.deployment.replicas.check_shared()
        raise NotFound(f"vector store {member.parent} has no file {member.data['id']!r}") from None
    with file:
        return await storage.scope.share.run(lambda: file.read().decode())


async def _index(job: IndexingJob) -> None:
    member = await job.read(job.subject)
    try:
        extras.refuse_without("documents", "vector stores")
        text = await (text_of(job, member) if member.blob else _extract(job, member))
        await _embed_rest(job, member, text)
    except Unreadable as unreadable:
        await job.write(partial(_fail, job, unreadable.code, unreadable.reason))
    except (
        BadRequest,
        ModelNotAllowed,
        NotFound,
        OutOfCredit,
        RateLimited,
        Unauthorized,
        UpstreamAuthFailed,
    ) as refusal:
        if pause := Postpone.after(refusal):
            raise pause from None
        await job.write(partial(_fail, job, "server_error", refusal.message))


def _fail(job: IndexingJob, code: Any, message: str, repo: Repository) -> None:
    abandon(repo, job.subject(repo), "failed", {"code": code, "message": message})


def _mark_failed(repo: Repository, member: StoredStoreFile) -> None:
    message = "the embedding model or the gateway kept failing; add the file again later"
    abandon(repo, member, "failed", {"code": "server_error", "message": message})


async def _extract(job: IndexingJob, member: StoredStoreFile) -> str:
    """Keeps the text, so that a run that takes over goes on in the very same one."""

    def keep(repo: Repository) -> None:
        current = job.subject(repo)
        with changing(repo, current):
            current.blob, current.blob_size = blob, len(encoded)
            if document.unread:
                current.data["last_error"] = {"code": "invalid_file", "message": document.unread}
        repo.check_quota()

    upload, file = await open_file(job, member.data["id"])
    with file:
        document = await read_document(job.scope.share, file, upload.data["filename"])
    encoded = document.text.encode()
    async with job.new_blob(BytesIO(encoded)) as blob:
        await job.write(keep)
    return document.text


async def _embed_rest(job: IndexingJob, member: StoredStoreFile, text: str) -> None:
    store = await job.read(lambda repo: repo.get(VECTOR_STORES, member.parent))
    model = await model_of(job.deployment, await job.key(), store)
    count = await model.preferred.counter.text_counter()
    asked = asked_chunking(member)["static"]
    size = asked["max_chunk_size_tokens"]
    if window := (await model.preferred.checked_window()).size:
        size = min(size, max(int(window * SHRINK), LEAST_CHUNK))
    key = await job.key()
    # A quarter of a minute's tokens, so that a block always fits the key's and the team's limits.
    budget = min([BLOCK_TOKENS, *(tpm // 4 for tpm in (key.tpm, key.team.tpm) if tpm)])
    start, end = member.private.get("resume", 0), len(text.rstrip())
    structure = await job.scope.share.run(partial(Structure, text))
    while start < end:
        overlap = asked["chunk_overlap_tokens"] * size // asked["max_chunk_size_tokens"]
        block = await job.scope.share.run(
            partial(_take, chunks(text, structure, start, size, overlap, count), budget)
        )
        used: UsedChunking = {
            "type": "static",
            "static": {"max_chunk_size_tokens": size, "chunk_overlap_tokens": overlap},
        }
        try:
            await _record(job, model, block, used, last=block[-1].resume >= end)
            start = block[-1].resume
        except ContextOverflow:
            size = int(max(chunk.tokens for chunk in block) * SHRINK)
            if size < LEAST_CHUNK:
                raise


def _take(source: Iterator[Chunk], budget: int) -> list[Chunk]:
    block: list[Chunk] = []
    for chunk in islice(source, BLOCK_CHUNKS):
        budget -= chunk.tokens
        if block and budget < 0:
            break
        block.append(chunk)
    return block


async def _record(
    job: IndexingJob, model: Model, block: Sequence[Chunk], used: UsedChunking, last: bool
) -> None:
    """The chunks, the place to go on from and the charge are one transaction."""
    store_id, texts = job.lease.parent, [chunk.text for chunk in block]
    term = terms_of(store_id)

    def weight(repo: Repository) -> int:
        dimensions: int = repo.get(VECTOR_STORES, store_id).private.get("dimensions", 0)
        return sum(len(text.encode()) + 4 * dimensions for text in texts)

    def save(repo: Repository) -> None:
        store, member = repo.get(VECTOR_STORES, store_id), job.subject(repo)
        store.private.setdefault("dimensions", len(passages[0].vector))
        check_dimensions(store, len(passages[0].vector))
        repo.save(store)
        vectors.add(repo.tx, member.private["document"], passages)
        added = weight(repo)
        with changing(repo, member):
            member.blob_size += added
            member.private["chunk_bytes"] = member.private.get("chunk_bytes", 0) + added
            if "asked_chunking" not in member.private:  # later chunks can only be smaller
                member.private["asked_chunking"] = asked_chunking(member)
                member.data["chunking_strategy"] = used
            member.private["resume"] = block[-1].resume
            member.data["status"] = "completed" if last else "in_progress"
        if last:
            repo.stop_job(member)

    await job.read(lambda repo: repo.check_quota(weight(repo)))
    async with job.charging("indexVectorStoreFile") as scope:
        embedded = await embed(scope, model, texts, purpose=DOCUMENT)
        passages = await job.scope.share.run(
            lambda: [passage(term, *pair) for pair in zip(texts, embedded.vectors, strict=True)]
        )
        await job.commit(scope.ticket, save)


async def _discard(job: Job[None]) -> None:
    while await job.write(lambda repo: vectors.remove_some(repo.tx, job.lease.object_id)):
        pass
    await job.write(lambda repo: repo.delete(job.subject(repo)))


def _try_later(repo: Repository, discard: Stored[None]) -> None:
    repo.start_job(discard, key_id=0, at=clock.now() + 60)


INDEXING_RUNNER = Runner(STORE_FILES, _index, _mark_failed, concurrency=2)
DISCARD_RUNNER = Runner(DISCARDS, _discard, _try_later, concurrency=1)
