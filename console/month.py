"""The last days of one team, or of all: by day, by model, and by key or team."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..gateway.accounts import accounts
from ..gateway.billing import dates, usage
from ..gateway.store.log import NONE
from ..gateway.store.rows import Key, Team
from ..gateway.store.transaction import Transaction
from ..gateway.store.usage import Subject, Sums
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


def key_label(key: Key) -> str:
    return f"{key.name} ({key.hint}…)" if key.name else f"{key.hint}…"


def read_month(tx: Transaction, team: Team | None, owner_id: int | None, length: int) -> Month:
    days, key = dates.last_days(length), accounts.key_finder(tx)
    parts = usage.daily(tx, team, days)
    if owner_id is not None:
        parts = {each: sums for each, sums in parts.items() if key(each.key_id).owner_id == owner_id}
    models = _ranked(parts, lambda subject: subject.model or NO_MODEL)
    payers = _ranked(
        parts, lambda subject: key_label(key(subject.key_id)) if team else key(subject.key_id).team.name
    )

    priced = [(name, sums) for name, sums in models if sums.cost]
    spend = {name: [0] * length for name, _ in _shortened(priced, COLOURS)}
    total, by_day = Sums(), [Sums() for _ in days]
    for subject, sums in parts.items():
        index = subject.day - days[0]
        total.add(sums)
        by_day[index].add(sums)
        if sums.cost:
            spend.get(subject.model, spend[next(reversed(spend))])[index] += sums.cost
    tokens = {
        "Input": [sums.input for sums in by_day],
        "Cached input": [sums.cached for sums in by_day],
        "Output": [sums.output for sums in by_day],
    }

    keys = [key(key_id) for key_id in {subject.key_id for subject in parts}]
    filters: dict[str, dict[str, dict[str, object]]] = {
        "Model": {name: {"model": NONE if name == NO_MODEL else name} for name, _ in models},
        "Key": {key_label(each): {"key": each.id} for each in keys},
        "Team": {each.team.name: {"team": each.team.name} for each in keys},
    }
    labels = [f"{date.day} {date:%b}" for date in map(dates.date_of, days)]
    return Month(
        total,
        list(zip(labels, by_day, strict=True)),
        stacked(labels, spend, figures.exact_usd),
        stacked(labels, tokens, figures.brief),
        _shortened(models, RANKED),
        _shortened(payers, RANKED),
        days,
        filters,
    )


def _ranked(parts: Mapping[Subject, Sums], name_of: Callable[[Subject], str]) -> Ranking:
    groups = defaultdict[str, Sums](Sums)
    for subject, sums in parts.items():
        groups[name_of(subject)].add(sums)
    return sorted(groups.items(), key=lambda group: (-group[1].cost, -group[1].tokens, group[0]))


def _shortened(ranking: Ranking, length: int) -> Ranking:
    if len(ranking) <= length:
        return ranking
    rest = Sums()
    for _, sums in ranking[length - 1 :]:
        rest.add(sums)
    return [*ranking[: length - 1], (f"{len(ranking) - length + 1} others", rest)]
