"""The SQL that reads the request log: by filter, and one request with its steps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .management import Page
from .rows import Entry
from .transaction import ENTRY_COLUMNS, Transaction, entry_from
from .usage import DAY

AWAITED = "usage_awaited"

NONE = "(none)"  # as a filter: the rows that have no model, or no end user
Conditions = dict[str, tuple[object, ...]]  # each with its values


@dataclass(frozen=True, slots=True)
class LogFilter:
    """Which rows are wanted. All that is given must hold."""

    team_id: int | None = None
    days: range | None = None
    outcomes: tuple[str, ...] = ()
    key_id: int | None = None
    model: str | None = None
    user: str | None = None
    tag: str | None = None
    owner_id: int | None = None

    @property
    def order(self) -> tuple[str, ...]:
        """A team's whole log is in the order of settling. The filters' indexes are by the time of arrival."""
        return ("id",) if self == LogFilter(self.team_id) else ("at", "id")


def page(tx: Transaction, wanted: LogFilter, size: int, after: str | None = None) -> Page[Entry]:
    """Newest first. Nothing follows a row that has been pruned."""
    conditions = _conditions(tx, wanted)
    if after:
        order = ", ".join(wanted.order)
        cursor = tx.one(f"select {order} from requests where inference_id = ?", after.replace("\0", "\1"))
        if cursor is None:
            return Page([], has_more=False)
        conditions[f"({order}) < ({', '.join('?' * len(cursor))})"] = tuple(cursor)
    source, values = _source(tx, wanted, conditions, size + 1)
    rows = tx.run(f"select {ENTRY_COLUMNS} from {source} {_newest_first(wanted)}", *values).fetchall()
    return Page([entry_from(row) for row in rows[:size]], len(rows) > size)


def oldest_first(tx: Transaction, wanted: LogFilter, last: int | None) -> Iterator[Entry]:
    """Without holding them all in memory."""
    source, values = _source(tx, wanted, _conditions(tx, wanted), last)
    statement = f"select {ENTRY_COLUMNS} from {source} order by {', '.join(wanted.order)}"
    return map(entry_from, tx.stream(statement, *values))


def endings(tx: Transaction, wanted: LogFilter, newest: int) -> Counter[tuple[str, str | None]]:
    """How many of the newest rows have each outcome and error code."""
    source, values = _source(tx, wanted, _conditions(tx, wanted), newest, "id, at, outcome, error_code")
    statement = f"select outcome, error_code, count(*) as total from {source} group by outcome, error_code"
    return Counter({(row.outcome, row.error_code): row.total for row in tx.run(statement, *values)})


def has_model(tx: Transaction, model: str) -> bool:
    return bool(page(tx, LogFilter(model=model), 1).rows)


def refunds(tx: Transaction, entries: Iterable[Entry]) -> Counter[str]:
    """What has been given back, by the request's id."""
    found, ids = Counter[str](), [entry.inference_id for entry in entries]
    if ids:
        statement = (
            f"select inference_id, amount from top_ups where inference_id in ({', '.join('?' * len(ids))})"
        )
        for row in tx.run(statement, *ids):
            found[row.inference_id] += int(row.amount)
    return found


def request(tx: Transaction, inference_id: str, team_id: int | None = None) -> list[Entry]:
    """Its own row and then its steps', whose ids go on with a dot. A slash is the next character."""
    if not inference_id.isprintable():
        return []
    statement = f"""select {ENTRY_COLUMNS} from requests
        where inference_id = ? or (inference_id > ? and inference_id < ?)"""
    rows = tx.run(statement, inference_id, f"{inference_id}.", f"{inference_id}/")
    entries = [entry_from(row) for row in rows if team_id in (None, row.team_id)]
    return sorted(entries, key=lambda entry: [(len(part), part) for part in entry.inference_id.split(".")])


def awaited(tx: Transaction, inference_id: str, team_id: int | None = None) -> list[Entry]:
    """Stands in for the row of a request whose caller has left, until its upstream reports the usage."""
    if not inference_id.isprintable():
        return []
    statement = """select at, team_id, key_id, operation, model from holds
        where caller_left = 1 and inference_id >= ? and inference_id < ? limit 1"""
    hold = tx.one(statement, inference_id, f"{inference_id}/")
    if hold is None or team_id not in (None, hold.team_id):
        return []
    ending: dict[str, Any] = {"streamed": True, "status": 499, "outcome": "abandoned", "error_code": AWAITED}
    return [Entry(inference_id, **hold._asdict(), **ending)]


