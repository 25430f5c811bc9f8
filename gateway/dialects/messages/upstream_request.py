"""Writes a conversation as Anthropic's system prompt, turns and tools."""

import base64
from collections import Counter
from itertools import takewhile

from ...conversation import (
    CacheMark,
    Json,
    Media,
    Message,
    Opaque,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
)
from ...errors import BadRequest, Unsupported
from ..content import arguments_object
from .schemas import enforceable

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def write_prompt(messages: list[Message]) -> Json:
    """A later system message goes as user text, in place: every model takes that, and caches still hit."""
    leading = list(takewhile(_fits_system_field, messages[:-1]))  # the API demands at least one turn
    turns: list[Json] = []
    for message in messages[len(leading) :]:
        role = "assistant" if message.role == "assistant" else "user"
        blocks = _blocks(message.parts)
        if all("thinking" in block["type"] for block in blocks):
            continue  # the API refuses a turn that is empty, or that ran out of tokens while thinking
        if message.name and message.role == "user":
            blocks.insert(0, {"type": "text", "text": f"{message.name}:"})
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        turn["content"].sort(key=lambda block: block["type"] != "tool_result")
    _number_repeated_ids([block for turn in turns for block in turn["content"]])
    # An empty last message was left out above, and the model would go on with the answer before it.
    if not turns or (turns[-1]["role"] == "assistant" and messages[-1].role != "assistant"):
        raise BadRequest("the last message is empty, which this model does not take", param="messages")
    last = turns[-1]["content"][-1]
    if turns[-1]["role"] == "assistant" and last["type"] == "text":
        last["text"] = last["text"].rstrip()  # the API refuses to continue from white space
    system = [block for message in leading for block in _blocks(message.parts)]
    return {"system": system, "messages": turns} if system else {"messages": turns}


def write_tools(request: Request) -> Json:
    if not request.tools:
        return {}
    return {"tools": [write_tool(tool) for tool in request.tools], **write_choice(request)}


def write_choice(request: Request) -> Json:
    choice: Json = {}
    if asked := request.tool_choice:
        mode = "any" if asked.mode == "required" else asked.mode
        choice = {"type": "tool", "name": asked.name} if asked.name else {"type": mode}
    if request.parallel_tool_calls is False and choice.get("type") != "none":
        choice = {"type": "auto", **choice, "disable_parallel_tool_use": True}
    return {"tool_choice": choice} if choice else {}


def with_cache(fields: Json, cache: CacheMark | None) -> Json:
    if cache:
        fields["cache_control"] = (
            {"type": "ephemeral", "ttl": cache.ttl} if cache.ttl else {"type": "ephemeral"}
        )
    return fields


def _fits_system_field(message: Message) -> bool:
    return message.role == "system" and all(isinstance(part, Text) for part in message.parts)


def _number_repeated_ids(blocks: list[Json]) -> None:
    """Other engines use the same call ids in every turn, and the API demands that they differ."""
    uses: Counter[str] = Counter()
    for block in blocks:
        field = {"tool_use": "id", "tool_result": "tool_use_id"}.get(block["type"])
        if field == "id":
            uses[block["id"]] += 1
        if field and uses[block[field]] > 1:
            block[field] += f"-again-{uses[block[field]]}"


def write_tool(tool: Tool) -> Json:
    written: Json = {"name": tool.name, "input_schema": {"type": "object", **(tool.parameters or {})}}
    if tool.description:
        written["description"] = tool.description
    if tool.strict:
        written |= {"strict": True, "input_schema": enforceable(written["input_schema"], "tools")}
    return with_cache(written, tool.cache)


def _blocks(parts: list[Part] | list[Text | Media]) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        if isinstance(part, Reasoning):
            blocks += _thinking(part)
        elif isinstance(part, Text):
            if part.text and not part.text.isspace():
                blocks.append(with_cache({"type": "text", "text": part.text}, part.cache))
            elif blocks and "thinking" not in blocks[-1]["type"]:
                with_cache(blocks[-1], part.cache)  # the API refuses blank text, but its mark still counts
        elif isinstance(part, Media):
            blocks.append(with_cache(write_media(part), part.cache))
        elif isinstance(part, Opaque):
            blocks.append(part.wire)
        elif isinstance(part, ToolCall):
            call = {
                "type": "tool_use",
                "id": part.id,
                "name": part.name,
                "input": arguments_object(part.arguments),
            }
            blocks.append(with_cache(call, part.cache))
        else:
            result: Json = {"type": "tool_result", "tool_use_id": part.call_id}
            content = _blocks(part.content)
            if part.is_error:
                result["is_error"] = True
                # The API refuses an error with no content.
                content = content or [{"type": "text", "text": "The tool failed."}]
            blocks.append(with_cache(result | {"content": content} if content else result, part.cache))
    return blocks


def _thinking(reasoning: Reasoning) -> list[Json]:
    """The API refuses thinking that it did not sign."""
    match reasoning.seal and reasoning.seal.data:
        case {"signature": str(signature)}:
            return [{"type": "thinking", "thinking": reasoning.text, "signature": signature}]
        case {"redacted": str(data)}:
            return [{"type": "redacted_thinking", "data": data}]
    return []


def write_media(media: Media) -> Json:
    if media.kind == "audio":
        raise Unsupported("audio is not supported by this model", param="messages")
    source = {"type": "url", "url": media.url} if media.url else _inline_source(media)
    if media.kind == "image" or source.get("media_type") in _IMAGE_TYPES:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": media.filename} if media.filename else {})


def _inline_source(media: Media) -> Json:
    media_type = (media.media_type or "").lower().replace("image/jpg", "image/jpeg")
    if media_type in _IMAGE_TYPES or (media.kind == "file" and media_type == "application/pdf"):
        return {"type": "base64", "media_type": media_type, "data": media.data}
    if media.kind == "file" and media_type.startswith("text/"):
        try:
            return {
                "type": "text",
                "media_type": "text/plain",
                "data": base64.b64decode(media.data or "").decode(),
            }
        except ValueError:
            raise BadRequest("a text file must be UTF-8, in base64", param="messages") from None
    raise Unsupported(
        f"{media_type[:100]!r} is not supported: this model takes JPEG, PNG, GIF, WebP, PDF and text",
        param="messages",
    )


def write_format(output: OutputFormat) -> Json:
    if output.schema is None:
        raise Unsupported("response_format needs a JSON schema on this model", param="response_format")
    described = {"description": output.description} if output.description else {}
    return {"type": "json_schema", "schema": enforceable(described | output.schema, "response_format")}
