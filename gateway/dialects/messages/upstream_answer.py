"""Reads what Anthropic's API sends into fragments."""

from dataclasses import replace

import orjson

from ...conversation import (
    CallFragment,
    Finish,
    FinishReason,
    Fragment,
    Json,
    ReasoningFragment,
    Seal,
    TextFragment,
    Usage,
)
from ..codec import ReportedError, UndeliverableContent
from ..content import set_fields
from ..usage import checked, count, shares_of, table

_FINISHES: dict[str, FinishReason] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class AnswerReader:
    """Reads one answer, whole or streamed."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        self._usage: Json = {}

    def read_whole(self, body: Json) -> list[Fragment]:
        if body.get("type") == "error":
            raise ReportedError(body)
        fragments = [
            fragment for index, block in enumerate(body["content"]) for fragment in self._block(index, block)
        ]
        return fragments + _finish(body) + self._read_usage(body.get("usage"))

    def read_event(self, data: Json) -> list[Fragment]:
        match data["type"]:
            case "content_block_delta":
                return self._delta(data["index"], data["delta"])
            case "content_block_start":
                return self._block(data["index"], data["content_block"])
            case "message_start":
                return self._read_usage(data["message"].get("usage"))
            case "message_delta":
                return _finish(data["delta"]) + self._read_usage(data.get("usage"))
            case "error":
                raise ReportedError(data)
        return []  # pings, ends, and the new events that the API may add

    def _block(self, index: int, block: Json) -> list[Fragment]:
        match block["type"]:
            case "text":
                return [TextFragment(0, block["text"])]
            case "tool_use":
                arguments = orjson.dumps(block["input"]).decode() if block.get("input") else ""
                return [CallFragment(0, index, block["id"], block["name"], arguments)]
            case "thinking":
                return [
                    ReasoningFragment(0, block["thinking"], self._seal("signature", block.get("signature")))
                ]
            case "redacted_thinking":
                return [ReasoningFragment(0, "", self._seal("redacted", block["data"]))]
        raise UndeliverableContent

    def _delta(self, index: int, delta: Json) -> list[Fragment]:
        match delta["type"]:
            case "text_delta":
                return [TextFragment(0, delta["text"])]
            case "input_json_delta":
                return [CallFragment(0, index, arguments=delta["partial_json"])]
            case "thinking_delta":
                return [ReasoningFragment(0, delta["thinking"])]
            case "signature_delta":
                return [ReasoningFragment(0, "", self._seal("signature", delta["signature"]))]
        return []

    def _seal(self, name: str, value: str | None) -> Seal | None:
        return Seal(self._issuer, {name: value}) if value else None

    def _read_usage(self, usage: Json | None) -> list[Fragment]:
        """Figures are cumulative: each one that an event gives replaces the one before."""
        if not (usage := table(usage)):
            return []
        self._usage |= set_fields(usage, *usage)
        return [_usage(self._usage)]


def _usage(usage: Json) -> Usage:
    lifetimes = table(usage.get("cache_creation"))
    one_hour = count(lifetimes.get("ephemeral_1h_input_tokens"))
    written = count(usage.get("cache_creation_input_tokens")) or (
        count(lifetimes.get("ephemeral_5m_input_tokens")) + one_hour
    )
    cached, output = count(usage.get("cache_read_input_tokens")), count(usage.get("output_tokens"))
    prompt = count(usage.get("input_tokens")) + cached + written
    thinking = count(table(usage.get("output_tokens_details")).get("thinking_tokens"))
    totals = checked(prompt, output, count(usage.get("total_tokens")), cached, written, thinking)
    return replace(totals, shares=shares_of(totals, None, None, None, one_hour)) if one_hour else totals


def _finish(ending: Json) -> list[Fragment]:
    reason = ending.get("stop_reason")
    if reason == "schema_enforcement_failed":
        return [Finish(0, "stop", is_malformed=True)]
    return [Finish(0, _FINISHES.get(reason, "stop"), ending.get("stop_sequence"))] if reason else []
