"""Reads a caller's Messages body as a Request."""

from collections.abc import Mapping
from typing import Any, cast

from ....generated import models as wire
from ...conversation import (
    HostedKind,
    HostedTool,
    Json,
    Media,
    Message,
    Original,
    OutputFormat,
    Part,
    Reasoning,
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
from ..fields import table
from ..hosted_tools import whole_number
from .blocks import BLOCK_FIELDS, as_messages, read_blocks, read_cache
from .client_tools import functions_for

Body = wire.MessagesRequest | wire.CountTokensRequest

_CHAT_FIELDS = ("name", "tool_calls", "tool_call_id")
_BILLING_LINE = "x-anthropic-billing-header:"
_REFUSED = {
    "fallbacks": "the operator sets fallback models",
    "fallback_credit_token": "the operator sets fallback models",
    "billing_policy": "the key's team pays, by the rate card",
    "resumption": "no conversation is stored",
    "thread": "no conversation is stored",
}
_HOSTED_KINDS: dict[str, HostedKind] = {
    "web_search_": "web_search",
    "web_fetch_": "web_fetch",
    "code_execution_": "code_execution",
    "mcp_toolset": "mcp",
    "tool_search_tool_": "other",
}
# The client runs these. Those that `client_tools` does not describe are known only to Claude.
CLIENT_TOOLS = ("bash_", "text_editor_", "memory_", "computer_", "browser_", "wait_")

FIELDS = table(
    "model max_tokens stream stop_sequences temperature top_p top_k cache_control output_format service_tier "
    "speed inference_geo anthropic_version",
    system=BLOCK_FIELDS,
    messages=table(
        "role name tool_call_id tool_calls clear_at",
        content=BLOCK_FIELDS,
        output_config=table("effort"),
    ),
    tools=table(
        "type name description input_schema strict input_examples allowed_callers cache_control "
        "display_width_px display_height_px enable_zoom max_characters configs"
    ),
    tool_choice=table("type name disable_parallel_tool_use"),
    thinking=table("type budget_tokens display block_binding"),
    output_config=table("effort format"),
)


def read_request(body: Body) -> Request:
    refuse_fields(body, _REFUSED)
    original = Original("messages")
    hosted = _hosted_features(body, original)
    original.tools = tools = _tools(body, hosted, original)
    choice = body.get("tool_choice")
    original.tool_choice = _tool_choice(choice, tools, hosted, original) if choice else None
    output_format = (body.get("output_config") or {}).get("format") or body.get("output_format")
    max_tokens = body.get("max_tokens")
    return Request(
        model=body["model"],
        messages=[*_system(body.get("system"), original), *_turns(body["messages"], original)],
        tools=tools,
        tool_choice=original.tool_choice,
        parallel_tool_calls=False if tools and choice and choice.get("disable_parallel_tool_use") else None,
        max_tokens=int(max_tokens) if max_tokens else None,  # JSON Schema counts 5.0 as an integer
        stream=body.get("stream", False),
        stop=body.get("stop_sequences") or [],
        sampling=set_fields(body, "temperature", "top_p", "top_k"),
        output_format=OutputFormat(output_format["schema"]) if output_format else None,
        thinking=_thinking(body),
        cache=read_cache(body.get("cache_control")),
        source=cast(Json, body),
        original=original,
        hosted_tools=hosted,
        shows_reasoning=_shows_reasoning(body),
        marks_cache=True,
    )


def _hosted_features(body: Body, original: Original) -> list[HostedTool]:
    """The work that the provider is asked for outside `tools`."""
    hosted = []
    if body.get("container"):
        original.needs_provider("container", "no code runs at this model's server")
    if servers := body.get("mcp_servers"):
        advice = "this model's server calls no MCP server"
        hosted.append(HostedTool("mcp_servers", "mcp_servers", {"mcp_servers": servers}, "mcp", advice))
    compacts = bool(body.get("compaction"))
    if compacts:
        original.needs_provider("compaction", "the prompt is never cut")
    for index, edit in enumerate((body.get("context_management") or {}).get("edits", ())):
        compacts |= edit["type"].startswith("compact")
        # Claude Code always sends this one, to keep all thinking.
        if not edit["type"].startswith("clear_thinking"):
            original.needs_provider(f"context_management.edits[{index}]", "the prompt is never cut")
    return (
        [*hosted, HostedTool("compaction", "compaction", {}, "compaction", max_calls=1)]
        if compacts
        else hosted
    )


def _system(system: str | list[wire.MessagesTextBlock] | None, original: Original) -> list[Message]:
    parts = _content(system, "system", "system", original)
    if parts and isinstance(first := parts[0], Text) and first.text.startswith(_BILLING_LINE):
        # Claude Code changes this line on every request, which would defeat another upstream's prefix cache.
        first.text = first.text.partition("\n")[2].lstrip()
    message = Message("system", [part for part in parts if part != Text("")])
    message.wire = []
    return [message] if message.parts else []


def _turns(turns: list[wire.MessagesTurn], original: Original) -> list[Message]:
    last_user = next((index for index in reversed(range(len(turns))) if turns[index]["role"] == "user"), -1)
    messages: list[Message] = []
    for index, turn in enumerate(turns):
        role, param, start = turn["role"], f"messages[{index}]", len(messages)
        parts = _content(turn.get("content"), role, f"{param}.content", original)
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
            messages.append(Message("tool", [_chat_result(turn, parts, param)]))
        elif role != "system":
            messages += as_messages(role, parts, turn.get("name"))
        elif parts and not (turn.get("clear_at") == "next_user_message" and index < last_user):
            messages.append(Message("system", parts, turn.get("name")))
        if len(messages) == start:
            if messages and (earlier := messages[-1].wire):
                earlier.append(cast(Json, turn))
        elif _is_anthropics(turn, parts) and (start or role != "system"):
            written: list[Any] = [turn]
            for message in messages[start:]:
                message.wire = written
    if messages and (last := messages[-1]).role == "assistant" and _ends_in_space(last.parts):
        last.wire = None  # Anthropic refuses to continue from white space
    return messages


def _is_anthropics(turn: wire.MessagesTurn, parts: list[Part]) -> bool:
    """Whether Anthropic takes it as it stands. The contract also takes chat's turns, and what is empty."""
    content = turn.get("content")
    if turn["role"] == "tool" or not content or not turn.keys().isdisjoint(_CHAT_FIELDS):
        return False
    has_other = False
    for part in parts:
        if type(part) is ToolResult:
            if has_other or (part.is_error and not part.content):
                return False
            continue
        has_other = True
        if type(part) is Text and (not part.text or part.text.isspace()) and not _cites(content):
            return False
    return not (parts and type(parts[-1]) is Reasoning)


def _ends_in_space(parts: list[Part]) -> bool:
    return any(isinstance(part, Text) and part.text[-1:].isspace() for part in parts[-1:])


def _cites(content: str | list[wire.MessagesBlock]) -> bool:
    """Claude itself leaves blank blocks between those that have citations."""
    return not isinstance(content, str) and any(block.get("citations") for block in content)


def _content(
    content: str | list[wire.MessagesBlock] | list[wire.MessagesTextBlock] | None,
    role: str,
    param: str,
    original: Original,
) -> list[Part]:
    if not content:
        return []
    return read_blocks(content, role, param, original) if isinstance(content, list) else [Text(content)]


def _chat_result(turn: wire.MessagesTurn, parts: list[Part], param: str) -> ToolResult:
    call_id = turn.get("tool_call_id")
    if not call_id:
        raise BadRequest(f"{param}.tool_call_id is required in a tool message", param=f"{param}.tool_call_id")
    return ToolResult(
        call_id, cast(list[Text | Media], parts)
    )  # read_blocks lets no other part into this role


def _tools(body: Body, hosted: list[HostedTool], original: Original) -> list[Tool]:
    """The functions. It adds the other tools to `hosted`."""
    tools: list[Tool] = []
    for index, tool in enumerate(body.get("tools") or ()):
        param = f"tools[{index}]"
        if is_hosted(tool):
            hosted.append(_hosted_tool(cast(Json, tool), param))
            continue
        if "input_schema" in tool:
            own = cast(wire.AnthropicTool, tool)
            functions = [Tool(own["name"], own.get("description"), own["input_schema"], own.get("strict"))]
        elif (known := functions_for(tool, param)) is not None:
            functions = known
        else:
            original.needs_provider(param, f"only Claude knows the tool {tool['type']}")
            continue
        if "direct" not in tool.get("allowed_callers", ["direct"]):
            original.needs_provider(f"{param}.allowed_callers", "only the model itself calls tools")
        if functions:
            _add_options(functions[-1], tool)
        tools += functions
    for each in hosted:
        each.is_optional = bool(tools) and each.kind == "web_search"
    return tools


def is_hosted(tool: Mapping[str, Any]) -> bool:
    """By its type alone, as the provider goes by that."""
    kind = tool.get("type")
    return kind not in (None, "custom", "function") and not str(kind).startswith(CLIENT_TOOLS)


def _hosted_tool(tool: Json, param: str) -> HostedTool:
    name = str(tool["type"])
    kind = next((kind for start, kind in _HOSTED_KINDS.items() if name.startswith(start)), None)
    advice = "this model's server cannot search the web" if kind == "web_search" else "remove it"
    if kind in ("web_search", "web_fetch"):
        return HostedTool(name, param, tool, kind, advice, whole_number(tool, "max_uses"))
    return HostedTool(
        name, param, tool, kind, advice, 0 if kind == "mcp" else None
    )  # `mcp_servers` has those


def _add_options(function: Tool, tool: wire.AnthropicTool | wire.MessagesHostedTool) -> None:
    if examples := tool.get("input_examples"):
        shown = f"Example inputs: {json_as_text(examples)}"
        function.description = f"{function.description or ''}\n\n{shown}".lstrip()
    function.cache = read_cache(tool.get("cache_control"))


def _tool_choice(
    choice: wire.MessagesToolChoice, tools: list[Tool], hosted: list[HostedTool], original: Original
) -> ToolChoice | None:
    kind = choice["type"]
    if kind == "auto" or kind == "none":
        return ToolChoice(kind) if tools or hosted else None
    name = choice.get("name") if kind == "tool" else None
    if named := [tool for tool in hosted if name and tool.wire.get("name") == name]:
        named[0].is_optional, named[0].is_chosen = False, True
    elif kind == "tool" and all(tool.name != name for tool in tools) and not original.refusal:
        raise BadRequest("tool_choice.name must name one of the tools", param="tool_choice.name")
    if not (tools or hosted or original.refusal):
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
