"""The most that a request can use, and how much of that is to be held."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from enum import Enum

from ..store.rows import LoweredBy
from .money import RateCard

FIRST_SLICE = 1024  # output tokens
LEAST_GROWTH = 64  # of a batch line's slice, or past the batch's half it would take a write for each chunk
LARGE_SHARE = 10  # a worst case is large if the free credit would not pay for this many of them
_RECORDING_RATES = ("audio_input", "cached_audio_input", "video_input")


class OutputLimit(Enum):
    """What bounds a request's output, and so how it is held."""

    ASKED = "the caller's own limit, which is held whole"
    WATCHED = "none, but output can be counted as it comes, so a slice can be held"
    UNWATCHED = "none, and the model may reason unseen, so its worst case is held"
    DEMANDED = "the same, but the protocol or the operator demands a limit, so it can be lowered"


@dataclass(slots=True)
class Claim:
    """A request's worst case."""

    rates: RateCard | None
    prompt_tokens: int
    output_tokens: int = 0  # per choice; the one figure that may be lowered to what the credit pays for
    choices: int = 1
    limit: OutputLimit = OutputLimit.ASKED
    units: dict[str, int] = field(default_factory=dict)  # images, seconds and the like, by their rate's name
    loose: bool = False  # `prompt_tokens` is a cheap upper bound
    batched: bool = False
    owed: int = 0  # for earlier steps of the same work: held until it commits, but as good as spent
    margin: int = 0  # how many of `prompt_tokens` allow for an estimate's error; no limit counts them
    file_tokens: int = 0  # beside them: the most that files, recordings and tools' results can come to
    kinds: tuple[str, ...] = ()  # the token rates that it can incur, beside those of text
    service_tier: str | None = None  # the one asked for; the provider may serve the standard one instead
    limited_by: LoweredBy = "window"  # why `output_tokens` is less than was asked for, if it is

    def cost(self, output_tokens: int) -> int:
        if (rates := self.rates) is None:
            return 0
        tokens = self.prompt_tokens + self.file_tokens, output_tokens * self.choices, self.kinds
        cost = rates.worst_cost(*tokens)
        if self.service_tier:
            cost = max(cost, rates.tier(self.service_tier).worst_cost(*tokens))
        return cost + rates.cost(self.units) if self.units else cost

    def tokens(self, output_tokens: int) -> int:
        """What counts against a minute's limit: of the output, only a limit that the caller set."""
        prompt_tokens = self.prompt_tokens - self.margin
        return prompt_tokens + (output_tokens * self.choices if self.limit is OutputLimit.ASKED else 0)

    def affordable_output(self, funds: int) -> int:
        """Below zero if the funds do not pay for the prompt."""
        if self.cost(self.output_tokens) <= funds:
            return self.output_tokens
        # Searched for, since the cost is the highest of several lines.
        return bisect_right(range(self.output_tokens), funds, key=self.cost) - 1

    @property
    def without_files(self) -> "Claim":
        if not self.file_tokens:
            return self
        return replace(
            self, file_tokens=0, kinds=tuple(name for name in self.kinds if name not in _RECORDING_RATES)
        )

    def first_hold(self, affordable: int, funds: int, free: int) -> int:
        """The output tokens to hold at admission, of those that the funds pay for."""
        if self.limit is OutputLimit.WATCHED:
            worst = self.cost(self.output_tokens)
            if worst and (worst * LARGE_SHARE > free or worst > free - funds // 2):
                return min(affordable, FIRST_SLICE)
        return affordable
