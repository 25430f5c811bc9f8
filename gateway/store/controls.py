"""The SQL of teams' and keys' terms: saving them, and finding what has stopped or is due to renew."""

from collections.abc import Collection

import orjson

from .backend import Query
from .rows import Key, Team, person_scope
from .transaction import SELECT_KEYS, TEAM_COLUMNS, Transaction, key_from, team_from

RENEWALS_AT_A_TIME = 100  # of teams, and of keys; each stays locked until the last is renewed


def _text(amount: int | None) -> str | None:
    return None if amount is None else str(amount)


def _json(models: list[str] | None) -> str | None:
    return None if models is None else orjson.dumps(models).decode()


def save_team(tx: Transaction, team: Team) -> None:
    """All but its money."""
    tx.lock(team.id)
    tx.run(
        """update teams set tpm = ?, rpm = ?, models = ?, allowance = ?, period = ?, renews_at = ?,
        suspended_at = ?, deleted_at = ?, store_responses = ?, retention_days = ?, suspension_reason = ?,
        provider_tools = ? where id = ?""",
        *(team.tpm, team.rpm, _json(team.models), _text(team.allowance), team.period, team.renews_at),
        *(team.suspended_at, team.deleted_at, team.store_responses, team.retention_days),
        *(team.suspension_reason, team.provider_tools, team.id),
    )


def add_key(
    tx: Transaction,
    team: Team,
    digest: str,
    hint: str,
    grant: str,
    now: float,
    reference: str | None = None,
    owner_id: int | None = None,
) -> Key:
    added = tx.one(
        """insert into keys (team_id, hash, hint, grant_name, created_at, reference, owner_id, owner)
        values (?, ?, ?, ?, ?, ?, ?, (select email from users where id = ?)) returning id""",
        *(team.id, digest, hint, grant, now, reference, owner_id, owner_id),
    )
    return tx.key(added.id)


def save_key(tx: Transaction, key: Key) -> None:
    """All but its secret, and what it has spent and holds."""
    tx.lock(*key.scopes)
    tx.run(
        """update keys set name = ?, budget = ?, period = ?, renews_at = ?, uncounted = ?, expires_at = ?,
        revoked_at = ?, models = ?, tpm = ?, rpm = ?, user_budget = ?, user_period = ? where id = ?""",
        *(key.name, _text(key.budget), key.period, key.renews_at, str(key.uncounted), key.expires_at),
        *(key.revoked_at, _json(key.models), key.tpm, key.rpm, _text(key.user_budget), key.user_period),
        key.id,
    )


def replace_secret(tx: Transaction, key: Key, digest: str, hint: str, old_expires_at: float) -> None:
    """Sessions that the old secret opened end with it."""
    tx.lock(*key.scopes)
    tx.run(
        "update keys set old_hash = hash, old_expires_at = ?, hash = ?, hint = ? where id = ?",
        *(old_expires_at, digest, hint, key.id),
    )
    tx.run(
        "update sessions set expires_at = ? where key_id = ? and expires_at > ?",
        *(old_expires_at, key.id, old_expires_at),
    )


def key_with_old_hash(tx: Transaction, digest: str) -> Key | None:
    row = tx.one(f"{SELECT_KEYS} where k.old_hash = ?", digest)
    return key_from(row) if row else None


def key_with_reference(tx: Transaction, team: Team, reference: str) -> Key | None:
    row = tx.one(f"{SELECT_KEYS} where k.team_id = ? and k.reference = ?", team.id, reference)
    return key_from(row) if row else None


def revoke_keys_of(tx: Transaction, team: Team, now: float) -> None:
    tx.lock(team.id)
    tx.run("update keys set revoked_at = ? where team_id = ? and revoked_at is null", now, team.id)


def set_owner(tx: Transaction, key: Key, user_id: int) -> None:
    tx.lock(*key.scopes)
    tx.run("update keys set owner_id = ? where id = ?", user_id, key.id)


def copy_owner(tx: Transaction, user_id: int, email: str, team_ids: Collection[int]) -> None:
    """Writes on a person's keys who they are, and whether they may still use each key's team."""
    tx.lock(person_scope(user_id))
    teams = ", ".join(f"{team_id:d}" for team_id in (-1, *team_ids))
    statement = f"""update keys set owner = ?, owner_left = case when team_id in ({teams}) then 0 else 1 end
        where owner_id = ?"""
    tx.run(statement, email, user_id)


def count_live_keys(tx: Transaction, team: Team, user_id: int, now: float) -> int:
    statement = """select count(*) as found from keys where owner_id = ? and team_id = ?
        and revoked_at is null and (expires_at is null or expires_at > ?)"""
    return int(tx.one(statement, user_id, team.id, now).found)


def live_keys_with_models(tx: Transaction, team: Team, now: float) -> list[Key]:
    statement = f"""{SELECT_KEYS} where k.team_id = ? and k.models is not null
        and k.revoked_at is null and (k.expires_at is null or k.expires_at > ?) order by k.id"""
    return [key_from(row) for row in tx.run(statement, team.id, now)]


def stopped_among(key_ids: Collection[int]) -> Query:
    """The keys that are revoked, whose owner has left, or whose team is suspended."""
    statement = f"""{SELECT_KEYS} where k.id in ({", ".join("?" * len(key_ids))})
        and (k.revoked_at is not null or k.owner_left = 1 or t.suspended_at is not null)"""
    return statement, tuple(key_ids)


def contested_holds(worker_id: str) -> Query:
    return "select inference_id from holds where worker_id = ? and contested = 1", (worker_id,)


def teams_to_renew(tx: Transaction, now: float) -> list[Team]:
    statement = f"""select {TEAM_COLUMNS} from teams t
        where t.allowance is not null and t.renews_at <= ? and t.suspended_at is null limit ?"""
    return [team_from(row) for row in tx.run(statement, now, RENEWALS_AT_A_TIME)]


def keys_to_renew(tx: Transaction, now: float) -> list[Key]:
    statement = f"{SELECT_KEYS} where k.renews_at <= ? limit ?"
    return [key_from(row) for row in tx.run(statement, now, RENEWALS_AT_A_TIME)]


def forget_ended_budgets(tx: Transaction, now: float) -> None:
    """Of end users who have not been back since their period ended."""
    ended = "renews_at <= ? and substr(subject, 1, 5) = 'user:' and held = '0'"
    some = f"{ended} and subject in (select subject from budgets where {ended} limit 10000)"
    tx.sweep("delete", "budgets", some, now, now)


def deleted_teams_with_data(tx: Transaction) -> list[int]:
    statement = """select t.id from teams t
        where t.deleted_at is not null and exists (select 1 from objects o where o.team_id = t.id)"""
    return [row.id for row in tx.run(statement)]
