"""PostgreSQL: one database, shared by any number of machines.

Writers take advisory locks, so that each team's writes run one after another as they do on SQLite.
Replicas wait for each other only when their commits have a team in common.

Nothing outlasts a transaction on the server: no prepared statement, setting or lock. So a pooler such as
PgBouncer may give each transaction another connection.
"""

import logging
import re
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..errors import SetupError
from . import backend
from .backend import Connection, Dialect, Query, Rows, row_type
from .migrations import pending

_EVERYTHING = int.from_bytes(b"tollway")  # the lock that writers of single scopes share
_MIGRATING = _EVERYTHING + 1
# A writer that has waited so long for its first locks lets them go, and starts again. That is sooner than the
# server looks for a deadlock, so the one write that may take locks out of order gets through.
_GIVE_WAY = "set local lock_timeout = 250"
MIGRATION_ATTEMPTS, MIGRATION_PAUSE = 120, 0.75
# A replica that freezes, or is cut off, must not keep the others waiting for its locks.
_FROZEN_AFTER_MS = 10_000
_LOCK_WAIT = "select date_part('epoch', clock_timestamp() - statement_timestamp()) as seconds"
_CONNECTION = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": _FROZEN_AFTER_MS,
    "application_name": "tollway",
}
log = logging.getLogger(__name__)


@lru_cache(1024)
def _placeholders(statement: str) -> bytes:
    return statement.replace("%", "%%").replace("?", "%s").encode()


@lru_cache(64)
def _around_values(statement: str) -> tuple[str, bytes, str]:
    """What stands before the part that takes one row's values, that part, and what follows it."""
    head, row, tail = re.split(r"((?<=in \()\?|(?<=values )\([?, ]+\))", statement)
    return head, _placeholders(row), tail


def _named_rows(cursor: psycopg.Cursor[Any]) -> Callable[[Sequence[Any]], Any]:
    # psycopg's own `namedtuple_row` fails on two columns of one name, as in a select of several locks.
    result = cursor.pgresult
    names = [result.fname(column) or b"" for column in range(result.nfields)] if result else []
    return partial(tuple.__new__, row_type(*map(bytes.decode, names)))


class _Connection:
    """A psycopg connection that takes `?` for each value."""

    def __init__(self, raw: psycopg.Connection[Any], lock_timeout: float) -> None:
        self._raw, self._lock_timeout = raw, lock_timeout
        self._closing = threading.Lock()  # or `interrupt` might hit a descriptor that has been reused
        self._binder = psycopg.ClientCursor(raw)
        self.deferred: list[str] = []
        self.lock_wait = 0.0

    def defer(self, statement: str, values: Sequence[Any] = (), /) -> None:
        """It is sent before the next statement; in the same round trip, if that has no values."""
        self.deferred.append(self._binder.mogrify(_placeholders(statement), values) if values else statement)

    def defer_many(self, statement: str, rows: Iterable[Sequence[Any]], /) -> None:
        """As one statement: its `values (?, ?)` or `in (?)` is written out for all the rows."""
        head, row, tail = _around_values(statement)
        self.deferred.append(head + ",".join([self._binder.mogrify(row, values) for values in rows]) + tail)

    def read_all(self, queries: Iterable[Query]) -> dict[Query, list[Any]]:
        """In one round trip, with all that is deferred, and one statement for all the queries of a kind."""
        found: dict[Query, list[Any]] = {query: [] for query in queries}
        kinds = defaultdict[str, list[tuple[object, ...]]](list)
        for statement, values in found:
            kinds[statement].append(values)
        earlier = len(self.deferred)
        for statement, rows in kinds.items():
            self.defer_many(statement, rows)
        if self.deferred:
            cursor = self._send_deferred()
            for place, (statement, rows) in enumerate(kinds.items(), earlier):
                for row in cursor.set_result(place).fetchall():
                    found[statement, row[: len(rows[0])]].append(row)
        return found

    def read_each(self, queries: Sequence[Query]) -> dict[Query, list[Any]]:
        for query in queries:
            self.defer(*query)
        cursor = self._send_deferred()
        return {query: cursor.set_result(at).fetchall() for at, query in enumerate(queries, -len(queries))}

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Rows:
        if not values:
            self.defer(statement)
            return self._send_deferred().set_result(-1)
        self.read_all(())
        return self._raw.execute(_placeholders(statement), values)

    def stream(self, statement: str, values: Sequence[Any]) -> Iterator[Any]:
        self.read_all(())
        return self._raw.cursor().stream(_placeholders(statement), values)

    def executemany(self, statement: str, rows: Any, /) -> None:
        self.read_all(())
        self._raw.cursor().executemany(_placeholders(statement), rows)

    def _send_deferred(self) -> psycopg.Cursor[Any]:
        statements, self.deferred = self.deferred, []
        script = ";".join(statements).encode()
        if _LOCK_WAIT not in statements:
            return self._raw.execute(script)
        began, waited = time.monotonic(), 0.0
        while True:
            try:
                cursor = self._raw.execute(script)
            except psycopg.errors.LockNotAvailable:
                if (waited := time.monotonic() - began) >= self._lock_timeout:
                    raise
                self._raw.execute("rollback")
            else:
                self.lock_wait = (
                    waited + cursor.set_result(statements.index(_LOCK_WAIT)).fetchall()[0].seconds
                )
                return cursor

    def roll_back(self) -> None:
        """Or a pooler would throw the server's connection away. It does not wait behind an unread stream."""
        if self._raw.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS:
            with suppress(psycopg.Error):
                self._raw.rollback()

    def close(self) -> None:
        with self._closing:
            self._raw.close()

    def interrupt(self) -> None:
        """Breaks the socket, since a frozen server would not answer a request to cancel either."""
        with (
            self._closing,
            suppress(OSError, psycopg.OperationalError),
            socket.socket(fileno=socket.dup(self._raw.fileno())) as duplicate,
        ):
            duplicate.shutdown(socket.SHUT_RDWR)


