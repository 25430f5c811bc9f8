"""Storing a blob so that it cannot be left behind, and deleting one so that no backup misses it."""

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO

from .. import clock
from ..deployment import Deployment
from ..errors import Refusal, StoreUnavailable
from ..store import objects

UNCLAIMED_BLOB_TTL = 3600


@asynccontextmanager
async def new_blob(deployment: Deployment, team_id: int, content: IO[bytes]) -> AsyncIterator[str]:
    """The block saves an object with the name, in its one write."""
    name, expires_at = secrets.token_hex(16), clock.now() + UNCLAIMED_BLOB_TTL
    is_scheduled = False
    try:
        try:
            await deployment.replicas.check_shared()
            await deployment.store.write_within(team_id, objects.schedule_blob_deletion, name, expires_at)
            is_scheduled = True
            await deployment.blobs.put(name, content)
        except OSError as error:
            raise StoreUnavailable("the gateway cannot store files now", retry_after=5) from error
        yield name
    except Exception as error:
        if not is_scheduled:
            raise
        with suppress(OSError, StoreUnavailable):
            if isinstance(error, Refusal) and not getattr(error, "perhaps_written", False):
                await deployment.blobs.delete(name)  # without the database, which may need the room
            await deployment.store.write_within(objects.BLOBS_SCOPE, objects.expedite_blob_deletion, name)
            await remove_due_blobs(deployment)
        raise


async def remove_blobs(deployment: Deployment, names: Sequence[str]) -> None:
    """For blobs whose objects' deletion is committed. They stay scheduled while a backup runs.

    A backup announces itself before it takes its snapshot, so one that has these objects is seen here.
    """
    if await deployment.store.read(objects.is_backup_running, clock.now()):
        return
    for name in names:
        await deployment.blobs.delete(name)
    await deployment.store.write_within(objects.BLOBS_SCOPE, objects.cancel_blob_deletion, *names)


async def remove_due_blobs(deployment: Deployment) -> None:
    if due := await deployment.store.poll(objects.blobs_to_delete(clock.now())):
        await remove_blobs(deployment, [row.name for row in due])
