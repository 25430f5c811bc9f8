"""Passes each settled request to the metrics, the tracer and the log."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from .. import logs
from ..accounts.accounts import OPERATORS
from ..background import Background
from ..billing.labels import MAX_VALUE_LENGTH
from ..billing.money import dollars
from ..config import Config
from ..conversation import Choice, Message, Request, Text, ToolCall
from ..errors import StoreUnavailable, Unavailable
from ..limits.limiter import Share
from ..models.catalog import Catalog
from ..store import balances
from ..store.database import Store
from ..store.rows import Entry
from ..trace import Trace
from ..upstreams.health import Health
from .content import Transcript, tool_use
from .destinations import Destination, destinations
from .metrics import MetricsRecorder, overhead
from .shared_metrics import SharedMetrics, Snapshot

if TYPE_CHECKING:
    from .tracing import Tracer

PUBLISH_EVERY = 1
BALANCES_TIMEOUT = 2
log = logging.getLogger(__name__)


class Monitor:
    """One worker's metrics, traces and request log lines. The ledger calls `record`."""

    def __init__(self, config: Config, catalog: Catalog, metrics_folder: Path | None) -> None:
        self.config = config
        self.reload_refused = False
        self._catalog = catalog
        self._metrics = MetricsRecorder(catalog)
        self._shared = metrics_folder and SharedMetrics(metrics_folder)
        self._destinations = destinations(config.export)
        self._tracer = _tracer(self._destinations)
        self._postponed: dict[Trace, list[tuple[Entry, float]]] = {}
        self._warn_if_unsent()

    def reload(self, config: Config, targets: list[Destination]) -> None:
        self.config = config
        if targets != self._destinations:
            if self._tracer:
                self._background.start("closing a tracer", asyncio.to_thread(self._tracer.close))
            self._destinations, self._tracer = targets, _tracer(targets)
        self._warn_if_unsent()

    def _warn_if_unsent(self) -> None:
        if self.config.export.content and not self._tracer:
            log.warning("export.content: no traces are sent; add [export.langfuse], or name a collector")

    def exports(self, team: str) -> bool:
        """Whether its prompts and answers go into its traces."""
        named = self.config.export.content
        return self._tracer is not None and (team in named or "*" in named)

    def note_generation(self, trace: Trace, request: Request, choices: Sequence[Choice]) -> None:
        """A call to a chat model begins. Both must be as masked; `choices` are read once it is settled."""
        if not self._tracer:
            return
        stored = request.source.get("conversation")
        if isinstance(stored := stored.get("id") if isinstance(stored, dict) else stored, str):
            (trace.parent or trace).conversation = stored[:MAX_VALUE_LENGTH]
        if trace.payer and self.exports(trace.payer.team):
            trace.content = Transcript(request, choices, self.config.export.max_content_bytes)

    def note_texts(self, trace: Trace, texts: Iterable[str]) -> None:
        """A call to another kind of model begins, with these, as masked."""
        is_tools = trace.tool or (trace.parent and trace.parent.tool)  # which was given the real values
        if trace.payer and self.exports(trace.payer.team) and not is_tools:
            request = Request("", [Message("user", [Text(text) for text in texts if text])])
            trace.content = Transcript(request, (), self.config.export.max_content_bytes)

    def note_tool(self, trace: Trace, call: ToolCall, texts: list[str]) -> None:
        """A tool's call and its result, as masked, of a team that is exported."""
        trace.tool_content = partial(tool_use, call, texts, self.config.export.max_content_bytes)

    @contextmanager
    def postponing_span(self, trace: Trace) -> Iterator[None]:
        """If the trace's ticket is settled within the block, its span is written at the block's end."""
        self._postponed[trace] = []
        try:
            yield
        finally:
            for entry, now in self._postponed.pop(trace):
                self._write_span(entry, trace, now)

    def _write_span(self, entry: Entry, trace: Trace, now: float) -> None:
        if trace in self._postponed:
            self._postponed[trace].append((entry, now))
        elif self._tracer:
            try:
                self._tracer.record(entry, trace, now, self.config)
            except Exception:  # the ledger is waiting, and has more to do
                log.exception("a span could not be written", extra=logs.about(entry.inference_id))
            trace.content = trace.tool_content = None

    def record(self, entry: Entry, trace: Trace) -> None:
        now = time.monotonic()
        self._metrics.add(entry, trace, now)
        self._write_span(entry, trace, now)
        if self.config.log.requests:
            logs.requests.info("request", extra={"fields": _log_fields(entry, trace, now)})

    def count_guardrail(self, name: str, action: str) -> None:
        self._metrics.counts["guardrail_actions", name, action] += 1

    async def scrape(self, store: Store, share: Share) -> tuple[str, bytes]:
        """The media type and the text of all workers' metrics."""
        by_team = await _balances(store, share)
        snapshot, routes = self._snapshot(), [route for route, _ in self._routes()]

        def gather() -> tuple[str, bytes]:
            from .exposition import MEDIA_TYPE, Exposition

            total = snapshot
            if self._shared:
                self._shared.publish(snapshot)
                total = self._shared.total()
            up = {route: route not in total.down for route in routes}
            return MEDIA_TYPE, Exposition(
                total.counts, up, total.failures, by_team, self.reload_refused
            ).text()

        try:
            return await asyncio.to_thread(gather)
        except OSError as error:
            raise Unavailable(f"the workers cannot share their counts: {error.strerror}") from None

    def _routes(self) -> list[tuple[tuple[str, str], Health]]:
        return [
            ((model.id, destination.route.upstream.name), destination.route.health)
            for model in self._catalog.models.values()
            for destination in model.destinations
        ]

    def _snapshot(self) -> Snapshot:
        routes = self._routes()
        return Snapshot(
            dict(self._metrics.counts),
            {route for route, health in routes if health.is_down},
            {route: (last.at, last.kind) for route, health in routes if (last := health.last_failure)},
        )

    async def _publish(self, shared: SharedMetrics) -> None:
        with suppress(OSError):  # the next scrape gets the same error, and reports it
            await asyncio.to_thread(shared.publish, self._snapshot())

    async def __aenter__(self) -> Self:
        self._background = Background()
        if self._shared:
            self._background.repeat("sharing metrics", partial(self._publish, self._shared), PUBLISH_EVERY)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._background.close()
        if self._shared:
            await self._publish(self._shared)
        if self._tracer:
            await asyncio.to_thread(self._tracer.close)


