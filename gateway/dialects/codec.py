"""What each dialect implements: a codec for callers, and one for upstreams."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal
from urllib.parse import quote

import orjson

from ..conversation import Answer, Event, Fragment, Json, Request
from ..errors import Refusal, UpstreamFault

KEEP_ALIVE = b": keep-alive\n\n"


class StreamWriter(ABC):
    """Writes an answer as it comes."""

    @abstractmethod
    def opening(self, answer: Answer) -> bytes:
        """The start of a stream. Of the answer, only `id`, `model` and `created` are final."""

    @abstractmethod
    def frame(self, event: Event) -> bytes:
        """What the caller sees of one event, which may be nothing."""

    def forward(self, data: Json) -> bytes:
        """An event of a native route. A verbatim answer has these in place of the others."""
        raise NotImplementedError("no provider has this dialect")

    @abstractmethod
    def closing(self, answer: Answer) -> bytes:
        """Finish reasons, usage and the end of the stream."""

    @abstractmethod
    def failure(self, refusal: Refusal) -> bytes:
        """Ends a stream that has begun, in the form that makes this dialect's clients retry."""


class CallerCodec(StreamWriter):
    """Reads one validated request body, and writes the answer to it.

    A constructor sets `request`, and raises BadRequest for what the schema cannot rule out.
    """

    request: Request
    stream_type = "text/event-stream"
    keep_alive = KEEP_ALIVE

    @abstractmethod
    def whole(self, answer: Answer) -> Mapping[str, Any]:
        """The body of an answer that is not streamed."""


@dataclass(frozen=True, slots=True)
class Quirks:
    """How one engine's reading of its protocol differs from another's."""

    sampling: frozenset[str] = frozenset(
        {"temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty", "logit_bias"}
    )
    media: frozenset[str] = frozenset({"image", "audio", "file"})
    many_choices: bool = True
    logprobs: bool = True
    cache_breakpoints: bool = False  # takes `prompt_cache_breakpoint` on content parts, and its options
    # Gemini protocol only:
    call_ids: bool = True  # takes ids on tool calls; else results are matched to calls by their order
    counts_whole_request: bool = True  # its counter takes a wrapped request; else only the prompt's fields
    # Messages protocol only:
    version_in_body: str | None = None  # the API's version goes in the body, and the model in the path
    # Chat protocol only:
    output_limit_field: str = "max_tokens"
    reasoning_field: str | None = "reasoning_content"  # carries past reasoning back; None leaves it out
    needs_reasoning_back: bool = False  # refuses a past assistant turn that comes without its reasoning
    thinking_switch: Literal["reasoning_effort", "template", "thinking", "reasoning"] = "reasoning_effort"
    efforts: tuple[str, ...] = ("none", "low", "medium", "high")  # others go as the nearest of these
    thinking_forbids_forced_tools: bool = False  # and it thinks unless it is told not to
    late_system: bool = False  # takes a system message after the first; else it goes as user text, in place
    speaker_names: bool = True  # takes `name` on a message; else the name opens its text
    user_after_results: bool = True  # takes a user message straight after a tool's result
    short_call_ids: bool = False  # takes only ids of nine letters and digits
    continuation: Literal["flags", "prefix"] | None = (
        None  # how it is told to go on with a last assistant turn
    )
    named_choice: bool = (
        True  # takes a `tool_choice` that names a tool; else `required`, with that tool alone
    )
    seed_field: str = "seed"
    json_schema: bool = True  # else it is asked for any JSON object, and the schema goes in the prompt
    stream_options: bool = True  # else it reports a stream's usage unasked
    video_urls: bool = False  # takes a `video_url` part
    answers_with_images: bool = False  # and takes them back, as a message's `images`
    cache_marks: bool = False  # takes `cache_control` on content parts
    running_usage: Literal["usage", "timings"] | None = None  # the field in which each chunk can report usage


