"""Whether a key may be served, and on what footing."""

from .. import clock
from ..errors import Suspended, Unauthorized
from ..store.rows import Key, Team


def key_state(key: Key) -> str:
    if key.revoked_at is not None:
        return "revoked"
    if key.expires_at is not None and key.expires_at <= clock.now():
        return "expired"
    if key.owner_left:
        return "disabled"
    return "suspended" if key.team.suspended_at else "active"


def refusal_if_stopped(key: Key) -> Unauthorized | None:
    """For a request that is under way. An expiry lets it finish."""
    if key.revoked_at is not None:
        return Unauthorized("the API key is revoked")
    if key.owner_left:
        return Unauthorized("the API key's owner is disabled, or has left its team")
    return Suspended("the API key's team is suspended") if key.team.suspended_at else None


def is_trial(team: Team) -> bool:
    """Whether a stranger made the team, by minting a key or signing up, and has not paid yet."""
    return team.has_trial
