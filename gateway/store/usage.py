"""The SQL of the daily sums. A log row is marked once it is in them.

`daily_usage` sums every row by key and model. `labelled_usage` sums those with an end user or tags again,
by their combination, and `label_usage` once more for the end user and for each tag.
`usage_rollups` has coarser copies of the first and the last.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, cast

import orjson

from ..rates import CACHED_RATES, OUTPUT_RATES, PROMPT_RATES, total
from . import management
from .transaction import Transaction

DAY = 86400
MODEL_DAYS = 1  # the level of the rollup by day and model, which is of all teams together
_SUBJECTS_AT_A_TIME = 4000  # SQLite takes 32,766 values in a statement
_LOGGED = "team_id, at, key_id, model, end_user, tags, outcome, usage, cost, write_off, provider_cost"
SUMS = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost")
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
    level: int = 0  # in `usage_rollups`, which of them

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

    @staticmethod
    def of(parts: Collection["Sums"]) -> "Sums":
        return Sums(*(sum(map(attrgetter(each.name), parts)) for each in fields(Sums)))

    def __neg__(self) -> "Sums":
        return Sums(*(-each for each in _figures(self)))


_figures = attrgetter(*(each.name for each in fields(Sums)))


class Table(NamedTuple):
    """A table of sums, and the fields of a subject that it keeps."""

    name: str
    subject: tuple[str, ...]
    sums: tuple[str, ...] = SUMS

    @property
    def columns(self) -> str:
        return ", ".join((*self.subject, *self.sums))

    def part(self, row: Any) -> "Part":
        return Subject(*row[: len(self.subject)]), Sums(*map(int, row[len(self.subject) :]))


DAILY = Table("daily_usage", Subject._fields[:4], (*SUMS, *_OPERATORS_SUMS))
LABELLED = Table("labelled_usage", Subject._fields[:6])
BY_LABEL = Table("label_usage", Subject._fields[:7])
ROLLUPS = Table("usage_rollups", Subject._fields, DAILY.sums)
Part = tuple[Subject, Sums]
Group = tuple[Any, ...]  # a value for each of the fields that sums are grouped by


class Source(NamedTuple):
    """Some days of a table, or of one rollup."""

    table: Table
    level: int | None
    days: range


class Only(NamedTuple):
    """Which sums are wanted. All that is given must hold."""

    team_id: int | None = None
    key_ids: Collection[int] | None = None
    label: str | None = None
    on_days_without: str | None = None  # a label that the team's day has no sum of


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
    width, subjects = len(table.subject), list(parts)
    for start in range(0, len(subjects), _SUBJECTS_AT_A_TIME):
        among, values = _among(table, subjects[start : start + _SUBJECTS_AT_A_TIME])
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
    tx: Transaction, source: Source, only: Only, by: Sequence[str], figures: Collection[str]
) -> Iterator[tuple[Group, Sums]]:
    """Added up by the database, in the order of `by`. Figures that are not named are 0."""
    total, read = "coalesce(sum(cast({} as numeric)), 0)", cast(Callable[[Any], int], int)
    if tx.dialect == "sqlite" and _may_overflow(tx, source.days):
        total, read = "coalesce(group_concat({}), 0)", lambda listed: sum(map(int, str(listed).split(",")))
    names = DAILY.sums[: max(map(DAILY.sums.index, figures)) + 1]
    totals = (f"{total.format(name) if name in figures else 0} as {name}" for name in names)
    where, values = _where(tx, source, only)
    grouping = "group by {0} order by {0}".format(", ".join(by)) if by else ""
    statement = f"select {', '.join((*by, *totals))} from {source.table.name} as sums {where} {grouping}"
    width = len(by)
    for row in tx.stream(statement, *values):
        yield row[:width], Sums(*map(read, row[width:]))


def _may_overflow(tx: Transaction, days: range) -> bool:
    """No figure is negative, so no sum of these days is larger than the whole deployment's."""
    where, values = _where(tx, Source(ROLLUPS, MODEL_DAYS, days), Only())
    largest = ", ".join(f"total({name})" for name in ROLLUPS.sums)
    return bool(tx.one(f"select max({largest}) as found from usage_rollups {where}", *values).found > 2**62)


