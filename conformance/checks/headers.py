"""The contract's table of headers. Each rule is held against every answer of the run so far."""

from ..answer import Answer
from ..check import check
from ..routes import route_of
from ..target import Target
from ..verdicts import Violation, at_least_one

IDS = ("Inference-Id", "X-Request-Id")
COST, SPEND = MONEY = ("X-Response-Cost", "X-Key-Spend")
REFUSED = (400, 413, 429, 503)
NOISE = 15  # significant digits; a float's error shows in the sixteenth and seventeenth


def _identified(target: Target) -> list[Answer]:
    return target.seen("inference", 200, *REFUSED, after=target.wholes + target.streams + target.refusals())


def completed(target: Target) -> list[Answer]:
    answers = target.seen("inference", 200, after=target.wholes)
    return at_least_one([a for a in answers if route_of(a.operation) and not a.streamed], "whole answer")


def _amounts(target: Target) -> list[tuple[Answer, str]]:
    answers = target.seen("inference", after=target.wholes)
    amounts = [(a, name) for a in answers for name in MONEY if name in a.headers]
    at_least_one([a for a, name in amounts if a.headers[name] != "0"], "amount of money above zero")
    return amounts


@check("headers.ids", "An inference answer, stream or refusal has equal `Inference-Id` and `X-Request-Id`.")
def ids(target: Target) -> None:
    for answer in _identified(target):
        with target.apart():
            answer.expect_equal("X-Request-Id", answer.header("X-Request-Id"), answer.header("Inference-Id"))


@check("headers.ids-unique", "No two requests get the same `Inference-Id`, even if the caller offers one.")
def ids_unique(target: Target) -> None:
    for _ in range(2):
        target.call(*target.request("chat"), headers=dict.fromkeys(IDS, "conformance-offered-id"))
    first: dict[str, Answer] = {}
    for answer in at_least_one(
        [a for a in _identified(target) if "Inference-Id" in a.headers], "Inference-Id"
    ):
        earlier = first.setdefault(answer.headers["Inference-Id"], answer)
        if earlier is not answer:
            raise Violation(f"two answers have the id {answer.headers['Inference-Id']}", earlier, answer)


@check("headers.cost", "A whole answer has `X-Response-Cost` if its model has a price, and otherwise not.")
def cost(target: Target) -> None:
    for answer in completed(target):
        with target.apart():
            if target.rates_for(answer):
                answer.header(COST)
            else:
                answer.expect(COST not in answer.headers, f"{COST} is present, though the model has no price")


@check("headers.spend", "A whole answer has `X-Key-Spend`, and so has an inference 429.")
def spend(target: Target) -> None:
    for answer in _identified(target):
        with target.apart():
            if answer.status == 429 or (answer.ok and not answer.streamed):
                answer.header(SPEND)


@check("headers.stream", "A stream has no `X-Response-Cost`.")
def no_cost_on_streams(target: Target) -> None:
    answers = target.seen("inference", 200, after=target.streams + target.wholes)
    for answer in at_least_one([answer for answer in answers if answer.streamed], "stream"):
        with target.apart():
            answer.expect_absent(COST)


@check("headers.refusal", "A refusal has no `X-Response-Cost`, and `X-Key-Spend` only if it is a 429.")
def no_cost_on_refusals(target: Target) -> None:
    for answer in target.seen("inference", *REFUSED, after=target.refusals()):
        with target.apart():
            answer.expect_absent(*([COST] if answer.status == 429 else MONEY))


@check("headers.rejected-key", "A 401 has no id, no cost and no spend.")
def nothing_on_401(target: Target) -> None:
    for answer in target.seen("inference", 401, after=target.rejected):
        with target.apart():
            answer.expect_absent(*IDS, *MONEY)


@check("headers.utility", "A utility route's answer has no id, no cost and no spend, whatever its status.")
def nothing_on_utilities(target: Target) -> None:
    for answer in target.seen("utility", after=target.utilities + target.malformed + target.rejected):
        with target.apart():
            answer.expect_absent(*IDS, *MONEY)


@check("headers.money-format", "Money in a header is a plain decimal, with no exponent and no float noise.")
def plain_decimals(target: Target) -> None:
    for answer, name in _amounts(target):
        with target.apart():
            _, digits, exponent = answer.dollars(name).normalize().as_tuple()
            noisy = len(digits) > NOISE and int(exponent) < -12
            answer.expect(not noisy, f"{name} is {answer.headers[name]}, which has a float's noise")


@check("headers.money-zeros", "Money in a header has no trailing zeros.", "full")
def no_trailing_zeros(target: Target) -> None:
    for answer, name in _amounts(target):
        answer.expect_equal(name, answer.headers[name], f"{answer.dollars(name).normalize():f}")
