"""Whether a hyphen at a line's end belongs to the word. The rest of the document is the dictionary."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

_WORD = re.compile(r"\w+(?:-\w+)*")
_OPEN_WORD = re.compile(r"\w+(?:- ?\w+)*")
_CONJUNCTIONS = ("and", "und", "oder")  # as in "pre- and post-war"
_LAST_WORD = re.compile(r"(?<![\w-])(\w++(?:-\w++)*+)-$")


class Break(NamedTuple):
    """The word before a hyphen that ends a line, and the word that starts the next."""

    left: str
    right: str


def line_breaks(lines: list[str]) -> list[Break]:
    found = ((_LAST_WORD.search(line.rstrip()), _WORD.match(after)) for line, after in pairwise(lines))
    return [Break(left[1], right[0]) for left, right in found if left and right]


def rejoined(pages: list[str], breaks: list[list[Break]]) -> list[str]:
    """The pages have each of their breaks joined, with or without its hyphen, or still open."""
    words = Counter(word for page in pages for word in _WORD.findall(page.lower()))
    lowered = [Break(left.lower(), right.lower()) for page in breaks for left, right in page]
    words.subtract(form for left, right in lowered for form in (left + right, f"{left}-{right}"))
    # Word processors and browsers break lines only at hyphens that were typed.
    breaks_words = any(words[left + right] > 0 for left, right in lowered)

    def spelling(left: str, right: str) -> str:
        first, second = left.lower(), right.lower()
        if words[first + second] > 0:
            return left + right
        if right in _CONJUNCTIONS:
            return f"{left}- {right}"
        is_one_word = (
            breaks_words
            and (left + right).isalpha()
            and right.islower()
            and words[f"{first}-{second}"] <= 0
            and not all(len(half) > 2 and words[half] > 0 for half in (first, second))
        )
        return left + right if is_one_word else f"{left}-{right}"

    def mended(page: str, own: list[Break]) -> str:
        forms = {f"{left}{gap}{right}": spelling(left, right) for left, right in own for gap in ("", "- ")}
        return _OPEN_WORD.sub(lambda word: forms.get(word[0], word[0]), page) if own else page

    return list(map(mended, pages, breaks))
