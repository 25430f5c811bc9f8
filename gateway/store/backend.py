"""What differs between SQLite and PostgreSQL, as interfaces."""

from collections import namedtuple
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, Protocol

LOCK_TIMEOUT = 5

Dialect = Literal["sqlite", "postgres"]
Query = tuple[str, tuple[object, ...]]  # a statement and its values


@lru_cache(256)
def row_type(*columns: str) -> Any:
    """A named tuple for a result's rows. A column that is an expression needs `as` to have a name."""
    return namedtuple("Row", columns, rename=True)


class Rows(Protocol):
    """A statement's result. Each row is a named tuple."""

    @property
    def rowcount(self) -> int: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    """In autocommit mode, with `?` for each value."""

    def execute(self, statement: str, values: Sequence[Any] = ..., /) -> Rows: ...
    def executemany(self, statement: str, rows: Any, /) -> object: ...
    def close(self) -> None: ...


class Backend(Protocol):
    """One kind of database: how to connect to it, migrate it and lock it."""

    dialect: Dialect
    name: str  # for messages; never holds a password

    def is_outage(self, error: BaseException) -> bool:
        """Whether the database itself failed, as opposed to one statement being wrong."""

    def connect(self) -> Connection: ...

    def migrate(self, *, may_upgrade: bool) -> list[str]:
        """Gives the migrations that the store had before. Safe when several processes start together.

        Without `may_upgrade`, it refuses to change a schema that other machines may be using.
        """

    def begin_write(self, connection: Connection, scopes: Collection[int] | None) -> None:
        """Shuts out every other writer of these scopes; or, given None, every other writer.

        It may be deferred, so `read_ahead` follows it.
        """

    def lock_more(self, connection: Connection, scopes: Collection[int] | None) -> bool:
        """Widens a write that has begun; only one at a time may. False if it had shut out all writers."""

    def read_ahead(self, connection: Connection, queries: Iterable[Query]) -> dict[Query, list[Any]]:
        """Sends what is deferred, and these queries with it. Where a round trip is free, it may read none.

        A query takes its values in one `in (?)` or `values (?, ?)`, and each of its rows begins with them.
        """

    def read_each(self, connection: Connection, queries: Sequence[Query]) -> dict[Query, list[Any]]:
        """Queries of any form, in one round trip."""

    def lock_wait(self, connection: Connection) -> float:
        """Seconds for which the last `begin_write` waited for other writers, if the database tells."""

    def discard_deferred(self, connection: Connection) -> None: ...

    def begin_snapshot(self, connection: Connection) -> None: ...

    def end_snapshot(self, connection: Connection) -> None:
        """Before the connection is closed. It never raises."""

    def interrupt(self, connection: Connection) -> None:
        """From another thread, has the statement that the connection is running fail."""

    def check_room(self, connection: Connection, size: int, reserve_share: float = 1) -> None:
        """Raises DiskFull if so many more bytes of rows would leave less than that share of the reserve."""
