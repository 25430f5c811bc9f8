"""Statements: the balance before and after some days, and the credits and charges between."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter, itemgetter

from ..errors import BadRequest
from ..store import balances, management
from ..store.management import KeyName, TopUp
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import DAY, Part, Subject, Sums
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
    more_lines: int  # past those that are shown
    keys: dict[int, KeyName]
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


def read_statement(
    tx: Transaction, team: Team | None, days: range, by: tuple[str, ...], shown: int | None = None
) -> Statement:
    """`tx` must be a snapshot. Balances are worked back from the ledger's own, so they cannot drift.

    With `shown`, it has only the first lines, and counts the others.
    """
    team = team and tx.team_named(team.name)
    closing = team.balance if team else balances.in_all(tx)
    closing += sum(sums.cost for sums in usage.totals(tx, team, dates.ALL_DAYS[days.stop :], ()).values())
    credited, credits = Counter[str](), list[TopUp]()
    for credit in balances.credits_since(tx, team, float(days.start * DAY)):
        if credit.at >= days.stop * DAY:
            closing -= credit.amount
            continue
        credited[credit.kind] += credit.amount
        if len(credits) < MAX_CREDITS:
            credits.append(credit)

    total = Sums.of(usage.totals(tx, team, days, ()).values())
    lines, count = _lines(tx, team, days, by, shown)

    def ids(grouping: str) -> set[int]:
        place = by.index(grouping) if grouping in by else None
        return set() if place is None else {int(group[place]) for group, _ in lines}

    keys, names = management.key_names(tx, ids("key")), management.team_names(tx, ids("team"))
    opening = closing - credited.total() + total.cost
    return Statement(
        team,
        days,
        by,
        opening,
        closing,
        dict(credited),
        credits,
        total,
        lines,
        count - len(lines),
        keys,
        names,
    )


def _lines(
    tx: Transaction, team: Team | None, days: range, by: tuple[str, ...], shown: int | None
) -> tuple[list[tuple[Group, Sums]], int]:
    """The first of them, and the number of all."""
    fields = [_FIELDS[name.partition(":")[0]] for name in by]
    asked = [_LABELS.get(name, name.removeprefix("tag:")) for name in by if name.startswith(("user", "tag"))]
    count = None
    if asked:
        groups = _grouped(usage.labelled_parts(tx, team, days, fields, asked), by)
    elif shown and "key" in by and "day" not in by:
        groups, count = usage.dearest(tx, team, days, fields, shown)
    else:
        groups = usage.totals(tx, team, days, fields)
    lines = sorted((line for line in groups.items() if line[1].requests), key=itemgetter(0))
    lines.sort(key=lambda line: line[1].cost, reverse=True)
    if "day" in by:
        lines.sort(key=lambda line: line[0][by.index("day")])
    return lines[:shown], count or len(lines)


def _grouped(parts: Iterable[Part], by: tuple[str, ...]) -> dict[Group, Sums]:
    readers, groups = list(map(_reader, by)), defaultdict[Group, Sums](Sums)
    values = defaultdict[str, set[str]](set)  # of each label, until they are many

    def group_of(subject: Subject) -> Group:
        return tuple([read(subject) for read in readers])

    for subject, sums in parts:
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
    return groups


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
