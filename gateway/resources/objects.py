"""Each team's stored objects: ids, paging, expiry and the quota. Another team's id is simply not found."""

import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar

from ..conversation import Json
from ..deployment import Deployment
from ..errors import BadRequest, NotFound, StoreUnavailable
from ..store import jobs, objects
from ..store.objects import Stored
from ..store.transaction import Transaction

T = TypeVar("T")
R = TypeVar("R")
PAGE_SIZE = 20
UNCLAIMED_BLOB_LIFE = 3600
KINDS: dict[str, "Kind[Any]"] = {}
_last_moment = 0


@dataclass(frozen=True)
class Kind(Generic[T]):
    name: str  # as messages put it, such as "vector store"
    prefix: str  # of its ids
    on_delete: Callable[["Shelf", Stored[T]], None] | None = None  # removes what it keeps in other tables
    on_expiry: Callable[["Shelf", Stored[T]], None] | None = None  # changes it, where it is not to be deleted

    def __post_init__(self) -> None:
        KINDS[self.name] = self

    def new_id(self) -> str:
        """Ids sort by age, so a page's cursor still works after its object is deleted."""
        global _last_moment
        _last_moment = max(_last_moment + 1, time.time_ns() // 1000)
        return f"{self.prefix}{_last_moment:014x}{secrets.token_hex(6)}"


class Shelf:
    """One team's objects, within a transaction."""

    def __init__(self, tx: Transaction, team_id: int, quota: int) -> None:
        self.tx = tx
        self.team_id = team_id
        self.doomed_blobs = False
        self.started_jobs = False
        self._quota = quota
        self._total = f"stored_bytes:{team_id}"

    def add(self, kind: Kind[T], object_id: str, data: T, *, parent: str = "", **fields: Any) -> Stored[T]:
        """`fields` are those of Stored."""
        stored = Stored(self.team_id, kind.name, parent, object_id, data, **fields)
        self.save(stored)
        self.check_quota()
        return stored

    def save(self, stored: Stored[Any]) -> None:
        """`stored` must have been read in this transaction. The quota never stops work being recorded."""
        self.tx.add_to_total(self._total, objects.save(self.tx, stored))
        if stored.blob:
            objects.forget_doom(self.tx, stored.blob)

    def check_quota(self, more: int = 0) -> None:
        if self.tx.total(self._total) + more > self._quota:
            message = (
                f"this would pass the team's storage quota of {self._quota} bytes; delete something first"
            )
            raise BadRequest(message, code="storage_quota_exceeded")

    def find(self, kind: Kind[T], object_id: str, parent: str = "") -> Stored[T] | None:
        stored = (
            objects.find(self.tx, self.team_id, kind.name, parent, object_id)
            if object_id.isprintable()
            else None
        )
        return stored if stored and _is_live(kind, stored) else None

    def get(self, kind: Kind[T], object_id: str, parent: str = "") -> Stored[T]:
        stored = self.find(kind, object_id, parent)
        if stored is None:
            raise NotFound(f"there is no {kind.name} {object_id[:100]!r}")
        return stored

    def each(
        self,
        kind: Kind[T],
        parent: str = "",
        *,
        tag: str | None = None,
        newest_first: bool = False,
        after: str | None = None,
    ) -> Iterator[Stored[T]]:
        """Reads a hundred at a time."""
        scope = (self.team_id, kind.name, parent)
        while True:
            low, high = (None, after) if newest_first else (after, None)
            batch = objects.between(self.tx, scope, tag, low, high, newest_first, 100)
            yield from (stored for stored in batch if _is_live(kind, stored))
            if len(batch) < 100:
                return
            after = batch[-1].id

    def page(
        self,
        kind: Kind[T],
        query: Mapping[str, Any],
        parent: str = "",
        *,
        tag: str | None = None,
        where: Callable[[Stored[T]], bool] | None = None,
    ) -> Json:
        """A list as OpenAI's API pages it, by `limit`, `order`, `after` and `before`."""
        limit, newest_first = int(query.get("limit", PAGE_SIZE)), query.get("order", "desc") == "desc"
        start, end = query.get("after"), query.get("before")
        backwards = bool(end and not start)  # the page that ends just before the cursor
        if backwards:
            start, end, newest_first = end, None, not newest_first
        if not f"{start}{tag}".isprintable():
            raise BadRequest("a cursor or filter holds a control character")
        found: list[Stored[T]] = []
        for stored in self.each(kind, parent, tag=tag, newest_first=newest_first, after=start or None):
            if len(found) > limit or (end and (stored.id <= end if newest_first else stored.id >= end)):
                break
            if where is None or where(stored):
                found.append(stored)
        shown = found[:limit][:: -1 if backwards else 1]
        return {
            "object": "list",
            "data": [stored.data for stored in shown],
            "first_id": shown[0].id if shown else None,
            "last_id": shown[-1].id if shown else None,
            "has_more": len(found) > limit,
        }

    def delete(self, stored: Stored[Any]) -> None:
        """With its children, its job and its bytes."""
        for child in objects.children(self.tx, stored):
            self.delete(child)
        if on_delete := KINDS[stored.kind].on_delete:
            on_delete(self, stored)
        self.tx.add_to_total(self._total, -objects.remove(self.tx, stored))
        self.stop_job(stored)
        if stored.blob:
            objects.doom_blob(self.tx, stored.blob, 0)
            self.doomed_blobs = True

    def start_job(self, stored: Stored[Any], key_id: int, at: float | None = None) -> None:
        """Has the runner of this object's kind work on it, at the key's expense."""
        jobs.add(self.tx, stored.kind, stored.parent, stored.id, self.team_id, key_id, at or time.time())
        self.started_jobs = True

    def stop_job(self, stored: Stored[Any]) -> None:
        """From now on, none of the job's writes succeeds."""
        jobs.remove(self.tx, stored.kind, stored.parent, stored.id)


def _is_live(kind: Kind[T], stored: Stored[T]) -> bool:
    return bool(kind.on_expiry) or stored.expires_at is None or stored.expires_at > time.time()


class Storage:
    """One team's way to its shelf."""

    def __init__(self, deployment: Deployment, team_id: int) -> None:
        self.deployment = deployment
        self.team_id = team_id

    def shelf(self, tx: Transaction) -> Shelf:
        return Shelf(tx, self.team_id, self.deployment.config.storage.quota_bytes)

    async def read(self, work: Callable[[Shelf], R]) -> R:
        return await self.deployment.store.read(lambda tx: work(self.shelf(tx)))

    async def write(self, work: Callable[[Shelf], R]) -> R:
        """One transaction. The work runs on the store's thread, so it must be brief."""

        def run(tx: Transaction) -> tuple[Shelf, R]:
            shelf = self.shelf(tx)
            return shelf, work(shelf)

        shelf, result = await self.deployment.store.write_within(self.team_id, run)
        if shelf.started_jobs:
            self.deployment.work_waits.set()
        if shelf.doomed_blobs:
            with suppress(OSError, StoreUnavailable):  # the job runner tries again
                await remove_doomed_blobs(self.deployment)
        return result

    @asynccontextmanager
    async def new_blob(self, content: IO[bytes]) -> AsyncIterator[str]:
        """Gives a name for `Stored.blob`. The bytes go again unless an object is saved with it."""
        deployment, name = self.deployment, secrets.token_hex(16)
        await deployment.store.write(objects.doom_blob, name, time.time() + UNCLAIMED_BLOB_LIFE)
        try:
            try:
                await deployment.blobs.put(name, content)
            except OSError as error:
                raise StoreUnavailable("the gateway cannot store files now", retry_after=5) from error
            yield name
        except Exception:
            with suppress(OSError, StoreUnavailable):
                await deployment.store.write(objects.hasten_doom, name)
                await remove_doomed_blobs(deployment)
            raise


async def remove_doomed_blobs(deployment: Deployment) -> None:
    for name in await deployment.store.read(objects.doomed_blobs, time.time(), 1000):
        await deployment.blobs.delete(name)
        await deployment.store.write(objects.forget_doom, name)


def expire(tx: Transaction, quota: int, now: float) -> None:
    for due in objects.expired(tx, now, 100):
        shelf = Shelf(tx, due.team_id, quota)
        # Read again, since handling an earlier one may have changed it.
        if not (stored := objects.find(tx, due.team_id, due.kind, due.parent, due.id)):
            continue
        if on_expiry := KINDS[stored.kind].on_expiry:
            stored.expires_at = None
            shelf.save(stored)
            on_expiry(shelf, stored)
        else:
            shelf.delete(stored)
