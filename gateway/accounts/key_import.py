"""Keys that another gateway issued, by their SHA-256 hashes, in the columns of LiteLLM's token table."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache

from .. import clock
from ..billing import budgets
from ..billing.dates import period_around
from ..billing.money import dollars
from ..errors import BadRequest
from ..store import controls, users
from ..store.rows import Period, Team
from ..store.transaction import Transaction
from ..store.users import Person
from . import accounts, events, people, terms

MAX_PROBLEMS = 20
LINES_NAMED = 5
_PERIODS: dict[str, Period] = {
    **dict.fromkeys(("1d", "24h", "daily"), "day"),
    **dict.fromkeys(("7d", "1w", "weekly"), "week"),
    **dict.fromkeys(("30d", "1mo", "monthly"), "month"),
}
_TERMS = ("max_budget", "budget_duration", "spend", "tpm_limit", "rpm_limit", "models", "blocked")
_OF_OWNER = ("user_email", "user_max_budget", "user_budget_duration", "user_spend")
_LIMITS = frozenset({"expires", *_OF_OWNER, *_TERMS, *(f"team_{name}" for name in _TERMS)})
_UNSUPPORTED = ("allowed_ips", "allowed_routes", "model_max_budget", "max_parallel_requests", "aliases")

Row = dict[str, str]  # without its empty cells


@dataclass(slots=True)
class Imported:
    """What an import did."""

    keys: int = 0
    teams: int = 0
    known: int = 0  # keys that were here already, and are left as they are
    notes: list[str] = field(default_factory=list)


def import_keys(
    tx: Transaction, text: str, model_ids: terms.ModelIds, team: str | None, credit: int | None
) -> Imported:
    """Raises if any line is at fault, so that the transaction keeps nothing.

    `team` takes the keys that have none, and `credit` goes to each new team that has no budget.
    """
    done, team_ids = Imported(), dict[str, str]()
    notes, faults = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for line, row in _rows(text):
        try:
            _refuse_misspelt(row)
            name = row.get("team_alias") or row.get("team_id") or team
            if name and "team_id" in row and team_ids.setdefault(name, row["team_id"]) != row["team_id"]:
                raise BadRequest(f"two teams are called {name!r}; rename one")
            for note in _add(tx, row, name, credit, model_ids, done):
                notes[note].append(line)
        except BadRequest as problem:
            faults[problem.message].append(line)
    if problems := _grouped(faults):
        more = [f"and {len(problems) - MAX_PROBLEMS} more"] if problems[MAX_PROBLEMS:] else []
        raise BadRequest("\n".join(["nothing was imported", *problems[:MAX_PROBLEMS], *more]))
    done.notes = _grouped(notes)
    return done


def _grouped(lines_by_text: dict[str, list[int]]) -> list[str]:
    """Each text once, with the first few of its lines."""

    def named(lines: list[int]) -> str:
        more = f" and {len(lines) - LINES_NAMED:,} more" if lines[LINES_NAMED:] else ""
        return f"{'lines' if lines[1:] else 'line'} {', '.join(map(str, lines[:LINES_NAMED]))}{more}"

    return [f"{named(lines)}: {text}" for text, lines in lines_by_text.items()]


def _refuse_misspelt(row: Row) -> None:
    """An export has many columns that mean nothing here, but a limit must not be lost to a slip."""
    for column in row:
        if meant := _meant_by(column[:100]):
            raise BadRequest(f"there is no column {column[:100]!r}; did you mean {meant!r}?")


@lru_cache(256)
def _meant_by(column: str) -> str | None:
    return None if column in _LIMITS else next(iter(get_close_matches(column, _LIMITS, 1, 0.9)), None)


def _rows(text: str) -> Iterator[tuple[int, Row]]:
    if "\0" in text:
        raise BadRequest("the export holds a NUL character; save it as UTF-8")
    text = text.removeprefix("\ufeff")
    for line, cells in _json_rows(text) if text.lstrip().startswith("{") else _csv_rows(text):
        row = {
            name.strip().lower(): (
                ",".join(map(str, value)) if isinstance(value, list) else str(value)
            ).strip()
            for name, value in cells.items()
        }
        if row := {name: value for name, value in row.items() if value not in ("", "None", "NULL", "{}")}:
            yield line, row


def _json_rows(text: str) -> Iterator[tuple[int, dict[str, object]]]:
    for line, each in enumerate(text.split("\n"), 1):
        try:
            yield line, {**json.loads(each.strip() or "{}")}
        except (ValueError, TypeError, RecursionError):
            raise BadRequest(f"line {line}: not a JSON object") from None


def _csv_rows(text: str) -> Iterator[tuple[int, dict[str, object]]]:
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        filled = (cells for cells in reader if any(map(str.strip, cells)))
        header = [name.strip().lower() for name in next(filled, [])]
        if "token" not in header:
            raise BadRequest("the first line must name the columns, `token` among them, with commas between")
        for cells in filled:
            if len(cells) != len(header):
                raise BadRequest(f"line {reader.line_num}: {len(cells)} cells for {len(header)} columns")
            yield reader.line_num, dict(zip(header, cells, strict=True))
    except csv.Error as error:
        raise BadRequest(f"line {reader.line_num}: {error}") from None


def _add(
    tx: Transaction, row: Row, name: str | None, credit: int | None, ids: terms.ModelIds, done: Imported
) -> list[str]:
    """Gives notes on what is not carried over."""
    digest, now = row.get("token", "").lower(), clock.now()
    if not re.fullmatch("[0-9a-f]{64}", digest):  # never quoted, since it may be the key itself
        raise BadRequest("token should be the key's SHA-256 hash, as 64 hexadecimal digits")
    if tx.key_with_hash(digest) or controls.key_with_old_hash(tx, digest):
        done.known += 1
        return []
    expires_at = _moment(row, "expires")
    if _is_set(row, "blocked") or (expires_at or now) < now or row.get("team_id") == "litellm-dashboard":
        return ["left out, since it is blocked, expired or a session of LiteLLM's own pages"]
    if not name or name == accounts.OPERATORS:
        raise BadRequest(f"the key needs a team, other than {accounts.OPERATORS!r}; give one for such keys")
    if tx.team_named(name) is None:
        _add_team(tx, row, name, credit, ids)
        done.teams += 1
    hint = row.get("key_name", "")
    hint = hint if re.fullmatch(r"sk-\.\.\.[\w-]{4}", hint) else f"hash-{digest[:7]}"
    label = row.get("key_alias") and terms.label(row["key_alias"], "key_alias")
    budget, used, period = _budget(row, "")
    team, owner = accounts.find_live_team(tx, name), _owner(tx, row, name)
    if owner and owner.disabled_at:
        return ["left out, since its owner is disabled here"]
    key = controls.add_key(
        tx, team, digest, hint, accounts.CUSTOMER_GRANT, now, owner_id=owner.id if owner else None
    )
    key = replace(key, name=label, budget=budget, period=period, expires_at=expires_at)
    key.tpm, key.rpm = _limits(row, "")
    key.models = _models(row, "models", ids)
    key.renews_at = period_around(period, now)[1] if period else None
    key.uncounted = -used  # it counts against the budget, and stays out of this ledger
    controls.save_key(tx, key)
    events.record(tx, "key.imported", after=events.of_key(key), key=key)
    done.keys += 1
    lost = [f"{column} is not carried over" for column in _UNSUPPORTED if column in row]
    if row.get("user_role", "").startswith("proxy_admin"):
        lost.append(
            f"the role {row['user_role'][:40]} is not carried over; give it with `tollway users edit`"
        )
    return lost + [f"there is no model {each!r}" for each in key.models or () if ids and each not in ids]


def _owner(tx: Transaction, row: Row, team: str) -> Person | None:
    """They become a member of the key's team. A budget that they have here stays as it is."""
    budget, used, period = _budget(row, "user_")
    if not (email := people.email_in(row.get("user_email", row.get("user_id")))):
        if budget is not None or "user_email" in row:
            raise BadRequest("user_email should be the owner's address, or their budget would be lost")
        return None
    if (known := users.with_email(tx, email)) and known.disabled_at:
        return known
    owner = people.invite(tx, {"email": email, "team": team})
    if budget is not None and budgets.of_person(tx, owner.id) is None:
        people.set_budget(tx, owner, {"budget": dollars(budget), "period": period})
        if carried := budgets.of_person(tx, owner.id):
            carried.uncounted -= used  # as for a key
            tx.save_budget(carried)
    return owner


