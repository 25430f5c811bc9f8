"""The seam for tools that the gateway runs itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

from ...conversation import OutputPart, Text, ToolCall, ToolResult
from ...dialects.content import arguments_object
from ...dialects.passages import Passage
from ...dialects.web_search import Page
from ...errors import Unavailable
from ...scope import Scope
from ..hooks import Hook

MOST_TOKENS = 16_000  # of one result


class NotRun(Exception):
    """A call that is not run. The model reads the message in place of a result."""


class ToolFailed(Unavailable):
    """A call that was run and gave no result. It costs nothing.

    The model and the caller read the message, so it names no address or secret of the operator's.
    """

    code = "tool_failed"


def query_of(call: ToolCall) -> str:
    """What a search is for. Raises NotRun."""
    query = arguments_object(call.arguments).get("query")
    if not isinstance(query, str) or not query.strip():
        raise NotRun('Nothing was searched: give the argument "query", as a string.')
    return query.strip()


def text_in(result: ToolResult) -> str:
    return "".join(part.text for part in result.content if isinstance(part, Text))


class Toolset(ABC):
    """Some of a request's tools, whose calls the gateway answers between the model's steps."""

    names: Collection[str]  # as the request offers them
    hooks: Sequence[Hook] = ()  # that the answer needs
    sources: Mapping[str, Passage | Page] = MappingProxyType({})  # what the text may cite, by its marker
    opening: Sequence[OutputPart] = ()  # the parts with which the answer begins
    approved: Sequence[ToolCall] = ()  # calls of the last answer, which run before the model is asked
    is_replayed = True  # the caller's next request can bring its results back
    max_calls: int | None = None  # the caller's own limit
    max_rounds = 5  # steps with calls, one after another
    kind: str | None = None  # under which the answer's usage counts its calls, if it does

    def recipient(self, call: ToolCall) -> str | None:
        """Whom the call's arguments go to, as `trusted_tools` names it; None if they stay in the gateway.

        Guardrails check those that leave. A result is checked for the caller, and with the next step.
        """
        return None

    @abstractmethod
    def accept(self, call: ToolCall) -> ToolCall:
        """The call as the caller sees it begin. Raises NotRun."""

    @abstractmethod
    async def run(self, scope: Scope, call: ToolCall, room: int | None) -> tuple[ToolCall, ToolResult]:
        """The accepted call as the caller sees it end, and what the model reads. Raises ToolFailed.

        The scope's ticket pays for it. `room` is the tokens that this result and later ones may take.
        """

    async def close(self) -> None:  # noqa: B027
        """Frees what its calls have kept, however the answer ends."""
