"""The SQL of stored objects, and of the blobs that are waiting to be removed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypedDict, cast

import orjson
from typing_extensions import TypeVar

from ..limits.json_text import loads
from .backend import Query
from .transaction import Transaction


class NoFields(TypedDict):
    """The private part of an object that has none."""


T = TypeVar("T")
Private = TypeVar("Private", default=NoFields)
_COLUMNS = "team_id, kind, parent, id, data, private, tag, blob, blob_size, size, expires_at"
_ONE = "team_id = ? and kind = ? and parent = ? and id = ?"
_AT_A_TIME = 100
PROBE_PREFIX = "replica-"  # of a blob's name; see replicas.py
BACKUP_PREFIX = "backup-"  # of a running backup's id among the workers
BACKUP_PRESUMED_DEAD = 20
BLOBS_SCOPE = -3  # no team's, so that the upkeep of blobs holds up no request
# Many rows are read without the text of the large ones, each of which is fetched when it is needed.
_SMALL = "case when size - blob_size < 65536 then {0} end as {0}"
_SMALL_COLUMNS = _COLUMNS.replace("data, private", f"{_SMALL.format('data')}, {_SMALL.format('private')}")


@dataclass(slots=True)
class Stored(Generic[T, Private]):
    """One row of `objects`: an object as the API shows it, and what the gateway keeps beside it."""

    team_id: int
    kind: str
    parent: str  # empty for an object that stands alone
    id: str
    data: T  # what callers see
    private: Private = field(default_factory=lambda: cast(Private, {}))
    tag: str | None = None  # the one value that listings can filter by
    blob: str | None = None
    blob_size: int = 0  # bytes that it keeps elsewhere
    size: int = 0  # all that it counts against the quota, as last saved
    expires_at: float | None = None


def _stored(row: Any) -> Stored[Any, Any]:
    return Stored(
        team_id=row.team_id,
        kind=row.kind,
        parent=row.parent,
        id=row.id,
        data=loads(row.data.encode()),
        private=loads(row.private.encode()),
        tag=row.tag,
        blob=row.blob,
        blob_size=row.blob_size,
        size=row.size,
        expires_at=row.expires_at,
    )


def save(tx: Transaction, stored: Stored[Any, Any], check_growth: Callable[[int], None] | None = None) -> int:
    """Gives the bytes by which the object grew. `check_growth` is told of those in its row beforehand."""
    data, private = orjson.dumps(stored.data), orjson.dumps(stored.private)
    if check_growth:
        check_growth(len(data) + len(private) - max(stored.size - stored.blob_size, 0))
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


def find(tx: Transaction, team_id: int, kind: str, parent: str, object_id: str) -> Stored[Any, Any] | None:
    columns = _SMALL_COLUMNS if tx.before_loading else _COLUMNS
    row = tx.one(f"select {columns} from objects where {_ONE}", team_id, kind, parent, object_id)
    return next(_loaded(tx, [row] if row else []), None)


def _loaded(tx: Transaction, rows: list[Any]) -> Iterator[Stored[Any, Any]]:
    for row in rows:
        if tx.before_loading:
            tx.before_loading(row.size - row.blob_size)
        whole = row if row.data else tx.one(f"select {_COLUMNS} from objects where {_ONE}", *row[:4])
        if whole:
            yield _stored(whole)


def find_all(tx: Transaction, team_id: int, kind: str, ids: Sequence[str]) -> list[Stored[Any, Any]]:
    statement = f"""select {_COLUMNS} from objects
        where team_id = ? and kind = ? and parent = '' and id in ({", ".join("?" * len(ids))})"""
    return list(map(_stored, tx.run(statement, team_id, kind, *ids))) if ids else []


def _whole(tx: Transaction, source: str, *values: object) -> list[Any]:
    """A history of any length in two statements, of which the first tells its size.

    `source` selects `{} as found`, which is a column of the objects that it reads.
    """
    if tx.before_loading:
        total = tx.one(f"select sum(found) from ({source.format('size - blob_size')}) as history", *values)
        tx.before_loading(int(total[0] or 0))
    return tx.run(source.format("data"), *values).fetchall()


def data_of_children(tx: Transaction, team_id: int, kind: str, parent: str) -> list[Any]:
    """Oldest first."""
    source = "select {} as found from objects where team_id = ? and kind = ? and parent = ? order by id"
    return [loads(row.found.encode()) for row in _whole(tx, source, team_id, kind, parent)]


def along_chain(
    tx: Transaction, team_id: int, kind: str, last: str, child_kind: str, child_id: str
) -> list[tuple[str, Any]]:
    """Follows each object's `previous`. Gives their ids, first to last, each with the data of its child."""
    previous = "json_extract(data, '$.previous')"
    if tx.dialect == "postgres":
        previous = """(data::json ->> 'previous') collate "C" """
    # Subqueries and not joins, so that each step is a look-up by key, whatever the planner believes.
    source = f"""with recursive chain (link, depth) as (
            select id, 0 from objects where {_ONE}
            union all
            select (select {previous} from objects
                where team_id = ? and kind = ? and parent = '' and id = link), depth + 1
            from chain where link is not null)
        select link,
            (select {{}} from objects where team_id = ? and kind = ? and parent = link and id = ?) as found
        from chain where link is not null order by depth desc"""
    rows = _whole(tx, source, team_id, kind, "", last, team_id, kind, team_id, child_kind, child_id)
    return [(row.link, row.found and loads(row.found.encode())) for row in rows]


