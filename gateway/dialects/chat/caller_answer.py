"""Answers a caller in the chat dialect, whole or as chunks."""

from collections.abc import Collection, Sequence
from typing import Any, cast

import orjson

from ....generated import models as wire
from ...conversation import (
    Answer,
    Choice,
    Event,
    Json,
    Logprob,
    Media,
    Opaque,
    OutputPart,
    PartDelta,
    PartStart,
    Reasoning,
    Text,
    ToolCall,
    Usage,
)
from ...errors import Refusal
from .. import seals
from ..codec import DONE, CallerCodec, sse
from ..content import arguments_object, media_url
from ..native import charged_usage
from ..service_tiers import openai_name
from ..usage import fee_fields, input_details, output_details
from .caller_request import read_request
from .caller_tools import custom_names


class ChatCaller(CallerCodec):
    """One call to `/v1/chat/completions`: reads its request, and writes its answer."""

    def __init__(self, body: wire.ChatCompletionRequest) -> None:
        self.request = read_request(body)
        self._usage_apart = bool((body.get("stream_options") or {}).get("include_usage"))
        self._uses_functions = bool(body.get("functions"))
        self._custom: Collection[str] = ()
        if tools := body.get("tools"):
            self._custom = custom_names(tools)
        # By choice, how many of each the stream has ended:
        self._calls = [0] * self.request.n
        self._seals = [0] * self.request.n
        self._call_seals: dict[int, Reasoning] = {}  # by choice: the one that belongs to its next call
        self._images = [0] * self.request.n
        self._head = b""

    def whole(self, answer: Answer) -> wire.ChatCompletion:
        if answer.is_verbatim:
            [body] = answer.ending
            usage = charged_usage(body.get("usage"), write_usage(answer.usage), answer)
            return cast(wire.ChatCompletion, body | {"id": answer.id, "model": answer.model, "usage": usage})
        completion: wire.ChatCompletion = {
            "id": answer.id,
            "object": "chat.completion",
            "created": answer.created,
            "model": answer.model,
            "choices": [self._choice(index, choice, answer) for index, choice in enumerate(answer.choices)],
            "usage": write_usage(answer.usage),
        }
        if answer.usage.service_tier:
            completion["service_tier"] = openai_name(answer.usage.service_tier)
        return cast(wire.ChatCompletion, _own_fields(answer) | completion) if answer.ending else completion

    def opening(self, answer: Answer) -> bytes:
        self._answer = answer
        if answer.is_verbatim:
            return b""
        # Every chunk starts the same way, so that is encoded once.
        self._head = sse(_chunk(answer, [])).removesuffix(b"]}\n\n")
        return b"".join(self._delta(index, {"role": "assistant"}) for index in range(self.request.n))

    def forward(self, data: Json) -> bytes:
        data["id"], data["model"] = self._answer.id, self._answer.model
        if not data.get("object"):  # Azure's chunks that only tell of its filters lack what the SDK demands
            data["object"], data["created"] = "chat.completion.chunk", self._answer.created
            data["choices"] = [{"delta": {}, **choice} for choice in data.get("choices") or ()]
        return sse(data)

    def frame(self, event: Event) -> bytes:
        part, index = event.part, event.choice
        if isinstance(part, (Media, Opaque)):
            return self._media_frame(index, part) if isinstance(event, PartStart) else b""
        if isinstance(part, ToolCall):
            return self._call_frame(event, part)
        if isinstance(event, PartDelta):
            if isinstance(part, Reasoning):
                return self._delta(index, {"reasoning_content": event.text})
            if part.is_refusal:
                return self._delta(index, {"refusal": event.text})
            return self._delta(index, {"content": event.text}, event.logprobs)
        if isinstance(part, Reasoning) and part.seal:
            self._seals[index] += 1
            if "call" in part.seal.data:
                self._call_seals[index] = part
            return self._delta(index, {"reasoning_details": [_detail(self._seals[index] - 1, part)]})
        return b""

    def closing(self, answer: Answer) -> bytes:
        if answer.is_verbatim and any(chunk.get("choices") for chunk in answer.ending):
            return b"".join(map(self.forward, self._own_ending(answer))) + DONE
        chunks = []
        for index, choice in enumerate(answer.choices):
            silent = all(isinstance(part, Reasoning) for part in choice.parts)
            delta: wire.ChatDelta = {"content": ""} if silent else {}
            delta.update(_beyond_text([part for part in choice.parts if isinstance(part, Text)], answer))
            finish = self._finish(choice)
            chunks.append(_chunk(answer, [{"index": index, "delta": delta, "finish_reason": finish}]))
        if self._usage_apart:
            chunks.append(_chunk(answer, []))
        chunks[-1]["usage"] = write_usage(answer.usage)
        if answer.usage.service_tier:
            chunks[-1]["service_tier"] = openai_name(answer.usage.service_tier)
        return b"".join(map(sse, chunks)) + DONE

    def _own_ending(self, answer: Answer) -> list[Json]:
        """A native route's last chunks, with the usage where the caller expects it."""
        chunks = [chunk for chunk in answer.ending if chunk.get("choices")]
        report = next((chunk for chunk in reversed(answer.ending) if chunk.get("usage")), chunks[-1])
        usage = {"usage": charged_usage(report.get("usage"), write_usage(answer.usage), answer)}
        if self._usage_apart:
            return [*chunks, report | {"choices": []} | usage]
        return [*chunks[:-1], chunks[-1] | usage]

    def failure(self, refusal: Refusal) -> bytes:
        return write_failure(refusal)

    def _choice(self, index: int, choice: Choice, answer: Answer) -> wire.ChatChoice:
        texts, refusals, thoughts, calls = [], [], [], []
        logprobs: list[Logprob] = []
        details: list[wire.ChatReasoningDetail] = []
        for part in choice.parts:
            if isinstance(part, Text) and part.is_refusal:
                refusals.append(part.text)
            elif isinstance(part, Text):
                texts.append(part.text)
                logprobs += part.logprobs or ()
            elif isinstance(part, Reasoning):
                thoughts.append(part.text)
                if part.seal:
                    details.append(_detail(len(details), part))
            elif isinstance(part, ToolCall):
                calls.append(part)
        content = "".join(texts) if texts or not (calls or refusals) else None
        message: wire.ChatMessage = {"role": "assistant", "content": content}
        message.update(_beyond_text(choice.parts, answer))
        if refusals:
            message["refusal"] = "".join(refusals)
        if reasoning := "".join(thoughts):
            message["reasoning_content"] = reasoning
        if details:
            message["reasoning_details"] = details
        if calls and self._uses_functions:
            # `function_call` holds one call. Should the model make more, they go as `tool_calls`.
            first = calls.pop(0)
            message["function_call"] = {"name": first.name, "arguments": first.arguments}
        if calls:
            sealed = [part for part in choice.parts if isinstance(part, Reasoning) and part.seal]
            message["tool_calls"] = [
                self._call(call, next((part for part in sealed if _is_for_call(part, place)), None))
                for place, call in enumerate(calls, int(self._uses_functions))
            ]
        return {
            "index": index,
            "message": message,
            "finish_reason": self._finish(choice),
            "logprobs": self._logprobs(logprobs) if logprobs else None,
        }

    def _call(self, call: ToolCall, sealed: Reasoning | None) -> wire.ToolCall | wire.ChatCustomToolCall:
        if call.name in self._custom:
            return {"id": call.id, "type": "custom", "custom": _custom_call(call)}
        written: wire.ToolCall = {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        if sealed:
            written["extra_content"] = _extra_content(sealed)
        return written

    def _media_frame(self, index: int, part: Media | Opaque) -> bytes:
        delta = _beyond_text([part], self._answer)
        for image in delta.get("images", ()):
            image["index"] = self._images[index]
            self._images[index] += 1
        return self._delta(index, delta)

    def _call_frame(self, event: Event, call: ToolCall) -> bytes:
        index, place = event.choice, self._calls[event.choice]
        piece: wire.ChatCallDelta
        if isinstance(event, PartDelta):
            piece = {"index": place, "function": {"arguments": event.text}}
        elif isinstance(event, PartStart):
            function: wire.ChatFunctionDelta = {"name": call.name, "arguments": ""}
            piece = {"index": place, "id": call.id, "type": "function", "function": function}
            if (sealed := self._call_seals.pop(index, None)) and _is_for_call(sealed, place):
                piece["extra_content"] = _extra_content(sealed)
        else:
            self._calls[index] += 1
            if call.name not in self._custom:
                return b""
            # Its input can be taken out of the arguments only once they are whole.
            piece = {"index": place, "id": call.id, "custom": _custom_call(call)}
            return self._delta(index, {"tool_calls": [piece]})
        if call.name in self._custom:
            return b""
        if self._uses_functions:
            if place == 0:
                return self._delta(index, {"function_call": piece["function"]})
            piece["index"] -= 1
        return self._delta(index, {"tool_calls": [piece]})

    def _delta(self, index: int, delta: wire.ChatDelta, logprobs: list[Logprob] | None = None) -> bytes:
        choice: wire.ChatChunkChoice = {"index": index, "delta": delta, "finish_reason": None}
        if logprobs:
            choice["logprobs"] = self._logprobs(logprobs)
        return b"%b%b]}\n\n" % (self._head, orjson.dumps(choice))

    def _finish(self, choice: Choice) -> wire.ChatFinishReason:
        if choice.finish == "tool_calls" and self._uses_functions:
            return "function_call"
        if choice.finish == "content_filter" and choice.has_refusal:
            return "stop"  # the SDK's `parse` would raise, and never show the refusal
        return choice.finish or "stop"

    def _logprobs(self, logprobs: list[Logprob]) -> wire.ChatLogprobs:
        asked = self.request.logprobs or 0  # llama.cpp gives 20 alternatives when asked for none
        return {
            "content": [
                {**_token(chosen), "top_logprobs": [_token(other) for other in chosen.alternatives[:asked]]}
                for chosen in logprobs
            ]
        }


def _chunk(answer: Answer, choices: list[wire.ChatChunkChoice]) -> wire.ChatCompletionChunk:
    return {
        "id": answer.id,
        "object": "chat.completion.chunk",
        "created": answer.created,
        "model": answer.model,
        "choices": choices,
    }


def _beyond_text(parts: Sequence[OutputPart], answer: Answer) -> Any:
    """The fields of a message, or of a delta, for citations, pictures and sound."""
    fields: Json = {}
    before = 0
    for part in parts:
        if isinstance(part, Text) and not part.is_refusal:
            for link in part.links or ():
                place = {"start_index": before + link.start, "end_index": before + link.end}
                cited = {"url": link.url, "title": link.title, **place}
                fields.setdefault("annotations", []).append({"type": "url_citation", "url_citation": cited})
            before += len(part.text)
        elif isinstance(part, Media) and part.kind == "audio":
            sound = {"data": part.data, "transcript": part.text or "", "expires_at": answer.created}
            fields["audio"] = {"id": f"audio_{answer.id}", **sound}
        elif isinstance(part, Media):
            images = fields.setdefault("images", [])
            images.append({"type": "image_url", "image_url": {"url": media_url(part)}, "index": len(images)})
    return fields


def _own_fields(answer: Answer) -> Json:
    """What a native route said beside the choices of an answer that is written anew."""
    return {name: value for name, value in answer.ending[-1].items() if name not in ("obfuscation", "error")}


def _token(logprob: Logprob) -> wire.ChatTopLogprob:
    return {"token": logprob.token, "logprob": logprob.logprob, "bytes": logprob.bytes}


def _detail(place: int, reasoning: Reasoning) -> wire.ChatReasoningDetail:
    # The SDK's stream accumulator fails on a list entry that has no index.
    return {"type": "reasoning.encrypted", "data": seals.pack(reasoning), "index": place}


def _is_for_call(reasoning: Reasoning, place: int) -> bool:
    return reasoning.seal is not None and reasoning.seal.data.get("call") == place


def _extra_content(reasoning: Reasoning) -> Json:
    """Some clients drop `reasoning_details`, and replay this one field of a call, whoever the provider is."""
    return {"google": {"thought_signature": seals.pack(reasoning)}}


def _custom_call(call: ToolCall) -> wire.ChatCustomCall:
    text = arguments_object(call.arguments).get("input")
    return {"name": call.name, "input": text if isinstance(text, str) else call.arguments}


def write_usage(usage: Usage) -> wire.Usage:
    written: wire.Usage = {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
        "prompt_tokens_details": {
            "cached_tokens": usage.cached_input,
            "cache_write_tokens": usage.cache_write,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
    written.update(fee_fields(usage))
    if usage.shares:
        written["prompt_tokens_details"].update(input_details(usage))
        written["completion_tokens_details"].update(output_details(usage))
    return written


def write_failure(refusal: Refusal) -> bytes:
    # No [DONE] follows, so a client that skips the error still sees that the answer broke off.
    kind = "server_error" if refusal.status >= 500 else refusal.type  # the type on which OpenCode retries
    error: wire.ErrorDetail = {"message": refusal.message, "type": kind, "code": refusal.code}
    return sse({"error": error})
