"""Recomputes every charge and balance from the log."""

from collections import Counter
from collections.abc import Iterator

from ..store import management, payments
from ..store.transaction import Transaction
from .money import RateCard, dollars


def carried_total(key_id: int) -> str:
    """The name of what a key spent in log rows that have since been pruned."""
    return f"carried:{key_id}"


def differences(tx: Transaction) -> Iterator[str]:
    credit, team_spent, key_spent, team_held = (Counter[int]() for _ in range(4))
    held = Counter[str]()  # by subject
    for team_id, amount in tx.top_ups():
        credit[team_id] += amount
    for hold in tx.holds():
        team_held[hold.team_id] += hold.amount
        held.update(hold.parts)

    keys = tx.all_keys()
    for key in keys:
        key_spent[key.id] = tx.total(carried_total(key.id))
        team_spent[key.team.id] += key_spent[key.id]

    refunded, charged = Counter[str](), Counter[tuple[str, int]]()
    for refund in management.refunds(tx):
        refunded[refund.inference_id or ""] += refund.amount

    card = RateCard({})
    for entry in tx.entries():
        team_spent[entry.team_id] += entry.cost
        key_spent[entry.key_id] += entry.cost
        if (request := entry.inference_id.partition(".")[0]) in refunded:
            charged[request, entry.key_id] += entry.cost
        if (entry.rates or {}) != card.published:
            card = RateCard(entry.rates or {})
        subject = f"request {entry.inference_id}"
        yield from _compare(
            subject, "cost and write-off", entry.cost + entry.write_off, card.cost(entry.usage or {})
        )

    for (request, key_id), cost in charged.items():
        # A request's steps are logged before it, so pruning may have taken only those.
        if refunded[request] > cost and not tx.total(carried_total(key_id)):
            yield f"request {request}: ${dollars(refunded[request])} is refunded, of ${dollars(cost)} charged"

    credited, taken_back = Counter[int | None](), Counter[int]()
    for team_id, payment_id, amount in payments.credit_changes(tx):
        credited[payment_id] += amount
        taken_back[team_id] += max(0, -amount)
    for payment in payments.every(tx):
        kept = payment.paid - payment.refunded - payment.disputed
        yield from _compare(f"payment {payment.checkout_id}", "its credit", kept, credited[payment.id])

    for team in tx.teams():
        subject = f"team {team.name}"
        yield from _compare(subject, "credit", team.credit, credit[team.id])
        yield from _compare(subject, "spent", team.spent, team_spent[team.id])
        yield from _compare(subject, "held", team.held, team_held[team.id])
        if team.balance + taken_back[team.id] < team.held:  # nothing else makes a debt
            yield f"{subject}: ${dollars(team.held)} is held, of a balance of ${dollars(team.balance)}"
    for key in keys:
        yield from _compare(f"key {key.id}", "spent", key.spent, key_spent[key.id])
        yield from _compare(f"key {key.id}", "held", key.held, held[key.subject])
    for budget in tx.budgets():
        yield from _compare(f"budget {budget.subject}", "held", budget.held, held[budget.subject])


def _compare(subject: str, figure: str, stored: int, recomputed: int) -> Iterator[str]:
    if stored != recomputed:
        yield f"{subject}: {figure} is stored as ${dollars(stored)}, but comes to ${dollars(recomputed)}"
