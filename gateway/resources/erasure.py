"""Removing all that a team has stored."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ..accounts import trials
from ..deployment import Deployment
from ..errors import StoreUnavailable
from ..logs import log_failure
from ..store import batches, controls, objects
from ..store.transaction import Transaction
from ..store.vectors import index as vectors
from .batches.batches import BATCHES
from .fine_tuning.records import ACTIVE, JOBS
from .objects import Repository, Storage
from .registry import KINDS
from .vector_stores.vector_stores import DISCARDS

POLL_EVERY = 2


async def erase_team_data(
    deployment: Deployment, team_id: int, only_while: Callable[[Transaction], bool] = lambda _: True
) -> None:
    """Removes its objects, blobs, vectors and jobs, in small transactions. Its ledger and log stay.

    It can be cut off and called again, also by several workers at once. Models stay at a provider.
    """
    storage = Storage(deployment, team_id, KINDS)
    while await storage.write(lambda repo: only_while(repo.tx) and _erase_some(repo)):
        pass


def _erase_some(repo: Repository) -> bool:
    """False once nothing is left, or while a fine-tuning job has yet to cancel its training."""
    if next(repo.each(JOBS, tag=ACTIVE), None):
        return False
    stored = objects.any_of(repo.tx, repo.team_id)
    if stored is None:
        return False
    repo.stop_job(stored)
    # These two kinds have rows in other tables, which their jobs would have removed.
    if stored.kind == BATCHES.name and batches.remove_page(repo.tx, stored.id):
        return True
    if stored.kind == DISCARDS.name and vectors.remove_some(repo.tx, stored.id):
        return True
    repo.delete_some(stored)
    return True


def _is_trial(team_id: int, tx: Transaction) -> bool:
    return trials.is_trial(tx.team(team_id))


async def keep_erasing_ended_teams(deployment: Deployment) -> None:
    while True:
        try:
            with suppress(StoreUnavailable):
                for team_id in await deployment.store.read(trials.to_erase, time.time()):
                    await erase_team_data(deployment, team_id, partial(_is_trial, team_id))
                for team_id in await deployment.store.read(controls.deleted_teams_with_data):
                    await erase_team_data(deployment, team_id)
        except Exception as error:
            log_failure("removing what expired trials and deleted teams stored", error)
        await asyncio.sleep(POLL_EVERY)
