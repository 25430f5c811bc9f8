"""All that one running worker holds."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path

from .billing.ledger import Ledger
from .catalog import Catalog
from .config import Config
from .conversation import Json
from .store.blobs import Blobs, FolderBlobs
from .store.database import Store


@dataclass(slots=True)
class Deployment:
    config: Config
    public_url: str
    document: Json  # openapi.json
    store: Store
    ledger: Ledger
    catalog: Catalog
    blobs: Blobs
    work_waits: asyncio.Event = field(default_factory=asyncio.Event)  # wakes the job runner


@asynccontextmanager
async def running(
    config: Config, database: Path, public_url: str, document: Json
) -> AsyncIterator[Deployment]:
    with closing(Store(database)) as store:
        # The ledger closes first, because its last settlements may ask an upstream to count.
        async with Catalog(config) as catalog, Ledger(store) as ledger:
            yield Deployment(
                config, public_url, document, store, ledger, catalog, FolderBlobs(database.parent / "blobs")
            )
