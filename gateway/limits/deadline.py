"""A time limit that is cheap to move, for the loops that run for each chunk of a stream."""

import asyncio
import math
from types import TracebackType
from typing import Any


class Deadline:
    """A `with` block raises TimeoutError if it is still waiting when the time is up.

    `asyncio.timeout` sets and cancels a timer each time, which is a tenth of the cost of a streamed chunk.
    This keeps one timer, and looks at the time again when that fires.
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._waiter: asyncio.Task[Any] | None = None
        self._expired = False
        self.move(seconds)

    def move(self, seconds: float) -> None:
        """Sets the limit to so many seconds from now, for the next `with` block and later ones."""
        self._at = self._loop.time() + seconds

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = None, math.inf

    def expire(self) -> None:
        """Ends the block that is waiting now, if any. It is called from outside that block's task."""
        if self._waiter and not self._expired:
            self._expired = True
            self._waiter.cancel()

    def __enter__(self) -> None:
        self._waiter = task = asyncio.current_task(self._loop)
        assert task
        self._cancelling = task.cancelling()
        if self._timer_at > self._at:
            self._set_timer()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        task, self._waiter = self._waiter, None
        if task and self._expired:
            self._expired = False
            # Unless somebody else has cancelled the task too.
            if task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
                raise TimeoutError from error

    def _set_timer(self) -> None:
        self.close()
        self._timer_at = self._at
        self._timer = self._loop.call_at(self._at, self._on_timer)

    def _on_timer(self) -> None:
        was_moved = self._at > self._timer_at
        self.close()
        if not was_moved:
            self.expire()
        elif self._waiter:
            self._set_timer()
