"""A caller can recompute every charge."""

import re
from decimal import Decimal

from ..answer import Answer
from ..check import check
from ..document import ABSENT
from ..models import HIDDEN_PROMPT
from ..rates import Rates
from ..routes import reported_usage, route_of, usage_of
from ..samples import PROMPT, SECONDS
from ..target import Target
from ..verdicts import Skip, Violation, at_least_one
from .fitting import FILLER
from .headers import COST, SPEND, completed

MOST_VARIANTS = 12


def _price(target: Target, answer: Answer) -> Decimal:
    rates = target.rates_for(answer)
    return rates.cost(reported_usage(answer.expect_status(200))) if rates else Decimal(0)


def _can_be_recomputed(target: Target, answer: Answer) -> bool:
    if '"file_search_call"' in answer.text:  # its cost includes the embedding of its queries
        return False
    if '"code_interpreter_call"' in answer.text:  # its own check adds the tool's price
        return False
    if re.search(r'"(server_tool_use|serverToolUse)":\s*\{', answer.text):  # `tools.*` adds the fees
        return False
    rates, usage = target.rates_for(answer), usage_of(answer)
    return not (rates and rates.by_tokens and usage and not usage.shows_tokens)


def _reading(target: Target) -> Answer:
    """The key's spend can be read only from an answer that adds to it, and must be seen to move."""
    if not target.model.charges:
        raise Skip(f"{target.model.id} {'is free' if target.model.rates else 'has no price'}")
    answer = target.ask("chat").expect_status(200)
    if not answer.dollars(COST):
        raise Skip(f"an answer of {target.model.id} cost nothing, so the key's spend does not move")
    return answer


def _expect_advance(before: Answer, between: list[Answer], after: Answer, charged: Decimal) -> None:
    advance = after.dollars(SPEND) - before.dollars(SPEND)
    expected = charged + (after.dollars(COST) if COST in after.headers else 0)
    if advance != expected:
        problem = f"the key's spend rose by {advance:f}, and should by {expected:f} (if nothing else uses it)"
        raise Violation(problem, before, *between, after)


def _skip_if_any_came_to_nothing(target: Target, answers: list[Answer]) -> None:
    """Usage of zero agrees with a charge of zero, and shows nothing about that route's arithmetic."""
    for answer in answers:
        route = route_of(answer.operation)
        if route and target.model_for(route).charges and not _price(target, answer):
            raise Skip(f"{answer.request.url.path} reported no usage that costs anything")


@check("money.cost", "The cost is exactly the reported usage times the published rates.")
def cost(target: Target) -> None:
    priced = [answer for answer in completed(target) if target.rates_for(answer)]
    priced = [answer for answer in priced if _can_be_recomputed(target, answer)]
    for answer in priced:
        answer.expect_equal(COST, answer.dollars(COST), _price(target, answer))
    _skip_if_any_came_to_nothing(target, [answer for answer in target.wholes if answer in priced])
    at_least_one([answer for answer in priced if _price(target, answer)], "answer that costs anything")


@check("money.units", "The searches, images, seconds and characters billed are those asked for.", "full")
def units(target: Target) -> None:
    asked: dict[str, tuple[str, str, object]] = {
        "rerank": ("searches", "per_search", 1),
        "image": ("images", "per_image", 1),
        "transcription": ("seconds", "per_audio_minute", SECONDS),
        "speech": ("characters", "per_million_characters", len(PROMPT)),
    }
    for route in at_least_one(
        [route for route in target.routes if route.task in asked], "model with such a unit"
    ):
        unit, rate, amount = asked[route.task]
        for answer in target.answers(route, stream=False) + target.answers(route, stream=True):
            billed = reported_usage(answer.expect_status(200)).quantities[rate]
            answer.expect_equal(f"the number of {unit}", billed, amount)
            if route.task == "transcription" and not answer.streamed:
                answer.expect_equal("X-Audio-Seconds", answer.dollars("X-Audio-Seconds"), SECONDS)


