"""A run's feed of events, which has one reader.

Events are written in the transaction that makes them true, so a stream misses and repeats none, even if
the run moves to another worker. The reader deletes what it has sent.
"""

from collections.abc import AsyncGenerator
from itertools import takewhile
from typing import TypedDict

from ...dialects.codec import sse
from ...errors import Refusal, Unavailable
from ..feeds import BATCH, EVENT_CHUNKS, add_chunk, read_chunks
from ..objects import Kind, Repository, Storage

END = b"event: done\ndata: [DONE]\n\n"
MAX_BACKLOG = 8 * 2**20  # bytes; a reader that falls further behind is dropped, and the run goes on


class Feed(TypedDict):
    """The state of one run's stream. Its events are its children."""

    parcels: int  # how many chunks of events have been written
    backlog: int  # bytes that have not been sent
    ended: bool


FEEDS: Kind[Feed] = Kind("stream", "feed_")


def open_feed(repo: Repository, run_id: str, until: float) -> str:
    """It expires at `until`, in case its reader dies."""
    feed: Feed = {"parcels": 0, "backlog": 0, "ended": False}
    return repo.add(FEEDS, FEEDS.new_id(), feed, parent=run_id, expires_at=until).id


def publish(repo: Repository, run_id: str, frames: bytes) -> bool:
    """False if nobody is reading."""
    feed = next((each for each in repo.each(FEEDS, run_id) if not each.data["ended"]), None)
    if feed is None:
        return False
    if feed.data["backlog"] > MAX_BACKLOG:
        repo.delete(feed)
        return False
    chunk = add_chunk(repo, feed.id, feed.data["parcels"], frames)
    feed.data["parcels"] += 1
    feed.data["backlog"] += chunk.size
    feed.data["ended"] = frames.endswith(END)
    repo.save(feed)
    return True


async def follow(storage: Storage, run_id: str, feed_id: str) -> AsyncGenerator[bytes]:
    cursor, sent, sent_bytes = "", 0, 0

    def delete(repo: Repository) -> None:
        if feed := repo.find(FEEDS, feed_id, run_id):
            repo.delete(feed)

    def delete_sent(repo: Repository) -> None:
        if feed := repo.find(FEEDS, feed_id, run_id):
            for chunk in takewhile(lambda each: each.id <= cursor, repo.each(EVENT_CHUNKS, feed_id)):
                feed.data["backlog"] -= chunk.size
                repo.delete(chunk)
            repo.save(feed)

    try:
        async for chunks in read_chunks(
            storage, run_id, feed_id, lambda repo: repo.find(FEEDS, feed_id, run_id)
        ):
            frames = "".join(chunk.data for chunk in chunks).encode()
            yield frames
            if frames.endswith(END):
                return
            cursor = chunks[-1].id
            sent, sent_bytes = sent + len(chunks), sent_bytes + len(frames)
            if sent >= BATCH or sent_bytes > MAX_BACKLOG // 8:
                await storage.write(delete_sent)
                sent = sent_bytes = 0
        raise Unavailable("the thread was deleted, or the stream was read too slowly", code="stream_dropped")
    finally:
        storage.deployment.ledger.background.start("closing a feed", storage.write(delete))


def failure(refusal: Refusal) -> bytes:
    return (
        sse({"error": {"message": refusal.message, "type": "server_error", "code": refusal.code}}, "error")
        + END
    )
