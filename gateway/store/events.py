"""The SQL of events. They are only ever added, and the database refuses anything else."""

from dataclasses import dataclass
from typing import Any

import orjson

from .management import Page
from .rows import Author
from .transaction import Transaction
from .usage import DAY

Values = dict[str, Any]


@dataclass(slots=True)
class Event:
    """A change or a sign-in, with the names of the team and the person that it is about."""

    id: int
    at: float
    action: str
    author: str
    author_key_id: int | None
    address: str | None
    team: str | None
    key_id: int | None
    user: str | None
    before: Values | None
    after: Values | None


@dataclass(frozen=True, slots=True)
class EventFilter:
    """Which events are wanted. All that is given must hold."""

    team_id: int | None = None
    key_id: int | None = None
    user_id: int | None = None
    action: str | None = None
    days: range | None = None


def add(
    tx: Transaction,
    at: float,
    action: str,
    author: Author,
    about: tuple[int | None, int | None, int | None],
    before: Values | None,
    after: Values | None,
) -> None:
    """`about` is the ids of a team, a key and a person."""
    tx.run(
        """insert into events (at, action, author, author_user_id, author_key_id, address, team_id, key_id,
        user_id, old_values, new_values) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        *(at, action, _name(author), author.user_id, author.key_id, author.address, *about),
        *(orjson.dumps(values).decode() if values else None for values in (before, after)),
    )


def _name(author: Author) -> str:
    """A key's label is its maker's text, which must not pass for a person's address."""
    return f"key {author.key_id} ({author.name})" if author.key_id else author.name or "Tollway"


def page(tx: Transaction, wanted: EventFilter, size: int, after: int | None = None) -> Page[Event]:
    """Newest first."""
    days = wanted.days
    conditions: dict[str, object] = {
        "e.id < ?": after,
        "e.team_id = ?": wanted.team_id,
        "(e.key_id = ? or e.author_key_id = ?)": wanted.key_id,
        "(e.user_id = ? or e.author_user_id = ?)": wanted.user_id,
        "(e.action = ? or e.action like ? || '.%')": wanted.action,
        "e.at >= ?": float(days.start * DAY) if days else None,
        "e.at < ?": float(days.stop * DAY) if days else None,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    statement = f"""select e.id, e.at, e.action, e.author, e.author_key_id, e.address, t.name, e.key_id,
        u.email, e.old_values, e.new_values
        from events e left join teams t on t.id = e.team_id left join users u on u.id = e.user_id
        where {" and ".join(given) or "true"} order by e.id desc limit ?"""
    values = [value for condition, value in given.items() for _ in range(condition.count("?"))]
    rows = tx.run(statement, *values, size + 1).fetchall()
    return Page([_event_from(row) for row in rows[:size]], len(rows) > size)


def _event_from(row: Any) -> Event:
    return Event(*row[:-2], *(text and orjson.loads(text) for text in row[-2:]))


def recorded_config(tx: Transaction) -> dict[str, str]:
    return {row.name: row.value for row in tx.run("select name, value from recorded_config")}


def replace_recorded_config(tx: Transaction, values: dict[str, str]) -> None:
    tx.run("delete from recorded_config")
    tx.connection.executemany("insert into recorded_config (name, value) values (?, ?)", list(values.items()))
