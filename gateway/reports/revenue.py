"""Revenue, providers' costs, write-offs and margin of some days; and the same as JSON and CSV."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from ...generated.models import AdminRevenue, AdminRevenueLine
from ..billing import usage
from ..billing.dates import date_of
from ..billing.money import dollars
from ..errors import BadRequest
from ..store import balances, log
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import DAY, Sums
from .spreadsheets import BYTE_ORDER_MARK, Amount, as_csv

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
    lines: list[tuple[Group, Figures]]  # by day if they have one, and then highest revenue first


def groupings(text: str | None) -> tuple[str, ...]:
    by = tuple(dict.fromkeys(filter(None, map(str.strip, (text or "").split(","))))) or ("team", "model")
    if unknown := [name for name in by if name not in GROUPINGS]:
        raise BadRequest(f"cannot group by {unknown[0][:100]!r}; choose from team, model and day", param="by")
    return by


def read_report(tx: Transaction, team: Team | None, days: range, by: tuple[str, ...]) -> Report:
    """`tx` must be a snapshot. As in a statement, a refund belongs to its own day."""
    total, groups = Figures(), defaultdict[Group, Figures](Figures)

    def both(name: str, model: str, day: int) -> tuple[Figures, Figures]:
        values = {"team": name, "model": model, "day": date_of(day).isoformat()}
        return total, groups[tuple(values[each] for each in by)]

    names = {each.id: each.name for each in ([team] if team else balances.every_team(tx))}
    for subject, sums in usage.parts(tx, team, days):
        for figures in both(names[subject.team_id], subject.model, subject.day):
            figures.sums.add(sums)
    credits = balances.credits_since(tx, team, float(days.start * DAY))
    for refund in [each for each in credits if each.inference_id and each.at < days.stop * DAY]:
        request = next(iter(log.request(tx, refund.inference_id or "")), None)  # None once it is pruned
        for figures in both(refund.team, (request and request.model) or "", int(refund.at // DAY)):
            figures.refunds += refund.amount
            if request and request.provider_cost is not None:
                figures.costed_refunds += refund.amount

    day = by.index("day") if "day" in by else None
    lines = sorted(
        groups.items(), key=lambda line: ("" if day is None else line[0][day], -line[1].revenue, line[0])
    )
    return Report(team, days, by, total, lines)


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


def of_report(report: Report) -> AdminRevenue:
    return {
        "team": report.team.name if report.team else None,
        "from": date_of(report.days[0]).isoformat(),
        "to": date_of(report.days[-1]).isoformat(),
        "total": of_figures(report.total),
        "data": list(lines(report)),
    }


def report_as_csv(report: Report) -> bytes:
    """Only the lines, so that each column can be summed."""
    names = (*report.by, *of_figures(report.total))

    def cells(line: AdminRevenueLine) -> Iterator[object]:
        for name, value in line.items():
            yield Amount(value) if isinstance(value, str) and name not in report.by else value

    return BYTE_ORDER_MARK + as_csv([names]) + as_csv(map(cells, lines(report)))
