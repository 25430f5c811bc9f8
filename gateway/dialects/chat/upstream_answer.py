"""Reads what a chat upstream sends, under every engine's field names, into fragments."""

import base64
from collections.abc import Sequence
from itertools import groupby

import orjson

from ...conversation import (
    CallFragment,
    Finish,
    FinishReason,
    Fragment,
    Json,
    Link,
    Logprob,
    Media,
    ReasoningFragment,
    Request,
    Seal,
    TextFragment,
    WholeFragment,
)
from ...errors import BadRequest
from ..codec import ReportedError, UndeliverableContent
from ..content import CUSTOM_CLOSING, CUSTOM_OPENING, escaped, media_from_url
from .opaque_fields import OpaqueFields
from .upstream_usage import read_timings, read_usage

# Any other reason is a plain stop. The assembler tells "tool_calls" from the calls themselves.
_FINISHES: dict[str, FinishReason] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "safety", "recitation", "refusal", "sensitive"), "content_filter"),
}
_FAILURES = {"error", "abort", "network_error", "insufficient_system_resource"}
_UNREAD_MEDIA = ("image", "video", "videos", "files", "multi_mod_content")
_BEYOND_TEXT = frozenset({"images", "audio", "annotations", *_UNREAD_MEDIA})
_READ_PARTS = ("text", "output_text", "refusal", "thinking", "reference", "image_url")
_LOWEST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which llama.cpp writes as null


class AnswerReader:
    """Reads one answer. With an `issuer`, it keeps in seals the fields that a later turn must send back."""

    def __init__(self, issuer: str | None, *, seals_details: bool = False) -> None:
        self._issuer = issuer if seals_details else None  # of OpenRouter's `reasoning_details`
        self._opaque = OpaqueFields(issuer) if issuer else None
        self._begun: set[int] = set()
        self._finished: set[int] = set()
        self._output = 0  # tokens, as last reported
        self._details: dict[int, list[Json]] = {}  # by choice, not yet sealed
        self._refused: set[int] = set()
        self._sounds: dict[int, list[Json]] = {}  # by choice: the pieces of its audio
        self._in_custom_call: dict[int, int | None] = {}  # by choice: the index of one whose input is open

    def read(self, body: Json, *, whole: bool) -> list[Fragment]:
        # OpenRouter can follow a length stop with an error, in the chunk that has the usage.
        if (body.get("error") or body.get("object") == "error") and not self._is_finished:
            raise ReportedError(body)
        fragments: list[Fragment] = []
        usage = body.get("usage")
        if groq := body.get("x_groq"):
            if groq.get("error"):
                raise ReportedError({"error": groq["error"]})
            usage = usage or groq.get("usage")
        for place, choice in enumerate(body["choices"] if whole else body.get("choices") or ()):
            # Some engines number every choice of a whole answer 0.
            self._choice(place if whole else int(choice.get("index") or 0), choice, whole, fragments)
            usage = usage or choice.get("usage")
        if usage and (counts := read_usage(usage)):
            fragments.append(counts)
            self._output = counts.output
        elif not whole and "cache_n" in (timings := body.get("timings") or {}):
            fragments.append(read_timings(timings))
        return fragments

    @property
    def _is_finished(self) -> bool:
        return bool(self._finished) and self._begun <= self._finished

    def read_done(self, request: Request) -> list[Fragment]:
        """Some engines end a stream properly and give no finish reason."""
        is_full = request.max_tokens is not None and self._output >= request.max_tokens * request.n
        return [
            fragment
            for index in self._begun - self._finished
            for fragment in (*self._rest(index), Finish(index, "length" if is_full else "stop"))
        ]

    def _choice(self, index: int, choice: Json, whole: bool, fragments: list[Fragment]) -> None:
        """Appends the choice's reasoning, text, calls and finish."""
        reason = (choice.get("finish_reason") or "").lower()
        if choice.get("error") or reason in _FAILURES:
            raise ReportedError({"error": choice.get("error") or {"message": f"finish_reason: {reason}"}})
        message = choice["message"] if whole else choice.get("delta") or {}
        ended, logprobs = whole or reason != "", choice.get("logprobs")
        text = message.get("content")
        if len(message) == 1 and type(text) is str and not (ended or logprobs or self._details.get(index)):
            if text:  # nearly every chunk is only this
                self._begun.add(index)
                fragments.append(TextFragment(index, text))
            return
        text, reasoning, calls = self._message(message)
        refusal = _string(message.get("refusal") or None)

        if text or reasoning or refusal or calls:
            self._begun.add(index)
        if reasoning:
            fragments.append(ReasoningFragment(index, reasoning))
        if self._issuer is not None:
            fragments += self._seal_details(
                self._issuer, index, message, complete=bool(text or refusal or calls or ended)
            )
        if logprobs and (text or not (reasoning or calls)):
            fragments += _text_with_logprobs(index, text, logprobs)
        elif text:
            fragments.append(TextFragment(index, text))
        if refusal:
            self._refused.add(index)
            fragments.append(TextFragment(index, refusal, is_refusal=True))
        if type(message.get("content")) is list or not _BEYOND_TEXT.isdisjoint(message):
            fragments += self._beyond_text(index, message)
        for place, call in enumerate(calls):
            fragment = _call(index, place if whole else call.get("index"), call)
            if self._in_custom_call.get(index, fragment.index) != fragment.index:
                fragments += self._end_custom_call(index)
            if custom := call.get("custom"):  # its input goes as a function's one argument
                opening = "" if index in self._in_custom_call else CUSTOM_OPENING
                self._in_custom_call[index] = fragment.index
                fragment.name, fragment.arguments = (
                    custom.get("name"),
                    opening + escaped(custom.get("input") or ""),
                )
            fragments += self._opaque.around(fragment, call) if self._opaque else [fragment]
        if self._opaque:
            fragments += self._opaque.of_message(index, message)
        if ended:
            self._finished.add(index)
            fragments += [*self._rest(index), self._finish(index, choice, reason)]

    def _beyond_text(self, index: int, message: Json) -> list[Fragment]:
        """Pictures and citations. Audio is collected for the end."""
        if any(map(message.get, _UNREAD_MEDIA)):
            raise UndeliverableContent
        content = message.get("content")
        shown = [*(message.get("images") or ()), *(content if type(content) is list else ())]
        parts: list[Media | Link] = [_picture(each["image_url"]) for each in shown if "image_url" in each]
        parts += [
            _link(each["url_citation"]) for each in message.get("annotations") or () if "url_citation" in each
        ]
        audio = message.get("audio")
        if audio and any(audio.values()):  # Snowflake puts one with empty fields in every answer
            self._sounds.setdefault(index, []).append(audio)
        if parts or index in self._sounds:
            self._begun.add(index)
        return [WholeFragment(index, part) for part in parts]

    def _end_custom_call(self, index: int) -> list[Fragment]:
        if index not in self._in_custom_call:
            return []
        return [CallFragment(index, self._in_custom_call.pop(index), arguments=CUSTOM_CLOSING)]

    def _rest(self, index: int) -> list[Fragment]:
        """What is complete only when its choice is."""
        pieces = self._sounds.pop(index, None)
        return self._end_custom_call(index) + ([WholeFragment(index, _sound(pieces))] if pieces else [])

    def _message(self, message: Json) -> tuple[str, str, Sequence[Json]]:
        """The text, the reasoning and the calls."""
        text, reasoning = _texts(message)
        calls = message.get("tool_calls") or ()
        if not calls and (function := message.get("function_call")):
            calls = [{"function": function}]
        return text, reasoning, calls

    def _seal_details(self, issuer: str, index: int, message: Json, *, complete: bool) -> list[Fragment]:
        """Collects `reasoning_details`, and gives them as one seal once the reasoning is complete."""
        details = self._details.setdefault(index, [])
        details += message.get("reasoning_details") or ()
        if not (details and complete):
            return []
        seal = Seal(issuer, {"reasoning_details": _joined(self._details.pop(index))})
        return [ReasoningFragment(index, "", seal)]

    def _finish(self, index: int, choice: Json, reason: str) -> Finish:
        finish = _FINISHES.get(reason, "content_filter" if index in self._refused else "stop")
        # vLLM's and SGLang's names for the stop sequence. A number there is a token's id.
        matched = choice.get("stop_reason") or choice.get("matched_stop")
        return Finish(index, finish, matched if isinstance(matched, str) else None)


