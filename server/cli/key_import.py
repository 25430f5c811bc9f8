"""`tollway keys import`."""

from typing import TextIO

import click

from ...gateway.accounts import terms
from ...gateway.accounts.key_import import import_keys
from .importing import accepts_losses
from .places import Places, takes_places


@click.command("import")
@click.argument("file", type=click.File(encoding="utf-8"))
@click.option("--team", metavar="NAME", help="The team for keys that have none.")
@click.option("--credit", metavar="USD", help="Credit for each new team that has no budget.")
@accepts_losses
@takes_places
def command(
    places: Places, file: TextIO, team: str | None, credit: str | None, accepted: tuple[str, ...]
) -> None:
    """Add keys by their SHA-256 hashes, from CSV or JSON Lines: all of them, or none."""
    try:
        text = file.read()
    except UnicodeDecodeError:
        raise click.ClickException(f"{file.name}: not UTF-8 text; save it as UTF-8") from None
    opening = None if credit is None else terms.amount(credit, "--credit")
    models = places.config().models
    with places.transaction() as tx:
        done = import_keys(tx, text, models, team, opening, accepted, "--accept-loss")
    for note in done.notes:
        click.echo(note, err=True)
    click.echo(f"Keys added: {done.keys}. Teams added: {done.teams}. Keys already here: {done.known}.")
