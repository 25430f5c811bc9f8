"""Stopping running requests on any worker: of a revoked key, a person who has left, or a suspended team."""

from ..caller import Caller
from ..store import controls
from ..store.database import Store
from ..store.transaction import key_from
from .standing import refusal_if_stopped

POLL_EVERY = 0.5


class StopWatcher:
    """One worker's requests that hold credit. One query covers them all, and an idle worker makes none."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.running: dict[str, tuple[int, Caller]] = {}  # by inference id: its key's id, and its caller

    async def poll(self) -> None:
        if not self.running:
            return
        running = dict(self.running)  # one that starts during the read may belong to a team resumed since
        rows = await self._store.poll(controls.stopped_among({key_id for key_id, _ in running.values()}))
        stopped = {key.id: key for key in map(key_from, rows)}
        for key_id, caller in running.values() if stopped else ():
            if key_id in stopped and (refusal := refusal_if_stopped(stopped[key_id])):
                caller.stop(refusal)
