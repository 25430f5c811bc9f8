"""Payments, and the credit that follows from them.

A team's credit follows what the processor says of a payment now, and not the event that had us ask.
So events may repeat, and come in any order.
"""

from dataclasses import dataclass

from .. import clock
from ..billing.money import PICO, dollars, picodollars
from ..billing.rate_limits import Policy, require_quota
from ..config.shop import StripeConfig
from ..errors import BadRequest
from ..store import payments
from ..store.payments import State
from ..store.rows import Team
from ..store.transaction import Transaction
from . import credit, terms
from .accounts import OPERATORS, find_live_team

CENT = PICO // 100
CHECKOUTS = Policy("checkouts", 20, 3600)  # for each team, since thieves try stolen cards out on shops


@dataclass(frozen=True, slots=True)
class Reading:
    """What the processor says of a checkout at one time."""

    state: State
    intent_id: str | None = None
    receipt_url: str | None = None
    paid: int = 0
    refunded: int = 0
    disputed: int = 0


def read_amount(text: str, config: StripeConfig) -> int:
    amount, least, most = terms.amount(text), picodollars(config.minimum), picodollars(config.maximum)
    if amount % CENT or not least <= amount <= most:
        message = f"a payment is from ${dollars(least)} to ${dollars(most)}, in whole cents"
        raise BadRequest(message, param="amount")
    return amount


def admit_checkout(tx: Transaction, name: str) -> Team:
    team = find_live_team(tx, name)
    if team.name == OPERATORS:
        raise BadRequest("that team only holds operators' keys, which spend nothing")
    if team.suspended_at:
        raise BadRequest("the team is suspended, so it could not use the credit", code="team_suspended")
    require_quota(tx, CHECKOUTS, str(team.id), clock.now())
    return team


def apply(tx: Transaction, checkout_id: str, number: int, reading: Reading) -> None:
    """Books the difference. `number` was drawn before the reading, so that a slow one undoes nothing."""
    payment = payments.of_checkout(tx, checkout_id)
    if payment is None or number <= payment.applied_reading:
        return
    # A payment can be both refunded and disputed, but gives back no more credit than it bought.
    refunded = min(reading.refunded, reading.paid)
    disputed = min(reading.disputed, reading.paid - refunded)
    changes = {
        "payment": reading.paid - payment.paid,
        "payment_refund": payment.refunded - refunded,
        "dispute": payment.disputed - disputed,
    }
    team = tx.team(payment.team_id)  # even a deleted one: its books must show the money
    # What is given comes before what is taken, so that no debt appears in between.
    for kind, amount in sorted(changes.items(), key=lambda change: -change[1]):
        if amount:
            details = {"author": "Stripe", "note": reading.intent_id, "payment_id": payment.id}
            credit.change(tx, team, amount, kind, **details)
    payment.state, payment.intent_id = reading.state, reading.intent_id
    payment.receipt_url, payment.applied_reading = reading.receipt_url, number
    payment.paid, payment.refunded, payment.disputed = reading.paid, refunded, disputed
    payments.save(tx, payment)
