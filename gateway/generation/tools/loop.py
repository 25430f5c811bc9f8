"""The tool loop's state and rules: what each step is offered, which calls run, and when they stop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...conversation import OutputPart, Request, ToolCall, ToolChoice, ToolResult
from ...guardrails.guard import Guard
from ...scope import Scope
from .toolset import NotRun, ToolFailed, Toolset, text_in
from .traced import traced

MAX_CALLS = 8  # in one step


@dataclass(slots=True)
class ToolLoop:
    """How far a model and its toolsets have come.

    `Steps` keeps it in memory. A run of Assistants stores these numbers, to go on after a crash.
    """

    toolsets: Sequence[Toolset]
    steps: int = 0
    rounds: int = 0  # steps with calls, since the caller last sent anything
    max_calls: int | None = None  # the caller's limit for all toolsets together
    _calls: Counter[int] = field(default_factory=Counter)  # by the toolset's id

    @property
    def _max_rounds(self) -> int:
        return max((toolset.max_rounds for toolset in self.toolsets), default=0)

    def _has_calls_left(self, toolset: Toolset) -> bool:
        return self._calls[id(toolset)] != toolset.max_calls and self._calls.total() != self.max_calls

    def toolset_of(self, call: ToolCall) -> Toolset:
        return next(toolset for toolset in self.toolsets if call.name in toolset.names)

    def runs(self, part: OutputPart) -> bool:
        """Whether it is a call that the gateway answers."""
        return isinstance(part, ToolCall) and any(part.name in toolset.names for toolset in self.toolsets)

    def next_request(self, request: Request) -> Request:
        """The caller's request, with the tools and the choice that the next step gets."""
        spent = {
            name
            for toolset in self.toolsets
            if not (self.rounds < self._max_rounds and self._has_calls_left(toolset))
            for name in toolset.names
        }
        if spent:
            functions = [tool for tool in request.tools if tool.name not in spent]
            if not functions:  # some providers refuse past calls without their tool
                return replace(request, tool_choice=ToolChoice("none"))
            choice = (
                None if request.tool_choice and request.tool_choice.name in spent else request.tool_choice
            )
            request = replace(request, tools=functions, tool_choice=choice)
        # A call that was forced on every step would never let the loop end.
        if self.steps and request.tool_choice != ToolChoice("none"):
            return replace(request, tool_choice=None)
        return request

    def count_step(self, parts: list[OutputPart]) -> str | None:
        """Gives the reason, if the loop must fail here."""
        self.steps += 1
        self.rounds += any(map(self.runs, parts))
        most = self._max_rounds
        return f"the model was still calling tools after {most} rounds" if self.rounds > most else None

    def accept(self, call: ToolCall, earlier_in_step: int) -> ToolCall:
        """The call as the caller sees it begin. Raises NotRun."""
        toolset = self.toolset_of(call)
        accepted = toolset.accept(call)
        if earlier_in_step >= MAX_CALLS:
            raise NotRun(f"This call was not run: at most {MAX_CALLS} can be made at once.")
        if not self._has_calls_left(toolset):
            raise NotRun("This call was not run: no calls are left. Answer with what you have.")
        self._calls[id(toolset)] += 1
        return accepted

    async def run(
        self, scope: Scope, call: ToolCall, room: int | None, guard: Guard | None = None
    ) -> tuple[ToolCall, ToolResult]:
        """Runs an accepted call, as `Toolset.run` says. Every call goes through here."""
        async with traced(scope, guard, self.toolset_of(call).recipient(call) or call.name, call) as texts:
            call, result = await self._checked(scope, call, room, guard)
            texts.append(text_in(result))
        return call, result

    async def _checked(
        self, scope: Scope, call: ToolCall, room: int | None, guard: Guard | None
    ) -> tuple[ToolCall, ToolResult]:
        toolset = self.toolset_of(call)
        if not (guard and (recipient := toolset.recipient(call))):
            return await toolset.run(scope, call, room)
        try:
            ended, result = await toolset.run(scope, await guard.arguments(call, recipient), room)
        except ToolFailed as failure:  # a tool's own error may say anything that its result could
            failure.message = await guard.result(failure.message)
            raise
        return await guard.result(ended), guard.restored(result)
