"""A team's pages. An operator sees them for any team, or for all."""

from ...gateway.billing import dates
from ...gateway.dialects.messages.caller_answer import MessagesCaller
from ...gateway.reports import log_filters
from ...generated import operations as op
from ...generated.models import CountTokensRequest, Message, MessagesRequest, TokenCount
from ..call import Call, Content, Stream, handles
from ..inference._generate import count_tokens, respond
from ._pages import owner_in_view, page, sees_all, team_in_view


@handles(op.show_usage)
async def show_usage(call: Call[None, op.ShowUsageParameters]) -> Content:
    from ...console.month import read_month

    team = await team_in_view(call)
    owner_id = owner_in_view(call)
    month = await call.scan(lambda tx: read_month(tx, team, owner_id))
    return await page(call, "usage", team=team, month=month, is_own=owner_id is not None)


@handles(op.show_request_log)
async def show_request_log(call: Call[None, op.ShowRequestLogParameters]) -> Content:
    from ...console.log import read_log

    team, sought = await team_in_view(call), call.parameters.get("id", "").strip()
    after, operator = call.parameters.get("after"), sees_all(call)
    log = await call.scan(
        lambda tx: read_log(
            tx,
            log_filters.read_filter(tx, team, call.parameters, owner_in_view(call)),
            sought,
            after,
            operator,
        )
    )
    filters = log_filters.given(call.parameters)
    for name in filters.keys() & {"from", "to"}:  # a date field cannot show `yesterday`
        filters[name] = dates.date_of(dates.between(filters[name], None).start).isoformat()
    return await page(
        call,
        "requests",
        team=team,
        log=log,
        is_own=owner_in_view(call) is not None,
        sought=sought,
        after=after,
        filters=filters,
        outcomes=log_filters.OUTCOMES,
    )


@handles(op.export_request_log)
async def export_request_log(call: Call[None, op.ExportRequestLogParameters]) -> Stream:
    from ...console.export import log_as_csv

    team = await team_in_view(call)
    wanted = await call.scan(
        lambda tx: log_filters.read_filter(tx, team, call.parameters, owner_in_view(call))
    )
    call.reply_headers["content-disposition"] = 'attachment; filename="requests.csv"'
    return Stream("text/csv; charset=utf-8", log_as_csv(call, wanted, sees_all(call)))


@handles(op.show_playground)
async def show_playground(call: Call[None]) -> Content:
    models = call.deployment.models.configured(call.key, "chat")
    return await page(call, "playground", models=models)


@handles(op.create_playground_message)
async def create_playground_message(call: Call[MessagesRequest]) -> Message | Stream:
    codec = await call.share.run_if_heavy(MessagesCaller, call.body, show_reasoning=True)
    return await respond(call, codec, codec.whole)


@handles(op.count_playground_tokens)
async def count_playground_tokens(call: Call[CountTokensRequest]) -> TokenCount:
    codec = await call.share.run_if_heavy(MessagesCaller, call.body)
    return await count_tokens(call, codec.request)
