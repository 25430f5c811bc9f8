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
    Link,
    Logprob,
    Media,
    Opaque,
    OutputPart,
    PartDelta,
    PartEnd,
    PartStart,
    Reasoning,
    ReasoningFragment,
    Seal,
    StreamedPart,
    Text,
    TextFragment,
    ToolCall,
    Usage,
    Verbatim,
    WholeFragment,
)
from ..errors import UpstreamFault
from .codec import UnusableAnswer

MAX_ANSWER_CHARACTERS = 64 * 2**20
MAX_MEDIA_CHARACTERS = 256 * 2**20  # beside them; a picture in 4K can have 25 million


@dataclass(slots=True, eq=False)
class _Draft:
    """A part of the answer whose pieces are still arriving."""

    part: OutputPart
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)
    seal: Seal | None = None
    links: list[Link] = field(default_factory=list)
    phase: str | None = None
    is_refusal: bool = False
    ended: bool = False
    # Of a call:
    given_id: str | None = None  # the id and name as the upstream has them
    given_name: str = ""
    id_varies: bool = False
    named_again: bool = False  # the last piece was only a name, which may open another call
    said_empty: bool = False  # it began with "{}", which some engines put before the real arguments

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    def whole(self) -> OutputPart:
        text = "".join(self.pieces)
        if isinstance(self.part, Text):
            return Text(
                text, None, self.logprobs or None, self.part.phase, self.is_refusal, self.links or None
            )
        if isinstance(self.part, Reasoning):
            return Reasoning(text, self.seal)
        return replace(self.part, arguments=text) if isinstance(self.part, ToolCall) else self.part

    def has_whole_arguments(self) -> bool:
        last = next((piece for piece in reversed(self.pieces) if not piece.isspace()), "")
        try:
            return last.rstrip().endswith("}") and isinstance(orjson.loads("".join(self.pieces)), dict)
        except ValueError:
            return False

    def is_repeated_by(self, fragment: CallFragment) -> bool:
        """Some engines close a call by sending all of it once more, or an empty object."""
        same_call = fragment.id == self.given_id if fragment.id else not (fragment.name or self.named_again)
        return (
            same_call
            and fragment.name in (None, "", self.given_name)
            and fragment.arguments.startswith("{")
            and self.has_whole_arguments()
            and fragment.arguments in ("{}", "".join(self.pieces))
        )

    def is_followed_by(self, fragment: CallFragment) -> bool:
        """Some engines give every call the same index, or none; others give every piece a new id."""
        if not (self.given_name and (fragment.name or self.named_again)):
            return False
        new_id = bool(fragment.id) and fragment.id != self.given_id
        new_name = bool(fragment.name) and fragment.name != self.given_name
        if not self.pieces:
            if self.said_empty:
                return new_id or new_name
            return new_id and bool(self.given_id) and (new_name or not fragment.arguments)
        opens = fragment.arguments.lstrip().startswith("{")
        if new_id and self.given_id and not self.id_varies and opens:
            return True
        return (new_id or new_name or opens) and self.has_whole_arguments()


