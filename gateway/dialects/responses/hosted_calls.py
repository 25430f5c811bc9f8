"""The items of the gateway's web searches and MCP calls: writing them, and reading them in a later turn."""

from collections.abc import Collection, Iterator
from typing import Any

from ...conversation import HostedTool, Json, Opaque, Request
from ...errors import BadRequest
from ..hosted_tools import HostedCall
from ..mcp import McpCall, McpUse, Rule, text_of
from ..usage import table
from ..web_search import FAILED, Page, WebSearchCall

INCLUDE_SOURCES, INCLUDE_PAGES = "web_search_call.action.sources", "web_search_call.results"


def web_search_item(call: WebSearchCall, item_id: str, *, ended: bool, include: Collection[str]) -> Json:
    action: Json = {"type": "search", "query": call.query, "queries": [call.query]}
    status = "in_progress" if not ended else "failed" if call.pages is None else "completed"
    item: Json = {"type": "web_search_call", "id": item_id, "status": status, "action": action}
    if call.pages is not None and INCLUDE_SOURCES in include:
        action["sources"] = [{"type": "url", "url": page.url} for page in call.pages]
    if call.pages is not None and INCLUDE_PAGES in include:
        item["results"] = [
            {"type": "text_result", "url": page.url, "title": page.title, "snippet": page.text}
            for page in call.pages
        ]
    return item


def mcp_item(call: McpCall, suffix: str, *, ended: bool) -> Json:
    named = {"server_label": call.label, "name": call.tool, "arguments": call.arguments}
    if call.awaits_approval:
        return {"type": "mcp_approval_request", "id": f"mcpr_{suffix}", **named}
    item: Json = {"type": "mcp_call", "id": f"mcp_{suffix}", **named, "approval_request_id": call.approval_id}
    if not ended:
        return item | {"status": "in_progress", "arguments": "", "output": None, "error": None}
    if call.failure is None:
        return item | {"status": "completed", "output": call.output, "error": None}
    error = {"type": "mcp_tool_execution_error", "content": [{"type": "text", "text": call.failure}]}
    return item | {"status": "failed", "output": None, "error": error}


def listing(label: str, tools: list[Json], error: str | None) -> Opaque:
    """The `mcp_list_tools` item."""
    listed = [
        {
            "name": tool["name"],
            "description": tool.get("description"),
            "input_schema": tool["inputSchema"],
            "annotations": tool.get("annotations"),
        }
        for tool in tools
    ]
    item = {"type": "mcp_list_tools", "id": "mcpl", "server_label": label, "tools": listed, "error": error}
    return Opaque(item, "mcp_list_tools", is_optional=True)


def read_calls(items: list[Opaque]) -> Iterator[tuple[HostedCall, list[Opaque]]]:
    """Each call in a conversation, with its items. It stands where the last of them does.

    One that is approved and has not run has an `approval_id`, and neither output nor failure.
    """
    asked: dict[str, list[Opaque]] = {}  # each request for approval, and its answers
    for part in items:
        item = part.wire
        approval_id = str(item.get("approval_request_id"))
        if part.name == "web_search_call":
            yield _search(item), [part]
        elif part.name == "mcp_approval_request":
            asked.setdefault(str(item.get("id")), []).append(part)
        elif part.name == "mcp_approval_response":
            if approval_id not in asked:
                message = f"input: no mcp_approval_request with the id {approval_id[:100]!r} is waiting"
                raise BadRequest(message, param="input")
            asked[approval_id].append(part)
        elif part.name == "mcp_call":
            call, error = _mcp_call(item), item.get("error")
            call.output = text_of(item.get("output"))
            if error:
                said = error.get("message") or error.get("content") if isinstance(error, dict) else error
                call.failure = text_of(said) or "The tool failed."
            yield call, [*asked.pop(approval_id, ()), part]
    for approval_id, parts in asked.items():
        call, answer = _mcp_call(parts[0].wire), parts[-1].wire
        if answer.get("approve") is True and parts[-1].name == "mcp_approval_response":
            call.approval_id = approval_id
        else:
            call.failure = f"The user did not approve this call. {answer.get('reason') or ''}".rstrip()
        yield call, parts


def _search(item: Json) -> WebSearchCall:
    call = WebSearchCall("", "", "", query=str(table(item.get("action")).get("query") or ""))
    if isinstance(results := item.get("results"), list):
        call.pages = [
            Page(str(each.get("url") or ""), str(each.get("title") or ""), str(each.get("snippet") or ""))
            for each in map(table, results)
        ]
    call.failure = FAILED if item.get("status") == "failed" else None
    return call


def _mcp_call(item: Json) -> McpCall:
    label, tool = str(item.get("server_label")), str(item.get("name"))
    return McpCall("", "", str(item.get("arguments") or "{}"), label=label, tool=tool)


def mcp_uses(request: Request) -> Iterator[McpUse]:
    return (
        _use(tool)
        for tool in request.hosted_tools
        if tool.type == "mcp" and not tool.wire.get("connector_id")
    )


def _use(tool: HostedTool) -> McpUse:
    wire, allowed = tool.wire, tool.wire.get("allowed_tools")
    if not wire.get("server_label"):
        raise BadRequest(f"{tool.param} needs a server_label", param=f"{tool.param}.server_label")
    allows = _rule({} if allowed is None else allowed, f"{tool.param}.allowed_tools")
    approval, param = wire.get("require_approval") or "always", f"{tool.param}.require_approval"
    if approval in ("always", "never"):
        approval = {approval: {}}
    if not isinstance(approval, dict):
        raise BadRequest(f'{param} must be "always", "never", or a filter for each', param=param)
    always, never = (
        _rule([] if approval.get(when) is None else approval[when], param) for when in ("always", "never")
    )
    return McpUse(
        tool,
        wire["server_label"],
        wire.get("server_url"),
        allows,
        lambda each: always(each) or not never(each),
    )


def _rule(given: Any, param: str) -> Rule:
    """From a list of names, or a filter."""
    names = given.get("tool_names") if isinstance(given, dict) else given
    if not isinstance(names, list | None):
        raise BadRequest(f"{param} must be a list of names, or a filter with tool_names", param=param)
    read_only = table(given).get("read_only")

    def matches(tool: Json) -> bool:
        is_read_only = bool(table(tool.get("annotations")).get("readOnlyHint"))
        return (names is None or tool["name"] in names) and read_only in (None, is_read_only)

    return matches
