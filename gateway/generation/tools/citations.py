"""Turns the markers in a model's text into citations, as the text comes."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from ...conversation import Event, PartDelta, PartEnd, PartStart, Text
from ...dialects.passages import MARKER, MARKER_START, Citation, CitedText, Passage
from ..hooks import Hook

Source = TypeVar("Source")


def markers_in(text: str, sources: Mapping[str, Source]) -> Iterator[tuple[re.Match[str], Source]]:
    """Each marker with what it cites. One that the model made up stays plain text."""
    return ((marker, sources[marker[1]]) for marker in MARKER.finditer(text) if marker[1] in sources)


class Citations(Hook):
    """Takes the markers out of the text. It holds back what may be the start of one."""

    def __init__(self, sources: Mapping[str, Passage]) -> None:
        self._sources = sources
        self._held = ""
        self._given: list[str] = []
        self._length = 0
        self._citations: list[Citation] = []

    def on_event(self, event: Event) -> list[Event]:
        part = event.part
        if not isinstance(part, Text) or part.is_refusal or not self._sources:
            return [event]
        if isinstance(event, PartStart):
            self._held, self._given, self._length, self._citations = "", [], 0, []
            return [event]
        if isinstance(event, PartDelta):
            text = self._without_markers(self._held + event.text)
            return [PartDelta(0, part, text, event.logprobs)] if text or event.logprobs else []
        whole = "".join(self._given) + self._held
        cited = CitedText(
            whole, logprobs=part.logprobs, phase=part.phase, links=part.links, citations=self._citations
        )
        return [*([PartDelta(0, part, self._held)] if self._held else []), PartEnd(0, cited)]

    def _without_markers(self, text: str) -> str:
        start = MARKER_START.search(text)
        text, self._held = (text[: start.start()], start[0]) if start else (text, "")
        kept, position = "", 0
        for marker, passage in markers_in(text, self._sources):
            kept += text[position : marker.start()]
            position = marker.end()
            self._citations.append(Citation(self._length + len(kept), passage))
        kept += text[position:]
        self._given.append(kept)
        self._length += len(kept)
        return kept
