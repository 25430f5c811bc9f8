"""Generating in Cohere's dialect."""

from ...gateway.dialects.cohere.caller_answer import CohereCaller
from ...gateway.limits.limiter import off_loop_if_heavy
from ...generated import operations as op
from ...generated.models import CohereChatRequest, CohereChatResponse
from ..call import Call, Stream, handles
from ._generate import generate


@handles(op.create_cohere_chat)
async def create_cohere_chat(call: Call[CohereChatRequest]) -> CohereChatResponse | Stream:
    codec = await off_loop_if_heavy(CohereCaller, call.body)
    return await generate(call, codec, codec.whole)
