"""The ledger's rules, each one a transaction: hold the worst case, then settle it exactly once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from ..errors import OutOfCredit, RateLimited
from ..rates import TOKEN_RATES, total
from ..store.rows import Entry, Hold, Key
from ..store.transaction import Transaction
from .claim import LARGE_SHARE, LEAST_GROWTH, Claim, OutputLimit
from .money import dollars
from .rate_limits import LastMinute, traffic_id
from .standing import refusal_if_stopped


@dataclass(frozen=True, slots=True)
class Grant:
    """Output tokens for each choice."""

    affordable: int  # what the funds pay for, up to the claim
    held: int  # what the hold pays for; less if it is a slice
    key: Key | None = field(default=None, compare=False, repr=False)  # as it was when the hold was placed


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


def funds_of(key: Key) -> tuple[int, int]:
    """What the key can still spend, and how much of that no request holds."""
    team = key.team
    funds, free = team.balance, team.balance - team.held
    if key.budget is None:
        return funds, free
    left = key.budget - key.budget_used  # below zero, or below what is held, if the budget was lowered
    return max(0, min(funds, left)), max(0, min(free, left - key.held))


class _Purse(NamedTuple):
    """The team's credit or the key's budget, and as much of a claim as it has to cover."""

    claim: Claim
    funds: int
    free: int  # of the funds, what no request holds

    def room(self, *, leaves_half: bool) -> int:
        return max(0, self.free - self.funds // 2) if leaves_half else self.free


def _purses(key: Key, claim: Claim) -> list[_Purse]:
    """Files are held against the team's credit alone."""
    team = key.team
    purses = [_Purse(claim, team.balance - claim.owed, team.balance - team.held)]
    if key.budget is not None:
        left = key.budget - key.budget_used
        purses.append(_Purse(claim.without_files, max(0, left - claim.owed), max(0, left - key.held)))
    return purses


