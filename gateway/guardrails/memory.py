"""Verdicts that a worker remembers, so that a history which is sent again is not checked again."""

import hashlib
import secrets
import time
from collections import OrderedDict, defaultdict
from typing import NamedTuple

from .detector import CLEAN, Verdict
from .spans import Span
from .texts import Item

MAX_BYTES = 32 * 2**20
SECONDS = 3600  # for which a verdict holds, since a service's rules may change
_ENTRY_BYTES, _SPAN_BYTES = 300, 150


class _Entry(NamedTuple):
    until: float
    size: int
    spans: tuple[Span, ...]
    is_flagged: bool
    holdback: int
    rewritten: bytes | None  # enciphered with the text that it stands for


class Memory:
    """It holds keyed digests and places, and no text. Each team has its own; the largest forgets first."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)
        self._entries: defaultdict[int, OrderedDict[bytes, _Entry]] = defaultdict(OrderedDict)
        self._sizes: defaultdict[int, int] = defaultdict(int)
        self._size = 0

    def digests(self, context: str, items: list[Item]) -> list[bytes]:
        """For `recall` and `keep`. `context` is all else that the verdicts depend on."""
        start, digests = hashlib.sha256(self._key + hashlib.sha256(context.encode()).digest()), []
        for kind, content in items:
            (digest := start.copy()).update(f"{kind} {content}".encode())
            digests.append(digest.digest())
        return digests

    def recall(self, team_id: int, digest: bytes, item: Item) -> Verdict | None:
        entries = self._entries[team_id]
        if (entry := entries.get(digest)) is None or entry.until < time.monotonic():
            return None
        entries.move_to_end(digest)
        if not (entry.spans or entry.is_flagged or entry.holdback) and entry.rewritten is None:
            return CLEAN
        rewritten = None if entry.rewritten is None else _ciphered(entry.rewritten, item).decode()
        return Verdict(entry.spans, rewritten, entry.is_flagged, entry.holdback)

    def keep(self, team_id: int, digest: bytes, item: Item, verdict: Verdict) -> None:
        rewritten = None if verdict.rewritten is None else _ciphered(verdict.rewritten.encode(), item)
        size = _ENTRY_BYTES + _SPAN_BYTES * len(verdict.spans) + len(rewritten or b"")
        entries = self._entries[team_id]
        if old := entries.pop(digest, None):
            self._count(team_id, -old.size)
        until = time.monotonic() + SECONDS
        entries[digest] = _Entry(
            until, size, tuple(verdict.spans), verdict.is_flagged, verdict.holdback, rewritten
        )
        self._count(team_id, size)
        while self._size > MAX_BYTES:
            largest = max(self._sizes, key=self._sizes.__getitem__)
            self._count(largest, -self._entries[largest].popitem(last=False)[1].size)

    def _count(self, team_id: int, size: int) -> None:
        self._sizes[team_id] += size
        self._size += size


def _ciphered(data: bytes, item: Item) -> bytes:
    """Its own reverse."""
    pad = hashlib.shake_256(item.content.encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(pad)).to_bytes(len(data))
