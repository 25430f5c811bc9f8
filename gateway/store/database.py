"""The database behind a narrow interface: functions of a Transaction, run as durable writes or as reads."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from .. import extras
from ..errors import SetupError, first_line
from ..limits import limiter
from ..limits.limiter import Share
from . import account_change
from .account_change import AccountChange
from .backend import Backend, Query
from .connections import Connections, unavailable
from .look_ups import LookUps
from .sqlite import SQLite
from .transaction import Transaction
from .writer import Health, Writer

READERS = 8
READ_TIMEOUT = 5

P = ParamSpec("P")
T = TypeVar("T")


def _backend_for(location: Path | str) -> Backend:
    if isinstance(location, Path):
        return SQLite(location)
    if location.startswith("sqlite:///"):
        return SQLite(Path(location.removeprefix("sqlite:///")))
    if not location.startswith(("postgresql://", "postgres://")):
        raise SetupError("the database URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH")
    extras.require({"postgres": "PostgreSQL"})
    from .postgres import Postgres

    return Postgres(location)


class _Read:
    """A read in another thread, which can be broken off."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._tx: Transaction | None = None
        self.is_abandoned = False

    def run(self, work: Callable[[Transaction], T], tx: Transaction) -> T:
        self._tx = tx
        try:
            if self.is_abandoned:
                raise unavailable()
            return work(tx)
        finally:
            self._tx = None

    def abandon(self) -> None:
        self.is_abandoned = True
        if tx := self._tx:
            self._backend.interrupt(tx.connection)


