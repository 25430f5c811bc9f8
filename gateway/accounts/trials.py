"""Trial keys. Each has a team of its own, whose credit is drawn from a shared pool."""

import secrets

from ...generated.models import AgentKeyOffer, TrialTerms
from ..billing.money import PICO, picodollars
from ..billing.standing import TRIAL_CREDIT, is_trial
from ..config import TrialConfig
from ..errors import Unavailable
from ..store import management, objects
from ..store.transaction import Transaction
from .accounts import create_key, create_team

HOURS = 24
RPM = 6
TPM = 30_000
NAME_PREFIX = "trial-"
STORAGE_BYTES = 5 * 2**20
_DRAWN = "trial_pool_drawn"


def check_open(tx: Transaction, config: TrialConfig) -> None:
    if not config.enabled:
        raise Unavailable("this deployment offers no trial keys", code="trials_disabled", final=True)
    if tx.total(_DRAWN) + TRIAL_CREDIT > picodollars(config.pool):
        raise Unavailable("the pool of trial credit is spent", code="trial_pool_spent", final=True)


def mint(tx: Transaction, config: TrialConfig, now: float) -> str:
    check_open(tx, config)
    team = create_team(tx, f"{NAME_PREFIX}{secrets.token_hex(8)}", TRIAL_CREDIT, tpm=TPM, rpm=RPM)
    expires_at = now + HOURS * 3600
    tx.add_to_total(_DRAWN, TRIAL_CREDIT)
    tx.add_trial(team, expires_at)
    return create_key(tx, team, expires_at=expires_at)


def storage_quota(tx: Transaction, team_id: int, usual: int) -> int:
    """An ended trial has none, since an upload that began in time may arrive after its files are removed."""
    if is_trial(tx.team(team_id)):
        return min(usual, STORAGE_BYTES)
    return 0 if management.is_ended_trial(tx, team_id) else usual


def to_erase(tx: Transaction, now: float) -> list[int]:
    """The teams of expired trials that still have something stored."""
    expired = (team.id for team in tx.expired_trials(now) if is_trial(team))
    return [team_id for team_id in expired if objects.has_any(tx, team_id)]


def close_expired(tx: Transaction, now: float) -> None:
    """Gives the pool back what expired trials left unspent, once what they stored is gone."""
    for team in tx.expired_trials(now):
        if team.held:
            continue
        if is_trial(team):
            if objects.has_any(tx, team.id):
                continue
            tx.add_to_total(_DRAWN, -team.balance)
            tx.add_top_up(team, -team.balance, now)
            management.mark_trial_ended(tx, team)
        tx.remove_trial(team)


def terms(public_url: str) -> TrialTerms:
    return {
        "baseUrl": f"{public_url}/v1",
        "budgetUsd": TRIAL_CREDIT / PICO,
        "docs": f"{public_url}/openapi.json",
        "expiresInHours": HOURS,
        "rpmLimit": RPM,
        "tpmLimit": TPM,
    }


def offer(tx: Transaction, config: TrialConfig, public_url: str) -> AgentKeyOffer:
    check_open(tx, config)
    return {**terms(public_url), "method": "POST", "url": f"{public_url}/api/agent-key"}
