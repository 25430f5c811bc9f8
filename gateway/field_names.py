"""The names of the contract's fields, as against those that a caller made up."""

import re
from functools import cache
from pathlib import Path

import orjson

from ..generated import models

_TOP_LEVEL = {
    "chat": models.ChatCompletionRequest.__annotations__,
    "messages": models.MessagesRequest.__annotations__,
    "responses": models.ResponsesRequest.__annotations__,
    "gemini": models.GeminiRequest.__annotations__,
}
_MAX_STEPS = 12
_STEP = re.compile(r"\[(\d{1,6})\]|\[?([^.\[\]]+)\]?")


@cache
def _known() -> frozenset[str]:
    """Every field that the contract names, in snake case too, which Google's JSON takes."""
    names = {"model"}
    unread = [orjson.loads((Path(__file__).parents[1] / "openapi.json").read_text(encoding="utf-8-sig"))]
    while unread:
        node = unread.pop()
        if isinstance(node, dict):
            names.update(node.get("properties", ()))
            unread += node.values()
        elif isinstance(node, list):
            unread += node
    return frozenset(names | {re.sub("(?=[A-Z])", "_", name).lower() for name in names})


def is_known(dialect: str, path: str) -> bool:
    """Whether the contract has a request's field. Below the top level, any field of that name counts."""
    outer, _, name = path.rpartition(".")
    if dialect == "gemini" and not outer:
        name = re.sub("_([a-z])", lambda hump: hump[1].upper(), name)
    return name in (_known() if outer else _TOP_LEVEL[dialect])


def loggable(param: str | None) -> str | None:
    """The field at fault, for the log: `metadata.anything` becomes `metadata.*`."""
    steps = [
        f"[{index}]" if index else f".{name if name in _known() else '*'}"
        for index, name in _STEP.findall((param or "")[:1000])[:_MAX_STEPS]
    ]
    return "".join(steps).removeprefix(".") or None
