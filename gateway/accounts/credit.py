"""Changes to a team's credit: top-ups, adjustments, refunds and chargebacks."""

from dataclasses import dataclass

from .. import clock
from ..billing import budgets
from ..billing.crossings import note_balance
from ..billing.money import dollars
from ..errors import BadRequest
from ..store import log, management, trial_terms
from ..store.management import TopUp
from ..store.rows import Author, Team
from ..store.transaction import Transaction
from . import events
from .accounts import find_live_team
from .terms import check_name

MAX_NOTE_LENGTH = 500


@dataclass(frozen=True, slots=True)
class Change:
    record: TopUp
    repeated: bool  # it had been made before, so nothing was paid now


def top_up(tx: Transaction, name: str, amount: int, reference: str | None, by: Author) -> Change:
    """One reference pays once, however often it is given."""
    team = find_live_team(tx, name)
    if amount <= 0:
        raise BadRequest("a top-up must be more than $0; an adjustment takes credit back", param="amount")
    if earlier := _earlier(tx, reference, team, "top_up", amount, None):
        return Change(earlier, repeated=True)
    return change(tx, team, amount, "top_up", reference=reference, key_id=by.key_id, author=by.name)


def adjust(
    tx: Transaction,
    name: str,
    amount: int | None,
    note: str,
    reference: str | None,
    inference_id: str | None,
    by: Author,
    is_chargeback: bool = False,
) -> Change:
    """With `inference_id` it is a refund: by default, of all that is left of the request's charge.

    A chargeback is a payment that its bank took back, so it may leave a debt.
    """
    if is_chargeback and (inference_id is not None or not amount or amount > 0):
        raise BadRequest(
            "a chargeback takes an amount below $0, such as -49.50, and no request", param="amount"
        )
    team = find_live_team(tx, name)
    kind = "dispute" if is_chargeback else "adjustment" if inference_id is None else "refund"
    check_name(note, "a note", MAX_NOTE_LENGTH, "note")
    if earlier := _earlier(tx, reference, team, kind, amount, inference_id):
        return Change(earlier, repeated=True)
    if inference_id is not None:
        amount = _refund(tx, team, inference_id, amount)
    elif not amount:
        raise BadRequest("an adjustment needs an amount other than $0, such as -49.50", param="amount")
    elif -amount > (free := max(0, team.balance - team.held)) and not is_chargeback:
        held = f", of which running requests hold ${dollars(team.held)}" if team.held else ""
        raise BadRequest(
            f"the balance is ${dollars(team.balance)}{held}, "
            f"so at most ${dollars(free)} can be taken, except by a chargeback",
            code="balance_too_low",
            param="amount",
        )
    details = {"reference": reference, "author": by.name, "note": note, "inference_id": inference_id}
    return change(tx, team, amount, kind, key_id=by.key_id, **details)


def change(tx: Transaction, team: Team, amount: int, kind: str, **details: object) -> Change:
    """Books and records a change that has been checked. New credit makes a customer of a trial."""
    before, terms_before = {"credit": dollars(team.credit)}, events.of_team(team)
    record = management.add_top_up(tx, team, amount, clock.now(), kind=kind, **details)
    after = {"credit": dollars(team.credit), "kind": kind}
    events.record(tx, "team.credit_changed", before, after, team_id=team.id)
    if amount > 0 and kind != "refund":
        trial_terms.lift(tx, team)
        events.record(tx, "team.changed", terms_before, events.of_team(team), team_id=team.id)
    if amount < 0 and team.balance < 0:
        note_balance(tx, team, clock.now())
    return Change(record, repeated=False)


def _earlier(
    tx: Transaction,
    reference: str | None,
    team: Team,
    kind: str,
    amount: int | None,
    inference_id: str | None,
) -> TopUp | None:
    if reference is None:
        return None
    check_name(reference, "a reference", param="reference")
    earlier = management.top_up_with(tx, reference)
    if earlier is None:
        return None
    is_same = (earlier.team, earlier.kind, earlier.inference_id) == (team.name, kind, inference_id)
    if is_same and amount in (None, earlier.amount):
        return earlier
    done = (
        f"paid ${dollars(earlier.amount)} to"
        if earlier.amount > 0
        else f"taken ${dollars(-earlier.amount)} from"
    )
    raise BadRequest(
        f"the reference {reference!r} has already {done} team {earlier.team!r}; give another",
        code="reference_reused",
        param="reference",
    )


def _refund(tx: Transaction, team: Team, inference_id: str, asked: int | None) -> int:
    """Gives the amount, which its budgets get back too. A request's steps are refunded with it."""
    check_name(inference_id, "an Inference-Id")
    whole = inference_id.partition(".")[0]
    entries = log.request(tx, whole, team.id)
    if whole != inference_id and entries:
        message = f"that is one step of a request; refund the request, {whole}"
        raise BadRequest(message, param="inference_id")
    if not entries:
        message = f"the log of team {team.name!r} has no request {inference_id!r}; an adjustment needs none"
        raise BadRequest(message, code="request_not_found", param="inference_id")
    cost, refunded = sum(entry.cost for entry in entries), management.refunded(tx, inference_id)
    if asked is not None and asked <= 0:
        raise BadRequest("a refund must be more than $0", param="amount")
    amount = cost - refunded if asked is None else asked
    if not 0 < amount <= cost - refunded:
        raise BadRequest(
            f"the request was charged ${dollars(cost)}, of which ${dollars(refunded)} is refunded already, "
            f"so ${dollars(cost - refunded)} is left to refund",
            code="refund_exceeds_charge",
            param="amount",
        )
    budgets.restore(tx, entries[0], amount)
    return amount
