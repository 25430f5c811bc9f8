"""Anthropic's Messages."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...answer import Answer
from ...check import Check, check
from ...document import Document, Json
from ...exchange import value_at
from ...generation import PIXEL
from ...order import disorders
from ...samples import PROMPT
from ...target import COUNT_TOKENS, Target
from ...verdicts import Violation
from .api import KELVIN, TOOL, UNIT, USER, Api, Said, accepted, items, joined, served
from .sdks import against
from .shared import checks_of

_MESSAGE = r"message_start (content_block_\w+ )*(message_delta )+message_stop "
_BLOCK = r"content_block_start (content_block_delta )*content_block_stop "
_TEXT = {"type": "text", "text": PROMPT}
_CACHED = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
_CALL = {"type": "tool_use", "id": "call12345", "name": TOOL["name"], "input": KELVIN}


def _events(answer: Answer) -> list[Any]:
    """The SDK passes over pings, and over events with no name, such as a `[DONE]`."""
    return [data for name, data in answer.events if name != "ping" and (name or isinstance(data, dict))]


def _blocks(answer: Answer) -> list[list[Json]]:
    """Each block's events."""
    found = defaultdict(list)
    for event in _events(answer):
        if str(value_at(event, "type")).startswith("content_block_"):
            found[str(event.get("index"))].append(event)
    return list(found.values())


class Messages(Api):
    name, profile, stop = "messages", "anthropic", "stop_sequences"
    ended, called, cut = "end_turn", "tool_use", "max_tokens"
    forms = {
        "a system prompt": {"system": "Be brief."},
        "a system prompt in blocks, with `cache_control`": {"system": [_CACHED]},
        "an earlier turn": {"messages": [USER, {"role": "assistant", "content": "hello"}, USER]},
        "two user turns in a row": {"messages": [USER, USER]},
        "content in blocks": {"messages": [{"role": "user", "content": [_TEXT]}]},
        "`metadata`": {"metadata": {"user_id": "conformance"}},
    }
    mistakes = {"an image with no source": {"messages": [{"role": "user", "content": [{"type": "image"}]}]}}
    image = {"messages": [{"role": "user", "content": [_IMAGE, _TEXT]}]}
    tools = {"tools": [TOOL | {"input_schema": UNIT}]}
    forced = {"tool_choice": {"type": "any"}}
    tool_result = {
        "messages": [
            USER,
            {"role": "assistant", "content": [_CALL]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": _CALL["id"], "content": "done"}],
            },
        ]
    }
    structured = {"output_config": {"format": {"type": "json_schema", "schema": UNIT}}}

    def read(self, answer: Answer) -> Said:
        if not answer.is_event_stream:
            blocks = items(answer.json, "content")
            uses = [block for block in blocks if block.get("type") == "tool_use"]
            calls = [
                (use.get("id"), use.get("name"), json.dumps(use.get("input"), default=float)) for use in uses
            ]
            return Said(joined(blocks, "text"), calls, value_at(answer.json, "stop_reason"))
        calls = [
            (use.get("id"), use.get("name"), joined(block, "delta.partial_json") or "{}")
            for block in _blocks(answer)
            if value_at(use := value_at(block[0], "content_block"), "type") == "tool_use"
        ]
        endings = [value_at(event, "delta.stop_reason") for event in reversed(answer.bodies)]
        return Said(joined(answer.bodies, "delta.text"), calls, next(filter(None, endings), None))

    def mistyped(self, answer: Answer) -> Iterator[Violation]:
        if not answer.is_event_stream:
            yield from against("anthropic.types.Message", answer.json, answer)
        for event in _events(answer) if answer.is_event_stream else ():
            yield from against("anthropic.types.RawMessageStreamEvent", event, answer, event)

    def disorders(self, answer: Answer) -> Iterator[Violation]:
        names = [name for event in _events(answer) if (name := str(value_at(event, "type"))) != "ping"]
        yield from disorders(_MESSAGE, names, answer)
        for place, block in enumerate(_blocks(answer)):
            yield from disorders(_BLOCK, [event["type"] for event in block], answer)
            if block[0].get("index", place) != place:
                yield Violation("a block's `index` is not its place in the content", answer)
        if any(isinstance(data, dict) and name != data.get("type") for name, data in answer.events):
            yield Violation("an event has no `event:` line with its type", answer)
        if not self.read(answer).ending:
            yield Violation("no `message_delta` has a `stop_reason`", answer)

    def with_sdk(self, sdk: Any, body: Json) -> None:
        sdk.messages.create(**body)
        with sdk.messages.stream(**body) as stream:
            stream.get_final_message()


MESSAGES = Messages()


def from_document(_: Document) -> list[Check]:
    return checks_of(MESSAGES)


@check("anthropic.count-tokens", "A count has the SDK's type, and grows with the prompt.", "anthropic")
def count_tokens(target: Target) -> None:
    counts = []
    for text in (PROMPT, f"{PROMPT}. Be brief, and answer in plain words, with no list and no heading."):
        body = {"model": target.model.id, "messages": [{"role": "user", "content": text}]}
        answer = accepted(served(target.call("POST", COUNT_TOKENS, body)), "a count")
        counts.append(answer.field("input_tokens", int))
    answer.expect(
        0 < counts[0] < counts[1], f"a longer prompt took the count from {counts[0]} to {counts[1]}"
    )
