"""Trying a model's routes, and then its fallbacks, until one begins to answer."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..billing.standing import is_trial
from ..config import RoutingConfig
from ..errors import (
    ContextOverflow,
    ModelNotAllowed,
    OutOfCredit,
    RateLimited,
    Refusal,
    Unsupported,
    UpstreamFault,
)
from ..logs import about
from ..models.catalog import Destination, Model
from ..models.lookup import may_use
from ..store.rows import Key, Team
from ..trace import Trace
from ..upstreams.providers.errors import UpstreamTimeout

T = TypeVar("T")
log = logging.getLogger(__name__)


class RouteFull(Exception):
    """The route has no free slot just now. It is no fault, and never reaches a caller."""


class ModelBusy(RateLimited):
    code = "model_busy"


class Dispatch(Protocol):
    """One call to a model, as failover sees it."""

    key: Key
    team: Team
    trace: Trace

    def conversation(self) -> bytes | None:
        """A digest that is the same for calls which share a prompt cache."""

    async def queue(self, full: list[Destination]) -> Destination:
        """Waits until one of the routes has a slot for the next attempt."""


def note_fault(destination: Destination, fault: UpstreamFault, call: Dispatch) -> None:
    team, upstream = call.team, destination.route.upstream.name
    destination.route.health.failed(fault, team.id, is_witness=not is_trial(team))
    call.trace.note_fault(destination.model.id, upstream)
    cause = f" ({type(fault.__cause__).__name__})" if fault.__cause__ else ""
    log.warning(
        "%s on upstream %s: %s%s",
        destination.model.id,
        upstream,
        fault.message,
        cause,
        extra=about(call.trace.inference_id),
    )


async def fail_over(
    model: Model, routing: RoutingConfig, call: Dispatch, attempt: Callable[[Destination], Awaitable[T]]
) -> T:
    """Goes round the routes, and again round those whose fault may pass. `attempt` may raise RouteFull."""
    team = call.team
    candidates, failures = _in_order(model, routing, call), _Failures(call)
    for round_number in range(routing.retries + 1):
        if round_number:
            await asyncio.sleep(routing.backoff * 2 ** (round_number - 1) * random.uniform(0.5, 1))
        retryable: list[Destination] = []
        full: list[Destination] = []
        while candidates or full:
            must_wait = bool(full) and not (candidates and _is_as_good(candidates[0], full[0], team))
            destination = full[0] if must_wait else candidates.pop(0)
            if destination.model is not model and not failures.allow_fallback(model):
                break
            call.trace.can_fail_over = bool(candidates) and not candidates[0].route.health.is_avoided_by(
                team.id
            )
            try:
                if must_wait:
                    destination = await call.queue(full)
                return await attempt(destination)
            except RouteFull:
                full.append(destination)
            except Refusal as refusal:
                if not failures.record(destination, refusal):
                    raise
                if _is_retryable(destination, refusal, team):
                    retryable.append(destination)
                if must_wait:  # one wait in vain is enough for them all
                    full = [each for each in full if each is not destination]
                    full = [] if isinstance(refusal, ModelBusy) else full
        if not (candidates := retryable):
            break
    raise failures.fault or failures.misfit or UpstreamFault("the model has no route in service")


@dataclass(slots=True)
class _Failures:
    """Why the routes tried so far did not answer."""

    call: Dispatch
    fault: UpstreamFault | None = None  # the latest; one that a retry may fix outranks one that it cannot
    misfit: Refusal | None = None  # the first route that could not carry the request

    def record(self, destination: Destination, refusal: Refusal) -> bool:
        """False if the refusal is the answer, whatever other routes there are."""
        if isinstance(refusal, UpstreamFault):
            note_fault(destination, refusal, self.call)
            if self.fault is None or self.fault.final or not refusal.final:
                self.fault = refusal
            return True
        if isinstance(refusal, (ContextOverflow, Unsupported)) and not refusal.final:
            self.misfit = self.misfit or refusal  # another route may have a larger window, or carry the field
            return True
        # After a fault, it is only this substitute that is too dear or barred, and the fault is the answer.
        return isinstance(refusal, (OutOfCredit, RateLimited, ModelNotAllowed)) and self.fault is not None

    def allow_fallback(self, model: Model) -> bool:
        """A fallback stands in for a model that fails, not for one that refuses the request."""
        return bool(self.fault or not self.misfit or not model.serving)


def _in_order(model: Model, routing: RoutingConfig, call: Dispatch) -> list[Destination]:
    """A failing route comes last: it is better to try it than to refuse."""
    conversation = call.conversation if routing.affinity else None
    models = [model, *(each for each in model.fallbacks if may_use(call.key, each))]
    destinations = [each for one in models for each in one.in_order(conversation)]
    if len(destinations) > 1:
        destinations.sort(key=lambda each: each.route.health.is_avoided_by(call.team.id))
    return destinations


def _is_as_good(other: Destination, full: Destination, team: Team) -> bool:
    """A call waits for a full route rather than take a fallback, which may be dearer, or a failing route."""
    is_avoided = other.route.health.is_avoided_by(team.id)
    return other.model is full.model and is_avoided <= full.route.health.is_avoided_by(team.id)


def _is_retryable(destination: Destination, refusal: Refusal, team: Team) -> bool:
    if not isinstance(refusal, UpstreamFault) or isinstance(refusal, UpstreamTimeout):
        return False
    return not (refusal.final or refusal.retry_after or destination.route.health.is_avoided_by(team.id))
