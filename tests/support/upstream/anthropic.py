"""Anthropic's Messages protocol, directly and through Vertex AI, as strict as the real API."""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import cache
from types import UnionType
from typing import Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

from . import claude
from .script import Refuse, count_words

PATH = r".*/messages|.*/publishers/anthropic/models/.*:(rawPredict|streamRawPredict)"
MEDIA_TOKENS = 85
REDACTED = "b3BhcXVl"  # the only redacted thinking that it accepts
SAMPLING = ("temperature", "top_p", "top_k")  # gone from the SDK's types, but not from API version 2023-06-01
UNTYPED = (*SAMPLING, "stream", "safeguards")
# The thinking types that each model takes. Any other model takes those of Claude 4.6.
THINKING = {
    "claude-haiku-4-5-20251001": ("enabled", "disabled"),
    "claude-opus-4-6": ("enabled", "adaptive", "disabled"),
    "claude-opus-5": ("adaptive", "disabled"),
    "claude-sonnet-5-5": ("adaptive", "between_tools"),
    "claude-fable-5-1": ("adaptive",),
}
STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}


def signature(thinking):
    return hashlib.sha256(thinking.encode()).hexdigest()


def _demand(condition, message):
    if not condition:
        raise Refuse(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


@cache
def _fields(kind):
    marked = get_type_hints(kind, include_extras=True)
    required = {name for name, hint in marked.items() if get_origin(hint) is Required}
    return get_type_hints(kind), required


def _matches(value, kind):
    """Whether a value is of one of the SDK's types, with no key to spare."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_matches(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(kind):
        hints, required = _fields(kind)
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(_matches(item, hints[name]) for name, item in value.items())
        )
    if origin is dict:
        return isinstance(value, dict)
    if origin and issubclass(origin, Iterable):
        return isinstance(value, list) and all(_matches(item, arguments[0]) for item in value)
    return kind is object or type(value) is kind


def _check_types(body, kind):
    hints, required = _fields(kind)
    for name in required:
        _demand(name in body, f"{name}: Field required")
    for name, value in body.items():
        _demand(name in hints, f"{name}: Extra inputs are not permitted")
        _demand(_matches(value, hints[name]), f"{name}: Input is not valid")


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _blocks(body):
    for block in _listed(body.get("system", [])) + [
        b for turn in body["messages"] for b in _listed(turn["content"])
    ]:
        yield block
        if block["type"] == "tool_result":
            yield from _listed(block.get("content") or [])


def _check_turns(turns, takes_system):
    _demand(turns, "messages: at least one message is required")
    calls, previous = [], None
    for turn in turns:
        role, blocks = turn["role"], _listed(turn["content"])
        if role == "system":
            _demand(previous and takes_system, 'messages: Unexpected role "system"')
            continue
        _demand(blocks, "messages: all messages must have non-empty content")
        _demand(
            blocks[-1]["type"] != "thinking", "The final block in an assistant message cannot be `thinking`"
        )
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        _demand(
            sorted(results) == sorted(calls), "each `tool_use` needs one `tool_result` in the next message"
        )
        first = blocks[: len(results)]
        _demand(
            all(block["type"] == "tool_result" for block in first), "`tool_result` blocks must come first"
        )
        calls, previous = [block["id"] for block in blocks if block["type"] == "tool_use"], role
    last = blocks[-1].get("text", "") if role == "assistant" else ""
    _demand(last == last.rstrip(), "final assistant content cannot end with trailing whitespace")


def _check_prompt(body):
    _check_turns(body["messages"], "enabled" not in THINKING.get(body["model"], ()))
    blocks, tools = list(_blocks(body)), body.get("tools", [])
    cites = any(block.get("citations") for block in blocks)
    for block in blocks:
        match block["type"]:
            case "text":
                _demand(
                    block["text"].strip() or cites, "text content blocks must contain non-whitespace text"
                )
            case "thinking":
                _demand(
                    block["signature"] == signature(block["thinking"]),
                    "Invalid `signature` in `thinking` block",
                )
            case "redacted_thinking":
                _demand(block["data"] == REDACTED, "Invalid `data` in `redacted_thinking` block")
            case "tool_use":
                _demand(
                    re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern"
                )
            case "tool_result":
                _demand(
                    block.get("content") or not block.get("is_error"), "content cannot be empty if `is_error`"
                )
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    _demand(len(ids) == len(set(ids)), "`tool_use` ids must be unique")
    for tool in (tool for tool in tools if "input_schema" in tool):
        _demand(
            re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), "tools.name: String should match pattern"
        )
        _demand(tool["input_schema"].get("type") == "object", "tools.input_schema.type: Field required")
    _demand(tools or "tool_choice" not in body, "tool_choice may only be specified while providing tools")
    marks = sum("cache_control" in item for item in [body, *blocks, *tools])
    _demand(marks <= 4, "A maximum of 4 blocks with cache_control may be provided")


def check_tuning(body):
    kinds = THINKING.get(body["model"], THINKING["claude-opus-4-6"])
    thinking = body.get("thinking", {})
    kind, effort = thinking.get("type"), body.get("output_config", {}).get("effort")
    _demand(kind in (None, *kinds), f'"thinking.type.{kind}" is not supported for this model')
    _demand(not effort or "adaptive" in kinds, "This model does not support the effort parameter")
    _demand(effort != "xhigh" or "enabled" not in kinds, "This model does not support effort level 'xhigh'")
    if kind == "enabled":
        _demand(thinking["budget_tokens"] >= 1024, "thinking.budget_tokens: Input should be at least 1024")
        _demand(
            thinking["budget_tokens"] < body["max_tokens"], "`max_tokens` must be greater than the budget"
        )
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        _demand(not forced, "Thinking may not be enabled when tool_choice forces tool use")
    _demand(0 <= body.get("temperature", 1) <= 1, "temperature: range: 0..1")
    _demand(
        not ("temperature" in body and "top_p" in body), "`temperature` and `top_p` cannot both be specified"
    )
    _demand("enabled" in kinds or not body.keys() & SAMPLING, "sampling is not supported for this model")
    if kind in ("enabled", "adaptive"):
        untouched = body.get("temperature", 1) == 1 and body.get("top_p", 1) >= 0.95 and "top_k" not in body
        _demand(untouched, "sampling may not be changed when thinking is enabled")


def _direct(seen):
    """The body as the direct API takes it. Vertex AI has the version in it, and the model in the path."""
    body = dict(seen.body)
    if "/publishers/" not in seen.path:
        _demand(
            seen.headers.get("anthropic-version") == "2023-06-01", "anthropic-version: header is required"
        )
        return body
    _demand(body.pop("anthropic_version", None) == "vertex-2023-10-16", "anthropic_version: Field required")
    if "/count-tokens:" not in seen.path:
        _demand("model" not in body, "model: Extra inputs are not permitted")
        body["model"] = seen.path.rpartition("/models/")[2].partition(":")[0]
    return body


def check(upstream, seen):
    from anthropic.types import beta, message_create_params

    body = _direct(seen)
    binding = claude.take_binding(seen, body)
    body["messages"] = [{k: v for k, v in turn.items() if k != "clear_at"} for turn in body["messages"]]
    params = beta.message_create_params if "anthropic-beta" in seen.headers else message_create_params
    _check_types({k: v for k, v in body.items() if k not in UNTYPED}, params.MessageCreateParamsBase)
    _check_prompt(body)
    check_tuning(body)
    claude.check(upstream, body, binding)
    if upstream.window:
        prompt = count(upstream, body)
        _demand(prompt <= upstream.window, f"prompt is too long: {prompt} tokens > {upstream.window} maximum")


def _size(block):
    if block["type"] in ("image", "document"):
        return MEDIA_TOKENS
    return count_words(json.dumps(block["input"]) if "input" in block else block.get("text", ""))


def count(upstream, body):
    """A toy tokenizer: a token per word or sign, four per turn, and three to begin the answer."""
    tools = count_words(json.dumps(body["tools"])) if body.get("tools") else 0
    return 3 + upstream.scaffolding + tools + 4 * len(body["messages"]) + sum(map(_size, _blocks(body)))


def output_limit(body):
    return body["max_tokens"]


def _count_tokens(upstream, seen):
    from anthropic.types import beta, message_count_tokens_params

    body = _direct(seen)
    claude.take_binding(seen, body)
    params = (
        beta.message_count_tokens_params if "anthropic-beta" in seen.headers else message_count_tokens_params
    )
    _check_types(body, params.MessageCountTokensParams)
    _check_prompt(body)
    return {"input_tokens": count(upstream, body)}


def _usage(tokens):
    return {
        "input_tokens": tokens.input,
        "cache_read_input_tokens": tokens.cached,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": tokens.output,
        "output_tokens_details": {"thinking_tokens": tokens.reasoning},
        "cache_creation": {
            "ephemeral_5m_input_tokens": tokens.cache_write - tokens.one_hour,
            "ephemeral_1h_input_tokens": tokens.one_hour,
        },
        "service_tier": "priority" if tokens.tier == "priority" else "standard",
        "speed": "fast" if tokens.tier == "fast" else None,
    }


def _content(reply):
    """Each block as it starts, the field that its deltas fill, and their text."""
    if reply.reasoning:
        yield {"type": "thinking", "thinking": "", "signature": ""}, "thinking", reply.reasoning
    if reply.text:
        yield {"type": "text", "text": ""}, "text", reply.text
    for number, call in enumerate(reply.calls):
        start = {"type": "tool_use", "id": call.id or f"c{number}", "name": call.name, "input": {}}
        yield start, "partial_json", call.text


def _whole_block(start, field, text):
    if field == "partial_json":
        return start | {"input": json.loads(text or "{}")}
    return start | {field: text} | ({"signature": signature(text)} if field == "thinking" else {})


def _message(body, **fields):
    head = {
        "id": "msg_upstream",
        "type": "message",
        "role": "assistant",
        "model": body.get("model", "claude"),
    }
    return head | {"content": [], "stop_reason": None, "stop_sequence": None} | fields


def whole(reply, body, tokens):
    content = [_whole_block(*block) for block in _content(reply)]
    return _message(body, content=content, stop_reason=STOP_REASONS[reply.reason], usage=_usage(tokens))


def events(reply, body, tokens):
    first_usage = _usage(tokens) | {"output_tokens": 1, "output_tokens_details": None}
    yield {"type": "message_start", "message": _message(body, usage=first_usage)}
    yield {"type": "ping"}
    for index, (start, field, text) in enumerate(_content(reply)):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        kind = "input_json_delta" if field == "partial_json" else f"{field}_delta"
        deltas = [{"type": kind, field: piece} for piece in reply.pieces(text)]
        if field == "thinking":
            deltas.append({"type": "signature_delta", "signature": signature(text)})
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    # Cumulative: it repeats one input figure, and leaves another null.
    last_usage = _usage(tokens) | dict.fromkeys(("cache_read_input_tokens", "cache_creation", "speed"))
    ending = {"stop_reason": STOP_REASONS[reply.reason], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": last_usage}
    yield {"type": "message_stop"}


SIDE_ROUTES = {
    r".*/messages/count_tokens|.*/publishers/anthropic/models/count-tokens:rawPredict": _count_tokens
}
