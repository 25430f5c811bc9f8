"""The gateway's own `code_interpreter_call` items and citations: writing them, and reading them back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...conversation import Json, Link, Text, ToolCall, ToolResult
from ...limits.json_text import json_as_text
from ..code_calls import NAME, CodeCall, MadeFile, code_of, links_in, show

INCLUDE_OUTPUTS = "code_interpreter_call.outputs"
CONTAINER_PREFIX = "cntr_"  # then the request's Inference-Id
_CITATION = "container_file_citation"


def code_item(call: CodeCall, item_id: str, *, ended: bool, outputs: bool) -> Json:
    item: Json = {
        "type": "code_interpreter_call",
        "id": item_id,
        "container_id": call.container,
        "code": code_of(call.arguments) if ended else "",
        "status": "in_progress" if not ended else "failed" if call.logs is None else "completed",
        "outputs": None,
    }
    if ended and outputs:
        logs = call.failure or call.logs
        item["outputs"] = [{"type": "logs", "logs": logs}] if logs else []
        item["outputs"] += [
            {"type": "image", "url": file.picture_url} for file in call.files if file.is_picture
        ]
    return item


def kept_item(call: CodeCall, item_id: str) -> Json:
    """For a next turn: with what the model was told, and without the pictures' bytes."""
    told = {"type": "logs", "logs": call.failure or call.told}
    return code_item(call, item_id, ended=True, outputs=False) | {"outputs": [told]}


def is_own(item: Json) -> bool:
    return str(item.get("container_id")).startswith(f"{CONTAINER_PREFIX}inf_")


def without_outputs(body: Mapping[str, Any]) -> Json:
    """A copy of a request, less its own calls' outputs, whose pictures a guardrail would take to be sent."""
    if not isinstance(items := body.get("input"), list):
        return dict(body)
    kept = [
        item | {"outputs": None} if item.get("type") == "code_interpreter_call" and is_own(item) else item
        for item in items
    ]
    return {**body, "input": kept}


def replayed_code(item: Json, call_id: str) -> tuple[ToolCall, ToolResult]:
    outputs = item.get("outputs")
    if isinstance(outputs, list):
        text = show("".join(str(each.get("logs") or "") for each in outputs if isinstance(each, dict)))
    else:
        text = "[The output is no longer shown.]"
    call = ToolCall(call_id, NAME, json_as_text({"code": item.get("code") or ""}))
    return call, ToolResult(call_id, [Text(text)], item.get("status") == "failed")


def citations(
    text: str, container: str, files: Sequence[MadeFile], uncited: Sequence[MadeFile]
) -> list[Link]:
    """Of the links in a text. Those of `uncited` that it does not link to are cited at its end."""
    named = {file.name: file for file in files if not file.is_picture}
    cited = [(file, *link.span()) for link, file in links_in(text, named)]
    linked = {file for file, _, _ in cited}
    current = [file for file in uncited if file.is_picture or named[file.name] is file]
    cited += [(file, len(text), len(text)) for file in current if file not in linked]
    links = []
    for file, start, end in cited:
        wire = {"type": _CITATION, "container_id": container, "file_id": file.id, "filename": file.name}
        links.append(Link("", file.name, start, end, wire=wire | {"start_index": start, "end_index": end}))
    return links


def cited_files(items: Sequence[Json]) -> Iterator[str]:
    """The ids of the files that earlier answers have cited."""
    for item in items:
        content = item.get("content") if item.get("role") == "assistant" else None
        for part in content if isinstance(content, list) else ():
            notes = part.get("annotations") if isinstance(part, dict) else None
            for note in notes if isinstance(notes, list) else ():
                if isinstance(note, dict) and note.get("type") == _CITATION and is_own(note):
                    yield str(note.get("file_id"))
