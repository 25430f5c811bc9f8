"""A Responses request on its way to OpenAI or Azure, and the answer on its way back.

The provider stores nothing: the gateway does, and sends the whole conversation each time.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from ...conversation import Fragment, Json, Request, Tool, Verbatim
from ...errors import Unsupported
from ...limits.json_text import json_as_text
from ..codec import Target
from ..content import file_from_base64, media_url
from ..hosted_tools import USUAL_CALLS, whole_number
from ..native import NativeCodec, as_written
from ..provider_ids import is_signed
from .history import holds_parts
from .stream import ENDINGS
from .tools import is_hosted
from .upstream import ResponsesUpstream
from .upstream_answer import AnswerReader
from .upstream_request import write_choice, write_content, write_items, write_request, write_tool

_GATEWAYS_FIELDS = (
    "previous_response_id",
    "conversation",
    "background",
    "prompt_cache_key",
    "prompt_cache_options",
)
_GATEWAYS_ID = re.compile(r"[a-z]+_(inf|seg|conv)_[0-9a-f]")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_ENCRYPTED = "reasoning.encrypted_content"
_NO_ID = "only an id that an answer gave to your team can name an object at the provider"
# The fields of a hosted tool that would reach into the operator's account, or change what a call costs.
_REFUSED_OPTIONS = {
    "tunnel_id": _NO_ID,
    "skills": _NO_ID,
    "model": "the operator chooses models",
    "svg": "it has no price",
    "frame_count": "it has no price",
}


class NativeResponses(NativeCodec, ResponsesUpstream):
    """Writes one request, or reads one answer."""

    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target, request)
        self._reader = AnswerReader(target.issuer, keeps_opaque=True, counts_shell=self.offers("shell"))

    def write(self, request: Request) -> Json:
        settings = write_request(replace(request, messages=[], tools=[]), self.target)
        body = {name: value for name, value in request.source.items() if name not in _GATEWAYS_FIELDS}
        body |= {"model": self.target.model, "store": False}
        self.leave_out(body, "storage_routing", *(name for name in _SAMPLING if name not in request.sampling))
        if request.max_tokens is not None:
            body["max_output_tokens"] = request.max_tokens
        if request.stream or "stream" in body:
            body["stream"] = request.stream
        if not request.stream:
            self.leave_out(body, "stream_options")
        if not (request.messages and request.messages[0].wire == []) and body.get("instructions"):
            del body["instructions"]  # they are among the items
        items = list(self._items(as_written(request.messages, partial(write_items, target=self.target))))
        if not (isinstance(body.get("input"), str) and items == [{"role": "user", "content": body["input"]}]):
            body["input"] = items
        self._write_tools(body)
        self._fit_reasoning(body, settings)
        # A next turn needs the encrypted reasoning, and `top_logprobs` does nothing alone.
        include = body.get("include") or []
        if missing := [name for name in settings.get("include", ()) if name not in include]:
            body["include"] = include + missing
        return body

    def _items(self, items: Iterable[Json]) -> Iterator[Json]:
        # The provider refuses an item by its id if the reasoning that came with it is missing.
        has_lost_reasoning = False
        for item, following in pairwise([*items, {}]):
            kind = item.get("type") or "message"
            if kind == "reasoning":
                own = self.unseal(item.get("encrypted_content"), "encrypted_content")
                if following.get("role") in ("user", "system", "developer"):
                    own = None  # the answer ran out of tokens in it, and the provider refuses it alone
                has_lost_reasoning = own is None
                if own:
                    ids = {"id": own["id"]} if isinstance(own.get("id"), str) else {}
                    yield (
                        item
                        | ids
                        | {
                            "summary": item.get("summary") or [],
                            "encrypted_content": own["encrypted_content"],
                        }
                    )
                continue
            if kind in ("message", "function_call", "custom_tool_call") or kind.endswith("_output"):
                has_lost_reasoning &= item.get("role") != "user"
                if "id" in item and (has_lost_reasoning or _GATEWAYS_ID.match(str(item["id"]))):
                    item = {name: value for name, value in item.items() if name != "id"}
            yield self._item(kind, item)

    def _item(self, kind: str, item: Json) -> Json:
        match kind:
            case "function_call" | "custom_tool_call":
                return item
            case "message":
                if "phase" in item and (abilities := self.target.abilities) and not abilities.phases:
                    self.leave_out(item := dict(item), "phase")
                return self._with_parts(
                    item, "content", "output_text" if item["role"] == "assistant" else "input_text"
                )
            case "function_call_output" | "custom_tool_call_output":
                if isinstance(output := item["output"], str) or holds_parts(output) or output == []:
                    return self._with_parts(item, "output", "input_text")
                return item | {"output": json_as_text(output)}
            case "additional_tools" | "tool_search_output":
                return item | {"tools": self._tools(item["tools"])}
            case "configuration_update" if item.keys() - {"type", "id", "reasoning"}:
                message = "a configuration_update is not supported for anything but `reasoning`"
                raise Unsupported(message, param="input")
            case "video_read_call_output" | "agent_message":
                raise Unsupported(f"{kind} items are not supported: their media have no bound", param="input")
        checked: Json = self.ids.check_all(item, "input")
        return checked

    def _with_parts(self, item: Json, field: str, text_type: str) -> Json:
        if isinstance(parts := item[field], str):
            return item
        return item | {field: [self._part(part, text_type) for part in parts]}

    def _part(self, part: Json, text_type: str) -> Json:
        if "text" in part and part["type"] != text_type:
            part = part | {"type": text_type}
        if "prompt_cache_breakpoint" in part:
            is_taken = self.target.quirks.cache_breakpoints or self.target.abilities is None
            if not is_taken or text_type == "output_text":  # the route names it as dropped
                part = {name: value for name, value in part.items() if name != "prompt_cache_breakpoint"}
        if isinstance(annotations := part.get("annotations"), list) and annotations:
            # The gateway's own citations name its own files.
            kept = [each for each in annotations if not _cites_stored_file(each)]
            part = part | {"annotations": self.ids.check_all(kept, "input.content.annotations")}
        if part["type"] == "input_file" and isinstance(data := part.get("file_data"), str):
            if not data.startswith("data:"):  # the contract takes bare base64, and a file with no name
                part = part | {"file_data": media_url(file_from_base64(data, part.get("filename")))}
            part = part if part.get("filename") else part | {"filename": "document.pdf"}
        if not (file_id := part.get("file_id")):
            return part
        if not isinstance(file_id, str) or is_signed(file_id):
            return part | {"file_id": self.ids.checked(file_id, "input.content.file_id")}
        rest = {name: part[name] for name in ("prompt_cache_breakpoint",) if name in part}
        return write_content(self.stored_file(file_id)) | rest

    def _write_tools(self, body: Json) -> None:
        request, given = self.request, body.get("tools") or []
        added: list[Tool] | None = self.added_tools()
        choice = body.get("tool_choice")
        is_narrowed = isinstance(choice, dict) and choice["type"] == "allowed_tools"
        if added is None or (is_narrowed and not self.keeps_choice):
            given, added = list(filter(is_hosted, given)), request.tools
        if given or added:
            body["tools"] = self._tools(given) + list(map(write_tool, added))
        if not self.keeps_choice:
            body.pop("tool_choice", None)
            body |= {"tool_choice": write_choice(request.tool_choice)} if request.tool_choice else {}
        elif choice and is_narrowed:
            omitted = request.notes.omitted_tools
            body["tool_choice"] = choice | {
                "tools": [ref for ref in choice["tools"] if ref["type"] not in omitted]
            }
        if (
            any(tool.kind != "compaction" for tool in request.hosted_tools)
            and whole_number(body, "max_tool_calls") is None
        ):
            body["max_tool_calls"] = USUAL_CALLS

    def _tools(self, tools: list[Json]) -> list[Json]:
        return [
            self._hosted(tool) if is_hosted(tool) else tool
            for tool in tools
            if tool["type"] != "file_search" and (not is_hosted(tool) or self.offers(tool["type"]))
        ]

    def _hosted(self, tool: Json) -> Json:
        place = "environment" if tool["type"] == "shell" else "container"
        container = tool.get(place)
        options = tool | container if isinstance(container, dict) else tool
        refused = {name: reason for name, reason in _REFUSED_OPTIONS.items() if options.get(name)}
        if options.get("memory_limit") not in (None, "1g"):
            refused["memory_limit"] = "only the least, 1g, has a price"
        if options.get("output_format") in ("gif", "svg"):
            refused["output_format"] = "only png, jpeg and webp have a price"
        for name, reason in refused.items():
            raise Unsupported(
                f"tools: {name} of {tool['type']} is not supported: {reason}", param=f"tools.{name}"
            )
        checked: Json = self.ids.check_all(tool, "tools")
        if container is not None and not isinstance(container, dict):
            checked[place] = self.ids.checked(container, f"tools.{place}")
        return checked

    def _fit_reasoning(self, body: Json, settings: Json) -> None:
        """A caller knows the model by the operator's name for it, and may ask for what it refuses."""
        request, abilities = self.request, self.target.abilities
        reasoning, include = dict(body.get("reasoning") or {}), list(body.get("include") or ())
        asked = reasoning.get("effort")
        if (abilities and not abilities.efforts) or (asked and request.thinking is None):
            self.leave_out(body, "reasoning")
            if _ENCRYPTED in include:
                body["include"] = [name for name in include if name != _ENCRYPTED]
            if abilities and (text := body.get("text") or {}).get("verbosity") not in (None, "medium"):
                request.notes.drop("text.verbosity")
                body["text"] = {name: value for name, value in text.items() if name != "verbosity"}
            return
        if abilities and (effort := settings.get("reasoning", {}).get("effort")) != asked:
            request.notes.drop(*["reasoning.effort"] * bool(asked))
            reasoning["effort"] = effort
        if reasoning.get("summary") and not request.shows_reasoning:
            request.notes.drop(*["reasoning.summary"] * (reasoning.pop("summary") != "none"))
        if reasoning != (body.get("reasoning") or {}):
            body.pop("reasoning", None)
            body |= {"reasoning": reasoning} if reasoning else {}

    def read_whole(self, body: Json) -> list[Fragment]:
        self._sign_response(body)
        fragments = self._reader.read_whole(body)
        self._seal_items(body.get("output") or ())
        return [*fragments, Verbatim(body, is_ending=True, is_whole=True)]

    def read_event(self, data: Json) -> list[Fragment]:
        kind = data.get("type") or ""
        if kind.endswith(".delta"):
            fragments = self._reader.read_event(data)
            fragments.append(Verbatim(data))
            return fragments
        if kind == "keepalive":  # the gateway sends its own
            return []
        response, item = data.get("response"), data.get("item")
        if response:
            self._sign_response(response)
        else:
            self.ids.sign_all(data)
        fragments = self._reader.read_event(data)
        self._seal_items([item] if item else (response or {}).get("output") or ())
        is_work = item is not None and item["type"] not in ("message", "reasoning")
        return [*fragments, Verbatim(data, is_ending=kind in ENDINGS, is_output=is_work)]

    def _sign_response(self, response: Json) -> None:
        self.ids.sign_all(response.get("output"))
        for tool in filter(is_hosted, response.get("tools") or ()):
            self.ids.sign_all(tool)
            if isinstance(tool.get("container"), str):
                tool["container"] = self.ids.signed(tool["container"])

    def _seal_items(self, items: Iterable[Json]) -> None:
        for item in items:
            if item["type"] == "reasoning" and (encrypted := item.get("encrypted_content")):
                item["encrypted_content"] = self.seal({"id": item["id"], "encrypted_content": encrypted})


def _cites_stored_file(annotation: Any) -> bool:
    return (
        isinstance(annotation, dict) and "file_id" in annotation and not is_signed(str(annotation["file_id"]))
    )
