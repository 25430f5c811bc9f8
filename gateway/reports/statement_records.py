"""A statement as JSON and as CSV."""

from collections.abc import Iterator
from typing import cast

from ...generated.models import AdminStatement, AdminStatementLine
from ..billing.dates import date_of
from ..billing.money import dollars
from ..billing.statements import Group, Statement
from ..store.usage import Sums
from . import records
from .spreadsheets import BYTE_ORDER_MARK, as_csv

_SUMS = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost")


def columns(statement: Statement) -> tuple[str, ...]:
    names = (
        ("key", "key_id", "key_name") if each == "key" else (each.partition(":")[0],) for each in statement.by
    )
    return (*(name for each in names for name in each), *_SUMS)


def lines(statement: Statement) -> Iterator[AdminStatementLine]:
    for group, sums in statement.lines:
        yield cast(AdminStatementLine, _of_group(statement, group) | _of_sums(sums))


def of_statement(statement: Statement) -> AdminStatement:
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
        "data": list(lines(statement)),
    }


def statement_as_csv(statement: Statement) -> bytes:
    """Only the lines, so that the column of costs can be summed."""
    names = columns(statement)
    return BYTE_ORDER_MARK + as_csv([names]) + as_csv(map(line.get, names) for line in lines(statement))


def _of_group(statement: Statement, group: Group) -> dict[str, object]:
    record: dict[str, object] = {}
    for grouping, value in zip(statement.by, group, strict=True):
        if grouping == "key":
            key = statement.keys[int(value)]
            record |= {"key": key.hint, "key_id": key.id, "key_name": key.name}
        elif grouping == "day":
            record["day"] = date_of(int(value)).isoformat()
        elif grouping == "team":
            record["team"] = statement.team_names[int(value)]
        else:
            record[grouping.partition(":")[0]] = value or None
    return record


def _of_sums(sums: Sums) -> dict[str, object]:
    return dict(
        zip(_SUMS, (sums.requests, sums.input, sums.cached, sums.output, dollars(sums.cost)), strict=True)
    )
