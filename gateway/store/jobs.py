"""The SQL of jobs. `due_at` is when a job may next be taken: for a running one, its lease's end."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .backend import Query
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
_MOST_NEEDED = 2**62  # that the column holds
WOKEN_AT_A_TIME = 256  # of one payer's jobs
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
        set key_id = excluded.key_id, due_at = excluded.due_at, token = null, failures = 0, needed = null,
        end_user = coalesce(excluded.end_user, jobs.end_user), tags = coalesce(excluded.tags, jobs.tags),
        user_is_fixed = case when excluded.end_user is null then jobs.user_is_fixed
        else excluded.user_is_fixed end""",
        *(kind, parent, object_id, team_id, key_id, due_at, labels.end_user, labels.tags),
        int(labels.user_is_fixed),
    )


def remove(tx: Transaction, kind: str, parent: str, object_id: str) -> bool:
    """False if the object has no job."""
    _stop_run(tx, kind, parent, object_id)
    return tx.run(f"delete from jobs where {_ONE}", kind, parent, object_id).rowcount > 0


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


def kinds_due(kinds: Collection[str], now: float) -> Query:
    statement = f"""select column1 from (values {", ".join(["(?)"] * len(kinds))}) as kinds
        where exists (select 1 from jobs where kind = column1 and due_at <= ?)"""
    return statement, (*kinds, now)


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
        f"""update jobs set token = ?, due_at = ?, needed = null
        where {_ONE} and team_id = ? and due_at <= ?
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


def release(tx: Transaction, lease: Lease, due_at: float, failures: int, needed: int | None = None) -> None:
    """`needed` is the free credit at which it is to be woken sooner."""
    statement = "update jobs set token = null, due_at = ?, failures = ?, needed = ? where token = ?"
    tx.run(statement, due_at, failures, needed and min(needed, _MOST_NEEDED), lease.token)


def payers_short_of_credit() -> Query:
    """Each key whose jobs wait for credit, and their least need; by end user, if those have budgets."""
    statement = """select key_id, case when user_budget is not null then end_user end as payer, min(smallest)
        from (select key_id, end_user, min(needed) as smallest from jobs where needed is not null
            group by key_id, end_user) as waiting
        join keys on keys.id = key_id group by key_id, payer order by min(smallest)"""
    return statement, ()


def short_of_credit(tx: Transaction, key_id: int, end_user: str | None) -> list[tuple[Waiting, int]]:
    """Some of one such payer's jobs, each with its need: those nearest to giving up, then the smallest."""
    statement = """select kind, parent, object_id, jobs.team_id, needed from jobs
        join keys on keys.id = key_id
        where key_id = ? and needed is not null and (user_budget is null or coalesce(end_user, '') = ?)"""
    rows = (
        row
        for order, most in (("due_at", WOKEN_AT_A_TIME), ("needed", 1))
        for row in tx.run(f"{statement} order by {order} limit {most}", key_id, end_user or "").fetchall()
    )
    return [(Waiting(*row[:4]), row.needed) for row in dict.fromkeys(rows)]


def wake(tx: Transaction, waiting: Iterable[Waiting], now: float) -> None:
    statement = (
        f"update jobs set due_at = ?, needed = null where {_ONE} and team_id = ? and needed is not null"
    )
    for job in waiting:
        tx.defer(statement, (now, *job))


def postpone_waiting(tx: Transaction, lease: Lease, until: float) -> None:
    """The other jobs of the lease's kind and key."""
    statement = "update jobs set due_at = ? where kind = ? and due_at < ? and key_id = ? and token is null"
    tx.run(statement, until, lease.kind, until, lease.key_id)


def finish(tx: Transaction, lease: Lease) -> None:
    tx.run("delete from jobs where token = ?", lease.token)
