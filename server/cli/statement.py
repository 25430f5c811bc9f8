"""`tollway statement`."""

import click

from ...gateway.accounts import accounts
from ...gateway.billing import dates, statements
from ...gateway.billing.money import dollars
from ...gateway.billing.statements import Statement
from ...gateway.reports import statement_records
from .output import json_option, show, show_csv
from .places import Places, takes_places
from .terms import Command


def day_options(command: Command) -> Command:
    """Whose figures, and of which days."""
    options = [
        click.option("--team", metavar="NAME", help="By default, all teams together."),
        click.option("--month", metavar="YYYY-MM", help="By default, this month. All dates are in UTC."),
        click.option("--from", "first", metavar="DATE", help="The first day."),
        click.option("--to", "last", metavar="DATE", help="The last day, which is included."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@day_options
@click.option(
    "--by",
    metavar="A,B",
    multiple=True,
    help="A line for each `model` (the default), `key`, `user`, `tag`, `tag:NAME`, `day` or `team`.",
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print the lines as CSV.")
@takes_places
def statement(
    places: Places,
    team: str | None,
    month: str | None,
    first: str | None,
    last: str | None,
    by: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
) -> None:
    """Print the charges of some days, with the credits and the balance before and after."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    days, groupings = dates.of_statement(month, first, last), statements.groupings(",".join(by))
    with places.transaction(write=False) as tx:
        found = statements.read_statement(
            tx, None if team is None else accounts.find_team(tx, team), days, groupings
        )
        if as_csv:
            show_csv(statement_records.rows(found))
        elif as_json:
            show(statement_records.lines(found), as_json)
        else:
            _print(found)


def _print(found: Statement) -> None:
    whose = found.team.name if found.team else "All teams"
    click.echo(f"{whose}, {dates.date_of(found.days[0])} to {dates.date_of(found.days[-1])} (UTC)\n")
    if found.total.requests:
        show(statement_records.lines(found), as_json=False)
        click.echo()
    for label, amount in statements.balance_sheet(found):
        click.echo(f"{label:<17}{dollars(amount)}")
