"""Giving back the memory of large requests that have ended."""

import asyncio
import ctypes
import gc
import os
import time
import weakref

# Allocations between collections. At Python's 700, each would walk the requests in flight, and free nothing.
COLLECT_EVERY = 50_000
NOTICED = 256 * 1024  # bytes; Python's own collections are soon enough for less
MODEST = 2**21
TIDY_AFTER = 16 * 2**20
LEAST_DELAY = 0.05  # seconds, in which the request's task ends
REST = 20  # times as long as the last tidying took
_M_ARENA_MAX = -8

_glibc = ctypes.CDLL(None) if "CS_GNU_LIBC_VERSION" in getattr(os, "confstr_names", ()) else None


class Heap:
    """Collects garbage by the bytes that were freed, where Python counts only objects.

    An exception and its frames often form a cycle, and that cycle keeps a whole prompt.
    """

    _freed = 0
    _took = 0.0

    def note_freed(self, size: int, owner: object) -> None:
        """The next request reuses a modest one's memory, so that counts only if a cycle keeps its `owner`."""
        if size > MODEST:
            self._count(size)
        elif size >= NOTICED:
            is_kept = weakref.ref(owner)
            asyncio.get_running_loop().call_later(LEAST_DELAY, lambda: self._count(size if is_kept() else 0))

    def _count(self, size: int) -> None:
        if self._freed < TIDY_AFTER:
            self._freed += size
            if self._freed >= TIDY_AFTER:
                asyncio.get_running_loop().call_later(LEAST_DELAY + REST * self._took, self._tidy)

    def _tidy(self) -> None:
        started = time.thread_time()
        gc.collect()
        self._freed, self._took = 0, time.thread_time() - started
        if _glibc:  # it keeps what is freed in the midst of its heap, where no large text can use it
            asyncio.get_running_loop().run_in_executor(None, _glibc.malloc_trim, 0)


def share_one_heap() -> None:
    """By default each thread has its own, and keeps up to 64 MiB there that no trim gives back."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
