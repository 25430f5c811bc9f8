"""Budgets: the most that a key, a person over all their keys, or one end user of a key may spend."""

from collections.abc import Iterable
from typing import NamedTuple

from .. import clock
from ..errors import BadRequest
from ..store import controls
from ..store.rows import Budget, Entry, Key, Period
from ..store.transaction import Transaction
from .dates import moment, period_around
from .money import dollars
from .till import Till

_WHOSE = {"key": "the key's", "person": "the key owner's", "user": "the end user's"}


class Funds(NamedTuple):
    """What one request draws on: its team's credit, and its budgets, the key's own first."""

    key: Key
    budgets: list[Budget]

    @property
    def scarcest(self) -> Budget | None:
        """The budget that has the least left, if that is less than the team has."""
        least, found = self.key.team.balance, None
        for budget in self.budgets:
            if budget.budget is not None and budget.left < least:
                least, found = budget.left, budget
        return found

    @property
    def left(self) -> int:
        return budget.left if (budget := self.scarcest) else self.key.team.balance

    @property
    def free(self) -> int:
        """Of what is left, what no request holds."""
        team = self.key.team
        limited = (each.left - each.held for each in self.budgets if each.budget is not None)
        return max(0, min([team.balance - team.held, *limited]))

    def shortage(self, consequence: str, till: Till) -> str:
        """Says which of them has run out, when it renews, and where credit is added."""
        team, budget = self.key.team, self.scarcest
        if team.balance < 0:
            debt = f"the team owes ${dollars(-team.balance)}, since a payment was taken back"
            return f"{debt}, and is stopped until that is paid{till.advice(self.key)}"
        source = f"{_WHOSE[budget.kind]} budget" if budget else "the team's credit"
        renews_at = budget.renews_at if budget else team.period and team.renews_at
        until = f" until it renews at {moment(renews_at)}" if renews_at else ""
        advice = "" if budget else till.advice(self.key)
        return f"{source} has ${dollars(self.left)} left{until}, and {consequence}{advice}"

    def save(self, tx: Transaction) -> None:
        tx.save_spending(self.key)
        for budget in self.budgets[1:]:
            tx.save_budget(budget)


def subjects_of(key: Key, end_user: str | None) -> tuple[str, ...]:
    """The budgets that bind a request, beside its key's. Requests that name no end user share one."""
    subjects = () if key.owner_id is None else (_person(key.owner_id),)
    return subjects if key.user_budget is None else (*subjects, f"user:{key.id}:{end_user or ''}")


def funds_of(tx: Transaction, key: Key, subjects: Iterable[str], now: float) -> Funds:
    """An end user's budget takes its terms from the key."""
    budgets: list[Budget] = [key]
    for subject in subjects:
        if subject != key.subject:
            budgets.append(budget := _current(tx, subject, now))
            if budget.kind == "user":
                set_terms(budget, key.user_budget, key.user_period, now)
    return Funds(key, budgets)


def set_terms(budget: Budget, amount: int | None, period: Period | None, now: float) -> None:
    period = None if amount is None else period
    if period != budget.period:
        budget.renews_at = period_around(period, now)[1] if period else None
        if budget.period is None:
            budget.uncounted = budget.spent  # its first period begins now
    budget.budget, budget.period = amount, period


def renew(budget: Budget, now: float) -> None:
    budget.uncounted = budget.spent
    budget.renews_at = period_around(budget.period, now)[1] if budget.period else None


def restore(tx: Transaction, entry: Entry, refund: int) -> None:
    """A charge of an earlier period no longer counts, so there is nothing to restore."""
    key = tx.key(entry.key_id)
    funds = funds_of(tx, key, subjects_of(key, entry.end_user), clock.now())
    for each in funds.budgets:
        if (
            not (each.period and each.renews_at)
            or entry.at >= period_around(each.period, each.renews_at - 1)[0]
        ):
            each.uncounted = min(each.spent, each.uncounted + refund)
    controls.save_key(tx, key)
    funds.save(tx)


def of_person(tx: Transaction, user_id: int) -> Budget | None:
    budget = _current(tx, _person(user_id), clock.now())
    return None if budget.budget is None else budget


def set_for_person(tx: Transaction, user_id: int, amount: int | None, period: Period | None) -> None:
    if amount is None and period is not None:
        raise BadRequest("a period needs a budget to renew", param="period")
    budget = _current(tx, _person(user_id), now := clock.now())
    set_terms(budget, amount, period, now)
    tx.save_budget(budget)


def _person(user_id: int) -> str:
    return f"person:{user_id}"


def _current(tx: Transaction, subject: str, now: float) -> Budget:
    """It renews when it is read, since a key may have millions of end users."""
    budget = tx.budget(subject)
    if budget.renews_at is not None and budget.renews_at <= now:
        renew(budget, now)
    return budget
