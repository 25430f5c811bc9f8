"""The SQL of payments: each checkout that was begun, and what has become of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from .management import Page
from .rows import Team
from .transaction import Transaction

State = Literal["open", "expired", "pending", "failed", "paid", "wrong_currency"]
_SELECT = """select p.id, p.team_id, t.name as team, p.checkout_id, p.at, p.author, p.amount, p.state,
    p.intent_id, p.receipt_url, p.paid, p.refunded, p.disputed, p.applied_reading
    from payments p join teams t on t.id = p.team_id"""
_MONEY = ("amount", "paid", "refunded", "disputed")


@dataclass(slots=True)
class Payment:
    """One checkout. Its team has been credited `paid`, less `refunded` and `disputed`."""

    id: int
    team_id: int
    team: str
    checkout_id: str
    at: float
    author: str | None
    amount: int  # that was asked for
    state: State
    intent_id: str | None
    receipt_url: str | None
    paid: int
    refunded: int
    disputed: int
    applied_reading: int  # the number of the reading that these figures come from


def _payment_from(row: Any) -> Payment:
    return Payment(**row._asdict() | {name: int(getattr(row, name)) for name in _MONEY})


def add(tx: Transaction, team: Team, checkout_id: str, amount: int, now: float) -> None:
    statement = "insert into payments (team_id, checkout_id, at, author, amount) values (?, ?, ?, ?, ?)"
    tx.run(statement, team.id, checkout_id, now, tx.author.name, str(amount))


def of_checkout(tx: Transaction, checkout_id: str) -> Payment | None:
    row = tx.one(f"{_SELECT} where p.checkout_id = ?", checkout_id)
    return _payment_from(row) if row else None


def checkout_of_intent(tx: Transaction, intent_id: str) -> str | None:
    row = tx.one("select checkout_id from payments where intent_id = ?", intent_id)
    return row.checkout_id if row else None


def next_reading(tx: Transaction, checkout_id: str) -> int | None:
    """None if the checkout is not this deployment's."""
    statement = (
        "update payments set last_reading = last_reading + 1 where checkout_id = ? returning last_reading"
    )
    row = tx.one(statement, checkout_id)
    return row.last_reading if row else None


def save(tx: Transaction, payment: Payment) -> None:
    tx.run(
        """update payments set state = ?, intent_id = ?, receipt_url = ?, paid = ?, refunded = ?,
        disputed = ?, applied_reading = ? where id = ?""",
        *(payment.state, payment.intent_id, payment.receipt_url, str(payment.paid), str(payment.refunded)),
        *(str(payment.disputed), payment.applied_reading, payment.id),
    )


def page(tx: Transaction, team: Team | None, size: int, after: int | None = None) -> Page[Payment]:
    """Newest first, without the checkouts that nobody completed."""
    only = f"and p.team_id = {team.id:d}" if team else ""
    statement = f"""{_SELECT} where p.id < ? and p.state not in ('open', 'expired') {only}
        order by p.id desc limit ?"""
    rows = tx.run(statement, 2**63 - 1 if after is None else after, size + 1).fetchall()
    return Page([_payment_from(row) for row in rows[:size]], len(rows) > size)


def every(tx: Transaction) -> Iterator[Payment]:
    return map(_payment_from, tx.stream(_SELECT))


def credit_changes(tx: Transaction) -> list[tuple[int, int | None, int]]:
    """The team, payment and amount of each change that a payment or a chargeback made."""
    statement = (
        "select team_id, payment_id, amount from top_ups where payment_id is not null or kind = 'dispute'"
    )
    return [(row.team_id, row.payment_id, int(row.amount)) for row in tx.run(statement)]
