"""Tasks that no request waits for. One that fails is logged, and one that repeats goes on."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self

from .errors import StoreUnavailable
from .logs import log_failure

OUTAGE_PAUSE = 1


def on_the_beat(seconds: float) -> float:
    """About so long, ending when other such pauses do: to wake up costs an idle worker more than to work."""
    now, beat = asyncio.get_running_loop().time(), min(seconds, 1)
    return round((now + seconds) / beat) * beat - now


class Background:
    """A set of such tasks. Closing it cancels those that repeat, and waits for the others."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._repeating: list[asyncio.Task[Any]] = []

    def start(self, name: str, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def repeat(
        self, name: str, step: Callable[[], Awaitable[object]], pause: float, *, at_once: bool = False
    ) -> None:
        """With no pause, the step must do its own waiting."""

        async def loop() -> None:
            wait = 0 if at_once else pause
            while True:
                if wait:
                    await asyncio.sleep(on_the_beat(wait))
                try:
                    wait = pause
                    await step()
                except Exception as error:
                    _report(name, error)
                    wait = max(pause, OUTAGE_PAUSE)

        self._repeating.append(self.start(name, loop()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for task in self._repeating:
            task.cancel()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            _report(task.get_name(), error)


def _report(name: str, error: BaseException) -> None:
    if not isinstance(error, StoreUnavailable):  # the store logs its own outages
        log_failure(name, error)
