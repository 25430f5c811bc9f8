"""The deployment's models, and the routes by which each is reached."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Self

from .. import clock
from ..background import Background
from ..billing.money import RateCard
from ..config import Config, ModelConfig, RouteConfig, UpstreamConfig
from ..context.counter import Counter
from ..context.fitting import Window
from ..upstreams.health import Failure
from ..upstreams.route import Route
from ..upstreams.tasks import require_task
from ..upstreams.transport.failures import QUERY_FAILURES
from ..upstreams.upstream import Upstream
from .balancing import Load, ranked
from .price_list import find_listing
from .prices import Schedule, cost_schedule, list_schedule
from .probes import TICK, Prober

REDISCOVER_EVERY = 60

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Destination:
    """A model and one of its routes, with that route's token counter and window."""

    model: "Model"
    route: Route
    counter: Counter
    weight: int | None
    window_asked_at: float | None = None
    listed_window: int | None = None  # the price list's, for when no other is known
    costs: Schedule | None = None  # its provider's list price
    load: Load = field(default_factory=lambda: Load(b""))

    def __post_init__(self) -> None:
        self.route.rate_names = lambda: rates.published if (rates := self.model.rates) else ()

    @property
    def serving(self) -> bool:
        return self.weight != 0 and not self.route.health.is_down

    @property
    def list_rates(self) -> RateCard | None:
        return self.costs.current() if self.costs else None

    @property
    def service_tiers(self) -> Collection[str]:
        """Those that may be asked of this route, since their price is known."""
        rates = self.model.rates if self.model.config.price else self.list_rates
        return rates.tiers if rates else ()

    @property
    def has_tiers(self) -> bool:
        """Whether the served tier can change the charge, or the provider's cost."""
        rates, costs = self.model.rates, self.list_rates
        return bool((rates and rates.tiers) or (costs and costs.tiers))

    @property
    def window(self) -> Window:
        config = self.model.config
        sizes = filter(None, (config.context_window, self.route.discovered_window))
        return Window(
            min(sizes, default=self.listed_window),
            config.safety_margin,
            config.max_output_tokens,
            self.route.profile.shares_window,
        )

    async def checked_window(self) -> Window:
        """Like `window`, but first asks an engine that would cut a long prompt silently."""
        route, now = self.route, time.monotonic()
        if not route.profile.cuts_silently:
            return self.window
        discovery = route.upstream.provider.discovery
        if self.window_asked_at is None or now - self.window_asked_at > REDISCOVER_EVERY:
            found = await discovery.current_window(route.upstream, route.model)
            route.discovered_window = found or route.discovered_window
            self.window_asked_at = now if found else None
        window = self.window
        return window if window.size else replace(window, size=discovery.least_window)


class Model:
    """A model that callers can name: its config, its prices, its routes and its fallbacks."""

    def __init__(self, model_id: str, config: ModelConfig, listed: Schedule | None = None) -> None:
        self.id = model_id
        self.config = config
        self._own_rates = RateCard.of(config.price) if config.price else None
        self.listed = listed
        self.destinations: list[Destination] = []
        self.fallbacks: list[Model] = []

    @property
    def rates(self) -> RateCard | None:
        """As they are now: a list price may depend on the date or the time of day."""
        return self.listed.current() if self.listed else self._own_rates

    @property
    def serving(self) -> bool:
        return any(destination.serving for destination in self.destinations)

    @property
    def last_outage(self) -> Failure | None:
        outages = filter(None, (each.route.health.last_outage for each in self.destinations))
        return max(outages, key=lambda failure: failure.at, default=None)

    @property
    def least_output(self) -> int:
        """The lowest output limit that any of its routes takes."""
        return min(each.route.least_output for each in self.destinations)

    @property
    def preferred(self) -> Destination:
        """The route that listings and counts describe: the first that is serving."""
        return min(self.destinations, key=lambda destination: not destination.serving)

    @property
    def supports(self) -> Collection[str] | None:
        return self.preferred.route.supports

    def in_order(self, conversation: Callable[[], bytes | None] | None) -> list[Destination]:
        """Weighted routes first, balanced; then the others, as they are listed. No drained one."""
        if len(self.destinations) == 1 and self.destinations[0].weight != 0:
            return self.destinations
        weighted = [each for each in self.destinations if each.weight]
        if len(weighted) > 1:
            loads, weights = [each.load for each in weighted], [each.weight or 0 for each in weighted]
            places = ranked(loads, weights, conversation() if conversation else None)
            weighted = [weighted[place] for place in places]
        return weighted + [each for each in self.destinations if each.weight is None]


