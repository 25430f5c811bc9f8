"""A model's published rates, and what a usage comes to by them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Decimal
from typing import Any

from .exchange import value_at
from .usage import OUTPUT_RATES, PROMPT_RATES, Usage

MILLION = 10**6
PICODOLLAR = Decimal("1e-12")
# How much of its quantity each rate pays for.
PER = dict.fromkeys((*PROMPT_RATES, *OUTPUT_RATES, "per_million_characters", "training"), MILLION)
PER |= {"per_search": 1, "per_image": 1, "per_audio_minute": 60, "reported_cost": 1}
# As `ModelPricing` in the document has it: a rate that is absent takes the first of these that is not.
_FALLBACKS = {
    **dict.fromkeys(("cached_input", "cache_write", "audio_input", "image_input", "video_input"), ("input",)),
    **dict.fromkeys(("audio_output", "image_output", "video_output"), ("output",)),
    "cache_write_1h": ("cache_write", "input"),
    "cached_audio_input": ("cached_input", "audio_input", "input"),
    "cached_image_input": ("cached_input", "image_input", "input"),
}


@dataclass(frozen=True)
class Rates:
    """One table of rates, and the tables that take its place."""

    listed: dict[str, Decimal]
    above: list[tuple[int, "Rates"]] = field(default_factory=list)  # once the prompt is longer than so many
    tiers: dict[str, "Rates"] = field(default_factory=dict)
    variants: list[tuple[dict[str, str], "Rates"]] = field(default_factory=list)  # by size and quality

    def rate(self, name: str) -> Decimal:
        names = (name, *_FALLBACKS.get(name, ()))
        return next((self.listed[each] for each in names if each in self.listed), Decimal(0))

    def cost(self, usage: Usage) -> Decimal:
        if usage.reported_cost is not None:
            return self.table_for(usage).flat_cost({"reported_cost": usage.reported_cost})
        return self.table_for(usage).flat_cost(usage.quantities)

    def table_for(self, usage: Usage) -> "Rates":
        table = self.tiers.get(usage.tier or "", self)
        met = [each for each in self.variants if all(usage.variant.get(k) == v for k, v in each[0].items())]
        if met:
            table = max(met, key=lambda each: len(each[0]))[1]
        return next((rates for tokens, rates in reversed(table.above) if usage.prompt > tokens), table)

    def flat_cost(self, quantities: dict[str, Any]) -> Decimal:
        terms = (self.rate(name) * amount / PER[name] for name, amount in quantities.items())
        return sum((term.quantize(PICODOLLAR, ROUND_DOWN) for term in terms), Decimal(0))

    def tables(self, prompt: int) -> Iterator["Rates"]:
        """Every one that a prompt of up to so many tokens can be charged by."""
        yield self
        longer = (rates for tokens, rates in self.above if prompt > tokens)
        for inner in (*longer, *self.tiers.values(), *(rates for _, rates in self.variants)):
            yield from inner.tables(prompt)

    @property
    def by_tokens(self) -> bool:
        return any(table.rate(name) for table in self.tables(0) for name in (*PROMPT_RATES, *OUTPUT_RATES))


def per_million(rate: Any, tokens: int = MILLION) -> Decimal | None:
    """A rate for so many tokens, without the noise that a float has in its last digits."""
    return Decimal(f"{Decimal(rate) * MILLION / tokens:.13g}") if type(rate) in (int, Decimal) else None


def read_rates(pricing: Any, otherwise: dict[str, Decimal | None] | None = None) -> Rates:
    """From a `pricing` object. What is malformed is left to the checks of the schemas."""
    found = [*(otherwise or {}).items(), *((name, per_million(value_at(pricing, name))) for name in PER)]
    above, tiers, variants = (value_at(pricing, name) for name in ("above", "tiers", "variants"))
    steps = [each for each in _objects(above) if type(each.get("tokens")) is int]
    return Rates(
        {name: rate for name, rate in found if rate is not None},
        [(each["tokens"], read_rates(each)) for each in sorted(steps, key=lambda each: each["tokens"])],
        {name: read_rates(each) for name, each in tiers.items()} if isinstance(tiers, dict) else {},
        [
            ({name: each[name] for name in ("size", "quality") if name in each}, read_rates(each))
            for each in _objects(variants)
        ],
    )


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
