"""OpenTelemetry spans by the GenAI conventions, written once a request is settled."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..billing.money import dollars
from ..config import Config
from ..rates import CACHED_RATES, OUTPUT_RATES, PROMPT_RATES, total
from ..store.rows import Entry
from ..trace import Trace

# The conventions' names, where they differ from ours.
_PROVIDERS = {
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
}
_TASKS = {"embedding": "embeddings"}
_OPERATIONS = {
    "createCompletion": "text_completion",
    "generateGeminiContent": "generate_content",
    "streamGeminiContent": "generate_content",
}


class Tracer:
    """Exports a span for each request, and a child span for its calls to a model."""

    def __init__(self) -> None:
        # Not the global provider: libraries would add spans of their own, with what callers wrote.
        resource = Resource.create({"service.name": "tollway"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("tollway")
        self._propagator = TraceContextTextMapPropagator()

    def record(self, entry: Entry, trace: Trace, now: float, config: Config) -> None:
        def clock(moment: float) -> int:
            return int(entry.at * 1e9) + int((moment - trace.started) * 1e9)

        parent = self._propagator.extract(trace.parent, Context())
        request = self._tracer.start_span(
            entry.operation,
            parent,
            SpanKind.SERVER,
            _request_attributes(entry),
            start_time=clock(trace.started),
        )
        if not request.is_recording():
            return
        for model, upstream, at in trace.faults:
            request.add_event("tollway.route_fault", {"model": model, "upstream": upstream}, clock(at))
        if trace.sent is not None:
            attributes = _model_call_attributes(entry, trace.sent - trace.started, config)
            name = f"{attributes['gen_ai.operation.name']} {entry.model}"
            inside = set_span_in_context(request)
            call = self._tracer.start_span(
                name, inside, SpanKind.CLIENT, attributes, start_time=clock(trace.sent)
            )
            if entry.error_code:
                call.set_status(StatusCode.ERROR)
            call.end(clock(trace.answered or now))
        if entry.outcome == "failed":
            request.set_status(StatusCode.ERROR)
        request.end(clock(now))

    def close(self) -> None:
        self._provider.shutdown()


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
        "tollway.upstream": entry.upstream,
        "error.type": entry.error_code,
    }
    return {name: value for name, value in attributes.items() if value is not None}