def _beyond_budget(purses: list[_Purse], output_tokens: int) -> int:
    """The part of a hold that the key's budget does not hold, for a request that may pass that budget.

    It holds nine tenths of the budget, so that one such request runs at a time, beside small ones.
    """
    (claim, *_), budget = purses[0], purses[-1]
    if (cost := claim.cost(output_tokens)) <= budget.funds:
        return 0
    certain = budget.claim.cost(1 if claim.limit is OutputLimit.UNWATCHED else output_tokens)
    return cost - max(certain, budget.funds - budget.funds // LARGE_SHARE)


def _count_held(key: Key, hold: Hold, sign: int) -> None:
    key.held += sign * (hold.amount - hold.beyond_budget)
    key.team.held += sign * hold.amount


def _count(tx: Transaction, hold: Hold, at: float, tokens: int, requests: int) -> None:
    tx.add_traffic(hold.team_id, int(at), tokens, requests)
    if hold.per_key:
        tx.add_traffic(traffic_id(hold.key_id), int(at), tokens, requests)


def admit(
    tx: Transaction, entry: Entry, claim: Claim, worker_id: str, now: float, again: bool
) -> Grant | Undecided | Blocked:
    """Holds the claim's cost, or a slice of it. `again` replaces an earlier hold."""
    key = tx.key(entry.key_id)
    team = key.team
    if stopped := refusal_if_stopped(key):
        raise stopped
    if again:
        _release(tx, key, entry.inference_id)
    purses = _purses(key, claim)
    funds, free = min(each.funds for each in purses), min(each.free for each in purses)
    minutes = [
        LastMinute(tx, each, now, batched=claim.batched) for each in (key, team) if each.tpm or each.rpm
    ]
    payable = [each.claim.affordable_output(each.funds) for each in purses]
    is_unwatched = claim.limit is OutputLimit.UNWATCHED
    affordable = payable[0] if is_unwatched else min(payable)
    if min(payable) < min(1, claim.output_tokens) or (is_unwatched and affordable < claim.output_tokens):
        if claim.loose:
            return Undecided.COUNT_FIRST
        raise _out_of_credit(purses, payable)
    held = claim.first_hold(affordable, funds, free)
    cost, tokens, beyond = claim.cost(held), claim.tokens(affordable), _beyond_budget(purses, held)
    # A bound can admit a request but never refuse or lower one, and may fill only half of each limit.
    if claim.loose and (
        (cost and cost > free - funds // 2)
        or (affordable < claim.output_tokens and claim.limit is not OutputLimit.WATCHED)
        or (minutes and any(each.tpm and each.tokens + tokens > each.tpm // 2 for each in minutes))
    ):
        return Undecided.COUNT_FIRST
    if minutes and (refusal := _refusal_by_limits(minutes, tokens)):
        if tx.contest_loose_holds(team.id):
            return Blocked(refusal, 0, contested=True)
        raise refusal
    for purse, part in zip(purses, (cost, cost - beyond), strict=False):
        # A batch leaves half of the funds to live calls. Alone, a line may take more, or it could never run.
        if part > purse.room(leaves_half=claim.batched and purse.free < purse.funds):
            return Blocked(credit_held(), part, tx.contest_loose_holds(team.id))
    subject = (entry.inference_id, worker_id, team.id, key.id, now, entry.operation, entry.model)
    hold = Hold(*subject, cost, tokens if minutes else None, claim.loose, bool(key.tpm or key.rpm), beyond)
    _place(tx, key, hold)
    if minutes:
        _count(tx, hold, now, tokens, 1)
    return Grant(affordable, held, key)


def _refusal_by_limits(minutes: list[LastMinute], tokens: int) -> RateLimited | None:
    """The longest wait for tokens. It raises if counting other prompts could not help."""
    refusals = [refusal for minute in minutes if (refusal := minute.refusal_of(tokens))]
    for minute in minutes:
        minute.check_requests()
    return max(refusals, key=lambda refusal: refusal.retry_after or 0, default=None)


def extend(tx: Transaction, inference_id: str, claim: Claim, needed: int, counted: bool) -> int | Blocked:
    """Grows a slice to `needed` output tokens or more, as far as the funds reach, and gives its size.

    A batch passes its half of the funds only for `counted` output, which is as good as spent.
    """
    hold = tx.take_hold(inference_id)
    if hold is None:
        return 0  # its worker was presumed dead
    key = tx.key(hold.key_id)
    _count_held(key, hold, -1)
    claim = replace(claim, output_tokens=2 * needed)
    purses = _purses(key, claim)

    def paid_by(amount: Callable[[_Purse], int]) -> int:
        return min(each.claim.affordable_output(amount(each)) for each in purses)

    if purses[-1].funds < hold.amount - hold.beyond_budget:  # the budget has been lowered since
        _place(tx, key, hold)
        return 0
    needed = max(0, min(needed, paid_by(lambda purse: purse.funds)))
    if needed > paid_by(lambda purse: purse.room(leaves_half=claim.batched and not counted)):
        _place(tx, key, hold)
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
    beyond = max(_beyond_budget(purses, held), cost - purses[-1].free)
    _place(tx, key, replace(hold, amount=cost, beyond_budget=beyond, loose=claim.loose))
    return held


def credit_held() -> RateLimited:
    message = "the remaining credit is held by requests that are still running"
    return RateLimited(message, code="credit_held", retry_after=1)


def _out_of_credit(purses: list[_Purse], payable: list[int]) -> OutOfCredit:
    """Says what would do: a balance, and an output limit if one would."""
    (claim, credit, _), budget = purses[0], purses[-1]
    least = min(1, claim.output_tokens)
    if payable[-1] < least and budget.funds < credit:
        needs = f"this request needs at least ${dollars(budget.claim.cost(least))}"
        return OutOfCredit(f"the key's budget has ${dollars(budget.funds)} left, and {needs}")
    is_unwatched = claim.limit is OutputLimit.UNWATCHED
    enough = claim.cost(claim.output_tokens if is_unwatched else least)
    message = (
        f"the team's credit has ${dollars(credit)} left, and this request needs at least ${dollars(enough)}"
    )
    if claim.file_tokens:
        message += f", with {claim.file_tokens} tokens held for files that cannot be counted beforehand"
    if not is_unwatched or payable[0] < least:
        return OutOfCredit(message)
    return OutOfCredit(
        f"{message}: it has no output limit, and its output cannot be watched. Send a limit such as "
        f"max_tokens of at most {payable[0]}, or bring the balance to ${dollars(enough)}",
        param="max_tokens",
    )


def _release(tx: Transaction, key: Key, inference_id: str) -> None:
    if earlier := tx.take_hold(inference_id):
        _count_held(key, earlier, -1)
        tx.save_spending(key)
        if earlier.tokens is not None:
            _count(tx, earlier, earlier.at, -earlier.tokens, -1)


def _place(tx: Transaction, key: Key, hold: Hold) -> None:
    tx.add_hold(hold)
    _count_held(key, hold, 1)
    tx.save_spending(key)


def tighten(tx: Transaction, inference_id: str, bounded: Claim, claim: Claim) -> None:
    """Shrinks a loose hold to what its prompt, now counted, needs."""
    loose = tx.take_hold(inference_id)
    if loose is None:
        return
    if not loose.loose or loose.amount != bounded.cost(bounded.output_tokens):
        tx.add_hold(loose)  # the request has moved to another route since
        return
    key = tx.key(loose.key_id)
    _count_held(key, loose, -1)
    tight = replace(loose, amount=min(loose.amount, claim.cost(claim.output_tokens)), loose=False)
    tight.beyond_budget = max(0, loose.beyond_budget - (loose.amount - tight.amount))
    if loose.tokens is not None:
        tight.tokens = min(loose.tokens, claim.tokens(claim.output_tokens))
        _count(tx, loose, loose.at, tight.tokens - loose.tokens, 0)
    _place(tx, key, tight)


def shrink(tx: Transaction, inference_id: str, due: int) -> None:
    """Lowers the hold of a step that has ended, and will be charged later, to what it cost."""
    if hold := tx.take_hold(inference_id):
        key = tx.key(hold.key_id)
        _count_held(key, hold, -1)
        _place(tx, key, replace(hold, amount=min(hold.amount, due), beyond_budget=0, loose=False))


def settle(tx: Transaction, entry: Entry, due: int, now: float, written_off: bool = False) -> Receipt:
    """Frees the hold, charges what is due and logs the request. Doing it twice changes nothing."""
    key = tx.key(entry.key_id)
    hold = tx.take_hold(entry.inference_id)
    if hold:
        _count_held(key, hold, -1)
        if hold.tokens is not None:
            excess = total(entry.usage or {}, TOKEN_RATES) - hold.tokens
            # An excess counts from now: the second of admission may have left the window already.
            _count(tx, hold, now if excess > 0 else hold.at, excess, 0)
    elif earlier := tx.entry(entry.inference_id):
        if earlier.outcome != "lost":
            return Receipt(earlier.cost if earlier.rates else None, key.spent)
        tx.remove_entry(entry.inference_id)  # its worker was only slow

    pays = entry.outcome not in ("failed", "lost") and not written_off
    # A key's budget is the team's own control, so the team pays for what has passed it.
    entry.cost = min(due, key.team.balance - key.team.held) if pays else 0
    entry.write_off = due - entry.cost
    key.spent += entry.cost
    key.team.spent += entry.cost
    tx.save_spending(key)
    tx.add_entry(entry)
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
