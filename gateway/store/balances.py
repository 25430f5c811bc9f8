"""The SQL behind a statement's credits and the gauges of balances."""

from collections.abc import Iterator
from typing import Any

from .management import SELECT_TOP_UPS, TopUp, top_up_from
from .rows import Team
from .transaction import TEAM_COLUMNS, Transaction, team_from

_CUSTOMERS = "from teams t where t.deleted_at is null and t.id not in (select team_id from trial_terms)"


def credits_since(tx: Transaction, team: Team | None, start: float) -> Iterator[TopUp]:
    """Oldest first."""
    only, values = ("u.team_id = ? and", [team.id]) if team else ("", [])
    statement = f"{SELECT_TOP_UPS} where {only} u.at >= ? and u.amount != '0' order by u.id"
    return map(top_up_from, tx.stream(statement, *values, start))


def refunds_between(tx: Transaction, team: Team | None, start: float, end: float) -> list[Any]:
    """Once a request is pruned, its model is empty and its provider's cost unknown."""
    only, values = ("u.team_id = ? and", [team.id]) if team else ("", [])
    statement = f"""select u.team_id, t.name as team, u.at, u.amount, coalesce(r.model, '') as model,
        r.provider_cost from top_ups u join teams t on t.id = u.team_id
        left join requests r on r.inference_id = u.inference_id
        where {only} u.inference_id is not null and u.at >= ? and u.at < ? and u.amount != '0'"""
    return tx.run(statement, *values, start, end).fetchall()


def in_all(tx: Transaction) -> int:
    return sum(int(credit) - int(spent) for credit, spent in tx.stream("select credit, spent from teams"))


def every_team(tx: Transaction) -> Iterator[Team]:
    """One at a time, since trials may have left very many."""
    return map(team_from, tx.stream(f"select {TEAM_COLUMNS} from teams t"))


def customers(tx: Transaction) -> list[Team]:
    """Without deleted teams, and trials and sign-ups that have never paid."""
    return [team_from(row) for row in tx.run(f"select {TEAM_COLUMNS} {_CUSTOMERS}")]


def customer_names(tx: Transaction, most: int) -> list[str]:
    return [row.name for row in tx.run(f"select name {_CUSTOMERS} order by name limit ?", most)]
