# Generated from openapi.json by `tox -e codegen`. Do not edit.

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, Union


class ErrorDetail(TypedDict):
    """
    Why a request was refused.
    """

    message: str
    type: str
    code: NotRequired[str | None]
    param: NotRequired[str | None]
    details: NotRequired[dict[str, Any]]


ModelId: TypeAlias = str


class TokenBreakdown(TypedDict):
    """
    Where the input tokens go, measured by leaving parts out. The four sum to `input_tokens`.
    """

    content: int
    tools: int
    scaffolding: int
    images: int


class NamedModel(TypedDict):
    """
    A model, with the fields that Google's and Cohere's SDKs read.
    """

    name: str
    displayName: NotRequired[str]
    description: NotRequired[str]
    inputTokenLimit: NotRequired[int]
    outputTokenLimit: NotRequired[int]
    supportedGenerationMethods: NotRequired[list[str]]
    endpoints: NotRequired[list[str]]
    context_length: NotRequired[int]


class ModelPricing(TypedDict):
    """
    Dollars per million tokens, unless the name gives another unit.
    """

    input: float
    output: float
    cached_input: NotRequired[float]
    cache_write: NotRequired[float]
    training: NotRequired[float]
    per_image: NotRequired[float]
    per_search: NotRequired[float]
    per_audio_minute: NotRequired[float]
    per_million_characters: NotRequired[float]
    reported_cost: NotRequired[float]
    cache_write_1h: NotRequired[float]
    audio_input: NotRequired[float]
    cached_audio_input: NotRequired[float]
    audio_output: NotRequired[float]
    image_input: NotRequired[float]
    cached_image_input: NotRequired[float]
    image_output: NotRequired[float]
    video_input: NotRequired[float]
    video_output: NotRequired[float]
    above: NotRequired[list[dict[str, Any]]]
    tiers: NotRequired[dict[str, dict[str, Any]]]
    variants: NotRequired[list[dict[str, Any]]]
    per_web_search: NotRequired[float]
    per_code_execution: NotRequired[float]


class TeamStanding(TypedDict):
    """
    What the keys of a team share.
    """

    name: str
    balance: str
    renews_at: str | None
    tpm: int | None
    rpm: int | None


class BudgetStanding(TypedDict):
    """
    A budget that binds the caller.
    """

    of: str
    budget: str
    used: str
    left: str
    period: str | None
    renews_at: str | None


