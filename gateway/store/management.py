"""The SQL of sessions, of recorded top-ups, and of the lists that are read a page at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import orjson

from .rows import Key, Team
from .transaction import (
    SELECT_KEYS,
    TEAM_COLUMNS,
    Transaction,
    key_from,
    team_from,
)

SELECT_TOP_UPS = """select u.id, t.name as team, u.amount, u.at, u.kind, u.reference, u.key_id, u.author,
    u.note, u.inference_id from top_ups u join teams t on t.id = u.team_id"""
_LAST_ID = 2**63 - 1

Row = TypeVar("Row")
Holder = Literal["key_id", "user_id"]  # what a session stands for


@dataclass(slots=True)
class TopUp:
    """A change to a team's credit."""

    id: int
    team: str
    amount: int
    at: float
    kind: str  # top_up, adjustment, refund, allowance, payment, payment_refund or dispute
    reference: str | None
    key_id: int | None  # the operator's key that made it
    author: str | None
    note: str | None
    inference_id: str | None  # of the request that is refunded


class KeyName(NamedTuple):
    """What a report shows of a key."""

    id: int
    hint: str
    name: str | None


@dataclass(slots=True)
class Page(Generic[Row]):
    """One page of a listing."""

    rows: list[Row]
    has_more: bool


def _page(
    tx: Transaction, read: Callable[[Any], Row], size: int, statement: str, *values: object
) -> Page[Row]:
    rows = tx.run(f"{statement} limit ?", *values, size + 1).fetchall()
    return Page([read(row) for row in rows[:size]], len(rows) > size)


def top_up_from(row: Any) -> TopUp:
    return TopUp(**row._asdict() | {"amount": int(row.amount)})


def _contains(tx: Transaction, column: str) -> str:
    return f"{'instr' if tx.dialect == 'sqlite' else 'strpos'}(lower({column}), lower(?)) > 0"


def _searchable(text: str) -> str:
    """PostgreSQL takes no NUL, and no name holds either character."""
    return text.replace("\0", "\1")


def teams(tx: Transaction, size: int, after: str = "", with_deleted: bool = False) -> Page[Team]:
    statement = f"""select {TEAM_COLUMNS} from teams t where t.name > ?
        {"" if with_deleted else "and t.deleted_at is null"} order by t.name"""
    return _page(tx, team_from, size, statement, _searchable(after))


def keys(
    tx: Transaction,
    team: Team | None,
    size: int,
    after: int | None = None,
    find: str = "",
    owner_id: int | None = None,
) -> Page[Key]:
    """`find` is a part of a key's label or hint, or its id."""
    statement, values = _select_keys(tx, team, find, owner_id, after)
    return _page(tx, key_from, size, f"{statement} order by k.id desc", *values)


def every_key(tx: Transaction, team: Team | None, find: str) -> Iterator[Key]:
    """Oldest first, without holding them all in memory."""
    statement, values = _select_keys(tx, team, find, None, None)
    return map(key_from, tx.stream(f"{statement} order by k.id", *values))


def _select_keys(
    tx: Transaction, team: Team | None, find: str, owner_id: int | None, after: int | None
) -> tuple[str, list[object]]:
    conditions: dict[str, list[object]] = {"k.id < ?": [_LAST_ID if after is None else after]}
    if team:
        conditions["k.team_id = ?"] = [team.id]
    if owner_id is not None:
        conditions["k.owner_id = ?"] = [owner_id]
    if text := _searchable(find.strip().removesuffix("…")):
        matches = f"({_contains(tx, 'k.name')} or {_contains(tx, 'k.hint')} or cast(k.id as text) = ?)"
        conditions[matches] = [text] * 3
    values = [each for own in conditions.values() for each in own]
    return f"{SELECT_KEYS} where {' and '.join(conditions)}", values


def keys_named(tx: Transaction, name: str, team: Team | None, owner_id: int | None, size: int) -> Page[Key]:
    given = {"lower(k.name) = lower(?)": name, "k.team_id = ?": team and team.id, "k.owner_id = ?": owner_id}
    conditions = {condition: value for condition, value in given.items() if value is not None}
    statement = f"{SELECT_KEYS} where {' and '.join(conditions)} order by k.id desc"
    return _page(tx, key_from, size, statement, *conditions.values())


