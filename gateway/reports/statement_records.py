"""A statement as JSON and as CSV."""

from collections.abc import Iterable, Iterator
from typing import cast

from ...generated.models import AdminStatement, AdminStatementLine
from ..billing.dates import date_of
from ..billing.money import dollars
from ..billing.statements import Statement
from ..store.usage import Group, Sums
from . import records


def columns(statement: Statement) -> tuple[str, ...]:
    names = (
        ("key", "key_id", "key_name") if each == "key" else (each.partition(":")[0],) for each in statement.by
    )
    return (*(name for each in names for name in each), *of_sums(Sums()))


def lines(statement: Statement) -> Iterator[AdminStatementLine]:
    for group, sums in statement.lines:
        yield cast(AdminStatementLine, _of_group(statement, group) | of_sums(sums))


def without_lines(statement: Statement) -> AdminStatement:
    return {
        "team": statement.team.name if statement.team else None,
        "from": date_of(statement.days[0]).isoformat(),
        "to": date_of(statement.days[-1]).isoformat(),
        "opening_balance": dollars(statement.opening),
        "credited": dollars(sum(statement.credited.values())),
        "charged": dollars(statement.total.cost),
        "closing_balance": dollars(statement.closing),
        "credited_by_kind": {kind: dollars(amount) for kind, amount in statement.credited.items()},
        "credits": list(map(records.of_top_up, statement.credits)),
        "data": [],
    }


def rows(statement: Statement) -> Iterator[Iterable[object]]:
    """For CSV: a header and only the lines, so that the column of costs can be summed."""
    yield columns(statement)
    yield from (line.values() for line in lines(statement))


def _of_group(statement: Statement, group: Group) -> dict[str, object]:
    record: dict[str, object] = {}
    for grouping, value in zip(statement.by, group, strict=True):
        if grouping == "key":
            record |= {"key": value.hint, "key_id": value.id, "key_name": value.name}
        elif grouping == "day":
            record["day"] = date_of(value).isoformat()
        else:
            record[grouping.partition(":")[0]] = value or None
    return record


def of_sums(sums: Sums) -> dict[str, object]:
    return {
        "requests": sums.requests,
        "input_tokens": sums.input,
        "cached_tokens": sums.cached,
        "output_tokens": sums.output,
        "cost": dollars(sums.cost),
    }
