"""How long each team's credit will last, at the pace of its latest spending."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...generated.models import AdminBalance
from .. import clock
from ..billing import dates, usage
from ..billing.money import dollars
from ..billing.standing import is_trial
from ..store import balances
from ..store.management import Page
from ..store.rows import Team
from ..store.transaction import Transaction
from ..store.usage import DAY

SPEND_DAYS = 30
PACE_DAYS = 7
LOW_DAYS = 7  # with fewer left, a team is nearly out of credit


@dataclass(slots=True)
class Runway:
    """A team's recent spending, and what it means for its balance."""

    team: Team
    spend: int  # in the last SPEND_DAYS
    days_left: int | None  # None if it has spent nothing in the last PACE_DAYS
    is_low: bool


ORDERS: dict[str, Callable[[Runway], tuple[int, ...]]] = {
    "days_left": lambda each: (
        not each.is_low,
        is_trial(each.team),
        each.days_left is None,
        each.days_left or 0,
    ),
    "balance": lambda each: (is_trial(each.team), each.team.balance),
    "spend": lambda each: (-each.spend,),
    "name": lambda _: (),
}
DEFAULT_ORDER = "days_left"


def read_runways(tx: Transaction, order: str = DEFAULT_ORDER, find: str = "") -> list[Runway]:
    """Of the teams whose name holds `find`. Only a search gives deleted ones."""
    now, paced = clock.now(), dates.last_days(PACE_DAYS)
    earlier = _spending(tx, dates.last_days(SPEND_DAYS)[:-PACE_DAYS])
    recent, first_day = _spending(tx, paced), usage.first_charged(tx, paced)

    def runway(team: Team) -> Runway:
        days_left, spend = None, earlier[team.id] + recent[team.id]
        if recent[team.id]:
            # A team that began yesterday has not had a week to spend that in.
            seconds = max(DAY, int(now) - (paced.start if earlier[team.id] else first_day[team.id]) * DAY)
            days_left = max(0, team.balance) * seconds // (recent[team.id] * DAY)
        return Runway(team, spend, days_left, _is_low(team, days_left, bool(spend), now))

    teams = balances.every_team(tx)
    found = [
        runway(team) for team in teams if find.lower() in team.name.lower() and (find or not team.deleted_at)
    ]
    return sorted(found, key=lambda each: (ORDERS[order](each), each.team.name))


def _spending(tx: Transaction, days: range) -> Counter[int]:
    totals = usage.totals(tx, None, days, ["team_id"], figures=["cost"])
    return Counter({team_id: sums.cost for (team_id,), sums in totals.items()})


def _is_low(team: Team, days_left: int | None, is_active: bool, now: float) -> bool:
    """Trials are meant to run out, and a team that left long ago needs no attention."""
    if team.deleted_at or is_trial(team):
        return False
    if team.balance <= 0:
        return is_active or team.balance < 0
    if days_left is None or days_left >= LOW_DAYS:
        return False
    return not (team.period and team.renews_at and team.renews_at <= now + days_left * DAY)


def page_of(runways: list[Runway], size: int, after: str = "") -> Page[Runway]:
    """`after` is the name of a team; nothing follows one that is not listed."""
    names = [each.team.name for each in runways]
    start = names.index(after) + 1 if after in names else len(names) if after else 0
    return Page(runways[start : start + size], len(runways) > start + size)


def records(runways: Iterable[Runway]) -> list[AdminBalance]:
    return [
        {
            "team": each.team.name,
            "balance": dollars(each.team.balance),
            "spend": dollars(each.spend),
            "days_left": each.days_left,
            "is_low": each.is_low,
        }
        for each in runways
    ]
