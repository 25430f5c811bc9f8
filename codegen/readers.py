"""Finds the request fields and parameters that no code reads.

A field counts as read if its name is a string in the operation's handler, or in a function, class or
constant that the handler leads to by name. So the check can miss a field whose name has another use there.
"""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .lint import Json, follow, handler_name, operations

PACKAGES = ("handlers", "gateway", "console", "discovery", "server")
# Like the upstream codecs, these hold many of the same names, and never see a caller's body.
NOT_READERS = [("gateway", "upstreams"), ("gateway", "store")]
MARKS = {"x-unread", "x-read-by"}  # on a field, a parameter or a schema
Name = tuple[str, ...]  # a module's path within the package, and perhaps a name in it


def unread(document: Json, root: Path) -> list[str]:
    """A field of a shared schema needs one reader among the operations that take it."""
    code = _Code(root)
    is_read: dict[str, bool] = {}
    for _, _, operation in operations(document):
        # Without a handler there is nothing to check yet, and the server does not start.
        if handler := code.handlers.get(handler_name(operation)):
            read = set(map(_plain, code.strings_from(handler)))
            for place, name in _inputs(document, operation):
                is_read[place] = is_read.get(place, False) or _plain(name) in read
    return [place for place in is_read if not is_read[place]]


def _plain(name: str) -> str:
    """Google's fields have two spellings, and a query's array may end in brackets."""
    return name.removesuffix("[]").replace("_", "").lower()


def _needs_reader(node: Json) -> bool:
    """One that has a single value says nothing that the validator has not checked."""
    schema = node.get("schema", node)
    return not (node.keys() & MARKS or "const" in schema or len(schema.get("enum", ())) == 1)


def _inputs(document: Json, operation: Json) -> Iterator[tuple[str, str]]:
    """The place and the name of each parameter and field, at any depth."""
    for parameter in filter(_needs_reader, operation.get("parameters", [])):
        yield f"the parameter {parameter['name']} of {operation['operationId']}", parameter["name"]
    seen: set[str] = set()
    for content in operation.get("requestBody", {}).get("content", {}).values():
        yield from _fields(document, content["schema"], "", seen)


def _fields(document: Json, schema: Any, owner: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict) or not _needs_reader(schema):
        return
    if (target := schema.get("$ref")) and target not in seen:
        seen.add(target)
        yield from _fields(document, follow(document, schema), target.rpartition("/")[2], seen)
    fields = schema.get("properties", {})
    for name, field in fields.items():
        if isinstance(field, dict) and _needs_reader(field):
            yield f"{owner}.{name}", name
    members = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, [])]
    for child in (*fields.values(), *members, schema.get("items"), schema.get("additionalProperties")):
        yield from _fields(document, child, owner, seen)


class _Code:
    """The source's top-level definitions, with the strings that each holds and the names that it uses."""

    def __init__(self, root: Path) -> None:
        self._strings: dict[Name, set[str]] = {}
        self._uses: dict[Name, set[Name]] = {}
        self._imports: dict[Name, Name] = {}
        self.handlers: dict[str, Name] = {}
        for file in (file for package in PACKAGES for file in (root / package).rglob("*.py")):
            path = file.relative_to(root).with_suffix("").parts
            if path[:2] in NOT_READERS or path[-1].startswith("upstream"):
                continue
            for node in ast.parse(file.read_bytes()).body:
                self._add(node, path[:-1] if path[-1] == "__init__" else path, path)

    def strings_from(self, start: Name) -> set[str]:
        reached, waiting = set(), [start]
        while waiting:
            if (name := self._resolved(waiting.pop())) not in reached:
                reached.add(name)
                waiting += self._uses.get(name, ())
        return {text for name in reached for text in self._strings.get(name, ())}

    def _add(self, node: ast.stmt, module: Name, path: Name) -> None:
        if isinstance(node, ast.ImportFrom) and node.level:
            source = (*path[: -node.level], *(node.module.split(".") if node.module else ()))
            self._imports |= {
                (*module, each.asname or each.name): (*source, each.name) for each in node.names
            }
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            self._define(module, node.name, node)
            if any(ast.unparse(each).startswith("handles(") for each in node.decorator_list):
                self.handlers[node.name] = (*module, node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for each in ast.walk(target):
                    if isinstance(each, ast.Name):
                        self._define(module, each.id, node)

    def _define(self, module: Name, name: str, definition: ast.stmt) -> None:
        strings, uses = (
            self._strings.setdefault((*module, name), set()),
            self._uses.setdefault((*module, name), set()),
        )
        for node in _running(definition):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings.add(node.value)
            elif isinstance(node, ast.Name):
                uses.add((*module, node.id))
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                uses.add((*module, node.value.id, node.attr))

    def _resolved(self, name: Name) -> Name:
        """Where a name, or a name in an imported module, is defined."""
        while True:
            if self._imports.get(name, name) != name:
                name = self._imports[name]
            elif self._imports.get(name[:-1], name[:-1]) != name[:-1]:
                name = (*self._imports[name[:-1]], name[-1])
            else:
                return name


def _running(node: ast.AST) -> Iterator[ast.AST]:
    """A node and all in it, but for annotations, which would lead from any handler to all the code."""
    yield node
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _running(child)
