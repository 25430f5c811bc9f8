"""The daily sums as the admin API lists them, a page at a time."""

import re
from typing import cast

from ...generated.models import AdminUsage, AdminUsageRow
from ..billing import usage
from ..billing.dates import date_of
from ..errors import BadRequest
from ..store import management
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import Subject, place
from .statement_records import of_sums

_CURSOR = re.compile(r"(\d{1,9}):(\d{1,18}):(\d{1,18}):([^\0]*)")


def read_page(tx: Transaction, team: Team | None, days: range, size: int, after: str | None) -> AdminUsage:
    page = usage.daily(tx, team, days, size, None if after is None else _subject_at(after))
    names = management.team_names(tx, {subject.team_id for subject, _ in page.rows})
    dates = {day: date_of(day).isoformat() for day in days}
    rows = [
        {
            "day": dates[subject.day],
            "team": names[subject.team_id],
            "key_id": subject.key_id,
            "model": subject.model or None,
            **of_sums(sums),
        }
        for subject, sums in page.rows
    ]
    cursor = ":".join(map(str, place(page.rows[-1][0]))) if page.has_more else None
    return {"data": cast(list[AdminUsageRow], rows), "has_more": page.has_more, "next": cursor}


def _subject_at(cursor: str) -> Subject:
    if not (match := _CURSOR.fullmatch(cursor)):
        raise BadRequest("`after` must be the `next` of an earlier page", param="after")
    day, team_id, key_id = map(int, match.groups()[:3])
    return Subject(team_id, day, key_id, match[4])
