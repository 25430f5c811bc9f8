"""Finding out whether the workers that share a database also share their blobs.

Each stores an empty blob, its probe, whose deletion it keeps postponing. So the database lists the probes of
the living, and those of the dead are removed like any other blob.
"""

import logging
import secrets
from contextlib import suppress
from io import BytesIO

from .. import clock
from ..errors import BlobsNotShared, StoreUnavailable
from . import objects
from .blobs import Blobs
from .database import Store
from .objects import BLOBS_SCOPE

RENEW_EVERY = 4
PROBE_LIFETIME = 20
log = logging.getLogger(__name__)


class Replicas:
    """Shows this worker's probe, and looks for the others'."""

    def __init__(self, store: Store, blobs: Blobs) -> None:
        self._store, self._blobs = store, blobs
        # A database in the data folder is shared only by workers that share the rest of that folder too.
        self._may_differ = isinstance(store.location, str)
        self._probe: str | None = None
        self._found: set[str] = set()
        self._has_warned = False

    async def check_shared(self) -> None:
        if not self._may_differ:
            return
        living = await self._store.read(objects.probes, clock.now())
        self._found &= living
        for name in living - self._found:
            try:
                (await self._blobs.open(name)).close()
                self._found.add(name)
            except FileNotFoundError:
                if name in await self._store.read(objects.probes, clock.now()):  # or it has just stopped
                    self._warn()
                    raise BlobsNotShared from None
        self._has_warned = False

    async def probe(self) -> None:
        if self._may_differ:
            with suppress(OSError):
                await self._renew()
                await self.check_shared()

    async def withdraw(self) -> None:
        if self._probe:
            with suppress(StoreUnavailable):
                await self._store.write_within(BLOBS_SCOPE, objects.expedite_blob_deletion, self._probe)

    async def _renew(self) -> None:
        now = clock.now()
        if self._probe is not None:
            is_renewed = await self._store.write_within(
                BLOBS_SCOPE, objects.postpone_probe, self._probe, now, now + PROBE_LIFETIME
            )
            if is_renewed:
                return
        # A new name, since another worker may be deleting the one that has lapsed.
        name = objects.PROBE_PREFIX + secrets.token_hex(8)
        await self._blobs.put(name, BytesIO())
        self._probe = name
        await self._store.write_within(
            BLOBS_SCOPE, objects.schedule_blob_deletion, name, clock.now() + PROBE_LIFETIME
        )

    def _warn(self) -> None:
        if not self._has_warned:
            log.error(
                "another replica keeps its files where this one cannot read them, so none is stored; "
                "give every replica the same storage.url"
            )
        self._has_warned = True
