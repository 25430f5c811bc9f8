"""Reads a caller's content blocks as parts."""

from collections.abc import Iterator, Sequence
from typing import Literal

from ....generated import models as wire
from ...conversation import CacheMark, Media, Message, Part, Reasoning, Role, Text, ToolCall, ToolResult
from ...errors import BadRequest, Unsupported
from ...limits.json_text import json_as_text
from .. import seals
from ..content import media_from_url
from .client_tools import member_name


def read_cache(control: wire.MessagesCacheControl | None) -> CacheMark | None:
    return CacheMark(control.get("ttl")) if control else None


def unsupported(param: str, reason: str) -> Unsupported:
    return Unsupported(f"{param} is not supported: {reason}", param=param)


def read_blocks(blocks: Sequence[wire.MessagesBlock], role: str, param: str) -> list[Part]:
    parts: list[Part] = []
    for index, block in enumerate(blocks):
        where = f"{param}[{index}]"
        if role not in _ROLES.get(block["type"], (role,)):
            raise BadRequest(
                f"{where}: a {block['type']} block cannot stand in a {role} message", param=where
            )
        if block["type"] == "tool_use":
            parts.append(_call(block, where))
        elif block["type"] == "tool_result":
            parts.append(_result(block, where))
        elif block["type"] == "thinking":
            parts.append(seals.unpack(block.get("signature")) or Reasoning(block["thinking"]))
        elif block["type"] == "redacted_thinking":
            if reasoning := seals.unpack(block["data"]):
                parts.append(reasoning)
        else:
            parts += _text_and_media(block, where)
    return parts


def as_messages(role: Role, parts: list[Part], name: str | None = None) -> Iterator[Message]:
    """A turn's tool results, each in a message of its own, and then the rest of it."""
    rest: list[Part] = []
    for part in parts:
        if isinstance(part, ToolResult):
            yield Message("tool", [part])
        else:
            rest.append(part)
    if rest or not parts:
        yield Message(role, rest, name)


_ROLES = {
    "tool_use": ("assistant",),
    "thinking": ("assistant",),
    "redacted_thinking": ("assistant",),
    "tool_result": ("user",),
    "image": ("user", "tool"),
    "document": ("user", "tool"),
}


def _call(block: wire.MessagesToolUseBlock, param: str) -> ToolCall:
    if (block.get("caller") or {}).get("type", "direct") != "direct":
        raise unsupported(f"{param}.caller", "only the model itself calls tools")
    arguments = json_as_text(block["input"])
    name = member_name(toolset, block["name"]) if (toolset := block.get("toolset_name")) else block["name"]
    return ToolCall(block["id"], name, arguments, read_cache(block.get("cache_control")))


def _result(block: wire.MessagesToolResultBlock, param: str) -> ToolResult:
    if block.get("status") == "running":
        raise unsupported(f"{param}.status", "a call has one result, so it cannot be left running")
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    content = _result_content(block.get("content") or [], f"{param}.content")
    return ToolResult(block["tool_use_id"], content, failed, read_cache(block.get("cache_control")))


def _result_content(content: str | Sequence[wire.MessagesResultBlock], param: str) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)]
    return [
        part for index, block in enumerate(content) for part in _text_and_media(block, f"{param}[{index}]")
    ]


def _text_and_media(block: wire.MessagesResultBlock, param: str) -> list[Text | Media]:
    """The text and media of one block."""
    parts: list[Text | Media]
    if block["type"] == "text":
        if block.get("citations"):
            raise unsupported(f"{param}.citations", "citations are unavailable")
        parts = [Text(block["text"])]
    elif block["type"] == "image":
        parts = [_image(block, param)]
    elif block["type"] == "document":
        _refuse_citations(block.get("citations"), param)
        parts = _document(block, param)
    elif block["type"] == "search_result":
        _refuse_citations(block.get("citations"), param)
        heading = Text(f"Title: {block['title']}\nSource: {block['source']}")
        parts = [heading, *_result_content(block["content"], f"{param}.content")]
    elif block["type"] == "tool_reference":
        parts = [Text(f"The tool {block['tool_name']} is available.")]
    else:
        raise unsupported(param, f"{block['type']} blocks belong to Anthropic's hosted features")
    if parts and (cache := read_cache(block.get("cache_control"))):
        parts[-1].cache = cache
    return parts


def _refuse_citations(citations: wire.MessagesCitations | None, param: str) -> None:
    if citations and citations.get("enabled"):
        raise unsupported(f"{param}.citations", "citations are unavailable")


def _image(block: wire.MessagesImageBlock, param: str) -> Media:
    if (block.get("transformations") or {}).get("oversized_image") == "error":
        raise unsupported(f"{param}.transformations", "each engine scales pictures in its own way")
    source = block["source"]
    if source["type"] == "base64":
        return Media("image", source["media_type"], source["data"])
    if source["type"] == "url":
        return media_from_url("image", source["url"], f"{param}.source.url")
    return _stored("image", source, param)


def _document(block: wire.MessagesDocumentBlock, param: str) -> list[Text | Media]:
    source = block["source"]
    labels = {"Title": block.get("title"), "Context": block.get("context")}
    heading = "\n".join(f"{label}: {text}" for label, text in labels.items() if text)
    parts: list[Text | Media] = [Text(heading)] if heading else []
    if source["type"] == "base64":
        return [*parts, Media("file", source["media_type"], source["data"])]
    if source["type"] == "url":
        return [*parts, media_from_url("file", source["url"], f"{param}.source.url")]
    if source["type"] == "text":
        return [*parts, Text(source["data"])]
    if source["type"] == "content":
        return parts + _result_content(source["content"], f"{param}.source.content")
    return [*parts, _stored("file", source, param)]


def _stored(kind: Literal["image", "file"], source: wire.MessagesFileSource, param: str) -> Media:
    if not source["file_id"]:
        raise BadRequest(f"{param}.source.file_id is empty", param=f"{param}.source.file_id")
    return Media(kind, file_id=source["file_id"])
