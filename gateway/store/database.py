"""SQLite behind a narrow interface: functions of a Transaction, run as durable writes or as reads."""

import asyncio
import logging
import queue
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from filelock import FileLock
from sqlite_utils import Database

from ..errors import SetupError, StoreUnavailable
from .migrations import migrations
from .transaction import Transaction

MAX_WAITING_WRITES = 10_000
MAX_BATCH = 256
LOCK_PATIENCE = 5

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Write:
    work: Callable[[], Any]
    future: "asyncio.Future[Any]"
    result: Any = None
    error: Exception | None = None


def _unavailable() -> StoreUnavailable:
    return StoreUnavailable("the gateway cannot reach its ledger, so nothing was charged", retry_after=5)


class Store:
    """Writes queue up for one thread, which commits all that are waiting with a single sync to disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._migrate()
            self._writing, self._reading = self._connect(), self._connect()
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"cannot open the store {path}: {getattr(error, 'strerror', error)}") from None
        self._writer, self._reader = Transaction(self._writing), Transaction(self._reading)
        self._queue: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._failing = False

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, LOCK_PATIENCE, isolation_level=None, check_same_thread=False)
        connection.execute("pragma synchronous = full")
        connection.execute("pragma secure_delete = on")  # what a caller deletes is overwritten
        return connection

    def _migrate(self) -> None:
        with FileLock(f"{self.path}.lock"), closing(self._connect()) as connection:
            connection.execute("pragma journal_mode = wal")
            database = Database(connection, execute_plugins=False)
            known = {step.name for step in migrations.pending(Database(memory=True, execute_plugins=False))}
            if any(step.name not in known for step in migrations.applied(database)):
                raise SetupError(f"{self.path} was written by a newer Tollway; upgrade to open it")
            migrations.apply(database)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Transaction]:
        """For commands, which have no event loop. A read sees one moment, and blocks nobody."""
        try:
            with closing(self._connect()) as connection:
                connection.execute("begin immediate" if write else "begin")
                yield Transaction(connection)
                connection.execute("commit")
        except sqlite3.Error as error:
            raise SetupError(f"cannot use the store {self.path}: {error}") from None

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For look-ups by index, which take less time than a hop to a thread would."""
        try:
            return work(self._reader, *args, **kwargs)
        except sqlite3.Error as error:
            raise _unavailable() from error

    def write(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> "asyncio.Future[T]":
        """Queues the work at once. It runs even if the future is cancelled, and is undone if it raises."""
        future = asyncio.get_running_loop().create_future()
        if self._queue.qsize() >= MAX_WAITING_WRITES:
            future.set_exception(_unavailable())
            return future
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="tollway-store", daemon=True)
            self._thread.start()
        self._queue.put(_Write(lambda: work(self._writer, *args, **kwargs), future))
        return future

    def close(self) -> None:
        if self._thread:
            self._queue.put(None)
            self._thread.join()
        self._writing.close()
        self._reading.close()

    def _serve(self) -> None:
        while True:
            taken = [self._queue.get()]
            # While the store is failing, each batch costs a wait, so the whole queue shares one.
            while not self._queue.empty() and (len(taken) < MAX_BATCH or self._failing):
                taken.append(self._queue.get())
            if batch := [write for write in taken if write]:
                self._commit(batch)
                batch[0].future.get_loop().call_soon_threadsafe(_deliver, batch)
            if len(batch) < len(taken):
                return

    def _commit(self, batch: list[_Write]) -> None:
        execute = self._writing.execute
        try:
            execute("begin immediate")
            for write in batch:
                execute("savepoint work")
                try:
                    write.result = write.work()
                except sqlite3.Error:
                    raise
                except Exception as error:
                    write.error = error
                    execute("rollback to work")
                execute("release work")
            execute("commit")
            self._failing = False
        except sqlite3.Error as error:
            if not self._failing:
                log.error("the store cannot be written: %s", error)
            self._failing = True
            with suppress(sqlite3.Error):
                self._writing.rollback()
            for write in batch:
                write.error = _unavailable()


def _deliver(batch: list[_Write]) -> None:
    for write in batch:
        if write.future.cancelled():
            continue
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)
