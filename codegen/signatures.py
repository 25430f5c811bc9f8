"""Writes the text of generated/operations.py: the types that each operation's handler must have."""

import re
from collections.abc import Iterator

from .lint import QUERY_TYPES, Json, follow, handler_name, operations, types_of

PREAMBLE = '''
from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Literal, Never, NotRequired, TypedDict, TypeVar

if TYPE_CHECKING:
    from . import models

Body = TypeVar("Body")
Parameters = TypeVar("Parameters")
Answer = TypeVar("Answer")


class Signature(Generic[Body, Parameters, Answer]):
    """What an operation's handler is given, and what it may return."""

    def __init__(self, operation_id: str) -> None:
        self.operation_id = operation_id


class EventStream:
    """The base of answers that can be `text/event-stream`."""

    __slots__ = ()


class OtherMedia:
    """The base of answers that can be of any other media type than JSON."""

    __slots__ = ()


class SeeOther:
    """The base of answers with the status 303."""

    __slots__ = ()
'''


def module(document: Json) -> str:
    blocks = [PREAMBLE.strip()]
    for path, method, operation in operations(document):
        operation_id = operation["operationId"]
        parameters = "object"  # which nothing can be read from
        if fields := _parameters(path, operation):
            parameters = f"{operation_id[0].upper()}{operation_id[1:]}Parameters"
            blocks.append(_typed_dict(parameters, fields))
        name = handler_name(operation)
        types = f"{_body(document, operation)}, {parameters}, {_answer(document, operation)}"
        blocks.append(f'# {method.upper()} {path}\n{name}: Signature[{types}] = Signature("{operation_id}")')
    return "\n\n\n".join(blocks) + "\n"


def _parameters(path: str, operation: Json) -> dict[str, str]:
    """A path's parameter is always text, and is optional unless every alias has it too."""
    in_paths = [re.findall(r"{(\w+)}", each) for each in (path, *operation.get("x-aliases", []))]
    fields = {}
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "query":
            kind = _type(parameter["schema"])
            fields[parameter["name"]] = kind if parameter.get("required") else f"NotRequired[{kind}]"
    for name in (name for names in in_paths for name in names):
        fields[name] = "str" if all(name in names for names in in_paths) else "NotRequired[str]"
    return fields


def _typed_dict(name: str, fields: dict[str, str]) -> str:
    """Not a class statement: a key such as `include[]` is no identifier."""
    lines = "".join(f'    "{key}": {kind},\n' for key, kind in fields.items())
    return f'{name} = TypedDict("{name}", {{\n{lines}}})'


def _type(schema: Json) -> str:
    if "enum" in schema:
        return f"Literal[{', '.join(map(repr, schema['enum']))}]"
    return " | ".join(QUERY_TYPES[kind] for kind in types_of(schema))


def _model(schema: Json) -> str:
    return f"models.{schema['$ref'].rpartition('/')[2]}"


def _body(document: Json, operation: Json) -> str:
    contents = follow(document, operation.get("requestBody", {})).get("content", {})
    return " | ".join(dict.fromkeys(_model(each["schema"]) for each in contents.values())) or "None"


def _answer(document: Json, operation: Json) -> str:
    return " | ".join(dict.fromkeys(_answers(document, operation))) or "Never"


def _answers(document: Json, operation: Json) -> Iterator[str]:
    """A handler raises its refusals, but returns the page that shows a form again."""
    for status, response in operation["responses"].items():
        contents = follow(document, response).get("content", {})
        if status == "303":
            yield "SeeOther"
        elif status == "204":
            yield "OtherMedia"
        elif status.startswith("2"):
            for media_type, content in contents.items():
                if media_type == "application/json":
                    yield _model(content["schema"])
                else:
                    yield "EventStream" if media_type == "text/event-stream" else "OtherMedia"
        elif "text/html" in contents:
            yield "OtherMedia"
