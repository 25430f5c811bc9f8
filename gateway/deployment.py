"""All that one running worker holds."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .billing.ledger import Ledger
from .billing.till import Till
from .config import Config
from .conversation import Json
from .errors import StoreUnavailable
from .guardrails.detector import Judge
from .guardrails.rules import Guardrails, rules_of, warn_of_unknown_teams
from .identity.settings import Auth
from .limits.limiter import Limiter
from .models.catalog import Catalog
from .models.lookup import ModelLookup
from .models.tuned import TunedModels
from .monitoring.destinations import destinations
from .monitoring.monitor import Monitor
from .private_files import load_metrics_key
from .sandbox.sandboxes import Sandboxes, checked_recipe
from .shop.settings import Shop
from .store.blobs import Blobs, blobs_for
from .store.changes import Changes
from .store.database import Store
from .store.replicas import Replicas
from .store.rows import Entry
from .store.shared_secrets import shared_secret
from .trace import Trace


@dataclass(frozen=True, slots=True)
class Site:
    """What cannot change while a worker runs."""

    data: Path
    database: Path | str
    url: str  # where it listens
    metrics_folder: Path | None = None  # where its workers write their metrics, if it has several
    config_file: Path | None = None

    @property
    def private_paths(self) -> list[Path]:
        return [path for path in (self.data, self.database, self.config_file) if isinstance(path, Path)]


@dataclass(slots=True)
class Deployment:
    """The config, and the services that every request and job shares."""

    config: Config
    site: Site
    document: Json  # openapi.json
    store: Store
    ledger: Ledger
    catalog: Catalog
    models: ModelLookup
    blobs: Blobs
    monitor: Monitor
    replicas: Replicas
    metrics_key: str | None
    limiter: Limiter
    auth: Auth
    shop: Shop
    sandboxes: Sandboxes
    guardrails: Guardrails
    secret: bytes  # signs what callers are given to send back
    changes: Changes = field(default_factory=Changes)

    def __post_init__(self) -> None:
        self.ledger.till = Till.of(self.config, self.public_url)

    @property
    def public_url(self) -> str:
        return self.config.server.public_url or self.site.url

    async def reload(self, config: Config) -> None:
        """Requests that are running keep the models, routes and prices that they started with."""
        auth = self.auth if config.auth == self.config.auth else Auth(config.auth)
        recipe = await checked_recipe(config, self.site.private_paths)
        shop, rules = Shop(config), rules_of(config)
        targets = destinations(config.export)
        await self.catalog.reload(config)
        self.sandboxes.use(recipe)
        self.auth, self.shop = auth, shop
        self.guardrails.adopt(rules)
        self.config = self.models.tuned.config = config
        self.monitor.reload(config, targets)
        self.ledger.till = Till.of(config, self.public_url)
        self.ledger.credit_wait = config.server.credit_wait_seconds
        self.limiter.memory.resize(config.server.body_memory_mb * 2**20)
        with suppress(StoreUnavailable):
            await self.store.read(warn_of_unknown_teams, config)


@asynccontextmanager
async def running(config: Config, site: Site, document: Json, judge: Judge) -> AsyncIterator[Deployment]:
    def report(entry: Entry, trace: Trace) -> None:
        monitor.record(entry, trace)
        guardrails.note_settled(entry)

    with closing(Store(site.database, is_served=True)) as store:
        # The ledger closes first, because its last settlements may ask an upstream to count.
        async with (
            Sandboxes(await checked_recipe(config, site.private_paths)) as sandboxes,
            Catalog(config) as catalog,
            Monitor(config, catalog, site.metrics_folder) as monitor,
            Guardrails(config, judge, monitor.count_guardrail) as guardrails,
            Ledger(store, report, config.server.credit_wait_seconds) as ledger,
        ):
            await store.read(warn_of_unknown_teams, config)
            blobs = blobs_for(config.storage, site.data)
            models = ModelLookup(catalog, TunedModels(config, catalog, store, blobs))
            replicas, metrics_key = Replicas(store, blobs), load_metrics_key(site.data)
            limiter = Limiter(config.server.body_memory_mb * 2**20)
            yield Deployment(
                config,
                site,
                document,
                store,
                ledger,
                catalog,
                models,
                blobs,
                monitor,
                replicas,
                metrics_key,
                limiter,
                Auth(config.auth),
                Shop(config),
                sandboxes,
                guardrails,
                await store.write(shared_secret, "signing"),
            )
