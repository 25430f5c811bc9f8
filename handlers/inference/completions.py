"""Continuing raw prompts."""

from ...gateway.dialects.completions.caller_answer import CompletionsCaller
from ...generated import operations as op
from ...generated.models import Completion, CompletionRequest
from ..call import Call, Stream, handles
from ._generate import respond


@handles(op.create_completion)
async def create_completion(call: Call[CompletionRequest]) -> Completion | Stream:
    codec = await call.share.run_if_heavy(CompletionsCaller, call.body)
    return await respond(call, codec, codec.whole)
