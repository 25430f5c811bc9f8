"""Writes an answer as numbered server-sent events."""

from ....generated.models import Response
from ...conversation import Event, Json, OutputPart, PartDelta, PartStart, Reasoning, Text, ToolCall
from ..codec import sse
from .output import ItemWriter, Status, logprobs, output_text


class EventWriter:
    """An item is `done` only when the next starts or the answer ends, because the end decides its status."""

    def __init__(self, items: ItemWriter, answer_id: str) -> None:
        self._items = items
        self._answer_id = answer_id
        self._sequence = -1
        self._index = -1
        self._place: Json = {}  # the fields that point at the current item
        self._streams_arguments = False
        self._ended: OutputPart | None = None

    def announce(self, name: str, response: Response) -> bytes:
        return self._emit(name, {"response": response})

    def frame(self, event: Event) -> bytes:
        if isinstance(event, PartDelta):
            return self._delta(event)
        if isinstance(event, PartStart):
            return self.finish_item("completed") + self._start(event.part)
        if self._items.shows(event.part):
            self._ended = event.part
        return b""

    def finish_item(self, status: Status) -> bytes:
        part, self._ended = self._ended, None
        if part is None:
            return b""
        item = self._items.item(part, self._answer_id, self._index, status)
        place = self._place
        events: list[tuple[str, Json]] = []
        if item["type"] == "message":
            content = item["content"][0]
            events = [
                ("response.output_text.done", {"text": content["text"], "logprobs": content["logprobs"]}),
                ("response.content_part.done", {"part": content}),
            ]
        elif item["type"] == "reasoning" and item["summary"]:
            summary = item["summary"][0]
            events = [
                ("response.reasoning_summary_text.done", {"text": summary["text"]}),
                ("response.reasoning_summary_part.done", {"part": summary}),
            ]
        elif item["type"] == "function_call":
            events = [("response.function_call_arguments.done", {"arguments": item["arguments"]})]
        elif item["type"] == "custom_tool_call":
            # The input is a string inside JSON, which can be read only when whole.
            events = [
                ("response.custom_tool_call_input.delta", {"delta": item["input"]}),
                ("response.custom_tool_call_input.done", {"input": item["input"]}),
            ]
        frames = b"".join(self._emit(name, place | fields) for name, fields in events)
        return frames + self._emit("response.output_item.done", {"output_index": self._index, "item": item})

    def _start(self, part: OutputPart) -> bytes:
        if not self._items.shows(part):
            return b""
        self._index += 1
        item = self._items.item(part, self._answer_id, self._index, "in_progress")
        self._place = {"item_id": item["id"], "output_index": self._index}
        self._streams_arguments = item["type"] == "function_call"
        frames = self._emit("response.output_item.added", {"output_index": self._index, "item": item})
        if isinstance(part, Text):
            self._place["content_index"] = 0
            frames += self._emit("response.content_part.added", self._place | {"part": output_text(part)})
        return frames

    def _delta(self, event: PartDelta) -> bytes:
        part = event.part
        if isinstance(part, Text):
            fields = {**self._place, "delta": event.text, "logprobs": logprobs(event.logprobs)}
            return self._emit("response.output_text.delta", fields)
        if isinstance(part, ToolCall) and self._streams_arguments:
            return self._emit("response.function_call_arguments.delta", {**self._place, "delta": event.text})
        if isinstance(part, Reasoning) and self._items.summaries:
            return self._start_summary() + self._emit(
                "response.reasoning_summary_text.delta", {**self._place, "delta": event.text}
            )
        return b""

    def _start_summary(self) -> bytes:
        """Waits for the first text, because reasoning may be no more than a seal."""
        if "summary_index" in self._place:
            return b""
        self._place["summary_index"] = 0
        empty = {"type": "summary_text", "text": ""}
        return self._emit("response.reasoning_summary_part.added", self._place | {"part": empty})

    def _emit(self, name: str, fields: Json) -> bytes:
        self._sequence += 1
        return sse({"type": name, "sequence_number": self._sequence, **fields}, name)
