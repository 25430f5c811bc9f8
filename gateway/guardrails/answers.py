"""A chat model's answer on its way back: checked, and then given its real values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import cast

from ..conversation import (
    Answer,
    AnswerEnd,
    AnswerStart,
    Choice,
    Event,
    Json,
    Link,
    Media,
    OutputPart,
    PartDelta,
    PartEnd,
    PartStart,
    Reasoning,
    StreamedPart,
    StreamEvent,
    Text,
    ToolCall,
    Verbatim,
    events_of,
)
from .guard import Guard
from .streams import stage_for

# Of a native route's ending: what repeats the parts, or the request. An edited answer is written without it.
_REPEATED = frozenset({"choices", "content", "output", "response", "instructions", "tools", "text"})


class AnswerEditor:
    """Edits one attempt's events. The model's own answer stays as it is, since it is what is charged for."""

    def __init__(self, guard: Guard, written: Answer, *, is_json: bool) -> None:
        self.answer = replace(written)  # as the caller gets it
        self.checked = [Choice() for _ in written.choices]  # what has passed, still with its placeholders
        self._guard, self._is_json = guard, is_json
        self._open: dict[int, _Part] = {}  # by choice
        self._parts: defaultdict[int, list[OutputPart]] = defaultdict(list)

    async def edit(self, batch: list[StreamEvent]) -> list[StreamEvent]:
        edited: list[StreamEvent] = []
        for event in _joined(batch) if self._guard.output_rules else batch:
            if isinstance(event, AnswerStart):
                edited.append(AnswerStart(self.answer))
            elif isinstance(event, AnswerEnd):
                await self._end(event.answer)
                edited.append(AnswerEnd(self.answer))
            elif not isinstance(event, Verbatim):
                edited += await self._pass(event)
        return edited

    async def _pass(self, event: Event) -> list[Event]:
        choice, guard = event.choice, self._guard
        if isinstance(event, PartStart):
            if not isinstance(event.part, StreamedPart):
                return []
            part = self._open[choice] = _Part(guard, choice, event.part, is_json=self._is_json)
            return [] if part.waits else [PartStart(choice, part.start)]
        if isinstance(event, PartDelta):
            return await self._open[choice].grow(event)
        if choice in self._open and not (part := self._open.pop(choice)).waits:
            events = await part.end(event.part)
            self.checked[choice].parts.append(part.checked)
        else:
            events = events_of(await self._whole(event.part, choice), choice)
        self._parts[choice].append(events[-1].part)
        return events

    async def _whole(self, written: OutputPart, choice: int) -> OutputPart:
        guard, passed = self._guard, self.checked[choice].parts
        if isinstance(written, Media):
            passed.append(media := replace(written, text=await guard.output(written.text)))
            return replace(media, text=guard.restored(media.text))
        if isinstance(written, Text | Reasoning):
            checked = await guard.output(written.text)
            passed.append(replace(written, text=checked))
            shown = guard.vault.restored(checked, in_json=self._is_json and isinstance(written, Text))
            return await _finished(guard, written, shown, has_changed=checked != written.text)
        passed.append(checked_part := await guard.output(written))
        if isinstance(checked_part, ToolCall):
            arguments = guard.vault.restored(checked_part.arguments, in_json=True)
            return replace(checked_part, name=guard.restored(checked_part.name), arguments=arguments)
        return guard.restored(checked_part)

    async def _end(self, written: Answer) -> None:
        guard, answer, was_streamed = self._guard, self.answer, bool(self._parts)
        answer.choices = [
            replace(
                choice,
                parts=self._parts[index]
                if was_streamed
                else [await self._whole(p, index) for p in choice.parts],
                stop_sequence=guard.restored(choice.stop_sequence),
            )
            for index, choice in enumerate(written.choices)
        ]
        for passed, choice in zip(self.checked, written.choices, strict=False):
            passed.finish = choice.finish
        answer.ending = guard.restored(await guard.output([_own_words(each) for each in written.ending]))


def _joined(batch: list[StreamEvent]) -> Iterator[StreamEvent]:
    """The deltas of a part that came in one read, as one, so that they are checked once."""
    events = (event for event in batch if not isinstance(event, Verbatim))
    for choice, group in groupby(events, lambda each: each.choice if isinstance(each, PartDelta) else None):
        if choice is None:
            yield from group
        else:
            deltas = cast("list[PartDelta]", list(group))
            logprobs = [each for delta in deltas for each in delta.logprobs or ()]
            yield PartDelta(choice, deltas[0].part, "".join(each.text for each in deltas), logprobs or None)


def _own_words(event: Json) -> Json:
    kept = {name: value for name, value in event.items() if name not in _REPEATED}
    return (
        kept | {"candidates": list(map(_own_words, kept["candidates"]))} if kept.get("candidates") else kept
    )


class _Part:
    """A part that is being streamed."""

    def __init__(self, guard: Guard, choice: int, start: StreamedPart, *, is_json: bool) -> None:
        self._guard, self._choice = guard, choice
        self._is_json = isinstance(start, ToolCall) or (is_json and isinstance(start, Text))
        # It is checked whole, since its escapes could hide a value.
        self.waits = self._is_json and bool(guard.output_rules)
        self.start = replace(start, name=guard.restored(start.name)) if isinstance(start, ToolCall) else start
        self._stages = [stage_for(guard, rule) for rule in guard.output_rules]
        self._held = ""  # what may be the start of a placeholder
        self._given: list[str] = []
        self._written, self._passed = start, list[str]()

    @property
    def checked(self) -> StreamedPart:
        """As the checks left it, before the real values are put back."""
        part, text = self._written, "".join(self._passed)
        return replace(part, arguments=text) if isinstance(part, ToolCall) else replace(part, text=text)

    async def grow(self, delta: PartDelta) -> list[Event]:
        if self.waits:
            return []
        text = await self._released(delta.text, is_last=False)
        logprobs = None if self._stages else delta.logprobs  # they spell out what is held back
        return [PartDelta(self._choice, self.start, text, logprobs)] if text or logprobs else []

    async def end(self, written: OutputPart) -> list[Event]:
        rest, whole = await self._released("", is_last=True), "".join(self._given)
        part: OutputPart
        if isinstance(written, Text | Reasoning):
            has_changed = any(stage.has_changed for stage in self._stages)
            part = await _finished(self._guard, written, whole, has_changed=has_changed)
        else:
            assert isinstance(written, ToolCall)
            part = replace(written, name=self._guard.restored(written.name), arguments=whole)
        logprobs = part.logprobs if self._stages and isinstance(part, Text) else None
        last = [PartDelta(self._choice, self.start, rest, logprobs)] if rest or logprobs else []
        return [*last, PartEnd(self._choice, part)]

    async def _released(self, text: str, *, is_last: bool) -> str:
        for stage in self._stages:
            text = await stage.feed(text, is_last=is_last)
        self._passed.append(text)
        if vault := self._guard.vault:
            text = self._held + text
            cut = len(text) if is_last else vault.settled(text)
            text, self._held = vault.restored(text[:cut], in_json=self._is_json), text[cut:]
        self._given.append(text)
        return text


async def _finished(guard: Guard, written: Text | Reasoning, shown: str, *, has_changed: bool) -> OutputPart:
    """The part with the text that is shown. If a check `has_changed` it, what tells the original goes."""
    if isinstance(written, Reasoning):
        return Reasoning(shown) if has_changed else guard.vault.vouched(written, shown)

    def moved(link: Link) -> Link:
        start, end = (len(guard.vault.restored(written.text[:at])) for at in (link.start, link.end))
        return replace(link, start=min(start, len(shown)), end=min(end, len(shown)))

    links = guard.restored(await guard.output(written.links))
    if links and shown != written.text:
        links = list(map(moved, links))
    return replace(written, text=shown, links=links, logprobs=None if has_changed else written.logprobs)
