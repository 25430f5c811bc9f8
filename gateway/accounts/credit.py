"""An operator's changes to a team's credit: top-ups, adjustments and refunds."""

from dataclasses import dataclass

from .. import clock
from ..billing import budgets
from ..billing.money import dollars
from ..errors import BadRequest
from ..store import log, management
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
    record = management.add_top_up(
        tx, team, amount, clock.now(), reference=reference, key_id=by.key_id, author=by.name
    )
    return _made(tx, team, record)


def adjust(
    tx: Transaction,
    name: str,
    amount: int | None,
    note: str,
    reference: str | None,
    inference_id: str | None,
    by: Author,
) -> Change:
    """With `inference_id` it is a refund: by default, of all that is left of the request's charge."""
    team, kind = find_live_team(tx, name), "adjustment" if inference_id is None else "refund"
    check_name(note, "a note", MAX_NOTE_LENGTH, "note")
    if earlier := _earlier(tx, reference, team, kind, amount, inference_id):
        return Change(earlier, repeated=True)
    if inference_id is not None:
        amount = _refund(tx, team, inference_id, amount)
    elif not amount:
        raise BadRequest("an adjustment needs an amount other than $0, such as -49.50", param="amount")
    elif -amount > team.balance - team.held:
        held = f", of which running requests hold ${dollars(team.held)}" if team.held else ""
        raise BadRequest(
            f"the balance is ${dollars(team.balance)}{held}, "
            f"so at most ${dollars(team.balance - team.held)} can be taken",
            code="balance_too_low",
            param="amount",
        )
    details = {"reference": reference, "author": by.name, "note": note, "inference_id": inference_id}
    record = management.add_top_up(tx, team, amount, clock.now(), kind=kind, key_id=by.key_id, **details)
    return _made(tx, team, record)


def _made(tx: Transaction, team: Team, record: TopUp) -> Change:
    before = {"credit": dollars(team.credit - record.amount)}
    after = {"credit": dollars(team.credit), "kind": record.kind}
    events.record(tx, "team.credit_changed", before, after, team_id=team.id)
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
