"""Answers a caller in the Responses dialect."""

from collections.abc import Sequence
from typing import cast

from ....generated.models import (
    Response,
    ResponsesFailure,
    ResponsesInputItem,
    ResponsesOutputItem,
    ResponsesRequest,
    ResponsesTextOptions,
    ResponsesTool,
    ResponsesToolChoice,
    ResponsesUsage,
)
from ... import clock
from ...conversation import Answer, Choice, Json, Usage
from ...errors import ContextOverflow, Refusal
from ..code_calls import CodeCall
from ..native import charged_usage
from ..passages import SearchCall
from ..service_tiers import openai_name
from ..usage import fee_fields, input_details, output_details
from ..web_search import WebSearchCall
from .caller_request import conversation_id, read_request
from .code_interpreter import kept_item
from .file_search import search_item
from .forwarded import ForwardedItems
from .hosted_calls import INCLUDE_PAGES, web_search_item
from .output import ID_PREFIX, ItemWriter, Status, in_this_dialect, own_id
from .stream import EventWriter

_GATEWAYS_FIELDS = ("id", "store", "background", "previous_response_id", "conversation", "prompt_cache_key")


class ResponsesCaller:
    """Reads one request, which follows the items of `history`, and writes the Response or its events."""

    events: EventWriter  # from `opening` on

    def __init__(self, body: ResponsesRequest, history: Sequence[ResponsesInputItem]) -> None:
        self._body = body
        self._forwarded = ForwardedItems()
        self._cut: list[Json] = []  # the item in which a native stream was cut
        self.request, declared_tools = read_request(body, history)
        self.tools = declared_tools
        self._items = ItemWriter(
            declared_tools,
            replayable="reasoning.encrypted_content" in (body.get("include") or ()),
            summary=(body.get("reasoning") or {}).get("summary"),
            include=body.get("include") or (),
        )

    def begin(self, inference_id: str, model: str, created: int, *, is_stored: bool) -> Response:
        """The Response before any output: the request's settings, or their defaults."""
        body, sampling = self._body, self.request.sampling
        reasoning = body.get("reasoning") or {}
        summary = reasoning.get("summary")
        response: Response = {
            "id": ID_PREFIX + inference_id,
            "object": "response",
            "created_at": created,
            "completed_at": None,
            "status": "in_progress",
            "model": model,
            "output": [],
            "usage": None,
            "error": None,
            "incomplete_details": None,
            "previous_response_id": body.get("previous_response_id") or None,
            "instructions": body.get("instructions"),
            "tools": [_tool(tool) for tool in body.get("tools") or () if not self._may_be_left_out(tool)],
            "tool_choice": _choice(body.get("tool_choice") or "auto"),
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "max_tool_calls": body.get("max_tool_calls"),
            "max_output_tokens": body.get("max_output_tokens"),
            "temperature": sampling.get("temperature", 1),
            "top_p": sampling.get("top_p", 1),
            "presence_penalty": sampling.get("presence_penalty", 0),
            "frequency_penalty": sampling.get("frequency_penalty", 0),
            "top_logprobs": self.request.logprobs or 0,
            "reasoning": {
                "effort": reasoning.get("effort"),
                "summary": None if summary == "none" else summary,
            },
            "text": _text(body.get("text") or {}),
            "truncation": body.get("truncation") or "disabled",
            "service_tier": "default",
            "store": is_stored,
            "background": bool(body.get("background")),
            "metadata": body.get("metadata") or {},
            "prompt_cache_key": body.get("prompt_cache_key"),
            "safety_identifier": body.get("safety_identifier"),
            "user": body.get("user"),
        }
        if conversation := conversation_id(body):
            response["conversation"] = {"id": conversation}
        return response

    def _may_be_left_out(self, tool: ResponsesTool) -> bool:
        """Web search is, by some routes, unless the gateway has taken it over."""
        kind = tool["type"]
        return kind.startswith("web_search") and any(each.type == kind for each in self.request.hosted_tools)

    def finish(self, begun: Response, answer: Answer) -> Response:
        if answer.is_verbatim and answer.ending:
            return self._own_response(begun, answer)
        choice, response = answer.choices[0], begun.copy()
        choice.parts = list(map(in_this_dialect, choice.parts))
        response["status"] = last_status = _status(choice)
        if answer.failure:
            response["status"], response["error"] = "failed", _error(answer.failure)
        elif last_status == "incomplete":
            cut = choice.finish == "length"
            response["incomplete_details"] = {"reason": "max_output_tokens" if cut else "content_filter"}
        else:
            response["completed_at"] = int(clock.now())
        output: list[ResponsesOutputItem] = []
        if answer.is_verbatim:
            self._cut = self._forwarded.unfinished()
            output = cast(list[ResponsesOutputItem], self._forwarded.done + self._cut)
        for part in () if answer.is_verbatim else filter(self._items.shows, choice.parts):
            status = last_status if part is choice.parts[-1] else "completed"
            output.append(self._items.item(part, begun["id"], len(output), status))
        response["model"], response["output"] = answer.model, output
        response["usage"] = write_usage(answer.usage)
        if answer.usage.service_tier:
            response["service_tier"] = openai_name(answer.usage.service_tier)
        return response

    def _own_response(self, begun: Response, answer: Answer) -> Response:
        last = answer.ending[-1]
        response = self._as_public(last.get("response", last), begun, answer.model)
        charged = write_usage(answer.usage)
        usage = response["usage"] = charged_usage(response.get("usage"), charged, answer)
        for name in ("input_tokens_details", "output_tokens_details"):  # the SDK demands all of their fields
            usage[name] = charged[name] | (usage.get(name) or {})
        if "response" in last:
            response["status"] = last["type"].removeprefix("response.")
            # Some streams leave the items out of their last event.
            response["output"] = response.get("output") or self._forwarded.done
        return cast(Response, response)

    def _as_public(self, response: Json, begun: Response, model: str) -> Json:
        """A native route's Response, with the gateway's ids, and its word on what is stored."""
        public = {**begun, **response, "model": model}
        public |= {name: value for name, value in begun.items() if name in _GATEWAYS_FIELDS}
        if begun["store"]:
            public["created_at"] = begun["created_at"]
            output = enumerate(response.get("output") or ())
            public["output"] = [item | {"id": own_id(item, begun["id"], index)} for index, item in output]
        return public

    def forward(self, data: Json, begun: Response) -> list[Json]:
        """An event of a native route. A stored response's items get ids by which they can be found."""
        if "response" in data:
            if self._has_opened:
                return []
            data["response"] = self._as_public(data["response"], begun, begun["model"])
        elif begun["store"] and "output_index" in data:
            if "item" in data:
                data["item"] = data["item"] | {"id": own_id(data["item"], begun["id"], data["output_index"])}
            if "item_id" in data:
                data["item_id"] = own_id({"id": data["item_id"]}, begun["id"], data["output_index"])
        self._forwarded.follow(data)
        return [self.events.forward(data)]

    def replay(self, response: Response, answer: Answer) -> list[ResponsesInputItem]:
        """The output with the reasoning and the passages that it does not show, which a next turn needs."""
        if answer.is_verbatim:
            return cast(list[ResponsesInputItem], response["output"])
        shown = iter(response["output"])
        items = [
            next(shown)
            if self._items.shows(part)
            else self._items.item(part, response["id"], index, "completed")
            for index, part in enumerate(answer.choices[0].parts)
        ]
        for index, part in enumerate(answer.choices[0].parts):
            if isinstance(part, SearchCall):
                items[index] = search_item(part, str(items[index].get("id")), ended=True, results=True)
            elif isinstance(part, CodeCall):
                items[index] = cast(ResponsesOutputItem, kept_item(part, str(items[index].get("id"))))
            elif isinstance(part, WebSearchCall):
                item = web_search_item(part, str(items[index].get("id")), ended=True, include=[INCLUDE_PAGES])
                items[index] = cast(ResponsesOutputItem, item)
        return cast(list[ResponsesInputItem], items)  # every output item is valid as input

    def opening(self, begun: Response, *, is_forwarded: bool = False) -> list[Json]:
        """If it `is_forwarded`, the route's own events announce the Response."""
        self.events = EventWriter(self._items, begun["id"])
        self._has_opened = not is_forwarded
        if is_forwarded:
            return []
        return [self.events.announce(name, begun) for name in ("response.created", "response.in_progress")]

    def closing(self, response: Response) -> list[Json]:
        last_item = self.events.finish_item(
            "incomplete" if response["status"] == "incomplete" else "completed"
        )
        for item in self._cut:
            done = {
                "type": "response.output_item.done",
                "output_index": len(self._forwarded.done),
                "item": item,
            }
            last_item.append(self.events.forward(done))
        return [*last_item, self.events.announce(f"response.{response['status']}", response)]

    def failure(self, begun: Response, refusal: Refusal) -> list[Json]:
        return [
            self.events.announce("response.failed", {**begun, "status": "failed", "error": _error(refusal)})
        ]


