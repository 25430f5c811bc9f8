"""Keys, and the shape of refusals."""

from ..answer import Answer
from ..check import check
from ..client import bearer
from ..document import ABSENT, Document, Operation, fill
from ..exchange import value_at
from ..routes import BY_NAME, route_of
from ..target import COUNT_TOKENS, Probe, Target
from ..validation import validate
from ..verdicts import Skip, Violation, at_least_one

PLAIN = BY_NAME["chat"].error_fields


def _fields(answer: Answer) -> tuple[str, ...]:
    """Where a refusal of this operation's dialect has its message, and the rest."""
    assert answer.operation
    route = BY_NAME.get(answer.operation.spec.get("x-dialect", "chat"))
    return route.error_fields if route else PLAIN


def _has_own_shape(answer: Answer, document: Document) -> bool:
    """Whether the document declares a page here, or another protocol's error. The schemas judge those."""
    assert answer.operation
    response = document.resolve(answer.operation.spec["responses"].get(str(answer.status), {}))
    if (declared := response.get("content", {}).get(answer.media_type)) is None:
        return False
    return not answer.is_json or "jsonrpc" in document.properties(declared.get("schema", {}))


def _takes_key_in(probe: Probe, document: Document) -> list[str]:
    operation = document.match(probe.method, probe.path)
    assert operation
    schemes = document.raw["components"]["securitySchemes"]
    named = [name for each in operation.spec.get("security", [schemes]) for name in each]
    # The baseline names one scheme for each operation, and its text allows the others.
    names = named if document is document.widened else schemes
    return [schemes[name]["name"] for name in names if schemes[name].get("in") == "header"]


def expect_withheld(operation: Operation, target: Target) -> None:
    """With no body and no real id, so that nothing would change even if the request were let through."""
    path = fill(operation.path)
    for credentials, status in (({}, 401), (bearer(target.options.key), 403)):
        answer = target.call(operation.method, path, credentials=credentials)
        validate(answer.expect_status(status), target.document)


def _refusals(target: Target) -> list[Answer]:
    answers = dict.fromkeys(target.refusals() + target.rejected + target.client.history)
    return at_least_one(
        [answer for answer in answers if answer.operation and answer.status >= 400], "refusal"
    )


@check("keys.required", "A keyed route answers 401 to a missing or wrong key.")
def required(target: Target) -> None:
    for answer in target.rejected:
        with target.apart():
            answer.expect_status(401)


@check("keys.headers", "Every keyed route takes the key as a bearer token, or in any documented header.")
def any_header(target: Target) -> None:
    for answer in target.wholes + target.utilities:
        with target.apart():
            answer.expect_status(200)
    for probe in [target.request(route.name) for route in target.routes] + target.utility_probes:
        for name in _takes_key_in(probe, target.document):
            with target.apart():
                target.call(*probe, credentials={name: target.options.key}).expect_status(200)


@check("keys.admin", "A customer's key gets a 403 from every operation that needs `admin:manage`.", "full")
def admin(target: Target) -> None:
    for operation in at_least_one(
        [op for op in target.document.operations.values() if op.withheld], "such operation"
    ):
        with target.apart():
            expect_withheld(operation, target)


@check("keys.not-echoed", "A key is shown once: no answer holds it.")
def not_echoed(target: Target) -> None:
    if len(target.options.key) < 12:
        raise Skip("so short a key could be in an answer by chance")
    for answer in target.wholes + target.refusals() + target.client.history:
        shown = answer.text + " ".join(answer.headers.values())
        answer.expect(target.options.key not in shown, "the answer holds the key")


@check("errors.malformed", "A body that is not JSON, or has no prompt, gets a 400.")
def malformed(target: Target) -> None:
    for answer in target.malformed:
        with target.apart():
            answer.expect_status(400)


@check("errors.unknown-model", "An unknown model gets a 400, even if a stream was asked for.")
def unknown_model(target: Target) -> None:
    counted = target.call("POST", COUNT_TOKENS, target.request("messages", model=ABSENT).body)
    for answer in [*target.unknown_model, counted]:
        with target.apart():
            answer.expect_status(400)


@check("errors.model-not-found", "An unknown model has the code `model_not_found`, and near matches.", "full")
def near_matches(target: Target) -> None:
    for route in ("chat", "messages", "responses"):
        answer = target.ask(route, model=f"{target.model.id}~").expect_status(400)
        answer.expect_equal("`error.code`", value_at(answer.json, "error.code"), "model_not_found")
        message = answer.field("error.message", str).replace(f"{target.model.id}~", "")
        answer.expect(target.model.id in message, f"the message does not suggest {target.model.id}")


@check("errors.shape", "A refusal has `error.message`, `type` and `code`, or its own SDK's shape.")
def shape(target: Target) -> None:
    for answer in _refusals(target):
        if _has_own_shape(answer, target.document):
            continue
        if missing := [f"`{path}`" for path in _fields(answer) if not value_at(answer.json, path)]:
            target.violations.append(Violation(f"a refusal lacks {', '.join(missing)}", answer))


@check("errors.stable-code", "The same mistake gets the same code each time.")
def stable_code(target: Target) -> None:
    first, second = (target.ask("chat", model=ABSENT) for _ in range(2))
    codes = [answer.field("error.code", str) for answer in (first, second)]
    if codes[0] != codes[1]:
        raise Violation(f"the code was {codes[0]!r} and then {codes[1]!r}", first, second)


@check("errors.messages-type", 'A refusal on a Messages route has a top-level `"type": "error"`.', "full")
def messages_type(target: Target) -> None:
    for answer in _refusals(target):
        if route_of(answer.operation) is BY_NAME["messages"] or answer.request.url.path == COUNT_TOKENS:
            answer.expect_equal("`type`", value_at(answer.json, "type"), "error")
