"""The SQL of a report's lines. The database adds them up and sorts them, so any number can be streamed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from .management import KeyName
from .transaction import Transaction
from .usage import OTHER, Group, Only, Source, Sums, arithmetic_for, figures_of, rows_of

_LABELS, _NUMBERS = ("end_user", "tags"), ("team_id", "day", "key_id")
_NAMES = {
    "team_id": "(select name from teams where id = team_id) as team",
    "key_id": """(select hint from keys where id = key_id) as hint,
        (select name from keys where id = key_id) as key_name""",
}

Selection = tuple[Source, Only]
Line = tuple[Group, Sums]  # in its group, a team is its name and a key is a KeyName


class Report(NamedTuple):
    """What is added up, and by which fields."""

    by: Sequence[str]
    figures: Sequence[str]  # the first few columns of a table of sums
    plain: Sequence[Selection]  # every request once, as if it had no labels
    added: Mapping[Group, Sums]  # what is in no table
    labelled: Sequence[Selection] = ()  # some of the same requests, which move to their labels' lines
    tag: str | None = None  # the name of the only tag that is wanted of `tags`


def lines(tx: Transaction, report: Report) -> Iterator[Line]:
    """By day if they have one, and then dearest first. No other statement may run until the last is read."""
    summing, values = _summing(tx, report)
    statement = f"{summing} select {_columns(report)} from lines order by {_order(report)}"
    return (_line(report, row) for row in tx.stream(statement, *values))


def first_lines(tx: Transaction, report: Report, most: int) -> tuple[list[Line], int]:
    """And how many there are in all."""
    summing, values = _summing(tx, report)
    statement = f"""{summing} select {_columns(report)}, (select count(*) from lines) as found
        from (select * from lines order by {_order(report)} limit ?) as first order by {_order(report)}"""
    rows = tx.run(statement, *values, most).fetchall()
    return [_line(report, row) for row in rows], rows[0].found if rows else 0


def dearest_keys(
    tx: Transaction, selections: Sequence[Selection], by: Sequence[str], most: int
) -> tuple[list[tuple[int, float]], int]:
    """The key and the rough cost of the dearest lines, and the number of all. It reads little else."""
    fields, arms, values = "key_id, model" if "model" in by else "key_id", [], list[object]()
    numbers = arithmetic_for(tx, [source for source, _ in selections])
    only_adds = all(source.sign > 0 for source, _ in selections)  # or a line may have no request left
    for source, only in selections:
        rows, own = rows_of(tx, source, only, by_key=True)
        # The order in which the rows are stored, so that they need no sorting.
        stored = fields if source.level is None else f"team_id, {fields}"
        requests = 1 if only_adds else numbers.sum_of("requests", source.sign)
        arms.append(f"""select {fields}, cast({requests} as bigint) as requests,
            cast({numbers.sum_of("cost", source.sign)} as double precision) as cost
            from {rows} group by {stored}""")
        values += own
    merged = f"""select key_id, sum(cost) as cost from ({" union all ".join(arms)}) as parts
        group by {fields} having sum(requests) > 0"""
    statement = f"""with costs as materialized ({arms[0] if len(arms) == 1 else merged})
        select key_id, cost, (select count(*) from costs) as found from costs order by cost desc limit ?"""
    dearest = tx.run(statement, *values, most).fetchall()
    return [row[:2] for row in dearest], dearest[0].found if dearest else 0


def _summing(tx: Transaction, report: Report) -> tuple[str, list[object]]:
    """A `with` clause whose last table is `lines`, and its values."""
    sources = [source for source, _ in (*report.plain, *report.labelled)]
    numbers = arithmetic_for(tx, sources, report.added.values())
    fields, values = ", ".join(report.by), list[object]([report.tag or ""])
    unlabelled = ", ".join(f"'' as {name}" if name in _LABELS else name for name in report.by)
    labelled = ", ".join(_one_tag(tx) if name == "tags" and report.tag else name for name in report.by)

    def select(columns: str, rows: str, sign: int = 1) -> str:
        signed = numbers.number if sign > 0 else numbers.negative
        figures = ", ".join(f"{signed.format(name)} as {name}" for name in report.figures)
        return f"select {columns}, {figures} from {rows}"

    def arms(columns: str, selections: Sequence[Selection]) -> Iterator[str]:
        for source, only in selections:
            rows, own = rows_of(tx, source, only)
            values.extend(own)
            yield select(columns, rows, source.sign)

    def summed(parts: list[str]) -> str:
        totals = ", ".join(f"{numbers.total.format(name)} as {name}" for name in report.figures)
        return f"select {fields}, {totals} from ({' union all '.join(parts)}) as parts group by {fields}"

    tables, parts = ["wanted (tag) as (values (cast(? as text)))"], []
    if report.labelled:
        tables.append(f"labelled as materialized ({summed(list(arms(labelled, report.labelled)))})")
        parts += [select(fields, "labelled"), select(unlabelled, "labelled", -1)]
    parts += [*arms(unlabelled, report.plain), select(labelled, _added(tx, report))]
    values.append(_as_json(report))
    is_left = " or ".join(
        f"cast({numbers.total.format(name)} as numeric) != 0" for name in ("requests", "cost")
    )
    return f"with {', '.join(tables)}, lines as ({summed(parts)} having {is_left})", values


def _added(tx: Transaction, report: Report) -> str:
    cell, each = ("value ->> {}", "json_array_elements(cast(? as json))")
    if tx.dialect == "sqlite":
        cell, each = "json_extract(value, '$[{}]')", "json_each(?)"
    columns = (
        f"cast({cell.format(place)} as {'bigint' if name in _NUMBERS else 'text'}) as {name}"
        for place, name in enumerate((*report.by, *report.figures))
    )
    return f"(select {', '.join(columns)} from {each}) as added"


def _as_json(report: Report) -> str:
    width = len(report.figures)
    return orjson.dumps(
        [(*group, *map(str, figures_of(sums)[:width])) for group, sums in report.added.items()]
    ).decode()


def _one_tag(tx: Transaction) -> str:
    """With its value. It is `(other)` if that, or its name, may have been given up."""
    position = "instr" if tx.dialect == "sqlite" else "strpos"
    tags, name = "(',' || tags || ',')", "(select tag from wanted)"
    start = f"{position}({tags}, ',' || {name} || '=')"
    return f"""case when {position}({tags}, ',' || {name} || '={OTHER},') > 0 then '{OTHER}'
        when {start} > 0 then substr(tags, {start}, {position}(substr({tags}, {start} + 1), ',') - 1)
        when {position}({tags}, ',' || {name} || ',') > 0 then {name}
        when {position}({tags}, ',{OTHER},') > 0 then '{OTHER}' else '' end as tags"""


def _columns(report: Report) -> str:
    return ", ".join((*report.by, *report.figures, *(_NAMES[name] for name in report.by if name in _NAMES)))


def _order(report: Report) -> str:
    tokens = " + ".join(f"cast({name}_tokens as numeric)" for name in ("input", "cached", "output"))
    return ", ".join((*({"day"} & {*report.by}), "cast(cost as numeric) desc", f"{tokens} desc", *report.by))


def _line(report: Report, row: Any) -> Line:
    width = len(report.by)
    group = [
        row.team
        if name == "team_id"
        else KeyName(value, row.hint, row.key_name)
        if name == "key_id"
        else value
        for name, value in zip(report.by, row, strict=False)
    ]
    return tuple(group), Sums(*map(int, row[width : width + len(report.figures)]))
