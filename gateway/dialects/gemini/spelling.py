"""Google's own spellings: two for every field, and a form of schema that is not quite JSON Schema."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import orjson

from ...conversation import Json, Original
from ...errors import Unsupported
from ..fields import Table

Shape = TypeVar("Shape", bound=Mapping[str, Any])

_UNDERSCORE_LETTER = re.compile(r"_([a-z])")
_KEYWORDS = {"ref": "$ref", "defs": "$defs"}
_SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def fields(value: Shape | None) -> Shape:
    """One object's fields in camelCase, without nulls. Not deep, because arguments keep their own keys."""
    return cast(Shape, {_camel(name): each for name, each in (value or {}).items() if each is not None})


def refuse(value: Mapping[str, Any], reasons: Mapping[str, str], where: str) -> None:
    """Refuses the first of these fields that the object at `where` really uses."""
    for name, each in value.items():
        if each and name in reasons:
            raise unsupported(f"{where}.{name}", reasons[name])


def keep_for_google(
    value: Mapping[str, Any], reasons: Mapping[str, str], where: str, original: Original
) -> None:
    """The same, for fields that only other routes refuse."""
    for name, each in value.items():
        if each and name in reasons:
            original.needs_provider(f"{where}.{name}", reasons[name])


def in_both_spellings(names: Table) -> Table:
    camel = {name: inner and in_both_spellings(inner) for name, inner in names.items()}
    return camel | {re.sub("(?=[A-Z])", "_", name).lower(): inner for name, inner in camel.items()}


def unsupported(param: str, reason: str) -> Unsupported:
    return Unsupported(f"{param} is not supported: {reason}", param=param)


def json_schema(schema: Json) -> Json:
    """Leaves real JSON Schema as it is. Gemini CLI writes Google's form in the JSON Schema fields too."""
    written = {_KEYWORDS.get(name) or _camel(name): value for name, value in schema.items()}
    for name, value in written.items():
        if name in _SCHEMA_MAPS and isinstance(value, dict):
            written[name] = {key: _subschema(each) for key, each in value.items()}
        elif name in _SUBSCHEMAS:
            written[name] = list(map(_subschema, value)) if isinstance(value, list) else _subschema(value)
        elif name in _COUNTS:
            written[name] = _literal(value)  # 64-bit integers are strings in Google's JSON
    if isinstance(reference := schema.get("ref"), str):
        written["$ref"] = reference.replace("#/defs/", "#/$defs/")
    if "example" in written:
        written["examples"] = [written.pop("example")]
    _order_properties(written)
    _lower_type(written)
    return _or_null(written) if written.pop("nullable", None) else written


def _camel(name: str) -> str:
    # A mixed spelling stays unknown, because the contract has not checked its value.
    return (
        _UNDERSCORE_LETTER.sub(lambda hump: hump[1].upper(), name) if "_" in name and name.islower() else name
    )


def _subschema(value: Any) -> Any:
    return json_schema(value) if isinstance(value, dict) else value


def _literal(value: Any) -> Any:
    """A number or a boolean that was written as a string."""
    with suppress(ValueError):
        if isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
            return orjson.loads(value)
    return value


def _order_properties(schema: Json) -> None:
    order, properties = schema.pop("propertyOrdering", None), schema.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        first = {name: None for name in order if isinstance(name, str) and name in properties}
        schema["properties"] = first | properties


def _lower_type(schema: Json) -> None:
    kind = schema.get("type")
    if kind == "TYPE_UNSPECIFIED":
        del schema["type"]
    elif isinstance(kind, str):
        schema["type"] = kind.lower()
    if kind in ("INTEGER", "NUMBER", "BOOLEAN") and isinstance(schema.get("enum"), list):
        schema["enum"] = list(map(_literal, schema["enum"]))  # Google's enums hold only strings


def _or_null(schema: Json) -> Json:
    if isinstance(schema.get("enum"), list):
        schema["enum"] = [*schema["enum"], None]
    if "$ref" in schema and "anyOf" not in schema:
        schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    if isinstance(schema.get("anyOf"), list):
        schema["anyOf"].append({"type": "null"})
    if isinstance(kind := schema.get("type"), str) and kind != "null":
        schema["type"] = [kind, "null"]
    return schema
