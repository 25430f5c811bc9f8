"""Waking those who wait for a write that this worker makes. Another worker's shows only in the store."""

import asyncio
from collections.abc import Iterable
from weakref import WeakValueDictionary


class Changes:
    """Futures by subject, such as an object's id. One is forgotten when nobody holds it."""

    def __init__(self) -> None:
        self._awaited: WeakValueDictionary[str, asyncio.Future[None]] = WeakValueDictionary()

    def next(self, subject: str) -> "asyncio.Future[None]":
        """Take it before reading the subject, or a change in between would be missed. Never cancel it."""
        return self._awaited.setdefault(subject, asyncio.Future())

    def announce(self, subjects: Iterable[str]) -> None:
        for subject in subjects:
            if (awaited := self._awaited.pop(subject, None)) is not None:
                awaited.set_result(None)
