"""The view of the document that generators of clients take on their default settings."""

import json
import re
from itertools import groupby

from ..gateway.conversation import Json

JSON, BYTES = "application/json", "application/octet-stream"
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def for_generators(document: Json) -> Json:
    """The same operations, names and fields, in the spellings that generators get right."""
    paths = {
        path: {method: _operation(spec) for method, spec in item.items()}
        for path, item in document["paths"].items()
    }
    schemas = {
        name: _schema(schema) | _title(name, schema)
        for name, schema in document["components"]["schemas"].items()
    }
    return document | {"paths": paths, "components": document["components"] | {"schemas": schemas}}


def _title(name: str, schema: Json) -> Json:
    """Another name for a Python class that would hide one of the generator's own, or its own field."""
    as_field = re.sub("(?<=.)(?=[A-Z])", "_", name).lower()
    clashes = name in ("Response", "File", "Client") or as_field in schema.get("properties", ())
    return {"title": f"{name}Body"} if clashes else {}


def _operation(spec: Json) -> Json:
    spec = spec | {"responses": {status: _response(each) for status, each in spec["responses"].items()}}
    if "parameters" in spec:
        spec["parameters"] = [each | {"schema": _schema(each["schema"])} for each in spec["parameters"]]
    if "requestBody" in spec:
        spec["requestBody"] = _only(spec["requestBody"], next(iter(spec["requestBody"]["content"])))
    return spec


def _only(body: Json, media_type: str) -> Json:
    others = {kind: each for kind, each in body["content"].items() if kind != media_type}
    if not others:
        return body
    return body | {"content": {media_type: body["content"][media_type]}, "x-other-content": others}


def _response(response: Json) -> Json:
    """An answer has one type: JSON, or else bytes. A union with a stream has no fields to read."""
    content = response.get("content", {})
    if JSON in content:
        return _only(response, JSON)
    for each in content.values():
        if each.get("schema", {}).get("format") == "binary":
            return _only(response | {"content": content | {BYTES: each}}, BYTES)
    return response


def _schema(schema: Json) -> Json:
    schema = dict(schema)
    for key in ("properties", "patternProperties"):
        if key in schema:
            schema[key] = {name: _schema(each) for name, each in schema[key].items()}
    for key in ("allOf", "anyOf", "oneOf"):
        if key in schema:
            schema[key] = [_schema(each) for each in schema[key]]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _schema(schema[key])

    if "allOf" in schema and "properties" in schema:  # else a lone `$ref` is read as another name for it
        own = {key: schema.pop(key) for key in ("type", "properties", "required") if key in schema}
        schema["allOf"] = [*schema["allOf"], own]
    if "anyOf" in schema:
        schema["anyOf"] = _with_one_array(schema["anyOf"])
    types = schema.get("type", ())
    if "array" in types:
        schema.setdefault("items", {})
    if "object" in types and "properties" not in schema:  # else TypeScript takes only `{}`
        schema.setdefault("additionalProperties", True)
    if "default" in schema:  # which TypeScript would make a required field
        default = f"By default `{json.dumps(schema.pop('default'))}`."
        schema["description"] = f"{schema.get('description', '')} {default}".lstrip()
    return _enum(schema) if "enum" in schema else schema


def _with_one_array(union: list[Json]) -> list[Json]:
    """Generated Python takes any list for the first array of a union."""
    arrays = [each for each in union if each.get("type") == "array"]
    if len(arrays) < 2:
        return union
    merged = {"type": "array", "items": {"anyOf": [each["items"] for each in arrays]}}
    return [*(each for each in union if each not in arrays), merged]


def _enum(schema: Json) -> Json:
    """A generated enum has values of one type, and a name for each, which ignores case and punctuation."""
    values = schema["enum"]
    if len(set(map(type, values))) > 1:
        members = [
            {"type": kind} if kind == "null" else _enum({"type": kind, "enum": list(group)})
            for kind, group in groupby(sorted(values, key=_type_of), _type_of)
        ]
        return {key: each for key, each in schema.items() if key not in ("type", "enum")} | {"anyOf": members}
    words = ["_".join(re.findall("[A-Z0-9]+", str(value).upper())) for value in values]
    plain = [word.replace("_", "") for word in words]
    if len(set(plain)) == len(plain) or not isinstance(values[0], str):
        return schema
    names = [word if word[:1].isalpha() else f"VALUE_{word}" for word in words]
    numbered = [name if plain.index(plain[at]) == at else f"{name}_ALT_{at}" for at, name in enumerate(names)]
    return schema | {"x-enum-varnames": numbered}


def _type_of(value: object) -> str:
    return _TYPES[type(value)]
