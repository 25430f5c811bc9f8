"""Puts an upstream's fragments in order, and folds them into the answer."""

import secrets
from dataclasses import dataclass, field, replace

import orjson

from ..conversation import (
    Answer,
    CallFragment,
    Choice,
    Event,
    Finish,
    Fragment,
    Logprob,
    OutputPart,
    PartDelta,
    PartEnd,
    PartStart,
    Reasoning,
    ReasoningFragment,
    Seal,
    Text,
    TextFragment,
    ToolCall,
    Usage,
)
from ..errors import UpstreamFault

MAX_ANSWER_CHARACTERS = 64 * 2**20


@dataclass(slots=True, eq=False)
class _Draft:
    part: OutputPart
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    seal: Seal | None = None
    ended: bool = False

    def whole(self) -> OutputPart:
        text = "".join(self.pieces)
        if isinstance(self.part, Text):
            return Text(text, logprobs=self.logprobs or None)
        if isinstance(self.part, Reasoning):
            return Reasoning(text, self.seal)
        return replace(self.part, arguments=text)

    def could_end(self) -> bool:
        if not isinstance(self.part, ToolCall):
            return True
        try:
            return isinstance(orjson.loads("".join(self.pieces)), dict)
        except ValueError:
            return False


class _ChoiceAssembler:
    """One part is live at a time. Once a part has had to wait for an unfinished call, all later ones wait."""

    def __init__(self, index: int, choice: Choice, names: dict[str, str]) -> None:
        self.index = index
        self.choice = choice
        self.names = names
        self.live: _Draft | None = None
        self.waiting: list[_Draft] = []
        self.calls: dict[int | None, tuple[str | None, _Draft]] = {}  # by index: the upstream's id, the call
        self.call_ids: set[str] = set()

    def text(self, fragment: TextFragment | ReasoningFragment, events: list[Event]) -> None:
        kind: type[Text | Reasoning]
        if isinstance(fragment, TextFragment):
            kind, logprobs, seal = Text, fragment.logprobs, None
        else:
            kind, logprobs, seal = Reasoning, None, fragment.seal
        if not (fragment.text or logprobs or seal):
            return
        draft = self.waiting[-1] if self.waiting else self.live
        if draft is None or not isinstance(draft.part, kind) or draft.seal:
            draft = self._begin(kind(""), events)
        draft.seal = seal
        self._extend(draft, fragment.text, logprobs, events)

    def call(self, fragment: CallFragment, events: list[Event]) -> None:
        known_id, draft = self.calls.get(fragment.index, (None, None))
        if draft is None or self._is_another_call(fragment, known_id, draft):
            call_id = fragment.id
            if not call_id or call_id in self.call_ids:
                call_id = f"call_{secrets.token_hex(12)}"
            self.call_ids.add(call_id)
            draft = self._begin(ToolCall(call_id, self._name(fragment), ""), events)
            self.calls[fragment.index] = (fragment.id, draft)
        elif isinstance(draft.part, ToolCall) and not draft.part.name:
            draft.part.name = self._name(fragment)
        if not draft.ended:
            self._extend(draft, fragment.arguments, None, events)
        elif fragment.arguments.strip():
            raise UpstreamFault("the model added to a tool call that was already complete")

    def close(self, events: list[Event]) -> None:
        self._end(events)
        for draft in self.waiting:
            if isinstance(draft.part, ToolCall) and not draft.part.name:
                if self.choice.finish == "length":
                    continue
                raise UpstreamFault("the model made a tool call without a name")
            self.live = draft
            events.append(PartStart(self.index, draft.part))
            if draft.pieces:
                events.append(PartDelta(self.index, draft.part, "".join(draft.pieces), draft.logprobs or None))
            self._end(events)
        self.waiting = []
        # Engines say "stop" after a call, and "tool_calls" after one that they could not parse.
        if self.choice.finish in ("stop", "tool_calls"):
            self.choice.finish = "tool_calls" if self.calls else "stop"

    def _name(self, fragment: CallFragment) -> str:
        return self.names.get(fragment.name or "", fragment.name or "")

    @staticmethod
    def _is_another_call(fragment: CallFragment, known_id: str | None, draft: _Draft) -> bool:
        """Some engines give every call the same index, or none; others give every piece a new id."""
        if not (fragment.name and isinstance(draft.part, ToolCall) and draft.part.name):
            return False
        if fragment.id and known_id and fragment.id != known_id and not draft.pieces:
            return True
        starts_over = (fragment.id and fragment.id != known_id) or fragment.arguments.startswith("{")
        return bool(starts_over) and bool(draft.pieces) and draft.pieces[-1].rstrip().endswith("}") and (
            draft.could_end()
        )  # fmt: skip

    def _begin(self, part: OutputPart, events: list[Event]) -> _Draft:
        draft = _Draft(part)
        nameless = isinstance(part, ToolCall) and not part.name
        if nameless or self.waiting or (self.live and not self.live.could_end()):
            self.waiting.append(draft)
        else:
            self._end(events)
            self.live = draft
            events.append(PartStart(self.index, part))
        return draft

    def _extend(self, draft: _Draft, text: str, logprobs: list[Logprob] | None, events: list[Event]) -> None:
        if not (text or logprobs):
            return
        draft.pieces.append(text)
        if logprobs:
            draft.logprobs += logprobs
        if draft is self.live:
            events.append(PartDelta(self.index, draft.part, text, logprobs))

    def _end(self, events: list[Event]) -> None:
        draft = self.live
        if draft is None:
            return
        if isinstance(draft.part, ToolCall) and not any(piece.strip() for piece in draft.pieces):
            self._extend(draft, "{}", None, events)
        part = draft.whole()
        self.choice.parts.append(part)
        events.append(PartEnd(self.index, part))
        draft.ended = True
        self.live = None


