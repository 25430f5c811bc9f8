"""Calls to an operator's MCP server, by the `mcp` SDK. It is imported only where a server is listed."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from ...conversation import Json
from .endpoint import Endpoint

T = TypeVar("T")

MAX_PAGES = 100  # of a list of tools
_CALLS_FAULT = (-32602, -32601)  # the protocol's codes for bad arguments and an unknown method

# The SDK and its HTTP client log messages and addresses, which may hold arguments and secrets.
for _name in ("mcp", "httpx2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Session:
    """Each operation connects anew, so that no session can expire, or carry one team's state to another."""

    def __init__(self, url: str, endpoint: Endpoint, headers: dict[str, str]) -> None:
        self._url, self._endpoint, self._headers = url, endpoint, headers

    async def list_tools(self) -> list[Json]:
        async def work(client: Client) -> list[Json]:
            tools, cursor = list[Json](), None
            for _ in range(MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += (
                    each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in page.tools
                )
                if not (cursor := page.next_cursor):
                    return tools
            raise ValueError("the list of tools has no end")

        return await self._run(work)

    async def call_tool(self, name: str, arguments: Json) -> Json:
        async def work(client: Client) -> Json:
            try:
                result = await client.call_tool(name, arguments)
            except MCPError as error:
                if error.code not in _CALLS_FAULT:
                    raise
                return {"content": [{"type": "text", "text": error.message}], "isError": True}
            return result.model_dump(mode="json", by_alias=True, exclude_none=True)

        return await self._run(work)

    async def _run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        endpoint = self._endpoint
        transport = httpx2.AsyncHTTPTransport(verify=endpoint.context, proxy=endpoint.proxy)
        async with (
            httpx2.AsyncClient(transport=transport, headers=self._headers, timeout=None) as http,
            Client(
                streamable_http_client(self._url, http_client=http), cache=None, validate_tool_results=False
            ) as client,
        ):
            return await work(client)
