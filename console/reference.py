"""The OpenAPI document, arranged for reading."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..gateway.config import suggestion
from ..gateway.conversation import Json
from ..gateway.errors import NotFound

_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "minLength": "length ≥ {}",
    "maxLength": "length ≤ {}",
    "minItems": "items ≥ {}",
    "maxItems": "items ≤ {}",
    "pattern": "matches {}",
    "format": "{}",
    "x-deprecated-at": "deprecated from {}",
    "x-sunset-at": "removed on {}",
}


@dataclass(slots=True)
class Field:
    """A row in a table of fields or parameters."""

    name: str
    schema: Json
    required: bool
    description: str


@dataclass(slots=True)
class Word:
    """A piece of a type as it is written."""

    text: str
    is_schema: bool = False


class Reference:
    """Looks up operations and schemas in the document, for the reference's templates."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self._schemas: Json = document["components"]["schemas"]
        self._operations = {
            spec["operationId"]: {"security": document["security"], **spec, "method": method, "path": path}
            for path, item in document["paths"].items()
            for method, spec in item.items()
            if "operationId" in spec
        }

    def by_tag(self, sought: str = "") -> Iterator[tuple[Json, list[Json]]]:
        """The operations that have each sought word in their path, description, parameters or fields."""
        described = {tag["name"]: tag for tag in self.document["tags"]}
        groups: dict[str, list[Json]] = {name: [] for name in described}
        for operation in self._operations.values():
            if sought and not _has_words(self._texts(operation), sought):
                continue
            groups.setdefault(operation.get("tags", ["Other"])[0], []).append(operation)
        return ((described.get(name, {"name": name}), group) for name, group in groups.items() if group)

    def schemas_with(self, sought: str) -> dict[str, Json]:
        """Those that have each word in their name, their description or their fields' names."""
        return {
            name: schema
            for name, schema in self._schemas.items()
            if _has_words([name, schema.get("description", ""), *schema.get("properties", ())], sought)
        }

    def _texts(self, operation: Json) -> Iterator[str]:
        yield from (
            operation.get(name, "") for name in ("method", "path", "operationId", "summary", "description")
        )
        yield from (*operation.get("tags", ()), *operation.get("x-aliases", ()))
        yield from (field.name for field in self.parameters(operation))
        for body in operation.get("requestBody", {}).get("content", {}).values():
            yield from (field.name for field in self.fields(body["schema"]))

    def operation(self, name: str) -> Json:
        return _named("operation", name, self._operations)

    def schema(self, name: str) -> Json:
        return _named("schema", name, self._schemas)

    def resolved(self, node: Json) -> Json:
        if "$ref" not in node:
            return node
        section, name = node["$ref"].split("/")[-2:]
        return self.resolved(self.document["components"][section][name])

    def parameters(self, operation: Json) -> list[Field]:
        return [
            Field(each["name"], each["schema"], each.get("required", False), each.get("description", ""))
            for each in map(self.resolved, operation.get("parameters", []))
        ]

    def fields(self, schema: Json) -> list[Field]:
        """Its own and those that it inherits, the required ones first."""
        parts = list(self._parts(schema))
        required = {name for part in parts for name in part.get("required", ())}
        properties = {name: child for part in parts for name, child in part.get("properties", {}).items()}
        found = [
            Field(name, child, name in required, (self.resolved(child) | child).get("description", ""))
            for name, child in properties.items()
            if isinstance(child, dict)
        ]
        return sorted(found, key=lambda field: not field.required)

    def _parts(self, schema: Json) -> Iterator[Json]:
        schema = self.resolved(schema)
        for part in schema.get("allOf", ()):
            yield from self._parts(part)
        yield schema

    def type_of(self, schema: Json) -> list[Word]:
        options = list(self._options(schema)) or [[Word("any")]]
        return [word for option in options for word in (Word(" | "), *option)][1:]

    def _options(self, schema: Json) -> Iterator[list[Word]]:
        if "$ref" in schema:
            yield [Word(schema["$ref"].rpartition("/")[2], is_schema=True)]
        elif "const" in schema or "enum" in schema:
            for value in schema.get("enum", [schema.get("const")]):
                yield [Word(json.dumps(value, ensure_ascii=False))]
        elif "contentSchema" in schema:
            yield from self._options(schema["contentSchema"])
        elif union := schema.get("anyOf") or schema.get("oneOf"):
            yield from (option for each in union for option in self._options(each))
        else:
            kinds = schema.get("type", [])
            for kind in [kinds] if isinstance(kinds, str) else kinds:
                inner = schema.get({"array": "items", "object": "additionalProperties"}.get(kind, ""))
                of = [Word("<"), *self.type_of(inner), Word(">")] if isinstance(inner, dict) else []
                yield [Word(kind), *of]

    @staticmethod
    def bounds(schema: Json) -> list[str]:
        return [wording.format(schema[keyword]) for keyword, wording in _BOUNDS.items() if keyword in schema]


def _has_words(texts: Iterable[str], sought: str) -> bool:
    text = " ".join(texts).casefold()
    return all(word in text for word in sought.casefold().split())


def _named(kind: str, name: str, known: dict[str, Json]) -> Json:
    if name not in known:
        raise NotFound(f"there is no {kind} {name!r}; {suggestion(name, list(known))}")
    return known[name]
