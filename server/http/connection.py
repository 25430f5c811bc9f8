"""What uvicorn's connections lack: limits on slow and greedy clients, word that one has left, and more.

It extends a class that uvicorn does not document, so pyproject.toml caps the version: read this file
again before you raise the cap.
"""

import asyncio
import sys
from collections.abc import Sequence
from typing import cast

from httptools import HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from ...gateway.caller import Caller

HEAD_TIMEOUT = 20  # seconds for a request's line and headers, or for the rest of a body that was refused
UNREAD_TIMEOUT = 120  # seconds in which a client must take some of its answer
MAX_HEAD = 64 * 1024
MAX_PIPELINED = 16  # requests behind the running one
_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
)


class _HeadWithBody:
    """A transport for one response, which keeps its head for the body's first write. That saves a packet."""

    _head: bytes | None = None

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.close, self.is_closing = transport, transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.writelines((self._head, data))
            vars(self)["write"] = self._transport.write
        elif data.startswith(b"HTTP/1.1 100 "):
            self._transport.write(data)
        else:
            self._head = data


class Connection(HttpToolsProtocol):
    """One client's HTTP connection. Each request's ASGI scope has a `caller`, which it tells of its loss.

    Uvicorn times only the silence after an answer, and any byte stops that clock for good.
    """

    _head_timer: asyncio.TimerHandle | None = None
    _head_size = 0  # bytes since the last whole head or piece of a body
    _unsent = 0  # bytes, at the last check
    _unanswered: Sequence[RequestResponseCycle] = ()
    _plain_head = b""  # of a request whose offer of another protocol is declined, without that offer
    _body_at = 0  # where its body begins in the latest read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_timer = self.loop.call_later(HEAD_TIMEOUT, self.timeout_keep_alive_handler)
        self._unread_timer = self.loop.call_later(UNREAD_TIMEOUT, self._check_reading)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._unread_timer.cancel()
        for cycle in self._unanswered:  # uvicorn tells only the last request, and only if it asks
            if not cycle.response_complete:
                cycle.disconnected = True
                cycle.message_event.set()
                cast("dict[str, Caller]", cycle.scope)["caller"].leave()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_size += len(data)
        super().data_received(data)
        while self._plain_head and not self.transport.is_closing():
            data, self._plain_head = self._plain_head + data[self._body_at :], b""
            self.parser = HttpRequestParser(self)
            super().data_received(data)
        if self.transport.get_protocol() is not self:  # it has become a WebSocket, which has its own limits
            self._unread_timer.cancel()
            return
        is_idle = self.cycle is None or self.cycle.response_complete
        if self._head_size > MAX_HEAD and not self.transport.is_closing():
            if is_idle:
                self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()
        elif is_idle and not self._head_timer:
            self._head_timer = self.loop.call_later(HEAD_TIMEOUT, self.timeout_keep_alive_handler)

    def on_headers_complete(self) -> None:
        self._head_size = 0
        self._stop_timer()
        if len(self.pipeline) >= MAX_PIPELINED:
            self.transport.abort()
        elif self.parser.should_upgrade() and not self._should_upgrade() and b"upgrade" in dict(self.headers):
            # The parser skips the body of such a request, as Java and curl send it. So it is read anew.
            version = self.parser.get_http_version().encode()
            lines = [b"%b: %b" % field for field in self.headers if field[0] != b"upgrade"]
            first = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
            self._plain_head = b"\r\n".join([first, *lines, b"", b""])
        else:
            super().on_headers_complete()
        if self.cycle and self.cycle.scope is self.scope:
            cast("dict[str, Caller]", self.scope)["caller"] = Caller()
            self._unanswered = [
                each for each in (*self._unanswered, self.cycle) if not each.response_complete
            ]
            if self.scope["method"] == "POST":
                self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_message_complete(self) -> None:
        if not self._plain_head:
            super().on_message_complete()
            if not self.pipeline:
                self.flow.resume_reading()  # or the connection's loss would go unseen

    def _unsupported_upgrade_warning(self) -> None:
        """Uvicorn calls it while it handles the parser's exception."""
        self._body_at = cast(Exception, sys.exception()).args[0]

    def on_body(self, body: bytes) -> None:
        self._head_size = 0
        super().on_body(body)

    def resume_writing(self) -> None:
        self._unsent = 0
        super().resume_writing()

    def _should_upgrade(self) -> bool:
        """Not behind a running request, which would never hear that its client has left."""
        return (self.cycle is None or self.cycle.response_complete) and super()._should_upgrade()

    def _check_reading(self) -> None:
        """Sending and closing both wait for the client, which may never read."""
        earlier, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if earlier and earlier == self._unsent:
            self.transport.abort()
        else:
            self._unread_timer = self.loop.call_later(UNREAD_TIMEOUT, self._check_reading)

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