class Catalog:
    """The configured models. While entered, it keeps their health and discovered windows up to date."""

    def __init__(self, config: Config) -> None:
        self.created = int(clock.now())
        self.models: dict[str, Model] = {}
        self._routing = config.routing
        # Those of earlier configs too, since they may still be answering.
        self._upstreams: list[Upstream] = []
        self._use(self._build(config))

    async def reload(self, config: Config) -> None:
        models = self._build(config)
        await self._discover(models)
        self._routing = config.routing
        self._use(models)

    def _use(self, models: dict[str, Model]) -> None:
        self.models = models
        self._routes: dict[Upstream, list[Route]] = {}
        for upstream, served in _by_upstream(models).items():
            upstream.slots.resize(upstream.config.max_concurrency)
            self._routes[upstream] = [each.route for each in served]
        self.names = models | {alias: model for model in models.values() for alias in model.config.aliases}

    def _build(self, config: Config) -> dict[str, Model]:
        """A route that the config leaves as it was keeps its health, and what it has learned."""
        upstreams = {name: self._upstream(name, settings) for name, settings in config.upstreams.items()}
        models = {
            model_id: Model(model_id, model, list_schedule(model_id, config))
            for model_id, model in config.models.items()
        }
        for model in models.values():
            model.fallbacks = [models[name] for name in model.config.fallbacks]
            earlier = self.models.get(model.id)
            unchanged = (
                earlier and config.routing == self._routing and _routes_alike(earlier.config, model.config)
            )
            before = (
                zip(earlier.destinations, earlier.config.routes, strict=True) if earlier and unchanged else ()
            )
            kept = {(each.route.upstream, each.route.model, _shape(was)): each for each, was in before}
            for entry in model.config.routes:
                upstream = upstreams[entry.upstream]
                remote = entry.model or model.id
                require_task(model.id, model.config, entry, upstream.config)
                if same := kept.pop((upstream, remote, _shape(entry)), None):
                    destination = replace(same, model=model, weight=entry.weight)
                else:
                    route = Route(upstream, remote, model.id, model.config, config.routing, entry)
                    counter = Counter(route, model.config.tokenizer)
                    load = Load(f"{upstream.name} {remote}".encode())
                    destination = Destination(model, route, counter, entry.weight, load=load)
                listing = find_listing(upstream.config, destination.route.model, model.config.task)
                destination.costs = cost_schedule(listing)
                destination.listed_window = listing.window if listing and not model.config.price else None
                model.destinations.append(destination)
        return models

    def _upstream(self, name: str, settings: UpstreamConfig) -> Upstream:
        for upstream in self._upstreams:
            if (upstream.name, upstream.config) == (name, settings):
                return upstream
        upstream = Upstream(name, settings)
        # The calls that are running under its earlier settings count against its limit too.
        upstream.slots = next((each.slots for each in self._upstreams if each.name == name), upstream.slots)
        self._upstreams.append(upstream)
        return upstream

    async def __aenter__(self) -> Self:
        await self._discover(self.models)
        self._background = background = Background()
        self._prober = Prober(background)
        background.repeat(
            "asking upstreams for their models", lambda: self._discover(self.models), REDISCOVER_EVERY
        )
        background.repeat("probing upstreams", self._probe, min(TICK, self._routing.probe_interval))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._prober.stop()
        await self._background.close()
        for upstream in self._upstreams:
            await upstream.close()

    async def _probe(self) -> None:
        self._prober.start_due(self._routes, self._routing.probe_interval)

    async def _discover(self, models: dict[str, Model]) -> None:
        served = _by_upstream(models)
        await asyncio.gather(*map(self._discover_from, served, served.values()))

    @staticmethod
    async def _discover_from(upstream: Upstream, served: list[Destination]) -> None:
        """An engine may be restarted with another window. A hosted one is asked only if none is known."""
        known = (each.model.config.context_window or each.route.discovered_window for each in served)
        if not upstream.provider.self_hosted and all(known):
            return
        discovery = upstream.provider.discovery
        try:
            listed = await discovery.list_models(upstream)
        except QUERY_FAILURES as error:
            log.info("upstream %s did not list its models: %s", upstream.name, type(error).__name__)
            return
        for each in served:
            if facts := discovery.facts_for(each.route.model, listed):
                each.route.discovered_window = facts.window or each.route.discovered_window
                each.route.discovered_supports = facts.supports


def _by_upstream(models: dict[str, Model]) -> dict[Upstream, list[Destination]]:
    served: dict[Upstream, list[Destination]] = {}
    for model in models.values():
        for destination in model.destinations:
            served.setdefault(destination.route.upstream, []).append(destination)
    return served


def _shape(entry: RouteConfig) -> str:
    return repr((entry.family, entry.defaults, entry.stream_timeout))


def _routes_alike(one: ModelConfig, other: ModelConfig) -> bool:
    shaping = {
        "task",
        "prompt_caching",
        "tokenizer",
        "supports",
        "extra_fields",
        "defaults",
        "max_output_tokens",
    }
    return one.model_dump(include=shaping) == other.model_dump(include=shaping)
