"""A tool's call in the request's trace."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ...conversation import ToolCall
from ...errors import Refusal
from ...guardrails.guard import Guard
from ...scope import Scope
from .toolset import ToolFailed


@asynccontextmanager
async def traced(scope: Scope, guard: Guard | None, name: str, call: ToolCall) -> AsyncIterator[list[str]]:
    """Names the ticket's span after the tool. The block adds the result's texts to the list that it gets."""
    monitor, trace, texts = scope.deployment.monitor, scope.ticket.trace, list[str]()
    trace.tool = name

    async def export() -> None:
        if monitor.exports(scope.key.team.name):
            said = ToolCall(call.id, call.name, call.arguments), texts
            with suppress(Refusal):  # what a guardrail blocks is left out
                monitor.note_tool(trace, *(await guard.input(said) if guard else said))

    with monitor.postponing_span(trace):  # a call is charged before its result is checked
        try:
            yield texts
        except ToolFailed:
            await export()
            raise
        await export()
