"""Each team's stored objects: ids, paging, expiry and the quota. Another team's id is simply not found."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from operator import methodcaller
from typing import IO, Any, Generic, TypeVar

from ...generated.models import Page
from .. import clock
from ..accounts import trials
from ..billing.ticket import Ticket
from ..caller import Caller
from ..deployment import Deployment
from ..errors import BadRequest, NotFound, StoreUnavailable
from ..limits.limiter import SMALL, Share
from ..scope import LARGE, Scope
from ..store import jobs, objects
from ..store.backend import Backend
from ..store.objects import Private, Stored
from ..store.rows import NO_LABELS, Labels
from ..store.transaction import Transaction
from .blob_lifecycle import new_blob, remove_blobs

T = TypeVar("T")
R = TypeVar("R")
PAGE_SIZE = 20
PAGE_BYTES = 16 * 2**20  # a page ends early, with the object that passes this
SLICE = 25  # objects that one of a series of transactions adds or deletes, so that other writes hardly wait
LARGE_GROWTH = 64 * 1024
MAX_LOADED = 64 * 2**20  # bytes that one request may read from the store; as much as it could send
JOBS_CHANGED = "jobs"
_last_timestamp = 0


@dataclass(frozen=True)
class Kind(Generic[T, Private]):
    """A type of stored object. Each is listed in registry.py."""

    name: str  # such as "vector store"; messages show it, and rows store it, so it never changes
    prefix: str  # of its ids
    on_delete: Callable[["Repository", Stored[T, Private]], None] | None = None  # clears its other tables
    on_expiry: Callable[["Repository", Stored[T, Private]], None] | None = None  # in place of deleting it
    delete_first: str | None = None  # the kind of child that depends on the other children

    def new_id(self, after: str | None = None) -> str:
        """Ids sort by age, so a page's cursor still works after its object is deleted.

        It sorts behind the id `after`, even if the clock that made that one was ahead.
        """
        global _last_timestamp
        _last_timestamp = max(_last_timestamp + 1, int(clock.now() * 1e6))
        earlier = int(after.rpartition("_")[2].removeprefix(self.prefix)[:14], 16) if after else 0
        return f"{self.prefix}{max(_last_timestamp, earlier + 1):014x}{secrets.token_hex(6)}"


Kinds = Mapping[str, Kind[Any, Any]]  # by name


class ObjectPage(Page, Generic[T]):
    """Fits each of the document's lists, such as `BatchList`, by its item's type."""

    data: list[T]


class Repository:
    """One team's objects, within a transaction."""

    def __init__(
        self, tx: Transaction, team_id: int, quota: int, kinds: Kinds, backend: Backend, labels: Labels
    ) -> None:
        self.tx = tx
        self.team_id = team_id
        self.blobs_to_delete: list[str] = []
        self.changed: set[str] = set()  # subjects, for those who wait
        self.touched: set[str] = set()  # objects that other workers are told of, if they have jobs
        self.stopped: set[str] = set()  # objects whose jobs are gone
        self._labels = labels  # of the jobs that it starts
        self._quota = quota
        self._backend = backend
        self._kinds = kinds
        self._total = f"stored_bytes:{team_id}"

    def new_id(self, kind: Kind[Any, Any], parent: str = "") -> str:
        """The store decides the order, since replicas' clocks differ."""
        return kind.new_id(objects.last_id(self.tx, self.team_id, kind.name, parent))

    def add(
        self,
        kind: Kind[T, Private],
        object_id: str,
        data: T,
        *,
        parent: str = "",
        private: Private | None = None,
        **fields: Any,
    ) -> Stored[T, Private]:
        """`fields` are those of Stored."""
        stored: Stored[T, Any] = Stored(
            self.team_id, kind.name, parent, object_id, data, private or {}, **fields
        )
        self.save(stored)
        self.check_quota()
        return stored

    def save(self, stored: Stored[Any, Any]) -> None:
        """`stored` must have been read in this transaction. The quota never stops work being recorded."""
        self.changed |= {stored.id, children_of(stored.parent)}
        self.touched.add(stored.id)
        if growth := objects.save(self.tx, stored, self._check_growth):
            self.tx.add_to_total(self._total, growth)
        if stored.blob:
            objects.cancel_blob_deletion(self.tx, stored.blob)

    def check_quota(self, more: int = 0, *, in_blob: bool = False) -> None:
        """Also that the ledger's disk has room."""
        quota = trials.storage_quota(self.tx, self.team_id, self._quota)
        if self.tx.total(self._total) + more > quota:
            message = f"this would pass the team's storage quota of {quota} bytes; delete something first"
            raise BadRequest(message, code="storage_quota_exceeded")
        self.check_room(0 if in_blob else more)

    def check_room(self, size: int) -> None:
        """Raises DiskFull unless the ledger's disk can take so many more bytes of rows."""
        self._backend.check_room(self.tx.connection, size)

    def _check_growth(self, size: int) -> None:
        """Before the row is written, since one can fill a disk. Paid results may use half of the reserve."""
        if size > LARGE_GROWTH:
            self._backend.check_room(self.tx.connection, size, reserve_share=0.5)

    def find(self, kind: Kind[T, Private], object_id: str, parent: str = "") -> Stored[T, Private] | None:
        stored = (
            objects.find(self.tx, self.team_id, kind.name, parent, object_id)
            if object_id.isprintable()
            else None
        )
        return stored if stored and _is_live(kind, stored) else None

    def get(self, kind: Kind[T, Private], object_id: str, parent: str = "") -> Stored[T, Private]:
        stored = self.find(kind, object_id, parent)
        if stored is None:
            raise NotFound(f"there is no {kind.name} {object_id[:100]!r}")
        return stored

    def find_all(self, kind: Kind[T, Private], ids: Sequence[str]) -> dict[str, Stored[T, Private]]:
        """Of small objects that stand alone."""
        found = objects.find_all(self.tx, self.team_id, kind.name, ids)
        return {stored.id: stored for stored in found if _is_live(kind, stored)}

    def each(
        self,
        kind: Kind[T, Private],
        parent: str = "",
        *,
        tag: str | None = None,
        newest_first: bool = False,
        after: str | None = None,
    ) -> Iterator[Stored[T, Private]]:
        found = objects.in_order(self.tx, self.team_id, kind.name, parent, tag, newest_first, after)
        return (stored for stored in found if _is_live(kind, stored))

    def page(
        self,
        kind: Kind[T, Private],
        query: Mapping[str, Any],
        parent: str = "",
        *,
        tag: str | None = None,
        where: Callable[[Stored[T, Private]], bool] | None = None,
    ) -> ObjectPage[T]:
        """A list as OpenAI's API pages it, by `limit`, `order`, `after` and `before`."""
        limit, newest_first = int(query.get("limit", PAGE_SIZE)), query.get("order", "desc") == "desc"
        start, end = query.get("after"), query.get("before")
        backwards = bool(end and not start)  # the page that ends just before the cursor
        if backwards:
            start, end, newest_first = end, None, not newest_first
        if not f"{start}{tag}".isprintable():
            raise BadRequest("a cursor or filter holds a control character")
        found: list[Stored[T, Private]] = []
        room = PAGE_BYTES
        for stored in self.each(kind, parent, tag=tag, newest_first=newest_first, after=start or None):
            if len(found) > limit or (end and (stored.id <= end if newest_first else stored.id >= end)):
                break
            if where is None or where(stored):
                found.append(stored)
                if (room := room - stored.size + stored.blob_size) < 0:
                    limit = min(limit, len(found))
        shown = found[:limit][:: -1 if backwards else 1]
        return {
            "object": "list",
            "data": [stored.data for stored in shown],
            "first_id": shown[0].id if shown else None,
            "last_id": shown[-1].id if shown else None,
            "has_more": len(found) > limit,
        }

    def delete(self, stored: Stored[Any, Any]) -> None:
        """With its children, its job and its bytes."""
        while not self.delete_some_children(stored):
            pass
        if on_delete := self._kinds[stored.kind].on_delete:
            on_delete(self, stored)
        self.tx.add_to_total(self._total, -objects.remove(self.tx, stored))
        self.stop_job(stored)
        self.changed |= {stored.id, children_of(stored.parent)}
        if stored.blob:
            objects.schedule_blob_deletion(self.tx, stored.blob, 0)
            self.blobs_to_delete.append(stored.blob)

    def delete_some_children(self, stored: Stored[Any, Any]) -> bool:
        """Deletes a slice of its children. True once none is left."""
        room, first = SLICE, self._kinds[stored.kind].delete_first
        for kind in (first, None) if first else (None,):
            for child in objects.children(self.tx, stored, kind, room):
                self.delete(child)
                room -= 1
        return room > 0

    def delete_some(self, stored: Stored[Any, Any]) -> bool:
        """A slice of `delete`. True once the object is gone."""
        if is_empty := self.delete_some_children(stored):
            self.delete(stored)
        return is_empty

    def expire(self, kind_name: str, parent: str, object_id: str) -> None:
        stored = objects.find(self.tx, self.team_id, kind_name, parent, object_id)
        if stored is None or stored.expires_at is None or stored.expires_at > clock.now():
            return  # another worker was quicker, or the object has been used since
        if on_expiry := self._kinds[kind_name].on_expiry:
            stored.expires_at = None
            self.save(stored)
            on_expiry(self, stored)
        else:
            self.delete_some(stored)

    def start_job(self, stored: Stored[Any, Any], key_id: int, at: float | None = None) -> None:
        """Has the runner of this object's kind work on it, at the key's expense."""
        due_at = at or clock.now()
        jobs.add(self.tx, stored.kind, stored.parent, stored.id, self.team_id, key_id, due_at, self._labels)
        self.changed.add(JOBS_CHANGED)

    def stop_job(self, stored: Stored[Any, Any]) -> None:
        """From now on, none of the job's writes succeeds."""
        if jobs.remove(self.tx, stored.kind, stored.parent, stored.id):
            self.stopped.add(stored.id)


