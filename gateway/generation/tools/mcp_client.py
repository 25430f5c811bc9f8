"""A session with an operator's MCP server, by the `mcp` SDK. It is imported only where a server is listed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp_types import CONNECTION_CLOSED, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR

from ...background import Background
from ...conversation import Json
from .endpoint import Endpoint

T = TypeVar("T")

MAX_PAGES = 100  # of a list of tools
MAX_REPLY = 16 * 2**20  # bytes
KEEP_ALIVE = 2  # seconds; Node and uvicorn drop a connection after 5, and a call must not meet that
_CALL_FAULTS = (INVALID_PARAMS, METHOD_NOT_FOUND)  # these may come with an error's HTTP status
_SESSION_FAULTS = (CONNECTION_CLOSED, INVALID_REQUEST, PARSE_ERROR)

# The SDK and its HTTP client log messages and addresses, which may hold arguments and secrets.
for _name in ("mcp", "httpx2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

_connections = Background()


class Session:
    """It connects when it is first used, and again if the server has lost it."""

    trouble: str | None = None  # what was wrong with the latest reply, in words that a caller may read
    _client: asyncio.Future[Client] | None = None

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
                is_tools_own = error.code in _CALL_FAULTS or not (
                    self.trouble or error.code in _SESSION_FAULTS
                )
                if isinstance(error, SessionNotFoundError) or not is_tools_own:
                    raise
                return {"content": [{"type": "text", "text": error.message}], "isError": True}
            return result.model_dump(mode="json", by_alias=True, exclude_none=True)

        return await self._run(work)

    def close(self) -> None:
        """The server is told in the background, so that no answer waits for it."""
        if self._client:
            self._client = None
            self._lifetime.cancel()

    async def _run(self, work: Callable[[Client], Awaitable[T]], *, may_retry: bool = True) -> T:
        if self._client is None or self._client.cancelled():
            self.close()
            self._client, self._lifetime = asyncio.Future(), anyio.CancelScope()
            _connections.start("an MCP session", self._connect(self._client, self._lifetime))
        try:
            return await work(await self._client)
        except Exception as error:
            self.close()
            if may_retry and isinstance(error, SessionNotFoundError):  # so the server has run nothing
                return await self._run(work, may_retry=False)
            raise

    async def _connect(self, opened: asyncio.Future[Client], lifetime: anyio.CancelScope) -> None:
        """A task of its own, since the SDK's client must be closed by the task that opened it."""
        endpoint, limits = self._endpoint, httpx2.Limits(keepalive_expiry=KEEP_ALIVE)
        try:
            async with httpx2.AsyncClient(
                transport=httpx2.AsyncHTTPTransport(endpoint.context, proxy=endpoint.proxy, limits=limits),
                headers=self._headers | {"accept-encoding": "identity"},
                timeout=None,
                event_hooks={"response": [self._watch]},
            ) as http:
                transport = streamable_http_client(self._url, http_client=http, max_sse_event_size=None)
                with lifetime:
                    async with Client(transport, cache=None, validate_tool_results=False) as client:
                        opened.set_result(client)
                        await anyio.sleep_forever()
        except Exception as error:  # once it is open, the SDK fails the call that is waiting
            if not opened.done():
                opened.set_exception(error)

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.trouble = None if response.is_success else f"answered {response.status_code}"
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, self)


class _Bounded(httpx2.AsyncByteStream):
    """A reply that ends at `MAX_REPLY`. The SDK would read one in JSON whatever its size."""

    def __init__(self, stream: httpx2.AsyncByteStream, session: Session) -> None:
        self._stream, self._session = stream, session

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_REPLY:
                self._session.trouble = f"sent more than {MAX_REPLY >> 20} MiB"
                raise httpx2.StreamError(self._session.trouble)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
