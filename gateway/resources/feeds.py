"""Carries a job's events, through the store, to whichever worker serves its stream."""

from collections.abc import AsyncGenerator, Callable
from itertools import islice

from ..store.objects import Stored
from .objects import Kind, Repository, Storage, children_of

LONGEST_SLEEP = (
    120  # seconds; a change wakes the reader, unless this worker was cut off until its note had gone
)
BATCH = 50  # chunks that are read at a time

EVENT_CHUNKS: Kind[str] = Kind("stream's events", "parcel_")


def chunk_id(number: int) -> str:
    return f"{EVENT_CHUNKS.prefix}{number:010}"


def add_chunk(repo: Repository, owner_id: str, number: int, frames: bytes) -> Stored[str]:
    """Numbers must rise, and may skip."""
    chunk = Stored(repo.team_id, EVENT_CHUNKS.name, owner_id, chunk_id(number), frames.decode())
    repo.save(chunk)
    return chunk


async def read_chunks(
    storage: Storage, job_id: str, owner_id: str, is_open: Callable[[Repository], object], after: str = ""
) -> AsyncGenerator[list[Stored[str]]]:
    """Gives the owner's chunks as the job adds them, until no more can come."""
    changes = storage.deployment.changes

    def unread(repo: Repository) -> list[Stored[str]] | None:
        may_grow = is_open(repo)  # asked first, or the last chunk could arrive between the two reads
        chunks = list(islice(repo.each(EVENT_CHUNKS, owner_id, after=after), BATCH))
        return chunks if chunks or may_grow else None

    while True:
        changed = changes.next(children_of(owner_id)), changes.next_anywhere(job_id)
        if (chunks := await storage.read(unread)) is None:
            return
        if chunks:
            yield chunks
            after = chunks[-1].id
        await storage.scope.caller.wait(LONGEST_SLEEP if len(chunks) < BATCH else 0, *changed)
