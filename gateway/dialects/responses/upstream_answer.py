"""Reads what the Responses API sends into fragments."""

from dataclasses import replace

from ...conversation import (
    CallFragment,
    Finish,
    Fragment,
    Json,
    Link,
    Logprob,
    Phase,
    ReasoningFragment,
    Seal,
    TextFragment,
    WholeFragment,
)
from ...rates import TOOL_RATES
from ..chat.upstream_usage import read_usage
from ..codec import ReportedError, UndeliverableContent
from ..content import CUSTOM_CLOSING, CUSTOM_OPENING, PHASES, escaped, set_fields
from ..usage import count, table, with_calls
from .history import opaque, picture_of
from .tools import DEFAULT_NAMESPACE

_CALLS = ("function_call", "custom_tool_call")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class AnswerReader:
    """Reads one answer, whole or streamed."""

    def __init__(self, issuer: str, *, keeps_opaque: bool = False, counts_shell: bool = False) -> None:
        """`counts_shell`: the shell is the provider's, and not the client's."""
        self._issuer, self._keeps_opaque, self._counts_shell = issuer, keeps_opaque, counts_shell
        self._calls: dict[str, int] = dict.fromkeys(TOOL_RATES, 0)
        self._position = 0  # the length of the text of the items that are done
        # By output index. An item that came without deltas is read from its last event.
        self._streamed: set[int] = set()
        self._done: set[int] = set()
        self._opened: set[int] = set()  # of calls
        self._phase: Phase | None = None  # of the message that is being streamed

    def read_whole(self, body: Json) -> list[Fragment]:
        if body.get("error") or body.get("status") == "failed":
            raise ReportedError({"error": body.get("error") or {"message": "the response failed"}})
        fragments: list[Fragment] = []
        for index, item in enumerate(body.get("output") or ()):
            fragments += self._rest_of(item, index)
        if usage := read_usage(body.get("usage"), "input", "output"):
            searches = table(table(body.get("tool_usage")).get("web_search")).get("num_requests")
            calls = self._calls if searches is None else self._calls | {"web_search": count(searches)}
            fragments.append(with_calls(usage, calls))
        if body.get("status") in ("completed", None) and "output" in body:
            fragments.append(Finish(0, "stop"))
        elif body["status"] == "incomplete":
            filtered = (body.get("incomplete_details") or {}).get("reason") == "content_filter"
            fragments.append(Finish(0, "content_filter" if filtered else "length"))
        return fragments

    def read_event(self, data: Json) -> list[Fragment]:
        kind = data.get("type")
        fragment: Fragment
        if kind == "response.output_text.delta":
            fragment = TextFragment(0, data["delta"], _logprobs(data.get("logprobs")) or None, self._phase)
        elif kind == "response.refusal.delta":
            fragment = TextFragment(0, data["delta"], None, self._phase, is_refusal=True)
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            fragment = ReasoningFragment(0, data["delta"])
        elif kind == "response.function_call_arguments.delta":
            fragment = CallFragment(0, data["output_index"], arguments=data["delta"])
        elif kind == "response.custom_tool_call_input.delta":
            fragment = CallFragment(0, data["output_index"], arguments=escaped(data["delta"]))
        else:
            return self._read_other_event(kind, data)
        if data["delta"]:
            self._streamed.add(data["output_index"])
        return [fragment]

    def _read_other_event(self, kind: str | None, data: Json) -> list[Fragment]:
        if kind == "response.output_item.added" and (item := data["item"])["type"] in _CALLS:
            opening = CUSTOM_OPENING * (item["type"] == "custom_tool_call")
            self._opened.add(data["output_index"])
            return [CallFragment(0, data["output_index"], item["call_id"], _name(item), opening)]
        if kind == "response.output_item.added":
            self._phase = PHASES.get(data["item"].get("phase"))
        if kind == "response.reasoning_summary_part.added" and data["summary_index"]:
            return [ReasoningFragment(0, "\n\n")]
        if kind == "response.output_item.done":
            return self._rest_of(data["item"], data["output_index"])
        if kind in _ENDINGS:
            return self.read_whole(data["response"] | {"status": kind.removeprefix("response.")})
        if kind == "error" or data.get("error"):
            # The SDK's type has the fields at the top level; the service also nests them.
            raise ReportedError({"error": data.get("error") or set_fields(data, "code", "message", "param")})
        return []

    def _rest_of(self, item: Json, index: int) -> list[Fragment]:
        """What a whole item holds that no earlier event has given."""
        if index in self._done:
            return []
        self._done.add(index)
        streamed = index in self._streamed
        if item["type"] == "reasoning":
            passages = [] if streamed else item.get("content") or item.get("summary") or []
            return [ReasoningFragment(0, "\n\n".join(p["text"] for p in passages), self._seal(item))]
        if item["type"] == "function_call":
            return (
                [] if streamed else [CallFragment(0, index, item["call_id"], _name(item), item["arguments"])]
            )
        if item["type"] == "custom_tool_call":
            rest = ("" if streamed else escaped(item["input"])) + CUSTOM_CLOSING
            if index in self._opened:
                return [CallFragment(0, index, arguments=rest)]
            return [CallFragment(0, index, item["call_id"], _name(item), CUSTOM_OPENING + rest)]
        if item["type"] == "message":
            return self._message(item, streamed=streamed)
        if paid_call := self._paid_call(item):
            self._calls[paid_call] += 1
        if self._keeps_opaque:
            return [WholeFragment(0, replace(opaque(item), paid_call=paid_call))]
        if item["type"] == "image_generation_call" and (picture := picture_of(item)):
            return [WholeFragment(0, picture)]
        raise UndeliverableContent

    def _message(self, item: Json, *, streamed: bool) -> list[Fragment]:
        phase = PHASES.get(item.get("phase"))
        fragments: list[Fragment] = []
        for part in item["content"]:
            is_refusal = part["type"] == "refusal"
            text = part["refusal" if is_refusal else "text"]
            if not streamed:
                fragments.append(
                    TextFragment(0, text, _logprobs(part.get("logprobs")) or None, phase, is_refusal)
                )
            fragments += [
                WholeFragment(0, _link(each, self._position)) for each in part.get("annotations") or ()
            ]
            self._position += len(text)
        return fragments

    def _paid_call(self, item: Json) -> str | None:
        """Opening a page, or looking in one, is free."""
        kind = item["type"]
        if item.get("status") == "failed":
            return None
        if kind == "web_search_call" and table(item.get("action")).get("type", "search") == "search":
            return "web_search"
        if kind == "code_interpreter_call" or (kind == "shell_call" and self._counts_shell):
            return "code_execution"
        return "image_generation" if kind == "image_generation_call" else None

    def _seal(self, item: Json) -> Seal | None:
        if not item.get("encrypted_content"):
            return None
        return Seal(self._issuer, {"id": item["id"], "encrypted_content": item["encrypted_content"]})


def _logprobs(entries: list[Json] | None) -> list[Logprob]:
    return [
        Logprob(entry["token"], entry["logprob"], entry.get("bytes"), _logprobs(entry.get("top_logprobs")))
        for entry in entries or ()
        if "token" in entry and "logprob" in entry  # an alternative may lack either
    ]


def _name(call: Json) -> str:
    name, namespace = str(call["name"]), call.get("namespace")
    return name if namespace in (None, "", DEFAULT_NAMESPACE) else f"{namespace}__{name}"


def _link(annotation: Json, before: int) -> Link:
    start = annotation.get("start_index", annotation.get("index")) or 0
    url, title = str(annotation.get("url") or ""), str(annotation.get("title") or "")
    return Link(url, title, before + start, before + (annotation.get("end_index") or start), wire=annotation)
