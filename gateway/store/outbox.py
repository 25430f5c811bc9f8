"""The outbox: mail and webhooks that have yet to be delivered.

A body may hold a sign-in link, so it is never logged or backed up, and is deleted once sent or expired.
"""

import secrets
from dataclasses import dataclass, field

import orjson

from .. import clock
from .backend import Query
from .transaction import Transaction

MAIL = "mail"  # the receiver of all mail
KEPT_FOR = 24 * 3600  # seconds after which delivery is given up


@dataclass(frozen=True, slots=True)
class Message:
    """One mail or webhook. Its id is the same at every attempt."""

    receiver: str
    id: str
    body: str = field(repr=False)
    attempts: int  # with the present one


def new_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


def add(tx: Transaction, receiver: str, message_id: str, body: str, expires_at: float | None = None) -> None:
    latest = clock.now() + KEPT_FOR
    tx.run(
        "insert into outbox (receiver, id, body, expires_at, due_at) values (?, ?, ?, ?, ?)",
        *(receiver, message_id, body, latest if expires_at is None else min(expires_at, latest), 0),
    )


def add_mail(tx: Transaction, to: str, subject: str, text: str, expires_at: float | None = None) -> None:
    """Queues a mail to one address. Any worker that has `[mail]` sends it within a second of the commit."""
    add(tx, MAIL, new_id(), orjson.dumps({"to": to, "subject": subject, "text": text}).decode(), expires_at)


def due_receivers(now: float) -> Query:
    """Those that have a message due, each with the time at which the first expires."""
    return "select receiver, min(expires_at) as first from outbox where due_at <= ? group by receiver", (now,)


def lease(tx: Transaction, receiver: str, now: float, until: float) -> Message | None:
    """Takes the message that expires first, so that a short-lived link never waits behind alerts."""
    row = tx.one(
        """update outbox set due_at = ?, attempts = attempts + 1 where receiver = ? and id = (
            select id from outbox where receiver = ? and due_at <= ? and expires_at > ?
            order by expires_at limit 1) returning id, body, attempts""",
        *(until, receiver, receiver, now, now),
    )
    return Message(receiver, *row) if row else None


def postpone(tx: Transaction, message: Message, until: float) -> None:
    """Unless another worker has leased it since. It is due at its expiry at the latest, to be deleted."""
    tx.run(
        """update outbox set due_at = case when expires_at < ? then expires_at else ? end
        where receiver = ? and id = ? and attempts = ?""",
        *(until, until, message.receiver, message.id, message.attempts),
    )


def remove(tx: Transaction, message: Message) -> None:
    tx.run("delete from outbox where receiver = ? and id = ?", message.receiver, message.id)


def take_expired(tx: Transaction, now: float) -> list[tuple[str, str, int]]:
    """Deletes those that no worker is sending, and gives each one's receiver, id and attempts."""
    statement = "delete from outbox where due_at <= ? and expires_at <= ? returning receiver, id, attempts"
    return tx.run(statement, now, now).fetchall()
