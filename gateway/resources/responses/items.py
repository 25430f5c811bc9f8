"""Items as lists show them: each with an id, and in the one form that the SDK's types take."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import orjson

from ....generated.models import ResponsesInputItem, ResponsesItemList
from ...conversation import Json
from ...dialects.responses.history import holds_parts
from ...errors import NotFound
from ..objects import PAGE_BYTES, PAGE_SIZE

Item = ResponsesInputItem

MAX_ID_LENGTH = 100
# An id that the gateway made names where the item is kept: a response, a segment or a conversation.
OWN_ID = re.compile(r"[a-z]+_(?P<owner>(?:inf|seg|conv)_[0-9a-f]{1,40})_(?P<place>[0-9a-f]{1,30})")
_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc", "function_call_output": "fco"}
_WITH_STATUS = ("message", "function_call", "custom_tool_call", "tool_search")


def type_of(item: Item) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def id_of(item: Item) -> str | None:
    """The id that it came with, if that can serve as a cursor."""
    given = cast(Json, item).get("id")
    usable = isinstance(given, str) and 0 < len(given) <= MAX_ID_LENGTH and given.isprintable()
    return given if usable else None


def with_id(item: Item, owner: str, place: object) -> Item:
    return cast(Item, {**item, "id": f"{_PREFIXES.get(type_of(item), 'item')}_{owner}_{place}"})


def shown(item: Item) -> Item:
    kind = type_of(item)
    full: Json = {name: value for name, value in item.items() if value is not None} | {"type": kind}
    if kind.startswith(_WITH_STATUS) and full.get("status") not in ("in_progress", "incomplete"):
        full["status"] = "completed"
    if kind == "message":
        content = full["content"]
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        full["content"] = [_part(part, full["role"] == "assistant") for part in parts]
    elif kind == "reasoning":
        full.setdefault("summary", [])
    elif kind.startswith("tool_search"):
        full.setdefault("execution", "client")
    elif kind == "additional_tools":
        full.setdefault("role", "developer")
    elif kind.startswith(_WITH_STATUS) and not isinstance(output := full.get("output", ""), str):
        is_parts = holds_parts(output)
        full["output"] = (
            [_part(part, False) for part in output] if is_parts else orjson.dumps(output).decode()
        )
    return cast(Item, full)


def _part(part: Json, from_model: bool) -> Json:
    if part.get("type") in ("input_text", "output_text", "text"):
        if from_model:
            return {"annotations": [], **part, "type": "output_text"}
        return {**part, "type": "input_text"}
    return {**part, "detail": part.get("detail") or "auto"} if part.get("type") == "input_image" else part


def item_list(items: Sequence[Item], *, has_more: bool = False) -> ResponsesItemList:
    """The SDK's type allows no null for the ids of an empty list."""
    ids = [id_of(item) or "" for item in items] or [""]
    data = [shown(item) for item in items]
    return {"object": "list", "data": data, "first_id": ids[0], "last_id": ids[-1], "has_more": has_more}


def page_of(items: list[Item], query: Mapping[str, Any]) -> ResponsesItemList:
    if query.get("order", "desc") == "desc":
        items = items[::-1]
    if after := query.get("after"):
        ids = [id_of(item) for item in items]
        if after not in ids:
            raise NotFound(f"there is no item {after!r} in this list", param="after")
        items = items[ids.index(after) + 1 :]
    page: list[Item] = []
    room = PAGE_BYTES
    for item in items[: int(query.get("limit", PAGE_SIZE))]:
        page.append(item)
        if (room := room - len(orjson.dumps(item))) < 0:
            break
    return item_list(page, has_more=len(page) < len(items))
