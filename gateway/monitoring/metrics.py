"""One worker's counts, as whole numbers in a dict.

prometheus_client's own metrics take a lock for each number, which would cost several times as much.
"""

from bisect import bisect_left
from collections import defaultdict

from ..models.catalog import Catalog
from ..rates import TOKEN_RATES
from ..store.rows import Entry
from ..trace import Trace

# A family's name, then its labels' values. In a histogram, last comes a bucket's position or SUM.
Series = tuple[str | int, ...]
SUM = "sum"
OTHER_MODEL = "(other)"

_SLOW = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_QUICK = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
BUCKETS = {"request_duration_seconds": _SLOW, "first_token_seconds": _SLOW, "overhead_seconds": _QUICK}


def overhead(trace: Trace, now: float) -> float | None:
    """All of a request's time but that from its first call to a model to the end of its last."""
    if trace.sent is None or trace.answered is None:
        return None
    return trace.sent - trace.started + now - trace.answered


class MetricsRecorder:
    """Adds each settled request to this worker's counters and histograms."""

    def __init__(self, catalog: Catalog) -> None:
        self.counts = defaultdict[Series, int](int)
        self._catalog = catalog

    def add(self, entry: Entry, trace: Trace, now: float) -> None:
        counts, model, upstream = self.counts, self._label(entry.model), entry.upstream or ""
        counts["requests", entry.operation, model, upstream, entry.outcome, entry.status] += 1
        for kind, quantity in (entry.usage or {}).items():
            if quantity and kind in TOKEN_RATES:
                counts["tokens", model, upstream, kind] += quantity
        if entry.cost:
            counts["cost_dollars", model, upstream] += entry.cost
        if entry.write_off:
            counts["write_off_dollars", model, upstream] += entry.write_off
        if entry.provider_cost:
            counts["provider_cost_dollars", model, upstream] += entry.provider_cost
            if (shortfall := entry.provider_cost - entry.cost - entry.write_off) > 0:
                counts["undercharged_dollars", model, upstream] += shortfall
        if entry.granted_max_tokens and entry.granted_max_tokens != entry.asked_max_tokens:
            counts["lowerings", model] += 1
        for failed_model, failed_upstream, _ in trace.faults:
            counts["route_faults", self._label(failed_model), failed_upstream] += 1
        if entry.streamed and entry.first_token_ms is not None:
            self._observe("first_token_seconds", model, entry.first_token_ms / 1000)
        if entry.outcome == "completed" and (own := overhead(trace, now)) is not None:
            self._observe("request_duration_seconds", model, now - trace.started)
            self._observe("overhead_seconds", model, own)

    def _label(self, model: str | None) -> str:
        """Teams name their fine-tuned models, and may have any number."""
        return "" if model is None else model if model in self._catalog.models else OTHER_MODEL

    def _observe(self, family: str, model: str, seconds: float) -> None:
        self.counts[family, model, bisect_left(BUCKETS[family], seconds)] += 1
        self.counts[family, model, SUM] += int(seconds * 1e6)
