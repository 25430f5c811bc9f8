"""Sending a stream, and noticing that its client has left."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from starlette.types import Receive, Send

from ...gateway.caller import Caller
from ...gateway.errors import Refusal

SEND_TIMEOUT = 120
STOP_TIMEOUT = 1  # seconds for a client to take the news that it has been stopped


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _end_now(timeout: asyncio.Timeout) -> None:
    if not timeout.expired():
        timeout.reschedule(0)


class StreamSender:
    """The server does not tell a sender that the client has left, so a watcher ends the stream."""

    def __init__(
        self, receive: Receive, send: Send, caller: Caller, cut_off: Callable[[Refusal], Awaitable[None]]
    ) -> None:
        """`cut_off` ends the response with an error, when the caller is stopped."""
        self._receive, self._send, self._caller, self._cut_off = receive, send, caller, cut_off
        self._sending: bytes | None = None
        self._is_cut_off = False

    async def send(self, chunks: AsyncGenerator[bytes], start: Callable[[], Awaitable[None]] | None) -> None:
        """`start` sends the headers, once there is a first chunk."""
        hang_up, stall, watcher = asyncio.timeout(None), asyncio.timeout(None), None
        try:
            async with aclosing(chunks), hang_up:
                watcher = asyncio.create_task(self._watch(hang_up, stall))
                try:
                    await self._send_all(chunks, start, stall)
                finally:
                    watcher.cancel()
                    self._caller.on_stop = None
        except TimeoutError:
            if not hang_up.expired():
                raise
        except Refusal:
            if not self._is_cut_off:
                raise
        finally:
            del (
                hang_up,
                stall,
                watcher,
            )  # they lead to this task, whose refusal would lead back here, in a cycle

    async def _send_all(
        self,
        chunks: AsyncGenerator[bytes],
        start: Callable[[], Awaitable[None]] | None,
        stall: asyncio.Timeout,
    ) -> None:
        try:
            async with stall:
                async for chunk in chunks:
                    if self._is_cut_off:
                        continue  # read on for the upstream's report of usage
                    if start:
                        await start()
                        start = None
                    self._sending = chunk
                    await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
                    self._sending = None
        except TimeoutError:
            if not stall.expired():
                raise
            async for _ in chunks:  # for the upstream's report of usage
                pass
        else:
            if not (start or self._is_cut_off):
                await self._send({"type": "http.response.body"})
        finally:
            del stall

    async def _watch(self, hang_up: asyncio.Timeout, stall: asyncio.Timeout) -> None:
        """A client that has stopped reading has left too, or it could keep a hold for ever."""
        caller = self._caller
        while not caller.stopped:
            was_sending = self._sending
            try:
                async with asyncio.timeout(SEND_TIMEOUT) as waiting:
                    caller.on_stop = partial(_end_now, waiting)
                    await wait_for_disconnect(self._receive)
                break
            except TimeoutError:
                if not caller.stopped and was_sending is not None and self._sending is was_sending:
                    stall.reschedule(0)
                    break
            finally:
                del waiting  # it leads to this task, whose cancellation would lead back here, in a cycle
        caller.on_stop = None
        if caller.stopped:
            self._is_cut_off = caller.has_left = True
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_TIMEOUT):
                    await self._cut_off(caller.stopped)
        await caller.leave()
        hang_up.reschedule(0)
