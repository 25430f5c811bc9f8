"""An upstream's HTTP reply, read under the time-outs. Every failure becomes one of the gateway's errors."""

import asyncio
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, Self

import httpx
import orjson

from ...generated.models import UpstreamAttempt
from ..dialects.codec import ReportedError
from ..errors import UpstreamFault
from ..limits.deadline import Deadline
from ..limits.json_text import loads
from ..trace import Trace
from . import attempts
from .providers.echoes import mask_echoes
from .providers.errors import UpstreamTimeout
from .transport.connections import body_of
from .transport.failures import MALFORMED, NETWORK_FAILURES
from .transport.framing import Framing
from .upstream import Payload, Upstream, read_body

_WAIT_AFTER_DONE = 0.25  # for the end of the body, without which the connection cannot be reused


class Reply:
    """Entering it sends the request, and raises unless the status is 200. Leaving it closes the response."""

    def __init__(
        self,
        upstream: Upstream,
        path: str,
        payload: Payload,
        trace: Trace,
        keep_alive: bool,
        scrub: Callable[[str], str],
        framing: Framing,
        headers: dict[str, str] | None = None,
    ) -> None:
        self._upstream, self._path, self._payload, self._keep_alive = upstream, path, payload, keep_alive
        self._trace, self._scrub, self._headers = trace, scrub, headers
        self.refusal: Any = None  # the body of a 400
        self.is_accepted = False
        self._deadline = Deadline(upstream.config.first_token_timeout)
        self._silence_timeout = upstream.config.silence_timeout
        self._response: httpx.Response | None = None
        self._events = framing
        self._done = self._ended = False

    async def __aenter__(self) -> Self:
        try:
            if refusal := await self._send():
                raise refusal
        except BaseException as error:
            await self.__aexit__(type(error), error, error.__traceback__)
            raise
        self.is_accepted = True
        return self

    async def _send(self) -> Exception | None:
        """Gives what the upstream's error means, if its status is not 200."""
        self._attempt: UpstreamAttempt = {"upstream": self._upstream.name}
        self._trace.note_sent(self._attempt)
        with self._deadline:
            response = await self._upstream.open(
                self._path, self._payload, keep_alive=self._keep_alive, extra=self._headers
            )
        self._response, self.headers = response, response.headers
        attempts.note_response(self._attempt, response)
        self.content_type: str = response.headers.get("content-type", "")
        self._read = body_of(response).read
        if response.status_code == 200:
            return None
        body = _parsed(await self.body())
        self.refusal = body if response.status_code == 400 else None
        await response.aclose()
        return await asyncio.to_thread(self._interpret, response.status_code, body, response.headers)

    def _interpret(self, status: int | None, body: Any, headers: httpx.Headers | None) -> Exception:
        sent = self._payload if isinstance(self._payload, bytes) else orjson.dumps(self._payload.fields)
        attempts.note_error(self._attempt, body, headers, sent)
        return self._upstream.provider.interpret_error(status, mask_echoes(body, sent), headers, self._scrub)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._trace.note_answered()
        self._deadline.close()
        if self._response is not None:
            await self._response.aclose()
        if isinstance(error, Exception):
            attempts.note_failure(self._attempt, error)
        if isinstance(error, ReportedError):
            raise await asyncio.to_thread(self._interpret, None, error.body, None) from None
        if kind is TimeoutError:
            raise UpstreamTimeout("the model took too long to answer") from error
        if isinstance(error, NETWORK_FAILURES):
            raise UpstreamFault("the connection to the model's server failed") from error
        if isinstance(error, MALFORMED):
            raise UpstreamFault("the model's server sent a malformed answer") from error

    @property
    def said_done(self) -> bool:
        """Whether the stream has ended with `[DONE]`, and not just broken off."""
        return self._done

    def is_event_stream(self, *, asked: bool) -> bool:
        return self._events.content_type in self.content_type or (asked and "json" not in self.content_type)

    async def body(self) -> bytes:
        assert self._response is not None
        with self._deadline:
            return await read_body(self._response)

    async def json(self) -> Any:
        return loads(await self.body())

    async def next_chunk(self) -> bytes:
        """Empty at the end."""
        with self._deadline:
            return await self._read()

    async def next_events(self) -> Iterator[Any] | None:
        """The parsed events that the next read completes, or None at the end."""
        if self._ended:
            return None
        try:
            with self._deadline:  # as in `next_chunk`, less a coroutine for each chunk
                chunk = await self._read()
        except NETWORK_FAILURES:
            if self._done:
                return None
            raise
        self._ended = not chunk
        events = [] if self._done else self._events.feed(chunk) if chunk else self._events.close()
        if b"[DONE]" in events:
            del events[events.index(b"[DONE]") :]
            self._done = True
            self._deadline.move(_WAIT_AFTER_DONE)
        return map(loads, events)

    def expect_output_in(self, seconds: float) -> None:
        """In place of `first_token_timeout`."""
        self._deadline.move(seconds)

    def progressed(self) -> None:
        """Restarts `silence_timeout`. Only for real output, since a stuck server may still send pings."""
        if not self._done:
            self._deadline.move(self._silence_timeout)


def _parsed(content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except ValueError:
        return content.decode(errors="replace")
