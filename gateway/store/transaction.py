"""A transaction, and the SQL of the ledger. Other subjects have modules beside this one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

import orjson

from ..clock import MAX_SKEW
from .backend import Connection, Dialect, Rows
from .rows import Author, Budget, Entry, Hold, Key, Team

# Named so that they can stand beside a key's columns.
TEAM_COLUMNS = """t.id as team_id, t.name as team_name, t.credit, t.spent as team_spent, t.held as team_held,
    t.tpm, t.rpm, t.models as team_models, t.allowance, t.period as team_period,
    t.renews_at as team_renews_at, t.suspended_at, t.deleted_at, t.store_responses, t.retention_days,
    t.spent_at_credit, t.suspension_reason, t.provider_tools,
    exists (select 1 from trials r where r.team_id = t.id) as has_trial"""
SELECT_KEYS = f"""select k.id, k.hint, k.name, k.grant_name, k.budget, k.spent, k.held, k.created_at,
    k.expires_at, k.revoked_at, k.models, k.period, k.renews_at, k.uncounted, k.tpm as key_tpm,
    k.rpm as key_rpm, k.old_expires_at, k.owner_id, k.user_budget, k.user_period, k.owner, k.owner_left,
    {TEAM_COLUMNS} from keys k join teams t on t.id = k.team_id"""
_HOLD = """inference_id, worker_id, team_id, key_id, at, operation, model, amount, tokens, loose, per_key,
    parts, caller_left"""
_BUDGET = "subject, budget, period, renews_at, spent, held, uncounted"
_ENTRY_FIELDS = [field.name for field in fields(Entry)]
ENTRY_COLUMNS = ", ".join(_ENTRY_FIELDS)
_ADD_ENTRY = f"insert into requests ({ENTRY_COLUMNS}) values ({', '.join('?' * len(_ENTRY_FIELDS))})"
_USAGE, _RATES, _COST, _WRITE_OFF = map(_ENTRY_FIELDS.index, ("usage", "rates", "cost", "write_off"))
_STREAMED, _PROVIDER_COST, _ATTEMPTS = map(_ENTRY_FIELDS.index, ("streamed", "provider_cost", "attempts"))
KEY_BY_ID = f"{SELECT_KEYS} where k.id in (?)"
KEY_BY_HASH = SELECT_KEYS.replace("select", "select k.hash,", 1) + " where k.hash in (?)"
BUDGET_BY_SUBJECT = f"select {_BUDGET} from budgets where subject in (?)"
HOLD_BY_ID = f"select {_HOLD} from holds where inference_id in (?)"
ENTRY_BY_ID = f"select {ENTRY_COLUMNS} from requests where inference_id in (?)"
# Seconds that are far ahead of the window's end were counted by a clock that has been put back.
_SPAN = 60 + MAX_SKEW
TRAFFIC_SUMS = f"""select column1, column2, sum(tokens) as tokens, sum(requests) as requests
    from (values (?, ?)) as asked
    left join traffic on team_id = column1 and second > column2 and second <= column2 + {_SPAN}
    group by column1, column2"""
_SAVE_KEY, _SAVE_TEAM = (
    f"update {table} set spent = column2, held = column3 from (values (?, ?, ?)) as saved where id = column1"
    for table in ("keys", "teams")
)
_SAVE_BUDGET = f"""insert into budgets ({_BUDGET}) values (?, ?, ?, ?, ?, ?, ?)
    on conflict (subject) do update
    set budget = excluded.budget, period = excluded.period, renews_at = excluded.renews_at,
    spent = excluded.spent, held = excluded.held, uncounted = excluded.uncounted"""
_entry_values = attrgetter(*_ENTRY_FIELDS)


def team_from(row: Any) -> Team:
    return Team(
        id=row.team_id,
        name=row.team_name,
        credit=int(row.credit),
        spent=int(row.team_spent),
        held=int(row.team_held),
        tpm=row.tpm,
        rpm=row.rpm,
        models=row.team_models and orjson.loads(row.team_models),
        allowance=row.allowance and int(row.allowance),
        period=row.team_period,
        renews_at=row.team_renews_at,
        suspended_at=row.suspended_at,
        suspension_reason=row.suspension_reason,
        deleted_at=row.deleted_at,
        has_trial=bool(row.has_trial),
        spent_at_credit=int(row.spent_at_credit),
        store_responses=row.store_responses,
        retention_days=row.retention_days,
        provider_tools=row.provider_tools,
    )


def key_from(row: Any) -> Key:
    return Key(
        subject=f"key:{row.id}",
        id=row.id,
        hint=row.hint,
        name=row.name,
        grant=row.grant_name,
        budget=None if row.budget is None else int(row.budget),
        spent=int(row.spent),
        held=int(row.held),
        created_at=row.created_at,
        expires_at=row.expires_at,
        revoked_at=row.revoked_at,
        team=team_from(row),
        models=row.models and orjson.loads(row.models),
        period=row.period,
        renews_at=row.renews_at,
        uncounted=int(row.uncounted),
        tpm=row.key_tpm,
        rpm=row.key_rpm,
        old_expires_at=row.old_expires_at,
        owner_id=row.owner_id,
        owner=row.owner,
        owner_left=bool(row.owner_left),
        user_budget=row.user_budget and int(row.user_budget),
        user_period=row.user_period,
    )


def budget_from(row: Any) -> Budget:
    return Budget(
        subject=row.subject,
        budget=row.budget and int(row.budget),
        period=row.period,
        renews_at=row.renews_at,
        spent=int(row.spent),
        held=int(row.held),
        uncounted=int(row.uncounted),
    )


def hold_from(row: Any) -> Hold:
    return Hold(
        inference_id=row.inference_id,
        worker_id=row.worker_id,
        team_id=row.team_id,
        key_id=row.key_id,
        at=row.at,
        operation=row.operation,
        model=row.model,
        amount=int(row.amount),
        tokens=row.tokens,
        loose=bool(row.loose),
        per_key=bool(row.per_key),
        parts={subject: int(part) for subject, part in orjson.loads(row.parts).items()},
        caller_left=bool(row.caller_left),
    )


def entry_from(row: Any) -> Entry:
    entry = Entry(**row._asdict())
    entry.streamed, entry.cost, entry.write_off = bool(row.streamed), int(row.cost), int(row.write_off)
    entry.usage = row.usage and orjson.loads(row.usage)
    entry.rates = row.rates and orjson.loads(row.rates)
    entry.attempts = row.attempts and orjson.loads(row.attempts)
    entry.provider_cost = row.provider_cost and int(row.provider_cost)
    return entry


class Transaction:
    """An open transaction on either database. Its rows are named tuples."""

    before_loading: Callable[[int], None] | None = None  # is told each stored object's size, and may refuse
    author = Author()  # of the changes that are being made, for their events

    def __init__(self, connection: Connection, dialect: Dialect) -> None:
        self.connection = connection
        self.dialect = dialect
        # Where the database is across a network, a statement can wait for the next one that is executed.
        self.defer: Callable[[str, Sequence[Any]], object] = getattr(connection, "defer", connection.execute)

    def run(self, statement: str, *values: object) -> Rows:
        return self.connection.execute(statement, values)

    def write(self, statement: str, *values: object) -> None:
        """A statement whose result nobody needs. A ledger batch may send all of a kind as one, later."""
        self.connection.execute(statement, values)

    def one(self, statement: str, *values: object) -> Any:
        # Read to the end, since a statement that is left open would keep its snapshot.
        rows = self.connection.execute(statement, values).fetchall()
        return rows[0] if rows else None

    def stream(self, statement: str, *values: object) -> Iterator[Any]:
        """Rows that may not fit in memory. No other statement may run until the last has been read."""
        stream = getattr(self.connection, "stream", self.connection.execute)
        return iter(stream(statement, values))

    def lock(self, *scopes: int) -> bool:
        """True if their rows could change until now. Only an `AccountChange` begins without its locks."""
        return False

    def note_new(self, scope: int) -> None:
        """No other writer can see this team or person yet, so it needs no lock."""

    def sweep(self, change: str, table: str, condition: str, *values: object) -> None:
        """Updates or deletes rows of many teams, without their locks. A row in use is left for next time."""
        if self.dialect == "postgres":
            condition = (
                f"ctid = any(array(select ctid from {table} where {condition} for update skip locked))"
            )
        head = f"delete from {table}" if change == "delete" else f"update {table} {change}"
        self.run(f"{head} where {condition}", *values)

    def add_team(self, name: str, now: float) -> Team:
        added = self.one("insert into teams (name, created_at) values (?, ?) returning id", name, now)
        self.note_new(added.id)
        return Team(added.id, name, 0, 0, 0, None, None)

    def team(self, team_id: int) -> Team:
        return team_from(self.one(f"select {TEAM_COLUMNS} from teams t where t.id = ?", team_id))

    def team_named(self, name: str) -> Team | None:
        row = self.one(f"select {TEAM_COLUMNS} from teams t where name = ?", name)
        return team_from(row) if row else None

    def teams(self) -> list[Team]:
        return [team_from(row) for row in self.run(f"select {TEAM_COLUMNS} from teams t order by t.id")]

    def add_top_up(self, team: Team, amount: int, now: float) -> None:
        self.lock(team.id)
        team.credit += amount
        team.spent_at_credit = team.spent
        self.run("insert into top_ups (team_id, at, amount) values (?, ?, ?)", team.id, now, str(amount))
        self.run(
            "update teams set credit = ?, spent_at_credit = spent where id = ?", str(team.credit), team.id
        )

    def top_ups(self) -> Iterator[tuple[int, int]]:
        return ((row.team_id, int(row.amount)) for row in self.run("select team_id, amount from top_ups"))

    def key(self, key_id: int) -> Key:
        return key_from(self.one(KEY_BY_ID, key_id))

    def key_with_hash(self, digest: str) -> Key | None:
        row = self.one(KEY_BY_HASH, digest)
        return key_from(row) if row else None

    def all_keys(self) -> list[Key]:
        return [key_from(row) for row in self.run(f"{SELECT_KEYS} order by k.id")]

    def save_spending(self, key: Key) -> None:
        """Writes what the key and its team have spent and hold."""
        team = key.team
        self.write(_SAVE_KEY, key.id, str(key.spent), str(key.held))
        self.write(_SAVE_TEAM, team.id, str(team.spent), str(team.held))

    def budget(self, subject: str) -> Budget:
        """A person's or an end user's. It has no row until it is saved."""
        row = self.one(BUDGET_BY_SUBJECT, subject)
        return budget_from(row) if row else Budget(subject=subject)

    def budgets(self) -> Iterator[Budget]:
        return map(budget_from, self.stream(f"select {_BUDGET} from budgets"))

    def save_budget(self, budget: Budget) -> None:
        self.write(
            _SAVE_BUDGET,
            *(budget.subject, None if budget.budget is None else str(budget.budget), budget.period),
            *(budget.renews_at, str(budget.spent), str(budget.held), str(budget.uncounted)),
        )

    def add_hold(self, hold: Hold) -> None:
        parts = {subject: str(part) for subject, part in hold.parts.items()}
        self.write(
            f"insert into holds ({_HOLD}) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(hold.inference_id, hold.worker_id, hold.team_id, hold.key_id, hold.at, hold.operation),
            *(hold.model, str(hold.amount), hold.tokens, int(hold.loose), int(hold.per_key)),
            *(orjson.dumps(parts).decode(), int(hold.caller_left)),
        )

    def take_hold(self, inference_id: str) -> Hold | None:
        row = self.one(f"delete from holds where inference_id = ? returning {_HOLD}", inference_id)
        return hold_from(row) if row else None

    def note_caller_left(self, inference_id: str) -> None:
        self.run("update holds set caller_left = 1 where inference_id = ?", inference_id)

    def holds(self) -> list[Hold]:
        return [hold_from(row) for row in self.run(f"select {_HOLD} from holds")]

    def contest_loose_holds(self, team_id: int) -> bool:
        """Asks their workers to count the prompts. False if the team has no such hold."""
        return (
            self.run("update holds set contested = 1 where team_id = ? and loose = 1", team_id).rowcount > 0
        )

    def mark_alive(self, worker_id: str, now: float) -> None:
        self.run(
            """insert into workers (id, seen_at) values (?, ?)
            on conflict (id) do update set seen_at = excluded.seen_at""",
            *(worker_id, now),
        )

    def forget_workers(self, silent_since: float) -> None:
        self.sweep("delete", "workers", "seen_at < ?", silent_since)

    def orphaned_holds(self, silent_since: float) -> list[Hold]:
        """Those whose worker's heartbeat has stopped."""
        statement = f"""select {_HOLD} from holds
            where at < ? and worker_id not in (select id from workers where seen_at >= ?)"""
        return [hold_from(row) for row in self.run(statement, silent_since, silent_since)]

    def add_traffic(self, team_id: int, second: int, tokens: int, requests: int) -> None:
        self.write(
            """insert into traffic (team_id, second, tokens, requests) values (?, ?, ?, ?)
            on conflict (team_id, second) do update
            set tokens = traffic.tokens + excluded.tokens, requests = traffic.requests + excluded.requests""",
            *(team_id, second, tokens, requests),
        )

    def traffic_in_all(self, team_id: int, after: int) -> tuple[int, int]:
        """Tokens and requests."""
        sums = self.one(TRAFFIC_SUMS, team_id, after)
        return int(sums.tokens or 0), int(sums.requests or 0)

    def traffic(self, team_id: int, after: int) -> list[tuple[int, int, int]]:
        """Second, tokens and requests, oldest first."""
        statement = """select second, tokens, requests from traffic
            where team_id = ? and second > ? and second <= ? order by second"""
        return [
            (row.second, row.tokens, row.requests)
            for row in self.run(statement, team_id, after, after + _SPAN)
        ]

    def use_quota(
        self, policy: str, caller: str, window: int, now: float, amount: int = 1
    ) -> tuple[int, float]:
        """Gives the total in the caller's current window, and when that ends."""
        statement = "delete from quotas where policy = ? and caller = ? and (resets_at <= ? or resets_at > ?)"
        self.run(statement, policy, caller, now, now + window + MAX_SKEW)
        quota = self.one(
            """insert into quotas (policy, caller, resets_at, used) values (?, ?, ?, ?)
            on conflict (policy, caller) do update
            set used = quotas.used + excluded.used returning used, resets_at""",
            *(policy, caller, now + window, amount),
        )
        return quota.used, quota.resets_at

    def forget_old_windows(self, now: float, traffic_before: float) -> None:
        self.sweep("delete", "quotas", "resets_at <= ?", now)
        self.sweep("delete", "traffic", "second < ?", traffic_before)

    def total(self, name: str) -> int:
        row = self.one("select amount from totals where name = ?", name)
        return int(row.amount) if row else 0

    def add_to_total(self, name: str, amount: int) -> None:
        statement = """insert into totals (name, amount) values (?, ?)
            on conflict (name) do update set amount = excluded.amount"""
        self.run(statement, name, str(self.total(name) + amount))

    def add_trial(self, team: Team, expires_at: float) -> None:
        self.run("insert into trials (team_id, expires_at) values (?, ?)", team.id, expires_at)

    def expired_trials(self, now: float) -> list[Team]:
        statement = f"""select {TEAM_COLUMNS} from trials join teams t on t.id = trials.team_id
            where trials.expires_at <= ?"""
        return [team_from(row) for row in self.run(statement, now)]

    def remove_trial(self, team: Team) -> None:
        self.run("delete from trials where team_id = ?", team.id)

    def add_entry(self, entry: Entry) -> None:
        values = list(_entry_values(entry))
        values[_COST], values[_WRITE_OFF] = str(entry.cost), str(entry.write_off)
        values[_STREAMED] = int(entry.streamed)
        if entry.provider_cost is not None:
            values[_PROVIDER_COST] = str(entry.provider_cost)
        for column in (_USAGE, _RATES, _ATTEMPTS):
            if values[column] is not None:
                values[column] = orjson.dumps(values[column]).decode()
        self.write(_ADD_ENTRY, *values)

    def entry(self, inference_id: str) -> Entry | None:
        row = self.one(ENTRY_BY_ID, inference_id)
        return entry_from(row) if row else None

    def remove_entry(self, inference_id: str) -> None:
        self.run("delete from requests where inference_id = ?", inference_id)

    def take_old_entries(self, before: float, limit: int) -> list[tuple[int, int]]:
        """Removes those of the oldest rows that are old enough, and gives each one's key and cost."""
        statement = """delete from requests where id in (select id from requests order by id limit ?)
            and at < ? returning key_id, cost"""
        return [(row.key_id, int(row.cost)) for row in self.run(statement, limit, before).fetchall()]

    def entries(self, team: Team | None = None, last: int | None = None) -> Iterator[Entry]:
        """Oldest first, without holding them all in memory."""
        source, values = ("requests where team_id = ?", [team.id]) if team else ("requests", [])
        if last is not None:
            source, values = f"(select * from {source} order by id desc limit ?) as latest", [*values, last]
        return map(entry_from, self.stream(f"select {ENTRY_COLUMNS} from {source} order by id", *values))
