"""Continuing raw prompts."""

from ..gateway.dialects.completions.caller import CompletionsCaller
from ..generated.models import CompletionRequest
from ._shared import generate
from .call import Call, Reply


async def create_completion(call: Call[CompletionRequest]) -> Reply:
    return await generate(call, CompletionsCaller(call.body))
