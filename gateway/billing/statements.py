"""Statements: the balance before and after some days, and the credits and charges between."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from ..errors import BadRequest
from ..store import balances
from ..store.management import TopUp
from ..store.rows import Key, Team
from ..store.transaction import Transaction
from ..store.usage import DAY, Subject, Sums
from . import dates, label_sums, labels, usage
from .label_sums import OTHER, USER

GROUPINGS = ("model", "key", "user", "tag", "day", "team")
MAX_LINES = 50_000  # past it, a label with many values has no new ones; a fifth further, none has
MANY_VALUES = 1_000
MAX_CREDITS = 1000  # that are listed; all are counted
_FIELDS = {
    "model": "model",
    "key": "key_id",
    "user": "end_user",
    "tag": "tags",
    "day": "day",
    "team": "team_id",
}
_LABELS = {"user": USER, "tag": usage.EVERY_TAG}

Group = tuple[int | str, ...]  # a value for each grouping; empty text where a request had none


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
    lines: list[tuple[Group, Sums]]  # by day if they have one, and then dearest first
    keys: dict[int, Key]
    team_names: dict[int, str]


def groupings(text: str | None) -> tuple[str, ...]:
    by = tuple(dict.fromkeys(filter(None, map(str.strip, (text or "").split(","))))) or ("model",)
    for name in by:
        if name not in GROUPINGS and not (name.startswith("tag:") and name[4:] and name.isprintable()):
            known = ", ".join(GROUPINGS)
            raise BadRequest(f"cannot group by {name[:100]!r}; choose from {known} and tag:NAME", param="by")
    if sum(name.startswith("tag") for name in by) > 1:
        raise BadRequest("group by one tag, or by `tag` for whole sets of them", param="by")
    return by


def read_statement(tx: Transaction, team: Team | None, days: range, by: tuple[str, ...]) -> Statement:
    """`tx` must be a snapshot. Balances are worked back from the ledger's own, so they cannot drift."""
    team = team and tx.team_named(team.name)
    closing = team.balance if team else sum(each.balance for each in balances.every_team(tx))
    closing += sum(sums.cost for _, sums in usage.parts(tx, team, dates.ALL_DAYS[days.stop :]))
    credited, credits = Counter[str](), list[TopUp]()
    for credit in balances.credits_since(tx, team, float(days.start * DAY)):
        if credit.at >= days.stop * DAY:
            closing -= credit.amount
            continue
        credited[credit.kind] += credit.amount
        if len(credits) < MAX_CREDITS:
            credits.append(credit)

    total, lines, key_ids = _lines(tx, team, days, by)
    keys = {key_id: tx.key(key_id) for key_id in key_ids} if {"key", "team"} & set(by) else {}
    names = {key.team.id: key.team.name for key in keys.values()}
    opening = closing - credited.total() + total.cost
    return Statement(team, days, by, opening, closing, dict(credited), credits, total, lines, keys, names)


def _lines(
    tx: Transaction, team: Team | None, days: range, by: tuple[str, ...]
) -> tuple[Sums, list[tuple[Group, Sums]], set[int]]:
    readers = list(map(_reader, by))
    asked = [_LABELS.get(name, name.removeprefix("tag:")) for name in by if name.startswith(("user", "tag"))]
    total, groups, key_ids = Sums(), defaultdict[Group, Sums](Sums), set[int]()
    values = defaultdict[str, set[str]](set)  # of each label, until they are many

    def group_of(subject: Subject) -> Group:
        return tuple(read(subject) for read in readers)

    for subject, sums in usage.parts(tx, team, days, asked):
        group = group_of(subject)
        if group not in groups and subject.is_labelled:
            if len(groups) < MAX_LINES:
                for label, value in label_sums.labels_of(subject).items():
                    if len(values[label]) < MANY_VALUES:
                        values[label].add(value)
            else:
                group = group_of(
                    label_sums.without(subject, lambda label: len(values.get(label, ())) >= MANY_VALUES)
                )
                if group not in groups and len(groups) >= MAX_LINES + MAX_LINES // 5:
                    group = group_of(label_sums.without_any(subject))
        groups[group].add(sums)
        total.add(sums)
        key_ids.add(subject.key_id)

    day = by.index("day") if "day" in by else None
    lines = [(group, sums) for group, sums in groups.items() if sums.requests]
    lines.sort(key=lambda line: (0 if day is None else line[0][day], -line[1].cost, line[0]))
    return total, lines, key_ids


def _reader(grouping: str) -> Callable[[Subject], int | str]:
    if grouping in _FIELDS:
        return attrgetter(_FIELDS[grouping])
    name = grouping.removeprefix("tag:")
    given_up = label_sums.other_of(name)

    def read(subject: Subject) -> str:
        tag = labels.tag_named(subject.tags, name) or labels.tag_named(subject.tags, OTHER) or ""
        return OTHER if tag == given_up else tag

    return read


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