def summed(entries: list[Entry]) -> list[Entry]:
    """One request's rows, where its own has the cost of them all, as `X-Response-Cost` gave it."""
    if len(entries) < 2 or not entries[1].inference_id.startswith(f"{entries[0].inference_id}."):
        return entries
    return [replace(entries[0], cost=sum(entry.cost for entry in entries)), *entries[1:]]


def _conditions(tx: Transaction, wanted: LogFilter) -> Conditions:
    conditions: Conditions = {}
    equal = {
        "team_id": wanted.team_id,
        "key_id": wanted.key_id,
        "model": wanted.model,
        "end_user": wanted.user,
    }
    for column, value in equal.items():
        if value == NONE:
            conditions[f"{column} is null"] = ()
        elif value is not None:
            conditions[f"{column} = ?"] = (value,)
    if wanted.owner_id is not None:
        conditions["key_id in (select id from keys where owner_id = ?)"] = (wanted.owner_id,)
    if wanted.days:
        conditions["at >= ? and at < ?"] = (float(wanted.days.start * DAY), float(wanted.days.stop * DAY))
    position = "instr" if tx.dialect == "sqlite" else "strpos"
    if wanted.outcomes and "completed" not in wanted.outcomes:
        # A step says how its request ended only if no row of that request follows it, as in the background.
        whole = f"substr(requests.inference_id, 1, {position}(requests.inference_id || '.', '.') - 1)"
        conditions[
            f"""({position}(inference_id, '.') = 0 or not exists (select 1 from requests as later
            where later.inference_id >= {whole} and later.inference_id < {whole} || '/'
            and later.id - requests.id > 0))"""  # a difference, so that the index of `id` is not chosen
        ] = ()
    if wanted.tag:
        conditions[f"{position}(',' || tags || ',', ?) > 0"] = (f",{wanted.tag},",)
    return conditions


def _newest_first(wanted: LogFilter) -> str:
    return f"order by {', '.join(f'{column} desc' for column in wanted.order)}"


def _source(
    tx: Transaction, wanted: LogFilter, conditions: Conditions, newest: int | None, columns: str = "*"
) -> tuple[str, list[object]]:
    """A subquery of the rows. Each of its arms reads one index in order, and stops when it has enough."""
    limit = f"{_newest_first(wanted)} limit {newest:d}" if newest else ""
    arms, values = [], list[object]()
    for index, own in _arms(wanted):
        # SQLite has no statistics to choose by.
        hint = f"indexed by {index}" if index and tx.dialect == "sqlite" else ""
        where = " and ".join(conditions | own) or "true"
        arms.append(f"select * from (select {columns} from requests {hint} where {where} {limit}) as arm")
        values += [value for each in (conditions | own).values() for value in each]
    return f"(select * from ({' union all '.join(arms)}) as arms {limit}) as found", values


def _arms(wanted: LogFilter) -> Iterator[tuple[str | None, Conditions]]:
    if wanted.order == ("id",):
        yield None, {}
        return
    # The last few seconds' rows are not in the filters' indexes yet.
    marks = ", ".join("?" * len(wanted.outcomes))
    yield (
        "requests_to_sum",
        {"summed = 0": ()} | ({f"outcome in ({marks})": wanted.outcomes} if marks else {}),
    )
    for outcome in wanted.outcomes or (None,):
        own: Conditions = {"summed = 1": ()} | ({"outcome = ?": (outcome,)} if outcome else {})
        if wanted.user not in (None, NONE):
            yield "log_by_user", own
        elif outcome not in (None, "completed"):
            own["outcome != 'completed'"] = ()
            if wanted.key_id:
                own["team_id = (select team_id from keys where id = ?)"] = (wanted.key_id,)
            yield "log_by_team_outcome" if wanted.team_id or wanted.key_id else "log_by_outcome", own
        elif wanted.key_id or wanted.owner_id:
            yield "log_by_key", own
        elif wanted.model:
            yield "log_by_team_model" if wanted.team_id else "log_by_model", own
        elif wanted.tag and not wanted.team_id:
            yield "log_with_tags", own | {"tags is not null": ()}
        else:
            yield "log_by_team" if wanted.team_id else "log_by_time", own
