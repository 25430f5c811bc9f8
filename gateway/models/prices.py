"""What a model costs now: its own price, or else its hosted routes' list prices and a markup."""

import logging
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

from .. import clock
from ..billing.money import RateCard, dollars
from ..config import Config, ModelConfig
from ..errors import SetupError
from ..rates import MILLION, RATES, REPORTED_COST, TASK_RATES, TOKEN_RATES
from .price_list import Listing, find_listing, provider_id

SUSPECT_RATE = Decimal("0.001")  # dollars for a million tokens; no provider is this cheap

log = logging.getLogger(__name__)


class Schedule:
    """A rate card that changes with the date or the time of day."""

    def __init__(self, listings: Sequence[Listing], combine: Callable[[list[RateCard]], RateCard]) -> None:
        self._listings, self._combine = listings, combine
        self._since, self._until = math.inf, -math.inf
        self._card: RateCard | None = None
        self.current()

    def current(self) -> RateCard | None:
        now = clock.now()
        if not self._since <= now < self._until:
            cards = [card for listing in self._listings if (card := listing.card_at(now))]
            if len(cards) == len(self._listings):  # or else the last price stays, since none would be free
                self._card = self._combine(cards)
            self._since, self._until = now, min(listing.next_change(now) for listing in self._listings)
        return self._card


def cost_schedule(listing: Listing | None) -> Schedule | None:
    """What a route's provider charges, unrounded."""
    return Schedule([listing], lambda cards: cards[0]) if listing else None


def list_schedule(model_id: str, config: Config) -> Schedule | None:
    """For a model with no `price`; None if no route is hosted. Raises if it cannot be priced."""
    model, key = config.models[model_id], f"models.{model_id}"
    listings = []
    for route in () if model.price else model.routes:
        upstream, name = config.upstreams[route.upstream], route.model or model_id
        if (provider := provider_id(upstream)) is None:
            continue
        listing = find_listing(upstream, name, model.task)
        if listing is None or listing.card_at(clock.now()) is None:
            raise SetupError(
                f"{key}: the price list has no {model.task} price for {name!r} at {provider}, and a hosted "
                f"model is never free; add {_example(model)}, or check the route's model"
            )
        listings.append(listing)
    if listings and model.fine_tuning:
        raise SetupError(f"{key}: the price list has no price for training; add {_example(model)}")
    if model.markup is not None and not listings:
        fix = "remove one of the two" if model.price else f"no route is hosted, so write {_example(model)}"
        raise SetupError(f"{key}.markup: it applies to a list price, not to `price`; {fix}")
    return Schedule(listings, lambda cards: _dearest(cards, model.markup or Decimal(0))) if listings else None


def _example(model: ModelConfig) -> str:
    names = (*TASK_RATES[model.task].needed[0], *(("training",) if model.fine_tuning else ()))
    return "price = { " + ", ".join(f'{name} = "..."' for name in names) + " }"


def _dearest(
    cards: list[RateCard], markup: Decimal, name: str | None = None, per_reported: int = 0
) -> RateCard:
    """Callers cannot choose a route, so each rate is the highest of them, rounded up to six decimals."""
    # A route that reports its cost may serve a tier that only another route lists.
    per_reported = max(per_reported, *(card.rate(REPORTED_COST) for card in cards))

    def at(tokens: int) -> dict[str, str]:
        flat = [card.for_prompt(tokens + 1) for card in cards]
        highest = {
            rate: max(card.rate(rate) for card in flat)
            for rate in RATES
            if any(rate in card.published for card in flat)
        }
        if per_reported:
            highest[REPORTED_COST] = per_reported
        scale = (1 + Fraction(markup)) / MILLION
        return {rate: dollars(math.ceil(amount * scale) * MILLION) for rate, amount in highest.items()}

    dearest = RateCard.stepped(name, at, {start for card in cards for start, _ in card.above})
    dearest.tiers = {
        tier: _dearest([card.tiers[tier] for card in cards if tier in card.tiers], markup, tier, per_reported)
        for tier in dict.fromkeys(tier for card in cards for tier in card.tiers)
    }
    return dearest


def warn_of_prices(config: Config) -> None:
    """Names the models that are unpriced, and the rates that are likely mistakes."""
    unpriced = [
        name for name, model in config.models.items() if not (model.price or list_schedule(name, config))
    ]
    if unpriced:
        log.warning("unpriced, so any key may use them without limit: %s; add a price", ", ".join(unpriced))
    for name, model in config.models.items():
        for key, table in model.price.tables().items() if model.price else ():
            for rate, amount in table.rates.items():
                if rate in TOKEN_RATES and 0 < amount < SUSPECT_RATE:
                    message = 'models.%s.%s.%s looks like a price per token; for a million, write "%s"'
                    log.warning(message, name, key, rate, f"{(amount * MILLION).normalize():f}")
