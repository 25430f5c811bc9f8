"""One model on one upstream: writing its prompts, counting them, and reading its answers."""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, Collection
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import quote

import httpx
import orjson

from ..config import ModelConfig, RoutingConfig
from ..conversation import Fragment, Json, Request
from ..dialects.codec import ReportedError, Target
from ..errors import BadRequest, UpstreamFault
from . import adapt
from .faults import UpstreamTimeout, interpret
from .health import Health
from .profiles import CODECS, CountCall
from .sse import EventReader
from .upstream import MALFORMED, NETWORK_FAILURES, SIDE_FAILURES, Upstream, read_body

COUNT_PATIENCE = 15
COUNTER_REST = 5  # seconds for which a counter that hangs is left alone
DEFAULT_OUTPUT_LIMIT = 8192
_WAIT_AFTER_DONE = 0.25  # for the end of the body, without which the connection cannot be reused

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Prompt:
    request: Request  # as adapted for the route
    body: Json
    payload: bytes
    tool_names: dict[str, str]  # the caller's, by those that were sent in their place


class Route:
    def __init__(
        self, upstream: Upstream, model: str, public_id: str, config: ModelConfig, routing: RoutingConfig
    ) -> None:
        self.upstream = upstream
        self.profile = upstream.profile
        self.model = model
        self.health = Health(routing)
        self.discovered_window: int | None = None
        self.discovered_supports: Collection[str] | None = None
        self._public_id = public_id
        self._config = config
        self._codec = CODECS[self.profile.protocol]
        issuer = hashlib.sha256(f"{upstream.name} {upstream.base_url}".encode()).hexdigest()[:12]
        self._target = Target(
            model, issuer, self.profile.quirks, config.max_output_tokens or DEFAULT_OUTPUT_LIMIT
        )
        self.demanded_limit = self._target.output_limit if self.profile.demands_output_limit else None
        self._counter_rests_until = 0.0

    @property
    def supports(self) -> Collection[str] | None:
        return self.discovered_supports if self._config.supports is None else self._config.supports

    def prepare(self, request: Request) -> Prompt:
        adapt.check(request, self.profile, self.supports)
        request, tool_names = adapt.adapt(request, self.profile, self.supports, self._target.issuer)
        body = {name: request.source[name] for name in self._config.extra_fields if name in request.source}
        body |= self._codec(self._target).write(request)
        body |= self.profile.fixed_fields
        try:
            return Prompt(request, body, orjson.dumps(body), tool_names)
        except orjson.JSONEncodeError as error:
            raise BadRequest(f"a value in the request is too large or too deeply nested: {error}") from None

    async def count(self, prompt: Prompt) -> int | None:
        """The engine's own count, or None if it cannot give one now."""
        for counter in self.profile.counters if time.monotonic() >= self._counter_rests_until else ():
            try:
                return await self._count_with(counter, prompt)
            except SIDE_FAILURES as error:
                if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (404, 405):
                    continue
                if isinstance(error, TimeoutError):
                    self._counter_rests_until = time.monotonic() + COUNTER_REST
                log.warning(
                    "upstream %s could not count a prompt: %s", self.upstream.name, type(error).__name__
                )
                break
        return None

    async def _count_with(self, counter: CountCall, prompt: Prompt) -> int:
        body = self._codec(self._target).write_count(prompt.body)
        if counter.keep:
            body = {name: body[name] for name in counter.keep if name in body}
        answer = (await self.upstream.ask(self._path(counter.path), body, patience=COUNT_PATIENCE))[
            counter.field
        ]
        if counter.then_tokenize:
            if any(adapt.media_in(prompt.request)):
                raise ValueError("a rendered prompt holds only markers for its media")
            body = {"model": self.model, "content": answer, "add_special": True, "parse_special": True}
            answer = len((await self.upstream.ask("^/tokenize", body, patience=COUNT_PATIENCE))["tokens"])
        if type(answer) is not int or answer <= 0:
            raise ValueError("not a count")
        return answer

    async def answer(self, prompt: Prompt) -> AsyncGenerator[list[Fragment]]:
        """Sends the prompt, and yields what each read brings. Closing the generator hangs up."""
        config, profile, streamed = self.upstream.config, self.profile, prompt.request.stream
        codec = self._codec(self._target)
        now = asyncio.get_running_loop().time
        deadline = now() + config.first_token_timeout
        response = None
        done = False
        try:
            async with asyncio.timeout_at(deadline):
                response = await self.upstream.open(
                    self._path((streamed and profile.stream_path) or profile.path),
                    prompt.payload,
                    keep_alive=not (streamed and profile.drops_connection_after_stream),
                )
                is_whole = response.status_code != 200 or not _is_event_stream(response, asked=streamed)
                content = await read_body(response) if is_whole else b""
            if response.status_code != 200:
                raise interpret(
                    response.status_code, _parsed(content), response.headers.get("retry-after"), self._scrub
                )
            if is_whole:
                yield codec.read_whole(orjson.loads(content))
                return

            reader = EventReader()
            chunks = aiter(cast(AsyncIterable[bytes], response.stream))
            chunk: bytes | None = b""
            while chunk is not None:
                async with asyncio.timeout_at(deadline):
                    chunk = await anext(chunks, None)
                fragments: list[Fragment] = []
                for data in reader.close() if chunk is None else reader.feed(chunk):
                    if data == b"[DONE]":
                        done, deadline = True, now() + _WAIT_AFTER_DONE
                    elif not done:
                        fragments += codec.read_event(orjson.loads(data))
                if fragments:
                    yield fragments
                    if not done:
                        deadline = now() + config.silence_timeout
        except ReportedError as error:
            raise interpret(None, error.body, None, self._scrub) from None
        except NETWORK_FAILURES as error:
            if done:
                return
            if type(error) is TimeoutError:
                raise UpstreamTimeout("the model took too long to answer") from error
            raise UpstreamFault("the connection to the model's server failed") from error
        except MALFORMED as error:
            raise UpstreamFault("the model's server sent a malformed answer") from error
        finally:
            if response is not None:
                await response.aclose()

    def _path(self, template: str) -> str:
        return template.format(model=quote(self.model, safe="/@")) if "{" in template else template

    def _scrub(self, text: str) -> str:
        own_id = rf"(?<![\w-]){re.escape(self.model)}(?![\w-])"
        return self._public_id.join(self.upstream.scrub(piece) for piece in re.split(own_id, text))


def _is_event_stream(response: httpx.Response, *, asked: bool) -> bool:
    content_type = response.headers.get("content-type", "")
    return "event-stream" in content_type or (asked and "json" not in content_type)


def _parsed(content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except ValueError:
        return content.decode(errors="replace")
