"""The paid path of a tool's call: held before it, bounded in time, and charged once if it succeeds."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from ...billing.claim import Claim
from ...billing.money import RateCard, dollars, picodollars
from ...config.tools import ToolConfig
from ...context.vocabulary import TextCounter
from ...conversation import Text, ToolCall, ToolResult
from ...limits.patience import wait_out
from ...models.catalog import Model
from ...scope import Scope
from .toolset import MOST_TOKENS, ToolFailed, Toolset

LEAST_TOKENS = 100  # that a result keeps, however full the window is
_CUT = "\n[The rest is cut off.]"
_MOST_CHARACTERS = 8  # that a token is taken to have, so that a huge result is not counted whole


@dataclass(frozen=True, slots=True)
class Fee:
    """What one call of a tool costs."""

    name: str  # in the log, in place of a model's id
    rate: str  # in `rates.RATES`
    settings: ToolConfig


@asynccontextmanager
async def paid_call(scope: Scope, fee: Fee) -> AsyncIterator[None]:
    """Charges the scope's ticket for the block, unless that raises or takes too long."""
    ticket, caller, seconds = scope.ticket, scope.caller, fee.settings.timeout
    rates, usage = RateCard({fee.rate: dollars(picodollars(fee.settings.price))}), {fee.rate: 1}
    ticket.note_request(fee.name, streamed=False, max_tokens=None)
    await wait_out(partial(ticket.hold, Claim(rates, 0, units=usage)), caller.pause)
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise ToolFailed(f"The tool gave no result in {seconds:g} seconds.", code="tool_timeout") from None
    await ticket.charge(rates, usage, "counted")


class PricedToolset(Toolset):
    """A toolset that the operator has set up, with a price for each call."""

    max_rounds = 10

    def __init__(self, model: Model, fee: Fee) -> None:
        self.model = model  # that reads the results
        self.fee = fee

    def recipient(self, call: ToolCall) -> str:
        return self.fee.name

    @abstractmethod
    async def perform(self, scope: Scope, call: ToolCall) -> tuple[ToolCall, str]:
        """Runs the call once its price is held, and gives its result. It is cancelled at the time-out."""

    @abstractmethod
    def shown(self, call: ToolCall, text: str) -> ToolCall:
        """The call as it ends, with no more than the model has read, so that a later turn fits too."""

    async def run(self, scope: Scope, call: ToolCall, room: int | None) -> tuple[ToolCall, ToolResult]:
        async with paid_call(scope, self.fee):
            call, text = await self.perform(scope, call)
        count = await self.model.preferred.counter.text_counter()
        most = MOST_TOKENS if room is None else min(MOST_TOKENS, max(LEAST_TOKENS, room // 2))
        text = await scope.share.run(_cut, text, most, count)
        return self.shown(call, text), ToolResult(call.id, [Text(text)])


def _cut(whole: str, most: int, count: TextCounter) -> str:
    """The start of it that has at most so many tokens."""
    text = whole[: most * _MOST_CHARACTERS]
    while (size := count(text)) > most:
        text = text[: len(text) * most // size]
    return text + _CUT if len(text) < len(whole) else whole
