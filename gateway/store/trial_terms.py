"""The SQL of the terms that bind a team until it first pays: those of a trial, or of a sign-up."""

from .rows import Key, Team
from .transaction import Transaction


def add(tx: Transaction, team: Team, key: Key | None = None) -> None:
    """Notes the team's present limits, and the key's expiry, as those to lift."""
    tx.run(
        "insert into trial_terms (team_id, tpm, rpm, key_id, key_expires_at) values (?, ?, ?, ?, ?)",
        *(team.id, team.tpm, team.rpm, key and key.id, key and key.expires_at),
    )


def bind(tx: Transaction, team_id: int) -> bool:
    """True of a trial that has ended too."""
    return bool(tx.one("select 1 from trial_terms where team_id = ?", team_id))


def has_expired(tx: Transaction, team_id: int, now: float) -> bool:
    """False again once the trial is paid for, claimed or closed."""
    return bool(tx.one("select 1 from trials where team_id = ? and expires_at <= ?", team_id, now))


def is_unclaimed(tx: Transaction, key: Key) -> bool:
    """Whether it is the key that a trial was minted with, and nobody has a role in its team."""
    statement = """select 1 from trial_terms r where team_id = ? and key_id = ?
        and not exists (select 1 from roles where team_id = r.team_id)"""
    return key.owner_id is None and bool(tx.one(statement, key.team.id, key.id))


def lift(tx: Transaction, team: Team) -> None:
    """Makes a customer of the team. A limit or an expiry that has been changed since stays."""
    statement = "delete from trial_terms where team_id = ? returning tpm, rpm, key_id, key_expires_at"
    if (terms := tx.one(statement, team.id)) is None:
        return
    team.tpm = None if team.tpm == terms.tpm else team.tpm
    team.rpm = None if team.rpm == terms.rpm else team.rpm
    team.has_trial = False
    tx.remove_trial(team)
    tx.run("update teams set tpm = ?, rpm = ? where id = ?", team.tpm, team.rpm, team.id)
    if terms.key_expires_at:
        statement = "update keys set expires_at = null where id = ? and expires_at = ?"
        tx.run(statement, terms.key_id, terms.key_expires_at)
