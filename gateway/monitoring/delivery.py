"""Sends spans from the SDK's own threads. The SDK bounds their number, and this bounds their size."""

import os
import weakref
from collections import deque
from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.util.re import parse_env_headers

from .destinations import Destination

MAX_POST = 3 * 2**20  # bytes; collectors commonly take 4 MiB
MAX_BACKLOG = 64 * 2**20  # bytes of content that may wait to be sent
CONTENT_SIZE = "tollway.content_bytes"
_PLAIN_SPAN = 2048  # bytes, about


def sender(destination: Destination) -> SpanProcessor:
    headers = destination.headers
    if destination.url:  # the SDK would add the collector's headers, which hold its key
        for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
            headers = dict.fromkeys(parse_env_headers(os.environ.get(name, ""), liberal=True), "") | headers
    delay = None if "OTEL_BSP_SCHEDULE_DELAY" in os.environ else 1000  # its 5 s would fill the backlog
    return BatchSpanProcessor(_Exporter(destination.url, headers=headers), schedule_delay_millis=delay)


def _content_size(span: ReadableSpan) -> int:
    size = (span.attributes or {}).get(CONTENT_SIZE)
    return size if isinstance(size, int) else 0


class _Exporter(OTLPSpanExporter):
    """Posts a large batch in pieces."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        start = size = 0
        for end, span in enumerate(spans):
            own = _PLAIN_SPAN + _content_size(span)
            if size + own > MAX_POST:
                if super().export(spans[start:end]) is SpanExportResult.FAILURE:
                    return SpanExportResult.FAILURE
                start, size = end, 0
            size += own
        return super().export(spans[start:])


class Backlog(SpanProcessor):
    """Counts the content of spans until they are freed, whether sent or dropped."""

    def __init__(self) -> None:
        self._size = 0
        self._freed = deque[int]()  # from any thread

    def on_end(self, span: ReadableSpan) -> None:
        if size := _content_size(span):
            self._size += size
            weakref.finalize(span, self._freed.append, size)

    @property
    def is_full(self) -> bool:
        while self._freed:
            self._size -= self._freed.popleft()
        return self._size >= MAX_BACKLOG
