"""What a schema's next version takes away from a client, however the two are named and nested."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import filterfalse, product
from typing import Any

import jsonschema_rs

from .lint import Json

Schema = Json | bool
TYPES = ("object", "array", "string", "number", "boolean", "null")
_IS = {name: jsonschema_rs.validator_for({"type": name}).is_valid for name in (*TYPES, "integer")}
_NUMBER_RULES = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_RULES = {
    "object": ("minProperties", "maxProperties", "propertyNames", "patternProperties", "dependentRequired"),
    "array": ("minItems", "maxItems", "uniqueItems", "prefixItems", "contains"),
    "string": ("minLength", "maxLength", "pattern"),
    "number": _NUMBER_RULES,
    "integer": _NUMBER_RULES,
}
_REFERENCE = re.compile(r"#/components/schemas/([\w.-]+)")
_GENERAL_RULES = ("enum", "not", "if", "then", "else")


def resolved(document: Json, node: Json) -> Json:
    """With its `$ref` followed, if it has one."""
    if "$ref" not in node:
        return node
    target = document
    for step in node["$ref"].split("/")[1:]:
        target = target[step]
    return target


def shapes(document: Json, schema: Schema) -> list[Json]:
    """The schema as alternatives that each have one type, and no reference or union at the top."""
    if isinstance(schema, bool):
        return shapes(document, {}) if schema else []
    own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
    if "const" in own:
        own["enum"] = [own.pop("const")]
    # A pattern that matches one name is a property, and is compared as one.
    for pattern, field in own.pop("patternProperties", {}).items():
        if only := re.fullmatch(r"\^(\w+)\$", pattern):
            own["properties"] = own.get("properties", {}) | {only[1]: field}
        else:
            own["patternProperties"] = own.get("patternProperties", {}) | {pattern: field}
    types = own.get("type", TYPES)
    found = [own | {"type": name} for name in ([types] if isinstance(types, str) else types)]

    parts = [*schema.get("allOf", []), *([resolved(document, schema)] if "$ref" in schema else [])]
    for members in [
        *([part] for part in parts),
        *(schema[key] for key in ("anyOf", "oneOf") if key in schema),
    ]:
        options = [shape for member in members for shape in shapes(document, member)]
        found = [both for pair in product(found, options) if (both := _both(*pair))]
    for shape in found:
        if "enum" in shape:
            shape["enum"] = list(filter(_IS[shape["type"]], shape["enum"]))
    return [shape for shape in found if shape.get("enum") != []]


def _both(first: Json, second: Json) -> Json | None:
    types = {first["type"], second["type"]}
    if len(types) > 1 and types != {"integer", "number"}:
        return None
    both = first | second | {"type": min(types)}
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key == "properties":
            both[key] = (
                one | other | {name: {"allOf": [one[name], other[name]]} for name in one.keys() & other}
            )
        elif key in ("items", "additionalProperties"):
            both[key] = {"allOf": [one, other]}
        elif key == "required":
            both[key] = one + other
        elif key == "enum":
            both[key] = [value for value in one if value in other]
        elif pick := _stricter(key):
            both[key] = pick(one, other)
    return both


def _stricter(rule: str) -> Callable[[Any, Any], Any] | None:
    bound = rule.removeprefix("exclusive").lower()
    return max if bound.startswith("min") else min if bound.startswith("max") else None


def _within(inner: Json, outer: Json) -> bool:
    return inner["type"] == outer["type"] or (inner["type"], outer["type"]) == ("integer", "number")


def _agree(how_many: Callable[[Iterator[bool]], bool], old: Json, new: Json) -> bool:
    """Whether each tag that both have keeps any, or all, of its old values."""
    return all(how_many(value in new[name] for value in old[name]) for name in old.keys() & new.keys())


def _touched_schemas(old: Json, new: Json) -> set[str]:
    """The named schemas that differ, or that lead to one that does."""
    before, after = (document["components"]["schemas"] for document in (old, new))
    touched = {name for name in before if before[name] != after.get(name)}
    references = {name: set(_REFERENCE.findall(json.dumps(schema))) for name, schema in before.items()}
    while more := {name for name in before.keys() - touched if references[name] & touched}:
        touched |= more
    return touched


class Comparison:
    """A change is told as a path and a verdict, such as `.messages[].role is now required`."""

    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new
        self._known: dict[str, list[str]] = {}
        self._touched = _touched_schemas(old, new)

    def narrowings(self, old: Schema, new: Schema) -> list[str]:
        """For a request: whatever was valid has to stay so, and every field has to stay."""
        return self._compare(self._narrowings, old, new)

    def losses(self, old: Schema, new: Schema) -> list[str]:
        """For an answer: every field has to stay, with its type, and be there as surely as before."""
        return self._compare(self._losses, old, new)

    def _compare(
        self, rule: Callable[[Json, list[Json]], Iterator[str]], old: Schema, new: Schema
    ) -> list[str]:
        key = json.dumps([rule.__name__, old, new])
        if new in (old, {"anyOf": [old]}) and self._touched.isdisjoint(_REFERENCE.findall(key)):
            return []
        if key not in self._known:
            self._known[key] = []  # ends a schema that refers to itself
            options = shapes(self.new, new)
            changes = [change for shape in shapes(self.old, old) for change in rule(shape, options)]
            self._known[key] = list(dict.fromkeys(changes))
        return self._known[key]

    def _narrowings(self, old: Json, options: list[Json]) -> Iterator[str]:
        options = [new for new in options if _within(old, new)]
        if "enum" in old:
            schema: Json = {"anyOf": [*options, False]}
            if _REFERENCE.search(json.dumps(schema)):  # a validator copies all that it is given
                schema["components"] = self.new["components"]
            refused = filterfalse(jsonschema_rs.validator_for(schema).is_valid, old["enum"])
            yield from (f" no longer takes {json.dumps(value)}" for value in refused)
        elif not options:
            yield f" no longer takes type {old['type']}"
        elif changes := min(
            (list(self._tightened(old, new)) for new in self._kin(old, options) or options), key=len
        ):
            # A union may have one member for each value that was listed in one schema.
            tags = self._tags(self.old, old)
            name = next((name for name, values in tags.items() if len(values) > 1), None)
            if name is None or len(options) == 1:
                yield from changes
                return
            for value in tags[name]:
                yield from self._narrowings(
                    old | {"properties": old["properties"] | {name: {"const": value}}}, options
                )

    def _tightened(self, old: Json, new: Json) -> Iterator[str]:
        for rule in (*_RULES.get(old["type"], ()), *_GENERAL_RULES):
            if rule in new and new[rule] != old.get(rule):
                pick = _stricter(rule)
                if not (pick and rule in old and pick(old[rule], new[rule]) == old[rule]):
                    yield f" now has {rule} {json.dumps(new[rule])}"
        if old["type"] == "array":
            yield from (f"[]{each}" for each in self.narrowings(old.get("items", {}), new.get("items", {})))
        if old["type"] == "object":
            for name in new.get("required", []):
                if name not in old.get("required", []):
                    yield f".{name} is now required"
            for name, field in old.get("properties", {}).items():
                if name in new.get("properties", {}):
                    yield from (f".{name}{each}" for each in self.narrowings(field, new["properties"][name]))
                else:
                    yield f".{name} is removed"
            others = (shape.get("additionalProperties", {}) for shape in (old, new))
            yield from (f".*{each}" for each in self.narrowings(*others))

    def _losses(self, old: Json, options: list[Json]) -> Iterator[str]:
        if old["type"] == "null":
            return
        options = [new for new in options if _within(new, old)]
        if not options:
            yield f" is no longer of type {old['type']}"
        elif not (options := self._kin(old, options)):
            yield f" no longer has the variant {json.dumps(self._tags(self.old, old))}"
        else:
            # Its successor is one member of a union, or several that share out the values of its tag.
            tags = self._tags(self.old, old)
            alone = [[new] for new in options if _agree(all, tags, self._tags(self.new, new))]
            yield from min((list(self._dropped(old, heirs)) for heirs in [*alone, options]), key=len)

    def _dropped(self, old: Json, heirs: list[Json]) -> Iterator[str]:
        for name, field in old.get("properties", {}).items():
            kept = [new["properties"][name] for new in heirs if name in new.get("properties", {})]
            if not kept:
                yield f".{name} is removed"
                continue
            if name in old.get("required", []) and any(name not in new.get("required", []) for new in heirs):
                yield f".{name} may now be absent"
            yield from (f".{name}{each}" for each in self.losses(field, {"anyOf": kept}))
        for key, step in (("items", "[]"), ("additionalProperties", ".*"), ("contentSchema", "")):
            if old.get(key) not in (None, True, {}):
                inner = {"anyOf": [new.get(key, {}) for new in heirs]}
                yield from (step + each for each in self.losses(old[key], inner))

    def _kin(self, old: Json, options: list[Json]) -> list[Json]:
        """The members of a union that no tag, such as `type`, tells apart from the old shape."""
        tags = self._tags(self.old, old)
        return [new for new in options if _agree(any, tags, self._tags(self.new, new))]

    @staticmethod
    def _tags(document: Json, shape: Json) -> dict[str, list[Any]]:
        """The fields whose values are all listed."""
        fields = {name: shapes(document, field) for name, field in shape.get("properties", {}).items()}
        return {
            name: [value for option in options for value in option["enum"]]
            for name, options in fields.items()
            if options and all("enum" in option for option in options)
        }