class _ChoiceAssembler:
    """Orders one choice's parts. Only the `live` one is streamed.

    Once a part has had to wait for an unfinished call, all later ones wait until the end.
    """

    def __init__(self, index: int, choice: Choice, names: dict[str, str]) -> None:
        self.index = index
        self.choice = choice
        self.names = names
        self.live: _Draft | None = None
        self.waiting: list[_Draft] = []
        self.last_call: _Draft | None = None
        self.by_index: dict[int, _Draft] = {}
        self.by_id: dict[str, _Draft] = {}

    @property
    def begun(self) -> bool:
        return bool(self.live or self.waiting or self.choice.parts)

    def text(self, fragment: TextFragment | ReasoningFragment, events: list[Event]) -> None:
        kind: type[Text | Reasoning]
        if isinstance(fragment, TextFragment):
            kind, logprobs, seal = Text, fragment.logprobs, None
            phase, is_refusal = fragment.phase, fragment.is_refusal
        else:
            kind, logprobs, seal, phase, is_refusal = Reasoning, None, fragment.seal, None, False
        if not (fragment.text or logprobs or seal):
            return
        draft = self.waiting[-1] if self.waiting else self.live
        if (
            draft is None
            or not isinstance(draft.part, kind)
            or draft.seal
            or draft.phase != phase
            or draft.is_refusal != is_refusal
        ):
            part = Text("", phase=phase, is_refusal=is_refusal) if kind is Text else Reasoning("")
            draft = self._begin(part, events)
            draft.phase, draft.is_refusal = phase, is_refusal
        draft.seal = seal
        self._extend(draft, fragment.text, logprobs, events)

    def call(self, fragment: CallFragment, events: list[Event]) -> None:
        if not (fragment.id or fragment.name or fragment.arguments):
            return
        draft = self._call_of(fragment)
        if draft and draft.is_repeated_by(fragment):
            return
        if draft is None or draft.is_followed_by(fragment):
            draft = self._begin_call(
                fragment.id, fragment.name or (draft.given_name if draft else ""), events
            )
        elif fragment.name and not (draft.given_name and draft.pieces):
            repeats = fragment.name.startswith(draft.given_name)
            self._name(draft, fragment.name if repeats else draft.given_name + fragment.name)
        draft.id_varies |= bool(fragment.id) and fragment.id != draft.given_id
        draft.named_again = bool(fragment.name and draft.pieces and not fragment.arguments)
        self.last_call = draft
        if fragment.index is not None:
            self.by_index[fragment.index] = draft

        if draft.ended:
            if fragment.arguments.strip():
                self.choice.is_malformed = True  # the call has gone out whole, so the addition cannot join it
                self.text(TextFragment(self.index, fragment.arguments), events)
        elif fragment.arguments == "{}" and not draft.pieces:
            draft.said_empty = True
        else:
            self._extend(draft, fragment.arguments, None, events)

    def whole_part(self, part: Media | Opaque, events: list[Event]) -> None:
        if self._begin(part, events) is self.live:
            self._end(events)

    def link(self, link: Link) -> None:
        """It goes with the text in which it starts, or the last. No stream shows it after that ends."""
        texts: list[Text | _Draft] = [part for part in self.choice.parts if isinstance(part, Text)]
        texts += [draft for draft in (self.live, *self.waiting) if draft and isinstance(draft.part, Text)]
        before = 0
        for text in texts:
            size = len(text.text) if isinstance(text, Text) else text.size
            if link.start < before + size or text is texts[-1]:
                text.links = text.links or []
                text.links.append(replace(link, start=link.start - before, end=link.end - before))
                return
            before += size

    def close(self, events: list[Event]) -> None:
        self._end(events)
        for draft in self.waiting:
            if isinstance(draft.part, ToolCall) and not draft.part.name:
                if self.choice.finish == "length":
                    continue
                # It goes as text, as engines give a call that they cannot parse.
                draft.part, self.choice.is_malformed = Text(""), True
                if not draft.pieces:
                    continue
            self.live = draft
            if draft.pieces and isinstance(draft.part, StreamedPart):
                events.append(PartStart(self.index, draft.part))
                events.append(
                    PartDelta(self.index, draft.part, "".join(draft.pieces), draft.logprobs or None)
                )
            self._end(events)
        self.waiting = []
        # Engines say "stop" after a call, and "tool_calls" after one that they could not parse.
        if self.choice.finish in ("stop", "tool_calls"):
            has_call = self.last_call and any(isinstance(part, ToolCall) for part in self.choice.parts)
            self.choice.finish = "tool_calls" if has_call else "stop"

    def _call_of(self, fragment: CallFragment) -> _Draft | None:
        """The call that a piece belongs to, unless it opens another. A known id wins over the index."""
        draft = self.last_call if fragment.index is None else self.by_index.get(fragment.index)
        if draft is None and fragment.name:
            return None
        if fragment.id and not (draft and draft.given_id == fragment.id):
            return self.by_id.get(fragment.id, draft)
        return draft

    def _name(self, draft: _Draft, name: str) -> None:
        draft.given_name = name
        if isinstance(draft.part, ToolCall):
            draft.part.name = self.names.get(name, name)

    def _begin_call(self, given_id: str | None, name: str, events: list[Event]) -> _Draft:
        call_id = given_id if given_id and given_id not in self.by_id else f"call_{secrets.token_hex(12)}"
        draft = self._begin(ToolCall(call_id, name, ""), events)
        draft.given_id = given_id
        self._name(draft, name)
        if given_id:
            self.by_id[given_id] = draft
        return draft

    def _begin(self, part: OutputPart, events: list[Event]) -> _Draft:
        draft, live = _Draft(part), self.live
        nameless = isinstance(part, ToolCall) and not part.name
        if (
            nameless
            or self.waiting
            or (live and isinstance(live.part, ToolCall) and not live.has_whole_arguments())
        ):
            self.waiting.append(draft)
        else:
            self._end(events)
            self.live = draft
        return draft

    def _extend(self, draft: _Draft, text: str, logprobs: list[Logprob] | None, events: list[Event]) -> None:
        if not (text or logprobs):
            return
        if draft is self.live:
            if not draft.pieces:  # only now, because a call's name may come in pieces too
                events.append(PartStart(self.index, draft.part))
            events.append(PartDelta(self.index, draft.part, text, logprobs))  # type: ignore[arg-type]
        draft.pieces.append(text)
        if logprobs:
            draft.logprobs += logprobs

    def _end(self, events: list[Event]) -> None:
        draft = self.live
        if draft is None:
            return
        if isinstance(draft.part, ToolCall) and not any(piece.strip() for piece in draft.pieces):
            self._extend(draft, "{}", None, events)
        elif not draft.pieces:
            events.append(PartStart(self.index, draft.part))
        part = draft.whole()
        self.choice.parts.append(part)
        events.append(PartEnd(self.index, part))
        draft.ended = True
        self.live = None