def _error(refusal: Refusal) -> ResponsesFailure:
    # Codex retries on any code but a few, and the SDK knows only a fixed list.
    code = "context_length_exceeded" if isinstance(refusal, ContextOverflow) else "server_error"
    return {"code": code, "message": refusal.message, "type": refusal.type}


def _status(choice: Choice) -> Status:
    is_filtered = choice.finish == "content_filter" and not choice.has_refusal  # a refusal is a whole answer
    return "incomplete" if is_filtered or choice.finish == "length" else "completed"


def _choice(asked: ResponsesToolChoice) -> ResponsesToolChoice:
    """The SDK's Response knows a demanded web search only by its older name."""
    return {"type": "web_search_preview"} if asked == {"type": "web_search"} else asked


def _tool(tool: ResponsesTool) -> ResponsesTool:
    if tool["type"] == "mcp":  # a Response is stored, and these are secret
        return cast(
            ResponsesTool,
            {name: value for name, value in tool.items() if name not in ("authorization", "headers")},
        )
    if tool["type"] != "function":
        return tool
    return {"description": None, "parameters": None, **tool, "strict": bool(tool.get("strict"))}


def _text(asked: ResponsesTextOptions) -> ResponsesTextOptions:
    form = asked.get("format") or {"type": "text"}
    if form["type"] == "json_schema":
        form = {"description": None, **form, "strict": bool(form.get("strict"))}
    verbosity = asked.get("verbosity")
    return {"format": form, "verbosity": verbosity} if verbosity else {"format": form}


def write_usage(usage: Usage) -> ResponsesUsage:
    written: ResponsesUsage = {
        "input_tokens": usage.prompt,
        "input_tokens_details": {
            "cached_tokens": usage.cached_input,
            "cache_write_tokens": usage.cache_write,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total,
    }
    written.update(fee_fields(usage))
    if usage.shares:
        written["input_tokens_details"].update(input_details(usage))
        written["output_tokens_details"].update(output_details(usage))
    return written
