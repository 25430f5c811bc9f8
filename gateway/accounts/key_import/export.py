"""Reading an export of LiteLLM's keys: CSV or JSON Lines, with flat columns or whole rows as JSON."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from ...billing.money import picodollars
from ...errors import BadRequest
from .. import terms

MAX_TITLE_LINES = 10
MAX_DOLLARS = Decimal(10**12)
# The tables whose rows bind a key. `budget` is the key's own; `member` is its owner's in its team.
TABLES = ("key", "budget", "team", "user", "member", "member_default", "organization", "project")
_TERMS = ("max_budget", "budget_duration", "spend", "tpm_limit", "rpm_limit", "models", "blocked")
_LIMITS = frozenset(
    {"expires", "user_email", "access_group_ids", "team_access_group_ids"}
    | {prefix + name for prefix in ("", "team_", "user_") for name in _TERMS}
)
_NOT_SLIPS = ("tpd_limit", "team_tpd_limit", "team_model_id")
_EMPTY: tuple[object, ...] = (None, "", "None", "NULL", "null", "\\N", [], {})


@dataclass(slots=True)
class Record:
    """A row of one of LiteLLM's tables, without its empty cells."""

    table: str
    cells: dict[str, Any]
    is_exported: bool = False  # the export has a column for it, even an empty one

    def label(self, column: str) -> str:
        return column if self.table == "key" else f"{self.table}_{column}"

    def text(self, column: str) -> str:
        return str(self.cells.get(column, ""))

    def mapping(self, column: str) -> dict[str, Any]:
        value = self.cells.get(column, {})
        if not isinstance(value, dict):
            raise BadRequest(f"{self.label(column)} should be a JSON object")
        return value

    def names(self, column: str) -> list[str]:
        """A JSON array, PostgreSQL's, or names with commas between."""
        value = self.cells.get(column, [])
        if not isinstance(value, list):
            try:
                value = next(csv.reader([str(value).strip("{}[]")], escapechar="\\", skipinitialspace=True))
            except csv.Error:
                raise BadRequest(f"{self.label(column)} should be a list on one line") from None
        return [name for each in value if (name := str(each).strip(" '"))]

    def dollars(self, column: str) -> int | None:
        """A float's digits beyond the twelfth decimal are noise."""
        if column not in self.cells:
            return None
        try:
            amount = Decimal(self.text(column).removeprefix("$"))
            return picodollars(round(max(Decimal(0), min(amount, MAX_DOLLARS)), 12))
        except InvalidOperation:
            raise BadRequest(f"{self.label(column)} should be dollars, such as 12.50") from None

    def whole(self, column: str) -> int | None:
        """An export may write 20000 as 20000.0."""
        if column not in self.cells:
            return None
        if not (number := re.fullmatch(r"(-?[0-9]{1,20})(\.0{1,2})?", self.text(column))):
            raise BadRequest(f"{self.label(column)}: {self.text(column)[:40]!r} is not a whole number")
        return min(int(number[1]), terms.MAX_LIMIT)

    def is_set(self, column: str) -> bool:
        value = self.text(column).lower()
        if value not in ("t", "true", "1", "yes", "f", "false", "0", "no", ""):
            raise BadRequest(f"{self.label(column)} should be true or false")
        return value in ("t", "true", "1", "yes")

    def moment(self, column: str) -> float | None:
        try:
            moment = datetime.fromisoformat(self.text(column)) if column in self.cells else None
        except ValueError:
            raise BadRequest(f"{self.label(column)} should be a time such as 2027-01-31 12:00:00") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


Row = dict[str, Record]  # a key and all that binds it, with an entry for each of TABLES


def record(table: str, cells: dict[str, Any]) -> Record:
    return Record(table, {name: value for name, value in cells.items() if value not in _EMPTY}, True)


def rows(text: str) -> Iterator[tuple[int, Row]]:
    """Each with its line's number."""
    if "\0" in text:
        raise BadRequest("the export holds a NUL character; save it as UTF-8")
    text = text.removeprefix("\ufeff")
    for line, cells in _json_rows(text) if text.lstrip().startswith(("{", "[")) else _csv_rows(text):
        if cells:
            yield line, _row(cells, line)


def _row(cells: dict[str, Any], line: int) -> Row:
    tables: dict[str, dict[str, Any]] = {}
    for given, cell in cells.items():
        name, value = _column(given), _value(cell)
        if name in TABLES and (value in _EMPTY or isinstance(value, dict)):
            tables.setdefault(name, {}).update(value if isinstance(value, dict) else {})
        elif name in TABLES and str(value).startswith("{"):
            raise BadRequest(f"line {line}: {name} is not a JSON object; a spreadsheet may have cut it short")
        elif value not in _EMPTY and (meant := _meant_by(name[:100])):
            raise BadRequest(f"line {line}: there is no column {name[:100]!r}; did you mean {meant!r}?")
        elif flat := re.fullmatch(r"(team|user)_(?!id$)(.+)", name):
            column = name if flat[2] in ("alias", "email", "role") else flat[2]
            tables.setdefault(flat[1], {})[column] = value
        else:
            tables.setdefault("key", {})[name] = value
    return {name: record(name, tables[name]) if name in tables else Record(name, {}) for name in TABLES}


def _column(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _value(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if (text := cell.strip()).startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # PostgreSQL's arrays are in braces too
            return json.loads(text)
    return text


@lru_cache(256)
def _meant_by(column: str) -> str | None:
    """An export has many columns that mean nothing here, but a limit must not be lost to a slip."""
    if column in _LIMITS or column in _NOT_SLIPS:
        return None
    return next(iter(get_close_matches(column, _LIMITS, 1, 0.9)), None)


def _json_rows(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, each in enumerate(text.split("\n"), 1):
        try:
            yield line, {**json.loads(each.strip() or "{}")}
        except (ValueError, TypeError, RecursionError):
            raise BadRequest(f"line {line}: not a JSON object; write one key on each line") from None


def _csv_rows(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    delimiter = _delimiter(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        header = next((names for cells in reader if "token" in (names := list(map(_column, cells)))), [])
        if twice := next((name for name in header if name and header.count(name) > 1), None):
            raise BadRequest(f"line {reader.line_num}: two columns are called {twice[:100]!r}; rename one")
        for cells in reader:
            if not any(map(str.strip, cells)) or list(map(_column, cells[:2])) == header[:2]:
                continue
            if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
                raise BadRequest(f"line {reader.line_num}: {len(cells)} cells for {len(header)} columns")
            named = dict(zip(header, cells, strict=False))
            yield reader.line_num, named if delimiter == "," else _with_decimal_points(named)
    except csv.Error as error:
        raise BadRequest(f"line {reader.line_num}: {error}") from None


def _delimiter(text: str) -> str:
    """The one beside `token` in the header, which may stand below a title."""
    for line in [each for each in text[:100_000].splitlines() if each.strip()][:MAX_TITLE_LINES]:
        for delimiter in ",;\t|":
            if "token" in (name.strip().strip('"').lower() for name in line.split(delimiter)):
                return delimiter
    raise BadRequest("the first line must name the columns, `token` among them")


def _with_decimal_points(cells: dict[str, str]) -> dict[str, str]:
    """Where commas do not part the cells, 12,5 is 12.5. But 1,500 may be either, and is refused later."""
    return {
        name: re.sub(r"^(\d+),(?!\d{3}$)(\d+)$|^(0),(\d+)$", r"\1\3.\2\4", cell.strip())
        if name.endswith(("budget", "spend", "_limit"))
        else cell
        for name, cell in cells.items()
    }
