"""People's words for the ids and codes that the log holds."""

import re

OPERATIONS = {
    "createChatCompletion": "Chat completion",
    "createMessage": "Anthropic message",
    "createResponse": "Response",
    "compactResponse": "Conversation summary",
    "generateGeminiContent": "Gemini chat",
    "streamGeminiContent": "Gemini chat",
    "createCohereChat": "Cohere chat",
    "createPlaygroundMessage": "Playground chat",
    "createCompletion": "Text completion",
    "createEmbeddings": "Embeddings",
    "createCohereEmbeddings": "Cohere embeddings",
    "embedGeminiContent": "Gemini embeddings",
    "embedGeminiContents": "Gemini embeddings",
    "predictVertexEmbeddings": "Vertex AI embeddings",
    "createRanking": "Reranking",
    "createCohereRanking": "Cohere reranking",
    "createModeration": "Moderation",
    "createImage": "Image generation",
    "createImageEdit": "Image edit",
    "createImageVariation": "Image variation",
    "createTranscription": "Transcription",
    "createTranslation": "Audio translation",
    "createSpeech": "Speech",
    "searchVectorStore": "File search",
    "callMcpServer": "MCP call",
    "indexVectorStoreFile": "File indexing",
    "createRun": "Assistant run",
    "createFineTuningJob": "Fine-tuning",
}
_CAUSES = {
    "invalid_request": "The request is not valid",
    "invalid_json": "The body is not valid JSON",
    "unsupported_parameter": "A parameter is not supported",
    "unsupported_content": "The model cannot take this content",
    "wrong_model_task": "The model is for another task",
    "context_length_exceeded": "The prompt is too long for the model",
    "input_too_long": "The input is too long for the model",
    "request_too_large": "The request is too large",
    "request_timeout": "The request took too long to arrive",
    "model_not_found": "There is no such model",
    "model_not_allowed": "The key may not use this model",
    "model_not_available": "The model is not available",
    "model_busy": "The model is busy",
    "invalid_api_key": "The key no longer works",
    "permission_denied": "The key may not do this",
    "team_suspended": "The team is suspended",
    "insufficient_quota": "Out of credit or budget",
    "credit_held": "Running requests hold the credit",
    "rate_limit_exceeded": "A rate limit was reached",
    "request_exceeds_token_limit": "The request is larger than the limit of tokens a minute",
    "too_many_bytes_in_flight": "Too many large requests at once",
    "prompt_blocked": "The provider blocked the prompt",
    "upstream_error": "The model's server failed",
    "upstream_timeout": "The model's server took too long",
    "upstream_rejected": "The model's server refused the request",
    "upstream_auth_failed": "The model's server refused the gateway's account",
    "upstream_limit_exceeded": "The model's server is at its limit",
    "unreadable_verdict": "The model's verdict could not be read",
    "service_unavailable": "The service was not available",
    "store_unavailable": "The gateway's database was not available",
    "not_recorded": "The result could not be saved",
    "internal_error": "The gateway failed",
    "client_closed": "The caller left",
    # Outcomes that have no code.
    "abandoned": "The caller left",
    "lost": "The gateway stopped before it ended",
}
FINISHES = {
    "stop": "The model finished",
    "length": "At the output limit",
    "tool_calls": "With a call to a tool",
    "content_filter": "By a content filter",
}


def operation(operation_id: str) -> str:
    return OPERATIONS.get(operation_id) or _spaced(operation_id.removeprefix("create"))


def cause(outcome: str, error_code: str | None) -> str:
    code = error_code or outcome
    return _CAUSES.get(code.lower()) or _spaced(code)


def _spaced(name: str) -> str:
    """`too_many_files` and `TooManyFiles` are both "Too many files"."""
    return re.sub("_|(?<=[a-z])(?=[A-Z])", " ", name).capitalize()
