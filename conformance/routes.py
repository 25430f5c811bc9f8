"""The inference routes, a row each. Every check of headers, money, errors and streams runs over these."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from . import samples, usage
from .answer import Answer
from .document import Json, Operation
from .exchange import value_at
from .usage import Usage, UsageFields


def _by_type(data: Any) -> str:
    return data if isinstance(data, str) else str(value_at(data, "type"))


def _by_finish(finish: str) -> Callable[[Any], str]:
    def name(data: Any) -> str:
        if isinstance(data, str):
            return data
        return "error" if value_at(data, "error") else "finish_reason" if value_at(data, finish) else "chunk"

    return name


@dataclass(frozen=True)
class Streaming:
    """The order of events that a route's stream must keep."""

    order: str  # a pattern for the events' names, each followed by a space
    in_words: str
    name_of: Callable[[Any], str] = _by_type
    operation: str | None = None  # if it is another operation
    query: str = ""
    switch: Json = field(default_factory=lambda: {"stream": True})  # the fields that ask for a stream


@dataclass(frozen=True)
class Route:
    """An inference route: its smallest request, and where its answer reports usage."""

    name: str
    operation: str
    body: Callable[[str, int], Json]  # from a prompt and an output limit; the model is added
    usage: Callable[[Answer], Usage | None]
    streaming: Streaming | None = None
    counter: str | None = None  # the operation that counts the same body
    task: str = "chat"  # the `mode` of the models that it takes
    error_fields: tuple[str, ...] = ("error.message", "error.type", "error.code")


def _turn(text: str) -> Json:
    return {"messages": [{"role": "user", "content": text}]}


def _content(text: str) -> Json:
    return {"content": {"parts": [{"text": text}]}}


def _ranking(text: str, _: int) -> Json:
    return {"query": text, "documents": ["hello", "goodbye"]}


def _image_events(kind: str) -> Streaming:
    return Streaming(rf"({kind}.partial_image )*{kind}.completed ", "previews, and then the finished image")


_OPENAI_USAGE = UsageFields(
    ("usage",),
    "prompt_tokens",
    ("completion_tokens",),
    "prompt_tokens_details.cached_tokens",
    "prompt_tokens_details.cache_write_tokens",
    details=("prompt_tokens_details", "completion_tokens_details"),
)
_CHUNKS = Streaming(
    r"(chunk )*finish_reason (chunk )?\[DONE\] ",
    "chunks, one finish reason, and `data: [DONE]`",
    _by_finish("choices.0.finish_reason"),
)
_COHERE_UNITS = UsageFields(("meta.billed_units",), "input_tokens", searches="search_units")
_GEMINI_INPUT = UsageFields(("usageMetadata",), "promptTokenCount")

_DIALECTS = [
    Route(
        "chat",
        "createChatCompletion",
        lambda text, limit: {**_turn(text), "max_tokens": limit},
        _OPENAI_USAGE,
        _CHUNKS,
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
            r"(response.completed |response.incomplete )\[DONE\] ",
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
            r"(chunk )*finish_reason ",
            "chunks, the last with the finish reason, and no `[DONE]`",
            _by_finish("candidates.0.finishReason"),
            operation="streamGeminiContent",
            query="?alt=sse",
            switch={},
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
ROUTES = [
    *_DIALECTS,
    replace(
        _DIALECTS[1], name="playground", operation="createPlaygroundMessage", counter="countPlaygroundTokens"
    ),
    Route(
        "completions",
        "createCompletion",
        lambda text, limit: {"prompt": text, "max_tokens": limit},
        _OPENAI_USAGE,
        _CHUNKS,
    ),
    Route("embeddings", "createEmbeddings", lambda text, _: {"input": text}, _OPENAI_USAGE, task="embedding"),
    Route(
        "cohere-embed",
        "createCohereEmbeddings",
        lambda text, _: {"texts": [text], "input_type": "search_query"},
        _COHERE_UNITS,
        task="embedding",
    ),
    Route(
        "gemini-embed", "embedGeminiContent", lambda text, _: _content(text), _GEMINI_INPUT, task="embedding"
    ),
    Route(
        "gemini-batch-embed",
        "embedGeminiContents",
        lambda text, _: {"requests": [_content(text), _content("hello")]},
        _GEMINI_INPUT,
        task="embedding",
    ),
    Route(
        "vertex-embed",
        "predictVertexEmbeddings",
        lambda text, _: {"instances": [{"content": text}, {"content": "hello"}]},
        usage.of_predictions,
        task="embedding",
    ),
    Route(
        "rerank",
        "createRanking",
        _ranking,
        UsageFields(("usage",), "total_tokens", searches="search_units"),
        task="rerank",
    ),
    Route("cohere-rerank", "createCohereRanking", _ranking, _COHERE_UNITS, task="rerank"),
    Route(
        "moderations", "createModeration", lambda text, _: {"input": text}, _OPENAI_USAGE, task="moderation"
    ),
    Route(
        "image",
        "createImage",
        lambda text, _: {"prompt": text},
        usage.of_images,
        _image_events("image_generation"),
        task="image",
    ),
    Route(
        "image-edit",
        "createImageEdit",
        lambda text, _: {"prompt": text, "image": samples.IMAGE},
        usage.of_images,
        _image_events("image_edit"),
        task="image",
    ),
    Route(
        "image-variation",
        "createImageVariation",
        lambda *_: {"image": samples.IMAGE},
        usage.of_images,
        task="image",
    ),
    Route(
        "transcription",
        "createTranscription",
        lambda *_: {"file": samples.RECORDING},
        usage.of_transcript,
        Streaming(
            r"(transcript.text.(delta|segment) )*transcript.text.done ", "deltas, and `transcript.text.done`"
        ),
        task="transcription",
    ),
    Route(
        "translation",
        "createTranslation",
        lambda *_: {"file": samples.RECORDING},
        usage.of_transcript,
        task="transcription",
    ),
    Route(
        "speech",
        "createSpeech",
        lambda text, _: {"input": text, "voice": "alloy"},
        usage.of_speech,
        Streaming(
            r"(speech.audio.delta )+speech.audio.done ",
            "deltas, and `speech.audio.done`",
            switch={"stream_format": "sse"},
        ),
        task="speech",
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
    return route.usage(answer) if route else None


def reported_usage(answer: Answer) -> Usage:
    found = usage_of(answer)
    answer.expect(found, "the answer reports no usage")
    assert found
    return found
