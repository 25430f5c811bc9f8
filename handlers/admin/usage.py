"""The request log, the sums of usage, statements and revenue, for an operator."""

from ...gateway.accounts import accounts
from ...gateway.billing import dates, usage
from ...gateway.billing.money import dollars
from ...gateway.reports import explanations, records, revenue, statement_records
from ...gateway.reports.log_filters import read_filter
from ...gateway.store import log
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import AdminLog, AdminLogRow, AdminRevenue, AdminStatement, AdminUsage, AdminUsageRow
from ..call import Call, handles
from ..console._pages import revenue_in_view, statement_in_view, team_in_view

PAGE_SIZE = 20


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
async def get_statement(call: Call[None, op.GetStatementParameters]) -> AdminStatement:
    return await call.share.run(statement_records.of_statement, await statement_in_view(call))


@handles(op.get_revenue)
async def get_revenue(call: Call[None, op.GetRevenueParameters]) -> AdminRevenue:
    return await call.share.run(revenue.of_report, await revenue_in_view(call))


@handles(op.get_daily_usage)
async def get_daily_usage(call: Call[None, op.GetDailyUsageParameters]) -> AdminUsage:
    team, days = await team_in_view(call), dates.last_days(int(call.parameters.get("days", 30)))

    def read(tx: Transaction) -> list[AdminUsageRow]:
        key = accounts.key_finder(tx)
        return [
            {
                "day": dates.date_of(subject.day).isoformat(),
                "team": key(subject.key_id).team.name,
                "key_id": subject.key_id,
                "model": subject.model or None,
                "requests": sums.requests,
                "input_tokens": sums.input,
                "cached_tokens": sums.cached,
                "output_tokens": sums.output,
                "cost": dollars(sums.cost),
            }
            for subject, sums in sorted(
                usage.daily(tx, team, days).items(), key=lambda part: (part[0].day, part[0])
            )
        ]

    return {"data": await call.scan(read)}
