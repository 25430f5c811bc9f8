"""Money as whole picodollars (10⁻¹² dollars), and what usage costs."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

from ..config.prices import AboveConfig, PriceConfig, Rates
from ..rates import MILLION, PROMPT_RATES, RATES, REPORTED_COST, TOKEN_RATES, total

PICO = 10**12
_TEXT_PROMPT = ("input", "cached_input", "cache_write")


def picodollars(dollars: Decimal | str) -> int:
    if isinstance(dollars, str) and not re.fullmatch(r"\d{1,18}(\.\d{0,12})?|\.\d{1,12}", dollars, re.ASCII):
        raise ValueError(f"{dollars!r} is not an amount of dollars such as 12.50, with at most 12 decimals")
    return int(Fraction(dollars) * PICO)


def dollars(amount: int) -> str:
    """A plain decimal, with no exponent and no trailing zeros."""
    whole, part = divmod(abs(amount), PICO)
    return f"{'-' if amount < 0 else ''}{whole}.{part:012}".rstrip("0").removesuffix(".")


class RateCard:
    """Flat rates, and the cards that take their place: by prompt length, service tier and variant.

    `cost` uses this card's own rates, so choose the card first: `tier` or `variant`, then `for_usage`.
    """

    def __init__(
        self,
        rates: Mapping[str, str],
        name: str | None = None,
        above: Sequence[tuple[int, "RateCard"]] = (),
        tiers: Mapping[str, "RateCard"] | None = None,
        variants: Sequence[tuple[dict[str, str], "RateCard"]] = (),
    ) -> None:
        self.published = dict(rates)  # those that were set; any other falls back to one of them
        self.name = name  # for the log; None for a model's own card
        self.above = above  # by rising prompt length
        self.tiers = tiers or {}
        self.variants = variants  # each with the request's values that select it
        self._all = {
            name: next((rates[each] for each in (name, *kind.falls_back_to) if each in rates), "0")
            for name, kind in RATES.items()
        }
        self.rates = {name: self._all[name] for name in (*_TEXT_PROMPT, "output", *rates)}
        self._picodollars = {name: picodollars(rate) for name, rate in self._all.items()}
        self._dearest_text = (
            max(self._picodollars[name] for name in _TEXT_PROMPT),
            self._picodollars["output"],
        )
        self.discounts_cached_input = self._picodollars["cached_input"] < self._picodollars["input"]
        self.prices_caching = len({self._picodollars[name] for name in _TEXT_PROMPT}) > 1
        self.is_free = not any(rate for name, rate in self._picodollars.items() if name != REPORTED_COST)
        self._discounted: dict[Decimal, RateCard] = {}

    @classmethod
    def of(cls, price: PriceConfig) -> "RateCard":
        def card(name: str | None, *layers: tuple[Rates, list[AboveConfig]]) -> "RateCard":
            """Each rate is taken from the last layer that sets it."""

            def at(tokens: int) -> dict[str, str]:
                rates: dict[str, Decimal] = {}
                for table, steps in layers:
                    reached = sorted((s for s in steps if s.tokens <= tokens), key=lambda step: step.tokens)
                    for each in (table, *reached):
                        rates |= each.rates
                return {name: dollars(picodollars(rates[name])) for name in RATES if name in rates}

            return cls.stepped(name, at, {step.tokens for _, steps in layers for step in steps})

        base = price, price.above
        own = card(None, base)
        own.tiers = {name: card(name, base, (tier, tier.above)) for name, tier in price.tiers.items()}
        own.variants = [(v.when, card(" ".join(v.when.values()), base, (v, []))) for v in price.variants]
        return own

    @classmethod
    def stepped(
        cls, name: str | None, at: Callable[[int], dict[str, str]], starts: Iterable[int]
    ) -> "RateCard":
        """`at` gives the rates for a prompt that is longer than so many tokens."""
        above = [
            (start, cls(at(start), f"{name}, above {start}" if name else f"above {start}"))
            for start in sorted(starts)
            if at(start) != at(start - 1)
        ]
        return cls(at(0), name, above)

    @cached_property
    def beyond_text(self) -> frozenset[str]:
        """The token rates other than those of text that it sets, in any tier."""
        inner = (*(card for _, card in self.above), *self.tiers.values())
        own = (self.published.keys() & TOKEN_RATES) - {*_TEXT_PROMPT, "output"}
        return frozenset(own).union(*(card.beyond_text for card in inner))

    def others(self) -> list["RateCard"]:
        """Every card that can take its place."""
        inner = (*(card for _, card in (*self.above, *self.variants)), *self.tiers.values())
        return [each for card in inner for each in (card, *card.others())]

    def rate(self, name: str) -> int:
        return self._picodollars[name]

    def less(self, discount: Decimal) -> "RateCard":
        """Every rate lowered by a fraction of itself, and rounded down."""
        if discount not in self._discounted:
            share = 1 - Fraction(discount)
            self._discounted[discount] = RateCard(
                {name: dollars(int(self._picodollars[name] * share)) for name in self.published},
                self.name,
                [(tokens, card.less(discount)) for tokens, card in self.above],
                {name: card.less(discount) for name, card in self.tiers.items()},
                [(when, card.less(discount)) for when, card in self.variants],
            )
        return self._discounted[discount]

    def tier(self, service_tier: str | None) -> "RateCard":
        """A tier that has no rates of its own takes the standard ones."""
        return self.tiers.get(service_tier, self) if service_tier else self

    def variant(self, **values: str | None) -> "RateCard":
        """The variant with the most conditions that `values` all meet, or else this card."""
        met = [(len(when), card) for when, card in self.variants if when.items() <= values.items()]
        return max(met, key=lambda each: each[0])[1] if met else self

    def for_prompt(self, tokens: int) -> "RateCard":
        return next((card for start, card in reversed(self.above) if tokens > start), self)

    def for_usage(self, usage: dict[str, int]) -> "RateCard":
        if REPORTED_COST in usage:
            return self._at_reported_cost
        return self.for_prompt(total(usage, PROMPT_RATES)) if self.above else self

    @cached_property
    def _at_reported_cost(self) -> "RateCard":
        """Tokens are free on it, since the reported cost covers them."""
        return RateCard({REPORTED_COST: self._all[REPORTED_COST]}, "reported cost")

    def applied(self, usage: dict[str, int]) -> dict[str, str]:
        """For the log: its rates, with one under the name of each quantity."""
        if usage.keys() <= self.rates.keys():
            return self.rates
        return self.rates | {name: self._all[name] for name in usage}

    def cost(self, usage: Mapping[str, int]) -> int:
        cost = 0
        for name, quantity in usage.items():
            cost += quantity * self._picodollars[name] // RATES[name].per
        return cost

    def cost_if_known(self, usage: dict[str, int]) -> int | None:
        """In its long-context tier. None if the usage is in a unit that this card has no rate for."""
        for name, quantity in usage.items():
            if quantity and self.published.keys().isdisjoint((name, *RATES[name].falls_back_to)):
                return None
        return self.for_usage(usage).cost(usage)

    def worst_cost(self, prompt_tokens: int, output_tokens: int, kinds: Iterable[str] = ()) -> int:
        """The most that up to so many tokens can cost, if they are text or any of `kinds`."""
        prompt_rate, output_rate = self._dearest_text
        for name in kinds:
            if name in PROMPT_RATES:
                prompt_rate = max(prompt_rate, self._picodollars[name])
            else:
                output_rate = max(output_rate, self._picodollars[name])
        cost = (prompt_tokens * prompt_rate + output_tokens * output_rate) // MILLION
        for start, card in self.above:
            if prompt_tokens > start:
                cost = max(cost, card.worst_cost(prompt_tokens, output_tokens, kinds))
        return cost
