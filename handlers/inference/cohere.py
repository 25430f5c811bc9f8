"""Generating in Cohere's dialect."""

from ...gateway.dialects.cohere.caller_answer import CohereCaller
from ...generated import operations as op
from ...generated.models import CohereChatRequest, CohereChatResponse
from ..call import Call, Stream, handles
from ._generate import respond


@handles(op.create_cohere_chat)
async def create_cohere_chat(call: Call[CohereChatRequest]) -> CohereChatResponse | Stream:
    codec = await call.share.run_if_heavy(CohereCaller, call.body)
    return await respond(call, codec, codec.whole)
