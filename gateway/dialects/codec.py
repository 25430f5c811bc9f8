"""The two faces of a dialect: towards a caller, and towards an upstream."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from ..conversation import Answer, Event, Fragment, Json, Request
from ..errors import Refusal


class StreamWriter(ABC):
    """Writes an answer as it comes."""

    @abstractmethod
    def opening(self, answer: Answer) -> bytes:
        """The start of a stream. Of the answer, only `id`, `model` and `created` are final."""

    @abstractmethod
    def frame(self, event: Event) -> bytes:
        """What the caller sees of one event, which may be nothing."""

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
    omitted_tools: Sequence[str] = ()  # hosted tools, which were left out
    stream_type = "text/event-stream"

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
    vertex: bool = False  # Gemini protocol only: Vertex AI's variant of it
    # Chat protocol only:
    output_limit_field: str = "max_tokens"
    reasoning_field: str | None = "reasoning_content"  # carries past reasoning back; None leaves it out
    needs_reasoning_back: bool = False  # refuses a past tool call that comes without its reasoning
    thinking_switch: Literal["reasoning_effort", "template", "thinking", "reasoning"] = "reasoning_effort"
    efforts: tuple[str, ...] = ("none", "low", "medium", "high")  # others go as the nearest of these
    thinking_forbids_forced_tools: bool = False  # and it thinks unless it is told not to
    late_system: bool = False  # takes a system message after the first; else it goes as user text, in place
    cache_marks: bool = False  # takes `cache_control` on content parts
    running_usage: bool = False  # can report usage on every chunk


@dataclass(frozen=True, slots=True)
class Target:
    """What a codec knows of the route that it writes for."""

    model: str  # the upstream's own id
    issuer: str  # stands for the upstream in a Seal, without naming it
    quirks: Quirks
    output_limit: int  # for a protocol that demands a limit when the caller gave none


class ReportedError(Exception):
    """An upstream put an error where an answer or an event was due."""

    def __init__(self, body: Json) -> None:
        self.body = body


class UpstreamCodec(ABC):
    """Writes requests for one protocol. An instance reads one answer, whole or streamed.

    A reader may fail with any of KeyError, IndexError, TypeError, ValueError and AttributeError when an
    answer is malformed: the route makes an upstream fault of them.
    """

    def __init__(self, target: Target) -> None:
        self.target = target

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
        """Reads the parsed `data` of one server-sent event."""


def sse(data: Mapping[str, Any], event: str | None = None) -> bytes:
    if event is None:
        return b"data: %b\n\n" % orjson.dumps(data)
    return b"event: %b\ndata: %b\n\n" % (event.encode(), orjson.dumps(data))


DONE = b"data: [DONE]\n\n"
