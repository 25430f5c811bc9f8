"""Makes a request fit one route's abilities and naming rules, or refuses it by name."""

import hashlib
import re
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from operator import attrgetter

from ..conversation import (
    Media,
    Message,
    Opaque,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Text,
    Thinking,
    ToolCall,
    ToolChoice,
    ToolResult,
)
from ..dialects.content import is_client_default
from ..dialects.fields import name_changed
from ..errors import BadRequest, Unsupported
from ..trace import FieldNotes
from .provider_features import without_opaque_parts
from .providers.profiles import Profile

CAPABILITY_FOR = {"image": "vision", "audio": "audio", "file": "files"}
FORCED_CALL = "tool_call_arguments"
_FORBIDDEN_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")
_NAME_LIMIT = 64
_PICTURE_START = "![image](data:"
_MARKDOWN_PICTURE = re.compile(re.escape(_PICTURE_START) + r"(image/\w{1,10});base64,([A-Za-z0-9+/=]++)\)")
_FIELDS_OF = attrgetter(*(field.name for field in fields(Request)))  # copies four times as fast as `replace`


def check(request: Request, shown: list[Media], profile: Profile, supports: Collection[str] | None) -> None:
    """`supports` is None where the model's capabilities are unknown, and then the engine decides."""
    quirks = profile.quirks
    lacking = f"model {request.model!r} does not support"
    if request.raw and profile.protocol != "chat":
        raise Unsupported(f"{lacking} completions; send the prompt as a chat message", param="model")
    if request.source.get("inference_geo") not in (None, "global"):  # in any dialect: it has no rate
        raise Unsupported(
            "inference_geo is not supported: the model's routes decide where it runs", param="inference_geo"
        )
    if request.tools and supports is not None and "tools" not in supports:
        raise Unsupported(f"{lacking} tools", param="tools")
    for media in shown:
        kind = "image" if quirks.video_urls and media.is_video else media.kind
        if kind not in quirks.media or (supports is not None and CAPABILITY_FOR[kind] not in supports):
            raise Unsupported(
                f"{lacking} {'video' if media.is_video else kind} input", code="unsupported_content"
            )
    for name, value in request.sampling.items():
        if name not in quirks.sampling and not is_client_default(name, value):
            raise Unsupported(f"{lacking} {name}", param=name)
    if request.pictures is not None and not quirks.answers_with_images:
        raise Unsupported(f"{lacking} images in its answers", param="modalities")
    if (request.raw or request).n > 1 and not quirks.many_choices:
        raise Unsupported(f"{lacking} n above 1", param="n")
    if request.logprobs is not None and not quirks.logprobs:
        raise Unsupported(f"{lacking} logprobs", param="logprobs")
    choice = request.tool_choice
    if (
        choice
        and choice.name
        and not request.is_native
        and all(tool.name != choice.name for tool in request.tools)
    ):
        raise BadRequest(
            f"tool_choice names {choice.name[:100]!r}, which is not in tools", param="tool_choice"
        )


def with_past_pictures(messages: list[Message]) -> list[Message]:
    """Reads back the pictures that a dialect without a place for them was given as Markdown."""

    def pieces(part: Part) -> list[Part]:
        if not (isinstance(part, Text) and _PICTURE_START in part.text):
            return [part]
        first, *rest = _MARKDOWN_PICTURE.split(part.text)
        found: list[Text | Media] = [Text(first)]
        for media_type, data, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            found += [Media("image", media_type, data), Text(text)]
        return [each for each in found if isinstance(each, Media) or each.text]

    def restored(message: Message) -> Message:
        parts = [each for part in message.parts for each in pieces(part)]
        return message if parts == message.parts else replace(message, parts=parts)

    return [restored(each) if each.role == "assistant" else each for each in messages]


def copy_for_route(request: Request) -> Request:
    """A shallow copy with notes of its own, whose fields the steps of `Route.prepare` may set."""
    request = Request(*_FIELDS_OF(request))
    request.notes = FieldNotes()
    return request


def adapt(
    request: Request, profile: Profile, supports: Collection[str] | None, issuer: str
) -> tuple[Request, dict[str, str]]:
    """The request as this route takes it, and a map from replaced tool names back to the caller's."""
    _drop_unsupported_settings(request, profile, supports)
    if request.tool_choice:
        _adapt_tool_choice(request, request.tool_choice, profile)
    if request.n > 1 and profile.usage_per_choice:
        request.stream = True  # only a stream reports the usage of every choice
    parts = [part for message in request.messages for part in message.parts]
    part_types = set(map(type, parts))
    if Opaque in part_types and not request.is_native:
        request.messages = without_opaque_parts(request)
    if Reasoning in part_types and _issuers(parts) - {issuer}:
        request.messages = _without_foreign_seals(request.messages, issuer)
    uses_tools = request.tools or ToolCall in part_types or ToolResult in part_types
    if not uses_tools or (request.is_native and _is_taken_as_written(request, parts, profile)):
        return request, {}
    if request.is_native:
        request.messages = [replace(message) for message in request.messages]  # so that all are written anew
    request.messages = _results_after_calls(request.messages)
    if profile.strict_names or profile.call_id_limit:
        return request, _rename_tools_and_calls(request, profile)
    return request, {}


