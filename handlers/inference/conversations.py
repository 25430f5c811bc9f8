"""Generating and counting in the chat and Messages dialects."""

from ...gateway.dialects.chat.caller_answer import ChatCaller
from ...gateway.dialects.messages.caller_answer import MessagesCaller
from ...gateway.limits.limiter import off_loop_if_heavy
from ...generated import operations as op
from ...generated.models import (
    ChatCompletion,
    ChatCompletionRequest,
    CountTokensRequest,
    Message,
    MessagesRequest,
    TokenCount,
)
from ..call import Call, Stream, handles
from ._generate import count_tokens, generate


@handles(op.create_chat_completion)
async def create_chat_completion(call: Call[ChatCompletionRequest]) -> ChatCompletion | Stream:
    codec = await off_loop_if_heavy(ChatCaller, call.body)
    return await generate(call, codec, codec.whole)


@handles(op.create_message)
async def create_message(call: Call[MessagesRequest]) -> Message | Stream:
    codec = await off_loop_if_heavy(MessagesCaller, call.body)
    return await generate(call, codec, codec.whole)


@handles(op.count_message_tokens)
async def count_message_tokens(call: Call[CountTokensRequest]) -> TokenCount:
    codec = await off_loop_if_heavy(MessagesCaller, call.body)
    return await count_tokens(call, codec.request)
