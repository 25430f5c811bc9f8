"""All that a worker repeats in the background, beside the ledger's, the catalog's and the jobs' own loops."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from ..gateway.alerts.service import alerting
from ..gateway.background import Background
from ..gateway.billing import usage
from ..gateway.billing.retention import prune_log
from ..gateway.deployment import Deployment
from ..gateway.resources import erasure
from ..gateway.store import replicas
from . import reloading
from .reloading import ConfigFile, Reloader

PRUNE_EVERY = 600
REMOVE_PARTIAL_EVERY = 120


@asynccontextmanager
async def upkeep(deployment: Deployment, file: ConfigFile | None) -> AsyncIterator[None]:
    async def prune() -> None:
        if days := deployment.config.log.retention_days:
            await prune_log(deployment.store, days)

    async def remove_partial_blobs() -> None:
        with suppress(OSError):
            await deployment.blobs.remove_partial()

    async with alerting(deployment), Background() as background:
        repeat = partial(background.repeat, at_once=True)
        repeat("pruning the log", prune, PRUNE_EVERY)
        repeat("removing unfinished files", remove_partial_blobs, REMOVE_PARTIAL_EVERY)
        repeat("looking for other replicas' files", deployment.replicas.probe, replicas.RENEW_EVERY)
        repeat("erasing ended teams", partial(erasure.erase_ended_teams, deployment), erasure.POLL_EVERY)
        repeat("summing usage", partial(usage.sum_all, deployment.store), usage.SUM_EVERY)
        if file:
            background.repeat(
                f"reloading {file.path}", Reloader(file, deployment).check, reloading.POLL_INTERVAL
            )
        yield
    await deployment.replicas.withdraw()
