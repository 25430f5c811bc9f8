"""Every kind of tool that can run, as a plain function for the model, and the way back."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeGuard, cast

import orjson

from ....generated.models import (
    ResponsesBuiltInTool,
    ResponsesCustomTool,
    ResponsesFileSearchTool,
    ResponsesFunctionTool,
    ResponsesSearchTool,
    ResponsesTool,
    ResponsesToolChoice,
)
from ...conversation import HostedKind, HostedTool, Json, Original, Tool, ToolChoice
from ...errors import BadRequest, Unsupported
from ...limits.json_text import json_as_text
from ..content import arguments_object
from ..passages import TOOL, Passage
from .client_tools import CLIENT_TOOLS

Kind = Literal["function", "custom", "tool_search", "file_search", "built_in"]
Definition = (
    ResponsesFunctionTool
    | ResponsesCustomTool
    | ResponsesSearchTool
    | ResponsesFileSearchTool
    | ResponsesBuiltInTool
)

# Codex declares its own tools in this namespace, and replays their calls without it.
DEFAULT_NAMESPACE = "functions"
_HOSTED_KINDS: dict[str, HostedKind] = {
    "code_interpreter": "code_execution",
    "shell": "code_execution",
    "image_generation": "image_generation",
    "mcp": "mcp",
    **dict.fromkeys(("tool_search", "programmatic_tool_calling", "clock"), "other"),
}
_INSTEAD = {
    "web_search": "this model's server cannot search the web; offer a function that does",
    "shell": "no code runs at this model's server; set `environment.type` to `local`",
    "mcp": "this model's server calls no MCP server; call it from the client, and offer its functions",
    "code_interpreter": "no code runs at this model's server; offer a function instead",
    "image_generation": "offer a function that calls /v1/images/generations",
    "tool_search": "set its `execution` to `client`, or leave it out: the model sees every tool",
}


class Identity(NamedTuple):
    """A tool, as the caller knows it."""

    kind: Kind
    name: str  # of a built-in tool, its type
    namespace: str | None = None

    def key(self) -> "Identity":
        return self._replace(namespace=None) if self.namespace in ("", DEFAULT_NAMESPACE) else self


SEARCH = Identity("tool_search", "tool_search")
FILE_SEARCH = Identity("file_search", TOOL.name)


class DeclaredTools:
    """A request's tools, and the function names under which the model sees them.

    `declared` pairs each list of tools with its place in the request, for error messages.
    """

    def __init__(self, declared: Sequence[tuple[str, Sequence[ResponsesTool]]], original: Original) -> None:
        self.original = original
        self.hosted: list[HostedTool] = []
        self.file_search: ResponsesFileSearchTool | None = None
        self.searches: list[list[Passage]] = []  # what each replayed file search shows
        self._names: dict[Identity, str] = {}
        self._identities: dict[str, Identity] = {}
        self._functions: dict[str, Tool] = {}

        found = [entry for place, tools in declared for entry in self._flatten(tools, place)]
        # Plain functions claim their names first, so that theirs never change.
        for identity, _, _ in found:
            if identity.kind == "function" and not identity.key().namespace:
                self.name_of(identity)
        for identity, definition, context in found:
            name = self.name_of(identity)
            self._functions[name] = _as_function(name, definition, context)
        self._mark_optional(self._functions)

    def name_of(self, identity: Identity) -> str:
        """The name that the model sees. A replayed call gets one even if its tool is no longer declared."""
        key = identity.key()
        if key not in self._names:
            name = f"{key.namespace}__{key.name}" if key.namespace else key.name
            if key.kind == "built_in":
                name = CLIENT_TOOLS[name].name
            while name in self._identities:
                name += "_" + hashlib.sha256(orjson.dumps(tuple(key))).hexdigest()[:8]
            self._names[key] = name
            self._identities[name] = identity
        return self._names[key]

    def names_in(self, tools: Sequence[ResponsesTool], place: str) -> list[str]:
        return [self.name_of(identity) for identity, _, _ in self._flatten(tools, place)]

    def callers_own(self, offered: list[Tool]) -> list[Tool]:
        """Those that are not the gateway's."""
        if not self.file_search:
            return offered
        return [tool for tool in offered if self._identities[tool.name] != FILE_SEARCH]

    def identify(self, name: str) -> Identity:
        return self._identities.get(name) or Identity("function", name)

    def offer(self, choice: ResponsesToolChoice) -> tuple[list[Tool], ToolChoice | None]:
        """The functions that the model may call under this `tool_choice`, and whether it must."""
        tools = list(self._functions.values())
        if isinstance(choice, str):
            mode = choice
        elif choice["type"] == "allowed_tools":
            mode = choice["mode"]
            allowed = {(ref["type"], ref.get("name"), ref.get("namespace")) for ref in choice["tools"]}
            tools = [tool for tool in tools if not allowed.isdisjoint(self._references(tool.name))]
            for hosted in self.hosted:
                hosted.is_callable = any(_means(ref, hosted) for ref in choice["tools"])
            if any(kind.startswith("web_search") for kind, _, _ in allowed):
                self._mark_optional([tool.name for tool in tools], "tool_choice")
        elif choice["type"] == "function" or choice["type"] == "custom":
            wanted = Identity(choice["type"], choice["name"], choice.get("namespace"))
            return tools, ToolChoice("required", self._chosen(wanted))
        else:
            names = [
                name for name in self._functions if (choice["type"], None, None) in self._references(name)
            ]
            chosen = [tool for tool in self.hosted if _means(choice, tool)]
            if chosen and not names:
                chosen[0].is_optional, chosen[0].is_chosen, chosen[0].param = False, True, "tool_choice"
                return tools, ToolChoice("required", chosen[0].type)
            if not names:
                message = f"tool_choice {choice['type']} names no tool on offer that can run"
                raise Unsupported(message, param="tool_choice")
            return tools, ToolChoice("required", names[0])
        if mode == "required" and not (tools or self.hosted):
            raise BadRequest("tool_choice demands a call, but no tool is on offer", param="tool_choice")
        return tools, ToolChoice(mode) if tools or self.hosted else None

    def _mark_optional(self, offered: Iterable[str], param: str | None = None) -> None:
        """Coding agents send web search unasked, beside their own tools. Anyone else relies on it."""
        has_own = any(self._identities[name] != FILE_SEARCH for name in offered) if self.hosted else False
        for tool in self.hosted:
            if tool.kind == "web_search":
                tool.is_optional, tool.param = has_own, param or tool.param

    def _references(self, name: str) -> list[tuple[str, str | None, str | None]]:
        """Every type, name and namespace by which a `tool_choice` can mean this function."""
        kind, own_name, namespace = self._identities[name]
        if kind == "built_in" and own_name.startswith("computer"):
            return [(each, None, None) for each in ("computer", "computer_use", "computer_use_preview")]
        if kind not in ("function", "custom"):
            return [(own_name, None, None)]
        group = [("namespace", namespace, None)] if namespace else []
        return [(kind, own_name, namespace), (kind, own_name, None), *group]

    def _chosen(self, wanted: Identity) -> str:
        if (exact := self._names.get(wanted.key())) in self._functions:
            return str(exact)
        names = [name for name in self._functions if wanted in self._references(name)]
        if len(names) != 1:
            cause = "is in several namespaces" if names else "is not among the tools"
            raise BadRequest(f"tool_choice names {wanted.name!r}, which {cause}", param="tool_choice")
        return names[0]

    def _flatten(
        self, tools: Sequence[ResponsesTool], place: str, namespace: str | None = None, context: str = ""
    ) -> Iterator[tuple[Identity, Definition, str]]:
        for index, tool in enumerate(tools):
            param = f"{place}[{index}]"
            if is_hosted(tool):
                if all(each.wire is not tool for each in self.hosted):
                    self.hosted.append(_hosted(cast(Json, tool), param))
            elif tool["type"] == "namespace":
                about = tool["description"] and f"About the {tool['name']} tools: {tool['description']}"
                yield from self._flatten(tool["tools"], f"{param}.tools", tool["name"], about)
            elif tool["type"] == "function" or tool["type"] == "custom":
                _check_callable(tool, param, self.original)
                yield Identity(tool["type"], tool["name"], namespace), tool, "" if index else context
            elif tool["type"] == "tool_search":
                yield SEARCH, tool, context
            elif tool["type"] == "file_search":
                if self.file_search not in (None, tool):
                    raise BadRequest(f"{param}: give one file_search tool, with all its stores", param=param)
                if not tool.get("vector_store_ids"):
                    raise BadRequest(f"{param}: file_search needs vector_store_ids", param=param)
                self.file_search = tool
                yield FILE_SEARCH, tool, context
            elif _is_built_in(tool):
                yield Identity("built_in", tool["type"]), tool, context


