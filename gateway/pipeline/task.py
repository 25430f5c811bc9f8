"""What the pipeline needs from each kind of model call."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from typing import Generic, TypeVar

from ..billing.claim import Claim
from ..billing.holds import Grant
from ..billing.money import RateCard
from ..errors import BadRequest, ContextOverflow
from ..guardrails.guard import Guard
from ..models.catalog import Destination
from ..scope import Scope
from ..store.rows import UsageSource
from ..upstreams.providers.errors import EngineOverflow
from ..upstreams.workarounds import WorkaroundNeeded

T = TypeVar("T")
Measured = tuple[dict[str, int], UsageSource]


class Task(ABC, Generic[T]):
    """One call's own part of the paid path.

    If guardrails bind it, the pipeline calls `screen`. For each route that it tries, it calls `claim`, holds
    that, and calls `grant` and `run`. After the one that answers, it charges what `measure` gives.
    """

    scope: Scope  # set by the pipeline, before all else
    is_accepted = False  # the upstream has answered the running attempt with a 200
    max_tokens: int | None = None  # the caller's own output limit
    usage: dict[str, int]  # what `run` has used so far, by the name of its rate
    usage_source: UsageSource = "reported"
    reported_cost: int | None = None  # what the upstream says that it charged for that, in picodollars
    closing: T | None = None  # a stream's last piece, which leaves only once the charge is on disk

    @abstractmethod
    async def screen(self, guard: Guard) -> None:
        """Replaces all that it would send with what the guard gives for it."""

    @abstractmethod
    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        """Fits the call to the route, and gives its worst case. Unless `counted`, that may be a loose one."""

    @abstractmethod
    def run(self, destination: Destination) -> AsyncGenerator[T]:
        """Calls the upstream and yields the result: once, or piece by piece for a stream."""

    def conversation(self) -> bytes | None:
        """A digest of what every call has that can use this one's prompt cache, to keep them on one route."""
        return None

    async def recount(self, destination: Destination) -> int:
        """The prompt tokens of a loose claim, counted. It may be called while `run` is under way."""
        return (await self.claim(destination, counted=True)).prompt_tokens

    async def grant(self, grant: Grant) -> None:
        """Takes the output that the credit pays for, which may be less than the claim's."""

    async def refit(self, cause: EngineOverflow | WorkaroundNeeded) -> Claim:
        """The claim for another `run`, after the upstream has refused this one. Raises if none fits."""
        raise BadRequest("the input is too long for this model", code=ContextOverflow.code) from None

    async def measure(self) -> Measured:
        """What the last `run` used, whether it ended or was closed."""
        return self.usage, self.usage_source

    def card(self, rates: RateCard) -> RateCard:
        """The service tier or variant of `rates` that applies to what `measure` has just given."""
        return rates

    async def measure_failed(self) -> Measured | None:
        """What the upstream had done when the last `run` raised, if anything."""
        return None

    @property
    def usage_is_known(self) -> bool:
        """Whether `measure` would be right if a stream that the upstream has accepted were closed now."""
        return False
