"""SQLite: one file, shared by the workers of one machine."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from filelock import FileLock

from ..errors import DiskFull
from . import backend, disk
from .backend import Connection, Dialect, Query, row_type
from .migrations import MIGRATIONS, Migration, pending

_LOG_SIZE = 8 * 2**20  # twice what it holds between checkpoints


@lru_cache(256)
def _row_type_of(description: tuple[tuple[Any, ...], ...]) -> Any:
    return row_type(*(name for name, *_ in description))


def _named_row(cursor: sqlite3.Cursor, values: tuple[Any, ...]) -> Any:
    return tuple.__new__(_row_type_of(cursor.description), values)


class _ExactSum:
    """An aggregate of whole numbers of any size, as text."""

    total = 0

    def step(self, number: str) -> None:
        self.total += int(number)

    def finalize(self) -> str:
        return str(self.total)


def _applied(connection: sqlite3.Connection) -> list[str]:
    if not connection.execute("pragma table_info(_sqlite_migrations)").fetchall():
        return []
    return [row.name for row in connection.execute("select name from _sqlite_migrations")]


def _apply_migrations(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database, Migrations  # it brings numpy, which most starts can do without

    migrations = Migrations("tollway")

    def register(migration: Migration) -> None:
        @migrations(name=migration.name)
        def apply(db: Database) -> None:
            for statement in migration.statements_for("sqlite"):
                db.execute(statement)

    for migration in MIGRATIONS:
        register(migration)
    migrations.apply(Database(connection, execute_plugins=False))


class SQLite:
    """The backend for a SQLite file."""

    dialect: Dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._timeout = backend.LOCK_TIMEOUT

    def is_outage(self, error: BaseException) -> bool:
        return type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, self._timeout, isolation_level=None, check_same_thread=False)
        connection.row_factory = _named_row
        connection.create_aggregate("exact_sum", 1, cast(Any, _ExactSum))
        connection.create_function("exact_negative", 1, lambda number: str(-int(number)))
        connection.execute("pragma synchronous = full")
        connection.execute("pragma secure_delete = on")  # what a caller deletes is overwritten
        connection.execute(f"pragma journal_size_limit = {_LOG_SIZE}")
        return connection

    def migrate(self, *, may_upgrade: bool) -> list[str]:
        self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(f"{self._path}.lock"), closing(self.connect()) as connection:
            connection.execute("pragma journal_mode = wal")
            applied = _applied(connection)
            if pending(self.name, applied, connection):
                _apply_migrations(connection)
            return applied

    def empty_log(self) -> None:
        """The write-ahead log keeps old pages, with what callers have deleted, until it is cut short."""
        with suppress(sqlite3.Error), closing(self.connect()) as connection:
            connection.execute("pragma wal_checkpoint(truncate)")

    def begin_write(self, connection: Connection, scopes: Collection[int] | None) -> None:
        connection.execute("begin immediate")

    def lock_more(self, connection: Connection, scopes: Collection[int] | None) -> bool:
        return False

    def read_ahead(self, connection: Connection, queries: Iterable[Query]) -> dict[Query, list[Any]]:
        return {}

    def read_each(self, connection: Connection, queries: Sequence[Query]) -> dict[Query, list[Any]]:
        return {query: connection.execute(*query).fetchall() for query in queries}

    def lock_wait(self, connection: Connection) -> float:
        return 0

    def discard_deferred(self, connection: Connection) -> None:
        """It defers nothing."""

    def begin_snapshot(self, connection: Connection) -> None:
        connection.execute("begin")

    def end_snapshot(self, connection: Connection) -> None:
        """Closing ends it."""

    def interrupt(self, connection: Connection) -> None:
        with suppress(sqlite3.ProgrammingError):  # closed meanwhile
            cast(sqlite3.Connection, connection).interrupt()

    def check_room(self, connection: Connection, size: int, reserve_share: float = 1) -> None:
        """Rows are written twice: to the log, and from there to the file, which reuses its free pages."""
        spare = disk.spare_bytes(self._path, reserve_share)
        unmoved = size + Path(f"{self._path.resolve()}-wal").stat().st_size
        if spare >= size + unmoved:
            return
        [(reusable,)] = connection.execute(
            "select freelist_count * page_size from pragma_freelist_count, pragma_page_size"
        )
        if spare < size + max(unmoved - reusable, 0):
            raise DiskFull
