"""An operator's MCP server, as one team may use it. Models and direct callers both come through here."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from ...config.tools import McpServerConfig
from ...conversation import Json
from ...dialects.mcp import text_of
from ...errors import Forbidden, NotFound, SetupError
from ...rates import MCP_CALL
from ...scope import Scope
from .endpoint import Endpoint
from .priced import Fee
from .takeover import may_use
from .toolset import ToolFailed

if TYPE_CHECKING:
    from .mcp_client import Session

log = logging.getLogger(__name__)

LIST_TIMEOUT = 20  # seconds, at most
MAX_ERROR = 2000  # characters of a tool's own error that a model reads


class ToolError(ToolFailed):
    """The tool itself says that it failed."""

    code = "tool_error"

    def __init__(self, result: Json) -> None:
        super().__init__(text_of(result.get("content"))[:MAX_ERROR] or "The tool failed.")
        self.result = result


class McpServer:
    """Raises unless the server is listed and open to the team. Its one session ends with the request."""

    _session: "Session | None" = None

    def __init__(self, scope: Scope, name: str) -> None:
        config, team, self._share = scope.deployment.config, scope.key.team, scope.share
        if name not in config.mcp_servers:
            raise NotFound(f"there is no MCP server {name[:100]!r}; /v1/key lists those that you may use")
        self.name, self.settings = name, config.mcp_servers[name]
        if not may_use(team, self.settings):
            raise Forbidden(f"the MCP server {name!r} is not open to your team", code="tool_not_allowed")
        self.fee = Fee(f"mcp:{name}", MCP_CALL, self.settings)

    def allows(self, tool: str) -> bool:
        return self.settings.allowed_tools is None or tool in self.settings.allowed_tools

    async def tools(self) -> list[Json]:
        """The allowed ones, as the protocol writes them. Raises ToolFailed."""
        async with self._speaking() as session, asyncio.timeout(min(LIST_TIMEOUT, self.settings.timeout)):
            return [tool for tool in await session.list_tools() if self.allows(tool["name"])]

    async def call(self, tool: str, arguments: Json) -> Json:
        """Its result, as the protocol writes it. Raises ToolFailed. It belongs within a `paid_call`."""
        if not self.allows(tool):
            raise ToolFailed(f"There is no tool {tool[:100]!r}.", code="tool_not_allowed")
        async with self._speaking() as session:
            result = await session.call_tool(tool, arguments)
        if result.get("isError"):
            raise ToolError(result)
        return result

    @asynccontextmanager
    async def _speaking(self) -> AsyncIterator["Session"]:
        try:
            if self._session is None:
                # In a thread, since the first import takes long enough to stall the streams that are running.
                client = await asyncio.to_thread(import_module, f"{__package__}.mcp_client")
                self._session = client.Session(self.settings.url, *connection(self.name, self.settings))
                self._share.closers += (self._session.close,)
            yield self._session
        except Exception as error:  # the SDK raises many kinds, alone and in groups
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            trouble = self._session and self._session.trouble
            # Any other error's text may quote a call.
            said = f"mcp_servers.{self.name}: {trouble or type(cause).__name__}"
            log.warning("%s", cause if isinstance(cause, SetupError) else said)
            message = f"The MCP server {self.name!r} {trouble or 'is unavailable'}."
            raise ToolFailed(message, code="mcp_unavailable") from None


def connection(name: str, settings: McpServerConfig) -> tuple[Endpoint, dict[str, str]]:
    """The way to it, and the headers to send. Raises SetupError."""
    where, headers = f"mcp_servers.{name}", dict(settings.headers)
    endpoint = Endpoint(where, settings.url, settings)
    if endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    for header, variable in settings.headers_env.items():
        headers[header] = os.environ.get(variable, "").strip()
        if not headers[header]:
            raise SetupError(f"{where}.headers_env: {variable} is not set; export it")
    return endpoint, headers
