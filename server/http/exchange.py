"""One HTTP request and its response: the document's checks, then the handler, then the header rules."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack, closing
from functools import partial
from os import SEEK_END
from typing import IO

from starlette.types import Receive, Scope, Send

from ...gateway.billing.ticket import Ticket
from ...gateway.caller import Caller
from ...gateway.conversation import Json
from ...gateway.deployment import Deployment
from ...gateway.dialects.refusals import body_for
from ...gateway.errors import Refusal
from ...gateway.limits.json_text import dump_answer
from ...gateway.scope import LARGE
from ...handlers.call import Call, Content, Download, Redirect, Stream
from ...handlers.console._pages import refusal_page
from . import access, cors, deprecations, headers
from .body import BodyReader
from .contract import Operation
from .pages import page_asked_for, sends_form
from .streaming import StreamSender

# The server sees JSON that has passed the schemas. Each handler sees it by its own operation's types.
Handler = Callable[[Call[Json, Json]], Awaitable[Json | Stream | Content | Download | Redirect]]

JSON = "application/json"
_FILE_CHUNK = 256 * 1024


class Exchange:
    """Serves one request. Once `started`, the status has been sent and can no longer be a refusal."""

    def __init__(self, deployment: Deployment, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        received: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            received[name] = f"{received[name]}, {value}" if name in received else value
        self.call: Call[Json, Json] = Call(deployment, received, scope.get("caller") or Caller())
        self.call.memory = scope.get("memory")
        peer, config = (scope.get("client") or [""])[0], deployment.config.server
        self.call.address = access.client_address(peer, received.get("x-forwarded-for"), config)
        self._wants_page = False
        self.started = False

    async def serve(self, operation: Operation, handler: Handler) -> None:
        call = self.call
        if "origin" in call.headers and operation.is_for_customers:
            call.reply_headers |= cors.for_answer(call.deployment, operation, call.headers["origin"])
        if operation.is_page:
            call.reply_headers |= headers.FOR_PAGES
            self._wants_page = "text/html" in call.headers.get("accept", "")
        deprecations.check(operation.deprecation, {}, call.notices)
        if operation.is_keyed or operation.cookie:
            await access.authenticate(
                call, operation, self._scope["query_string"], self._scope["path_params"]
            )
        if key := getattr(call, "key", None):  # the metrics key has no team
            call.share.team_id, call.share.is_free = key.team.id, not operation.is_paid
        if operation.is_free_route:
            call.share.check_unread()
            if call.key.team.rpm:
                await access.limit_free_route(call, operation, call.key.team.rpm)
        if operation.policy:
            await access.limit(call, operation, operation.policy, (self._scope.get("client") or [""])[0])
        if operation.page_form:
            await BodyReader(call, operation, self._receive).read_page_form(operation.page_form)
        access.check_csrf(call, operation)
        with closing(call.share):  # only after the ticket is settled, since until then the body is in memory
            if not operation.is_paid:
                await self._handle(operation, handler)
                return
            async with Ticket(call.deployment.ledger, call.key, operation.id, call.caller) as call.ticket:
                call.ticket.trace.headers = call.headers
                if call.deployment.config.log.client_addresses:
                    call.ticket.note_client(call.address)
                if operation.dialect == "messages":
                    call.reply_headers["request-id"] = call.ticket.id  # where Anthropic's SDKs look
                call.ticket.note_labels(call.labels)
                try:
                    await self._handle(operation, handler)
                except Refusal:
                    await call.note_refused_model()
                    raise

    async def refuse(self, refusal: Refusal, dialect: str) -> None:
        call = self.call
        if self._wants_page:
            content = await refusal_page(call, refusal, page_asked_for(self._scope), sends_form(self._scope))
        else:
            content = Content(JSON, dump_answer(body_for(refusal, dialect, call.headers)))
        await self._send_whole(refusal.status, headers.for_refusal(call, refusal), content)

    async def _handle(self, operation: Operation, handler: Handler) -> None:
        call = self.call
        call.parameters = operation.read_query(self._scope["query_string"]) | self._scope["path_params"]
        if call.person and operation.is_keyed:
            await access.check_role(call, operation)
        deprecations.check(operation.deprecated_parameters, call.parameters, call.notices)
        with ExitStack() as cleanup:
            if operation.body or operation.form or operation.takes_bytes:
                await BodyReader(call, operation, self._receive).read(cleanup)
            if operation.deprecated_fields:
                deprecations.check(operation.deprecated_fields, call.body, call.notices)
            silent_since = time.monotonic()
            match reply := await handler(call):
                case Stream():
                    fields = {"cache-control": "no-cache", "x-accel-buffering": "no"}
                    await self._send_stream(reply, operation, silent_since, fields)
                case Download():
                    await self._send_file(reply.media_type, cleanup.enter_context(reply.file), operation)
                case Content():
                    await self._send_whole(reply.status, headers.for_answer(call, streamed=False), reply)
                case Redirect():
                    fields = {"location": reply.location, "content-length": "0"}
                    await self._start(303, headers.for_answer(call, streamed=False) | fields)
                    await self._send({"type": "http.response.body"})
                case _:
                    content = Content(JSON, await call.share.run_if_heavy(dump_answer, reply))
                    if len(content.body) > LARGE and operation.is_for_customers:
                        del reply
                        await self._send_large(operation, content)
                    else:
                        await self._send_whole(200, headers.for_answer(call, streamed=False), content)

    async def _start(self, status: int, fields: dict[str, str]) -> None:
        self.started = True
        encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def _send_whole(
        self, status: int, fields: dict[str, str], content: Content, more: bool = False
    ) -> None:
        length = str(len(content.body))
        await self._start(status, fields | {"content-type": content.media_type, "content-length": length})
        await self._send({"type": "http.response.body", "body": content.body, "more_body": more})

    async def _send_large(self, operation: Operation, content: Content) -> None:
        """It counts against its team until the client has taken it."""
        share, size = self.call.share, len(content.body)
        if operation.only_reads:  # again, since requests that came together have all passed the first check
            share.check_unread()
        with share.sending(size):
            await self._send_whole(200, headers.for_answer(self.call, streamed=False), content, more=True)
            await self._send({"type": "http.response.body"})  # which waits for the client

    async def _send_file(self, media_type: str, file: IO[bytes], operation: Operation) -> None:
        async def chunks() -> AsyncGenerator[bytes]:
            file.seek(0)
            while chunk := await asyncio.to_thread(file.read, _FILE_CHUNK):
                yield chunk

        fields = {"content-length": str(file.seek(0, SEEK_END)), "x-content-type-options": "nosniff"}
        await self._send_stream(Stream(media_type, chunks()), operation, time.monotonic(), fields)

    async def _send_stream(
        self, stream: Stream, operation: Operation, since: float, fields: dict[str, str]
    ) -> None:
        async def start() -> None:
            fields["content-type"] = stream.media_type() if callable(stream.media_type) else stream.media_type
            await self._start(
                200, fields | headers.for_answer(self.call, streamed="content-length" not in fields)
            )

        refuse = partial(self.refuse, dialect=operation.dialect)
        sender = StreamSender(stream, self._send, self.call.caller, start, refuse)
        # In a task of its own, each chunk is spared the way through all the frames above.
        await asyncio.create_task(sender.run(since))
