"""Writes the parts of an answer as output items."""

import re
from collections.abc import Collection
from typing import Any, Literal, cast

from ....generated.models import (
    ResponsesCustomCall,
    ResponsesFunctionCall,
    ResponsesLogprob,
    ResponsesOutputContent,
    ResponsesOutputItem,
    ResponsesOutputMessage,
    ResponsesReasoningItem,
)
from ...conversation import Json, Link, Logprob, Media, Opaque, OutputPart, Reasoning, Text, ToolCall
from .. import seals
from ..code_calls import CodeCall
from ..content import arguments_object, media_as_text
from ..mcp import McpCall
from ..passages import SearchCall
from ..web_search import WebSearchCall
from .client_tools import CLIENT_TOOLS
from .code_interpreter import INCLUDE_OUTPUTS, code_item
from .file_search import INCLUDE_RESULTS, annotations, search_item
from .hosted_calls import mcp_item, web_search_item
from .tools import DeclaredTools, custom_input

ID_PREFIX = "resp_"
Status = Literal["in_progress", "completed", "incomplete"]


class ItemWriter:
    """Writes each part of an answer as one output item."""

    def __init__(
        self,
        declared_tools: DeclaredTools,
        *,
        replayable: bool,
        summary: str | None,
        include: Collection[str],
    ) -> None:
        """`replayable` and `summary` are the two ways in which a request asks for reasoning."""
        self._tools = declared_tools
        self._replayable = replayable
        self._include = include
        self._reasoning = replayable or summary not in (None, "none")
        self.summaries = self._reasoning and summary != "none"

    def shows(self, part: OutputPart) -> bool:
        return self._reasoning or not isinstance(part, Reasoning)

    def comes_whole(self, part: OutputPart) -> bool:
        """A built-in tool's item cannot be written until its arguments can be read."""
        return isinstance(part, ToolCall) and self._tools.identify(part.name).kind == "built_in"

    def item(self, part: OutputPart, response_id: str, index: int, status: Status) -> ResponsesOutputItem:
        """A part that has only just started makes an item `in_progress`."""
        suffix = f"{response_id.removeprefix(ID_PREFIX)}_{index}"
        whole = status != "in_progress"
        if isinstance(part, Text):
            content = [content_of(part)] if whole else []
            message: ResponsesOutputMessage = {
                "type": "message",
                "id": f"msg_{suffix}",
                "role": "assistant",
                "status": status,
                "content": content,
            }
            if part.phase:
                message["phase"] = part.phase
            return message
        if isinstance(part, Reasoning):
            reasoning: ResponsesReasoningItem = {"type": "reasoning", "id": f"rs_{suffix}", "summary": []}
            if self.summaries and part.text:
                reasoning["summary"] = [{"type": "summary_text", "text": part.text}]
            # Left out only where the summary alone restores the reasoning.
            if whole and (self._replayable or part.seal or not self.summaries):
                reasoning["encrypted_content"] = seals.pack(part)
            return reasoning
        if isinstance(part, Opaque):
            return cast(ResponsesOutputItem, part.wire | {"id": own_id(part.wire, response_id, index)})
        if isinstance(part, Media):
            form = (part.media_type or "").rpartition("/")[2]
            picture = {"id": f"ig_{suffix}", "status": status, "result": part.data if whole else None}
            return cast(
                ResponsesOutputItem, {"type": "image_generation_call", **picture, "output_format": form}
            )
        if isinstance(part, SearchCall):
            return search_item(part, f"fs_{suffix}", ended=whole, results=INCLUDE_RESULTS in self._include)
        if isinstance(part, WebSearchCall):
            return cast(
                ResponsesOutputItem, web_search_item(part, f"ws_{suffix}", ended=whole, include=self._include)
            )
        if isinstance(part, McpCall):
            return cast(ResponsesOutputItem, mcp_item(part, suffix, ended=whole))
        if isinstance(part, CodeCall):
            return cast(
                ResponsesOutputItem,
                code_item(part, f"ci_{suffix}", ended=whole, outputs=INCLUDE_OUTPUTS in self._include),
            )
        return self._call(part, suffix, status)

    def _call(self, call: ToolCall, suffix: str, status: Status) -> ResponsesOutputItem:
        kind, name, namespace = self._tools.identify(call.name)
        if kind == "built_in":
            if built := CLIENT_TOOLS[name].call(f"tc_{suffix}", call.id, call.arguments):
                built["status"] = "in_progress" if status == "in_progress" else "completed"
                return built
            name = call.name  # as a call to an unknown function, which a client answers with an error
        if kind == "tool_search":
            return {
                "type": "tool_search_call",
                "id": f"tsc_{suffix}",
                "call_id": call.id,
                "execution": "client",
                "arguments": arguments_object(call.arguments),
                "status": status,
            }
        item: ResponsesFunctionCall | ResponsesCustomCall
        if kind == "custom":
            text = custom_input(call.arguments)
            item = {
                "type": "custom_tool_call",
                "id": f"ctc_{suffix}",
                "call_id": call.id,
                "name": name,
                "input": text,
            }
        else:
            item = {
                "type": "function_call",
                "id": f"fc_{suffix}",
                "call_id": call.id,
                "name": name,
                "arguments": call.arguments,
            }
        item["status"] = status
        if namespace:
            item["namespace"] = namespace
        return item


def own_id(item: Json, response_id: str, index: int) -> str:
    """The gateway's id for a provider's item. It names the response, so that a reference can find it."""
    prefix = re.match("[a-z]+", str(item.get("id") or ""))
    return f"{prefix[0] if prefix else 'item'}_{response_id.removeprefix(ID_PREFIX)}_{index}"


def in_this_dialect(part: OutputPart) -> OutputPart:
    """An item can hold a picture's data, but not a sound, nor a link to either."""
    is_shown = not isinstance(part, Media) or (part.kind == "image" and part.data)
    return part if is_shown else media_as_text(cast(Media, part))


def _annotation(link: Link) -> Any:
    if link.wire and "start_index" not in link.wire:
        return link.wire | {"index": link.start}
    page = link.wire or {"type": "url_citation", "url": link.url, "title": link.title}
    return page | {"start_index": link.start, "end_index": link.end}


def content_of(part: Text) -> ResponsesOutputContent:
    if part.is_refusal:
        return {"type": "refusal", "refusal": part.text}
    return {
        "type": "output_text",
        "text": part.text,
        "annotations": [*annotations(part), *map(_annotation, part.links or ())],
        "logprobs": logprobs(part.logprobs),
    }


def logprobs(entries: list[Logprob] | None) -> list[ResponsesLogprob]:
    return [
        {
            "token": entry.token,
            "logprob": entry.logprob,
            "bytes": entry.bytes or list(entry.token.encode()),
            "top_logprobs": logprobs(entry.alternatives),
        }
        for entry in entries or ()
    ]
