"""Answers a caller in the Messages dialect."""

from typing import cast

import orjson

from ....generated import models as wire
from ...conversation import (
    Answer,
    Choice,
    Event,
    Json,
    Link,
    Media,
    Opaque,
    OutputPart,
    PartDelta,
    PartStart,
    Reasoning,
    StreamedPart,
    Text,
    ToolCall,
    Usage,
    events_of,
)
from ...errors import Refusal
from .. import seals
from ..codec import CallerCodec, sse
from ..content import arguments_object, media_as_text
from ..hosted_tools import HostedCall
from ..native import charged_usage
from ..usage import fee_fields, input_details, output_details
from .caller_request import Body, read_request
from .client_tools import COMPUTER_TOOLSET, member_name
from .hosted_calls import blocks_of

# Deltas are most of a stream, so only their text goes through the JSON encoder.
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%%d,"delta":{%b:%%b}}\n\n'
_SIGNATURE_DELTA = _DELTA % b'"type":"signature_delta","signature"'
_CITATION_DELTA = _DELTA % b'"type":"citations_delta","citation"'
_DELTAS: dict[type[StreamedPart], bytes] = {
    Text: _DELTA % b'"type":"text_delta","text"',
    Reasoning: _DELTA % b'"type":"thinking_delta","thinking"',
    ToolCall: _DELTA % b'"type":"input_json_delta","partial_json"',
}
_MESSAGE_FIELDS = ("id", "type", "role", "model", "content", "usage")
_MEMBER = member_name(COMPUTER_TOOLSET, "")
_MESSAGE_STOP = sse(wire.MessagesStopEvent(type="message_stop"), "message_stop")


