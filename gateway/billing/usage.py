"""Usage by day, key, model and label. It is summed after the fact, so that no request waits for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from ..store import usage
from ..store.database import Store
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import BY_LABEL, DAILY, LABELLED, Part, Subject, Sums
from . import label_sums
from .label_sums import OTHER, USER

SUM_EVERY = 5
EVERY_TAG = "*"  # in place of a label
_AT_A_TIME = 200
SCOPE = -1  # no team's, so summing shuts out only another worker's summing and pruning


def _merged(parts: Iterable[Part]) -> dict[Subject, Sums]:
    merged = defaultdict[Subject, Sums](Sums)
    for subject, sums in parts:
        merged[subject].add(sums)
    return merged


def _unsummed(tx: Transaction, team: Team | None, days: range) -> Iterator[Part]:
    for subject, sums in usage.unsummed(tx):
        if subject.day in days and (team is None or subject.team_id == team.id):
            yield subject, sums


def parts(tx: Transaction, team: Team | None, days: range, labels: Collection[str] = ()) -> Iterator[Part]:
    """To be added up: a subject may come more than once. Exact in a snapshot, unsummed rows included.

    Of a subject's end user and tags, only those of `labels` can be relied on.
    """
    team_id = team.id if team else None
    for subject, sums in chain(usage.summed(tx, DAILY, team_id, days), _unsummed(tx, team, days)):
        yield subject if labels else subject.unlabelled, sums
    for subject, sums in _labelled(tx, team_id, days, labels) if labels else ():
        yield subject, sums
        yield subject.unlabelled, -sums


def _labelled(tx: Transaction, team_id: int | None, days: range, labels: Collection[str]) -> Iterator[Part]:
    if len(labels) > 1 or EVERY_TAG in labels:
        yield from usage.summed(tx, LABELLED, team_id, days)
        return
    [label], kept_on = labels, set[tuple[int, int]]()
    for subject, sums in usage.summed(tx, BY_LABEL, team_id, days, label):
        kept_on.add((subject.team_id, subject.day))
        yield subject, sums
    if label != USER:  # on its other days, it may be among the names that found no room
        nameless = usage.summed(tx, BY_LABEL, team_id, days, OTHER)
        yield from (part for part in nameless if (part[0].team_id, part[0].day) not in kept_on)


def daily(tx: Transaction, team: Team | None, days: range) -> dict[Subject, Sums]:
    return _merged(parts(tx, team, days))


def sum_some(tx: Transaction, oldest: int = _AT_A_TIME) -> None:
    taken = _merged(usage.take_unsummed(tx, oldest)).items()
    usage.add(tx, DAILY, _merged((subject.unlabelled, sums) for subject, sums in taken))
    added = list(label_sums.bounded(tx, {subject: sums for subject, sums in taken if subject.is_labelled}))
    for table in (BY_LABEL, LABELLED):
        usage.add(tx, table, _merged(part for target, part in added if target is table))


async def sum_all(store: Store) -> None:
    """In small transactions, between which requests go on."""
    at_least = 1
    while await store.read(usage.any_unsummed, at_least):
        await store.write_within(SCOPE, sum_some)
        at_least = _AT_A_TIME  # or steady traffic would be summed a few rows at a time, without rest
