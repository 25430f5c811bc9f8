"""Writes an answer as numbered events, which each transport encodes in its own way."""

from collections.abc import Sequence
from typing import cast

import orjson

from ....generated.models import Response
from ...conversation import (
    Event,
    Json,
    Opaque,
    OutputPart,
    PartDelta,
    PartEnd,
    PartStart,
    Reasoning,
    Text,
    ToolCall,
    events_of,
)
from ..code_calls import CodeCall, code_of
from ..codec import DONE, sse
from ..hosted_tools import HostedCall
from ..passages import SearchCall
from .output import ItemWriter, Status, content_of, in_this_dialect, logprobs

ENDINGS = frozenset({"response.completed", "response.incomplete", "response.failed"})


class EventWriter:
    """An item is `done` only when the next starts or the answer ends, because the end decides its status."""

    def __init__(self, items: ItemWriter, response_id: str) -> None:
        self._items = items
        self._response_id = response_id
        self._sequence = -1
        self._index = -1
        self._place: Json = {}  # the fields that point at the current item
        self._streams_arguments = False
        self._ended: OutputPart | None = None

    def announce(self, name: str, response: Response) -> Json:
        self._sequence += 1
        return {"type": name, "sequence_number": self._sequence, "response": response}

    def forward(self, data: Json) -> Json:
        """An event of a native route, numbered among the gateway's own."""
        self._sequence += 1
        data["sequence_number"] = self._sequence
        return data

    def frame(self, event: Event) -> list[Json]:
        if isinstance(event, PartDelta):
            return self._delta(event)
        if (shown := in_this_dialect(event.part)) is not event.part:
            return (
                [each for step in events_of(shown) for each in self.frame(step)]
                if isinstance(event, PartEnd)
                else []
            )
        part, comes_whole = event.part, self._items.comes_whole(event.part)
        if isinstance(event, PartStart):
            self._streams_arguments = False
            return self.finish_item("completed") + ([] if comes_whole else self._start(part))
        if self._items.shows(part):
            self._ended = part
        if isinstance(part, SearchCall | HostedCall | Opaque):
            return self.finish_item("completed")
        return self._start(part) if comes_whole else []

    def finish_item(self, status: Status) -> list[Json]:
        part, self._ended = self._ended, None
        if part is None:
            return []
        item = self._items.item(part, self._response_id, self._index, status)
        emit, events = self._emit, []
        if item["type"] == "message":
            content = item["content"][0]
            cited = content.get("annotations", []) if content["type"] == "output_text" else []
            events = [
                emit("response.output_text.annotation.added", annotation_index=index, annotation=each)
                for index, each in enumerate(cited)
            ]
            events += [
                emit("response.refusal.done", refusal=content["refusal"])
                if content["type"] == "refusal"
                else emit("response.output_text.done", text=content["text"], logprobs=content["logprobs"]),
                emit("response.content_part.done", part=content),
            ]
        elif item["type"] == "reasoning" and item["summary"]:
            summary = item["summary"][0]
            events = [
                emit("response.reasoning_summary_text.done", text=summary["text"]),
                emit("response.reasoning_summary_part.done", part=summary),
            ]
        elif item["type"] == "file_search_call" and item["status"] == "completed":
            events = [emit("response.file_search_call.completed")]
        elif isinstance(part, CodeCall) and part.logs is not None:
            events = [emit("response.code_interpreter_call.completed")]
        elif item["type"] == "web_search_call" and cast(Json, item).get("status") == "completed":
            events = [emit("response.web_search_call.completed")]
        elif item["type"] in ("mcp_call", "mcp_list_tools"):
            events = [emit(f"response.{item['type']}.{'failed' if item.get('error') else 'completed'}")]
        elif item["type"] == "function_call":
            events = [emit("response.function_call_arguments.done", arguments=item["arguments"])]
        elif item["type"] == "custom_tool_call":
            # The input is a string inside JSON, which can be read only when whole.
            events = [
                emit("response.custom_tool_call_input.delta", delta=item["input"]),
                emit("response.custom_tool_call_input.done", input=item["input"]),
            ]
        self._place = {"output_index": self._index}
        return [*events, emit("response.output_item.done", item=item)]

    def _start(self, part: OutputPart) -> list[Json]:
        if not self._items.shows(part):
            return []
        self._index += 1
        item = self._items.item(part, self._response_id, self._index, "in_progress")
        self._streams_arguments = item["type"] == "function_call"
        self._place = {"output_index": self._index}
        events = [self._emit("response.output_item.added", item=item)]
        self._place["item_id"] = item.get("id")
        if isinstance(part, Text):
            self._place["content_index"] = 0
            events.append(self._emit("response.content_part.added", part=content_of(part)))
        elif isinstance(part, SearchCall):
            events += [self._emit(f"response.file_search_call.{now}") for now in ("in_progress", "searching")]
        elif isinstance(part, CodeCall):
            code = code_of(part.arguments)
            events += [
                self._emit("response.code_interpreter_call.in_progress"),
                self._emit("response.code_interpreter_call_code.delta", delta=code),
                self._emit("response.code_interpreter_call_code.done", code=code),
                self._emit("response.code_interpreter_call.interpreting"),
            ]
        elif item["type"] == "web_search_call":
            events += [self._emit(f"response.web_search_call.{now}") for now in ("in_progress", "searching")]
        elif item["type"] in ("mcp_call", "mcp_list_tools"):
            events.append(self._emit(f"response.{item['type']}.in_progress"))
            if isinstance(part, ToolCall):
                events.append(self._emit("response.mcp_call_arguments.delta", delta=part.arguments))
                events.append(self._emit("response.mcp_call_arguments.done", arguments=part.arguments))
        return events

    def _delta(self, event: PartDelta) -> list[Json]:
        part = event.part
        if isinstance(part, Text):
            if part.is_refusal:
                return [self._emit("response.refusal.delta", delta=event.text)]
            self._sequence += 1  # nearly every event is this one, so it is built in one step
            delta = {
                "type": "response.output_text.delta",
                "sequence_number": self._sequence,
                **self._place,
                "delta": event.text,
                "logprobs": logprobs(event.logprobs) if event.logprobs else [],
            }
            return [delta]
        if isinstance(part, ToolCall) and self._streams_arguments:
            return [self._emit("response.function_call_arguments.delta", delta=event.text)]
        if isinstance(part, Reasoning) and self._items.summaries:
            start = self._start_summary()
            return [*start, self._emit("response.reasoning_summary_text.delta", delta=event.text)]
        return []

    def _start_summary(self) -> list[Json]:
        """Waits for the first text, because reasoning may be no more than a seal."""
        if "summary_index" in self._place:
            return []
        self._place["summary_index"] = 0
        empty = {"type": "summary_text", "text": ""}
        return [self._emit("response.reasoning_summary_part.added", part=empty)]

    def _emit(self, name: str, **fields: object) -> Json:
        self._sequence += 1
        return {"type": name, "sequence_number": self._sequence, **self._place, **fields}


def as_sse(events: Sequence[Json]) -> bytes:
    """As server-sent events, with `[DONE]` after the last of an answer."""
    if len(events) == 1 and events[0]["type"] == "response.output_text.delta":  # nearly always
        return b"event: response.output_text.delta\ndata: %b\n\n" % orjson.dumps(events[0])
    frames = b"".join([sse(event, event["type"]) for event in events])
    return frames + DONE if events and events[-1]["type"] in ENDINGS else frames
