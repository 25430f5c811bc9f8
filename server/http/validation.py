"""Checking requests against the document, and naming the field that is wrong."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import jsonschema_rs
import orjson
from jsonschema_rs import ValidationError

from ...gateway.conversation import Json
from ...gateway.errors import BadRequest

_MAX_MESSAGE = 300
_MAX_HALVINGS = 200
_LONGEST_STRING = 2**18  # characters; above every `maxLength`
_MAX_EXPLAINED = 2**21  # characters
_UNEXPLAINED = "the body does not match the operation's schema in /openapi.json"
_REFERENCE = re.compile(r"#/components/schemas/([\w.-]+)")


def _containers_in(level: list[Any]) -> list[Any]:
    return [
        child
        for node in level
        for child in (node.values() if type(node) is dict else node)
        if type(child) is dict or type(child) is list
    ]


def _shorten_strings(root: Any) -> int:
    """In place, as an explanation copies a value for each alternative. Gives the characters left."""
    total, level = len(root) if type(root) is str else 0, _containers_in([[root]])
    while level:
        for node in level:
            for key, child in node.items() if type(node) is dict else enumerate(node):
                total += len(key) if type(key) is str else 0
                if type(child) is str:
                    node[key] = child[:_LONGEST_STRING]
                    total += len(node[key])
        level = _containers_in(level)
    return total


def _reached_from(schema: Json, known: Json) -> Json:
    """A validator keeps a copy of all that it is given, and the whole contract takes megabytes."""
    reached: Json = {}
    unread = [schema]
    while unread:
        for name in set(_REFERENCE.findall(orjson.dumps(unread.pop()).decode())) - reached.keys():
            reached[name] = known[name]
            unread.append(known[name])
    return reached


class Validator:
    """Checks values against one schema, which is compiled at its first use."""

    def __init__(self, schema: Json, document: Json) -> None:
        self._schema = schema
        self._known: Json = document["components"]["schemas"]

    @cached_property
    def _compiled(self) -> jsonschema_rs.Draft202012Validator:
        schema = {**self._schema, "components": {"schemas": _reached_from(self._schema, self._known)}}
        # The mask keeps the caller's values, which may be huge, out of messages.
        return jsonschema_rs.Draft202012Validator(schema, mask="the value")

    def check(self, value: Any) -> None:
        if self._compiled.is_valid(value):
            return
        starts = self._narrow(value)
        if _shorten_strings(value) > _MAX_EXPLAINED or self._compiled.is_valid(value):
            raise BadRequest(_UNEXPLAINED)
        path, problem = _explain(next(self._compiled.iter_errors(value)))
        for depth, step in enumerate(path):
            if isinstance(value, list) and isinstance(step, int):
                path[depth], value = step + starts.get(id(value), 0), value[step]
            else:  # the validator gives a name that is all digits as a number
                path[depth] = name = str(step)
                value = value.get(name) if isinstance(value, dict) else None
        param = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path).lstrip(
            "."
        )
        raise BadRequest(f"{param or 'the body'}: {problem[:_MAX_MESSAGE]}", param=param or None)

    def _narrow(self, root: Any) -> dict[int, int]:
        """Cuts each array, in place, to an item that keeps the body invalid. Gives where each now starts.

        An explanation costs a millisecond for each bad item, and a check next to nothing.
        """
        starts: dict[int, int] = {}
        checks = 0
        level = _containers_in([[root]])
        while level:
            for array in sorted((node for node in level if type(node) is list), key=len, reverse=True):
                while len(array) > 1:
                    if (checks := checks + 1) > _MAX_HALVINGS:
                        raise BadRequest(_UNEXPLAINED)
                    whole, half = array[:], len(array) // 2
                    del array[half:]
                    if not self._compiled.is_valid(root):
                        continue
                    array[:] = whole[half:]
                    if self._compiled.is_valid(root):
                        array[:] = whole  # its length is what is wrong
                        break
                    starts[id(array)] = starts.get(id(array), 0) + half
            level = _containers_in(level)
        return starts


def _explain(error: ValidationError) -> tuple[list[str | int], str]:
    """Follows a union into the alternative that the caller most likely meant."""
    path = error.instance_path
    if error.kind.name == "required":
        return [*path, error.kind.as_dict()["property"]], "this field is required"
    branches: list[list[ValidationError]] | None = getattr(error.kind, "context", None)
    if not branches or not all(branches):
        return path, _expectation([error]) or error.message

    leaves = [_alternatives(branch, path) for branch in branches]
    branches = [branch for alternatives in leaves for branch in alternatives]
    same_kind = [branch for branch in branches if not any(_rejects(each, path) for each in branch)]
    if not same_kind:
        return path, _expectation(each for branch in branches for each in branch if _rejects(each, path))
    tag = [*path, "type"]
    same_tag = [branch for branch in same_kind if not any(_rejects(each, tag) for each in branch)]
    if not same_tag:
        return tag, _expectation(each for branch in same_kind for each in branch if _rejects(each, tag))
    return _explain(min(same_tag, key=len)[0])


def _alternatives(branch: list[ValidationError], path: list[str | int]) -> list[list[ValidationError]]:
    """A union within a union is just more alternatives."""
    inner = (
        getattr(branch[0].kind, "context", None)
        if len(branch) == 1 and branch[0].instance_path == path
        else None
    )
    return (
        [leaf for each in inner for leaf in _alternatives(each, path)] if inner and all(inner) else [branch]
    )


def _rejects(error: ValidationError, path: list[str | int]) -> bool:
    return error.kind.name in ("type", "const", "enum") and error.instance_path == path


def _expectation(errors: Iterable[ValidationError]) -> str:
    values: list[str] = []
    types: list[str] = []
    for error in errors:
        facts = error.kind.as_dict()
        options = [facts["expected_value"]] if "expected_value" in facts else facts.get("options", [])
        values += [orjson.dumps(option).decode() for option in options]
        types += facts.get("types", [])
    # Naming the strings that are allowed says more than "string".
    wanted = values + sorted((kind for kind in types if not (values and kind == "string")), key="null".__eq__)
    return f"must be {' or '.join(dict.fromkeys(wanted))}" if wanted else ""
