"""The MCP tool: a listed server's tools, as functions for any model."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from hashlib import sha256

import orjson

from ... import clock
from ...billing.rate_limits import Policy, use_quota
from ...conversation import HostedTool, Json, Request, Tool, ToolCall
from ...dialects.mcp import NO_OUTPUT, McpCall, McpUse, text_of
from ...dialects.messages import hosted_calls as messages
from ...dialects.responses import hosted_calls as responses
from ...errors import BadRequest, Unavailable
from ...models.catalog import Model
from ...scope import Scope
from .mcp_servers import McpServer
from .priced import PricedToolset
from .takeover import function_name, may_use, offer, take_over, withhold
from .toolset import NotRun, ToolFailed

MAX_SERVERS = 20  # in one request
_APPROVALS = Policy("MCP approvals", 1, 30 * 86400)
_UNLISTED = "its server is not one that the operator has listed; /v1/key lists those that you may use"


class McpTools(PricedToolset):
    """The tools of one server, as far as both the operator and the request allow them."""

    kind = "mcp"
    max_rounds = 20

    def __init__(self, model: Model, server: McpServer, use: McpUse) -> None:
        super().__init__(model, server.fee)
        self.server, self.use = server, use
        self.tools: dict[str, Json] = {}  # by their functions' names
        self.names = self.tools.keys()
        self.failure: str | None = None  # why they could not be listed
        self.approved: list[ToolCall] = []

    def name_of(self, tool: str) -> str | None:
        return next((name for name, each in self.tools.items() if each["name"] == tool), None)

    def accept(self, call: ToolCall) -> McpCall:
        try:
            arguments = orjson.loads(call.arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            arguments = None
        if not isinstance(arguments, dict):
            raise NotRun("This call was not run: its arguments must be one JSON object.")
        if isinstance(call, McpCall):  # it has been approved
            return call
        tool = self.tools[call.name]
        accepted = McpCall(
            call.id, call.name, call.arguments.strip() or "{}", label=self.use.label, tool=tool["name"]
        )
        accepted.awaits_approval = self.use.needs_approval(tool)
        return accepted

    async def perform(self, scope: Scope, call: ToolCall) -> tuple[McpCall, str]:
        assert isinstance(call, McpCall)
        if call.approval_id:
            await _use_approval(scope, call.approval_id)
        result = await self.server.call(self.tools[call.name]["name"], orjson.loads(call.arguments))
        text = text_of(result.get("content"))
        if not text and "structuredContent" in result:
            text = orjson.dumps(result["structuredContent"]).decode()
        return call, text or NO_OUTPUT

    def shown(self, call: ToolCall, text: str) -> McpCall:
        assert isinstance(call, McpCall)
        return replace(call, output=text)


async def _use_approval(scope: Scope, approval_id: str) -> None:
    """Raises ToolFailed the second time, in any worker. It counts before the call, which may fail halfway."""
    team_id = scope.key.team.id
    name = f"{team_id} {sha256(approval_id.encode()).hexdigest()}"
    use = await scope.deployment.store.write_within(team_id, use_quota, _APPROVALS, name, clock.now())
    if not use.granted:
        message = (
            "An earlier request has made this call already, and its result is not kept. Do not repeat it."
        )
        raise ToolFailed(message, code="approval_used")


def function_for(label: str, tool: str) -> str:
    return function_name(f"{label[:24]}__{tool}")


def uses_in(request: Request) -> list[McpUse]:
    """Of the servers that are still among its hosted tools."""
    if not any(tool.kind == "mcp" for tool in request.hosted_tools):
        return []
    is_messages = request.original and request.original.dialect == "messages"
    return list(messages.mcp_uses(request) if is_messages else responses.mcp_uses(request))


async def open_mcp(scope: Scope, model: Model, request: Request, listed: Collection[str]) -> list[McpTools]:
    """One for each listed server that the request names.

    `listed` are the labels whose tools the caller has seen.
    A server that is down is reported, and the others serve. If all are down, the request is refused.
    """
    uses = uses_in(request)
    if len({use.label for use in uses}) < len(uses) or len(uses) > MAX_SERVERS:
        raise BadRequest(
            f"give at most {MAX_SERVERS} MCP servers, each with a name of its own", param="tools"
        )
    toolsets = [McpTools(model, server, use) for use in uses if (server := _server_for(scope, use))]
    for tool in request.hosted_tools:
        tool.advice = _UNLISTED if tool.kind == "mcp" else tool.advice
    if not toolsets:
        return []
    await scope.check_standing()
    found = await asyncio.gather(*map(_list, toolsets))
    if all(toolset.failure for toolset in toolsets):
        raise Unavailable(" ".join(str(each.failure) for each in toolsets), code="mcp_unavailable")
    for toolset, tools in zip(toolsets, found, strict=True):
        use = toolset.use
        take_over(scope, model, request, use.tool, toolset.server.settings)
        withhold(request, use.tool)
        _offer(request, toolset, tools)
        if toolset.failure:  # no route runs this, so each names it in X-Omitted-Tools
            request.hosted_tools.append(
                HostedTool(toolset.fee.name, use.tool.param, {}, None, is_optional=True)
            )
        if use.tool.type != "mcp":
            messages.withhold_server(request, use)
        elif toolset.failure or use.label not in listed:
            toolset.opening = [responses.listing(use.label, tools, toolset.failure)]
    return toolsets


def _server_for(scope: Scope, use: McpUse) -> McpServer | None:
    """By its own address or the gateway's for it; without either, by its name. None if it is not listed."""
    deployment, team, url = scope.deployment, scope.key.team, (use.url or "").rstrip("/")
    servers = deployment.config.mcp_servers
    names = [
        name
        for name, settings in servers.items()
        if (url in (settings.url, f"{deployment.public_url}/mcp/{name}") if url else name == use.label)
    ]
    # The operator may list one address twice, with other rights for other teams.
    names.sort(key=lambda name: (not may_use(team, servers[name]), name != use.label))
    return McpServer(scope, names[0]) if names else None


async def _list(toolset: McpTools) -> list[Json]:
    try:
        return list(filter(toolset.use.allows, await toolset.server.tools()))
    except ToolFailed as failure:
        toolset.failure = failure.message
        return []


def _offer(request: Request, toolset: McpTools, tools: list[Json]) -> None:
    use = toolset.use
    functions = [
        Tool(function_for(use.label, tool["name"]), tool.get("description"), tool["inputSchema"])
        for tool in tools
    ]
    toolset.tools.update(zip(offer(request, use.tool, functions), tools, strict=False))
    if use.tool.is_chosen and isinstance(choice := request.source.get("tool_choice"), dict):
        wanted = choice.get("name")
        if not (toolset.name_of(wanted) if wanted else toolset.tools):
            raise BadRequest(
                f"tool_choice names no tool that {use.label[:100]!r} offers", param="tool_choice"
            )
        if wanted and request.tool_choice:
            request.tool_choice = replace(request.tool_choice, name=toolset.name_of(wanted))
