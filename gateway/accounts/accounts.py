"""Teams and their keys."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Unpack

from .. import clock
from ..billing import budgets
from ..billing.dates import moment, period_around
from ..billing.money import dollars
from ..billing.renewals import pay_allowance
from ..billing.standing import key_state, refusal_if_stopped
from ..config import suggestion
from ..errors import BadRequest, NotFound, Unauthorized
from ..store import controls, management, users
from ..store.database import Store
from ..store.rows import Key, Team
from ..store.transaction import KEY_BY_HASH, Transaction, key_from
from . import events
from .terms import KeyTerms, ModelIds, TeamTerms, check_name

CUSTOMER_GRANT = "llm_api"
OPERATOR_GRANT = "admin"
OPERATORS = "operators"  # the team that operators' keys belong to
HINT_LENGTH = 12
MAX_REASON_LENGTH = 500
DEFAULT_GRACE = "24h"
MAX_WARNINGS = 10
MAX_OWNED_KEYS = 100  # that people can make for one person in one team, and that still work


def digest(secret: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def new_secret(seed: str | None = None) -> str:
    """The same seed gives the same secret, so it must be as hard to guess, and never be stored."""
    return f"sk-tw-{digest(f'secret {seed}')[:48] if seed else secrets.token_hex(24)}"


def create_team(tx: Transaction, name: str, credit: int, **terms: Unpack[TeamTerms]) -> Team:
    check_name(name, param="name")
    if "/" in name or not name.strip("."):
        raise BadRequest(
            "a team's name is part of a URL, so it holds no slash, and more than dots", param="name"
        )
    if earlier := tx.team_named(name):
        deleted = ", which was deleted; its books keep the name" if earlier.deleted_at else ""
        raise BadRequest(f"there is already a team {name!r}{deleted}", code="team_exists", param="name")
    team = tx.add_team(name, clock.now())
    tx.add_top_up(team, credit, clock.now())
    team = _set_terms(tx, team, terms, clock.now()) if terms else team
    events.record(
        tx, "team.created", after={"credit": dollars(credit), **events.of_team(team)}, team_id=team.id
    )
    return team


def find_team(tx: Transaction, name: str) -> Team:
    """A deleted team too, for its books."""
    check_name(name)
    team = tx.team_named(name)
    if team is None:
        raise NotFound(f"there is no team {name!r}; {suggestion(name, [team.name for team in tx.teams()])}")
    return team


def find_live_team(tx: Transaction, name: str) -> Team:
    return _live(find_team(tx, name))


def _live(team: Team) -> Team:
    if team.deleted_at:
        raise BadRequest(f"team {team.name!r} is deleted; only its books are left", code="team_deleted")
    return team


def team_state(team: Team) -> str:
    return "deleted" if team.deleted_at else "suspended" if team.suspended_at else "active"


def set_limits(tx: Transaction, name: str, terms: TeamTerms, now: float | None = None) -> Team:
    before = find_live_team(tx, name)
    team = _set_terms(tx, before, terms, now or clock.now())
    events.record(tx, "team.changed", events.of_team(before), events.of_team(team), team_id=team.id)
    return team


def _set_terms(tx: Transaction, before: Team, terms: TeamTerms, now: float) -> Team:
    team = replace(before, **terms)
    if team.allowance is None and terms.get("period") in (None, before.period):
        team.period = None
    if (team.allowance is None) != (team.period is None):
        raise BadRequest("an allowance and its period (day, week or month) go together", param="period")
    if before.allowance is None or team.allowance is None:
        team.renews_at = None  # a new allowance is due at once
    if team.period and team.period != before.period and (team.renews_at or 0) > now:
        team.renews_at = period_around(team.period, now)[1]
    controls.save_team(tx, team)
    pay_allowance(tx, team, now)
    return team


def has_no_model(key: Key, ids: ModelIds) -> bool:
    """Whether its own list and its team's have none in common."""
    own, teams = ({ids.get(name, name) for name in names or ()} for names in (key.models, key.team.models))
    return bool(own and teams) and own.isdisjoint(teams)


def model_warnings(tx: Transaction, team: Team, ids: ModelIds) -> list[str]:
    """Names the keys that the team's list leaves with no model. A refusal would let a key block the list."""
    keys = controls.live_keys_with_models(tx, team, clock.now()) if team.models else []
    stranded = [key for key in keys if has_no_model(key, ids)]
    warnings = [
        f"Key {key.id} ({key.name or key.hint}) can call no model: it is limited to "
        f"{', '.join(key.models or ())}, which the team may not use. Change the key's models, or revoke it."
        for key in stranded[:MAX_WARNINGS]
    ]
    more = len(stranded) - MAX_WARNINGS
    return warnings + ([f"{more:,} more keys can call no model."] if more > 0 else [])


