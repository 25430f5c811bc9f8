"""Delivering the outbox: leases, retries, and giving up."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from .. import clock
from ..background import Background
from ..errors import SetupError
from ..logs import log_failure
from ..store import outbox
from ..store.database import Store
from ..store.outbox import Message
from ..store.skew import LONGEST_POSTPONEMENT
from .receiver import Receiver, Undelivered

POLL_EVERY = 0.5
TIMEOUT = 15  # seconds for one attempt
LEASE = 30  # seconds after which another worker takes over; longer than an attempt and a slow write
FIRST_PAUSE = 5  # seconds before the second attempt; it doubles
SCOPE = -4  # no team's, so that the outbox holds up no request

log = logging.getLogger(__name__)


class Courier:
    """One worker's deliveries. Each receiver has a task of its own, so a dead one delays no other."""

    def __init__(self, store: Store, background: Background) -> None:
        self._store, self._background = store, background
        self._rounds: dict[str, asyncio.Task[None]] = {}  # by receiver

    async def deliver(self, receivers: Mapping[str, Receiver]) -> None:
        """Starts on what is due. What is for a receiver that this worker lacks is left until it expires."""
        due = dict(await self._store.poll(outbox.due_receivers(now := clock.now())))
        self._rounds = {each: task for each, task in self._rounds.items() if not task.done()}
        for each in (due.keys() & receivers.keys()) - self._rounds.keys():
            receiver = receivers[each]
            self._rounds[each] = self._background.start(f"sending to {receiver.name}", self._round(receiver))
        if any(expires_at <= now for expires_at in due.values()):
            expired = await self._store.write_within(SCOPE, outbox.take_expired, clock.now())
            for each, message_id, attempts in expired:
                name = receivers[each].name if each in receivers else "a receiver that is not in the config"
                log.error("gave up on %s to %s: it expired after %d attempts", message_id, name, attempts)

    def stop(self) -> None:
        """A message that is under way is sent again when its lease ends."""
        for task in self._rounds.values():
            task.cancel()

    async def _round(self, receiver: Receiver) -> None:
        """It ends at a failure, so a dead receiver costs one attempt for each poll, whatever waits for it."""
        write = self._store.write_within
        while message := await write(
            SCOPE, lambda tx: outbox.lease(tx, receiver.id, clock.now(), clock.now() + LEASE)
        ):
            failure = await _attempt(receiver, message)
            if failure and not failure.is_final:
                pause = FIRST_PAUSE * 2 ** min(message.attempts - 1, 10)
                pause = min(max(pause, failure.retry_after), LONGEST_POSTPONEMENT)
                await write(SCOPE, outbox.postpone, message, clock.now() + pause)
                if message.attempts.bit_count() == 1:  # ever more rarely
                    log.warning(
                        "%s to %s failed, and will be retried: %s", message.id, receiver.name, failure
                    )
                return
            await write(SCOPE, outbox.remove, message)
            if failure:
                log.error("gave up on %s to %s: %s", message.id, receiver.name, failure)


async def _attempt(receiver: Receiver, message: Message) -> Undelivered | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT):
            try:
                await receiver.send(message)
            except Undelivered as failure:
                return failure
            except SetupError as error:
                return Undelivered(str(error))
            except Exception as error:
                log_failure(f"sending {message.id}", error)
                return Undelivered(type(error).__name__)
            return None
    return Undelivered(f"no answer in {TIMEOUT} seconds")
