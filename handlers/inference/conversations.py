"""Generating and counting in the chat and Messages dialects."""

from ...gateway.dialects.chat.caller_answer import ChatCaller
from ...gateway.dialects.messages.caller_answer import MessagesCaller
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
from ._generate import count_tokens, respond


@handles(op.create_chat_completion)
async def create_chat_completion(call: Call[ChatCompletionRequest]) -> ChatCompletion | Stream:
    codec = await call.share.run_if_heavy(ChatCaller, call.body)
    return await respond(call, codec, codec.whole)


@handles(op.create_message)
async def create_message(call: Call[MessagesRequest]) -> Message | Stream:
    codec = await call.share.run_if_heavy(MessagesCaller, call.body)
    return await respond(call, codec, codec.whole)


@handles(op.count_message_tokens)
async def count_message_tokens(call: Call[CountTokensRequest]) -> TokenCount:
    codec = await call.share.run_if_heavy(MessagesCaller, call.body)
    return await count_tokens(call, codec.request)