def is_hosted(tool: Mapping[str, Any]) -> bool:
    """Whether it runs at a provider, if at all."""
    kind = tool["type"]
    if kind in CLIENT_TOOLS:
        environment = tool.get("environment")
        return isinstance(environment, dict) and environment.get("type") != "local"
    if kind == "tool_search":
        return tool.get("execution") != "client"
    return kind not in ("function", "custom", "namespace", "file_search")


def _hosted(tool: Json, param: str) -> HostedTool:
    name = "web_search" if tool["type"].startswith("web_search") else tool["type"]
    kind = "web_search" if name == "web_search" else _HOSTED_KINDS.get(name)
    return HostedTool(tool["type"], param, tool, kind, _INSTEAD.get(name, "declare a function instead"))


def _means(reference: Mapping[str, Any], tool: HostedTool) -> bool:
    """Whether a `tool_choice`, or an entry in one, names this tool."""
    kind, label = reference["type"].partition("_preview")[0], reference.get("server_label")
    return tool.type.startswith(kind) and label in (None, tool.wire.get("server_label"))


def _is_built_in(tool: ResponsesTool) -> TypeGuard[ResponsesBuiltInTool]:
    return tool["type"] in CLIENT_TOOLS


def custom_arguments(text: str) -> str:
    return json_as_text({"input": text})


