"""OpenAI's Responses protocol. Requests are held to the SDK's own parameter types."""

import json
import re
from collections import abc
from functools import cache
from types import UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from . import gpt
from .script import Refuse, count_words

PATH = r".*/responses"
MEDIA_TOKENS = 85
# Codex shows that the service does without these, which the SDK's types demand, and takes what they lack.
NOT_DEMANDED = ("strict", "parameters", "id", "status", "annotations", "detail", "logprobs")
UNTYPED = ("client_metadata", "id", "status")
SECRET = "gAAAA-sealed-by-the-upstream"


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def _fits(value, kind):
    """Unlike pydantic, this refuses unknown keys, as the service does, and looks inside iterables."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return _fits(value, arguments[0])
    if origin in (Union, UnionType):
        return any(_fits(value, member) for member in arguments)
    if origin is Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, arguments[1]) for item in value.values())
    if origin in (list, abc.Iterable, abc.Sequence):
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if is_typeddict(kind):
        return isinstance(value, dict) and _misfit(value, kind) is None
    return isinstance(value, (int, float) if kind is float else kind)


def _misfit(value, kind):
    fields = _fields(kind)
    required = (name for name, field in fields.items() if get_origin(field) is Required)
    missing = (name for name in required if name not in value and name not in NOT_DEMANDED)
    given = (name for name in value if value[name] is not None and name not in UNTYPED)
    wrong = (name for name in given if name not in fields or not _fits(value[name], fields[name]))
    return next(missing, None) or next(wrong, None)


def _refuse(message, code=None):
    raise Refuse(400, {"error": {"message": message, "type": "invalid_request_error", "code": code}})


def _items(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]


def count(upstream, body):
    """A toy tokenizer: a token per word or sign, four per item, and three to begin the answer."""
    total = 3 + upstream.scaffolding + count_words(json.dumps(body["tools"]) if body.get("tools") else "")
    instructions = [{"content": body["instructions"]}] if body.get("instructions") else []
    for item in [*instructions, *_items(body)]:
        content = item.get("content") or item.get("output") or item.get("arguments") or ""
        parts = content if isinstance(content, list) else [{"text": str(content)}]
        total += 4 + sum(count_words(part["text"]) if "text" in part else MEDIA_TOKENS for part in parts)
    return total


def check(upstream, seen):
    from openai.types.responses import response_create_params as params

    body = seen.body
    streams = body.get("stream")
    kind = params.ResponseCreateParamsStreaming if streams else params.ResponseCreateParamsNonStreaming
    if field := _misfit(body, kind):
        _refuse(f"Unknown parameter, or invalid value: {field}")
    gpt.check_responses(seen)
    if body.get("max_output_tokens", 16) < 16:
        _refuse("max_output_tokens is below its minimum of 16")
    if not all(
        re.fullmatch(r"[\w-]{1,64}", tool.get("name", "a"), re.ASCII) for tool in body.get("tools", [])
    ):
        _refuse("A tool's name is malformed")
    items = _items(body)
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        if item.get("type") == "reasoning" and item.get("encrypted_content") != SECRET:
            _refuse("The encrypted content could not be verified")
        if item.get("type") == "reasoning" and following.get("role") in ("user", "system"):
            _refuse("A reasoning item came without its following item")
    calls, outputs = (
        {item["call_id"] for item in items if item.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        _refuse("Calls and their outputs do not pair up")
    if upstream.window and count(upstream, body) >= upstream.window:
        _refuse("Your input exceeds the context window of this model.", "context_length_exceeded")


def _logprobs(body, pieces):
    if "message.output_text.logprobs" not in body.get("include", []):
        return []
    entries = [{"token": piece, "logprob": -0.25, "bytes": list(piece.encode())} for piece in pieces]
    return [{**entry, "top_logprobs": [entry] * body.get("top_logprobs", 0)} for entry in entries]


def _output(reply, body):
    items = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SECRET})
    if reply.text:
        logprobs = _logprobs(body, reply.pieces(reply.text))
        text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": logprobs}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        items.append(message | {"content": [text]} | gpt.phase(reply, body))
    for number, call in enumerate(reply.calls):
        ids = {"id": f"fc_{number}", "call_id": call.id or f"c{number}"}
        items.append({"type": "function_call", **ids, "name": call.name, "arguments": call.text})
    return items


def whole(reply, body, tokens):
    cut = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.reason)
    return {
        "id": "upstream-id",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "incomplete" if cut else "completed",
        "error": None,
        "incomplete_details": cut and {"reason": cut},
        "output": _output(reply, body),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": body.get("tools", []),
        "service_tier": tokens.tier,
        "usage": {
            "input_tokens": tokens.prompt,
            "input_tokens_details": {
                "cached_tokens": tokens.cached,
                "cache_write_tokens": tokens.cache_write,
            },
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": tokens.prompt + tokens.output,
        },
    }


def _item_steps(reply, body, item):
    if item["type"] == "reasoning":
        # The SDK warns that the encrypted content is not yet whole here.
        yield "output_item.added", {"item": {**item, "summary": [], "encrypted_content": SECRET[:5]}}
        place, part = {"summary_index": 0}, item["summary"][0]
        yield "reasoning_summary_part.added", {**place, "part": {**part, "text": ""}}
        for piece in reply.pieces(part["text"]):
            yield "reasoning_summary_text.delta", {**place, "delta": piece}
        yield "reasoning_summary_text.done", {**place, "text": part["text"]}
        yield "reasoning_summary_part.done", {**place, "part": part}
    elif item["type"] == "message":
        yield "output_item.added", {"item": {**item, "status": "in_progress", "content": []}}
        place, part = {"content_index": 0}, item["content"][0]
        yield "content_part.added", {**place, "part": {**part, "text": "", "logprobs": []}}
        for piece in reply.pieces(part["text"]):
            yield "output_text.delta", {**place, "delta": piece, "logprobs": _logprobs(body, [piece])}
        yield "output_text.done", {**place, "text": part["text"], "logprobs": part["logprobs"]}
        yield "content_part.done", {**place, "part": part}
    else:
        yield "output_item.added", {"item": {**item, "arguments": ""}}
        for piece in reply.pieces(item["arguments"]):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


def events(reply, body, tokens):
    final = whole(reply, body, tokens)
    begun = {**final, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    steps = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(final["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        steps += [(name, place | fields) for name, fields in _item_steps(reply, body, item)]
    steps.append((final["status"], {"response": final}))
    for number, (name, fields) in enumerate(steps):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _count_route(upstream, seen):
    from openai.types.responses.input_token_count_params import InputTokenCountParams

    if field := _misfit(seen.body, InputTokenCountParams):
        _refuse(f"Unknown parameter, or invalid value: {field}")
    return {"object": "response.input_tokens", "input_tokens": count(upstream, seen.body)}


SIDE_ROUTES = {r".*/responses/input_tokens": _count_route}