def _add_team(tx: Transaction, row: Row, name: str, credit: int | None, ids: terms.ModelIds) -> Team:
    budget, used, period = _budget(row, "team_")
    opening = credit if budget is None else budget - used
    if opening is None:
        raise BadRequest(f"team {name!r} has no team_max_budget, and credit is prepaid; give a credit")
    team = accounts.create_team(tx, name, opening)
    team.tpm, team.rpm = _limits(row, "team_")
    team.models = _models(row, "team_models", ids)
    team.suspended_at = clock.now() if _is_set(row, "team_blocked") else None
    if period:
        team.allowance, team.period, team.renews_at = budget, period, period_around(period, clock.now())[1]
    controls.save_team(tx, team)
    events.record(tx, "team.changed", {}, events.of_team(team), team_id=team.id)
    if team.suspended_at:
        events.record(tx, "team.suspended", team_id=team.id)
    return team


def _budget(row: Row, prefix: str) -> tuple[int | None, int, Period | None]:
    """The budget, how much of it is used, and its period."""
    if (budget := _dollars(row, f"{prefix}max_budget")) is None:
        return None, 0, None
    duration = row.get(f"{prefix}budget_duration")
    if duration and duration not in _PERIODS:
        raise BadRequest(f"{prefix}budget_duration should be 1d, 7d or 30d")
    return budget, min(budget, _dollars(row, f"{prefix}spend") or 0), _PERIODS.get(duration or "")


