"""Events as a page and as CSV. A team's admin has their team's, without clients' addresses."""

from collections.abc import AsyncGenerator
from functools import partial

from ...gateway.errors import BadRequest, NotFound
from ...gateway.reports import event_records
from ...gateway.reports.spreadsheets import BYTE_ORDER_MARK, as_csv
from ...gateway.store import events, management
from ...gateway.store.events import EventFilter
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ..call import Call, Content, Stream, handles
from ._pages import MAX_CHOICES, filtered_page, sees_all, team_in_view

PAGE_SIZE = 50
ROWS_AT_A_TIME = 1000


@handles(op.show_events)
async def show_events(call: Call[None, op.ShowEventsParameters]) -> Content:
    from ...console.month import key_label

    query = call.parameters

    def read(tx: Transaction) -> dict[str, object]:
        found = events.page(tx, event_records.read_filter(tx, team, query), PAGE_SIZE, query.get("after"))
        keys = management.keys(tx, team, MAX_CHOICES).rows
        return {"events": found, "keys": [(key.id, key_label(key)) for key in keys]}

    try:
        team = await team_in_view(call)
        values = await call.scan(read)
    except (BadRequest, NotFound) as problem:
        return await filtered_page(call, "events", problem, keys=[])
    return await filtered_page(call, "events", None, team=team, filters=event_records.given(query), **values)


@handles(op.export_events)
async def export_events(call: Call[None, op.ExportEventsParameters]) -> Stream:
    team = await team_in_view(call)
    wanted = await call.scan(lambda tx: event_records.read_filter(tx, team, call.parameters))
    call.reply_headers["content-disposition"] = 'attachment; filename="events.csv"'
    return Stream("text/csv; charset=utf-8", _as_csv(call, wanted))


async def _as_csv(call: Call, wanted: EventFilter) -> AsyncGenerator[bytes]:
    def read(after: int | None, tx: Transaction) -> tuple[bytes, int | None]:
        found = events.page(tx, wanted, ROWS_AT_A_TIME, after)
        rows = (event_records.as_row(event, with_address=sees_all(call)) for event in found.rows)
        return as_csv(rows), found.rows[-1].id if found.has_more else None

    chunk, after = await call.scan(partial(read, None))
    yield BYTE_ORDER_MARK + as_csv([event_records.COLUMNS]) + chunk
    while after:
        chunk, after = await call.scan(partial(read, after))
        yield chunk
