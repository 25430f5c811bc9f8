"""openapi.json, read into what the server enforces for each operation."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import parse_qsl

import orjson

from ...gateway.billing.rate_limits import Policy
from ...gateway.conversation import Json
from ...gateway.limits.json_text import JsonLimits
from . import deprecations, multipart
from .unknown_names import ClosedValidator, refuse_unknown
from .validation import Validator

ROOT = Path(__file__).parents[2]
URL_ENCODED = "application/x-www-form-urlencoded"
BYTES = "application/octet-stream"
PAGE_FORM_BYTES = 16 * 1024
_SDK_HEADERS = {"x-for-anthropic": b"anthropic-version", "x-for-google": b"x-goog-api-client"}


def read_json(name: str) -> Json:
    document: Json = orjson.loads((ROOT / name).read_text(encoding="utf-8-sig"))
    return document


@dataclass(frozen=True, slots=True)
class Cookie:
    """The session cookie's name, and the header and the form field that may carry its CSRF token."""

    name: str
    csrf_header: str
    csrf_field: str


class Operation:
    """One operation of the document: its keys, permissions, rate limit, validators and deprecations."""

    def __init__(self, method: str, spec: Json, document: Json) -> None:
        self.id: str = spec["operationId"]
        self.is_paid = spec["x-header-class"] == "inference"
        self.only_reads = method == "get"
        self.dialect: str = spec.get("x-dialect", "openai")
        self.permissions = frozenset(spec["x-required-permissions"])
        self.takes_metrics_key: bool = spec.get("x-takes-metrics-key", False)
        self.takes_scim_token: bool = spec.get("x-takes-scim-token", False)
        self.takes_upload_token: bool = spec.get("x-takes-upload-token", False)
        self.roles: list[str] = spec.get("x-roles", [])
        self.deprecation = list(deprecations.of_operation(spec))

        known = document["components"]["securitySchemes"]
        schemes = [known[name] for option in (document | spec)["security"] for name in option]
        self.key_headers: list[str] = [
            scheme.get("name", "authorization")
            for scheme in schemes
            if scheme.get("in", "header") == "header"
        ]
        self.key_parameter = next((scheme["name"] for scheme in schemes if scheme.get("in") == "query"), None)
        self.is_keyed = bool(schemes)
        responses = [_resolved(each, document) for each in spec["responses"].values()]
        self.answer_headers = sorted({name for each in responses for name in each.get("headers", ())})
        self.is_page = any("text/html" in each.get("content", ()) for each in responses)
        # A page that needs no key still shows who is signed in.
        self.cookie = _cookie(schemes or (known.values() if self.is_page else ()))
        granted = document["x-api-key-grants"]["llm_api"]["permissions"]
        self.is_for_customers = self.is_keyed and not self.cookie and self.permissions.issubset(granted)
        # By a header that only one vendor's SDK sends, the operation that it means by this path.
        self.for_sdks: dict[bytes, str] = {
            header: spec[key] for key, header in _SDK_HEADERS.items() if key in spec
        }

        policy = document["x-rate-limit-policies"].get(spec.get("x-rate-limit"))
        self.policy = policy and Policy(spec["x-rate-limit"], policy["quota"], policy["window"])
        self.limited_per_team = bool(policy) and policy["per"] == "team"
        is_for_teams = self.is_keyed and not self.cookie and "admin:manage" not in self.permissions
        self.is_free_route = not self.is_paid and (is_for_teams or self.limited_per_team)
        self.is_polled: bool = spec.get("x-polled", False)

        query = [each for each in spec.get("parameters", []) if each["in"] == "query"]
        self._query: Json = {each["name"]: each["schema"] for each in query}
        self.is_by_team = "team" in self._query
        required = [each["name"] for each in query if each.get("required")]
        self._query_validator = Validator({"properties": self._query, "required": required}, document)
        self.deprecated_parameters = deprecations.of_parameters(query)

        bodies = {
            kind: each["schema"] for kind, each in spec.get("requestBody", {}).get("content", {}).items()
        }
        json, form = bodies.get("application/json"), bodies.get(multipart.MEDIA_TYPE)
        usual_size = PAGE_FORM_BYTES if URL_ENCODED in bodies else document["x-request-limits"]["bytes"]
        self.max_body_bytes: int = spec.get("x-max-body-bytes", usual_size)
        self.limits = JsonLimits.of(document, takes_token_ids=spec.get("x-token-ids", False))
        self.is_signed: bool = spec.get("x-signed-body", False)
        self.takes_bytes = BYTES in bodies
        self.needs_body = spec.get("requestBody", {}).get("required", False)
        self.body = Validator(json, document) if json else None
        self._is_closed = any(
            tag.get("x-refuses-unknown") for tag in document["tags"] if tag["name"] in spec.get("tags", ())
        )
        if json and self._is_closed:
            self.body = ClosedValidator(json, document, (name for name, _ in _fields(json, document)))
        self.form = multipart.FormReader(form, document) if form else None
        encoded = bodies.get(URL_ENCODED)
        self.page_form = multipart.FormReader(encoded, document) if encoded else None
        self._any_body, self._document = {"anyOf": list(bodies.values())}, document
        read = (name for name, field in _fields(self._any_body, document) if not field.get("x-unread"))
        self._fields = {"model", *read} if self.is_paid else set()
        if self.dialect == "gemini":  # Google's JSON takes snake_case too
            self._fields |= {re.sub("(?=[A-Z])", "_", name).lower() for name in self._fields}

    @cached_property
    def deprecated_fields(self) -> list[deprecations.Deprecated]:
        return deprecations.of_fields(self._any_body, self._document)

    def unknown_fields(self, body: Json) -> list[str]:
        """Those that no code reads, which are named as dropped unless a route passes them on."""
        return [name for name in body if name not in self._fields and body[name] is not None]

    def read_query(self, query_string: bytes) -> Json:
        """The declared parameters, as values of their types."""
        if not (self._query or self._is_closed):
            return {}
        values: Json = {}
        for name, text in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
            outer, _, inner = name.removesuffix("]").partition("[")
            if inner and "object" in self._query.get(outer, {}).get("type", ()):
                if isinstance(entries := values.setdefault(outer, {}), dict):
                    entries[inner] = [text] if "][" in inner else text  # nested, which the schema refuses
            elif self._query.get(outer, {}).get("type") == "array":
                values.setdefault(outer, []).append(text)
            elif name in self._query:
                values[name] = text
                if self._query[name].get("type") in ("boolean", "integer", "number"):
                    with suppress(ValueError):
                        values[name] = orjson.loads(text.lower())
            elif self._is_closed:
                refuse_unknown([name], self._query, "parameter")
        self._query_validator.check(values)
        return values


