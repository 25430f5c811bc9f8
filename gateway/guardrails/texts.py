"""The one walk over all that can leave: the conversation model, and the JSON that a native route is sent.

Every string counts unless it is known to be something else, so a field that is added later is covered.
"""

import base64
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from itertools import groupby, repeat
from operator import is_
from typing import Any, Literal, NamedTuple, TypeVar, cast

import orjson

from ..conversation import (
    Json,
    Media,
    Message,
    RawPrompts,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    media_in,
)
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
_SCALARS = frozenset({type(None), bool, int, float})
_as_item = partial(tuple.__new__, Item)  # without a call of Python's for each
_MEDIA_NAMES = {"image": "a picture", "audio": "a sound", "video": "a video"}


class Walk:
    """Finds a value's items, and gives copies of it with some of them edited. What does not change is shared.

    `as_written` gives the text of sealed reasoning that is known to be a model's own, which goes unchecked.
    """

    def __init__(
        self, value: Any, as_written: Callable[[Reasoning], Reasoning | None], *, with_tools: bool = False
    ) -> None:
        self._root, self._as_written, self._with_tools = value, as_written, with_tools
        self._role = "user"
        self._speakers: dict[tuple[str, str], str] = {}
        self._edits: Mapping[Any, str] = {}
        self._keys: set[str] = set()
        self._met: list[str | int] = []  # each item's content, and the id of each container that is met again
        self._stale: list[int] = []  # the places in it of what is edited
        # By id: each container, its copy, and its stretch of `_met`. What was one object stays one.
        self._done: dict[int, tuple[object, Any, int, int]] = {}
        self._read_files: set[str] = set()  # the data of documents that go as their text
        if isinstance(value, Request):
            self._read_files = {each.data for each in media_in(value) if each.data and _is_read(each)}
        self.runs: list[list[Item]] = []  # text parts that follow one another
        self._value(value, "")
        self._speakers |= {("name", key): "user" for key in self._keys}
        self.items: dict[Item, str] = dict(
            zip(map(_as_item, self._speakers), self._speakers.values(), strict=True)
        )

    def edited(self, edits: Mapping[Item, str]) -> Any:
        """It may be called once. Only the containers that hold an edited item are walked again."""
        self._edits, contents = edits, {item.content for item in edits}
        for at, met in enumerate(self._met) if edits else ():
            if met in contents or (type(met) is int and self._is_stale(*self._done[met][2:])):
                self._stale.append(at)
        return self._value(self._root, "")

    def _is_stale(self, start: int, end: int) -> bool:
        return bisect_left(self._stale, start) < bisect_left(self._stale, end)

    def _item(self, kind: str, content: str) -> str:
        self._met.append(content)
        if self._edits:
            return self._edits.get((kind, content), content)
        self._speakers.setdefault((kind, content), self._role)
        return content

    def _value(self, value: Any, key: str) -> Any:
        if isinstance(value, str):
            return self._string(value, key)
        if (kind := type(value)) in _SCALARS:
            return value
        if (done := self._done.get(place := id(value))) and not self._is_stale(done[2], done[3]):
            self._met.append(place)
            return done[1]
        start = len(self._met)
        edited: Any
        if isinstance(value, dict):
            edited = self._object(value, key)
        elif isinstance(value, (list, tuple)):
            each = list(map(self._value, value, repeat(key)))
            edited = value if all(map(is_, each, value)) else kind(each)
            if len(value) > 1 and key in ("parts", "content"):
                self._note_runs(value)
        else:
            edited = self._modelled(value)
        self._done[place] = value, edited, start, len(self._met)
        return edited

    def _note_runs(self, parts: Sequence[object]) -> None:
        for kind, group in groupby(parts, type):
            if kind is Text and len(run := cast("list[Text]", list(group))) > 1:
                self.runs.append([Item("text", each.text) for each in run if each.text])

    def _string(self, text: str, key: str) -> str:
        if not text:
            return text
        if text[0] == "d" and (head := _DATA_URL.match(text)):
            given = text[head.end() :]
            data, label = self._payload(Media("file", head[1], given)), self._item("name", head[0])
            return text if data is given and label == head[0] else label + data
        if key in _SEALED and (reasoning := seals.unpack(text)):
            edited = self._reasoning(reasoning)
            return text if edited is reasoning else seals.pack(edited)
        is_name = key in _NAMES or (key.endswith(_NAME_ENDINGS) and key != "user_id")
        if is_name and (text.isidentifier() or not _SPACE.search(text)):
            is_signature = len(text) > _LONGEST_NAME and key != "name" and _BASE64.fullmatch(text)
            return text if is_signature else self._item("name", text)
        return self._item("text", text)

    def _object(self, given: Json, key: str) -> Json:
        self._keys.update(given)
        self._met += given
        changes = {}
        for name, value in given.items():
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
            if new is not value:
                changes[name] = new
        edited, edits = given | changes if changes else given, self._edits
        if edits and any(("name", name) in edits for name in given):
            return {edits.get(("name", name), name): value for name, value in edited.items()}
        return edited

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
        edited = self._item("text", text)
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
            data = self._item("name" if _BASE64.fullmatch(data) else "text", data)
        if is_text(media):
            text = decoded(media)
            edited = self._item("text", text)
            return data if edited is text else base64.b64encode(edited.encode()).decode()
        self._unread(media)
        return data

    def _unread(self, media: Media) -> None:
        kind = (media.media_type or "").partition("/")[0] if media.kind == "file" else media.kind
        if kind == "image":
            self._item("image", media_url(media))
        else:
            self._item("unreadable", _MEDIA_NAMES.get(kind, "a file that is not text"))

    def _modelled(self, value: Any) -> Any:
        if isinstance(value, Message):
            return self._message(value)
        if isinstance(value, Reasoning):
            return self._reasoning(value)
        if isinstance(value, Media):
            return self._media(value)
        if isinstance(value, Upload):
            self._item("unreadable", "a picture or a sound")
        elif (isinstance(value, RawPrompts) and not value.texts) or (
            isinstance(value, Input) and value.tokens
        ):
            self._item("unreadable", "token ids")
        elif self._with_tools and isinstance(value, Tool | ToolCall):
            self._item("tool" if isinstance(value, Tool) else "call", _in_openais_form(value))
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
        parts, name = self._value(message.parts, "parts"), self._value(message.name, "")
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
