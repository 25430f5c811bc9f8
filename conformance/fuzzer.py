"""Schemathesis makes the requests and judges the answers; the suite's own client carries them."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import cycle
from typing import Any

import hypothesis
import requests
import schemathesis
from hypothesis.errors import Unsatisfiable
from hypothesis.stateful import run_state_machine_as_test
from schemathesis import Case, GenerationMode, Response
from schemathesis.errors import FailureGroup
from schemathesis.specs.openapi import checks as judges

from . import generation
from .answer import Answer
from .client import bearer
from .document import ABSENT, Document, Json, Operation
from .resources import Resources
from .routes import route_of
from .target import WRONG_KEY, Target
from .verdicts import Skip, Unable, Violation

PUBLIC_EXAMPLES = 3  # the public routes share 120 requests a minute
VALUES_PER_FIELD = 2
STEPS = 6
_SHAPE: list[Any] = [
    judges.status_code_conformance,
    judges.content_type_conformance,
    judges.response_headers_conformance,
    judges.response_schema_conformance,
]
_LIFE_CYCLE: list[Any] = [judges.use_after_free, judges.ensure_resource_availability]
_PLACEHOLDER = "http://127.0.0.1"  # only the path of a generated request is used


@cache
def _schema(document: Document, *, short_lists: bool = False) -> schemathesis.BaseSchema:
    """With short lists it is for generating only, which is then five times as fast."""
    config = schemathesis.Config.from_dict(
        {"base-url": _PLACEHOLDER, "generation": {"with-security-parameters": False}}
    )
    raw = {name: part for name, part in copy.deepcopy(document.raw).items() if name != "servers"}
    if short_lists:
        _shorten_lists(raw["components"]["schemas"])
    return schemathesis.openapi.from_dict(raw, config=config)


def _shorten_lists(node: Any) -> None:
    if isinstance(node, dict) and "items" in node and isinstance(node.get("type"), str | list):
        node.setdefault("maxItems", max(2, node.get("minItems", 0)))
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _shorten_lists(child)


def _response(answer: Answer) -> Response:
    request = answer.request
    prepared = requests.Request(request.method, str(request.url), dict(request.headers), data=request.content)
    headers = {name: answer.headers.get_list(name) for name in answer.headers}
    return Response(answer.status, headers, answer.content, prepared.prepare(), elapsed=0, verify=True)


def _validate(answer: Answer, case: Case[Any], checks: list[Any], **context: Any) -> None:
    try:
        case.validate_response(_response(answer), checks=checks, **context)
    except FailureGroup as group:
        failure = min(group.exceptions, key=str)
        detail = " ".join(
            failure.message.partition("\n\nValidated against")[0].split("\n\nSchema")[0].split()
        )
        raise Violation(f"{failure.title}: {detail}", answer) from None


def validate(answer: Answer, document: Document) -> None:
    """Holds any answer to its operation's statuses, content types, headers, schemas and events."""
    assert answer.operation
    answer.expect(answer.status < 500 or answer.status == 503, f"the server failed with {answer.status}")
    _validate(answer, _schema(document)[answer.operation.path][answer.operation.method].Case(), _SHAPE)


