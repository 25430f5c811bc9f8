"""The alerts that a settlement raises. They are noted in its transaction, so none is lost or repeated.

A charge that crosses no line costs a few comparisons, and touches no row.
"""

from .. import clock
from ..config.alerts import AlertType
from ..errors import OutOfCredit
from ..store import alerts
from ..store.alerts import Alert
from ..store.rows import Budget, Entry, Key, Team
from ..store.transaction import Transaction
from .budgets import Funds
from .dates import moment
from .money import dollars
from .standing import is_trial

_HOUR = 3600


def note_crossings(tx: Transaction, funds: Funds, entry: Entry, now: float) -> None:
    """`funds` have been charged the entry's cost."""
    key, team, cost = funds.key, funds.key.team, entry.cost
    if is_trial(team):
        return
    # A sliver that pays for no request is an end too. A request that is merely too large shows nothing.
    was_refused = entry.error_code == OutOfCredit.code
    refuser = funds.scarcest if was_refused else None
    for budget in funds.budgets:
        if budget.budget is None or 5 * (used := budget.budget_used) < 4 * budget.budget:
            continue
        if 5 * (used - cost) < 4 * budget.budget:
            _note_budget(tx, "budget.threshold", key, budget, now)
        if used - cost < budget.budget <= used or budget is refuser:
            _note_budget(tx, "budget.exhausted", key, budget, now)
    # A debt was told of when it arose.
    low = (team.credit - team.spent_at_credit) // 5
    if 0 <= team.balance <= low and (team.balance + cost > low or (was_refused and refuser is None)):
        note_balance(tx, team, now)
    if entry.write_off:
        _note_write_off(tx, team, entry, now)


def _note_budget(tx: Transaction, what: AlertType, key: Key, budget: Budget, now: float) -> None:
    is_end_users = budget.kind == "user"
    data = {
        "kind": "end_user" if is_end_users else budget.kind,
        "team": key.team.name,
        "key_id": key.id,
        "key_name": key.name,
        "end_user": (budget.subject.split(":", 2)[2] or None) if is_end_users else None,
        "budget": dollars(budget.budget or 0),
        "used": dollars(budget.budget_used),
        "period": budget.period,
        "renews_at": moment(budget.renews_at) if budget.renews_at else None,
    }
    # A raise, a renewal or a refund changes these, and so lets the same line be crossed again.
    crossing = f"{budget.budget} {budget.uncounted} {int(budget.renews_at or 0)}"
    alerts.note(tx, Alert(what, now, data, key.team.id, key.owner_id), budget.subject, crossing)


def note_balance(tx: Transaction, team: Team, now: float) -> None:
    data = {
        "team": team.name,
        "balance": dollars(team.balance),
        "balance_after_credit": dollars(team.credit - team.spent_at_credit),
        "renews_at": moment(team.renews_at) if team.period and team.renews_at else None,
    }
    crossing = f"{team.credit} {team.spent_at_credit}"
    alerts.note(tx, Alert("balance.low", now, data, team.id), str(team.id), crossing)


def _note_write_off(tx: Transaction, team: Team, entry: Entry, now: float) -> None:
    """A team's first in each hour. One row for all teams would have their commits wait for each other."""
    data = {
        "team": team.name,
        "inference_id": entry.inference_id,
        "model": entry.model,
        "upstream": entry.upstream,
        "outcome": entry.outcome,
        "amount": dollars(entry.write_off),
    }
    alerts.note(tx, Alert("request.written_off", now, data), str(team.id), str(int(now // _HOUR)))


def note_unpriced(
    tx: Transaction, inference_id: str, model: str, upstream: str, tool: str, calls: int
) -> None:
    """A provider has reported calls of a tool that the model has no rate for. Told once a day."""
    now = clock.now()
    data = {"inference_id": inference_id, "model": model, "upstream": upstream, "tool": tool, "calls": calls}
    alerts.note(tx, Alert("usage.unpriced", now, data), f"{model} {tool}", str(int(now // (24 * _HOUR))))
