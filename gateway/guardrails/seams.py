"""The places where two text parts meet. A provider may join them, so a value can stand across one."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from .detector import CLEAN, Verdict
from .spans import Span, merged, reading
from .texts import Item

REACH = 200  # characters on each side


class _Excerpt(NamedTuple):
    part: Item
    start: int  # in the part's reading
    text: str


class Seam:
    """The text round one such place, or round several that are close together."""

    def __init__(self, excerpts: list[_Excerpt]) -> None:
        self._excerpts, self.first = excerpts, excerpts[0].part
        self._starts = [0, *accumulate(len(each.text) for each in excerpts)]
        self.item = Item("text", "".join(each.text for each in excerpts) + "\n.")  # so it is never JSON

    def shares(self, span: Span) -> list[tuple[Item, Span]]:
        """The stretch that each part has of a span."""
        shares = []
        for index in range(bisect_right(self._starts, span.start) - 1, len(self._excerpts)):
            (part, start, text), at = self._excerpts[index], self._starts[index]
            if at >= span.end:
                break
            begins, ends = max(span.start - at, 0), min(span.end - at, len(text))
            shares.append((part, Span(start + begins, start + ends, span.label)))
        return shares


def seams_of(run: list[Item]) -> Iterator[Seam]:
    """`run` is parts that follow one another."""
    excerpts: list[_Excerpt] = []
    for part in run:
        if len(text := reading(part.content)) <= 2 * REACH:
            excerpts.append(_Excerpt(part, 0, text))
            continue
        if excerpts:
            yield Seam([*excerpts, _Excerpt(part, 0, text[:REACH])])
        excerpts = [_Excerpt(part, len(text) - REACH, text[-REACH:])]
    if len(excerpts) > 1:
        yield Seam(excerpts)


def found_across(seams: Iterable[Seam], verdicts: Mapping[Item, Verdict]) -> dict[Item, Verdict]:
    """New verdicts for the parts that have a share of what was found at a seam.

    A value that is found within one part ends there, or an address would take the next part's first word.
    """
    flagged, added = dict[Item, Verdict](), defaultdict[Item, list[Span]](list)
    for seam in seams:
        verdict = verdicts.get(seam.item, CLEAN)
        if verdict.is_flagged:
            flagged[seam.first] = verdict
        for shares in map(seam.shares, verdict.spans):
            if len(shares) > 1 and not any(_overlaps(verdicts.get(part, CLEAN), s) for part, s in shares):
                for part, span in shares:
                    added[part].append(span)
    return flagged | {
        part: Verdict(merged([*verdicts.get(part, CLEAN).spans, *spans])) for part, spans in added.items()
    }


def _overlaps(verdict: Verdict, span: Span) -> bool:
    index = bisect_right(verdict.spans, span.start, key=lambda each: each.end)
    return index < len(verdict.spans) and verdict.spans[index].start < span.end
