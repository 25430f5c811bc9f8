"""Reads what Converse sends into fragments."""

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
)
from ..codec import ReportedError, UndeliverableContent
from ..usage import checked, count, shares_of, table

_FINISHES: dict[str, FinishReason] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
# The status that each exception has outside a stream. Any other is the server's fault.
_STATUSES = {"validationException": 400, "throttlingException": 429, "serviceUnavailableException": 503}


class AnswerReader:
    """Reads one answer, whole or streamed. A stream's event is an object whose one key is its type."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer

    def read_whole(self, body: Json) -> list[Fragment]:
        blocks = body["output"]["message"]["content"]
        fragments = [each for index, block in enumerate(blocks) for each in self._content(index, block)]
        return [*fragments, _finish(body), *_usage(body)]

    def read_event(self, data: Json) -> list[Fragment]:
        [(kind, event)] = data.items()
        match kind:
            case "contentBlockDelta":
                return self._content(event["contentBlockIndex"], event["delta"])
            case "contentBlockStart" if event["start"]:
                return self._content(event["contentBlockIndex"], event["start"])
            case "messageStop":
                return [_finish(event)]
            case "metadata":
                return _usage(event)
            case _ if kind.endswith("Exception"):
                message = event.get("message") or event.get("Message")
                raise ReportedError({"code": _STATUSES.get(kind, 500), "type": kind, "message": message})
        return []

    def _content(self, index: int, content: Json) -> list[Fragment]:
        """A whole block, a block's start, or a delta."""
        match content:
            case {"text": str(text)}:
                return [TextFragment(0, text)]
            case {"toolUse": {"toolUseId": call_id, "name": name} as call}:
                arguments = orjson.dumps(call["input"]).decode() if call.get("input") else ""
                return [CallFragment(0, index, call_id, name, arguments)]
            case {"toolUse": {"input": str(arguments)}}:
                return [CallFragment(0, index, arguments=arguments)]
            case {"reasoningContent": {"redactedContent": str(redacted)}}:
                return [ReasoningFragment(0, "", Seal(self._issuer, {"redacted": redacted}))]
            case {"reasoningContent": reasoning}:
                reasoning = reasoning.get("reasoningText", reasoning)
                signature = reasoning.get("signature")
                seal = Seal(self._issuer, {"signature": signature}) if signature else None
                return [ReasoningFragment(0, reasoning.get("text", ""), seal)]
        raise UndeliverableContent


def _finish(ending: Json) -> Finish:
    reason = ending["stopReason"]
    if reason.startswith("malformed_"):
        return Finish(0, "stop", is_malformed=True)
    own = ending.get("additionalModelResponseFields") or {}
    return Finish(0, _FINISHES.get(reason, "stop"), own.get("stop_sequence"))


def _usage(ending: Json) -> list[Fragment]:
    """`inputTokens` leaves out what was read from the cache or written to it."""
    usage = table(ending.get("usage"))
    if not usage:
        return []
    cached, written = count(usage.get("cacheReadInputTokens")), count(usage.get("cacheWriteInputTokens"))
    prompt, output = count(usage.get("inputTokens")) + cached + written, count(usage.get("outputTokens"))
    totals = checked(prompt, output, count(usage.get("totalTokens")), cached, written, 0)
    lifetimes = map(table, usage.get("cacheDetails") or ())
    one_hour = sum(count(each.get("inputTokens")) for each in lifetimes if each.get("ttl") == "1h")
    return [replace(totals, shares=shares_of(totals, None, None, None, one_hour)) if one_hour else totals]
