"""Schemathesis makes the requests and judges the answers; the suite's own client carries them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from typing import Any
from uuid import uuid4

import requests
from hypothesis.errors import Unsatisfiable
from schemathesis import Case, GenerationMode
from schemathesis.core.parameters import ParameterLocation
from schemathesis.specs.openapi import checks as schema_checks

from . import generation
from .answer import Answer
from .client import bearer
from .document import ABSENT, Json, Operation, fill
from .routes import route_of
from .samples import LIST_TOOLS, File
from .target import WRONG_KEY, Target
from .traversal import TRAIN, Step, Traversal
from .validation import PLACEHOLDER, apply_checks, schema_of, validate
from .verdicts import Inconclusive, Skip

COMPACT = "compactResponse"
PUBLIC_EXAMPLES = 3  # the public routes share 120 requests a minute
VALUES_PER_FIELD = 2


def _shorten_lists(node: Any) -> None:
    """Generating is then five times as fast."""
    if isinstance(node, dict) and "items" in node and isinstance(node.get("type"), str | list):
        node["maxItems"] = max(2, node.get("minItems", 0))
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _shorten_lists(child)


def _with_short_lists(raw: Json) -> None:
    _shorten_lists(raw["components"]["schemas"])


class Fuzzer:
    """Tests an operation with generated requests, both valid and invalid."""

    def __init__(self, target: Target) -> None:
        self._target, self._document = target, target.document
        self._schema = schema_of(target.document, _with_short_lists)
        self._walk = Traversal(target)
        self._models = cycle(target.client.models.values())

    def try_operation(self, operation: Operation) -> None:
        """Whole generated requests, then their parts one at a time in a request that is known to work."""
        if route := route_of(operation):
            self._target.model_for(route)
        valid = self._cases(operation, GenerationMode.POSITIVE)
        cases = valid + self._cases(operation, GenerationMode.NEGATIVE)
        if not valid:
            raise Inconclusive("Schemathesis found no valid request for this operation")
        with self._walk.resources.tidying():
            plain, obstacle = None, "every generated request was refused, properly; no answer could be judged"
            try:
                plain = self._plain(operation)
            except Skip as skip:
                obstacle = f"only refusals were judged: {skip}"
            answers = [self._judged_step(plain)] if plain else []
            # Every other request is about something real, where that leaves it for the next.
            real = plain.parameters if plain and operation.method != "DELETE" else {}
            for case, parameters in zip(cases, cycle((real, {}))):
                if not _has_invalid_path(case):
                    case.path_parameters = case.path_parameters | parameters
                answers.append(self._judged(case))
            accepted = next((answer for answer in answers if answer.ok), None)
            if accepted and operation.kind != "public" and operation.id != TRAIN:
                self._try_fields(operation, cases, plain if accepted is answers[0] else None, accepted)
            if operation.keyed:
                for credentials in ({}, bearer(WRONG_KEY)):
                    with self._target.apart():
                        validate(self._send(valid[0], credentials).expect_status(401), self._document)
        if not accepted and (operation.kind == "inference" or obstacle.startswith("only refusals")):
            if busy := [answer for answer in answers if answer.status in (429, 503)]:
                busy[0].expect_status(200)
            raise Skip(obstacle)

    def _try_fields(
        self, operation: Operation, cases: list[Case[Any]], plain: Step | None, accepted: Answer
    ) -> None:
        if not plain and isinstance(accepted.sent, dict):
            plain = Step(operation, accepted.parameters, json.loads(accepted.request.content))
        if plain and plain.body is not None:
            for fields in self._single_fields(operation, cases):
                if not any(isinstance(plain.body.get(name), File) for name in fields):
                    self._judged_step(plain._replace(body=plain.body | fields))

    def _cases(self, operation: Operation, mode: GenerationMode) -> list[Case[Any]]:
        options = self._target.options
        examples = min(options.examples, PUBLIC_EXAMPLES) if operation.kind == "public" else options.examples
        # Schemathesis itself judges whether a form is valid, so it must see the real bounds.
        schema = self._schema if operation.takes_json else schema_of(self._document)
        source = schema[operation.path][operation.method]
        if not (operation.body_schema or list(source.iter_parameters())):
            return [source.Case()] if mode is GenerationMode.POSITIVE else []
        if not operation.body_schema and not list(source.query):
            examples = min(examples, PUBLIC_EXAMPLES)  # one made-up id is much like another
        with suppress(Unsatisfiable):  # any text is a valid id, for one
            return generation.draw(source.as_strategy(mode), examples, options.seed)
        return []

    def _plain(self, operation: Operation) -> Step | None:
        """A route's own tiny request, or one about a resource that is made for it."""
        if route := route_of(operation):
            model = self._target.model_for(route).id
            return Step(
                operation, dict.fromkeys(operation.parameters, model), self._target.request(route.name).body
            )
        if operation.id == "callMcpServer":
            self._walk.resources.claim(server := self._target.tool("mcp")["server"])
            return Step(operation, {"server": server}, LIST_TOOLS)
        if operation.withheld and operation.parameters:
            return Step(operation, self._managed(operation), None)
        if self._document.links(operation) or operation.id in (COMPACT, *self._document.link_targets):
            return self._walk.to(operation)
        return None

    def _managed(self, operation: Operation) -> Json:
        """An operator's path parameters, naming a team, a key and a person that are made for the check."""
        call, team = self._target.call, f"conformance-{uuid4().hex}"
        call("POST", "/admin/teams", {"name": team}).expect_status(200)
        key = call("POST", f"/admin/teams/{team}/keys", {}).expect_status(200)
        known = {"team": team, "key_id": str(key.json["id"])}
        if "user_id" in operation.parameters:  # by SCIM, which mails nobody
            person = call("POST", "/scim/v2/Users", {"userName": f"{team}@example.invalid"})
            known["user_id"] = json.loads(person.expect_status(201).content)["id"]
        self._walk.resources.claim(*known.values())
        if "inference_id" in operation.parameters:
            known["inference_id"] = self._target.wholes[0].headers.get("inference-id", ABSENT)
        return {name: known.get(name, ABSENT) for name in operation.parameters}

    def _judged_step(self, step: Step) -> Answer:
        operation, parameters, body = step
        if body and any(isinstance(value, File) for value in body.values()):
            # In a form everything is text, so a value of the wrong type may arrive as a right one.
            path = fill(operation.path, **self._parameters(operation, parameters))
            answer = self._target.call(operation.method, path, self._tame(operation, body))
            with self._target.apart():
                validate(answer, self._document)
            return answer
        content: Json = {} if body is None else {"body": body, "media_type": "application/json"}
        source = self._schema[operation.path][operation.method]
        return self._judged(source.Case(path_parameters=dict(parameters), **content))

    def _single_fields(self, operation: Operation, cases: list[Case[Any]]) -> Iterator[Json]:
        """Most whole requests are refused for one field or another, which hides what the rest would do."""
        bodies = [case.body for case in cases if isinstance(case.body, dict)]
        for name in self._document.properties(operation.body_schema):
            values = {repr(body[name]): body[name] for body in bodies if body.get(name) is not None}
            ordered = [value for value in values.values() if _is_json(value)]
            # The valid requests' values come first, and the invalid ones' last.
            for value in ordered[:VALUES_PER_FIELD] + ordered[VALUES_PER_FIELD:][-VALUES_PER_FIELD:]:
                yield {name: value}

    def _model(self, operation: Operation) -> str:
        if route := route_of(operation):
            return self._target.model_for(route).id
        if operation.id == TRAIN:
            return self._target.client.models.get("training", self._target.model).id
        if operation.id == COMPACT:
            return self._target.model.id
        # Which task a new inference operation wants is not known, so each has a turn.
        return next(self._models).id if operation.kind == "inference" else self._target.model.id

    def _tame(self, operation: Operation, body: Any) -> Any:
        body = generation.tame(body, operation, self._document.widened, self._model(operation))
        is_baseline = self._document.widened is not self._document
        if is_baseline and isinstance(body, dict) and isinstance(body.get("reasoning"), dict):
            body["reasoning"].pop("summary", None)  # it asks for an item that the baseline's answer lacks
        return body

    def _parameters(self, operation: Operation, given: Json) -> Json:
        parameters = {name: value if str(value).strip(".") else ABSENT for name, value in given.items()}
        if operation.method != "GET":
            parameters = self._walk.resources.confine(parameters)
        if "model" in parameters and operation.method != "DELETE":
            parameters["model"] = self._model(operation)
        return parameters

    def _send(self, case: Case[Any], credentials: dict[str, str] | None = None) -> Answer:
        operation = self._document.operations[case.operation.definition.raw["operationId"]]
        case.body = self._tame(operation, case.body)
        case.path_parameters = self._parameters(operation, case.path_parameters)

        request = requests.Request(**case.as_transport_kwargs(base_url=PLACEHOLDER)).prepare()
        body = request.body.encode() if isinstance(request.body, str) else request.body
        declared = {*map(str.lower, case.headers), "content-type"}
        headers = {name: value for name, value in request.headers.items() if name.lower() in declared}
        answer = self._target.call(
            operation.method, request.path_url, body, headers=headers, credentials=credentials
        )
        # A generated id may hold a slash, and so lead to another operation.
        answer.operation = answer.operation or operation
        return answer

    def _judged(self, case: Case[Any]) -> Answer:
        answer = self._send(case)
        with self._target.apart():
            self._judge(answer, case)
        return answer

    def _judge(self, answer: Answer, case: Case[Any]) -> None:
        operation = answer.operation
        assert operation
        answer.expect(answer.status != 401 or not operation.keyed, "the key was refused")
        documents = {self._document, self._document.widened}
        if operation.takes_json and case.media_type == "application/json" and answer.request.content:
            accepted = [document.accepts(operation.id, _body_as_read(answer, case)) for document in documents]
            answer.expect(not answer.ok or any(accepted), "a body that the schema forbids was accepted")
            if answer.ok and not all(accepted):
                return  # it asks for more than the baseline has, and may be answered with more
        elif len(documents) == 1 and not operation.takes_json and not _has_blanks(answer):
            apply_checks([schema_checks.negative_data_rejection], answer, case)
        validate(answer, self._document)


def _has_invalid_path(case: Case[Any]) -> bool:
    path = case.meta.components.get(ParameterLocation.PATH) if case.meta else None
    return path is not None and path.mode is GenerationMode.NEGATIVE


def _has_blanks(answer: Answer) -> bool:
    """In a page's form an empty field counts as absent, and an invalid value may be encoded as one."""
    body = answer.operation.spec.get("requestBody", {}) if answer.operation else {}
    is_page_form = "application/x-www-form-urlencoded" in body.get("content", {})
    return is_page_form and any(not field.partition(b"=")[2] for field in answer.request.content.split(b"&"))


def _is_json(value: Any) -> bool:
    """A generated file is not."""
    try:
        return bool(json.dumps(value))
    except TypeError:
        return False


def _body_as_read(answer: Answer, case: Case[Any]) -> Any:
    try:
        body = json.loads(answer.request.content)
        json.dumps(body, ensure_ascii=False).encode()  # half of a surrogate pair is no text
    except ValueError:
        return None
    if isinstance(body, dict) and "model" in case.path_parameters:
        return body | {"model": case.path_parameters["model"]}  # the path outranks the body
    return body
