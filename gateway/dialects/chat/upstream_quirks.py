"""Steps in writing a chat body that only some engines need."""

import hashlib
from dataclasses import replace

import orjson

from ...conversation import Json, Message, OutputFormat, Request, Text, ToolCall
from ..codec import Quirks
from .turns import with_turn_after_results

_SHORT_ID = 9


def with_schema_in_prompt(request: Request, schema: Json) -> Request:
    """The engine then enforces only that the answer is JSON, which the caller is told."""
    request.notes.drop("response_format.json_schema")
    instruction = Text(f"Answer with JSON that matches this JSON Schema:\n{orjson.dumps(schema).decode()}")
    messages = list(request.messages)
    place = next((place for place, each in enumerate(messages) if each.role != "system"), len(messages))
    messages.insert(place, Message("system", [instruction]))
    return replace(request, messages=messages, output_format=OutputFormat())


def text_to_continue(request: Request) -> str:
    """The text of a last message that is the assistant's, unless it makes a call."""
    if not request.messages or (last := request.messages[-1]).role != "assistant":
        return ""
    if any(isinstance(part, ToolCall) for part in last.parts):
        return ""
    return "\n".join(part.text for part in last.parts if isinstance(part, Text) and part.text)


def fit_to_engine(body: Json, request: Request, quirks: Quirks) -> None:
    if quirks.seed_field != "seed" and "seed" in body:
        body[quirks.seed_field] = body.pop("seed")
    if not quirks.user_after_results:
        body["messages"] = with_turn_after_results(body["messages"])
    if quirks.short_call_ids:
        _shorten_call_ids(body["messages"])
    if quirks.continuation and text_to_continue(request):
        if quirks.continuation == "prefix":
            body["messages"][-1]["prefix"] = True
        elif request.source.get("continue_final_message") is not False and not request.source.get(
            "add_generation_prompt"
        ):
            body |= {"continue_final_message": True, "add_generation_prompt": False}


def _shorten_call_ids(messages: list[Json]) -> None:
    for message in messages:
        if "tool_call_id" in message:
            message["tool_call_id"] = _short_id(message["tool_call_id"])
        for call in message.get("tool_calls", ()):
            call["id"] = _short_id(call["id"])


def _short_id(call_id: str) -> str:
    if len(call_id) == _SHORT_ID and call_id.isascii() and call_id.isalnum():
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:_SHORT_ID]
