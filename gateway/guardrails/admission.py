"""What a team may have a service check. That is at the operator's cost, and comes before any charge."""

import math
import time
from dataclasses import replace

from .. import clock
from ..billing.budgets import funds_of, subjects_of
from ..billing.rate_limits import MINUTE, LastMinute, Policy, require_quota
from ..billing.standing import refusal_if_stopped
from ..errors import BadRequest, OutOfCredit, RateLimited
from ..rates import TOKEN_RATES, total
from ..store.rows import Entry
from ..store.transaction import Transaction
from .detector import Subject

FREE_AN_HOUR = 8_000_000  # characters
MOST_AT_ONCE = 2**26
FOR_A_REQUEST = 8000  # characters that one earns by being paid for
A_TOKEN = 8  # characters; twice the usual, so that text which is paid for never runs into a limit here


def admit(tx: Transaction, subject: Subject, size: int | None) -> None:
    """Refuses a key that has no credit, or is at a limit. Counts a check of so many characters, if given.

    Checks have counters of their own, or a request that passes would count twice.
    """
    key, now, model, ticket = tx.key(subject.key.id), clock.now(), subject.model, subject.ticket
    if stopped := refusal_if_stopped(key):
        raise stopped
    budgets = (
        subjects_of(key, ticket.labels[0]) if ticket else subjects_of(replace(key, user_budget=None), None)
    )
    funds = funds_of(tx, key, budgets, now)
    if funds.left <= 0 and model and model.rates and not model.rates.is_free:
        raise OutOfCredit(funds.shortage("this model is not free", subject.ledger.till))
    for limited, owner in ((key, f"key {key.id}"), (key.team, f"team {key.team.id}")):
        if size is None or not (limited.rpm or limited.tpm):
            continue
        minute = LastMinute(tx, limited, now)
        minute.check_requests()
        if refusal := minute.refusal_of(1):
            raise refusal
        if limited.rpm:
            require_quota(tx, Policy("checked requests", limited.rpm, MINUTE), owner, now)
        if limited.tpm:
            require_quota(tx, Policy("checked tokens", limited.tpm, MINUTE), owner, now, size // A_TOKEN)


class Advance:
    """A token bucket for each team, of the characters that one guardrail's service will check for it.

    It bounds a team that has no limits. Time fills it slowly, and requests that are paid for fill it faster
    than they drain it.
    """

    def __init__(self) -> None:
        self._left: dict[int, tuple[float, float]] = {}  # by team, with when that was

    def take(self, team_id: int, size: int) -> None:
        """While any is left a request may take more, for which the team then waits an hour at most."""
        if size > MOST_AT_ONCE:
            message = "the request has too many texts for a guardrail to check; send fewer at once"
            raise BadRequest(message, code="too_much_to_check")
        if (left := self.add(team_id, 0)) <= 0:
            message = (
                "the team has had too much text checked by guardrails for requests that it did not pay for"
            )
            raise RateLimited(message, retry_after=math.ceil(1 - left * 3600 / FREE_AN_HOUR))
        self.add(team_id, -size)

    def add(self, team_id: int, size: int) -> float:
        now = time.monotonic()
        left, then = self._left.get(team_id, (FREE_AN_HOUR, now))
        left = min(left + (now - then) * FREE_AN_HOUR / 3600, max(left, FREE_AN_HOUR))
        self._left[team_id] = left, _ = max(left + size, -FREE_AN_HOUR), now
        return left

    def note_settled(self, entry: Entry) -> None:
        if entry.team_id in self._left and entry.usage and (entry.cost or entry.outcome == "completed"):
            self.add(entry.team_id, FOR_A_REQUEST + A_TOKEN * total(entry.usage, TOKEN_RATES))
