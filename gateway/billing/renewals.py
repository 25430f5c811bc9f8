"""Allowances and budgets that renew. The next renewal's time is saved with each, so each happens once."""

from ..store import controls, management, trial_terms
from ..store.rows import Team
from ..store.transaction import Transaction
from .budgets import renew
from .dates import period_around


def pay_allowance(tx: Transaction, team: Team, now: float) -> None:
    """Tops the balance up, if that is due. A larger balance is left as it is, and missed periods lapse."""
    if team.allowance is None or team.period is None or team.suspended_at or (team.renews_at or 0) > now:
        return
    if 0 <= team.balance < team.allowance:  # a debt is for the team to pay
        trial_terms.lift(tx, team)
        management.add_top_up(tx, team, team.allowance - team.balance, now, kind="allowance")
    team.renews_at = period_around(team.period, now)[1]
    controls.save_team(tx, team)


def any_due(tx: Transaction, now: float) -> bool:
    return bool(controls.teams_to_renew(tx, now) or controls.keys_to_renew(tx, now))


def renew_due(tx: Transaction, now: float) -> bool:
    """True if more may be due. Each row is read again, under its lock."""
    teams, keys = controls.teams_to_renew(tx, now), controls.keys_to_renew(tx, now)
    for team in teams:
        pay_allowance(tx, tx.team(team.id), now)
    for key in (tx.key(each.id) for each in keys):
        renew(key, now)
        if key.revoked_at:
            key.renews_at = None
        controls.save_key(tx, key)
    controls.forget_ended_budgets(tx, now)
    return controls.RENEWALS_AT_A_TIME in (len(teams), len(keys))
