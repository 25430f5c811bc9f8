"""Answers a caller in Google's dialect."""

from collections.abc import Mapping
from typing import Any, Literal, cast

import orjson

from ....generated import models as wire
from ...conversation import (
    Answer,
    Choice,
    Event,
    Json,
    Logprob,
    Media,
    Opaque,
    OutputPart,
    PartDelta,
    PartEnd,
    PartStart,
    Reasoning,
    Text,
    ToolCall,
    Usage,
)
from ...errors import Refusal
from .. import seals
from ..codec import CallerCodec, sse
from ..content import arguments_object
from ..hosted_tools import HostedCall
from ..native import charged_usage
from ..usage import fee_fields, modalities_of
from ..web_search import WebSearchCall
from .caller_request import read_request, thinking_config
from .refusals import for_gemini

Parts = list[wire.GeminiAnswerPart]

_DETAILS = ("promptTokensDetails", "cacheTokensDetails", "candidatesTokensDetails")
# Google's JSON leaves out a value that is zero or empty, where the contract promises one.
# For each object, by the field that holds it: those values, and its fields that hold such objects.
_ZEROS: dict[str, tuple[Json, tuple[str, ...]]] = {
    "": ({"candidates": ()}, ("candidates", "usageMetadata")),
    "candidates": ({"index": 0}, ("content", "logprobsResult")),
    "content": ({"role": "model", "parts": ()}, ()),
    "logprobsResult": ({"chosenCandidates": (), "topCandidates": ()}, ("chosenCandidates", "topCandidates")),
    "topCandidates": ({}, ("top.candidates",)),
    **dict.fromkeys(("chosenCandidates", "top.candidates"), ({"token": "", "logProbability": 0}, ())),
    "usageMetadata": ({"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}, _DETAILS),
    **dict.fromkeys(_DETAILS, ({"tokenCount": 0}, ())),
}
_EARLY_ENDS: dict[str | None, Literal["STOP", "MAX_TOKENS", "SAFETY"]] = {
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
}


class _PartWriter:
    """Writes one candidate's parts. Clients drop thoughts, so a signature goes on the part after them."""

    def __init__(self, shows_thoughts: bool) -> None:
        self._shows_thoughts = shows_thoughts
        self._signature: str | None = None

    def whole(self, parts: list[OutputPart]) -> Parts:
        written: Parts = []
        for part in parts:
            written += self.start(part)
            if isinstance(part, Text | Reasoning):
                written += self.delta(part, part.text)
            written += self.end(part)
        return written + self.rest()

    def start(self, part: OutputPart) -> Parts:
        return self.rest() if isinstance(part, Reasoning) else []

    def delta(self, part: OutputPart, text: str) -> Parts:
        if text and isinstance(part, Text):
            return [self._signed({"text": text})]
        if text and isinstance(part, Reasoning) and self._shows_thoughts:
            return [{"text": text, "thought": True}]
        return []

    def end(self, part: OutputPart) -> Parts:
        if isinstance(part, HostedCall):  # the answer's end tells of it
            return []
        if isinstance(part, ToolCall):
            call = wire.GeminiFunctionCall(id=part.id, name=part.name, args=arguments_object(part.arguments))
            return [self._signed({"functionCall": call})]
        if isinstance(part, Opaque):
            return [*self.rest(), cast(wire.GeminiAnswerPart, part.wire)]
        if isinstance(part, Media) and part.url:
            return [self._signed({"fileData": {"mimeType": part.media_type, "fileUri": part.url}})]
        if isinstance(part, Media):
            return [self._signed({"inlineData": {"mimeType": part.media_type, "data": part.data or ""}})]
        if isinstance(part, Reasoning):
            self._signature = seals.pack(part)
        return []

    def rest(self) -> Parts:
        """A signature with no part after it to go on."""
        return [self._signed({"text": "", "thought": True})] if self._signature else []

    def _signed(self, part: wire.GeminiAnswerPart) -> wire.GeminiAnswerPart:
        if self._signature:
            part["thoughtSignature"], self._signature = self._signature, None
        return part


class GeminiCaller(CallerCodec):
    """One call to Google's `generateContent`: reads its request, and writes its answer."""

    keep_alive = b"\n\n"  # a comment breaks Google's clients

    def __init__(self, model: str, body: wire.GeminiRequest, *, stream: bool = False) -> None:
        self.request = read_request(model, body, stream=stream)
        shows_thoughts = bool(thinking_config(body).get("includeThoughts"))
        self._writers = [_PartWriter(shows_thoughts) for _ in range(self.request.n)]

    def whole(self, answer: Answer) -> wire.GeminiAnswer:
        if answer.is_verbatim:
            return cast(wire.GeminiAnswer, _as_public(_own_ending(answer)[0], answer))
        candidates = []
        for index, choice in enumerate(answer.choices):
            logprobs = [
                each for part in choice.parts if isinstance(part, Text) for each in part.logprobs or ()
            ]
            candidates.append(_candidate(index, self._writers[index].whole(choice.parts), logprobs))
        return _finished(answer, candidates)

    def opening(self, answer: Answer) -> bytes:
        self._answer = answer
        return b""

    def forward(self, data: Json) -> bytes:
        return self._chunk(_as_public(data, self._answer))

    def frame(self, event: Event) -> bytes:
        writer, logprobs = self._writers[event.choice], None
        match event:
            case PartDelta():
                parts, logprobs = writer.delta(event.part, event.text), event.logprobs
            case PartStart():
                parts = writer.start(event.part)
            case PartEnd():
                parts = writer.end(event.part)
        if not (parts or logprobs):
            return b""
        return self._chunk(_body(self._answer, [_candidate(event.choice, parts, logprobs)]))

    def closing(self, answer: Answer) -> bytes:
        if answer.is_verbatim and answer.ending:
            return b"".join(map(self.forward, _own_ending(answer)))
        candidates = [_candidate(index, writer.rest()) for index, writer in enumerate(self._writers)]
        for candidate in candidates:
            # As Google ends a stream. Its Python SDK forgets a chat turn if any chunk has no parts.
            candidate.setdefault("content", {"role": "model", "parts": [{"text": ""}]})
        return self._chunk(_finished(answer, candidates))

    def failure(self, refusal: Refusal) -> bytes:
        # Gemini CLI swallows an error that comes as `data:`.
        return orjson.dumps(for_gemini(refusal)) + b"\n"

    def _chunk(self, chunk: Mapping[str, Any]) -> bytes:
        return sse(chunk)


class GeminiArrayCaller(GeminiCaller):
    """Without `alt=sse`, a stream is one JSON array."""

    stream_type = "application/json"
    _separator = b"["

    def closing(self, answer: Answer) -> bytes:
        return super().closing(answer) + b"]"

    def failure(self, refusal: Refusal) -> bytes:
        return self._chunk(for_gemini(refusal)) + b"]"

    def _chunk(self, chunk: Mapping[str, Any]) -> bytes:
        separator, self._separator = self._separator, b",\n"
        return separator + orjson.dumps(chunk)


def _body(answer: Answer, candidates: list[wire.GeminiCandidate]) -> wire.GeminiAnswer:
    return {"candidates": candidates, "modelVersion": answer.model, "responseId": answer.id}


def _as_public(chunk: Json, answer: Answer) -> Json:
    _fill_zeros(chunk, "")
    return chunk | {"modelVersion": answer.model, "responseId": answer.id}


def _fill_zeros(holder: Json, name: str) -> None:
    zeros, inner = _ZEROS[name]
    for field, zero in zeros.items():
        if holder.get(field) is None:
            holder[field] = zero
    for field in inner:
        value = holder.get(field.removeprefix("top."))
        for each in value if isinstance(value, list) else (value,):
            if isinstance(each, dict):
                _fill_zeros(each, field)


def _own_ending(answer: Answer) -> list[Json]:
    *earlier, last = answer.ending
    reported = next(
        (each["usageMetadata"] for each in reversed(answer.ending) if "usageMetadata" in each), None
    )
    if answer.is_counted:
        reported = None  # its details would contradict the count
    return [
        *earlier,
        last | {"usageMetadata": charged_usage(reported, _usage(answer.usage), answer, "serverToolUse")},
    ]


def _own_fields(answer: Answer, index: int) -> Any:
    """What a native route said of a candidate, at the end of an answer that is written anew."""
    candidates = (each for chunk in answer.ending for each in chunk.get("candidates") or ())
    said = {
        name: value for each in candidates if each.get("index", 0) == index for name, value in each.items()
    }
    return {name: value for name, value in said.items() if name not in ("content", "logprobsResult")}


def _grounding(choice: Choice) -> Json:
    """Google counts a text's places in bytes."""
    searches = [part for part in choice.parts if isinstance(part, WebSearchCall) and part.pages is not None]
    found = dict.fromkeys((page.url, page.title) for search in searches for page in search.pages or ())
    pages = {page: index for index, page in enumerate(found)}
    supports = []
    before = 0
    for part in choice.parts:
        if isinstance(part, Text):
            for link in part.links or ():
                cited = part.text[link.start : link.end]
                start = before + len(part.text[: link.start].encode())
                segment = {"startIndex": start, "endIndex": start + len(cited.encode()), "text": cited}
                page = pages.setdefault((link.url, link.title), len(pages))
                supports.append({"segment": segment, "groundingChunkIndices": [page]})
            before += len(part.text.encode())
    chunks = [{"web": {"uri": url, "title": title}} for url, title in pages]
    queries = {"webSearchQueries": [search.query for search in searches]} if searches else {}
    return {**queries, "groundingChunks": chunks, "groundingSupports": supports}


def _finished(answer: Answer, candidates: list[wire.GeminiCandidate]) -> wire.GeminiAnswer:
    for candidate, choice in zip(candidates, answer.choices, strict=True):
        candidate["finishReason"] = _EARLY_ENDS.get(choice.finish, "STOP")
        if choice.is_malformed:
            candidate["finishMessage"] = "The model ended with a malformed function call or answer."
        if any(
            isinstance(part, WebSearchCall) or (isinstance(part, Text) and part.links)
            for part in choice.parts
        ):
            candidate["groundingMetadata"] = _grounding(choice)
        candidate.update(_own_fields(answer, candidate["index"]))
    return {**_body(answer, candidates), "usageMetadata": _usage(answer.usage)}


def _candidate(index: int, parts: Parts, logprobs: list[Logprob] | None = None) -> wire.GeminiCandidate:
    candidate: wire.GeminiCandidate = {"index": index}
    if parts:
        candidate["content"] = {"role": "model", "parts": parts}
    if logprobs:
        candidate["logprobsResult"] = {
            "chosenCandidates": list(map(_logprob, logprobs)),
            "topCandidates": [{"candidates": list(map(_logprob, each.alternatives))} for each in logprobs],
        }
    return candidate


def _logprob(logprob: Logprob) -> wire.GeminiLogprob:
    return {"token": logprob.token, "logProbability": logprob.logprob}


def _usage(usage: Usage) -> wire.GeminiUsage:
    thoughts = min(usage.reasoning, usage.output)
    written: wire.GeminiUsage = {
        "promptTokenCount": usage.prompt,
        "candidatesTokenCount": usage.output - thoughts,
        "totalTokenCount": usage.total,
    }
    if thoughts:
        written["thoughtsTokenCount"] = thoughts
    if usage.cached_input:
        written["cachedContentTokenCount"] = usage.cached_input
    if usage.cache_write:
        written["cacheWriteTokenCount"] = usage.cache_write
    written.update(fee_fields(usage, "reportedCost", "serverToolUse"))
    if usage.shares:
        if one_hour := usage.shares.get("cache_write_1h"):
            written["cacheWrite1hTokenCount"] = one_hour
        if given := modalities_of(usage, "{}_input", "cached_{}_input"):
            written["promptTokensDetails"] = _by_modality(usage.prompt, given)
        if cached := modalities_of(usage, "cached_{}_input"):
            written["cacheTokensDetails"] = _by_modality(usage.cached_input, cached)
        if made := modalities_of(usage, "{}_output"):
            written["candidatesTokensDetails"] = _by_modality(usage.output - thoughts, made)
    if usage.service_tier:
        written["serviceTier"] = usage.service_tier
    return written


def _by_modality(total: int, shares: dict[str, int]) -> list[wire.GeminiModalityTokens]:
    tokens = {"text": total - sum(shares.values()), **shares}
    return [{"modality": name.upper(), "tokenCount": count} for name, count in tokens.items() if count]
