"""Removing all that a team has stored."""

from collections.abc import Callable
from functools import partial

from .. import clock
from ..accounts import trials
from ..deployment import Deployment
from ..store import batches, controls, objects, trial_terms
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
    storage = Storage.of_team(deployment, team_id, KINDS)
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


def _has_expired(team_id: int, tx: Transaction) -> bool:
    return trial_terms.has_expired(tx, team_id, clock.now())


async def erase_ended_teams(deployment: Deployment) -> None:
    """Removes what expired trials and deleted teams stored, and then closes those trials."""
    store = deployment.store
    if await store.read(Transaction.expired_trials, clock.now()):
        for team_id in await store.read(trials.to_erase, clock.now()):
            await erase_team_data(deployment, team_id, partial(_has_expired, team_id))
        await store.write(trials.close_expired, clock.now())
    for team_id in await store.read(controls.deleted_teams_with_data):
        await erase_team_data(deployment, team_id)
