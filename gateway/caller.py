"""Whoever waits for an answer: a client, or the job that stands in for one."""

import asyncio
from typing import Any

from .errors import CallerLeft, Refusal


class Caller:
    """It is gone once it has left, or has been stopped because its key is no longer good.

    Either ends its waits and its streams. A caller that was only stopped still gets a whole answer.
    """

    is_gone = has_left = False
    stopped: Refusal | None = None
    patience = 0.0  # seconds that it will still wait for its team's rate limits

    def __init__(self) -> None:
        self.gone: asyncio.Future[None] = asyncio.Future()

    def leave(self) -> None:
        self.has_left = True
        self._go()

    def stop(self, refusal: Refusal) -> None:
        self.stopped = self.stopped or refusal
        self._go()

    def check(self) -> None:
        """Raises if it is gone."""
        if self.is_gone:
            raise self.stopped or CallerLeft("the caller left")

    async def wait(self, seconds: float | None, *until: "asyncio.Future[Any]") -> None:
        """Waits for so long, or for one of the futures. Raises as soon as the caller is gone."""
        await asyncio.wait([self.gone, *until], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        self.check()

    async def pause(self, seconds: float) -> bool:
        """Spends some patience. False if none is left."""
        if (seconds := min(seconds, self.patience)) <= 0:
            return False
        self.patience -= seconds
        await self.wait(seconds)
        return True

    def _go(self) -> None:
        if not self.is_gone:
            self.is_gone = True
            self.gone.set_result(None)
