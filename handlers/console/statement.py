"""A team's statement as a page and as files. An operator has it for any team, or for all."""

import re

from ...gateway.billing import dates, statements
from ...gateway.billing.statements import Statement
from ...gateway.errors import BadRequest, NotFound
from ...gateway.reports import statement_records
from ...generated import operations as op
from ...generated.models import AdminStatement
from ..call import Call, Content, handles
from ._pages import filtered_page, sees_all, statement_in_view

_CHOICES = ["model", "key", "user", "tag", "day", "key,model", "user,model", "day,model"]


@handles(op.show_statement)
async def show_statement(call: Call[None, op.ShowStatementParameters]) -> Content:
    from ...console.statement import shown_lines

    try:
        statement = await statement_in_view(call)
    except (BadRequest, NotFound) as problem:
        return await filtered_page(call, "statement", problem, choices=_CHOICES)
    return await filtered_page(
        call,
        "statement",
        statement=statement,
        sheet=statements.balance_sheet(statement),
        lines=shown_lines(statement),
        choices=_CHOICES if statement.team else [*_CHOICES, "team", "team,model"],
        max_credits=statements.MAX_CREDITS,
    )


@handles(op.export_statement_csv)
async def export_statement_csv(call: Call[None, op.ExportStatementCsvParameters]) -> Content:
    statement = await statement_in_view(call)
    _name_file(call, statement, "csv")
    body = await call.share.run(statement_records.statement_as_csv, statement)
    return Content("text/csv; charset=utf-8", body)


@handles(op.export_statement_json)
async def export_statement_json(call: Call[None, op.ExportStatementJsonParameters]) -> AdminStatement:
    statement = await statement_in_view(call)
    _name_file(call, statement, "json")
    record = await call.share.run(statement_records.of_statement, statement)
    if not sees_all(call):  # these are operators' own records
        for credit in record["credits"]:
            credit.update({"reference": None, "key_id": None, "note": None, "author": None})
    return record


def _name_file(call: Call, statement: Statement, suffix: str) -> None:
    whose = re.sub("[^A-Za-z0-9_-]", "_", statement.team.name if statement.team else "all")
    name = f"statement-{whose}-{dates.date_of(statement.days[0])}-{dates.date_of(statement.days[-1])}"
    call.reply_headers["content-disposition"] = f'attachment; filename="{name}.{suffix}"'