def set_suspended(tx: Transaction, name: str, suspended: bool, reason: str | None = None) -> Team:
    """Suspending it again keeps the reason, unless another is given."""
    team = _stoppable(find_live_team(tx, name))
    if reason is not None:
        check_name(reason, "a reason", MAX_REASON_LENGTH)
    if suspended != bool(team.suspended_at) or reason not in (None, team.suspension_reason):
        after = {"reason": reason} if reason else None
        events.record(tx, "team.suspended" if suspended else "team.resumed", None, after, team_id=team.id)
    team.suspension_reason = (reason or team.suspension_reason) if suspended else None
    team.suspended_at = (team.suspended_at or clock.now()) if suspended else None
    controls.save_team(tx, team)
    pay_allowance(tx, team, clock.now())
    return team


def delete_team(tx: Transaction, name: str) -> Team:
    """Ends its keys and its allowance. Workers then remove what it has stored."""
    team = _stoppable(find_team(tx, name))
    if not team.deleted_at:
        events.record(tx, "team.deleted", before=events.of_team(team), team_id=team.id)
    team.deleted_at = team.deleted_at or clock.now()
    team.allowance = team.period = None
    controls.save_team(tx, team)
    controls.revoke_keys_of(tx, team, team.deleted_at)
    return team


def _stoppable(team: Team) -> Team:
    if team.name == OPERATORS:
        raise BadRequest("that would lock out every operator; revoke single keys instead")
    return team


def create_key(
    tx: Transaction,
    team: Team,
    *,
    grant: str = CUSTOMER_GRANT,
    reference: str | None = None,
    secret: str | None = None,
    owner: str | None = None,
    **terms: Unpack[KeyTerms],
) -> str:
    """Gives the secret, which is never stored. One that is given, and is a key's already, makes no other."""
    if secret and (earlier := key_with(tx, secret)):
        _check_usable(earlier)
        return secret
    if reference is not None:
        check_name(reference, "a reference")
        if earlier := controls.key_with_reference(tx, team, reference):
            message = f"the reference {reference!r} has already made key {earlier.id}; rotate it for a secret"
            raise BadRequest(message, code="reference_reused", param="reference")
    secret = secret or new_secret()
    owner_id = None if owner is None else _owner_id(tx, team, owner)
    key = controls.add_key(
        tx, _live(team), digest(secret), secret[:HINT_LENGTH], grant, clock.now(), reference, owner_id
    )
    key = _set_key_terms(tx, key, terms, None)
    events.record(tx, "key.created", after=events.of_key(key), key=key)
    return secret


def _owner_id(tx: Transaction, team: Team, email: str) -> int:
    check_name(email, "an owner's address", 254)
    owner = users.with_email(tx, email.lower())
    if owner is None or owner.disabled_at or team.name not in owner.teams:
        message = f"owner: team {team.name!r} has no active person {email!r}; invite them first"
        raise BadRequest(message, param="owner")
    if tx.author.user_id and controls.count_live_keys(tx, team, owner.id, clock.now()) >= MAX_OWNED_KEYS:
        message = f"a person has at most {MAX_OWNED_KEYS} keys in a team; revoke one first"
        raise BadRequest(message, code="too_many_keys")
    return owner.id


def create_operator_key(tx: Transaction, *, reference: str | None = None, **terms: Unpack[KeyTerms]) -> str:
    team = tx.team_named(OPERATORS) or create_team(tx, OPERATORS, 0)
    return create_key(tx, team, grant=OPERATOR_GRANT, reference=reference, **terms)


def set_key_terms(tx: Transaction, before: Key, terms: KeyTerms, now: float | None = None) -> Key:
    key = _set_key_terms(tx, before, terms, now)
    events.record(tx, "key.changed", events.of_key(before), events.of_key(key), key=key)
    return key