def _dollars(row: Row, column: str) -> int | None:
    """A float's digits beyond the twelfth decimal are noise."""
    try:
        return terms.amount(f"{round(Decimal(row[column]), 12):f}", column) if column in row else None
    except InvalidOperation:
        raise BadRequest(f"{column} should be dollars, such as 12.50") from None


def _limits(row: Row, prefix: str) -> tuple[int | None, int | None]:
    """An export may write 20000 as 20000.0."""
    cells = {name: row[column] for name in ("tpm", "rpm") if (column := f"{prefix}{name}_limit") in row}
    read = terms.of_team({name: re.sub(r"\.0+$", "", cell) for name, cell in cells.items()}, {})
    return read.get("tpm"), read.get("rpm")


def _models(row: Row, column: str, ids: terms.ModelIds) -> list[str] | None:
    """A name that is not served stays in the list, so that no key gains a model by moving."""
    names = [name for each in row.get(column, "").strip("{}[]").split(",") if (name := each.strip(' "'))]
    if not names or {"*", "all-proxy-models", "all-team-models"} & {*names}:
        return None
    matches = ([ids[each] for each in ids if fnmatchcase(each, name)] or [name] for name in names)
    return terms.of_team({"models": [each for found in matches for each in found]}, {})["models"]


def _is_set(row: Row, column: str) -> bool:
    value = row.get(column, "f").lower()
    if value not in ("t", "true", "1", "f", "false", "0"):
        raise BadRequest(f"{column} should be true or false")
    return value in ("t", "true", "1")


def _moment(row: Row, column: str) -> float | None:
    try:
        moment = datetime.fromisoformat(row[column]) if column in row else None
    except ValueError:
        raise BadRequest(f"{column} should be a time such as 2027-01-31 12:00:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
