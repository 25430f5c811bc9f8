"""Reads a caller's `contents` as messages."""

import mimetypes
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, cast

from ....generated import models as wire
from ...conversation import Json, Media, Message, Original, Part, Reasoning, Text, ToolCall, ToolResult
from ...errors import BadRequest
from ...limits.json_text import json_as_text
from .. import seals
from .files import file_id_at
from .spelling import fields, keep_for_google, unsupported

Placed = tuple[wire.GeminiPart, str]  # a part, and where it stands in the request

_CARRIED = (
    "text",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "thoughtSignature",
    "thought",
)
HOSTED_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_FOR_GOOGLE = {
    **dict.fromkeys(HOSTED_PARTS, "only Google reads the parts of its own tools"),
    **dict.fromkeys(
        ("videoMetadata", "audioMetadata", "imageMetadata", "documentMetadata", "spreadsheetMetadata"),
        "media is passed on whole",
    ),
    "mediaProcessing": "media is passed on whole",
    "speechMetadata": "only text is generated",
    "audioTranscription": "send the transcript as text",
}
_DETAILS = {
    "MEDIA_RESOLUTION_LOW": "low",
    "MEDIA_RESOLUTION_HIGH": "high",
    "MEDIA_RESOLUTION_ULTRA_HIGH": "high",
}


class ContentsReader:
    """Reads one request's turns, and gives ids to calls and results that have none."""

    def __init__(self, resolution: str | None, original: Original) -> None:
        self._original = original
        self._resolution = resolution
        self._calls = 0
        # Of the latest model turn: ids, in order, by function name.
        self._unanswered: defaultdict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)

    def system(self, content: wire.GeminiContent | None, where: str) -> list[Message]:
        parts: list[Part] = [
            Text(text) for part, _ in self._parts(content, where, ("text",)) if (text := part.get("text"))
        ]
        message = Message("system", parts)
        message.wire = [] if where == "systemInstruction" else None
        return [message] if parts else []

    def turns(self, contents: list[wire.GeminiContent]) -> Iterator[Message]:
        placed = [(content, f"contents[{index}]") for index, content in enumerate(contents)]
        # An SDK's history has a model turn for each chunk of a stream.
        for role, run in groupby(placed, lambda each: each[0].get("role")):
            if role == "model":
                some, allowed = list(run), ("text", "functionCall", "inlineData")
                turn = self._model_turn([part for each in some for part in self._parts(*each, allowed)])
                yield from _with_wire([turn], [content for content, _ in some])
                continue
            for content, where in run:
                if role == "system":
                    yield from self.system(content, where)
                else:
                    yield from _with_wire(list(self._user_turn(content, where)), [content])

    def _model_turn(self, placed: list[Placed]) -> Message:
        self._unanswered.clear()
        pieces: list[Part] = []
        ids: set[str] = set()
        for part, where in placed:
            text, is_thought = part.get("text"), part.get("thought")
            if text and is_thought:
                pieces.append(_Thought(text))
            if signed := seals.unpack(part.get("thoughtSignature")):
                while signed.text and pieces and isinstance(pieces[-1], _Thought):
                    pieces.pop()  # the signature holds their text too
                pieces.append(signed)
            if text and not is_thought:
                pieces.append(Text(text))
            if call := part.get("functionCall"):
                pieces.append(self._call(fields(call), ids, f"{where}.functionCall"))
            if (blob := part.get("inlineData")) is not None and not is_thought:
                pieces.append(_inline(blob, None, f"{where}.inlineData"))
        return Message("assistant", list(_joined(pieces)))

    def _call(self, call: wire.GeminiFunctionCall, ids: set[str], where: str) -> ToolCall:
        reasons = dict.fromkeys(("partialArgs", "willContinue"), "a call is replayed whole")
        keep_for_google(call, reasons, where, self._original)
        self._calls += 1
        call_id = call.get("id")
        if not call_id or call_id in ids:
            call_id = f"call{self._calls:05}"  # the same in every request, so that prefix caches hit
        ids.add(call_id)
        self._unanswered[call["name"]][call_id] = None
        return ToolCall(call_id, call["name"], json_as_text(call.get("args") or {}))

    def _user_turn(self, content: wire.GeminiContent, where: str) -> Iterator[Message]:
        rest: list[Part] = []
        answers = False
        for part, place in self._parts(
            content, where, ("text", "inlineData", "fileData", "functionResponse")
        ):
            if response := part.get("functionResponse"):
                answers = True
                yield Message("tool", [self._result(fields(response), f"{place}.functionResponse")])
            rest += self._material(part, place)
        if rest or not answers:
            yield Message("user", rest)

    def _result(self, response: wire.GeminiFunctionResponse, where: str) -> ToolResult:
        keep_for_google(response, {"willContinue": "a call has one result"}, where, self._original)
        unanswered = self._unanswered[response["name"]]
        if not unanswered:
            message = (
                f"{where}: the model turn before it has no unanswered call of {response['name'][:100]!r}"
            )
            raise BadRequest(message, param=where)
        call_id = response.get("id") or ""
        if call_id not in unanswered:
            call_id = next(iter(unanswered))
        del unanswered[call_id]

        value = response.get("response") or {}
        said = next(iter(value.values())) if list(value) in (["output"], ["error"]) else value
        content: list[Text | Media] = [Text(said if isinstance(said, str) else json_as_text(said))]
        for part, place in self._parts(response, where, ("text", "inlineData", "fileData")):
            content += self._material(part, place)
        return ToolResult(call_id, content, is_error=list(value) == ["error"] and bool(said))

    def _material(self, part: wire.GeminiPart, where: str) -> Iterator[Text | Media]:
        if text := part.get("text"):
            yield Text(text)
        resolution = fields(part.get("mediaResolution"))
        reasons = {"numTokens": "each engine sizes pictures itself"}
        keep_for_google(resolution, reasons, f"{where}.mediaResolution", self._original)
        detail = _DETAILS.get((resolution.get("level") or self._resolution or "").upper())
        if (blob := part.get("inlineData")) is not None:
            yield _inline(blob, detail, f"{where}.inlineData")
        if "fileData" in part:
            yield _linked(fields(part["fileData"]), detail, f"{where}.fileData")

    def _parts(
        self,
        content: wire.GeminiContent | wire.GeminiFunctionResponse | None,
        where: str,
        allowed: tuple[str, ...],
    ) -> Iterator[Placed]:
        for index, given in enumerate((content.get("parts") if content else None) or ()):
            part, place = fields(given), f"{where}.parts[{index}]"
            keep_for_google(part, _FOR_GOOGLE, place, self._original)
            held = [name for name in _CARRIED if name in part]
            if part and not held and part.keys().isdisjoint(_FOR_GOOGLE):
                raise BadRequest(f"{place} must hold one of {', '.join(allowed)}", param=place)
            for name in held:
                if name not in allowed and not name.startswith("thought"):
                    raise unsupported(f"{place}.{name}", f"a part here holds {' or '.join(allowed)}")
            yield part, place


