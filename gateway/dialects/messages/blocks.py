"""Reads a caller's content blocks as parts."""

from collections.abc import Sequence
from typing import Literal, cast

import orjson

from ....generated import models as wire
from ...conversation import (
    CacheMark,
    Json,
    Media,
    Message,
    Opaque,
    Original,
    Part,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from ...errors import BadRequest, Unsupported
from .. import seals
from ..content import media_from_url
from ..fields import table
from ..provider_ids import is_signed
from .client_tools import member_name

_BLOCK = table(
    "type text cache_control id name input toolset_name caller tool_use_id is_error status thinking "
    "signature data source title context tool_name server_name url page_age encrypted_content error_code"
)
BLOCK_FIELDS = _BLOCK | {"content": _BLOCK}


def read_cache(control: wire.MessagesCacheControl | None) -> CacheMark | None:
    return CacheMark(control.get("ttl")) if control else None


def unsupported(param: str, reason: str) -> Unsupported:
    return Unsupported(f"{param} is not supported: {reason}", param=param)


def read_blocks(
    blocks: Sequence[wire.MessagesBlock], role: str, param: str, original: Original
) -> list[Part]:
    parts: list[Part] = []
    for index, block in enumerate(blocks):
        if block["type"] == "text":  # most are
            control = block.get("cache_control")
            parts.append(Text(block["text"], read_cache(control) if control else None))
            continue
        where = f"{param}[{index}]"
        if role not in _ROLES.get(block["type"], (role,)):
            raise BadRequest(
                f"{where}: a {block['type']} block cannot stand in a {role} message", param=where
            )
        if block["type"] == "tool_use":
            parts.append(_call(block, where, original))
        elif block["type"] == "tool_result":
            parts.append(_result(block, where, original))
        elif block["type"] == "thinking":
            parts.append(seals.read(block.get("signature"), block["thinking"], original))
        elif block["type"] == "redacted_thinking":
            parts.append(seals.read(block["data"], "", original))
        elif block["type"] in _MATERIAL:
            parts += _text_and_media(block, where, original)
        else:
            parts.append(opaque(cast(Json, block)))
            # The gateway may yet replay an MCP call. If not, the route refuses its blocks.
            if not (parts[-1].is_optional or block["type"].startswith("mcp_tool_")):  # type: ignore[union-attr]
                original.needs_provider(where, f"only Anthropic reads {block['type']} blocks")
    return parts


def opaque(block: Json) -> Opaque:
    """The text after a search says what it found, so another model can do without the search."""
    name = str(block.get("name") if block["type"] == "server_tool_use" else block["type"])
    return Opaque(block, block["type"], name.startswith(("web_search", "web_fetch", "tool_search")))


def as_messages(role: Role, parts: list[Part], name: str | None = None) -> list[Message]:
    """A turn's tool results, each in a message of its own, and then the rest of it."""
    if role != "user":
        return [Message(role, parts, name)]
    messages: list[Message] = []
    rest: list[Part] = []
    for part in parts:
        if type(part) is ToolResult:
            messages.append(Message("tool", [part]))
        else:
            rest.append(part)
    if rest or not parts:
        messages.append(Message(role, rest, name))
    return messages


_MATERIAL = ("image", "document", "search_result")
_ROLES = {
    "tool_use": ("assistant",),
    "thinking": ("assistant",),
    "redacted_thinking": ("assistant",),
    "tool_result": ("user",),
    "image": ("user", "tool"),
    "document": ("user", "tool"),
}


def _call(block: wire.MessagesToolUseBlock, param: str, original: Original) -> ToolCall:
    if (caller := block.get("caller")) and caller.get("type", "direct") != "direct":
        original.needs_provider(f"{param}.caller", "only the model itself calls tools")
    arguments, control = orjson.dumps(block["input"]).decode(), block.get("cache_control")
    name = member_name(toolset, block["name"]) if (toolset := block.get("toolset_name")) else block["name"]
    return ToolCall(block["id"], name, arguments, read_cache(control) if control else None)


def _result(block: wire.MessagesToolResultBlock, param: str, original: Original) -> ToolResult:
    status, given, control = block.get("status"), block.get("content") or [], block.get("cache_control")
    if status == "running":
        original.needs_provider(f"{param}.status", "a call has one result, so it cannot be left running")
    content = _result_content(given, f"{param}.content", original)
    failed = status == "failed" or bool(block.get("is_error"))
    return ToolResult(block["tool_use_id"], content, failed, read_cache(control) if control else None)


def _result_content(
    content: str | Sequence[wire.MessagesResultBlock], param: str, original: Original
) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)]
    return [
        part
        for index, block in enumerate(content)
        for part in _text_and_media(block, f"{param}[{index}]", original)
    ]


def _text_and_media(block: wire.MessagesResultBlock, param: str, original: Original) -> list[Text | Media]:
    """The text and media of one block."""
    parts: list[Text | Media]
    if block["type"] == "text":
        parts = [Text(block["text"])]
    elif block["type"] == "image":
        parts = _image(block, param, original)
    elif block["type"] == "document":
        _ask_for_citations(block.get("citations"), param, original)
        parts = _document(block, param, original)
    elif block["type"] == "search_result":
        _ask_for_citations(block.get("citations"), param, original)
        heading = Text(f"Title: {block['title']}\nSource: {block['source']}")
        parts = [heading, *_result_content(block["content"], f"{param}.content", original)]
    elif block["type"] == "tool_reference":
        parts = [Text(f"The tool {block['tool_name']} is available.")]
    else:
        original.needs_provider(param, f"only Anthropic reads {block['type']} blocks")
        return []
    if parts and (cache := read_cache(block.get("cache_control"))):
        parts[-1].cache = cache
    return parts


def _ask_for_citations(citations: wire.MessagesCitations | None, param: str, original: Original) -> None:
    if citations and citations.get("enabled"):
        original.needs_provider(f"{param}.citations", "only Anthropic cites documents")


def _image(block: wire.MessagesImageBlock, param: str, original: Original) -> list[Text | Media]:
    if (block.get("transformations") or {}).get("oversized_image") == "error":
        original.needs_provider(f"{param}.transformations", "each engine scales pictures in its own way")
    source = block["source"]
    if source["type"] == "base64":
        return [Media("image", source["media_type"], source["data"])]
    if source["type"] == "url":
        return [media_from_url("image", source["url"], f"{param}.source.url")]
    return _stored("image", source, param, original)


def _document(block: wire.MessagesDocumentBlock, param: str, original: Original) -> list[Text | Media]:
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
        return parts + _result_content(source["content"], f"{param}.source.content", original)
    return parts + _stored("file", source, param, original)


def _stored(
    kind: Literal["image", "file"], source: wire.MessagesFileSource, param: str, original: Original
) -> list[Text | Media]:
    param += ".source.file_id"
    if not source["file_id"]:
        raise BadRequest(f"{param} is empty", param=param)
    if is_signed(source["file_id"]):
        original.needs_provider(param, "that file is at the provider that made it")
        return []
    return [Media(kind, file_id=source["file_id"])]
