"""Requests, answers and stream events, independent of any dialect. Codecs translate to and from them.

Reading loses nothing: a request, and each message, keeps the JSON that it was read from. A route is *native*
to a request if it goes to the provider whose dialect that is, and is then sent that JSON.
"""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, final

from .errors import Refusal, Unsupported
from .trace import FieldNotes
from .usage import Usage as Usage

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Phase = Literal["commentary", "final_answer"]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]
HostedKind = Literal[
    "web_search", "web_fetch", "code_execution", "image_generation", "mcp", "compaction", "other"
]

MAX_OUTPUT_TOKENS = 2**31 - 1
_NO_USAGE = Usage()


@dataclass(slots=True, frozen=True)
class CacheMark:
    """Asks a provider that caches on request to keep the prompt up to here."""

    ttl: str | None = None
    is_breakpoint: bool = False  # it was written for OpenAI, which caches without marks too
    breakpoint_ttl: object = None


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


@dataclass(slots=True, frozen=True)
class Link:
    """A citation of a web page, for the characters of a text from `start` to `end`."""

    url: str  # empty if it cites something else, which only `wire` tells
    title: str
    start: int
    end: int
    quote: str = ""
    wire: Json | None = None  # as a native route wrote it


@dataclass(slots=True)
class Text:
    """Text in a message or an answer."""

    text: str
    cache: CacheMark | None = None
    logprobs: list[Logprob] | None = None
    phase: Phase | None = None  # of a model's text
    is_refusal: bool = False
    links: list[Link] | None = None


@dataclass(slots=True)
class Media:
    """A picture, sound or document: base64 `data`, or a `url`, which only an upstream ever fetches."""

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

    @property
    def is_video(self) -> bool:
        return (self.media_type or "").startswith("video/")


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


@dataclass(slots=True)
class Opaque:
    """A block or item that only the request's own dialect has, such as a hosted tool's call or result."""

    wire: Json
    name: str  # its type
    is_optional: bool = False  # another route can do without it
    paid_call: str | None = None  # in an answer: the kind of hosted call that it shows to have been made


Part = Text | Media | Reasoning | ToolCall | ToolResult | Opaque
StreamedPart = Text | Reasoning | ToolCall  # the others come whole
OutputPart = StreamedPart | Media | Opaque


@dataclass(slots=True)
class Message:
    """Tool results stand in `tool` messages, and nothing else does. A system message may stand anywhere."""

    role: Role
    parts: list[Part]
    name: str | None = None
    # The turns or items that it was read from, in one list that all messages from them share. It is empty for
    # a system prompt, which has a field of its own. A copy has none, so a changed copy is written anew.
    wire: list[Json] | None = field(default=None, init=False, compare=False, repr=False)


@dataclass(slots=True)
class Tool:
    """A function that the model may call. `parameters` is a JSON Schema."""

    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    cache: CacheMark | None = None


@dataclass(slots=True)
class HostedTool:
    """A tool that neither the caller nor the model runs, or other work that a provider does in mid-answer."""

    type: str  # as the dialect names it
    param: str  # where the request has it
    wire: Json
    kind: HostedKind | None  # None if no provider may be asked for it
    advice: str = "remove it"  # for a route that cannot run it
    max_calls: int | None = None
    is_optional: bool = False  # coding agents offer web search beside their functions, and work without it
    is_callable: bool = True  # the request's `tool_choice` lets the model call it
    is_chosen: bool = False  # it demands a call of this tool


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
class Original:
    """What a request's `source` is, and how it was read."""

    dialect: str
    tools: list[Tool] | None = None  # those that stand in the source as its provider takes them
    tool_choice: ToolChoice | None = None
    refusal: Unsupported | None = None  # for every route that is not native
    unpacked: dict[str, Reasoning | None] = field(default_factory=dict)  # its signatures, by `seals`

    def needs_provider(self, param: str, reason: str) -> None:
        """Records a field that only a native route can honour."""
        self.refusal = self.refusal or Unsupported(f"{param} is not supported: {reason}", param=param)


