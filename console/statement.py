"""A statement's lines as the page shows them: the first few, each with the filter that finds its rows."""

from dataclasses import dataclass

from ..gateway.billing.dates import date_of
from ..gateway.billing.statements import Statement
from ..gateway.store.log import NONE
from ..gateway.store.usage import OTHER, Group, Sums
from .month import key_label

SHOWN = 200


@dataclass(slots=True)
class Line:
    """One row of the table."""

    names: list[str]
    sums: Sums
    rows: dict[str, object] | None  # the log's parameters; None if no filter finds exactly these


def shown_lines(statement: Statement) -> list[Line]:
    lines = [_line(statement, group, sums) for group, sums in statement.lines]
    if statement.more_lines:
        rest = Sums.of([statement.total, *(-line.sums for line in lines)])
        names = [f"{statement.more_lines:,} more, in the download", *[""] * (len(statement.by) - 1)]
        lines.append(Line(names, rest, None))
    return lines


def _line(statement: Statement, group: Group, sums: Sums) -> Line:
    names, has_filter = [], True
    rows: dict[str, object] = {"from": date_of(statement.days[0]), "to": date_of(statement.days[-1])}
    for grouping, value in zip(statement.by, group, strict=True):
        name = str(value or NONE)
        if grouping == "key":
            name, rows["key"] = key_label(value), value.id
        elif grouping == "day":
            name = rows["from"] = rows["to"] = date_of(value).isoformat()
        elif grouping == "team":
            rows["team"] = name
        elif value == OTHER or grouping == "tag" or (grouping.startswith("tag:") and not value):
            has_filter = False
        else:
            rows[grouping.partition(":")[0]] = name
        names.append(name)
    return Line(names, sums, rows if has_filter else None)
