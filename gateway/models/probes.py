"""The gateway's own checks of its routes, by requests that no caller has shaped."""

import asyncio
import logging
import time
from contextlib import aclosing
from weakref import WeakKeyDictionary, WeakSet

from ..background import Background
from ..conversation import Message, Request, Text
from ..errors import Refusal, UpstreamAuthFailed, UpstreamFault
from ..limits.limiter import NO_TEAM
from ..trace import Trace
from ..upstreams.health import PAID_PROBE_REST, UNREACHABLE, kind_of
from ..upstreams.providers.errors import EngineOverflow, UpstreamOverloaded, UpstreamTimeout
from ..upstreams.route import Route
from ..upstreams.transport.failures import NETWORK_FAILURES, never_connected
from ..upstreams.upstream import Upstream
from ..upstreams.workarounds import WorkaroundNeeded

TICK = 0.5  # seconds within which a route that has fallen into doubt is probed
TIMEOUT = 5
_NO_SERVER_BEHIND = (407, 502, 503, 504)  # from a proxy, a load balancer, or an engine that is loading

log = logging.getLogger(__name__)


class Prober:
    """Asks upstreams for their list of models, and a chat route that is in doubt or down for one token."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._probed_at: WeakKeyDictionary[Upstream, float] = WeakKeyDictionary()
        self._have_listed: WeakSet[Upstream] = WeakSet()
        self._running: dict[Upstream, asyncio.Task[None]] = {}

    def start_due(self, served: dict[Upstream, list[Route]], interval: float) -> None:
        for upstream, routes in served.items():
            if self._is_due(upstream, routes, interval):
                probe = self._background.start(
                    f"probing upstream {upstream.name}", self._probe(upstream, routes)
                )
                self._running[upstream] = probe

    def stop(self) -> None:
        for probe in self._running.values():
            probe.cancel()

    def _is_due(self, upstream: Upstream, routes: list[Route], interval: float) -> bool:
        config, now = upstream.config, time.monotonic()
        if not config.probe or upstream in self._running:
            return False
        if any(route.health.wants_probe for route in routes):
            return True
        # A provider's public API is not polled while nothing is wrong.
        is_public = not config.base_url and upstream.base_url.startswith("https:")
        is_watched = not is_public or any(
            route.health.is_down or route.health.wants_paid_probe for route in routes
        )
        return is_watched and now - self._probed_at.setdefault(upstream, now) >= interval

    async def _probe(self, upstream: Upstream, routes: list[Route]) -> None:
        doubted = [route for route in routes if route.health.wants_probe]
        for route in doubted:
            route.health.wants_probe = False
        try:
            # Twice, since one lost packet is no outage.
            kind = await self._list(upstream, routes) and await self._list(upstream, routes)
            for route in routes:
                was_down = route.health.is_down
                if kind:
                    route.health.probe_failed(kind)
                else:
                    route.health.was_reached()
                    if route.generates_for_free:
                        if route in doubted or route.health.is_down:
                            await _generate(route)
                    elif route.generates and route.health.wants_paid_probe and not upstream.slots.is_full:
                        await _generate_at_a_price(route)
                if route.health.is_down != was_down:
                    log.warning(
                        "%s on upstream %s is %s", route.model, upstream.name, "up" if was_down else "down"
                    )
        finally:
            self._probed_at[upstream] = time.monotonic()
            del self._running[upstream]

    async def _list(self, upstream: Upstream, routes: list[Route]) -> str | None:
        """The kind of failure, if the server is not there. A server that has no list says so, and is."""
        try:
            async with asyncio.timeout(upstream.config.connect_timeout + TIMEOUT):
                response = await upstream.open("/models", None)
                await response.aclose()
        except UpstreamFault as fault:  # from signing in
            return kind_of(fault)
        except NETWORK_FAILURES as error:
            if never_connected(error):
                return UNREACHABLE
            if not isinstance(error, TimeoutError):
                return UpstreamFault.code if upstream in self._have_listed else None
            # A simple server answers nothing else while it generates.
            return None if upstream.slots.used else UpstreamTimeout.code
        status = response.status_code
        if status == 200:
            self._have_listed.add(upstream)
        has_listed = upstream in self._have_listed
        if status == 401:  # a key may be allowed to generate, and not to list
            refused = (route.health.last_failure for route in routes)
            agrees = any(failure and failure.kind == UpstreamAuthFailed.code for failure in refused)
            return UpstreamAuthFailed.code if has_listed or agrees else None
        return UpstreamFault.code if status in _NO_SERVER_BEHIND or (status >= 500 and has_listed) else None


async def _generate_at_a_price(route: Route) -> None:
    """A provider bills no call that fails, so only a probe that tells nothing new is followed by a rest."""
    health = route.health
    was_down, failure = health.is_down, health.last_outage
    await _generate(route)
    has_news = health.is_down != was_down or health.last_outage is not failure
    health.put_off_paid_probe(0 if has_news else PAID_PROBE_REST)


async def _generate(route: Route) -> None:
    """Tells a broken engine from a team's bad requests. A time-out, a 429 or a refusal tells nothing."""
    slots = route.upstream.slots
    if slots.is_full:
        return
    request = Request(route.model, [Message("user", [Text("Hi")])], max_tokens=1)
    slots.take(NO_TEAM)
    try:
        async with (
            asyncio.timeout(TIMEOUT),
            aclosing(route.answer(route.prepare(request), Trace())) as answer,
        ):
            await anext(answer)  # it is accepted
            await anext(answer)
    except UpstreamFault as fault:
        if fault.marks_route and not isinstance(fault, (UpstreamTimeout, UpstreamOverloaded)):
            route.health.probe_failed(kind_of(fault), owes_an_answer=True)
    except (TimeoutError, Refusal, EngineOverflow, WorkaroundNeeded):
        pass
    else:
        route.health.succeeded()
    finally:
        slots.release(NO_TEAM)
