"""Deprecated operations, parameters and fields: announced until their sunset, and then refused."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ...gateway import clock
from ...gateway.conversation import Json
from ...gateway.errors import BadRequest
from ...handlers.call import Notice

_EACH = "[]"  # a step through every item of an array
# A field's name, `_EACH`, or the values of `type` that tell one member of a union from the others.
Step = str | tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Deprecated:
    """A field or parameter, by its path from the root of the request. With no path, the operation."""

    path: tuple[Step, ...]
    notice: Notice

    def is_in(self, value: Any, depth: int = 0) -> bool:
        if depth == len(self.path):
            return value is not None  # null means the same as leaving a field out
        step = self.path[depth]
        if step == _EACH:
            return isinstance(value, list) and any(self.is_in(item, depth + 1) for item in value)
        if not isinstance(value, dict):
            return False
        if isinstance(step, tuple):
            return value.get("type") in step and self.is_in(value, depth + 1)
        return self.is_in(value.get(step), depth + 1)

    def refusal(self) -> BadRequest:
        names = (step if step == _EACH else f".{step}" for step in self.path if isinstance(step, str))
        param = "".join(names).removeprefix(".")
        message = f"{param or 'this operation'} was removed on {self.notice.sunset_at:%Y-%m-%d}"
        return BadRequest(message, code="removed", param=param or None)


def check(marks: Iterable[Deprecated], value: Json, notices: list[Notice]) -> None:
    """Adds the notices of the marks that `value` uses, and refuses it if one is past its sunset."""
    for mark in marks:
        if mark.is_in(value):
            notices.append(mark.notice)
            if (sunset := mark.notice.sunset_at) and sunset.timestamp() <= clock.now():
                raise mark.refusal()


def of_operation(spec: Json) -> Iterator[Deprecated]:
    return _marked(spec, ())


def of_parameters(query: list[Json]) -> list[Deprecated]:
    return [mark for each in query for mark in _marked(each["schema"] | each, (each["name"],))]


def of_fields(schema: Json, document: Json) -> list[Deprecated]:
    return list(dict.fromkeys(_within(schema, document["components"]["schemas"], (), ())))


def _marked(node: Json, path: tuple[Step, ...]) -> Iterator[Deprecated]:
    days = [node.get(mark) for mark in ("x-deprecated-at", "x-sunset-at")]
    if any(days):
        yield Deprecated(
            path, Notice(*(day and datetime.fromisoformat(day).replace(tzinfo=UTC) for day in days))
        )


def _within(
    schema: Json, known: Json, path: tuple[Step, ...], inside: tuple[str, ...]
) -> Iterator[Deprecated]:
    fields = schema.get("properties", {})
    if "type" in schema.get("required", ()) and (tag := fields.get("type", {})).keys() & {"const", "enum"}:
        path = (*path, tuple(tag.get("enum") or [tag["const"]]))
    yield from _marked(schema, path)
    if (name := schema.get("$ref", "").rpartition("/")[2]) and name not in inside:
        yield from _within(known[name], known, path, (*inside, name))
    for alternative in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _within(alternative, known, path, inside)
    # Google's fields have a second spelling, which the document gives as a pattern such as `^top_k$`.
    spellings = {pattern.strip("^$"): child for pattern, child in schema.get("patternProperties", {}).items()}
    for step, child in (fields | spellings | {_EACH: schema.get("items")}).items():
        if isinstance(child, dict):
            yield from _within(child, known, (*path, step), inside)
