"""Respells a Messages body's system prompt, turns and tools as Converse's."""

import re
from dataclasses import replace
from typing import Any

import orjson

from ...conversation import Json, Media, Message, ToolResult
from ...errors import Unsupported
from ..content import media_from_url, media_url
from .models import Features

MOST_CACHE_POINTS = 4

_OFFICE_FORMATS = {
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9()\[\]-]+")
_FILLER = "."  # where Converse demands text, which may not be blank


def with_office_files_as_urls(messages: list[Message]) -> list[Message]:
    """The Messages writer refuses these formats inline, but lets any URL through."""

    def changed(part: Any) -> Any:
        if isinstance(part, ToolResult):
            return replace(part, content=list(map(changed, part.content)))
        if isinstance(part, Media) and part.kind == "file" and part.media_type in _OFFICE_FORMATS:
            return replace(part, url=media_url(part))
        return part

    return [Message(message.role, list(map(changed, message.parts)), message.name) for message in messages]


class PromptWriter:
    """Writes one prompt, in the order in which it is cached: tools, system prompt, turns."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._has_tools = False
        self._documents = 0
        self._points: list[tuple[list[Json], Json]] = []  # each cache point, and the list that holds it

    def write(self, source: Json) -> Json:
        body: Json = {}
        tools: list[Json] = []
        for tool in source.get("tools", ()):
            spec = {name: tool[name] for name in ("name", "description", "strict") if name in tool}
            tools.append({"toolSpec": spec | {"inputSchema": {"json": tool["input_schema"]}}})
            self._mark(tools, tool.get("cache_control"))
        if tools:
            body["toolConfig"], self._has_tools = {"tools": tools}, True
        if system := self._blocks(source.get("system", [])):
            body["system"] = system
        turns = body["messages"] = [each for turn in source["messages"] for each in self._turns(turn)]
        if turns[0]["role"] != "user":
            turns.insert(0, {"role": "user", "content": [{"text": _FILLER}]})
        self._mark(turns[-1]["content"], source.get("cache_control"))
        self._limit_cache_points()
        return body

    def _turns(self, turn: Json) -> list[Json]:
        """One turn; or three, if the model refuses the rest of it beside tool results."""
        blocks = turn["content"]
        results = [block for block in blocks if block["type"] == "tool_result" and self._has_tools]
        lifted = [part for block in results for part in block.get("content", ()) if self._is_lifted(part)]
        rest = lifted + blocks[len(results) :]  # results come first
        if results and any(block["type"] not in self._features.beside_results for block in rest):
            return [
                self._turn("user", results),
                {"role": "assistant", "content": [{"text": _FILLER}]},
                self._turn("user", rest),
            ]
        return [self._turn(turn["role"], results + rest)]

    def _turn(self, role: str, source: list[Json]) -> Json:
        documents_before = self._documents
        blocks = self._blocks(source)
        if self._documents > documents_before and not any("text" in block for block in blocks):
            blocks.append({"text": _FILLER})
        return {"role": role, "content": blocks}

    def _blocks(self, source: list[Json]) -> list[Json]:
        blocks: list[Json] = []
        for block in source:
            blocks += self._block(block)
            # A cache point cannot stand inside a result, so it goes after it.
            marks = [each.get("cache_control") for each in (block, *block.get("content", ()))]
            self._mark(blocks, next(filter(None, marks), None))
        return blocks

    def _block(self, block: Json) -> list[Json]:
        # Converse refuses tool blocks in a request that offers no tool. Those then go as text, and the
        # reasoning that led to them is left out.
        match block["type"]:
            case "text":
                return [{"text": block["text"]}]
            case "image" | "document":
                return [self._media(block)]
            case "tool_use" if self._has_tools:
                call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
                return [{"toolUse": call}]
            case "tool_use":
                arguments = orjson.dumps(block["input"]).decode()
                return [{"text": f"[Call {block['id']} to the tool {block['name']}: {arguments}]"}]
            case "tool_result" if self._has_tools:
                return [{"toolResult": self._result(block)}]
            case "tool_result":
                outcome = "Error" if block.get("is_error") else "Result"
                content = [each for part in block.get("content", ()) for each in self._block(part)]
                return [{"text": f"[{outcome} of call {block['tool_use_id']}]"}, *content]
            case "thinking" | "redacted_thinking":
                replayed = self._has_tools and self._features.takes_reasoning_back
                return [{"reasoningContent": _reasoning(block)}] if replayed else []
        raise Unsupported(f"this model does not take {block['type']} content", param="messages")

    def _result(self, block: Json) -> Json:
        has_status = bool(self._features.in_results)
        kept = [part for part in block.get("content", ()) if not self._is_lifted(part)]
        content = [each for part in kept for each in self._block(part)] or [{"text": "(no text)"}]
        result: Json = {"toolUseId": block["tool_use_id"], "content": content}
        if block.get("is_error") and has_status:
            result["status"] = "error"
        elif block.get("is_error"):
            content.insert(0, {"text": "Error:"})
        return result

    def _is_lifted(self, part: Json) -> bool:
        """Whether a part of a tool's result must follow it, since it cannot stand inside."""
        return part["type"] in ("image", "document") and part["type"] not in self._features.in_results

    def _media(self, block: Json) -> Json:
        source = block["source"]
        if source["type"] == "text":  # as text, which every model takes and a cache point may follow
            return {"text": f"[File {block.get('title', 'without a name')}]\n{source['data']}"}
        if source["type"] == "url":
            media = media_from_url("file", source["url"], "messages")
            if media.url:
                raise Unsupported(
                    "this model fetches no URL; send the image or file in base64",
                    code="unsupported_content",
                    param="messages",
                )
            source = {"media_type": media.media_type, "data": media.data}
        kind = _OFFICE_FORMATS.get(source["media_type"]) or source["media_type"].partition("/")[2]
        written = {"format": kind, "source": {"bytes": source["data"]}}
        if block["type"] == "image":
            return {"image": written}
        self._documents += 1  # names must differ
        title = _NOT_IN_NAMES.sub(" ", block.get("title", "")[:150]).strip() or "document"
        return {"document": written | {"name": f"{title} ({self._documents})"}}

    def _mark(self, blocks: list[Json], mark: Json | None) -> None:
        """Adds a cache point after the last block, if the model takes one there."""
        if not (mark and blocks):
            return
        last, allowed = blocks[-1], self._features.cache_points
        if allowed == "nowhere" or (allowed == "after text" and "text" not in last):
            return
        if "cachePoint" in last or "reasoningContent" in last:
            return
        if "document" in last and last["document"]["format"] != "pdf":
            blocks.append({"text": _FILLER})
        point = {"type": "default"}
        if mark.get("ttl") == "1h" and self._features.cache_ttl:
            point["ttl"] = "1h"
        blocks.append({"cachePoint": point})
        self._points.append((blocks, blocks[-1]))

    def _limit_cache_points(self) -> None:
        """Keeps the last ones, which cover the most."""
        for blocks, point in self._points[:-MOST_CACHE_POINTS]:
            blocks[:] = [block for block in blocks if block is not point]


def _reasoning(block: Json) -> Json:
    if block["type"] == "redacted_thinking":
        return {"redactedContent": block["data"]}
    return {"reasoningText": {"text": block["thinking"], "signature": block["signature"]}}