class ModelInfo(TypedDict):
    """
    Limits, capabilities and dollars per token; `pricing` has every rate, per million. What is unknown is absent, never zero.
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
    cache_creation_input_token_cost_above_1hr: NotRequired[float]
    input_cost_per_audio_token: NotRequired[float]
    cache_read_input_audio_token_cost: NotRequired[float]
    output_cost_per_audio_token: NotRequired[float]
    input_cost_per_image_token: NotRequired[float]
    output_cost_per_image_token: NotRequired[float]
    pricing: NotRequired[ModelPricing]


class ToolOffer(TypedDict):
    """
    A tool that the gateway runs, on any model. A provider's own tool is charged by the model's `pricing` instead.
    """

    type: str
    server: NotRequired[str]
    perCall: float


class RouteFailure(TypedDict):
    """
    When and how a route last failed.
    """

    at: int
    kind: str


class CatalogOffer(TypedDict):
    """
    A model and every rate that can apply to it. A null rate is unpublished; cached input and cache writes then cost the same as other input.
    """

    id: str
    name: str
    bestFor: str
    task: NotRequired[str]
    maxOutputTokens: NotRequired[int | None]
    supports: list[str]
    serving: bool
    lastFailure: NotRequired[RouteFailure | None]
    inputPerMillionTokens: NotRequired[float | None]
    cachedInputPerMillionTokens: NotRequired[float | None]
    cacheWritePerMillionTokens: NotRequired[float | None]
    outputPerMillionTokens: NotRequired[float | None]
    trainingPerMillionTokens: NotRequired[float | None]
    perImage: NotRequired[float | None]
    perSearch: NotRequired[float | None]
    perAudioMinute: NotRequired[float | None]
    perMillionCharacters: NotRequired[float | None]
    pricing: NotRequired[ModelPricing | None]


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


Metadata: TypeAlias = dict[str, str]


class Page(TypedDict):
    """
    Where a page stands in its list. Give `last_id` as `after` to get the next.
    """

    object: Literal['list']
    first_id: str | None
    last_id: str | None
    has_more: bool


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


class ChatStreamOptions(TypedDict):
    """
    How a stream is written.
    """

    include_usage: NotRequired[bool | None]
    include_obfuscation: NotRequired[bool | None]


class ChatLooseFunctionCall(TypedDict):
    """
    A function's name, and its arguments as text, as an object, or not at all.
    """

    name: str
    arguments: NotRequired[str | dict[str, Any] | None]


class ChatReasoningDetail(TypedDict):
    """
    Reasoning that its provider has signed or encrypted. Send it back unchanged with its message.
    """

    type: str
    data: NotRequired[str | None]
    index: NotRequired[int | None]


class ChatCacheControl(TypedDict):
    """
    Asks a provider that caches on request to keep the prompt up to here. Other routes drop it.
    """

    type: NotRequired[Literal['ephemeral']]
    ttl: NotRequired[Literal['5m', '1h']]


class ChatTextPart(TypedDict):
    """
    Text.
    """

    cache_control: NotRequired[ChatCacheControl | None]
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]
    type: Literal['text']
    text: str


class ChatImage(TypedDict):
    """
    Where a picture is.
    """

    url: str
    detail: NotRequired[Literal['auto', 'low', 'high', 'original'] | None]


class ChatAudio(TypedDict):
    """
    A recording's bytes in base64, and their format.
    """

    data: str
    format: Literal['wav', 'mp3', 'flac', 'ogg', 'aac']


class ChatFile(TypedDict):
    """
    A document's bytes and name.
    """

    file_data: NotRequired[str | None]
    filename: NotRequired[str | None]
    file_id: NotRequired[str | None]


class ChatRefusalPart(TypedDict):
    """
    A past refusal, read as the assistant's text.
    """

    type: Literal['refusal']
    refusal: str


class ChatFunction(TypedDict):
    """
    A function's name, purpose and arguments.
    """

    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]
    strict: NotRequired[bool | None]


class ChatFlatGrammarFormat(TypedDict):
    """
    A grammar, written as in Responses.
    """

    type: Literal['grammar']
    definition: str
    syntax: Literal['lark', 'regex']


class ChatHostedTool(TypedDict):
    """
    A tool that a provider would run. The gateway runs web search and `mcp_toolset` where the operator has set them up. Otherwise web search among other tools is left out, and named in `X-Omitted-Tools`. Any other is refused.
    """

    type: str


class ChatFlatChoice(TypedDict):
    """
    Picks one tool, as in Responses or Messages.
    """

    type: Literal['function', 'custom', 'tool']
    name: str


class ChatModeChoice(TypedDict):
    """
    A mode, as in Messages. `any` means `required`.
    """

    type: Literal['auto', 'none', 'any', 'required']


class ChatGrammar(TypedDict):
    """
    A grammar and its notation.
    """

    definition: str
    syntax: Literal['lark', 'regex']


class ChatToolName(TypedDict):
    """
    Names a tool.
    """

    name: str


class ChatFunctionChoice(TypedDict):
    """
    Picks one function.
    """

    type: Literal['function']
    function: ChatToolName


class ChatCustomChoice(TypedDict):
    """
    Picks one custom tool.
    """

    type: Literal['custom']
    custom: ChatToolName


class ChatAllowedTools(TypedDict):
    """
    The tools on offer, and whether one must be called.
    """

    mode: Literal['auto', 'required']
    tools: list[ChatFunctionChoice | ChatCustomChoice]


class ChatFunctionCall(TypedDict):
    """
    A function's name, and its arguments as JSON text.
    """

    name: str
    arguments: str


class ChatCustomCall(TypedDict):
    """
    A custom tool's name and input.
    """

    name: str
    input: str


class ChatTextFormat(TypedDict):
    """
    Any text.
    """

    type: Literal['text']


class ChatJsonObjectFormat(TypedDict):
    """
    Any JSON object.
    """

    type: Literal['json_object']


class ChatJsonSchema(TypedDict):
    """
    The schema that an answer must match.
    """

    name: NotRequired[str]
    description: NotRequired[str | None]
    schema: NotRequired[dict[str, Any] | None]
    strict: NotRequired[bool | None]


ChatFinishReason: TypeAlias = Literal[
    'stop', 'length', 'tool_calls', 'content_filter', 'function_call'
]


class ChatTopLogprob(TypedDict):
    """
    A token that could have been chosen.
    """

    token: str
    logprob: float
    bytes: list[int] | None


class ChatPromptDetails(TypedDict):
    """
    The shares of the prompt that may have a rate of their own. An absent one is 0.
    """

    cached_tokens: NotRequired[int]
    cache_write_tokens: NotRequired[int]
    cache_write_1h_tokens: NotRequired[int]
    audio_tokens: NotRequired[int]
    cached_audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    cached_image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class InputShares(TypedDict):
    """
    The shares of the whole prompt that may have a rate of their own. An absent one is 0.
    """

    cache_write_1h_tokens: NotRequired[int]
    audio_tokens: NotRequired[int]
    cached_audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    cached_image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class OutputShares(TypedDict):
    """
    The shares of the output that were not text. An absent one is 0.
    """

    audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class ChatCompletionDetails(TypedDict):
    """
    The output tokens that went on thinking or were not text, where the model reports them.
    """

    reasoning_tokens: NotRequired[int]
    audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class ChatStreamEvent(TypedDict):
    """
    One server-sent event of a chat stream. It holds a chunk, the closing `[DONE]`, or an error that ends the stream.
    """

    data: Literal['[DONE]'] | str


class ChatFunctionDelta(TypedDict):
    """
    The name in a call's first piece, and more of the arguments in each.
    """

    name: NotRequired[str | None]
    arguments: str


class MessagesThinkingBlock(TypedDict):
    """
    The model's reasoning. Send it back unchanged.
    """

    type: Literal['thinking']
    thinking: str
    signature: NotRequired[str | None]


class MessagesRedactedThinkingBlock(TypedDict):
    """
    Reasoning without its text. It goes only to the upstream that made it.
    """

    type: Literal['redacted_thinking']
    data: str


class MessagesHostedBlock(TypedDict):
    """
    A block of one of Anthropic's hosted features. Another provider's model does without a search's blocks, and refuses the rest.
    """

    type: Literal[
        'server_tool_use',
        'web_search_tool_result',
        'web_fetch_tool_result',
        'code_execution_tool_result',
        'bash_code_execution_tool_result',
        'text_editor_code_execution_tool_result',
        'tool_search_tool_result',
        'advisor_tool_result',
        'container_upload',
        'browser_state',
        'mcp_tool_use',
        'mcp_tool_result',
        'mcp_tool_listing',
        'compaction',
        'fallback',
        'tool_addition',
        'tool_removal',
    ]


class MessagesBase64Source(TypedDict):
    """
    Bytes, sent inline.
    """

    type: Literal['base64']
    media_type: str
    data: str


class MessagesUrlSource(TypedDict):
    """
    A web address. Only the model's provider fetches it.
    """

    type: Literal['url']
    url: str


class MessagesTextSource(TypedDict):
    """
    A plain text.
    """

    type: Literal['text']
    media_type: NotRequired[str]
    data: str


class MessagesFileSource(TypedDict):
    """
    One of the team's stored files. A model that cannot take it gets its text.
    """

    type: Literal['file']
    file_id: str


class MessagesCitations(TypedDict):
    """
    Asks for citations. Sent to Anthropic; any other route refuses it.
    """

    enabled: NotRequired[bool]


class MessagesCacheControl(TypedDict):
    """
    Asks a provider that caches on request to keep the prompt up to here.
    """

    type: Literal['ephemeral']
    ttl: NotRequired[Literal['5m', '1h']]


class AnthropicTool(TypedDict):
    """
    A tool that the caller runs.
    """

    name: str
    description: NotRequired[str]
    input_schema: dict[str, Any]
    input_examples: NotRequired[list[dict[str, Any]]]
    strict: NotRequired[bool | None]
    allowed_callers: NotRequired[list[str]]
    cache_control: NotRequired[MessagesCacheControl | None]
    defer_loading: NotRequired[bool | None]
    eager_input_streaming: NotRequired[bool | None]


class MessagesHostedTool(TypedDict):
    """
    A tool that Anthropic defines, with no `input_schema`. It goes to Anthropic as it is. Bash, the text editor, memory and the computer reach another model as functions. Web search that cannot run is left out among other tools, and named in `X-Omitted-Tools`. Any other that cannot run is refused.
    """

    type: str
    name: NotRequired[str]
    display_width_px: NotRequired[int]
    display_height_px: NotRequired[int]
    enable_zoom: NotRequired[bool]
    max_characters: NotRequired[int | None]
    configs: NotRequired[dict[str, Any] | None]
    input_examples: NotRequired[list[dict[str, Any]]]
    allowed_callers: NotRequired[list[str]]
    cache_control: NotRequired[MessagesCacheControl | None]
    defer_loading: NotRequired[bool | None]
    max_uses: NotRequired[int | None]
    allowed_domains: NotRequired[list[Any] | None]
    blocked_domains: NotRequired[list[Any] | None]
    user_location: NotRequired[dict[str, Any] | None]
    max_content_tokens: NotRequired[int | None]
    citations: NotRequired[dict[str, Any] | None]
    url_sources: NotRequired[Any]
    use_cache: NotRequired[bool | None]
    response_inclusion: NotRequired[str | None]
    display_number: NotRequired[int | None]
    mcp_server_name: NotRequired[str | None]
    default_config: NotRequired[dict[str, Any] | None]


class MessagesToolChoice(TypedDict):
    """
    Whether the model may or must call a tool.
    """

    type: Literal['auto', 'any', 'tool', 'none']
    name: NotRequired[str]
    disable_parallel_tool_use: NotRequired[bool]


class MessagesBlockBinding(TypedDict):
    """
    For a Claude that binds past thinking to its prefix: what to do when the prefix has changed. By default, that thinking is dropped.
    """

    prefix_mismatch_behavior: NotRequired[str | None]


class MessagesThinking(TypedDict):
    """
    Turns thinking on, and asks for thinking blocks. `disabled` and `between_tools` turn it off; a model that always thinks then gets its least effort.
    """

    type: Literal['enabled', 'adaptive', 'between_tools', 'disabled']
    budget_tokens: NotRequired[int]
    block_binding: NotRequired[MessagesBlockBinding | None]
    display: NotRequired[str | None]


class MessagesOutputFormat(TypedDict):
    """
    The answer must be JSON that matches a schema.
    """

    type: Literal['json_schema']
    schema: dict[str, Any]


class MessagesContextEdit(TypedDict):
    """
    One way to trim the history.
    """

    type: str


class MessagesStopDetails(TypedDict):
    """
    Present when a content filter, or the model's refusal, ended the answer.
    """

    type: Literal['refusal']


class MessagesCacheCreation(TypedDict):
    """
    Cache writes by their lifetime. Absent unless some are kept for an hour.
    """

    ephemeral_5m_input_tokens: int
    ephemeral_1h_input_tokens: int


class MessagesOutputDetails(TypedDict):
    """
    How much of the output was thinking, or not text. Absent if none was reported.
    """

    thinking_tokens: int
    audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class MessagesStreamEvent(TypedDict):
    """
    One server-sent event. Its name is also the `type` of its data.
    """

    event: Literal[
        'message_start',
        'content_block_start',
        'content_block_delta',
        'content_block_stop',
        'message_delta',
        'message_stop',
        'error',
        'ping',
    ]
    data: str


class MessagesTextDelta(TypedDict):
    """
    More text.
    """

    type: Literal['text_delta']
    text: str


class MessagesInputDelta(TypedDict):
    """
    More of a call's input, as JSON text.
    """

    type: Literal['input_json_delta']
    partial_json: str


class MessagesThinkingDelta(TypedDict):
    """
    More reasoning.
    """

    type: Literal['thinking_delta']
    thinking: str


class MessagesSignatureDelta(TypedDict):
    """
    A thinking block's whole signature, just before its end.
    """

    type: Literal['signature_delta']
    signature: str


class MessagesBlockStopEvent(TypedDict):
    """
    A block ends.
    """

    type: Literal['content_block_stop']
    index: int


class MessagesEnding(TypedDict):
    """
    Why the answer ended.
    """

    stop_reason: (
        Literal[
            'end_turn',
            'max_tokens',
            'stop_sequence',
            'tool_use',
            'refusal',
            'pause_turn',
            'compaction',
            'model_context_window_exceeded',
            'server_timeout',
            'schema_enforcement_failed',
        ]
        | None
    )
    stop_sequence: str | None
    stop_details: NotRequired[MessagesStopDetails | None]


class MessagesStopEvent(TypedDict):
    """
    The end of an answer that succeeded.
    """

    type: Literal['message_stop']


class ResponsesReasoningOptions(TypedDict):
    """
    How hard the model thinks, and what it shows of that.
    """

    effort: NotRequired[
        Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] | None
    ]
    summary: NotRequired[Literal['auto', 'concise', 'detailed', 'none'] | None]
    generate_summary: NotRequired[str | None]
    context: NotRequired[str | None]
    mode: NotRequired[str | None]
    experimental: NotRequired[dict[str, Any] | None]


class ResponsesPlainFormat(TypedDict):
    """
    Any text, or any JSON object.
    """

    type: Literal['text', 'json_object']


class ResponsesSchemaFormat(TypedDict):
    """
    JSON that matches a schema.
    """

    type: Literal['json_schema']
    name: str
    schema: dict[str, Any]
    description: NotRequired[str | None]
    strict: NotRequired[bool | None]


ResponsesFunctionTool = TypedDict(
    'ResponsesFunctionTool',
    {
        'name': str,
        'description': NotRequired[str | None],
        'defer_loading': NotRequired[bool | None],
        'allowed_callers': NotRequired[list[Literal['direct', 'programmatic']] | None],
        'async': NotRequired[bool | None],
        'type': Literal['function'],
        'parameters': NotRequired[dict[str, Any] | None],
        'strict': NotRequired[bool | None],
        'output_schema': NotRequired[dict[str, Any] | None],
    },
)


class ResponsesFreeText(TypedDict):
    """
    A custom tool's input may be any text.
    """

    type: Literal['text']


class ResponsesGrammar(TypedDict):
    """
    The grammar of a custom tool's input. OpenAI enforces it; another model is only shown it.
    """

    type: Literal['grammar']
    syntax: Literal['lark', 'regex']
    definition: str


class ResponsesSearchTool(TypedDict):
    """
    A search for more tools. Only OpenAI takes one that the client does not run.
    """

    type: Literal['tool_search']
    execution: NotRequired[Literal['server', 'client']]
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]


class ResponsesHostedTool(TypedDict):
    """
    A tool that runs at the provider, where that is OpenAI; or at the gateway, where the operator has set it up.
    """

    type: Literal[
        'web_search',
        'web_search_2025_08_26',
        'web_search_preview',
        'web_search_preview_2025_03_11',
        'code_interpreter',
        'image_generation',
        'mcp',
        'clock',
        'programmatic_tool_calling',
        'video_read',
    ]
    search_context_size: NotRequired[str | None]
    user_location: NotRequired[dict[str, Any] | None]
    filters: NotRequired[dict[str, Any] | None]
    external_web_access: NotRequired[bool | None]
    search_content_types: NotRequired[list[Any] | None]
    image_settings: NotRequired[dict[str, Any] | None]
    server_label: NotRequired[str | None]
    server_url: NotRequired[str | None]
    server_description: NotRequired[str | None]
    connector_id: NotRequired[str | None]
    authorization: NotRequired[str | None]
    headers: NotRequired[dict[str, Any] | None]
    allowed_tools: NotRequired[Any]
    require_approval: NotRequired[Any]
    container: NotRequired[Any]
    partial_images: NotRequired[int | None]


class ResponsesBuiltInTool(TypedDict):
    """
    A tool that the client runs, whose schema OpenAI fixes. The model sees a function.
    """

    type: Literal[
        'apply_patch', 'computer', 'computer_use_preview', 'local_shell', 'shell'
    ]
    environment: NotRequired[str | dict[str, Any] | None]
    display_width: NotRequired[int | None]
    display_height: NotRequired[int | None]


class ResponsesHybridSearch(TypedDict):
    """
    What meaning and words each weigh in a score: 0.6 and 0.4 by default.
    """

    embedding_weight: float
    text_weight: float


class ResponsesNamedChoice(TypedDict):
    """
    The one tool to call.
    """

    type: Literal['function', 'custom']
    name: str
    namespace: NotRequired[str | None]


class ResponsesToolReference(TypedDict):
    """
    Points at a tool, or at a whole namespace.
    """

    type: str
    name: NotRequired[str | None]
    namespace: NotRequired[str | None]


class ResponsesHostedChoice(TypedDict):
    """
    Demands a hosted or built-in tool. One that cannot run is refused.
    """

    type: Literal[
        'web_search',
        'web_search_preview',
        'web_search_preview_2025_03_11',
        'file_search',
        'code_interpreter',
        'image_generation',
        'mcp',
        'programmatic_tool_calling',
        'apply_patch',
        'computer',
        'computer_use',
        'computer_use_preview',
        'shell',
        'local_shell',
    ]


class ResponsesTextPart(TypedDict):
    """
    Text.
    """

    type: Literal['input_text', 'output_text', 'text']
    text: str
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]


class ResponsesRefusalPart(TypedDict):
    """
    A model's refusal to answer. In a request, it goes as text.
    """

    type: Literal['refusal']
    refusal: str


class ResponsesImagePart(TypedDict):
    """
    An image, as a web address, a base64 data URL or a `file_id`.
    """

    type: Literal['input_image']
    image_url: str
    detail: NotRequired[str | None]
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]


class ResponsesFilePart(TypedDict):
    """
    A document, as a web address, in base64 (bare, or as a data URL), or as a `file_id`.
    """

    type: Literal['input_file']
    file_data: NotRequired[str | None]
    file_url: NotRequired[str | None]
    filename: NotRequired[str | None]
    detail: NotRequired[str | None]
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]


class ResponsesAudioData(TypedDict):
    """
    Sound in base64.
    """

    data: str
    format: str


class ResponsesFunctionCall(TypedDict):
    """
    The model's call to a function.
    """

    type: Literal['function_call']
    id: NotRequired[str | None]
    call_id: str
    name: str
    namespace: NotRequired[str | None]
    arguments: str
    status: NotRequired[Literal['in_progress', 'completed', 'incomplete'] | None]


class ResponsesCustomCall(TypedDict):
    """
    The model's call to a custom tool.
    """

    type: Literal['custom_tool_call']
    id: NotRequired[str | None]
    call_id: str
    name: str
    namespace: NotRequired[str | None]
    input: str
    status: NotRequired[Literal['in_progress', 'completed', 'incomplete'] | None]


class ResponsesBuiltInCall(TypedDict):
    """
    The model's call to a built-in tool that the client runs.
    """

    type: Literal['shell_call', 'local_shell_call', 'apply_patch_call', 'computer_call']
    id: NotRequired[str | None]
    call_id: NotRequired[str | None]
    action: NotRequired[dict[str, Any] | None]
    actions: NotRequired[list[dict[str, Any]] | None]
    operation: NotRequired[dict[str, Any] | None]
    pending_safety_checks: NotRequired[list[dict[str, Any]] | None]
    status: NotRequired[Literal['in_progress', 'completed', 'incomplete'] | None]


class ResponsesBuiltInOutput(TypedDict):
    """
    What a built-in tool gave back.
    """

    type: Literal[
        'shell_call_output',
        'local_shell_call_output',
        'apply_patch_call_output',
        'computer_call_output',
    ]
    id: NotRequired[str | None]
    call_id: NotRequired[str | None]
    output: NotRequired[str | list[dict[str, Any]] | dict[str, Any] | None]
    status: NotRequired[str | None]


class ResponsesFileSearchResult(TypedDict):
    """
    A passage that the model was shown.
    """

    file_id: NotRequired[str | None]
    filename: NotRequired[str | None]
    text: NotRequired[str | None]
    score: NotRequired[float | None]
    attributes: NotRequired[dict[str, Any] | None]


class ResponsesReasoningText(TypedDict):
    """
    A passage of reasoning, or of its summary.
    """

    type: Literal['summary_text', 'reasoning_text', 'text']
    text: str


class ResponsesSearchCall(TypedDict):
    """
    The model's search for more tools, which the client runs.
    """

    type: Literal['tool_search_call']
    id: NotRequired[str | None]
    call_id: NotRequired[str | None]
    execution: NotRequired[Literal['server', 'client']]
    arguments: Any
    status: NotRequired[Literal['in_progress', 'completed', 'incomplete'] | None]


class ResponsesCompactionItem(TypedDict):
    """
    A compacted conversation. The model gets its system messages and its summary.
    """

    type: Literal['compaction']
    id: NotRequired[str | None]
    encrypted_content: str


class ResponsesItemReference(TypedDict):
    """
    Stands for an item of a stored response or conversation.
    """

    type: NotRequired[Literal['item_reference'] | None]
    id: str


class ResponsesHostedItem(TypedDict):
    """
    An item of one of OpenAI's hosted features. Another provider's model does without a search's items, and refuses the rest.
    """

    type: Literal[
        'item_reference',
        'compaction',
        'compaction_trigger',
        'configuration_update',
        'reasoning_deadline',
        'current_time_reminder',
        'web_search_call',
        'code_interpreter_call',
        'image_generation_call',
        'clock_call',
        'clock_call_output',
        'mcp_list_tools',
        'mcp_approval_request',
        'mcp_approval_response',
        'mcp_call',
        'program',
        'program_output',
        'video_metadata_call',
        'video_metadata_call_output',
        'video_read_call',
        'video_read_call_output',
    ]


class ResponsesFileCitation(TypedDict):
    """
    The file that supports the text before `index`, which counts Unicode code points.
    """

    type: Literal['file_citation']
    file_id: str
    filename: str
    index: int


class ResponsesLogprob(TypedDict):
    """
    How likely a token was, and its likeliest rivals.
    """

    token: str
    logprob: float
    bytes: list[int]
    top_logprobs: NotRequired[list[ResponsesLogprob]]


class ResponsesInputDetails(TypedDict):
    """
    The shares of the prompt that may have a rate of their own. An absent one is 0.
    """

    cached_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: NotRequired[int]
    audio_tokens: NotRequired[int]
    cached_audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    cached_image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class ResponsesOutputDetails(TypedDict):
    """
    The shares of the output that were reasoning, or not text.
    """

    reasoning_tokens: int
    audio_tokens: NotRequired[int]
    image_tokens: NotRequired[int]
    video_tokens: NotRequired[int]


class ResponsesFailure(TypedDict):
    """
    Why a stream failed after it had begun, or why a background response failed.
    """

    code: str
    message: str
    type: NotRequired[str]


class ResponsesIncompleteDetails(TypedDict):
    """
    Why an answer stopped early.
    """

    reason: Literal['max_output_tokens', 'content_filter']


class ResponsesStreamEvent(TypedDict):
    """
    One server-sent event. Its name is its data's `type`. The last has no name, and the data `[DONE]`.
    """

    event: NotRequired[str]
    data: Literal['[DONE]'] | str


class ResponsesSummaryEvent(TypedDict):
    """
    A reasoning item's summary begins or ends.
    """

    sequence_number: int
    output_index: int
    item_id: str
    type: Literal[
        'response.reasoning_summary_part.added', 'response.reasoning_summary_part.done'
    ]
    summary_index: int
    part: ResponsesReasoningText


class ResponsesDeltaEvent(TypedDict):
    """
    More text, reasoning or arguments. A custom tool's input comes in one piece.
    """

    sequence_number: int
    output_index: int
    item_id: str
    type: Literal[
        'response.output_text.delta',
        'response.reasoning_summary_text.delta',
        'response.function_call_arguments.delta',
        'response.custom_tool_call_input.delta',
        'response.refusal.delta',
    ]
    content_index: NotRequired[int]
    summary_index: NotRequired[int]
    delta: str
    logprobs: NotRequired[list[ResponsesLogprob]]


class ResponsesDoneEvent(TypedDict):
    """
    All of an item's deltas joined, as `text`, `refusal`, `arguments` or `input`.
    """

    sequence_number: int
    output_index: int
    item_id: str
    type: Literal[
        'response.output_text.done',
        'response.reasoning_summary_text.done',
        'response.function_call_arguments.done',
        'response.custom_tool_call_input.done',
        'response.refusal.done',
    ]
    content_index: NotRequired[int]
    summary_index: NotRequired[int]
    text: NotRequired[str]
    arguments: NotRequired[str]
    input: NotRequired[str]
    logprobs: NotRequired[list[ResponsesLogprob]]
    refusal: NotRequired[str]


class ResponsesCodeEvent(TypedDict):
    """
    A call of the code interpreter begins, has its code, runs or has ended.
    """

    type: Literal[
        'response.code_interpreter_call.in_progress',
        'response.code_interpreter_call_code.delta',
        'response.code_interpreter_call_code.done',
        'response.code_interpreter_call.interpreting',
        'response.code_interpreter_call.completed',
    ]
    sequence_number: int
    output_index: int
    item_id: str
    delta: NotRequired[str]
    code: NotRequired[str]


class ResponsesContainerCitation(TypedDict):
    """
    A file that code has made, for the characters of a link to it; or for none, at the end of the text.
    """

    type: Literal['container_file_citation']
    container_id: str
    file_id: str
    filename: str
    start_index: int
    end_index: int


class ResponsesFileSearchEvent(TypedDict):
    """
    A search begins, runs or has ended.
    """

    type: Literal[
        'response.file_search_call.in_progress',
        'response.file_search_call.searching',
        'response.file_search_call.completed',
    ]
    sequence_number: int
    output_index: int
    item_id: str


class ResponsesErrorEvent(TypedDict):
    """
    A background response's events can no longer be read. The response itself may go on.
    """

    type: Literal['error']
    error: ResponsesFailure


class ResponsesDeletion(TypedDict):
    """
    A response or a conversation is gone.
    """

    id: str
    object: Literal['response.deleted', 'conversation.deleted']
    deleted: bool


class ConversationReference(TypedDict):
    """
    Names a conversation.
    """

    id: str


class Conversation(TypedDict):
    """
    A list of items that responses read and add to.
    """

    id: str
    object: Literal['conversation']
    created_at: int
    metadata: dict[str, str]


class GeminiBlob(TypedDict):
    """
    Media, in the request itself.
    """

    mimeType: NotRequired[str | None]
    data: str
    displayName: NotRequired[str | None]


class GeminiFileData(TypedDict):
    """
    One of the team's files, or media at an address, which only an upstream ever fetches.
    """

    fileUri: NotRequired[str | None]
    mimeType: NotRequired[str | None]
    displayName: NotRequired[str | None]


class GeminiMediaResolution(TypedDict):
    """
    How closely the model looks at one picture.
    """

    level: NotRequired[
        Literal[
            'MEDIA_RESOLUTION_UNSPECIFIED',
            'MEDIA_RESOLUTION_LOW',
            'MEDIA_RESOLUTION_MEDIUM',
            'MEDIA_RESOLUTION_HIGH',
            'MEDIA_RESOLUTION_ULTRA_HIGH',
            'media_resolution_unspecified',
            'media_resolution_low',
            'media_resolution_medium',
            'media_resolution_high',
            'media_resolution_ultra_high',
        ]
        | None
    ]
    numTokens: NotRequired[int | None]


class GeminiFunctionCall(TypedDict):
    """
    A call that the model made.
    """

    id: NotRequired[str | None]
    name: str
    args: NotRequired[dict[str, Any] | None]
    partialArgs: NotRequired[list[Any] | None]
    willContinue: NotRequired[bool | None]


class GeminiFunction(TypedDict):
    """
    A function that the model may call. Schemas may be in Google's form (upper-case types, `nullable`), and go upstream as JSON Schema.
    """

    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]
    parametersJsonSchema: NotRequired[dict[str, Any] | None]
    response: NotRequired[dict[str, Any] | None]
    responseJsonSchema: NotRequired[dict[str, Any] | None]
    behavior: NotRequired[
        Literal[
            'UNSPECIFIED',
            'BLOCKING',
            'NON_BLOCKING',
            'unspecified',
            'blocking',
            'non_blocking',
        ]
        | None
    ]


class GeminiCallingConfig(TypedDict):
    """
    Whether the model must call a function. Calls are sent whole, whatever `streamFunctionCallArguments` says.
    """

    mode: NotRequired[
        Literal[
            'MODE_UNSPECIFIED',
            'AUTO',
            'ANY',
            'NONE',
            'VALIDATED',
            'mode_unspecified',
            'auto',
            'any',
            'none',
            'validated',
        ]
        | None
    ]
    allowedFunctionNames: NotRequired[list[str] | None]
    streamFunctionCallArguments: NotRequired[bool | None]


class GeminiSafetySetting(TypedDict):
    """
    A filter on one kind of harm.
    """

    category: NotRequired[str | None]
    threshold: NotRequired[str | None]


class GeminiTextFormat(TypedDict):
    """
    The newer place of `responseMimeType` and `responseJsonSchema`.
    """

    mimeType: NotRequired[str | None]
    schema: NotRequired[dict[str, Any] | None]


class GeminiThinkingConfig(TypedDict):
    """
    Any setting but a budget of 0 turns thinking on.
    """

    includeThoughts: NotRequired[bool | None]
    thinkingBudget: NotRequired[int | None]
    thinkingLevel: NotRequired[
        Literal[
            'THINKING_LEVEL_UNSPECIFIED',
            'MINIMAL',
            'LOW',
            'MEDIUM',
            'HIGH',
            'XHIGH',
            'thinking_level_unspecified',
            'minimal',
            'low',
            'medium',
            'high',
            'xhigh',
        ]
        | None
    ]


class GeminiAnswerPart(TypedDict):
    """
    Text, reasoning or a whole call.
    """

    text: NotRequired[str]
    thought: NotRequired[bool]
    functionCall: NotRequired[GeminiFunctionCall]
    thoughtSignature: NotRequired[str]
    inlineData: NotRequired[GeminiBlob]
    fileData: NotRequired[GeminiFileData]


class GeminiLogprob(TypedDict):
    """
    A token and its log probability.
    """

    token: str
    logProbability: float


class GeminiModalityTokens(TypedDict):
    """
    The tokens of one modality.
    """

    modality: str
    tokenCount: int


class GeminiStreamEvent(TypedDict):
    """
    One server-sent event. There is no `[DONE]`. A fault ends the stream with a bare GeminiError, without `data:`, which is the form that Gemini CLI retries on.
    """

    data: NotRequired[str]


class GeminiViolation(TypedDict):
    """
    A quota that is used up.
    """

    quotaId: str
    description: str


class CohereText(TypedDict):
    """
    Text.
    """

    type: Literal['text']
    text: str


class CohereThought(TypedDict):
    """
    The model's thinking.
    """

    type: Literal['thinking']
    thinking: str
    signature: NotRequired[str | None]


class CohereImageUrl(TypedDict):
    """
    Where an image is.
    """

    url: str
    detail: NotRequired[Literal['auto', 'low', 'high'] | None]


class CohereDocument(TypedDict):
    """
    Material for the model to draw on.
    """

    data: dict[str, Any] | str
    id: NotRequired[str | None]


class CohereFunction(TypedDict):
    """
    A function's name, purpose and JSON Schema.
    """

    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]


class CohereFunctionCall(TypedDict):
    """
    The function called, and its arguments as JSON text.
    """

    name: str
    arguments: NotRequired[str | None]


class CohereCitationOptions(TypedDict):
    """
    Answers carry no citations, so a mode that asks for them is refused.
    """

    mode: NotRequired[Literal['ENABLED', 'DISABLED', 'FAST', 'ACCURATE', 'OFF'] | None]


class CohereResponseFormat(TypedDict):
    """
    Plain text, or a JSON object that may be held to a schema.
    """

    type: Literal['text', 'json_object']
    json_schema: NotRequired[dict[str, Any] | None]
    schema: NotRequired[dict[str, Any] | None]


class CohereThinking(TypedDict):
    """
    Turns thinking on or off. It comes back in `content` only when `enabled`.
    """

    type: NotRequired[Literal['enabled', 'disabled']]
    token_budget: NotRequired[int | None]


CohereFinishReason: TypeAlias = Literal[
    'COMPLETE', 'STOP_SEQUENCE', 'MAX_TOKENS', 'TOOL_CALL', 'ERROR'
]


class CohereLogprobs(TypedDict):
    """
    The log probabilities of the tokens that make up a piece of text.
    """

    text: str
    token_ids: list[int]
    logprobs: list[float]


class CohereTokens(TypedDict):
    """
    Tokens read and written. Output includes thinking.
    """

    input_tokens: int
    output_tokens: int


class CohereStreamEvent(TypedDict):
    """
    One server-sent event of a Cohere stream, or the closing `[DONE]`.
    """

    event: NotRequired[str]
    data: Literal['[DONE]'] | str


class CohereContentDelta(TypedDict):
    """
    More text or thinking. The first piece has the type, and the last may have a signature.
    """

    type: NotRequired[Literal['text', 'thinking']]
    text: NotRequired[str]
    thinking: NotRequired[str]
    signature: NotRequired[str]


class CohereFunctionDelta(TypedDict):
    """
    More of a call's arguments.
    """

    name: NotRequired[str]
    arguments: str


class CohereError(TypedDict):
    """
    A refusal, as Cohere's SDK reads it.
    """

    message: str
    code: str
    param: NotRequired[str]


InputItem: TypeAlias = str


EmbeddingToken: TypeAlias = int


EmbeddingTokens: TypeAlias = list[EmbeddingToken]
"""
One input, in the model's own token ids.
"""


class Embedding(TypedDict):
    """
    One input's vector, in the encoding that was asked for.
    """

    object: Literal['embedding']
    index: int
    embedding: str | list[float]


class EmbeddingUsage(TypedDict):
    """
    The tokens that were charged.
    """

    prompt_tokens: int
    total_tokens: int


class RerankDocument(TypedDict):
    """
    A document's text.
    """

    text: str


class RerankSpans(TypedDict):
    """
    Cohere's switch for marking passages. `enabled` is refused.
    """

    mode: Literal['enabled', 'disabled']


class RankedDocument(TypedDict):
    """
    One document's place in the request, and its score.
    """

    index: int
    relevance_score: float
    document: NotRequired[RerankDocument]


class RerankUsage(TypedDict):
    """
    What was charged, at whichever of the two rates the model has.
    """

    total_tokens: int
    search_units: int


class CohereBilledUnits(TypedDict):
    """
    What was charged.
    """

    input_tokens: int
    search_units: NotRequired[int]


Text: TypeAlias = str


class CohereEmbeddings(TypedDict):
    """
    The same vectors in each type that was asked for. The binary types pack the signs, eight to a byte.
    """

    float: NotRequired[list[list[float]]]
    base64: NotRequired[list[str]]
    int8: NotRequired[list[list[int]]]
    uint8: NotRequired[list[list[int]]]
    binary: NotRequired[list[list[int]]]
    ubinary: NotRequired[list[list[int]]]


class GeminiEmbedSettings(TypedDict):
    """
    How to embed an input. Each field may also be written in snake_case.
    """

    taskType: NotRequired[
        Literal[
            'TASK_TYPE_UNSPECIFIED',
            'RETRIEVAL_QUERY',
            'RETRIEVAL_DOCUMENT',
            'SEMANTIC_SIMILARITY',
            'CLASSIFICATION',
            'CLUSTERING',
            'QUESTION_ANSWERING',
            'FACT_VERIFICATION',
            'CODE_RETRIEVAL_QUERY',
        ]
        | None
    ]
    task_type: NotRequired[
        Literal[
            'TASK_TYPE_UNSPECIFIED',
            'RETRIEVAL_QUERY',
            'RETRIEVAL_DOCUMENT',
            'SEMANTIC_SIMILARITY',
            'CLASSIFICATION',
            'CLUSTERING',
            'QUESTION_ANSWERING',
            'FACT_VERIFICATION',
            'CODE_RETRIEVAL_QUERY',
        ]
        | None
    ]
    title: NotRequired[str | None]
    outputDimensionality: NotRequired[int | None]
    output_dimensionality: NotRequired[int | None]
    autoTruncate: NotRequired[bool | None]
    auto_truncate: NotRequired[bool | None]


class GeminiEmbedding(TypedDict):
    """
    A vector.
    """

    values: list[float]


class GeminiEmbedUsage(TypedDict):
    """
    The tokens that were charged.
    """

    promptTokenCount: int


class VertexInstance(TypedDict):
    """
    One text.
    """

    taskType: NotRequired[
        Literal[
            'TASK_TYPE_UNSPECIFIED',
            'RETRIEVAL_QUERY',
            'RETRIEVAL_DOCUMENT',
            'SEMANTIC_SIMILARITY',
            'CLASSIFICATION',
            'CLUSTERING',
            'QUESTION_ANSWERING',
            'FACT_VERIFICATION',
            'CODE_RETRIEVAL_QUERY',
        ]
        | None
    ]
    task_type: NotRequired[
        Literal[
            'TASK_TYPE_UNSPECIFIED',
            'RETRIEVAL_QUERY',
            'RETRIEVAL_DOCUMENT',
            'SEMANTIC_SIMILARITY',
            'CLASSIFICATION',
            'CLUSTERING',
            'QUESTION_ANSWERING',
            'FACT_VERIFICATION',
            'CODE_RETRIEVAL_QUERY',
        ]
        | None
    ]
    title: NotRequired[str | None]
    outputDimensionality: NotRequired[int | None]
    output_dimensionality: NotRequired[int | None]
    autoTruncate: NotRequired[bool | None]
    auto_truncate: NotRequired[bool | None]
    content: str


class VertexStatistics(TypedDict):
    """
    The counts sum to the tokens that were charged, and are shared out by the length of each text.
    """

    token_count: int
    truncated: NotRequired[bool]


CompletionTokenId: TypeAlias = int


class CompletionLogprobs(TypedDict):
    """
    How likely each token was, in four lists of one length. The first token of an echoed prompt has 0 and no alternatives.
    """

    tokens: list[str]
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]
    text_offset: list[int]


class CompletionStreamEvent(TypedDict):
    """
    One server-sent event of a completion. It holds a chunk, the closing `[DONE]`, or an error that ends the stream.
    """

    data: Literal['[DONE]'] | str


class ModerationTextPart(TypedDict):
    """
    Text to judge.
    """

    type: Literal['text']
    text: str


class ModerationImage(TypedDict):
    """
    Where a picture to judge is.
    """

    url: str


class ModerationResult(TypedDict):
    """
    The verdict on one input. Each of its maps has these keys: harassment, harassment/threatening, hate, hate/threatening, illicit, illicit/violent, self-harm, self-harm/instructions, self-harm/intent, sexual, sexual/minors, violence and violence/graphic.
    """

    flagged: bool
    categories: dict[str, bool | None]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[Literal['text', 'image']]]


UploadedFile: TypeAlias = bytes


class ImageOptions(TypedDict):
    """
    What every request for images has. The model judges the sizes, qualities and formats that it can make.
    """

    model: ModelId
    n: NotRequired[int | None]
    size: NotRequired[str | None]
    response_format: NotRequired[Literal['url', 'b64_json'] | None]
    user: NotRequired[str | None]


class ImageGenerationRequest(ImageOptions):
    """
    A prompt to draw.
    """

    prompt: str
    background: NotRequired[Literal['transparent', 'opaque', 'auto'] | None]
    complexity: NotRequired[Literal['low', 'medium', 'high'] | None]
    frame_count: NotRequired[int | None]
    frame_duration_ms: NotRequired[int | None]
    moderation: NotRequired[Literal['low', 'auto'] | None]
    output_compression: NotRequired[int | None]
    output_format: NotRequired[Literal['png', 'webp', 'jpeg', 'gif', 'svg'] | None]
    quality: NotRequired[
        Literal['low', 'medium', 'high', 'xhigh', 'max', 'auto', 'standard', 'hd']
        | None
    ]
    style: NotRequired[Literal['vivid', 'natural'] | None]
    stream: NotRequired[bool | None]
    partial_images: NotRequired[int | None]
    safety_identifier: NotRequired[str | None]
    svg: NotRequired[dict[str, Any] | None]


class ImageEditOptions(ImageGenerationRequest):
    """
    What an edit has, in whichever way its images are sent.
    """

    input_fidelity: NotRequired[Literal['high', 'low'] | None]
    encrypted_edit_state: NotRequired[str]
    store: NotRequired[bool]
    previous_request_id: NotRequired[str]


class ImageEditForm(ImageEditOptions):
    """
    An edit of uploaded images: PNG, JPEG or WebP, each of up to 50 MiB and 64 megapixels.
    """

    image: UploadedFile | list[UploadedFile]
    mask: NotRequired[UploadedFile]
    markup: NotRequired[UploadedFile]


class ImageReference(TypedDict):
    """
    An image within a JSON body.
    """

    image_url: NotRequired[str]
    file_id: NotRequired[str]


class ImageVariationForm(ImageOptions):
    """
    An uploaded image to vary.
    """

    image: UploadedFile


class GeneratedImage(TypedDict):
    """
    One image, in `b64_json` or in `url`.
    """

    b64_json: NotRequired[str]
    url: NotRequired[str]
    revised_prompt: NotRequired[str]
    encrypted_edit_state: NotRequired[str]


class ImageOutputTokens(TypedDict):
    """
    The output tokens of an image request, by kind. Previews are among the image tokens.
    """

    image_tokens: int
    text_tokens: int


class ImageInputTokens(TypedDict):
    """
    The input tokens of an image request, by kind.
    """

    image_tokens: int
    text_tokens: int


class ImageStreamEvent(TypedDict):
    """
    One server-sent event of an image stream. Previews come first, then every finished image; or an error ends the stream.
    """

    event: NotRequired[str]
    data: str


class RecordingForm(TypedDict):
    """
    An uploaded recording: mp3, wav, flac, ogg, m4a, webm or aac, whatever its name says.
    """

    file: UploadedFile
    model: ModelId
    prompt: NotRequired[str]
    temperature: NotRequired[float]


class TranslationForm(RecordingForm):
    """
    A recording to put into English text.
    """

    response_format: NotRequired[Literal['json', 'text', 'srt', 'verbose_json', 'vtt']]


KnownSpeakerReference: TypeAlias = str


class VoiceDetection(TypedDict):
    """
    How the model cuts a recording at its pauses.
    """

    type: Literal['server_vad']
    prefix_padding_ms: NotRequired[int]
    silence_duration_ms: NotRequired[int]
    threshold: NotRequired[float]


class AudioUsage(TypedDict):
    """
    The length that is charged, to the millisecond.
    """

    type: Literal['duration']
    seconds: float


class AudioInputTokens(TypedDict):
    """
    The input tokens of a transcription, by kind.
    """

    audio_tokens: int
    text_tokens: int


class SpokenLanguage(TypedDict):
    """
    A language that the model heard.
    """

    code: str


class TranscriptLogprob(TypedDict):
    """
    How likely the model found one token.
    """

    token: NotRequired[str]
    logprob: NotRequired[float]
    bytes: NotRequired[list[int]]


class TranscriptSegment(TypedDict):
    """
    A timed stretch of text. A measure that the model does not give is zero or empty.
    """

    id: int
    start: float
    end: float
    text: str
    seek: int
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


class SpeakerSegment(TypedDict):
    """
    A timed stretch of one speaker's words.
    """

    type: Literal['transcript.text.segment']
    id: str
    start: float
    end: float
    text: str
    speaker: str


class TranscriptWord(TypedDict):
    """
    One timed word.
    """

    word: str
    start: float
    end: float


class TranscriptStreamEvent(TypedDict):
    """
    One server-sent event of a transcription. The last has the whole text, or an error.
    """

    data: str


class TranscriptDelta(TypedDict):
    """
    More text.
    """

    type: Literal['transcript.text.delta']
    delta: str
    segment_id: NotRequired[str]
    logprobs: NotRequired[list[TranscriptLogprob]]


class CustomVoice(TypedDict):
    """
    A voice that the model's provider keeps.
    """

    id: str


class SpeechStreamEvent(TypedDict):
    """
    One server-sent event of speech. The last is the end, or an error.
    """

    data: str


class SpeechDelta(TypedDict):
    """
    More audio, in base64.
    """

    type: Literal['speech.audio.delta']
    audio: str


class SpeechUsage(TypedDict):
    """
    What is charged. The tokens are present on a model that is priced by them: text in, audio out.
    """

    characters: int
    input_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    total_tokens: NotRequired[int]


FilePurpose: TypeAlias = Literal[
    'assistants',
    'assistants_output',
    'batch',
    'batch_output',
    'fine-tune',
    'fine-tune-results',
    'vision',
    'user_data',
]


class FileExpiry(TypedDict):
    """
    How long a file is kept. Without this, it is kept until it is deleted.
    """

    anchor: Literal['created_at']
    seconds: int


class FileUpload(TypedDict):
    """
    A file to store.
    """

    file: bytes
    purpose: Literal['batch', 'assistants', 'fine-tune', 'vision', 'user_data']
    expires_after: NotRequired[FileExpiry]


class FileObject(TypedDict):
    """
    A stored file.
    """

    id: str
    object: Literal['file']
    bytes: int
    created_at: int
    expires_at: int | None
    filename: str
    purpose: FilePurpose
    status: Literal['processed']


class FileList(Page):
    """
    A page of files.
    """

    data: list[FileObject]


class FileDeleted(TypedDict):
    """
    The file and its bytes are gone.
    """

    id: str
    object: Literal['file']
    deleted: bool


class AnthropicFileUpload(TypedDict):
    """
    A file to store.
    """

    file: bytes
    expires_in_seconds: NotRequired[int]


class AnthropicFile(TypedDict):
    """
    A stored file, in Anthropic's shape.
    """

    id: str
    type: Literal['file']
    filename: str
    mime_type: str
    size_bytes: int
    created_at: str
    expires_at: str | None
    downloadable: bool


class AnthropicFileList(TypedDict):
    """
    A page of files.
    """

    data: list[AnthropicFile]
    first_id: str | None
    last_id: str | None
    has_more: bool
    next_page: str | None


FileBytes: TypeAlias = bytes


class GeminiEmpty(TypedDict):
    """
    An answer with nothing to tell.
    """


class GeminiNewFile(TypedDict):
    """
    A file that is about to be sent.
    """

    name: NotRequired[str | None]
    displayName: NotRequired[str | None]
    mimeType: NotRequired[str | None]
    sizeBytes: NotRequired[str | int | None]


class GeminiFile(TypedDict):
    """
    A team's file, in Google's shape.
    """

    name: str
    displayName: str
    mimeType: str
    sizeBytes: str
    createTime: str
    updateTime: str
    expirationTime: NotRequired[str]
    uri: str
    state: Literal['ACTIVE']
    source: Literal['UPLOADED']


class GeminiFileList(TypedDict):
    """
    A page of files.
    """

    files: list[GeminiFile]
    nextPageToken: NotRequired[str]


class AnthropicFileDeleted(TypedDict):
    """
    The file and its bytes are gone.
    """

    id: str
    type: Literal['file_deleted']


class UploadRequest(TypedDict):
    """
    A file that will be sent in parts.
    """

    bytes: int
    filename: str
    mime_type: str
    purpose: Literal['batch', 'assistants', 'fine-tune', 'vision', 'user_data']
    expires_after: NotRequired[FileExpiry]


class MultipartUpload(TypedDict):
    """
    A file that is being sent in parts.
    """

    id: str
    object: Literal['upload']
    bytes: int
    created_at: int
    expires_at: int
    filename: str
    purpose: FilePurpose
    status: Literal['pending', 'completed', 'cancelled']
    file: FileObject | None


class UploadPartForm(TypedDict):
    """
    Some of the bytes of a file.
    """

    data: bytes


class UploadPart(TypedDict):
    """
    One part of an upload.
    """

    id: str
    object: Literal['upload.part']
    created_at: int
    upload_id: str


class CompleteUploadRequest(TypedDict):
    """
    The parts that make up the file. Any others are deleted.
    """

    part_ids: list[str]
    md5: NotRequired[str | None]


class MessageBatchEntry(TypedDict):
    """
    One request of a Message Batch.
    """

    custom_id: str
    params: dict[str, Any]


class MessageBatchCounts(TypedDict):
    """
    Every request is `processing` until the batch has ended.
    """

    processing: int
    succeeded: int
    errored: int
    canceled: int
    expired: int


class MessageBatchDeleted(TypedDict):
    """
    The batch and its results are gone.
    """

    id: str
    message_batch_id: str
    type: Literal['message_batch_deleted']


class BatchRequest(TypedDict):
    """
    A batch to run.
    """

    input_file_id: str
    endpoint: Literal[
        '/v1/chat/completions',
        '/v1/responses',
        '/v1/completions',
        '/v1/embeddings',
        '/v1/moderations',
        '/chat/completions',
        '/responses',
        '/completions',
        '/embeddings',
        '/moderations',
    ]
    completion_window: Literal['24h']
    metadata: NotRequired[Metadata]
    output_expires_after: NotRequired[FileExpiry]


class BatchLine(TypedDict):
    """
    One request in a batch's input file.
    """

    custom_id: str
    method: Literal['POST']
    url: str
    body: dict[str, Any]


class BatchResponse(TypedDict):
    """
    What the route answered.
    """

    status_code: int
    request_id: str
    body: dict[str, Any]


class BatchError(TypedDict):
    """
    A fault in a batch, or in one line of its input file.
    """

    code: str
    message: str
    param: NotRequired[str | None]
    line: NotRequired[int | None]


class BatchErrors(TypedDict):
    """
    Why a batch failed. At most 100 faults are listed.
    """

    object: Literal['list']
    data: list[BatchError]


class BatchCounts(TypedDict):
    """
    How far a batch has come.
    """

    total: int
    completed: int
    failed: int


class BatchInputDetails(TypedDict):
    """
    The part of a batch's input that was read from a cache.
    """

    cached_tokens: int


class BatchOutputDetails(TypedDict):
    """
    The part of a batch's output that was reasoning.
    """

    reasoning_tokens: int


class VectorStoreFileCounts(TypedDict):
    """
    How many files are in each state.
    """

    in_progress: int
    completed: int
    failed: int
    cancelled: int
    total: int


class VectorStoreExpiry(TypedDict):
    """
    A store that is idle for this long expires and loses its files.
    """

    anchor: Literal['last_active_at']
    days: int


class VectorStoreChange(TypedDict):
    """
    The fields to replace. Null clears one.
    """

    name: NotRequired[str | None]
    expires_after: NotRequired[VectorStoreExpiry | None]
    metadata: NotRequired[Metadata]


class VectorStoreDeleted(TypedDict):
    """
    The vector store is gone. The uploaded files remain.
    """

    id: str
    object: Literal['vector_store.deleted']
    deleted: bool


class AutoChunking(TypedDict):
    """
    Chunks of 800 tokens that overlap by 400.
    """

    type: Literal['auto']


class ChunkSizes(TypedDict):
    """
    Upper limits. Both shrink in proportion where the embedding model's window is smaller.
    """

    max_chunk_size_tokens: int
    chunk_overlap_tokens: int


FileAttributes: TypeAlias = dict[str, str | float | bool]


class UsedChunkSizes(TypedDict):
    """
    Upper limits, in tokens.
    """

    max_chunk_size_tokens: int
    chunk_overlap_tokens: int


IndexingStatus: TypeAlias = Literal['in_progress', 'completed', 'failed', 'cancelled']


class VectorStoreFileError(TypedDict):
    """
    Why a file could not be indexed or, if it is completed, which part of it was not read.
    """

    code: Literal['server_error', 'unsupported_file', 'invalid_file']
    message: str


class VectorStoreFileChange(TypedDict):
    """
    Attributes that replace the file's own.
    """

    attributes: FileAttributes


class VectorStoreFileDeleted(TypedDict):
    """
    The file has left the vector store. The upload remains.
    """

    id: str
    object: Literal['vector_store.file.deleted']
    deleted: bool


class VectorStoreText(TypedDict):
    """
    Text from a file.
    """

    type: Literal['text']
    text: str


class VectorStoreFileContent(TypedDict):
    """
    All the text that was read from a file, in one page.
    """

    object: Literal['vector_store.file_content.page']
    data: list[VectorStoreText]
    has_more: bool
    next_page: str | None


class VectorStoreFileBatch(TypedDict):
    """
    Files that were added to a vector store together.
    """

    id: str
    object: Literal['vector_store.files_batch']
    created_at: int
    vector_store_id: str
    status: IndexingStatus
    file_counts: VectorStoreFileCounts


class ComparisonFilter(TypedDict):
    """
    Compares one attribute. `in` and `nin` take a list. A file that lacks the attribute passes only `ne` and `nin`.
    """

    type: Literal['eq', 'ne', 'gt', 'gte', 'lt', 'lte', 'in', 'nin']
    key: str
    value: str | float | bool | list[str | float]


QueryItem: TypeAlias = str


class VectorStoreRanking(TypedDict):
    """
    Which results are kept.
    """

    ranker: NotRequired[Literal['none', 'auto', 'default-2024-11-15']]
    score_threshold: NotRequired[float]


class VectorStoreSearchResult(TypedDict):
    """
    A chunk that was found.
    """

    file_id: str
    filename: str
    score: float
    attributes: FileAttributes
    content: list[VectorStoreText]


class VectorStoreSearchResults(TypedDict):
    """
    The best chunks first, in one page.
    """

    object: Literal['vector_store.search_results.page']
    search_query: list[str]
    data: list[VectorStoreSearchResult]
    has_more: bool
    next_page: str | None


class AssistantsDeletion(TypedDict):
    """
    An assistant, a thread or a message is gone.
    """

    id: str
    object: Literal['assistant.deleted', 'thread.deleted', 'thread.message.deleted']
    deleted: bool


class AssistantCodeTool(TypedDict):
    """
    Lets the model run Python in a sandbox, on the files of the assistant and of the thread. Refused unless the operator has opened it to the team.
    """

    type: Literal['code_interpreter']


class AssistantSearchRanking(TypedDict):
    """
    The least score of a passage. Both rankers mean the gateway's hybrid search.
    """

    score_threshold: float
    ranker: NotRequired[Literal['auto', 'default_2024_08_21'] | None]


class CodeResources(TypedDict):
    """
    The files that `code_interpreter` finds in `/mnt/data`: at most 100.
    """

    file_ids: NotRequired[list[str] | None]


class SearchResources(TypedDict):
    """
    The vector stores that `file_search` reads.
    """

    vector_store_ids: list[str]


class MetadataUpdate(TypedDict):
    """
    New labels, which replace all the old ones.
    """

    metadata: NotRequired[Metadata]


class ThreadTextInput(TypedDict):
    """
    Text.
    """

    type: Literal['text']
    text: str


class ThreadImageFile(TypedDict):
    """
    A PNG, JPEG, GIF or WebP file of up to 20 MiB.
    """

    file_id: str
    detail: NotRequired[Literal['auto', 'low', 'high'] | None]


class ThreadImageUrl(TypedDict):
    """
    A base64 data URL, or an http(s) address, which the gateway passes on and never fetches.
    """

    url: str
    detail: NotRequired[Literal['auto', 'low', 'high'] | None]


class ThreadMessageCut(TypedDict):
    """
    Why a message is incomplete.
    """

    reason: Literal[
        'content_filter', 'max_tokens', 'run_cancelled', 'run_expired', 'run_failed'
    ]


class ThreadCitedFile(TypedDict):
    """
    A stored file, by its id.
    """

    file_id: str


class RunToolChoice(TypedDict):
    """
    The one tool that the model must call.
    """

    type: Literal['function', 'file_search', 'code_interpreter']
    function: NotRequired[ChatToolName | None]


class RunTruncation(TypedDict):
    """
    Which messages the model sees: as many of the latest as fit, and with `last_messages` no more than that number.
    """

    type: Literal['auto', 'last_messages']
    last_messages: NotRequired[int | None]


RunStatus: TypeAlias = Literal[
    'queued',
    'in_progress',
    'requires_action',
    'cancelling',
    'cancelled',
    'failed',
    'completed',
    'incomplete',
    'expired',
]


class RunError(TypedDict):
    """
    Why a run or a step failed. A step never has `invalid_prompt`.
    """

    code: Literal['server_error', 'rate_limit_exceeded', 'invalid_prompt']
    message: str


class RunCut(TypedDict):
    """
    Which limit ended a run. There is no reason if the provider's content filter did.
    """

    reason: NotRequired[Literal['max_completion_tokens', 'max_prompt_tokens']]


class RunUsage(TypedDict):
    """
    The tokens of the model calls that finished.
    """

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class RunToolOutput(TypedDict):
    """
    What a function gave.
    """

    tool_call_id: str
    output: NotRequired[str | None]


class RunStepMessageId(TypedDict):
    """
    The message that a step wrote.
    """

    message_id: str


class RunCodeOutput(TypedDict):
    """
    What the code printed, or why it gave no result; or a picture that it showed.
    """

    type: Literal['logs', 'image']
    logs: NotRequired[str]
    image: NotRequired[ThreadCitedFile]
    index: NotRequired[int]


class RunFunction(TypedDict):
    """
    A function's name and arguments, and its output once that is submitted.
    """

    name: str
    arguments: str
    output: str | None


class RunSearchResult(TypedDict):
    """
    A passage. Its `content` comes only with `include[]`.
    """

    file_id: str
    file_name: str
    score: float
    content: NotRequired[list[ThreadTextInput]]


class RunStreamThread(TypedDict):
    """
    The thread was made, with the run.
    """

    event: Literal['thread.created']
    data: str


class RunStreamRun(TypedDict):
    """
    The run was made, or its status changed.
    """

    event: Literal[
        'thread.run.created',
        'thread.run.queued',
        'thread.run.in_progress',
        'thread.run.requires_action',
        'thread.run.cancelling',
        'thread.run.cancelled',
        'thread.run.failed',
        'thread.run.completed',
        'thread.run.incomplete',
        'thread.run.expired',
    ]
    data: str


class RunStreamStep(TypedDict):
    """
    A step was made, or its status changed.
    """

    event: Literal[
        'thread.run.step.created',
        'thread.run.step.in_progress',
        'thread.run.step.completed',
        'thread.run.step.failed',
        'thread.run.step.cancelled',
        'thread.run.step.expired',
    ]
    data: str


class RunStreamStepDelta(TypedDict):
    """
    A step's calls grew.
    """

    event: Literal['thread.run.step.delta']
    data: str


class RunStreamMessage(TypedDict):
    """
    A message was made, or its status changed.
    """

    event: Literal[
        'thread.message.created',
        'thread.message.in_progress',
        'thread.message.completed',
        'thread.message.incomplete',
    ]
    data: str


class RunStreamMessageDelta(TypedDict):
    """
    A message grew.
    """

    event: Literal['thread.message.delta']
    data: str


class RunStreamError(TypedDict):
    """
    The stream cannot go on. The run may: retrieve it.
    """

    event: Literal['error']
    data: str


class RunStreamDone(TypedDict):
    """
    The end of the stream.
    """

    event: Literal['done']
    data: Literal['[DONE]']


class RunFunctionGrowth(TypedDict):
    """
    Arguments to append. The first piece has the name.
    """

    name: NotRequired[str]
    arguments: str
    output: NotRequired[str | None]


class FineTuningHyperparameters(TypedDict):
    """
    How to train. What is absent is `auto`. A job shows the values chosen once its files are checked.
    """

    n_epochs: NotRequired[Literal['auto'] | int]
    batch_size: NotRequired[Literal['auto'] | int]
    learning_rate_multiplier: NotRequired[Literal['auto'] | float]


class FineTuningSupervised(TypedDict):
    """
    Training on example conversations.
    """

    hyperparameters: NotRequired[FineTuningHyperparameters]


class FineTuningMethod(TypedDict):
    """
    The kind of training. Only `supervised` is run; the others are refused.
    """

    type: Literal['supervised', 'dpo', 'reinforcement']
    supervised: NotRequired[FineTuningSupervised]


class FineTuningJobRequest(TypedDict):
    """
    A model to train, and what to train it on.
    """

    model: ModelId
    training_file: str
    validation_file: NotRequired[str | None]
    method: NotRequired[FineTuningMethod]
    hyperparameters: NotRequired[FineTuningHyperparameters]
    suffix: NotRequired[str | None]
    seed: NotRequired[int | None]
    integrations: NotRequired[list[dict[str, Any]] | None]
    metadata: NotRequired[Metadata]


class FineTuningError(TypedDict):
    """
    Why a job failed.
    """

    code: str
    message: str
    param: str | None


class FineTuningJob(TypedDict):
    """
    The training of a new model.
    """

    id: str
    object: Literal['fine_tuning.job']
    created_at: int
    model: str
    organization_id: str
    status: Literal[
        'validating_files', 'queued', 'running', 'succeeded', 'failed', 'cancelled'
    ]
    paused: bool
    training_file: str
    validation_file: str | None
    hyperparameters: FineTuningHyperparameters
    method: FineTuningMethod
    seed: int
    result_files: list[str]
    fine_tuned_model: str | None
    trained_tokens: int | None
    finished_at: int | None
    error: FineTuningError | None
    metadata: Metadata


class FineTuningJobList(Page):
    """
    A page of fine-tuning jobs.
    """

    data: list[FineTuningJob]


FineTuningMetrics: TypeAlias = dict[str, float]
"""
Figures by name, such as `step`, `total_steps`, `train_loss` and `full_valid_loss`.
"""


class FineTuningCheckpoint(TypedDict):
    """
    The model as it was after some step.
    """

    id: str
    object: Literal['fine_tuning.job.checkpoint']
    created_at: int
    fine_tuning_job_id: str
    fine_tuned_model_checkpoint: str
    step_number: int
    metrics: FineTuningMetrics


class FineTuningCheckpointList(Page):
    """
    A page of a job's checkpoints.
    """

    data: list[FineTuningCheckpoint]


class ModelDeleted(TypedDict):
    """
    The fine-tuned model is gone.
    """

    id: str
    object: Literal['model']
    deleted: bool


Dollars: TypeAlias = str


class AdminTeam(TypedDict):
    """
    A team. Money is in dollars, as plain decimals.
    """

    warnings: NotRequired[list[str]]
    name: str
    balance: str
    held: str
    spent: str
    credit: str
    tpm: int | None
    rpm: int | None
    state: str
    suspension_reason: str | None
    models: list[str] | None
    allowance: str | None
    period: str | None
    renews_at: str | None
    store_responses: Literal['never', 'asked', 'always'] | None
    retention_days: int | None
    provider_tools: Literal['on', 'off']


class AdminTeamList(TypedDict):
    """
    A page of teams, by name.
    """

    data: list[AdminTeam]
    has_more: bool


Model: TypeAlias = str


class AdminTeamRequest(TypedDict):
    """
    A new team.
    """

    name: str
    credit: NotRequired[Dollars]
    tpm: NotRequired[int | None]
    rpm: NotRequired[int | None]
    models: NotRequired[list[Model] | None]
    allowance: NotRequired[str | None]
    period: NotRequired[Literal['day', 'week', 'month'] | None]
    store_responses: NotRequired[Literal['never', 'asked', 'always'] | None]
    retention_days: NotRequired[int | None]
    provider_tools: NotRequired[Literal['on', 'off']]


class AdminLimitsRequest(TypedDict):
    """
    New limits. Null lifts one, and one that is left out stays as it is.
    """

    tpm: NotRequired[int | None]
    rpm: NotRequired[int | None]
    models: NotRequired[list[Model] | None]
    allowance: NotRequired[str | None]
    period: NotRequired[Literal['day', 'week', 'month'] | None]
    store_responses: NotRequired[Literal['never', 'asked', 'always'] | None]
    retention_days: NotRequired[int | None]
    provider_tools: NotRequired[Literal['on', 'off']]


class AdminTopUp(TypedDict):
    """
    A recorded change to a team's credit.
    """

    id: int
    team: str
    amount: str
    at: str
    reference: str | None
    key_id: int | None
    kind: str
    note: str | None
    author: str | None
    inference_id: str | None


class AdminCheckoutRequest(TypedDict):
    """
    Credit to buy, in whole cents.
    """

    amount: Dollars


class AdminCheckout(TypedDict):
    """
    A payment that has been begun.
    """

    url: str


class AdminPayment(TypedDict):
    """
    A payment. Money is in dollars. The team has been credited `paid`, less `refunded` and `disputed`.
    """

    id: int
    team: str
    at: str
    author: str | None
    state: str
    amount: str
    paid: str
    refunded: str
    disputed: str
    payment_intent: str | None
    receipt_url: str | None


class AdminPaymentList(TypedDict):
    """
    A page of payments, newest first.
    """

    data: list[AdminPayment]
    has_more: bool


class AdminSuspensionRequest(TypedDict):
    """
    Why a team is suspended.
    """

    reason: NotRequired[str]


class StripeEventObject(TypedDict):
    """
    The checkout, charge, refund or dispute that an event is about.
    """

    id: NotRequired[str]
    payment_intent: NotRequired[str | None]


class StripeEventReceipt(TypedDict):
    """
    That an event has been dealt with.
    """

    known: bool


class AdminTopUpList(TypedDict):
    """
    A page of top-ups, newest first.
    """

    data: list[AdminTopUp]
    has_more: bool


class AdminTopUpRequest(TypedDict):
    """
    Credit to add.
    """

    amount: Dollars
    reference: str


class AdminKey(TypedDict):
    """
    A key, without its secret.
    """

    owner: str | None
    user_budget: str | None
    user_period: str | None
    id: int
    hint: str
    team: str
    name: str | None
    grant: str
    state: str
    spent: str
    budget: str | None
    created_at: str
    expires_at: str | None
    period: str | None
    budget_used: str
    renews_at: str | None
    models: list[str] | None
    tpm: int | None
    rpm: int | None
    old_secret_expires_at: str | None


class AdminNewKey(AdminKey):
    """
    A key with its secret, shown this once.
    """

    key: str


class AdminMembership(TypedDict):
    """
    A person's role in a team.
    """

    team: str
    role: str
    by_group: bool


class AdminUser(TypedDict):
    """
    A person.
    """

    id: int
    email: str
    name: str | None
    state: str
    role: str | None
    teams: list[AdminMembership]
    budget: str | None
    budget_used: str | None
    period: str | None
    renews_at: str | None
    created_at: str
    signed_in_at: str | None


class AdminUserList(TypedDict):
    """
    A page of people, by address.
    """

    data: list[AdminUser]
    has_more: bool


class AdminUserChange(TypedDict):
    """
    What to change of a person. What is left out stays as it is.
    """

    team: NotRequired[str]
    role: NotRequired[Literal['member', 'admin', 'auditor', 'operator'] | None]
    budget: NotRequired[str | None]
    period: NotRequired[Literal['day', 'week', 'month'] | None]


class AdminInvitationRequest(AdminUserChange):
    """
    A person to invite. In a team they are a member by default.
    """

    email: str


class AdminInvitation(AdminUser):
    """
    A person who has been invited.
    """

    mailed: bool


class AdminEvent(TypedDict):
    """
    A change or a sign-in. It holds no secret.
    """

    id: int
    at: str
    action: str
    author: str
    author_key_id: int | None
    address: str | None
    team: str | None
    key_id: int | None
    user: str | None
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class AdminEventList(TypedDict):
    """
    A page of events, newest first.
    """

    data: list[AdminEvent]
    has_more: bool


class AdminKeyList(TypedDict):
    """
    A page of keys, newest first.
    """

    data: list[AdminKey]
    has_more: bool


class AdminAdjustmentRequest(TypedDict):
    """
    A correction of a team's credit, or a refund of one request.
    """

    amount: NotRequired[str]
    note: str
    chargeback: NotRequired[bool]
    reference: str
    inference_id: NotRequired[str]


class AdminKeyChange(TypedDict):
    """
    A key's terms. Null lifts one, and one that is left out stays as it is.
    """

    user_budget: NotRequired[str | None]
    user_period: NotRequired[Literal['day', 'week', 'month'] | None]
    name: NotRequired[str | None]
    budget: NotRequired[str | None]
    period: NotRequired[Literal['day', 'week', 'month'] | None]
    expires: NotRequired[str | None]
    expires_at: NotRequired[str | None]
    models: NotRequired[list[Model] | None]
    tpm: NotRequired[int | None]
    rpm: NotRequired[int | None]


class AdminRotationRequest(TypedDict):
    """
    How a key's secret is replaced.
    """

    grace: NotRequired[str]


class AdminKeyLookup(TypedDict):
    """
    A secret whose key is wanted.
    """

    key: str


class AdminKeyImportRequest(TypedDict):
    """
    Keys to import.
    """

    export: str
    team: NotRequired[str]
    credit: NotRequired[str]
    accept_loss: NotRequired[list[str]]


class AdminKeyImport(TypedDict):
    """
    What an import of keys did.
    """

    keys_added: int
    teams_added: int
    keys_known: int
    notes: list[str]


class UpstreamAttempt(TypedDict):
    """
    One call to an upstream. It holds no text of the request or of the answer.
    """

    upstream: str
    status: NotRequired[int]
    code: NotRequired[str]
    request_id: NotRequired[str]
    cause: NotRequired[str]


class AdminRevenueLine(TypedDict):
    """
    One group's figures, in dollars. It has the fields that `by` names.
    """

    team: NotRequired[str]
    model: NotRequired[str | None]
    day: NotRequired[str]
    requests: int
    revenue: str
    refunds: str
    provider_cost: str
    write_offs: str
    margin: str | None
    unknown_cost_requests: int
    unknown_cost_revenue: str


class AdminBalance(TypedDict):
    """
    A team's balance, and how long it will last.
    """

    team: str
    balance: str
    spend: str
    days_left: int | None
    is_low: bool


class AdminStatementLine(TypedDict):
    """
    One group's usage. It has the fields that `by` names, each null for requests that had none.
    """

    model: NotRequired[str | None]
    key: NotRequired[str]
    key_id: NotRequired[int]
    key_name: NotRequired[str | None]
    user: NotRequired[str | None]
    tag: NotRequired[str | None]
    day: NotRequired[str]
    team: NotRequired[str]
    requests: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: str


class AdminUsageRow(TypedDict):
    """
    What one key used of one model in one day (UTC).
    """

    day: str
    team: str
    key_id: int
    model: str | None
    requests: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: str


class AdminUsage(TypedDict):
    """
    Daily sums, oldest first.
    """

    data: list[AdminUsageRow]
    has_more: bool
    next: str | None


class AdminCountAgreement(TypedDict):
    """
    How one counter's figures compare with the usage reported for the same prompts.
    """

    counter: Literal['engine', 'template', 'estimate']
    compared: int
    equal: int
    below: int
    most_below: int
    most_above: int


class AdminRoute(TypedDict):
    """
    One way of reaching a model.
    """

    model: str
    upstream: str
    kind: str
    upstream_model: str
    state: Literal['serving', 'cooling']
    failed_calls: NotRequired[int]
    last_failure: NotRequired[RouteFailure | None]
    weight: NotRequired[int | None]
    running: NotRequired[int]
    queued: NotRequired[int]
    context_window: int | None
    counts: list[AdminCountAgreement]


class AdminRouteList(TypedDict):
    """
    Every route, as the worker that answered has seen it since it started.
    """

    worker: str
    data: list[AdminRoute]


class ConsoleForm(TypedDict):
    """
    A form of the console. A field that is empty counts as absent. Its values are text as typed, which the page gives back with any fault.
    """

    csrf_token: NotRequired[str]


class LinkRequestForm(TypedDict):
    """
    An address to mail a sign-in link to.
    """

    email: NotRequired[str]


class SignUpForm(TypedDict):
    """
    The token from a sign-up link, and what goes with it.
    """

    token: NotRequired[str]
    trial_key: NotRequired[str]
    terms: NotRequired[str]


class CheckoutForm(ConsoleForm):
    """
    Credit to buy, as in `AdminCheckoutRequest`.
    """

    amount: NotRequired[str]


class TrialClaimForm(ConsoleForm):
    """
    A trial key to claim.
    """

    trial_key: NotRequired[str]


class SuspensionForm(ConsoleForm):
    """
    Why a team is suspended, as in `AdminSuspensionRequest`.
    """

    reason: NotRequired[str]


class LinkForm(TypedDict):
    """
    The token from a sign-in link.
    """

    token: NotRequired[str]


class OwnKeyForm(ConsoleForm):
    """
    A key for the person who sends the form.
    """

    name: NotRequired[str]
    expires: NotRequired[str]
    model: NotRequired[str]
    nonce: NotRequired[str]


class InvitationForm(ConsoleForm):
    """
    A person to invite, as in `AdminInvitationRequest`.
    """

    email: NotRequired[str]
    team: NotRequired[str]
    role: NotRequired[str]
    budget: NotRequired[str]
    period: NotRequired[str]


class RoleForm(ConsoleForm):
    """
    A person's role in a team, or over the deployment. An empty role takes it away.
    """

    shown: NotRequired[str]
    team: NotRequired[str]
    role: NotRequired[str]


class PersonalBudgetForm(ConsoleForm):
    """
    A person's budget. An empty one is lifted.
    """

    shown: NotRequired[str]
    budget: NotRequired[str]
    period: NotRequired[str]


class ScimEmail(TypedDict):
    """
    One of a person's addresses.
    """

    value: NotRequired[str | None]
    type: NotRequired[str | None]
    primary: NotRequired[bool | str | None]


class ScimName(TypedDict):
    """
    A person's name.
    """

    formatted: NotRequired[str | None]
    givenName: NotRequired[str | None]
    familyName: NotRequired[str | None]


class ScimUserRequest(TypedDict):
    """
    A person, as an identity provider sends one. Other attributes, a password among them, are ignored.
    """

    userName: str
    externalId: NotRequired[str | None]
    displayName: NotRequired[str | None]
    name: NotRequired[ScimName | None]
    emails: NotRequired[list[ScimEmail] | None]
    active: NotRequired[bool | str]


class ScimOperation(TypedDict):
    """
    One change to a person.
    """

    op: str
    path: NotRequired[str]
    value: NotRequired[Any]


class ScimPatch(TypedDict):
    """
    Changes to a person, which are made together.
    """

    Operations: list[ScimOperation]


class ScimMeta(TypedDict):
    """
    What kind of resource it is, and where.
    """

    resourceType: str
    created: str
    location: str


class ScimUser(TypedDict):
    """
    A person, as SCIM shows one.
    """

    schemas: list[str]
    id: str
    userName: str
    externalId: NotRequired[str]
    displayName: NotRequired[str]
    emails: list[ScimEmail]
    active: bool
    meta: ScimMeta


class ScimUserList(TypedDict):
    """
    A page of people, as SCIM shows one.
    """

    schemas: list[str]
    totalResults: int
    startIndex: int
    itemsPerPage: int
    Resources: list[ScimUser]


class ScimFeatures(TypedDict):
    """
    The parts of SCIM that are supported, each under its name in RFC 7643.
    """

    schemas: list[str]


class ScimError(TypedDict):
    """
    A refusal, with SCIM's fields beside the usual ones.
    """

    schemas: list[str]
    status: str
    scimType: NotRequired[str]
    detail: str
    error: ErrorDetail


class SignInForm(TypedDict):
    """
    A key to open a session with.
    """

    key: str
    next: NotRequired[str]


class SearchForm(ConsoleForm):
    """
    A search of teams and keys.
    """

    find: NotRequired[str]


class KeyImportForm(ConsoleForm):
    """
    Keys to import, as in `AdminKeyImportRequest`.
    """

    export: NotRequired[str]
    team: NotRequired[str]
    credit: NotRequired[str]
    accept_loss: NotRequired[str]


class LimitsForm(ConsoleForm):
    """
    A team's limits, as in `AdminLimitsRequest`, with commas between models. One that is left empty is lifted.
    """

    shown: NotRequired[str]
    tpm: NotRequired[str | int | None]
    rpm: NotRequired[str | int | None]
    models: NotRequired[str | list[str]]
    allowance: NotRequired[str]
    period: NotRequired[str]
    provider_tools: NotRequired[str]


class TopUpForm(ConsoleForm):
    """
    Credit to add, as in `AdminTopUpRequest`.
    """

    amount: NotRequired[str]
    reference: NotRequired[str]


class PlaygroundAnswerRequest(TypedDict):
    """
    An answer that the playground has received.
    """

    inference_id: str
    text: str


class MarkdownPiece(TypedDict):
    """
    The start of an element, some text, or the end of the last element that is open.
    """

    kind: Literal['open', 'text', 'close']
    tag: NotRequired[str]
    text: NotRequired[str]
    href: NotRequired[str]
    start: NotRequired[int]


class AdjustmentForm(ConsoleForm):
    """
    A correction or a refund, as in `AdminAdjustmentRequest`.
    """

    amount: NotRequired[str]
    note: NotRequired[str]
    chargeback: NotRequired[str]
    reference: NotRequired[str]
    inference_id: NotRequired[str]


class RotationForm(ConsoleForm):
    """
    How a key's secret is replaced, as in `AdminRotationRequest`.
    """

    grace: NotRequired[str]
    nonce: NotRequired[str]


class DeletionForm(ConsoleForm):
    """
    The confirmation that a team is to be deleted.
    """

    name: NotRequired[str]


class KeyForm(ConsoleForm):
    """
    A key's terms, as in `AdminKeyChange`, with commas between models. One that is left empty is lifted.
    """

    shown: NotRequired[str]
    owner: NotRequired[str]
    user_budget: NotRequired[str]
    user_period: NotRequired[str]
    name: NotRequired[str]
    budget: NotRequired[str]
    period: NotRequired[str]
    expires: NotRequired[str]
    models: NotRequired[str | list[str]]
    tpm: NotRequired[str | int | None]
    rpm: NotRequired[str | int | None]
    nonce: NotRequired[str]


class OffersQuestion(TypedDict):
    """
    Which models to list.
    """

    task: NotRequired[
        Literal[
            'chat',
            'embedding',
            'rerank',
            'moderation',
            'image',
            'transcription',
            'speech',
        ]
    ]


class Offer(TypedDict):
    """
    A model and its exact rates. What is unknown is null.
    """

    id: str
    name: str
    task: str
    best_for: str
    serving: bool
    supports: list[str] | None
    context_window: int | None
    max_output_tokens: int | None
    rates: dict[str, Any] | None
    tiers: NotRequired[dict[str, dict[str, str]]]


class CostQuestion(TypedDict):
    """
    A model, and what one request to it would use. No token counts in two of the quantities.
    """

    model: str
    input_tokens: NotRequired[int]
    cached_input_tokens: NotRequired[int]
    cache_write_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    training_tokens: NotRequired[int]
    images: NotRequired[int]
    searches: NotRequired[int]
    audio_milliseconds: NotRequired[int]
    characters: NotRequired[int]
    batch: NotRequired[bool]
    cache_write_1h_tokens: NotRequired[int]
    audio_input_tokens: NotRequired[int]
    cached_audio_input_tokens: NotRequired[int]
    audio_output_tokens: NotRequired[int]
    image_input_tokens: NotRequired[int]
    cached_image_input_tokens: NotRequired[int]
    image_output_tokens: NotRequired[int]
    video_input_tokens: NotRequired[int]
    video_output_tokens: NotRequired[int]
    service_tier: NotRequired[str]
    size: NotRequired[str]
    quality: NotRequired[str]


class CostEstimate(TypedDict):
    """
    What the ledger would charge at today's rates.
    """

    model: str
    currency: Literal['USD']
    cost: str
    usage: dict[str, int]
    rates: dict[str, Any] | None
    tier: NotRequired[str]


class TrialQuestion(TypedDict):
    """
    It has no fields.
    """


class TrialAnswer(TypedDict):
    """
    Whether a trial key can be had now.
    """

    available: bool
    reason: NotRequired[str]
    offer: NotRequired[AgentKeyOffer]


class JsonRpcRequest(TypedDict):
    """
    One JSON-RPC 2.0 request; without an id, a notification.
    """

    jsonrpc: Literal['2.0']
    id: NotRequired[str | int]
    method: str
    params: NotRequired[dict[str, Any] | None]


class JsonRpcError(TypedDict):
    """
    Why a JSON-RPC request failed.
    """

    code: int
    message: str


class AgentInterface(TypedDict):
    """
    Where and how the agent is reached.
    """

    url: str
    protocolBinding: str
    protocolVersion: str


class AgentSkill(TypedDict):
    """
    Something that the agent answers.
    """

    id: str
    name: str
    description: str
    tags: list[str]
    examples: NotRequired[list[str]]


class AskQuery(TypedDict):
    """
    A question in the nested form.
    """

    text: str


class AskPreferences(TypedDict):
    """
    How a question in the nested form is to be answered.
    """

    streaming: NotRequired[bool]


class AskMeta(TypedDict):
    """
    What kind of answer this is.
    """

    response_type: Literal['answer']
    version: str


class AskItem(TypedDict):
    """
    A schema.org object: a model is a `Service`, with `offers`, and an article is a `TechArticle`.
    """

    name: str
    description: str
    url: str
    identifier: NotRequired[str]


class AskStreamEvent(TypedDict):
    """
    One server-sent event. In the nested form they are named `start`, `result` and `complete`.
    """

    event: NotRequired[str]
    data: str


class ServerToolUse(TypedDict):
    """
    The calls of hosted tools that are charged for.
    """

    web_search_requests: NotRequired[int]
    web_fetch_requests: NotRequired[int]
    code_execution_requests: NotRequired[int]
    mcp_requests: NotRequired[int]
    image_generation_requests: NotRequired[int]


class ChatAudioUrl(TypedDict):
    """
    Where a recording is.
    """

    url: str


class MessagesCitationDelta(TypedDict):
    """
    A citation for the open text block.
    """

    type: Literal['citations_delta']
    citation: dict[str, Any]


class MessagesCompactionDelta(TypedDict):
    """
    The summary in Anthropic's open compaction block.
    """

    type: Literal['compaction_delta']


class MessagesPingEvent(TypedDict):
    """
    Keeps a silent stream open.
    """

    type: Literal['ping']


class ResponsesHostedEvent(TypedDict):
    """
    Progress on a hosted tool's item, or on another of OpenAI's own, with the fields that OpenAI gives it.
    """

    type: Literal[
        'response.apply_patch_call_operation_diff.delta',
        'response.apply_patch_call_operation_diff.done',
        'response.audio.delta',
        'response.audio.done',
        'response.audio.transcript.delta',
        'response.audio.transcript.done',
        'response.code_interpreter_call.in_progress',
        'response.code_interpreter_call.interpreting',
        'response.code_interpreter_call.completed',
        'response.code_interpreter_call_code.delta',
        'response.code_interpreter_call_code.done',
        'response.compaction.compacting',
        'response.image_generation_call.in_progress',
        'response.image_generation_call.generating',
        'response.image_generation_call.partial_image',
        'response.image_generation_call.completed',
        'response.mcp_call.in_progress',
        'response.mcp_call.completed',
        'response.mcp_call.failed',
        'response.mcp_call_arguments.delta',
        'response.mcp_call_arguments.done',
        'response.mcp_list_tools.in_progress',
        'response.mcp_list_tools.completed',
        'response.mcp_list_tools.failed',
        'response.reasoning_text.delta',
        'response.reasoning_text.done',
        'response.shell_call_command.added',
        'response.shell_call_command.delta',
        'response.shell_call_command.done',
        'response.shell_call_output_content.delta',
        'response.shell_call_output_content.done',
        'response.web_search_call.in_progress',
        'response.web_search_call.searching',
        'response.web_search_call.completed',
    ]
    sequence_number: int


class ResponsesHostedCitation(TypedDict):
    """
    A citation of a web page, or of a file that a hosted tool made.
    """

    type: Literal['url_citation', 'container_file_citation', 'file_path']


class ChatImageConfig(TypedDict):
    """
    The shape of the pictures in an answer.
    """

    aspect_ratio: NotRequired[str | None]
    image_size: NotRequired[str | None]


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


class KeyStanding(TypedDict):
    """
    What a key may do now.
    """

    tools: NotRequired[list[ToolOffer]]
    id: int
    hint: str
    name: str | None
    expires_at: str | None
    models: list[str]
    tpm: int | None
    rpm: int | None
    left: str
    team: TeamStanding
    budgets: list[BudgetStanding]


class ModelMetadata(TypedDict):
    """
    A model's id and details.
    """

    model_name: str
    model_info: ModelInfo


class CatalogEntry(CatalogOffer):
    """
    A model that has a context window.
    """

    contextTokens: int


class ChatLooseCall(TypedDict):
    """
    A call that may lack its type.
    """

    id: str
    type: NotRequired[Literal['function'] | None]
    function: ChatLooseFunctionCall


class ChatImagePart(TypedDict):
    """
    A picture.
    """

    cache_control: NotRequired[ChatCacheControl | None]
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]
    type: Literal['image_url']
    image_url: ChatImage


class ChatAudioPart(TypedDict):
    """
    A recording.
    """

    cache_control: NotRequired[ChatCacheControl | None]
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]
    type: Literal['input_audio']
    input_audio: ChatAudio


class ChatFilePart(TypedDict):
    """
    A document.
    """

    cache_control: NotRequired[ChatCacheControl | None]
    prompt_cache_breakpoint: NotRequired[dict[str, Any] | None]
    type: Literal['file']
    file: ChatFile


class ChatTool(TypedDict):
    """
    A function that the model may call.
    """

    type: Literal['function']
    function: ChatFunction
    cache_control: NotRequired[ChatCacheControl | None]


class ChatGrammarFormat(TypedDict):
    """
    Input that follows a grammar. OpenAI enforces it; another model is only shown it.
    """

    type: Literal['grammar']
    grammar: ChatGrammar


class ChatAllowedToolsChoice(TypedDict):
    """
    Offers the model only some of the tools.
    """

    type: Literal['allowed_tools']
    allowed_tools: ChatAllowedTools


class ToolCall(TypedDict):
    """
    The model's call of a function.
    """

    id: str
    type: Literal['function']
    function: ChatFunctionCall
    extra_content: NotRequired[Any]


class ChatCustomToolCall(TypedDict):
    """
    The model's call of a custom tool.
    """

    id: str
    type: NotRequired[Literal['custom'] | None]
    custom: ChatCustomCall


class ChatJsonSchemaFormat(TypedDict):
    """
    JSON that matches a schema.
    """

    type: Literal['json_schema']
    json_schema: ChatJsonSchema


class ChatTokenLogprob(TypedDict):
    """
    A token that was chosen, and the likeliest in its place.
    """

    token: str
    logprob: float
    bytes: list[int] | None
    top_logprobs: list[ChatTopLogprob]


class Usage(TypedDict):
    """
    The tokens that were charged for. Each detail is a share of its total.
    """

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: NotRequired[ChatPromptDetails]
    completion_tokens_details: NotRequired[ChatCompletionDetails]
    reported_cost: NotRequired[str]
    server_tool_use: NotRequired[ServerToolUse]


class ChatCallDelta(TypedDict):
    """
    More of one call. A custom tool's call comes whole and has no `type`, because OpenAI's SDK knows only `function` here.
    """

    index: int
    id: NotRequired[str | None]
    type: NotRequired[Literal['function'] | None]
    function: NotRequired[ChatFunctionDelta]
    custom: NotRequired[ChatCustomCall]
    extra_content: NotRequired[Any]


class MessagesTextBlock(TypedDict):
    """
    Text.
    """

    type: Literal['text']
    text: str
    citations: NotRequired[list[dict[str, Any]] | None]
    cache_control: NotRequired[MessagesCacheControl | None]


class MessagesImageBlock(TypedDict):
    """
    A picture.
    """

    type: Literal['image']
    source: MessagesBase64Source | MessagesUrlSource | MessagesFileSource
    transformations: NotRequired[dict[str, Any] | None]
    cache_control: NotRequired[MessagesCacheControl | None]


class MessagesSearchResultBlock(TypedDict):
    """
    A passage that a search found. It reaches the model as text, under its title and source.
    """

    type: Literal['search_result']
    source: str
    title: str
    content: list[MessagesTextBlock]
    citations: NotRequired[MessagesCitations | None]
    cache_control: NotRequired[MessagesCacheControl | None]


class MessagesToolUseBlock(TypedDict):
    """
    The model's call of a tool.
    """

    type: Literal['tool_use']
    id: str
    name: str
    input: dict[str, Any]
    caller: NotRequired[dict[str, Any] | None]
    toolset_name: NotRequired[str | None]
    cache_control: NotRequired[MessagesCacheControl | None]


class MessagesToolReferenceBlock(TypedDict):
    """
    A tool that a tool search found. The model gets a line of text that names it.
    """

    type: Literal['tool_reference']
    tool_name: str
    cache_control: NotRequired[MessagesCacheControl | None]


class MessagesContentSource(TypedDict):
    """
    A document made of text and pictures.
    """

    type: Literal['content']
    content: str | list[MessagesTextBlock | MessagesImageBlock]


class MessagesOutputConfig(TypedDict):
    """
    How hard to think, and in what form to answer.
    """

    effort: NotRequired[Literal['low', 'medium', 'high', 'xhigh', 'max'] | None]
    format: NotRequired[MessagesOutputFormat | None]
    task_budget: NotRequired[dict[str, Any] | None]


class MessagesContextManagement(TypedDict):
    """
    Has Anthropic trim the history. Any other route drops `clear_thinking` edits, and refuses the rest.
    """

    edits: NotRequired[list[MessagesContextEdit]]


MessagesAnswerBlock: TypeAlias = (
    MessagesTextBlock
    | MessagesToolUseBlock
    | MessagesThinkingBlock
    | MessagesRedactedThinkingBlock
    | MessagesHostedBlock
)


class MessagesUsage(TypedDict):
    """
    What is charged for. The three kinds of input do not overlap.
    """

    input_tokens: int
    cache_read_input_tokens: NotRequired[int | None]
    cache_creation_input_tokens: NotRequired[int | None]
    output_tokens: int
    output_tokens_details: NotRequired[MessagesOutputDetails | None]
    cache_creation: NotRequired[MessagesCacheCreation | None]
    input_tokens_details: NotRequired[InputShares]
    service_tier: NotRequired[str | None]
    speed: NotRequired[str | None]
    reported_cost: NotRequired[str]
    server_tool_use: NotRequired[ServerToolUse | None]


class MessagesBlockStartEvent(TypedDict):
    """
    A block begins. The one before it has ended.
    """

    type: Literal['content_block_start']
    index: int
    content_block: MessagesAnswerBlock


MessagesBlockDelta: TypeAlias = (
    MessagesTextDelta
    | MessagesInputDelta
    | MessagesThinkingDelta
    | MessagesSignatureDelta
    | MessagesCitationDelta
    | MessagesCompactionDelta
)


class MessagesDeltaEvent(TypedDict):
    """
    Why the answer ended, and its whole and final usage.
    """

    type: Literal['message_delta']
    delta: MessagesEnding
    usage: MessagesUsage


class ResponsesTextOptions(TypedDict):
    """
    The form of the answer's text.
    """

    format: NotRequired[ResponsesPlainFormat | ResponsesSchemaFormat | None]
    verbosity: NotRequired[Literal['low', 'medium', 'high'] | None]


ResponsesCustomTool = TypedDict(
    'ResponsesCustomTool',
    {
        'name': str,
        'description': NotRequired[str | None],
        'defer_loading': NotRequired[bool | None],
        'allowed_callers': NotRequired[list[Literal['direct', 'programmatic']] | None],
        'async': NotRequired[bool | None],
        'type': Literal['custom'],
        'format': NotRequired[ResponsesFreeText | ResponsesGrammar | None],
    },
)


class ResponsesNamespaceTool(TypedDict):
    """
    A group of tools. The model sees each as `namespace__name`; those in `functions`, the default namespace, keep their names.
    """

    type: Literal['namespace']
    name: str
    description: str
    tools: list[ResponsesFunctionTool | ResponsesCustomTool]


class ResponsesRanking(TypedDict):
    """
    How passages are scored.
    """

    ranker: NotRequired[str | None]
    score_threshold: NotRequired[float | None]
    hybrid_search: NotRequired[ResponsesHybridSearch | None]


class ResponsesAllowedChoice(TypedDict):
    """
    Narrows the tools on offer to those listed, each by its `type` and `name`.
    """

    type: Literal['allowed_tools']
    mode: Literal['auto', 'required']
    tools: list[ResponsesToolReference]


class ResponsesAudioPart(TypedDict):
    """
    Sound, as `audio_url` or `input_audio`. A `file_id` and raw PCM are refused.
    """

    type: Literal['input_audio']
    audio_url: NotRequired[str]
    input_audio: NotRequired[ResponsesAudioData]


class ResponsesFileSearchCall(TypedDict):
    """
    A search of the team's files. Sent back with its `results`, it shows the model those passages again.
    """

    type: Literal['file_search_call']
    id: NotRequired[str | None]
    queries: NotRequired[list[str]]
    status: NotRequired[
        Literal['in_progress', 'searching', 'completed', 'incomplete', 'failed']
    ]
    results: NotRequired[list[ResponsesFileSearchResult] | None]


class ResponsesReasoningItem(TypedDict):
    """
    The model's reasoning. An answer has it only if `reasoning.summary` or `include` asks for it.
    """

    type: Literal['reasoning']
    id: NotRequired[str | None]
    summary: NotRequired[list[ResponsesReasoningText] | None]
    content: NotRequired[list[ResponsesReasoningText] | None]
    encrypted_content: NotRequired[str | None]
    status: NotRequired[Literal['in_progress', 'completed', 'incomplete'] | None]


class ResponsesOutputText(TypedDict):
    """
    The text of an answer.
    """

    type: Literal['output_text']
    text: str
    annotations: NotRequired[list[Any]]
    logprobs: NotRequired[list[ResponsesLogprob]]


class ResponsesUsage(TypedDict):
    """
    The tokens that are charged for.
    """

    input_tokens: int
    input_tokens_details: NotRequired[ResponsesInputDetails]
    output_tokens: int
    output_tokens_details: NotRequired[ResponsesOutputDetails]
    total_tokens: int
    reported_cost: NotRequired[str]
    server_tool_use: NotRequired[ServerToolUse]


class ResponsesAnnotationEvent(TypedDict):
    """
    A citation of a message's text. It comes before that text's `done` event.
    """

    type: Literal['response.output_text.annotation.added']
    sequence_number: int
    output_index: int
    item_id: str
    content_index: int
    annotation_index: int
    annotation: (
        ResponsesFileCitation | ResponsesContainerCitation | ResponsesHostedCitation
    )


class GeminiTool(TypedDict):
    """
    Functions. Any other field names a hosted tool.
    """

    functionDeclarations: NotRequired[list[GeminiFunction] | None]
    googleSearch: NotRequired[dict[str, Any] | None]
    googleSearchRetrieval: NotRequired[dict[str, Any] | None]
    urlContext: NotRequired[dict[str, Any] | None]
    codeExecution: NotRequired[dict[str, Any] | None]
    computerUse: NotRequired[dict[str, Any] | None]


class GeminiToolConfig(TypedDict):
    """
    How tools are used.
    """

    functionCallingConfig: NotRequired[GeminiCallingConfig | None]
    retrievalConfig: NotRequired[dict[str, Any] | None]
    includeServerSideToolInvocations: NotRequired[bool | None]


class GeminiResponseFormat(TypedDict):
    """
    The form of one kind of output.
    """

    text: NotRequired[GeminiTextFormat | None]
    audio: NotRequired[dict[str, Any] | None]
    image: NotRequired[dict[str, Any] | None]
    video: NotRequired[dict[str, Any] | None]


class GeminiAnswerContent(TypedDict):
    """
    What the model said.
    """

    role: Literal['model']
    parts: list[GeminiAnswerPart]


class GeminiAlternatives(TypedDict):
    """
    The likeliest tokens at one place.
    """

    candidates: list[GeminiLogprob]


class GeminiUsage(TypedDict):
    """
    The tokens that were charged.
    """

    promptTokenCount: int
    cachedContentTokenCount: NotRequired[int]
    cacheWriteTokenCount: NotRequired[int]
    candidatesTokenCount: int
    thoughtsTokenCount: NotRequired[int]
    totalTokenCount: int
    cacheWrite1hTokenCount: NotRequired[int]
    promptTokensDetails: NotRequired[list[GeminiModalityTokens]]
    cacheTokensDetails: NotRequired[list[GeminiModalityTokens]]
    candidatesTokensDetails: NotRequired[list[GeminiModalityTokens]]
    serviceTier: NotRequired[str]
    reportedCost: NotRequired[str]
    serverToolUse: NotRequired[ServerToolUse]


class GeminiTokenCount(TokenCount):
    """
    A TokenCount, with the field that Google's SDK reads.
    """

    totalTokens: int


GeminiErrorDetail = TypedDict(
    'GeminiErrorDetail',
    {
        '@type': str,
        'reason': NotRequired[str],
        'domain': NotRequired[str],
        'metadata': NotRequired[dict[str, str]],
        'retryDelay': NotRequired[str],
        'violations': NotRequired[list[GeminiViolation]],
    },
)


class CohereImage(TypedDict):
    """
    An image.
    """

    type: Literal['image_url']
    image_url: CohereImageUrl


class CohereDocumentContent(TypedDict):
    """
    A document that a tool returned. The model gets it as JSON.
    """

    type: Literal['document']
    document: CohereDocument


class CohereTool(TypedDict):
    """
    A function that the model may call.
    """

    type: NotRequired[Literal['function']]
    function: CohereFunction


class CohereToolCall(TypedDict):
    """
    A call that the model made.
    """

    id: str
    type: NotRequired[Literal['function']]
    function: CohereFunctionCall


class CohereAnswerMessage(TypedDict):
    """
    What the model said.
    """

    role: Literal['assistant']
    content: NotRequired[list[CohereText | CohereThought]]
    tool_plan: NotRequired[str]
    tool_calls: NotRequired[list[CohereToolCall]]


class CohereUsage(TypedDict):
    """
    What the charge is computed from. `billed_units` and `tokens` are equal, and their input includes both cache figures.
    """

    billed_units: CohereTokens
    tokens: CohereTokens
    cached_tokens: int
    cache_write_tokens: int
    input_tokens_details: NotRequired[InputShares]
    output_tokens_details: NotRequired[OutputShares]
    service_tier: NotRequired[str]
    reported_cost: NotRequired[str]


class CohereCallDelta(TypedDict):
    """
    More of a call. The first piece has the id and the name.
    """

    id: NotRequired[str]
    type: NotRequired[Literal['function']]
    function: CohereFunctionDelta


class CohereEnding(TypedDict):
    """
    How a stream ended. One that broke has `error` and `code` and no usage, and is not charged.
    """

    finish_reason: CohereFinishReason
    usage: NotRequired[CohereUsage]
    error: NotRequired[str]
    code: NotRequired[str]


class EmbeddingRequest(TypedDict):
    """
    Texts, or lists of the model's own token ids, to turn into vectors.
    """

    model: ModelId
    input: str | list[InputItem] | EmbeddingTokens | list[EmbeddingTokens]
    encoding_format: NotRequired[Literal['float', 'base64'] | None]
    dimensions: NotRequired[int | None]
    input_type: NotRequired[str | None]
    user: NotRequired[str | None]


class EmbeddingList(TypedDict):
    """
    A vector for each input, in the same order.
    """

    object: Literal['list']
    model: str
    data: list[Embedding]
    usage: EmbeddingUsage


class RerankRequest(TypedDict):
    """
    Documents to put in order of their relevance to a query.
    """

    model: ModelId
    query: str
    documents: list[str | RerankDocument]
    top_n: NotRequired[int | None]
    return_documents: NotRequired[bool | None]
    max_tokens_per_doc: NotRequired[int | None]
    relevant_spans: NotRequired[RerankSpans | None]
    priority: NotRequired[int | None]


class CohereMeta(TypedDict):
    """
    Facts about an answer.
    """

    billed_units: CohereBilledUnits


class CohereEmbedInput(TypedDict):
    """
    One input, whose texts are joined by line breaks. An image is refused.
    """

    content: list[CohereText | CohereImage]


class CohereEmbedResponse(TypedDict):
    """
    The vectors, in the order of the inputs.
    """

    id: str
    response_type: Literal['embeddings_by_type']
    embeddings: CohereEmbeddings
    texts: list[str]
    meta: CohereMeta


class GeminiEmbedAnswer(TypedDict):
    """
    One input's vector.
    """

    embedding: GeminiEmbedding
    usageMetadata: GeminiEmbedUsage


class GeminiBatchEmbedAnswer(TypedDict):
    """
    A vector for each input, in the same order.
    """

    embeddings: list[GeminiEmbedding]
    usageMetadata: GeminiEmbedUsage


class VertexPredictRequest(TypedDict):
    """
    Texts to turn into vectors, in the shape of Vertex AI's text embedding models.
    """

    instances: list[VertexInstance]
    parameters: NotRequired[GeminiEmbedSettings | None]


class VertexEmbedding(TypedDict):
    """
    A vector, and its share of the usage.
    """

    values: list[float]
    statistics: VertexStatistics


CompletionTokenIds: TypeAlias = list[CompletionTokenId]
"""
A prompt as token ids.
"""


class CompletionChoice(TypedDict):
    """
    One continuation, or more of it.
    """

    index: int
    text: str
    finish_reason: Literal['stop', 'length', 'content_filter'] | None
    logprobs: CompletionLogprobs | None


class ModerationImagePart(TypedDict):
    """
    A picture to judge.
    """

    type: Literal['image_url']
    image_url: ModerationImage


class Moderation(TypedDict):
    """
    The verdicts, in the order of the input, and what they were charged for.
    """

    id: str
    model: str
    results: list[ModerationResult]
    usage: Usage


class ImageEditRequest(ImageEditOptions):
    """
    An edit of images that are sent as data URLs.
    """

    images: NotRequired[list[ImageReference]]
    mask: NotRequired[ImageReference]


class ImageUsage(TypedDict):
    """
    What is charged. On a model with no token rates, the tokens are as it reports them, or zeros. In a stream, add up the finished images' figures.
    """

    input_tokens: int
    input_tokens_details: ImageInputTokens
    output_tokens: int
    output_tokens_details: NotRequired[ImageOutputTokens]
    total_tokens: int
    images: NotRequired[int]
    size: NotRequired[str]
    quality: NotRequired[str]


class ImageEvent(TypedDict):
    """
    A preview, which has `partial_image_index`, or a finished image, which has `usage`.
    """

    type: Literal[
        'image_generation.partial_image',
        'image_generation.completed',
        'image_edit.partial_image',
        'image_edit.completed',
    ]
    b64_json: str
    created_at: int
    background: Literal['transparent', 'opaque', 'auto']
    output_format: Literal['png', 'webp', 'jpeg']
    quality: Literal['low', 'medium', 'high', 'xhigh', 'max', 'auto']
    size: str
    partial_image_index: NotRequired[int]
    usage: NotRequired[ImageUsage]


class TranscriptionForm(RecordingForm):
    """
    A recording to write down.
    """

    response_format: NotRequired[
        Literal['json', 'text', 'srt', 'verbose_json', 'vtt', 'diarized_json']
    ]
    stream: NotRequired[bool | None]
    language: NotRequired[str]
    languages: NotRequired[list[str]]
    keywords: NotRequired[list[str]]
    include: NotRequired[list[Literal['logprobs']]]
    timestamp_granularities: NotRequired[list[Literal['word', 'segment']]]
    chunking_strategy: NotRequired[Literal['auto'] | VoiceDetection | None]
    known_speaker_names: NotRequired[list[str]]
    known_speaker_references: NotRequired[list[KnownSpeakerReference]]


class AudioTokenUsage(TypedDict):
    """
    What is charged on a model that is priced by tokens.
    """

    type: Literal['tokens']
    input_tokens: int
    input_token_details: AudioInputTokens
    output_tokens: int
    total_tokens: int
    seconds: float


class TranscriptDone(TypedDict):
    """
    The end of a transcription.
    """

    type: Literal['transcript.text.done']
    text: str
    duration: float
    usage: NotRequired[AudioTokenUsage]
    languages: NotRequired[list[SpokenLanguage]]
    logprobs: NotRequired[list[TranscriptLogprob]]


class SpeechRequest(TypedDict):
    """
    Text to speak.
    """

    model: ModelId
    input: str
    voice: str | CustomVoice
    instructions: NotRequired[str]
    response_format: NotRequired[Literal['mp3', 'opus', 'aac', 'flac', 'wav', 'pcm']]
    speed: NotRequired[float]
    stream_format: NotRequired[Literal['audio', 'sse']]


class SpeechDone(TypedDict):
    """
    The end of the speech.
    """

    type: Literal['speech.audio.done']
    usage: SpeechUsage


class GeminiUploadRequest(TypedDict):
    """
    The start of a resumable upload.
    """

    file: NotRequired[GeminiNewFile]


class GeminiUpload(TypedDict):
    """
    A resumable upload, which has a file once it is finalized.
    """

    file: NotRequired[GeminiFile]


class MessageBatchRequest(TypedDict):
    """
    Requests to answer in the background.
    """

    requests: list[MessageBatchEntry]


class MessageBatch(TypedDict):
    """
    Messages requests that are answered in the background.
    """

    id: str
    type: Literal['message_batch']
    processing_status: Literal['in_progress', 'canceling', 'ended']
    request_counts: MessageBatchCounts
    created_at: str
    expires_at: str
    cancel_initiated_at: str | None
    ended_at: str | None
    archived_at: str | None
    results_url: str | None


class MessageBatchList(TypedDict):
    """
    A page of Message Batches.
    """

    data: list[MessageBatch]
    first_id: str | None
    last_id: str | None
    has_more: bool


class BatchResult(TypedDict):
    """
    One line of a batch's output file or error file.
    """

    id: str
    custom_id: str
    response: BatchResponse | None
    error: BatchError | None


class BatchUsage(TypedDict):
    """
    The tokens of the lines that are answered so far.
    """

    input_tokens: int
    input_tokens_details: BatchInputDetails
    output_tokens: int
    output_tokens_details: BatchOutputDetails
    total_tokens: int


class Batch(TypedDict):
    """
    Many requests to one route, run in the background.
    """

    id: str
    object: Literal['batch']
    endpoint: str
    input_file_id: str
    completion_window: str
    status: Literal[
        'validating',
        'failed',
        'in_progress',
        'finalizing',
        'completed',
        'expired',
        'cancelling',
        'cancelled',
    ]
    model: NotRequired[str | None]
    errors: NotRequired[BatchErrors | None]
    output_file_id: NotRequired[str | None]
    error_file_id: NotRequired[str | None]
    created_at: int
    expires_at: int
    in_progress_at: NotRequired[int | None]
    finalizing_at: NotRequired[int | None]
    completed_at: NotRequired[int | None]
    failed_at: NotRequired[int | None]
    expired_at: NotRequired[int | None]
    cancelling_at: NotRequired[int | None]
    cancelled_at: NotRequired[int | None]
    request_counts: BatchCounts
    usage: BatchUsage
    metadata: NotRequired[Metadata]


class BatchList(Page):
    """
    A page of batches.
    """

    data: list[Batch]


class VectorStore(TypedDict):
    """
    Files that are cut into chunks and indexed, so that they can be searched.
    """

    id: str
    object: Literal['vector_store']
    created_at: int
    name: str
    description: NotRequired[str]
    status: Literal['in_progress', 'completed', 'expired']
    usage_bytes: int
    file_counts: VectorStoreFileCounts
    last_active_at: int
    metadata: Metadata
    expires_after: VectorStoreExpiry | None
    expires_at: int | None


class VectorStoreList(Page):
    """
    A page of vector stores.
    """

    data: list[VectorStore]


class StaticChunking(TypedDict):
    """
    Chunks of a chosen size.
    """

    type: Literal['static']
    static: ChunkSizes


class UsedChunking(TypedDict):
    """
    The sizes that a file was cut to; until its first chunks are indexed, those asked for.
    """

    type: Literal['static']
    static: UsedChunkSizes


class AssistantSearchOptions(TypedDict):
    """
    How many passages a search gives, and how good they must be.
    """

    max_num_results: NotRequired[int | None]
    ranking_options: NotRequired[AssistantSearchRanking | None]


class ToolResources(TypedDict):
    """
    What the tools work on.
    """

    file_search: NotRequired[SearchResources]
    code_interpreter: NotRequired[CodeResources]


class Thread(TypedDict):
    """
    A stored conversation.
    """

    id: str
    object: Literal['thread']
    created_at: int
    metadata: Metadata
    tool_resources: ToolResources


class ThreadImageFileBlock(TypedDict):
    """
    A picture that was uploaded as a file, or that code has shown.
    """

    type: Literal['image_file']
    image_file: ThreadImageFile
    index: NotRequired[int]


class ThreadImageUrlBlock(TypedDict):
    """
    A picture at an address.
    """

    type: Literal['image_url']
    image_url: ThreadImageUrl


class ThreadFilePath(TypedDict):
    """
    A link in the text to a file that code has made. Its bounds count Unicode characters.
    """

    type: Literal['file_path']
    text: str
    start_index: int
    end_index: int
    file_path: ThreadCitedFile
    index: NotRequired[int]


class ThreadCitation(TypedDict):
    """
    A marker in the text that stands for a passage which a search found. Its bounds count Unicode characters.
    """

    type: Literal['file_citation']
    text: str
    start_index: int
    end_index: int
    file_citation: ThreadCitedFile
    index: NotRequired[int]


class RunAwaitedCalls(TypedDict):
    """
    The calls that need outputs, all in one request.
    """

    tool_calls: list[ToolCall]


class ToolOutputsRequest(TypedDict):
    """
    One output for each call that the run waits for.
    """

    tool_outputs: list[RunToolOutput]
    stream: NotRequired[bool | None]


class RunStepMessage(TypedDict):
    """
    The step wrote a message.
    """

    type: Literal['message_creation']
    message_creation: RunStepMessageId


class RunCode(TypedDict):
    """
    The code, and its outputs once it has run.
    """

    input: str
    outputs: list[RunCodeOutput]
    inference_id: NotRequired[str]


class RunCodeGrowth(TypedDict):
    """
    Code or outputs to append.
    """

    input: NotRequired[str]
    outputs: NotRequired[list[RunCodeOutput]]


class RunFunctionCall(TypedDict):
    """
    A call of one of the caller's functions.
    """

    id: str
    type: Literal['function']
    function: RunFunction


class RunSearch(TypedDict):
    """
    What a search found. Empty until it has run.
    """

    inference_id: NotRequired[str]
    ranking_options: NotRequired[AssistantSearchRanking]
    results: NotRequired[list[RunSearchResult]]


RunStreamEvent: TypeAlias = (
    RunStreamThread
    | RunStreamRun
    | RunStreamStep
    | RunStreamStepDelta
    | RunStreamMessage
    | RunStreamMessageDelta
    | RunStreamError
    | RunStreamDone
)


class RunCallGrowth(TypedDict):
    """
    The start of a call, with its id, or more of its arguments.
    """

    index: int
    type: Literal['function', 'file_search', 'code_interpreter']
    id: NotRequired[str]
    code_interpreter: NotRequired[RunCodeGrowth]
    function: NotRequired[RunFunctionGrowth]
    file_search: NotRequired[RunSearch]


class FineTuningEvent(TypedDict):
    """
    Something that happened in a job.
    """

    id: str
    object: Literal['fine_tuning.job.event']
    created_at: int
    level: Literal['info', 'warn', 'error']
    message: str
    type: Literal['message', 'metrics']
    data: FineTuningMetrics


class FineTuningEventList(Page):
    """
    A page of a job's events.
    """

    data: list[FineTuningEvent]


class StripeEventData(TypedDict):
    """
    What an event carries.
    """

    object: StripeEventObject


class AdminKeyRequest(AdminKeyChange):
    """
    A new key that spends its team's credit.
    """

    owner: NotRequired[str]
    reference: NotRequired[str]


class AdminLogRow(TypedDict):
    """
    One request in the log. It holds no prompt and no output.
    """

    owner: NotRequired[str | None]
    client_address: NotRequired[str | None]
    team: str
    inference_id: str
    at: str
    key_id: int
    operation: str
    model: NotRequired[str | None]
    upstream: NotRequired[str | None]
    streamed: NotRequired[bool]
    status: int
    outcome: Literal['completed', 'refused', 'failed', 'abandoned', 'lost']
    error_code: NotRequired[str | None]
    usage: NotRequired[dict[str, Any] | None]
    usage_source: NotRequired[str | None]
    rates: NotRequired[dict[str, Any] | None]
    cost: str
    write_off: str
    tier: NotRequired[str | None]
    attempts: NotRequired[list[UpstreamAttempt] | None]
    steps: NotRequired[list[AdminLogRow]]
    user: NotRequired[str | None]
    tags: NotRequired[list[str]]
    asked_model: NotRequired[str | None]
    finish_reason: NotRequired[str | None]
    guardrails: NotRequired[str | None]
    lowered_by: NotRequired[str | None]
    error_param: NotRequired[str | None]
    provider_cost: NotRequired[str | None]
    asked_max_tokens: NotRequired[int | None]
    granted_max_tokens: NotRequired[int | None]
    first_token_ms: NotRequired[int | None]
    duration_ms: NotRequired[int | None]


class AdminLog(TypedDict):
    """
    A page of the log, newest first.
    """

    data: list[AdminLogRow]
    has_more: bool


AdminStatement = TypedDict(
    'AdminStatement',
    {
        'team': str | None,
        'from': str,
        'to': str,
        'opening_balance': str,
        'credited': str,
        'charged': str,
        'closing_balance': str,
        'credited_by_kind': dict[str, str],
        'credits': list[AdminTopUp],
        'data': list[AdminStatementLine],
    },
)


AdminRevenue = TypedDict(
    'AdminRevenue',
    {
        'team': str | None,
        'from': str,
        'to': str,
        'total': AdminRevenueLine,
        'data': list[AdminRevenueLine],
    },
)


class AdminBalanceList(TypedDict):
    """
    A page of teams' balances.
    """

    data: list[AdminBalance]
    has_more: bool


class TeamForm(LimitsForm):
    """
    A new team, as in `AdminTeamRequest`.
    """

    name: NotRequired[str]
    credit: NotRequired[str]


class PlaygroundAnswer(TypedDict):
    """
    An answer's layout and cost. The cost is left out until the key's request is in the log.
    """

    pieces: list[MarkdownPiece]
    cost: NotRequired[str]
    rounded_cost: NotRequired[str]


class Offers(TypedDict):
    """
    The published models.
    """

    base_url: str
    batch_discount: str
    models: list[Offer]


class JsonRpcResponse(TypedDict):
    """
    A JSON-RPC 2.0 result or error.
    """

    jsonrpc: Literal['2.0']
    id: NotRequired[str | int | None]
    result: NotRequired[dict[str, Any] | None]
    error: NotRequired[JsonRpcError]


McpRefusal: TypeAlias = Error | JsonRpcResponse


class AgentCard(TypedDict):
    """
    An A2A 1.0 agent card, which also has the fields that 0.3 clients read.
    """

    name: str
    description: str
    version: str
    documentationUrl: NotRequired[str]
    supportedInterfaces: list[AgentInterface]
    capabilities: dict[str, Any]
    defaultInputModes: list[str]
    defaultOutputModes: list[str]
    skills: list[AgentSkill]


class AskRequest(TypedDict):
    """
    A question in NLWeb's flat form, where `query` is text, or in its nested form.
    """

    query: str | AskQuery
    decontextualized_query: NotRequired[str]
    streaming: NotRequired[
        Literal[True, False, 1, 0, 'true', 'false', 'True', 'False', '1', '0']
    ]
    query_id: NotRequired[str]
    mode: NotRequired[Literal['list']]
    prefer: NotRequired[AskPreferences]


class AskResult(TypedDict):
    """
    A model or an article that matches.
    """

    url: str
    name: str
    site: str
    score: int
    description: str
    schema_object: AskItem


class AskItems(TypedDict):
    """
    An answer in the nested form, best first.
    """

    field_meta: AskMeta
    results: list[AskItem]


class AskMessage(TypedDict):
    """
    The first three fields belong to the flat form, and the others to the nested form.
    """

    message_type: NotRequired[
        Literal['begin-nlweb-response', 'result', 'end-nlweb-response']
    ]
    query_id: NotRequired[str]
    content: NotRequired[list[AskResult]]
    field_meta: NotRequired[AskMeta]
    index: NotRequired[int]
    item: NotRequired[AskItem]


class ChatAudioUrlPart(TypedDict):
    """
    A recording, as vLLM and SGLang take it.
    """

    type: Literal['audio_url']
    audio_url: ChatAudioUrl


class ModelList(TypedDict):
    """
    The models that serve now, in one page.
    """

    object: Literal['list']
    data: list[ServedModel]
    has_more: NotRequired[bool]
    first_id: NotRequired[str | None]
    last_id: NotRequired[str | None]
    models: NotRequired[list[NamedModel]]


class ModelMetadataList(TypedDict):
    """
    The models that serve now, with their capabilities.
    """

    data: list[ModelMetadata]


class ModelCatalog(TypedDict):
    """
    Every published model.
    """

    currency: Literal['USD']
    unit: Literal['per_million_tokens']
    batchDiscount: NotRequired[float]
    data: list[CatalogEntry]
    windowless: NotRequired[list[CatalogOffer]]
    tools: NotRequired[list[ToolOffer]]


class ChatLooseCallMessage(TypedDict):
    """
    An assistant's calls as some engines write them, and their clients replay them.
    """

    role: Literal['assistant']
    content: NotRequired[str | None]
    reasoning_content: NotRequired[str | None]
    tool_calls: list[ChatLooseCall]


ChatContentPart: TypeAlias = (
    ChatTextPart
    | ChatImagePart
    | ChatAudioPart
    | ChatFilePart
    | ChatRefusalPart
    | ChatAudioUrlPart
)


class ChatFlatTool(TypedDict):
    """
    A function or custom tool written as in Responses or Messages, which Cursor does.
    """

    type: NotRequired[Literal['function', 'custom']]
    name: str
    description: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]
    input_schema: NotRequired[dict[str, Any] | None]
    strict: NotRequired[bool | None]
    format: NotRequired[
        ChatTextFormat | ChatGrammarFormat | ChatFlatGrammarFormat | None
    ]
    cache_control: NotRequired[ChatCacheControl | None]


class ChatCustomDefinition(TypedDict):
    """
    A custom tool's name, purpose and input.
    """

    name: str
    description: NotRequired[str | None]
    format: NotRequired[ChatTextFormat | ChatGrammarFormat | None]


class ChatLogprobs(TypedDict):
    """
    How likely each token of the text was.
    """

    content: list[ChatTokenLogprob] | None


class ChatDelta(TypedDict):
    """
    More of the message. Strings are appended to what came before.
    """

    role: NotRequired[Literal['assistant'] | None]
    content: NotRequired[str | None]
    reasoning_content: NotRequired[str | None]
    reasoning_details: NotRequired[list[ChatReasoningDetail]]
    tool_calls: NotRequired[list[ChatCallDelta] | None]
    function_call: NotRequired[ChatFunctionDelta | None]
    refusal: NotRequired[str | None]
    images: NotRequired[list[ChatImagePart] | None]
    annotations: NotRequired[list[dict[str, Any]] | None]
    audio: NotRequired[dict[str, Any] | None]


class MessagesDocumentBlock(TypedDict):
    """
    A PDF or a text. Its title and context reach the model as text before it.
    """

    type: Literal['document']
    source: (
        MessagesBase64Source
        | MessagesUrlSource
        | MessagesTextSource
        | MessagesContentSource
        | MessagesFileSource
    )
    title: NotRequired[str | None]
    context: NotRequired[str | None]
    citations: NotRequired[MessagesCitations | None]
    cache_control: NotRequired[MessagesCacheControl | None]


class Message(TypedDict):
    """
    An answer in Anthropic's Messages dialect.
    """

    id: str
    type: Literal['message']
    role: Literal['assistant']
    model: str
    content: list[MessagesAnswerBlock]
    stop_reason: NotRequired[
        Literal[
            'end_turn',
            'max_tokens',
            'stop_sequence',
            'tool_use',
            'refusal',
            'pause_turn',
            'compaction',
            'model_context_window_exceeded',
            'server_timeout',
            'schema_enforcement_failed',
        ]
        | None
    ]
    stop_sequence: NotRequired[str | None]
    stop_details: NotRequired[MessagesStopDetails | None]
    usage: MessagesUsage


class MessagesStartEvent(TypedDict):
    """
    The answer, still empty. Its usage is not final.
    """

    type: Literal['message_start']
    message: Message


class MessagesBlockDeltaEvent(TypedDict):
    """
    A block grows.
    """

    type: Literal['content_block_delta']
    index: int
    delta: MessagesBlockDelta


ResponsesToolChoice: TypeAlias = (
    Literal['none', 'auto', 'required']
    | ResponsesNamedChoice
    | ResponsesAllowedChoice
    | ResponsesHostedChoice
)


ResponsesContentPart: TypeAlias = (
    ResponsesTextPart
    | ResponsesRefusalPart
    | ResponsesImagePart
    | ResponsesFilePart
    | ResponsesAudioPart
    | Any
)


class ResponsesCallOutput(TypedDict):
    """
    What a function or custom tool gave back. One without a `call_id` is refused.
    """

    type: Literal['function_call_output', 'custom_tool_call_output']
    call_id: NotRequired[str | None]
    output: str | list[ResponsesContentPart] | dict[str, Any]


ResponsesOutputContent: TypeAlias = ResponsesOutputText | ResponsesRefusalPart


class ResponsesContentEvent(TypedDict):
    """
    A message's text begins or ends.
    """

    sequence_number: int
    output_index: int
    item_id: str
    type: Literal['response.content_part.added', 'response.content_part.done']
    content_index: int
    part: ResponsesOutputContent | ResponsesReasoningText


class GeminiGenerationConfig(TypedDict):
    """
    Limits, sampling and the form of the answer. `topP` 0.95 together with `topK` 64 leaves both to the model: they are Gemini's defaults, Gemini CLI always sends them, and many engines take no `topK`.
    """

    maxOutputTokens: NotRequired[int | None]
    candidateCount: NotRequired[int | None]
    stopSequences: NotRequired[list[str] | None]
    temperature: NotRequired[float | None]
    topP: NotRequired[float | None]
    topK: NotRequired[int | None]
    seed: NotRequired[int | None]
    presencePenalty: NotRequired[float | None]
    frequencyPenalty: NotRequired[float | None]
    responseLogprobs: NotRequired[bool | None]
    logprobs: NotRequired[int | None]
    responseMimeType: NotRequired[str | None]
    responseSchema: NotRequired[dict[str, Any] | None]
    responseJsonSchema: NotRequired[dict[str, Any] | None]
    responseFormat: NotRequired[
        GeminiResponseFormat | list[GeminiResponseFormat] | None
    ]
    responseModalities: NotRequired[list[str] | None]
    thinkingConfig: NotRequired[GeminiThinkingConfig | None]
    mediaResolution: NotRequired[
        Literal[
            'MEDIA_RESOLUTION_UNSPECIFIED',
            'MEDIA_RESOLUTION_LOW',
            'MEDIA_RESOLUTION_MEDIUM',
            'MEDIA_RESOLUTION_HIGH',
            'MEDIA_RESOLUTION_ULTRA_HIGH',
            'media_resolution_unspecified',
            'media_resolution_low',
            'media_resolution_medium',
            'media_resolution_high',
            'media_resolution_ultra_high',
        ]
        | None
    ]
    speechConfig: NotRequired[dict[str, Any] | None]
    imageConfig: NotRequired[dict[str, Any] | None]
    audioTranscriptionConfig: NotRequired[dict[str, Any] | None]
    translationConfig: NotRequired[dict[str, Any] | None]
    routingConfig: NotRequired[dict[str, Any] | None]
    modelConfig: NotRequired[dict[str, Any] | None]
    modelSelectionConfig: NotRequired[dict[str, Any] | None]
    audioTimestamp: NotRequired[bool | None]
    enableAffectiveDialog: NotRequired[bool | None]
    enableEnhancedCivicAnswers: NotRequired[bool | None]


class GeminiLogprobs(TypedDict):
    """
    The log probabilities of a candidate's text.
    """

    chosenCandidates: list[GeminiLogprob]
    topCandidates: list[GeminiAlternatives]


class GeminiStatus(TypedDict):
    """
    Why a request was refused.
    """

    code: int
    message: str
    status: str
    details: list[GeminiErrorDetail]


CohereContent: TypeAlias = (
    CohereText | CohereThought | CohereImage | CohereDocumentContent
)


class CohereChatResponse(TypedDict):
    """
    A whole answer.
    """

    id: str
    finish_reason: CohereFinishReason
    message: CohereAnswerMessage
    usage: CohereUsage
    logprobs: NotRequired[list[CohereLogprobs]]


class CohereMessageDelta(TypedDict):
    """
    The field of the message that grows.
    """

    role: NotRequired[Literal['assistant']]
    content: NotRequired[CohereContentDelta]
    tool_plan: NotRequired[str]
    tool_calls: NotRequired[CohereCallDelta]


class CohereEnd(TypedDict):
    """
    The last event of an answer.
    """

    type: Literal['message-end']
    delta: CohereEnding


class Ranking(TypedDict):
    """
    The documents, most relevant first. `meta` repeats the usage in Cohere's shape.
    """

    id: str
    model: str
    results: list[RankedDocument]
    usage: RerankUsage
    meta: CohereMeta


class CohereEmbedRequest(TypedDict):
    """
    Texts to turn into vectors, in Cohere's V2 dialect. Give either `texts` or `inputs`.
    """

    model: ModelId
    input_type: Literal[
        'search_document', 'search_query', 'classification', 'clustering', 'image'
    ]
    texts: NotRequired[list[Text] | None]
    inputs: NotRequired[list[CohereEmbedInput] | None]
    images: NotRequired[list[str] | None]
    output_dimension: NotRequired[int | None]
    embedding_types: NotRequired[
        list[Literal['float', 'base64', 'binary', 'ubinary', 'int8', 'uint8']] | None
    ]
    truncate: NotRequired[Literal['NONE', 'START', 'END'] | None]
    max_tokens: NotRequired[int | None]
    priority: NotRequired[int | None]


class VertexPrediction(TypedDict):
    """
    One instance's result.
    """

    embeddings: VertexEmbedding


class CompletionRequest(TypedDict):
    """
    Text for a model to continue as it is, with no chat template. Null means the same as leaving a field out.
    """

    model: ModelId
    prompt: str | list[str] | CompletionTokenIds | list[CompletionTokenIds] | None
    suffix: NotRequired[str | None]
    max_tokens: NotRequired[int | None]
    n: NotRequired[int | None]
    best_of: NotRequired[int | None]
    echo: NotRequired[bool | None]
    logprobs: NotRequired[int | None]
    stream: NotRequired[bool | None]
    stream_options: NotRequired[ChatStreamOptions | None]
    stop: NotRequired[str | list[str] | None]
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    top_k: NotRequired[int | None]
    seed: NotRequired[int | None]
    frequency_penalty: NotRequired[float | None]
    presence_penalty: NotRequired[float | None]
    logit_bias: NotRequired[dict[str, Any] | None]
    user: NotRequired[str | None]


class Completion(TypedDict):
    """
    The continuations of some prompts, or a chunk of a stream of them. A whole answer has the usage, and so has a stream's last chunk.
    """

    id: str
    object: Literal['text_completion']
    created: int
    model: str
    choices: list[CompletionChoice]
    usage: NotRequired[Usage]


ModerationPart: TypeAlias = ModerationTextPart | ModerationImagePart


class ImageList(TypedDict):
    """
    The images. The charge is `usage` times the model's rates.
    """

    created: int
    model: str
    data: list[GeneratedImage]
    background: NotRequired[Literal['transparent', 'opaque']]
    output_format: NotRequired[Literal['png', 'webp', 'jpeg', 'gif', 'svg']]
    quality: NotRequired[Literal['low', 'medium', 'high', 'xhigh', 'max']]
    size: NotRequired[str]
    usage: NotRequired[ImageUsage]


class Transcript(TypedDict):
    """
    What was said. `verbose_json` adds the duration, the language and timed segments; `diarized_json`, segments with speakers.
    """

    text: str
    usage: AudioUsage | AudioTokenUsage
    task: NotRequired[Literal['transcribe', 'translate']]
    duration: NotRequired[float]
    language: NotRequired[str]
    languages: NotRequired[list[SpokenLanguage]]
    logprobs: NotRequired[list[TranscriptLogprob]]
    segments: NotRequired[list[TranscriptSegment | SpeakerSegment]]
    words: NotRequired[list[TranscriptWord]]


ChunkingStrategy: TypeAlias = AutoChunking | StaticChunking


class VectorStoreFile(TypedDict):
    """
    A file in a vector store. It has the uploaded file's id.
    """

    id: str
    object: Literal['vector_store.file']
    created_at: int
    vector_store_id: str
    status: IndexingStatus
    last_error: VectorStoreFileError | None
    usage_bytes: int
    attributes: FileAttributes
    chunking_strategy: UsedChunking


class VectorStoreFileRequest(TypedDict):
    """
    An uploaded file to index.
    """

    file_id: str
    attributes: NotRequired[FileAttributes]
    chunking_strategy: NotRequired[ChunkingStrategy]


class VectorStoreFileList(Page):
    """
    A page of a vector store's files.
    """

    data: list[VectorStoreFile]


class VectorStoreFileBatchRequest(TypedDict):
    """
    Either `file_ids` or `files`. `attributes` and `chunking_strategy` apply to each file that has none of its own.
    """

    file_ids: NotRequired[list[str]]
    files: NotRequired[list[VectorStoreFileRequest]]
    attributes: NotRequired[FileAttributes]
    chunking_strategy: NotRequired[ChunkingStrategy]


class AssistantSearchTool(TypedDict):
    """
    Lets the model search the vector stores of the assistant and of the thread. The gateway runs the search.
    """

    type: Literal['file_search']
    file_search: NotRequired[AssistantSearchOptions | None]


class InlineVectorStore(TypedDict):
    """
    A vector store to make from files.
    """

    file_ids: NotRequired[list[str]]
    chunking_strategy: NotRequired[ChunkingStrategy]
    metadata: NotRequired[Metadata]


class ThreadAttachment(TypedDict):
    """
    A file for the thread's tools: for its code, or for its vector store, which is made if there is none.
    """

    file_id: str
    tools: list[AssistantSearchTool | AssistantCodeTool]


ThreadAnnotation: TypeAlias = ThreadCitation | ThreadFilePath


class RunRequiredAction(TypedDict):
    """
    What the caller must do before the run goes on.
    """

    type: Literal['submit_tool_outputs']
    submit_tool_outputs: RunAwaitedCalls


class RunCodeCall(TypedDict):
    """
    Python that the gateway ran for the model.
    """

    id: str
    type: Literal['code_interpreter']
    code_interpreter: RunCode


class RunSearchCall(TypedDict):
    """
    A search that the gateway ran for the model.
    """

    id: str
    type: Literal['file_search']
    file_search: RunSearch


class RunStepCallsGrowth(TypedDict):
    """
    The calls that begin or grow.
    """

    type: Literal['tool_calls']
    tool_calls: list[RunCallGrowth]


class StripeEvent(TypedDict):
    """
    The part of Stripe's event that is read.
    """

    type: str
    data: StripeEventData


class AskResults(TypedDict):
    """
    An answer in the flat form, best first.
    """

    query_id: str
    results: list[AskResult]


class ChatMessage(TypedDict):
    """
    One turn of a chat. In an answer, `content` is a string or null.
    """

    role: Literal['system', 'developer', 'user', 'assistant', 'tool', 'function']
    content: NotRequired[str | list[ChatContentPart] | None]
    name: NotRequired[str | None]
    tool_calls: NotRequired[list[ToolCall | ChatCustomToolCall] | None]
    tool_call_id: NotRequired[str | None]
    function_call: NotRequired[ChatFunctionCall | None]
    refusal: NotRequired[str | None]
    reasoning_content: NotRequired[str | None]
    reasoning: NotRequired[str | None]
    reasoning_details: NotRequired[list[ChatReasoningDetail] | None]
    audio: NotRequired[dict[str, Any] | None]
    images: NotRequired[list[ChatImagePart] | None]
    annotations: NotRequired[list[dict[str, Any]] | None]


class ChatCustomTool(TypedDict):
    """
    A tool that takes free text. The model sees it as a function of one string.
    """

    type: Literal['custom']
    custom: ChatCustomDefinition


class ChatChoice(TypedDict):
    """
    One of the answers asked for.
    """

    index: int
    message: ChatMessage
    finish_reason: ChatFinishReason
    logprobs: NotRequired[ChatLogprobs | None]


class ChatChunkChoice(TypedDict):
    """
    What a chunk adds to one choice.
    """

    index: int
    delta: ChatDelta
    finish_reason: ChatFinishReason | None
    logprobs: NotRequired[ChatLogprobs | None]


MessagesResultBlock: TypeAlias = (
    MessagesTextBlock
    | MessagesImageBlock
    | MessagesDocumentBlock
    | MessagesSearchResultBlock
    | MessagesToolReferenceBlock
    | MessagesHostedBlock
)


class MessagesToolResultBlock(TypedDict):
    """
    What a tool returned.
    """

    type: Literal['tool_result']
    tool_use_id: str
    content: NotRequired[str | list[MessagesResultBlock] | None]
    is_error: NotRequired[bool | None]
    status: NotRequired[Literal['running', 'completed', 'failed']]
    toolset_name: NotRequired[str | None]
    cache_control: NotRequired[MessagesCacheControl | None]


MessagesStreamData: TypeAlias = (
    MessagesStartEvent
    | MessagesBlockStartEvent
    | MessagesBlockDeltaEvent
    | MessagesBlockStopEvent
    | MessagesDeltaEvent
    | MessagesStopEvent
    | Error
    | MessagesPingEvent
)


class ResponsesInputMessage(TypedDict):
    """
    What one party said. A developer's message counts as a system message.
    """

    type: NotRequired[Literal['message']]
    role: Literal['user', 'assistant', 'system', 'developer']
    content: str | list[ResponsesContentPart]
    phase: NotRequired[str | None]


class ResponsesOutputMessage(TypedDict):
    """
    What the model said.
    """

    type: Literal['message']
    id: str
    role: Literal['assistant']
    status: NotRequired[Literal['in_progress', 'completed', 'incomplete']]
    phase: NotRequired[Literal['commentary', 'final_answer'] | None]
    content: list[ResponsesOutputContent]


class GeminiCandidate(TypedDict):
    """
    One of the answers asked for.
    """

    index: int
    content: NotRequired[GeminiAnswerContent]
    finishReason: NotRequired[str]
    finishMessage: NotRequired[str]
    logprobsResult: NotRequired[GeminiLogprobs]
    groundingMetadata: NotRequired[dict[str, Any]]


class GeminiError(TypedDict):
    """
    A refusal, in Google's shape.
    """

    error: GeminiStatus


class CohereMessage(TypedDict):
    """
    One turn. Images belong to the user, thinking and calls to the assistant, and documents to a tool.
    """

    role: Literal['system', 'user', 'assistant', 'tool']
    content: NotRequired[str | list[CohereContent] | None]
    tool_plan: NotRequired[str | None]
    tool_calls: NotRequired[list[CohereToolCall] | None]
    tool_call_id: NotRequired[str | None]
    citations: NotRequired[list[dict[str, Any]] | None]


class CohereStepDelta(TypedDict):
    """
    What a step adds.
    """

    message: CohereMessageDelta


class VertexPredictions(TypedDict):
    """
    A prediction for each instance, in the same order.
    """

    predictions: list[VertexPrediction]


class ModerationRequest(TypedDict):
    """
    Content to judge.
    """

    model: NotRequired[ModelId]
    input: str | list[str] | list[ModerationPart]


class VectorStoreRequest(TypedDict):
    """
    A new vector store, and the files that it starts with.
    """

    name: NotRequired[str]
    description: NotRequired[str]
    file_ids: NotRequired[list[str]]
    chunking_strategy: NotRequired[ChunkingStrategy]
    expires_after: NotRequired[VectorStoreExpiry]
    metadata: NotRequired[Metadata]


AssistantTool: TypeAlias = ChatTool | AssistantSearchTool | AssistantCodeTool


class SearchResourcesRequest(TypedDict):
    """
    One vector store to search, which either exists or is made now.
    """

    vector_store_ids: NotRequired[list[str] | None]
    vector_stores: NotRequired[list[InlineVectorStore] | None]


class ThreadMessageRequest(TypedDict):
    """
    A message to add to a thread.
    """

    role: Literal['user', 'assistant']
    content: str | list[ThreadTextInput | ThreadImageFileBlock | ThreadImageUrlBlock]
    attachments: NotRequired[list[ThreadAttachment] | None]
    metadata: NotRequired[Metadata]


class ThreadText(TypedDict):
    """
    Text, and the places in it that cite a file.
    """

    value: str
    annotations: list[ThreadAnnotation]


class RunSettings(TypedDict):
    """
    How to run an assistant. What is null or left out is taken from the assistant.
    """

    assistant_id: str
    model: NotRequired[ModelId | None]
    instructions: NotRequired[str | None]
    tools: NotRequired[list[AssistantTool] | None]
    tool_choice: NotRequired[Literal['none', 'auto', 'required'] | RunToolChoice | None]
    parallel_tool_calls: NotRequired[bool | None]
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    reasoning_effort: NotRequired[
        Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] | None
    ]
    response_format: NotRequired[
        Literal['auto']
        | ChatTextFormat
        | ChatJsonObjectFormat
        | ChatJsonSchemaFormat
        | None
    ]
    max_prompt_tokens: NotRequired[int | None]
    max_completion_tokens: NotRequired[int | None]
    truncation_strategy: NotRequired[RunTruncation | None]
    metadata: NotRequired[Metadata]
    stream: NotRequired[bool | None]


class RunRequest(RunSettings):
    """
    A run on a thread that exists.
    """

    additional_instructions: NotRequired[str | None]
    additional_messages: NotRequired[list[ThreadMessageRequest] | None]


class Run(TypedDict):
    """
    An assistant at work on a thread.
    """

    id: str
    object: Literal['thread.run']
    created_at: int
    thread_id: str
    assistant_id: str
    status: RunStatus
    required_action: RunRequiredAction | None
    last_error: RunError | None
    incomplete_details: RunCut | None
    expires_at: int | None
    started_at: int | None
    completed_at: int | None
    cancelled_at: int | None
    failed_at: int | None
    model: str
    instructions: str
    tools: list[AssistantTool]
    tool_choice: Literal['none', 'auto', 'required'] | RunToolChoice
    parallel_tool_calls: bool
    temperature: float | None
    top_p: float | None
    reasoning_effort: (
        Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] | None
    )
    response_format: (
        Literal['auto']
        | ChatTextFormat
        | ChatJsonObjectFormat
        | ChatJsonSchemaFormat
        | None
    )
    max_prompt_tokens: int | None
    max_completion_tokens: int | None
    truncation_strategy: RunTruncation
    metadata: Metadata
    usage: RunUsage | None


class RunList(Page):
    """
    A page of a thread's runs.
    """

    data: list[Run]


RunStepCall: TypeAlias = RunFunctionCall | RunSearchCall | RunCodeCall


class RunStepGrowth(TypedDict):
    """
    What a step gains.
    """

    step_details: RunStepCallsGrowth


AskAnswer: TypeAlias = AskResults | AskItems


class ChatCompletion(TypedDict):
    """
    A whole answer in the chat dialect.
    """

    id: str
    object: Literal['chat.completion']
    created: int
    model: str
    choices: list[ChatChoice]
    usage: Usage
    service_tier: NotRequired[str | None]


class ChatCompletionChunk(TypedDict):
    """
    A piece of a streamed answer. The last one has the usage.
    """

    id: str
    object: Literal['chat.completion.chunk']
    created: int
    model: str
    choices: list[ChatChunkChoice]
    usage: NotRequired[Usage | None]
    service_tier: NotRequired[str | None]


MessagesBlock: TypeAlias = (
    MessagesTextBlock
    | MessagesToolUseBlock
    | MessagesToolResultBlock
    | MessagesThinkingBlock
    | MessagesRedactedThinkingBlock
    | MessagesImageBlock
    | MessagesDocumentBlock
    | MessagesSearchResultBlock
    | MessagesHostedBlock
)


class GeminiAnswer(TypedDict):
    """
    An answer, or a chunk of one. The last chunk has the finish reasons and the usage.
    """

    candidates: list[GeminiCandidate]
    usageMetadata: NotRequired[GeminiUsage]
    modelVersion: str
    responseId: str
    promptFeedback: NotRequired[dict[str, Any]]


GeminiChunks: TypeAlias = list[GeminiAnswer | GeminiError]
"""
A stream as one JSON array. A fault is its last item.
"""


class CohereChatRequest(TypedDict):
    """
    A conversation for a model to continue, in Cohere's V2 dialect. Null means the same as leaving a field out, and the model's own defaults then apply.
    """

    model: ModelId
    messages: list[CohereMessage]
    stream: NotRequired[bool | None]
    max_tokens: NotRequired[int | None]
    stop_sequences: NotRequired[list[str] | None]
    temperature: NotRequired[float | None]
    p: NotRequired[float | None]
    k: NotRequired[int | None]
    seed: NotRequired[int | None]
    frequency_penalty: NotRequired[float | None]
    presence_penalty: NotRequired[float | None]
    logprobs: NotRequired[bool | None]
    tools: NotRequired[list[CohereTool] | None]
    strict_tools: NotRequired[bool | None]
    tool_choice: NotRequired[Literal['REQUIRED', 'NONE'] | None]
    documents: NotRequired[list[str | CohereDocument] | None]
    citation_options: NotRequired[CohereCitationOptions | None]
    response_format: NotRequired[CohereResponseFormat | None]
    thinking: NotRequired[CohereThinking | None]
    safety_mode: NotRequired[Literal['CONTEXTUAL', 'STRICT', 'OFF'] | None]
    priority: NotRequired[int | None]


class CohereStep(TypedDict):
    """
    The start of the answer, or a step in its content, plan or calls. Content and calls are numbered apart.
    """

    type: Literal[
        'message-start',
        'content-start',
        'content-delta',
        'content-end',
        'tool-plan-delta',
        'tool-call-start',
        'tool-call-delta',
        'tool-call-end',
    ]
    id: NotRequired[str]
    index: NotRequired[int]
    delta: NotRequired[CohereStepDelta]
    logprobs: NotRequired[CohereLogprobs]


class Assistant(TypedDict):
    """
    A model with instructions and tools, ready to run on any thread.
    """

    id: str
    object: Literal['assistant']
    created_at: int
    model: str
    name: str | None
    description: str | None
    instructions: str | None
    tools: list[AssistantTool]
    tool_resources: ToolResources
    metadata: Metadata
    temperature: float | None
    top_p: float | None
    reasoning_effort: (
        Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] | None
    )
    response_format: (
        Literal['auto']
        | ChatTextFormat
        | ChatJsonObjectFormat
        | ChatJsonSchemaFormat
        | None
    )


class AssistantList(Page):
    """
    A page of assistants.
    """

    data: list[Assistant]


class ToolResourcesRequest(TypedDict):
    """
    What the tools work on.
    """

    file_search: NotRequired[SearchResourcesRequest | None]
    code_interpreter: NotRequired[CodeResources | None]


class ThreadUpdate(TypedDict):
    """
    Changes to a thread. A field that is left out stays as it is.
    """

    metadata: NotRequired[Metadata]
    tool_resources: NotRequired[ToolResourcesRequest | None]


class ThreadRequest(ThreadUpdate):
    """
    A new thread, and its first messages.
    """

    messages: NotRequired[list[ThreadMessageRequest] | None]


class ThreadTextBlock(TypedDict):
    """
    Text, with its citations.
    """

    type: Literal['text']
    text: ThreadText
    index: NotRequired[int]


class ThreadAndRunRequest(RunSettings):
    """
    A new thread, and a run on it. `tool_resources` stands in for the assistant's.
    """

    thread: NotRequired[ThreadRequest | None]
    tool_resources: NotRequired[ToolResourcesRequest | None]


class RunStepCalls(TypedDict):
    """
    The step called tools.
    """

    type: Literal['tool_calls']
    tool_calls: list[RunStepCall]


class ThreadMessageGrowth(TypedDict):
    """
    Text, citations and pictures to append.
    """

    content: list[ThreadTextBlock | ThreadImageFileBlock]


class RunStepDelta(TypedDict):
    """
    More of a step.
    """

    id: str
    object: Literal['thread.run.step.delta']
    delta: RunStepGrowth


class ChatBlockMessage(TypedDict):
    """
    A turn written as in Messages, which Cursor does.
    """

    role: Literal['user', 'assistant']
    content: list[MessagesBlock]


class MessagesTurn(TypedDict):
    """
    One message. Chat's forms (role `tool`, `tool_calls`, null content) are accepted too.
    """

    role: Literal['system', 'user', 'assistant', 'tool']
    content: NotRequired[str | list[MessagesBlock] | None]
    name: NotRequired[str | None]
    tool_call_id: NotRequired[str | None]
    tool_calls: NotRequired[list[ToolCall] | None]
    clear_at: NotRequired[Literal['next_user_message', 'never'] | None]
    output_config: NotRequired[MessagesOutputConfig | None]


class AssistantSettings(TypedDict):
    """
    What can be set on an assistant. In an update, a field that is left out stays as it is, and null clears it.
    """

    name: NotRequired[str | None]
    description: NotRequired[str | None]
    instructions: NotRequired[str | None]
    tools: NotRequired[list[AssistantTool] | None]
    tool_resources: NotRequired[ToolResourcesRequest | None]
    metadata: NotRequired[Metadata]
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    reasoning_effort: NotRequired[
        Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] | None
    ]
    response_format: NotRequired[
        Literal['auto']
        | ChatTextFormat
        | ChatJsonObjectFormat
        | ChatJsonSchemaFormat
        | None
    ]


class AssistantRequest(AssistantSettings):
    """
    A new assistant.
    """

    model: ModelId


class AssistantUpdate(AssistantSettings):
    """
    Changes to an assistant. Runs that have begun keep the old settings.
    """

    model: NotRequired[ModelId]


ThreadContent: TypeAlias = ThreadTextBlock | ThreadImageFileBlock | ThreadImageUrlBlock


class RunStep(TypedDict):
    """
    A message, or a set of tool calls, that one model call made.
    """

    id: str
    object: Literal['thread.run.step']
    created_at: int
    thread_id: str
    run_id: str
    assistant_id: str
    inference_id: str
    type: Literal['message_creation', 'tool_calls']
    status: Literal['in_progress', 'cancelled', 'failed', 'completed', 'expired']
    step_details: RunStepMessage | RunStepCalls
    last_error: RunError | None
    completed_at: int | None
    cancelled_at: int | None
    failed_at: int | None
    expired_at: int | None
    metadata: Metadata
    usage: RunUsage | None


class RunStepList(Page):
    """
    A page of a run's steps.
    """

    data: list[RunStep]


class ThreadMessageDelta(TypedDict):
    """
    More of a message.
    """

    id: str
    object: Literal['thread.message.delta']
    delta: ThreadMessageGrowth


class ChatCompletionRequest(TypedDict):
    """
    A conversation for a model to continue, in OpenAI's chat dialect. Null means the same as leaving a field out.
    """

    model: ModelId
    messages: list[ChatMessage | ChatBlockMessage | ChatLooseCallMessage]
    max_tokens: NotRequired[int | None]
    max_completion_tokens: NotRequired[int | None]
    n: NotRequired[int | None]
    stream: NotRequired[bool | None]
    stream_options: NotRequired[ChatStreamOptions | None]
    stop: NotRequired[str | list[str] | None]
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    top_k: NotRequired[int | None]
    seed: NotRequired[int | None]
    frequency_penalty: NotRequired[float | None]
    presence_penalty: NotRequired[float | None]
    logit_bias: NotRequired[dict[str, Any] | None]
    logprobs: NotRequired[bool | None]
    top_logprobs: NotRequired[int | None]
    reasoning_effort: NotRequired[
        Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'] | None
    ]
    response_format: NotRequired[
        ChatTextFormat | ChatJsonObjectFormat | ChatJsonSchemaFormat | None
    ]
    tools: NotRequired[
        list[ChatTool | ChatCustomTool | ChatFlatTool | ChatHostedTool] | None
    ]
    tool_choice: NotRequired[
        Literal['none', 'auto', 'required', 'any']
        | ChatFunctionChoice
        | ChatCustomChoice
        | ChatAllowedToolsChoice
        | ChatFlatChoice
        | ChatModeChoice
        | None
    ]
    parallel_tool_calls: NotRequired[bool | None]
    functions: NotRequired[list[ChatFunction] | None]
    function_call: NotRequired[Literal['none', 'auto'] | ChatToolName | None]
    cache_control: NotRequired[ChatCacheControl | None]
    modalities: NotRequired[list[Literal['text', 'audio', 'image']] | None]
    audio: NotRequired[dict[str, Any] | None]
    moderation: NotRequired[dict[str, Any] | None]
    web_search_options: NotRequired[dict[str, Any] | None]
    store: NotRequired[bool | None]
    metadata: NotRequired[dict[str, Any] | None]
    prediction: NotRequired[dict[str, Any] | None]
    prompt_cache_options: NotRequired[dict[str, Any] | None]
    prompt_cache_key: NotRequired[str | None]
    prompt_cache_retention: NotRequired[str | None]
    safety_identifier: NotRequired[str | None]
    service_tier: NotRequired[str | None]
    user: NotRequired[str | None]
    verbosity: NotRequired[str | None]
    image_config: NotRequired[ChatImageConfig | None]


class MessagesPrompt(TypedDict):
    """
    What generating and counting share. `service_tier` and `speed` may name a tier that the model's `pricing` lists. `metadata.user_id` is logged as the end user, and sent only to Anthropic.
    """

    model: ModelId
    messages: list[MessagesTurn]
    system: NotRequired[str | list[MessagesTextBlock] | None]
    stream: NotRequired[bool]
    tools: NotRequired[list[AnthropicTool | MessagesHostedTool] | None]
    tool_choice: NotRequired[MessagesToolChoice | None]
    thinking: NotRequired[MessagesThinking | None]
    output_config: NotRequired[MessagesOutputConfig | None]
    output_format: NotRequired[MessagesOutputFormat | None]
    stop_sequences: NotRequired[list[str] | None]
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    top_k: NotRequired[int | None]
    cache_control: NotRequired[MessagesCacheControl | None]
    context_management: NotRequired[MessagesContextManagement | None]
    inference_geo: NotRequired[str | None]
    container: NotRequired[str | dict[str, Any] | None]
    mcp_servers: NotRequired[list[dict[str, Any]] | None]
    compaction: NotRequired[dict[str, Any] | None]
    fallbacks: NotRequired[str | list[Any] | None]
    fallback_credit_token: NotRequired[str | dict[str, Any] | None]
    billing_policy: NotRequired[dict[str, Any] | None]
    resumption: NotRequired[dict[str, Any] | None]
    thread: NotRequired[dict[str, Any] | None]
    metadata: NotRequired[dict[str, Any] | None]
    service_tier: NotRequired[str | None]
    speed: NotRequired[str | None]
    safeguards: NotRequired[list[Any] | None]
    diagnostics: NotRequired[dict[str, Any] | None]
    server_timeout_minutes: NotRequired[float | None]


class MessagesRequest(MessagesPrompt):
    """
    A request in Anthropic's Messages dialect.
    """

    max_tokens: int


class CountTokensRequest(MessagesPrompt):
    """
    A Messages request to count.
    """

    max_tokens: NotRequired[int | None]


class ThreadMessage(TypedDict):
    """
    A message in a thread.
    """

    id: str
    object: Literal['thread.message']
    created_at: int
    thread_id: str
    role: Literal['user', 'assistant']
    content: list[ThreadContent]
    status: Literal['in_progress', 'incomplete', 'completed']
    assistant_id: str | None
    run_id: str | None
    attachments: list[ThreadAttachment]
    metadata: Metadata
    completed_at: int | None
    incomplete_at: int | None
    incomplete_details: ThreadMessageCut | None


class ThreadMessageList(Page):
    """
    A page of a thread's messages.
    """

    data: list[ThreadMessage]


class ResponsesRequest(TypedDict):
    """
    A turn in the Responses dialect, and how to answer it.
    """

    model: ModelId
    input: NotRequired[str | list[ResponsesInputItem] | None]
    instructions: NotRequired[str | None]
    tools: NotRequired[list[ResponsesTool] | None]
    tool_choice: NotRequired[ResponsesToolChoice | None]
    parallel_tool_calls: NotRequired[bool | None]
    max_output_tokens: NotRequired[int | None]
    temperature: NotRequired[float | None]
    top_p: NotRequired[float | None]
    top_logprobs: NotRequired[int | None]
    reasoning: NotRequired[ResponsesReasoningOptions | None]
    text: NotRequired[ResponsesTextOptions | None]
    stream: NotRequired[bool | None]
    include: NotRequired[list[str] | None]
    metadata: NotRequired[dict[str, Any] | None]
    store: NotRequired[bool | None]
    previous_response_id: NotRequired[str | None]
    conversation: NotRequired[str | dict[str, Any] | None]
    background: NotRequired[bool | None]
    truncation: NotRequired[Literal['auto', 'disabled'] | None]
    context_management: NotRequired[list[dict[str, Any]] | None]
    background_options: NotRequired[dict[str, Any] | None]
    prompt: NotRequired[dict[str, Any] | None]
    moderation: NotRequired[dict[str, Any] | None]
    access_programs: NotRequired[dict[str, Any] | None]
    prompt_cache_options: NotRequired[dict[str, Any] | None]
    max_tool_calls: NotRequired[int | None]
    client_metadata: NotRequired[dict[str, Any] | None]
    image: NotRequired[dict[str, Any] | None]
    storage_routing: NotRequired[dict[str, Any] | None]
    stream_options: NotRequired[dict[str, Any] | None]
    personality: NotRequired[str | None]
    prompt_cache_key: NotRequired[str | None]
    prompt_cache_retention: NotRequired[str | None]
    safety_identifier: NotRequired[str | None]
    service_tier: NotRequired[str | None]
    user: NotRequired[str | None]
    presence_penalty: NotRequired[float | None]
    frequency_penalty: NotRequired[float | None]


ResponsesTool: TypeAlias = Union[
    ResponsesFunctionTool,
    ResponsesCustomTool,
    ResponsesNamespaceTool,
    ResponsesSearchTool,
    ResponsesHostedTool,
    ResponsesBuiltInTool,
    "ResponsesFileSearchTool",
]


class ResponsesFileSearchTool(TypedDict):
    """
    Searches the team's vector stores. The gateway runs it, and charges each step.
    """

    type: Literal['file_search']
    vector_store_ids: NotRequired[list[str]]
    filters: NotRequired[AttributeFilter | None]
    max_num_results: NotRequired[int | None]
    ranking_options: NotRequired[ResponsesRanking | None]


ResponsesInputItem: TypeAlias = Union[
    ResponsesInputMessage,
    ResponsesFunctionCall,
    ResponsesCustomCall,
    ResponsesBuiltInCall,
    ResponsesBuiltInOutput,
    ResponsesFileSearchCall,
    ResponsesCallOutput,
    ResponsesReasoningItem,
    ResponsesSearchCall,
    "ResponsesSearchOutput",
    "ResponsesAdditionalTools",
    ResponsesHostedItem,
    ResponsesCompactionItem,
    ResponsesItemReference,
]


class ResponsesSearchOutput(TypedDict):
    """
    The tools that a search found. They join those on offer.
    """

    type: Literal['tool_search_output']
    call_id: NotRequired[str | None]
    tools: list[ResponsesTool]


class ResponsesAdditionalTools(TypedDict):
    """
    Tools that join those on offer.
    """

    type: Literal['additional_tools']
    role: NotRequired[Literal['developer']]
    tools: list[ResponsesTool]


class Response(TypedDict):
    """
    An answer in the Responses dialect, with the settings that it was made under.
    """

    id: str
    object: Literal['response']
    created_at: float
    status: Literal[
        'in_progress', 'completed', 'incomplete', 'failed', 'queued', 'cancelled'
    ]
    model: str
    output: list[ResponsesOutputItem]
    usage: ResponsesUsage | None
    error: ResponsesFailure | None
    incomplete_details: ResponsesIncompleteDetails | None
    instructions: str | None
    tools: list[ResponsesTool]
    tool_choice: ResponsesToolChoice
    parallel_tool_calls: bool
    max_output_tokens: int | None
    temperature: float | None
    top_p: float | None
    reasoning: ResponsesReasoningOptions
    text: ResponsesTextOptions
    metadata: dict[str, str]
    store: bool
    service_tier: str
    completed_at: int | None
    previous_response_id: str | None
    truncation: Literal['auto', 'disabled']
    presence_penalty: float
    frequency_penalty: float
    top_logprobs: int
    max_tool_calls: int | None
    background: bool
    safety_identifier: str | None
    prompt_cache_key: str | None
    user: str | None
    conversation: NotRequired[ConversationReference]


ResponsesOutputItem: TypeAlias = (
    ResponsesOutputMessage
    | ResponsesFunctionCall
    | ResponsesCustomCall
    | ResponsesSearchCall
    | ResponsesReasoningItem
    | ResponsesBuiltInCall
    | ResponsesFileSearchCall
    | ResponsesHostedItem
    | ResponsesBuiltInOutput
    | ResponsesSearchOutput
    | ResponsesAdditionalTools
    | ResponsesCallOutput
)


ResponsesEventData: TypeAlias = Union[
    "ResponsesStatusEvent",
    "ResponsesItemEvent",
    ResponsesContentEvent,
    ResponsesSummaryEvent,
    ResponsesDeltaEvent,
    ResponsesDoneEvent,
    ResponsesErrorEvent,
    ResponsesFileSearchEvent,
    ResponsesCodeEvent,
    ResponsesAnnotationEvent,
    ResponsesHostedEvent,
]


class ResponsesStatusEvent(TypedDict):
    """
    The answer begins or ends.
    """

    type: Literal[
        'response.created',
        'response.in_progress',
        'response.completed',
        'response.incomplete',
        'response.failed',
        'response.queued',
    ]
    sequence_number: int
    response: Response


class ResponsesItemEvent(TypedDict):
    """
    An item begins, still empty, or ends, whole.
    """

    type: Literal['response.output_item.added', 'response.output_item.done']
    sequence_number: int
    output_index: int
    item: ResponsesOutputItem


class ResponsesItemList(Page):
    """
    A page of items, each with an `id`. An empty page has empty strings for its ids.
    """

    data: list[ResponsesInputItem]


class CompactRequest(TypedDict):
    """
    A conversation to summarise.
    """

    model: ModelId
    input: NotRequired[str | list[ResponsesInputItem] | None]
    instructions: NotRequired[str | None]
    previous_response_id: NotRequired[str | None]
    reasoning: NotRequired[ResponsesReasoningOptions | None]
    service_tier: NotRequired[str | None]
    prompt_cache_key: NotRequired[str | None]
    tools: NotRequired[list[ResponsesTool] | None]
    prompt_cache_options: NotRequired[dict[str, Any] | None]
    prompt_cache_retention: NotRequired[str | None]
    safety_identifier: NotRequired[str | None]
    image: NotRequired[dict[str, Any] | None]
    max_output_tokens: NotRequired[int | None]


class CompactedResponse(TypedDict):
    """
    What to send as `input` in place of the conversation. It is not stored.
    """

    id: str
    object: Literal['response.compaction']
    created_at: int
    output: list[ResponsesInputItem]
    usage: ResponsesUsage


class ConversationRequest(TypedDict):
    """
    A new conversation.
    """

    items: NotRequired[list[ResponsesInputItem] | None]
    metadata: NotRequired[Metadata]
    safety_identifier: NotRequired[str | None]


class ConversationItemsRequest(TypedDict):
    """
    Items for the end of a conversation.
    """

    items: list[ResponsesInputItem]


class GeminiPrompt(TypedDict):
    """
    What generating and counting share. In every object of this dialect a field may also be spelt in snake_case.
    """

    systemInstruction: NotRequired[GeminiContent | None]
    tools: NotRequired[list[GeminiTool] | None]
    toolConfig: NotRequired[GeminiToolConfig | None]
    generationConfig: NotRequired[GeminiGenerationConfig | None]
    safetySettings: NotRequired[list[GeminiSafetySetting] | None]
    cachedContent: NotRequired[str | None]
    continuationToken: NotRequired[str | None]
    store: NotRequired[bool | None]
    modelArmorConfig: NotRequired[dict[str, Any] | None]
    outputConfig: NotRequired[dict[str, Any] | None]
    serviceTier: NotRequired[str | None]
    labels: NotRequired[dict[str, Any] | None]


class GeminiContent(TypedDict):
    """
    One turn. Model turns that follow each other are read as one, because SDKs keep a stream's chunks apart.
    """

    role: NotRequired[Literal['user', 'model', 'system', 'function', 'tool', ''] | None]
    parts: NotRequired[list[GeminiPart] | None]


class GeminiPart(TypedDict):
    """
    A piece of a turn.
    """

    text: NotRequired[str | None]
    thought: NotRequired[bool | None]
    thoughtSignature: NotRequired[str | None]
    functionCall: NotRequired[GeminiFunctionCall | None]
    functionResponse: NotRequired[GeminiFunctionResponse | None]
    inlineData: NotRequired[GeminiBlob | None]
    fileData: NotRequired[GeminiFileData | None]
    mediaResolution: NotRequired[GeminiMediaResolution | None]
    videoMetadata: NotRequired[dict[str, Any] | None]
    audioMetadata: NotRequired[dict[str, Any] | None]
    imageMetadata: NotRequired[dict[str, Any] | None]
    documentMetadata: NotRequired[dict[str, Any] | None]
    spreadsheetMetadata: NotRequired[dict[str, Any] | None]
    mediaProcessing: NotRequired[str | dict[str, Any] | None]
    executableCode: NotRequired[dict[str, Any] | None]
    codeExecutionResult: NotRequired[dict[str, Any] | None]
    toolCall: NotRequired[dict[str, Any] | None]
    toolResponse: NotRequired[dict[str, Any] | None]
    speechMetadata: NotRequired[dict[str, Any] | None]
    audioTranscription: NotRequired[dict[str, Any] | None]
    partMetadata: NotRequired[dict[str, Any] | None]


class GeminiFunctionResponse(TypedDict):
    """
    The result of a call in the model turn before: the call with this id, or else the first unanswered one with this name. `scheduling` has no effect, since every call blocks.
    """

    id: NotRequired[str | None]
    name: str
    response: NotRequired[dict[str, Any] | None]
    parts: NotRequired[list[GeminiPart] | None]
    willContinue: NotRequired[bool | None]


class GeminiEmbedRequest(TypedDict):
    """
    One input, whose text parts are joined by line breaks. Other parts are refused. The model in the path is the one that answers.
    """

    taskType: NotRequired[
        Literal[
            'TASK_TYPE_UNSPECIFIED',
            'RETRIEVAL_QUERY',
            'RETRIEVAL_DOCUMENT',
            'SEMANTIC_SIMILARITY',
            'CLASSIFICATION',
            'CLUSTERING',
            'QUESTION_ANSWERING',
            'FACT_VERIFICATION',
            'CODE_RETRIEVAL_QUERY',
        ]
        | None
    ]
    task_type: NotRequired[
        Literal[
            'TASK_TYPE_UNSPECIFIED',
            'RETRIEVAL_QUERY',
            'RETRIEVAL_DOCUMENT',
            'SEMANTIC_SIMILARITY',
            'CLASSIFICATION',
            'CLUSTERING',
            'QUESTION_ANSWERING',
            'FACT_VERIFICATION',
            'CODE_RETRIEVAL_QUERY',
        ]
        | None
    ]
    title: NotRequired[str | None]
    outputDimensionality: NotRequired[int | None]
    output_dimensionality: NotRequired[int | None]
    autoTruncate: NotRequired[bool | None]
    auto_truncate: NotRequired[bool | None]
    content: GeminiContent
    embedContentConfig: NotRequired[GeminiEmbedSettings | None]
    embed_content_config: NotRequired[GeminiEmbedSettings | None]


class GeminiBatchEmbedRequest(TypedDict):
    """
    Several inputs, which must agree on `outputDimensionality` and `autoTruncate`.
    """

    requests: list[GeminiEmbedRequest]


AttributeFilter: TypeAlias = Union[ComparisonFilter, "CompoundFilter"]


class CompoundFilter(TypedDict):
    """
    Joins filters, up to 200 in all.
    """

    type: Literal['and', 'or']
    filters: list[AttributeFilter]


class VectorStoreSearchRequest(TypedDict):
    """
    What to look for. With several queries, a chunk has its best score among them.
    """

    query: str | list[QueryItem]
    filters: NotRequired[AttributeFilter]
    max_num_results: NotRequired[int]
    ranking_options: NotRequired[VectorStoreRanking]
    rewrite_query: NotRequired[bool]


class GeminiRequest(GeminiPrompt):
    """
    A request in Google's dialect. The model is named in the path.
    """

    contents: list[GeminiContent]


class GeminiCountRequest(GeminiPrompt):
    """
    A prompt to count: its fields, or a whole request under `generateContentRequest`.
    """

    contents: NotRequired[list[GeminiContent] | None]
    generateContentRequest: NotRequired[GeminiRequest | None]
