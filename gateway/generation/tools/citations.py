"""Turns the markers in a model's text into citations, as the text comes."""

import re
from bisect import bisect_left
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlsplit

from ...conversation import Event, Link, PartDelta, PartEnd, PartStart, Request, Text
from ...dialects.passages import MARKER, MARKER_START, Citation, CitedText, Passage
from ...dialects.web_search import Page
from ..hooks import Hook
from .toolset import Toolset

Source = TypeVar("Source")

MAX_QUOTE = 150  # characters of a page, as at Anthropic
_STATEMENT_END = re.compile(r"[.!?。]\s+|\n")
_ADDRESS = re.compile(r"https?://[^\s<>\"\]]+")


def hooks_of(toolsets: Sequence[Toolset], request: Request) -> list[Hook]:
    """Those that an answer with these tools needs. One takes out all markers, so that their places agree."""
    if not toolsets:
        return []
    sources = ChainMap(*(cast(Any, toolset.sources) for toolset in toolsets))
    # As at OpenAI, whose clients show only the text. It would spoil JSON.
    writes_links = bool(
        request.original and request.original.dialect == "responses" and not request.output_format
    )
    return [
        Citations(sources, writes_links=writes_links),
        *(hook for each in toolsets for hook in each.hooks),
    ]


def markers_in(text: str, sources: Mapping[str, Source]) -> Iterator[tuple[re.Match[str], Source]]:
    """Each marker with what it cites. One that the model made up stays plain text."""
    return ((marker, sources[marker[1]]) for marker in MARKER.finditer(text) if marker[1] in sources)


class Citations(Hook):
    """Takes the markers out of the text. It holds back what may be the start of one."""

    def __init__(self, sources: Mapping[str, Passage | Page], *, writes_links: bool = False) -> None:
        """If it `writes_links`, a page's marker becomes a Markdown link."""
        self._sources, self._writes_links = sources, writes_links
        self._pages: list[tuple[Page, int, int]] = []  # each with the place of what stands for its marker
        self._held = ""
        self._given: list[str] = []
        self._length = 0
        self._citations: list[Citation] = []

    def on_event(self, event: Event) -> list[Event]:
        part = event.part
        if not isinstance(part, Text) or part.is_refusal or not self._sources:
            return [event]
        if isinstance(event, PartStart):
            self._held, self._given, self._length, self._citations, self._pages = "", [], 0, [], []
            return [event]
        if isinstance(event, PartDelta):
            text = self._without_markers(self._held + event.text)
            return [PartDelta(0, part, text, event.logprobs)] if text or event.logprobs else []
        whole = "".join(self._given) + self._held
        links = [*(part.links or ()), *self._links(whole)] or None
        cited = CitedText(
            whole, logprobs=part.logprobs, phase=part.phase, links=links, citations=self._citations
        )
        return [*([PartDelta(0, part, self._held)] if self._held else []), PartEnd(0, cited)]

    def _links(self, text: str) -> Iterator[Link]:
        """For each marker of a page; and for each other page whose address the model has written out."""
        ends, places = [each.end() for each in _STATEMENT_END.finditer(text)], []
        for page, start, end in self._pages:
            if start == end:  # the statement before it
                earlier = bisect_left(ends, end)
                start = ends[earlier - 1] if earlier else 0
            places.append((page, start, end))
        unmarked = {each.url: each for each in self._sources.values() if isinstance(each, Page)}
        for page, _, _ in self._pages:
            unmarked.pop(page.url, None)
        for found in _ADDRESS.finditer(text) if unmarked else ():
            if named := unmarked.get(found[0]) or unmarked.get(found[0].rstrip(".,;:!?)*'`")):
                places.append((named, found.start(), found.start() + len(named.url)))
        return (Link(page.url, page.title, start, end, page.text[:MAX_QUOTE]) for page, start, end in places)

    def _without_markers(self, text: str) -> str:
        start = MARKER_START.search(text)
        text, self._held = (text[: start.start()], start[0]) if start else (text, "")
        kept, position = "", 0
        for marker, source in markers_in(text, self._sources):
            kept += text[position : marker.start()]
            position = marker.end()
            place = self._length + len(kept)
            if isinstance(source, Passage):
                self._citations.append(Citation(place, source))
                continue
            link = _markdown_link(source.url) if self._writes_links else ""
            kept += link and f" {link}"
            self._pages.append((source, place + bool(link), self._length + len(kept)))
        kept += text[position:]
        self._given.append(kept)
        self._length += len(kept)
        return kept


def _markdown_link(url: str) -> str:
    """Escaped, so that no address can end the link early."""
    address = quote(url, safe="%/:?#@!$&'*+,;=")
    return f"([{urlsplit(address).netloc}]({address}))"
