"""`tollway log` and `tollway audit`."""

import sys
from collections.abc import Iterable

import click

from ...gateway.accounts import accounts
from ...gateway.billing.audit import differences
from ...gateway.billing.dates import moment
from ...gateway.billing.money import dollars
from ...gateway.reports import explanations, log_filters, records
from ...gateway.store import log as stored_log
from ...gateway.store.rows import Entry, Key
from .output import json_option, show
from .places import Places, takes_places

_TABLE_ROWS = 50
_HELD_ROWS = 5000
_COLUMNS = ("at", "inference_id", "team", "model", "status", "outcome", "cost", "provider_cost", "reason")


@click.command()
@click.option("--team", metavar="NAME", help="Only this team's.")
@click.option("--id", "inference_id", metavar="INFERENCE_ID", help="Explain one request, with its steps.")
@click.option(
    "--outcome", type=click.Choice(list(log_filters.OUTCOMES)), help="`errors` is refused, failed or lost."
)
@click.option("--from", metavar="DATE", help="The first day, in UTC; or `today` or `yesterday`.")
@click.option("--to", metavar="DATE", help="The last day, which is included.")
@click.option(
    "--model", metavar="MODEL", help="The id or name of the model that answered, or was tried last."
)
@click.option("--key", metavar="KEY", help="A key, its name, its id, or the characters that it is listed by.")
@click.option("--user", metavar="USER", help="The caller's end user.")
@click.option("--tag", metavar="TAG", help="One tag, such as `project=search`.")
@click.option(
    "--last",
    type=click.IntRange(1, 10**12),
    help=f"Rows: {_TABLE_ROWS}, or all with --json.",
)
@json_option
@takes_places
def log(
    places: Places,
    team: str | None,
    inference_id: str | None,
    last: int | None,
    as_json: bool,
    **filters: str | None,
) -> None:
    """Print the request log, oldest first."""
    if inference_id is not None and (last or any(filters.values())):
        raise click.UsageError("--id finds one request, so it takes no filter.")
    models = places.config().models if filters["model"] else {}
    with places.transaction(write=False) as tx:
        key_of = accounts.key_finder(tx)
        wanted = log_filters.read_filter(tx, accounts.find_team(tx, team) if team else None, filters, models)
        entries: Iterable[Entry]
        if inference_id is None and as_json and not 0 < (last or 0) <= _HELD_ROWS:
            key_of = {each.id: each for each in tx.all_keys()}.__getitem__  # a stream allows no look-up
            entries = stored_log.oldest_first(tx, wanted, last)
        elif inference_id is None:
            entries = list(stored_log.oldest_first(tx, wanted, last or _TABLE_ROWS))
        elif not (entries := stored_log.request(tx, inference_id.strip(), wanted.team_id)):
            raise explanations.not_logged(tx, inference_id.strip())
        if as_json:
            show((records.of_entry(entry, key_of(entry.key_id)) for entry in entries), as_json)
        elif inference_id:
            click.echo("\n\n".join(_explained(entry, tx.key(entry.key_id)) for entry in entries))
            if len(costs := [entry.cost for entry in entries]) > 1:
                click.echo(f"\nIn all: ${dollars(sum(costs))}")
            if refunded := stored_log.refunds(tx, entries).total():
                click.echo(f"Refunded: ${dollars(refunded)}")
        else:
            rows = [_row(entry, key_of(entry.key_id)) for entry in entries]
            show(rows, as_json, _COLUMNS)
            if last is None and len(rows) == _TABLE_ROWS:
                click.echo(f"These are the last {_TABLE_ROWS}; --last gives more.", err=True)
            if tally := explanations.tally(tx, wanted):
                click.echo(f"\n{tally.title}:", err=True)
                for cause, count in tally.causes:
                    click.echo(f"{count:>8,}  {cause}", err=True)


def _row(entry: Entry, key: Key) -> dict[str, object]:
    return {**records.of_entry(entry, key), "reason": explanations.reason(entry, for_operator=True)}


def _explained(entry: Entry, key: Key) -> str:
    facts = {
        "Inference-Id": entry.inference_id,
        "Time": moment(entry.at),
        "Team": key.team.name,
        "Key": f"{key.id}, {key.name or key.hint}",
        "Owner": key.owner,
        "Outcome": entry.outcome,
        **dict(explanations.facts(entry, for_operator=True)),
        "Usage": ", ".join(f"{count:,} {name}" for name, count in (entry.usage or {}).items() if count),
        "Cost": f"${dollars(entry.cost)}",
        "Written off": f"${dollars(entry.write_off)}" if entry.write_off else "",
        "Took": "" if entry.duration_ms is None else f"{entry.duration_ms:,} ms",
    }
    return "\n".join(f"{label:<15}{text}" for label, text in facts.items() if text)


@click.command()
@takes_places
def audit(places: Places) -> None:
    """Recompute every charge and balance from the log. Exits with 1 if any differs."""
    found = 0
    with places.transaction(write=False) as tx:
        for difference in differences(tx):
            click.echo(difference)
            found += 1
        teams = tx.teams()
    if found:
        sys.exit(1)
    spent = dollars(sum(team.spent for team in teams))
    click.echo(f"Clean: the teams have spent ${spent}, and every balance agrees with the log.")
