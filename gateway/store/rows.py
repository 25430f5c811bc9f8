"""What the store holds. Money is in picodollars, and times are Unix seconds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...generated.models import UpstreamAttempt

Outcome = Literal["completed", "refused", "failed", "abandoned", "lost"]
UsageSource = Literal["reported", "counted"]
StorePolicy = Literal["never", "asked", "always"]
Period = Literal["day", "week", "month"]
LoweredBy = Literal["window", "model_limit", "credit", "key_budget", "person_budget", "user_budget"]


class Labels(NamedTuple):
    """Whom and what the caller says that a request is for."""

    end_user: str | None = None
    tags: str | None = None  # sorted, with commas between
    user_is_fixed: bool = False  # a header of `[server] user_headers` named the end user, so no body can


NO_LABELS = Labels()


def person_scope(user_id: int) -> int:
    """What is locked to write their budget or their keys. A team's scope is its id, and lies below."""
    return (1 << 40) + user_id


@dataclass(slots=True)
class Team:
    """An account with a balance and rate limits, which its keys share."""

    id: int
    name: str
    credit: int  # the sum of all changes to it, such as top-ups, payments and allowances
    spent: int
    held: int
    tpm: int | None
    rpm: int | None
    models: list[str] | None = None  # those that its keys may use; None for all
    allowance: int | None = None  # what the balance is topped up to each period
    period: Period | None = None
    renews_at: float | None = None  # when the allowance is next paid
    suspended_at: float | None = None
    deleted_at: float | None = None
    store_responses: StorePolicy | None = None  # these two outrank `[responses]` in the config
    retention_days: int | None = None
    has_trial: bool = False  # it is a trial that is not closed yet, or has signed up; and has not paid
    spent_at_credit: int = 0  # `spent` when `credit` last changed
    suspension_reason: str | None = None
    provider_tools: Literal["on", "off"] = "on"

    @property
    def balance(self) -> int:
        """Below zero only if a payment has been taken back."""
        return self.credit - self.spent


@dataclass(slots=True, kw_only=True)
class Budget:
    """What a key, a person or an end user has spent and holds, and the most that they may spend."""

    subject: str  # key:ID, person:ID or user:KEY_ID:NAME
    budget: int | None = None
    period: Period | None = None
    renews_at: float | None = None
    spent: int = 0
    held: int = 0
    uncounted: int = 0  # of `spent`, what the budget leaves out: earlier periods, and refunds

    @property
    def kind(self) -> str:
        return self.subject.partition(":")[0]

    @property
    def budget_used(self) -> int:
        return self.spent - self.uncounted

    @property
    def left(self) -> int:
        """It may be less than what is held, if the budget was lowered."""
        return max(0, (self.budget or 0) - self.budget_used)


@dataclass(slots=True, kw_only=True)
class Key(Budget):
    """An API key, with its own budget. The secret is not stored."""

    id: int
    hint: str
    name: str | None
    grant: str
    created_at: float
    expires_at: float | None
    revoked_at: float | None
    team: Team
    models: list[str] | None = None  # those that it may use, if its team may too; None for all
    tpm: int | None = None
    rpm: int | None = None
    old_expires_at: float | None = None  # the end of the secret that it had before its last rotation
    owner_id: int | None = None
    owner: str | None = None  # their address
    owner_left: bool = False  # they are disabled, or have no role in its team
    user_budget: int | None = None  # for each of its end users
    user_period: Period | None = None

    @property
    def scopes(self) -> tuple[int, ...]:
        """What a write of its spending locks. A person may have keys in several teams."""
        return (self.team.id,) if self.owner_id is None else (self.team.id, person_scope(self.owner_id))


@dataclass(frozen=True, slots=True)
class Author:
    """Who makes a change, and from where."""

    name: str | None = None
    key_id: int | None = None
    user_id: int | None = None
    address: str | None = None

    @classmethod
    def of(cls, key: Key, address: str | None = None) -> "Author":
        return cls(key.name or key.hint, key.id, address=address)


@dataclass(slots=True)
class Hold:
    """Credit that is reserved for a request until it is settled."""

    inference_id: str
    worker_id: str
    team_id: int
    key_id: int
    at: float
    operation: str
    model: str | None
    amount: int
    tokens: int | None  # counted against the minute's limits; None if the team and the key have none
    loose: bool  # rests on a cheap upper bound of the prompt, not on a count
    per_key: bool = False  # `tokens` count against the key's own limits too
    parts: dict[str, int] = field(default_factory=dict)  # of `amount`, what each budget holds, by its subject
    caller_left: bool = False  # and the upstream's report of usage is awaited


@dataclass(slots=True)
class Entry:
    """One request in the log."""

    inference_id: str
    at: float
    team_id: int
    key_id: int
    operation: str
    model: str | None = None
    upstream: str | None = None
    streamed: bool = False
    status: int = 200
    outcome: Outcome = "completed"
    error_code: str | None = None
    usage: dict[str, int] | None = None  # quantities, by the name of their rate
    usage_source: UsageSource | None = None
    rates: dict[str, str] | None = None  # as they were; None for an unpriced model
    cost: int = 0
    write_off: int = 0
    asked_max_tokens: int | None = None
    granted_max_tokens: int | None = None
    first_token_ms: int | None = None
    duration_ms: int | None = None
    tier: str | None = None  # the name of the card that `rates` came from, unless it was the model's own
    provider_cost: int | None = None  # what the upstream charges the operator, if known; never for a customer
    attempts: list[UpstreamAttempt] | None = None  # what upstreams answered; never for a customer
    end_user: str | None = None
    tags: str | None = None
    asked_model: str | None = None  # an id or alias that exists; `model` is the one that was tried last
    finish_reason: str | None = None
    lowered_by: LoweredBy | None = None
    error_param: str | None = None  # the field at fault
    client_address: str | None = None
    guardrails: str | None = None  # such as `cards:masked,tone:blocked`