@dataclass(slots=True, frozen=True)
class Access:
    """What a team may do in the operator's account at a provider."""

    secret: bytes = b""  # signs the ids of the objects that are made there
    has_tools: bool = False
    sends_unknown: bool = False  # fields and betas that the document does not know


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
    pictures: Json | None = None  # set if it asks for any: `aspect_ratio` and `image_size`, where given
    thinking: Thinking | None = None  # None leaves the model's default
    cache: CacheMark | None = None  # for the prompt as a whole
    raw: RawPrompts | None = None  # in place of `messages`
    source: Json = field(default_factory=dict)  # the caller's whole body
    original: Original | None = None  # None if the gateway wrote it
    hosted_tools: list[HostedTool] = field(default_factory=list)
    max_tool_calls: int | None = None  # of all the tools that the gateway runs
    access: Access = Access()
    is_edited: bool = False  # the gateway changes the answer, or joins several, so it is written anew
    is_native: bool = False  # of the route that it is written for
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


def media_in(request: Request) -> Iterator[Media]:
    for message in request.messages:
        for part in message.parts:
            if type(part) is Media:
                yield part
            elif type(part) is ToolResult:
                for inner in part.content:
                    if type(inner) is Media:
                        yield inner


def cache_marks(request: Request) -> Iterator[CacheMark]:
    yield from (tool.cache for tool in request.tools if tool.cache)
    if request.cache:
        yield request.cache
    for message in request.messages:
        for part in message.parts:
            if mark := getattr(part, "cache", None):
                yield mark
            if type(part) is ToolResult:
                for inner in part.content:
                    if inner.cache:
                        yield inner.cache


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
    ending: list[Json] = field(default_factory=list)  # a native route's last events, or its whole body
    is_verbatim: bool = False  # the caller gets that route's own events and `ending`, and none from the parts
    is_counted: bool = False  # `usage` is not what the ending reports


# Events, as callers get them: within a choice, one part ends before the next one starts.


@dataclass(slots=True)
class PartStart:
    """A part of the answer begins."""

    choice: int
    part: OutputPart  # still empty, but for a call's id and name, unless it comes whole


@dataclass(slots=True)
class PartDelta:
    """The current part grows."""

    choice: int
    part: StreamedPart  # as it started
    text: str  # more text, reasoning or arguments
    logprobs: list[Logprob] | None = None


@dataclass(slots=True)
class PartEnd:
    """The current part is complete."""

    choice: int
    part: OutputPart  # whole


@final
@dataclass(slots=True)
class AnswerStart:
    """The answer begins. Only its `id`, `model` and `created` are final."""

    answer: Answer


@final
@dataclass(slots=True)
class AnswerEnd:
    """The answer is whole, and has been charged for."""

    answer: Answer


@final
@dataclass(slots=True)
class Verbatim:
    """One event of a native route, with its ids and signatures as the caller gets them."""

    data: Json
    is_ending: bool = False  # it leaves only once the answer is charged for
    is_output: bool = False  # it shows work on a part that only comes whole
    is_whole: bool = False  # it is the body of an answer that was not streamed


Event = PartStart | PartDelta | PartEnd
StreamEvent = AnswerStart | Event | Verbatim | AnswerEnd
Events = AsyncGenerator[list[StreamEvent]]  # in batches: one for each read from the upstream


def events_of(part: OutputPart, choice: int = 0) -> list[Event]:
    """A whole part, as if it had been streamed."""
    if isinstance(part, Media | Opaque):
        return [PartStart(choice, part), PartEnd(choice, part)]
    if isinstance(part, ToolCall):
        call = replace(part, arguments="")
        return [PartStart(choice, call), PartDelta(choice, call, part.arguments), PartEnd(choice, part)]
    empty = (
        replace(part, text="", logprobs=None, links=None)
        if isinstance(part, Text)
        else replace(part, text="")
    )
    growth = [PartDelta(choice, empty, part.text, getattr(part, "logprobs", None))] if part.text else []
    return [PartStart(choice, empty), *growth, PartEnd(choice, part)]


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
class WholeFragment:
    """A part that comes whole; or a link, whose place is counted in all of the choice's text."""

    choice: int
    part: Media | Opaque | Link


@dataclass(slots=True)
class Finish:
    """Why a choice ended."""

    choice: int
    reason: FinishReason
    stop_sequence: str | None = None
    is_malformed: bool = False


# Each Usage is a running total, and replaces the one before.
Fragment = TextFragment | ReasoningFragment | CallFragment | WholeFragment | Finish | Usage | Verbatim
