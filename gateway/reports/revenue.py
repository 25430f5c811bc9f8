"""Revenue, providers' costs, write-offs and margin of some days; and the same as JSON and CSV."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, cast

from ...generated.models import AdminRevenue, AdminRevenueLine
from ..billing import usage
from ..billing.dates import date_of
from ..billing.money import dollars
from ..errors import BadRequest
from ..store import balances, usage_lines
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import DAILY, DAY, Sums
from .spreadsheets import Amount

GROUPINGS = ("team", "model", "day")

Group = tuple[str, ...]  # a value for each grouping; empty where a request had no model


@dataclass(slots=True)
class Figures:
    """What a group of requests earned and cost."""

    sums: Sums = field(default_factory=Sums)
    refunds: int = 0
    costed_refunds: int = 0  # those of requests whose provider cost is known

    @property
    def revenue(self) -> int:
        return self.sums.cost - self.refunds

    @property
    def costed_revenue(self) -> int:
        return self.sums.costed_charges - self.costed_refunds

    @property
    def uncosted_requests(self) -> int:
        return self.sums.requests - self.sums.costed_requests

    @property
    def margin(self) -> int | None:
        """Of the requests whose provider cost is known, since any other would seem to be all profit."""
        if self.uncosted_requests and not (self.costed_revenue or self.sums.provider_cost):
            return None
        return self.costed_revenue - self.sums.provider_cost


@dataclass(slots=True)
class Report:
    """The figures of some days, in all and for each group."""

    team: Team | None  # None stands for all teams
    days: range
    by: tuple[str, ...]
    total: Figures
    lines: Iterable[tuple[Group, Figures]]  # by day if they have one, and then highest revenue first
    more_lines: int  # past those that are shown


def groupings(text: str | None) -> tuple[str, ...]:
    by = tuple(dict.fromkeys(filter(None, map(str.strip, (text or "").split(","))))) or ("team", "model")
    if unknown := [name for name in by if name not in GROUPINGS]:
        raise BadRequest(f"cannot group by {unknown[0][:100]!r}; choose from team, model and day", param="by")
    return by


def read_report(
    tx: Transaction, team: Team | None, days: range, by: tuple[str, ...], shown: int | None = None
) -> Report:
    """`tx` must be a snapshot. As in a statement, a refund belongs to its own day.

    With `shown`, it has only the first lines, and counts the others. Without, they are streamed from `tx`.
    """
    total = Figures(Sums.of(usage.totals(tx, team, days, (), figures=DAILY.sums).values()))
    report = usage.report(tx, team, days, ["team_id" if name == "team" else name for name in by])
    added, refunded = defaultdict(Sums, report.added), defaultdict[tuple[object, ...], Figures](Figures)
    for refund in balances.refunds(tx, team, days):
        values = refund._asdict() | {"day": int(refund.at // DAY)}
        added[tuple(values[name] for name in report.by)].cost -= int(refund.amount)  # to sort by revenue
        for figures in (total, refunded[tuple(values[name] for name in by)]):
            figures.refunds += int(refund.amount)
            figures.costed_refunds += 0 if refund.provider_cost is None else int(refund.amount)

    def line(group: tuple[Any, ...], sums: Sums) -> tuple[Group, Figures]:
        figures = refunded.pop(group, None) or Figures()
        figures.sums, sums.cost = sums, sums.cost + figures.refunds
        names = (
            date_of(each).isoformat() if name == "day" else each for name, each in zip(by, group, strict=True)
        )
        return tuple(names), figures

    report = report._replace(figures=DAILY.sums, added=added)
    if shown is None:
        return Report(team, days, by, total, starmap(line, usage_lines.lines(tx, report)), 0)
    first, count = usage.first_lines(tx, report, shown)
    return Report(team, days, by, total, list(starmap(line, first)), count - len(first))


def lines(report: Report) -> Iterator[AdminRevenueLine]:
    for group, figures in report.lines:
        names = {name: value or None for name, value in zip(report.by, group, strict=True)}
        yield cast(AdminRevenueLine, {**names, **of_figures(figures)})


def of_figures(figures: Figures) -> AdminRevenueLine:
    return {
        "requests": figures.sums.requests,
        "revenue": dollars(figures.revenue),
        "refunds": dollars(figures.refunds),
        "provider_cost": dollars(figures.sums.provider_cost),
        "write_offs": dollars(figures.sums.write_off),
        "margin": None if figures.margin is None else dollars(figures.margin),
        "unknown_cost_requests": figures.uncosted_requests,
        "unknown_cost_revenue": dollars(figures.revenue - figures.costed_revenue),
    }


def without_lines(report: Report) -> AdminRevenue:
    return {
        "team": report.team.name if report.team else None,
        "from": date_of(report.days[0]).isoformat(),
        "to": date_of(report.days[-1]).isoformat(),
        "total": of_figures(report.total),
        "data": [],
    }


def rows(report: Report) -> Iterator[list[object]]:
    """For CSV: a header and only the lines, so that each column can be summed."""
    yield [*report.by, *of_figures(report.total)]
    for group, figures in report.lines:
        cells = (Amount(cell) if isinstance(cell, str) else cell for cell in of_figures(figures).values())
        yield [*(name or None for name in group), *cells]
