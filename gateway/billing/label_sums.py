"""Which end users and tags the daily sums keep. They are kept for good, so a team's day has only so many.

A label is the end user, or a tag's name. Each has sums of its own, which no other can use up.
Their combinations have sums too, in which the labels with the most values are given up first.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial

from ..store import usage
from ..store.transaction import Transaction
from ..store.usage import BY_LABEL, LABELLED, OTHER, Part, Subject, Sums

USER = ""  # the end user's label, which no tag has for a name

MAX_USER_SUMS = 20_000
MAX_TAG_SUMS = 5_000  # for each name
CROWDED = 100_000  # sums of all labels; past it, a tag has only `NARROW`
MAX_BARE_NAMES = 1_000  # ids are often sent as tags without a value, so they leave room for those with one
MAX_NAMES = 1_200

WIDE, NARROW = 1_000, 200  # sums of one label
# Past so many combinations, a new one gives up wide tags; a wide end user; all but narrow labels; and all.
COMBINATIONS = (5_000, 25_000, 30_000, 35_000)


def labels_of(subject: Subject) -> dict[str, str]:
    """Its end user and each whole tag, by label."""
    tags = {tag.partition("=")[0]: tag for tag in subject.tags.split(",") if tag}
    return {USER: subject.end_user, **tags} if subject.end_user else tags


def other_of(label: str) -> str:
    """What stands for the values that a label has given up."""
    return OTHER if label in (USER, OTHER) else f"{label}={OTHER}"


def without(subject: Subject, gives_up: Callable[[str], bool]) -> Subject:
    labels = labels_of(subject).items()
    return _with(subject, {label: other_of(label) if gives_up(label) else value for label, value in labels})


def without_any(subject: Subject) -> Subject:
    """The tags' names go too."""
    return subject._replace(end_user=subject.end_user and OTHER, tags=subject.tags and OTHER)


def _with(subject: Subject, labels: dict[str, str]) -> Subject:
    tags = sorted(tag for label, tag in labels.items() if label != USER)
    return subject._replace(end_user=labels.get(USER, ""), tags=",".join(tags))


def _alone(subject: Subject, label: str, value: str) -> Subject:
    return _with(subject, {label: value})._replace(label=label)


class _Day:
    """How many sums one team's day has, and so what a new one may keep."""

    def __init__(
        self, tx: Transaction, alone: set[Subject], combined: set[Subject], team_id: int, day: int
    ) -> None:
        """The sets hold subjects that are known to have a sum."""
        self._alone, self._combined = alone, combined
        self._sums = Counter(usage.count_by_label(tx, team_id, day))
        self._total, self._names = self._sums.total(), len(self._sums.keys() - {USER, OTHER})
        self._combinations = usage.count_labelled(tx, team_id, day)

    def admit(self, subject: Subject) -> dict[str, str]:
        """Its labels, as their own sums keep them. Tags whose names find no room become one `(other)`."""
        kept = {}
        for label, value in labels_of(subject).items():
            if not self._has_room_for_name(label, value):
                label = value = OTHER
            elif (own := _alone(subject, label, value)) not in self._alone:
                if self._sums[label] < self._most_sums(label):
                    self._alone.add(own)
                    self._names += label != USER and label not in self._sums
                    self._sums[label] += 1
                    self._total += 1
                else:
                    value = other_of(label)
            kept[label] = value
        return kept

    def combine(self, subject: Subject) -> Subject:
        if subject in self._combined:
            return subject
        stage = sum(self._combinations >= most for most in COMBINATIONS)
        if stage == len(COMBINATIONS):
            return without_any(subject)
        if stage:
            most = NARROW if stage > 2 else WIDE
            subject = without(
                subject, lambda label: self._sums[label] > most and (stage > 1 or label != USER)
            )
        if subject not in self._combined:  # perhaps one too many, until the next batch counts again
            self._combined.add(subject)
            self._combinations += 1
        return subject

    def _has_room_for_name(self, label: str, value: str) -> bool:
        most = MAX_BARE_NAMES if value == label else MAX_NAMES
        return label == USER or label in self._sums or self._names < most

    def _most_sums(self, label: str) -> int:
        return MAX_USER_SUMS if label == USER else MAX_TAG_SUMS if self._total < CROWDED else NARROW


def bounded(tx: Transaction, parts: dict[Subject, Sums]) -> Iterator[tuple[usage.Table, Part]]:
    """What these add to the sums of each label, and to those of the combinations."""
    alone = {_alone(subject, *each) for subject in parts for each in labels_of(subject).items()}
    days = cache(partial(_Day, tx, usage.stored(tx, BY_LABEL, alone), usage.stored(tx, LABELLED, parts)))
    for subject, sums in parts.items():
        day = days(subject.team_id, subject.day)
        kept = day.admit(subject)
        for each in kept.items():
            yield BY_LABEL, (_alone(subject, *each), sums)
        yield LABELLED, (day.combine(_with(subject, kept)), sums)
