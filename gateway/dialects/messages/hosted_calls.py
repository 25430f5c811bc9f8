"""The blocks of the gateway's web searches and MCP calls: writing them, and reading them in a later turn."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress

from ...conversation import HostedTool, Json, Opaque, Request
from ...errors import BadRequest
from ...limits.json_text import json_as_text
from ..content import arguments_object
from ..hosted_tools import HostedCall
from ..mcp import McpCall, McpUse, text_of
from ..usage import table
from ..web_search import FAILED, Page, WebSearchCall

OWN_SEARCH = "srvtoolu_tollway"  # starts the id of a search whose blocks Anthropic would refuse
_OWN_EXCERPT = "tollway:"


def blocks_of(call: HostedCall) -> tuple[Json, Json]:
    """The block that begins it, and the one that ends it."""
    if isinstance(call, McpCall):
        use_id, text = f"mcptoolu_{call.nonce}", call.failure or call.output or ""
        use = {"name": call.tool, "server_name": call.label, "input": arguments_object(call.arguments)}
        result = {"is_error": call.failure is not None, "content": [{"type": "text", "text": text}]}
        return (
            {"type": "mcp_tool_use", "id": use_id, **use},
            {"type": "mcp_tool_result", "tool_use_id": use_id, **result},
        )
    assert isinstance(call, WebSearchCall)
    use_id, error = (
        OWN_SEARCH + call.nonce,
        {"type": "web_search_tool_result_error", "error_code": "unavailable"},
    )
    content = error if call.pages is None else list(map(_result, call.pages))
    return (
        {"type": "server_tool_use", "id": use_id, "name": "web_search", "input": {"query": call.query}},
        {"type": "web_search_tool_result", "tool_use_id": use_id, "content": content},
    )


def _result(page: Page) -> Json:
    return {
        "type": "web_search_result",
        "url": page.url,
        "title": page.title,
        "page_age": page.age,
        # Only encoded: it holds nothing that the caller may not read.
        "encrypted_content": _OWN_EXCERPT + b64encode(page.text.encode()).decode(),
    }


def _page(result: Json) -> Page:
    text, content, age = "", str(result.get("encrypted_content")), result.get("page_age")
    if content.startswith(_OWN_EXCERPT):
        with suppress(ValueError):
            text = b64decode(content.removeprefix(_OWN_EXCERPT)).decode()
    return Page(str(result.get("url") or ""), str(result.get("title") or ""), text, str(age) if age else None)


def read_calls(blocks: list[Opaque]) -> Iterator[tuple[HostedCall, list[Opaque]]]:
    """Each call in a conversation, with its blocks. It stands where the last of them does."""
    begun: dict[str, Opaque] = {}
    for part in blocks:
        block = part.wire
        if part.name in ("server_tool_use", "mcp_tool_use"):
            begun[str(block.get("id"))] = part
        elif use := begun.pop(use_id := str(block.get("tool_use_id")), None):
            arguments, content = table(use.wire.get("input")), block.get("content")
            if part.name == "web_search_tool_result":
                search = WebSearchCall(use_id, "", "", query=str(arguments.get("query") or ""))
                if isinstance(content, list):
                    search.pages = [_page(table(each)) for each in content]
                else:
                    search.failure = FAILED
                yield search, [use, part]
            elif part.name == "mcp_tool_result":
                label, tool = str(use.wire.get("server_name")), str(use.wire.get("name"))
                call = McpCall(
                    use_id, "", json_as_text(arguments), label=label, tool=tool, output=text_of(content)
                )
                call.failure = (call.output or "The tool failed.") if block.get("is_error") else None
                yield call, [use, part]


def mcp_uses(request: Request) -> Iterator[McpUse]:
    tools = [tool for tool in request.hosted_tools if tool.type == "mcp_toolset"]
    for index, server in enumerate(request.source.get("mcp_servers") or ()):
        param, label, url = f"mcp_servers[{index}]", server.get("name"), server.get("url")
        if not (label and isinstance(label, str) and isinstance(url, str | None)):
            raise BadRequest(f"{param} needs a name and a url", param=param)
        toolset = next((tool for tool in tools if tool.wire.get("mcp_server_name") == label), None)
        yield _use(toolset or HostedTool("mcp_servers", param, {}, "mcp"), label, server)


def _use(tool: HostedTool, label: str, server: Json) -> McpUse:
    older = table(server.get("tool_configuration"))
    names = older.get("allowed_tools")
    if not isinstance(names, list | None):
        raise BadRequest("mcp_servers: allowed_tools must be a list of names", param="mcp_servers")

    def allows(listed: Json) -> bool:
        own = table(table(tool.wire.get("configs")).get(listed["name"])).get("enabled")
        enabled = table(tool.wire.get("default_config")).get("enabled") if own is None else own
        return False not in (enabled, older.get("enabled")) and (names is None or listed["name"] in names)

    return McpUse(tool, label, server.get("url"), allows)


def withhold_server(request: Request, use: McpUse) -> None:
    """Keeps a server that the gateway calls from the provider."""
    source = dict(request.source)
    servers = [each for each in source.pop("mcp_servers", ()) if each.get("name") != use.label]
    request.source = source | {"mcp_servers": servers} if servers else source
    if not servers:
        request.hosted_tools = [tool for tool in request.hosted_tools if tool.type != "mcp_servers"]
