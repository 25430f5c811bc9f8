"""The SQL of the daily sums. A log row is marked once it is in them.

`daily_usage` sums every row by key and model. `labelled_usage` sums those with an end user or tags again,
by their combination, and `label_usage` once more for the end user and for each tag.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from ..rates import CACHED_RATES, OUTPUT_RATES, PROMPT_RATES, total
from .transaction import Transaction

DAY = 86400
_LOGGED = "team_id, at, key_id, model, end_user, tags, outcome, usage, cost, write_off, provider_cost"
_SUMS = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost")
_OPERATORS_SUMS = ("write_off", "provider_cost", "costed_requests", "costed_charges")


class Subject(NamedTuple):
    """What one row of daily usage is grouped by."""

    team_id: int
    day: int  # since 1970, in UTC
    key_id: int
    model: str  # empty if the request never got as far as one
    end_user: str = ""
    tags: str = ""
    label: str = ""  # in `label_usage`, the name of its one tag

    @property
    def is_labelled(self) -> bool:
        return bool(self.end_user or self.tags)

    @property
    def unlabelled(self) -> "Subject":
        return Subject(*self[:4])


@dataclass(slots=True)
class Sums:
    """Requests, tokens and cost, added up."""

    requests: int = 0
    input: int = 0  # cache writes included
    cached: int = 0
    output: int = 0
    cost: int = 0
    # Only the sums by key and model keep these.
    write_off: int = 0
    provider_cost: int = 0
    costed_requests: int = 0  # those whose provider cost is known, or that used nothing
    costed_charges: int = 0  # their part of `cost`

    @property
    def tokens(self) -> int:
        return self.input + self.cached + self.output

    def add(self, other: "Sums") -> None:
        self.requests += other.requests
        self.input += other.input
        self.cached += other.cached
        self.output += other.output
        self.cost += other.cost
        self.write_off += other.write_off
        self.provider_cost += other.provider_cost
        self.costed_requests += other.costed_requests
        self.costed_charges += other.costed_charges

    def __neg__(self) -> "Sums":
        return Sums(*(-each for each in _figures(self)))


_figures = attrgetter(*(each.name for each in fields(Sums)))


class Table(NamedTuple):
    """A table of sums, and the fields of a subject that it keeps."""

    name: str
    subject: tuple[str, ...]
    sums: tuple[str, ...] = _SUMS

    @property
    def columns(self) -> str:
        return ", ".join((*self.subject, *self.sums))

    def part(self, row: Any) -> "Part":
        return Subject(*row[: len(self.subject)]), Sums(*map(int, row[len(self.subject) :]))


DAILY = Table("daily_usage", Subject._fields[:4], (*_SUMS, *_OPERATORS_SUMS))
LABELLED = Table("labelled_usage", Subject._fields[:6])
BY_LABEL = Table("label_usage", Subject._fields)
Part = tuple[Subject, Sums]


def _parts(rows: Iterable[Any]) -> Iterator[Part]:
    for row in rows:
        if row.outcome != "lost":  # its worker may yet replace it with the real row
            used = orjson.loads(row.usage or "{}")
            cached = total(used, CACHED_RATES)
            sums = Sums(
                1, total(used, PROMPT_RATES) - cached, cached, total(used, OUTPUT_RATES), int(row.cost)
            )
            sums.write_off, sums.provider_cost = int(row.write_off), int(row.provider_cost or 0)
            if row.provider_cost is not None or not used:
                sums.costed_requests, sums.costed_charges = 1, sums.cost
            names = row.model or "", row.end_user or "", row.tags or ""
            yield Subject(row.team_id, int(row.at // DAY), row.key_id, *names), sums


def _marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def _among(table: Table, subjects: Collection[Subject]) -> tuple[str, Iterator[object]]:
    """A condition that these subjects' rows meet, and its values."""
    width = len(table.subject)
    rows = ", ".join([_marks(width)] * len(subjects))
    condition = f"({', '.join(table.subject)}) in (select * from (values {rows}) as given)"
    return condition, chain.from_iterable(subject[:width] for subject in subjects)


def any_unsummed(tx: Transaction, at_least: int = 1) -> bool:
    statement = "select id from requests where summed = 0 order by id limit 1 offset ?"
    return tx.one(statement, at_least - 1) is not None


def take_unsummed(tx: Transaction, limit: int) -> Iterator[Part]:
    statement = f"""update requests set summed = 1
        where id in (select id from requests where summed = 0 order by id limit ?) returning {_LOGGED}"""
    return _parts(tx.run(statement, limit).fetchall())


def unsummed(tx: Transaction) -> Iterator[Part]:
    """Every team's: given a team, the planner would walk that team's whole log."""
    return _parts(tx.stream(f"select {_LOGGED} from requests where summed = 0 order by id"))


def add(tx: Transaction, table: Table, parts: dict[Subject, Sums]) -> None:
    """In two statements, since each is a round trip to PostgreSQL."""
    if not parts:
        return
    width = len(table.subject)
    among, values = _among(table, parts)
    statement = f"delete from {table.name} where {among} returning {table.columns}"
    for subject, earlier in map(table.part, tx.run(statement, *values).fetchall()):
        parts[subject].add(earlier)
    rows = [
        (*subject[:width], *map(str, _figures(sums)[: len(table.sums)])) for subject, sums in parts.items()
    ]
    insert = f"insert into {table.name} ({table.columns}) values {_marks(width + len(table.sums))}"
    tx.connection.executemany(insert, rows)


def count_labelled(tx: Transaction, team_id: int, day: int) -> int:
    statement = "select count(*) as found from labelled_usage where team_id = ? and day = ?"
    return int(tx.one(statement, team_id, day).found)


def count_by_label(tx: Transaction, team_id: int, day: int) -> dict[str, int]:
    statement = (
        "select label, count(*) as found from label_usage where team_id = ? and day = ? group by label"
    )
    return {row.label: int(row.found) for row in tx.run(statement, team_id, day).fetchall()}


def stored(tx: Transaction, table: Table, subjects: Collection[Subject]) -> set[Subject]:
    """Those of them that have a sum."""
    if not subjects:
        return set()
    among, values = _among(table, subjects)
    rows = tx.run(f"select {', '.join(table.subject)} from {table.name} where {among}", *values).fetchall()
    return {Subject(*row) for row in rows}


def summed(
    tx: Transaction, table: Table, team_id: int | None, days: range, label: str | None = None
) -> Iterator[Part]:
    given = {name: value for name, value in (("team_id", team_id), ("label", label)) if value is not None}
    only = "".join(f"{name} = ? and " for name in given)
    statement = f"""select {table.columns} from {table.name} where {only} day >= ? and day < ?
        order by {", ".join(table.subject)}"""
    yield from map(table.part, tx.stream(statement, *given.values(), days.start, days.stop))
