"""A team's statement as a page and as files. An operator has it for any team, or for all."""

import re

from ...gateway.billing import dates, statements
from ...gateway.billing.statements import Statement
from ...gateway.errors import BadRequest, NotFound
from ...gateway.reports import statement_records
from ...generated import operations as op
from ...generated.models import AdminStatement
from ..admin._exports import csv_file, in_groups, json_answer
from ..call import Call, Content, Stream, StreamedJson, handles
from ._pages import filtered_page, sees_all, statement_in_view

_CHOICES = ["model", "key", "user", "tag", "day", "key,model", "user,model", "day,model"]


@handles(op.show_statement)
async def show_statement(call: Call[None, op.ShowStatementParameters]) -> Content:
    from ...console.statement import SHOWN, shown_lines

    try:
        statement = await statement_in_view(call, SHOWN)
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
async def export_statement_csv(call: Call[None, op.ExportStatementCsvParameters]) -> Stream:
    statement = await statement_in_view(call)
    return csv_file(call, _file_name(statement), statement_records.rows(statement))


@handles(op.export_statement_json)
async def export_statement_json(
    call: Call[None, op.ExportStatementJsonParameters],
) -> StreamedJson[AdminStatement]:
    statement = await statement_in_view(call)
    call.reply_headers["content-disposition"] = f'attachment; filename="{_file_name(statement)}.json"'
    record = await call.share.run(statement_records.without_lines, statement)
    if not sees_all(call):  # these are operators' own records
        for credit in record["credits"]:
            credit.update({"reference": None, "key_id": None, "note": None, "author": None})
    return json_answer(call, record, in_groups(call, statement_records.lines(statement)))


def _file_name(statement: Statement) -> str:
    whose = re.sub("[^A-Za-z0-9_-]", "_", statement.team.name if statement.team else "all")
    return f"statement-{whose}-{dates.date_of(statement.days[0])}-{dates.date_of(statement.days[-1])}"
