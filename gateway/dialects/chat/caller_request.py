"""Reads a caller's chat request into the conversation model."""

from collections.abc import Mapping
from typing import Any, cast

from ....generated import models as wire
from ...conversation import (
    Json,
    Media,
    Message,
    Original,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from ...errors import BadRequest
from ...limits.json_text import json_as_text
from .. import seals
from ..content import file_from_base64, media_from_url, set_fields
from ..fields import table
from ..messages.blocks import BLOCK_FIELDS, as_messages, read_blocks
from .caller_tools import cache_mark, hosted_tools, is_openais, read_tools

_OWN_PARTS = frozenset({"text", "refusal", "image_url", "audio_url", "input_audio", "file"})
_FOR_OPENAI = {
    "audio": "this model answers only with text",
    "moderation": "this model's server does not moderate a completion",
}
_MARKS = "cache_control prompt_cache_breakpoint"
_DEFINITION = "name description parameters input_schema strict format"
FIELDS = table(
    "model max_tokens max_completion_tokens n stream stop temperature top_p top_k seed frequency_penalty "
    "presence_penalty logit_bias logprobs top_logprobs reasoning_effort response_format tool_choice "
    "parallel_tool_calls function_call cache_control modalities prompt_cache_options "
    "prompt_cache_key service_tier",
    messages=table(
        "role name tool_call_id function_call refusal reasoning_content reasoning reasoning_details images",
        content=table(f"image_url input_audio audio_url file refusal {_MARKS}") | BLOCK_FIELDS,
        tool_calls=table("id type index function custom extra_content"),
    ),
    tools=table(f"type {_DEFINITION} {_MARKS}", function=table(_DEFINITION), custom=table(_DEFINITION)),
    functions=table(_DEFINITION),
    image_config=table("aspect_ratio image_size"),
    stream_options=table("include_usage"),
)


def read_request(body: wire.ChatCompletionRequest) -> Request:
    original = Original("chat")
    _check_settings(body, original)
    tools, tool_choice = read_tools(body)
    if is_openais(body):
        original.tools, original.tool_choice = tools, tool_choice
    limits = set_fields(body, "max_tokens", "max_completion_tokens").values()
    stop = body.get("stop") or []
    effort = body.get("reasoning_effort")
    return Request(
        model=body["model"],
        messages=_messages(body["messages"], original),
        tools=tools,
        tool_choice=tool_choice,
        parallel_tool_calls=False if body.get("functions") else body.get("parallel_tool_calls"),
        max_tokens=min(limits, default=None),
        n=body.get("n") or 1,
        stream=bool(body.get("stream")),
        stop=[stop] if isinstance(stop, str) else [text for text in stop if text],
        sampling=_sampling(body),
        logprobs=int(body.get("top_logprobs") or 0) if body.get("logprobs") else None,
        output_format=_output_format(body),
        pictures=_pictures(body),
        thinking=Thinking(effort) if effort else None,
        cache=cache_mark(body),
        marks_cache=(body.get("prompt_cache_options") or {}).get("mode") == "explicit",
        source=cast(Json, body),
        original=original,
        hosted_tools=hosted_tools(body),
    )


def _message(message: wire.ChatMessage, param: str, function_call_id: str) -> Message:
    """`param` names the message in a refusal. A `function_call` and its result have no id of their own."""
    role = message["role"]
    content = _content(message, param)
    if role == "assistant":
        calls = _calls(message, function_call_id)
        for index, image in enumerate(message.get("images") or ()):
            content.append(_part(image, f"{param}.images[{index}]"))
        return Message(role, [*_reasoning(message), *content, *calls], message.get("name"))
    for field in ("tool_calls", "function_call"):
        if message.get(field):
            raise BadRequest(f"{param}.{field} belongs in an assistant message", param=f"{param}.{field}")
    if role in ("tool", "function"):
        call_id = message.get("tool_call_id") if role == "tool" else function_call_id
        if call_id is None:
            raise BadRequest(f"{param}.tool_call_id is required", param=f"{param}.tool_call_id")
        return Message("tool", [ToolResult(call_id, content)])
    parts: list[Part] = [*content]
    return Message("user" if role == "user" else "system", parts, message.get("name"))


def _pictures(body: wire.ChatCompletionRequest) -> Json | None:
    config = body.get("image_config")
    is_asked = config or "image" in (body.get("modalities") or ())
    return set_fields(config or {}, "aspect_ratio", "image_size") if is_asked else None


def _check_settings(body: wire.ChatCompletionRequest, original: Original) -> None:
    for name, reason in _FOR_OPENAI.items():
        if body.get(name):
            original.needs_provider(name, reason)
    if "audio" in (body.get("modalities") or ()):
        original.needs_provider("modalities", "this model answers with no audio")
    if body.get("top_logprobs") and not body.get("logprobs"):
        raise BadRequest("top_logprobs needs logprobs to be true", param="top_logprobs")


def _messages(messages: list[Any], original: Original) -> list[Message]:
    read: list[Message] = []
    function_call_id = "call_0"
    for index, message in enumerate(messages):
        content, role, param = message.get("content"), message["role"], f"messages[{index}]"
        if isinstance(content, list) and any(part["type"] not in _OWN_PARTS for part in content):
            borrowed = Original("messages")
            read += as_messages(role, read_blocks(content, role, f"{param}.content", borrowed))
            if borrowed.refusal:
                raise borrowed.refusal
            continue
        if message.get("function_call"):
            function_call_id = f"call_{index}"
        if message.get("audio"):
            original.needs_provider(f"{param}.audio", "that audio is at the provider that made it")
        read.append(_message(message, param, function_call_id))
        read[-1].wire = [message]
    return read


def _content(message: wire.ChatMessage, param: str) -> list[Text | Media]:
    content = message.get("content") or []
    parts: list[Text | Media]
    if isinstance(content, str):
        parts = [Text(content)]
    else:
        parts = [_part(part, f"{param}.content[{index}]") for index, part in enumerate(content)]
    if refusal := message.get("refusal"):
        parts.append(Text(refusal))
    return parts


def _part(part: wire.ChatContentPart, param: str) -> Text | Media:
    if part["type"] == "text":
        return Text(part["text"], cache_mark(part))
    if part["type"] == "refusal":
        return Text(part["refusal"])
    if part["type"] == "image_url":
        media = media_from_url("image", part["image_url"]["url"], f"{param}.image_url.url")
        media.detail = part["image_url"].get("detail")
    elif part["type"] == "audio_url":
        media = media_from_url("audio", part["audio_url"]["url"], f"{param}.audio_url.url")
    elif part["type"] == "input_audio":
        audio = part["input_audio"]
        subtype = "mpeg" if audio["format"] == "mp3" else audio["format"]
        media = Media("audio", f"audio/{subtype}", audio["data"])
    else:
        media = _file(part["file"], f"{param}.file")
    media.cache = cache_mark(part)
    return media


def _file(file: wire.ChatFile, param: str) -> Media:
    if file_id := file.get("file_id"):
        return Media("file", file_id=file_id)
    data, filename = file.get("file_data"), file.get("filename")
    if not data:
        raise BadRequest(f"{param}.file_data or file_id is required", param=f"{param}.file_data")
    if ":" in data:  # which base64 never holds
        media = media_from_url("file", data, f"{param}.file_data")
    else:
        media = file_from_base64(data, filename)
    media.filename = filename
    return media


def _reasoning(message: wire.ChatMessage) -> list[Reasoning]:
    """A client may replay the text, the sealed copies of it, or both."""
    details = message.get("reasoning_details") or ()
    text = message.get("reasoning_content") or message.get("reasoning") or ""
    on_calls = [token for call in message.get("tool_calls") or () if (token := _signature(call))]
    if not (details or text or on_calls):
        return []
    tokens = [detail.get("data") for detail in details]
    parts = [part for token in dict.fromkeys([*tokens, *on_calls]) if (part := seals.unpack(token))]
    if unsealed := text.replace("".join(part.text for part in parts), "", 1):
        parts.append(Reasoning(unsealed))
    return parts


def _signature(call: Mapping[str, Any]) -> str | None:
    match call.get("extra_content"):
        case {"google": {"thought_signature": str(token)}}:
            return token
    return None


def _calls(message: wire.ChatMessage, function_call_id: str) -> list[ToolCall]:
    calls = []
    if function := message.get("function_call"):
        calls.append(ToolCall(function_call_id, function["name"], function["arguments"]))
    for call in message.get("tool_calls") or ():
        if call.get("type") == "function" or "custom" not in call:
            loose = cast(wire.ChatLooseCall, call)["function"]
            given = loose.get("arguments")
            calls.append(
                ToolCall(
                    call["id"],
                    loose["name"],
                    given if isinstance(given, str) else json_as_text(given or {}),
                )
            )
        else:
            custom = cast(wire.ChatCustomToolCall, call)["custom"]
            arguments = json_as_text({"input": custom["input"]})
            calls.append(ToolCall(call["id"], custom["name"], arguments))
    return calls


def _sampling(body: wire.ChatCompletionRequest) -> Json:
    sampling = set_fields(body, "temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias")
    return sampling | {name: int(value) for name, value in set_fields(body, "top_k", "seed").items()}


def _output_format(body: wire.ChatCompletionRequest) -> OutputFormat | None:
    form = body.get("response_format")
    if form is None or form["type"] == "text":
        return None
    if form["type"] == "json_object":
        return OutputFormat()
    return OutputFormat(**set_fields(form["json_schema"], "schema", "name", "description", "strict"))