def operations(document: Json) -> dict[str, Operation]:
    return {
        spec["operationId"]: Operation(method, spec, document)
        for item in document["paths"].values()
        for method, spec in item.items()
        if "operationId" in spec
    }


def load(document: Json) -> tuple[Json, dict[str, Operation]]:
    """The document as it is served, and its operations."""
    document = with_statuses(document)
    return document, operations(document)


@cache
def load_own() -> tuple[Json, dict[str, Operation]]:
    """Once for each process, so that its apps share the validators that they compile."""
    return load(read_json("openapi.json"))


def with_statuses(document: Json) -> Json:
    """The document, with each `default` response replaced by the `x-statuses` that it stands for."""
    paths = {
        path: {method: spec | {"responses": _statuses(path, spec, document)} for method, spec in item.items()}
        for path, item in document["paths"].items()
    }
    single = {
        name: each for name, each in document["components"]["responses"].items() if "x-statuses" not in each
    }
    return document | {"paths": paths, "components": document["components"] | {"responses": single}}


def _statuses(path: str, spec: Json, document: Json) -> Json:
    own = dict(spec["responses"])
    if "x-statuses" not in _resolved(own.get("default", {}), document):
        return own
    shared = _resolved(own.pop("default"), document)["x-statuses"]
    applies = {"404": "{" in path, "408": "requestBody" in spec, "413": "requestBody" in spec}
    return dict(
        sorted(({status: each for status, each in shared.items() if applies.get(status, True)} | own).items())
    )


def _resolved(response: Json, document: Json) -> Json:
    name = response.get("$ref", "").rpartition("/")[2]
    return document["components"]["responses"][name] if name else response


def _cookie(schemes: Iterable[Json]) -> Cookie | None:
    for scheme in schemes:
        if scheme.get("in") == "cookie":
            return Cookie(scheme["name"], scheme["x-csrf"]["header"], scheme["x-csrf"]["field"])
    return None


def _fields(schema: Json, document: Json) -> Iterator[tuple[str, Json]]:
    yield from schema.get("properties", {}).items()
    if name := schema.get("$ref", "").rpartition("/")[2]:
        yield from _fields(document["components"]["schemas"][name], document)
    for alternative in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _fields(alternative, document)
