"""How commands print."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click
from tabulate import tabulate

from ...gateway.reports.spreadsheets import BYTE_ORDER_MARK, as_csv

json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line.")


def _cell(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def show(records: Iterable[Mapping[str, Any]], as_json: bool, columns: tuple[str, ...] | None = None) -> None:
    if as_json:
        sys.stdout.writelines(f"{json.dumps(record)}\n" for record in records)
        sys.stdout.flush()
    elif rows := [{name: _cell(record[name]) for name in columns or record} for record in records]:
        click.echo(tabulate(rows, headers="keys", tablefmt="plain", disable_numparse=True, missingval="-"))
    else:
        click.echo("Nothing yet.", err=True)


def show_csv(rows: Iterable[Iterable[object]]) -> None:
    click.echo(BYTE_ORDER_MARK + as_csv(rows), nl=False)
