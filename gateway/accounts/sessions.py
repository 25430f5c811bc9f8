"""Sessions of the console: a random token that stands for a key or a person, kept in the store as a hash."""

import secrets

from .. import clock
from ..billing.rate_limits import Policy, require_quota
from ..billing.standing import key_state
from ..store import management, users
from ..store.rows import Author, Key
from ..store.transaction import Transaction
from ..store.users import Person
from . import events
from .accounts import authenticate, digest

LIFETIME = 12 * 3600
PER_KEY = 50  # or per person
SIGN_INS = Policy("sign-ins", 120, 3600)  # each is an event, and events are kept for good


def begin(tx: Transaction, secret: str) -> str:
    key, ends_at = authenticate(tx, [secret]), clock.now() + LIFETIME
    if key.old_expires_at and not tx.key_with_hash(digest(secret)):  # the secret from before a rotation
        ends_at = min(ends_at, key.old_expires_at)
    with events.authored(tx, Author.of(key, tx.author.address)):
        events.record(tx, "key.signed_in", key=key)
    return _open(tx, "key_id", key.id, ends_at)


def begin_for(tx: Transaction, person: Person, method: str) -> str:
    person.signed_in_at = clock.now()
    users.save(tx, person)
    with events.authored(tx, Author(person.email, user_id=person.id, address=tx.author.address)):
        events.record(tx, "user.signed_in", after={"method": method}, user_id=person.id)
    return _open(tx, "user_id", person.id, clock.now() + LIFETIME)


def _open(tx: Transaction, kind: management.Holder, holder_id: int, ends_at: float) -> str:
    token, now = secrets.token_urlsafe(32), clock.now()
    require_quota(tx, SIGN_INS, f"{kind} {holder_id}", now)
    management.add_session(tx, digest(token), kind, holder_id, ends_at)
    management.trim_sessions(tx, kind, holder_id, PER_KEY, now)
    return token


def holder_of(tx: Transaction, token: str) -> Key | Person | None:
    if key := management.key_of_session(tx, digest(token), clock.now()):
        return key if key_state(key) == "active" else None
    person = users.of_session(tx, digest(token), clock.now())
    return person if person and may_sign_in(person) else None


def may_sign_in(person: Person) -> bool:
    return bool(person.grants) and not person.disabled_at


def end(tx: Transaction, token: str) -> None:
    management.remove_session(tx, digest(token))


def csrf_token(token: str) -> str:
    """Only one who holds the session's token can work this out, and the token cannot be got back from it."""
    return digest(f"csrf {token}")
