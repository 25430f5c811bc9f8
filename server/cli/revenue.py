"""`tollway revenue` and `tollway teams balances`."""

import click

from ...gateway.accounts import accounts
from ...gateway.billing import dates
from ...gateway.reports import revenue, runways
from .output import json_option, show, show_csv
from .places import Places, takes_places
from .statement import day_options


@click.command("revenue")
@day_options
@click.option(
    "--by", metavar="A,B", help="A line for each `team`, `model` or `day`; by default, `team,model`."
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print the lines as CSV.")
@takes_places
def command(
    places: Places,
    team: str | None,
    month: str | None,
    first: str | None,
    last: str | None,
    by: str | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Print the revenue, provider cost, write-offs and margin of some days."""
    if as_json and as_csv:
        raise click.UsageError("Give --json or --csv, not both.")
    days, groupings = dates.of_statement(month, first, last), revenue.groupings(by)
    with places.transaction(write=False) as tx:
        report = revenue.read_report(
            tx, None if team is None else accounts.find_team(tx, team), days, groupings
        )
        if as_csv:
            show_csv(revenue.rows(report))
        elif as_json:
            show(revenue.lines(report), as_json)
        else:
            click.echo(
                f"{team or 'All teams'}, {dates.date_of(days[0])} to {dates.date_of(days[-1])} (UTC)\n"
            )
            total = {
                **dict.fromkeys(groupings, ""),
                groupings[0]: "Total",
                **revenue.of_figures(report.total),
            }
            show([*revenue.lines(report), total], as_json)


@click.command()
@click.option(
    "--sort",
    type=click.Choice(list(runways.ORDERS)),
    default=runways.DEFAULT_ORDER,
    show_default=True,
    help="The order.",
)
@json_option
@takes_places
def balances(places: Places, sort: str, as_json: bool) -> None:
    """List the teams with their balance, 30 days' spend and days of credit left."""
    with places.transaction(write=False) as tx:
        show(runways.records(runways.read_runways(tx, sort)), as_json)