@check("money.spend", "An otherwise idle key's spend advances by exactly each answer's cost.")
def spend(target: Target) -> None:
    routes = target.routes  # finding them may cost a request
    before = _reading(target)
    for route in routes:
        if route.task == "speech":  # it is always a stream
            continue
        after = target.ask(route.name).expect_status(200)
        _expect_advance(before, [], after, Decimal(0))
        before = after


@check("money.stream-spend", "A stream is charged its reported usage times the published rates.")
def stream_spend(target: Target) -> None:
    routes, before, streams = target.routes, _reading(target), []
    for route in routes:
        for events in (True, False) if route.task == "speech" else (True,) if route.streaming else ():
            stream, after = target.ask(route.name, stream=events), _reading(target)
            if _can_be_recomputed(target, stream):
                _expect_advance(before, [stream], after, _price(target, stream))
                streams.append(stream)
            before = after
    _skip_if_any_came_to_nothing(target, streams)


@check("money.free", "Refusals and `count_tokens` cost nothing.")
def free(target: Target) -> None:
    before = _reading(target)
    between = [target.count(), target.ask("chat", model=ABSENT), target.ask("chat", messages=[])]
    _expect_advance(before, between, _reading(target), Decimal(0))


def _rates_with(target: Target, task: str, tables: str) -> Rates:
    model = target.model_of(task)
    if not model.rates or not getattr(model.rates, tables):
        others = [m.id for m in target.listed.values() if m.task == task and getattr(m.rates, tables, None)]
        advice = f"; try --model {others[0]}" if others else ""
        raise Skip(f"the pricing of {model.id} has no `{tables}`{advice}")
    return model.rates


def _expect_charged_by_other_rates(target: Target, rates: Rates, answers: list[Answer], what: str) -> None:
    """A provider may serve the standard tier in place of another, which shows nothing about the other."""
    for answer in answers:
        answer.expect_status(200).expect_equal(COST, answer.dollars(COST), _price(target, answer))
    usages = map(reported_usage, answers)
    at_least_one([each for each in usages if rates.cost(each) != rates.flat_cost(each.quantities)], what)


@check("money.service-tiers", "An answer is charged by the rates of the service tier that it names.", "full")
def service_tiers(target: Target) -> None:
    rates = _rates_with(target, "chat", "tiers")
    answers = [
        target.ask(route, service_tier=tier) for tier in rates.tiers for route in ("chat", "responses")
    ]
    served = [answer for answer in answers if answer.status != 400]  # a route may be unable to ask for one
    _expect_charged_by_other_rates(target, rates, served, "answer in a tier with other rates")


@check("money.unpriced-tier", "A service tier with no published rates is refused by name.", "full")
def unpriced_tier(target: Target) -> None:
    if not (rates := target.model.rates):
        raise Skip(f"{target.model.id} has no price")
    tier = next((name for name in ("priority", "flex") if name not in rates.tiers), ABSENT)
    answer = target.ask("chat", service_tier=tier).expect_status(400)
    answer.expect("service_tier" in answer.field("error.message", str), "the message does not name the field")


@check(
    "money.long-context", "A prompt past a threshold is charged, whole, by that threshold's rates.", "full"
)
def long_context(target: Target) -> None:
    rates, model = _rates_with(target, "chat", "above"), target.model
    tokens = rates.above[0][0] + 1
    if model.window and tokens + HIDDEN_PROMPT > model.window:
        raise Skip(f"the window of {model.id} leaves no room past its threshold")
    if not target.client.can_spend(worst := model.worst_case(len(FILLER) * tokens + HIDDEN_PROMPT)):
        raise Skip(f"a prompt past the threshold could cost ${worst:.2f}; raise --max-spend")
    answers = [target.ask("chat", FILLER * tokens)]
    _expect_charged_by_other_rates(target, rates, answers, "answer past the threshold")


@check("money.image-variants", "An image is charged by the size and quality that its usage names.", "full")
def image_variants(target: Target) -> None:
    rates = _rates_with(target, "image", "variants")
    answers = [target.ask("image", **when) for when, _ in rates.variants[:MOST_VARIANTS]]
    _expect_charged_by_other_rates(target, rates, answers, "image of a variant with other rates")
