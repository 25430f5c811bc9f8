"""Reads a chat request's tools, in OpenAI's shape and in those that other clients send to the same route."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ....generated import models as wire
from ...conversation import CacheMark, HostedTool, Tool, ToolChoice
from ...errors import BadRequest
from ..content import read_breakpoint

_MODES = {
    "auto": ToolChoice("auto"),
    "none": ToolChoice("none"),
    "required": ToolChoice("required"),
    "any": ToolChoice("required"),
}


def cache_mark(holder: Mapping[str, Any]) -> CacheMark | None:
    control, mark = holder.get("cache_control"), read_breakpoint(holder)
    return mark if control is None else replace(mark or CacheMark(), ttl=control.get("ttl"))


def read_tools(body: wire.ChatCompletionRequest) -> tuple[list[Tool], ToolChoice | None]:
    if body.get("tools") and body.get("functions"):
        raise BadRequest("send either tools or functions, not both", param="functions")
    tools = [_function(function) for function in body.get("functions") or ()]
    tools += [_tool(tool) for tool in body.get("tools") or () if not _is_hosted(tool)]
    names: list[str] = []
    chosen: Any
    param, chosen = "tool_choice", body.get("tool_choice")
    if chosen is None:
        param, older = "function_call", body.get("function_call")
        if older is None:
            return tools, None
        chosen = older if isinstance(older, str) else {"type": "function", "function": older}
    kind = chosen if isinstance(chosen, str) else chosen["type"]
    if kind in _MODES:
        choice = _MODES[kind]
    elif kind == "allowed_tools":
        names = [_definition(tool)["name"] for tool in chosen["allowed_tools"]["tools"]]
        allowed = set(names)
        tools = [tool for tool in tools if tool.name in allowed]
        choice = ToolChoice(chosen["allowed_tools"]["mode"])
    else:
        names = [_definition(chosen)["name"]]
        choice = ToolChoice("required", names[0])
    if missing := set(names) - {tool.name for tool in tools}:
        raise BadRequest(f"{param} names {min(missing)[:100]!r}, which is not among the tools", param=param)
    if choice.mode == "required" and not tools:
        raise BadRequest(f"{param} requires a call, but there are no tools", param=param)
    return tools, choice if tools else None


def custom_names(tools: list[Any]) -> set[str]:
    """A `custom` tool with an `input_schema` is Anthropic's name for a function."""
    return {_definition(tool)["name"] for tool in tools if _is_custom(tool)}


def hosted_tools(body: wire.ChatCompletionRequest) -> list[HostedTool]:
    """Chat has only `web_search_options`. Other dialects' hosted tools are taken, to be named."""
    tools: list[Any] = body.get("tools") or []
    hosted = [
        HostedTool(str(tool["type"]), f"tools[{index}]", tool, None)
        for index, tool in enumerate(tools)
        if _is_hosted(tool)
    ]
    for each in hosted:
        each.is_optional = len(hosted) < len(tools) and each.type.startswith("web_search")
    if (options := body.get("web_search_options")) is not None:  # an empty object turns searching on
        name, advice = "web_search_options", "this model's server cannot search the web"
        hosted.append(HostedTool(name, name, options, "web_search", advice, max_calls=1))
    return hosted


def is_openais(body: wire.ChatCompletionRequest) -> bool:
    """Whether its tools and its choice have OpenAI's shapes, and not those of other clients."""
    choice = body.get("tool_choice")
    shapes: list[Any] = [*(body.get("tools") or ()), *([choice] if isinstance(choice, dict) else [])]
    if choice == "any" or any(map(_is_hosted, body.get("tools") or ())):
        return False
    return all(
        isinstance(inner := each.get(str(each.get("type"))), dict) and "input_schema" not in inner
        for each in shapes
    )


def _is_hosted(tool: Mapping[str, Any]) -> bool:
    return tool.get("type", "function") not in ("function", "custom")


def _is_custom(tool: Mapping[str, Any]) -> bool:
    return tool.get("type") == "custom" and "input_schema" not in tool


def _definition(holder: Mapping[str, Any]) -> Any:
    """It stands under the name of its type, or flat beside it."""
    return holder.get("custom" if holder.get("type") == "custom" else "function") or holder


def _tool(tool: Mapping[str, Any]) -> Tool:
    return _custom(_definition(tool)) if _is_custom(tool) else _function(_definition(tool), cache_mark(tool))


def _function(function: Mapping[str, Any], cache: CacheMark | None = None) -> Tool:
    parameters = function.get("parameters")
    if parameters is None and isinstance(function.get("input_schema"), dict):
        parameters = function["input_schema"]
    return Tool(function["name"], function.get("description"), parameters, function.get("strict"), cache)


def _custom(custom: Mapping[str, Any]) -> Tool:
    text = {"type": "string"}
    form = custom.get("format")
    if form and form["type"] == "grammar":
        grammar = form.get("grammar") or form
        text["description"] = f"Must match this {grammar['syntax']} grammar:\n{grammar['definition']}"
    parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
    return Tool(custom["name"], custom.get("description"), parameters)
