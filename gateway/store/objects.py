"""The SQL of stored objects, and of the blobs that are waiting to be removed."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import orjson

from .transaction import Transaction

T = TypeVar("T")
_COLUMNS = "team_id, kind, parent, id, data, private, tag, blob, blob_size, size, expires_at"
_ONE = "team_id = ? and kind = ? and parent = ? and id = ?"


@dataclass(slots=True)
class Stored(Generic[T]):
    team_id: int
    kind: str
    parent: str  # empty for an object that stands alone
    id: str
    data: T  # what callers see
    private: dict[str, Any] = field(default_factory=dict)
    tag: str | None = None  # the one value that listings can filter by
    blob: str | None = None
    blob_size: int = 0  # bytes that it keeps elsewhere
    size: int = 0  # all that it counts against the quota, as last saved
    expires_at: float | None = None


def _stored(row: Any) -> Stored[Any]:
    return Stored(*row[:4], orjson.loads(row[4]), orjson.loads(row[5]), *row[6:])  # type: ignore[call-arg]


def save(tx: Transaction, stored: Stored[Any]) -> int:
    """Gives the bytes by which the object grew."""
    data, private = orjson.dumps(stored.data), orjson.dumps(stored.private)
    earlier, stored.size = stored.size, len(data) + len(private) + stored.blob_size
    tx.run(
        f"""insert into objects ({_COLUMNS}) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        on conflict (team_id, kind, parent, id) do update set data = excluded.data,
        private = excluded.private, tag = excluded.tag, blob = excluded.blob, blob_size = excluded.blob_size,
        size = excluded.size, expires_at = excluded.expires_at""",
        *(stored.team_id, stored.kind, stored.parent, stored.id, data.decode(), private.decode()),
        *(stored.tag, stored.blob, stored.blob_size, stored.size, stored.expires_at),
    )
    return stored.size - earlier


def find(tx: Transaction, team_id: int, kind: str, parent: str, object_id: str) -> Stored[Any] | None:
    row = tx.one(f"select {_COLUMNS} from objects where {_ONE}", team_id, kind, parent, object_id)
    return _stored(row) if row else None


def between(
    tx: Transaction,
    scope: tuple[int, str, str],
    tag: str | None,
    low: str | None,
    high: str | None,
    descending: bool,
    limit: int,
) -> list[Stored[Any]]:
    """A team's objects of one kind and parent, with ids strictly between the two, in order."""
    tests = {"tag = ?": tag, "id > ?": low, "id < ?": high}
    given = {test: value for test, value in tests.items() if value is not None}
    where = " and ".join(["team_id = ? and kind = ? and parent = ?", *given])
    order = "desc" if descending else "asc"
    statement = f"select {_COLUMNS} from objects where {where} order by id {order} limit ?"
    return [_stored(row) for row in tx.run(statement, *scope, *given.values(), limit)]


def children(tx: Transaction, parent: Stored[Any]) -> list[Stored[Any]]:
    rows = tx.run(
        f"select {_COLUMNS} from objects where parent = ? and team_id = ?", parent.id, parent.team_id
    )
    return [_stored(row) for row in rows]


def remove(tx: Transaction, stored: Stored[Any]) -> int:
    """Gives the bytes that were freed."""
    row = tx.one(
        f"delete from objects where {_ONE} returning size",
        stored.team_id,
        stored.kind,
        stored.parent,
        stored.id,
    )
    return row[0] if row else 0


def expired(tx: Transaction, now: float, limit: int) -> list[Stored[Any]]:
    rows = tx.run(f"select {_COLUMNS} from objects where expires_at <= ? limit ?", now, limit)
    return [_stored(row) for row in rows]


def doom_blob(tx: Transaction, name: str, at: float) -> None:
    tx.run(
        "insert into doomed_blobs values (?, ?) on conflict (name) do update set at = excluded.at", name, at
    )


def forget_doom(tx: Transaction, name: str) -> None:
    tx.run("delete from doomed_blobs where name = ?", name)


def doomed_blobs(tx: Transaction, now: float, limit: int) -> list[str]:
    return [row[0] for row in tx.run("select name from doomed_blobs where at <= ? limit ?", now, limit)]


def hasten_doom(tx: Transaction, name: str) -> None:
    tx.run("update doomed_blobs set at = 0 where name = ?", name)