class Assembler:
    """Turns fragments into ordered events, and builds the whole answer from the same events.

    `tool_names` maps the names that went upstream back to the caller's, where they differ.
    """

    def __init__(self, answer: Answer, tool_names: dict[str, str] | None = None) -> None:
        self.answer = answer
        self.reported: Usage | None = None
        self.verbatim: list[Verbatim] = []  # those that have not been taken yet
        self._size = self._media_size = 0
        self._choices = [
            _ChoiceAssembler(index, choice, tool_names or {}) for index, choice in enumerate(answer.choices)
        ]

    def feed(self, fragments: list[Fragment]) -> list[Event]:
        events: list[Event] = []
        for fragment in fragments:
            if type(fragment) is TextFragment and fragment.choice == 0:  # nearly always
                self._size += len(fragment.text)
                self._choices[0].text(fragment, events)
                continue
            if type(fragment) is Verbatim:
                if fragment.is_ending:
                    self.answer.ending.append(fragment.data)
                else:
                    self.verbatim.append(fragment)
                continue
            if isinstance(fragment, Usage):
                if fragment.total or not self.reported:  # some engines pad other chunks with zeros
                    self.reported = self.answer.usage = fragment
                continue
            if not 0 <= fragment.choice < len(self._choices):
                raise UpstreamFault("the model sent a choice that was not asked for")
            assembler = self._choices[fragment.choice]
            if isinstance(fragment, Finish):
                # Parts stay open, because some engines send a finish reason on every call's chunk.
                assembler.choice.finish = fragment.reason
                assembler.choice.stop_sequence = fragment.stop_sequence
                assembler.choice.is_malformed |= fragment.is_malformed
            elif isinstance(fragment, CallFragment):
                self._size += len(fragment.arguments)
                assembler.call(fragment, events)
            elif isinstance(fragment, WholeFragment):
                if isinstance(part := fragment.part, Link):
                    assembler.link(part)
                else:
                    if isinstance(part, Media):
                        self._media_size += len(part.data or "")
                    else:
                        self._size += len(orjson.dumps(part.wire))
                    assembler.whole_part(part, events)
            else:
                self._size += len(fragment.text)
                assembler.text(fragment, events)
        if self._size > MAX_ANSWER_CHARACTERS:
            raise UnusableAnswer(f"the model's answer is longer than {MAX_ANSWER_CHARACTERS} characters")
        if self._media_size > MAX_MEDIA_CHARACTERS:
            raise UnusableAnswer(f"the model's media are longer than {MAX_MEDIA_CHARACTERS} characters")
        return events

    @property
    def finished(self) -> bool:
        return all(choice.finish for choice in self.answer.choices)

    def close(self, *, cut: bool = False, is_malformed: bool = False) -> list[Event]:
        """Ends the answer. Unless we `cut` it ourselves, every choice needs the upstream's own finish."""
        choices = self.answer.choices
        if cut:
            self.answer.ending = []
        if not cut and choices[0].finish:
            # An engine that ignores `n` has still answered, and charged.
            while not (choices[-1].finish or self._choices[-1].begun):
                del choices[-1], self._choices[-1]
        if not (cut or self.finished):
            raise UpstreamFault("the model's answer broke off before its end")
        events: list[Event] = []
        for assembler in self._choices:
            assembler.choice.is_malformed |= is_malformed
            assembler.choice.finish = assembler.choice.finish or ("stop" if is_malformed else "length")
            assembler.close(events)
        return events
