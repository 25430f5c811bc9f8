"""A connection for each thread that uses the store."""

import threading
from collections.abc import Callable
from typing import TypeVar

from ..errors import StoreUnavailable
from .backend import Backend
from .transaction import Transaction

T = TypeVar("T")


def unavailable(*, perhaps_written: bool = False) -> StoreUnavailable:
    refusal = StoreUnavailable("the gateway cannot reach its store; try again shortly", retry_after=5)
    refusal.perhaps_written = perhaps_written
    return refusal


class Connections:
    """Keeps each thread's connection open, and replaces one that has broken."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._by_thread: dict[int, Transaction] = {}

    def use(self, work: Callable[[Transaction], T]) -> T:
        """Runs the work on this thread's connection, or on a new one if that has gone stale."""
        thread, backend = threading.get_ident(), self._backend
        while True:
            kept = self._by_thread.get(thread)
            try:
                if kept is None:
                    self._by_thread[thread] = Transaction(backend.connect(), backend.dialect)
                return work(self._by_thread[thread])
            except Exception as error:
                if not backend.is_outage(error):
                    raise
                self.drop()
                if kept is None or backend.dialect == "sqlite":
                    raise unavailable() from error

    def drop(self) -> None:
        """Closes this thread's connection."""
        if tx := self._by_thread.pop(threading.get_ident(), None):
            tx.connection.close()

    def interrupt(self) -> None:
        """Has the statements that any thread is waiting for fail."""
        for tx in list(self._by_thread.values()):
            self._backend.interrupt(tx.connection)

    def close(self) -> None:
        for tx in self._by_thread.values():
            tx.connection.close()
