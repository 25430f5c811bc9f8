"""The SQL of the daily sums. A log row is marked once it is in them.

`daily_usage` sums every row by key and model. `labelled_usage` sums those with an end user or tags again,
by their combination, and `label_usage` once more for the end user and for each tag.
`usage_rollups` has coarser copies of the first and the last.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from ..rates import CACHED_RATES, OUTPUT_RATES, PROMPT_RATES, total
from . import management
from .transaction import Transaction

DAY = 86400
OTHER = "(other)"  # stands for the labels that found no room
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
        return Sums(*(-each for each in figures_of(self)))


figures_of = attrgetter(*(each.name for each in fields(Sums)))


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
    sign: int = 1  # -1 if they are to be taken off another source's


class Arithmetic(NamedTuple):
    """The SQL that reads a figure, negates one, and adds them up."""

    number: str
    negative: str
    total: str

    def sum_of(self, column: str, sign: int) -> str:
        return self.total.format((self.number if sign > 0 else self.negative).format(column))


_NUMERIC, _64_BITS = (
    Arithmetic(f"cast({{}} as {kind})", f"-cast({{}} as {kind})", "sum({})")
    for kind in ("numeric", "integer")
)
_IN_PYTHON = Arithmetic("{}", "exact_negative({})", "exact_sum({})")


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
        (*subject[:width], *map(str, figures_of(sums)[: len(table.sums)])) for subject, sums in parts.items()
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
    """Added up by the database. Figures that are not named are 0."""
    numbers = arithmetic_for(tx, [source])
    names = DAILY.sums[: max(map(DAILY.sums.index, figures)) + 1]
    totals = (
        f"coalesce({numbers.sum_of(name, source.sign) if name in figures else 0}, 0) as {name}"
        for name in names
    )
    rows, values = rows_of(tx, source, only)
    grouping = f"group by {', '.join(by)}" if by else ""
    width = len(by)
    for row in tx.stream(f"select {', '.join((*by, *totals))} from {rows} {grouping}", *values):
        yield row[:width], Sums(*map(int, row[width:]))


def arithmetic_for(tx: Transaction, sources: Collection[Source], added: Collection[Sums] = ()) -> Arithmetic:
    """SQLite's own ends at 64 bits. No sum of some days is larger than the whole deployment's."""
    if tx.dialect != "sqlite":
        return _NUMERIC
    largest = sum(max(map(abs, figures_of(sums))) for sums in added)
    totals = ", ".join(f"total({name})" for name in ROLLUPS.sums)
    for source in sources:
        days = range(source.days.start, source.days.stop + 31)  # a month is under its first day
        rows, values = rows_of(tx, Source(ROLLUPS, MODEL_DAYS, days), Only())
        largest += tx.one(f"select max({totals}) as found from {rows}", *values).found
    return _64_BITS if largest < 2**61 else _IN_PYTHON


def rows_of(tx: Transaction, source: Source, only: Only, *, by_key: bool = False) -> tuple[str, list[object]]:
    """What follows `from`, and its values. `by_key` reads key by key, which is quick only for the cost."""
    team_id = 0 if source.level == MODEL_DAYS else only.team_id
    keys, listed = management.among(tx, only.key_ids or ())
    days = source.days
    conditions = {
        "level = ?": source.level,
        "team_id = ?": team_id,
        **({"day = ?": days.start} if len(days) == 1 else {"day >= ?": days.start, "day < ?": days.stop}),
        "label = ?": only.label or "" if source.table is ROLLUPS else only.label,
        f"key_id in {keys}": None if only.key_ids is None else listed,
        """not exists (select 1 from label_usage
            where team_id = sums.team_id and day = sums.day and label = ?)""": only.on_days_without,
    }
    # Key by key or team by team, an index leads to these days without reading the others.
    hint = ""
    if source.table is DAILY and tx.dialect == "sqlite" and (by_key or only.key_ids is not None):
        hint = "indexed by daily_usage_by_key"
        if only.key_ids is None:
            conditions[f"key_id in (select id from keys where team_id {'=' if team_id else '>'} ?)"] = (
                team_id or 0
            )
    elif team_id is None and only.key_ids is None:
        conditions["team_id in (select id from teams where id > ?)"] = 0
    elif team_id is None:
        conditions[f"team_id in (select team_id from keys where id in {keys})"] = listed
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return f"{source.table.name} as sums {hint} where {' and '.join(given)}", list(given.values())


def first_charged(tx: Transaction, source: Source) -> dict[int, int]:
    """The first of the days on which each team was charged."""
    rows, values = rows_of(tx, source, Only())
    statement = f"select team_id, min(day) as day from {rows} and cost != '0' group by 1"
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
