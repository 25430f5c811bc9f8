"""Responses over a WebSocket. Each message is served as a POST, so it meets the same checks and ledger."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

import orjson
from starlette.types import Message, Receive, Scope, Send

from ...gateway.caller import Caller
from ...gateway.conversation import Json
from ...gateway.deployment import Deployment
from ...gateway.dialects.refusals import for_openai
from ...gateway.errors import BadRequest, NotFound, Refusal, UpgradeRefused
from ...gateway.limits.limiter import SMALL, Share
from ...gateway.resources.responses.memory import ConnectionMemory, check_event
from ...handlers.call import Call
from . import access
from .contract import Operation
from .exchange import Exchange
from .websocket_protocol import MAX_MESSAGE

MAX_CONNECTIONS = 2048  # on one worker
MAX_TEAM_CONNECTIONS = 64
MAX_WAITING = 16  # messages behind the running turn; together, they are no larger than one may be
IDLE_TIMEOUT = 15 * 60
LIFETIME = 60 * 60  # as Open Responses sets it
LAST_WORD_TIMEOUT = 10
NORMAL, POLICY_VIOLATION, INTERNAL_ERROR, RESTART = 1000, 1008, 1011, 1012
_ERROR_HEADERS = ("retry-after", "x-should-retry", "inference-id", "x-request-id")

Serve = Callable[[Operation, Scope, Receive, Send], Awaitable[None]]


class WebSockets:
    """One worker's connections."""

    def __init__(self, document: Json, operations: dict[str, Operation], serve: Serve) -> None:
        self._serve = serve
        self._routes = {
            path: operations[post["operationId"]]
            for own_path, item in document["paths"].items()
            if (post := item.get("post")) and post.get("x-websocket")
            for path in (own_path, *post.get("x-aliases", ()))
        }
        self._open: Counter[int] = Counter()  # by team
        self._remembered_bytes: Counter[int] = Counter()

    async def __call__(self, deployment: Deployment, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        exchange = Exchange(deployment, scope, receive, _as_denial(send))
        call = exchange.call
        try:
            operation = await self._admit(call, scope["path"])
        except Refusal as refusal:
            await exchange.refuse(refusal, "openai")
            return
        team = call.key.team.id
        memory = ConnectionMemory(team, self._remembered_bytes)
        room = Share(deployment.limiter, team)
        self._open[team] += 1
        try:
            await _Connection(scope, receive, send, memory, room).run(operation, self._serve)
        finally:
            scope["state"]["on_bytes"].clear()
            room.release()
            memory.clear()
            self._open -= Counter([team])

    async def _admit(self, call: Call, path: str) -> Operation:
        if (operation := self._routes.get(path)) is None:
            raise NotFound(
                f"there is no WebSocket at {path[:200]}; see /openapi.json", code="route_not_found"
            )
        await access.authenticate(call, operation)
        if self._open[call.key.team.id] >= MAX_TEAM_CONNECTIONS or self._open.total() >= MAX_CONNECTIONS:
            # At this status, Codex goes over to POST at once.
            raise UpgradeRefused("too many WebSockets are open; use POST", code="too_many_websockets")
        return operation


class _Connection:
    """Runs its turns one after another, and goes on reading meanwhile, to notice that the client has left."""

    def __init__(
        self, scope: Scope, receive: Receive, send: Send, memory: ConnectionMemory, room: Share
    ) -> None:
        self._scope, self._receive, self._send, self._memory = scope, receive, send, memory
        self._room = room
        self._unserved = 0  # bytes of waiting and unfinished messages
        self._waiting: deque[bytes] = deque()
        self._draining: asyncio.Event = scope["state"]["draining"]
        self._changed = asyncio.Event()
        self._has_left = self._is_closed = False
        self._caller = Caller()  # of the running turn

    async def run(self, operation: Operation, serve: Serve) -> None:
        await self._send({"type": "websocket.accept"})
        self._scope["state"]["on_bytes"].append(self._note_bytes)
        watchers = [asyncio.create_task(self._read()), asyncio.create_task(self._wake_on_drain())]
        try:
            code = await self._run_turns(operation, serve)
        finally:
            for watcher in watchers:
                watcher.cancel()
        await self._close(code)

    async def _close(self, code: int) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        with suppress(OSError):  # which TimeoutError is too
            async with asyncio.timeout(LAST_WORD_TIMEOUT):
                await self._send({"type": "websocket.close", "code": code})

    async def _run_turns(self, operation: Operation, serve: Serve) -> int:
        """Gives the code to close with."""
        ends_at = time.monotonic() + LIFETIME
        while not self._has_left:
            if self._draining.is_set():
                return RESTART
            if (left := ends_at - time.monotonic()) <= 0:
                message = f"a connection lasts {LIFETIME // 60} minutes; open a new one"
                await self._refuse(BadRequest(message, code="websocket_connection_limit_reached"))
                return NORMAL
            if self._waiting:
                if code := await self._run_turn(self._waiting.popleft(), operation, serve):
                    return code
                continue
            self._changed.clear()
            try:
                await asyncio.wait_for(self._changed.wait(), min(left, IDLE_TIMEOUT))
            except TimeoutError:
                if left > IDLE_TIMEOUT:
                    return NORMAL
        return POLICY_VIOLATION  # only a client that has stopped reading is still there

    async def _read(self) -> None:
        while (message := await self._receive())["type"] == "websocket.receive":
            self._waiting.append(message.get("bytes") or (message.get("text") or "").encode())
            del message
            if len(self._waiting) > MAX_WAITING or sum(map(len, self._waiting)) > MAX_MESSAGE:
                self._leave()
                await self._close(POLICY_VIOLATION)  # now, since its turn may go on to a report of usage
                break
            self._changed.set()
        self._leave()
        self._changed.set()

    def _leave(self) -> None:
        self._has_left = True
        self._caller.leave()

    def _note_bytes(self, size: int) -> None:
        self._unserved += size
        self._room.grow_to(self._unserved)

    async def _wake_on_drain(self) -> None:
        await self._draining.wait()
        self._changed.set()

    async def _run_turn(self, raw: bytes, operation: Operation, serve: Serve) -> int | None:
        """Gives a code if the connection must close."""
        self._unserved = max(0, self._unserved - len(raw))
        self._room.release(but=self._unserved if self._unserved > SMALL else 0)  # the turn reserves its own
        event = _peek(raw)
        if event.get("type") == "response.processed":  # Codex's receipt, which takes no answer
            return None
        self._memory.begin(event)
        turn, self._caller = _InnerRequest(raw, self._send_event), Caller()
        try:
            if event:
                check_event(event)
            fields = [
                (k, v) for k, v in self._scope["headers"] if not k.startswith((b"content-", b"transfer-"))
            ]
            fields.append((b"content-length", b"%d" % len(raw)))
            request = {
                "type": "http",
                "method": "POST",
                "headers": fields,
                "path_params": {},
                "caller": self._caller,
            }
            await serve(
                operation, {**self._scope, **request, "memory": self._memory}, turn.receive, turn.send
            )
        except Refusal as refusal:
            await self._refuse(refusal)
            return None
        finally:
            self._memory.end()
        if self._has_left:
            return None
        if turn.error:
            await self._send_error(turn.status, orjson.loads(turn.error)["error"], turn.headers)
            return POLICY_VIOLATION if turn.status == 401 else None
        if turn.is_whole:
            return None
        return RESTART if self._draining.is_set() else INTERNAL_ERROR

    async def _refuse(self, refusal: Refusal) -> None:
        await self._send_error(refusal.status, dict(for_openai(refusal)["error"]), {})

    async def _send_error(self, status: int, error: Json, fields: dict[str, str]) -> None:
        """The SDK reads the headers inside the error, and Codex beside it."""
        shown = {"headers": {name: fields[name] for name in _ERROR_HEADERS if name in fields}}
        try:
            async with asyncio.timeout(LAST_WORD_TIMEOUT):
                await self._send_event(
                    orjson.dumps({"type": "error", "status": status, "error": error | shown} | shown)
                )
        except TimeoutError:
            self._leave()

    async def _send_event(self, event: bytes) -> None:
        if self._is_closed:
            return
        if lane := self._memory.lane:
            event = b'%b,"stream_id":%b}' % (event[:-1], orjson.dumps(lane))
        with suppress(OSError):  # the client has left, which `_read` finds too
            await self._send({"type": "websocket.send", "text": event.decode()})


class _InnerRequest:
    """One message as an ASGI request, whose server-sent events become messages."""

    def __init__(self, raw: bytes, send_event: Callable[[bytes], Awaitable[None]]) -> None:
        self._unread, self._send_event = [raw], send_event
        self.status = 0
        self.headers: dict[str, str] = {}
        self.error = b""
        self.is_whole = False

    async def receive(self) -> Message:
        return {"type": "http.request", "body": self._unread.pop()}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.headers = {name.decode(): value.decode() for name, value in message["headers"]}
        elif self.status != 200:
            self.error += message["body"]
        else:
            for line in message.get("body", b"").split(b"\n"):
                if line.startswith(b"data: {"):
                    await self._send_event(line.removeprefix(b"data: "))
            self.is_whole = not message.get("more_body")


def _as_denial(send: Send) -> Send:
    """For refusing a handshake with an ordinary response."""
    return lambda message: send({**message, "type": f"websocket.{message['type']}"})


def _peek(raw: bytes) -> Json:
    """A long message is parsed only as a body, within the limits on bodies."""
    with suppress(orjson.JSONDecodeError):
        if len(raw) <= SMALL and isinstance(event := orjson.loads(raw), dict):
            return event
    return {}
