"""Requests, answers and stream events, independent of any dialect. Codecs translate to and from them."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, Literal

from .errors import Refusal
from .trace import FieldNotes
from .usage import Usage as Usage

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Phase = Literal["commentary", "final_answer"]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]

MAX_OUTPUT_TOKENS = 2**31 - 1
_NO_USAGE = Usage()


@dataclass(slots=True, frozen=True)
class CacheMark:
    """Asks a provider that caches on request to keep the prompt up to here."""

    ttl: str | None = None
    is_breakpoint: bool = False  # it was written for OpenAI, which caches without marks too


@dataclass(slots=True, frozen=True)
class Seal:
    """A provider's signature or encrypted copy of its reasoning, which a later turn must send back.

    It goes back only to the upstream that issued it.
    """

    issuer: str
    data: Json


@dataclass(slots=True)
class Logprob:
    """A token's log probability, and the likeliest other tokens at its place."""

    token: str
    logprob: float
    bytes: list[int] | None = None
    alternatives: list["Logprob"] = field(default_factory=list)


@dataclass(slots=True)
class Text:
    """Text in a message or an answer."""

    text: str
    cache: CacheMark | None = None
    logprobs: list[Logprob] | None = None
    phase: Phase | None = None  # of a model's text
    is_refusal: bool = False


@dataclass(slots=True)
class Media:
    """Either base64 `data` or a `url`, which only an upstream ever fetches."""

    kind: Literal["image", "audio", "file"]
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    filename: str | None = None
    detail: str | None = None
    cache: CacheMark | None = None
    file_id: str | None = None  # a stored file, from which the gateway fills in the rest
    text: str | None = None  # a document's, for a model that cannot take it
    data_url: str | None = field(default=None, compare=False, repr=False)  # as it came, to spare a copy


@dataclass(slots=True)
class Reasoning:
    """The model's thinking, or a summary of it."""

    text: str
    seal: Seal | None = None


@dataclass(slots=True)
class ToolCall:
    """The model's request to run a tool."""

    id: str
    name: str
    arguments: str  # JSON text, as the model wrote it
    cache: CacheMark | None = None


@dataclass(slots=True)
class ToolResult:
    """What the caller got from running a tool."""

    call_id: str
    content: list[Text | Media]
    is_error: bool = False
    cache: CacheMark | None = None


Part = Text | Media | Reasoning | ToolCall | ToolResult
OutputPart = Text | Reasoning | ToolCall


@dataclass(slots=True)
class Message:
    """Tool results stand in `tool` messages, and nothing else does. A system message may stand anywhere."""

    role: Role
    parts: list[Part]
    name: str | None = None


@dataclass(slots=True)
class Tool:
    """A function that the model may call. `parameters` is a JSON Schema."""

    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    cache: CacheMark | None = None


@dataclass(slots=True, frozen=True)
class ToolChoice:
    """Whether the model may, must or must not call a tool."""

    mode: Literal["auto", "none", "required"]
    name: str | None = None  # with `required`: the one tool to call


@dataclass(slots=True)
class OutputFormat:
    """The answer must be JSON: any object, or one that matches `schema`."""

    schema: Json | None = None
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


@dataclass(slots=True)
class Thinking:
    """Effort `none` turns thinking off. Anything else, no effort included, turns it on."""

    effort: Effort | None = None
    budget: int | None = None
    effort_only: bool = False  # a model that takes an effort apart from thinking keeps its default for that
    on_mismatch: str | None = None  # what Claude does with past thinking whose prefix has changed


@dataclass(slots=True)
class RawPrompts:
    """Texts, or lists of token ids, each to be continued as it is."""

    prompts: list[str] | list[list[int]]
    n: int  # choices given for each prompt
    best_of: int  # choices generated for each prompt
    suffix: str = ""
    echo: bool = False  # the engine is to repeat the prompt before each choice
    only_echo: bool = False  # and to add nothing, though it may spend a token

    @property
    def texts(self) -> list[str]:
        return [prompt for prompt in self.prompts if isinstance(prompt, str)]