def _is_taken_as_written(request: Request, parts: list[Part], profile: Profile) -> bool:
    """Whether a native route takes these names and ids, in this order. Another model may have made them."""
    assert profile.native_names
    calls = [part for part in parts if isinstance(part, ToolCall)]
    names = {tool.name for tool in request.tools} | {call.name for call in calls}
    if not all(map(profile.native_names.fullmatch, names)):
        return False
    ids = [call.id for call in calls]
    if ids and profile.call_id_limit:
        if (
            max(map(len, ids)) > profile.call_id_limit
            or not all(ids)
            or _FORBIDDEN_CHARACTER.search("".join(ids))
        ):
            return False
        if profile.protocol == "messages" and len(set(ids)) < len(ids):
            return False
    return profile.protocol == "responses" or _are_results_in_place(
        request.messages, joins_turns=profile.protocol != "chat"
    )


def _are_results_in_place(messages: list[Message], *, joins_turns: bool) -> bool:
    """A provider that `joins_turns` reads neighbours of one role as one."""
    ids: set[str] = set()
    earlier_role = None
    for message in messages:
        if message.role != "tool":
            if not (joins_turns and earlier_role == message.role):
                ids.clear()
            for part in message.parts:
                if isinstance(part, ToolCall):
                    ids.add(part.id)
        else:
            for part in message.parts:
                if type(part) is ToolResult and part.call_id not in ids:
                    return False
        earlier_role = message.role
    return True


# The steps below set fields of that copy. They replace lists and parts, and never change them.


def _drop_unsupported_settings(request: Request, profile: Profile, supports: Collection[str] | None) -> None:
    """`check` has already refused the sampling values that would be missed."""
    if request.sampling:
        taken = profile.quirks.sampling
        if not request.is_internal:
            request.notes.drop(*(name for name in request.sampling if name not in taken))
        request.sampling = {name: value for name, value in request.sampling.items() if name in taken}
    if request.thinking and supports is not None and "reasoning" not in supports:
        if request.thinking.effort != "none":
            name_changed(request, "thinking")
        request.thinking = None  # coding agents always ask for it, whatever the model


def _adapt_tool_choice(request: Request, choice: ToolChoice, profile: Profile) -> None:
    """Gets a forced call out of an engine that ignores a named tool, or cannot force one while it thinks."""
    if choice.name and profile.named_tool != "obeyed":
        request.tools = [tool for tool in request.tools if tool.name == choice.name]
        if profile.named_tool == "schema":
            request.tool_choice = choice = ToolChoice("required")
            schema = {"type": "object", **(request.tools[0].parameters or {})}
            request.output_format = OutputFormat(schema, FORCED_CALL)
    if choice.mode == "required" and profile.quirks.thinking_forbids_forced_tools:
        request.thinking = request.thinking or Thinking("none")


def _issuers(parts: list[Part]) -> set[str]:
    return {part.seal.issuer for part in parts if isinstance(part, Reasoning) and part.seal}


def _without_foreign_seals(messages: list[Message], issuer: str) -> list[Message]:
    """Reasoning that another upstream sealed goes as plain text. A native codec checks `wire` for itself."""

    def unsealed(part: Part) -> Part:
        if isinstance(part, Reasoning) and part.seal and part.seal.issuer != issuer:
            return Reasoning(part.text)
        return part

    changed = _map_parts(messages, unsealed)
    for message, copy in zip(messages, changed, strict=True):
        copy.wire = message.wire
    return changed


def _rename_tools_and_calls(request: Request, profile: Profile) -> dict[str, str]:
    """Replaces the tool names and call ids that the provider would refuse. Returns the original names."""
    originals: dict[str, str] = {}

    def tool_name(name: str) -> str:
        allowed = _allowed_name(name, _NAME_LIMIT)
        if allowed != name:
            originals[allowed] = name
        return allowed

    def renamed(part: Part) -> Part:
        if isinstance(part, ToolCall) and profile.strict_names:
            return replace(part, id=_allowed_name(part.id, profile.call_id_limit), name=tool_name(part.name))
        if isinstance(part, ToolResult) and profile.call_id_limit:
            return replace(part, call_id=_allowed_name(part.call_id, profile.call_id_limit))
        return part

    request.messages = _map_parts(request.messages, renamed)
    if profile.strict_names:
        request.tools = [replace(tool, name=tool_name(tool.name)) for tool in request.tools]
        if (choice := request.tool_choice) and choice.name:
            request.tool_choice = replace(choice, name=tool_name(choice.name))
    return originals


def _map_parts(messages: list[Message], change: Callable[[Part], Part]) -> list[Message]:
    return [Message(message.role, list(map(change, message.parts)), message.name) for message in messages]


def _results_after_calls(messages: list[Message]) -> list[Message]:
    """Engines refuse a call that is not answered at once, but a client may put other turns between the two.

    A result that answers no call stays where it is.
    """
    if all(message.role != "tool" for message in messages):
        return messages
    following: list[list[Part]] = [[] for _ in messages]
    awaited: dict[str, list[Part]] = {}  # by the latest call with that id: engines reuse ids
    for message, results in zip(messages, following, strict=True):
        for part in message.parts:
            if isinstance(part, ToolCall):
                awaited[part.id] = results
            elif isinstance(part, ToolResult):
                awaited.get(part.call_id, results).append(part)
    placed: list[Message] = []
    for message, results in zip(messages, following, strict=True):
        if message.role != "tool":
            placed.append(message)
        if results:
            placed.append(Message("tool", results))
    return placed


def _allowed_name(name: str, limit: int | None) -> str:
    """The name itself where it is allowed; else a substitute that is stable and unique to it."""
    if limit is None or (0 < len(name) <= limit and not _FORBIDDEN_CHARACTER.search(name)):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:10]
    return f"{_FORBIDDEN_CHARACTER.sub('_', name[: limit - len(digest) - 1])}_{digest}"
