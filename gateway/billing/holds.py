"""The ledger's rules, each one a transaction: hold the worst case, then settle it exactly once."""

from dataclasses import dataclass, field, replace
from enum import Enum

from ..errors import BadRequest, OutOfCredit, RateLimited
from ..rates import TOKEN_RATES, total
from ..store.rows import Entry, Hold, Key
from ..store.transaction import Transaction
from .claim import LARGE_SHARE, LEAST_GROWTH, Claim, OutputLimit
from .money import dollars
from .rate_limits import LastMinute, traffic_id
from .standing import is_trial, refusal_if_stopped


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


def _move(key: Key, *, held: int = 0, spent: int = 0) -> None:
    key.held += held
    key.team.held += held
    key.spent += spent
    key.team.spent += spent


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
    funds, free = funds_of(key)
    funds -= claim.owed
    minutes = [
        LastMinute(tx, each, now, batched=claim.batched) for each in (key, team) if each.tpm or each.rpm
    ]

    firm = claim if claim.loose else claim.without_guesses(funds)
    affordable = firm.affordable_output(funds)
    if affordable < min(1, claim.output_tokens):
        if claim.loose:
            return Undecided.COUNT_FIRST
        raise _out_of_credit(key, funds, firm)
    held = firm.first_hold(affordable, funds, free)
    cost, tokens = min(claim.cost(held), funds), claim.tokens(affordable)
    # A bound can admit a request but never refuse or lower one, and may fill only half of each limit.
    if claim.loose and (
        (cost and cost > free - funds // 2)
        or (affordable < claim.output_tokens and claim.limit is not OutputLimit.WATCHED)
        or (minutes and any(each.tpm and each.tokens + tokens > each.tpm // 2 for each in minutes))
    ):
        return Undecided.COUNT_FIRST

    if claim.limit is OutputLimit.UNWATCHED and affordable < claim.output_tokens and is_trial(team):
        raise BadRequest("on a trial key, this model needs max_tokens", param="max_tokens")
    if minutes and (refusal := _refusal_by_limits(minutes, tokens)):
        if tx.contest_loose_holds(team.id):
            return Blocked(refusal, 0, contested=True)
        raise refusal
    # A batch leaves half of the funds to live calls. Alone, a line may take more, or it could never run.
    if cost and cost > (free - funds // 2 if claim.batched and free < funds else free):
        return Blocked(credit_held(), cost, tx.contest_loose_holds(team.id))

    subject = (entry.inference_id, worker_id, team.id, key.id, now, entry.operation, entry.model)
    hold = Hold(*subject, cost, tokens if minutes else None, claim.loose, bool(key.tpm or key.rpm))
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
    _move(key, held=-hold.amount)
    funds, free = funds_of(key)
    funds -= claim.owed
    if funds < hold.amount:  # the budget has been lowered since
        _place(tx, key, hold)
        return 0
    firm = replace(claim, output_tokens=2 * needed).without_guesses(funds)
    needed = max(0, min(needed, firm.affordable_output(funds)))
    room = max(0, free - funds // 2) if claim.batched else free
    if firm.cost(needed) > (free if counted else room):
        _place(tx, key, hold)
        tx.contest_loose_holds(hold.team_id)
        return Blocked(credit_held(), firm.cost(needed) - hold.amount)
    # It doubles, so that a long answer takes few writes; but beyond its need it takes only a small share.
    held = max(needed, firm.affordable_output(firm.cost(needed) + (room - firm.cost(needed)) // LARGE_SHARE))
    if claim.batched:
        held = max(held, min(needed + LEAST_GROWTH, firm.affordable_output(free)))
    _place(tx, key, replace(hold, amount=min(claim.cost(held), free), loose=claim.loose))
    return held


def credit_held() -> RateLimited:
    message = "the remaining credit is held by requests that are still running"
    return RateLimited(message, code="credit_held", retry_after=1)


def _out_of_credit(key: Key, funds: int, claim: Claim) -> OutOfCredit:
    source = "the team's credit" if funds + claim.owed == key.team.balance else "the key's budget"
    least = dollars(claim.cost(min(1, claim.output_tokens)))
    return OutOfCredit(f"{source} has ${dollars(funds)} left, and this request needs at least ${least}")


def _release(tx: Transaction, key: Key, inference_id: str) -> None:
    if earlier := tx.take_hold(inference_id):
        _move(key, held=-earlier.amount)
        tx.save_spending(key)
        if earlier.tokens is not None:
            _count(tx, earlier, earlier.at, -earlier.tokens, -1)


def _place(tx: Transaction, key: Key, hold: Hold) -> None:
    tx.add_hold(hold)
    _move(key, held=hold.amount)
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
    _move(key, held=-loose.amount)
    tight = replace(loose, amount=min(loose.amount, claim.cost(claim.output_tokens)), loose=False)
    if loose.tokens is not None:
        tight.tokens = min(loose.tokens, claim.tokens(claim.output_tokens))
        _count(tx, loose, loose.at, tight.tokens - loose.tokens, 0)
    _place(tx, key, tight)


def shrink(tx: Transaction, inference_id: str, due: int) -> None:
    """Lowers the hold of a step that has ended, and will be charged later, to what it cost."""
    if hold := tx.take_hold(inference_id):
        key = tx.key(hold.key_id)
        _move(key, held=-hold.amount)
        _place(tx, key, replace(hold, amount=min(hold.amount, due), loose=False))


def settle(tx: Transaction, entry: Entry, due: int, now: float, written_off: bool = False) -> Receipt:
    """Frees the hold, charges what is due and logs the request. Doing it twice changes nothing."""
    key = tx.key(entry.key_id)
    hold = tx.take_hold(entry.inference_id)
    if hold:
        _move(key, held=-hold.amount)
        if hold.tokens is not None:
            excess = total(entry.usage or {}, TOKEN_RATES) - hold.tokens
            # An excess counts from now: the second of admission may have left the window already.
            _count(tx, hold, now if excess > 0 else hold.at, excess, 0)
    elif earlier := tx.entry(entry.inference_id):
        if earlier.outcome != "lost":
            return Receipt(earlier.cost if earlier.rates else None, key.spent)
        tx.remove_entry(entry.inference_id)  # its worker was only slow

    pays = entry.outcome in ("completed", "abandoned") and not written_off
    # What was held is good, even if the budget has been lowered since.
    entry.cost = min(due, max(funds_of(key)[1], hold.amount if hold else 0)) if pays else 0
    entry.write_off = due - entry.cost
    _move(key, spent=entry.cost)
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
