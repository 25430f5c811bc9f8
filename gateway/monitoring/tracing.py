"""OpenTelemetry spans by the GenAI conventions, written once a request is settled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..billing.labels import session_named
from ..billing.money import PICO, dollars
from ..config import Config
from ..limits.json_text import json_as_text
from ..rates import CACHED_RATES, OUTPUT_RATES, PROMPT_RATES, TOKEN_RATES, total
from ..store.rows import Entry
from ..trace import Content, Trace
from .content import finish_reason
from .delivery import CONTENT_SIZE, Backlog, sender
from .destinations import Destination

# The conventions' names, where they differ from ours.
_PROVIDERS = {
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_TASKS = {"embedding": "embeddings"}
_OPERATIONS = {
    "createCompletion": "text_completion",
    "generateGeminiContent": "generate_content",
    "streamGeminiContent": "generate_content",
}


@dataclass(slots=True)
class _RequestSpan:
    """Steps are settled before their request, so its span may start long before it is filled in."""

    span: Span
    # What viewers list a trace by: the first call's last message, and the last call's answer.
    summary: dict[str, str] = field(default_factory=dict)

    def summarize(self, content: Content) -> None:
        if content.asked:
            self.summary.setdefault("input.value", content.asked)
        if content.answered:
            self.summary["output.value"] = content.answered


class Tracer:
    """Exports a span for each request. Inside it are one for its calls to a model, and those of its steps."""

    def __init__(self, destinations: Sequence[Destination]) -> None:
        # Not the global provider: libraries would add spans of their own, with what callers wrote.
        resource = Resource.create({"service.name": "tollway"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._backlog = Backlog()
        for processor in (self._backlog, *map(sender, destinations)):
            self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer("tollway")
        self._propagator = TraceContextTextMapPropagator()

    def record(self, entry: Entry, trace: Trace, now: float, config: Config) -> None:
        def clock(moment: float) -> int:
            return int(entry.at * 1e9) + int((moment - trace.started) * 1e9)

        lineage = list(_lineage(trace))
        for each in reversed(lineage):
            each.span = each.span or self._start(entry.operation, each, clock(each.started))
        request: Span = trace.span.span
        if not request.is_recording():
            return
        caller = _caller_attributes(entry, lineage)
        for model, upstream, at in trace.faults:
            request.add_event("tollway.route_fault", {"model": model, "upstream": upstream}, clock(at))
        if trace.sent is not None:
            attributes = caller | _model_call_attributes(entry, trace.sent - trace.started, config)
            attributes |= self._content(trace.content, lineage[-1].span)
            name = f"{attributes['gen_ai.operation.name']} {entry.model}"
            inside = set_span_in_context(request)
            call = self._tracer.start_span(
                name, inside, SpanKind.CLIENT, attributes, start_time=clock(trace.sent)
            )
            if entry.error_code:
                call.set_status(StatusCode.ERROR)
            call.end(clock(trace.answered or now))
        if trace.tool:
            request.update_name(f"execute_tool {trace.tool}")
            request.set_attributes(_tool_attributes(entry, trace))
            request.set_attributes(self._content(trace.tool_content, None if trace.parent else trace.span))
        request.set_attributes(caller | _request_attributes(entry) | _sized(trace.span.summary))
        if entry.outcome == "failed":
            request.set_status(StatusCode.ERROR)
        request.end(clock(now))

    def _start(self, name: str, trace: Trace, at: int) -> _RequestSpan:
        if trace.parent:
            context, kind = set_span_in_context(trace.parent.span.span), SpanKind.INTERNAL
        else:
            context, kind = self._propagator.extract(trace.headers, Context()), SpanKind.SERVER
        return _RequestSpan(self._tracer.start_span(name, context, kind, start_time=at))

    def _content(self, write: Callable[[], Content] | None, root: _RequestSpan | None) -> dict[str, Any]:
        if not write:
            return {}
        if self._backlog.is_full:
            return {"tollway.content_is_cut": True}
        content = write()
        if root:
            root.summarize(content)
        return _sized(content.attributes)

    def close(self) -> None:
        self._provider.shutdown()


def _lineage(trace: Trace | None) -> Iterator[Trace]:
    while trace:
        yield trace
        trace = trace.parent


def _sized(content: dict[str, Any]) -> dict[str, Any]:
    texts = (text for text in content.values() if isinstance(text, str))
    size = sum(len(text if text.isascii() else text.encode()) for text in texts)
    return content | {CONTENT_SIZE: size} if size else content


def _caller_attributes(entry: Entry, lineage: list[Trace]) -> dict[str, Any]:
    """On every span, since a viewer filters spans, and the root may be the caller's own."""
    team, key, owner = lineage[0].payer or (None, None, None)
    stored = next(filter(None, (each.conversation for each in lineage)), None)
    attributes = {
        "tollway.team": team,
        "tollway.key_id": entry.key_id,
        "tollway.key_name": key,
        "user.id": entry.end_user,
        "tollway.key_owner": owner,
        "session.id": session_named(lineage[-1].headers, entry.tags) or stored,
        "langfuse.trace.tags": entry.tags and entry.tags.split(","),
        "langfuse.trace.metadata.team": team,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _request_attributes(entry: Entry) -> dict[str, Any]:
    attributes = {
        "tollway.inference_id": entry.inference_id,
        "tollway.team_id": entry.team_id,
        "tollway.model": entry.model,
        "tollway.status": entry.status,
        "tollway.outcome": entry.outcome,
        "tollway.error_code": entry.error_code,
        "tollway.cost": dollars(entry.cost),
        "tollway.tier": entry.tier,
        "tollway.asked_max_tokens": entry.asked_max_tokens,
        "error.type": entry.error_code if entry.outcome == "failed" else None,
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _tool_attributes(entry: Entry, trace: Trace) -> dict[str, Any]:
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": trace.tool}
    return attributes | (_cost_attributes(entry) if trace.sent is None else {})  # or it would count twice


def _cost_attributes(entry: Entry) -> dict[str, Any]:
    """Langfuse would put its own price on a free call, if it had only the first."""
    cost = entry.cost / PICO
    return {"gen_ai.usage.cost": cost, "langfuse.observation.cost_details": json_as_text({"total": cost})}


def _model_call_attributes(entry: Entry, sent_after: float, config: Config) -> dict[str, Any]:
    model, upstream = config.models.get(entry.model or ""), config.upstreams.get(entry.upstream or "")
    task = model.task if model else "chat"  # only chat models can be fine-tuned
    usage = entry.usage or {}

    def tokens(*names: str) -> int | None:
        return total(usage, names) if usage.keys() & names else None

    first_token = entry.first_token_ms if entry.streamed else None
    attributes = {
        "gen_ai.operation.name": _OPERATIONS.get(entry.operation) or _TASKS.get(task, task),
        "gen_ai.provider.name": upstream and _PROVIDERS.get(upstream.kind, upstream.kind),
        "gen_ai.request.model": entry.model,
        "gen_ai.request.max_tokens": entry.granted_max_tokens,
        "gen_ai.request.stream": entry.streamed or None,
        "gen_ai.response.id": entry.inference_id,
        "gen_ai.response.time_to_first_chunk": first_token and max(0.0, first_token / 1000 - sent_after),
        "gen_ai.usage.input_tokens": tokens(*PROMPT_RATES),
        "gen_ai.usage.cache_read.input_tokens": tokens(*CACHED_RATES),
        "gen_ai.usage.cache_creation.input_tokens": tokens("cache_write", "cache_write_1h"),
        "gen_ai.usage.output_tokens": tokens(*OUTPUT_RATES),
        **_cost_attributes(entry),
        "gen_ai.response.finish_reasons": entry.finish_reason
        and [finish_reason(each) for each in entry.finish_reason.split(",")],
        # Or Langfuse would count cached tokens twice.
        "langfuse.observation.usage_details": json_as_text(
            {kind: count for kind, count in usage.items() if count and kind in TOKEN_RATES}
        ),
        "tollway.upstream": entry.upstream,
        "error.type": entry.error_code,
    }
    return {name: value for name, value in attributes.items() if value is not None}
