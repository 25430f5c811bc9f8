"""The last days of one team, or of all: by day, by model, and by key or team."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..gateway.billing import dates, usage
from ..gateway.store import management
from ..gateway.store.log import NONE
from ..gateway.store.management import KeyName
from ..gateway.store.rows import Key, Team
from ..gateway.store.transaction import Transaction
from ..gateway.store.usage import Sums
from . import figures
from .charts import Chart, stacked

COLOURS = 6  # models that the chart of spend tells apart, "the rest" included
RANKED = 10
NO_MODEL = "(no model)"

Ranking = list[tuple[str, Sums]]


@dataclass(slots=True)
class Month:
    """The totals, charts and rankings of the usage page."""

    total: Sums
    days: Ranking
    spend: Chart
    tokens: Chart
    models: Ranking
    payers: Ranking  # a team's keys, or else the teams
    numbers: range  # of the days
    filters: dict[str, dict[str, dict[str, object]]]  # by ranking and name: what finds its rows in the log


def key_label(key: Key | KeyName) -> str:
    return f"{key.name} ({key.hint}…)" if key.name else f"{key.hint}…"


def read_month(tx: Transaction, team: Team | None, owner_id: int | None, length: int) -> Month:
    days = dates.last_days(length)
    owned = None if owner_id is None else management.key_ids_of(tx, owner_id)
    parts = usage.totals(tx, team, days, ["day", "model"], key_ids=owned)
    by_model = defaultdict[str, Sums](Sums)
    for (_, model), sums in parts.items():
        by_model[model or NO_MODEL].add(sums)
    models = _ranked(by_model.items())

    total = Sums.of(parts.values())
    paid = usage.report(tx, team, days, ["key_id" if team else "team_id"], key_ids=owned)
    first, count = usage.first_lines(tx, paid, RANKED)
    payers = [(key_label(payer) if team else payer, sums) for (payer,), sums in first]
    by_payer = [{"key": payer.id} if team else {"team": payer} for (payer,), _ in first]

    priced = [(name, sums) for name, sums in models if sums.cost]
    spend = {name: [0] * length for name, _ in _shortened(priced, COLOURS)}
    by_day = [Sums() for _ in days]
    for (day, model), sums in parts.items():
        index = day - days[0]
        by_day[index].add(sums)
        if sums.cost:
            spend.get(model, spend[next(reversed(spend))])[index] += sums.cost
    tokens = {
        "Input": [sums.input for sums in by_day],
        "Cached input": [sums.cached for sums in by_day],
        "Output": [sums.output for sums in by_day],
    }

    filters: dict[str, dict[str, dict[str, object]]] = {
        "Model": {name: {"model": NONE if name == NO_MODEL else name} for name, _ in models},
        "Key" if team else "Team": {name: found for (name, _), found in zip(payers, by_payer, strict=True)},
    }
    labels = [f"{date.day} {date:%b}" for date in map(dates.date_of, days)]
    return Month(
        total,
        list(zip(labels, by_day, strict=True)),
        stacked(labels, spend, figures.exact_usd),
        stacked(labels, tokens, figures.brief),
        _shortened(models, RANKED),
        payers if count <= RANKED else _with_rest(payers[:-1], count, total),
        days,
        filters,
    )


def _ranked(groups: Iterable[tuple[str, Sums]]) -> Ranking:
    return sorted(groups, key=lambda group: (-group[1].cost, -group[1].tokens, group[0]))


def _shortened(ranking: Ranking, length: int) -> Ranking:
    if len(ranking) <= length:
        return ranking
    return _with_rest(ranking[: length - 1], len(ranking), Sums.of([sums for _, sums in ranking]))


def _with_rest(first: Ranking, count: int, total: Sums) -> Ranking:
    return [*first, (f"{count - len(first)} others", Sums.of([total, *(-sums for _, sums in first)]))]
