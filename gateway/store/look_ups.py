"""Frequent look-ups, such as of keys or of due work: those that come together share one read."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .backend import Query

ReadAll = Callable[[list[Query]], Awaitable[dict[Query, list[Any]]]]


class LookUps:
    """Sends the queries of one turn of the event loop in one round trip.

    A query that is already under way is not sent again, so no answer is older than one round trip.
    """

    def __init__(self, read_all: ReadAll) -> None:
        self._read_all = read_all
        self._unsent: list[Query] = []
        self._reads: dict[Query, asyncio.Task[dict[Query, list[Any]]]] = {}

    async def rows(self, query: Query) -> list[Any]:
        if (read := self._reads.get(query)) is None:
            read = self._reads[query] = self._reads[self._unsent[0]] if self._unsent else self._start()
            self._unsent.append(query)
        return (await asyncio.shield(read))[query]

    def _start(self) -> "asyncio.Task[dict[Query, list[Any]]]":
        read = asyncio.create_task(self._send())
        read.add_done_callback(lambda _: read.cancelled() or read.exception())  # all who asked may have left
        return read

    async def _send(self) -> dict[Query, list[Any]]:
        queries, self._unsent = self._unsent, []
        try:
            return await self._read_all(queries)
        finally:
            for query in queries:
                del self._reads[query]
