"""The SQL behind a statement's credits and the gauges of balances."""

from collections.abc import Iterator

from .management import SELECT_TOP_UPS, TopUp, top_up_from
from .rows import Team
from .transaction import TEAM_COLUMNS, Transaction, team_from


def credits_since(tx: Transaction, team: Team | None, start: float) -> Iterator[TopUp]:
    """Oldest first."""
    only, values = ("u.team_id = ? and", [team.id]) if team else ("", [])
    statement = f"{SELECT_TOP_UPS} where {only} u.at >= ? and u.amount != '0' order by u.id"
    return map(top_up_from, tx.stream(statement, *values, start))


def every_team(tx: Transaction) -> Iterator[Team]:
    """One at a time, since trials may have left very many."""
    return map(team_from, tx.stream(f"select {TEAM_COLUMNS} from teams t"))


def customers(tx: Transaction) -> list[Team]:
    """Without deleted teams, and trials and sign-ups that have never paid."""
    statement = f"""select {TEAM_COLUMNS} from teams t
        where t.deleted_at is null and t.id not in (select team_id from trial_terms)"""
    return [team_from(row) for row in tx.run(statement)]
