"""The loop's state and rules: what each step is offered, which searches run, and when they stop."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....generated.models import VectorStoreSearchResult
from ...conversation import Request, ToolChoice
from ...dialects.content import arguments_object
from ...dialects.passages import Passage
from ...models.catalog import Model

MAX_ROUNDS = 5  # steps with searches, one after another
MAX_SEARCHES = 8  # in one step
MAX_QUERY = 2000  # characters
MAX_PASSAGE_TOKENS = 16_000  # from one search


class NotSearched(Exception):
    """A call that is not run. The model reads the message in place of results."""


@dataclass(slots=True)
class ToolLoop:
    """How far a model and its searches have come.

    A run of Assistants stores these numbers between its steps. `Steps` keeps them in memory.
    """

    search_name: str | None  # of the search among the request's tools, if it is there
    steps: int = 0
    rounds: int = 0  # steps with searches, since the caller last sent anything
    passage_tokens: int = 0
    searches_left: int | None = None  # under the caller's own limit

    @property
    def may_search(self) -> bool:
        return self.rounds < MAX_ROUNDS and self.searches_left != 0

    def next_request(self, request: Request) -> Request:
        """The caller's request, with the tools and the choice that the next step gets."""
        if not self.may_search:
            functions = [tool for tool in request.tools if tool.name != self.search_name]
            if not functions:  # some providers refuse past calls without their tool
                return replace(request, tool_choice=ToolChoice("none"))
            request = replace(request, tools=functions)
        # A call that was forced on every step would never let the loop end.
        if self.steps and request.tool_choice != ToolChoice("none"):
            return replace(request, tool_choice=None)
        return request

    def count_step(self, *, searches: bool) -> str | None:
        """Gives the reason, if the loop must fail here."""
        self.steps += 1
        self.rounds += searches
        if self.rounds > MAX_ROUNDS:
            return f"the model was still searching after {MAX_ROUNDS} rounds"
        return None

    def take_query(self, arguments: str, earlier_in_step: int) -> str:
        """What a call searches for. Raises NotSearched."""
        query = arguments_object(arguments).get("query")
        if not isinstance(query, str) or not query.strip():
            raise NotSearched('Nothing was searched: give the argument "query", as a string.')
        if earlier_in_step >= MAX_SEARCHES:
            raise NotSearched(f"Nothing was searched: at most {MAX_SEARCHES} searches can be made at once.")
        if self.searches_left == 0:
            raise NotSearched("Nothing was searched: no searches are left. Answer with what you have.")
        if self.searches_left:
            self.searches_left -= 1
        return query.strip()[:MAX_QUERY]

    async def take_passages(
        self, results: Sequence[VectorStoreSearchResult], model: Model, room: int | None
    ) -> list[Passage]:
        """Passages share half the window, or of `room`. A search takes half the rest, or one passage."""
        destination = model.preferred
        limits = filter(None, (destination.window.size, room))
        most = min([MAX_PASSAGE_TOKENS, *((limit // 2 - self.passage_tokens) // 2 for limit in limits)])
        passages = [
            Passage(r["file_id"], r["filename"], r["content"][0]["text"], r["score"], r["attributes"])
            for r in results
        ]
        count = await destination.counter.text_counter()
        sizes = await asyncio.to_thread(lambda: [count(passage.text) for passage in passages])
        while len(sizes) > 1 and sum(sizes) > most:
            sizes.pop()
        self.passage_tokens += sum(sizes)
        return passages[: len(sizes)]
