"""The one loop that waits out a 429."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..errors import RateLimited

T = TypeVar("T")

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4


async def wait_out(attempt: Callable[[], Awaitable[T]], pause: Callable[[float], Awaitable[bool]]) -> T:
    """Repeats the attempt until no limit refuses it, or `pause` gives False.

    It tries before `Retry-After` is over, since running requests give back the tokens that they do not use.
    """
    delay = FIRST_PAUSE
    while True:
        try:
            return await attempt()
        except RateLimited as refusal:
            if refusal.final or not await pause(min(delay, refusal.retry_after or delay)):
                raise
        delay = min(2 * delay, LONGEST_PAUSE)
