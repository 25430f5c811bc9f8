"""The SQL of jobs. `due_at` is when a job may next be taken: for a running one, its lease's end."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .rows import NO_LABELS, Labels
from .transaction import Transaction


@dataclass(frozen=True, slots=True)
class Lease:
    """A worker's claim on a job. Its token fences off the writes of any earlier run."""

    kind: str
    parent: str
    object_id: str
    team_id: int
    key_id: int
    failures: int
    token: str
    end_user: str | None = None
    tags: str | None = None
    user_is_fixed: int = 0


class Waiting(NamedTuple):
    """A job that is due."""

    kind: str
    parent: str
    object_id: str
    team_id: int


# The kind of a row that keeps the token of a run whose job was stopped, until that run has learned so.
_STOPPED = "stopped"
_ONE = "kind = ? and parent = ? and object_id = ?"


def add(
    tx: Transaction,
    kind: str,
    parent: str,
    object_id: str,
    team_id: int,
    key_id: int,
    due_at: float,
    labels: Labels = NO_LABELS,
) -> None:
    """Stops a run of the same job that is still going."""
    _stop_run(tx, kind, parent, object_id)
    tx.run(
        """insert into jobs (kind, parent, object_id, team_id, key_id, due_at, end_user, tags, user_is_fixed)
        values (?, ?, ?, ?, ?, ?, ?, ?, ?)
        on conflict (kind, parent, object_id) do update
        set key_id = excluded.key_id, due_at = excluded.due_at, token = null, failures = 0,
        end_user = coalesce(excluded.end_user, jobs.end_user), tags = coalesce(excluded.tags, jobs.tags),
        user_is_fixed = case when excluded.end_user is null then jobs.user_is_fixed
        else excluded.user_is_fixed end""",
        *(kind, parent, object_id, team_id, key_id, due_at, labels.end_user, labels.tags),
        int(labels.user_is_fixed),
    )


def remove(tx: Transaction, kind: str, parent: str, object_id: str) -> None:
    _stop_run(tx, kind, parent, object_id)
    tx.run(f"delete from jobs where {_ONE}", kind, parent, object_id)


def _stop_run(tx: Transaction, *job: str) -> None:
    if run := tx.one(
        f"select token, team_id, key_id, due_at from jobs where {_ONE} and token is not null", *job
    ):
        tx.run("update jobs set token = null where token = ?", run.token)
        statement = """insert into jobs (kind, parent, object_id, token, team_id, key_id, due_at)
            values (?, '', ?, ?, ?, ?, ?)"""
        tx.run(statement, _STOPPED, run.token, *run)


def was_stopped(tx: Transaction, lease: Lease) -> bool:
    """Whether its team ended the job during this run. If another worker has taken it, it did not."""
    return bool(tx.one("select 1 from jobs where token = ? and kind = ?", lease.token, _STOPPED))


def forget_stopped(tx: Transaction, now: float) -> None:
    """Of runs whose workers have died."""
    tx.sweep("delete", "jobs", "kind = ? and due_at < ?", _STOPPED, now)


def is_due(tx: Transaction, kind: str, now: float) -> bool:
    return _longest_waiting(tx, kind, now, ()) is not None


def _longest_waiting(tx: Transaction, kind: str, now: float, but_for: Collection[int]) -> Waiting | None:
    due = "select kind, parent, object_id, team_id from jobs where kind = ? and due_at <= ?"
    others = f"and team_id not in ({', '.join('?' * len(but_for))})" if but_for else ""
    row = tx.one(f"{due} {others} order by due_at limit 1", kind, now, *but_for)
    return Waiting(*row) if row else None


def next_due(tx: Transaction, kind: str, running: Mapping[int, int], most: int, now: float) -> Waiting | None:
    """The longest-waiting job of the teams that have the fewest running, if that is fewer than `most`."""
    for level in sorted({0, *(count for count in running.values() if count < most)}):
        if job := _longest_waiting(tx, kind, now, [team for team in running if running[team] > level]):
            return job
    return None


def take(tx: Transaction, job: Waiting, token: str, now: float, until: float) -> Lease | None:
    """None if another worker was quicker."""
    row = tx.one(
        f"""update jobs set token = ?, due_at = ? where {_ONE} and team_id = ? and due_at <= ?
        returning kind, parent, object_id, team_id, key_id, failures, token, end_user, tags, user_is_fixed""",
        *(token, until, *job, now),
    )
    return Lease(*row) if row else None


def renew(tx: Transaction, lease: Lease, until: float) -> bool:
    """False if the job is gone, or another worker has taken it."""
    statement = "update jobs set due_at = ? where token = ? and kind = ?"
    return tx.run(statement, until, lease.token, lease.kind).rowcount > 0


def renew_all(tx: Transaction, tokens: Collection[str], until: float) -> dict[str, bool]:
    """The runs that no other worker has replaced, and whether each was stopped."""
    marks = ", ".join("?" * len(tokens))  # one statement, since their teams wait meanwhile
    rows = tx.run(
        f"update jobs set due_at = ? where token in ({marks}) returning token, kind", until, *tokens
    )
    return {row.token: row.kind == _STOPPED for row in rows.fetchall()}


def release(tx: Transaction, lease: Lease, due_at: float, failures: int) -> None:
    tx.run(
        "update jobs set token = null, due_at = ?, failures = ? where token = ?",
        due_at,
        failures,
        lease.token,
    )


def postpone_waiting(tx: Transaction, lease: Lease, until: float) -> None:
    """The other jobs of the lease's kind and key."""
    statement = "update jobs set due_at = ? where kind = ? and due_at < ? and key_id = ? and token is null"
    tx.run(statement, until, lease.kind, until, lease.key_id)


def finish(tx: Transaction, lease: Lease) -> None:
    tx.run("delete from jobs where token = ?", lease.token)