def children_of(object_id: str) -> str:
    """The subject that changes when a child of the object does."""
    return f"{object_id}/"


def _is_live(kind: Kind[T, Private], stored: Stored[T, Private]) -> bool:
    return bool(kind.on_expiry) or stored.expires_at is None or stored.expires_at > clock.now()


class _OutOfRoom(Exception):
    pass


class Storage:
    """Opens transactions on one team's objects, and stores their blobs."""

    def __init__(self, scope: Scope, kinds: Kinds, labels: Labels = NO_LABELS) -> None:
        self.scope, self.deployment, self.team_id = scope, scope.deployment, scope.share.team_id
        self.labels = labels
        self._kinds = kinds

    @staticmethod
    def of_team(deployment: Deployment, team_id: int, kinds: Kinds) -> "Storage":
        """For upkeep, which no request has asked for."""
        return Storage(Scope(deployment, Share(deployment.limiter, team_id, is_free=True), Caller()), kinds)

    def repo(self, tx: Transaction) -> Repository:
        return Repository(
            tx,
            self.team_id,
            self.deployment.config.storage.quota_bytes,
            self._kinds,
            self.deployment.store.backend,
            self.labels,
        )

    async def read(self, work: Callable[[Repository], R]) -> R:
        return await self.deployment.store.read(lambda tx: work(self.repo(tx)))

    async def scan(self, work: Callable[[Repository], R]) -> R:
        """For a read that takes time."""
        return await self.scope.scan(lambda tx: work(self.repo(tx)))

    async def load(self, work: Callable[[Repository], R]) -> R:
        """A scan whose objects stay in memory, which is reserved for them before they are read.

        Their size is not known beforehand, so a read that outgrows its room starts again with more.
        Few reads run at once, so one that is not large may reserve afterwards, if it need not wait.
        """
        share, room, size = self.scope.share, LARGE, 0
        earlier = share.reserved

        def count(more: int) -> None:
            nonlocal size
            if (size := size + more) > MAX_LOADED:
                message = f"the stored history is larger than {MAX_LOADED} bytes; start a new conversation"
                raise BadRequest(message, code="history_too_large")
            if size > room:
                raise _OutOfRoom

        def counted(repo: Repository) -> R:
            repo.tx.before_loading = count
            return work(repo)

        while True:
            try:
                found = await self.scan(counted)
                if size <= SMALL or share.reserved > earlier or share.try_reserve(size):
                    return found
                del found
                room, size = LARGE, 0
            except _OutOfRoom:
                room, size = min(max(size + size // 8, 4 * room), MAX_LOADED), 0
            finally:
                share.release(but=earlier + (size if size > SMALL else 0))
            await self.scope.reserve(room)

    async def write(self, work: Callable[[Repository], R]) -> R:
        """One transaction. The work runs on the store's thread, so it must be brief."""
        opened: list[Repository] = []
        result = await self.deployment.store.write_within(self.team_id, self._recorder(work, opened))
        await self._follow_up(opened)
        return result

    async def commit(self, ticket: Ticket, work: Callable[[Repository], object]) -> None:
        """Makes a deferred ticket's charge and records its result in one transaction: both, or neither."""
        opened: list[Repository] = []
        await ticket.commit(self._recorder(work, opened))
        await self._follow_up(opened)

    def _recorder(
        self, work: Callable[[Repository], R], opened: list[Repository]
    ) -> Callable[[Transaction], R]:
        def record(tx: Transaction) -> R:
            opened[:] = [repo := self.repo(tx)]
            result = work(repo)
            self.deployment.changes.note(tx, repo.touched, repo.stopped)
            return result

        return record

    async def _follow_up(self, opened: list[Repository]) -> None:
        for repo in opened:
            self.deployment.changes.announce(repo.changed)
            if repo.blobs_to_delete:
                with suppress(OSError, StoreUnavailable):  # the job runner tries again
                    await remove_blobs(self.deployment, repo.blobs_to_delete)

    async def delete(self, kind: Kind[T, Private], object_id: str) -> None:
        """For an object that may have any number of children."""
        while not await self.write(lambda repo: repo.delete_some(repo.get(kind, object_id))):
            pass

    def new_blob(self, content: IO[bytes]) -> AbstractAsyncContextManager[str]:
        """Gives a name for `Stored.blob`. The blob is deleted unless an object is saved with it."""
        return new_blob(self.deployment, self.team_id, content)


async def remove_expired(deployment: Deployment, kinds: Kinds) -> None:
    """Handles what has expired, in a transaction for each."""
    while due := await deployment.store.poll(objects.expired(clock.now())):
        for team_id, *key in due:
            await Storage.of_team(deployment, team_id, kinds).write(methodcaller("expire", *key))
