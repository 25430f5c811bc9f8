"""`tollway keys`."""

from typing import Any, get_args

import click

from ...gateway.accounts import accounts, key_search, terms
from ...gateway.reports import records
from ...gateway.store import management
from ...gateway.store.rows import Period
from .output import json_option, show
from .places import Places, takes_places
from .terms import LIFTED, checked_by, given, limit_options, model_ids, usd, when

_COLUMNS = (
    "id",
    "hint",
    "team",
    "name",
    "owner",
    "grant",
    "state",
    "spent",
    "budget",
    "created_at",
    "expires_at",
)
_TERMS = ("budget_used", "period", "models", "tpm", "rpm", "user_budget", "user_period")
_EXPIRES = "A span such as 30d or 12h, or an ISO date (UTC unless it says)"
_user_budget = click.option(
    "--user-budget",
    type=usd,
    help="The most that each of its end users may spend, in dollars; `none` lifts it.",
)
_user_period = click.option(
    "--user-period", type=click.Choice([*get_args(Period), LIFTED]), help="How often that renews."
)


@click.group()
def keys() -> None:
    """Keys spend their team's credit."""


@keys.command("create")
@click.option("--team", metavar="NAME", help="The team that pays.")
@click.option(
    "--admin", is_flag=True, help="An operator's key: it manages the deployment, and calls no model."
)
@click.option(
    "--owner",
    metavar="EMAIL",
    help="A person in the team. It stops when they leave, and their budget binds it.",
)
@click.option("--name", help="A label for the list.")
@click.option("--expires", type=when, help=f"{_EXPIRES}.")
@click.option("--budget", type=usd, help="The most that it may spend, in dollars.")
@limit_options(is_new=True)
@_user_budget
@_user_period
@click.option("--reference", help="An idempotency key: given twice for a team, it makes one key.")
@takes_places
def create_key(
    places: Places, team: str | None, admin: bool, owner: str | None, reference: str | None, **options: Any
) -> None:
    """Create a key and print it, this once."""
    if admin == (team is not None):
        raise click.UsageError("give either --team NAME or --admin")
    if admin and options["budget"] is not None:
        raise click.UsageError("an operator's key spends nothing, so it takes no --budget")
    if admin and owner:
        raise click.UsageError("an operator's key has no owner; give the person the role operator")
    chosen = terms.of_key(given(options), model_ids(places, options))
    with places.transaction() as tx:
        if team is None:
            secret = accounts.create_operator_key(tx, reference=reference, **chosen)
        else:
            secret = accounts.create_key(
                tx, accounts.find_team(tx, team), reference=reference, owner=owner, **chosen
            )
    click.echo(secret)


@keys.command("list")
@click.option("--team", metavar="NAME", help="Only this team's.")
@click.option(
    "--find", metavar="TEXT", default="", help="A part of a key's label or hint; or its id, or its secret."
)
@json_option
@takes_places
def list_keys(places: Places, team: str | None, find: str, as_json: bool) -> None:
    """List the keys, without their secrets."""
    with places.transaction(write=False) as tx:
        payer = accounts.find_team(tx, team) if team else None
        pasted = key_search.pasted_key(tx, payer, find)
        found = [pasted] if pasted else management.every_key(tx, payer, key_search.searched_for(find))
        show(map(records.of_key, found), as_json, _COLUMNS)


@keys.command()
@click.argument("key")
@click.option("--name", help="A label for the list.")
@click.option("--expires", type=when, help=f"{_EXPIRES}; `none` lifts it.")
@click.option("--budget", type=usd, help="The most that it may spend, in dollars; `none` lifts it.")
@limit_options(is_new=False)
@_user_budget
@_user_period
@json_option
@takes_places
def edit(places: Places, key: str, as_json: bool, **options: Any) -> None:
    """Change a key's terms. KEY is the key itself, or its id or hint from the list."""
    chosen = terms.of_key(given(options), model_ids(places, options))
    with places.transaction() as tx:
        edited = accounts.set_key_terms(tx, accounts.find_key(tx, key), chosen)
    show([records.of_key(edited)], as_json, (*_COLUMNS, *_TERMS))


@keys.command()
@click.argument("key")
@click.option(
    "--grace",
    type=checked_by(terms.grace, "span", liftable=False),
    default=accounts.DEFAULT_GRACE,
    show_default=True,
    help="How long the old secret still works; 0 ends it now.",
)
@takes_places
def rotate(places: Places, key: str, grace: str) -> None:
    """Print a new secret for a key, which keeps its id, budget, history and running work."""
    with places.transaction() as tx:
        secret = accounts.rotate_key(tx, accounts.find_key(tx, key), terms.grace(grace))
        until = records.of_key(accounts.find_key(tx, secret))["old_secret_expires_at"]
    click.echo(secret)
    click.echo(f"The old secret works until {until}." if until else "The old secret works no more.", err=True)


@keys.command()
@click.argument("key")
@takes_places
def revoke(places: Places, key: str) -> None:
    """Revoke a key at once. KEY is the key itself, or its id or hint from the list."""
    with places.transaction() as tx:
        revoked = accounts.revoke_key(tx, key)
    click.echo(f"Revoked key {revoked.id} of team {revoked.team.name}.")