def last_id(tx: Transaction, team_id: int, kind: str, parent: str) -> str | None:
    statement = (
        "select id from objects where team_id = ? and kind = ? and parent = ? order by id desc limit 1"
    )
    row = tx.one(statement, team_id, kind, parent)
    return row.id if row else None


def _rows_without_large_text(tx: Transaction, tests: dict[str, object], ending: str) -> list[Any]:
    """A test whose value is None is left out."""
    given = {test: value for test, value in tests.items() if value is not None}
    statement = f"select {_SMALL_COLUMNS} from objects where {' and '.join(given)} {ending}"
    return tx.run(statement, *given.values()).fetchall()


def in_order(
    tx: Transaction,
    team_id: int,
    kind: str,
    parent: str,
    tag: str | None,
    descending: bool,
    after: str | None,
) -> Iterator[Stored[Any, Any]]:
    scope: dict[str, object] = {
        "team_id = ?": team_id,
        "kind = ?": kind,
        "parent = ?": parent,
        "tag = ?": tag,
    }
    beyond, order = ("id < ?", "desc") if descending else ("id > ?", "asc")
    while True:
        rows = _rows_without_large_text(
            tx, scope | {beyond: after}, f"order by id {order} limit {_AT_A_TIME}"
        )
        yield from _loaded(tx, rows)
        if len(rows) < _AT_A_TIME:
            return
        after = rows[-1].id


def children(
    tx: Transaction, parent: Stored[Any, Any], kind: str | None, limit: int
) -> Iterator[Stored[Any, Any]]:
    tests = {"parent = ?": parent.id, "team_id = ?": parent.team_id, "kind = ?": kind}
    return _loaded(tx, _rows_without_large_text(tx, tests, f"limit {limit}"))


def any_of(tx: Transaction, team_id: int) -> Stored[Any, Any] | None:
    """One that stands alone, while there is any."""
    statement = f"select {_COLUMNS} from objects where team_id = ?"
    row = tx.one(f"{statement} and parent = '' limit 1", team_id) or tx.one(f"{statement} limit 1", team_id)
    return _stored(row) if row else None


def any_blob(tx: Transaction) -> str | None:
    row = tx.one("select blob from objects where blob is not null limit 1")
    return row.blob if row else None


def has_any(tx: Transaction, team_id: int) -> bool:
    return bool(tx.one("select 1 from objects where team_id = ? limit 1", team_id))


def remove(tx: Transaction, stored: Stored[Any, Any]) -> int:
    """Gives the bytes that were freed."""
    row = tx.one(
        f"delete from objects where {_ONE} returning size",
        stored.team_id,
        stored.kind,
        stored.parent,
        stored.id,
    )
    return row.size if row else 0


def expired(now: float) -> Query:
    """The keys of some objects that have expired."""
    return "select team_id, kind, parent, id from objects where expires_at <= ? limit ?", (now, _AT_A_TIME)


def schedule_blob_deletion(tx: Transaction, name: str, at: float) -> None:
    tx.run(
        "insert into doomed_blobs (name, at) values (?, ?) on conflict (name) do update set at = excluded.at",
        name,
        at,
    )


def cancel_blob_deletion(tx: Transaction, *names: str) -> None:
    for name in names:
        tx.run("delete from doomed_blobs where name = ?", name)


def blobs_to_delete(now: float) -> Query:
    return "select name from doomed_blobs where at <= ? limit ?", (now, _AT_A_TIME)


def expedite_blob_deletion(tx: Transaction, name: str) -> None:
    tx.run("update doomed_blobs set at = 0 where name = ?", name)


def is_backup_running(tx: Transaction, now: float) -> bool:
    statement = "select 1 from workers where id like ? and seen_at > ? limit 1"
    return bool(tx.one(statement, f"{BACKUP_PREFIX}%", now - BACKUP_PRESUMED_DEAD))


def end_backup(tx: Transaction, name: str) -> None:
    tx.run("delete from workers where id = ?", name)


def probes(tx: Transaction, now: float) -> set[str]:
    statement = "select name from doomed_blobs where name between ? and ? and at > ?"
    return {row.name for row in tx.run(statement, PROBE_PREFIX, f"{PROBE_PREFIX}~", now)}


def postpone_probe(tx: Transaction, name: str, now: float, until: float) -> bool:
    """False if it has lapsed."""
    return tx.run("update doomed_blobs set at = ? where name = ? and at > ?", until, name, now).rowcount > 0
