"""Rules that keep openapi.json fit to drive the server and to generate from."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
METHODS = ("get", "post", "put", "patch", "delete")
REQUIRED_KEYS = ("operationId", "summary", "x-required-permissions", "x-header-class")


def operations(document: Json) -> Iterator[tuple[str, str, Json]]:
    for path, item in document["paths"].items():
        for method in METHODS:
            if method in item:
                yield path, method, item[method]


def problems(document: Json) -> list[str]:
    found = []
    for path, method, operation in operations(document):
        where = f"{method.upper()} {path}"
        found += [f"{where} needs {key}" for key in REQUIRED_KEYS if key not in operation]
        found += [f"{where}: {problem}" for problem in _untyped_bodies(document, operation)]
    ids = Counter(operation.get("operationId") for _, _, operation in operations(document))
    found += [f"operationId {name} is used twice; use x-aliases" for name, uses in ids.items() if uses > 1]
    schemas = document["components"]["schemas"]
    for name, schema in schemas.items():
        if not schema.get("description"):
            found.append(f"schema {name} needs a description")
        found += [f"{name}{place} is an object without a name" for place in _nameless_objects(schema)]
    return found + [
        f"{target} does not exist" for target in sorted(set(_broken_references(document, document)))
    ]


def _follow(document: Json, node: Json) -> Json:
    if "$ref" not in node:
        return node
    kind, name = node["$ref"].split("/")[-2:]
    target: Json = document["components"].get(kind, {}).get(name, {})
    return target


def _untyped_bodies(document: Json, operation: Json) -> Iterator[str]:
    bodies = {"the request": operation.get("requestBody", {})} | operation.get("responses", {})
    for label, body in bodies.items():
        for media_type, content in _follow(document, body).get("content", {}).items():
            if media_type not in ("application/json", "multipart/form-data", "text/event-stream"):
                continue
            schema = content.get("schema", {})
            typed = _follow(document, schema).keys() & {"properties", "anyOf", "oneOf", "allOf", "items"}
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


def _broken_references(document: Json, node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str) and not _follow(document, node):
            yield node["$ref"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _broken_references(document, child)