async def _balances(store: Store, share: Share) -> dict[str, int]:
    """None while the store is down or slow, which is when the other metrics matter most."""
    with suppress(StoreUnavailable, TimeoutError):
        async with asyncio.timeout(BALANCES_TIMEOUT):
            teams = await store.scan(share, balances.customers)
            return {team.name: team.balance for team in teams if team.name != OPERATORS}
    return {}


def _log_fields(entry: Entry, trace: Trace, now: float) -> dict[str, object]:
    own = overhead(trace, now)
    fields = {
        "inference_id": entry.inference_id,
        "operation": entry.operation,
        "team_id": entry.team_id,
        "key_id": entry.key_id,
        "model": entry.model,
        "upstream": entry.upstream,
        "streamed": entry.streamed,
        "status": entry.status,
        "outcome": entry.outcome,
        "error_code": entry.error_code,
        "error_param": entry.error_param,
        "lowered_by": entry.lowered_by,
        "guardrails": entry.guardrails,
        "usage": entry.usage,
        "cost": dollars(entry.cost),
        "asked_max_tokens": entry.asked_max_tokens,
        "granted_max_tokens": entry.granted_max_tokens,
        "first_token_ms": entry.first_token_ms,
        "duration_ms": entry.duration_ms,
        "overhead_ms": own and round(own * 1000, 2),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _tracer(targets: list[Destination]) -> "Tracer | None":
    if not targets:
        return None
    from .tracing import Tracer

    return Tracer(targets)
