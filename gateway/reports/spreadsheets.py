"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

BYTE_ORDER_MARK = b"\xef\xbb\xbf"  # without it, Excel does not assume UTF-8
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")
LINES_AT_A_TIME = 2000

Line = TypeVar("Line")


class Amount(str):
    """Dollars that we wrote, whose minus sign begins no formula."""


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits at semicolons finds no cell within a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def csv_chunks(rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    """A whole file, of any length."""
    yield BYTE_ORDER_MARK
    yield from map(as_csv, in_groups(rows))


def in_groups(lines: Iterable[Line]) -> Iterator[list[Line]]:
    rest = iter(lines)
    return iter(lambda: list(islice(rest, LINES_AT_A_TIME)), [])


def _escape_formula(cell: object) -> object:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    if isinstance(cell, Amount):
        return cell
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell
