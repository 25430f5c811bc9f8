"""Generating in Cohere's dialect."""

from ..gateway.dialects.cohere.caller import CohereCaller
from ..generated.models import CohereChatRequest
from ._shared import generate
from .call import Call, Reply


async def create_cohere_chat(call: Call[CohereChatRequest]) -> Reply:
    return await generate(call, CohereCaller(call.body))