class Store:
    """The database. A read or write that it leaves unanswered raises StoreUnavailable within seconds."""

    def __init__(self, location: Path | str, *, is_served: bool = False, may_upgrade: bool = False) -> None:
        self.location, self._is_served = location, is_served
        self.backend = _backend_for(location)
        with self._outages_as_setup_errors():
            self.migrations_found = self.backend.migrate(may_upgrade=may_upgrade or is_served)
        self._connections = Connections(self.backend)
        self._readers = ThreadPoolExecutor(READERS, "tollway-read")
        # Not the event loop's own pool, which a frozen database would fill.
        self._scanners = ThreadPoolExecutor(2 * limiter.READS, "tollway-scan")
        self._found: dict[Query, list[Any]] = {}
        self._look_ups = LookUps(
            lambda queries: self.read(lambda tx: self.backend.read_ahead(tx.connection, queries))
        )
        self._polls = LookUps(
            lambda queries: self.read(lambda tx: self.backend.read_each(tx.connection, queries))
        )
        self._health = Health()
        self._writer = self._upkeep = self._accounts = Writer(self.backend, self._health)
        if self.backend.dialect != "sqlite":  # or teams would stay locked for the upkeep's round trips
            self._upkeep = Writer(self.backend, self._health)
            # A change may wait for a long import, which must not stop heartbeats or make the worker unready.
            self._accounts = Writer(self.backend, Health())

    @property
    def failing(self) -> bool:
        """Whether the last write failed, or the present one is taking far too long."""
        return self._health.has_failed or self._writer.is_slow or self._upkeep.is_slow

    @contextmanager
    def transaction(self, *, write: bool = True, alone: bool = False) -> Iterator[Transaction]:
        """For commands and threads, on a connection of its own. A read is a snapshot: it locks nothing.

        A write is an `AccountChange`; or, `alone`, it shuts out every other writer.
        """
        with self._outages_as_setup_errors(), closing(self.backend.connect()) as connection:
            tx = Transaction(connection, self.backend.dialect)
            if write:
                self.backend.begin_write(connection, None if alone else [account_change.SCOPE])
                self.backend.read_ahead(connection, ())
            else:
                self.backend.begin_snapshot(connection)
            yield AccountChange(tx, self.backend) if write and not alone else tx
            connection.execute("commit")

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For look-ups by index. SQLite's take less time than a hop to a thread would."""
        if self.backend.dialect == "sqlite":
            return self._connections.use(lambda tx: work(tx, *args, **kwargs))
        read = _Read(self.backend)

        def run() -> T:
            return self._connections.use(lambda tx: read.run(lambda tx: work(tx, *args, **kwargs), tx))

        return await self._in_thread(self._readers, run, read, may_be_slow=False)

    async def look_up(self, statement: str, *values: object) -> list[Any]:
        """The rows of a query that can be read ahead. Those who ask in one turn of the loop share a read."""
        query = statement, values
        if self.backend.dialect != "sqlite":
            return await self._look_ups.rows(query)
        if query not in self._found:
            if not self._found:
                asyncio.get_running_loop().call_soon(self._found.clear)
            self._found[query] = self._connections.use(lambda tx: tx.run(statement, *values).fetchall())
        return self._found[query]

    async def poll(self, query: Query) -> list[Any]:
        """The rows of a query that a worker repeats. Those that are asked on one beat share a read."""
        return await self._polls.rows(query)

    async def scan(self, share: Share, work: Callable[[Transaction], T]) -> T:
        """For a read that takes time: in one of its team's turns, in a thread, on one snapshot."""
        read = _Read(self.backend)

        def on_snapshot(tx: Transaction) -> T:
            self.backend.begin_snapshot(tx.connection)
            try:
                return work(tx)
            finally:
                self.backend.end_snapshot(tx.connection)

        def run() -> T:
            with self._outages_as_setup_errors(), closing(self.backend.connect()) as connection:
                return read.run(on_snapshot, Transaction(connection, self.backend.dialect))

        try:
            async with share.turn("read"):
                return await self._in_thread(self._scanners, run, read, may_be_slow=True)
        except SetupError as error:
            raise unavailable() from error

    def write(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> "asyncio.Future[T]":
        """Queues an `AccountChange`. It runs even if the future is cancelled, and is undone if it raises."""

        def change(tx: Transaction) -> T:
            return work(AccountChange(tx, self.backend), *args, **kwargs)

        return self._accounts.enqueue([account_change.SCOPE], change, None)

    def write_within(
        self,
        scope: int | tuple[int, ...],
        work: Callable[Concatenate[Transaction, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> "asyncio.Future[T]":
        """A write to the rows of one scope or a few, such as a team's, which need not wait for other scopes.

        A negative scope is no team's. Its writes keep no order with those of teams.
        """
        scopes = (scope,) if isinstance(scope, int) else scope
        writer = self._upkeep if scopes[0] < 0 else self._writer
        return writer.enqueue(scopes, lambda tx: work(tx, *args, **kwargs), None)

    def post(
        self, scopes: tuple[int, ...], work: Callable[[Transaction], T], reads: Sequence[Query] = ()
    ) -> "asyncio.Future[T]":
        """A hold or a settlement. It may be run twice, and must raise any refusal before it writes.

        `reads` are the rows that it will probably ask for.
        """
        return self._writer.enqueue(scopes, work, reads)

    def close(self) -> None:
        for writer in {self._writer, self._upkeep, self._accounts}:
            writer.close()
        self._connections.interrupt()
        for pool in (self._readers, self._scanners):
            pool.shutdown(cancel_futures=True)
        self._connections.close()
        if self._is_served and isinstance(self.backend, SQLite) and not self.failing:
            self.backend.empty_log()

    async def _in_thread(
        self, pool: ThreadPoolExecutor, run: Callable[[], T], read: _Read, *, may_be_slow: bool
    ) -> T:
        """A slow read is given up only while writes fail too. The watch outlives a cancelled caller."""
        loop = asyncio.get_running_loop()
        running = pool.submit(run)
        result = asyncio.wrap_future(running)

        def check() -> None:
            if running.done():
                return
            if may_be_slow and not self.failing:
                loop.call_later(1, check)
                return
            self._health.note_failure("it does not answer")
            read.abandon()
            result.cancel()

        timer = loop.call_later(READ_TIMEOUT, check)
        try:
            return await result
        except asyncio.CancelledError:
            if not read.is_abandoned or cast("asyncio.Task[T]", asyncio.current_task()).cancelling():
                raise
            raise unavailable() from None
        finally:
            if running.done():
                timer.cancel()

    @contextmanager
    def _outages_as_setup_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (self.backend.is_outage(error) or (isinstance(error, OSError) and error.filename)):
                raise
            raise SetupError(f"cannot use the store {self.backend.name}: {first_line(error)}") from None
