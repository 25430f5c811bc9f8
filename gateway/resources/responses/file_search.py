"""A request's `file_search` tool, on the team's vector stores."""

from ....generated.models import ResponsesFileSearchTool, VectorStoreSearchResult
from ...billing.ticket import Ticket
from ...dialects.responses.tools import FILE_SEARCH, DeclaredTools
from ...errors import BadRequest
from ...generation.tools.steps import Searches
from ...store.rows import Key
from ..objects import Storage
from ..vector_stores.filters import compile_filter
from ..vector_stores.search import WORD_WEIGHT, open_stores, search

DEFAULT_RESULTS = 10


async def open_searches(
    storage: Storage, key: Key, tools: DeclaredTools, limit: int | None
) -> Searches | None:
    """Raises what any search would be refused for, before a step is paid for."""
    if (tool := tools.file_search) is None:
        return None
    if limit is not None and limit < 0:
        raise BadRequest("max_tool_calls must not be negative", param="max_tool_calls")
    stores, filters, word_weight = tool["vector_store_ids"], tool.get("filters"), _word_weight(tool)
    compile_filter(filters)
    await open_stores(storage, key, stores)

    async def run(ticket: Ticket, query: str) -> list[VectorStoreSearchResult]:
        return await search(
            storage,
            ticket,
            stores,
            [query],
            limit=int(tool.get("max_num_results") or DEFAULT_RESULTS),
            threshold=(tool.get("ranking_options") or {}).get("score_threshold") or 0,
            filters=filters,
            word_weight=word_weight,
        )

    return Searches(tools.name_of(FILE_SEARCH), run, limit, tools.searches)


def _word_weight(tool: ResponsesFileSearchTool) -> float:
    weights = (tool.get("ranking_options") or {}).get("hybrid_search")
    if not weights:
        return WORD_WEIGHT
    if not (total := weights["text_weight"] + weights["embedding_weight"]):
        raise BadRequest("hybrid_search needs a weight above 0", param="tools")
    return weights["text_weight"] / total
