"""One model on one upstream: writing its prompts, counting them, and reading its answers."""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import AsyncGenerator, Callable, Collection
from copy import copy
from dataclasses import dataclass, replace

import httpx
import orjson

from ..config import ModelConfig, RouteConfig, RoutingConfig
from ..conversation import (
    Fragment,
    HostedTool,
    Json,
    Media,
    ReasoningFragment,
    Request,
    Usage,
    Verbatim,
    media_in,
)
from ..dialects import service_tiers
from ..dialects.codec import Target, UpstreamCodec
from ..dialects.completions.quirks import TokenizeCall
from ..dialects.protocols import CODECS
from ..dialects.service_tiers import AskedTier, ServedTier
from ..errors import BadRequest, Refusal
from ..limits.limiter import Share
from ..trace import Trace
from . import adapt, caching, provider_features, workarounds
from .attachments import with_files_as_text
from .bindings import Binding, bind, choose
from .controls import add_controls
from .defaults import Defaults, with_defaults
from .families.registry import configured_family
from .health import Health
from .losses import name_losses
from .providers.profiles import CountCall
from .repairs import Repair, repairs_for
from .reply import Reply
from .transport.failures import QUERY_FAILURES
from .upstream import Payload, Upstream
from .workarounds import KnownWorkarounds, WorkaroundNeeded, Workarounds

COUNT_TIMEOUT = 15
COUNT_COOLDOWN = 5  # seconds without asking for counts, after one has timed out
COUNTS_AT_ONCE = 8
DEFAULT_OUTPUT_LIMIT = 8192
STREAM_TIMEOUT = 60

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Prompt:
    """A request, written for one route and ready to count or send."""

    request: Request  # as adapted for the route
    body: Json
    payload: bytes
    tool_names: dict[str, str]  # from the names that were sent to the caller's own
    media: list[Media]
    binding: Binding
    headers: dict[str, str] | None
    tier: AskedTier | None = None
    workarounds: Workarounds = frozenset()


