"""The SQL behind a statement's credits and the gauges of balances."""

from collections.abc import Iterator
from typing import Any

from .management import SELECT_TOP_UPS, TopUp, top_up_from
from .rows import Team
from .transaction import TEAM_COLUMNS, Transaction, team_from
from .usage import DAY

_CUSTOMERS = "from teams t where t.deleted_at is null and t.id not in (select team_id from trial_terms)"


def first_credits(tx: Transaction, team: Team | None, days: range, most: int) -> list[TopUp]:
    where, values = _credits_of(team, days)
    return list(map(top_up_from, tx.run(f"{SELECT_TOP_UPS} {where} order by u.id limit ?", *values, most)))


def credited(tx: Transaction, team: Team | None, days: range) -> dict[str, int]:
    """By kind, in the order in which each first came."""
    where, values = _credits_of(team, days)
    total = "exact_sum(amount)" if tx.dialect == "sqlite" else "sum(cast(amount as numeric))"
    statement = f"select kind, {total} as amount from top_ups u {where} group by kind order by min(id)"
    return {row.kind: int(row.amount) for row in tx.run(statement, *values)}


def _credits_of(team: Team | None, days: range) -> tuple[str, list[float]]:
    only, values = ("u.team_id = ? and", [team.id]) if team else ("", [])
    where = f"where {only} u.at >= ? and u.at < ? and u.amount != '0'"
    return where, [*values, float(days.start * DAY), float(days.stop * DAY)]


def refunds(tx: Transaction, team: Team | None, days: range) -> list[Any]:
    """Once a request is pruned, its model is empty and its provider's cost unknown."""
    where, values = _credits_of(team, days)
    statement = f"""select u.team_id, t.name as team, u.at, u.amount, coalesce(r.model, '') as model,
        r.provider_cost from top_ups u join teams t on t.id = u.team_id
        left join requests r on r.inference_id = u.inference_id
        {where} and u.inference_id is not null"""
    return tx.run(statement, *values).fetchall()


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
