"""A text that is still growing, on its way through a guardrail. Each stage holds back what may yet change."""

import re
from abc import ABC, abstractmethod

from .guard import Guard
from .patterns import Patterns
from .rules import Rule
from .spans import Span, spliced
from .texts import Item

LOOK_BEHIND = 256  # characters that a pattern can see of what has gone out
GROWTH = 8  # a long text is checked again once it has grown by one part in so many, which keeps that linear
_SENTENCES = re.compile(r".*(?:\n|[。！？]|[a-z]{3}[.!?]\s)", re.DOTALL)


class Stage(ABC):
    """One guardrail's check of one text."""

    def __init__(self, guard: Guard, rule: Rule) -> None:
        self.guard, self.rule = guard, rule
        self.text = ""
        self.has_changed = False
        self._look_at = 0  # the length of `text` at which to look again

    async def feed(self, text: str, *, is_last: bool) -> str:
        """What can go out now."""
        self.text += text
        if not self.text or not (is_last or (text and len(self.text) >= self._look_at)):
            return ""
        given = await self.release(is_last=is_last)
        self._look_at = len(self.text) + max(0, len(self.text) - 2 * LOOK_BEHIND) // GROWTH
        return given

    @abstractmethod
    async def release(self, *, is_last: bool) -> str: ...

    def sentences_end(self, *, is_last: bool) -> int:
        if is_last:
            return len(self.text)
        found = _SENTENCES.match(self.text)
        return found.end() if found else 0

    def masked(self, text: str, spans: list[Span]) -> str:
        if spans:
            if self.rule.config.blocks:
                raise self.guard.blocked(self.rule, "output")
            self.has_changed = True
            self.guard.note(self.rule, "masked")
        return spliced(text, spans, self.guard.vault.withhold)


class _ByMatch(Stage):
    """Holds from where a match may have begun."""

    _given = 0  # of `text`

    async def release(self, *, is_last: bool) -> str:
        guard, patterns, start = self.guard, self.rule.detector, self._given
        assert isinstance(patterns, Patterns)
        text = self.text if is_last else self.text[: max(start, guard.vault.settled(self.text))]
        with guard.judging(self.rule, "output"):
            found = patterns.settled_at_once(text, start, is_whole=is_last)
            cut, spans = found or await guard.subject.share.run(
                patterns.settled, text, start, is_whole=is_last
            )
        spans = guard.outside_placeholders(text, spans)
        kept = max(0, cut - LOOK_BEHIND)
        self.text, self._given = self.text[kept:], cut - kept
        return self.masked(text[start:cut], [Span(s.start - start, s.end - start, s.label) for s in spans])


class _BySentence(Stage):
    """Checks each sentence or line as it ends."""

    async def release(self, *, is_last: bool) -> str:
        cut = self.sentences_end(is_last=is_last)
        text, self.text = self.text[:cut], self.text[cut:]
        if not text:
            return ""
        checked = await self.guard.output(text, [self.rule])
        self.has_changed |= checked != text
        return checked


class _ByWhole(Stage):
    """Has all of the text so far judged as sentences end. Nothing goes out that has not been judged."""

    _given = ""
    _judged = 0

    async def release(self, *, is_last: bool) -> str:
        guard, rule, cut = self.guard, self.rule, self.sentences_end(is_last=is_last)
        if cut <= self._judged and not is_last:
            return ""
        item, self._judged = Item("text", self.text[:cut]), cut
        verdict = (await guard.asker.verdicts(rule, {item: "assistant"}, "output")).get(item)
        text = item.content if verdict is None or verdict.rewritten is None else verdict.rewritten
        if text != item.content:
            self.has_changed = True
        is_too_late = not text.startswith(self._given)  # to change what has gone out
        if is_too_late or (verdict and verdict.is_flagged) or (self.has_changed and rule.config.blocks):
            raise guard.blocked(rule, "output")
        if self.has_changed:
            guard.note(rule, "masked")
        end = len(text) - (verdict.holdback if verdict and not is_last else 0)
        new = text[len(self._given) : max(0, end)]
        self._given += new
        return new


def stage_for(guard: Guard, rule: Rule) -> Stage:
    if isinstance(rule.detector, Patterns):
        return _ByMatch(guard, rule)
    return _BySentence(guard, rule) if rule.detector.finds_spans else _ByWhole(guard, rule)
