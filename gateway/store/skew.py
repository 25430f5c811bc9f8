"""Mending the rows that a clock dated ahead, once it has been put back."""

from ..clock import MAX_SKEW
from .transaction import Transaction

LONGEST_POSTPONEMENT = 300  # seconds; no message waits longer at a time, nor any job but for credit


def bring_back(tx: Transaction, now: float) -> None:
    """Or a dead worker's holds and jobs would wait, and old traffic would count again, at that later time."""
    ahead = now + MAX_SKEW
    tx.sweep("delete", "traffic", "second > ?", ahead)
    tx.sweep("set seen_at = ?", "workers", "seen_at > ?", now, ahead)
    tx.sweep("set at = ?", "holds", "at > ?", now, ahead)
    tx.sweep("set due_at = ?", "outbox", "due_at > ?", now, ahead + LONGEST_POSTPONEMENT)
    tx.sweep("set confirmed_at = ?", "outages", "confirmed_at > ?", now, ahead)
    tx.sweep(
        "set due_at = ?", "jobs", "due_at > ? and needed is null", now + MAX_SKEW, now + LONGEST_POSTPONEMENT
    )
