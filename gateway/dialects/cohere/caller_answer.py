"""Answers a caller in Cohere's dialect.

Text is always content, because a stream cannot know that calls will follow it. When they do, the text so far
is repeated as the `tool_plan`.
"""

from itertools import takewhile
from typing import cast

from ....generated import models as wire
from ...conversation import (
    Answer,
    Choice,
    Event,
    Logprob,
    Media,
    Opaque,
    PartDelta,
    PartStart,
    Reasoning,
    Text,
    ToolCall,
    Usage,
    events_of,
)
from ...errors import Refusal
from .. import seals
from ..codec import DONE, CallerCodec, sse
from ..content import media_as_text
from ..usage import fee_fields, input_details, output_details
from .caller_request import read_request

_FINISHES: dict[str | None, wire.CohereFinishReason] = {
    "length": "MAX_TOKENS",
    "tool_calls": "TOOL_CALL",
    "content_filter": "ERROR",
}


class CohereCaller(CallerCodec):
    """One call to Cohere's `/v2/chat`: reads its request, and writes its answer."""

    def __init__(self, body: wire.CohereChatRequest) -> None:
        self.request = read_request(body)
        # Code that did not ask for thinking reads `content[0].text`.
        self._shows_thinking = self.request.thinking is not None and self.request.thinking.effort != "none"
        # What the stream has ended so far:
        self._blocks = self._calls = 0
        self._texts: list[str] = []

    def whole(self, answer: Answer) -> wire.CohereChatResponse:
        choice = answer.choices[0]
        choice.parts = [media_as_text(part) if isinstance(part, Media) else part for part in choice.parts]
        message: wire.CohereAnswerMessage = {"role": "assistant"}
        content = [
            _block(part)
            for part in choice.parts
            if isinstance(part, Text) or (isinstance(part, Reasoning) and self._shows_thinking)
        ]
        calls = [_call(part) for part in choice.parts if isinstance(part, ToolCall)]
        if content or not calls:
            message["content"] = content
        if calls:
            before = takewhile(lambda part: not isinstance(part, ToolCall), choice.parts)
            if plan := "".join(part.text for part in before if isinstance(part, Text)):
                message["tool_plan"] = plan
            message["tool_calls"] = calls
        response: wire.CohereChatResponse = {
            "id": answer.id,
            "finish_reason": _finish(choice),
            "message": message,
            "usage": _usage(answer.usage),
        }
        if tokens := [one for part in choice.parts if isinstance(part, Text) for one in part.logprobs or ()]:
            response["logprobs"] = [_logprobs(one.token, [one]) for one in tokens]
        return response

    def opening(self, answer: Answer) -> bytes:
        return _event({"type": "message-start", "id": answer.id, "delta": {"message": {"role": "assistant"}}})

    def frame(self, event: Event) -> bytes:
        part = event.part
        if isinstance(part, Media | Opaque):
            is_shown = isinstance(part, Media) and isinstance(event, PartStart)
            return b"".join(map(self.frame, events_of(media_as_text(cast(Media, part))))) if is_shown else b""
        if isinstance(part, ToolCall):
            return self._call_frame(event, part)
        if isinstance(part, Reasoning) and not self._shows_thinking:
            return b""
        is_text = isinstance(part, Text)
        if isinstance(event, PartDelta):
            step = self._content({"text": event.text} if is_text else {"thinking": event.text})
            if event.logprobs:
                step["logprobs"] = _logprobs(event.text, event.logprobs)
            return _event(step)
        if isinstance(event, PartStart):
            step = self._content(
                {"type": "text", "text": ""} if is_text else {"type": "thinking", "thinking": ""}
            )
            step["type"] = "content-start"
            return _event(step)
        frames = _event({"type": "content-end", "index": self._blocks})
        if isinstance(part, Text):
            self._texts.append(part.text)
        elif part.seal:
            frames = _event(self._content({"thinking": "", "signature": seals.pack(part)})) + frames
        self._blocks += 1
        return frames

    def closing(self, answer: Answer) -> bytes:
        ending = wire.CohereEnding(finish_reason=_finish(answer.choices[0]), usage=_usage(answer.usage))
        return _event(wire.CohereEnd(type="message-end", delta=ending)) + DONE

    def failure(self, refusal: Refusal) -> bytes:
        ending = wire.CohereEnding(finish_reason="ERROR", error=refusal.message, code=refusal.code)
        return _event(wire.CohereEnd(type="message-end", delta=ending))

    def _content(self, content: wire.CohereContentDelta) -> wire.CohereStep:
        return {"type": "content-delta", "index": self._blocks, "delta": {"message": {"content": content}}}

    def _call_frame(self, event: Event, call: ToolCall) -> bytes:
        index = self._calls
        piece: wire.CohereCallDelta
        if isinstance(event, PartDelta):
            piece = {"function": {"arguments": event.text}}
            return _event(
                {"type": "tool-call-delta", "index": index, "delta": {"message": {"tool_calls": piece}}}
            )
        if isinstance(event, PartStart):
            piece = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}}
            start = _event(
                {"type": "tool-call-start", "index": index, "delta": {"message": {"tool_calls": piece}}}
            )
            if index == 0 and (plan := "".join(self._texts)):
                return _event({"type": "tool-plan-delta", "delta": {"message": {"tool_plan": plan}}}) + start
            return start
        self._calls += 1
        return _event({"type": "tool-call-end", "index": index})


def _event(data: wire.CohereStep | wire.CohereEnd) -> bytes:
    return sse(data, data["type"])


def _block(part: Text | Reasoning) -> wire.CohereText | wire.CohereThought:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    thought: wire.CohereThought = {"type": "thinking", "thinking": part.text}
    if part.seal:
        thought["signature"] = seals.pack(part)
    return thought


def _call(call: ToolCall) -> wire.CohereToolCall:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _logprobs(text: str, tokens: list[Logprob]) -> wire.CohereLogprobs:
    return {"text": text, "token_ids": [], "logprobs": [token.logprob for token in tokens]}


def _finish(choice: Choice) -> wire.CohereFinishReason:
    return _FINISHES.get(choice.finish, "STOP_SEQUENCE" if choice.stop_sequence else "COMPLETE")


def _usage(usage: Usage) -> wire.CohereUsage:
    tokens: wire.CohereTokens = {"input_tokens": usage.prompt, "output_tokens": usage.output}
    written: wire.CohereUsage = {
        "billed_units": tokens,
        "tokens": tokens,
        "cached_tokens": usage.cached_input,
        "cache_write_tokens": usage.cache_write,
    }
    written.update(fee_fields(usage))
    if usage.shares:
        written["input_tokens_details"] = input_details(usage)
        written["output_tokens_details"] = output_details(usage)
    if usage.service_tier:
        written["service_tier"] = usage.service_tier
    return written
