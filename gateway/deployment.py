"""All that one running worker holds."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from .billing.ledger import Ledger
from .catalog import Catalog
from .config import Config
from .conversation import Json
from .store.database import Store


@dataclass(slots=True)
class Deployment:
    config: Config
    public_url: str
    document: Json  # openapi.json
    store: Store
    ledger: Ledger
    catalog: Catalog


@asynccontextmanager
async def running(
    config: Config, database: Path, public_url: str, document: Json
) -> AsyncIterator[Deployment]:
    with closing(Store(database)) as store:
        # The ledger closes first, because its last settlements may ask an upstream to count.
        async with Catalog(config) as catalog, Ledger(store) as ledger:
            yield Deployment(config, public_url, document, store, ledger, catalog)
