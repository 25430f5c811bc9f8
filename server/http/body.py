"""Reading a request's body, within the limits on its size, its values, its pace and its team's memory."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from starlette.types import Receive

from ...gateway.billing import labels
from ...gateway.conversation import Json
from ...gateway.errors import BadRequest, RequestTimeout, TooLarge
from ...gateway.limits.json_text import SLICE, JsonTally, body_tally, is_plainly_light
from ...handlers.call import Call
from . import access, multipart
from .capacity import BodyCapacity, Reservation, trim_heap
from .contract import URL_ENCODED, Operation
from .starlette_parsers import check_room, read_parts
from .validation import check_depth, load_json, parse_json

SMALL = 64 * 1024  # the server buffers so much for any connection, so such a body needs no reservation
LARGE = 2**20  # from here, a body is read only for a key that could be served
UPLOAD_MEMORY = 4 * 2**20  # reserved for a file to store, which is spooled to disk
TOKEN_ID_FIELDS = ("input", "prompt")
SILENCE_TIMEOUT = 30
SLOWEST = 4096  # bytes a second


class BodyReader:
    """Sets a call's `body`, checked against its operation's schema."""

    _reservation: Reservation | None = None

    def __init__(
        self, call: Call[Json, Json], operation: Operation, receive: Receive, capacity: BodyCapacity
    ) -> None:
        self._call, self._operation, self._receive, self._capacity = call, operation, receive, capacity
        self._limits = call.deployment.document["x-request-limits"]
        self._declared = int(call.headers.get("content-length", 0))

    async def read(self, cleanup: ExitStack) -> None:
        operation = self._operation
        content_type = self._call.headers.get("content-type", "")
        if operation.form and content_type.lower().startswith(multipart.MEDIA_TYPE):
            await self._read_form(operation.form, content_type, cleanup)
        elif not operation.body:
            raise BadRequest(f"the body must be {multipart.MEDIA_TYPE}", code="invalid_form")
        elif self._declared > SMALL or "transfer-encoding" in self._call.headers:
            await self._read_long_json(operation.body.check, cleanup)
        else:
            raw = b"".join([chunk async for chunk in self._chunks(operation.max_body_bytes)])
            self._accept(self._parse(raw), operation.body.check)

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

    async def _read_long_json(self, check: Callable[[Any], None], cleanup: ExitStack) -> None:
        limit, tally = self._operation.max_body_bytes, JsonTally(self._operation.limits)
        await self._admit(limit, limit, cleanup)
        body_tally.set(tally)
        parts = deque([bytearray()])
        if 0 < self._declared <= SLICE:  # as most turns of a coding agent are, for which a tally is dear
            whole = b"".join([chunk async for chunk in self._chunks(limit)])
            if is_plainly_light(whole):
                self._accept(self._parse(whole), check)
                return
            tally.add(whole)
            parts[0] += whole
        else:
            size = 0
            async for chunk in self._chunks(limit):
                tally.add(chunk)
                if len(parts[-1]) >= SLICE:
                    parts.append(bytearray())
                parts[-1] += chunk
                self._cover(size := size + len(chunk))
        self._cover(tally.weight)
        if not (self._reservation and tally.is_heavy):
            body = self._parse(b"".join(parts))
            if tally.may_hide_values:
                tally.add_arguments(body)
            self._accept(body, check)
            return
        async with self._capacity.turn(self._call.key.team.id):
            body = await (self._load_huge(tally, parts) if tally.is_huge else self._load(parts))
            await asyncio.to_thread(check_depth, body, self._limits["depth"])
            if tally.may_hide_values:
                await asyncio.to_thread(tally.add_arguments, body)
            if tally.values > self._limits["values"]:
                check = partial(_check_token_ids, check)
            await asyncio.to_thread(self._accept, body, check)  # naming a bad field takes many checks

    async def _load(self, parts: deque[bytearray]) -> Any:
        started = time.thread_time()
        body = load_json(b"".join(parts), self._limits["depth"])
        parts.clear()
        await asyncio.sleep(time.thread_time() - started)  # or the steps would add up to one long stall
        return body

    async def _load_huge(self, tally: JsonTally, parts: deque[bytearray]) -> Any:
        body = await asyncio.to_thread(tally.load, parts)
        self._cover(tally.weight)  # its text may be wider than its bytes
        await asyncio.to_thread(trim_heap)
        return body

    async def _read_form(self, form: multipart.FormReader, content_type: str, cleanup: ExitStack) -> None:
        limits = self._limits
        if self._declared <= limits["upload_bytes"]:
            check_room(self._declared)
        in_memory = limits["bytes"] if self._operation.is_paid else UPLOAD_MEMORY  # a model is sent its files
        await self._admit(limits["upload_bytes"], in_memory, cleanup)

        def note_progress(size: int, text_size: int) -> None:
            self._cover(max(min(size, in_memory), text_size))

        chunks = self._chunks(limits["upload_bytes"])
        parts = await read_parts(content_type, chunks, limits["bytes"], note_progress, cleanup)
        if sum(len(value) for _, value in parts if isinstance(value, str)) <= SMALL:
            self._accept(form.read(parts), form.check)
            return
        async with self._capacity.turn(self._call.key.team.id):
            await asyncio.to_thread(lambda: self._accept(form.read(parts), form.check))

    async def _admit(self, limit: int, in_memory: int, cleanup: ExitStack) -> None:
        """Comes before the first read, so a client that waits for `100 Continue` sends nothing in vain."""
        call = self._call
        if self._declared > limit or not self._operation.is_keyed:
            return  # `_chunks` refuses the first, and the second is small
        if self._declared > LARGE and self._operation.is_paid:
            await access.check_standing(call)
        total = call.deployment.config.server.body_memory_mb * 2**20
        self._reservation = Reservation(self._capacity, call.key.team.id, total)
        cleanup.callback(self._reservation.release)
        if self._declared > SMALL:
            await self._reservation.wait_for(min(self._declared, in_memory))

    def _cover(self, size: int) -> None:
        if self._reservation and size > SMALL:
            self._reservation.grow_to(size)

    def _parse(self, raw: bytes) -> Any:
        return parse_json(raw or (b"" if self._operation.needs_body else b"{}"), self._limits["depth"])

    def _accept(self, body: Any, check: Callable[[Any], None]) -> None:
        call = self._call
        if "model" in call.parameters and isinstance(body, dict):
            body["model"] = call.parameters["model"]  # a model in the path outranks the body's
        call.body = body
        if self._operation.is_paid:  # first, so that an invalid request is labelled too
            call.ticket.note_labels(labels.with_body(call.ticket.labels, body))
        check(body)
        if self._operation.is_paid:
            call.unknown_fields = self._operation.unknown_fields(body)

    async def _chunks(self, limit: int) -> AsyncGenerator[bytes]:
        if self._call.headers.get("content-encoding", "identity") != "identity":
            raise BadRequest("Content-Encoding is not supported; send the body uncompressed")
        size, time_left = 0, float(SILENCE_TIMEOUT)
        while self._declared <= limit:
            asked_at = time.monotonic()
            try:
                async with asyncio.timeout(time_left):
                    message = await self._receive()
            except TimeoutError:
                self._call.reply_headers["connection"] = "close"
                raise RequestTimeout(f"the body stopped, or came at under {SLOWEST} bytes a second") from None
            if message["type"] == "http.disconnect":
                raise BadRequest("the connection closed before the end of the body")
            chunk = message.get("body", b"")
            if (size := size + len(chunk)) > limit:
                break
            if not self._declared and size - len(chunk) <= LARGE < size and self._operation.is_paid:
                await access.check_standing(self._call)  # only now is it known to be large
            # Waiting uses time up and bytes earn it back, so a large upload may take as long as it needs.
            time_left = min(SILENCE_TIMEOUT, time_left - (time.monotonic() - asked_at) + len(chunk) / SLOWEST)
            yield chunk
            if not message.get("more_body"):
                return
        raise TooLarge(f"the body is larger than {limit} bytes")


def _check_token_ids(check: Callable[[Any], None], body: Any) -> None:
    """The schemas only bound an id, so a list's least and greatest stand for it. A check holds the GIL."""
    with suppress(BadRequest):
        return check(_with_extremes(body))
    return check(body)  # which names the right index


def _with_extremes(value: Any) -> Any:
    if type(value) is dict:
        return {
            name: _with_extremes(each) if name in TOKEN_ID_FIELDS else each for name, each in value.items()
        }
    if type(value) is not list:
        return value
    return [min(value), max(value)] if set(map(type, value)) == {int} else list(map(_with_extremes, value))
