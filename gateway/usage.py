"""The tokens that one answer used, in no dialect."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from .rates import OTHER_TOOL, RATES, REPORTED_COST, TOOL_RATES


@dataclass(slots=True, frozen=True)
class Usage:
    """The three kinds of input do not overlap. `output` includes `reasoning`."""

    input: int = 0
    cached_input: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    unbilled: int = 0  # input that fills the window, but that the provider does not charge for
    # Tokens that may have a rate of their own, by its name. Each is part of the total that it falls back to.
    shares: dict[str, int] | None = None
    calls: dict[str, int] | None = None  # of tools that cost more than their tokens, by their kind
    service_tier: str | None = None  # the one charged for; None if it is the standard one, and none was named
    cost: Decimal | None = None  # dollars, as the upstream reports them; never for a caller
    billed_cost: int | None = None  # the same in picodollars, if it is charged in place of the tokens

    @property
    def prompt(self) -> int:
        return self.input + self.cached_input + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def quantities(self) -> dict[str, int]:
        """By the names of their rates, so that no token counts twice."""
        quantities = {
            "input": self.input,
            "cached_input": self.cached_input,
            "cache_write": self.cache_write,
            "output": self.output,
        }
        if self.shares:
            for name, tokens in self.shares.items():
                quantities[RATES[name].falls_back_to[0]] -= tokens
            quantities |= self.shares
        for kind, calls in self.calls.items() if self.calls else ():
            rate = TOOL_RATES.get(kind, OTHER_TOOL)
            quantities[rate] = quantities.get(rate, 0) + calls
        if self.billed_cost is not None:
            quantities[REPORTED_COST] = self.billed_cost
        return quantities

    def __add__(self, other: "Usage") -> "Usage":
        costs = [each.billed_cost for each in (self, other) if each.total or each.billed_cost is not None]
        return Usage(
            self.input + other.input,
            self.cached_input + other.cached_input,
            self.cache_write + other.cache_write,
            self.output + other.output,
            self.reasoning + other.reasoning,
            self.unbilled + other.unbilled,
            dict(Counter(self.shares) + Counter(other.shares)) or None,
            dict(Counter(self.calls) + Counter(other.calls)) or None,
            billed_cost=sum(filter(None, costs)) if costs and None not in costs else None,
        )
