"""Mending the rows that a clock dated ahead, once it has been put back."""

from ..clock import MAX_SKEW
from .transaction import Transaction

LONGEST_POSTPONEMENT = 300  # seconds; no job or message waits longer at a time


def bring_back(tx: Transaction, now: float) -> None:
    """Or a dead worker's holds and jobs would wait, and old traffic would count again, at that later time."""
    ahead = now + MAX_SKEW
    tx.run("delete from traffic where second > ?", ahead)
    tx.run("update workers set seen_at = ? where seen_at > ?", now, ahead)
    tx.run("update holds set at = ? where at > ?", now, ahead)
    tx.run("update outbox set due_at = ? where due_at > ?", now, ahead + LONGEST_POSTPONEMENT)
    tx.run("update outages set confirmed_at = ? where confirmed_at > ?", now, ahead)
    tx.run("update jobs set due_at = ? where due_at > ?", now + MAX_SKEW, now + LONGEST_POSTPONEMENT)
