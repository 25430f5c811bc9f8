"""Forms, read into the shape and the types of their schema."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...gateway.conversation import Json
from ...gateway.errors import BadRequest
from ...gateway.limits.json_text import JsonLimits, JsonTally
from ...gateway.uploads import Upload
from .starlette_parsers import Part
from .validation import Validator

MEDIA_TYPE = "multipart/form-data"

_MAX_DEPTH = 8
_NAME = re.compile(rf"[^\[\]]+(\[[^\[\]]*\]){{0,{_MAX_DEPTH}}}")
_STEP = re.compile(r"[^\[\]]+|(?<=\[)(?=\])")  # the empty step of `name[]` adds an item
_TYPES = {bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}


class FormReader:
    """Turns a form's flat, textual parts into the body that one schema describes, and validates it."""

    def __init__(self, schema: Json, document: Json) -> None:
        self._schema = schema
        self._named: Json = document["components"]["schemas"]
        self._limits = JsonLimits.of(document)
        self._validator = Validator(schema, document)

    def read(self, parts: list[Part]) -> Json:
        tree: Json = {}
        for name, value in parts:
            _place(tree, name, value)
        body: Json = self._typed(tree, [self._schema], "", JsonTally(self._limits))
        return body

    def check(self, value: Any) -> None:
        self._validator.check(_without_files(value))

    def _options(self, schemas: list[Json]) -> Iterator[Json]:
        """The schemas, and all that they refer to or are made of."""
        for schema in schemas:
            yield schema
            if "$ref" in schema:
                yield from self._options([self._named[schema["$ref"].rpartition("/")[2]]])
            for keyword in ("allOf", "anyOf", "oneOf"):
                yield from self._options(schema.get(keyword, []))

    def _typed(self, value: Any, schemas: list[Json], param: str, tally: JsonTally) -> Any:
        """What cannot be converted is left as it is, for the validator to name."""
        if not schemas:
            return value
        options = list(self._options(schemas))
        kinds = {kind for option in options for kind in _kinds(option)} - {"null"}
        if isinstance(value, str) and "string" not in kinds:
            raw = (value.lower() if kinds == {"boolean"} else value).encode()
            tally.add(raw)
            with suppress(BadRequest):
                parsed = tally.parse(raw, _MAX_DEPTH)
                value = parsed if _TYPES.get(type(parsed)) in kinds else value
        if kinds == {"array"} and not isinstance(value, list):
            value = [value]

        if isinstance(value, list):
            items = [option["items"] for option in options if "items" in option]
            return [self._typed(item, items, f"{param}[{index}]", tally) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {
                name: self._typed(child, _field(options, name), f"{param}.{name[:100]}".lstrip("."), tally)
                for name, child in value.items()
            }
        if isinstance(value, Upload) and kinds and "file" not in kinds:
            raise BadRequest(f"{param}: must be a plain field, not a file", param=param)
        if isinstance(value, str) and "file" in kinds and "string" not in kinds:
            raise BadRequest(f"{param}: must be a file, sent with a file name", param=param)
        return value


def _kinds(schema: Json) -> list[str]:
    if schema.get("format") == "binary":
        return ["file"]
    kinds = schema.get("type", [])
    listed = [kinds] if isinstance(kinds, str) else kinds
    return [*listed, "integer"] if "number" in listed else listed


def _field(options: list[Json], name: str) -> list[Json]:
    found = (option.get("properties", {}).get(name, option.get("additionalProperties")) for option in options)
    return [schema for schema in found if isinstance(schema, dict)]


def _place(tree: Json, name: str, value: str | Upload) -> None:
    """Reads names as the SDKs write them: `a[]`, `a[b]` and `a[][b]`. A repeated name is a list too."""
    *steps, last = _STEP.findall(name) if _NAME.fullmatch(name) else [name or " "]
    node: Any = tree
    for step, following in zip(steps, [*steps[1:], last], strict=False):
        kind = dict if following else list
        if step:
            node = node.setdefault(step, kind())
        else:
            if not (node and kind is dict and isinstance(node[-1], dict) and following not in node[-1]):
                node.append(kind())
            node = node[-1]
        if not isinstance(node, kind):
            param = steps[0][:100]
            raise BadRequest(f"{param}: it is given in two different shapes", param=param)
    if not last:
        node.append(value)
    elif last in node:
        earlier = node[last]
        node[last] = [*earlier, value] if isinstance(earlier, list) else [earlier, value]
    else:
        node[last] = value


def _without_files(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_files(child) for name, child in value.items()}
    if isinstance(value, list):
        return [_without_files(item) for item in value]
    return "" if isinstance(value, Upload) else value
