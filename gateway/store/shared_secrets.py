"""Secrets that all workers of a deployment share. Each is made when it is first needed."""

import secrets

from .transaction import Transaction


def shared_secret(tx: Transaction, name: str) -> bytes:
    tx.run(
        "insert into secrets (name, value) values (?, ?) on conflict do nothing", name, secrets.token_hex(32)
    )
    [(value,)] = tx.run("select value from secrets where name = ?", name)
    return bytes.fromhex(value)
