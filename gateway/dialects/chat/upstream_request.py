"""Writes a conversation as the messages, tools and settings of a chat upstream."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import orjson

from ...conversation import (
    CacheMark,
    Json,
    Media,
    Message,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
)
from ...errors import Unsupported
from ..codec import Quirks
from ..content import arguments_object, cache_breakpoint, media_url, sent_effort
from .opaque_fields import restore_fields

_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav"}


def write_messages(messages: list[Message], quirks: Quirks) -> list[Json]:
    # Many chat templates take one system message only, and only at the top.
    leading = list(takewhile(lambda message: message.role == "system", messages))
    system = [part for message in leading for part in message.parts]
    rest = messages[len(leading) :]
    if system or not rest:
        rest.insert(0, Message("system", system, leading[0].name if leading else None))

    written: list[Json] = []
    for message in rest:
        written += write_message(message, quirks, first=not written)
    return written


def write_message(message: Message, quirks: Quirks, *, first: bool = False) -> list[Json]:
    return (
        _results(message.parts, quirks)
        if message.role == "tool"
        else [_message(message, quirks, first=first)]
    )


def cache_control(mark: CacheMark | None, quirks: Quirks) -> Json:
    if mark is None or not quirks.cache_marks:
        return {}
    return {"cache_control": {"type": "ephemeral"} | ({"ttl": mark.ttl} if mark.ttl else {})}


def _mark(mark: CacheMark | None, quirks: Quirks) -> Json:
    return cache_control(mark, quirks) | cache_breakpoint(mark, quirks.cache_breakpoints)


def _message(message: Message, quirks: Quirks, *, first: bool) -> Json:
    role = message.role
    if role == "system" and not (first or quirks.late_system):
        role = "user"
    shown: list[Text | Media] = []
    if message.name and not quirks.speaker_names and role == "user":
        shown.append(Text(f"{message.name}:"))
    calls, thoughts, pictures = [], [], []
    for part in message.parts:
        if (
            role == "assistant"
            and isinstance(part, Media)
            and part.kind == "image"
            and quirks.answers_with_images
        ):
            pictures.append(_part(part, "user", quirks))
        elif isinstance(part, (Text, Media)):
            shown.append(part)
        elif isinstance(part, ToolCall):
            calls.append(_call(part))
        elif isinstance(part, Reasoning):
            thoughts.append(part)
    written: Json = {"role": role, "content": _content(shown, role, quirks)}
    if message.name and quirks.speaker_names:
        written["name"] = message.name
    if role == "assistant":
        if pictures:
            written["images"] = pictures
        if calls:
            written["content"], written["tool_calls"] = written["content"] or None, calls
        if thoughts or quirks.needs_reasoning_back:
            written |= _reasoning(thoughts, quirks)
            restore_fields(written, [part.seal for part in thoughts if part.seal])
    return written


def _call(call: ToolCall) -> Json:
    # Engines parse past arguments for their templates, and one broken call would fail every later turn.
    arguments = call.arguments
    parsed = arguments_object(arguments)
    if not parsed or parsed.get("invalid_json") is arguments:
        arguments = orjson.dumps(parsed).decode()
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _reasoning(thoughts: list[Reasoning], quirks: Quirks) -> Json:
    fields: Json = {}
    text = "".join(part.text for part in thoughts)
    if quirks.needs_reasoning_back:
        text = text or " "  # the client dropped it, and an empty string counts as missing
    if text and quirks.reasoning_field:
        fields[quirks.reasoning_field] = text
    sealed = [part.seal.data.get("reasoning_details") for part in thoughts if part.seal]
    if details := [detail for some in sealed if isinstance(some, list) for detail in some]:
        fields["reasoning_details"] = details
    return fields


def _results(results: list[Part], quirks: Quirks) -> list[Json]:
    """A tool message takes text only, so media follows in one user message after the last of them."""
    written: list[Json] = []
    attached: list[Text | Media] = []
    for result in results:
        assert isinstance(result, ToolResult)
        texts = [part for part in result.content if isinstance(part, Text)]
        if len(texts) < len(result.content):
            media = [part for part in result.content if isinstance(part, Media)]
            texts.append(Text("The result is attached to the next user message."))
            attached += [Text(f"Attached to the result of call {result.call_id}:"), *media]
        if result.is_error:
            texts.insert(0, Text("The call failed."))
        if result.cache and texts:
            texts[-1] = replace(texts[-1], cache=result.cache)
        content = _content(texts, "tool", quirks)
        written.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
    if attached:
        written.append({"role": "user", "content": _content(attached, "user", quirks)})
    return written


def _content(parts: Sequence[Text | Media], role: str, quirks: Quirks) -> str | list[Json]:
    """One string, unless there is media or a cache mark to carry."""
    texts: list[str] = []
    for part in parts:
        if type(part) is not Text or (part.cache and part.text and _mark(part.cache, quirks)):
            shown = [each for each in parts if isinstance(each, Media) or each.text]
            return [_part(each, role, quirks) | _mark(each.cache, quirks) for each in shown]
        if part.text:
            texts.append(part.text)
    return "\n".join(texts)


def _part(part: Text | Media, role: str, quirks: Quirks) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if role != "user":
        raise Unsupported(f"this model takes no {part.kind} content in {role} messages", param="messages")
    if part.kind == "image":
        detail = {"detail": part.detail} if part.detail else {}
        return {"type": "image_url", "image_url": {"url": media_url(part), **detail}}
    if part.kind == "audio" and part.url:  # as vLLM and SGLang take it
        return {"type": "audio_url", "audio_url": {"url": part.url}}
    if part.is_video and quirks.video_urls:
        return {"type": "video_url", "video_url": {"url": media_url(part)}}
    if part.data is None:
        raise Unsupported(f"this model takes {part.kind} content as base64, not by URL", param="messages")
    if part.kind == "audio":
        subtype = (part.media_type or "audio/wav").rpartition("/")[2]
        audio = {"data": part.data, "format": _AUDIO_FORMATS.get(subtype, subtype)}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": part.filename or "document", "file_data": media_url(part)}}


def _without_nulls(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def write_tools(request: Request, quirks: Quirks) -> Json:
    choice: str | Json | None = None
    if chosen := request.tool_choice:
        choice = (
            chosen.mode
            if chosen.name is None or not quirks.named_choice
            else {"type": "function", "function": {"name": chosen.name}}
        )
    tools = [write_tool(tool, quirks) for tool in request.tools]
    return _without_nulls(tools=tools, tool_choice=choice, parallel_tool_calls=request.parallel_tool_calls)


def write_tool(tool: Tool, quirks: Quirks) -> Json:
    # Chat templates read `parameters` without asking whether it is there.
    parameters = tool.parameters or {"type": "object", "properties": {}}
    if tool.strict and not tool.parameters:
        parameters["additionalProperties"] = False
    function: Json = {"name": tool.name, "description": tool.description, "parameters": parameters}
    if tool.description is None:
        del function["description"]
    if tool.strict:
        function["strict"] = True
    written = {"type": "function", "function": function}
    return written | cache_control(tool.cache, quirks) if tool.cache else written


def write_format(form: OutputFormat) -> Json:
    if form.schema is None:
        return {"type": "json_object"}
    schema = _without_nulls(
        name=form.name or "answer", description=form.description, schema=form.schema, strict=form.strict
    )
    return {"type": "json_schema", "json_schema": schema}


def write_thinking(request: Request, thinking: Thinking, quirks: Quirks) -> Json:
    if quirks.thinking_switch == "reasoning_effort":
        return {"reasoning_effort": sent_effort(request, quirks.efforts)}
    on = thinking.effort != "none"
    if quirks.thinking_switch == "reasoning" and on and thinking.budget and not thinking.effort:
        return {"reasoning": {"max_tokens": thinking.budget}}
    effort = sent_effort(request, quirks.efforts) if on and (thinking.effort or thinking.budget) else None
    if quirks.thinking_switch == "template":
        # Qwen's and GLM's templates read `enable_thinking`; DeepSeek's and Kimi's read `thinking`.
        # vLLM and SGLang take the effort at the top level, and older llama.cpp only among these arguments.
        arguments = _without_nulls(enable_thinking=on, thinking=on, reasoning_effort=effort)
        return _without_nulls(chat_template_kwargs=arguments, reasoning_effort=effort)
    if quirks.thinking_switch == "thinking":
        return _without_nulls(thinking={"type": "enabled" if on else "disabled"}, reasoning_effort=effort)
    return {"reasoning": {"effort": effort} if effort else {"enabled": on}}
