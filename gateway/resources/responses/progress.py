"""A background response's state and events, each change in one transaction."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from itertools import islice
from typing import TypedDict

from ....generated.models import Response, ResponsesFailure
from ...conversation import Json
from ...dialects.codec import DONE, sse
from ...dialects.responses.stream import as_sse
from ...errors import BadRequest, NotFound, Refusal
from ...store.objects import Stored
from .. import feeds
from ..objects import SLICE, Kind, Repository, Storage
from . import records
from .records import RESPONSES, StoredResponse

_OPENING = ("response.created", "response.queued")
_PROGRESS_ID = "progress"
_FRAME = re.compile(r'event: [^\n]+\ndata: \{"type":"[^"]+","sequence_number":(\d+)[^\n]+\n\n')


class Progress(TypedDict):
    """Exists only while its response is unfinished. It is small, because readers and the job poll it."""

    attempts: int
    events: int | None  # how many have been numbered; None if they are not kept


PROGRESS: Kind[Progress] = Kind("response's progress", "")


def find(repo: Repository, response_id: str) -> Stored[Progress] | None:
    return repo.find(PROGRESS, _PROGRESS_ID, response_id)


def queue(repo: Repository, stored: StoredResponse, key_id: int) -> None:
    progress = Progress(attempts=0, events=0 if stored.private["streams"] else None)
    repo.save(stored)
    repo.add(PROGRESS, _PROGRESS_ID, progress, parent=stored.id)
    publish(repo, stored.id, [{"type": name, "response": stored.data} for name in _OPENING])
    repo.start_job(stored, key_id)


def discard_some_events(repo: Repository, response_id: str) -> bool:
    """Deletes a slice of what an interrupted attempt published. True if more may be left."""
    opening = feeds.chunk_id(len(_OPENING) - 1)
    stale = list(islice(repo.each(feeds.EVENT_CHUNKS, response_id, after=opening), SLICE))
    if not find(repo, response_id):
        return False
    for chunk in stale:
        repo.delete(chunk)
    return len(stale) == SLICE


def begin_attempt(repo: Repository, response_id: str) -> int | None:
    """Gives its number, or None if the response has ended."""
    if not (progress := find(repo, response_id)):
        return None
    progress.data["attempts"] += 1
    repo.save(progress)
    stored = repo.get(RESPONSES, response_id)
    stored.data["status"] = "in_progress"
    repo.save(stored)
    publish(repo, response_id, [{"type": "response.in_progress", "response": stored.data}])
    return progress.data["attempts"]


def publish(repo: Repository, response_id: str, events: Sequence[Json]) -> None:
    """Numbers them on from the last. A chunk takes the number of its last event."""
    progress = find(repo, response_id)
    if not (progress and events) or (first := progress.data["events"]) is None:
        return
    numbered = [
        {"type": event["type"], "sequence_number": number} | event | {"sequence_number": number}
        for number, event in enumerate(events, first)
    ]
    feeds.add_chunk(repo, response_id, first + len(events) - 1, as_sse(numbered))
    progress.data["events"] = first + len(events)
    repo.save(progress)


def end(repo: Repository, stored: StoredResponse, events: Sequence[Json]) -> None:
    """Publishes its last events, and drops what only its job needed. The caller saves `stored`."""
    publish(repo, stored.id, events)
    if progress := find(repo, stored.id):
        repo.delete(progress)
    stored.private = {"input": stored.private["input"], "streams": stored.private["streams"]}


def fail(repo: Repository, stored: StoredResponse, error: ResponsesFailure) -> None:
    if find(repo, stored.id):
        stored.data["status"], stored.data["error"] = "failed", error
        end(repo, stored, [{"type": "response.failed", "response": stored.data}])
        repo.save(stored)


def cancel(repo: Repository, response_id: str) -> Response:
    """The job notices, closes the upstream, and charges for what it did."""
    stored = records.get(repo, response_id)
    status = stored.data["status"]
    if not stored.data["background"]:
        raise BadRequest("only a response that was created with `background: true` can be cancelled")
    if find(repo, response_id):
        stored.data["status"] = "cancelled"
        # The dialect has no event for a cancellation.
        end(repo, stored, [{"type": "response.incomplete", "response": stored.data}])
        repo.save(stored)
    elif status != "cancelled":
        raise BadRequest(f"the response cannot be cancelled: it is {status} already")
    return stored.data


async def follow(storage: Storage, response_id: str, starting_after: int = -1) -> AsyncGenerator[bytes]:
    """The events with higher numbers than `starting_after`, as they come."""
    after = feeds.chunk_id(starting_after) if starting_after >= 0 else ""
    reading = feeds.read_chunks(
        storage, response_id, response_id, lambda repo: find(repo, response_id), after
    )
    async with aclosing(reading):
        async for chunks in reading:
            text = "".join(chunk.data for chunk in chunks)
            while (frame := _FRAME.match(text)) and int(frame[1]) <= starting_after:
                text = text[frame.end() :]
            yield (frames := text.encode())
            if frames.endswith(DONE):
                return
    if await storage.read(lambda repo: repo.find(RESPONSES, response_id)):
        yield DONE  # the caller has had every event
    else:
        yield failure(NotFound("the response was deleted"))


def failure(refusal: Refusal) -> bytes:
    error = {"type": "server_error", "code": refusal.code, "message": refusal.message, "param": None}
    return sse({"type": "error", "error": error}, "error") + DONE
