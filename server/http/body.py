"""Reading a request's body, within the limits on its size, its values, its pace and its team's memory."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, cast
from urllib.parse import parse_qsl

from starlette.types import Receive

from ...gateway.billing import labels
from ...gateway.conversation import Json
from ...gateway.errors import BadRequest, RequestTimeout, TooLarge
from ...gateway.limits.json_text import read_body
from ...gateway.limits.limiter import SMALL
from ...gateway.scope import LARGE
from ...gateway.store.disk import temporary_file
from ...handlers.call import Call
from . import multipart
from .contract import URL_ENCODED, Operation
from .encodings import Expander
from .starlette_parsers import check_room, read_parts

UPLOAD_MEMORY = 4 * 2**20  # reserved for a file to store, which is spooled to disk
SILENCE_TIMEOUT = 30
SLOWEST = 4096  # bytes a second


class BodyReader:
    """Sets a call's `body`, checked against its operation's schema."""

    def __init__(self, call: Call[Json, Json], operation: Operation, receive: Receive) -> None:
        self._call, self._operation, self._receive = call, operation, receive
        self._limits = call.deployment.document["x-request-limits"]
        self._declared = int(call.headers.get("content-length", 0))

    async def read(self, cleanup: ExitStack) -> None:
        operation = self._operation
        content_type = self._call.headers.get("content-type", "")
        if operation.takes_bytes:  # whatever type it is said to have
            await self._read_file(cleanup)
        elif operation.form and content_type.lower().startswith(multipart.MEDIA_TYPE):
            await self._read_form(operation.form, content_type, cleanup)
        elif not operation.body:
            raise BadRequest(f"the body must be {multipart.MEDIA_TYPE}", code="invalid_form")
        else:
            text, share = bytearray(), self._call.share
            async for chunk in self._chunks(operation.max_body_bytes):
                text += chunk
                share.grow_to(len(text))
            if operation.is_signed:
                self._call.signed_body = bytes(text)
            text += b"" if text or operation.needs_body else b"{}"
            await read_body(share, text, operation.limits, partial(self._accept, operation.body.check))

    async def read_page_form(self, form: multipart.FormReader) -> None:
        """A browser sends the fields that were left empty too. They count as absent."""
        call = self._call
        raw = b"".join([chunk async for chunk in self._chunks(self._operation.max_body_bytes)])
        if raw and not call.headers.get("content-type", "").lower().startswith(URL_ENCODED):
            raise BadRequest(f"the body must be {URL_ENCODED}", code="invalid_form")
        try:
            fields = parse_qsl(raw.decode(), errors="strict")
        except UnicodeDecodeError:
            raise BadRequest("the form is not valid UTF-8", code="invalid_form") from None
        call.body = form.read(list(fields))
        form.check(call.body)

    async def _read_file(self, cleanup: ExitStack) -> None:
        """The body is a file, which is spooled to disk."""
        self._call.body = file = cast(Any, cleanup.enter_context(temporary_file()))
        async for chunk in self._chunks(self._operation.max_body_bytes, UPLOAD_MEMORY):
            await asyncio.to_thread(file.write, chunk)

    async def _read_form(self, form: multipart.FormReader, content_type: str, cleanup: ExitStack) -> None:
        limits = self._limits
        if self._declared <= limits["upload_bytes"]:
            check_room(self._declared)
        in_memory = limits["bytes"] if self._operation.is_paid else UPLOAD_MEMORY  # a model is sent its files

        def note_progress(size: int, text_size: int) -> None:
            self._call.share.grow_to(max(min(size, in_memory), text_size))

        chunks = self._chunks(limits["upload_bytes"], in_memory)
        parts = await read_parts(content_type, chunks, limits["bytes"], note_progress, cleanup)
        if sum(len(value) for _, value in parts if isinstance(value, str)) <= SMALL:
            self._accept(form.check, form.read(parts))
            return
        async with self._call.share.turn("parse"):
            await self._call.share.run(lambda: self._accept(form.check, form.read(parts)))

    def _accept(self, check: Callable[[Any], None], body: Any) -> None:
        call = self._call
        if "model" in call.parameters and isinstance(body, dict):
            body["model"] = call.parameters["model"]  # a model in the path outranks the body's
        call.body = body
        if self._operation.is_paid:  # first, so that an invalid request is labelled too
            call.ticket.note_labels(labels.with_body(call.ticket.labels, body))
        check(body)
        if self._operation.is_paid:
            call.unknown_fields = self._operation.unknown_fields(body)

    async def _chunks(self, limit: int, in_memory: int | None = None) -> AsyncGenerator[bytes]:
        """The body, expanded. Memory is reserved before the first read, and so before `100 Continue`."""
        call, too_large = self._call, f"the body is larger than {limit} bytes"
        if self._declared > limit:
            raise TooLarge(too_large)
        expander = Expander(encoding) if (encoding := call.headers.get("content-encoding")) else None
        await call.reserve(min(self._declared, in_memory or limit))
        sent = size = 0
        time_left, has_more = float(SILENCE_TIMEOUT), True
        while has_more:
            asked_at = time.monotonic()
            try:
                async with asyncio.timeout(time_left):
                    message = await self._receive()
            except TimeoutError:
                call.reply_headers["connection"] = "close"
                raise RequestTimeout(f"the body stopped, or came at under {SLOWEST} bytes a second") from None
            if message["type"] == "http.disconnect":
                raise BadRequest("the connection closed before the end of the body")
            data, has_more = message.get("body", b""), message.get("more_body", False)
            # Waiting uses time up and bytes earn it back, so a large upload may take as long as it needs.
            time_left = min(SILENCE_TIMEOUT, time_left - (time.monotonic() - asked_at) + len(data) / SLOWEST)
            if (sent := sent + len(data)) > limit:
                raise TooLarge(too_large)
            for chunk in expander.expand(data, is_last=not has_more) if expander else (data,):
                if (size := size + len(chunk)) > limit:
                    raise TooLarge(too_large)
                if max(self._declared, size - len(chunk)) <= LARGE < size:
                    await call.check_standing()  # only now is it known to be large
                yield chunk
                if expander:
                    await asyncio.sleep(0)
