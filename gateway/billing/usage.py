"""Usage by day, key and model. It is summed after the fact, so that no request waits for it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import chain

from ..errors import StoreUnavailable
from ..store import usage
from ..store.database import Store
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import DAY, Part, Subject, Sums

SUM_EVERY = 5
_AT_A_TIME = 200
_SCOPE = -1  # no team's, so summing shuts out only another worker's summing


def last_days(count: int) -> range:
    today = int(time.time() // DAY)
    return range(today - count + 1, today + 1)


def date_of(day: int) -> date:
    return datetime.fromtimestamp(day * DAY, UTC).date()


def _merged(parts: Iterable[Part]) -> dict[Subject, Sums]:
    merged = defaultdict[Subject, Sums](Sums)
    for subject, sums in parts:
        merged[subject].add(sums)
    return merged


def daily(tx: Transaction, team: Team | None, days: range) -> dict[Subject, Sums]:
    """Exact in a snapshot, since the rows that are not summed yet are read too."""
    parts = chain(usage.summed(tx, team.id if team else None, days[0]), usage.unsummed(tx))
    return _merged(
        part for part in parts if part[0].day in days and (team is None or part[0].team_id == team.id)
    )


def sum_some(tx: Transaction, oldest: int = _AT_A_TIME) -> None:
    usage.add(tx, _merged(usage.take_unsummed(tx, oldest)))


async def keep_summing(store: Store) -> None:
    """In small transactions, between which requests go on."""
    while True:
        with suppress(StoreUnavailable):
            while await store.read(usage.any_unsummed):
                await store.write_within(_SCOPE, sum_some)
        await asyncio.sleep(SUM_EVERY)
