"""What Claude's models refuse beyond the shape of a request: schemas, forced calls and moved thinking."""

import json
import re

from .script import Refuse

# These refuse a forced call, and bind thinking to its prefix.
NEWEST = ("claude-sonnet-5-5", "claude-fable-5-1")
BINDING_BETA = "thinking-binding-controls-2026-08-01"
UNENFORCEABLE = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "oneOf", "not"}
UNENFORCEABLE |= {"minLength", "maxLength", "maxItems", "uniqueItems"}


def _demand(condition, message):
    if not condition:
        raise Refuse(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _check_schema(schema):
    if not isinstance(schema, dict):
        return
    _demand(not schema.keys() & UNENFORCEABLE, f"{schema.keys() & UNENFORCEABLE} is not supported")
    _demand(schema.get("minItems", 0) <= 1, "'minItems' values other than 0 or 1 are not supported")
    if schema.get("type") == "object":
        _demand(schema.get("additionalProperties") is False, "'additionalProperties' must be set to false")
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for inner in [*named, *schema.get("anyOf", []), *schema.get("allOf", []), schema.get("items")]:
        _check_schema(inner)


def check(upstream, body, binding):
    _check_schema(body.get("output_config", {}).get("format", {}).get("schema"))
    for tool in body.get("tools", []):
        _check_schema(tool.get("strict") and tool["input_schema"])
    if body["model"].startswith("claude-3-haiku"):
        _demand(body["max_tokens"] <= 4096, "max_tokens: at most 4096 for this model")
    if body["model"] not in NEWEST:
        return
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    _demand(not forced, 'tool_choice: type "tool" and "any" are not supported for this model')
    turns = body["messages"]
    for index, turn in enumerate(turns):
        if any(block["type"] == "thinking" for block in _listed(turn["content"])):
            _demand(
                binding == {"prefix_mismatch_behavior": "drop_block"}
                or any(_prefix(body, index) == _prefix(seen.body) for seen in upstream.requests[:-1]),
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
            )


def _prefix(body, end=None):
    turns = [turn | {"content": _listed(turn["content"])} for turn in body.get("messages", [])[:end]]
    text = json.dumps([body.get("system"), body.get("tools"), turns])
    return re.sub(r', "cache_control": {[^}]*}', "", text)


def take_binding(seen, body):
    """Removes the beta's field, which the SDK's stable types lack."""
    thinking = body.get("thinking", {})
    if thinking.get("type") not in ("adaptive", "enabled") or BINDING_BETA not in seen.headers.get(
        "anthropic-beta", ""
    ):
        return None
    body["thinking"] = {name: value for name, value in thinking.items() if name != "block_binding"}
    return thinking.get("block_binding")
