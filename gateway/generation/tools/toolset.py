"""The seam for tools that the gateway runs itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from ...conversation import ToolCall, ToolResult
from ...scope import Scope
from ..hooks import Hook


class NotRun(Exception):
    """A call that is not run. The model reads the message in place of a result."""


class Toolset(ABC):
    """Some of a request's tools, whose calls the gateway answers between the model's steps."""

    names: Collection[str]  # as the request offers them
    hooks: Sequence[Hook] = ()  # that the answer needs, such as for citations
    max_calls: int | None = None  # the caller's own limit

    @abstractmethod
    def accept(self, call: ToolCall) -> ToolCall:
        """The call as the caller sees it begin. Raises NotRun."""

    @abstractmethod
    async def run(self, scope: Scope, call: ToolCall, room: int | None) -> tuple[ToolCall, ToolResult]:
        """The accepted call as the caller sees it end, and what the model reads.

        The scope's ticket pays for it. `room` is the tokens left for all results, if that is known.
        """