def _text_with_logprobs(index: int, text: str, logprobs: Json) -> list[Fragment]:
    """A token may have a probability and no text, as when it is part of a character."""
    tokens = [_logprob(token) for token in logprobs.get("content") or ()]
    return [TextFragment(index, text, tokens or None)] if text or tokens else []


def _string(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return value


def _picture(image: Json | str) -> Media:
    try:
        return media_from_url("image", image if isinstance(image, str) else image["url"], "")
    except BadRequest:
        raise UndeliverableContent from None


def _sound(pieces: list[Json]) -> Media:
    data = base64.b64encode(b"".join(base64.b64decode(piece.get("data") or "") for piece in pieces)).decode()
    return Media(
        "audio", "audio/wav", data, text="".join(_string(piece.get("transcript")) for piece in pieces)
    )


def _link(citation: Json) -> Link:
    url, title, quote = (_string(citation.get(name)) for name in ("url", "title", "content"))
    return Link(url, title, int(citation.get("start_index") or 0), int(citation.get("end_index") or 0), quote)


def _texts(message: Json) -> tuple[str, str]:
    """The text and the reasoning. An engine with several fields for reasoning repeats it in each."""
    content = message.get("content")
    reasoning = _string(message.get("reasoning_content") or message.get("reasoning"))
    if not reasoning and (details := message.get("reasoning_details")):
        reasoning = "".join(detail.get("text") or detail.get("summary") or "" for detail in details)
    if isinstance(content, list):  # Mistral's form
        if any(part.get("type", "text") not in _READ_PARTS for part in content):
            raise UndeliverableContent
        thoughts = [piece for part in content for piece in part.get("thinking") or ()]
        reasoning += "".join(piece.get("text") or "" for piece in thoughts)
        content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
    return _string(content), reasoning


def _joined(pieces: list[Json]) -> list[Json]:
    """A stream cuts each detail into pieces, but a signature holds only for the whole."""
    details: list[Json] = []
    for (kind, _), group in groupby(pieces, lambda piece: (piece.get("type"), piece.get("index"))):
        run = list(group)
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind or "")
        if field is None:
            details += run
            continue
        detail = {name: value for piece in run for name, value in piece.items() if value not in (None, "")}
        details.append(detail | {field: "".join(piece.get(field) or "" for piece in run)})
    return details


def _call(choice: int, index: int | None, call: Json) -> CallFragment:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else orjson.dumps(arguments).decode()
    call_id = str(call["id"]) if call.get("id") else None
    index = None if index is None else int(index)
    return CallFragment(choice, index, call_id, _string(function.get("name")) or None, arguments)


def _logprob(token: Json) -> Logprob:
    value, raw = token.get("logprob"), token.get("bytes")
    return Logprob(
        _string(token["token"]),
        _LOWEST_LOGPROB if value is None else float(value),
        None if raw is None else list(bytes(list(raw))),
        [_logprob(other) for other in token.get("top_logprobs") or ()],
    )
