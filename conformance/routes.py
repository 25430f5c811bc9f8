"""The inference routes, a row each. Every check of headers, money, errors and streams runs over these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .answer import Answer, dig
from .document import Json, Operation

TINY = 16  # output tokens; the least that OpenAI's Responses takes


class Usage(NamedTuple):
    """The three kinds of input do not overlap."""

    input: int
    cached: int
    written: int
    output: int

    @property
    def prompt(self) -> int:
        return self.input + self.cached + self.written


@dataclass(frozen=True)
class UsageFields:
    at: tuple[str, ...]  # where the usage lies in a whole answer or an event; a later one updates an earlier
    input: str
    output: tuple[str, ...] = ()  # added up
    cached: str = ""
    written: str = ""
    input_includes_cache: bool = True

    def read(self, answer: Answer) -> Usage | None:
        bodies = [event.data for event in answer.events] if answer.is_event_stream else [answer.json]
        merged: Json = {}
        for found in (dig(body, place) for body in bodies for place in self.at):
            if isinstance(found, dict):
                merged |= {name: value for name, value in found.items() if value is not None}
        paths = (self.input, self.cached, self.written, *self.output)
        prompt, cached, written, *output = counts = [dig(merged, path) or 0 for path in paths]
        if dig(merged, self.input) is None or any(type(count) is not int or count < 0 for count in counts):
            return None
        fresh = prompt - cached - written if self.input_includes_cache else prompt
        return Usage(fresh, cached, written, sum(output))


def _by_type(data: Any) -> str:
    return data if isinstance(data, str) else str(dig(data, "type"))


def _by_finish(finish: str) -> Callable[[Any], str]:
    def name(data: Any) -> str:
        if isinstance(data, str):
            return data
        return "error" if dig(data, "error") else "finish" if dig(data, finish) else "chunk"

    return name


@dataclass(frozen=True)
class Streaming:
    order: str  # a pattern for the events' names, each followed by a space
    in_words: str
    name_of: Callable[[Any], str] = _by_type
    operation: str | None = None  # if it is another operation, in place of `stream: true`
    query: str = ""


@dataclass(frozen=True)
class Route:
    name: str
    operation: str
    body: Callable[[str, int], Json]  # from a prompt and an output limit; the model is added
    usage: UsageFields
    streaming: Streaming | None = None
    counter: str | None = None  # the operation that counts the same body
    task: str = "chat"  # the `mode` of the models that it takes
    error_fields: tuple[str, ...] = ("error.message", "error.type", "error.code")


def _turn(text: str) -> Json:
    return {"messages": [{"role": "user", "content": text}]}


ROUTES = [
    Route(
        "chat",
        "createChatCompletion",
        lambda text, limit: {**_turn(text), "max_tokens": limit},
        UsageFields(
            ("usage",),
            "prompt_tokens",
            ("completion_tokens",),
            "prompt_tokens_details.cached_tokens",
            "prompt_tokens_details.cache_write_tokens",
        ),
        Streaming(
            r"(chunk )*finish (chunk )?\[DONE\] ",
            "chunks, one finish reason, and `data: [DONE]`",
            _by_finish("choices.0.finish_reason"),
        ),
    ),
    Route(
        "messages",
        "createMessage",
        lambda text, limit: {**_turn(text), "max_tokens": limit},
        UsageFields(
            ("message.usage", "usage"),
            "input_tokens",
            ("output_tokens",),
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            input_includes_cache=False,
        ),
        Streaming(
            r"message_start (content_block_start (content_block_delta )*content_block_stop )*"
            r"(message_delta )+message_stop ",
            "`message_start`, blocks that each start and stop, `message_delta` and `message_stop`",
        ),
        counter="countMessageTokens",
    ),
    Route(
        "responses",
        "createResponse",
        lambda text, limit: {"input": text, "max_output_tokens": limit},
        UsageFields(
            ("response.usage", "usage"),
            "input_tokens",
            ("output_tokens",),
            "input_tokens_details.cached_tokens",
            "input_tokens_details.cache_write_tokens",
        ),
        Streaming(
            r"response.created (response.in_progress )?"
            r"(response.output_item.added (response.(?!output_item)\w+\.\S+ )*response.output_item.done )*"
            r"response.(completed|incomplete) \[DONE\] ",
            "`response.created`, items that are each added and done, the final response, and `data: [DONE]`",
        ),
        counter="countResponseInputTokens",
    ),
    Route(
        "gemini",
        "generateGeminiContent",
        lambda text, limit: {
            "contents": [{"role": "user", "parts": [{"text": text}]}],
            "generationConfig": {"maxOutputTokens": limit},
        },
        UsageFields(
            ("usageMetadata",),
            "promptTokenCount",
            ("candidatesTokenCount", "thoughtsTokenCount"),
            "cachedContentTokenCount",
            "cacheWriteTokenCount",
        ),
        Streaming(
            r"(chunk )*finish ",
            "chunks, the last with the finish reason, and no `[DONE]`",
            _by_finish("candidates.0.finishReason"),
            operation="streamGeminiContent",
            query="?alt=sse",
        ),
        counter="countGeminiTokens",
        error_fields=("error.message", "error.status", "error.code"),
    ),
    Route(
        "cohere",
        "createCohereChat",
        lambda text, limit: {**_turn(text), "max_tokens": limit},
        UsageFields(
            ("delta.usage", "usage"),
            "billed_units.input_tokens",
            ("billed_units.output_tokens",),
            "cached_tokens",
            "cache_write_tokens",
        ),
        Streaming(
            r"message-start (content-start (content-delta )*content-end )*message-end (\[DONE\] )?",
            "`message-start`, contents that each start and end, and `message-end`",
        ),
        error_fields=("message",),
    ),
]
BY_NAME = {route.name: route for route in ROUTES}


def route_of(operation: Operation | None) -> Route | None:
    for route in ROUTES:
        if operation and operation.id in (route.operation, route.streaming and route.streaming.operation):
            return route
    return None


def usage_of(answer: Answer) -> Usage | None:
    route = route_of(answer.operation)
    return route.usage.read(answer) if route else None


def reported_usage(answer: Answer) -> Usage:
    usage = usage_of(answer)
    answer.expect(usage, "the answer reports no usage")
    assert usage
    return usage
