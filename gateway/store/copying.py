"""Copying a whole store from one snapshot: for a backup, or to move to another database."""

from typing import Any, NamedTuple

from ..errors import SetupError
from . import objects
from .transaction import Transaction
from .vectors import index as vectors

# In an order that satisfies references. Holds, workers, notes of changes and rate limits are transient.
# The outbox is left out because its mail may hold sign-in links.
TABLES = [
    "teams",
    "top_ups",
    "keys",
    "budgets",
    "trials",
    "trial_terms",
    "payments",
    "totals",
    "requests",
    "objects",
    "doomed_blobs",
    "jobs",
    "users",
    "roles",
    "sign_in_links",
    "events",
    "recorded_config",
    "sessions",
    "daily_usage",
    "labelled_usage",
    "label_usage",
    "usage_rollups",
    "batch_lines",
    "alerts",
    "outages",
    "secrets",
]
_NUMBERED = ("teams", "top_ups", "keys", "payments", "requests", "users", "events")


class BlobUse(NamedTuple):
    """A blob, and the object that it belongs to."""

    blob: str
    team: str
    kind: str
    id: str
    size: int | None  # known only for a file; other kinds count more than their blob


def require_empty(target: Transaction) -> None:
    if target.one("select 1 from teams limit 1"):
        raise SetupError("the destination already holds teams; give an empty one")


def copy_store(source: Transaction, target: Transaction) -> None:
    require_empty(target)
    target.run("delete from secrets")  # if it has ever been served
    for table in TABLES:
        columns = _columns(source, table)
        insert = f"insert into {table} ({', '.join(columns)}) values ({', '.join('?' * len(columns))})"
        target.connection.executemany(insert, source.stream(f"select {', '.join(columns)} from {table}"))
    vectors.copy(source, target)
    objects.cancel_blob_deletion(
        target, *objects.probes(target, -1)
    )  # the source's replicas are not the copy's
    for table in ("teams", "keys", "budgets"):
        target.run(f"update {table} set held = '0'")
    if target.dialect == "postgres":
        for table in _NUMBERED:
            target.run(f"select setval(pg_get_serial_sequence('{table}', 'id'), max(id)) from {table}")


def blobs_in_use(tx: Transaction) -> list[BlobUse]:
    statement = """select o.blob, t.name, o.kind, o.id, case when o.kind = 'file' then o.blob_size end as size
        from objects o join teams t on t.id = o.team_id where o.blob is not null"""
    return [BlobUse(*row) for row in tx.run(statement)]


def _columns(tx: Transaction, table: str) -> list[str]:
    cursor: Any = tx.run(f"select * from {table} limit 0")
    return [name for name, *_ in cursor.description]
