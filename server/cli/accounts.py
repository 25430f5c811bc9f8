"""`tollway teams`."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from ...gateway import clock
from ...gateway.accounts import accounts, credit, terms
from ...gateway.billing.dates import moment
from ...gateway.billing.ledger import sweep
from ...gateway.billing.money import dollars
from ...gateway.reports import records
from ...gateway.store import management
from ...gateway.store.rows import Team
from .output import json_option, show
from .places import Places, takes_places
from .terms import checked_by, given, limit_options, model_ids, usd

_COLUMNS = (
    "name",
    "balance",
    "held",
    "spent",
    "credit",
    "tpm",
    "rpm",
    "state",
    "allowance",
    "period",
    "models",
)
_ALLOWANCE = "Dollars that its balance is topped up to"
_REFERENCE = "An idempotency key, such as a payment's id: given twice, it counts once."
_amount = checked_by(terms.amount, "usd", liftable=False)


def _show(teams: Iterable[Team], as_json: bool) -> None:
    show(map(records.of_team, teams), as_json, _COLUMNS)


def _say_if_repeated(change: credit.Change) -> None:
    if change.repeated:
        record = change.record
        earlier = f"${dollars(record.amount)} at {moment(record.at)}"
        click.echo(f"Nothing changed: the reference {record.reference!r} was used for {earlier}.", err=True)


@click.group()
def teams() -> None:
    """Teams hold prepaid credit and rate limits."""


@teams.command("create")
@click.argument("name")
@click.option(
    "--credit", "start", type=_amount, default="0", show_default=True, help="Dollars to start with."
)
@click.option("--allowance", type=usd, help=f"{_ALLOWANCE}.")
@limit_options(is_new=True)
@json_option
@takes_places
def create_team(places: Places, name: str, start: str, as_json: bool, **options: Any) -> None:
    """Create a team."""
    chosen = terms.of_team(given(options), model_ids(places, options))
    with places.transaction() as tx:
        team = accounts.create_team(tx, name, terms.amount(start), **chosen)
    _show([team], as_json)


@teams.command("credit")
@click.argument("name")
@click.argument("amount", metavar="USD", type=_amount)
@click.option("--reference", help=_REFERENCE)
@json_option
@takes_places
def add_credit(places: Places, name: str, amount: str, reference: str | None, as_json: bool) -> None:
    """Add to a team's credit."""
    with places.transaction() as tx:
        change = credit.top_up(tx, name, terms.amount(amount), reference, tx.author)
        team = accounts.find_team(tx, name)
    _say_if_repeated(change)
    _show([team], as_json)


# Unknown options go on to the amount's check, so that -49.50 needs no `--` before it.
@teams.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument(
    "amount", metavar="[USD]", type=checked_by(terms.signed_amount, "usd", liftable=False), required=False
)
@click.option("--note", required=True, help="Why it is made.")
@click.option("--reference", help=_REFERENCE)
@click.option("--inference-id", metavar="ID", help="Refund this request: by default, all of its charge.")
@click.option("--chargeback", is_flag=True, help="A bank took this payment back, so it may leave a debt.")
@json_option
@takes_places
def adjust(
    places: Places,
    name: str,
    amount: str | None,
    note: str,
    reference: str | None,
    inference_id: str | None,
    chargeback: bool,
    as_json: bool,
) -> None:
    """Correct a team's credit by a signed amount, or refund a request."""
    signed = None if amount is None else terms.signed_amount(amount)
    with places.transaction() as tx:
        change = credit.adjust(tx, name, signed, note, reference, inference_id, tx.author, chargeback)
        team = accounts.find_team(tx, name)
    _say_if_repeated(change)
    _show([team], as_json)


@teams.command()
@click.argument("name")
@click.option("--last", default=100, show_default=True, type=click.IntRange(1, 10**9), help="How many.")
@json_option
@takes_places
def history(places: Places, name: str, last: int, as_json: bool) -> None:
    """List a team's top-ups, payments, adjustments, refunds and allowances."""
    with places.transaction(write=False) as tx:
        changes = management.top_ups(tx, accounts.find_team(tx, name), last).rows
    columns = ("at", "kind", "amount", "reference", "author", "inference_id", "note")
    show(map(records.of_top_up, reversed(changes)), as_json, columns)


@teams.command()
@click.argument("name")
@click.option("--allowance", type=usd, help=f"{_ALLOWANCE}; `none` lifts it.")
@click.option(
    "--store-responses",
    type=click.Choice(["never", "asked", "always", "none"]),
    help="When its responses are stored; `none` leaves that to the config.",
)
@click.option(
    "--retention-days", metavar="N", help="Days that they are kept; `none` leaves that to the config."
)
@click.option(
    "--provider-tools",
    type=click.Choice(["on", "off"]),
    help="Whether it may use tools that a provider runs.",
)
@limit_options(is_new=False)
@json_option
@takes_places
def limit(places: Places, name: str, as_json: bool, **options: Any) -> None:
    """Change a team's rate limits, models, allowance, stored responses or providers' tools."""
    ids = model_ids(places, options)
    chosen = terms.of_team(given(options), ids)
    with places.transaction() as tx:
        team = accounts.set_limits(tx, name, chosen)
        warnings = accounts.model_warnings(tx, team, ids) if "models" in chosen else []
    for warning in warnings:
        click.echo(warning, err=True)
    _show([team], as_json)


@teams.command()
@click.argument("name")
@click.option("--reason", help="Why. The team's admins can read it.")
@json_option
@takes_places
def suspend(places: Places, name: str, reason: str | None, as_json: bool) -> None:
    """Stop a team's keys and its running work, until it is resumed."""
    with places.transaction() as tx:
        team = accounts.set_suspended(tx, name, True, reason)
    _show([team], as_json)


@teams.command()
@click.argument("name")
@json_option
@takes_places
def resume(places: Places, name: str, as_json: bool) -> None:
    """End a team's suspension."""
    with places.transaction() as tx:
        team = accounts.set_suspended(tx, name, False)
    _show([team], as_json)


@teams.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first, as it does on a terminal.")
@takes_places
def delete(places: Places, name: str, yes: bool) -> None:
    """Revoke a team's keys and remove its stored data, for good. Its books stay."""
    if not yes and sys.stdin.isatty():
        click.confirm(f"Delete team {name} and all that it has stored?", abort=True)
    with places.transaction() as tx:
        accounts.delete_team(tx, name)
    click.echo(f"Deleted team {name}. The server removes its stored data now, or when it next starts.")


@teams.command("show")
@click.argument("name")
@json_option
@takes_places
def show_team(places: Places, name: str, as_json: bool) -> None:
    """Show a team's balance. What running requests hold is part of it."""
    with places.transaction() as tx:
        sweep(tx, clock.now())  # no server may be left to free a dead one's holds
        team = accounts.find_team(tx, name)
    _show([team], as_json)


@teams.command("list")
@click.option("--deleted", is_flag=True, help="Deleted teams too.")
@json_option
@takes_places
def list_teams(places: Places, deleted: bool, as_json: bool) -> None:
    """List the teams."""
    with places.transaction(write=False) as tx:
        _show((team for team in tx.teams() if deleted or not team.deleted_at), as_json)
