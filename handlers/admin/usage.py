"""The request log, the sums of usage, statements and revenue, for an operator."""

from collections.abc import AsyncGenerator, Iterator

from ...gateway.accounts import accounts
from ...gateway.billing import dates, statements
from ...gateway.limits.json_text import dump_answer
from ...gateway.reports import daily_usage, explanations, records, revenue, statement_records
from ...gateway.reports.log_filters import read_filter
from ...gateway.store import log
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import AdminLog, AdminLogRow, AdminRevenue, AdminStatement, AdminUsage
from ..call import Call, StreamedJson, handles
from ..console._pages import revenue_in_view, statement_in_view, team_in_view
from ._exports import JSON_END, json_chunks, json_start, spooled

PAGE_SIZE = 20
USAGE_AT_A_TIME = 2500


@handles(op.list_logged_requests)
async def list_logged_requests(call: Call[None, op.ListLoggedRequestsParameters]) -> AdminLog:
    team, size = await team_in_view(call), int(call.parameters.get("limit", PAGE_SIZE))

    def read(tx: Transaction) -> AdminLog:
        wanted = read_filter(tx, team, call.parameters, call.deployment.config.models)
        page = log.page(tx, wanted, size, call.parameters.get("after"))
        key = accounts.key_finder(tx)
        rows = [records.of_entry(entry, key(entry.key_id)) for entry in page.rows]
        return {"data": rows, "has_more": page.has_more}

    return await call.scan(read)


@handles(op.get_logged_request)
async def get_logged_request(call: Call[None, op.GetLoggedRequestParameters]) -> AdminLogRow:
    store = call.deployment.store
    entries = await store.read(log.request, call.parameters["inference_id"])
    if not entries or entries[0].inference_id != call.parameters["inference_id"]:
        raise await store.read(explanations.not_logged, call.parameters["inference_id"])
    key = await store.read(Transaction.key, entries[0].key_id)
    row, *steps = (records.of_entry(entry, key) for entry in log.summed(entries))
    if steps:
        row["steps"] = steps
    return row


@handles(op.get_statement)
async def get_statement(call: Call[None, op.GetStatementParameters]) -> StreamedJson[AdminStatement]:
    asked = await statement_in_view(call)

    def write(tx: Transaction) -> Iterator[bytes]:
        statement = statements.read_statement(tx, *asked)
        return json_chunks(statement_records.without_lines(statement), statement_records.lines(statement))

    return StreamedJson("application/json", spooled(call, write))


@handles(op.get_revenue)
async def get_revenue(call: Call[None, op.GetRevenueParameters]) -> StreamedJson[AdminRevenue]:
    asked = await revenue_in_view(call)

    def write(tx: Transaction) -> Iterator[bytes]:
        report = revenue.read_report(tx, *asked)
        return json_chunks(revenue.without_lines(report), revenue.lines(report))

    return StreamedJson("application/json", spooled(call, write))


@handles(op.get_daily_usage)
async def get_daily_usage(
    call: Call[None, op.GetDailyUsageParameters],
) -> AdminUsage | StreamedJson[AdminUsage]:
    query = call.parameters
    team, days = await team_in_view(call), dates.last_days(int(query.get("days", 30)))
    size = int(query.get("limit", USAGE_AT_A_TIME))

    async def page(after: str | None) -> AdminUsage:
        return await call.scan(lambda tx: daily_usage.read_page(tx, team, days, size, after))

    async def chunks(found: AdminUsage) -> AsyncGenerator[bytes]:
        start = json_start(AdminUsage(data=[], has_more=False, next=None))
        while True:
            yield start + (await call.share.run(dump_answer, found["data"]))[1:-1]
            if not found["has_more"]:
                break
            found, start = await page(found["next"]), b","
        yield JSON_END

    first = await page(query.get("after"))
    return first if "limit" in query else StreamedJson("application/json", chunks(first))
