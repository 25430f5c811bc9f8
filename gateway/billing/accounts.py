"""Teams, their credit and their keys."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from ..config import suggestion
from ..errors import BadRequest, NotFound, Unauthorized
from ..store import management
from ..store.management import TopUp
from ..store.rows import Entry, Key, Team
from ..store.transaction import Transaction
from .money import dollars

CUSTOMER_GRANT = "llm_api"
OPERATOR_GRANT = "admin"
OPERATORS = "operators"  # the team that operators' keys belong to
MAX_NAME_LENGTH = 100
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def digest(secret: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _check_name(name: str, what: str = "a name") -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise BadRequest(
            f"{what} is 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end"
        )


def expiry(text: str) -> float:
    if span := re.fullmatch(r"(\d{1,6})([smhd])", text):
        return time.time() + int(span[1]) * _SECONDS[span[2]]
    with suppress(ValueError):
        day = datetime.fromisoformat(text)
        if 1970 < day.year < 9999:  # at either end, a time zone could push it out of the calendar
            return day.replace(tzinfo=day.tzinfo or UTC).timestamp()
    message = f"{text!r} is neither a span such as 30d or 12h, nor a date such as 2027-01-31"
    raise BadRequest(message, param="expires")


def create_team(
    tx: Transaction, name: str, credit: int, tpm: int | None = None, rpm: int | None = None
) -> Team:
    _check_name(name)
    if "/" in name or not name.strip("."):
        raise BadRequest("a team's name is part of a URL, so it holds no slash, and more than dots")
    if tx.team_named(name):
        raise BadRequest(f"there is already a team {name!r}", code="team_exists")
    team = tx.add_team(name, tpm and int(tpm), rpm and int(rpm), time.time())  # JSON may write 5 as 5.0
    tx.add_top_up(team, credit, time.time())
    return team


def find_team(tx: Transaction, name: str) -> Team:
    _check_name(name)
    team = tx.team_named(name)
    if team is None:
        raise NotFound(f"there is no team {name!r}; {suggestion(name, [team.name for team in tx.teams()])}")
    return team


def set_limits(tx: Transaction, name: str, limits: Mapping[str, Any]) -> Team:
    """`tpm` or `rpm` stays as it is if it is left out. None or 0 lifts it."""
    team = find_team(tx, name)
    team.tpm = int(limits.get("tpm", team.tpm) or 0) or None
    team.rpm = int(limits.get("rpm", team.rpm) or 0) or None
    tx.save_limits(team)
    return team


def top_up(
    tx: Transaction, name: str, amount: int, reference: str | None = None, by: Key | None = None
) -> TopUp:
    """One reference pays once, however often it is given."""
    team = find_team(tx, name)
    if amount <= 0:
        raise BadRequest("a top-up must be more than $0", param="amount")
    if reference is not None:
        _check_name(reference, "a reference")
        if earlier := management.top_up_with(tx, reference):
            if (earlier.team, earlier.amount) == (team.name, amount):
                return earlier
            raise BadRequest(
                f"the reference {reference!r} has already paid ${dollars(earlier.amount)} "
                f"to team {earlier.team!r}; give another",
                code="reference_reused",
                param="reference",
            )
    return management.add_top_up(tx, team, amount, time.time(), reference, by.id if by else None)


def create_key(
    tx: Transaction,
    team: Team,
    *,
    name: str | None = None,
    budget: int | None = None,
    expires_at: float | None = None,
    grant: str = CUSTOMER_GRANT,
) -> str:
    """Gives the secret, which is never stored."""
    if name is not None:
        _check_name(name)
    secret = f"sk-tw-{secrets.token_hex(24)}"
    tx.add_key(team, digest(secret), secret[:12], name, grant, budget, expires_at, time.time())
    return secret


def create_operator_key(tx: Transaction, *, name: str | None = None, expires_at: float | None = None) -> str:
    team = tx.team_named(OPERATORS) or create_team(tx, OPERATORS, 0)
    return create_key(tx, team, name=name, expires_at=expires_at, grant=OPERATOR_GRANT)


def find_key(tx: Transaction, reference: str) -> Key:
    """`reference` is the key itself, or its id or hint."""
    if re.fullmatch("[0-9]{1,18}", reference):
        key = management.key_numbered(tx, int(reference))
    else:
        key = tx.key_with_hash(digest(reference))
    found = [key] if key else [key for key in tx.all_keys() if key.hint == reference]
    if not found:
        raise NotFound("there is no such key; give the key itself, or its id from `tollway keys list`")
    if len(found) > 1:
        raise BadRequest("several keys begin like that; give the id from `tollway keys list`")
    return found[0]


def key_finder(tx: Transaction) -> Callable[[int], Key]:
    """Looks each key up once, for rows that name few keys many times."""
    return cache(tx.key)


def revoke_key(tx: Transaction, reference: str) -> Key:
    key_id = find_key(tx, reference).id
    tx.revoke_key(key_id, time.time())
    return tx.key(key_id)


def find_entry(tx: Transaction, inference_id: str, team: Team | None = None) -> Entry | None:
    entry = tx.entry(inference_id) if inference_id.isprintable() else None
    return entry if entry and (team is None or entry.team_id == team.id) else None


def key_state(key: Key) -> str:
    if key.revoked_at is not None:
        return "revoked"
    return "expired" if key.expires_at is not None and key.expires_at <= time.time() else "active"


def authenticate(tx: Transaction, offered: Iterable[str]) -> Key:
    """Some clients send two headers, of which one holds a stale key. Any good one will do."""
    refusal = "no API key was sent; put one in `Authorization: Bearer` or `x-api-key`"
    for secret in offered:
        key = tx.key_with_hash(digest(secret))
        state = key_state(key) if key else "not valid"
        if key and state == "active":
            return key
        refusal = f"the API key is {state}"
    raise Unauthorized(refusal)
