"""Holds and settlements that commit together: their rows are read at the start, and written at the end.

So the ledger's rules run as they are written, yet a batch of any size takes two round trips, and one
statement for each table that it reads or writes.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .backend import Query, Rows
from .rows import Budget, Entry, Hold, Key, Team
from .transaction import (
    BUDGET_BY_SUBJECT,
    ENTRY_BY_ID,
    HOLD_BY_ID,
    KEY_BY_ID,
    TRAFFIC_SUMS,
    Transaction,
    hold_from,
)

_DELETE_HOLD = "delete from holds where inference_id in (?)"


def rows_for_hold(key_id: int, limited: Iterable[int], after: int) -> list[Query]:
    """`limited` are the ids whose traffic since that second will be read."""
    return [(KEY_BY_ID, (key_id,)), *((TRAFFIC_SUMS, (each, after)) for each in limited)]


def rows_for_budgets(subjects: Iterable[str]) -> list[Query]:
    return [(BUDGET_BY_SUBJECT, (subject,)) for subject in subjects]


def rows_for_settlement(key_id: int, inference_id: str, *, is_held: bool) -> list[Query]:
    rows: list[Query] = [(KEY_BY_ID, (key_id,)), (HOLD_BY_ID, (inference_id,))]
    return rows if is_held else [*rows, (ENTRY_BY_ID, (inference_id,))]


class LedgerBatch(Transaction):
    """A write-back cache of spending and traffic. No other kind of write may come before `flush`.

    A row that was not read ahead is read when it is needed, so a wrong guess costs only time.
    """

    def __init__(self, tx: Transaction, read_ahead: dict[Query, list[Any]]) -> None:
        super().__init__(tx.connection, tx.dialect)
        self._read_ahead = read_ahead
        self._unwritten: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)  # by statement
        self._defer_many: Any = getattr(tx.connection, "defer_many", None)  # if it is across a network
        self._keys: dict[int, Key] = {}
        self._teams: dict[int, Team] = {}
        self._unsaved: dict[int, Key] = {}
        self._budgets: dict[str, Budget] = {}
        self._unsaved_budgets: dict[str, Budget] = {}
        # By team and second:
        self._added: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        self._stored_sums: dict[tuple[int, int], tuple[int, int]] = {}
        self._stored_traffic: dict[tuple[int, int], list[tuple[int, int, int]]] = {}
        self._contested: dict[int, bool] = {}

    def write(self, statement: str, *values: object) -> None:
        if self._defer_many:
            self._unwritten[statement].append(values)
        else:
            self.connection.execute(statement, values)

    def run(self, statement: str, *values: object) -> Rows:
        self._write_rows()
        return super().run(statement, *values)

    def one(self, statement: str, *values: object) -> Any:
        if self._read_ahead and (rows := self._read_ahead.pop((statement, values), None)) is not None:
            return rows[0] if rows else None
        self._write_rows()
        return super().one(statement, *values)

    def key(self, key_id: int) -> Key:
        if (key := self._keys.get(key_id)) is None:
            key = self._keys[key_id] = super().key(key_id)
            key.team = self._teams.setdefault(key.team.id, key.team)
        return key

    def save_spending(self, key: Key) -> None:
        self._unsaved[key.id] = key

    def budget(self, subject: str) -> Budget:
        if (budget := self._budgets.get(subject)) is None:
            budget = self._budgets[subject] = super().budget(subject)
        return budget

    def save_budget(self, budget: Budget) -> None:
        self._unsaved_budgets[budget.subject] = budget

    def add_hold(self, hold: Hold) -> None:
        self._read_ahead.pop((HOLD_BY_ID, (hold.inference_id,)), None)
        if hold.loose:
            self._contested.pop(hold.team_id, None)
        super().add_hold(hold)

    def take_hold(self, inference_id: str) -> Hold | None:
        rows = self._read_ahead.pop((HOLD_BY_ID, (inference_id,)), None)
        if rows:
            self.write(_DELETE_HOLD, inference_id)
        hold = super().take_hold(inference_id) if rows is None else hold_from(rows[0]) if rows else None
        if hold and hold.loose:
            self._contested.pop(hold.team_id, None)
        return hold

    def contest_loose_holds(self, team_id: int) -> bool:
        if team_id not in self._contested:
            self._contested[team_id] = super().contest_loose_holds(team_id)
        return self._contested[team_id]

    def add_entry(self, entry: Entry) -> None:
        self._read_ahead.pop((ENTRY_BY_ID, (entry.inference_id,)), None)
        super().add_entry(entry)

    def add_traffic(self, team_id: int, second: int, tokens: int, requests: int) -> None:
        earlier_tokens, earlier_requests = self._added[team_id].get(second, (0, 0))
        self._added[team_id][second] = earlier_tokens + tokens, earlier_requests + requests

    def traffic_in_all(self, team_id: int, after: int) -> tuple[int, int]:
        if (stored := self._stored_sums.get((team_id, after))) is None:
            stored = self._stored_sums[team_id, after] = super().traffic_in_all(team_id, after)
        tokens, requests = stored
        for second, (more_tokens, more_requests) in self._added[team_id].items():
            if second > after:
                tokens, requests = tokens + more_tokens, requests + more_requests
        return tokens, requests

    def traffic(self, team_id: int, after: int) -> list[tuple[int, int, int]]:
        if (stored := self._stored_traffic.get((team_id, after))) is None:
            stored = self._stored_traffic[team_id, after] = super().traffic(team_id, after)
        seconds = {second: (tokens, requests) for second, tokens, requests in stored}
        for second, (more_tokens, more_requests) in self._added[team_id].items():
            tokens, requests = seconds.get(second, (0, 0))
            seconds[second] = tokens + more_tokens, requests + more_requests
        return [(second, *sums) for second, sums in sorted(seconds.items()) if second > after]

    def flush(self) -> None:
        for team_id, seconds in self._added.items():
            for second, (tokens, requests) in seconds.items():
                super().add_traffic(team_id, second, tokens, requests)
        for key in self._unsaved.values():
            super().save_spending(key)
        for budget in self._unsaved_budgets.values():
            super().save_budget(budget)
        self._write_rows()

    def _write_rows(self) -> None:
        """Deletes come first, since a hold that grows is deleted and added again."""
        if taken := self._unwritten.pop(_DELETE_HOLD, None):
            self._defer_many(_DELETE_HOLD, taken)
        for statement, rows in self._unwritten.items():
            self._defer_many(statement, rows)
        self._unwritten.clear()
