"""OpenAI's Responses, with what the Open Responses specification adds."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from ...answer import Answer
from ...check import Check, check
from ...document import Document, Json, fill
from ...exchange import value_at
from ...open_responses import Response
from ...order import disorders
from ...routes import usage_of
from ...samples import PROMPT
from ...shapes import mismatches, validator_of
from ...target import Target
from ...verdicts import Inconclusive, Skip, Violation
from ...websocket import UPGRADED, WebSocket
from .api import (
    IMAGE_URL,
    KELVIN,
    TOOL,
    UNIT,
    USER,
    Api,
    Said,
    accepted,
    events,
    items,
    joined,
    judged,
    offered,
    served,
    unexpected,
)
from .sdks import against
from .shared import checks_of, samples

COMPACT = "/v1/responses/compact"
_RESPONSE = (
    r"response.created (response.queued )?(response.in_progress )*"
    r"(response.\w+\.\S+ )*(response.completed |response.incomplete )"
)
_ITEM = r"response.output_item.added (response.(?!output_item)\S+ )*response.output_item.done "
_MESSAGE = (
    r"response.output_item.added (response.content_part.added "
    r"((response.output_text.(delta|annotation.added) )*response.output_text.done |(response.refusal.\w+ )+)"
    r"response.content_part.done )*response.output_item.done "
)
# Open Responses has these two, and lets a server add any whose type has its own prefix, as in `acme:trace`.
_BEYOND_THE_SDK = ("response.reasoning.delta", "response.reasoning.done", "keepalive")
_TEXT = {"type": "input_text", "text": PROMPT}
_CALL = {
    "type": "function_call",
    "call_id": "call12345",
    "name": TOOL["name"],
    "arguments": json.dumps(KELVIN),
}


def _events(answer: Answer) -> list[Any]:
    kinds = ((event, str(value_at(event, "type"))) for event in events(answer))
    return [event for event, kind in kinds if kind not in _BEYOND_THE_SDK and ":" not in kind]


def _responses(answer: Answer) -> list[tuple[Any, Any]]:
    """The answer, or each state of it that a stream shows, with its event."""
    if not answer.is_event_stream:
        return [(answer.json, None)]
    return [(found, event) for event in answer.bodies if (found := value_at(event, "response")) is not None]


def _final(answer: Answer) -> Any:
    return next((response for response, _ in reversed(_responses(answer))), None)


def _item_place(event: Any) -> Any:
    return value_at(event, "output_index")


def _item_id(event: Any) -> Any:
    return value_at(event, "item_id") or value_at(event, "item.id")


def _by_item(answer: Answer) -> list[list[Json]]:
    """Each item's events. If some do not say whose they are, that is left to the check of the types."""
    own = [event for event in _events(answer) if value_at(event, "item") or value_at(event, "item_id")]
    for key in (_item_place, _item_id):
        if None not in map(key, own):
            found = defaultdict(list)
            for event in own:
                found[str(key(event))].append(event)
            return list(found.values())
    return []


