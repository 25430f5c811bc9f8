"""`[tools.*]` and `[mcp_servers.*]`: the tools that the gateway runs for any model."""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from .values import Headers, Positive, Proxy, Rate, Seconds, Section, Teams, Url, Variable


def _header_names(sources: dict[str, str]) -> dict[str, str]:
    return {name.lower(): source for name, source in sources.items()}


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError("a server's name stands in a path; use at most 64 letters, digits, - and _")
    return name


ServerName = Annotated[str, AfterValidator(_server_name)]


class ToolConfig(Section):
    """What every tool takes."""

    teams: Teams | None = None  # the teams that may use it; by default all, but never a trial
    price: Rate = Decimal(0)  # dollars for each call that succeeds
    timeout: Seconds = 60  # seconds for one call


class HostedToolConfig(ToolConfig):
    """A tool that some providers have too."""

    # who runs it when the model's provider has its own, in the caller's dialect
    precedence: Literal["provider", "gateway"] = "provider"


class WebSearchConfig(HostedToolConfig):
    """`[tools.web_search]`: the search service."""

    kind: Literal["searxng", "brave", "tavily"]  # which service it is
    url: Url | None = None  # its address, which searxng needs
    api_key_env: Variable | None = None  # the variable that holds its key, which brave and tavily need
    api_key_file: str | None = None  # or the file that holds it, read for each search
    max_results: Annotated[int, Field(ge=1, le=20, strict=True)] = 8  # of one search
    timeout: Seconds = 20  # seconds for one search
    proxy: Proxy | None = None  # an HTTP proxy, or false for none; by default from the environment
    ca_file: str | None = None  # PEM certificates to trust, beside the usual ones

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.kind == "searxng" and not self.url:
            raise ValueError("kind 'searxng' needs url: its address, such as http://127.0.0.1:8888")
        if self.kind != "searxng" and bool(self.api_key_env) == bool(self.api_key_file):
            raise ValueError(f"kind {self.kind!r} needs exactly one of api_key_env and api_key_file")
        return self


class CodeInterpreterConfig(HostedToolConfig):
    """`[tools.code_interpreter]`: the sandbox in which a model's Python runs."""

    sandbox: Literal["bubblewrap"]  # what makes it
    python: str | None = None  # the interpreter, or its environment's folder; by default the gateway's own
    memory_mb: Annotated[int, Field(ge=64, strict=True)] = 1024  # MiB for all of a sandbox's processes
    disk_mb: Annotated[int, Field(ge=1, strict=True)] = 512  # MiB for its files, which are in memory too
    max_processes: Positive = 32  # its processes and threads
    max_concurrency: Positive = 8  # sandboxes in each worker; a team may take half of what others leave


class McpServerConfig(ToolConfig):
    """`[mcp_servers.NAME]`: an MCP server, reached over streamable HTTP."""

    url: Url  # its endpoint
    api_key_env: Variable | None = None  # the variable that holds its bearer token
    api_key_file: str | None = None  # or the file that holds it, read for each connection
    headers: Headers = {}  # sent with every request
    # headers whose values are secret, each with the variable that holds it
    headers_env: Annotated[dict[str, Variable], AfterValidator(_header_names)] = {}
    allowed_tools: list[str] | None = None  # those that callers see and may call; by default all
    proxy: Proxy | None = None  # an HTTP proxy, or false for none; by default from the environment
    ca_file: str | None = None  # PEM certificates to trust, beside the usual ones


class ToolsConfig(Section):
    web_search: WebSearchConfig | None = None  # the search service; by default there is none
    code_interpreter: CodeInterpreterConfig | None = None  # Python, in a sandbox
