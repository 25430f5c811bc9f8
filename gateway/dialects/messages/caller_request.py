"""Reads a caller's Messages body as a Request."""

from collections.abc import Iterator
from typing import cast

from ....generated import models as wire
from ...conversation import (
    Json,
    Media,
    Message,
    OutputFormat,
    Part,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from ...errors import BadRequest
from ...limits.json_text import json_as_text
from ..content import refuse_fields, set_fields
from ..hosted_tools import omit_or_refuse
from .blocks import as_messages, read_blocks, read_cache, unsupported
from .client_tools import functions_for

Body = wire.MessagesRequest | wire.CountTokensRequest

_BILLING_LINE = "x-anthropic-billing-header:"
_REFUSED = {
    "container": "no code runs here",
    "mcp_servers": "the gateway calls no tools itself",
    "compaction": "the prompt is never cut",
    "fallbacks": "the operator sets fallback models",
    "fallback_credit_token": "the operator sets fallback models",
    "billing_policy": "the key's team pays, by the rate card",
    "resumption": "no conversation is stored",
    "thread": "no conversation is stored",
}


def read_request(body: Body) -> tuple[Request, list[str]]:
    """Also gives the types of the tools that are left out."""
    _refuse_hosted_features(body)
    tools, hosted = _tools(body)
    choice = body.get("tool_choice")
    output_format = (body.get("output_config") or {}).get("format") or body.get("output_format")
    max_tokens = body.get("max_tokens")
    request = Request(
        model=body["model"],
        messages=[*_system(body.get("system")), *_turns(body["messages"])],
        tools=tools,
        tool_choice=_tool_choice(choice, tools) if choice else None,
        parallel_tool_calls=False if tools and choice and choice.get("disable_parallel_tool_use") else None,
        max_tokens=int(max_tokens) if max_tokens else None,  # JSON Schema counts 5.0 as an integer
        stream=body.get("stream", False),
        stop=body.get("stop_sequences") or [],
        sampling=set_fields(body, "temperature", "top_p", "top_k"),
        output_format=OutputFormat(output_format["schema"]) if output_format else None,
        thinking=_thinking(body),
        cache=read_cache(body.get("cache_control")),
        source=cast(Json, body),
        shows_reasoning=_shows_reasoning(body),
        marks_cache=True,
    )
    return request, hosted


def _refuse_hosted_features(body: Body) -> None:
    refuse_fields(body, _REFUSED)
    for index, edit in enumerate((body.get("context_management") or {}).get("edits", ())):
        # Claude Code always sends this one, to keep all thinking.
        if not edit["type"].startswith("clear_thinking"):
            raise unsupported(f"context_management.edits[{index}]", "the prompt is never cut")


def _system(system: str | list[wire.MessagesTextBlock] | None) -> list[Message]:
    parts = _content(system, "system", "system")
    if parts and isinstance(first := parts[0], Text) and first.text.startswith(_BILLING_LINE):
        # Claude Code changes this line on every request, which would defeat an upstream's prefix cache.
        first.text = first.text.partition("\n")[2].lstrip()
    parts = [part for part in parts if part != Text("")]
    return [Message("system", parts)] if parts else []


def _turns(turns: list[wire.MessagesTurn]) -> Iterator[Message]:
    last_user = max((index for index, turn in enumerate(turns) if turn["role"] == "user"), default=-1)
    for index, turn in enumerate(turns):
        role, param = turn["role"], f"messages[{index}]"
        parts = _content(turn.get("content"), role, f"{param}.content")
        if calls := turn.get("tool_calls"):
            if role != "assistant":
                raise BadRequest(
                    f"{param}.tool_calls: only the assistant calls tools", param=f"{param}.tool_calls"
                )
            parts += [
                ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
                for call in calls
            ]
        if role == "tool":
            yield Message("tool", [_chat_result(turn, parts, param)])
        elif role == "system":
            if parts and not (turn.get("clear_at") == "next_user_message" and index < last_user):
                yield Message("system", parts, turn.get("name"))
        else:
            yield from as_messages(role, parts, turn.get("name"))


def _content(
    content: str | list[wire.MessagesBlock] | list[wire.MessagesTextBlock] | None, role: str, param: str
) -> list[Part]:
    if not content:
        return []
    return [Text(content)] if isinstance(content, str) else read_blocks(content, role, param)


def _chat_result(turn: wire.MessagesTurn, parts: list[Part], param: str) -> ToolResult:
    call_id = turn.get("tool_call_id")
    if not call_id:
        raise BadRequest(f"{param}.tool_call_id is required in a tool message", param=f"{param}.tool_call_id")
    return ToolResult(
        call_id, cast(list[Text | Media], parts)
    )  # read_blocks lets no other part into this role


def _tools(body: Body) -> tuple[list[Tool], list[str]]:
    tools: list[Tool] = []
    hosted = {}
    for index, tool in enumerate(body.get("tools") or ()):
        param = f"tools[{index}]"
        if "input_schema" in tool:
            own = cast(wire.AnthropicTool, tool)
            functions = [Tool(own["name"], own.get("description"), own["input_schema"], own.get("strict"))]
        elif (known := functions_for(tool, param)) is not None:
            functions = known
        else:
            hosted[param] = tool["type"]
            continue
        if functions:
            _add_options(functions[-1], tool, param)
        tools += functions
    return tools, omit_or_refuse(hosted, has_functions=bool(tools)) if hosted else []


def _add_options(function: Tool, tool: wire.AnthropicTool | wire.MessagesHostedTool, param: str) -> None:
    if "direct" not in tool.get("allowed_callers", ["direct"]):
        raise unsupported(f"{param}.allowed_callers", "only the model itself calls tools")
    if examples := tool.get("input_examples"):
        shown = f"Example inputs: {json_as_text(examples)}"
        function.description = f"{function.description or ''}\n\n{shown}".lstrip()
    function.cache = read_cache(tool.get("cache_control"))


def _tool_choice(choice: wire.MessagesToolChoice, tools: list[Tool]) -> ToolChoice | None:
    kind = choice["type"]
    if kind == "auto" or kind == "none":
        return ToolChoice(kind) if tools else None
    name = choice.get("name") if kind == "tool" else None
    if kind == "tool" and all(tool.name != name for tool in tools):
        message = "tool_choice.name must name one of the tools that the client runs"
        raise BadRequest(message, param="tool_choice.name")
    if not tools:
        raise BadRequest("tool_choice demands a call, but there are no tools", param="tool_choice")
    return ToolChoice("required", name)


def _thinking(body: Body) -> Thinking | None:
    effort = (body.get("output_config") or {}).get("effort")
    for turn in body["messages"]:
        if turn["role"] == "system" and (config := turn.get("output_config")):
            effort = config.get("effort") or effort
    thinking = body.get("thinking")
    if thinking is None:
        return Thinking(effort, effort_only=True) if effort else None
    if thinking["type"] in ("disabled", "between_tools"):
        return Thinking("none")
    on_mismatch = (thinking.get("block_binding") or {}).get("prefix_mismatch_behavior")
    if any(turn.get("clear_at") for turn in body["messages"]):
        on_mismatch = None  # it is we who change the prefix, by leaving that message out
    return Thinking(effort, int(thinking.get("budget_tokens", 0)) or None, on_mismatch=on_mismatch)


def _shows_reasoning(body: Body) -> bool:
    thinking = body.get("thinking")
    return thinking is not None and thinking["type"] != "disabled" and thinking.get("display") != "omitted"
