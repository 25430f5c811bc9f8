"""A team's fine-tuned models, as they are stored and served."""

from typing import Literal, TypedDict

from ..config import Config
from ..context.counter import Counter
from ..errors import BadRequest
from ..store import objects
from ..store.blobs import Blobs
from ..store.database import Store
from ..store.objects import Stored
from ..upstreams.route import Route
from ..upstreams.upstream import Upstream
from .adapters import AdapterUpstream, Engines
from .catalog import Catalog, Destination, Model
from .price_list import find_listing
from .prices import cost_schedule

KIND = "fine-tuned model"
PREFIX = "ft:"
READY = "ready"  # the tag of a model once it is paid for
CACHE_SIZE = 256  # models whose health and calibration a worker keeps


class Origin(TypedDict):
    """What a job trains, and so what its models are based on."""

    base: str
    backend: Literal["provider", "local"]
    place: str  # the provider's upstream, or the source of the local weights


class Tuned(TypedDict):
    origin: Origin
    created: int
    remote: str | None  # the provider's id for it; a local model has its adapter as a blob


class TunedModel(Model):
    """It has its base's price, window and abilities, and one route. No other model can stand in for it."""

    def __init__(self, model_id: str, created: int, base: Model, route: Route) -> None:
        own: dict[str, object] = {"name": None, "aliases": [], "fallbacks": [], "fine_tuning": None}
        super().__init__(model_id, base.config.model_copy(update=own), base.listed)
        self.created = created
        self.base = base
        costs = cost_schedule(find_listing(route.upstream.config, route.model, "chat"))
        self.destinations = [
            Destination(self, route, Counter(route, self.config.tokenizer), None, costs=costs)
        ]


class TunedModels:
    """Makes servable models of stored fine-tunes, and keeps those that were used last."""

    def __init__(self, config: Config, catalog: Catalog, store: Store, blobs: Blobs) -> None:
        self.config = config
        self._catalog, self._store, self._blobs = catalog, store, blobs
        self._cache: dict[str, TunedModel] = {}  # the last used comes last
        self._engines = Engines()

    async def find(self, team_id: int, name: str) -> TunedModel | None:
        if not (name.startswith(PREFIX) and name.isprintable()):
            return None
        stored = await self._store.read(objects.find, team_id, KIND, "", name)
        if stored is None or stored.tag != READY:
            return None
        if model := self._model_of(stored):
            return model
        message = f"the base model of {name!r} is no longer served as it was trained"
        raise BadRequest(message, code="model_not_found", param="model")

    async def of_team(self, team_id: int) -> list[TunedModel]:
        found = await self._store.read(
            lambda tx: list(objects.in_order(tx, team_id, KIND, "", READY, False, None))
        )
        return [model for stored in found if (model := self._model_of(stored))]

    def base_of(self, origin: Origin) -> Destination | None:
        """The route that was trained, unless the config has lost it since."""
        model = self._catalog.names.get(origin["base"])
        routes = model.destinations if model else []
        return next((each for each in routes if _place(each.route.upstream) == origin["place"]), None)

    def _model_of(self, stored: Stored[Tuned]) -> TunedModel | None:
        if not (base := self.base_of(stored.data["origin"])):
            return None
        model = self._cache.pop(stored.id, None)
        if model is None or model.base is not base.model:  # the config has been reloaded
            model = TunedModel(stored.id, stored.data["created"], base.model, self._route_to(stored, base))
        self._cache[stored.id] = model
        if len(self._cache) > CACHE_SIZE:
            del self._cache[next(iter(self._cache))]
        route = model.destinations[0].route
        route.discovered_window = base.route.discovered_window
        route.discovered_supports = base.route.discovered_supports
        return model

    def _route_to(self, stored: Stored[Tuned], base: Destination) -> Route:
        upstream = base.route.upstream
        if stored.blob:
            most = self.config.fine_tuning.max_loaded
            upstream = AdapterUpstream(upstream, self._engines, most, self._blobs, stored.blob)
        remote = stored.data["remote"] or stored.id
        return Route(
            upstream,
            remote,
            stored.id,
            base.model.config,
            self.config.routing,
            base.model.config.routes[0],
        )


def origin_of(model: Model) -> Origin:
    upstream = model.destinations[0].route.upstream
    assert model.config.fine_tuning
    return {"base": model.id, "backend": model.config.fine_tuning, "place": _place(upstream)}


def _place(upstream: Upstream) -> str:
    return upstream.config.source or upstream.name
