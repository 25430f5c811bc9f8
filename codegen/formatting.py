"""The one form in which openapi.json is kept, so that a diff shows only what has changed."""

import json
from collections import Counter
from typing import Any

from .lint import Json

WIDTH = 120


def parsed(text: str) -> Json:
    """The document, from any spelling of it. A repeated key is an error, since one value would be lost."""
    document: Json = json.loads(text, object_pairs_hook=_object, parse_float=_number)
    return document


def formatted(document: Json) -> str:
    """Keys keep their order, and a value takes one line if it fits there but for its descriptions."""
    return _written(document, "", 0) + "\n"


def _object(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} stands twice in one object")
    return found


def _number(text: str) -> float:
    """JavaScript's tools write 1.0 as 1."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _without_prose(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    prose = isinstance(value.get("description"), str)
    return {key: child for key, child in value.items() if not (prose and key == "description")}


def _written(value: Any, indent: str, taken: int) -> str:
    if not isinstance(value, dict | list):
        return _line(value)
    if not value or taken + len(_line(_without_prose(value))) <= WIDTH:
        return _line(value)
    inner = indent + "  "
    if isinstance(value, dict):
        starts = {f"{inner}{_line(key)}: ": child for key, child in value.items()}
        lines = [start + _written(child, inner, len(start)) for start, child in starts.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if not any(isinstance(child, dict | list) for child in value):
        return _line(value)
    return "[\n" + ",\n".join(inner + _written(child, inner, len(inner)) for child in value) + f"\n{indent}]"
