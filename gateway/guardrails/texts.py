"""The one walk over all that can leave: the conversation model, and the JSON that a native route is sent.

Every string counts unless it is known to be something else, so a field that is added later is covered.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import is_
from typing import Any, Literal, NamedTuple, TypeVar

import orjson

from ..conversation import Json, Media, Message, RawPrompts, Reasoning, Request, Tool, ToolCall, media_in
from ..dialects import seals
from ..dialects.content import file_from_base64, media_url
from ..dialects.embedding import Input
from ..dialects.responses.history import holds_parts
from ..errors import BadRequest
from ..limits.json_text import json_as_text, loads
from ..uploads import Upload
from ..upstreams.attachments import decoded, is_text

T = TypeVar("T")


class Item(NamedTuple):
    """One thing to check.

    A `name` is an id, a key, a setting or an address: a detector of prose would only mistake it for a person.
    A `call` or `tool` is JSON in OpenAI's form, for a service that judges them whole; their texts come too.
    """

    kind: Literal["text", "name", "image", "call", "tool", "unreadable"]
    content: str  # of a picture, its address or data URL; of what is unreadable, what it is


Edit = Callable[[str, str, str], str]  # from an item's kind, its content and its speaker, to its new content

_NAMES = frozenset(
    {
        *("type", "kind", "role", "id", "name", "namespace", "model", "status", "phase", "mode", "detail"),
        *("format", "ttl", "effort", "summary", "verbosity", "include", "modalities", "voice", "size"),
        *("quality", "style", "background", "language", "languages", "country", "timezone", "purpose"),
        *("category", "threshold", "level", "display", "speed", "syntax", "execution", "environment"),
        *("container", "conversation", "truncation", "truncate", "cut", "reasoning_effort", "tool_choice"),
        *("function_call", "server_label", "allowed_tools", "allowed_callers", "allowedFunctionNames"),
        *("allowed_function_names", "allowed_domains", "blocked_domains", "betas", "thinkingLevel"),
        *("url", "uri", "fileUri", "signature", "thoughtSignature", "thought_signature", "mimeType"),
        *("encrypted_content", "encrypted_index", "responseMimeType", "responseModalities", "voiceName"),
        *("taskType", "serviceTier", "required", "propertyOrdering", "pattern", "$ref", "$schema", "$id"),
        *("finishReason", "stop_reason", "finish_reason", "object", "issuer"),
    }
)
_NAME_ENDINGS = ("_id", "_ids", "_url", "_uri", "_type", "_types", "_tier", "_format", "_mode", "_level")
# Under these, an object is the user's own data, whose keys and numbers are text too.
_DATA = frozenset(
    {
        *("input", "args", "arguments", "output", "data", "metadata", "labels", "attributes", "headers"),
        *("default", "const", "enum", "example", "examples", "input_examples", "variables", "user_data"),
    }
)
_SCHEMA_MAPS = frozenset({"properties", "$defs", "defs", "definitions", "patternProperties"})
_PAYLOADS = frozenset({"data", "file_data"})
_BY_HOLDER = _PAYLOADS | {"name", "result"}  # what these are depends on the object that has them
_SEALED = frozenset({"signature", "thoughtSignature", "thought_signature", "encrypted_content", "data"})
_NEVER_SENT = frozenset(
    {
        "access",
        "notes",
        "refusal",
        "advice",
        "param",
        "dialect",
        "logprobs",
        "passages",
        "nonce",
        "picture_url",
    }
)
_SPACE = re.compile(r"\s")
_BASE64 = re.compile(r"[\w+/=\r\n-]*", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,\s]{0,100})[^,\s]{0,200};base64,")
_LONGEST_NAME = 256  # a longer run of base64 is a signature, in which any pattern would match by chance
_MEDIA_NAMES = {"image": "a picture", "audio": "a sound", "video": "a video"}


class Walk:
    """Gives a value with its items edited. What does not change is shared, and nothing is changed in place.

    `as_written` gives the text of sealed reasoning that is known to be a model's own, which goes unchecked.
    """

    def __init__(
        self, edit: Edit, as_written: Callable[[Reasoning], Reasoning | None], *, with_tools: bool = False
    ) -> None:
        self._edit, self._as_written, self._with_tools = edit, as_written, with_tools
        self._role = "user"
        self._done: dict[int, tuple[object, Any]] = {}  # so that what was one object stays one
        self._keys: dict[str, str] = {}
        self._read_files: set[str] = set()  # the data of documents that go as their text

    def over(self, value: T) -> T:
        if isinstance(value, Request):
            self._read_files = {each.data for each in media_in(value) if each.data and _is_read(each)}
        edited: T = self._value(value, "")
        return edited

    def _value(self, value: Any, key: str) -> Any:
        if isinstance(value, str):
            return self._string(value, key)
        if value is None or isinstance(value, (int, float)):
            return value
        if done := self._done.get(id(value)):
            return done[1]
        edited: Any
        if isinstance(value, dict):
            edited = self._object(value, key)
        elif isinstance(value, (list, tuple)):
            each = [self._value(item, key) for item in value]
            edited = value if all(map(is_, each, value)) else type(value)(each)
        else:
            edited = self._modelled(value)
        self._done[id(value)] = value, edited
        return edited

    def _string(self, text: str, key: str) -> str:
        if not text:
            return text
        if text.startswith("data:") and (head := _DATA_URL.match(text)):
            given = text[head.end() :]
            data, label = (
                self._payload(Media("file", head[1], given)),
                self._edit("name", head[0], self._role),
            )
            return text if data is given and label == head[0] else label + data
        if key in _SEALED and (reasoning := seals.unpack(text)):
            edited = self._reasoning(reasoning)
            return text if edited is reasoning else seals.pack(edited)
        if _is_name(key) and not _SPACE.search(text):
            is_signature = len(text) > _LONGEST_NAME and key != "name" and _BASE64.fullmatch(text)
            return text if is_signature else self._edit("name", text, self._role)
        return self._edit("text", text, self._role)

    def _object(self, given: Json, key: str) -> Json:
        edited, is_same = {}, True
        for name, value in given.items():
            if (new_name := self._keys.get(name)) is None:
                new_name = self._keys[name] = self._edit("name", name, self._role)
            if key in _SCHEMA_MAPS:  # its keys are the user's, and say nothing of their values
                new = self._value(value, "")
            elif isinstance(value, str):
                new = (
                    self._field(given, key, name, value) if name in _BY_HOLDER else self._string(value, name)
                )
            elif value and (name in _DATA or name == "response") and _is_data(key, name, value):
                new = self._data(value)
            else:
                new = self._value(value, name)
            edited[new_name] = new
            is_same = is_same and new is value and new_name == name
        return given if is_same else edited

    def _field(self, holder: Json, key: str, name: str, text: str) -> str:
        if name == "name" and "role" in holder:  # a speaker's
            return self._string(text, "")
        if name == "data" and holder.get("type") in ("redacted_thinking", "reasoning.encrypted"):
            return self._string(text, "signature")
        if name in _PAYLOADS and holder.get("type") != "text" and not text.startswith("data:"):
            kinds = (holder.get(each) for each in ("media_type", "mimeType", "mime_type"))
            if media_type := next((each for each in kinds if isinstance(each, str)), None):
                return self._payload(Media("file", media_type, text))
            if name == "file_data":
                return self._payload(file_from_base64(text, str(holder.get("filename") or "")))
            if key in ("input_audio", "audio") or holder.get("type") == "input_audio":
                return self._payload(Media("audio", data=text))
        if name == "result" and holder.get("type") == "image_generation_call":
            return self._payload(Media("image", "image/png", text))
        return self._string(text, name)

    def _data(self, value: Any) -> Any:
        """As one JSON text, which is how a translated route is sent it."""
        try:
            text = json_as_text(value)
        except orjson.JSONEncodeError as error:
            raise BadRequest(f"a value in the request is too large or too deeply nested: {error}") from None
        edited = self._edit("text", text, self._role)
        try:
            return value if edited is text else loads(edited.encode(), is_tools=True)
        except ValueError:  # a service has rewritten it as prose
            return {"text": edited}

    def _payload(self, media: Media) -> str:
        """Its base64 data, edited if that is text."""
        data = media.data or ""
        if data in self._read_files:
            return ""
        if len(data) <= _LONGEST_NAME or not _BASE64.fullmatch(data):  # text, put where data belongs
            data = self._edit("name" if _BASE64.fullmatch(data) else "text", data, self._role)
        if is_text(media):
            text = decoded(media)
            edited = self._edit("text", text, self._role)
            return data if edited is text else base64.b64encode(edited.encode()).decode()
        self._unread(media)
        return data

    def _unread(self, media: Media) -> None:
        kind = (media.media_type or "").partition("/")[0] if media.kind == "file" else media.kind
        if kind == "image":
            self._edit("image", media_url(media), self._role)
        else:
            self._edit("unreadable", _MEDIA_NAMES.get(kind, "a file that is not text"), self._role)

    def _modelled(self, value: Any) -> Any:
        if isinstance(value, Message):
            return self._message(value)
        if isinstance(value, Reasoning):
            return self._reasoning(value)
        if isinstance(value, Media):
            return self._media(value)
        if isinstance(value, Upload):
            self._edit("unreadable", "a picture or a sound", self._role)
        elif (isinstance(value, RawPrompts) and not value.texts) or (
            isinstance(value, Input) and value.tokens
        ):
            self._edit("unreadable", "token ids", self._role)
        elif self._with_tools and isinstance(value, Tool | ToolCall):
            self._edit("tool" if isinstance(value, Tool) else "call", _in_openais_form(value), self._role)
        return self._fields(value)

    def _fields(self, value: T, *skipped: str) -> T:
        changes = {}
        for name in _names_in(type(value)):  # type: ignore[arg-type]
            old = None if name in skipped else getattr(value, name)
            if old and (new := self._value(old, name)) is not old:
                changes[name] = new
        return replace(value, **changes) if changes else value  # type: ignore[type-var]

    def _message(self, message: Message) -> Message:
        self._role = message.role
        parts, name = self._value(message.parts, ""), self._value(message.name, "")
        wire = self._value(message.wire, "")
        self._role = "user"
        if parts is message.parts and name is message.name and wire is message.wire:
            return message
        edited = Message(message.role, parts, name)
        has_read_file = self._read_files and any(
            each.data in self._read_files for each in media_in(Request("", [message]))
        )
        edited.wire = None if has_read_file else wire
        return edited

    def _reasoning(self, reasoning: Reasoning) -> Reasoning:
        if written := self._as_written(reasoning):
            return written
        edited = self._fields(reasoning, "seal")
        if (seal := reasoning.seal) and (data := self._value(seal.data, "")) is not seal.data:
            return replace(edited, seal=replace(seal, data=data))
        return edited

    def _media(self, media: Media) -> Media:
        edited = self._fields(media, "data", "data_url")
        if _is_read(media):  # for every route, since the document itself cannot be checked
            data = None if media.file_id else base64.b64encode((edited.text or "").encode()).decode()
            return replace(edited, media_type="text/plain", data=data, data_url=None)
        if media.url:
            self._unread(media)
        elif media.data and (data := self._payload(media)) is not media.data:
            return replace(edited, data=data, data_url=None)
        return edited if edited is media else replace(edited, data_url=None)


@cache
def _names_in(kind: type) -> list[str]:
    own = fields(kind) if is_dataclass(kind) else ()
    return [each.name for each in own if each.init and each.name not in _NEVER_SENT]


def _is_name(key: str) -> bool:
    return key in _NAMES or (key.endswith(_NAME_ENDINGS) and key != "user_id")


def _is_data(key: str, name: str, value: object) -> bool:
    if name == "response":  # elsewhere it is a schema, or a whole answer
        return key in ("functionResponse", "function_response", "toolResponse", "tool_response")
    if name in ("input", "output") and isinstance(value, list):
        return name == "output" and not holds_parts(value)
    return not (isinstance(value, dict) and "image_url" in value)


def _is_read(media: Media) -> bool:
    return media.kind == "file" and media.text is not None


def _in_openais_form(value: Tool | ToolCall) -> str:
    if isinstance(value, ToolCall):
        function: Json = {"name": value.name, "arguments": value.arguments}
        return json_as_text({"id": value.id, "type": "function", "function": function})
    function = {"name": value.name, "description": value.description, "parameters": value.parameters}
    return json_as_text({"type": "function", "function": {k: v for k, v in function.items() if v}})
