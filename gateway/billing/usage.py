"""Usage by day, key, model and label. It is summed after the fact, so that no request waits for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain

from ..store import usage
from ..store.database import Store
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import DAILY, LABELLED, Part, Subject, Sums

SUM_EVERY = 5
OTHER = "(other)"
# The sums are kept for good, so a team's day has only so many. New tags are given up first, then new users.
MAX_SUMS_WITH_TAGS = 5_000
MAX_SUMS_WITH_USERS = 20_000
_AT_A_TIME = 200
_SCOPE = -1  # no team's, so summing shuts out only another worker's summing


def _merged(parts: Iterable[Part]) -> dict[Subject, Sums]:
    merged = defaultdict[Subject, Sums](Sums)
    for subject, sums in parts:
        merged[subject].add(sums)
    return merged


def _unsummed(tx: Transaction, team: Team | None, days: range) -> Iterator[Part]:
    for subject, sums in usage.unsummed(tx):
        if subject.day in days and (team is None or subject.team_id == team.id):
            yield subject, sums


def parts(tx: Transaction, team: Team | None, days: range, *, labelled: bool = False) -> Iterator[Part]:
    """To be added up: a subject may come more than once. Exact in a snapshot, unsummed rows included."""
    team_id = team.id if team else None
    for subject, sums in chain(usage.summed(tx, DAILY, team_id, days), _unsummed(tx, team, days)):
        yield subject if labelled else subject.unlabelled, sums
    if labelled:
        for subject, sums in usage.summed(tx, LABELLED, team_id, days):
            yield subject, sums
            yield subject.unlabelled, -sums


def daily(tx: Transaction, team: Team | None, days: range) -> dict[Subject, Sums]:
    return _merged(parts(tx, team, days))


def sum_some(tx: Transaction, oldest: int = _AT_A_TIME) -> None:
    taken = _merged(usage.take_unsummed(tx, oldest)).items()
    usage.add(tx, DAILY, _merged((subject.unlabelled, sums) for subject, sums in taken))
    count = cache(partial(usage.count_labelled, tx))

    def bounded(subject: Subject) -> Subject:
        kept = count(subject.team_id, subject.day)
        if kept >= MAX_SUMS_WITH_TAGS and subject.tags and not usage.has_labelled(tx, subject):
            subject = subject._replace(tags=OTHER)
        if kept >= MAX_SUMS_WITH_USERS and subject.end_user and not usage.has_labelled(tx, subject):
            subject = subject._replace(end_user=OTHER)
        return subject

    usage.add(tx, LABELLED, _merged((bounded(each), sums) for each, sums in taken if each.is_labelled))


async def sum_all(store: Store) -> None:
    """In small transactions, between which requests go on."""
    at_least = 1
    while await store.read(usage.any_unsummed, at_least):
        await store.write_within(_SCOPE, sum_some)
        at_least = _AT_A_TIME  # or steady traffic would be summed a few rows at a time, without rest
