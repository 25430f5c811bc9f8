"""`tollway teams` and `tollway keys`."""

import re
import time
from datetime import UTC, datetime
from typing import Any

import click

from ..gateway.billing import accounts
from ..gateway.billing.ledger import sweep
from ..gateway.billing.money import dollars, picodollars
from ..gateway.store.rows import Key, Team
from .output import json_option, moment, show
from .places import Places, takes_places

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LIMIT = click.IntRange(1, 10**12)
_LIMIT_OR_NONE = click.IntRange(0, 10**12)


def usd(text: str) -> int:
    return picodollars(text)


def when(text: str) -> float:
    if span := re.fullmatch(r"(\d{1,6})([smhd])", text):
        return time.time() + int(span[1]) * _SECONDS[span[2]]
    try:
        day = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is neither a span such as 30d or 12h, nor a date such as 2027-01-31"
        ) from None
    return day.replace(tzinfo=day.tzinfo or UTC).timestamp()


def _team_record(team: Team) -> dict[str, Any]:
    money = {"balance": team.balance, "held": team.held, "spent": team.spent, "credit": team.credit}
    return {
        "name": team.name,
        **{name: dollars(amount) for name, amount in money.items()},
        "tpm": team.tpm,
        "rpm": team.rpm,
    }


def _key_record(key: Key) -> dict[str, Any]:
    return {
        "id": key.id,
        "hint": key.hint,
        "team": key.team.name,
        "name": key.name,
        "state": accounts.key_state(key),
        "spent": dollars(key.spent),
        "budget": None if key.budget is None else dollars(key.budget),
        "created_at": moment(key.created_at),
        "expires_at": moment(key.expires_at),
    }


@click.group()
def teams() -> None:
    """Teams hold prepaid credit and rate limits."""


@teams.command("create")
@click.argument("name")
@click.option("--credit", type=usd, default="0", show_default=True, help="Dollars to start with.")
@click.option("--tpm", type=_LIMIT, help="Tokens per minute; by default unlimited.")
@click.option("--rpm", type=_LIMIT, help="Requests per minute; by default unlimited.")
@json_option
@takes_places
def create_team(
    places: Places, name: str, credit: int, tpm: int | None, rpm: int | None, as_json: bool
) -> None:
    """Create a team."""
    with places.transaction() as tx:
        team = accounts.create_team(tx, name, credit, tpm, rpm)
    show([_team_record(team)], as_json)


@teams.command()
@click.argument("name")
@click.argument("amount", metavar="USD", type=usd)
@json_option
@takes_places
def credit(places: Places, name: str, amount: int, as_json: bool) -> None:
    """Add to a team's credit."""
    with places.transaction() as tx:
        team = accounts.find_team(tx, name)
        tx.add_top_up(team, amount, time.time())
    show([_team_record(team)], as_json)


@teams.command()
@click.argument("name")
@click.option("--tpm", type=_LIMIT_OR_NONE, help="Tokens per minute; 0 lifts the limit.")
@click.option("--rpm", type=_LIMIT_OR_NONE, help="Requests per minute; 0 lifts the limit.")
@json_option
@takes_places
def limit(places: Places, name: str, tpm: int | None, rpm: int | None, as_json: bool) -> None:
    """Change a team's rate limits."""
    with places.transaction() as tx:
        team = accounts.find_team(tx, name)
        team.tpm = team.tpm if tpm is None else tpm or None
        team.rpm = team.rpm if rpm is None else rpm or None
        tx.save_limits(team)
    show([_team_record(team)], as_json)


@teams.command("show")
@click.argument("name")
@json_option
@takes_places
def show_team(places: Places, name: str, as_json: bool) -> None:
    """Show a team's balance. What running requests hold is part of it."""
    with places.transaction() as tx:
        sweep(tx, time.time())  # no server may be left to free a dead one's holds
        team = accounts.find_team(tx, name)
    show([_team_record(team)], as_json)


@teams.command("list")
@json_option
@takes_places
def list_teams(places: Places, as_json: bool) -> None:
    """List the teams."""
    with places.transaction(write=False) as tx:
        show(map(_team_record, tx.teams()), as_json)


@click.group()
def keys() -> None:
    """Keys spend their team's credit."""


@keys.command("create")
@click.option("--team", required=True, metavar="NAME", help="The team that pays.")
@click.option("--name", help="A label for the list.")
@click.option("--budget", type=usd, help="The most that this key may ever spend, in dollars.")
@click.option("--expires", type=when, help="A span such as 30d or 12h, or an ISO date (UTC unless it says).")
@takes_places
def create_key(
    places: Places, team: str, name: str | None, budget: int | None, expires: float | None
) -> None:
    """Create a key and print it, this once."""
    with places.transaction() as tx:
        secret = accounts.create_key(
            tx, accounts.find_team(tx, team), name=name, budget=budget, expires_at=expires
        )
    click.echo(secret)


@keys.command("list")
@click.option("--team", metavar="NAME", help="Only this team's.")
@json_option
@takes_places
def list_keys(places: Places, team: str | None, as_json: bool) -> None:
    """List the keys, without their secrets."""
    with places.transaction(write=False) as tx:
        only = accounts.find_team(tx, team).id if team else None
        show((_key_record(key) for key in tx.all_keys() if only in (None, key.team.id)), as_json)


@keys.command()
@click.argument("key")
@takes_places
def revoke(places: Places, key: str) -> None:
    """Revoke a key at once. KEY is the key itself, or its id or hint from the list."""
    with places.transaction() as tx:
        revoked = accounts.revoke_key(tx, key)
    click.echo(f"Revoked key {revoked.id} of team {revoked.team.name}.")
