"""The `file_search` tool on a team's vector stores, for Responses and Assistants."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ....generated.models import AttributeFilter
from ...conversation import Text, ToolCall, ToolResult
from ...dialects.passages import Passage, SearchCall, labelled, show
from ...generation.tools.toolset import MOST_TOKENS, Toolset, query_of
from ...models.catalog import Model
from ...scope import Scope
from ..objects import Storage
from .search import WORD_WEIGHT, search

MAX_QUERY = 2000  # characters


@dataclass
class FileSearch(Toolset):
    """One conversation's searches. They are numbered through, since a citation's marker names its search."""

    storage: Storage
    model: Model  # that reads the passages
    name: str
    stores: Sequence[str]
    limit: int
    threshold: float
    filters: AttributeFilter | None = None
    word_weight: float = WORD_WEIGHT
    searches: int = 0
    passage_tokens: int = 0
    sources: dict[str, Passage] = field(default_factory=dict)  # by label

    def __post_init__(self) -> None:
        self.names = [self.name]

    def add_search(self, passages: Sequence[Passage]) -> None:
        self.sources |= labelled(self.searches, passages)
        self.searches += 1

    def accept(self, call: ToolCall) -> SearchCall:
        """Guardrails check its query where it is embedded."""
        return SearchCall(call.id, call.name, call.arguments, query=query_of(call)[:MAX_QUERY])

    async def run(self, scope: Scope, call: ToolCall, room: int | None) -> tuple[SearchCall, ToolResult]:
        """Passages share half the window, or `room`. A search takes half the rest, or one passage."""
        assert isinstance(call, SearchCall)
        results = await search(
            self.storage,
            scope,
            self.stores,
            [call.query],
            limit=self.limit,
            threshold=self.threshold,
            filters=self.filters,
            word_weight=self.word_weight,
        )
        passages = [
            Passage(r["file_id"], r["filename"], r["content"][0]["text"], r["score"], r["attributes"])
            for r in results
        ]
        destination = self.model.preferred
        window = destination.window.size
        rooms = (window and window // 2 - self.passage_tokens, room)
        most = min([MOST_TOKENS, *(each // 2 for each in rooms if each is not None)])
        count = await destination.counter.text_counter()
        sizes = await scope.share.run(lambda: [count(passage.text) for passage in passages])
        while len(sizes) > 1 and sum(sizes) > most:
            del sizes[-1], passages[-1]
        self.passage_tokens += sum(sizes)
        shown = show(self.searches, passages)
        self.add_search(passages)
        return replace(call, passages=passages), ToolResult(call.id, [Text(shown)])
