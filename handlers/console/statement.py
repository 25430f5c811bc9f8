"""A team's statement as a page and as files. An operator has it for any team, or for all."""

import re
from collections.abc import Iterator

from ...gateway.billing import dates, statements
from ...gateway.errors import BadRequest, NotFound
from ...gateway.reports import statement_records
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import AdminStatement
from ..admin._exports import csv_file, json_chunks, spooled
from ..call import Call, Content, Stream, StreamedJson, handles
from ._pages import Asked, filtered_page, sees_all, statement_in_view

_CHOICES = ["model", "key", "user", "tag", "day", "key,model", "user,model", "day,model"]


@handles(op.show_statement)
async def show_statement(call: Call[None, op.ShowStatementParameters]) -> Content:
    from ...console.statement import SHOWN, shown_lines

    try:
        asked = await statement_in_view(call)
    except (BadRequest, NotFound) as problem:
        return await filtered_page(call, "statement", problem, choices=_CHOICES)
    statement = await call.scan(lambda tx: statements.read_statement(tx, *asked, SHOWN))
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
    asked = await statement_in_view(call)
    return csv_file(
        call, _file_name(asked), lambda tx: statement_records.rows(statements.read_statement(tx, *asked))
    )


@handles(op.export_statement_json)
async def export_statement_json(
    call: Call[None, op.ExportStatementJsonParameters],
) -> StreamedJson[AdminStatement]:
    asked = await statement_in_view(call)

    def write(tx: Transaction) -> Iterator[bytes]:
        statement = statements.read_statement(tx, *asked)
        record = statement_records.without_lines(statement)
        if not sees_all(call):  # these are operators' own records
            for credit in record["credits"]:
                credit.update({"reference": None, "key_id": None, "note": None, "author": None})
        return json_chunks(record, statement_records.lines(statement))

    call.reply_headers["content-disposition"] = f'attachment; filename="{_file_name(asked)}.json"'
    return StreamedJson("application/json", spooled(call, write))


def _file_name(asked: Asked) -> str:
    team, days, _ = asked
    whose = re.sub("[^A-Za-z0-9_-]", "_", team.name if team else "all")
    return f"statement-{whose}-{dates.date_of(days[0])}-{dates.date_of(days[-1])}"
