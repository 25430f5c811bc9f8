"""Teams, their credit and their keys."""

import hashlib
import secrets
import time

from ..config import suggestion
from ..errors import BadRequest, NotFound, Unauthorized
from ..store.rows import Key, Team
from ..store.transaction import Transaction

CUSTOMER_GRANT = "llm_api"
MAX_NAME_LENGTH = 100


def _digest(secret: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _check_name(name: str) -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise BadRequest(
            f"a name is 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end"
        )


def create_team(
    tx: Transaction, name: str, credit: int, tpm: int | None = None, rpm: int | None = None
) -> Team:
    _check_name(name)
    if tx.team_named(name):
        raise BadRequest(f"there is already a team {name!r}", code="team_exists")
    team = tx.add_team(name, tpm, rpm, time.time())
    tx.add_top_up(team, credit, time.time())
    return team


def find_team(tx: Transaction, name: str) -> Team:
    _check_name(name)
    team = tx.team_named(name)
    if team is None:
        raise NotFound(f"there is no team {name!r}; {suggestion(name, [team.name for team in tx.teams()])}")
    return team


def create_key(
    tx: Transaction,
    team: Team,
    *,
    name: str | None = None,
    budget: int | None = None,
    expires_at: float | None = None,
) -> str:
    """Gives the secret, which is never stored."""
    if name is not None:
        _check_name(name)
    secret = f"sk-tw-{secrets.token_hex(24)}"
    tx.add_key(team, _digest(secret), secret[:12], name, CUSTOMER_GRANT, budget, expires_at, time.time())
    return secret


def revoke_key(tx: Transaction, reference: str) -> Key:
    """`reference` is the key itself, or its id or hint."""
    by_secret = tx.key_with_hash(_digest(reference))
    found = (
        [by_secret] if by_secret else [key for key in tx.all_keys() if reference in (str(key.id), key.hint)]
    )
    if not found:
        raise NotFound("there is no such key; give the key itself, or its id from `tollway keys list`")
    if len(found) > 1:
        raise BadRequest("several keys begin like that; give the id from `tollway keys list`")
    tx.revoke_key(found[0].id, time.time())
    return found[0]


def key_state(key: Key) -> str:
    if key.revoked_at is not None:
        return "revoked"
    return "expired" if key.expires_at is not None and key.expires_at <= time.time() else "active"


def authenticate(tx: Transaction, offered: list[str]) -> Key:
    """Some clients send two headers, of which one holds a stale key. Any good one will do."""
    refusal = "no API key was sent; put one in `Authorization: Bearer` or `x-api-key`"
    for secret in offered:
        key = tx.key_with_hash(_digest(secret))
        state = key_state(key) if key else "not valid"
        if key and state == "active":
            return key
        refusal = f"the API key is {state}"
    raise Unauthorized(refusal)
