"""One conversation with tools in each caller's dialect: short turns in several scripts, unlike an agent's."""

import json
import random
from collections.abc import Callable
from typing import Any, NamedTuple

from tests.support.upstream.gemini import SIGNATURE

Json = dict[str, Any]
LIMIT = 4000
_WORDS = """order parcel refund invoice the a was has not been sent to on by Tuesday warehouse late
Größe café посылка склад 订单 仓库 📦 "fragile" 12 4.50 #8841 and with. from, why?""".split()  # noqa: SIM905


class Round(NamedTuple):
    """Four messages."""

    question: str
    call_id: str
    tool: str
    arguments: Json
    result: str
    answer: str


def text(words: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=words))


def rounds(count: int) -> list[Round]:
    return [
        Round(text(30, n), f"call_{n}", f"tool_{n % 10}", {"order": n}, text(120, n + 1), text(50, n + 2))
        for n in range(count)
    ]


def _functions(scale: int, schema_field: str) -> list[Json]:
    fields = {"order": "integer", "note": "string", "urgent": "boolean"}
    properties = {name: {"type": kind, "description": text(8)} for name, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "required": ["order"]}
    return [
        {"name": f"tool_{n}", "description": text(20, n), schema_field: schema} for n in range(10 * scale)
    ]


def _said(role: str, content: object) -> Json:
    return {"role": role, "content": content}


def chat(model: str, scale: int, stream: bool) -> tuple[str, Json]:
    turns = []
    for each in rounds(20 * scale):
        function = {"name": each.tool, "arguments": json.dumps(each.arguments)}
        turns += [
            _said("user", each.question),
            {
                "role": "assistant",
                "tool_calls": [{"id": each.call_id, "type": "function", "function": function}],
            },
            _said("tool", each.result) | {"tool_call_id": each.call_id},
            _said("assistant", each.answer),
        ]
    tools = [{"type": "function", "function": each} for each in _functions(scale, "parameters")]
    body = {"model": model, "messages": turns[:-1], "tools": tools, "max_tokens": LIMIT, "stream": stream}
    return "/v1/chat/completions", body


def cohere(model: str, scale: int, stream: bool) -> tuple[str, Json]:
    return "/v2/chat", chat(model, scale, stream)[1]


def responses(model: str, scale: int, stream: bool) -> tuple[str, Json]:
    items = []
    for each in rounds(20 * scale):
        call = {"call_id": each.call_id, "name": each.tool, "arguments": json.dumps(each.arguments)}
        items += [
            _said("user", each.question),
            {"type": "function_call", **call},
            {"type": "function_call_output", "call_id": each.call_id, "output": each.result},
            _said("assistant", each.answer),
        ]
    tools = [{"type": "function", **each} for each in _functions(scale, "parameters")]
    body = {"model": model, "input": items[:-1], "tools": tools, "max_output_tokens": LIMIT}
    return "/v1/responses", body | {"stream": stream, "store": False}


def messages(model: str, scale: int, stream: bool) -> tuple[str, Json]:
    turns = []
    for each in rounds(20 * scale):
        call = {"type": "tool_use", "id": each.call_id, "name": each.tool, "input": each.arguments}
        turns += [
            _said("user", each.question),
            _said("assistant", [call]),
            _said("user", [{"type": "tool_result", "tool_use_id": each.call_id, "content": each.result}]),
            _said("assistant", each.answer),
        ]
    tools = _functions(scale, "input_schema")
    body = {"model": model, "messages": turns[:-1], "tools": tools, "max_tokens": LIMIT, "stream": stream}
    return "/v1/messages", body


def gemini(model: str, scale: int, stream: bool) -> tuple[str, Json]:
    turns = []
    for each in rounds(20 * scale):
        parts = [
            {"text": each.question},
            {"functionCall": {"name": each.tool, "args": each.arguments}, "thoughtSignature": SIGNATURE},
            {"functionResponse": {"name": each.tool, "response": {"output": each.result}}},
            {"text": each.answer},
        ]
        turns += [{"role": ("user", "model")[n % 2], "parts": [part]} for n, part in enumerate(parts)]
    tools = [{"functionDeclarations": _functions(scale, "parametersJsonSchema")}]
    body = {"contents": turns[:-1], "tools": tools, "generationConfig": {"maxOutputTokens": LIMIT}}
    return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}", body


DIALECTS: dict[str, Callable[[str, int, bool], tuple[str, Json]]] = {
    each.__name__: each for each in (chat, responses, messages, gemini, cohere)
}