class Responses(Api):
    name, profile, turns = "responses", "openai", "input"
    ended, called, cut = "completed", "completed", "incomplete"
    always = {"store": False}
    forms = {
        "`instructions`": {"instructions": "Be brief."},
        "a system message": {"input": [{"type": "message", "role": "system", "content": "Be brief."}, USER]},
        "a developer message": {"input": [{"role": "developer", "content": "Be brief."}, USER]},
        "an earlier turn": {"input": [USER, {"role": "assistant", "content": "hello"}, USER]},
        "an earlier turn with a `phase`": {
            "input": [
                USER,
                {"type": "message", "role": "assistant", "phase": "final_answer", "content": "hi"},
                USER,
            ]
        },
        "content in parts": {"input": [{"type": "message", "role": "user", "content": [_TEXT]}]},
    }
    mistakes = {"an item of an unknown type": {"input": [{"type": "conformance"}, USER]}}
    image = {
        "input": [
            {
                "role": "user",
                "content": [_TEXT, {"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"}],
            }
        ]
    }
    tools = {"tools": [{"type": "function", **TOOL, "parameters": UNIT, "strict": True}]}
    forced = {"tool_choice": "required"}
    tool_result = {
        "input": [
            USER,
            _CALL,
            {"type": "function_call_output", "call_id": _CALL["call_id"], "output": "done"},
        ]
    }
    structured = {"text": {"format": {"type": "json_schema", "name": "unit", "strict": True, "schema": UNIT}}}

    def read(self, answer: Answer) -> Said:
        output = items(final := _final(answer), "output")
        parts = [part for item in output if item.get("type") == "message" for part in items(item, "content")]
        calls = [
            (item.get("call_id"), item.get("name"), item.get("arguments"))
            for item in output
            if item.get("type") == "function_call"
        ]
        return Said(joined(parts, "text"), calls, value_at(final, "status"))

    def mistyped(self, answer: Answer) -> Iterator[Violation]:
        for response, event in _responses(answer):
            yield from against("openai.types.responses.Response", response, answer, event)
        for event in _events(answer) if answer.is_event_stream else ():
            found = against("openai.types.responses.ResponseStreamEvent", event, answer, event)
            # A fault in an event's Response is the same finding as in a whole one.
            yield from (each for each in found if not each.cause.startswith("`response."))

    def disorders(self, answer: Answer) -> Iterator[Violation]:
        yield from disorders(_RESPONSE, [str(value_at(event, "type")) for event in _events(answer)], answer)
        said, output = self.read(answer), items(_final(answer), "output")
        for own in _by_item(answer):
            order = _MESSAGE if any(value_at(each, "item.type") == "message" for each in own) else _ITEM
            names = [str(event.get("type")) for event in own]
            # An item that is cut need not be closed.
            is_open = said.ending == self.cut and names[-1] != "response.output_item.done"
            yield from () if is_open else disorders(order, names, answer)
            ids = {str(found) for found in map(_item_id, own) if found}
            if len(ids) > 1:
                yield Violation("the events of one item name it by different ids", answer)
            elif ids and output and not is_open and not ids & {str(item.get("id")) for item in output}:
                yield Violation("the final Response has no item with a streamed item's id", answer)
        deltas = [
            event for event in events(answer) if value_at(event, "type") == "response.output_text.delta"
        ]
        if said.ending in (self.ended, self.cut) and joined(deltas, "delta") != said.text:
            yield Violation("the deltas do not add up to the final text", answer)
        if len({str(value_at(response, "id")) for response, _ in _responses(answer)}) > 1:
            yield Violation("the Response changes its id within a stream", answer)
        numbers = [n for event in events(answer) if type(n := value_at(event, "sequence_number")) is int]
        if any(first >= second for first, second in pairwise(numbers)):
            yield Violation("`sequence_number` does not rise from each event to the next", answer)
        if any(name and isinstance(data, dict) and name != data.get("type") for name, data in answer.events):
            yield Violation("an `event:` line differs from its event's type", answer)

    def with_sdk(self, sdk: Any, body: Json) -> None:
        _ = sdk.responses.create(**body).output_text
        with sdk.responses.stream(**body) as stream:
            list(stream)


RESPONSES = Responses()


def from_document(_: Document) -> list[Check]:
    return checks_of(RESPONSES)


def _expect_remembered(later: Answer, first: Answer) -> None:
    """Both ask the same, so only what went before can make the later prompt the longer."""
    before, after = usage_of(first), usage_of(later)
    if not (before and after):
        raise Skip("the answers report no usage")
    later.expect(
        after.prompt > before.prompt, "`previous_response_id` is accepted, and the turn is not recalled"
    )


@check("openai.responses.open-responses", "Every Response has what Open Responses requires.", "openai")
def open_responses(target: Target) -> None:
    for stream in (False, True):
        for answer in samples(RESPONSES, target, stream=stream):
            for response, event in _responses(answer):
                target.violations += mismatches(validator_of(Response), response, answer, event)


