"""A model's `price` in tollway.toml. Its rates' names come from the table in `rates.py`."""

import re
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from ..rates import RATES, SETTABLE_RATES, TASK_RATES, RateKind
from .values import Positive, Rate, Section

STANDARD = "standard"  # the service tier that needs no entry in `tiers`
STANDARD_TIERS = (STANDARD, "auto", "default", "standard_only", "on_demand", "provisioned_throughput")
Quality = Literal["low", "medium", "high", "xhigh", "max", "auto", "standard", "hd"]


def _field(kind: RateKind) -> Any:
    default = ", or else ".join(f"`{name}`" for name in kind.falls_back_to)
    meaning = f"dollars per {kind.unit}" + (f"; by default as {default}" if default else "")
    return Rate | None, Field(None, description=meaning)


if TYPE_CHECKING:
    _RateFields = Section
else:
    _RateFields = create_model(
        "_RateFields", __base__=Section, **{name: _field(RATES[name]) for name in SETTABLE_RATES}
    )


class Rates(_RateFields):
    """A table that may set any rate."""

    @property
    def rates(self) -> dict[str, Decimal]:
        return {name: rate for name in SETTABLE_RATES if (rate := getattr(self, name)) is not None}


class AboveConfig(Rates):
    """Long-context rates. Those that it leaves out stay as they are."""

    tokens: Positive  # the whole request takes these rates once its prompt is longer than this


class TierConfig(Rates):
    """A service tier's rates. Those that it leaves out are the standard ones."""

    above: list[AboveConfig] = []  # its own long-context rates


class VariantConfig(Rates):
    """The rates for images of one size, one quality or both."""

    # such as `1024x1024`; by default any
    size: Annotated[str, Field(pattern=r"^([1-9][0-9]*x[1-9][0-9]*|auto)$")] | None = None
    quality: Quality | None = None  # by default any

    @property
    def when(self) -> dict[str, str]:
        return {name: value for name, value in (("quality", self.quality), ("size", self.size)) if value}


class PriceConfig(Rates):
    """A model's `price`: what callers pay."""

    above: list[AboveConfig] = []  # chat: rates for long prompts
    # chat: rates by service tier, such as `priority`, `flex` or `fast`
    tiers: dict[str, TierConfig] = {}
    variants: list[VariantConfig] = []  # image: rates by size and quality

    def check(self, task: str) -> None:
        """Raises ValueError if a rate is missing, or could never apply."""
        for key, owner in (("above", "chat"), ("tiers", "chat"), ("variants", "image")):
            if getattr(self, key) and task != owner:
                raise ValueError(f"price.{key} does not apply to task {task!r}; remove it")
        allowed = TASK_RATES[task]
        for key, table in self.tables().items():
            if unused := table.rates.keys() - allowed.usable:
                usable = ", ".join(sorted(allowed.usable))
                raise ValueError(f"{key}.{min(unused)} does not apply to task {task!r}; use {usable}")
            if table is not self and not table.rates:
                raise ValueError(f"{key} sets no rate; add one")
            steps = table.above if isinstance(table, (PriceConfig, TierConfig)) else []
            if len({step.tokens for step in steps}) < len(steps):
                raise ValueError(f"{key}.above has the same tokens twice; remove one")
        for name in self.tiers:
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
                raise ValueError(f"price.tiers: {name!r} is no tier's name; write one such as 'priority'")
        # With variants the price itself may lack rates: a size or quality that none matches is then refused.
        complete = {f"price.variants.{at}": self.rates | each.rates for at, each in enumerate(self.variants)}
        for key, rates in (complete or {"price": self.rates}).items():
            if not allowed.are_met_by(rates):
                missing = (
                    " and ".join(name for name in names if name not in rates) for names in allowed.needed
                )
                raise ValueError(f'{key} needs {", or ".join(missing)}; write "0" for free')
        if standard := self.tiers.keys() & STANDARD_TIERS:
            raise ValueError(f"price.tiers.{min(standard)} is the standard tier; put its rates in price")
        conditions = [tuple(variant.when.items()) for variant in self.variants]
        if not all(conditions) or len(set(conditions)) < len(conditions):
            raise ValueError("each of price.variants needs a size, a quality or both, unlike any other's")

    def tables(self) -> dict[str, Rates]:
        """Itself and every table of rates within it, by its key."""
        tiers: dict[str, PriceConfig | TierConfig] = {"price": self}
        tiers |= {f"price.tiers.{name}": tier for name, tier in self.tiers.items()}
        steps = {f"{key}.above.{at}": step for key in tiers for at, step in enumerate(tiers[key].above)}
        return {**tiers, **steps, **{f"price.variants.{at}": each for at, each in enumerate(self.variants)}}
