"""Sessions of the console: a random token that stands for a key, kept in the store as a hash."""

import secrets

from .. import clock
from ..billing.standing import key_state
from ..store import management
from ..store.rows import Key
from ..store.transaction import Transaction
from .accounts import authenticate, digest

LIFETIME = 12 * 3600
PER_KEY = 50


def begin(tx: Transaction, secret: str) -> str:
    key, token, now = authenticate(tx, [secret]), secrets.token_urlsafe(32), clock.now()
    ends_at = now + LIFETIME
    if key.old_expires_at and not tx.key_with_hash(digest(secret)):  # the secret from before a rotation
        ends_at = min(ends_at, key.old_expires_at)
    management.add_session(tx, digest(token), key.id, ends_at)
    management.trim_sessions(tx, key.id, PER_KEY, now)
    return token


def key_of(tx: Transaction, token: str) -> Key | None:
    key = management.key_of_session(tx, digest(token), clock.now())
    return key if key and key_state(key) == "active" else None


def end(tx: Transaction, token: str) -> None:
    management.remove_session(tx, digest(token))


def csrf_token(token: str) -> str:
    """Only one who holds the session's token can work this out, and the token cannot be got back from it."""
    return digest(f"csrf {token}")
