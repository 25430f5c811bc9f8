"""What the deployment earned and cost, as a page and as CSV."""

from ...gateway.billing import dates
from ...gateway.errors import BadRequest, NotFound
from ...gateway.reports import revenue
from ...generated import operations as op
from ..admin._exports import csv_file
from ..call import Call, Content, Stream, handles
from ._pages import days_in_view, filtered_page, revenue_in_view, team_in_view


@handles(op.show_revenue)
async def show_revenue(call: Call[None, op.ShowRevenueParameters]) -> Content:
    from ...console.statement import SHOWN

    try:
        team, days = await team_in_view(call), days_in_view(call)
    except (BadRequest, NotFound) as problem:
        return await filtered_page(call, "revenue", problem)
    reports = await call.scan(
        lambda tx: [revenue.read_report(tx, team, days, (by,), SHOWN) for by in ("team", "model")]
    )
    return await filtered_page(call, "revenue", team=team, days=days, reports=reports)


@handles(op.export_revenue)
async def export_revenue(call: Call[None, op.ExportRevenueParameters]) -> Stream:
    team, days, by = await revenue_in_view(call)
    name = f"revenue-{dates.date_of(days[0])}-{dates.date_of(days[-1])}"
    return csv_file(call, name, lambda tx: revenue.rows(revenue.read_report(tx, team, days, by)))