def _applied(connection: Connection) -> list[str]:
    # Not `to_regclass`, whose cache may not show a table that was made while this waited for its turn.
    tables = (
        "select 1 from pg_tables where tablename = 'migrations' and schemaname = any(current_schemas(false))"
    )
    exists = connection.execute(tables).fetchall()
    return [row.name for row in connection.execute("select name from migrations")] if exists else []


def _locking(scopes: Collection[int] | None) -> str:
    if scopes is None:
        return f"select pg_advisory_xact_lock({_EVERYTHING})"
    # Always in the same order, so that two writers seldom have to give way.
    locks = "".join(f", pg_advisory_xact_lock({scope:d})" for scope in sorted(scopes))
    return f"select pg_advisory_xact_lock_shared({_EVERYTHING}){locks}"


class Postgres:
    """The backend for a PostgreSQL server."""

    dialect: Dialect = "postgres"

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _CONNECTION | conninfo_to_dict(url)
        except psycopg.Error:
            raise SetupError("the database URL must be like postgresql://USER:PASSWORD@HOST/NAME") from None
        self.name = f"postgresql://{self._settings.get('host', '')}/{self._settings.get('dbname', '')}"
        self._lock_timeout = backend.LOCK_TIMEOUT

    def is_outage(self, error: BaseException) -> bool:
        broken = (psycopg.OperationalError, psycopg.InterfaceError, psycopg.InternalError)
        return isinstance(error, (*broken, psycopg.errors.InsufficientPrivilege))

    def connect(self) -> Connection:
        raw = psycopg.connect(
            autocommit=True, prepare_threshold=None, row_factory=_named_rows, **self._settings
        )
        return _Connection(raw, self._lock_timeout)

    def migrate(self, *, may_upgrade: bool) -> list[str]:
        with closing(self.connect()) as connection:
            applied = _applied(connection)
            if not pending(self.name, applied, connection):
                return applied
            for attempt in range(MIGRATION_ATTEMPTS):
                try:
                    return self._apply_migrations(connection, may_upgrade)
                except psycopg.errors.LockNotAvailable:
                    connection.execute("rollback")
                if attempt == 2:
                    log.warning("the migration is waiting for a long transaction, such as a backup, to end")
                time.sleep(MIGRATION_PAUSE)
        raise SetupError(
            f"{self.name} is not migrated, since a long transaction, such as a backup, is in the way; "
            "nothing has changed, so try again when it has ended"
        )

    def _apply_migrations(self, connection: Connection, may_upgrade: bool) -> list[str]:
        """All or none. It gives way, since every request would queue behind its wait for a table."""
        connection.execute(
            f"begin isolation level read committed; select pg_advisory_xact_lock({_MIGRATING})"
        )
        applied = _applied(connection)
        if missing := pending(self.name, applied, connection):
            if applied and not may_upgrade:
                raise SetupError(
                    f"{self.name} has the schema of an older Tollway, and is left as it is; use the release "
                    "that serves it, or upgrade it with `tollway store migrate`"
                )
            connection.execute(f"{_GIVE_WAY}; {_locking(None)}")
            connection.execute("create table if not exists migrations (name text primary key)")
        for migration in missing:
            for statement in migration.statements_for(self.dialect):
                connection.execute(statement)
            connection.execute("insert into migrations values (?)", [migration.name])
        connection.execute("commit")
        return applied

    def begin_write(self, connection: Connection, scopes: Collection[int] | None) -> None:
        for statement in (
            "begin isolation level read committed",
            _GIVE_WAY,
            f"set local idle_in_transaction_session_timeout = {_FROZEN_AFTER_MS}",
            _locking(scopes),
            f"set local lock_timeout = {int(self._lock_timeout * 1000)}",
            _LOCK_WAIT,
        ):
            cast(_Connection, connection).defer(statement)

    def lock_more(self, connection: Connection, scopes: Collection[int] | None) -> bool:
        connection.execute(_locking(scopes))
        return True

    def read_ahead(self, connection: Connection, queries: Iterable[Query]) -> dict[Query, list[Any]]:
        return cast(_Connection, connection).read_all(queries)

    def read_each(self, connection: Connection, queries: Sequence[Query]) -> dict[Query, list[Any]]:
        return cast(_Connection, connection).read_each(queries)

    def lock_wait(self, connection: Connection) -> float:
        return cast(_Connection, connection).lock_wait

    def discard_deferred(self, connection: Connection) -> None:
        cast(_Connection, connection).deferred.clear()

    def begin_snapshot(self, connection: Connection) -> None:
        connection.execute("begin isolation level repeatable read read only")

    def end_snapshot(self, connection: Connection) -> None:
        cast(_Connection, connection).roll_back()

    def interrupt(self, connection: Connection) -> None:
        cast(_Connection, connection).interrupt()

    def check_room(self, connection: Connection, size: int, reserve_share: float = 1) -> None:
        """The server does not tell its free space."""
