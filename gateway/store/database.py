"""The database behind a narrow interface: functions of a Transaction, run as durable writes or as reads."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..errors import Refusal, SetupError, StoreUnavailable
from .backend import Backend
from .sqlite import SQLite
from .transaction import Transaction

MAX_WAITING_WRITES = 10_000
MAX_BATCH = 256
READERS = 4

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Write:
    scope: int | None
    work: Callable[[Transaction], Any]
    future: "asyncio.Future[Any]"
    result: Any = None
    error: Exception | None = None


def _unavailable(*, perhaps_written: bool = False) -> StoreUnavailable:
    refusal = StoreUnavailable("the gateway cannot reach its store; try again shortly", retry_after=5)
    refusal.perhaps_written = perhaps_written
    return refusal


def _backend_for(location: Path | str) -> Backend:
    if isinstance(location, Path):
        return SQLite(location)
    if location.startswith("sqlite:///"):
        return SQLite(Path(location.removeprefix("sqlite:///")))
    if not location.startswith(("postgresql://", "postgres://")):
        raise SetupError("the database URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH")
    try:
        from .postgres import Postgres
    except ImportError:
        raise SetupError('PostgreSQL needs the extra `postgres`: pip install ".[postgres]"') from None
    return Postgres(location)


class Store:
    """Writes queue up for one thread, which commits all that are waiting with a single sync to disk."""

    def __init__(self, location: Path | str) -> None:
        self.location = location
        self.backend = _backend_for(location)
        with self._one_line_on_failure():
            self.backend.migrate()
        self._connections: dict[int, Transaction] = {}  # by thread
        self._readers = ThreadPoolExecutor(READERS, "tollway-read")
        self._queue: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self.failing = False

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Transaction]:
        """For commands and threads, on a connection of its own. A read sees one moment, and blocks nobody."""
        with self._one_line_on_failure(), closing(self.backend.connect()) as connection:
            if write:
                self.backend.begin_write(connection, None)
            else:
                self.backend.begin_snapshot(connection)
            yield Transaction(connection, self.backend.dialect)
            connection.execute("commit")

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For look-ups by index. SQLite's take less time than a hop to a thread would."""
        if self.backend.dialect == "sqlite":
            return self._with_connection(lambda tx: work(tx, *args, **kwargs))
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            self._readers, self._with_connection, lambda tx: work(tx, *args, **kwargs)
        )

    async def scan(self, work: Callable[[Transaction], T]) -> T:
        """For a read that takes time: in a thread, and of one moment."""

        def run() -> T:
            with self.transaction(write=False) as tx:
                return work(tx)

        try:
            return await asyncio.to_thread(run)
        except SetupError as error:
            raise _unavailable() from error

    def write(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> "asyncio.Future[T]":
        """Queues the work at once. It runs even if the future is cancelled, and is undone if it raises."""
        return self.write_within(None, work, *args, **kwargs)

    def write_within(
        self,
        scope: int | None,
        work: Callable[Concatenate[Transaction, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> "asyncio.Future[T]":
        """A write to one scope's rows alone, such as a team's, which need not wait for other scopes."""
        future = asyncio.get_running_loop().create_future()
        if self._queue.qsize() >= MAX_WAITING_WRITES:
            future.set_exception(_unavailable())
            return future
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="tollway-store", daemon=True)
            self._thread.start()
        self._queue.put(_Write(scope, lambda tx: work(tx, *args, **kwargs), future))
        return future

    def close(self) -> None:
        if self._thread:
            self._queue.put(None)
            self._thread.join()
        self._readers.shutdown()
        for tx in self._connections.values():
            tx.connection.close()

    @contextmanager
    def _one_line_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (self.backend.is_outage(error) or (isinstance(error, OSError) and error.filename)):
                raise
            raise SetupError(f"cannot use the store {self.backend.name}: {_first_line(error)}") from None

    def _with_connection(self, work: Callable[[Transaction], T]) -> T:
        """Runs the work on this thread's connection, or on a new one if that has gone stale."""
        thread = threading.get_ident()
        while True:
            kept = self._connections.get(thread)
            try:
                if kept is None:
                    self._connections[thread] = Transaction(self.backend.connect(), self.backend.dialect)
                return work(self._connections[thread])
            except Exception as error:
                if not self.backend.is_outage(error):
                    raise
                self._drop_connection()
                if kept is None or self.backend.dialect == "sqlite":
                    raise _unavailable() from error

    def _drop_connection(self) -> None:
        if tx := self._connections.pop(threading.get_ident(), None):
            tx.connection.close()

    def _serve(self) -> None:
        while True:
            taken = [self._queue.get()]
            # While the store is failing, each batch costs a wait, so the whole queue shares one.
            while not self._queue.empty() and (len(taken) < MAX_BATCH or self.failing):
                taken.append(self._queue.get())
            if batch := [write for write in taken if write]:
                self._commit(batch)
                batch[0].future.get_loop().call_soon_threadsafe(_deliver, batch)
            if len(batch) < len(taken):
                return

    def _commit(self, batch: list[_Write]) -> None:
        scopes = {write.scope for write in batch if write.scope is not None}
        unscoped = any(write.scope is None for write in batch)

        def begin(tx: Transaction) -> Transaction:
            self.backend.begin_write(tx.connection, None if unscoped else scopes)
            return tx

        committing = False
        try:
            tx = self._with_connection(begin)
            for write in batch:
                self._attempt(tx, write)
            committing = True
            tx.run("commit")
            self.failing = False
        except Exception as error:
            if not self.failing:
                log.error("the store cannot be written: %s", _first_line(error.__cause__ or error))
            self.failing = True
            self._drop_connection()
            for write in batch:
                write.error = write.error or _unavailable(perhaps_written=committing)

    def _attempt(self, tx: Transaction, write: _Write) -> None:
        tx.run("savepoint work")
        try:
            write.result = write.work(tx)
        except Exception as error:
            if self.backend.is_outage(error):
                raise
            # A refusal needs no traceback, and this one would tie it, with its request, into a cycle.
            write.error = error.with_traceback(None) if isinstance(error, Refusal) else error
            tx.run("rollback to work")
        tx.run("release work")


def _first_line(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]


def _deliver(batch: list[_Write]) -> None:
    for write in batch:
        if write.future.cancelled():
            continue
        if write.error:
            write.future.set_exception(write.error)
        else:
            write.future.set_result(write.result)
