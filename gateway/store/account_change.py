"""A write that cannot say beforehand whose rows it needs, such as an operator's.

Such writes run one after another, so only the ledger can change a row under them. Each locks a team or a
person before it reads their money, and keeps nobody else waiting.
"""

from .backend import Backend
from .rows import Budget, Key, Team, person_scope
from .transaction import Transaction

SCOPE = -(1 << 40)  # that they all share
MAX_LOCKS = 500  # PostgreSQL has room for a few thousand in all, so one that needs more locks everyone


class AccountChange(Transaction):
    """A team, key or budget that it reads alone is locked, and so is current. One from a list is neither."""

    def __init__(self, tx: Transaction, backend: Backend) -> None:
        super().__init__(tx.connection, tx.dialect)
        self._backend = backend
        self._locked: set[int] = set()
        self._new: set[int] = set()

    def lock(self, *scopes: int) -> bool:
        wanted = set(scopes) - self._locked - self._new
        if not wanted or len(self._locked) > MAX_LOCKS:
            return False
        self._locked |= wanted
        return self._backend.lock_more(self.connection, wanted if len(self._locked) <= MAX_LOCKS else None)

    def note_new(self, scope: int) -> None:
        self._new.add(scope)

    def team(self, team_id: int) -> Team:
        self.lock(team_id)
        return super().team(team_id)

    def team_named(self, name: str) -> Team | None:
        team = super().team_named(name)
        return super().team(team.id) if team and self.lock(team.id) else team

    def key(self, key_id: int) -> Key:
        return self._current(super().key(key_id))

    def key_with_hash(self, digest: str) -> Key | None:
        key = super().key_with_hash(digest)
        return key and self._current(key)

    def budget(self, subject: str) -> Budget:
        """An end user's is under the lock of its key's team."""
        kind, _, number = subject.partition(":")
        if kind == "person":
            self.lock(person_scope(int(number)))
        return super().budget(subject)

    def _current(self, key: Key) -> Key:
        return super().key(key.id) if self.lock(*key.scopes) else key
