"""The tool loop's state and rules: what each step is offered, which calls run, and when they stop."""

from dataclasses import dataclass, replace

from ...conversation import OutputPart, Request, ToolCall, ToolChoice
from .toolset import NotRun, Toolset

MAX_ROUNDS = 5  # steps with calls, one after another
MAX_CALLS = 8  # in one step


@dataclass(slots=True)
class ToolLoop:
    """How far a model and its toolset have come.

    `Steps` keeps it in memory. A run of Assistants stores these numbers, to go on after a crash.
    """

    tools: Toolset | None
    steps: int = 0
    rounds: int = 0  # steps with calls, since the caller last sent anything
    calls: int = 0

    @property
    def _has_calls_left(self) -> bool:
        return self.tools is None or self.calls != self.tools.max_calls

    def runs(self, part: OutputPart) -> bool:
        """Whether it is a call that the gateway answers."""
        return self.tools is not None and isinstance(part, ToolCall) and part.name in self.tools.names

    def next_request(self, request: Request) -> Request:
        """The caller's request, with the tools and the choice that the next step gets."""
        if self.tools and not (self.rounds < MAX_ROUNDS and self._has_calls_left):
            functions = [tool for tool in request.tools if tool.name not in self.tools.names]
            if not functions:  # some providers refuse past calls without their tool
                return replace(request, tool_choice=ToolChoice("none"))
            request = replace(request, tools=functions)
        # A call that was forced on every step would never let the loop end.
        if self.steps and request.tool_choice != ToolChoice("none"):
            return replace(request, tool_choice=None)
        return request

    def count_step(self, parts: list[OutputPart]) -> str | None:
        """Gives the reason, if the loop must fail here."""
        self.steps += 1
        self.rounds += any(map(self.runs, parts))
        return (
            f"the model was still searching after {MAX_ROUNDS} rounds" if self.rounds > MAX_ROUNDS else None
        )

    def accept(self, call: ToolCall, earlier_in_step: int) -> ToolCall:
        """The call as the caller sees it begin. Raises NotRun."""
        assert self.tools
        accepted = self.tools.accept(call)
        if earlier_in_step >= MAX_CALLS:
            raise NotRun(f"Nothing was searched: at most {MAX_CALLS} searches can be made at once.")
        if not self._has_calls_left:
            raise NotRun("Nothing was searched: no searches are left. Answer with what you have.")
        self.calls += 1
        return accepted
