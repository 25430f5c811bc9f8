# Generated from openapi.json by `tox -e codegen`. Do not edit.

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict


class ErrorDetail(TypedDict):
    """
    Why a request was refused.
    """

    message: str
    type: str
    code: NotRequired[str | None]
    param: NotRequired[str | None]


ModelId: TypeAlias = str


class TokenBreakdown(TypedDict):
    """
    Where the input tokens go, measured by leaving parts out. The four sum to `input_tokens`.
    """

    content: int
    tools: int
    scaffolding: int
    images: int


class ModelPricing(TypedDict):
    """
    Dollars per million tokens.
    """

    input: float
    output: float
    cached_input: NotRequired[float]
    cache_write: NotRequired[float]


class ModelInfo(TypedDict):
    """
    Limits, capabilities and dollars per token. What is unknown is absent, never zero.
    """

    mode: NotRequired[str]
    max_input_tokens: NotRequired[int]
    max_output_tokens: NotRequired[int]
    input_cost_per_token: NotRequired[float]
    output_cost_per_token: NotRequired[float]
    cache_read_input_token_cost: NotRequired[float]
    cache_creation_input_token_cost: NotRequired[float]
    supported_openai_params: NotRequired[list[str]]
    supports_function_calling: NotRequired[bool]
    supports_reasoning: NotRequired[bool]
    supports_vision: NotRequired[bool]


class CatalogEntry(TypedDict):
    """
    A model and every rate that can apply to it. A null rate is unpublished; cached input and cache writes then cost the same as other input.
    """

    id: str
    name: str
    bestFor: str
    contextTokens: int
    supports: list[str]
    serving: bool
    inputPerMillionTokens: NotRequired[float | None]
    cachedInputPerMillionTokens: NotRequired[float | None]
    cacheWritePerMillionTokens: NotRequired[float | None]
    outputPerMillionTokens: NotRequired[float | None]


class TrialTerms(TypedDict):
    """
    What a trial key is good for.
    """

    baseUrl: str
    budgetUsd: float
    docs: str
    expiresInHours: int
    rpmLimit: int
    tpmLimit: int


class AgentKeyOffer(TypedDict):
    """
    The terms of a trial, and how to mint its key.
    """

    baseUrl: str
    budgetUsd: float
    docs: str
    expiresInHours: int
    rpmLimit: int
    tpmLimit: int
    method: Literal['POST']
    url: str


class AgentKey(TypedDict):
    """
    A trial key and its terms.
    """

    baseUrl: str
    budgetUsd: float
    docs: str
    expiresInHours: int
    rpmLimit: int
    tpmLimit: int
    key: str


class Health(TypedDict):
    """
    The gateway is up.
    """

    status: Literal['ok']


class OpenApiDocument(TypedDict):
    """
    An OpenAPI 3.1 document.
    """

    openapi: str
    paths: dict[str, Any]


class ChatCompletionRequest(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class ChatCompletion(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class ChatStreamEvent(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class ChatMessage(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class ToolCall(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class MessagesRequest(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class CountTokensRequest(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class Message(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class MessagesStreamEvent(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class ResponsesRequest(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class Response(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class ResponsesStreamEvent(TypedDict):
    """
    pending
    """

    model: NotRequired[str]


class Error(TypedDict):
    """
    A refusal.
    """

    error: ErrorDetail
    type: NotRequired[Literal['error']]
    code: NotRequired[str]


class TokenCount(TypedDict):
    """
    A prompt's size, and the room that it leaves for output.
    """

    input_tokens: int
    context_window: NotRequired[int | None]
    safety_margin: NotRequired[int]
    max_output_tokens_available: NotRequired[int | None]
    granted_max_tokens: NotRequired[int | None]
    breakdown: NotRequired[TokenBreakdown]
    fits: NotRequired[bool]
    exact: NotRequired[bool]


class ResponseTokenCount(TokenCount):
    """
    A TokenCount, with the tag that OpenAI's SDK demands.
    """

    object: Literal['response.input_tokens']


class ServedModel(TypedDict):
    """
    A model. What is unknown is absent, never zero.
    """

    id: str
    object: NotRequired[Literal['model']]
    created: NotRequired[int]
    owned_by: NotRequired[str]
    context_length: NotRequired[int]
    pricing: NotRequired[ModelPricing]
    type: NotRequired[Literal['model']]
    display_name: NotRequired[str]
    created_at: NotRequired[str]
    lifecycle: NotRequired[Literal['active', 'deprecated']]
    max_input_tokens: NotRequired[int]
    max_tokens: NotRequired[int]


class ModelMetadata(TypedDict):
    """
    A model's id and details.
    """

    model_name: str
    model_info: ModelInfo


class ModelCatalog(TypedDict):
    """
    Every published model.
    """

    currency: Literal['USD']
    unit: Literal['per_million_tokens']
    data: list[CatalogEntry]


class ModelList(TypedDict):
    """
    The models that serve now, in one page.
    """

    object: Literal['list']
    data: list[ServedModel]
    has_more: NotRequired[bool]
    first_id: NotRequired[str | None]
    last_id: NotRequired[str | None]


class ModelMetadataList(TypedDict):
    """
    The models that serve now, with their capabilities.
    """

    data: list[ModelMetadata]
