"""Waiting for a slot, when every route that could answer is at its upstream's `max_concurrency`."""

import asyncio
from typing import Any

from ..caller import Caller
from ..config import RoutingConfig
from ..errors import CallerLeft, RateLimited
from ..limits.pool import Slots, Waiter


class RouteFull(Exception):
    """The route has no free slot just now. It is no fault, and never reaches a caller."""


class ModelBusy(RateLimited):
    code = "model_busy"


async def take_any(choices: list[Slots], team_id: int, caller: Caller, routing: RoutingConfig) -> Slots:
    """Takes the first slot to come free, which the caller of this function releases."""
    if free := next((slots for slots in choices if not slots.is_full), None):
        free.take(team_id)
        return free
    waiter = Waiter(team_id)
    for slots in dict.fromkeys(choices):
        slots.join(waiter, routing.max_queued)
    if not waiter.queues:
        raise ModelBusy("the model is busy and its queue is full; try again shortly", retry_after=1)
    disconnect = caller.wait_for_disconnect
    ends: list[asyncio.Future[Any]] = [asyncio.ensure_future(disconnect())] if disconnect else []
    try:
        await asyncio.wait(
            [waiter.turn, *ends], timeout=routing.queue_timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if caller.has_left or any(end.done() for end in ends):
            raise CallerLeft("the caller left while the request was queued")
        if waiter.turn.done() and (taken := waiter.turn.result()):
            return taken
        raise ModelBusy("the model stayed busy while the request waited; try again shortly", retry_after=1)
    except BaseException:
        waiter.leave()
        if waiter.turn.done() and (taken := waiter.turn.result()):
            taken.release(team_id)
        raise
    finally:
        for end in ends:
            end.cancel()
