"""Group commit, and giving up on a database that has stopped answering."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

from ..errors import Refusal, first_line
from .backend import Backend, Query
from .connections import Connections, unavailable
from .ledger_batch import LedgerBatch
from .transaction import Transaction

MAX_WAITING_WRITES = 10_000
MAX_BATCH = 256
# A commit costs as much as several writes, and its thread fights a busy event loop for the GIL.
# So writes are handed over once the loop has had a turn with nothing to do, or after so many seconds.
MAX_GATHERING = 0.025
IDLE_TURN = 0.0001
# A batch that waits for another replica's lock can take in no more writes. So the time that the last ones
# waited there is spent here, between commits. Only a share is kept, so that it ends with the contention.
PAUSE_KEPT = 0.9
SHORTEST_PAUSE, LONGEST_PAUSE = 0.002, 0.05
# A stall is counted in checks and not by the clock, so that a busy event loop is not blamed on the database.
CHECK_EVERY = 0.5
CHECKS_UNTIL_UNREADY = 6
CHECKS_UNTIL_STALLED = 12  # longer than a wait for a lock
CHECKS_WHILE_FAILING = 2

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Write:
    """A queued write, and its result or error once the writer thread has run it."""

    scopes: Collection[int]
    work: Callable[[Transaction], Any]
    future: "asyncio.Future[Any]"
    reads: Sequence[Query] | None  # of a ledger update; None for any other write
    result: Any = None
    error: Exception | None = None


@dataclass(slots=True)
class _Batch:
    """The writes of one commit."""

    writes: list[_Write]
    is_committing: bool = False
    is_abandoned: bool = False  # its callers have been told that it failed


class Health:
    """Whether the database has failed since it last took a write."""

    has_failed = False

    def note_failure(self, cause: str) -> None:
        if not self.has_failed:
            log.error("the store cannot be written: %s", cause)
        self.has_failed = True


class Writer:
    """One thread that commits all queued writes with a single sync. The event loop watches its progress."""

    def __init__(self, backend: Backend, health: Health) -> None:
        self._backend = backend
        self._connections = Connections(backend)
        self._pending: list[_Write] = []  # not yet handed to the thread
        self._queue: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._batch: _Batch | None = None
        self._deciding = threading.Lock()  # a batch is abandoned either before its commit starts, or after
        self._pause = self._resume_at = 0.0
        self._steps = 0
        self._idle_checks = 0
        self._watching: asyncio.AbstractEventLoop | None = None
        self._health = health

    @property
    def is_slow(self) -> bool:
        """Whether the present commit is taking far too long."""
        return self._idle_checks >= CHECKS_UNTIL_UNREADY

    def enqueue(
        self, scopes: Collection[int], work: Callable[[Transaction], T], reads: Sequence[Query] | None
    ) -> "asyncio.Future[T]":
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        if self._queue.qsize() + len(self._pending) >= MAX_WAITING_WRITES:
            future.set_exception(unavailable())
            return future
        if not self._pending:
            now = time.monotonic()
            loop.call_soon(self._gather, loop, now + MAX_GATHERING, now)
        if self._watching is not loop:
            self._watching = loop
            loop.call_later(CHECK_EVERY, self._check_progress, loop, self._steps)
        self._pending.append(_Write(scopes, work, future, reads))
        return future

    def close(self) -> None:
        self._flush()
        if self._thread:
            self._queue.put(None)
            steps = None
            while self._thread.is_alive() and steps != self._steps:
                steps = self._steps
                self._thread.join(CHECK_EVERY * CHECKS_UNTIL_STALLED)
            if self._thread.is_alive():
                return  # stalled; it is a daemon
        self._connections.close()

    def _gather(self, loop: asyncio.AbstractEventLoop, until: float, last_turn: float) -> None:
        if last_turn + IDLE_TURN < (now := time.monotonic()) < until:
            loop.call_soon(self._gather, loop, until, now)
        else:
            self._flush()

    def _flush(self) -> None:
        if self._pending and self._thread is None:
            self._thread = threading.Thread(target=self._run, name="tollway-store", daemon=True)
            self._thread.start()
        for write in self._pending:
            self._queue.put(write)
        self._pending.clear()

    def _check_progress(self, loop: asyncio.AbstractEventLoop, earlier_steps: int) -> None:
        batch = self._batch
        self._idle_checks = self._idle_checks + 1 if batch and self._steps == earlier_steps else 0
        if batch and self._idle_checks >= (
            CHECKS_WHILE_FAILING if self._health.has_failed else CHECKS_UNTIL_STALLED
        ):
            self._abandon(batch)
            if self._idle_checks % CHECKS_UNTIL_STALLED == 0:
                self._connections.interrupt()  # a new connection may reach a server that has taken over
        loop.call_later(CHECK_EVERY, self._check_progress, loop, self._steps)

    def _abandon(self, batch: _Batch) -> None:
        """Fails the batch and all that waits behind it. Only a commit under way can still take effect."""
        with self._deciding:
            if self._batch is not batch:
                return
            batch.is_abandoned = True
        self._health.note_failure("it does not answer")
        for write in batch.writes:
            _fail(write, perhaps_written=batch.is_committing)
        with suppress(queue.Empty):
            while waiting := self._queue.get_nowait():
                _fail(waiting, perhaps_written=False)
            self._queue.put(None)

    def _run(self) -> None:
        while True:
            taken = [self._queue.get()]
            if (left := self._resume_at - time.monotonic()) > SHORTEST_PAUSE:
                time.sleep(left)
            # While the store is failing, each batch costs a wait, so the whole queue shares one.
            with suppress(queue.Empty):
                while len(taken) < MAX_BATCH or self._health.has_failed:
                    taken.append(self._queue.get_nowait())
            if writes := [write for write in taken if write]:
                self._steps += 1
                self._batch = batch = _Batch(writes)
                self._commit(batch)
                self._resume_at = time.monotonic() + self._pause
                with self._deciding:
                    self._batch, self._idle_checks = None, 0
                if not batch.is_abandoned:
                    writes[0].future.get_loop().call_soon_threadsafe(_deliver, writes)
            if len(writes) < len(taken):
                return

    def _commit(self, batch: _Batch) -> None:
        scopes = {scope for write in batch.writes for scope in write.scopes}
        groups = [list(group) for _, group in groupby(batch.writes, lambda write: write.reads is None)]

        def begin(tx: Transaction) -> tuple[Transaction, dict[Query, list[Any]]]:
            self._backend.begin_write(tx.connection, scopes)
            return tx, self._open_group(tx, groups[0])

        try:
            tx, rows = self._connections.use(begin)
            self._pause = min(
                LONGEST_PAUSE, PAUSE_KEPT * (self._pause + self._backend.lock_wait(tx.connection))
            )
            self._steps += 1
            for writes in groups:
                if batch.is_abandoned:
                    break
                if writes is not groups[0]:
                    rows = self._open_group(tx, writes)
                # The last ledger updates travel with the commit, so their locks are held for one round trip.
                end = (
                    partial(self._end, tx, batch) if writes is groups[-1] else partial(tx.run, "release work")
                )
                if writes[0].reads is None or not self._attempt_together(LedgerBatch(tx, rows), writes, end):
                    for write in writes:
                        self._attempt(tx, write)
                elif writes is groups[-1]:
                    return
            self._end(tx, batch)
        except Exception as error:
            self._health.note_failure(first_line(error.__cause__ or error))
            self._connections.drop()
            for write in batch.writes:
                write.error = write.error or unavailable(perhaps_written=batch.is_committing)

    def _open_group(self, tx: Transaction, writes: list[_Write]) -> dict[Query, list[Any]]:
        if writes[0].reads is not None:
            tx.defer("savepoint work", ())
        return self._backend.read_ahead(
            tx.connection, (query for each in writes for query in each.reads or ())
        )

    def _end(self, tx: Transaction, batch: _Batch) -> None:
        with self._deciding:
            batch.is_committing = not batch.is_abandoned
        tx.run("commit" if batch.is_committing else "rollback")
        self._health.has_failed = False

    def _attempt_together(self, tx: LedgerBatch, writes: list[_Write], end: Callable[[], object]) -> bool:
        """Runs them as one batch. If one fails, rolls all back and gives False, to have each run alone."""
        try:
            for write in writes:
                self._steps += 1
                try:
                    write.result = write.work(tx)
                except Refusal as refusal:
                    write.error = refusal
            tx.flush()
            end()
        except Exception as error:
            if self._backend.is_outage(error):
                raise
            self._backend.discard_deferred(tx.connection)
            tx.connection.execute("rollback to work")  # `run` would first send the batch's rows
            tx.defer("release work", ())
            return False
        return True

    def _attempt(self, tx: Transaction, write: _Write) -> None:
        self._steps += 1
        tx.run("savepoint work")
        try:
            write.result, write.error = write.work(tx), None
        except Exception as error:
            if self._backend.is_outage(error):
                raise
            write.error = error
            tx.run("rollback to work")
        tx.defer("release work", ())


def _fail(write: _Write, *, perhaps_written: bool) -> None:
    if not write.future.done():
        write.future.set_exception(unavailable(perhaps_written=perhaps_written))


def _deliver(writes: list[_Write]) -> None:
    for write in writes:
        if write.future.cancelled():
            continue
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)
