"""OpenAI's chat completions."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...answer import Answer
from ...check import Check, check
from ...document import Document, Json
from ...exchange import value_at
from ...order import disorders
from ...routes import BY_NAME, usage_of
from ...samples import PROMPT, TINY
from ...target import Target
from ...verdicts import Skip, Violation
from .api import IMAGE_URL, KELVIN, TOOL, UNIT, USER, Api, Said, accepted, events, items, joined, offered
from .sdks import against
from .shared import checks_of

_ORDER = r"(chunk )*finish_reason (chunk )*\[DONE\] "
_TEXT = {"type": "text", "text": PROMPT}
_CALL = {
    "id": "call12345",
    "type": "function",
    "function": {"name": TOOL["name"], "arguments": json.dumps(KELVIN)},
}


class Chat(Api):
    name, profile, stop = "chat", "openai", "stop"
    ended, called, cut = "stop", "tool_calls", "length"
    forms = {
        "a system message": {"messages": [{"role": "system", "content": "Be brief."}, USER]},
        "a developer message": {"messages": [{"role": "developer", "content": "Be brief."}, USER]},
        "an earlier turn": {"messages": [USER, {"role": "assistant", "content": "hello"}, USER]},
        "content in parts": {"messages": [{"role": "user", "content": [_TEXT]}]},
        "null for an optional field": {"top_p": None, "stop": None, "n": None, "seed": None, "stream": None},
    }
    mistakes = {
        "an image with no address": {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}
    }
    image = {
        "messages": [
            {"role": "user", "content": [_TEXT, {"type": "image_url", "image_url": {"url": IMAGE_URL}}]}
        ]
    }
    tools = {"tools": [{"type": "function", "function": TOOL | {"parameters": UNIT}}]}
    forced = {"tool_choice": "required"}
    tool_result = {
        "messages": [
            USER,
            {"role": "assistant", "content": None, "tool_calls": [_CALL]},
            {"role": "tool", "tool_call_id": _CALL["id"], "content": "done"},
        ]
    }
    structured = {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "unit", "strict": True, "schema": UNIT},
        }
    }

    def read(self, answer: Answer) -> Said:
        choices = [value_at(body, "choices.0") for body in answer.bodies]
        parts = [value_at(choice, "delta" if answer.is_event_stream else "message") for choice in choices]
        pieces = defaultdict(list)
        for part in parts:
            for place, call in enumerate(items(part, "tool_calls")):
                pieces[str(call.get("index", place))].append(call)
        calls = [
            (each[0].get("id"), joined(each, "function.name"), joined(each, "function.arguments"))
            for each in pieces.values()
        ]
        ending = next(filter(None, (value_at(choice, "finish_reason") for choice in choices)), None)
        return Said(joined(parts, "content"), calls, ending)

    def mistyped(self, answer: Answer) -> Iterator[Violation]:
        kind = "ChatCompletionChunk" if answer.is_event_stream else "ChatCompletion"
        for body in events(answer):
            yield from against(f"openai.types.chat.{kind}", body, answer)

    def disorders(self, answer: Answer) -> Iterator[Violation]:
        streaming, chunks = BY_NAME["chat"].streaming, events(answer)
        assert streaming
        yield from disorders(_ORDER, list(map(streaming.name_of, answer.bodies)), answer)
        if len({str(value_at(chunk, "id")) for chunk in chunks}) > 1:
            yield Violation("the chunks of one stream have different ids", answer)
        if not any(value_at(chunk, "choices.0.delta.role") for chunk in chunks):
            yield Violation("no chunk has `delta.role`", answer)

    def with_sdk(self, sdk: Any, body: Json) -> None:
        import openai

        sdk.chat.completions.create(**body)
        # The helper raises this for any answer that is cut, once it has read it all.
        with suppress(openai.LengthFinishReasonError), sdk.chat.completions.stream(**body) as stream:
            stream.get_final_completion()


CHAT = Chat()


def from_document(_: Document) -> list[Check]:
    return checks_of(CHAT)


@check(
    "openai.chat.stream-usage", "`include_usage` adds a last chunk, with `usage` and no choices.", "openai"
)
def stream_usage(target: Target) -> None:
    answer = accepted(
        CHAT.ask(target, stream=True, stream_options={"include_usage": True}), "`include_usage`"
    )
    target.violations += CHAT.mistyped(answer)
    last = next(reversed(events(answer)), None)
    answer.expect(value_at(last, "usage"), "the last chunk has no `usage`")
    answer.expect(value_at(last, "choices") == [], "`choices` of the usage chunk is not empty")


@check(
    "openai.chat.completion-limit",
    "`max_completion_tokens` limits an answer, as `max_tokens` does.",
    "openai",
    needs=("uncapped",),
)
def completion_limit(target: Target) -> None:
    body = CHAT.body(target, "Count from 1 to 20, in words.", max_completion_tokens=TINY)
    body.pop("max_tokens", None)
    answer = offered(target.call("POST", CHAT.path(target), body), "`max_completion_tokens`")
    if not (usage := usage_of(answer)) or usage.output < TINY:
        raise Skip("the answer did not reach the limit")
    answer.expect(
        usage.output == TINY, f"{usage.output} tokens came, though `max_completion_tokens` was {TINY}"
    )
