"""Sending a stream: its chunks, its keep-alives, and its end when the caller is stopped or stalls."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import cast

from starlette.types import Message, Send

from ...gateway.background import on_the_beat
from ...gateway.caller import Caller
from ...gateway.errors import Refusal
from ...gateway.limits.deadline import Deadline
from ...handlers.call import Stream

KEEP_ALIVE_AFTER = 13  # seconds of silence, and up to one more; the contract allows 15
SEND_TIMEOUT = 120
STOP_TIMEOUT = 1  # seconds for a client to take the news that it has been stopped


class StreamSender:
    """Sends one stream. A second task watches it, and fills its silences."""

    _has_started = False
    _is_sending = False  # and so waiting for the client, not for the stream

    def __init__(
        self,
        stream: Stream,
        send: Send,
        caller: Caller,
        start: Callable[[], Awaitable[None]],
        refuse: Callable[[Refusal], Awaitable[None]],
    ) -> None:
        """`start` sends the status 200 and the headers. `refuse` sends an ordinary refusal in their place."""
        self._stream, self._send, self._caller, self._start, self._refuse = (
            stream,
            send,
            caller,
            start,
            refuse,
        )
        self._sending = Deadline()

    async def run(self, silent_since: float) -> None:
        """A refusal is raised even if the stream has told of it, so that the ticket logs it."""
        self._sent_at, chunks, caller = silent_since, self._stream.chunks, self._caller
        write = cast("Callable[[object], bytes]", self._stream.write or bytes)
        watcher = asyncio.create_task(self._watch())
        try:
            async with aclosing(chunks):
                try:
                    with self._sending:
                        async for piece in chunks:
                            if caller.is_gone:
                                return
                            if chunk := write(piece):
                                self._is_sending = True
                                await self._write(chunk)
                                self._is_sending = False
                except TimeoutError:
                    if not caller.is_gone:
                        raise
                    await anext(chunks, None)  # a paid stream now reads on for its usage, and gives no more
            if not caller.is_gone:
                await self._end(b"", SEND_TIMEOUT)
        except Refusal as refusal:
            if self._has_started and not caller.is_gone and self._stream.write_error:
                await self._end(self._stream.write_error(refusal), SEND_TIMEOUT)
            raise
        finally:
            if caller.is_gone:
                await watcher
            watcher.cancel()

    def _write(self, chunk: bytes, *, more: bool = True) -> Awaitable[None]:
        self._sent_at = time.monotonic()
        message = {"type": "http.response.body", "body": chunk, "more_body": more}
        return self._send(message) if self._has_started else self._begin_with(message)

    async def _begin_with(self, message: Message) -> None:
        self._has_started = True
        await self._start()
        await self._send(message)

    async def _end(self, chunk: bytes, timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._write(chunk, more=False)

    async def _watch(self) -> None:
        caller, stream = self._caller, self._stream
        while not caller.is_gone:
            silence = time.monotonic() - self._sent_at
            if self._is_sending and silence >= SEND_TIMEOUT:
                caller.leave()  # or a client that has stopped reading could keep a hold for ever
            elif stream.keep_alive and not self._is_sending and silence >= KEEP_ALIVE_AFTER:
                with suppress(TimeoutError):
                    async with asyncio.timeout(STOP_TIMEOUT):
                        await self._write(stream.keep_alive)
            else:
                longest = min(KEEP_ALIVE_AFTER, SEND_TIMEOUT)
                left = longest - silence % longest + min(longest, 1) / 2  # so that the beat is not early
                await asyncio.wait([caller.gone], timeout=on_the_beat(left))
        if self._is_sending:
            self._is_sending = False
            self._sending.expire()
        if caller.stopped and not caller.has_left:
            if not self._has_started:
                await self._refuse(caller.stopped)
            elif stream.write_error:
                await self._end(stream.write_error(caller.stopped), STOP_TIMEOUT)
