"""The SQL of alerts: the crossings that have been noted, and the routes that are down."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from ..config.alerts import AlertType
from .backend import Query
from .transaction import Transaction


@dataclass(frozen=True, slots=True)
class Alert:
    """Something to tell. Whom it concerns is kept as ids, which become addresses when it is handed out."""

    type: AlertType
    at: float
    data: dict[str, Any]  # as a webhook gets it
    team_id: int | None = None
    user_id: int | None = None


class Outage(NamedTuple):
    """A route that is down, as all workers are to see it."""

    since: float
    confirmed_at: float  # when a worker last said so
    owes_an_answer: bool  # being reachable does not end it


def note(tx: Transaction, alert: Alert, subject: str, crossing: str) -> None:
    """Does nothing if this crossing has been noted before. It needs no round trip of its own."""
    topic = hashlib.sha256(f"{alert.type} {subject}".encode()).hexdigest()[:32]  # it may name an end user
    tx.write(
        "insert into alerts (topic, crossing, at, pending) values (?, ?, ?, ?) on conflict do nothing",
        *(topic, crossing, alert.at, orjson.dumps(alert).decode()),
    )


def any_pending() -> Query:
    return "select 1 from alerts where pending is not null limit 1", ()


def take_pending(tx: Transaction, limit: int) -> list[Alert]:
    """Oldest first. All that stays of a topic is its latest crossing, so that it is not noted again."""
    statement = "select topic, crossing, pending from alerts where pending is not null order by at limit ?"
    rows = tx.run(statement, limit).fetchall()
    for topic, crossing, _ in rows:
        tx.defer("delete from alerts where topic = ? and pending is null", (topic,))
        tx.defer("update alerts set pending = null where topic = ? and crossing = ?", (topic, crossing))
    return [Alert(**orjson.loads(row.pending)) for row in rows]


def outages(tx: Transaction) -> dict[str, Outage]:
    rows = tx.run("select route, since, confirmed_at, owes_an_answer from outages")
    return {row.route: Outage(row.since, row.confirmed_at, bool(row.owes_an_answer)) for row in rows}


def save_outage(tx: Transaction, route: str, outage: Outage) -> None:
    tx.run(
        """insert into outages (route, since, confirmed_at, owes_an_answer) values (?, ?, ?, ?)
        on conflict (route) do update
        set confirmed_at = excluded.confirmed_at, owes_an_answer = excluded.owes_an_answer""",
        *(route, outage.since, outage.confirmed_at, int(outage.owes_an_answer)),
    )


def end_outage(tx: Transaction, route: str) -> None:
    tx.run("delete from outages where route = ?", route)
