"""The spans of days that a page offers beside its dates."""

from ..gateway.billing import dates


def spans() -> list[tuple[str, str, str]]:
    """Each one's name, and its first and last day."""
    this_month = dates.month_around(dates.today())
    months = (dates.month_around(this_month.start - 1), this_month)
    named = {
        "Today": dates.last_days(1),
        "7 days": dates.last_days(7),
        "30 days": dates.last_days(30),
        **{f"{dates.date_of(month.start):%B}": month for month in months},
    }
    return [(name, str(dates.date_of(days[0])), str(dates.date_of(days[-1]))) for name, days in named.items()]
