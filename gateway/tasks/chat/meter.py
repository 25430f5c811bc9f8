"""Watching an answer that has no output limit, so that it never runs past its hold."""

import math
from dataclasses import replace

from ...context.counter import Counter
from ...context.vocabulary import TextCounter
from ...conversation import CallFragment, Finish, Fragment, ReasoningFragment, TextFragment, Usage
from ...scope import Scope


def text_of(fragment: Fragment) -> str:
    if isinstance(fragment, CallFragment):
        return (fragment.name or "") + fragment.arguments
    return fragment.text if isinstance(fragment, (TextFragment, ReasoningFragment)) else ""


class Meter:
    """Lets output through, and extends the ticket's hold for it, until the credit is used.

    While credit is plentiful a byte stands for a token, so nothing is tokenised.
    """

    def __init__(self, scope: Scope, counter: Counter, held: int, choices: int) -> None:
        """`held` is in output tokens for each choice."""
        self.used = 0
        self.exhausted = False
        self.splits_text = True  # the start of a fragment can be given without the rest
        self._scope, self._counter, self._choices = scope, counter, choices
        self._held = held * choices
        self._reported = self._longest_step = 0
        self._uncounted: list[str] = []
        self._count: TextCounter | None = None

    async def admit(self, fragments: list[Fragment]) -> list[Fragment]:
        if self._count is None and await self._admit_by_size(fragments):
            return fragments
        count = self._count or await self._start_counting()
        before = self.used
        for position, fragment in enumerate(fragments):
            if isinstance(fragment, Usage):
                self.used = max(self.used, fragment.output)
            elif text := text_of(fragment):
                tokens = count(text)
                if not await self._covers(self.used + tokens, wait=True):
                    self.exhausted = True
                    self._scope.ticket.note_funds_exhausted()
                    # A report that came with it is kept, so that the log shows all that the upstream did.
                    reports = [each for each in fragments[position:] if isinstance(each, Usage)]
                    return [*fragments[:position], *self._affordable_start(fragment, tokens, count), *reports]
                self.used += tokens
        # An engine that reports as it goes is billed for each piece that it sends, so it is stopped in time.
        kinds = set(map(type, fragments))
        self._longest_step = max(self._longest_step, self.used - before)
        if (
            Usage in kinds
            and Finish not in kinds
            and not await self._covers(self.used + self._longest_step, wait=True)
        ):
            self.exhausted = True
            self._scope.ticket.note_funds_exhausted()
        return fragments

    async def _admit_by_size(self, fragments: list[Fragment]) -> bool:
        most, reported, texts = self.used, self._reported, []
        for fragment in fragments:
            if isinstance(fragment, Usage):
                reported = fragment.output
            else:
                texts.append(text_of(fragment))
                most += len(texts[-1].encode())
        most = max(most, reported)
        if most > self._held and not await self._covers(most, wait=False):
            return False
        self.used, self._reported = most, reported
        self._uncounted += texts
        return True

    async def _start_counting(self) -> TextCounter:
        count = self._count = await self._counter.text_counter()
        self.used = max(self._reported, await self._scope.share.run(lambda: count("".join(self._uncounted))))
        self._uncounted = []
        return count

    async def _covers(self, tokens: int, *, wait: bool) -> bool:
        if tokens > self._held:
            self._held = (
                await self._scope.ticket.extend(math.ceil(tokens / self._choices), wait=wait) * self._choices
            )
        return tokens <= self._held

    def _affordable_start(self, fragment: Fragment, tokens: int, count: TextCounter) -> list[Fragment]:
        """An upstream may send a whole answer as one piece."""
        left = self._held - self.used
        if not (isinstance(fragment, TextFragment) and self.splits_text) or fragment.logprobs or left <= 0:
            return []
        start = fragment.text[: len(fragment.text) * left // tokens]
        self.used += min(left, count(start))
        return [replace(fragment, text=start)]
