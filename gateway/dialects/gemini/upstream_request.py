"""Writes a conversation as Gemini's system instruction, contents and tools."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from ...conversation import (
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
from ...errors import BadRequest, Unsupported
from ..codec import ModelAbilities
from ..content import arguments_object
from .contents import guess_type

# Gemini 3 refuses a past call without a signature. Google offers this for calls that it did not make.
NO_SIGNATURE = "skip_thought_signature_validator"
_ACCOUNT_HOSTS = re.compile(
    r"(generativelanguage|aiplatform)[\w.-]*\.googleapis\.com$|storage\.(mtls\.)?cloud\.google\.com$"
)
_LIKELY_TYPES = {"image": "image/jpeg", "audio": "audio/mpeg", "file": "application/pdf"}
_NESTABLE_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")


@dataclass(slots=True)
class _Turn:
    role: str
    parts: list[Part] = field(default_factory=list)
    results: dict[str, ToolResult] = field(default_factory=dict)  # of a model turn's calls, by id


class PromptWriter:
    """Writes messages as `systemInstruction` and `contents`."""

    def __init__(self, abilities: ModelAbilities, *, call_ids: bool) -> None:
        self._call_ids = call_ids
        self._nests_media, self._signs_turns = abilities.media_in_tool_results, abilities.signs_turns

    def write(self, messages: list[Message]) -> Json:
        """A later system message goes as user text, in place. The API demands at least one turn."""
        leading = list(takewhile(_fits_system_field, messages[:-1]))
        contents: list[Json] = []
        for turn in _turns(messages[len(leading) :]):
            parts = self._model_parts(turn.parts) if turn.role == "model" else _text_and_media(turn.parts)
            responses, attached = self._responses(turn)
            for role, some in ((turn.role, parts), ("user", responses), ("user", attached)):
                if some:
                    contents.append({"role": role, "parts": some})
        # An empty last message was left out above, and the model would go on with the answer before it.
        if not contents or (contents[-1]["role"] == "model" and messages[-1].role != "assistant"):
            raise BadRequest("the last message is empty, which this model does not take", param="messages")
        system = _text_and_media([part for message in leading for part in message.parts])
        return (
            {"systemInstruction": {"parts": system}, "contents": contents}
            if system
            else {"contents": contents}
        )

    def _model_parts(self, parts: list[Part]) -> list[Json]:
        """Some dialects move reasoning to the front of a turn, so each seal says which part it signs."""
        written: list[Json] = []
        calls: list[Json] = []
        signatures: list[Json] = []
        for part in parts:
            if isinstance(part, ToolCall):
                call = {"name": part.name, "args": arguments_object(part.arguments), **self._id(part)}
                calls.append({"functionCall": call})
                written.append(calls[-1])
            elif isinstance(part, Opaque):
                written.append(part.wire)
            elif not isinstance(part, Reasoning):
                written += _text_and_media([part])
            elif part.seal and isinstance(signature := part.seal.data.get("signature"), str):
                if part.seal.data.get("thought"):
                    written.append({"text": part.text, "thought": True, "thoughtSignature": signature})
                else:
                    signatures.append(part.seal.data)
        texts = [each for each in written if list(each) == ["text"]]
        pictures = [each for each in written if "inlineData" in each]
        signed_text = texts[:1] if self._signs_turns else texts[-1:]
        unsigned = iter(pictures)
        for seal in signatures:
            match seal.get("call"):
                case int(place) if 0 <= place < len(calls):
                    calls[place]["thoughtSignature"] = seal["signature"]
                case None if seal.get("picture"):
                    next(unsigned, {})["thoughtSignature"] = seal["signature"]
                case None if signed_text:
                    signed_text[0]["thoughtSignature"] = seal["signature"]
        for each in calls[:1] + (signed_text + pictures if self._signs_turns else []):
            each.setdefault("thoughtSignature", NO_SIGNATURE)
        return written

    def _responses(self, turn: _Turn) -> tuple[list[Json], list[Json]]:
        """The API wants a turn's results together and in order. Media that cannot go inside follows."""
        responses: list[Json] = []
        attached: list[Json] = []
        for call in turn.parts:
            if not (isinstance(call, ToolCall) and (result := turn.results.get(call.id))):
                continue
            text = "\n".join(part.text for part in result.content if isinstance(part, Text))
            response: Json = {"name": call.name, "response": {"error" if result.is_error else "output": text}}
            media = [part for part in result.content if isinstance(part, Media)]
            if (
                media
                and self._nests_media
                and all(each.data and each.media_type in _NESTABLE_TYPES for each in media)
            ):
                response["parts"] = list(map(_media, media))
            elif media:
                attached += [{"text": f"Attached to the result of {call.name}:"}, *map(_media, media)]
            responses.append({"functionResponse": response | self._id(call)})
        return responses, attached

    def _id(self, call: ToolCall) -> Json:
        return {"id": call.id} if self._call_ids else {}


