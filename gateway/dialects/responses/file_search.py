"""`file_search_call` items and citations: writing them, and reading them back in a later turn."""

import orjson

from ....generated.models import ResponsesFileCitation, ResponsesFileSearchCall
from ...conversation import Text, ToolCall, ToolResult
from ..passages import NOT_SHOWN, CitedText, Passage, SearchCall, show

INCLUDE_RESULTS = "file_search_call.results"


def search_item(call: SearchCall, item_id: str, *, ended: bool, results: bool) -> ResponsesFileSearchCall:
    item: ResponsesFileSearchCall = {
        "type": "file_search_call",
        "id": item_id,
        "queries": [call.query],
        "status": "in_progress",
        "results": None,
    }
    if ended:
        item["status"] = "failed" if call.passages is None else "completed"
    if results and call.passages is not None:
        item["results"] = [
            {
                "file_id": passage.file_id,
                "filename": passage.filename,
                "score": passage.score,
                "text": passage.text,
                "attributes": passage.attributes or {},
            }
            for passage in call.passages
        ]
    return item


def annotations(part: Text) -> list[ResponsesFileCitation]:
    return [
        {
            "type": "file_citation",
            "file_id": c.passage.file_id,
            "filename": c.passage.filename,
            "index": c.index,
        }
        for c in (part.citations if isinstance(part, CitedText) else ())
    ]


def replayed_search(
    item: ResponsesFileSearchCall, name: str, earlier: list[list[Passage]]
) -> tuple[ToolCall, ToolResult]:
    """Adds its passages to `earlier`, so that the model can cite them again."""
    results, number = item.get("results"), len(earlier)
    earlier.append(
        [Passage(r.get("file_id") or "", r.get("filename") or "", r.get("text") or "") for r in results or ()]
    )
    text = NOT_SHOWN if results is None else show(number, earlier[number])
    call_id = f"call_search_{number}"  # the item has none
    arguments = orjson.dumps({"query": " ".join(item.get("queries", ()))}).decode()
    return ToolCall(call_id, name, arguments), ToolResult(call_id, [Text(text)])