@dataclass(slots=True)
class Request:
    """What a caller asks a model to generate."""

    model: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tokens: int | None = None
    n: int = 1  # the answer's choices: for raw prompts, those of them all
    stream: bool = False
    stop: list[str] = field(default_factory=list)
    # temperature, top_p, top_k, seed, frequency_penalty, presence_penalty, logit_bias: those that are set
    sampling: Json = field(default_factory=dict)
    logprobs: int | None = None  # how many alternatives to give per token; None for no logprobs at all
    output_format: OutputFormat | None = None
    thinking: Thinking | None = None  # None leaves the model's default
    cache: CacheMark | None = None  # for the prompt as a whole
    raw: RawPrompts | None = None  # in place of `messages`
    # The caller's whole body, from which a model's `extra_fields` are copied upstream.
    source: Json = field(default_factory=dict)
    shows_reasoning: bool = False  # the caller asked to read it
    marks_cache: bool = False  # the caller places cache marks itself, so none means that it wants none
    betas: tuple[str, ...] = ()  # from `anthropic-beta`
    team_id: int | None = None  # keeps teams' cache keys apart
    is_internal: bool = False  # the gateway wrote it, so a model may do without its sampling values
    protocol: str | None = None  # the one chosen for it, on a route that has two
    notes: FieldNotes = field(
        default_factory=FieldNotes, compare=False
    )  # of the route that it is written for

    def __post_init__(self) -> None:
        # JSON Schema lets 5.0 and 1e30 pass as integers.
        self.n = int(self.n)
        if self.max_tokens is not None:
            self.max_tokens = min(int(self.max_tokens), MAX_OUTPUT_TOKENS)


@dataclass(slots=True)
class Choice:
    """One of an answer's `n` alternatives."""

    parts: list[OutputPart] = field(default_factory=list)
    finish: FinishReason | None = None
    stop_sequence: str | None = None
    is_malformed: bool = False  # it stopped at something that could not be read, such as a broken tool call

    @property
    def has_refusal(self) -> bool:
        return any(isinstance(part, Text) and part.is_refusal for part in self.parts)


@dataclass(slots=True)
class Answer:
    """Filled in as events arrive. `choices` and `usage` are final only after the last one."""

    id: str  # the Inference-Id
    model: str  # the public id, never the upstream's
    created: int
    choices: list[Choice]
    usage: Usage = _NO_USAGE
    failure: Refusal | None = None  # what ended an answer of several steps, after some were paid for


# Events, as callers get them: within a choice, one part ends before the next one starts.


@dataclass(slots=True)
class PartStart:
    """A part of the answer begins."""

    choice: int
    part: OutputPart  # still empty, but for a call's id and name


@dataclass(slots=True)
class PartDelta:
    """The current part grows."""

    choice: int
    part: OutputPart  # as it started
    text: str  # more text, reasoning or arguments
    logprobs: list[Logprob] | None = None


@dataclass(slots=True)
class PartEnd:
    """The current part is complete."""

    choice: int
    part: OutputPart  # whole


@dataclass(slots=True)
class AnswerStart:
    """The answer begins. Only its `id`, `model` and `created` are final."""

    answer: Answer


@dataclass(slots=True)
class AnswerEnd:
    """The answer is whole, and has been charged for."""

    answer: Answer


Event = PartStart | PartDelta | PartEnd
StreamEvent = AnswerStart | Event | AnswerEnd
Events = AsyncGenerator[list[StreamEvent]]  # in batches: one for each read from the upstream


# Fragments, as upstreams give them: in any order. The assembler makes events of them.


@dataclass(slots=True)
class TextFragment:
    """A piece of text."""

    choice: int
    text: str
    logprobs: list[Logprob] | None = None
    phase: Phase | None = None
    is_refusal: bool = False


@dataclass(slots=True)
class ReasoningFragment:
    """A piece of reasoning."""

    choice: int
    text: str
    seal: Seal | None = None  # ends the reasoning part


@dataclass(slots=True)
class CallFragment:
    """A piece of a tool call. Engines differ in which of these fields each piece has."""

    choice: int
    index: int | None
    id: str | None = None
    name: str | None = None
    arguments: str = ""


@dataclass(slots=True)
class Finish:
    """Why a choice ended."""

    choice: int
    reason: FinishReason
    stop_sequence: str | None = None
    is_malformed: bool = False


# Each Usage is a running total, and replaces the one before.
Fragment = TextFragment | ReasoningFragment | CallFragment | Finish | Usage
