"""The Responses WebSocket. A turn is kept as an exchange, whose events are the messages in answer."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import httpx
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, reconnect

from .answer import Answer
from .client import MOST_BYTES, bearer
from .document import EVENT_STREAM, Json
from .exchange import parse, value_at
from .target import Target
from .verdicts import Inconclusive, Violation

PATH = "/v1/responses"
UPGRADED = 101
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


class _Direct(reconnect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follows none, since requests go only to the given URL."""
        return exc


class WebSocket:
    """One attempt to connect. `handshake` says how it went."""

    _connection: ClientConnection

    def __init__(self, target: Target, key: str) -> None:
        self._target, self._headers = target, bearer(key)
        self._url = target.options.url + PATH
        self.handshake = self._answer(UPGRADED)

    @contextmanager
    def opened(self) -> Iterator["WebSocket"]:
        address, timeout = "ws" + self._url.removeprefix("http"), self._target.options.timeout
        try:
            with _Direct(address, additional_headers=self._headers, open_timeout=timeout) as self._connection:
                yield self
        except InvalidStatus as refused:
            self.handshake = self._answer(refused.response.status_code, bytes(refused.response.body))
            yield self
        except (OSError, WebSocketException) as error:
            raise Inconclusive(f"{address}: {type(error).__name__}: {error}") from None

    def turn(self, body: Json) -> Answer:
        """Its worst case stays counted as spent, since no header states the cost."""
        message, content = json.dumps({"type": "response.create", **body}), bytearray()
        self._target.client.spend(self._target.model.worst_case(len(message)))
        try:
            self._connection.send(message)
            self._receive(content)
        except ConnectionClosed as closed:
            cause = "the WebSocket closes before the turn ends"
            raise Violation(f"{cause}: {closed.rcvd}", self._turn(content, message), cause=cause) from None
        return self._turn(content, message)

    def _receive(self, content: bytearray) -> None:
        deadline, event = monotonic() + self._target.options.timeout, None
        while value_at(event, "type") not in _ENDINGS:
            if len(content) > MOST_BYTES or (left := deadline - monotonic()) <= 0:
                raise Inconclusive(f"{self._url}: the turn did not end within --timeout and 32 MiB")
            event = parse(received := self._connection.recv(left, decode=False))
            content += b"".join(b"data: %b\n" % line for line in received.splitlines()) + b"\n"

    def _turn(self, content: bytearray, message: str) -> Answer:
        answer = self._answer(UPGRADED, bytes(content), message)
        answer.headers["content-type"] = EVENT_STREAM
        return answer

    def _answer(self, status: int, content: bytes = b"", sent: str = "") -> Answer:
        request = httpx.Request("GET", self._url, headers=self._headers, content=sent)
        return Answer(request, None, status, httpx.Headers(), content)