class Assembler:
    """`tool_names` maps the names that went upstream back to the caller's, where they differ."""

    def __init__(self, answer: Answer, tool_names: dict[str, str] | None = None) -> None:
        self.answer = answer
        self.reported: Usage | None = None
        self._size = 0
        self._choices = [
            _ChoiceAssembler(index, choice, tool_names or {}) for index, choice in enumerate(answer.choices)
        ]

    def feed(self, fragments: list[Fragment]) -> list[Event]:
        events: list[Event] = []
        for fragment in fragments:
            if isinstance(fragment, Usage):
                self.reported = self.answer.usage = fragment
                continue
            if not 0 <= fragment.choice < len(self._choices):
                raise UpstreamFault("the model sent a choice that was not asked for")
            assembler = self._choices[fragment.choice]
            if isinstance(fragment, Finish):
                # Parts stay open, because some engines send a finish reason on every call's chunk.
                assembler.choice.finish = fragment.reason
                assembler.choice.stop_sequence = fragment.stop_sequence
            elif isinstance(fragment, CallFragment):
                self._size += len(fragment.arguments)
                assembler.call(fragment, events)
            else:
                self._size += len(fragment.text)
                assembler.text(fragment, events)
        if self._size > MAX_ANSWER_CHARACTERS:
            raise UpstreamFault(f"the model's answer is longer than {MAX_ANSWER_CHARACTERS} characters")
        return events

    @property
    def finished(self) -> bool:
        return all(choice.finish for choice in self.answer.choices)

    def close(self, *, cut: bool = False) -> list[Event]:
        """Ends the answer. Unless we `cut` it ourselves, every choice needs the upstream's explicit finish."""
        if not (cut or self.finished):
            raise UpstreamFault("the model's answer broke off before its end")
        events: list[Event] = []
        for assembler in self._choices:
            assembler.choice.finish = assembler.choice.finish or "length"
            assembler.close(events)
        return events