class MessagesCaller(CallerCodec):
    """One call to `/v1/messages`: reads its request, and writes its answer."""

    keep_alive = sse({"type": "ping"}, "ping")

    def __init__(self, body: Body, *, show_reasoning: bool = False) -> None:
        """`show_reasoning` passes on what a model reasons unasked, without asking it to reason."""
        self.request = read_request(body)
        self._tools = body.get("tools") or ()
        thinking = body.get("thinking")
        self._sets_thinking = thinking is not None
        self._thinking_blocks = thinking["type"] != "disabled" if thinking else show_reasoning
        self._thinking_text = thinking.get("display") != "omitted" if thinking else show_reasoning
        self._index = -1
        self._first_usage: Json = {}
        self._open: int | None = None  # the index of a forwarded block that has not stopped

    def whole(self, answer: Answer) -> wire.Message:
        if answer.is_verbatim:
            return cast(wire.Message, _as_public(answer.ending[0], answer))
        choice = answer.choices[0]
        parts = [part for part in choice.parts if self._thinking_blocks or not isinstance(part, Reasoning)]
        content = [
            block
            for part in parts
            for block in (blocks_of(part) if isinstance(part, HostedCall) else [self._block(part)])
        ]
        message = {
            **_empty_message(answer),
            "content": content,
            **self._ending(choice),
            **_own_ending(answer),
        }
        return cast(wire.Message, message)

    def opening(self, answer: Answer) -> bytes:
        self._answer = answer
        if answer.is_verbatim:
            return b""
        return sse(
            wire.MessagesStartEvent(type="message_start", message=_empty_message(answer)), "message_start"
        )

    def forward(self, data: Json) -> bytes:
        kind = data["type"]
        if kind == "content_block_delta":
            return b"event: content_block_delta\ndata: %b\n\n" % orjson.dumps(data)
        if kind == "message_start":
            self._first_usage = data["message"].get("usage") or {}
            data["message"] = {**_empty_message(self._answer), **data["message"], **_names(self._answer)}
        elif kind in ("content_block_start", "content_block_stop"):
            self._open = data["index"] if kind == "content_block_start" else None
        return sse(data, kind)

    def frame(self, event: Event) -> bytes:
        part = event.part
        if isinstance(part, Media | Opaque):
            return self._whole_block(part) if isinstance(event, PartStart) else b""
        if isinstance(part, HostedCall):
            use, result = blocks_of(part)
            block = use if isinstance(event, PartStart) else result
            return self._whole_block(Opaque(block, block["type"]))
        if isinstance(part, Reasoning) and not self._thinking_blocks:
            return b""
        if isinstance(event, PartDelta):
            if isinstance(part, Reasoning) and not self._thinking_text:
                return b""
            return _DELTAS[type(part)] % (self._index, orjson.dumps(event.text))
        if isinstance(event, PartStart):
            self._index += 1
            start = wire.MessagesBlockStartEvent(
                type="content_block_start", index=self._index, content_block=self._empty_block(part)
            )
            return sse(start, "content_block_start")
        stop = sse(
            wire.MessagesBlockStopEvent(type="content_block_stop", index=self._index), "content_block_stop"
        )
        if isinstance(part, Reasoning):
            return _SIGNATURE_DELTA % (self._index, orjson.dumps(seals.pack(part))) + stop
        if isinstance(part, Text) and part.links:
            return (
                b"".join(
                    _CITATION_DELTA % (self._index, orjson.dumps(_citation(each))) for each in part.links
                )
                + stop
            )
        return stop

    def _whole_block(self, part: Media | Opaque) -> bytes:
        if isinstance(part, Media):
            return b"".join(map(self.frame, events_of(media_as_text(part))))
        self._index += 1
        index, arguments = self._index, part.wire.get("input")
        block = (
            part.wire if arguments is None else part.wire | {"input": {}}
        )  # clients read it from the deltas
        frames = sse(
            {"type": "content_block_start", "index": index, "content_block": block}, "content_block_start"
        )
        if arguments is not None:
            frames += _DELTAS[ToolCall] % (index, orjson.dumps(orjson.dumps(arguments).decode()))
        return frames + sse({"type": "content_block_stop", "index": index}, "content_block_stop")

    def closing(self, answer: Answer) -> bytes:
        frames = (
            b"" if self._open is None else self.forward({"type": "content_block_stop", "index": self._open})
        )
        if answer.is_verbatim and answer.ending:
            *earlier, last = answer.ending
            if "message" in last:  # it came whole in its first event
                return (
                    sse(last | {"message": _as_public(last["message"], answer)}, last["type"]) + _MESSAGE_STOP
                )
            # A figure that it leaves out stands as at the start. It is repeated, so one event has the bill.
            reported = last.get("usage") or {}
            same = {name: each for name, each in self._first_usage.items() if reported.get(name) is None}
            deltas = [*earlier, last | {"usage": _charged({"usage": reported | same}, answer)}]
        else:
            ending = {**self._ending(answer.choices[0]), **_own_ending(answer)}
            deltas = [{"type": "message_delta", "delta": ending, "usage": _usage(answer.usage)}]
        return frames + b"".join(sse(delta, "message_delta") for delta in deltas) + _MESSAGE_STOP

    def failure(self, refusal: Refusal) -> bytes:
        detail = wire.ErrorDetail(type=refusal.type, message=refusal.message, code=refusal.code)
        return sse(wire.Error(type="error", error=detail), "error")

    def _block(self, part: OutputPart) -> wire.MessagesAnswerBlock:
        if isinstance(part, Opaque):
            return cast(wire.MessagesAnswerBlock, part.wire)
        if isinstance(part, Media):
            part = media_as_text(part)
        if isinstance(part, Text):
            if part.links:
                return {"type": "text", "text": part.text, "citations": list(map(_citation, part.links))}
            return {"type": "text", "text": part.text}
        if isinstance(part, Reasoning):
            text = part.text if self._thinking_text else ""
            return {"type": "thinking", "thinking": text, "signature": seals.pack(part)}
        return self._call(part, arguments_object(part.arguments))

    def _empty_block(self, part: StreamedPart) -> wire.MessagesAnswerBlock:
        if isinstance(part, Text):
            return {"type": "text", "text": ""}
        if isinstance(part, Reasoning):
            return {"type": "thinking", "thinking": "", "signature": ""}
        return self._call(part, {})

    def _call(self, call: ToolCall, arguments: Json) -> wire.MessagesToolUseBlock:
        block = wire.MessagesToolUseBlock(type="tool_use", id=call.id, name=call.name, input=arguments)
        if call.name.startswith(_MEMBER) and all(tool.get("name") != call.name for tool in self._tools):
            block["toolset_name"], block["name"] = COMPUTER_TOOLSET, call.name.removeprefix(_MEMBER)
            block["caller"] = {"type": "direct"}
        return block

    def _ending(self, choice: Choice) -> wire.MessagesEnding:
        if choice.finish == "length":
            return {"stop_reason": "max_tokens", "stop_sequence": None}
        if choice.finish == "tool_calls":
            return {"stop_reason": "tool_use", "stop_sequence": None}
        if choice.finish == "content_filter" or (choice.finish == "stop" and choice.has_refusal):
            # The baseline has no `refusal`, so only a caller that goes beyond the baseline gets it.
            return {
                "stop_reason": "refusal" if self._sets_thinking else "end_turn",
                "stop_sequence": None,
                "stop_details": {"type": "refusal"},
            }
        sequence = choice.stop_sequence
        return {"stop_reason": "stop_sequence" if sequence else "end_turn", "stop_sequence": sequence}


