"""Trial keys. Each has a team of its own, whose credit is drawn from a shared pool."""

import re
import secrets
from contextlib import suppress
from ipaddress import ip_address, ip_network
from itertools import islice

from ...generated.models import AgentKeyOffer, TrialTerms
from ..billing.money import picodollars
from ..billing.standing import is_trial
from ..config import Config
from ..config.shop import TrialConfig
from ..errors import Forbidden, Unavailable
from ..store import objects, trial_terms
from ..store.rows import Team
from ..store.transaction import Transaction
from .accounts import create_key, create_team, find_key

NAME_PREFIX = "trial-"
STORAGE_BYTES = 5 * 2**20
_CLOSED_AT_A_TIME = 100  # each stays locked until the last is closed
_DRAWN = "trial_pool_drawn"
_NEVER = 253_402_300_799  # the end of the year 9999


def check_open(tx: Transaction, config: TrialConfig) -> None:
    if not config.enabled:
        raise Unavailable("this deployment offers no trial keys", code="trials_disabled", final=True)
    if tx.total(_DRAWN) + picodollars(config.credit) > picodollars(config.pool):
        raise Unavailable("the pool of trial credit is spent", code="trial_pool_spent", final=True)


def is_open(tx: Transaction, config: TrialConfig) -> bool:
    with suppress(Unavailable):
        check_open(tx, config)
        return True
    return False


def check_not_blocked(config: Config, *addresses: str | None) -> None:
    """Each is an IP address or a mail address."""
    if any(_covers(entry, each) for each in addresses if each for entry in config.auth.blocked):
        raise Forbidden("this address may not sign up or get a trial key here", code="address_blocked")


def _covers(entry: str, address: str) -> bool:
    """A domain covers its subdomains, and a mail address its +tags."""
    if entry.startswith("@"):
        return "@" in address and address.endswith((entry, f".{entry[1:]}"))
    if "@" in entry or "@" in address:
        return entry in (address, re.sub(r"\+[^@]*", "", address))
    with suppress(ValueError):
        client = ip_address(address)
        return (getattr(client, "ipv4_mapped", None) or client) in ip_network(entry)
    return False


def mint(tx: Transaction, config: TrialConfig, now: float) -> str:
    check_open(tx, config)
    credit, expires_at = picodollars(config.credit), now + config.hours * 3600
    team = create_team(tx, f"{NAME_PREFIX}{secrets.token_hex(8)}", credit, tpm=config.tpm, rpm=config.rpm)
    tx.add_to_total(_DRAWN, credit)
    tx.add_trial(team, expires_at)
    secret = create_key(tx, team, expires_at=expires_at)
    trial_terms.add(tx, team, find_key(tx, secret))
    return secret


def create_unpaid_team(tx: Transaction, name: str, config: TrialConfig) -> Team:
    """For one who signs up. It has no credit and no end, and until it pays it is trusted as a trial is."""
    team = create_team(tx, name, 0, tpm=config.tpm, rpm=config.rpm)
    trial_terms.add(tx, team)
    keep_open(tx, team)
    return team


def keep_open(tx: Transaction, team: Team) -> None:
    """Keeps what the team has stored, and its balance, past the end of its key."""
    tx.remove_trial(team)
    tx.add_trial(team, _NEVER)


def storage_quota(tx: Transaction, team_id: int, usual: int) -> int:
    """An ended trial has none, since an upload that began in time may arrive after its files are removed."""
    if is_trial(tx.team(team_id)):
        return min(usual, STORAGE_BYTES)
    return 0 if trial_terms.bind(tx, team_id) else usual


def to_erase(tx: Transaction, now: float) -> list[int]:
    """The teams of expired trials that still have something stored."""
    return [team.id for team in tx.expired_trials(now) if objects.has_any(tx, team.id)]


def close_expired(tx: Transaction, now: float) -> None:
    """Gives the pool back what expired trials left unspent, once what they stored is gone."""
    emptied = (team for team in tx.expired_trials(now) if not (team.held or objects.has_any(tx, team.id)))
    for listed in islice(emptied, _CLOSED_AT_A_TIME):
        team = tx.team(listed.id)  # again, under its lock
        if team.held or objects.has_any(tx, team.id):
            continue
        if (unspent := team.balance) > 0:
            tx.add_to_total(_DRAWN, -unspent)
            tx.add_top_up(team, -unspent, now)
        tx.remove_trial(team)


def terms(config: TrialConfig, public_url: str) -> TrialTerms:
    return {
        "baseUrl": f"{public_url}/v1",
        "budgetUsd": float(config.credit),
        "docs": f"{public_url}/openapi.json",
        "expiresInHours": config.hours,
        "rpmLimit": config.rpm,
        "tpmLimit": config.tpm,
    }


def offer(tx: Transaction, config: TrialConfig, public_url: str) -> AgentKeyOffer:
    check_open(tx, config)
    return {**terms(config, public_url), "method": "POST", "url": f"{public_url}/api/agent-key"}
