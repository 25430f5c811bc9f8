"""Reads a caller's Responses body as a Request."""

from collections.abc import Mapping, Sequence
from typing import Any

from ....generated.models import (
    CompactRequest,
    ResponsesInputItem,
    ResponsesRequest,
    ResponsesTextOptions,
    ResponsesTool,
)
from ...conversation import HostedTool, Message, Original, OutputFormat, Request, Text, Thinking
from ...errors import BadRequest
from ..content import refuse_fields, set_fields
from ..fields import table
from ..hosted_tools import whole_number
from .code_interpreter import without_outputs
from .history import InputReader
from .tools import DeclaredTools

_REFUSED = {
    "background_options": "there are none",
    "prompt": "no prompt is stored, so send its text in `instructions`",
    "access_programs": "those are the operator's",
}
_FOR_OPENAI = {
    "context_management": "call /responses/compact, or set `truncation`",
    "moderation": "this model's server does not moderate a response",
}
_PERHAPS_REFUSED = frozenset({*_REFUSED, *_FOR_OPENAI, "reasoning", "prompt_cache_options"})

_TOOL = table(
    "type name description parameters strict format output_schema allowed_callers execution environment "
    "display_width display_height vector_store_ids filters max_num_results container",
    ranking_options=table("score_threshold hybrid_search"),
)
_TOOLS = _TOOL | {"tools": _TOOL}
FIELDS = table(
    "model instructions tool_choice parallel_tool_calls max_output_tokens max_tool_calls temperature top_p "
    "presence_penalty frequency_penalty top_logprobs stream include store previous_response_id conversation "
    "background truncation metadata prompt_cache_key prompt_cache_options service_tier",
    input=table(
        "type id role status phase call_id name namespace arguments input output summary encrypted_content "
        "server_label approval_request_id approve reason error "
        "action actions operation execution queries results result output_format code container_id outputs",
        content=table(
            "type text refusal image_url detail file_id file_data file_url filename audio_url input_audio "
            "prompt_cache_breakpoint"
        ),
        tools=_TOOLS,
    ),
    tools=_TOOLS,
    reasoning=table("effort summary"),
    text=table("format"),
)


def read_request(
    body: ResponsesRequest, history: Sequence[ResponsesInputItem] = ()
) -> tuple[Request, DeclaredTools]:
    """The request, and its tools as the caller declared them, which the answer needs.

    `history` goes before the body's own input.
    """
    original = Original("responses")
    if not body.keys().isdisjoint(_PERHAPS_REFUSED):
        _check_settings(body, original)
    items = input_items(body)
    declared_tools = DeclaredTools(_tool_lists(body, [*history, *items] if history else items), original)
    tools, tool_choice = declared_tools.offer(body.get("tool_choice") or "auto")
    messages = InputReader(items, declared_tools, history=history).messages()
    if instructions := body.get("instructions"):
        messages.insert(0, Message("system", [Text(instructions)]))
        messages[0].wire = []
    if not messages:
        raise BadRequest("input must hold at least one message", param="input")
    original.tools = declared_tools.callers_own(tools)
    original.tool_choice = None if declared_tools.file_search else tool_choice
    hosted = declared_tools.hosted
    for tool in hosted:
        tool.max_calls = whole_number(body, "max_tool_calls")
    if body.get("context_management") or any(item.get("type") == "compaction_trigger" for item in items[-1:]):
        hosted = [*hosted, HostedTool("compaction", "context_management", {}, "compaction", max_calls=1)]

    include = body.get("include") or []
    effort = (body.get("reasoning") or {}).get("effort")
    max_tokens = body.get("max_output_tokens")
    alternatives = int(body.get("top_logprobs") or 0)
    request = Request(
        model=body["model"],
        messages=messages,
        tools=tools,
        tool_choice=tool_choice,
        parallel_tool_calls=body.get("parallel_tool_calls") if tools else None,
        max_tokens=int(max_tokens) if max_tokens else None,
        stream=bool(body.get("stream")),
        sampling=set_fields(body, "temperature", "top_p", "presence_penalty", "frequency_penalty"),
        logprobs=alternatives if alternatives or "message.output_text.logprobs" in include else None,
        output_format=_output_format(body.get("text") or {}),
        thinking=Thinking(effort) if effort else None,
        source=without_outputs(body),
        original=original,
        hosted_tools=hosted,
        max_tool_calls=whole_number(body, "max_tool_calls"),
        shows_reasoning=(body.get("reasoning") or {}).get("summary") not in (None, "none"),
        marks_cache=(body.get("prompt_cache_options") or {}).get("mode") == "explicit",
    )
    return request, declared_tools


def check_items(items: Sequence[ResponsesInputItem], param: str) -> None:
    """Raises what every route would for a request that had them in its input."""
    InputReader(items, DeclaredTools(_tool_lists({"model": ""}, items), Original("responses")), param=param)


def conversation_id(body: ResponsesRequest) -> str | None:
    named = body.get("conversation")
    if not isinstance(named, dict):
        return named or None
    if isinstance(given := named.get("id"), str) and given:
        return given
    raise BadRequest("conversation must be an id, or an object with an `id`", param="conversation")


def input_items(body: ResponsesRequest | CompactRequest) -> list[ResponsesInputItem]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def _check_settings(body: Mapping[str, Any], original: Original) -> None:
    refuse_fields(body, _REFUSED)
    reasoning = body.get("reasoning") or {}
    cache_options = body.get("prompt_cache_options") or {}
    for param, used, reason in (
        *((name, body.get(name), reason) for name, reason in _FOR_OPENAI.items()),
        ("reasoning.mode", reasoning.get("mode") not in (None, "standard"), "set `reasoning.effort`"),
        ("reasoning.experimental", reasoning.get("experimental"), "set `reasoning.effort`"),
        ("prompt_cache_options.prewarm", cache_options.get("prewarm"), "every request generates"),
    ):
        if used:
            original.needs_provider(param, reason)


def _tool_lists(
    body: ResponsesRequest, items: Sequence[ResponsesInputItem]
) -> list[tuple[str, list[ResponsesTool]]]:
    declared = [("tools", body.get("tools") or [])]
    for index, item in enumerate(items):
        if "type" in item and (item["type"] == "additional_tools" or item["type"] == "tool_search_output"):
            declared.append((f"input[{index}].tools", item["tools"]))
    return declared


def _output_format(text: ResponsesTextOptions) -> OutputFormat | None:
    form = text.get("format")
    if form is None:
        return None
    if form["type"] == "json_schema":
        return OutputFormat(form["schema"], form["name"], form.get("description"), form.get("strict"))
    return OutputFormat() if form["type"] == "json_object" else None
