"""Turns one model call's events into a message and a step of tool calls."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Literal, cast

from ....generated.models import (
    RunCallGrowth,
    RunCode,
    RunCodeGrowth,
    RunStepCall,
    RunStepDelta,
    ThreadAnnotation,
    ThreadImageFileBlock,
    ThreadMessageCut,
    ThreadMessageDelta,
    ThreadTextBlock,
)
from ...conversation import (
    Answer,
    AnswerEnd,
    AnswerStart,
    Event,
    Media,
    PartDelta,
    PartEnd,
    PartStart,
    Reasoning,
    StreamEvent,
    Text,
    ToolCall,
    Verbatim,
)
from ...dialects import seals
from ...dialects.code_calls import code_of
from ...dialects.content import media_as_text
from ...generation.tools.loop import ToolLoop
from . import code_interpreter, file_search
from .private import CodeState, PartKind, StoredMessage, StoredStep
from .progress import Progress, tokens
from .threads import MESSAGES, text_block

_PART_KINDS: dict[type, PartKind] = {Text: "text", Reasoning: "reasoning", ToolCall: "call"}
_CUTS: dict[str | None, ThreadMessageCut] = {
    "length": {"reason": "max_tokens"},
    "content_filter": {"reason": "content_filter"},
}


@dataclass(slots=True)
class _GrowingCall:
    """A tool call whose arguments are still arriving."""

    made: ToolCall
    is_own: bool  # the gateway answers it, and its name is its type
    # Engines reuse their ids from one step to the next, so callers get ours.
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(12)}")
    pieces: list[str] = field(default_factory=list)
    published: int | None = None  # how many of the pieces have been streamed
    has_ended: bool = False
    is_whole: bool = False  # its end has been streamed

    def shown(self) -> RunStepCall:
        name, arguments = self.made.name, "".join(self.pieces)
        if self.is_own and name == "file_search":
            return {"id": self.id, "type": "file_search", "file_search": {}}
        if self.is_own:
            code: RunCode = {"input": code_of(arguments), "outputs": []}
            return {"id": self.id, "type": "code_interpreter", "code_interpreter": code}
        return {
            "id": self.id,
            "type": "function",
            "function": {"name": name, "arguments": arguments, "output": None},
        }


@dataclass(slots=True)
class Changes:
    """Text and tool-call deltas that have not been published yet."""

    text: str = ""
    calls: list[RunCallGrowth] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.text or self.calls)


class Draft:
    """One step's answer while it is being generated.

    Whichever the model begins with, text or calls, is streamed as it comes. The other waits for the end,
    because the SDK's event handler takes a message's end for the end of any call that it has seen.
    """

    def __init__(self, inference_id: str, loop: ToolLoop) -> None:
        self._inference_id = inference_id
        self._loop = loop
        self.answer: Answer | None = None  # once it has ended
        self._streamed_first: Literal["text", "calls"] | None = None
        self._text: list[str] = []
        self._text_published = 0
        self._calls: list[_GrowingCall] = []
        self._message_ids: tuple[str, str] | None = None  # its own and its step's
        self._calls_step: str | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._message_ids or self._calls_step)

    def take(self, events: list[StreamEvent]) -> None:
        for event in events:
            if isinstance(event, AnswerEnd):
                self.answer = event.answer
            elif not isinstance(event, AnswerStart | Verbatim):
                self._add(event)

    def _add(self, event: Event) -> None:
        part = event.part
        if isinstance(event, PartStart) and isinstance(part, Media):
            self._add(PartDelta(0, Text(""), media_as_text(part).text))
        elif isinstance(event, PartStart) and isinstance(part, ToolCall):
            self._calls.append(_GrowingCall(part, self._loop.runs(part)))
            self._streamed_first = self._streamed_first or "calls"
        elif isinstance(event, PartDelta) and isinstance(part, ToolCall):
            self._calls[-1].pieces.append(event.text)
        elif isinstance(event, PartEnd) and isinstance(part, ToolCall):
            self._calls[-1].has_ended = True
        elif isinstance(event, PartDelta) and isinstance(part, Text):
            self._text.append(event.text)
            if event.text.strip():  # engines put blank lines before a call, and those are no message
                self._streamed_first = self._streamed_first or "text"

    def take_changes(self) -> Changes:
        """What has arrived since the last call."""
        if self._streamed_first == "text":
            return Changes(text=self._new_text())
        return Changes(calls=self._new_calls())

    def publish(self, progress: Progress, changes: Changes) -> None:
        if changes.text:
            self._open_message(progress)
        if changes.calls and self._calls_step is None:
            step = progress.open_step({"type": "tool_calls", "tool_calls": []}, self._inference_id)
            self._calls_step = step.id
        for event, delta in self.deltas(changes):
            progress.emit(event, delta)

    def deltas(self, changes: Changes) -> list[tuple[str, ThreadMessageDelta | RunStepDelta]]:
        """The stream's events for these changes. The draft must be open."""
        deltas = [self._message_delta(text_block(changes.text))] if changes.text else []
        return [*deltas, *map(self._step_delta, changes.calls)]

    def save_partial(self, progress: Progress) -> None:
        """Saves the received part of an answer that will not be finished."""
        self.publish(progress, self.take_changes())
        if self._message_ids:
            progress.repo.save(self._written_message(progress))
        if self._calls_step:
            progress.repo.save(self._written_calls(progress))

    def finish(self, progress: Progress, answer: Answer) -> None:
        run, choice = progress.run, answer.choices[0]
        used, usage = run.private["usage"], tokens(answer.usage.prompt, answer.usage.output)
        run.private["usage"] = tokens(
            used["prompt_tokens"] + answer.usage.prompt, used["completion_tokens"] + answer.usage.output
        )
        loop = replace(self._loop)
        stuck = loop.count_step(choice.parts)
        run.private["turns"], run.private["search_rounds"] = loop.steps, loop.rounds

        self.publish(progress, self.take_changes())
        cut, message = _CUTS.get(choice.finish), None
        if not self._calls or "".join(self._text).strip():
            step = progress.step(self._open_message(progress)[1])
            self.publish(progress, Changes(text=self._new_text()))
            message = self._written_message(progress)
            progress.close_message(message, cut)
            step.data["usage"] = tokens() if self._calls else usage
            progress.close_step(step, "completed")
        if self._calls:
            self.publish(progress, Changes(calls=self._new_calls()))
            step = self._written_calls(progress)
            step.data["usage"] = usage
            self._record_turn(progress, step, message, answer)
            progress.repo.save(step)

        if cut:
            is_long = choice.finish == "length"
            run.data["incomplete_details"] = {"reason": "max_completion_tokens"} if is_long else {}
            progress.end("incomplete")
        elif not self._calls:
            progress.end("completed")
        elif stuck:
            progress.end("failed", {"code": "server_error", "message": stuck})
        else:
            progress.await_results(step)

    def _record_turn(
        self, progress: Progress, step: StoredStep, message: StoredMessage | None, answer: Answer
    ) -> None:
        """Keeps enough to show the model its own turn again, with the parts in their order."""
        parts = [media_as_text(part) if isinstance(part, Media) else part for part in answer.choices[0].parts]
        step.private = {
            "message": message.id if message else None,
            "order": [_PART_KINDS[type(part)] for part in parts],
            "calls": [
                {"id": part.id, "name": part.name, "arguments": part.arguments}
                for part in parts
                if isinstance(part, ToolCall)
            ],
        }
        reasoning = [seals.pack(part) for part in parts if isinstance(part, Reasoning)]
        progress.run.private["reasoning"][step.id] = reasoning
        if message:
            message.private["step"] = step.id
            progress.repo.save(message)

    def _open_message(self, progress: Progress) -> tuple[str, str]:
        self._message_ids = self._message_ids or progress.open_message(self._inference_id)
        return self._message_ids

    def _written_message(self, progress: Progress) -> StoredMessage:
        message = progress.repo.get(MESSAGES, self._open_message(progress)[0], progress.thread.id)
        text = "".join(self._text)
        citations: list[ThreadAnnotation] = [
            *file_search.citations(text, progress.run.private["sources"]),
            *code_interpreter.file_paths(text, progress),
        ]
        message.data["content"] = [text_block(text, citations)]
        if citations:
            indexed = [cast(ThreadAnnotation, {**each, "index": at}) for at, each in enumerate(citations)]
            progress.emit(*self._message_delta(text_block("", indexed)))
        if not self._calls and (state := progress.run.private.get("code")):
            self._add_files(progress, message, state)
        return message

    def _add_files(self, progress: Progress, message: StoredMessage, state: CodeState) -> None:
        """The run's last message has all that its code made. Pictures follow the text, which is streamed."""
        message.data["attachments"] = [
            {"file_id": each, "tools": [{"type": "code_interpreter"}]} for each in state["made"].values()
        ]
        if state["pictures"] and not self._text:
            progress.emit(*self._message_delta(text_block("")))
        for index, file_id in enumerate(state["pictures"], 1):
            picture: ThreadImageFileBlock = {"type": "image_file", "image_file": {"file_id": file_id}}
            message.data["content"].append(picture)
            progress.emit(*self._message_delta(picture.copy(), index))

    def _written_calls(self, progress: Progress) -> StoredStep:
        assert self._calls_step
        step = progress.step(self._calls_step)
        step.data["step_details"] = {
            "type": "tool_calls",
            "tool_calls": [call.shown() for call in self._calls],
        }
        return step

    def _new_text(self) -> str:
        start, self._text_published = self._text_published, len(self._text)
        return "".join(self._text[start:])

    def _new_calls(self) -> list[RunCallGrowth]:
        deltas: list[RunCallGrowth] = []
        for index, call in enumerate(self._calls):
            if call.published is None and call.is_own and call.made.name == "file_search":
                deltas.append({"index": index, "id": call.id, "type": "file_search", "file_search": {}})
            elif call.published is None and call.is_own:
                deltas.append({"index": index, "id": call.id, "type": "code_interpreter"})
                deltas[-1]["code_interpreter"] = {"input": "", "outputs": []}
            elif call.published is None:
                deltas.append({"index": index, "id": call.id, "type": "function"})
                deltas[-1]["function"] = {"name": call.made.name, "arguments": "", "output": None}
            if not call.is_own and (arguments := "".join(call.pieces[call.published :])):
                deltas.append({"index": index, "type": "function", "function": {"arguments": arguments}})
            call.published = len(call.pieces)
            if call.has_ended and not call.is_whole:
                call.is_whole = True
                if (shown := call.shown())["type"] == "code_interpreter":  # its code is a string inside JSON
                    code: RunCodeGrowth = {"input": shown["code_interpreter"]["input"]}
                    deltas.append({"index": index, "type": "code_interpreter", "code_interpreter": code})
        return deltas

    def _message_delta(
        self, block: ThreadTextBlock | ThreadImageFileBlock, index: int = 0
    ) -> tuple[str, ThreadMessageDelta]:
        assert self._message_ids
        block["index"] = index
        delta: ThreadMessageDelta = {
            "id": self._message_ids[0],
            "object": "thread.message.delta",
            "delta": {"content": [block]},
        }
        return delta["object"], delta

    def _step_delta(self, call: RunCallGrowth) -> tuple[str, RunStepDelta]:
        assert self._calls_step
        delta: RunStepDelta = {
            "id": self._calls_step,
            "object": "thread.run.step.delta",
            "delta": {"step_details": {"type": "tool_calls", "tool_calls": [call]}},
        }
        return delta["object"], delta
