"""A request's `file_search` tool, on the team's vector stores."""

from ....generated.models import ResponsesFileSearchTool
from ...dialects.responses.tools import FILE_SEARCH, DeclaredTools
from ...errors import BadRequest
from ...models.catalog import Model
from ..objects import Storage
from ..vector_stores.filters import compile_filter
from ..vector_stores.search import WORD_WEIGHT, open_stores
from ..vector_stores.tool import FileSearch

DEFAULT_RESULTS = 10


async def open_file_search(
    storage: Storage, model: Model, tools: DeclaredTools, max_calls: int | None
) -> FileSearch | None:
    """Raises what any search would be refused for, before a step is paid for."""
    if (tool := tools.file_search) is None:
        return None
    if max_calls is not None and max_calls < 0:
        raise BadRequest("max_tool_calls must not be negative", param="max_tool_calls")
    toolset = FileSearch(
        storage,
        model,
        tools.name_of(FILE_SEARCH),
        tool["vector_store_ids"],
        int(tool.get("max_num_results") or DEFAULT_RESULTS),
        (tool.get("ranking_options") or {}).get("score_threshold") or 0,
        tool.get("filters"),
        _word_weight(tool),
    )
    for passages in tools.searches:
        toolset.add_search(passages)
    compile_filter(toolset.filters)
    await open_stores(storage, storage.scope.key, toolset.stores)
    return toolset


def _word_weight(tool: ResponsesFileSearchTool) -> float:
    weights = (tool.get("ranking_options") or {}).get("hybrid_search")
    if not weights:
        return WORD_WEIGHT
    if not (total := weights["text_weight"] + weights["embedding_weight"]):
        raise BadRequest("hybrid_search needs a weight above 0", param="tools")
    return weights["text_weight"] / total
