"""The limits and budgets that bind whoever is signed in."""

from typing import NamedTuple

from ..gateway import clock
from ..gateway.billing import budgets
from ..gateway.store.rows import Budget, Key
from ..gateway.store.transaction import Transaction


class Limits(NamedTuple):
    """Tokens and requests a minute."""

    tpm: int | None
    rpm: int | None


def in_force(key: Key) -> Limits:
    """The lower of the key's and its team's."""
    pairs = (key.tpm, key.team.tpm), (key.rpm, key.team.rpm)
    return Limits(*(min(filter(None, pair), default=None) for pair in pairs))


def read_budgets(tx: Transaction, key: Key | None, person_id: int | None) -> list[Budget]:
    """A key's own and its owner's, or else a person's. End users have one each, so theirs are left out."""
    if key is None:
        own = budgets.of_person(tx, person_id) if person_id else None
        return [own] if own else []
    funds = budgets.funds_of(tx, key, budgets.subjects_of(key, None), clock.now())
    return [each for each in funds.budgets if each.budget is not None and each.kind != "user"]
