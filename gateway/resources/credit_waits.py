"""Jobs that wait for credit which other requests hold. They rest in the store until they would fit."""

from collections import Counter, defaultdict
from functools import cache

from .. import clock
from ..billing.budgets import Funds, funds_of, subjects_of
from ..billing.standing import key_state
from ..store import jobs
from ..store.database import Store
from ..store.transaction import Transaction

POLL_EVERY = 1


async def wake_those_that_fit(store: Store) -> bool:
    """False if there were none."""
    payers = await store.poll(jobs.payers_short_of_credit())
    found = await store.read(_fitting, payers) if payers else {}
    for team_id, fitting in found.items():
        await store.write_within(team_id, jobs.wake, fitting, clock.now())
    return bool(found)


def _fitting(tx: Transaction, payers: list[tuple[int, str | None, int]]) -> dict[int, list[jobs.Waiting]]:
    """By team: as many as the free credit would serve, and any whose key has stopped, to be ended.

    While nothing is freed, it reads only each payer's funds, however many of their jobs wait.
    """
    found, promised, key = defaultdict[int, list[jobs.Waiting]](list), Counter[int](), cache(tx.key)

    def claims(funds: Funds, needed: int) -> int | None:
        # With less funds than it once needed, a job is lowered or refused as soon as nothing is held.
        needed = min(needed, funds.left) if key_state(funds.key) == "active" else 0
        return needed if needed <= max(0, funds.free - promised[funds.key.team.id]) else None

    for key_id, end_user, least in payers:
        funds = funds_of(tx, key(key_id), subjects_of(key(key_id), end_user), clock.now())
        if claims(funds, least) is not None:
            for job, needed in jobs.short_of_credit(tx, key_id, end_user):
                if (claimed := claims(funds, needed)) is not None:
                    promised[job.team_id] += claimed
                    found[job.team_id].append(job)
    return found
