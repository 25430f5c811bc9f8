"""The ledger's rules, each one a transaction: hold the worst case, then settle it exactly once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from ..errors import OutOfCredit, RateLimited
from ..rates import TOKEN_RATES, total
from ..store.rows import Entry, Hold, Key
from ..store.transaction import Transaction
from .budgets import Funds, funds_of, subjects_of
from .claim import LARGE_SHARE, LEAST_GROWTH, Claim, OutputLimit
from .crossings import note_crossings
from .money import dollars
from .rate_limits import LastMinute, traffic_id
from .standing import refusal_if_stopped
from .till import NO_TILL, Till


@dataclass(frozen=True, slots=True)
class Grant:
    """Output tokens for each choice."""

    affordable: int  # what the funds pay for, up to the claim
    held: int  # what the hold pays for; less if it is a slice
    funds: Funds | None = field(default=None, compare=False, repr=False)  # as they were when it was made


class Undecided(Enum):
    COUNT_FIRST = "the request is too near a limit to be judged by a bound"


@dataclass(slots=True)
class Blocked:
    """Other requests' holds are in the way."""

    refusal: RateLimited
    needed: int  # free credit that would let it in; 0 if it is a minute's limit that is full
    contested: bool = False  # some of those holds are loose, and their workers have been asked to count them


@dataclass(frozen=True, slots=True)
class Receipt:
    cost: int | None  # None for an unpriced model
    key_spent: int


