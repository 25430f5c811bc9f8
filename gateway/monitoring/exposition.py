"""Counts, in Prometheus's text format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ..billing.money import PICO
from .metrics import BUCKETS, SUM, Series

MEDIA_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_ROUTE = ("model", "upstream")
_COUNTERS = {
    "requests": ("Paid requests that have ended.", ("operation", *_ROUTE, "outcome", "status")),
    "tokens": ("Tokens used. The kinds do not overlap.", (*_ROUTE, "kind")),
    "cost_dollars": ("What teams were charged.", _ROUTE),
    "write_off_dollars": ("What was used, and could not be charged.", _ROUTE),
    "provider_cost_dollars": ("What upstreams charge, where that is known.", _ROUTE),
    "undercharged_dollars": ("What upstreams charge above a request's charge and write-off.", _ROUTE),
    "lowerings": ("Requests whose output limit was lowered, to fit the window or the credit.", ("model",)),
    "guardrail_actions": (
        "Calls that a guardrail masked, blocked, failed or skipped.",
        ("guardrail", "action"),
    ),
    "route_faults": ("Failed attempts on an upstream, even if a retry succeeded.", _ROUTE),
}
_HISTOGRAMS = {
    "request_duration_seconds": "From a completed request's start until its charge is on disk.",
    "first_token_seconds": "From a streamed request's start to the model's first output.",
    "overhead_seconds": "The part of a completed request's duration before and after its calls to a model.",
}


@dataclass
class Exposition(Collector):
    """A Prometheus collector over one snapshot of the counts."""

    counts: Mapping[Series, int]
    routes: Mapping[tuple[str, str], bool]  # whether each is up
    failures: Mapping[tuple[str, str], tuple[float, str]]  # the time and kind of each one's last
    balances: Mapping[str, int]  # by team
    reload_refused: bool

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from map(self._counter, _COUNTERS)
        yield from map(self._histogram, _HISTOGRAMS)
        gauge = GaugeMetricFamily("tollway_route_up", "0 while the route is down.", labels=_ROUTE)
        for route, up in self.routes.items():
            gauge.add_metric(route, up)
        yield gauge
        name, labels = "tollway_route_last_failure_timestamp_seconds", (*_ROUTE, "kind")
        gauge = GaugeMetricFamily(name, "When the route last failed, and how.", labels=labels)
        for route, (at, kind) in self.failures.items():
            gauge.add_metric((*route, kind), at)
        yield gauge
        gauge = GaugeMetricFamily("tollway_team_balance_dollars", "What a team has left.", labels=["team"])
        for team, balance in self.balances.items():
            gauge.add_metric([team], balance / PICO)
        yield gauge
        meaning = "1 while the config file is refused, and an earlier one is in force."
        yield GaugeMetricFamily("tollway_config_reload_refused", meaning, self.reload_refused)

    def _counter(self, name: str) -> Metric:
        meaning, labels = _COUNTERS[name]
        family = CounterMetricFamily(f"tollway_{name}", meaning, labels=labels)
        # A series that starts at 1 shows no increase, so a route's are there from the start.
        counts: dict[Series, int] = dict.fromkeys(self.routes, 0) if labels == _ROUTE else {}
        counts |= {series[1:]: count for series, count in self.counts.items() if series[0] == name}
        for values, count in counts.items():
            family.add_metric(list(map(str, values)), count / PICO if name.endswith("dollars") else count)
        return family

    def _histogram(self, name: str) -> Metric:
        family = HistogramMetricFamily(f"tollway_{name}", _HISTOGRAMS[name], labels=["model"])
        bounds = [*(str(float(bound)) for bound in BUCKETS[name]), "+Inf"]
        for model in sorted({str(series[1]) for series in self.counts if series[0] == name}):
            within = accumulate(
                self.counts.get((name, model, position), 0) for position in range(len(bounds))
            )
            family.add_metric(
                [model], list(zip(bounds, within, strict=True)), self.counts[name, model, SUM] / 1e6
            )
        return family
