"""`tollway import`: another gateway's config as a tollway.toml."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ...gateway.accounts.losses import unaccepted
from ...gateway.config import parse_config


@click.group("import")
def importing() -> None:
    """Convert another gateway's config."""


accepts_losses = click.option(
    "--accept-loss",
    "accepted",
    multiple=True,
    metavar="NAMES",
    help="Go on without these restrictions, by the names that a stopped import gives, with commas between.",
)


@importing.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--model", "models", multiple=True, help="A model that callers reach by a wildcard. Repeat it.")
@click.option(
    "--prices",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="LiteLLM's model_prices_and_context_window.json, for models that Tollway's price list lacks.",
)
@accepts_losses
def litellm(file: Path, models: tuple[str, ...], prices: Path | None, accepted: tuple[str, ...]) -> None:
    """Print a tollway.toml for LiteLLM's config.yaml. A protection that would be lost stops it."""
    from .litellm.convert import Conversion
    from .litellm.source import read, read_prices

    conversion = Conversion(read(file), models, read_prices(prices) if prices else None)
    report = conversion.report
    lines = [*(f"LOST ({loss.name}) {loss.text}" for loss in report.losses), *report.notes]
    lines = ["".join(each if each.isprintable() else " " for each in line) for line in dict.fromkeys(lines)]
    for line in lines:
        click.echo(line, err=True)
    if not conversion.document["models"]:
        raise click.ClickException(f"{file}: no model of its model_list could be carried over")
    if names := unaccepted(report.losses, accepted):
        raise click.ClickException(
            f"{file}: not converted, since what is marked LOST above would leave the gateway looser. "
            f"To go on without it, add --accept-loss {names}"
        )
    parse_config(conversion.document, f"{file}, once converted")
    header = ["Converted from LiteLLM's config.", *(["To review:"] if lines else [])]
    header += [f"- {line}" for line in lines]
    blocks = ["\n".join(f"# {line}" for line in header), *_tables(conversion.document)]
    click.echo("\n\n".join(blocks).encode())  # TOML is UTF-8, whatever the terminal's encoding


def _tables(document: dict[str, Any]) -> Iterator[str]:
    """As the manual writes them: tomli-w would spread each price and route over tables of its own."""
    tables = {
        f"{section}.{_key(name)}": table
        for section in ("upstreams", "models", "guardrails")
        for name, table in document[section].items()
    }
    for title, table in (
        tables | {name: document.get(name) for name in ("routing", "server", "log", "export")}
    ).items():
        if table:
            yield "\n".join([f"[{title}]", *(f"{key} = {_inline(value)}" for key, value in table.items())])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _inline(name)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_inline(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
