"""Events as a page and as CSV. A team's admin has their team's, without clients' addresses."""

from collections.abc import AsyncGenerator
from functools import partial

from ...gateway.reports import event_records
from ...gateway.reports.spreadsheets import BYTE_ORDER_MARK, as_csv
from ...gateway.store import events
from ...gateway.store.events import EventFilter
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ..call import Call, Content, Stream, handles
from ._pages import page, sees_all, team_in_view

PAGE_SIZE = 50
ROWS_AT_A_TIME = 1000


@handles(op.show_events)
async def show_events(call: Call[None, op.ShowEventsParameters]) -> Content:
    team, query = await team_in_view(call), call.parameters
    found = await call.scan(
        lambda tx: events.page(tx, event_records.read_filter(tx, team, query), PAGE_SIZE, query.get("after"))
    )
    return await page(call, "events", team=team, events=found, filters=event_records.given(query))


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
