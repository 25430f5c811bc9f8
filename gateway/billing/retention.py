"""Forgetting old log rows. Their cost is carried forward by key, so that balances stay auditable."""

from collections import Counter

from .. import clock
from ..store.database import Store
from ..store.transaction import Transaction
from .audit import carried_total
from .usage import SCOPE, sum_some

_AT_A_TIME = 500


def prune(tx: Transaction, before: float) -> int:
    sum_some(tx, _AT_A_TIME)  # a row that left unsummed would be missing from the charts for good
    spent = Counter[int]()
    removed = tx.take_old_entries(before, _AT_A_TIME)
    for key_id, cost in removed:
        spent[key_id] += cost
    for key_id, amount in spent.items():
        tx.add_to_total(carried_total(key_id), amount)
    return len(removed)


async def prune_log(store: Store, days: int) -> None:
    """In small transactions, between which requests go on."""
    while await store.write_within(SCOPE, prune, clock.now() - days * 86400):
        pass