@dataclass(frozen=True, slots=True)
class ModelAbilities:
    """The fields and efforts that a model takes over one protocol. `upstreams/families/` fills it in."""

    efforts: tuple[str, ...] = ()  # the thinking efforts that it takes
    budgets: tuple[int, int] | None = None  # the least and most thinking tokens; None if it takes no budget
    thinking_off: Literal["disabled", "between_tools", "zero_budget"] | None = None  # None: it always thinks
    sampling: bool = True  # takes temperature and the like
    media_in_tool_results: bool = True
    signs_turns: bool = False  # it refuses a past answer whose first text or pictures have no signature
    forced_tools: bool = True  # `tool_choice` may demand a call
    binds_thinking: bool = False  # past thinking is valid only after the prefix that it was made for
    # For a model whose effort alone says whether it thinks:
    thinks_by_default: bool = False
    refused_while_thinking: frozenset[str] = frozenset()  # sampling options, `stop` and `logprobs`
    tools_while_thinking: bool = True
    phases: bool = False  # its messages are commentary or final answers
    cache_breakpoints: bool = False  # as in `Quirks`, at a provider whose own model it is


@dataclass(frozen=True, slots=True)
class Target:
    """What a codec knows of the route that it writes for."""

    model: str  # the upstream's own id
    issuer: str  # identifies the upstream in a Seal, without revealing its name
    quirks: Quirks
    output_limit: int  # for a protocol that demands a limit when the caller gave none
    abilities: ModelAbilities | None = None  # None for an unknown model: the codec then assumes the most


class ReportedError(Exception):
    """An upstream put an error in the body or stream of a 200 response."""

    def __init__(self, body: Json) -> None:
        self.body = body


class UnusableAnswer(UpstreamFault):
    """The route works, but what the model wrote for this request cannot be used. Another try may differ."""

    marks_route = False


class UndeliverableContent(UnusableAnswer):
    """The answer has something that was not asked for, and that no dialect has a place for."""

    final = True  # the operator would pay for each further try

    def __init__(self) -> None:
        super().__init__("the model answered with a kind of content that this API cannot deliver")


class UpstreamCodec(ABC):
    """Writes requests for one protocol. An instance reads one answer, whole or streamed.

    A reader may fail with any of KeyError, IndexError, TypeError, ValueError and AttributeError when an
    answer is malformed: the route makes an upstream fault of them.
    """

    # From the upstream's base URL; `{model}` stands for its own id of the model. A profile may override them.
    path: ClassVar[str]
    stream_path: ClassVar[str | None] = None  # if streamed requests go elsewhere

    def __init__(self, target: Target) -> None:
        self.target = target

    @staticmethod
    def path_fields(model: str) -> dict[str, str]:
        """What fills a path's placeholders."""
        return {"model": quote(model, safe="/@")}

    @abstractmethod
    def write(self, request: Request) -> Json:
        """The body to send. Raises Unsupported, by name, for what the protocol cannot carry.

        The route has already checked `sampling`, `media`, `many_choices` and `logprobs` against the
        quirks, removed other issuers' seals, and made tool names and call ids fit.
        """

    def write_count(self, body: Json) -> Json:
        """A written body, as the engine's counter takes it."""
        return {name: value for name, value in body.items() if name not in ("stream", "stream_options")}

    @abstractmethod
    def read_whole(self, body: Json) -> list[Fragment]: ...

    @abstractmethod
    def read_event(self, data: Json) -> list[Fragment]:
        """Reads the parsed `data` of one event of a stream."""

    def read_done(self, request: Request) -> list[Fragment]:
        """What `[DONE]` adds to a stream."""
        return []


def sse(data: Mapping[str, Any], event: str | None = None) -> bytes:
    if event is None:
        return b"data: %b\n\n" % orjson.dumps(data)
    return b"event: %b\ndata: %b\n\n" % (event.encode(), orjson.dumps(data))


DONE = b"data: [DONE]\n\n"
