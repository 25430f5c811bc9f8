"""The record of changes. Each function that changes an account adds its event, in the same transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Concatenate, ParamSpec, TypeVar

from .. import clock
from ..billing.dates import moment
from ..billing.money import dollars
from ..billing.rate_limits import Policy, Quotas
from ..errors import StoreUnavailable, Unauthorized
from ..store import events
from ..store.database import Store
from ..store.events import Values
from ..store.rows import Author, Key, Team
from ..store.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")

REFUSALS = Policy("recorded refusals", 1, 3600)  # for each key or person
_SCOPE = -2  # no team's, so that no paid call waits for it
# Only what is named here reaches an event.
_OF_TEAM = (
    "tpm",
    "rpm",
    "models",
    "allowance",
    "period",
    "store_responses",
    "retention_days",
    "provider_tools",
)
_OF_KEY = ("name", "owner", "budget", "period", "user_budget", "user_period", "expires_at", "models")
_SHOWN: dict[str, Callable[[int], str]] = {
    **dict.fromkeys(("allowance", "budget", "user_budget"), dollars),
    "expires_at": moment,
}


@contextmanager
def authored(tx: Transaction, author: Author) -> Iterator[None]:
    """The writes of one commit share a transaction, so the author must not outlast its own."""
    earlier, tx.author = tx.author, author
    try:
        yield
    finally:
        tx.author = earlier


def by(
    author: Author, work: Callable[Concatenate[Transaction, P], T]
) -> Callable[Concatenate[Transaction, P], T]:
    def run(tx: Transaction, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with authored(tx, author):
            return work(tx, *args, **kwargs)

    return run


def record(
    tx: Transaction,
    action: str,
    before: Values | None = None,
    after: Values | None = None,
    *,
    team_id: int | None = None,
    key: Key | None = None,
    user_id: int | None = None,
) -> None:
    """Given both sides, it keeps the fields that differ, and records nothing if none does."""
    if before is not None and after is not None:
        if not (changed := [name for name in before | after if before.get(name) != after.get(name)]):
            return
        before, after = ({name: side.get(name) for name in changed} for side in (before, after))
    elif after:
        after = {name: value for name, value in after.items() if value is not None}
    about = (key.team.id, key.id, key.owner_id) if key else (team_id, None, user_id)
    events.add(tx, clock.now(), action, tx.author, about, before, after)


def of_team(team: Team) -> Values:
    return _values(team, _OF_TEAM)


def of_key(key: Key) -> Values:
    return _values(key, ("hint", "grant", *_OF_KEY, "tpm", "rpm"))


def _values(row: Team | Key, names: tuple[str, ...]) -> Values:
    values = {name: getattr(row, name) for name in names}
    return values | {
        name: show(values[name]) for name, show in _SHOWN.items() if values.get(name) is not None
    }


async def note_stopped_key(store: Store, quotas: Quotas, refusal: Unauthorized, address: str | None) -> None:
    """A key that no longer works has been tried. It may have leaked, or a program may have been forgotten."""

    def write(tx: Transaction, key_id: int) -> None:
        with authored(tx, Author.of(key := tx.key(key_id), address)):
            record(tx, "key.refused", after={"reason": refusal.message}, key=key)

    with suppress(StoreUnavailable):  # the caller is refused all the same
        if refusal.key_id and (await quotas.use(REFUSALS, f"key {refusal.key_id}")).granted:
            await store.write_within(_SCOPE, write, refusal.key_id)
