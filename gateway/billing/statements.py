"""Statements: the balance before and after some days, and the credits and charges between."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from ..errors import BadRequest
from ..store import balances, usage_lines
from ..store.management import TopUp
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import Sums
from ..store.usage_lines import Line
from . import dates, usage

GROUPINGS = ("model", "key", "user", "tag", "day", "team")
MAX_CREDITS = 1000  # that are listed; all are counted
_FIELDS = {
    "model": "model",
    "key": "key_id",
    "user": "end_user",
    "tag": "tags",
    "day": "day",
    "team": "team_id",
}


@dataclass(slots=True)
class Statement:
    """`opening` plus the credits, less `total.cost`, is `closing`; and the lines add up to `total`."""

    team: Team | None  # None stands for all teams
    days: range
    by: tuple[str, ...]
    opening: int
    closing: int
    credited: dict[str, int]  # by kind
    credits: list[TopUp]
    total: Sums
    lines: Iterable[Line]  # by day if they have one, and then dearest first
    more_lines: int  # past those that are shown


def groupings(text: str | None) -> tuple[str, ...]:
    by = tuple(dict.fromkeys(filter(None, map(str.strip, (text or "").split(","))))) or ("model",)
    for name in by:
        if name not in GROUPINGS and not (re.fullmatch("tag:[^=]+", name) and name.isprintable()):
            known = ", ".join(GROUPINGS)
            raise BadRequest(f"cannot group by {name[:100]!r}; choose from {known} and tag:NAME", param="by")
    if sum(name.startswith("tag") for name in by) > 1:
        raise BadRequest("group by one tag, or by `tag` for whole sets of them", param="by")
    return by


def read_statement(
    tx: Transaction, team: Team | None, days: range, by: tuple[str, ...], shown: int | None = None
) -> Statement:
    """`tx` must be a snapshot. Balances are worked back from the ledger's own, so they cannot drift.

    With `shown`, it has only the first lines, and counts the others. Without, they are streamed from `tx`.
    """
    team = team and tx.team_named(team.name)
    closing = team.balance if team else balances.in_all(tx)
    later = dates.ALL_DAYS[days.stop :]
    closing += Sums.of(usage.totals(tx, team, later, ()).values()).cost
    closing -= sum(balances.credited(tx, team, later).values())
    credited, credits = balances.credited(tx, team, days), balances.first_credits(tx, team, days, MAX_CREDITS)
    total = Sums.of(usage.totals(tx, team, days, ()).values())
    opening = closing - sum(credited.values()) + total.cost
    tag = next((name[4:] for name in by if name.startswith("tag:")), None)
    report = usage.report(tx, team, days, [_FIELDS[name.partition(":")[0]] for name in by], tag=tag)
    statement = partial(Statement, team, days, by, opening, closing, credited, credits, total)
    if shown is None:
        return statement(usage_lines.lines(tx, report), 0)
    lines, count = usage.first_lines(tx, report, shown)
    return statement(lines, count - len(lines))


def balance_sheet(statement: Statement) -> list[tuple[str, int]]:
    """The last amount is the sum of those before it."""
    credits = [
        (f"{kind.replace('top_up', 'top-up').replace('_', ' ').capitalize()}s", amount)
        for kind, amount in statement.credited.items()
    ]
    return [
        ("Opening balance", statement.opening),
        *credits,
        ("Charges", -statement.total.cost),
        ("Closing balance", statement.closing),
    ]
