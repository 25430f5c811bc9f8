"""How commands print."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click

from ...gateway.reports.spreadsheets import csv_chunks

json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line.")


def _cell(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else "-" if value is None else str(value)
    return " ".join(text.splitlines())


def show(records: Iterable[Mapping[str, Any]], as_json: bool, columns: tuple[str, ...] | None = None) -> None:
    if as_json:
        sys.stdout.writelines(f"{json.dumps(record)}\n" for record in records)
        sys.stdout.flush()
    elif rows := list(_rows(records, columns)):
        _print_aligned(rows)
    else:
        click.echo("Nothing yet.", err=True)


def _rows(records: Iterable[Mapping[str, Any]], columns: tuple[str, ...] | None) -> Iterator[tuple[str, ...]]:
    """A header comes before the first record."""
    for number, record in enumerate(records):
        if not number:
            yield (columns := columns or tuple(record))
        yield tuple([_cell(record[name]) for name in columns or ()])


def _print_aligned(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    click.echo("\n".join(lines))


def show_csv(rows: Iterable[Iterable[object]]) -> None:
    for chunk in csv_chunks(rows):
        click.echo(chunk, nl=False)
