"""The `tollway` command."""

from typing import Any

import click

from ... import __version__
from ...conformance.cli import command as conformance
from ...gateway.errors import TollwayError
from . import accounts, config, connect, importing, key_import, keys, log, revenue, statement, store, users
from .places import Places, takes_places


class _Main(click.Group):
    """The root command group. It prints the gateway's own errors without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TollwayError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Main,
    commands=[
        accounts.teams,
        keys.keys,
        users.users,
        users.events,
        log.log,
        log.audit,
        statement.statement,
        revenue.command,
        connect.connect,
        store.store,
        config.config,
        importing.importing,
    ],
)
@click.version_option(__version__)
def main() -> None:
    """Tollway, an LLM gateway. Every command works while the server runs."""


main.add_command(conformance, "conformance")
accounts.teams.add_command(revenue.balances)
keys.keys.add_command(key_import.command)


@main.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=8400, show_default=True, type=click.IntRange(0, 65535), help="0 takes any free port."
)
@click.option(
    "--workers", default=1, show_default=True, type=click.IntRange(1, 256), help="Processes that serve."
)
@click.option("--upstream", metavar="URL", help="Serve every model of this OpenAI-compatible server.")
@takes_places
def serve(places: Places, host: str, port: int, workers: int, upstream: str | None) -> None:
    """Run the gateway. With no config, it serves a small model on this machine."""
    from .serve import serve

    serve(places, host, port, workers, upstream)
