"""Figures as Markdown on standard output, and progress on standard error."""

import os
from collections.abc import Iterable, Sequence

import click


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (columns, *rows)]
    lines.insert(1, "|---" * len(columns) + "|")
    click.echo("\n".join([f"\n{title} (load average {os.getloadavg()[0]:.1f})\n", *lines]))


def progress(text: str) -> None:
    click.echo(text, err=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 2 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)
