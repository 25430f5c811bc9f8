"""A request's web search and MCP tools: opening them, and replaying their calls from earlier turns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from ...config import Config
from ...conversation import Message, Opaque, Part, Request, ToolCall, ToolResult
from ...dialects import web_search
from ...dialects.hosted_tools import HostedCall
from ...dialects.mcp import McpCall
from ...dialects.messages import hosted_calls as messages
from ...dialects.responses import hosted_calls as responses
from ...models.catalog import Model
from ...scope import Scope
from .mcp import McpTools, function_for, open_mcp, uses_in
from .mcp_servers import connection
from .search_services import SearchService
from .toolset import Toolset
from .web_search import WebSearch, open_web_search


async def open_hosted(scope: Scope, model: Model, request: Request) -> list[Toolset]:
    """The toolsets that the gateway runs. The request is changed to offer their functions."""
    config = scope.deployment.config
    if not (config.tools.web_search or config.mcp_servers):
        return []
    opaque = _opaque_parts(request)
    listed = {
        str(part.wire.get("server_label"))
        for part in opaque
        if part.name == "mcp_list_tools" and not part.wire.get("error")
    }
    search, servers = open_web_search(scope, model, request), await open_mcp(scope, model, request, listed)
    if opaque:
        _replay_calls(request, search, {toolset.use.label: toolset for toolset in servers})
    return [search, *servers] if search else [*servers]


def checks_of(config: Config) -> Iterator[Callable[[], object]]:
    """For start-up. Each raises SetupError, or passes."""
    if config.tools.web_search:
        yield partial(SearchService, config.tools.web_search)
    for name, settings in config.mcp_servers.items():
        yield partial(connection, name, settings)


def _replay_calls(request: Request, search: WebSearch | None, servers: dict[str, McpTools]) -> None:
    """Turns earlier turns' blocks into calls and results, unless their tool is left to the provider."""
    opaque, providers = _opaque_parts(request), {use.label for use in uses_in(request)}
    is_messages = request.original and request.original.dialect == "messages"
    new: dict[int, tuple[Part, ...]] = {  # by the id of the part that they replace
        id(part): ()
        for part in opaque
        if part.name == "mcp_list_tools" and str(part.wire.get("server_label")) not in providers
    }
    calls: Iterator[tuple[HostedCall, list[Opaque]]] = (messages if is_messages else responses).read_calls(
        opaque
    )
    latest = _latest_approvals(request)
    for number, (call, parts) in enumerate(calls):
        read: tuple[Part, ...]
        if isinstance(call, web_search.WebSearchCall) and search:
            read = search.replay(call)
        elif isinstance(call, web_search.WebSearchCall) and call.id.startswith(messages.OWN_SEARCH):
            read = web_search.replayed(call, number, web_search.TOOL.name)
        elif isinstance(call, McpCall) and call.label not in providers:
            read = _mcp_parts(
                replace(call, id=f"call_mcp_{number}"), servers.get(call.label), id(parts[-1]) in latest
            )
        else:
            continue
        new |= dict.fromkeys(map(id, parts), ()) | {id(parts[-1]): read}
    request.messages = [each for message in request.messages for each in _rewritten(message, new)]


def _mcp_parts(call: McpCall, toolset: McpTools | None, is_latest: bool) -> tuple[Part, ...]:
    """An approval runs its call once: not after the model has answered it."""
    name = toolset.name_of(call.tool) if toolset else None
    if call.approval_id and toolset and name and is_latest:
        toolset.approved.append(replace(call, name=name))
        return ()
    if call.approval_id:
        call.failure = (
            "This call was not run: its tool is not on offer." if is_latest else "Its result is not shown."
        )
    return ToolCall(call.id, name or function_for(call.label, call.tool), call.arguments), call.result


def _latest_approvals(request: Request) -> set[int]:
    """The ids of the parts that approve a call, and that nothing of the model's follows."""
    latest: set[int] = set()
    for message in reversed(request.messages):
        for part in reversed(message.parts) if message.role == "assistant" else ():
            if not (isinstance(part, Opaque) and part.name in ("mcp_approval_response", "mcp_list_tools")):
                return latest
            latest.add(id(part))
    return latest


def _opaque_parts(request: Request) -> list[Opaque]:
    turns = (message for message in request.messages if message.role == "assistant")
    return [part for message in turns for part in message.parts if isinstance(part, Opaque)]


def _rewritten(message: Message, new: dict[int, tuple[Part, ...]]) -> Iterator[Message]:
    if message.role != "assistant" or new.keys().isdisjoint(map(id, message.parts)):
        yield message
        return
    parts = [each for part in message.parts for each in new.get(id(part), (part,))]
    # A call of the caller's own is answered after the message, so it has to stand in the last of these.
    own = [part for part in message.parts if isinstance(part, ToolCall)]
    own_ids = set(map(id, own))
    parts = [*(part for part in parts if id(part) not in own_ids), *own]
    for is_result, some in groupby(parts, lambda part: isinstance(part, ToolResult)):
        yield Message("tool" if is_result else "assistant", list(some))
