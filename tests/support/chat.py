"""Calls any of the three core dialects through its SDK, and gives the answer in one shape."""

import json
from dataclasses import dataclass, field

from openai.lib.streaming.chat import ChatCompletionStreamState

from .gateway import PROMPT

DIALECTS = ["chat", "messages", "responses"]
PARAMETERS = {"type": "object", "properties": {"bin": {"type": "string"}}}
STOCK = {"type": "function", "function": {"name": "stock", "parameters": PARAMETERS}}


@dataclass
class Heard:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # (name, arguments)
    call_ids: list = field(default_factory=list)
    finish: str | None = None  # in the dialect's own words
    tokens: tuple = ()  # prompt, cached, output


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def complete(customer, stream=False, **fields):
    """A chat completion. A streamed one is put together by the SDK's own accumulator."""
    fields = {"model": "m", "messages": PROMPT, **fields}
    if not stream:
        return customer.openai.chat.completions.create(**fields)
    state = ChatCompletionStreamState()
    for piece in customer.openai.chat.completions.create(**fields, stream=True):
        state.handle_chunk(piece)
    return state.current_completion_snapshot


def hear(customer, dialect, stream):
    return {"chat": _chat, "messages": _messages, "responses": _responses}[dialect](customer, stream)


def _chat(customer, stream):
    answer = complete(customer, stream, tools=[STOCK], max_tokens=2000)
    [choice], usage = answer.choices, answer.usage
    calls = choice.message.tool_calls or []
    return Heard(
        choice.message.content or "",
        getattr(choice.message, "reasoning_content", ""),
        [(call.function.name, json.loads(call.function.arguments)) for call in calls],
        [call.id for call in calls],
        choice.finish_reason,
        (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens),
    )


def _messages(customer, stream):
    fields = {
        "model": "m",
        "messages": PROMPT,
        "max_tokens": 2000,
        "thinking": {"type": "adaptive"},
        "tools": [{"name": "stock", "input_schema": PARAMETERS}],
    }
    if stream:
        with customer.anthropic.messages.stream(**fields) as events:
            open_block = None
            for event in events:
                if event.type == "content_block_start":
                    assert open_block is None
                    open_block = event.index
                elif event.type in ("content_block_delta", "content_block_stop"):
                    assert event.index == open_block
                    open_block = None if event.type == "content_block_stop" else open_block
            answer = events.get_final_message()
    else:
        answer = customer.anthropic.messages.create(**fields)
    calls = [block for block in answer.content if block.type == "tool_use"]
    usage = answer.usage
    cached = usage.cache_read_input_tokens or 0
    return Heard(
        "".join(block.text for block in answer.content if block.type == "text"),
        "".join(block.thinking for block in answer.content if block.type == "thinking"),
        [(call.name, call.input) for call in calls],
        [call.id for call in calls],
        answer.stop_reason,
        (usage.input_tokens + cached, cached, usage.output_tokens),
    )


def _responses(customer, stream):
    fields = {
        "model": "m",
        "input": PROMPT,
        "max_output_tokens": 2000,
        "include": ["reasoning.encrypted_content"],
        "tools": [{"type": "function", **STOCK["function"]}],
    }
    if stream:
        with customer.openai.responses.stream(**fields) as events:
            received = list(events)
        answer = received[-1].response
        # The last event repeats the whole answer, so hold it to what the SDK built from the deltas.
        built = {event.output_index: event.snapshot for event in received if hasattr(event, "snapshot")}
        assert built == {
            index: item.arguments if item.type == "function_call" else item.content[0].text
            for index, item in enumerate(answer.output)
            if item.type != "reasoning"
        }
    else:
        answer = customer.openai.responses.create(**fields)
    calls = [item for item in answer.output if item.type == "function_call"]
    thoughts = [item.content or item.summary for item in answer.output if item.type == "reasoning"]
    usage = answer.usage
    return Heard(
        answer.output_text,
        "".join(part.text for parts in thoughts for part in parts),
        [(call.name, json.loads(call.arguments)) for call in calls],
        [call.call_id for call in calls],
        answer.incomplete_details.reason if answer.incomplete_details else answer.status,
        (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
    )
