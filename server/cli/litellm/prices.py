"""LiteLLM's prices for one token, as exact rates for a million."""

import re
from decimal import Decimal
from typing import Any

from ....gateway.billing.money import RateCard
from ....gateway.rates import MILLION, RATES, SETTABLE_RATES, TASK_RATES
from .source import Settings

# A rate's service tier, the prompt's length above which it applies, and its name.
Prices = dict[tuple[str | None, int | None, str], Decimal]

_SMALLEST = Decimal("0.000001")
_RATES = {  # each with how many of LiteLLM's units it pays for
    "input_cost_per_token": ("input", MILLION),
    "output_cost_per_token": ("output", MILLION),
    "cache_read_input_token_cost": ("cached_input", MILLION),
    "cache_creation_input_token_cost": ("cache_write", MILLION),
    "cache_creation_input_token_cost_above_1hr": ("cache_write_1h", MILLION),
    "input_cost_per_audio_token": ("audio_input", MILLION),
    "output_cost_per_audio_token": ("audio_output", MILLION),
    "cache_read_input_audio_token_cost": ("cached_audio_input", MILLION),
    "input_cost_per_image_token": ("image_input", MILLION),
    "output_cost_per_image_token": ("image_output", MILLION),
    "input_cost_per_character": ("per_million_characters", MILLION),
    "input_cost_per_second": ("per_audio_minute", 60),
    "input_cost_per_query": ("per_search", 1),
    "input_cost_per_image": ("per_image", 1),
    "output_cost_per_image": ("per_image", 1),
}
_KEY = re.compile(r"(.+?)(?:_above_(\d+)k_tokens)?(?:_(priority|flex))?")


def take_prices(settings: Settings, task: str, notes: list[str]) -> Prices:
    """Those that the task can be charged by."""
    prices: Prices = {}
    for key in list(settings.values):
        parts = _KEY.fullmatch(key)
        if not parts or parts[1] not in _RATES:
            continue
        (rate, units), thousands, tier = _RATES[parts[1]], parts[2], parts[3]
        if rate not in TASK_RATES[task].usable or ((thousands or tier) and task != "chat"):
            continue
        exact = (settings.number(key) or Decimal(0)) * units
        amount = max(exact.quantize(_SMALLEST), _SMALLEST) if exact else Decimal(0)
        if amount != exact:
            notes.append(
                f"{settings.where}.{key}: rounded to {_plain(amount)}, since a rate has six decimals"
            )
        prices[tier, int(thousands) * 1000 if thousands else None, rate] = amount
    return prices


def prices_of(card: RateCard) -> Prices:
    tiers: list[tuple[str | None, RateCard]] = [(None, card), *card.tiers.items()]
    return {
        (tier, above, rate): Decimal(amount)
        for tier, of_tier in tiers
        for above, step in [(None, of_tier), *of_tier.above]
        for rate, amount in step.published.items()
        if rate in SETTABLE_RATES
    }


def missing_rates(prices: Prices, task: str) -> list[str]:
    """The fewest that would make the price complete."""
    choices = (
        [name for name in names if (None, None, name) not in prices] for names in TASK_RATES[task].needed
    )
    return min(choices, key=len)


def dearest(of_routes: list[Prices]) -> Prices:
    return {key: max(_rate(each, *key) for each in of_routes) for one in of_routes for key in one}


def _rate(prices: Prices, tier: str | None, above: int | None, rate: str) -> Decimal:
    """What is charged, also where the rate is not written out."""
    places = ((tier, above), (tier, None), (None, above), (None, None))
    keys = ((*place, name) for name in (rate, *RATES[rate].falls_back_to) for place in places)
    return next((prices[key] for key in keys if key in prices), Decimal(0))


def as_table(prices: Prices) -> dict[str, Any]:
    price: dict[str, Any] = {}
    for (tier, above, rate), amount in sorted(prices.items(), key=lambda item: item[0][1] or 0):
        table = price.setdefault("tiers", {}).setdefault(tier, {}) if tier else price
        if above:
            steps = table.setdefault("above", [])
            if not steps or steps[-1]["tokens"] != above:
                steps.append({"tokens": above})
            table = steps[-1]
        table[rate] = _plain(amount)
    return price


def _plain(amount: Decimal) -> str:
    return f"{amount.normalize():f}"
