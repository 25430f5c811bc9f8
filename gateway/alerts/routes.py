"""Deciding for all workers that a route is down, or back. Each worker knows only its own view.

A route is down from when any worker finds it so. It is back once no worker has said so for a while, and
one has seen it work since. So workers that disagree, or that restart, raise nothing more.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field

import orjson

from .. import clock
from ..billing.dates import moment
from ..models.catalog import Catalog
from ..store import alerts
from ..store.alerts import Alert, Outage
from ..store.database import Store
from ..store.transaction import Transaction
from ..upstreams.health import Failure
from .courier import SCOPE

POLL_EVERY = 1
CONFIRM_EVERY = 5  # seconds
QUIET = 30  # seconds for which no worker may find a route down, before it is back
FORGOTTEN_AFTER = 24 * 3600  # seconds, for the outage of a route that has left the config


@dataclass(slots=True)
class View:
    """What this worker knows of one route, which may serve several models."""

    models: list[str] = field(default_factory=list)
    failure: Failure | None = None  # if it is down
    owes_an_answer: bool = False
    answered_at: float = 0
    reached_at: float = 0

    def confirms(self, outage: Outage | None, now: float) -> bool:
        return bool(self.failure) and (outage is None or now - outage.confirmed_at >= CONFIRM_EVERY)

    def ends(self, outage: Outage | None, now: float) -> bool:
        if self.failure or outage is None or now - outage.confirmed_at < QUIET:
            return False
        return max(self.answered_at, 0 if outage.owes_an_answer else self.reached_at) > outage.confirmed_at


async def report(store: Store, catalog: Catalog) -> None:
    """It writes only if there is something to change."""
    known = await store.read(alerts.outages)
    now = clock.now()
    views = _views(catalog, now)
    if _forgotten(known, views, now) or any(
        view.confirms(known.get(route), now) or view.ends(known.get(route), now)
        for route, view in views.items()
    ):
        await store.write_within(SCOPE, _decide, views, now)


def _views(catalog: Catalog, now: float) -> dict[str, View]:
    views, to_wall_clock = defaultdict[str, View](View), now - time.monotonic()
    for model in catalog.models.values():
        for destination in model.destinations:
            route, health = destination.route, destination.route.health
            view = views[orjson.dumps([route.upstream.name, route.model]).decode()]
            view.models.append(model.id)
            view.answered_at = max(view.answered_at, health.answered_at + to_wall_clock)
            view.reached_at = max(view.reached_at, health.reached_at + to_wall_clock)
            if health.is_down:
                view.failure = health.last_outage
                view.owes_an_answer |= health.owes_an_answer
    return views


def _forgotten(known: dict[str, Outage], views: dict[str, View], now: float) -> list[str]:
    return [route for route in known.keys() - views if now - known[route].confirmed_at > FORGOTTEN_AFTER]


def _decide(tx: Transaction, views: dict[str, View], now: float) -> None:
    known = alerts.outages(tx)
    for route in _forgotten(known, views, now):
        alerts.end_outage(tx, route)
    for route, view in views.items():
        outage = known.get(route)
        upstream, model = orjson.loads(route)
        data = {"upstream": upstream, "upstream_model": model, "models": view.models}
        if view.failure and view.confirms(outage, now):
            alerts.save_outage(tx, route, Outage(now, now, view.owes_an_answer))
            if outage is None:
                data["cause"] = view.failure.kind
                alerts.note(tx, Alert("route.down", now, data), route, str(now))
        elif outage and view.ends(outage, now):
            alerts.end_outage(tx, route)
            data["down_since"] = moment(outage.since)
            alerts.note(tx, Alert("route.up", now, data), route, str(now))