def _citation(link: Link) -> Json:
    page = {"url": link.url, "title": link.title or None, "cited_text": link.quote, "encrypted_index": ""}
    return link.wire or {"type": "web_search_result_location", **page}


def _names(answer: Answer) -> Json:
    return {"id": f"msg_{answer.id}", "model": answer.model}


def _as_public(message: Json, answer: Answer) -> Json:
    return {**_empty_message(answer), **message, **_names(answer), "usage": _charged(message, answer)}


def _charged(holder: Json, answer: Answer) -> Json:
    usage = charged_usage(holder.get("usage"), _usage(answer.usage), answer)
    if answer.is_counted:
        usage.pop("iterations", None)
    for step in usage.get("iterations") or ():
        if step.get("model"):
            step["model"] = answer.model
    return usage


def _own_ending(answer: Answer) -> Json:
    """What a native route said at the end of an answer that is written anew."""
    last = answer.ending[-1] if answer.ending else {}
    last = last.get("delta") or last.get("message") or last
    said = {name: value for name, value in last.items() if name not in _MESSAGE_FIELDS}
    if said.get("stop_reason") == "tool_use" and answer.choices[0].finish == "length":
        del said["stop_reason"]
    return said


def _empty_message(answer: Answer) -> wire.Message:
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(answer.usage),
    }


def _usage(usage: Usage) -> wire.MessagesUsage:
    written: wire.MessagesUsage = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cached_input,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    if usage.reasoning:
        written["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    written.update(fee_fields(usage))
    if calls := written.get("server_tool_use"):  # the SDK demands these two
        written["server_tool_use"] = {"web_search_requests": 0, "web_fetch_requests": 0, **calls}
    if usage.shares:
        details = input_details(usage)
        if one_hour := details.pop("cache_write_1h_tokens", 0):
            written["cache_creation"] = {
                "ephemeral_5m_input_tokens": usage.cache_write - one_hour,
                "ephemeral_1h_input_tokens": one_hour,
            }
        if details:
            written["input_tokens_details"] = details
        if made := output_details(usage):
            shares = written["output_tokens_details"] = wire.MessagesOutputDetails(
                thinking_tokens=usage.reasoning
            )
            shares.update(made)
    if usage.service_tier == "fast":
        written["speed"] = "fast"
    elif usage.service_tier:
        written["service_tier"] = usage.service_tier
    return written
