"""An operator's MCP server, behind a customer's key."""

import asyncio
from importlib import import_module

from ...gateway.generation.tools.mcp_servers import McpServer
from ...generated import operations as op
from ...generated.models import JsonRpcRequest, JsonRpcResponse
from ..call import Call, EncodedJson, handles


@handles(op.call_mcp_server)
async def call_mcp_server(
    call: Call[JsonRpcRequest, op.CallMcpServerParameters],
) -> EncodedJson[JsonRpcResponse]:
    server = McpServer(call, call.parameters["server"])
    # In a thread, since the first import takes long enough to stall the streams that are running.
    await asyncio.to_thread(import_module, f"{__package__}._mcp_proxy")
    from ._mcp_proxy import respond

    response = await respond(call, server)
    return EncodedJson(response.content, response.status_code)
