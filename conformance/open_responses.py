"""What the Open Responses specification (openresponses.org) requires of a Response, as types."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

Status = Literal["in_progress", "completed", "incomplete"]


class OutputText(TypedDict):
    type: Literal["output_text"]
    text: str
    annotations: list[Any]
    logprobs: NotRequired[list[Any]]


class Text(TypedDict):
    type: Literal["text", "input_text", "summary_text", "reasoning_text"]
    text: str


class Refusal(TypedDict):
    type: Literal["refusal"]
    refusal: str


class Message(TypedDict):
    type: Literal["message"]
    id: str
    status: Status
    role: Literal["user", "assistant", "system", "developer"]
    content: list[OutputText | Text | Refusal]
    phase: NotRequired[Literal["commentary", "final_answer"]]


class FunctionCall(TypedDict):
    type: Literal["function_call"]
    id: str
    status: Status
    call_id: str
    name: str
    arguments: str


class Reasoning(TypedDict):
    type: Literal["reasoning"]
    id: str
    summary: list[OutputText | Text]
    content: NotRequired[list[OutputText | Text]]
    encrypted_content: NotRequired[str]


class Function(TypedDict):
    type: Literal["function"]
    name: str
    description: str | None
    parameters: dict[str, Any] | None
    strict: bool | None


class ReasoningSettings(TypedDict):
    effort: str | None
    summary: str | None


class TextSettings(TypedDict):
    format: dict[str, Any]
    verbosity: NotRequired[str]


class InputDetails(TypedDict):
    cached_tokens: int


class OutputDetails(TypedDict):
    reasoning_tokens: int


class Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: InputDetails
    output_tokens_details: OutputDetails


class IncompleteDetails(TypedDict):
    reason: str


class Response(TypedDict):
    id: str
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    status: str
    incomplete_details: IncompleteDetails | None
    error: dict[str, Any] | None
    model: str
    output: list[Message | FunctionCall | Reasoning]
    usage: Usage | None
    previous_response_id: str | None
    instructions: str | None
    tools: list[Function]
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any]
    parallel_tool_calls: bool
    truncation: Literal["auto", "disabled"]
    text: TextSettings
    reasoning: ReasoningSettings | None
    temperature: float
    top_p: float
    presence_penalty: float
    frequency_penalty: float
    top_logprobs: int
    max_output_tokens: int | None
    max_tool_calls: int | None
    store: bool
    background: bool
    service_tier: str
    metadata: Any
    safety_identifier: str | None
    prompt_cache_key: str | None
