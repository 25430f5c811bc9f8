"""Verdicts that a worker remembers, so that a history which is sent again is not checked again."""

import hashlib
import secrets
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .detector import CLEAN, Verdict
from .texts import Item

MAX_BYTES = 32 * 2**20
SECONDS = 3600  # for which a verdict holds, since a service's rules may change
_ENTRY_BYTES, _SPAN_BYTES = 300, 150


class _Entry(NamedTuple):
    until: float
    size: int
    verdict: Verdict  # without its text
    rewritten: bytes | None  # enciphered with the text that it stands for


class Memory:
    """It holds keyed digests and places, and no text. Each team has its own; the largest forgets first."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)
        self._entries: defaultdict[int, OrderedDict[bytes, _Entry]] = defaultdict(OrderedDict)
        self._sizes: defaultdict[int, int] = defaultdict(int)
        self._size = 0

    def digests(self, context: str, items: Iterable[Item]) -> dict[Item, bytes]:
        """For `recall` and `keep`. `context` is all else that the verdicts depend on."""
        start, digests = hashlib.sha256(self._key + hashlib.sha256(context.encode()).digest()), {}
        for item in items:
            (digest := start.copy()).update(" ".join(item).encode())
            digests[item] = digest.digest()
        return digests

    def recall(
        self, team_id: int, digests: dict[Item, bytes]
    ) -> tuple[dict[Item, Verdict], dict[Item, bytes]]:
        """The verdicts that found something, and the items that have none."""
        entries, now, found, new = self._entries[team_id], time.monotonic(), {}, {}
        for item, digest in digests.items():
            if (entry := entries.get(digest)) is None or entry.until < now:
                new[item] = digest
                continue
            entries.move_to_end(digest)
            if (verdict := entry.verdict) is not CLEAN:
                rewritten = None if entry.rewritten is None else _ciphered(entry.rewritten, item).decode()
                found[item] = verdict._replace(rewritten=rewritten)
        return found, new

    def keep(self, team_id: int, digest: bytes, item: Item, verdict: Verdict) -> None:
        rewritten = None if verdict.rewritten is None else _ciphered(verdict.rewritten.encode(), item)
        size = _ENTRY_BYTES + _SPAN_BYTES * len(verdict.spans) + len(rewritten or b"")
        entries = self._entries[team_id]
        if old := entries.pop(digest, None):
            self._count(team_id, -old.size)
        bare = verdict if rewritten is None else verdict._replace(rewritten=None)
        entries[digest] = _Entry(time.monotonic() + SECONDS, size, bare, rewritten)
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
