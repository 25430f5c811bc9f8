"""Days as the sums number them, from 1970 in UTC; periods; and both as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from .. import clock
from ..errors import BadRequest
from ..store.rows import Period
from ..store.usage import DAY

_EPOCH = date(1970, 1, 1)
ALL_DAYS = range((date(9999, 1, 1) - _EPOCH).days)


def today() -> int:
    return int(clock.now() // DAY)


def last_days(count: int) -> range:
    last = today()
    return range(last - count + 1, last + 1)


def date_of(day: int) -> date:
    return _EPOCH + timedelta(day)


def month_around(day: int) -> range:
    first = date_of(day).replace(day=1)
    return range((first - _EPOCH).days, ((first + timedelta(31)).replace(day=1) - _EPOCH).days)


def period_around(period: Period, now: float) -> tuple[float, float]:
    """Its start and end, at 00:00 UTC. A week begins on Monday."""
    day = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if period == "month":
        start = day.replace(day=1)
        end = (start + timedelta(31)).replace(day=1)
    else:
        start = day - timedelta(day.weekday() if period == "week" else 0)
        end = start + timedelta(7 if period == "week" else 1)
    return start.timestamp(), end.timestamp()


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def between(first: str | None, last: str | None) -> range:
    """Both are included, and one that is left out sets no bound."""
    days = range(_day(first, "from") if first else 0, _day(last, "to") + 1 if last else ALL_DAYS.stop)
    if not days:
        raise BadRequest("`from` is later than `to`", param="from")
    return days


def of_statement(month: str | None, first: str | None, last: str | None) -> range:
    """This month by default. Without `last` it runs to today, and without `first` from that month's start."""
    if month and (first or last):
        raise BadRequest("give either a month, or `from` and `to`", param="month")
    if month:
        with suppress(BadRequest):
            return month_around(_day(f"{month}-01", "month"))
        raise BadRequest("`month` must be a month, such as 2026-12", param="month")
    if not (first or last):
        return month_around(today())
    days = between(first, last)
    start = days.start if first else month_around(days[-1]).start
    return range(start, days.stop if last else max(start, today()) + 1)


def _day(text: str, param: str) -> int:
    if text in ("today", "yesterday"):
        return today() - (text == "yesterday")
    with suppress(ValueError):
        day = (date.fromisoformat(text) - _EPOCH).days
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text) and day in ALL_DAYS:
            return day
    raise BadRequest(f"`{param}` must be a date such as 2026-12-31, or `today` or `yesterday`", param=param)