@check(
    "openai.responses.previous",
    "`previous_response_id` recalls a stored turn, or is refused with a 4xx.",
    "openai",
)
def previous(target: Target) -> None:
    first = offered(RESPONSES.ask(target, store=True), "`store`")
    made = first.field("id", str)
    try:
        later = offered(RESPONSES.ask(target, previous_response_id=made), "`previous_response_id`")
        _expect_remembered(later, first)
    finally:
        target.call("DELETE", fill("/v1/responses/{id}", id=made))


def _compact(target: Target, *, with_model: bool) -> Answer:
    turns = [USER, {"role": "assistant", "content": "hello"}]
    body = {"model": target.model.id} if with_model else {}
    return served(target.call("POST", COMPACT, body | {"input": turns}))


@check(
    "openai.responses.compact",
    "Compaction needs a model, has the SDK's type, and gives items that a request accepts.",
    "openai",
    needs=("uncapped",),  # the operation has no output limit
)
def compact(target: Target) -> None:
    answer = offered(_compact(target, with_model=True), "compaction")
    output = items(answer.json, "output")
    # The SDK's type has no place for the user's messages, which OpenAI itself keeps.
    made = [item for item in output if item.get("role") != "user"]
    target.violations += against(
        "openai.types.responses.CompactedResponse", answer.json | {"output": made}, answer
    )
    with target.apart():
        if judged(unnamed := _compact(target, with_model=False), "compaction with no model").ok:
            raise unexpected(unnamed, "compaction with no model")
    answer.expect("compaction" in [item.get("type") for item in output], "the output has no compaction item")
    accepted(RESPONSES.ask(target, input=[*output, USER]), "a compacted conversation")


@contextmanager
def _socket(target: Target) -> Iterator[WebSocket]:
    with WebSocket(target, target.options.key).opened() as socket:
        if socket.handshake.status != UPGRADED:
            raise Skip(f"the WebSocket is not served ({socket.handshake.status})")
        yield socket


def _answered(turn: Answer) -> Answer:
    last = turn.bodies[-1]
    if fault := value_at(last, "error") or value_at(last, "response.error"):
        if value_at(last, "status") in (429, 503):
            raise Inconclusive(f"the turn failed: {value_at(fault, 'message')}")
        cause = "a turn on the WebSocket fails"
        raise Violation(f"{cause}: {value_at(fault, 'message')}", turn, cause=cause)
    return turn


def _expect_forgotten(turn: Answer, what: str) -> None:
    code = value_at(turn.bodies[-1], "error.code") or value_at(turn.bodies[-1], "response.error.code")
    turn.expect(code == "previous_response_not_found", f"{what} does not get `previous_response_not_found`")


@check(
    "openai.responses.websocket",
    "The WebSocket gives a stream's events, and continues an unstored turn until one fails or it closes.",
    "openai",
)
def websocket(target: Target) -> None:
    body = RESPONSES.body(target)
    with _socket(target) as socket:
        first = _answered(socket.turn(body))
        target.violations += [*RESPONSES.mistyped(first), *RESPONSES.disorders(first)]
        later = _answered(socket.turn(body | {"previous_response_id": value_at(_final(first), "id")}))
        with target.apart():
            sizes = [value_at(_final(turn), "usage.input_tokens") or 0 for turn in (first, later)]
            later.expect(sizes[1] > sizes[0], "the WebSocket does not recall the turn before")
    with _socket(target) as socket, target.apart():
        again = body | {"previous_response_id": value_at(_final(later), "id")}
        _expect_forgotten(socket.turn(again), "an unstored turn of a closed WebSocket")
    with _socket(target) as socket:
        following = body | {"previous_response_id": value_at(_final(_answered(socket.turn(body))), "id")}
        orphan = {"type": "function_call_output", "call_id": "call_absent", "output": "done"}
        failed = socket.turn(following | {"input": [orphan]})
        has_failed = value_at(failed.bodies[-1], "type") in ("error", "response.failed")
        failed.expect(has_failed, "the result of a call that was never made is accepted")
        _expect_forgotten(socket.turn(following), "a turn whose continuation failed")
