"""Every way in which a JSON value departs from a schema or a type, a field at a time."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import pydantic
from jsonschema_rs import Draft202012Validator, ValidationError
from jsonschema_rs import ValidationErrorKind as Kind

from .exchange import Exchange, value_at
from .verdicts import Violation

MOST_SHOWN = 60  # characters of a value
_KINDS = {type(None): "null", bool: "a boolean", str: "a string", list: "an array", dict: "an object"}


@cache
def validator_of(kind: Any) -> Draft202012Validator:
    """Of a Python type. Unlike pydantic itself, it converts nothing: "1" is no integer."""
    return Draft202012Validator(pydantic.TypeAdapter(kind).json_schema())


def mismatches(
    validator: Draft202012Validator, value: Any, shown_by: Exchange, event: Any = None
) -> Iterator[Violation]:
    """The event that holds the value is named, but a field that is wrong in several has one cause."""
    where = f" in `{kind}`" if (kind := value_at(event, "type")) else ""
    errors = list(_precise(validator.iter_errors(value)))
    mistyped = [error.instance_path for error in errors if isinstance(error.kind, Kind.Type)]
    for error in errors:
        place, found = list(error.instance_path), error.instance
        if place in mistyped and not isinstance(error.kind, Kind.Type):
            continue
        match error.kind:
            case Kind.Required(name):
                place, cause, detail = [*place, name], "is missing", ""
            case Kind.Type(types):
                cause = f"is {_KINDS.get(type(found), 'a number')}"
                detail = f", and should be of type {' or '.join(types)}"
            case Kind.Enum() | Kind.Constant() | Kind.AnyOf() | Kind.OneOfNotValid():
                if isinstance(found, dict) and "type" in found:
                    place, found = [*place, "type"], found["type"]
                cause, detail = "has a value that is not allowed", f": {_brief(found)}"
            case _:
                cause, detail = "is out of bounds", f": {error.message[-2 * MOST_SHOWN :]}"
        cause = f"{_named(place, value)} {cause}"
        yield Violation(cause + where + detail, shown_by, cause=cause)


def _precise(errors: Iterable[ValidationError]) -> Iterator[ValidationError]:
    """In place of "matches no member of the union", the faults in the member that was meant."""
    for error in errors:
        if not isinstance(error.kind, Kind.AnyOf | Kind.OneOfNotValid):
            yield error
            continue
        members = [list(_precise(faults)) for faults in error.kind.context]
        here = error.instance_path
        meant = [faults for faults in members if not any(_rules_out(fault, here) for fault in faults)]
        untyped = [fault for faults in meant for fault in faults if _lacks_type(fault, here)]
        if len(untyped) > 1:
            yield untyped[0]
        elif meant:
            yield from min(meant, key=len)
        else:
            yield error if isinstance(error.instance, dict) else members[0][0]


def _rules_out(fault: ValidationError, union: list[str | int]) -> bool:
    if fault.instance_path == union:
        return isinstance(fault.kind, Kind.Type | Kind.AnyOf | Kind.OneOfNotValid)
    return fault.instance_path == [*union, "type"]


def _lacks_type(fault: ValidationError, union: list[str | int]) -> bool:
    is_missing = isinstance(fault.kind, Kind.Required) and fault.kind.property == "type"
    return is_missing and fault.instance_path == union


def _named(place: list[str | int], value: Any) -> str:
    """A list's item is named by its type, not its position, so one fault has one name."""
    name = ""
    for step in place:
        value = value_at(value, str(step))
        kind = value_at(value, "type")
        name += f"[{kind if isinstance(kind, str) else ''}]" if isinstance(step, int) else f".{step}"
    return f"`{name.removeprefix('.')}`" if name else "the body"


def _brief(value: Any) -> str:
    text = json.dumps(value, default=float, ensure_ascii=False)
    return text if len(text) <= MOST_SHOWN else f"{text[:MOST_SHOWN]}…"
