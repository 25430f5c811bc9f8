"""Rules that keep openapi.json fit to drive the server and to generate from."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any

Json = dict[str, Any]
METHODS = ("get", "post", "put", "patch", "delete")
FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")
REQUIRED_KEYS = ("operationId", "summary", "x-required-permissions", "x-header-class")
# What the server can read from a query string, with the Python type that a handler gets.
QUERY_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list[str]",
    "object": "dict[str, str]",
}


def operations(document: Json) -> Iterator[tuple[str, str, Json]]:
    for path, item in document["paths"].items():
        for method in METHODS:
            if method in item:
                yield path, method, item[method]


def handler_name(operation: Json) -> str:
    return re.sub("(?=[A-Z])", "_", operation["operationId"]).lower()


def problems(document: Json) -> list[str]:
    found = []
    for path, method, operation in operations(document):
        where = f"{method.upper()} {path}"
        found += [f"{where} needs {key}" for key in REQUIRED_KEYS if key not in operation]
        found += [f"{where}: {problem}" for problem in _untyped_bodies(document, operation)]
        found += [f"{where}: {problem}" for problem in _untyped_query(operation)]
    ids = Counter(operation.get("operationId") for _, _, operation in operations(document))
    found += [f"operationId {name} is used twice; use x-aliases" for name, uses in ids.items() if uses > 1]
    schemas = document["components"]["schemas"]
    for name, schema in schemas.items():
        if not schema.get("description"):
            found.append(f"schema {name} needs a description")
        found += [f"{name}{place} is an object without a name" for place in _nameless_objects(schema)]
    found += _bad_deprecations(document["paths"], "paths")
    found += _bad_deprecations(schemas, "schemas")
    return found + [
        f"{target} does not exist" for target in sorted(set(_broken_references(document, document)))
    ]


def follow(document: Json, node: Json) -> Json:
    if "$ref" not in node:
        return node
    kind, name = node["$ref"].split("/")[-2:]
    target: Json = document["components"].get(kind, {}).get(name, {})
    return target


def responses(document: Json, operation: Json) -> Json:
    """An operation's responses by status, with those that its `default` stands for."""
    own: Json = operation["responses"]
    if shared := follow(document, own.get("default", {})).get("x-statuses"):
        return {**shared, **{status: each for status, each in own.items() if status != "default"}}
    return own


def types_of(schema: Json) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else kinds


def _untyped_query(operation: Json) -> Iterator[str]:
    for parameter in operation.get("parameters", []):
        kinds = set(types_of(parameter.get("schema", {})))
        if parameter["in"] == "query" and not (kinds and kinds <= QUERY_TYPES.keys()):
            yield f"query parameter {parameter['name']} needs one of the types {', '.join(QUERY_TYPES)}"


def _untyped_bodies(document: Json, operation: Json) -> Iterator[str]:
    bodies = {"the request": operation.get("requestBody", {})} | operation.get("responses", {})
    for label, body in bodies.items():
        for media_type, content in follow(document, body).get("content", {}).items():
            if media_type not in ("application/json", *FORMS, "text/event-stream"):
                continue
            schema = content.get("schema", {})
            typed = follow(document, schema).keys() & {"properties", "anyOf", "oneOf", "allOf", "items"}
            if "$ref" not in schema or not typed:
                yield f"{media_type} of {label} must refer to a named schema that has fields"


def _nameless_objects(node: Any, place: str = "") -> Iterator[str]:
    """The generator would number these (`Usage2`), and the numbers shift with every edit."""
    if place and "properties" in node:
        yield place
    children = {f".{name}": child for name, child in node.get("properties", {}).items()}
    children |= {f".{key}": node[key] for key in ("items", "additionalProperties") if key in node}
    children |= {
        f".{key}[{i}]": child for key in ("anyOf", "oneOf") for i, child in enumerate(node.get(key, []))
    }
    for step, child in children.items():
        if isinstance(child, dict):
            yield from _nameless_objects(child, place + step)


def _bad_deprecations(node: Any, place: str) -> Iterator[str]:
    """The headers need a day, and other tools read only `deprecated`."""
    if isinstance(node, dict):
        days = {key: node[key] for key in ("x-deprecated-at", "x-sunset-at") if key in node}
        if wrong := [key for key, day in days.items() if not _is_day(day)]:
            yield f"{place}: {wrong[0]} must be a day such as 2027-01-31"
        elif node.get("deprecated") is True and "x-deprecated-at" not in days:
            yield f"{place} is deprecated, and needs x-deprecated-at"
        elif days and node.get("deprecated") is not True:
            yield f"{place} has a day of deprecation or sunset, and needs deprecated: true"
        elif list(days.values()) != sorted(days.values()):
            yield f"{place}: x-sunset-at is before x-deprecated-at"
        for name in node.get("required", ()) if "properties" in node else ():
            if "x-sunset-at" in node["properties"].get(name, {}):
                yield f"{place}.{name} is required, so it cannot have a sunset"
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _bad_deprecations(child, place if key == "properties" else f"{place}.{key}")


def _is_day(text: Any) -> bool:
    try:
        return bool(date.fromisoformat(text).isoformat() == text)
    except (TypeError, ValueError):
        return False


def _broken_references(document: Json, node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str) and not follow(document, node):
            yield node["$ref"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _broken_references(document, child)
