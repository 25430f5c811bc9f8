"""The arithmetic of a context window, shared by `count_tokens` and every generation."""

from dataclasses import dataclass, replace

from ..conversation import Request
from ..errors import ContextOverflow
from ..upstreams.providers.errors import EngineOverflow
from .counter import Count

CERTAIN_OVERFLOW = 1.5  # windows; tokenizers differ by up to about this much on the same text
LEAST_THINKING = 1024


@dataclass(frozen=True, slots=True)
class Window:
    """A route's context window, and the output that it leaves room for. `size` is None if unknown."""

    size: int | None
    margin: int
    output_limit: int | None
    shared: bool = True  # false where output has a limit of its own, and does not draw on the window

    def available(self, prompt_tokens: int) -> int | None:
        if self.size is None:
            return self.output_limit
        room = max(0, self.size - self.margin - prompt_tokens)
        if room and not self.shared:
            return self.output_limit or self.size
        return min(room, self.output_limit or room)

    def fits(self, prompt_tokens: int) -> bool:
        return self.available(prompt_tokens) != 0

    def grant(self, prompt_tokens: int, asked: int | None) -> int | None:
        available = self.available(prompt_tokens)
        return asked if asked is None or available is None else min(asked, available)

    def fits_uncounted(self, bound: int, asked: int | None) -> bool:
        """Whether every prompt up to this size gets the same grant, so that no count could change it."""
        return self.fits(bound) and self.grant(bound, asked) == self.grant(0, asked)

    def with_room_for(self, count: Count, asked: int | None) -> Count:
        """The count, with no more allowance for files than leaves the grant as it would be without them."""
        if not (count.file_guess and self.size):
            return count
        rest = count.tokens - count.file_guess
        output = (self.grant(rest, asked) if self.shared else None) or 1
        excess = min(count.file_guess, max(0, count.tokens + self.margin + output - self.size))
        return replace(
            count,
            tokens=count.tokens - excess,
            likely=count.likely - excess,
            media_guess=count.media_guess - excess,
            file_guess=count.file_guess - excess,
        )

    def narrowed_by(self, overflow: EngineOverflow) -> "Window":
        return replace(self, size=min(filter(None, (self.size, overflow.window)), default=None))

    def overflow(self, prompt_tokens: int) -> ContextOverflow:
        maximum = prompt_tokens - 1 if self.size is None else max(0, self.size - self.margin - 1)
        return ContextOverflow(max(prompt_tokens, maximum + 1), maximum)


def fit(
    window: Window, count: Count, asked: int | None, min_output: int, *, cuts_silently: bool
) -> int | None:
    """The output limit to send for a counted prompt."""
    narrowed = replace(window, margin=window.margin + min_output - 1)
    if narrowed.fits(count.tokens):
        return window.grant(count.tokens, asked)
    if (
        count.exact
        or count.source == "engine"
        or cuts_silently
        or count.likely > CERTAIN_OVERFLOW * (window.size or 0)
    ):
        raise narrowed.overflow(count.tokens)
    return window.grant(0, asked)  # the estimate may be high, so the engine decides


def refit(
    window: Window, count: Count, overflow: EngineOverflow, sent: int | None, min_output: int
) -> tuple[int, int]:
    """The prompt's size, and a lower output limit than the one that the engine has just refused."""
    window = window.narrowed_by(overflow)
    true_size = max(
        overflow.prompt_tokens or 0, count.tokens if count.exact or count.source == "engine" else 0
    )
    for size in [true_size] if true_size else [count.tokens, count.likely]:
        granted = window.grant(size, sent)
        if granted and sent and min_output <= granted < sent:
            return size, granted
    raise window.overflow(true_size or count.tokens)


def with_output_limit(request: Request, limit: int) -> Request:
    """A thinking budget shrinks in proportion, so that the answer keeps its share."""
    thinking = request.thinking
    if thinking and thinking.budget and request.max_tokens:
        share = max(thinking.budget * limit // request.max_tokens, LEAST_THINKING)
        thinking = replace(thinking, budget=max(1, min(thinking.budget, share, limit - 1)))
    return replace(request, max_tokens=limit, thinking=thinking)
