"""Coarser copies of the daily sums, and which of them a report reads.

With 50,000 keys a month has nearly a million daily sums, which are too many to add up for each page.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from ..store.usage import BY_LABEL, DAILY, MODEL_DAYS, ROLLUPS, Part, Source, Subject, Table
from . import dates


class Rollup(NamedTuple):
    """The sums of a table, by fewer fields. One without `day` is by month, under its first day."""

    level: int  # as it is stored
    of: Table
    fields: set[str]


_ROLLUPS = (  # of those that fit, the first is the smallest
    Rollup(MODEL_DAYS, DAILY, {"day", "model"}),
    Rollup(2, DAILY, {"team_id", "model"}),
    Rollup(3, DAILY, {"team_id", "key_id"}),
    Rollup(4, DAILY, {"team_id", "day"}),
    Rollup(5, BY_LABEL, {"team_id", "label", "end_user", "tags"}),
    Rollup(6, DAILY, {"team_id", "key_id", "model"}),
    Rollup(7, DAILY, {"team_id", "day", "model"}),
)
_MONTH_AS_DAYS = 4  # a month's rollup has about as many rows as so many days
_month_around = lru_cache(dates.month_around)


def parts(table: Table, added: Iterable[Part]) -> Iterator[Part]:
    """What these additions to a table add to its rollups."""
    for subject, sums in added:
        for rollup in _ROLLUPS:
            if rollup.of is table:
                blank = Subject(0, _month_around(subject.day).start, 0, "", level=rollup.level)
                yield blank._replace(**{name: getattr(subject, name) for name in rollup.fields}), sums


def sources(table: Table, fields: set[str], days: range) -> list[Source]:
    """The fewest rows that have these fields, and add up to these days."""
    fitting = [each for each in _ROLLUPS if each.of is table and fields <= each.fields]
    by_day = next((each for each in fitting if "day" in each.fields), None)
    finest = partial(Source, ROLLUPS, by_day.level) if by_day else partial(Source, table, None)
    if not days:
        return []
    if not fitting or fitting[0] is by_day:
        return [finest(days)]
    first, last = _month_around(days.start), _month_around(days[-1])
    start = first.start if _is_most_of(first, days) else first.stop
    stop = last.stop if _is_most_of(last, days) else last.start
    if start >= stop:
        return [finest(days)]
    added = range(days.start, start), range(stop, days.stop)
    taken_off = range(start, days.start), range(days.stop, stop)
    return [
        Source(ROLLUPS, fitting[0].level, range(start, _month_around(stop - 1).start + 1)),
        *map(finest, filter(None, added)),
        *(finest(each, -1) for each in taken_off if each),
    ]


def _is_most_of(month: range, days: range) -> bool:
    """Whether it is less work to read the month's rollup, and take off its other days."""
    others = [day for day in month if day not in days]
    past = range(month.start, min(month.stop, dates.today() + 1))
    return not others or 2 * sum(day in past for day in others) + _MONTH_AS_DAYS < len(past)
