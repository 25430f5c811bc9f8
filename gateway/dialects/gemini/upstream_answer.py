"""Reads what Google's API sends into fragments."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import orjson

from ...conversation import (
    CallFragment,
    Finish,
    FinishReason,
    Fragment,
    Json,
    Logprob,
    Media,
    Opaque,
    ReasoningFragment,
    Seal,
    TextFragment,
    Usage,
    WholeFragment,
)
from ...errors import BadRequest
from ..codec import ReportedError, UndeliverableContent
from ..usage import checked, count, shares_of, table, with_calls
from .contents import HOSTED_PARTS, kind_of

# The rest (a malformed call, a missing signature, OTHER) are failures that another try may not repeat.
_FINISHES: dict[str, FinishReason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "SAFETY": "content_filter",
    "RECITATION": "content_filter",
    "LANGUAGE": "content_filter",
    "BLOCKLIST": "content_filter",
    "PROHIBITED_CONTENT": "content_filter",
    "SPII": "content_filter",
    "ESCALATION": "content_filter",
    "MODEL_ARMOR": "content_filter",
    "NO_IMAGE": "stop",
    "IMAGE_SAFETY": "content_filter",
    "IMAGE_PROHIBITED_CONTENT": "content_filter",
    "IMAGE_RECITATION": "content_filter",
}
_MODALITIES = {"AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}
_UNMODELLED = frozenset({"fileData", *HOSTED_PARTS})


class AnswerReader:
    """Reads one answer. A whole one has the shape of a stream's event."""

    def __init__(self, issuer: str, *, is_native: bool = False, bills_each_query: bool = True) -> None:
        """Before Gemini 3, all of an answer's searches are billed as one."""
        self._issuer, self._is_native, self._bills_each_query = issuer, is_native, bills_each_query
        self._queries: set[str] = set()
        self._report: Usage | None = None
        self._calls: Counter[int] = Counter()
        self._in_text: set[int] = set()
        self._late_seals: dict[int, ReasoningFragment] = {}

    def read_event(self, data: Json) -> list[Fragment]:
        if "error" in data:
            raise ReportedError(data)
        if reason := (data.get("promptFeedback") or {}).get("blockReason"):
            if self._is_native:  # Google answers so, and charges for the prompt
                return [Finish(0, "content_filter"), _usage(table(data.get("usageMetadata")))]
            raise BadRequest(f"the model's provider blocked the prompt: {reason[:50]}", code="prompt_blocked")
        fragments = [
            each for candidate in data.get("candidates") or () for each in self._candidate(candidate)
        ]
        usage = table(data.get("usageMetadata"))
        counts_output = "candidatesTokenCount" in usage or "thoughtsTokenCount" in usage
        if not (counts_output or "promptTokenCount" in usage):
            # Vertex AI sends only labels until the last chunk.
            return (
                [*fragments, self._with_searches(self._report)]
                if self._report and self._queries
                else fragments
            )
        self._report = report = self._with_searches(_usage(usage))
        # Early chunks count only the prompt, and so say nothing of the output that comes with them.
        return [*fragments, report] if counts_output else [report, *fragments]

    def _with_searches(self, usage: Usage) -> Usage:
        searches = len(self._queries)
        return with_calls(usage, {"web_search": searches if self._bills_each_query else min(searches, 1)})

    def _candidate(self, candidate: Json) -> Iterator[Fragment]:
        choice = int(candidate.get("index") or 0)
        logprobs = _logprobs(candidate.get("logprobsResult") or {})
        for part in (candidate.get("content") or {}).get("parts") or ():
            for fragment in self._part(choice, part):
                if isinstance(fragment, TextFragment):
                    fragment.logprobs, logprobs = logprobs, None
                yield fragment
        if grounding := candidate.get("groundingMetadata"):
            self._queries.update(
                filter(
                    None, (*grounding.get("webSearchQueries", ()), *grounding.get("imageSearchQueries", ()))
                )
            )
        reason = candidate.get("finishReason")
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            yield from self._late_seal(choice)
            yield Finish(choice, _FINISHES.get(reason, "stop"), is_malformed=reason not in _FINISHES)

    def _part(self, choice: int, part: Json) -> Iterator[Fragment]:
        signature, text = part.get("thoughtSignature"), part.get("text") or ""
        if not isinstance(text, str):
            raise TypeError("expected a string")
        if not _UNMODELLED.isdisjoint(part):
            if not self._is_native:
                raise UndeliverableContent
            yield WholeFragment(choice, Opaque(part, min(_UNMODELLED & part.keys())))
        elif blob := part.get("inlineData"):
            if not part.get("thought"):  # that is a draft
                yield from self._late_seal(choice)
                if signature:
                    yield self._sealed(choice, "", signature, picture=True)
                yield WholeFragment(choice, Media(kind_of(blob["mimeType"]), blob["mimeType"], blob["data"]))
        elif call := part.get("functionCall"):
            place = self._calls[choice]
            self._calls[choice] += 1
            yield from self._late_seal(choice)
            if signature:
                yield self._sealed(choice, "", signature, call=place)
            arguments = orjson.dumps(call.get("args") or {}).decode()
            yield CallFragment(choice, place, call.get("id"), call["name"], arguments)
        elif part.get("thought"):
            yield (
                self._sealed(choice, text, signature, thought=True)
                if signature
                else ReasoningFragment(choice, text)
            )
        else:
            if signature and choice in self._in_text:
                # Kept for the end of the text, which it would otherwise cut in two.
                self._late_seals[choice] = self._sealed(choice, "", signature)
            elif signature:
                yield self._sealed(choice, "", signature)
            if text:
                self._in_text.add(choice)
                yield TextFragment(choice, text)

    def _late_seal(self, choice: int) -> Iterator[Fragment]:
        if choice in self._late_seals:
            yield self._late_seals.pop(choice)

    def _sealed(self, choice: int, text: str, signature: str, **place: int) -> ReasoningFragment:
        return ReasoningFragment(choice, text, Seal(self._issuer, {"signature": signature, **place}))


def _usage(usage: Json) -> Usage:
    prompt, cached, tool_use, candidates, thoughts, total = (
        count(usage.get(f"{name}TokenCount"))
        for name in ("prompt", "cachedContent", "toolUsePrompt", "candidates", "thoughts", "total")
    )
    totals = checked(prompt and prompt + tool_use, candidates + thoughts, total, cached, 0, thoughts)
    given, from_cache, made = (
        _modalities(usage, *names) for names in (("prompt", "toolUsePrompt"), ("cache",), ("candidates",))
    )
    if not (given or from_cache or made):
        return totals
    return replace(totals, shares=shares_of(totals, given, from_cache, made, 0))


def _modalities(usage: Json, *names: str) -> dict[str, int]:
    tokens: dict[str, int] = {}
    for name in names:
        details = usage.get(f"{name}TokensDetails")
        for detail in map(table, details) if isinstance(details, list) else ():
            if modality := _MODALITIES.get(str(detail.get("modality"))):
                tokens[modality] = tokens.get(modality, 0) + count(detail.get("tokenCount"))
    return tokens


def _logprobs(result: Json) -> list[Logprob] | None:
    chosen = list(map(_logprob, result.get("chosenCandidates") or ()))
    for logprob, top in zip(chosen, result.get("topCandidates") or (), strict=False):
        logprob.alternatives = list(map(_logprob, top.get("candidates") or ()))
    return chosen or None


def _logprob(candidate: Json) -> Logprob:
    # Google's JSON leaves out a field whose value is zero or empty.
    return Logprob(str(candidate.get("token", "")), float(candidate.get("logProbability", 0)))