def custom_input(arguments: str) -> str:
    """A model may misname the one argument, or write the bare text."""
    fields = arguments_object(arguments)
    text = next(iter(fields.values())) if len(fields) == 1 else fields.get("input")
    return text if isinstance(text, str) else arguments


def _check_callable(
    tool: ResponsesFunctionTool | ResponsesCustomTool, param: str, original: Original
) -> None:
    if tool.get("async"):
        original.needs_provider(f"{param}.async", "the model waits for every call")
    if "direct" not in (tool.get("allowed_callers") or ["direct"]):
        original.needs_provider(
            f"{param}.allowed_callers", "it must allow direct calls: programs cannot call tools"
        )


def _as_function(name: str, tool: Definition, context: str) -> Tool:
    """`context` describes a namespace. Only its first function carries it, so it is paid for once."""
    if tool["type"] == "file_search":
        return replace(TOOL, name=name)
    if tool["type"] != "function" and tool["type"] != "custom" and tool["type"] != "tool_search":
        return CLIENT_TOOLS[tool["type"]].function(name, tool)
    notes = [context, tool.get("description")]
    parameters: Json | None
    strict = None
    if tool["type"] == "custom":
        parameters = {
            "type": "object",
            "properties": {
                "input": {"type": "string", "description": "The tool's whole input, as plain text."}
            },
            "required": ["input"],
            "additionalProperties": False,
        }
        form = tool.get("format")
        if form and form["type"] == "grammar":
            notes.append(f"`input` must match this {form['syntax']} grammar:\n{form['definition']}")
    else:
        parameters = tool.get("parameters")
    if tool["type"] == "function":
        strict = tool.get("strict")
        if schema := tool.get("output_schema"):
            notes.append(f"The result matches this JSON Schema: {json_as_text(schema)}")
    return Tool(name, "\n\n".join(filter(None, notes)) or None, parameters, strict)
