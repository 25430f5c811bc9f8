"""Usage by day, key, model and label. It is summed after the fact, so that no request waits for it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from ..store import usage, usage_lines
from ..store.database import Store
from ..store.management import Page
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import (
    BY_LABEL,
    DAILY,
    LABELLED,
    OTHER,
    ROLLUPS,
    SUMS,
    Group,
    Only,
    Part,
    Subject,
    Sums,
    Table,
)
from ..store.usage_lines import Line, Report, Selection
from . import label_sums, rollups
from .label_sums import USER

SUM_EVERY = 5
_AT_A_TIME = 200
SCOPE = -1  # no team's, so summing shuts out only another worker's summing and pruning
_NOBODY = Subject(0, 0, 0, "")

Key = TypeVar("Key", bound=Group)


def _merged(parts: Iterable[tuple[Key, Sums]]) -> dict[Key, Sums]:
    merged = defaultdict[Key, Sums](Sums)
    for subject, sums in parts:
        merged[subject].add(sums)
    return merged


def _unsummed(tx: Transaction, team_id: int | None, days: range) -> Iterator[Part]:
    for subject, sums in usage.unsummed(tx):
        if subject.day in days and team_id in (None, subject.team_id):
            yield subject, sums


def _selected(table: Table, only: Only, days: range, by: Sequence[str]) -> list[Selection]:
    filtered = {"team_id": only.team_id, "key_id": only.key_ids, "day": only.on_days_without}
    fields = {*by, *(name for name, value in filtered.items() if value is not None)}
    return [(source, only) for source in rollups.sources(table, fields, days)]


def _unsummed_by(tx: Transaction, only: Only, days: range, by: Sequence[str]) -> dict[Group, Sums]:
    return _merged(
        (tuple(getattr(subject, name) for name in by), sums)
        for subject, sums in _unsummed(tx, only.team_id, days)
        if only.key_ids is None or subject.key_id in only.key_ids
    )


def _summed(
    tx: Transaction, only: Only, days: range, by: Sequence[str], figures: Collection[str]
) -> Iterator[tuple[Group, Sums]]:
    for selection in _selected(DAILY, only, days, by):
        yield from usage.summed(tx, *selection, by, figures)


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

    Only the columns that `figures` names can be relied on. A group for which they are all 0 is left out.
    """
    only, nothing = Only(team.id if team else None, key_ids), Sums()
    found = _merged(chain(_summed(tx, only, days, by, figures), _unsummed_by(tx, only, days, by).items()))
    return {group: sums for group, sums in found.items() if sums != nothing}


def report(
    tx: Transaction,
    team: Team | None,
    days: range,
    by: Sequence[str],
    *,
    key_ids: Collection[int] | None = None,
    tag: str | None = None,
) -> Report:
    """What `lines` need. `by` may also have `end_user`, and `tags`: whole sets, or only the one named."""
    only = Only(team.id if team else None, key_ids)
    labelled = []
    if "tags" in by and ("end_user" in by or not tag):
        labelled = _selected(LABELLED, only, days, by)
    elif tag:  # on its other days, it may be among the names that found no room
        for each in (only._replace(label=tag), only._replace(label=OTHER, on_days_without=tag)):
            labelled += _selected(BY_LABEL, each, days, by)
    elif "end_user" in by:
        labelled = _selected(BY_LABEL, only._replace(label=USER), days, by)
    plain = _selected(DAILY, only, days, [name for name in by if name in DAILY.subject])
    return Report(by, SUMS, plain, _unsummed_by(tx, only, days, by), labelled, tag)


def first_lines(tx: Transaction, whole: Report, most: int) -> tuple[list[Line], int]:
    """And how many there are in all. Keys are many, so the dearest are first found by their cost alone."""
    by = whole.by
    if "key_id" not in by or "day" in by or whole.labelled or not whole.plain:
        return usage_lines.first_lines(tx, whole, most)
    dearest, count = usage_lines.dearest_keys(tx, whole.plain, by, most + 1)
    if count <= most or math.isclose(dearest[-1][1], dearest[-2][1], rel_tol=1e-6, abs_tol=1e6):
        return usage_lines.first_lines(tx, whole, most)  # their tokens may decide
    key_ids = {key_id for key_id, _ in dearest} | {group[by.index("key_id")] for group in whole.added}
    few = whole._replace(plain=[(source, only._replace(key_ids=key_ids)) for source, only in whole.plain])
    lines, with_added = usage_lines.first_lines(tx, few, most)
    if whole.added:  # which may have begun new lines
        count += with_added - usage_lines.first_lines(tx, few._replace(added={}), 1)[1]
    return lines, count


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
    found = usage.daily_after(tx, team_id := team.id if team else None, days, after, size + 1)
    for subject, sums in _unsummed(tx, team_id, days):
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