def _where(tx: Transaction, source: Source, only: Only) -> tuple[str, list[object]]:
    team_id = 0 if source.level == MODEL_DAYS else only.team_id
    keys, listed = management.among(tx, only.key_ids or ())
    conditions = {
        "level = ?": source.level,
        "team_id = ?": team_id,
        "day >= ?": source.days.start,
        "day < ?": source.days.stop,
        "label = ?": only.label,
        f"key_id in {keys}": None if only.key_ids is None else listed,
        """not exists (select 1 from label_usage
            where team_id = sums.team_id and day = sums.day and label = ?)""": only.on_days_without,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    if team_id is None:  # team by team, the primary key leads to these days without reading the others
        of_keys = f"team_id in (select team_id from keys where id in {keys})"
        given |= (
            {"team_id in (select id from teams where id > ?)": 0}
            if only.key_ids is None
            else {of_keys: listed}
        )
    return f"where {' and '.join(given)}", list(given.values())


def dearest(
    tx: Transaction, sources: Iterable[Source], team_id: int | None, days: range, by: Sequence[str], most: int
) -> tuple[list[Group], int]:
    """The groups that cost most, and how many there are in all. `by` has no `day`."""
    fields = ", ".join(by)
    # With `+ 0`, no index but that of the unsummed rows can be chosen.
    of_team = "" if team_id is None else f"and team_id + 0 = {team_id:d}"
    unsummed = f"""select team_id, key_id, coalesce(model, '') as model, cost from requests
        where summed = 0 and outcome != 'lost' and at + 0 >= ? and at + 0 < ? {of_team}"""
    arms = [f"select {fields}, cost from ({unsummed}) as unsummed"]
    values: list[object] = [float(days.start * DAY), float(days.stop * DAY)]
    for source in sources:
        where, own = _where(tx, source, Only(team_id))
        arms.append(f"select {fields}, cost from {source.table.name} {where}")
        values += own
    statement = f"""with costs as materialized (select {fields}, sum(cast(cost as double precision)) as cost
        from ({" union all ".join(arms)}) as parts group by {fields})
        select {fields}, (select count(*) from costs) as found from costs
        order by cost desc, {fields} limit ?"""
    rows = tx.run(statement, *values, most).fetchall()
    return [row[:-1] for row in rows], rows[0].found if rows else 0


def first_charged(tx: Transaction, source: Source) -> dict[int, int]:
    """The first of the days on which each team was charged."""
    where, values = _where(tx, source, Only())
    statement = f"select team_id, min(day) as day from {source.table.name} {where} and cost != '0' group by 1"
    return dict(tx.run(statement, *values).fetchall())


def place(subject: Subject) -> tuple[int, int, int, str]:
    """In the list of daily sums."""
    return subject.day, subject.team_id, subject.key_id, subject.model


def daily_after(
    tx: Transaction, team_id: int | None, days: range, after: Subject, size: int
) -> dict[Subject, Sums]:
    """In the order of `place`."""
    # Each condition is the start of an index.
    later, values = "(day, team_id, key_id, model) > (?, ?, ?, ?)", list[object](place(after))
    if team_id is not None:
        later = "team_id = ? and (day, key_id, model) > (?, ?, ?)"
        values = [team_id, after.day, after.key_id, after.model]
    statement = f"""select {", ".join((*DAILY.subject, *SUMS))} from daily_usage where {later} and day < ?
        order by day, team_id, key_id, model limit ?"""
    return dict(map(DAILY.part, tx.run(statement, *values, days.stop, size).fetchall()))