def _set_key_terms(tx: Transaction, before: Key, terms: KeyTerms, now: float | None) -> Key:
    _check_usable(before)
    key = replace(before, **terms)
    if key.grant == OPERATOR_GRANT and (
        (key.budget, key.user_budget) != (None, None) or key.models or key.tpm or key.rpm
    ):
        raise BadRequest("an operator's key calls no model, so it takes only a name and an expiry")
    if key.budget is None and terms.get("period") not in (None, before.period):
        raise BadRequest("a period needs a budget to renew", param="period")
    if key.user_budget is None:
        if terms.get("user_period") not in (None, before.user_period):
            raise BadRequest("a period for end users needs a budget for them to renew", param="user_period")
        key.user_period = None
    period, key.period = key.period, before.period
    budgets.set_terms(key, key.budget, period, now or clock.now())
    added = [name for name in key.models or () if name not in (before.models or ())]
    if key.models != before.models and has_no_model(key, {}):
        added = key.models or []  # those that it keeps are of no use either
    if key.team.models and (beyond := [name for name in added if name not in key.team.models]):
        message = f"models: the team may not use {beyond[0]!r}; {suggestion(beyond[0], key.team.models)}"
        raise BadRequest(message, param="models")
    controls.save_key(tx, key)
    return key


def rotate_key(tx: Transaction, key: Key, grace: int, secret: str | None = None) -> str:
    """Gives the new secret. One that is given, and is the key's already, changes nothing."""
    _check_usable(key)
    if key_state(key) == "expired":
        message = (
            f"key {key.id} has expired, so no secret would work; extend its expiry first, or create another"
        )
        raise BadRequest(message, code="key_expired")
    if not (secret and key_with(tx, secret)):
        secret = secret or new_secret()
        controls.replace_secret(tx, key, digest(secret), secret[:HINT_LENGTH], clock.now() + grace)
        after = {"hint": secret[:HINT_LENGTH], "old_secret_expires_at": moment(clock.now() + grace)}
        events.record(tx, "key.rotated", {"hint": key.hint}, after, key=key)
    return secret


def _check_usable(key: Key) -> None:
    if key.revoked_at is not None:
        raise BadRequest(f"key {key.id} is revoked, for good; create another", code="key_revoked")


def key_with(tx: Transaction, secret: str) -> Key | None:
    """By its secret, or by the one before that, even if its grace has ended."""
    return tx.key_with_hash(digest(secret)) or controls.key_with_old_hash(tx, digest(secret))


def find_key(tx: Transaction, reference: str) -> Key:
    """`reference` is the key itself, or its id or hint."""
    if re.fullmatch("[0-9]{1,18}", reference):
        key = management.key_numbered(tx, int(reference))
    else:
        key = key_with(tx, reference)
    found = [key] if key else [key for key in tx.all_keys() if key.hint == reference]
    if not found:
        raise NotFound("there is no such key; give the key itself, or its id from `tollway keys list`")
    if len(found) > 1:
        raise BadRequest("several keys begin like that; give the id from `tollway keys list`")
    return tx.key(found[0].id)  # under its lock, in a write


def key_finder(tx: Transaction) -> Callable[[int], Key]:
    """Looks each key up once, for rows that name few keys many times."""
    return cache(tx.key)


def revoke_key(tx: Transaction, reference: str) -> Key:
    key = find_key(tx, reference)
    if key.revoked_at is None:
        events.record(tx, "key.revoked", key=key)
    key.revoked_at = key.revoked_at or clock.now()
    controls.save_key(tx, key)
    return key


def grace_end(key: Key) -> float | None:
    """When the secret from before its last rotation stops working; None if none works."""
    return key.old_expires_at if (key.old_expires_at or 0) > clock.now() else None


async def find_caller(store: Store, offered: Sequence[str]) -> Key:
    """As `authenticate`, but the usual case of one good key shares its read with other requests."""
    rows = await store.look_up(KEY_BY_HASH, digest(offered[0])) if offered else []
    if rows and key_state(key := key_from(rows[0])) == "active":
        return key
    return await store.read(authenticate, offered)


def authenticate(tx: Transaction, offered: Iterable[str]) -> Key:
    """Some clients send two headers, of which one holds a stale key. Any good one will do."""
    refusal = Unauthorized("no API key was sent; put one in `Authorization: Bearer` or `x-api-key`")
    for secret in offered:
        current = tx.key_with_hash(digest(secret))
        if (key := current or controls.key_with_old_hash(tx, digest(secret))) is None:
            refusal = Unauthorized("the API key is not valid")
            continue
        if not (current or grace_end(key)):
            refusal = Unauthorized("the API key has been rotated; use its new secret")
        elif (state := key_state(key)) == "active":
            return key
        else:
            refusal = refusal_if_stopped(key) or Unauthorized(f"the API key is {state}")
        refusal.key_id = key.id
    raise refusal
