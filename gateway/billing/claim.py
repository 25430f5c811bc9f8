"""The most that a request can use, and how much of that is to be held."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from enum import Enum

from ..store.rows import LoweredBy
from .money import RateCard

FIRST_SLICE = 1024  # output tokens
LEAST_GROWTH = 64  # of a batch line's slice, or past the batch's half it would take a write for each chunk
LARGE_SHARE = 10  # a worst case is large if the free credit would not pay for this many of them
_RECORDING_RATES = (
    "audio_input",
    "cached_audio_input",
    "video_input",
)  # a guess stands for their tokens


class OutputLimit(Enum):
    """What bounds a request's output, and so how it is held."""

    ASKED = "the caller's own limit, which is held whole"
    WATCHED = "none, but output can be counted as it comes, so a slice can be held"
    UNWATCHED = "none, and the model may reason unseen"
    DEMANDED = "the same, but the protocol demands a limit, so the upstream gets one"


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
    margin: int = 0  # how many of `prompt_tokens` allow for an estimate's error
    file_guess: int = 0  # how many more of them are a guess at files and recordings
    kinds: tuple[str, ...] = ()  # the token rates that it can incur, beside those of text
    service_tier: str | None = None  # the one asked for; the provider may serve the standard one instead
    limited_by: LoweredBy = "window"  # why `output_tokens` is less than was asked for, if it is

    def cost(self, output_tokens: int) -> int:
        if (rates := self.rates) is None:
            return 0
        tokens = self.prompt_tokens, output_tokens * self.choices, self.kinds
        cost = rates.worst_cost(*tokens)
        if self.service_tier:
            cost = max(cost, rates.tier(self.service_tier).worst_cost(*tokens))
        return cost + rates.cost(self.units) if self.units else cost

    def tokens(self, output_tokens: int) -> int:
        """What counts against a minute's limit: of the output, only a limit that the caller set."""
        prompt_tokens = self.prompt_tokens - self.margin - self.file_guess
        return prompt_tokens + (output_tokens * self.choices if self.limit is OutputLimit.ASKED else 0)

    def affordable_output(self, funds: int) -> int:
        """Below zero if the funds do not pay for the prompt."""
        if self.cost(self.output_tokens) <= funds:
            return self.output_tokens
        # Searched for, since the cost is the highest of several lines.
        return bisect_right(range(self.output_tokens), funds, key=self.cost) - 1

    def without_guesses(self, funds: int) -> "Claim":
        """What decides a refusal or a lower limit.

        A margin counts only while the funds cover it, and never takes the prompt into a dearer tier.
        """
        claim = self
        if claim.file_guess:
            kinds = tuple(name for name in claim.kinds if name not in _RECORDING_RATES)
            claim = replace(
                claim, prompt_tokens=claim.prompt_tokens - claim.file_guess, file_guess=0, kinds=kinds
            )
        if claim.margin and (claim.cost(1) > funds or claim._margin_changes_tier()):
            claim = replace(claim, prompt_tokens=claim.prompt_tokens - claim.margin, margin=0)
        return claim

    def _margin_changes_tier(self) -> bool:
        cards = (self.rates, self.rates.tier(self.service_tier)) if self.rates else ()
        likely = self.prompt_tokens - self.margin
        return any(likely <= start < self.prompt_tokens for card in cards for start, _ in card.above)

    def first_hold(self, affordable: int, funds: int, free: int) -> int:
        """The output tokens to hold at admission, of those that the funds pay for."""
        if self.limit is OutputLimit.WATCHED:
            worst = self.cost(self.output_tokens)
            if worst and (worst * LARGE_SHARE > free or worst > free - funds // 2):
                return min(affordable, FIRST_SLICE)
        elif self.limit is not OutputLimit.ASKED and affordable < self.output_tokens:
            # More than half, so that one runs at a time; less than all, so that small calls still run.
            return max(1, self.affordable_output(funds - funds // LARGE_SHARE), affordable // 2 + 1)
        return affordable