class Route:
    """One model on one upstream. Here the provider, the model's family and the protocol's codec meet."""

    def __init__(
        self,
        upstream: Upstream,
        model: str,
        public_id: str,
        config: ModelConfig,
        routing: RoutingConfig,
        entry: RouteConfig,
    ) -> None:
        self.upstream = upstream
        self.model = model
        self.family = configured_family(model, entry.family, public_id)
        profile = upstream.provider.profile_for(self.family, model)
        self.health = Health(routing)
        self.generates = config.task == "chat"
        self.generates_for_free = upstream.provider.self_hosted and self.generates
        self.discovered_window: int | None = None
        self.discovered_supports: Collection[str] | None = None
        self.has_reasoned_unseen = False  # as a report of usage has shown
        self.default_tier: str | None = None  # the one that it last served when none was named
        self.rate_names: Callable[[], Collection[str]] = tuple  # those of the model's price, as it is now
        self._public_id = public_id
        self._config = config
        self._defaults = Defaults(public_id, config, entry, self.family.name)
        self._stream_timeout = entry.stream_timeout or upstream.config.stream_timeout
        self._extra_fields = [name for name in config.extra_fields if name not in service_tiers.FIELDS]
        origin = f"{upstream.name} {upstream.base_url}{profile.issuer_suffix}"
        self.issuer = issuer = hashlib.sha256(origin.encode()).hexdigest()[:12]
        output_limit = config.max_output_tokens or self.family.output_limit or DEFAULT_OUTPUT_LIMIT
        self._bindings = bind(
            profile, self.family, entry.family, Target(model, issuer, profile.quirks, output_limit)
        )
        self.profile = self._bindings[0].profile
        self.least_output = min(each.profile.least_output for each in self._bindings)
        self._path_fields = CODECS[self.profile.protocol].path_fields(model)
        self.workarounds = KnownWorkarounds()
        self._caches_on_request = profile.protocol == "messages" or (
            profile.quirks.cache_marks and self.family.caches_on_request
        )
        self.demanded_limit = output_limit if profile.demands_output_limit else None
        self._no_counts_until = 0.0

    @property
    def supports(self) -> Collection[str] | None:
        return self.discovered_supports if self._config.supports is None else self._config.supports

    @property
    def takes_image_format(self) -> bool:
        """Whether an image request may set `response_format`."""
        known = self.family.takes_image_format
        return self.profile.takes_image_format if known is None else known

    def may_reason_unseen(self, request: Request) -> bool:
        """Whether the model may spend output tokens that no stream shows."""
        if workarounds.NO_STREAM in self.workarounds.of(None):
            return True
        when = None if self.upstream.provider.self_hosted else self.family.hidden_reasoning
        if when is None:
            can_reason = self.supports is None or "reasoning" in self.supports
            when = "by default" if self.profile.hides_reasoning and can_reason else "never"
        if self.has_reasoned_unseen and when == "never":
            when = "by default"
        if request.thinking is None or when in ("never", "always"):
            return when in ("by default", "always")
        return request.thinking.effort != "none"

    def accepted_fields(self) -> set[str]:
        """The optional fields of a chat request that the model takes, at its default effort."""
        return self._bindings[0].accepted_fields(self.family, self.supports)

    def prepare(self, request: Request, applied: Workarounds | None = None) -> Prompt:
        """Writes the body that is both counted and sent. Raises if the route cannot carry the request.

        By default, it applies the workarounds that are known for the request's team.
        """
        return self._defaults.written(request, lambda filled: self._write(filled, request, applied))

    def _write(self, request: Request, given: Request, applied: Workarounds | None) -> Prompt:
        """`request` is what was `given`, with any defaults."""
        has_defaults = request is not given
        request, media = adapt.copy_for_route(request), list(media_in(request))
        if applied is None:
            applied = frozenset() if request.raw else self.workarounds.of(request.team_id)
        if applied:
            request = workarounds.apply_to_request(request, applied)
        binding = choose(self._bindings, request, media)
        self._choose_features(request, binding, applied)
        profile, automatic = binding.profile, self._config.prompt_caching and not request.is_native
        if (self.family.draws or request.pictures is not None) and not request.is_native:
            request.messages = adapt.with_past_pictures(request.messages)
            media = list(media_in(request))
        if media and any(each.kind == "file" or each.file_id for each in media):
            request = with_files_as_text(request, profile, self.supports)
            media = list(media_in(request))
        adapt.check(request, media, profile, self.supports)
        request, tool_names = adapt.adapt(request, profile, self.supports, binding.target.issuer)
        if not request.raw:
            binding.fit(request, self.family)
            if self._caches_on_request:
                caching.place_marks(request, automatic=automatic)
        body = binding.codec_for(request).write(request)
        if has_defaults and request.is_native:
            body = with_defaults(body, request, given, binding)
        has_breakpoints = binding.target.quirks.cache_breakpoints or caching.OPTIONS in self._extra_fields
        body |= caching.options(request, has_breakpoints=has_breakpoints, has_marks=self._caches_on_request)
        if profile.takes_cache_key and (key := caching.cache_key(request, automatic=automatic)):
            body["prompt_cache_key"] = key
        elif request.source.get("prompt_cache_key"):
            request.notes.drop("prompt_cache_key")
        add_controls(body, request, profile, self._extra_fields)
        body |= profile.fixed_fields
        if applied:
            workarounds.apply_to_body(body, profile.protocol, applied, request.notes)
        if tier := service_tiers.asked_tier(request.source):
            protocol = "completions" if request.raw else profile.protocol
            names_standard = profile.names_standard_tier and not request.raw
            if not (request.is_native and tier.param == "serviceTier" and protocol == "gemini"):
                body.pop(tier.param, None)
                body |= service_tiers.write_tier(tier, protocol, names_standard=names_standard)
            request.notes.passed += (tier.param,)
            if (
                protocol == "messages"
                and tier.name == "fast"
                and service_tiers.FAST_BETA not in request.betas
            ):
                request.betas += (service_tiers.FAST_BETA,)
        if request.is_native:
            body = provider_features.without_unknown(body, request)
        self._defaults.add_extra(body, request)
        has_betas = request.betas and profile.protocol == "messages"  # Converse has them in its body
        headers = {"anthropic-beta": ",".join(request.betas)} if has_betas else None
        try:
            payload = orjson.dumps(body)
        except orjson.JSONEncodeError as error:
            raise BadRequest(f"a value in the request is too large or too deeply nested: {error}") from None
        name_losses(request, media, profile, payload)
        if not (request.is_native and self._caches_on_request):
            has_marks = self._caches_on_request
            may_have_marks = has_marks or profile.quirks.cache_marks
            caching.note_lost_marks(request, payload, has_marks=has_marks, may_have_marks=may_have_marks)
        return Prompt(request, body, payload, tool_names, media, binding, headers, tier, applied)

    def runs_tool(self, request: Request, tool: HostedTool) -> bool:
        """Whether its provider would run this hosted tool, at a known price."""
        is_native = choose(self._bindings, request, list(media_in(request))).is_native_to(request)
        return not provider_features.obstacle_to(tool, request, self.rate_names(), is_native=is_native)

    def _choose_features(self, request: Request, binding: Binding, applied: Workarounds) -> None:
        if original := request.original:
            request.is_native = binding.is_native_to(request) and not (
                applied and workarounds.forces_translation(request, applied)
            )
            if original.refusal and not request.is_native:
                raise copy(original.refusal)
            if request.is_native and not self.upstream.config.forward_unknown:
                request.access = replace(request.access, sends_unknown=False)
        if request.hosted_tools:
            provider_features.choose_tools(request, self.rate_names())

    async def count(self, share: Share, prompt: Prompt) -> int | None:
        """The engine's own count, or None if it cannot give one now."""
        counters = prompt.binding.profile.counters
        for counter in counters if time.monotonic() >= self._no_counts_until else ():
            try:
                return await self._count_with(share, counter, prompt)
            except QUERY_FAILURES as error:
                if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (404, 405):
                    continue
                self._count_failed(error)
                break
        return None

    async def count_texts(self, texts: list[str]) -> list[int] | None:
        """The same for raw prompts."""
        call = self.profile.completions.tokenize
        if call is None or time.monotonic() < self._no_counts_until:
            return None
        counts: list[int] = []
        try:
            for start in range(0, len(texts), COUNTS_AT_ONCE):
                some = texts[start : start + COUNTS_AT_ONCE]
                counts += await asyncio.gather(*(self._tokenize(call, text) for text in some))
        except QUERY_FAILURES as error:
            self._count_failed(error)
            return None
        return counts

    async def _tokenize(self, call: TokenizeCall, text: str) -> int:
        body = {"model": self.model, call.text_field: text, **call.fixed_fields}
        return len((await self.upstream.ask(call.path, body, timeout=COUNT_TIMEOUT))["tokens"])

    def _count_failed(self, error: Exception) -> None:
        if isinstance(error, TimeoutError):
            self._no_counts_until = time.monotonic() + COUNT_COOLDOWN
        log.warning("upstream %s could not count a prompt: %s", self.upstream.name, type(error).__name__)

    async def _count_with(self, share: Share, counter: CountCall, prompt: Prompt) -> int:
        body = prompt.binding.codec_for(prompt.request).write_count(prompt.body)
        if counter.keep:
            body = {name: body[name] for name in counter.keep if name in body}
        payload = await share.run_if_heavy(orjson.dumps, body)
        reply = await self.upstream.ask(
            self._path(counter.path), payload, timeout=COUNT_TIMEOUT, headers=prompt.headers
        )
        answer = reply[counter.field]
        if counter.then_tokenize:
            if prompt.media:
                raise ValueError("a rendered prompt holds only markers for its media")
            answer = await self._tokenize(counter.then_tokenize, answer)
        if type(answer) is not int or answer <= 0:
            raise ValueError("not a count")
        return answer

    async def answer(
        self, prompt: Prompt, trace: Trace, served: ServedTier | None = None
    ) -> AsyncGenerator[list[Fragment]]:
        """Sends the prompt. Yields no fragments once it is accepted, and then what each read brings.

        Closing the generator ends the request.
        """
        codec, repairs, reply = self._start(prompt, trace)
        try:
            async with reply:
                if prompt.workarounds:
                    self.workarounds.note_accepted(prompt.request.team_id, prompt.workarounds)
                yield []
                if not reply.is_event_stream(asked=prompt.request.stream):
                    body = await reply.json()
                    if served:
                        served.read(body)
                    yield _repaired(codec.read_whole(body), repairs)
                    return
                begun = False
                while (events := await reply.next_events()) is not None:
                    fragments: list[Fragment] = []
                    try:
                        for event in events:
                            if served:
                                served.read(event)
                            fragments += codec.read_event(event)
                    finally:  # output comes before a fault, even if one read has brought both
                        if fragments:
                            yield _repaired(fragments, repairs) if repairs else fragments
                            if begun := begun or any(map(_is_output, fragments)):
                                reply.progressed()
            if reply.said_done and (fragments := codec.read_done(prompt.request)):
                yield fragments
        except Refusal as refusal:
            if reply.is_accepted:
                raise
            needed = self.workarounds.note_refused(
                prompt.request, prompt.binding.profile, refusal, reply.refusal
            )
            if needed <= prompt.workarounds:
                raise
            raise WorkaroundNeeded(prompt.workarounds | needed, refusal) from None

    def _start(self, prompt: Prompt, trace: Trace) -> tuple[UpstreamCodec, list[Repair], Reply]:
        request, binding, profile = prompt.request, prompt.binding, prompt.binding.profile
        codec = binding.codec_for(request)
        if request.raw:
            path, repairs = profile.completions.path or codec.path, []
        else:
            path = binding.stream_path if request.stream else binding.whole_path
            repairs = repairs_for(request, profile)
        keep_alive = not (request.stream and profile.drops_connection_after_stream)
        reply = self.call(path, prompt.payload, trace, keep_alive=keep_alive, headers=prompt.headers)
        if request.stream and (seconds := self._first_output_timeout(request, trace)):
            reply.expect_output_in(seconds)
        return codec, repairs, reply

    def _first_output_timeout(self, request: Request, trace: Trace) -> float | None:
        """Unasked, it gives up early only where silence means a fault, and another route can take over."""
        if self._stream_timeout or not trace.can_fail_over:
            return self._stream_timeout
        may_be_slow = self.upstream.provider.self_hosted or self.may_reason_unseen(request)
        return None if may_be_slow else min(STREAM_TIMEOUT, self.upstream.config.first_token_timeout)

    def call(
        self,
        path: str,
        payload: Payload,
        trace: Trace,
        *,
        keep_alive: bool = True,
        headers: dict[str, str] | None = None,
    ) -> Reply:
        """POSTs to the upstream. Network and parsing errors in the `async with` become UpstreamFault."""
        return Reply(
            self.upstream,
            self._path(path),
            payload,
            trace,
            keep_alive,
            self._scrub,
            self.profile.framing(),
            headers,
        )

    def _path(self, template: str) -> str:
        return template.format(**self._path_fields) if "{" in template else template

    def _scrub(self, text: str) -> str:
        own_id = rf"(?i)(?<![\w-]){re.escape(self.model)}(?:[-:@.][\w.:-]*\w)?(?!\w)"
        return self._public_id.join(self.upstream.scrub(piece) for piece in re.split(own_id, text))


def _is_output(fragment: Fragment) -> bool:
    """A stream's first usage, and the start of its thinking, come before the long wait for hidden thought."""
    if isinstance(fragment, ReasoningFragment):
        return bool(fragment.text)
    return fragment.is_output if isinstance(fragment, Verbatim) else not isinstance(fragment, Usage)


def _repaired(fragments: list[Fragment], repairs: list[Repair]) -> list[Fragment]:
    for repair in repairs:
        fragments = list(map(repair, fragments))
    return fragments
