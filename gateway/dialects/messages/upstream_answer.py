"""Reads what Anthropic's API sends into fragments."""

from dataclasses import replace

import orjson

from ...conversation import (
    CallFragment,
    Finish,
    FinishReason,
    Fragment,
    Json,
    Link,
    ReasoningFragment,
    Seal,
    TextFragment,
    Usage,
    WholeFragment,
)
from ..codec import ReportedError, UndeliverableContent
from ..content import arguments_object, set_fields
from ..usage import checked, count, read_calls, shares_of, table, with_calls
from .blocks import opaque
from .client_tools import COMPUTER_TOOLSET, member_name

_FINISHES: dict[str, FinishReason] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class AnswerReader:
    """Reads one answer, whole or streamed."""

    def __init__(self, issuer: str, *, keeps_opaque: bool = False, counts_code: bool = False) -> None:
        """`counts_code`: the request offers code execution. What web search runs for itself is free."""
        self._issuer, self._keeps_opaque, self._counts_code = issuer, keeps_opaque, counts_code
        self._usage: Json = {}
        self._executions = 0
        self._position = self._start = 0  # in all the text: its end, and the start of the open block
        self._citations: list[Json] = []  # of that block
        self._opaque: Json | None = None  # the open block, if it is one
        self._input: list[str] = []  # of that one

    def read_whole(self, body: Json) -> list[Fragment]:
        if body.get("type") == "error":
            raise ReportedError(body)
        fragments: list[Fragment] = []
        for index, block in enumerate(body["content"]):
            fragments += self._block(index, block) + self._end_block()
        return fragments + _finish(body) + self._read_usage(body.get("usage"))

    def read_event(self, data: Json) -> list[Fragment]:
        match data["type"]:
            case "content_block_delta":
                return self.read_delta(data["index"], data["delta"])
            case "content_block_start":
                return self._block(data["index"], data["content_block"])
            case "content_block_stop":
                return self._end_block()
            case "message_start" if data["message"].get("stop_reason"):
                return self.read_whole(data["message"])  # a call from the provider's code comes so
            case "message_start":
                return self._read_usage(data["message"].get("usage"))
            case "message_delta":
                return _finish(data["delta"]) + self._read_usage(data.get("usage"))
            case "error":
                raise ReportedError(data)
        return []  # pings, the end, and the new events that the API may add

    def _block(self, index: int, block: Json) -> list[Fragment]:
        match block["type"]:
            case "text":
                self._start, self._citations = self._position, list(block.get("citations") or ())
                self._position += len(block["text"])
                return [TextFragment(0, block["text"])]
            case "tool_use" if not self._keeps_opaque or _is_plain_call(block):
                arguments = orjson.dumps(block["input"]).decode() if block.get("input") else ""
                name = (
                    member_name(toolset, block["name"])
                    if (toolset := block.get("toolset_name"))
                    else block["name"]
                )
                return [CallFragment(0, index, block["id"], name, arguments)]
            case "thinking":
                return [
                    ReasoningFragment(0, block["thinking"], self._seal("signature", block.get("signature")))
                ]
            case "redacted_thinking":
                return [ReasoningFragment(0, "", self._seal("redacted", block["data"]))]
        if not self._keeps_opaque:
            raise UndeliverableContent
        self._opaque, self._input = dict(block), []
        self._executions += _runs_code(block)
        return []

    def _end_block(self) -> list[Fragment]:
        block, citations = self._opaque, self._citations
        self._opaque, self._citations = None, []
        if block is None:
            return [WholeFragment(0, _link(each, self._start, self._position)) for each in citations]
        if arguments := "".join(self._input):
            block["input"] = arguments_object(arguments)
        part = opaque(block)
        if block["type"] == "web_search_tool_result" and isinstance(block.get("content"), list):
            part.paid_call = "web_search"
        elif self._counts_code and _runs_code(block):
            part.paid_call = "code_execution"
        return [WholeFragment(0, part)]

    def read_delta(self, index: int, delta: Json) -> list[Fragment]:
        match delta["type"]:
            case "text_delta":
                self._position += len(delta["text"])
                return [TextFragment(0, delta["text"])]
            case "input_json_delta" if self._opaque:
                self._input.append(delta["partial_json"])
            case "citations_delta":
                self._citations.append(delta["citation"])
            case "compaction_delta" if self._opaque:
                self._opaque |= {name: value for name, value in delta.items() if name != "type"}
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
        total = _usage(self._usage)
        for step in self._usage.get("iterations") or ():
            if step.get("type") != "message":  # such as a compaction, which the totals leave out
                total += _usage(step)
        calls = {"code_execution": self._executions} | read_calls(self._usage.get("server_tool_use"))
        calls["code_execution"] *= self._counts_code
        return [with_calls(total, calls)]


def _runs_code(block: Json) -> bool:
    return block["type"] == "server_tool_use" and str(block["name"]).endswith("code_execution")


def _is_plain_call(block: Json) -> bool:
    is_direct = (block.get("caller") or {}).get("type", "direct") == "direct"
    return is_direct and block.get("toolset_name") in (None, COMPUTER_TOOLSET)


def _link(citation: Json, start: int, end: int) -> Link:
    url, title, quote = (str(citation.get(name) or "") for name in ("url", "title", "cited_text"))
    return Link(url, title, start, end, quote, citation)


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
