"""What every protocol answers from: the models, the cost of a request, and the trial offer."""

from collections.abc import Mapping
from typing import Any, cast

from ..gateway.accounts import trials
from ..gateway.billing.money import RateCard, dollars
from ..gateway.config.prices import STANDARD_TIERS
from ..gateway.deployment import Deployment
from ..gateway.errors import BadRequest, StoreUnavailable, Unavailable
from ..gateway.models.catalog import Model
from ..gateway.rates import RATES, SETTABLE_RATES, TASK_RATES
from ..generated.models import CostEstimate, CostQuestion, Offer, Offers, OffersQuestion, TrialAnswer

_BATCH_TASKS = ("chat", "embedding", "moderation")
_RATE_OF = {RATES[name].field: name for name in SETTABLE_RATES}


def offer(model: Model) -> Offer:
    config, window, card = model.config, model.preferred.window, model.rates
    offered: Offer = {
        "id": model.id,
        "name": config.name or model.id,
        "task": config.task,
        "best_for": config.best_for,
        "serving": model.serving,
        "supports": None if model.supports is None else sorted(model.supports),
        "context_window": window.size,
        "max_output_tokens": window.output_limit,
        "rates": _published(model, card),
    }
    if card and (others := card.others()):
        offered["tiers"] = {str(each.name): _published(model, each) or {} for each in others}
    return offered


async def list_models(deployment: Deployment, question: OffersQuestion) -> Offers:
    task = question.get("task")
    return {
        "base_url": f"{deployment.public_url}/v1",
        "batch_discount": f"{deployment.config.batches.discount:f}",
        "models": [offer(each) for each in deployment.models.configured(None, task)],
    }


async def estimate_cost(deployment: Deployment, question: CostQuestion) -> CostEstimate:
    model = await deployment.models.find(None, question["model"])
    card = model.rates
    if question.get("batch"):
        if model.config.task not in _BATCH_TASKS or question.get("training_tokens"):
            raise BadRequest(f"batch: a batch holds only requests for {', '.join(_BATCH_TASKS)}")
        card = card and card.less(deployment.config.batches.discount)
    # A2A carries every number as a float.
    given = {
        field: int(amount) for field in _RATE_OF if (amount := cast(Mapping[str, Any], question).get(field))
    }
    usage = {_RATE_OF[field]: amount for field, amount in given.items()}
    card = _chosen(model, card, question, usage)
    rates = _published(model, card)
    if card and rates is not None:
        usable = [
            field
            for field, name in _RATE_OF.items()
            if name in rates
            or (name in TASK_RATES[model.config.task].usable and rates.keys() & RATES[name].falls_back_to)
        ]
        for field in given:
            if field not in usable:
                raise BadRequest(f"{field}: model {model.id!r} has no such rate; give {', '.join(usable)}")
        rates |= {name: dollars(card.rate(name)) for name in usage}
    cost = dollars(card.cost(usage) if card else 0)
    estimate: CostEstimate = {
        "model": model.id,
        "currency": "USD",
        "cost": cost,
        "usage": usage,
        "rates": rates,
    }
    if card and card.name:
        estimate["tier"] = card.name
    return estimate


def _chosen(
    model: Model, card: RateCard | None, question: CostQuestion, usage: dict[str, int]
) -> RateCard | None:
    tier = question.get("service_tier")
    if tier and tier not in STANDARD_TIERS and not (card and tier in card.tiers):
        raise BadRequest(f"service_tier: model {model.id!r} has no price for {tier!r}")
    if card is None:
        return None
    chosen = card.variant(size=question.get("size"), quality=question.get("quality"))
    if card.variants and not TASK_RATES[model.config.task].are_met_by(chosen.published):
        priced = ", ".join(each.name or "" for _, each in card.variants)
        raise BadRequest(f"size and quality: model {model.id!r} has prices only for {priced}")
    return chosen.tier(tier).for_usage(usage)


async def describe_trial(deployment: Deployment, _question: object = None) -> TrialAnswer:
    try:
        terms = await deployment.store.read(trials.offer, deployment.config.trial, deployment.public_url)
    except StoreUnavailable:
        raise
    except Unavailable as closed:
        return {"available": False, "reason": closed.message}
    return {"available": True, "offer": terms}


def _published(model: Model, card: RateCard | None) -> dict[str, str] | None:
    """A card has token rates for every task, at zero where they cannot apply."""
    if card is None:
        return None
    implied = ("cached_input", "cache_write") if model.config.task == "chat" else ()
    return {name: card.rates[name] for name in RATES if name in (*card.published, *implied)}
