"""A team's usage and its log. An operator sees them for any team, or for all."""

import secrets
from urllib.parse import urlencode

from ...gateway.billing import dates
from ...gateway.errors import BadRequest, NotFound, Refusal
from ...gateway.models.catalog import Model
from ...gateway.reports import explanations, log_filters
from ...gateway.store.log import LogFilter
from ...gateway.store.management import Page
from ...gateway.store.rows import Team
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import AdjustmentForm
from ..admin import _accounts as admin
from ..call import Call, Content, Redirect, Stream, handles
from ._forms import typed
from ._pages import MAX_CHOICES, go_to, owner_in_view, page, sees_all, team_in_view

USUAL_DAYS = 30


@handles(op.show_usage)
async def show_usage(call: Call[None, op.ShowUsageParameters]) -> Content:
    from ...console.limits import read_budgets
    from ...console.month import read_month

    team, owner_id = await team_in_view(call), owner_in_view(call)
    days = int(call.parameters.get("days", USUAL_DAYS))
    key, person_id = (None, call.person.id) if call.person else (None if sees_all(call) else call.key, None)
    month, budgets = await call.scan(
        lambda tx: (read_month(tx, team, owner_id, days), read_budgets(tx, key, person_id))
    )
    return await page(
        call, "usage", team=team, month=month, key=key, budgets=budgets, is_own=owner_id is not None
    )


@handles(op.show_request_log)
async def show_request_log(call: Call[None, op.ShowRequestLogParameters]) -> Content:
    try:
        team = await team_in_view(call)
    except NotFound as missing:
        return await _log_page(call, call.parameters, None, NotFound(missing.message, param="team"))
    return await _log_page(call, call.parameters, team)


@handles(op.submit_refund)
async def submit_refund(call: Call[AdjustmentForm, op.SubmitRefundParameters]) -> Content | Redirect:
    given, inference_id = typed(call.body), call.body.get("inference_id", "").strip()
    if not inference_id:  # or it would be an adjustment
        raise BadRequest("a refund needs the Inference-Id of its request", param="inference_id")
    try:
        await admin.adjust(call, call.parameters["team"], given)
    except BadRequest as problem:
        return await _log_page(call, {"id": inference_id}, None, problem, "refund")
    return go_to(call, f"/console/requests?{urlencode({'id': inference_id})}")


@handles(op.export_request_log)
async def export_request_log(call: Call[None, op.ExportRequestLogParameters]) -> Stream:
    from ...console.export import log_as_csv

    team, models = await team_in_view(call), call.deployment.config.models
    wanted = await call.scan(
        lambda tx: log_filters.read_filter(tx, team, call.parameters, models, owner_in_view(call))
    )
    call.reply_headers["content-disposition"] = 'attachment; filename="requests.csv"'
    return Stream("text/csv; charset=utf-8", log_as_csv(call, wanted, sees_all(call)))


async def _log_page(
    call: Call,
    query: op.ShowRequestLogParameters,
    team: Team | None,
    problem: Refusal | None = None,
    form: str = "filters",
) -> Content:
    """`problem` is why `form` was refused. A filter at fault leaves the list empty."""
    from ...console import choices
    from ...console.log import Row, read_log

    sought, after = query.get("id", "").strip(), query.get("after")
    filters, owner_id, wanted = log_filters.given(query), owner_in_view(call), None
    if not (problem and form == "filters"):
        try:
            models = call.deployment.config.models
            wanted = await call.scan(lambda tx: log_filters.read_filter(tx, team, query, models, owner_id))
        except (BadRequest, NotFound) as refusal:
            problem = refusal
        else:
            filters = _as_fields(filters, wanted)
    if problem and "text/html" not in call.headers.get("accept", ""):
        raise problem

    def read(tx: Transaction) -> tuple[Page[Row], explanations.Tally | None, dict[str, str] | None]:
        keys = None if sought else choices.keys(tx, team, owner_id, MAX_CHOICES)
        if wanted is None:
            return Page([], has_more=False), None, keys
        tally = None if sought or after else explanations.tally(tx, wanted)
        return read_log(tx, wanted, sought, after, sees_all(call)), tally, keys

    log, tally, keys = await call.scan(read)
    return await page(
        call,
        "requests",
        problem.status if problem else 200,
        team=team,
        log=log,
        tally=tally,
        is_own=owner_id is not None,
        sought=sought if wanted else "",
        after=after,
        filters=filters,
        keys=keys,
        models=choices.models(await _models_in_view(call), (row.entry.model for row in log.rows)),
        problem=problem,
        entered={form: query if form == "filters" else call.body} if problem else {},
        # A refund's form comes with its idempotency key, so that sending it twice pays once.
        reference=f"console-{secrets.token_hex(8)}",
    )


def _as_fields(filters: dict[str, str], wanted: LogFilter) -> dict[str, str]:
    """A date field cannot show `yesterday`, and the lists go by id."""
    days = {
        name: dates.date_of(dates.between(filters[name], None).start).isoformat()
        for name in filters.keys() & {"from", "to"}
    }
    return filters | days | log_filters.given({"key": wanted.key_id, "model": wanted.model})


async def _models_in_view(call: Call) -> list[Model]:
    if sees_all(call):
        return list(call.deployment.catalog.models.values())
    models = call.deployment.models
    return models.configured(None) if call.person else await models.available(call.key)