def write_tools(request: Request) -> Json:
    if not request.tools:
        return {}
    fields: Json = {"tools": [{"functionDeclarations": list(map(_function, request.tools))}]}
    choice = request.tool_choice
    config: Json = {}
    if choice and choice.mode != "auto":
        config["mode"] = "ANY" if choice.mode == "required" else "NONE"
        if choice.name:
            config["allowedFunctionNames"] = [choice.name]
    elif any(tool.strict for tool in request.tools):
        config["mode"] = "VALIDATED"
    return fields | {"toolConfig": {"functionCallingConfig": config}} if config else fields


def _function(tool: Tool) -> Json:
    function: Json = {"name": tool.name}
    if tool.description:
        function["description"] = tool.description
    if tool.parameters:
        function["parametersJsonSchema"] = {"type": "object", **without_schema_keyword(tool.parameters)}
    return function


def without_schema_keyword(schema: Json) -> Json:
    """`$schema` says nothing about the value, and is not among the keywords that Google lists."""
    return {name: value for name, value in schema.items() if name != "$schema"}


def _fits_system_field(message: Message) -> bool:
    return message.role == "system" and all(isinstance(part, Text) for part in message.parts)


def _turns(messages: list[Message]) -> list[_Turn]:
    """Joins neighbours of one role, and gives each result to the turn of its call."""
    turns: list[_Turn] = []
    callers: dict[str, _Turn] = {}  # by the latest call with that id: engines reuse ids
    for message in messages:
        role = "model" if message.role == "assistant" else "user"
        if not turns or turns[-1].role != role:
            turns.append(_Turn(role))
        turn = turns[-1]
        if message.name and message.role == "user":
            turn.parts.append(Text(f"{message.name}:"))
        for part in message.parts:
            if not isinstance(part, ToolResult):
                turn.parts.append(part)
                if isinstance(part, ToolCall):
                    callers[part.id] = turn
            elif caller := callers.pop(part.call_id, None):
                caller.results[part.call_id] = part
            else:  # a response needs its function's name, and only the call has that
                turn.parts += [Text(f"The result of call {part.call_id}:"), *part.content]
    return turns


def _text_and_media(parts: list[Part]) -> list[Json]:
    """The API refuses empty text."""
    return [
        _media(part) if isinstance(part, Media) else {"text": part.text}
        for part in parts
        if isinstance(part, Media) or (isinstance(part, Text) and part.text)
    ]


def check_public(url: str) -> None:
    """Google would read these with the operator's credentials."""
    host = unquote(urlsplit(url.replace("\\", "/")).hostname or "").rstrip(".")
    if _ACCOUNT_HOSTS.search(host):
        reason = "it may name a file in the operator's account; upload the file here, or send its data"
        raise Unsupported(f"an address at {host[:100]} is not supported: {reason}", param="fileUri")


def _media(media: Media) -> Json:
    media_type = (
        media.media_type or guess_type(media.url or media.filename or "") or _LIKELY_TYPES[media.kind]
    )
    if media.url:
        check_public(media.url)
        return {"fileData": {"mimeType": media_type, "fileUri": media.url}}
    return {"inlineData": {"mimeType": media_type, "data": media.data}}
