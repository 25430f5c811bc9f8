"""LiteLLM's budgets, of any length and number, as the one budget that a key, a person or a team has here."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from ... import clock
from ...billing.dates import period_around
from ...errors import BadRequest
from ...store.rows import Period
from .export import Record, Row, record

_DAY = 86_400
_LENGTHS: dict[Period, int] = {"month": 30 * _DAY, "week": 7 * _DAY, "day": _DAY}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY, "mo": 30 * _DAY}
_WORDS = {"hourly": "1h", "daily": "1d", "weekly": "1w", "monthly": "1mo"}
_LONGEST = 3650 * _DAY  # anything longer never renews


@dataclass(frozen=True, slots=True)
class Window:
    """One of LiteLLM's budgets."""

    label: str
    amount: int
    left: int
    duration: str  # as it was written
    seconds: int | None  # None if it never renews
    resets_at: float | None

    @property
    def period(self) -> Period:
        """The longest that fits in it."""
        return next((name for name, length in _LENGTHS.items() if length <= (self.seconds or 0)), "day")

    def share(self, period: Period) -> int:
        """The most that each such period may have, if together they are to stay within the amount."""
        if not self.seconds or self.seconds <= _LENGTHS[period]:
            return self.amount
        longest = 31 * _DAY if self.seconds == _LENGTHS["month"] else self.seconds
        return self.amount // math.ceil(longest / _LENGTHS[period])


class Carried(NamedTuple):
    """A budget that is no looser than any of its windows, but for those that are `lost`."""

    amount: int
    used: int
    period: Period | None
    renews_at: float | None
    is_exact: bool
    lost: list[Window]


def windows_of(source: Record, row: Row) -> list[Window]:
    """Where a further window's spending is not known, it is taken to be all that was spent."""
    further = source.cells.get("budget_limits", [])
    if not isinstance(further, list) or not all(isinstance(each, dict) for each in further):
        raise BadRequest(f"{source.label('budget_limits')} should be a JSON array of objects")
    found, spent = [_window(source, "max_budget")], row["key"].mapping("window_spend")
    for each in further:
        spend = spent.get(f"{source.table} {each.get('budget_duration')}", source.cells.get("spend"))
        cells = each | {"spend": spend, "budget_reset_at": each.get("reset_at")}
        found.append(_window(record(source.table, cells), "budget_limits"))
    return [each for each in found if each]


def _window(source: Record, column: str) -> Window | None:
    if (amount := source.dollars("max_budget")) is None:
        return None
    duration = source.text("budget_duration").lower()
    span = re.fullmatch(r"([0-9]{1,9}) ?(mo|[smhdw])", _WORDS.get(duration, duration))
    seconds = int(span[1]) * _UNITS[span[2]] if span else 0
    left = max(0, amount - (source.dollars("spend") or 0))
    renews = seconds if 0 < seconds <= _LONGEST else None
    return Window(source.label(column), amount, left, duration, renews, source.moment("budget_reset_at"))


def carry(windows: list[Window]) -> Carried | None:
    """One budget cannot both renew and end. Where both are asked of it, the first window decides."""
    if not windows:
        return None
    first, left = windows[0], min(each.left for each in windows)
    renewing = [each for each in windows if each.seconds]
    ending = [each for each in windows if not each.seconds]
    if not first.seconds:
        amount = min(each.amount for each in ending)
        left = min(each.left for each in ending)
        lost = [each for each in renewing if each.left < left]
        return Carried(amount, amount - left, None, None, not any(each.duration for each in ending), lost)

    def each_period(period: Period) -> int:
        return min(each.share(period) for each in renewing)

    period = max((each.period for each in renewing), key=lambda name: each_period(name) / _LENGTHS[name])
    amount = each_period(period)
    renews_at = max(_first_renewal(each, period, amount) for each in renewing)
    is_exact = any((each.amount, each.seconds) == (amount, _LENGTHS[period]) for each in renewing)
    return Carried(amount, amount - min(amount, left), period, renews_at, is_exact, ending)


def _first_renewal(window: Window, period: Period, amount: int) -> float:
    """Late enough that what is left of the window lasts until LiteLLM would have reset it."""
    now, length = clock.now(), _LENGTHS[period]
    soonest = period_around(period, now)[1]
    seconds = window.seconds or 0
    unknown = now + seconds if seconds > length and window.left < window.amount else 0
    resets_at = min(window.resets_at or unknown, now + seconds + _DAY)
    if not amount or (spare := window.left // amount - 1) <= 0:
        return max(soonest, resets_at)
    return period_around(period, max(now, resets_at - min(spare * length, _LONGEST) - 1))[1]
