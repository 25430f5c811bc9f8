"""Which of a provider's own features a request gets on one route. The rest is refused or named."""

from collections.abc import Collection
from dataclasses import replace

from ..conversation import HostedTool, Json, Message, Opaque, Request
from ..dialects.fields import pruned
from ..dialects.hosted_tools import TOOLS_ARE_OFF
from ..dialects.protocols import FIELDS
from ..errors import Unsupported
from ..field_names import is_known
from ..rates import TOOL_RATES
from .controls import DEFEATS_A_HOLD

# Azure's, which name indexes and agents that it reaches as the operator. Only `extra_fields` passes them.
_UNSAFE = DEFEATS_A_HOLD | {"data_sources", "agent", "agent_reference"}


def needs_provider(request: Request) -> bool:
    """Whether a route that is not native would refuse it."""
    parts = (part for message in request.messages for part in message.parts)
    return (
        bool(request.original and request.original.refusal)
        or any(not tool.is_optional for tool in request.hosted_tools)
        or any(isinstance(part, Opaque) and not part.is_optional for part in parts)
    )


def may_shorten_prompt(request: Request, payload: bytes) -> bool:
    """Whether the model may see far less than was sent: after a compaction or an edit, or of hidden tools."""
    return request.is_native and (
        needs_provider(request) or b'"defer_loading":true' in payload or b'"truncation":"auto"' in payload
    )


def choose_tools(request: Request, rates: Collection[str]) -> None:
    """Keeps the hosted tools that can run and be paid for. `rates` names those of the model."""
    kept = []
    for tool in request.hosted_tools:
        if (obstacle := obstacle_to(tool, request, rates, is_native=request.is_native)) is None:
            kept.append(tool)
        elif tool.is_optional:
            request.notes.omitted_tools += (tool.type,)
        else:
            message = f"{tool.param}: the {tool.type[:100]} tool is not supported: {obstacle}"
            raise Unsupported(message, param=tool.param)
    request.hosted_tools = kept


def obstacle_to(tool: HostedTool, request: Request, rates: Collection[str], *, is_native: bool) -> str | None:
    """Why a route's provider cannot be asked to run it."""
    if not (is_native and tool.kind):
        return tool.advice
    if not request.access.has_tools and tool.kind != "compaction":
        return TOOLS_ARE_OFF
    if tool.kind in TOOL_RATES and TOOL_RATES[tool.kind] not in rates:
        return f"model {request.model!r} has no price for it ({TOOL_RATES[tool.kind]})"
    return None


def without_opaque_parts(request: Request) -> list[Message]:
    """For a route that is not native. A message that had nothing else goes too."""
    messages = []
    for message in request.messages:
        opaque = [part for part in message.parts if isinstance(part, Opaque)]
        for part in opaque:
            if not part.is_optional:
                reason = "only the provider whose dialect this is can read one"
                raise Unsupported(
                    f"{part.name[:100]} in the conversation is not supported: {reason}", param=part.name[:100]
                )
            request.notes.drop(part.name)
        if not opaque:
            messages.append(message)
        elif len(opaque) < len(message.parts):
            messages.append(
                replace(message, parts=[part for part in message.parts if not isinstance(part, Opaque)])
            )
    return messages


def without_unknown(body: Json, request: Request) -> Json:
    """A native body, less the fields that the document does not know and that may not be sent."""
    assert request.original
    dialect, gone = request.original.dialect, list[str]()
    sends_unknown = request.access.sends_unknown

    def goes(path: str) -> bool:
        is_dangerous = not sends_unknown or path in _UNSAFE
        return is_dangerous and not is_known(dialect, path) and path not in request.notes.passed

    fields = FIELDS[dialect]
    body = pruned(body, dict.fromkeys(fields) if sends_unknown else fields, goes, gone)
    request.notes.drop(*gone)
    request.notes.passed += tuple(request.source)
    return body
