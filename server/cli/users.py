"""`tollway users` and `tollway events`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import click

from ...gateway.accounts import accounts, links, people
from ...gateway.reports import event_records, records
from ...gateway.store import events as stored_events
from ...gateway.store import users as stored_users
from ...gateway.store.rows import Period
from ...gateway.store.transaction import Transaction
from ...gateway.store.users import Person, Role
from .connect import DEFAULT_URL, origin
from .output import json_option, show
from .places import Places, takes_places
from .terms import LIFTED, given, usd

_COLUMNS = ("id", "email", "name", "state", "roles", "budget", "budget_used", "period", "signed_in_at")
_BUDGET = "The most that all their keys may spend together, in dollars"
_TABLE_ROWS = 50
_AT_A_TIME = 200
_period = click.option(
    "--period", type=click.Choice([*get_args(Period), LIFTED]), help="How often the budget renews."
)


def _show(tx: Transaction, found: Iterable[Person], as_json: bool) -> None:
    def row(person: Person) -> dict[str, object]:
        roles = [*filter(None, [person.role]), *(f"{team}:{role}" for team, role in person.teams.items())]
        return {**records.of_person(tx, person)} | ({} if as_json else {"roles": roles or None})

    show(map(row, found), as_json, _COLUMNS)


def _with_team(team: str | None, options: dict[str, Any]) -> dict[str, Any]:
    return given(options) | ({} if team is None else {"team": team})


@click.group()
def users() -> None:
    """People sign in to the console, and own keys."""


@users.command()
@click.argument("email")
@click.option("--team", metavar="NAME", help="The team that they join.")
@click.option("--role", type=click.Choice(get_args(Role)), help="In a team, `member` by default.")
@click.option("--budget", type=usd, help=f"{_BUDGET}.")
@_period
@click.option("--print", "prints", is_flag=True, help="Print a link, even where there is mail or a provider.")
@click.option("--url", help=f"Where the deployment is; by default its public_url, or {DEFAULT_URL}.")
@takes_places
def invite(
    places: Places, email: str, team: str | None, prints: bool, url: str | None, **options: Any
) -> None:
    """Add a person, and mail or print a link that signs them in once. Run it again for a new link."""
    config = places.config()
    url, link = origin(url or config.server.public_url or DEFAULT_URL), None
    with places.transaction() as tx:
        person = people.invite(tx, {"email": email, **_with_team(team, options)})
        is_mailed = not prints and links.mail_invitation(tx, person, config, url)
        if prints or (not is_mailed and (links.is_for(person, config) or not config.auth.oidc)):
            link = links.create(tx, person, url, links.INVITED_HOURS * 3600)
    if link:
        click.echo(link)
        click.echo(f"It signs {person.email} in once, within {links.INVITED_HOURS} hours.", err=True)
    elif is_mailed:
        click.echo(f"The invitation to {person.email} is queued, and the running server mails it.")
    else:
        click.echo(f"{person.email} can now sign in through the provider, at {url}/console/sign-in")


@users.command("list")
@click.option("--team", metavar="NAME", help="Only this team's.")
@click.option("--find", metavar="TEXT", default="", help="A part of an address or a name.")
@json_option
@takes_places
def list_users(places: Places, team: str | None, find: str, as_json: bool) -> None:
    """List the people."""

    def everyone(tx: Transaction) -> Iterator[Person]:
        team_id, after = accounts.find_team(tx, team).id if team else None, ""
        while rows := stored_users.page(tx, team_id, _AT_A_TIME, after, find).rows:
            yield from rows
            after = rows[-1].email

    with places.transaction(write=False) as tx:
        _show(tx, everyone(tx), as_json)


@users.command()
@click.argument("email")
@click.option("--team", metavar="NAME", help="The team that --role is in.")
@click.option("--role", type=click.Choice([*get_args(Role), LIFTED]), help="`none` takes the role away.")
@click.option("--budget", type=usd, help=f"{_BUDGET}; `none` lifts it.")
@_period
@click.option(
    "--forget-identity", is_flag=True, help="Let the next to sign in with their address take the account."
)
@json_option
@takes_places
def edit(
    places: Places, email: str, team: str | None, forget_identity: bool, as_json: bool, **options: Any
) -> None:
    """Change a person's role or budget."""
    with places.transaction() as tx:
        person = people.edit(tx, email, _with_team(team, options))
        if forget_identity:
            people.forget_identity(tx, person)
        _show(tx, [person], as_json)


@users.command()
@click.argument("email")
@json_option
@takes_places
def disable(places: Places, email: str, as_json: bool) -> None:
    """Stop a person's sessions, keys and running work."""
    with places.transaction() as tx:
        _show(tx, [people.set_disabled(tx, email, True)], as_json)


@users.command()
@click.argument("email")
@json_option
@takes_places
def enable(places: Places, email: str, as_json: bool) -> None:
    """Let a disabled person sign in again. Their keys work again too."""
    with places.transaction() as tx:
        _show(tx, [people.set_disabled(tx, email, False)], as_json)


@click.command()
@click.option("--team", metavar="NAME", help="Only this team's.")
@click.option("--key", metavar="KEY", help="Only those about a key, or made with it.")
@click.option("--user", metavar="EMAIL", help="Only those about a person, or made by them.")
@click.option("--action", metavar="NAME", help="Such as `key.revoked`; or `key`, for all of keys.")
@click.option("--from", metavar="DATE", help="The first day, in UTC; or `today` or `yesterday`.")
@click.option("--to", metavar="DATE", help="The last day, which is included.")
@click.option("--last", type=click.IntRange(1, 10**12), help=f"Rows: {_TABLE_ROWS}, or all with --json.")
@json_option
@takes_places
def events(places: Places, team: str | None, last: int | None, as_json: bool, **filters: str | None) -> None:
    """Print who changed what, and who signed in, oldest first."""
    with places.transaction(write=False) as tx:
        wanted = event_records.read_filter(tx, accounts.find_team(tx, team) if team else None, filters)
        page = stored_events.page(tx, wanted, last or (sys.maxsize - 1 if as_json else _TABLE_ROWS))
    rows = (
        {**event_records.of_event(each)}
        | ({} if as_json else {"changes": "; ".join(event_records.changes(each))})
        for each in reversed(page.rows)
    )
    show(rows, as_json, ("at", "action", "author", "address", "team", "key_id", "user", "changes"))
    if page.has_more and last is None:
        click.echo(f"These are the last {_TABLE_ROWS}; --last gives more.", err=True)