class Fuzzer:
    def __init__(self, target: Target) -> None:
        self._target, self._document = target, target.document
        self._schema = _schema(target.document, short_lists=True)
        self._resources = Resources(target.client, target.document)
        self._models = cycle(target.client.models.values())

    def try_operation(self, operation: Operation) -> None:
        """Whole generated requests, then their fields one at a time in a request that is known to work."""
        valid = self._cases(operation, GenerationMode.POSITIVE)
        cases = valid + self._cases(operation, GenerationMode.NEGATIVE)
        if not valid:
            raise Unable("Schemathesis found no valid request for this operation")
        with self._tidying():
            plain = self._plain_case(operation)
            answers = [self._judged(case) for case in ([plain] if plain else []) + cases]
            accepted = next((answer for answer in answers if answer.ok), None)
            if accepted and operation.takes_json and isinstance(accepted.sent, dict):
                working = json.loads(accepted.request.content)
                for fields in self._single_fields(operation, cases):
                    self._judged(self._case_like(plain or valid[0], working | fields))
            if operation.keyed:
                for credentials in ({}, bearer(WRONG_KEY)):
                    refusal = self._send(plain or valid[0], credentials).expect_status(401)
                    validate(refusal, self._document)
        if operation.kind == "inference" and not accepted:
            if busy := [answer for answer in answers if answer.status in (429, 503)]:
                busy[0].expect_status(200)
            raise Skip("every generated request was refused, properly; no answer could be judged")

    def follow_links(self) -> None:
        options, fuzzer = self._target.options, self
        trail: list[Answer] = []
        verdicts: list[Exception] = []
        linked = {
            name
            for operation in self._document.operations.values()
            for link in self._document.links(operation)
            for name in (operation.id, link.get("operationId"))
        }
        if not linked:
            raise Skip("no operation in the document has links")
        labels = [f"{op.method} {op.path}" for op in self._document.operations.values() if op.id in linked]

        class Machine(self._schema.include(name=labels).as_state_machine()):  # type: ignore[misc]
            def setup(self) -> None:
                if not verdicts:
                    trail.clear()

            def step(self, input: Any) -> Any:
                # Kept from Hypothesis, which would replay a failure and find other ids the second time.
                try:
                    return None if verdicts else super().step(input)
                except (Violation, Unable) as verdict:
                    verdicts.append(verdict)
                    return None

            def call(self, case: Case[Any], **_: Any) -> Response:
                trail.append(fuzzer._send(case))
                return _response(trail[-1])

            def validate_response(self, response: Response, case: Case[Any], *_: Any, **__: Any) -> None:
                validate(trail[-1], fuzzer._document)
                _validate(trail[-1], case, _LIFE_CYCLE, recorder=self.recorder)

        with self._tidying():
            settings = generation.settings(options.examples * len(labels), stateful_step_count=STEPS)
            run_state_machine_as_test(hypothesis.seed(options.seed)(Machine), settings=settings)
            if verdicts:
                raise Violation(str(verdicts[0]), *trail) if type(verdicts[0]) is Violation else verdicts[0]

    @contextmanager
    def _tidying(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._resources.remove_all()

    def _cases(self, operation: Operation, mode: GenerationMode) -> list[Case[Any]]:
        options = self._target.options
        examples = min(options.examples, PUBLIC_EXAMPLES) if operation.kind == "public" else options.examples
        # Schemathesis itself judges whether a form is valid, so it must see the real bounds.
        schema = self._schema if operation.takes_json else _schema(self._document)
        source = schema[operation.path][operation.method]
        if not (operation.body_schema or list(source.iter_parameters())):
            return [source.Case()] if mode is GenerationMode.POSITIVE else []
        with suppress(Unsatisfiable):  # any text is a valid id, for one
            return generation.draw(source.as_strategy(mode), examples, options.seed)
        return []

    def _plain_case(self, operation: Operation) -> Case[Any] | None:
        """The route's own tiny request, where it has a row."""
        if not (route := route_of(operation)) or not operation.takes_json:
            return None
        model = self._target.model_for(route).id
        return self._schema[operation.path][operation.method].Case(
            path_parameters={"model": model} if "{model}" in operation.path else {},
            body=self._target.request(route.name).body,
            media_type="application/json",
        )

    @staticmethod
    def _case_like(case: Case[Any], body: Json) -> Case[Any]:
        like: Case[Any] = case.operation.Case(
            path_parameters=dict(case.path_parameters), body=body, media_type="application/json"
        )
        return like

    def _single_fields(self, operation: Operation, cases: list[Case[Any]]) -> Iterator[Json]:
        """Most whole requests are refused for one field or another, which hides what the rest would do."""
        bodies = [case.body for case in cases if isinstance(case.body, dict)]
        for name in self._document.properties(operation.body_schema):
            values = {repr(body[name]): body[name] for body in bodies if body.get(name) is not None}
            ordered = list(values.values())
            # The valid requests' values come first, and the invalid ones' last.
            for value in ordered[:VALUES_PER_FIELD] + ordered[VALUES_PER_FIELD:][-VALUES_PER_FIELD:]:
                yield {name: value}

    def _send(self, case: Case[Any], credentials: dict[str, str] | None = None) -> Answer:
        operation = self._document.operations[case.operation.definition.raw["operationId"]]
        route = route_of(operation)
        if route or operation.kind == "utility":
            model = self._target.model_for(route) if route else self._target.model
        else:
            model = next(self._models)  # which task the operation wants is not known, so each has a turn
        case.body = generation.tame(case.body, operation, self._document.widened, model.id)
        parameters = {
            name: value if str(value).strip(".") else ABSENT for name, value in case.path_parameters.items()
        }
        if operation.method != "GET":
            parameters = self._resources.confine(parameters)
        if "model" in parameters and operation.method != "DELETE":
            parameters["model"] = model.id
        case.path_parameters = parameters

        request = requests.Request(**case.as_transport_kwargs(base_url=_PLACEHOLDER)).prepare()
        body = request.body.encode() if isinstance(request.body, str) else request.body
        declared = {*map(str.lower, case.headers), "content-type"}
        headers = {name: value for name, value in request.headers.items() if name.lower() in declared}
        answer = self._target.call(
            operation.method, request.path_url, body, headers=headers, credentials=credentials
        )
        # A generated id may hold a slash, and so lead to another operation.
        answer.operation = answer.operation or operation
        self._resources.note(answer, parameters)
        return answer

    def _judged(self, case: Case[Any]) -> Answer:
        answer = self._send(case)
        operation = answer.operation
        assert operation
        answer.expect(answer.status != 401 or not operation.keyed, "the key was refused")
        documents = {self._document, self._document.widened}
        if operation.takes_json and case.media_type == "application/json" and answer.request.content:
            accepted = [document.accepts(operation.id, _body_as_read(answer, case)) for document in documents]
            answer.expect(not answer.ok or any(accepted), "a body that the schema forbids was accepted")
            if answer.ok and not all(accepted):
                return answer  # it asks for more than the baseline has, and may be answered with more
        elif len(documents) == 1 and not operation.takes_json:
            _validate(answer, case, [judges.negative_data_rejection])
        validate(answer, self._document)
        return answer


def _body_as_read(answer: Answer, case: Case[Any]) -> Any:
    try:
        body = json.loads(answer.request.content)
        json.dumps(body, ensure_ascii=False).encode()  # half of a surrogate pair is no text
    except ValueError:
        return None
    if isinstance(body, dict) and "model" in case.path_parameters:
        return body | {"model": case.path_parameters["model"]}  # the path outranks the body
    return body
