"""Answers one request for a listed MCP server. Only its tools are offered, and no session is kept."""

import logging

import httpx
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from ...discovery import sdks
from ...gateway.billing.claim import Claim
from ...gateway.billing.ticket import State
from ...gateway.conversation import Json, ToolCall
from ...gateway.dialects.content import arguments_object
from ...gateway.errors import Refusal
from ...gateway.generation.tools.mcp_servers import McpServer, ToolError
from ...gateway.generation.tools.priced import paid_call
from ...gateway.generation.tools.toolset import ToolFailed
from ...gateway.generation.tools.traced import traced
from ...gateway.guardrails.guard import Guard
from ...gateway.limits.json_text import json_as_text
from ...generated.models import JsonRpcRequest
from ..call import Call

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs each bad request, with what the caller wrote


async def respond(call: Call[JsonRpcRequest], server: McpServer) -> httpx.Response:
    """A tool's failure is answered in the protocol. A refusal of the gateway's own is raised."""
    ticket, refusals = call.ticket, list[Refusal]()
    ticket.note_request(server.fee.name, streamed=False, max_tokens=None)

    async def list_tools(*_: object) -> types.ListToolsResult:
        try:
            await ticket.hold(Claim(None, 0))  # it is free, but counts against the key's limits
            return types.ListToolsResult.model_validate({"tools": await server.tools()})
        except Refusal as refusal:
            refusals.append(refusal)
            raise MCPError(types.INTERNAL_ERROR, refusal.message) from None

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await _call(call, server, params.name, params.arguments or {})
        except Refusal as refusal:
            refusals.append(refusal)
            said: Json = {"content": [{"type": "text", "text": refusal.message}], "isError": True}
            result = refusal.result if isinstance(refusal, ToolError) else said
        return types.CallToolResult.model_validate(result)

    version = call.deployment.document["info"]["version"]
    proxy = Server(server.name, version=version, on_list_tools=list_tools, on_call_tool=call_tool)
    manager = StreamableHTTPSessionManager(proxy, json_response=True, stateless=True)
    async with manager.run():
        response = await sdks.relay(manager.handle_request, call.body, call.headers, "mcp-")
    for refusal in refusals:
        if not isinstance(refusal, ToolFailed):
            raise refusal
        await ticket.refuse(refusal)
    if ticket.state is not State.SETTLED:
        await ticket.charge(None, {}, "counted")
    return response


async def _call(call: Call, server: McpServer, tool: str, arguments: Json) -> Json:
    guard, asked = call.guard(None), ToolCall("call", tool, json_as_text(arguments))
    async with traced(call, guard, server.fee.name, asked) as texts:
        if guard:
            arguments = arguments_object((await guard.arguments(asked, server.fee.name)).arguments)
        result = await _checked(call, server, tool, arguments, guard)
        texts += (each["text"] for each in result.get("content", ()) if each.get("type") == "text")
    return result


async def _checked(call: Call, server: McpServer, tool: str, arguments: Json, guard: Guard | None) -> Json:
    """Its own ticket pays, so a result that a guardrail blocks has been charged for."""
    try:
        async with paid_call(call, server.fee):
            result = await server.call(tool, arguments)
    except ToolError as error:
        raise ToolError(await guard.result(error.result) if guard else error.result) from None
    return await guard.result(result) if guard else result
