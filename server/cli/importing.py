"""`tollway import`: another gateway's config as a tollway.toml."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ...gateway.config import parse_config


@click.group("import")
def importing() -> None:
    """Convert another gateway's config."""


@importing.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--model", "models", multiple=True, help="A model that callers reach by a wildcard. Repeat it.")
def litellm(file: Path, models: tuple[str, ...]) -> None:
    """Print a tollway.toml for LiteLLM's config.yaml, and name all that it could not carry over."""
    from .litellm.convert import Conversion
    from .litellm.source import read

    conversion = Conversion(read(file), models)
    notes = ["".join(each if each.isprintable() else " " for each in note) for note in conversion.notes]
    for note in notes:
        click.echo(note, err=True)
    if not conversion.document["models"]:
        raise click.ClickException(f"{file}: no model of its model_list could be carried over")
    parse_config(conversion.document, f"{file}, once converted")
    header = [
        "Converted from LiteLLM's config.",
        *(["To review:"] if notes else []),
        *(f"- {n}" for n in notes),
    ]
    blocks = ["\n".join(f"# {line}" for line in header), *_tables(conversion.document)]
    click.echo("\n\n".join(blocks).encode())  # TOML is UTF-8, whatever the terminal's encoding


def _tables(document: dict[str, Any]) -> Iterator[str]:
    """As the manual writes them: tomli-w would spread each price and route over tables of its own."""
    tables = {
        f"{section}.{_key(name)}": table
        for section in ("upstreams", "models")
        for name, table in document[section].items()
    }
    for title, table in (tables | {name: document.get(name) for name in ("routing", "server")}).items():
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
