"""Finding and replacing stretches of a text. JSON is read with its escapes undone, and stays JSON."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import orjson

_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')
_OPENING = re.compile(r'\s*[\[{"]')


class Span(NamedTuple):
    """A stretch of a text's `reading`, and the label of its placeholder."""

    start: int
    end: int
    label: str


def is_json(text: str) -> bool:
    if not _OPENING.match(text):
        return False
    try:
        orjson.loads(text)
    except ValueError:
        return False
    return True


def reading(text: str) -> str:
    """The text as a model understands it: in JSON, `Jos\\u00e9` is a name, and `\\n` ends a word."""
    if "\\" not in text or not is_json(text):
        return text
    quoted = text.replace("\\\\", "\\u005c").replace('\\"', '"').replace('"', '\\"')
    unescaped: str = json.loads(f'"{quoted}"', strict=False)
    return unescaped


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order. Those that overlap become one, with the label of the first and longest."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end, each.label)):
        if joined and span.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
        elif span.start < span.end:
            joined.append(span)
    return joined


def without(spans: list[Span], holes: list[Span]) -> Iterator[Span]:
    """What is left of the spans. Neither list overlaps itself, and both are in order."""
    first = 0
    for start, end, label in spans:
        while first < len(holes) and holes[first].end <= start:
            first += 1
        for index in range(first, len(holes)):
            if holes[index].start >= end:
                break
            if start < holes[index].start:
                yield Span(start, holes[index].start, label)
            start = holes[index].end
        if start < end:
            yield Span(start, end, label)


def replaced(text: str, spans: list[Span], substitute: Callable[[str, str], str]) -> str:
    """`substitute` is given each span's label and value. The spans are `merged`."""
    if not spans:
        return text
    if not is_json(text):
        return spliced(text, spans, substitute)
    shift = first = 0  # how much shorter the reading is so far; the first span that is not yet passed

    def edit(literal: re.Match[str]) -> str:
        nonlocal shift, first
        written, is_string = literal[0], literal[0][0] == '"'
        value = (orjson.loads(written) if "\\" in written else written[1:-1]) if is_string else written
        start = literal.start() - shift + is_string
        shift += len(written) - len(value) - 2 * is_string
        while first < len(spans) and spans[first].end <= start:
            first += 1
        inside = []
        for index in range(first, len(spans)):
            begins, ends, label = spans[index]
            if begins >= start + len(value):
                break
            inside.append(Span(max(0, begins - start), min(len(value), ends - start), label))
        return orjson.dumps(spliced(value, inside, substitute)).decode() if inside and value else written

    return _LITERAL.sub(edit, text)


def spliced(text: str, spans: Iterable[Span], substitute: Callable[[str, str], str]) -> str:
    pieces, position = list[str](), 0
    for start, end, label in spans:
        pieces += text[position:start], substitute(label, text[start:end])
        position = end
    return "".join(pieces) + text[position:]
