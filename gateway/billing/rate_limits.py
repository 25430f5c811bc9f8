"""Rate limits: a team's or a key's tokens and requests in the last minute, and quotas per caller."""

import math
import time
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import partial

from .. import clock
from ..errors import RateLimited
from ..store.database import Store
from ..store.rows import Entry, Key, Team
from ..store.transaction import Transaction

MINUTE = 60
LOGGED_REFUSALS = 10  # of one kind, for one key, in a minute
_TOKENS, _REQUESTS = 1, 2  # columns of the traffic


def traffic_id(key_id: int) -> int:
    """A key's traffic is kept beside the teams', under an id that no team has."""
    return -key_id


def limited_ids(key: Key) -> list[int]:
    """Those under which the key's requests are counted."""
    ids = [traffic_id(key.id)] if key.tpm or key.rpm else []
    return [*ids, key.team.id] if key.team.tpm or key.team.rpm else ids


class LastMinute:
    """A sliding window of whole seconds, so that no minute holds more than the limit."""

    def __init__(self, tx: Transaction, limited: Team | Key, now: float, *, batched: bool = False) -> None:
        """A batch may fill only the first half of each limit, which leaves the rest to live traffic."""
        self.tpm, self._rpm = (
            max(1, limit // 2) if limit and batched else limit for limit in (limited.tpm, limited.rpm)
        )
        is_key = isinstance(limited, Key)
        self._owner, subject = ("the key's", traffic_id(limited.id)) if is_key else ("the team's", limited.id)
        self._whose = "a batch's share of" if batched else self._owner
        self._now = int(now)
        self.tokens, self._requests = tx.traffic_in_all(subject, self._now - MINUTE)
        self._history = partial(tx.traffic, subject, self._now - MINUTE)  # read only to refuse

    def check_requests(self) -> None:
        limit = self._rpm
        if limit is not None and (wait := self._wait(_REQUESTS, self._requests + 1 - limit)):
            raise RateLimited(
                f"{self._owner} limit of {limit} requests a minute is reached", retry_after=wait
            )

    def refusal_of(self, tokens: int) -> RateLimited | None:
        limit = self.tpm
        if limit is None:
            return None
        if tokens > limit:
            raise RateLimited(
                f"this request needs {tokens} tokens (its prompt and its output limit), and can never fit "
                f"{self._whose} {limit} a minute; lower max_tokens or shorten the prompt",
                code="request_exceeds_token_limit",
                final=True,
            )
        wait = self._wait(_TOKENS, self.tokens + tokens - limit)
        used = f"{self.tokens} of {self._owner} {limit} a minute are used"
        message = f"this request needs {tokens} tokens, and {used}"
        return RateLimited(message, retry_after=wait) if wait else None

    def _wait(self, column: int, excess: int) -> int:
        """Seconds until the excess has left the window."""
        wait = 0
        for row in self._history() if excess > 0 else ():
            excess, wait = excess - row[column], row[0] + MINUTE - self._now
            if excess <= 0:
                break
        return wait


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    quota: int
    window: int


@dataclass(frozen=True, slots=True)
class QuotaUse:
    """What one request has found of its quota."""

    granted: bool
    remaining: int
    resets_in: int


def use_quota(tx: Transaction, policy: Policy, caller: str, now: float, amount: int = 1) -> QuotaUse:
    """Any amount is granted while some of the quota is left."""
    used, resets_at = tx.use_quota(policy.name, caller, policy.window, now, amount)
    resets_in = min(policy.window, math.ceil(resets_at - now))
    return QuotaUse(used - amount < policy.quota, max(0, policy.quota - used), resets_in)


def require_quota(tx: Transaction, policy: Policy, caller: str, now: float, amount: int = 1) -> None:
    _check_granted(policy, use_quota(tx, policy, caller, now, amount))


def _check_granted(policy: Policy, use: QuotaUse) -> None:
    if not use.granted:
        span = {MINUTE: "a minute", 3600: "an hour"}.get(policy.window, f"in {policy.window} seconds")
        message = f"the limit of {policy.quota} {policy.name} {span} is reached"
        raise RateLimited(message, retry_after=use.resets_in)


class Quotas:
    """Counts in the store, so that workers agree. A caller that is past its quota costs no more writes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._used_up: dict[tuple[Policy, str], float] = {}  # until when; in the order of their refusals

    async def require(self, policy: Policy, caller: str) -> None:
        _check_granted(policy, await self.use(policy, caller))

    async def use(self, policy: Policy, caller: str) -> QuotaUse:
        now, used_up = clock.now(), self._used_up
        if 1 < (left := used_up.get((policy, caller), 0) - now) <= policy.window:
            return QuotaUse(False, 0, math.ceil(left))
        scope = -zlib.crc32(caller.encode())  # negative, so that no team's paid calls wait for it
        use = await self._store.write_within(scope, use_quota, policy, caller, now)
        if not use.granted:
            while used_up and used_up[oldest := next(iter(used_up))] < now:
                del used_up[oldest]
            used_up.pop((policy, caller), None)
            used_up[policy, caller] = now + use.resets_in
        return use


class RefusalSampler:
    """Picks the refusals that get a row in the log: the first few of each kind in each minute."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._seen: Counter[tuple[int, str, int, str | None]] = Counter()

    def keeps(self, entry: Entry) -> bool:
        if (now := time.monotonic()) - self._since > MINUTE:
            self._since = now
            self._seen.clear()
        kind = entry.key_id, entry.operation, entry.status, entry.error_code
        self._seen[kind] += 1
        return self._seen[kind] <= LOGGED_REFUSALS
