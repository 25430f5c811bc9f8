"""A prompt and its answer as span attributes, in the GenAI conventions' JSON, within a size."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

import orjson

from ..conversation import (
    Choice,
    Json,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from ..limits.json_text import json_as_text
from ..trace import Content

_FRAME = 96  # bytes; the field names and punctuation of a part or a message take fewer
_LEAST = 512  # bytes of room in which a part is still begun
_DEPTH = 16  # of an opaque block
# Of an opaque block: ciphertext, and files' bytes.
_UNREADABLE = frozenset({"data", "signature", "image_url", "file_data", "thoughtSignature"})


class Transcript:
    """One call to a model. It only refers to what was said, until a span is known to want it."""

    def __init__(self, request: Request, choices: Sequence[Choice], size: int) -> None:
        """`choices` are still being filled in."""
        self._choices, self._size, self._tools = choices, size, list(request.tools)
        prompts = request.raw.texts if request.raw else ()
        self._messages = [*request.messages, *(Message("user", [Text(text)]) for text in prompts)]

    def __call__(self) -> Content:
        """The answer, the instructions and the tools get up to a quarter each, and the messages the rest."""
        system = list(takewhile(lambda message: message.role == "system", self._messages))
        history = self._messages[len(system) :]
        answer, instructions, tools = (_Writer(self._size // 4) for _ in range(3))
        outputs = [
            answer.message("assistant", choice.parts) | {"finish_reason": finish_reason(choice.finish)}
            for choice in answer.within(choice for choice in self._choices if choice.parts or choice.finish)
        ]
        values = {
            "gen_ai.output.messages": outputs,
            "gen_ai.system_instructions": instructions.parts(part for each in system for part in each.parts),
            "gen_ai.tool.definitions": [tools.tool(tool) for tool in tools.within(self._tools)],
        }
        prompt = _Writer(self._size // 4 + answer.room + instructions.room + tools.room)
        inputs = [prompt.message(each.role, each.parts) for each in prompt.within(reversed(history))][::-1]
        values["gen_ai.input.messages"] = inputs
        attributes: Json = {name: json_as_text(value) for name, value in values.items() if value}
        if any(writer.has_cut for writer in (answer, instructions, tools, prompt)):
            attributes["tollway.content_is_cut"] = True
        return Content(attributes, _summary(inputs[-1:]), _summary(outputs[:1]))


def tool_use(call: ToolCall, texts: list[str], size: int) -> Content:
    """The arguments get up to a quarter of the size, and the result the rest."""
    asking = _Writer(size // 4)
    name, arguments = asking.text(call.name), asking.text(call.arguments)
    answering = _Writer(size - size // 4 + asking.room)
    result = "\n".join(map(answering.text, answering.within(texts)))
    attributes: Json = {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": arguments}
    attributes |= {"gen_ai.tool.call.result": result} if result else {}
    attributes |= {"tollway.content_is_cut": True} if asking.has_cut or answering.has_cut else {}
    return Content(attributes, arguments, result)


def finish_reason(ours: str | None) -> str:
    return "tool_call" if ours == "tool_calls" else ours or "error"


def _summary(messages: list[Json]) -> str | None:
    """For a list of traces: plain text, if that is all there is."""
    parts = [part for message in messages for part in message["parts"] if part["type"] != "reasoning"]
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["content"] for part in parts) or None
    return json_as_text(messages)


class _Writer:
    """Makes values whose JSON fits its room. Its work is bounded by that room too, not by the prompt."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.has_cut = False

    def within(self, items: Iterable[Any]) -> Iterator[Any]:
        """As many as there is room to begin."""
        for item in items:
            if self.room < _LEAST:
                self.has_cut = True
                return
            self.room -= _FRAME
            yield item

    def message(self, role: str, parts: Iterable[Part]) -> Json:
        return {"role": role, "parts": self.parts(parts)}

    def parts(self, parts: Iterable[Part]) -> list[Json]:
        return [self._part(part) for part in self.within(parts)]

    def tool(self, tool: Tool) -> Json:
        definition = {"type": "function", "name": self.text(tool.name)}
        if tool.description:
            definition["description"] = self.text(tool.description)
        # A schema that is cut is none, and a viewer would drop all the tools for it.
        schema = self._value(json_as_text(tool.parameters)) if tool.parameters else None
        return definition | ({"parameters": schema} if isinstance(schema, orjson.Fragment) else {})

    def _part(self, part: Part) -> Json:
        match part:
            case Reasoning():
                return {"type": "reasoning", "content": self.text(part.text)}
            case ToolCall():
                call = {"type": "tool_call", "id": self.text(part.id), "name": self.text(part.name)}
                return {**call, "arguments": self._value(part.arguments)}
            case ToolResult():
                result = {"type": "tool_call_response", "id": self.text(part.call_id)}
                texts = [self.text(_words(each)) for each in self.within(part.content)]
                return {**result, "response": "\n".join(texts)}
            case Opaque():
                return self._part(_as_known(part))
        return {"type": "text", "content": self.text(_words(part))}

    def _value(self, text: str) -> orjson.Fragment | str:
        """JSON as it was written, if it is valid and whole."""
        if (kept := self.text(text)) is text:
            with suppress(orjson.JSONDecodeError):
                orjson.loads(text)
                return orjson.Fragment(text)
        return kept

    def text(self, text: str) -> str:
        """One that is too long loses its middle. It leaves a quarter of the room for those after it."""
        most, kept = self.room * 3 // 4, text
        length = min(len(text), most)
        while True:
            if length < len(text):
                self.has_cut, half = True, length // 2
                mark = f"\n[{len(text) - 2 * half} characters left out]\n"
                kept = text[:half] + mark + text[-half:] if half else ""
            if (size := len(orjson.dumps(kept))) <= most or not kept:
                self.room -= size
                return kept
            length = length * most // size * 9 // 10


def _words(part: Text | Media) -> str:
    """Never a file's bytes, nor its address, which may be signed."""
    return part.text if isinstance(part, Text) else part.text or f"[{part.media_type or part.kind}]"


def _as_known(block: Opaque) -> Part:
    """A provider's own tool, as a call or a result. Any other block is only named."""
    wire, name = block.wire, block.name
    if name == "image_generation_call":
        wire = wire | {"result": "[image]"}
    call_id = str(wire.get("tool_use_id") or wire.get("call_id") or wire.get("id") or "")
    if name.endswith(("_result", "_output", "Result")):
        return ToolResult(call_id, [Text(json_as_text(_readable(wire, _DEPTH)))])
    if name.endswith(("_call", "tool_use", "Code")):
        arguments = _readable(wire.get("input", wire), _DEPTH)
        return ToolCall(call_id, str(wire.get("name") or name), json_as_text(arguments))
    return Text(f"[{name}]")


def _readable(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if not depth:
        return "…"
    if isinstance(value, list):
        return [_readable(each, depth - 1) for each in value]
    return {
        name: _readable(each, depth - 1)
        for name, each in value.items()
        if not (isinstance(each, str) and (name in _UNREADABLE or name.startswith("encrypted_")))
    }
