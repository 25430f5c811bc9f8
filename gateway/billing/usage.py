"""Usage by day, key, model and label. It is summed after the fact, so that no request waits for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from ..store import usage
from ..store.database import Store
from ..store.management import Page
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import BY_LABEL, DAILY, LABELLED, ROLLUPS, SUMS, Group, Only, Part, Subject, Sums, Table
from . import label_sums, rollups
from .label_sums import OTHER, USER

SUM_EVERY = 5
EVERY_TAG = "*"  # in place of a label
_AT_A_TIME = 200
SCOPE = -1  # no team's, so summing shuts out only another worker's summing and pruning
_NOBODY = Subject(0, 0, 0, "")


def _merged(parts: Iterable[Part]) -> dict[Subject, Sums]:
    merged = defaultdict[Subject, Sums](Sums)
    for subject, sums in parts:
        merged[subject].add(sums)
    return merged


def _unsummed(tx: Transaction, team: Team | None, days: range) -> Iterator[Part]:
    for subject, sums in usage.unsummed(tx):
        if subject.day in days and (team is None or subject.team_id == team.id):
            yield subject, sums


def _summed(
    tx: Transaction, table: Table, only: Only, days: range, by: Sequence[str], figures: Collection[str] = SUMS
) -> Iterator[tuple[Group, Sums]]:
    filtered = {"team_id": only.team_id, "key_id": only.key_ids, "day": only.on_days_without}
    fields = {*by, *(name for name, value in filtered.items() if value is not None)}
    for source in rollups.sources(table, fields, days):
        yield from usage.summed(tx, source, only, by, figures)


def totals(
    tx: Transaction,
    team: Team | None,
    days: range,
    by: Sequence[str],
    *,
    key_ids: Collection[int] | None = None,
    figures: Collection[str] = SUMS,
) -> dict[Group, Sums]:
    """By any of `team_id`, `day`, `key_id` and `model`. Exact in a snapshot, unsummed rows included.

    Only the columns that `figures` names can be relied on.
    """
    unsummed = (
        (tuple(getattr(subject, name) for name in by), sums)
        for subject, sums in _unsummed(tx, team, days)
        if key_ids is None or subject.key_id in key_ids
    )
    only, found = Only(team.id if team else None, key_ids), dict[Group, Sums]()
    for group, sums in chain(_summed(tx, DAILY, only, days, by, figures), unsummed):
        if (earlier := found.setdefault(group, sums)) is not sums:
            earlier.add(sums)
    return found


def dearest(
    tx: Transaction, team: Team | None, days: range, by: Sequence[str], most: int
) -> tuple[dict[Group, Sums], int]:
    """The totals that cost most, and how many there are in all. `by` has `key_id`, and no `day`."""
    sources = rollups.sources(DAILY, {*by, "team_id"}, days)
    groups, count = usage.dearest(tx, sources, team.id if team else None, days, by, most)
    found = totals(tx, team, days, by, key_ids={group[by.index("key_id")] for group in groups})
    return {group: found[group] for group in groups}, count


def labelled_parts(
    tx: Transaction, team: Team | None, days: range, by: Sequence[str], labels: Collection[str]
) -> Iterator[Part]:
    """To be added up: a subject may come more than once. `by` also has `end_user`, `tags` or both.

    Of a subject, only those fields can be relied on, and of its tags only those of `labels`.
    """

    def parts(table: Table, only: Only, fields: Sequence[str]) -> Iterator[Part]:
        names = [*fields, *Subject._fields]  # a group's values, and then blanks
        arranged = itemgetter(*map(names.index, Subject._fields))
        for group, sums in _summed(tx, table, only, days, fields):
            yield Subject._make(arranged(group + _NOBODY)), sums

    only = Only(team.id if team else None)
    yield from parts(DAILY, only, [name for name in by if name in DAILY.subject])
    yield from _unsummed(tx, team, days)
    if len(labels) > 1 or EVERY_TAG in labels:
        labelled = parts(LABELLED, only, by)
    else:
        [label] = labels
        labelled = parts(BY_LABEL, only._replace(label=label), by)
        if label != USER:  # on its other days, it may be among the names that found no room
            labelled = chain(labelled, parts(BY_LABEL, only._replace(label=OTHER, on_days_without=label), by))
    counted_twice = defaultdict[Group, Sums](Sums)
    for subject, sums in labelled:
        counted_twice[subject[: len(DAILY.subject)]].add(sums)
        yield subject, sums
    for unlabelled, sums in counted_twice.items():
        yield Subject(*unlabelled), -sums


def first_charged(tx: Transaction, days: range) -> dict[int, int]:
    """The first of the days on which each team was charged."""
    [source] = rollups.sources(DAILY, {"team_id", "day"}, days)
    first = usage.first_charged(tx, source)
    for subject, sums in _unsummed(tx, None, days):
        if sums.cost:
            first[subject.team_id] = min(subject.day, first.get(subject.team_id, subject.day))
    return first


def daily(tx: Transaction, team: Team | None, days: range, size: int, after: Subject | None) -> Page[Part]:
    """By day, team, key and model."""
    after = max(after or _NOBODY, _NOBODY._replace(day=days.start), key=usage.place)
    found = usage.daily_after(tx, team.id if team else None, days, after, size + 1)
    for subject, sums in _unsummed(tx, team, days):
        if usage.place(subject) > usage.place(after):
            found.setdefault(subject.unlabelled, Sums()).add(sums)
    ordered = sorted(found.items(), key=lambda part: usage.place(part[0]))
    return Page(ordered[:size], len(ordered) > size)


def sum_some(tx: Transaction, oldest: int = _AT_A_TIME) -> None:
    taken = _merged(usage.take_unsummed(tx, oldest)).items()
    labelled = {subject: sums for subject, sums in taken if subject.is_labelled}
    added = [(DAILY, (subject.unlabelled, sums)) for subject, sums in taken]
    added += label_sums.bounded(tx, labelled)
    rolled_up = list[Part]()
    for table in (DAILY, BY_LABEL, LABELLED):
        parts = [part for target, part in added if target is table]
        rolled_up += rollups.parts(table, parts)
        usage.add(tx, table, _merged(parts))
    usage.add(tx, ROLLUPS, _merged(rolled_up))


async def sum_all(store: Store) -> None:
    """In small transactions, between which requests go on."""
    at_least = 1
    while await store.read(usage.any_unsummed, at_least):
        await store.write_within(SCOPE, sum_some)
        at_least = _AT_A_TIME  # or steady traffic would be summed a few rows at a time, without rest
