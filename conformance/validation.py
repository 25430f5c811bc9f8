"""Schemathesis's reading of the document, and its verdict on an answer that the suite's client fetched."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import requests
import schemathesis
from schemathesis import Case, Response
from schemathesis.errors import FailureGroup
from schemathesis.openapi.checks import JsonSchemaError, UndefinedStatusCode
from schemathesis.specs.openapi import checks as schema_checks

from .answer import Answer
from .document import Document, Json
from .shapes import mismatches
from .verdicts import Violation, WrongStatus, raise_all

PLACEHOLDER = "http://127.0.0.1"  # only the path of a generated request is used
_SHAPE: list[Any] = [
    schema_checks.status_code_conformance,
    schema_checks.content_type_conformance,
    schema_checks.response_headers_conformance,
    schema_checks.response_schema_conformance,
]


@cache
def schema_of(
    document: Document, edit: Callable[[Json], None] | None = None, mode: str = "all"
) -> schemathesis.BaseSchema:
    """An edited one is for generating only."""
    config = schemathesis.Config.from_dict(
        {"base-url": PLACEHOLDER, "generation": {"with-security-parameters": False, "mode": mode}}
    )
    raw = {name: part for name, part in copy.deepcopy(document.raw).items() if name != "servers"}
    if edit:
        edit(raw)
    return schemathesis.openapi.from_dict(raw, config=config)


def response_of(answer: Answer) -> Response:
    request = answer.request
    prepared = requests.Request(request.method, str(request.url), dict(request.headers), data=request.content)
    headers = {name: answer.headers.get_list(name) for name in answer.headers}
    return Response(answer.status, headers, answer.content, prepared.prepare(), elapsed=0, verify=True)


def apply_checks(checks: list[Any], answer: Answer, case: Case[Any], **context: Any) -> None:
    raise_all(_violation(failure, answer) for failure in _failures(checks, answer, case, **context))


def _failures(checks: list[Any], answer: Answer, case: Case[Any], **context: Any) -> list[Any]:
    assert checks  # or Schemathesis would run all of its own, some of which send requests
    try:
        case.validate_response(response_of(answer), checks=checks, **context)
    except FailureGroup as group:
        return sorted(group.exceptions, key=str)
    return []


def _violation(failure: Any, answer: Answer) -> Violation:
    detail = " ".join(failure.message.partition("\n\nValidated against")[0].split("\n\nSchema")[0].split())
    if isinstance(failure, UndefinedStatusCode):
        return WrongStatus(f"{failure.title}: {detail}", answer)
    place = "/".join(map(str, getattr(failure, "schema_path", ())))
    cause = f"{failure.title} at {place}" if place else failure.title
    return Violation(f"{failure.title}: {detail}", answer, cause=cause)


def _bad_fields(answer: Answer, document: Document) -> list[Violation]:
    """Schemathesis names only the first of an object's missing fields, and no field inside a union."""
    assert answer.operation
    response = document.resolve(answer.operation.spec["responses"].get(str(answer.status), {}))
    schema = response.get("content", {}).get(answer.media_type, {}).get("schema")
    return list(mismatches(document.validator(schema), answer.json, answer)) if schema and answer.json else []


def validate(answer: Answer, document: Document) -> Answer:
    """Holds any answer to its operation's statuses, content types, headers, schemas and events."""
    assert answer.operation
    if answer.status >= 500 and answer.status != 503:
        raise WrongStatus(f"the server failed with {answer.status}: {answer.message}", answer)
    source = schema_of(document)[answer.operation.path][answer.operation.method]
    # Schemathesis cannot describe a failure without some value for each of the path's parameters.
    case = source.Case(path_parameters=dict.fromkeys(answer.operation.parameters, "id"))
    if failures := _failures(_SHAPE, answer, case):
        fields = _bad_fields(answer, document)
        rest = [each for each in failures if not (fields and each.title == JsonSchemaError.kind_title)]
        raise_all([*fields, *(_violation(failure, answer) for failure in rest)])
    return answer
