"""Reads a request's `input` items into messages."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from ....generated.models import (
    ResponsesBuiltInOutput,
    ResponsesContentPart,
    ResponsesInputItem,
    ResponsesInputMessage,
    ResponsesReasoningItem,
)
from ...conversation import (
    Json,
    Media,
    Message,
    Opaque,
    Original,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from ...errors import BadRequest, Unsupported
from ...limits.json_text import json_as_text
from .. import seals
from ..content import PHASES, file_from_base64, media_from_url, read_breakpoint
from . import summaries
from .client_tools import is_built_in_call, is_built_in_output, replayed_call
from .code_interpreter import is_own, replayed_code
from .file_search import replayed_search
from .tools import FILE_SEARCH, SEARCH, DeclaredTools, Identity, custom_arguments

_MEDIA_TYPES = ("input_image", "input_file", "input_audio", "input_video_reference")
_NEVER_READ = ("item_reference", "image_generation_call")  # a provider would look these up in its own store
_PART_TYPES = ("input_text", "output_text", "text", "refusal", *_MEDIA_TYPES)


class InputReader:
    """Reads `input` items as messages. Consecutive items from the model make one message."""

    def __init__(
        self,
        items: Sequence[ResponsesInputItem],
        declared_tools: DeclaredTools,
        *,
        history: Sequence[ResponsesInputItem] = (),
        param: str = "input",
    ) -> None:
        self._tools = declared_tools
        self._messages: list[Message] = []
        self._search_results: list[ToolResult] = []
        self._unplaced: list[Json] = []  # items that have no message yet
        self._with_wire = 0  # how many messages have their items
        for place, given in (("stored input", history), (param, items)):
            for index, item in enumerate(given):
                if not str(item.get("type")).endswith("_call"):
                    self._answer_searches()
                self._keep(self._read(item, f"{place}[{index}]") or [cast(Json, item)])
        self._answer_searches()

    def messages(self) -> list[Message]:
        return self._messages

    def _keep(self, items: list[Json]) -> None:
        """They go with the messages that were just read from them, or else with the last one."""
        self._unplaced += items
        if self._with_wire < len(self._messages):
            for message in self._messages[self._with_wire :]:
                message.wire = self._unplaced
            self._with_wire, self._unplaced = len(self._messages), []
        elif self._messages and (last := self._messages[-1].wire):
            last += self._unplaced
            self._unplaced = []

    def _read(self, item: ResponsesInputItem, param: str) -> list[Json] | None:
        """For an item of the gateway's own, it gives those that a provider gets in its place."""
        if "type" not in item or item["type"] == "message":
            self._message(cast(ResponsesInputMessage, item), param)  # references have been resolved
        elif item["type"] in ("tool_search_call", "tool_search_output") and item.get("execution") == "server":
            self._from_model(opaque(cast(Json, item)))
        elif item["type"] == "function_call":
            name = self._tools.name_of(Identity("function", item["name"], item.get("namespace")))
            self._from_model(ToolCall(item["call_id"], name, item["arguments"]))
        elif item["type"] == "custom_tool_call":
            name = self._tools.name_of(Identity("custom", item["name"], item.get("namespace")))
            self._from_model(ToolCall(item["call_id"], name, custom_arguments(item["input"])))
        elif item["type"] == "tool_search_call":
            name = self._tools.name_of(SEARCH)
            self._from_model(ToolCall(_call_id(item, param), name, _json(item["arguments"])))
        elif item["type"] == "function_call_output" or item["type"] == "custom_tool_call_output":
            self._result(_call_id(item, param), _output(item["output"], f"{param}.output"))
        elif item["type"] == "tool_search_output":
            names = self._tools.names_in(item["tools"], f"{param}.tools")
            self._result(_call_id(item, param), [Text(_json({"tools_now_available": names}))])
        elif item["type"] == "file_search_call":
            return self._replay(
                *replayed_search(item, self._tools.name_of(FILE_SEARCH), self._tools.searches)
            )
        elif item["type"] == "code_interpreter_call" and is_own(cast(Json, item)):
            call_id = f"call_code_{len(self._messages)}_{len(self._search_results)}"  # the item has none
            return self._replay(*replayed_code(cast(Json, item), call_id))
        elif is_built_in_call(item):
            kind, arguments = replayed_call(item)
            name = self._tools.name_of(Identity("built_in", kind))
            self._from_model(ToolCall(_call_id(item, param), name, arguments))
        elif is_built_in_output(item):
            self._built_in_result(item, param)
        elif item["type"] == "reasoning":
            reasoning = _reasoning(item, self._tools.original)
            if reasoning.text or reasoning.seal:
                self._from_model(reasoning)
        elif item["type"] == "compaction" and (summary := summaries.read(str(item.get("encrypted_content")))):
            self._messages += summary
            return [{"role": each.role, "content": cast(Text, each.parts[0]).text} for each in summary]
        elif item["type"] == "image_generation_call" and (picture := picture_of(cast(Json, item))):
            self._from_model(picture)
        elif item["type"] in _NEVER_READ or (
            item["type"] == "compaction" and not item.get("encrypted_content")
        ):
            raise Unsupported(
                f"{param}: {item['type']} items are not supported without their content", param=param
            )
        elif item["type"] != "additional_tools":
            self._from_model(part := opaque(cast(Json, item)))
            # The gateway may yet replay an MCP call. If not, the route refuses its items.
            if not (part.is_optional or part.name.startswith("mcp_")):
                self._tools.original.needs_provider(param, f"only OpenAI reads {item['type']} items")
        return None

    def _replay(self, call: ToolCall, result: ToolResult) -> list[Json]:
        """A call that the gateway has run, as a function's."""
        self._from_model(call)
        self._search_results.append(result)
        return [{"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}]

    def _message(self, item: ResponsesInputMessage, param: str) -> None:
        role, content = item["role"], item["content"]
        param += ".content"
        parts: list[Part] = [Text(content)] if isinstance(content, str) else [*_parts(content, param)]
        if role != "user" and any(isinstance(part, Media) for part in parts):
            raise Unsupported(f"{param}: media in a message of role {role} is not supported", param=param)
        if role == "assistant":
            for part in parts:
                if isinstance(part, Text):
                    part.phase = PHASES.get(item.get("phase"))
                self._from_model(part)
        else:
            self._messages.append(Message("user" if role == "user" else "system", parts or [Text("")]))

    def _from_model(self, part: Part) -> None:
        if not self._messages or self._messages[-1].role != "assistant":
            self._messages.append(Message("assistant", []))
        self._messages[-1].parts.append(part)

    def _answer_searches(self) -> None:
        """Their results wait for the last of a row of calls, which the model may have made at once."""
        if self._search_results:
            results, self._search_results = self._search_results, []
            self._messages.append(Message("tool", [*results]))
            self._keep(
                [
                    {"type": "function_call_output", "call_id": each.call_id, "output": each.content[0].text}
                    for each in results
                ]
            )

    def _built_in_result(self, item: ResponsesBuiltInOutput, param: str) -> None:
        output, status = item.get("output"), item.get("status")
        content: list[Text | Media]
        if item["type"] == "computer_call_output" and isinstance(output, dict):
            content = [_part(output | {"type": "input_image"}, f"{param}.output")]
        elif item["type"] == "apply_patch_call_output":
            content = [Text(": ".join(map(str, filter(None, (status or "completed", output)))))]
        else:
            content = [Text(output if isinstance(output, str) else _json(output))]
        call_id = item.get("call_id") or item.get("id") or _call_id(item, param)
        self._messages.append(Message("tool", [ToolResult(call_id, content, status == "failed")]))

    def _result(self, call_id: str, content: list[Text | Media]) -> None:
        self._messages.append(Message("tool", [ToolResult(call_id, content)]))


def opaque(item: Json) -> Opaque:
    """The text after a search says what it found, so another model can do without the search."""
    return Opaque(
        item, item["type"], item["type"].startswith(("web_search", "tool_search", "mcp_list_tools"))
    )


def picture_of(item: Json) -> Media | None:
    """Of an `image_generation_call`."""
    data = item.get("result")
    return (
        Media("image", f"image/{item.get('output_format') or 'png'}", data)
        if data and isinstance(data, str)
        else None
    )


def _json(value: Any) -> str:
    return json_as_text(value)


def _call_id(item: Mapping[str, Any], param: str) -> str:
    call_id: str | None = item.get("call_id")
    if call_id is None:
        message = f"{param}: a {item['type']} without a call_id is not supported"
        raise Unsupported(message, param=f"{param}.call_id")
    return call_id


def _reasoning(item: ResponsesReasoningItem, original: Original) -> Reasoning:
    passages = item.get("content") or item.get("summary") or []
    readable = "\n\n".join(passage["text"] for passage in passages)
    return seals.read(item.get("encrypted_content"), readable, original)


def holds_parts(output: object) -> bool:
    """Whether a tool's output is a list of content parts, and not plain data."""
    return isinstance(output, list) and any(
        isinstance(p, dict) and p.get("type") in _PART_TYPES for p in output
    )


def _output(output: str | list[ResponsesContentPart] | dict[str, Any], param: str) -> list[Text | Media]:
    if isinstance(output, str):
        return [Text(output)]
    if isinstance(output, list) and holds_parts(output):
        return _parts(output, param)
    return [Text(_json(output))]


def _parts(content: list[ResponsesContentPart], param: str) -> list[Text | Media]:
    parts = []
    for index, source in enumerate(content):
        part = _part(source, f"{param}[{index}]")
        part.cache = read_breakpoint(source)
        parts.append(part)
    return parts


def _part(source: Any, param: str) -> Text | Media:
    """The contract lets any value stand in a list of parts, so their shapes are checked here."""
    match source:
        case {"type": "input_text" | "output_text" | "text", "text": str(text)}:
            return Text(text)
        case {"type": "refusal", "refusal": str(text)}:
            return Text(text)
        case {"type": "input_image", "image_url": str(url)}:
            image = media_from_url("image", url, f"{param}.image_url")
            image.detail = _optional_text(source, "detail", param)
            return image
        case {"type": "input_file", "file_data": str()} | {"type": "input_file", "file_url": str()}:
            return _file(source, param)
        case {"type": "input_audio", "format": {"type": "audio/pcm"}}:
            raise Unsupported(f"{param}.format: raw PCM is not supported; send WAV", param=f"{param}.format")
        case {"type": "input_audio", "audio_url": str(url)}:
            return media_from_url("audio", url, f"{param}.audio_url")
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(form)}}:
            return Media("audio", "audio/mpeg" if form == "mp3" else f"audio/{form}", data)
        case {"type": "input_video_reference"}:
            raise Unsupported(f"{param}: input_video_reference is not supported", param=param)
        case {"type": "input_file" | "input_image" as kind, "file_id": str(file_id)} if file_id:
            detail = _optional_text(source, "detail", param)
            return Media("file" if kind == "input_file" else "image", detail=detail, file_id=file_id)
    raise BadRequest(
        f"{param} must be input_text or output_text with text, input_image with image_url, "
        "input_file with file_data or file_url, or input_audio with audio_url",
        param=param,
    )


def _file(source: dict[str, Any], param: str) -> Media:
    filename = _optional_text(source, "filename", param)
    data = _optional_text(source, "file_data", param)
    if data is None:
        file = media_from_url("file", source["file_url"], f"{param}.file_url")
    elif data.startswith("data:"):
        file = media_from_url("file", data, f"{param}.file_data")
    else:
        file = file_from_base64(data, filename)
    file.filename, file.detail = filename, _optional_text(source, "detail", param)
    return file


def _optional_text(source: dict[str, Any], field: str, param: str) -> str | None:
    value = source.get(field)
    if value is None or isinstance(value, str):
        return value
    raise BadRequest(f"{param}.{field} must be a string", param=f"{param}.{field}")
