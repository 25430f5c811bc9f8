"""Continuing raw prompts."""

from ...gateway.dialects.completions.caller_answer import CompletionsCaller
from ...gateway.limits.limiter import off_loop_if_heavy
from ...generated import operations as op
from ...generated.models import Completion, CompletionRequest
from ..call import Call, Stream, handles
from ._generate import generate


@handles(op.create_completion)
async def create_completion(call: Call[CompletionRequest]) -> Completion | Stream:
    codec = await off_loop_if_heavy(CompletionsCaller, call.body)
    return await generate(call, codec, codec.whole)
