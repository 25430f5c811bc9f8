"""The OpenAPI document that a profile holds a deployment to."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jsonschema_rs

from .options import Profile

Json = dict[str, Any]

ABSENT = "conformance-absent"  # an id or a name that nothing has
EVENT_STREAM = "text/event-stream"
_CUSTOMER = ("inference:invoke", "models:read")
_HERE = Path(__file__).parent
_PARAMETER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, eq=False)
class Operation:
    """One method on one path of the document."""

    method: str
    path: str
    spec: Json
    kind: str  # its row of the header table: inference, utility or public

    @property
    def id(self) -> str:
        return str(self.spec["operationId"])

    @property
    def paths(self) -> list[str]:
        """Its own path, then its aliases."""
        return [self.path, *self.spec.get("x-aliases", [])]

    @property
    def keyed(self) -> bool:
        return self.spec.get("security") != []

    @property
    def parameters(self) -> list[str]:
        return _PARAMETER.findall(self.path)

    @property
    def withheld(self) -> list[str]:
        """The permissions that it needs and a customer's key lacks."""
        return [name for name in self.spec.get("x-required-permissions", []) if name not in _CUSTOMER]

    @property
    def body_schema(self) -> Json:
        """Of JSON, where there is a choice."""
        content = self.spec.get("requestBody", {}).get("content", {})
        schema: Json = content.get("application/json", next(iter(content.values()), {})).get("schema", {})
        return schema

    @property
    def takes_json(self) -> bool:
        return "application/json" in self.spec.get("requestBody", {}).get("content", {})

    def read(self, path: str) -> dict[str, str]:
        """The parameters in a request's path, which may follow a prefix of the deployment's own."""
        matches = (_pattern(template).search(path) for template in self.paths)
        return next((found.groupdict() for found in matches if found), {})


@cache
def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(path)) + r"\Z")


class Document:
    """An OpenAPI document, with its operations by id."""

    def __init__(self, raw: Json, widened: "Document | None" = None) -> None:
        self.raw = raw
        self.widened = widened or self  # the baseline leaves out what only the project's document says
        self.operations: dict[str, Operation] = {}
        for path, item in raw["paths"].items():
            for method, spec in item.items():
                if "operationId" in spec:
                    name = spec["operationId"]
                    kind = widened.operations[name].kind if widened else spec["x-header-class"]
                    self.operations[name] = Operation(method.upper(), path, spec, kind)
        self._validators: dict[str, Any] = {}

    def match(self, method: str, path: str) -> Operation | None:
        found = (op for pattern, op in self._patterns if op.method == method and pattern.fullmatch(path))
        return next(found, None)

    def accepts(self, operation_id: str, body: object) -> bool:
        if operation_id not in self._validators:
            self._validators[operation_id] = self.validator(self.operations[operation_id].body_schema)
        return bool(self._validators[operation_id].is_valid(body))

    def validator(self, schema: Json) -> jsonschema_rs.Draft202012Validator:
        return jsonschema_rs.Draft202012Validator({**schema, "components": self.raw["components"]})

    def resolve(self, node: Json) -> Json:
        if "$ref" not in node:
            return node
        section, name = node["$ref"].split("/")[-2:]
        return self.resolve(self.raw["components"][section][name])

    def alternatives(self, schema: Json) -> Iterator[Json]:
        """A schema, and all that it is composed of."""
        yield schema
        if "$ref" in schema:
            yield from self.alternatives(self.resolve(schema))
        for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from self.alternatives(part)

    def properties(self, schema: Json) -> Json:
        parts = (part.get("properties", {}) for part in self.alternatives(schema))
        return {name: child for part in parts for name, child in part.items()}

    def is_file(self, schema: Json) -> bool:
        return any(part.get("format") == "binary" for part in self.alternatives(schema))

    def links(self, operation: Operation) -> list[Json]:
        responses = map(self.resolve, operation.spec["responses"].values())
        return [self.resolve(link) for response in responses for link in response.get("links", {}).values()]

    @cached_property
    def link_targets(self) -> set[str]:
        return {link["operationId"] for op in self.operations.values() for link in self.links(op)}

    @cached_property
    def field_names(self) -> set[str]:
        schemas = [*self.raw["components"]["schemas"].values()]
        schemas += [operation.body_schema for operation in self.operations.values()]
        return {name for schema in schemas for name in self.properties(schema)}

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], Operation]]:
        """The most literal path comes first, since an id may hold a slash."""
        paths = [(path, operation) for operation in self.operations.values() for path in operation.paths]
        paths.sort(key=lambda pair: -len(_PARAMETER.sub("", pair[0])))
        return [(_pattern(path), operation) for path, operation in paths]


def fill(path: str, **values: str) -> str:
    values.setdefault("publisher", "google")  # on Vertex's paths, any other is a part of the model's id
    return _PARAMETER.sub(lambda found: quote(values.get(found[1], ABSENT), safe="/"), path)


@cache
def load(profile: Profile) -> Document:
    """A vendor's profile uses the project's document only to tell the operations apart."""
    if profile != "baseline":
        return Document(_with_statuses(json.loads((_HERE.parent / "openapi.json").read_bytes())))
    return Document(_amended(json.loads((_HERE / "baseline.openapi.json").read_bytes())), load("full"))


def _with_statuses(document: Json) -> Json:
    """The document, with each `default` response replaced by the `x-statuses` that it stands for."""
    for item in document["paths"].values():
        for spec in item.values():
            name = spec["responses"].get("default", {}).get("$ref", "").rpartition("/")[2]
            if shared := document["components"]["responses"].get(name, {}).get("x-statuses"):
                del spec["responses"]["default"]
                spec["responses"] = shared | spec["responses"]
    return document


def _amended(baseline: Json) -> Json:
    """The baseline, with what the contract's text allows and its structure leaves out."""
    paths = baseline["paths"]
    baseline["components"]["schemas"]["ModelId"] = {"type": "string"}
    for path in ("/v1/chat/completions", "/v1/messages", "/v1/responses"):
        paths[path]["post"]["responses"]["200"]["content"][EVENT_STREAM] = {}
    refusal = paths["/api/agent-key"]["post"]["responses"]["503"]
    paths["/api/agent-key"]["get"]["responses"]["503"] = refusal
    paths["/api/catalog"]["get"]["responses"]["400"] = refusal
    return baseline
