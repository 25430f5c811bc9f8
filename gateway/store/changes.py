"""Waking those who wait for a write.

This worker's own writes wake them at once. A write to an object that has a job also leaves a note in the
store, and one query finds all the new notes of other workers, however many wait.
"""

import asyncio
import secrets
import time
from collections.abc import Collection, Iterable
from weakref import WeakSet, WeakValueDictionary

from .. import clock
from ..background import on_the_beat
from .database import Store
from .transaction import Transaction

# Seconds between queries: while another worker's stream is flowing to a reader here, and otherwise.
BUSY_POLL, QUIET_POLL = 0.02, 0.25
BUSY_FOR = 1
KEPT_FOR = 120
# A note's mark, and the least that a note can have which is not yet to be seen. No clock is trusted.
_MARK = {
    "sqlite": "(select coalesce(max(mark), 0) + 1 from job_changes)",
    "postgres": "pg_current_xact_id()::text::bigint",
}
_UNSEEN = _MARK | {"postgres": "pg_snapshot_xmin(pg_current_snapshot())::text::bigint"}


class Changes:
    """Futures by subject, such as an object's id. One is forgotten when nobody holds it."""

    def __init__(self) -> None:
        self._awaited: WeakValueDictionary[str, asyncio.Future[None]] = WeakValueDictionary()
        self._watched: WeakSet[asyncio.Future[None]] = WeakSet()
        self._id = secrets.token_hex(8)
        self._unseen_from = 0
        self._seen: set[tuple[str, str, int]] = set()
        self._busy_until = 0.0

    def next(self, subject: str) -> "asyncio.Future[None]":
        """Take it before reading the subject, or a change in between would be missed. Never cancel it."""
        return self._awaited.setdefault(subject, asyncio.Future())

    def next_anywhere(self, object_id: str) -> "asyncio.Future[None]":
        """Of an object that has a job. Another worker's write to it, or in that job, counts too."""
        self._watched.add(awaited := self.next(object_id))
        return awaited

    def announce(self, subjects: Iterable[str]) -> None:
        for subject in subjects:
            if (awaited := self._awaited.pop(subject, None)) is not None:
                awaited.set_result(None)

    def note(self, tx: Transaction, touched: Collection[str], stopped: Collection[str]) -> None:
        """Tells other workers of the touched objects that have jobs, and of those whose jobs are gone."""

        def add(source: str, *ids: str) -> None:
            statement = f"""insert into job_changes select column1, ?, {_MARK[tx.dialect]}, ?
                from ({source}) as changed where true
                on conflict (object_id, worker_id) do update set mark = excluded.mark, at = excluded.at"""
            tx.defer(statement, (self._id, clock.now(), *ids))

        for object_id in stopped:
            add("values (?)", object_id)
        if marks := ", ".join("?" * len(touched)):
            add(f"select distinct object_id as column1 from jobs where object_id in ({marks})", *touched)

    async def poll(self, store: Store) -> None:
        """Announces other workers' notes, and then rests."""
        if self._watched:
            statement = f"""select object_id, worker_id, mark, unseen
                from (select {_UNSEEN[store.backend.dialect]} as unseen) as horizon
                left join job_changes on mark >= ? and worker_id != ?"""
            rows = await store.poll((statement, (self._unseen_from, self._id)))
            notes = {row[:3] for row in rows if row.object_id}
            awaited = [object_id for object_id, _, _ in notes - self._seen if object_id in self._awaited]
            self._unseen_from, self._seen = rows[0].unseen, notes
            if awaited:
                self.announce(awaited)
                self._busy_until = time.monotonic() + BUSY_FOR
        await asyncio.sleep(on_the_beat(BUSY_POLL if time.monotonic() < self._busy_until else QUIET_POLL))


def forget_old(tx: Transaction, now: float) -> None:
    """The latest note stays, since SQLite's marks count on from it."""
    tx.sweep("delete", "job_changes", "at < ? and mark < (select max(mark) from job_changes)", now - KEPT_FOR)
