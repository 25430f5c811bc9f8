"""The playground: its page, and the calls that its script makes."""

from ...gateway.billing.money import dollars
from ...gateway.dialects.messages.caller_answer import MessagesCaller
from ...gateway.store import log
from ...generated import operations as op
from ...generated.models import (
    CountTokensRequest,
    Message,
    MessagesRequest,
    PlaygroundAnswer,
    PlaygroundAnswerRequest,
    TokenCount,
)
from ..call import Call, Content, Stream, handles
from ..inference._generate import count_tokens, respond
from ._pages import page


@handles(op.show_playground)
async def show_playground(call: Call[None]) -> Content:
    from ...console.quickstart import MAX_TOKENS

    models = call.deployment.models.configured(call.key, "chat")
    return await page(call, "playground", models=models, max_tokens=MAX_TOKENS)


@handles(op.create_playground_message)
async def create_playground_message(call: Call[MessagesRequest]) -> Message | Stream:
    codec = await call.share.run_if_heavy(MessagesCaller, call.body, show_reasoning=True)
    return await respond(call, codec, codec.whole)


@handles(op.count_playground_tokens)
async def count_playground_tokens(call: Call[CountTokensRequest]) -> TokenCount:
    codec = await call.share.run_if_heavy(MessagesCaller, call.body)
    return await count_tokens(call, codec.request)


@handles(op.describe_playground_answer)
async def describe_playground_answer(call: Call[PlaygroundAnswerRequest]) -> PlaygroundAnswer:
    from ...console import figures, markdown

    answer: PlaygroundAnswer = {"pieces": await call.share.run(markdown.pieces, call.body["text"])}
    entries = await call.deployment.store.read(log.request, call.body["inference_id"])
    if entries and entries[0].key_id == call.key.id:
        cost = sum(entry.cost for entry in entries)
        answer["cost"], answer["rounded_cost"] = dollars(cost), figures.usd(cost, 6)
    return answer