class _Purse(NamedTuple):
    """The team's credit or a budget, and as much of a claim as it has to cover."""

    claim: Claim
    funds: int
    free: int  # of the funds, what no request holds
    subject: str | None = None  # a budget's

    def room(self, *, leaves_half: bool) -> int:
        return max(0, self.free - self.funds // 2) if leaves_half else self.free

    def part(self, cost: int, output_tokens: int) -> int:
        """What it holds of a cost. Of one that may pass a budget, that is nine tenths of the budget.

        So one such request runs at a time, beside small ones.
        """
        if cost <= self.funds or self.subject is None:
            return cost
        certain = self.claim.cost(1 if self.claim.limit is OutputLimit.UNWATCHED else output_tokens)
        return max(certain, self.funds - self.funds // LARGE_SHARE)


def _purses(funds: Funds, claim: Claim) -> list[_Purse]:
    """The team's first. Files and tools' results are held against its credit alone."""
    team = funds.key.team
    purses = [_Purse(claim, team.balance - claim.owed, max(0, team.balance - team.held))]
    for each in funds.budgets:
        if each.budget is not None:
            left = each.left
            purses.append(
                _Purse(claim.without_files, max(0, left - claim.owed), max(0, left - each.held), each.subject)
            )
    return purses


def _parts(funds: Funds, purses: list[_Purse], cost: int, output_tokens: int) -> dict[str, int]:
    parts = {each.subject: cost for each in funds.budgets}
    for purse in purses:
        if purse.subject:
            parts[purse.subject] = purse.part(cost, output_tokens)
    return parts


def _count_held(funds: Funds, hold: Hold, sign: int) -> None:
    funds.key.team.held += sign * hold.amount
    for budget in funds.budgets:
        budget.held += sign * hold.parts.get(budget.subject, 0)


def _lift(tx: Transaction, key: Key, hold: Hold, now: float) -> Funds:
    """The funds of a hold that has been taken, without it."""
    funds = funds_of(tx, key, hold.parts, now)
    _count_held(funds, hold, -1)
    return funds


def _lowered(hold: Hold, amount: int) -> Hold:
    amount = min(amount, hold.amount)
    parts = {subject: min(part, amount) for subject, part in hold.parts.items()}
    return replace(hold, amount=amount, parts=parts, loose=False)


def _count(tx: Transaction, hold: Hold, at: float, tokens: int, requests: int) -> None:
    tx.add_traffic(hold.team_id, int(at), tokens, requests)
    if hold.per_key:
        tx.add_traffic(traffic_id(hold.key_id), int(at), tokens, requests)


def admit(
    tx: Transaction, entry: Entry, claim: Claim, worker_id: str, now: float, again: bool, till: Till = NO_TILL
) -> Grant | Undecided | Blocked:
    """Holds the claim's cost, or a slice of it. `again` replaces an earlier hold."""
    key = tx.key(entry.key_id)
    team = key.team
    if stopped := refusal_if_stopped(key):
        raise stopped
    if again:
        _release(tx, key, entry.inference_id, now)
    funds = funds_of(tx, key, subjects_of(key, entry.end_user), now)
    purses = _purses(funds, claim)
    left, free = min(each.funds for each in purses), min(each.free for each in purses)
    minutes = [
        LastMinute(tx, each, now, batched=claim.batched) for each in (key, team) if each.tpm or each.rpm
    ]
    payable = [each.claim.affordable_output(each.funds) for each in purses]
    is_unwatched = claim.limit is OutputLimit.UNWATCHED
    affordable = payable[0] if is_unwatched else min(payable)
    if min(payable) < min(1, claim.output_tokens) or (is_unwatched and affordable < claim.output_tokens):
        if claim.loose:
            return Undecided.COUNT_FIRST
        raise _out_of_credit(funds, purses, payable, till)
    held = claim.first_hold(affordable, left, free)
    cost, tokens = claim.cost(held), claim.tokens(affordable)
    # A bound can admit a request but never refuse or lower one, and may fill only half of each limit.
    if claim.loose and (
        (cost and cost > free - left // 2)
        or (affordable < claim.output_tokens and claim.limit is not OutputLimit.WATCHED)
        or (minutes and any(each.tpm and each.tokens + tokens > each.tpm // 2 for each in minutes))
    ):
        return Undecided.COUNT_FIRST
    if minutes and (refusal := _refusal_by_limits(minutes, tokens)):
        if tx.contest_loose_holds(team.id):
            return Blocked(refusal, 0, contested=True)
        raise refusal
    for purse in purses:
        part = purse.part(cost, held)
        # A batch leaves half of the funds to live calls. Alone, a line may take more, or it could never run.
        if part > purse.room(leaves_half=claim.batched and purse.free < purse.funds):
            return Blocked(credit_held(), part, tx.contest_loose_holds(team.id))
    subject = (entry.inference_id, worker_id, team.id, key.id, now, entry.operation, entry.model)
    hold = Hold(*subject, cost, tokens if minutes else None, claim.loose, bool(key.tpm or key.rpm))
    hold.parts = _parts(funds, purses, cost, held)
    _place(tx, funds, hold)
    if minutes:
        _count(tx, hold, now, tokens, 1)
    return Grant(affordable, held, funds)


def _refusal_by_limits(minutes: list[LastMinute], tokens: int) -> RateLimited | None:
    """The longest wait for tokens. It raises if counting other prompts could not help."""
    refusals = [refusal for minute in minutes if (refusal := minute.refusal_of(tokens))]
    for minute in minutes:
        minute.check_requests()
    return max(refusals, key=lambda refusal: refusal.retry_after or 0, default=None)


def extend(
    tx: Transaction, inference_id: str, claim: Claim, needed: int, counted: bool, now: float
) -> int | Blocked:
    """Grows a slice to `needed` output tokens or more, as far as the funds reach, and gives its size.

    A batch passes its half of the funds only for `counted` output, which is as good as spent.
    """
    hold = tx.take_hold(inference_id)
    if hold is None:
        return 0  # its worker was presumed dead
    funds = _lift(tx, tx.key(hold.key_id), hold, now)
    claim = replace(claim, output_tokens=2 * needed)
    purses = _purses(funds, claim)

    def paid_by(amount: Callable[[_Purse], int]) -> int:
        return min(each.claim.affordable_output(amount(each)) for each in purses)

    # A payment has been taken back since, or a budget lowered. The hold stays, for what has been used.
    if purses[0].free < hold.amount or any(
        each.funds < hold.parts.get(each.subject or "", 0) for each in purses
    ):
        _place(tx, funds, hold)
        return 0
    needed = max(0, min(needed, paid_by(lambda purse: purse.funds)))
    if needed > paid_by(lambda purse: purse.room(leaves_half=claim.batched and not counted)):
        _place(tx, funds, hold)
        tx.contest_loose_holds(hold.team_id)
        return Blocked(credit_held(), max(1, claim.cost(needed) - hold.amount))

    # It doubles, so that a long answer takes few writes; but beyond its need it takes only a small share.
    def with_share(purse: _Purse) -> int:
        need = purse.claim.cost(needed)
        return need + (purse.room(leaves_half=claim.batched) - need) // LARGE_SHARE

    held = max(needed, paid_by(with_share))
    if claim.batched:
        held = max(held, min(needed + LEAST_GROWTH, paid_by(lambda purse: purse.free)))
    cost = claim.cost(held)
    parts = _parts(funds, purses, cost, held)
    parts |= {each.subject: min(parts[each.subject], each.free) for each in purses if each.subject}
    _place(tx, funds, replace(hold, amount=cost, parts=parts, loose=claim.loose))
    return held


def credit_held() -> RateLimited:
    message = "the remaining credit is held by requests that are still running"
    return RateLimited(message, code="credit_held", retry_after=1)


def _out_of_credit(funds: Funds, purses: list[_Purse], payable: list[int], till: Till) -> OutOfCredit:
    """Says what would do: a balance, and an output limit if one would."""
    claim = purses[0].claim
    least = min(1, claim.output_tokens)
    if min(payable[1:], default=least) < least and funds.scarcest:
        needed = purses[1].claim.cost(least) + claim.owed
        return OutOfCredit(funds.shortage(f"this request needs at least ${dollars(needed)}", till))
    is_unwatched = claim.limit is OutputLimit.UNWATCHED
    enough = claim.cost(claim.output_tokens if is_unwatched else least) + claim.owed
    message = f"this request needs at least ${dollars(enough)}"
    credit = Funds(funds.key, [])
    if claim.file_tokens:
        message += f", with {claim.file_tokens} tokens held for files or tools' results"
    if not is_unwatched or payable[0] < least:
        return OutOfCredit(credit.shortage(message, till))
    message += (
        ": it has no output limit, and its output cannot be watched. Send a limit such as "
        f"max_tokens of at most {payable[0]}, or bring the balance to ${dollars(enough)}"
    )
    return OutOfCredit(credit.shortage(message, till), param="max_tokens")


def _release(tx: Transaction, key: Key, inference_id: str, now: float) -> None:
    if earlier := tx.take_hold(inference_id):
        _lift(tx, key, earlier, now).save(tx)
        if earlier.tokens is not None:
            _count(tx, earlier, earlier.at, -earlier.tokens, -1)


def _place(tx: Transaction, funds: Funds, hold: Hold) -> None:
    tx.add_hold(hold)
    _count_held(funds, hold, 1)
    funds.save(tx)


def tighten(tx: Transaction, inference_id: str, bounded: Claim, claim: Claim) -> None:
    """Shrinks a loose hold to what its prompt, now counted, needs."""
    loose = tx.take_hold(inference_id)
    if loose is None:
        return
    if not loose.loose or loose.amount != bounded.cost(bounded.output_tokens):
        tx.add_hold(loose)  # the request has moved to another route since
        return
    tight = _lowered(loose, claim.cost(claim.output_tokens))
    if loose.tokens is not None:
        tight.tokens = min(loose.tokens, claim.tokens(claim.output_tokens))
        _count(tx, loose, loose.at, tight.tokens - loose.tokens, 0)
    _place(tx, _lift(tx, tx.key(loose.key_id), loose, loose.at), tight)


def shrink(tx: Transaction, inference_id: str, due: int) -> None:
    """Lowers the hold of a step that has ended, and will be charged later, to what it cost."""
    if hold := tx.take_hold(inference_id):
        hold_due = _lowered(hold, due)
        hold_due.parts = dict.fromkeys(hold.parts, hold_due.amount)  # it is certain now
        _place(tx, _lift(tx, tx.key(hold.key_id), hold, hold.at), hold_due)


def settle(tx: Transaction, entry: Entry, due: int, now: float, written_off: bool = False) -> Receipt:
    """Frees the hold, charges what is due and logs the request. Doing it twice changes nothing."""
    key = tx.key(entry.key_id)
    hold = tx.take_hold(entry.inference_id)
    funds = _lift(tx, key, hold, now) if hold else funds_of(tx, key, subjects_of(key, entry.end_user), now)
    if hold:
        if hold.tokens is not None:
            excess = total(entry.usage or {}, TOKEN_RATES) - hold.tokens
            # An excess counts from now: the second of admission may have left the window already.
            _count(tx, hold, now if excess > 0 else hold.at, excess, 0)
    elif earlier := tx.entry(entry.inference_id):
        if earlier.outcome != "lost":
            return Receipt(earlier.cost if earlier.rates else None, key.spent)
        tx.remove_entry(entry.inference_id)  # its worker was only slow

    pays = entry.outcome not in ("failed", "lost") and not written_off
    # A budget is the team's own control, so the team pays for what has passed it.
    # What was held is owed even if a payment has been taken back since.
    entry.cost = min(due, max(key.team.balance - key.team.held, hold.amount if hold else 0)) if pays else 0
    entry.write_off = due - entry.cost
    if hold or entry.cost:
        key.team.spent += entry.cost
        for budget in funds.budgets:
            budget.spent += entry.cost
        funds.save(tx)
    tx.add_entry(entry)
    note_crossings(tx, funds, entry, now)
    return Receipt(entry.cost if entry.rates else None, key.spent)


def is_settled(tx: Transaction, inference_id: str) -> bool:
    return (entry := tx.entry(inference_id)) is not None and entry.outcome != "lost"


def free_orphans(tx: Transaction, silent_since: float, now: float) -> None:
    """Closes, free of charge, the requests of workers that have died."""
    for hold in tx.orphaned_holds(silent_since):
        entry = Entry(
            hold.inference_id,
            hold.at,
            hold.team_id,
            hold.key_id,
            hold.operation,
            hold.model,
            status=503,
            outcome="lost",
        )
        settle(tx, entry, 0, now)