def among(tx: Transaction, ids: Iterable[int]) -> tuple[str, str]:
    """A subquery of the ids, and its one value. They may be more than a statement takes."""
    each = "json_each(?)" if tx.dialect == "sqlite" else "json_array_elements_text(cast(? as json))"
    return f"(select cast(value as bigint) from {each})", orjson.dumps(list(ids)).decode()


def key_names(tx: Transaction, ids: Iterable[int]) -> dict[int, KeyName]:
    query, listed = among(tx, ids)
    return {
        row.id: KeyName(*row)
        for row in tx.run(f"select id, hint, name from keys where id in {query}", listed)
    }


def team_names(tx: Transaction, ids: Iterable[int]) -> dict[int, str]:
    query, listed = among(tx, ids)
    return dict(tx.run(f"select id, name from teams where id in {query}", listed).fetchall())


def key_ids_of(tx: Transaction, owner_id: int) -> set[int]:
    return {row.id for row in tx.run("select id from keys where owner_id = ?", owner_id)}


def key_numbered(tx: Transaction, key_id: int) -> Key | None:
    row = tx.one(f"{SELECT_KEYS} where k.id = ?", key_id)
    return key_from(row) if row else None


def top_ups(tx: Transaction, team: Team, size: int, after: int | None = None) -> Page[TopUp]:
    statement = f"{SELECT_TOP_UPS} where u.team_id = ? and u.id < ? and u.amount != '0' order by u.id desc"
    return _page(tx, top_up_from, size, statement, team.id, _LAST_ID if after is None else after)


def top_up_with(tx: Transaction, reference: str) -> TopUp | None:
    row = tx.one(f"{SELECT_TOP_UPS} where u.reference = ?", reference)
    return top_up_from(row) if row else None


def add_top_up(
    tx: Transaction, team: Team, amount: int, now: float, *, kind: str = "top_up", **details: object
) -> TopUp:
    """`details` are further fields of the record."""
    tx.add_top_up(team, amount, now)
    added = tx.one(
        f"""update top_ups set kind = ?{"".join(f", {name} = ?" for name in details)}
        where id = (select max(id) from top_ups where team_id = ?) returning id""",
        *(kind, *details.values(), team.id),
    )
    return top_up_from(tx.one(f"{SELECT_TOP_UPS} where u.id = ?", added.id))


def refunds(tx: Transaction) -> list[TopUp]:
    return [top_up_from(row) for row in tx.run(f"{SELECT_TOP_UPS} where u.inference_id is not null")]


def refunded(tx: Transaction, inference_id: str) -> int:
    rows = tx.run("select amount from top_ups where inference_id = ?", inference_id)
    return sum(int(row.amount) for row in rows)


def add_session(tx: Transaction, digest: str, kind: Holder, holder_id: int, expires_at: float) -> None:
    tx.run(f"insert into sessions (hash, {kind}, expires_at) values (?, ?, ?)", digest, holder_id, expires_at)


def trim_sessions(tx: Transaction, kind: Holder, holder_id: int, keep: int, now: float) -> None:
    tx.run("delete from sessions where expires_at <= ?", now)
    tx.run(
        f"""delete from sessions where {kind} = ? and hash not in
        (select hash from sessions where {kind} = ? order by expires_at desc limit ?)""",
        *(holder_id, holder_id, keep),
    )


def remove_sessions_of(tx: Transaction, user_id: int) -> None:
    """Those that their keys opened too."""
    tx.run(
        "delete from sessions where user_id = ? or key_id in (select id from keys where owner_id = ?)",
        *(user_id, user_id),
    )


def key_of_session(tx: Transaction, digest: str, now: float) -> Key | None:
    row = tx.one(
        f"{SELECT_KEYS} join sessions s on s.key_id = k.id where s.hash = ? and s.expires_at > ?", digest, now
    )
    return key_from(row) if row else None


def remove_session(tx: Transaction, digest: str) -> None:
    tx.run("delete from sessions where hash = ?", digest)