def _with_wire(messages: list[Message], contents: list[wire.GeminiContent]) -> list[Message]:
    """Google refuses a turn without parts, and the roles that the contract also takes."""
    if all(each.get("parts") and each.get("role") in ("user", "model", None, "") for each in contents):
        for message in messages:
            message.wire = cast(list[Json], contents)
    return messages


class _Thought(Reasoning):
    """A piece of reasoning that no signature has covered yet."""


def _joined(pieces: list[Part]) -> Iterator[Part]:
    """Makes whole parts of a stream's deltas again."""
    for kind, run in groupby(pieces, type):
        if kind in (Text, _Thought):
            text = "".join(piece.text for piece in run if isinstance(piece, Text | _Thought))
            yield Text(text) if kind is Text else Reasoning(text)
        else:
            yield from run


def kind_of(media_type: str) -> Literal["image", "audio", "file"]:
    family = media_type.lower().partition("/")[0]
    return "image" if family == "image" else "audio" if family == "audio" else "file"


def _inline(given: wire.GeminiBlob, detail: str | None, where: str) -> Media:
    # Google's Python SDK writes the URL-safe alphabet, which other providers refuse.
    for theirs, usual in (("-", "+"), ("_", "/")):
        given["data"] = given["data"].replace(theirs, usual)  # in the body, so that each copy frees the last
    if "\n" not in given["data"]:
        given["data"] += "=" * (-len(given["data"]) % 4)
    blob = fields(given)
    if not (media_type := blob.get("mimeType")):
        raise BadRequest(f"{where}.mimeType: this field is required", param=f"{where}.mimeType")
    return Media(
        kind_of(media_type), media_type, blob["data"], filename=blob.get("displayName"), detail=detail
    )


def _linked(file: wire.GeminiFileData, detail: str | None, where: str) -> Media:
    url = file.get("fileUri") or ""
    if file_id := file_id_at(url):
        return Media("file", detail=detail, file_id=file_id)
    if not url.startswith(("https://", "http://")):
        raise BadRequest(f"{where}.fileUri must be an http(s) address", param=f"{where}.fileUri")
    media_type = file.get("mimeType") or guess_type(url)
    return Media(
        kind_of(media_type or ""), media_type, url=url, filename=file.get("displayName"), detail=detail
    )


def guess_type(url: str) -> str | None:
    """By the address's ending alone."""
    return mimetypes.guess_type("file." + url.partition("?")[0].rpartition(".")[2][:10])[0]
