"""One HTTP request and its response: the document's checks, then the handler, then the header rules."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

import orjson
from starlette.types import Receive, Scope, Send

from ..gateway.deployment import Deployment
from ..gateway.dialects.refusals import body_for
from ..gateway.errors import BadRequest, Refusal, TooLarge
from ..handlers.call import Call, Reply, Stream
from . import access, headers
from .contract import Operation
from .validation import parse_json

Handler = Callable[[Call[Any]], Awaitable[Reply]]


class Exchange:
    def __init__(self, deployment: Deployment, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        received: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            received[name] = f"{received[name]}, {value}" if name in received else value
        self._call: Call[Any] = Call(deployment, received)
        self.started = False

    async def serve(self, operation: Operation, handler: Handler) -> None:
        call = self._call
        if operation.notice:
            call.notices.append(operation.notice)
        if operation.key_headers:
            await access.authenticate(call, operation)
        if operation.policy:
            await access.limit(call, operation, operation.policy, (self._scope.get("client") or [""])[0])
        if operation.is_paid:
            async with call.deployment.ledger.ticket(call.key, operation.id) as call.ticket:
                await self._handle(operation, handler)
        else:
            await self._handle(operation, handler)

    async def refuse(self, refusal: Refusal, dialect: str) -> None:
        body = body_for(refusal, dialect, self._call.headers)
        await self._send_json(refusal.status, headers.for_refusal(self._call, refusal), body)

    async def _handle(self, operation: Operation, handler: Handler) -> None:
        call = self._call
        call.parameters = operation.read_query(self._scope["query_string"]) | self._scope["path_params"]
        call.notices += [
            field.notice for field in operation.deprecated_parameters if field.is_in(call.parameters)
        ]
        if operation.body:
            limits = call.deployment.document["x-request-limits"]
            call.body = parse_json(await self._read_body(limits["bytes"]), limits["depth"])
            if "model" in call.parameters and isinstance(call.body, dict):
                call.body["model"] = call.parameters["model"]  # a model in the path outranks the body's
            operation.body.check(call.body)
            call.notices += [field.notice for field in operation.deprecated_fields if field.is_in(call.body)]

        reply = await handler(call)
        if isinstance(reply, Stream):
            await self._send_stream(reply)
        else:
            await self._send_json(200, headers.for_answer(call, streamed=False), reply)

    async def _read_body(self, limit: int) -> bytes:
        received = self._call.headers
        if received.get("content-encoding", "identity") != "identity":
            raise BadRequest("Content-Encoding is not supported; send the body uncompressed")
        chunks, size = [], 0
        while size <= limit and int(received.get("content-length", 0)) <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise BadRequest("the connection closed before the end of the body")
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if size <= limit and not message.get("more_body"):
                return b"".join(chunks)
        raise TooLarge(f"the body is larger than {limit} bytes")

    async def _start(self, status: int, fields: dict[str, str]) -> None:
        self.started = True
        encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def _send_json(self, status: int, fields: dict[str, str], body: Mapping[str, Any]) -> None:
        content = orjson.dumps(body)
        await self._start(
            status, fields | {"content-type": "application/json", "content-length": str(len(content))}
        )
        await self._send({"type": "http.response.body", "body": content})

    async def _send_stream(self, stream: Stream) -> None:
        """The server does not tell a sender that the client has left, so a watcher ends the stream."""
        hang_up = asyncio.timeout(None)
        try:
            async with aclosing(stream.chunks) as chunks, hang_up:
                watcher = asyncio.create_task(self._watch(hang_up))
                try:
                    async for chunk in chunks:
                        if not self.started:
                            fields = {
                                "content-type": stream.media_type,
                                "cache-control": "no-cache",
                                "x-accel-buffering": "no",
                            }
                            await self._start(200, headers.for_answer(self._call, streamed=True) | fields)
                        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not hang_up.expired():
                raise
        else:
            await self._send({"type": "http.response.body"})

    async def _watch(self, hang_up: asyncio.Timeout) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        hang_up.reschedule(0)
