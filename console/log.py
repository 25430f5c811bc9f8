"""Rows of the request log, each with the arithmetic of its charge."""

from dataclasses import dataclass

from ..gateway.accounts import accounts
from ..gateway.billing.money import RateCard, picodollars
from ..gateway.rates import RATES
from ..gateway.reports import explanations
from ..gateway.store import log
from ..gateway.store.log import LogFilter
from ..gateway.store.management import Page
from ..gateway.store.rows import Entry, Key
from ..gateway.store.transaction import Transaction
from . import figures

PAGE_SIZE = 50


@dataclass(slots=True)
class Term:
    """One line of a charge: a quantity, its rate and their product."""

    quantity: int
    of: str
    rate: str | None  # None for an unpriced model
    cost: int


@dataclass(slots=True)
class Row:
    """A logged request, with its key, the terms of its charge and its explanation."""

    entry: Entry
    key: Key
    terms: list[Term]
    reason: str | None
    facts: list[tuple[str, str]]
    refunded: int
    refundable: int  # what is left of its charge and its steps'; 0 for a step, and for a customer


def read_log(
    tx: Transaction, wanted: LogFilter, sought: str, after: str | None, for_operator: bool
) -> Page[Row]:
    """An id that is sought outranks the filter, but for its team and its owner."""
    if sought:
        entries = log.awaited(tx, sought, wanted.team_id) or log.request(tx, sought, wanted.team_id)
        page = Page(log.summed(entries), has_more=False)
    else:
        page = log.page(tx, wanted, PAGE_SIZE, after)
    key, refunds = accounts.key_finder(tx), log.refunds(tx, page.rows)
    rows = [
        Row(
            entry,
            key(entry.key_id),
            _terms(entry),
            explanations.reason(entry, for_operator=for_operator, with_code=False),
            list(explanations.facts(entry, for_operator=for_operator)),
            refunds[entry.inference_id],
            _charge(tx, entry) - refunds[entry.inference_id] if for_operator else 0,
        )
        for entry in page.rows
        if wanted.owner_id in (None, key(entry.key_id).owner_id)
    ]
    return Page(rows, page.has_more)


def _charge(tx: Transaction, entry: Entry) -> int:
    is_step = "." in entry.inference_id
    return 0 if is_step else sum(each.cost for each in log.request(tx, entry.inference_id))


def _terms(entry: Entry) -> list[Term]:
    card = RateCard(entry.rates or {})
    return [
        Term(
            quantity,
            RATES[name].label,
            _rate(card, name) if entry.rates else None,
            card.cost({name: quantity}),
        )
        for name, quantity in (entry.usage or {}).items()
        if quantity
    ]


def _rate(card: RateCard, name: str) -> str:
    per = {1: "each", 60_000: "/ minute", 10**6: "/ 1M", 10**12: "/ $1"}[RATES[name].per]
    return f"{figures.exact_usd(picodollars(card.rates.get(name, '0')))} {per}"
