# Generated from openapi.json by `tox -e codegen`. Do not edit.

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, Literal, Never, NotRequired, TypedDict, TypeVar

if TYPE_CHECKING:
    from . import models

Body = TypeVar("Body")
Parameters = TypeVar("Parameters")
Answer = TypeVar("Answer")


class Signature(Generic[Body, Parameters, Answer]):
    """What an operation's handler is given, and what it may return."""

    def __init__(self, operation_id: str) -> None:
        self.operation_id = operation_id


class EventStream:
    """The base of answers that can be `text/event-stream`."""

    __slots__ = ()


class OtherMedia:
    """The base of answers that can be of any other media type than JSON."""

    __slots__ = ()


class SeeOther:
    """The base of answers with the status 303."""

    __slots__ = ()


CreateChatCompletionParameters = TypedDict("CreateChatCompletionParameters", {
    "model": NotRequired[str],
})


# POST /v1/chat/completions
create_chat_completion: Signature[models.ChatCompletionRequest, CreateChatCompletionParameters, models.ChatCompletion | EventStream] = Signature("createChatCompletion")


CreateMessageParameters = TypedDict("CreateMessageParameters", {
    "project": NotRequired[str],
    "location": NotRequired[str],
    "model": NotRequired[str],
})


# POST /v1/messages
create_message: Signature[models.MessagesRequest, CreateMessageParameters, models.Message | EventStream] = Signature("createMessage")


# GET /v1/responses
decline_responses_web_socket: Signature[None, object, Never] = Signature("declineResponsesWebSocket")


# POST /v1/responses
create_response: Signature[models.ResponsesRequest, object, models.Response | EventStream] = Signature("createResponse")


CountMessageTokensParameters = TypedDict("CountMessageTokensParameters", {
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1/messages/count_tokens
count_message_tokens: Signature[models.CountTokensRequest, CountMessageTokensParameters, models.TokenCount] = Signature("countMessageTokens")


# POST /v1/responses/input_tokens
count_response_input_tokens: Signature[models.ResponsesRequest, object, models.ResponseTokenCount] = Signature("countResponseInputTokens")


# POST /v1/responses/compact
compact_response: Signature[models.CompactRequest, object, models.CompactedResponse] = Signature("compactResponse")


GetResponseParameters = TypedDict("GetResponseParameters", {
    "stream": NotRequired[bool],
    "starting_after": NotRequired[int],
    "response_id": str,
})


# GET /v1/responses/{response_id}
get_response: Signature[None, GetResponseParameters, models.Response | EventStream] = Signature("getResponse")


DeleteResponseParameters = TypedDict("DeleteResponseParameters", {
    "response_id": str,
})


# DELETE /v1/responses/{response_id}
delete_response: Signature[None, DeleteResponseParameters, models.ResponsesDeletion] = Signature("deleteResponse")


CancelResponseParameters = TypedDict("CancelResponseParameters", {
    "response_id": str,
})


# POST /v1/responses/{response_id}/cancel
cancel_response: Signature[None, CancelResponseParameters, models.Response] = Signature("cancelResponse")


ListResponseInputItemsParameters = TypedDict("ListResponseInputItemsParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "response_id": str,
})


# GET /v1/responses/{response_id}/input_items
list_response_input_items: Signature[None, ListResponseInputItemsParameters, models.ResponsesItemList] = Signature("listResponseInputItems")


# POST /v1/conversations
create_conversation: Signature[models.ConversationRequest, object, models.Conversation] = Signature("createConversation")


GetConversationParameters = TypedDict("GetConversationParameters", {
    "conversation_id": str,
})


# GET /v1/conversations/{conversation_id}
get_conversation: Signature[None, GetConversationParameters, models.Conversation] = Signature("getConversation")


UpdateConversationParameters = TypedDict("UpdateConversationParameters", {
    "conversation_id": str,
})


# POST /v1/conversations/{conversation_id}
update_conversation: Signature[models.MetadataUpdate, UpdateConversationParameters, models.Conversation] = Signature("updateConversation")


DeleteConversationParameters = TypedDict("DeleteConversationParameters", {
    "conversation_id": str,
})


# DELETE /v1/conversations/{conversation_id}
delete_conversation: Signature[None, DeleteConversationParameters, models.ResponsesDeletion] = Signature("deleteConversation")


ListConversationItemsParameters = TypedDict("ListConversationItemsParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "conversation_id": str,
})


# GET /v1/conversations/{conversation_id}/items
list_conversation_items: Signature[None, ListConversationItemsParameters, models.ResponsesItemList] = Signature("listConversationItems")


CreateConversationItemsParameters = TypedDict("CreateConversationItemsParameters", {
    "conversation_id": str,
})


# POST /v1/conversations/{conversation_id}/items
create_conversation_items: Signature[models.ConversationItemsRequest, CreateConversationItemsParameters, models.ResponsesItemList] = Signature("createConversationItems")


GetConversationItemParameters = TypedDict("GetConversationItemParameters", {
    "conversation_id": str,
    "item_id": str,
})


# GET /v1/conversations/{conversation_id}/items/{item_id}
get_conversation_item: Signature[None, GetConversationItemParameters, models.ResponsesInputItem] = Signature("getConversationItem")


DeleteConversationItemParameters = TypedDict("DeleteConversationItemParameters", {
    "conversation_id": str,
    "item_id": str,
})


# DELETE /v1/conversations/{conversation_id}/items/{item_id}
delete_conversation_item: Signature[None, DeleteConversationItemParameters, models.Conversation] = Signature("deleteConversationItem")


# GET /v1/models
list_served_models: Signature[None, object, models.ModelList] = Signature("listServedModels")


GetServedModelParameters = TypedDict("GetServedModelParameters", {
    "model": str,
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# GET /v1/models/{model}
get_served_model: Signature[None, GetServedModelParameters, models.ServedModel] = Signature("getServedModel")


DeleteModelParameters = TypedDict("DeleteModelParameters", {
    "model": str,
})


# DELETE /v1/models/{model}
delete_model: Signature[None, DeleteModelParameters, models.ModelDeleted] = Signature("deleteModel")


GetKeyStandingParameters = TypedDict("GetKeyStandingParameters", {
    "user": NotRequired[str],
})


# GET /v1/key
get_key_standing: Signature[None, GetKeyStandingParameters, models.KeyStanding] = Signature("getKeyStanding")


# GET /v1/model/info
list_model_metadata: Signature[None, object, models.ModelMetadataList] = Signature("listModelMetadata")


ListModelCatalogParameters = TypedDict("ListModelCatalogParameters", {
    "serving": NotRequired[bool],
})


# GET /api/catalog
list_model_catalog: Signature[None, ListModelCatalogParameters, models.ModelCatalog] = Signature("listModelCatalog")


# GET /api/agent-key
describe_agent_key: Signature[None, object, models.AgentKeyOffer] = Signature("describeAgentKey")


# POST /api/agent-key
create_agent_key: Signature[None, object, models.AgentKey] = Signature("createAgentKey")


# POST /api/payments/stripe
receive_stripe_event: Signature[models.StripeEvent, object, models.StripeEventReceipt] = Signature("receiveStripeEvent")


# GET /api/health
get_health: Signature[None, object, models.Health] = Signature("getHealth")


# GET /api/ready
get_readiness: Signature[None, object, models.Health] = Signature("getReadiness")


GetOpenApiDocumentParameters = TypedDict("GetOpenApiDocumentParameters", {
    "view": NotRequired[Literal['clients', 'exact']],
})


# GET /openapi.json
get_open_api_document: Signature[None, GetOpenApiDocumentParameters, models.OpenApiDocument] = Signature("getOpenApiDocument")


GenerateGeminiContentParameters = TypedDict("GenerateGeminiContentParameters", {
    "model": str,
    "publisher": NotRequired[str],
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1beta/models/{model}:generateContent
generate_gemini_content: Signature[models.GeminiRequest, GenerateGeminiContentParameters, models.GeminiAnswer] = Signature("generateGeminiContent")


StreamGeminiContentParameters = TypedDict("StreamGeminiContentParameters", {
    "alt": NotRequired[Literal['sse', 'json']],
    "model": str,
    "publisher": NotRequired[str],
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1beta/models/{model}:streamGenerateContent
stream_gemini_content: Signature[models.GeminiRequest, StreamGeminiContentParameters, models.GeminiChunks | EventStream] = Signature("streamGeminiContent")


CountGeminiTokensParameters = TypedDict("CountGeminiTokensParameters", {
    "model": str,
    "publisher": NotRequired[str],
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1beta/models/{model}:countTokens
count_gemini_tokens: Signature[models.GeminiCountRequest, CountGeminiTokensParameters, models.GeminiTokenCount] = Signature("countGeminiTokens")


# POST /v2/chat
create_cohere_chat: Signature[models.CohereChatRequest, object, models.CohereChatResponse | EventStream] = Signature("createCohereChat")


CreateEmbeddingsParameters = TypedDict("CreateEmbeddingsParameters", {
    "model": NotRequired[str],
})


# POST /v1/embeddings
create_embeddings: Signature[models.EmbeddingRequest, CreateEmbeddingsParameters, models.EmbeddingList] = Signature("createEmbeddings")


# POST /v1/rerank
create_ranking: Signature[models.RerankRequest, object, models.Ranking] = Signature("createRanking")


# POST /v2/embed
create_cohere_embeddings: Signature[models.CohereEmbedRequest, object, models.CohereEmbedResponse] = Signature("createCohereEmbeddings")


# POST /v2/rerank
create_cohere_ranking: Signature[models.RerankRequest, object, models.Ranking] = Signature("createCohereRanking")


EmbedGeminiContentParameters = TypedDict("EmbedGeminiContentParameters", {
    "model": str,
    "publisher": NotRequired[str],
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1beta/models/{model}:embedContent
embed_gemini_content: Signature[models.GeminiEmbedRequest, EmbedGeminiContentParameters, models.GeminiEmbedAnswer] = Signature("embedGeminiContent")


EmbedGeminiContentsParameters = TypedDict("EmbedGeminiContentsParameters", {
    "model": str,
    "publisher": NotRequired[str],
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1beta/models/{model}:batchEmbedContents
embed_gemini_contents: Signature[models.GeminiBatchEmbedRequest, EmbedGeminiContentsParameters, models.GeminiBatchEmbedAnswer] = Signature("embedGeminiContents")


PredictVertexEmbeddingsParameters = TypedDict("PredictVertexEmbeddingsParameters", {
    "model": str,
    "publisher": NotRequired[str],
    "project": NotRequired[str],
    "location": NotRequired[str],
})


# POST /v1beta1/models/{model}:predict
predict_vertex_embeddings: Signature[models.VertexPredictRequest, PredictVertexEmbeddingsParameters, models.VertexPredictions] = Signature("predictVertexEmbeddings")


CreateCompletionParameters = TypedDict("CreateCompletionParameters", {
    "model": NotRequired[str],
})


# POST /v1/completions
create_completion: Signature[models.CompletionRequest, CreateCompletionParameters, models.Completion | EventStream] = Signature("createCompletion")


CreateModerationParameters = TypedDict("CreateModerationParameters", {
    "model": NotRequired[str],
})


# POST /v1/moderations
create_moderation: Signature[models.ModerationRequest, CreateModerationParameters, models.Moderation] = Signature("createModeration")


CreateImageParameters = TypedDict("CreateImageParameters", {
    "model": NotRequired[str],
})


# POST /v1/images/generations
create_image: Signature[models.ImageGenerationRequest, CreateImageParameters, models.ImageList | EventStream] = Signature("createImage")


CreateImageEditParameters = TypedDict("CreateImageEditParameters", {
    "model": NotRequired[str],
})


# POST /v1/images/edits
create_image_edit: Signature[models.ImageEditForm | models.ImageEditRequest, CreateImageEditParameters, models.ImageList | EventStream] = Signature("createImageEdit")


CreateImageVariationParameters = TypedDict("CreateImageVariationParameters", {
    "model": NotRequired[str],
})


# POST /v1/images/variations
create_image_variation: Signature[models.ImageVariationForm, CreateImageVariationParameters, models.ImageList] = Signature("createImageVariation")


CreateTranscriptionParameters = TypedDict("CreateTranscriptionParameters", {
    "model": NotRequired[str],
})


# POST /v1/audio/transcriptions
create_transcription: Signature[models.TranscriptionForm, CreateTranscriptionParameters, models.Transcript | OtherMedia | EventStream] = Signature("createTranscription")


CreateTranslationParameters = TypedDict("CreateTranslationParameters", {
    "model": NotRequired[str],
})


# POST /v1/audio/translations
create_translation: Signature[models.TranslationForm, CreateTranslationParameters, models.Transcript | OtherMedia] = Signature("createTranslation")


CreateSpeechParameters = TypedDict("CreateSpeechParameters", {
    "model": NotRequired[str],
})


# POST /v1/audio/speech
create_speech: Signature[models.SpeechRequest, CreateSpeechParameters, OtherMedia | EventStream] = Signature("createSpeech")


ListFilesParameters = TypedDict("ListFilesParameters", {
    "purpose": NotRequired[str],
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
})


# GET /v1/files
list_files: Signature[None, ListFilesParameters, models.FileList] = Signature("listFiles")


# POST /v1/files
create_file: Signature[models.FileUpload, object, models.FileObject] = Signature("createFile")


GetFileParameters = TypedDict("GetFileParameters", {
    "file_id": str,
})


# GET /v1/files/{file_id}
get_file: Signature[None, GetFileParameters, models.FileObject] = Signature("getFile")


DeleteFileParameters = TypedDict("DeleteFileParameters", {
    "file_id": str,
})


# DELETE /v1/files/{file_id}
delete_file: Signature[None, DeleteFileParameters, models.FileDeleted] = Signature("deleteFile")


DownloadFileParameters = TypedDict("DownloadFileParameters", {
    "file_id": str,
})


# GET /v1/files/{file_id}/content
download_file: Signature[None, DownloadFileParameters, OtherMedia] = Signature("downloadFile")


DownloadContainerFileParameters = TypedDict("DownloadContainerFileParameters", {
    "container_id": str,
    "file_id": str,
})


# GET /v1/containers/{container_id}/files/{file_id}/content
download_container_file: Signature[None, DownloadContainerFileParameters, OtherMedia] = Signature("downloadContainerFile")


ListAnthropicFilesParameters = TypedDict("ListAnthropicFilesParameters", {
    "limit": NotRequired[int],
    "after_id": NotRequired[str],
    "before_id": NotRequired[str],
    "page": NotRequired[str],
    "ids": NotRequired[list[str]],
    "scope_id": NotRequired[str],
})


# GET /v1/anthropic/files
list_anthropic_files: Signature[None, ListAnthropicFilesParameters, models.AnthropicFileList] = Signature("listAnthropicFiles")


# POST /v1/anthropic/files
create_anthropic_file: Signature[models.AnthropicFileUpload, object, models.AnthropicFile] = Signature("createAnthropicFile")


GetAnthropicFileParameters = TypedDict("GetAnthropicFileParameters", {
    "file_id": str,
})


# GET /v1/anthropic/files/{file_id}
get_anthropic_file: Signature[None, GetAnthropicFileParameters, models.AnthropicFile] = Signature("getAnthropicFile")


DeleteAnthropicFileParameters = TypedDict("DeleteAnthropicFileParameters", {
    "file_id": str,
})


# DELETE /v1/anthropic/files/{file_id}
delete_anthropic_file: Signature[None, DeleteAnthropicFileParameters, models.AnthropicFileDeleted] = Signature("deleteAnthropicFile")


DownloadAnthropicFileParameters = TypedDict("DownloadAnthropicFileParameters", {
    "file_id": str,
})


# GET /v1/anthropic/files/{file_id}/content
download_anthropic_file: Signature[None, DownloadAnthropicFileParameters, OtherMedia] = Signature("downloadAnthropicFile")


# POST /upload/v1beta/files
start_gemini_upload: Signature[models.GeminiUploadRequest, object, models.GeminiEmpty] = Signature("startGeminiUpload")


ContinueGeminiUploadParameters = TypedDict("ContinueGeminiUploadParameters", {
    "token": NotRequired[str],
    "upload_id": str,
})


# POST /upload/v1beta/files/{upload_id}
continue_gemini_upload: Signature[models.FileBytes, ContinueGeminiUploadParameters, models.GeminiUpload] = Signature("continueGeminiUpload")


ListGeminiFilesParameters = TypedDict("ListGeminiFilesParameters", {
    "pageSize": NotRequired[int],
    "pageToken": NotRequired[str],
})


# GET /v1beta/files
list_gemini_files: Signature[None, ListGeminiFilesParameters, models.GeminiFileList] = Signature("listGeminiFiles")


# POST /v1/uploads
create_upload: Signature[models.UploadRequest, object, models.MultipartUpload] = Signature("createUpload")


AddUploadPartParameters = TypedDict("AddUploadPartParameters", {
    "upload_id": str,
})


# POST /v1/uploads/{upload_id}/parts
add_upload_part: Signature[models.UploadPartForm, AddUploadPartParameters, models.UploadPart] = Signature("addUploadPart")


CompleteUploadParameters = TypedDict("CompleteUploadParameters", {
    "upload_id": str,
})


# POST /v1/uploads/{upload_id}/complete
complete_upload: Signature[models.CompleteUploadRequest, CompleteUploadParameters, models.MultipartUpload] = Signature("completeUpload")


CancelUploadParameters = TypedDict("CancelUploadParameters", {
    "upload_id": str,
})


# POST /v1/uploads/{upload_id}/cancel
cancel_upload: Signature[None, CancelUploadParameters, models.MultipartUpload] = Signature("cancelUpload")


ListMessageBatchesParameters = TypedDict("ListMessageBatchesParameters", {
    "limit": NotRequired[int],
    "after_id": NotRequired[str],
    "before_id": NotRequired[str],
})


# GET /v1/messages/batches
list_message_batches: Signature[None, ListMessageBatchesParameters, models.MessageBatchList] = Signature("listMessageBatches")


# POST /v1/messages/batches
create_message_batch: Signature[models.MessageBatchRequest, object, models.MessageBatch] = Signature("createMessageBatch")


GetMessageBatchParameters = TypedDict("GetMessageBatchParameters", {
    "batch_id": str,
})


# GET /v1/messages/batches/{batch_id}
get_message_batch: Signature[None, GetMessageBatchParameters, models.MessageBatch] = Signature("getMessageBatch")


DeleteMessageBatchParameters = TypedDict("DeleteMessageBatchParameters", {
    "batch_id": str,
})


# DELETE /v1/messages/batches/{batch_id}
delete_message_batch: Signature[None, DeleteMessageBatchParameters, models.MessageBatchDeleted] = Signature("deleteMessageBatch")


CancelMessageBatchParameters = TypedDict("CancelMessageBatchParameters", {
    "batch_id": str,
})


# POST /v1/messages/batches/{batch_id}/cancel
cancel_message_batch: Signature[None, CancelMessageBatchParameters, models.MessageBatch] = Signature("cancelMessageBatch")


DownloadMessageBatchResultsParameters = TypedDict("DownloadMessageBatchResultsParameters", {
    "batch_id": str,
})


# GET /v1/messages/batches/{batch_id}/results
download_message_batch_results: Signature[None, DownloadMessageBatchResultsParameters, OtherMedia] = Signature("downloadMessageBatchResults")


ListBatchesParameters = TypedDict("ListBatchesParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[str],
})


# GET /v1/batches
list_batches: Signature[None, ListBatchesParameters, models.BatchList] = Signature("listBatches")


# POST /v1/batches
create_batch: Signature[models.BatchRequest, object, models.Batch] = Signature("createBatch")


GetBatchParameters = TypedDict("GetBatchParameters", {
    "batch_id": str,
})


# GET /v1/batches/{batch_id}
get_batch: Signature[None, GetBatchParameters, models.Batch] = Signature("getBatch")


CancelBatchParameters = TypedDict("CancelBatchParameters", {
    "batch_id": str,
})


# POST /v1/batches/{batch_id}/cancel
cancel_batch: Signature[None, CancelBatchParameters, models.Batch] = Signature("cancelBatch")


ListVectorStoresParameters = TypedDict("ListVectorStoresParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
})


# GET /v1/vector_stores
list_vector_stores: Signature[None, ListVectorStoresParameters, models.VectorStoreList] = Signature("listVectorStores")


# POST /v1/vector_stores
create_vector_store: Signature[models.VectorStoreRequest, object, models.VectorStore] = Signature("createVectorStore")


GetVectorStoreParameters = TypedDict("GetVectorStoreParameters", {
    "vector_store_id": str,
})


# GET /v1/vector_stores/{vector_store_id}
get_vector_store: Signature[None, GetVectorStoreParameters, models.VectorStore] = Signature("getVectorStore")


UpdateVectorStoreParameters = TypedDict("UpdateVectorStoreParameters", {
    "vector_store_id": str,
})


# POST /v1/vector_stores/{vector_store_id}
update_vector_store: Signature[models.VectorStoreChange, UpdateVectorStoreParameters, models.VectorStore] = Signature("updateVectorStore")


DeleteVectorStoreParameters = TypedDict("DeleteVectorStoreParameters", {
    "vector_store_id": str,
})


# DELETE /v1/vector_stores/{vector_store_id}
delete_vector_store: Signature[None, DeleteVectorStoreParameters, models.VectorStoreDeleted] = Signature("deleteVectorStore")


SearchVectorStoreParameters = TypedDict("SearchVectorStoreParameters", {
    "vector_store_id": str,
})


# POST /v1/vector_stores/{vector_store_id}/search
search_vector_store: Signature[models.VectorStoreSearchRequest, SearchVectorStoreParameters, models.VectorStoreSearchResults] = Signature("searchVectorStore")


ListVectorStoreFilesParameters = TypedDict("ListVectorStoreFilesParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
    "filter": NotRequired[Literal['in_progress', 'completed', 'failed', 'cancelled']],
    "vector_store_id": str,
})


# GET /v1/vector_stores/{vector_store_id}/files
list_vector_store_files: Signature[None, ListVectorStoreFilesParameters, models.VectorStoreFileList] = Signature("listVectorStoreFiles")


CreateVectorStoreFileParameters = TypedDict("CreateVectorStoreFileParameters", {
    "vector_store_id": str,
})


# POST /v1/vector_stores/{vector_store_id}/files
create_vector_store_file: Signature[models.VectorStoreFileRequest, CreateVectorStoreFileParameters, models.VectorStoreFile] = Signature("createVectorStoreFile")


GetVectorStoreFileParameters = TypedDict("GetVectorStoreFileParameters", {
    "vector_store_id": str,
    "file_id": str,
})


# GET /v1/vector_stores/{vector_store_id}/files/{file_id}
get_vector_store_file: Signature[None, GetVectorStoreFileParameters, models.VectorStoreFile] = Signature("getVectorStoreFile")


UpdateVectorStoreFileParameters = TypedDict("UpdateVectorStoreFileParameters", {
    "vector_store_id": str,
    "file_id": str,
})


# POST /v1/vector_stores/{vector_store_id}/files/{file_id}
update_vector_store_file: Signature[models.VectorStoreFileChange, UpdateVectorStoreFileParameters, models.VectorStoreFile] = Signature("updateVectorStoreFile")


DeleteVectorStoreFileParameters = TypedDict("DeleteVectorStoreFileParameters", {
    "vector_store_id": str,
    "file_id": str,
})


# DELETE /v1/vector_stores/{vector_store_id}/files/{file_id}
delete_vector_store_file: Signature[None, DeleteVectorStoreFileParameters, models.VectorStoreFileDeleted] = Signature("deleteVectorStoreFile")


GetVectorStoreFileContentParameters = TypedDict("GetVectorStoreFileContentParameters", {
    "vector_store_id": str,
    "file_id": str,
})


# GET /v1/vector_stores/{vector_store_id}/files/{file_id}/content
get_vector_store_file_content: Signature[None, GetVectorStoreFileContentParameters, models.VectorStoreFileContent] = Signature("getVectorStoreFileContent")


CreateVectorStoreFileBatchParameters = TypedDict("CreateVectorStoreFileBatchParameters", {
    "vector_store_id": str,
})


# POST /v1/vector_stores/{vector_store_id}/file_batches
create_vector_store_file_batch: Signature[models.VectorStoreFileBatchRequest, CreateVectorStoreFileBatchParameters, models.VectorStoreFileBatch] = Signature("createVectorStoreFileBatch")


GetVectorStoreFileBatchParameters = TypedDict("GetVectorStoreFileBatchParameters", {
    "vector_store_id": str,
    "batch_id": str,
})


# GET /v1/vector_stores/{vector_store_id}/file_batches/{batch_id}
get_vector_store_file_batch: Signature[None, GetVectorStoreFileBatchParameters, models.VectorStoreFileBatch] = Signature("getVectorStoreFileBatch")


CancelVectorStoreFileBatchParameters = TypedDict("CancelVectorStoreFileBatchParameters", {
    "vector_store_id": str,
    "batch_id": str,
})


# POST /v1/vector_stores/{vector_store_id}/file_batches/{batch_id}/cancel
cancel_vector_store_file_batch: Signature[None, CancelVectorStoreFileBatchParameters, models.VectorStoreFileBatch] = Signature("cancelVectorStoreFileBatch")


ListVectorStoreBatchFilesParameters = TypedDict("ListVectorStoreBatchFilesParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
    "filter": NotRequired[Literal['in_progress', 'completed', 'failed', 'cancelled']],
    "vector_store_id": str,
    "batch_id": str,
})


# GET /v1/vector_stores/{vector_store_id}/file_batches/{batch_id}/files
list_vector_store_batch_files: Signature[None, ListVectorStoreBatchFilesParameters, models.VectorStoreFileList] = Signature("listVectorStoreBatchFiles")


ListAssistantsParameters = TypedDict("ListAssistantsParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
})


# GET /v1/assistants
list_assistants: Signature[None, ListAssistantsParameters, models.AssistantList] = Signature("listAssistants")


# POST /v1/assistants
create_assistant: Signature[models.AssistantRequest, object, models.Assistant] = Signature("createAssistant")


GetAssistantParameters = TypedDict("GetAssistantParameters", {
    "assistant_id": str,
})


# GET /v1/assistants/{assistant_id}
get_assistant: Signature[None, GetAssistantParameters, models.Assistant] = Signature("getAssistant")


UpdateAssistantParameters = TypedDict("UpdateAssistantParameters", {
    "assistant_id": str,
})


# POST /v1/assistants/{assistant_id}
update_assistant: Signature[models.AssistantUpdate, UpdateAssistantParameters, models.Assistant] = Signature("updateAssistant")


DeleteAssistantParameters = TypedDict("DeleteAssistantParameters", {
    "assistant_id": str,
})


# DELETE /v1/assistants/{assistant_id}
delete_assistant: Signature[None, DeleteAssistantParameters, models.AssistantsDeletion] = Signature("deleteAssistant")


# POST /v1/threads
create_thread: Signature[models.ThreadRequest, object, models.Thread] = Signature("createThread")


# POST /v1/threads/runs
create_thread_and_run: Signature[models.ThreadAndRunRequest, object, models.Run | EventStream] = Signature("createThreadAndRun")


GetThreadParameters = TypedDict("GetThreadParameters", {
    "thread_id": str,
})


# GET /v1/threads/{thread_id}
get_thread: Signature[None, GetThreadParameters, models.Thread] = Signature("getThread")


UpdateThreadParameters = TypedDict("UpdateThreadParameters", {
    "thread_id": str,
})


# POST /v1/threads/{thread_id}
update_thread: Signature[models.ThreadUpdate, UpdateThreadParameters, models.Thread] = Signature("updateThread")


DeleteThreadParameters = TypedDict("DeleteThreadParameters", {
    "thread_id": str,
})


# DELETE /v1/threads/{thread_id}
delete_thread: Signature[None, DeleteThreadParameters, models.AssistantsDeletion] = Signature("deleteThread")


ListThreadMessagesParameters = TypedDict("ListThreadMessagesParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
    "run_id": NotRequired[str],
    "thread_id": str,
})


# GET /v1/threads/{thread_id}/messages
list_thread_messages: Signature[None, ListThreadMessagesParameters, models.ThreadMessageList] = Signature("listThreadMessages")


CreateThreadMessageParameters = TypedDict("CreateThreadMessageParameters", {
    "thread_id": str,
})


# POST /v1/threads/{thread_id}/messages
create_thread_message: Signature[models.ThreadMessageRequest, CreateThreadMessageParameters, models.ThreadMessage] = Signature("createThreadMessage")


GetThreadMessageParameters = TypedDict("GetThreadMessageParameters", {
    "thread_id": str,
    "message_id": str,
})


# GET /v1/threads/{thread_id}/messages/{message_id}
get_thread_message: Signature[None, GetThreadMessageParameters, models.ThreadMessage] = Signature("getThreadMessage")


UpdateThreadMessageParameters = TypedDict("UpdateThreadMessageParameters", {
    "thread_id": str,
    "message_id": str,
})


# POST /v1/threads/{thread_id}/messages/{message_id}
update_thread_message: Signature[models.MetadataUpdate, UpdateThreadMessageParameters, models.ThreadMessage] = Signature("updateThreadMessage")


DeleteThreadMessageParameters = TypedDict("DeleteThreadMessageParameters", {
    "thread_id": str,
    "message_id": str,
})


# DELETE /v1/threads/{thread_id}/messages/{message_id}
delete_thread_message: Signature[None, DeleteThreadMessageParameters, models.AssistantsDeletion] = Signature("deleteThreadMessage")


ListRunsParameters = TypedDict("ListRunsParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
    "thread_id": str,
})


# GET /v1/threads/{thread_id}/runs
list_runs: Signature[None, ListRunsParameters, models.RunList] = Signature("listRuns")


CreateRunParameters = TypedDict("CreateRunParameters", {
    "include[]": NotRequired[Literal['step_details.tool_calls[*].file_search.results[*].content']],
    "thread_id": str,
})


# POST /v1/threads/{thread_id}/runs
create_run: Signature[models.RunRequest, CreateRunParameters, models.Run | EventStream] = Signature("createRun")


GetRunParameters = TypedDict("GetRunParameters", {
    "thread_id": str,
    "run_id": str,
})


# GET /v1/threads/{thread_id}/runs/{run_id}
get_run: Signature[None, GetRunParameters, models.Run] = Signature("getRun")


UpdateRunParameters = TypedDict("UpdateRunParameters", {
    "thread_id": str,
    "run_id": str,
})


# POST /v1/threads/{thread_id}/runs/{run_id}
update_run: Signature[models.MetadataUpdate, UpdateRunParameters, models.Run] = Signature("updateRun")


CancelRunParameters = TypedDict("CancelRunParameters", {
    "thread_id": str,
    "run_id": str,
})


# POST /v1/threads/{thread_id}/runs/{run_id}/cancel
cancel_run: Signature[None, CancelRunParameters, models.Run] = Signature("cancelRun")


SubmitToolOutputsParameters = TypedDict("SubmitToolOutputsParameters", {
    "thread_id": str,
    "run_id": str,
})


# POST /v1/threads/{thread_id}/runs/{run_id}/submit_tool_outputs
submit_tool_outputs: Signature[models.ToolOutputsRequest, SubmitToolOutputsParameters, models.Run | EventStream] = Signature("submitToolOutputs")


ListRunStepsParameters = TypedDict("ListRunStepsParameters", {
    "limit": NotRequired[int],
    "order": NotRequired[Literal['asc', 'desc']],
    "after": NotRequired[str],
    "before": NotRequired[str],
    "include[]": NotRequired[Literal['step_details.tool_calls[*].file_search.results[*].content']],
    "thread_id": str,
    "run_id": str,
})


# GET /v1/threads/{thread_id}/runs/{run_id}/steps
list_run_steps: Signature[None, ListRunStepsParameters, models.RunStepList] = Signature("listRunSteps")


GetRunStepParameters = TypedDict("GetRunStepParameters", {
    "include[]": NotRequired[Literal['step_details.tool_calls[*].file_search.results[*].content']],
    "thread_id": str,
    "run_id": str,
    "step_id": str,
})


# GET /v1/threads/{thread_id}/runs/{run_id}/steps/{step_id}
get_run_step: Signature[None, GetRunStepParameters, models.RunStep] = Signature("getRunStep")


ListFineTuningJobsParameters = TypedDict("ListFineTuningJobsParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "metadata": NotRequired[dict[str, str] | str],
})


# GET /v1/fine_tuning/jobs
list_fine_tuning_jobs: Signature[None, ListFineTuningJobsParameters, models.FineTuningJobList] = Signature("listFineTuningJobs")


# POST /v1/fine_tuning/jobs
create_fine_tuning_job: Signature[models.FineTuningJobRequest, object, models.FineTuningJob] = Signature("createFineTuningJob")


GetFineTuningJobParameters = TypedDict("GetFineTuningJobParameters", {
    "fine_tuning_job_id": str,
})


# GET /v1/fine_tuning/jobs/{fine_tuning_job_id}
get_fine_tuning_job: Signature[None, GetFineTuningJobParameters, models.FineTuningJob] = Signature("getFineTuningJob")


CancelFineTuningJobParameters = TypedDict("CancelFineTuningJobParameters", {
    "fine_tuning_job_id": str,
})


# POST /v1/fine_tuning/jobs/{fine_tuning_job_id}/cancel
cancel_fine_tuning_job: Signature[None, CancelFineTuningJobParameters, models.FineTuningJob] = Signature("cancelFineTuningJob")


PauseFineTuningJobParameters = TypedDict("PauseFineTuningJobParameters", {
    "fine_tuning_job_id": str,
})


# POST /v1/fine_tuning/jobs/{fine_tuning_job_id}/pause
pause_fine_tuning_job: Signature[None, PauseFineTuningJobParameters, models.FineTuningJob] = Signature("pauseFineTuningJob")


ResumeFineTuningJobParameters = TypedDict("ResumeFineTuningJobParameters", {
    "fine_tuning_job_id": str,
})


# POST /v1/fine_tuning/jobs/{fine_tuning_job_id}/resume
resume_fine_tuning_job: Signature[None, ResumeFineTuningJobParameters, models.FineTuningJob] = Signature("resumeFineTuningJob")


ListFineTuningEventsParameters = TypedDict("ListFineTuningEventsParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "fine_tuning_job_id": str,
})


# GET /v1/fine_tuning/jobs/{fine_tuning_job_id}/events
list_fine_tuning_events: Signature[None, ListFineTuningEventsParameters, models.FineTuningEventList] = Signature("listFineTuningEvents")


ListFineTuningCheckpointsParameters = TypedDict("ListFineTuningCheckpointsParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "fine_tuning_job_id": str,
})


# GET /v1/fine_tuning/jobs/{fine_tuning_job_id}/checkpoints
list_fine_tuning_checkpoints: Signature[None, ListFineTuningCheckpointsParameters, models.FineTuningCheckpointList] = Signature("listFineTuningCheckpoints")


ListTeamsParameters = TypedDict("ListTeamsParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "deleted": NotRequired[bool],
})


# GET /admin/teams
list_teams: Signature[None, ListTeamsParameters, models.AdminTeamList] = Signature("listTeams")


# POST /admin/teams
create_team: Signature[models.AdminTeamRequest, object, models.AdminTeam] = Signature("createTeam")


GetTeamParameters = TypedDict("GetTeamParameters", {
    "team": str,
})


# GET /admin/teams/{team}
get_team: Signature[None, GetTeamParameters, models.AdminTeam] = Signature("getTeam")


LimitTeamParameters = TypedDict("LimitTeamParameters", {
    "team": str,
})


# PATCH /admin/teams/{team}
limit_team: Signature[models.AdminLimitsRequest, LimitTeamParameters, models.AdminTeam] = Signature("limitTeam")


DeleteTeamParameters = TypedDict("DeleteTeamParameters", {
    "team": str,
})


# DELETE /admin/teams/{team}
delete_team: Signature[None, DeleteTeamParameters, models.AdminTeam] = Signature("deleteTeam")


ListTopUpsParameters = TypedDict("ListTopUpsParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[int],
    "team": str,
})


# GET /admin/teams/{team}/top-ups
list_top_ups: Signature[None, ListTopUpsParameters, models.AdminTopUpList] = Signature("listTopUps")


CreateTopUpParameters = TypedDict("CreateTopUpParameters", {
    "team": str,
})


# POST /admin/teams/{team}/top-ups
create_top_up: Signature[models.AdminTopUpRequest, CreateTopUpParameters, models.AdminTopUp] = Signature("createTopUp")


CreateCheckoutParameters = TypedDict("CreateCheckoutParameters", {
    "team": str,
})


# POST /admin/teams/{team}/checkouts
create_checkout: Signature[models.AdminCheckoutRequest, CreateCheckoutParameters, models.AdminCheckout] = Signature("createCheckout")


ListPaymentsParameters = TypedDict("ListPaymentsParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[int],
    "team": str,
})


# GET /admin/teams/{team}/payments
list_payments: Signature[None, ListPaymentsParameters, models.AdminPaymentList] = Signature("listPayments")


ListTeamKeysParameters = TypedDict("ListTeamKeysParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[int],
    "find": NotRequired[str],
    "team": str,
})


# GET /admin/teams/{team}/keys
list_team_keys: Signature[None, ListTeamKeysParameters, models.AdminKeyList] = Signature("listTeamKeys")


CreateTeamKeyParameters = TypedDict("CreateTeamKeyParameters", {
    "team": str,
})


# POST /admin/teams/{team}/keys
create_team_key: Signature[models.AdminKeyRequest, CreateTeamKeyParameters, models.AdminNewKey] = Signature("createTeamKey")


CreateAdjustmentParameters = TypedDict("CreateAdjustmentParameters", {
    "team": str,
})


# POST /admin/teams/{team}/adjustments
create_adjustment: Signature[models.AdminAdjustmentRequest, CreateAdjustmentParameters, models.AdminTopUp] = Signature("createAdjustment")


SuspendTeamParameters = TypedDict("SuspendTeamParameters", {
    "team": str,
})


# POST /admin/teams/{team}/suspend
suspend_team: Signature[models.AdminSuspensionRequest, SuspendTeamParameters, models.AdminTeam] = Signature("suspendTeam")


ResumeTeamParameters = TypedDict("ResumeTeamParameters", {
    "team": str,
})


# POST /admin/teams/{team}/resume
resume_team: Signature[None, ResumeTeamParameters, models.AdminTeam] = Signature("resumeTeam")


ListKeysParameters = TypedDict("ListKeysParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[int],
    "find": NotRequired[str],
})


# GET /admin/keys
list_keys: Signature[None, ListKeysParameters, models.AdminKeyList] = Signature("listKeys")


# POST /admin/key-lookups
look_up_key: Signature[models.AdminKeyLookup, object, models.AdminKeyList] = Signature("lookUpKey")


# POST /admin/key-imports
import_keys: Signature[models.AdminKeyImportRequest, object, models.AdminKeyImport] = Signature("importKeys")


GetKeyParameters = TypedDict("GetKeyParameters", {
    "key_id": str,
})


# GET /admin/keys/{key_id}
get_key: Signature[None, GetKeyParameters, models.AdminKey] = Signature("getKey")


EditKeyParameters = TypedDict("EditKeyParameters", {
    "key_id": str,
})


# PATCH /admin/keys/{key_id}
edit_key: Signature[models.AdminKeyChange, EditKeyParameters, models.AdminKey] = Signature("editKey")


RotateKeyParameters = TypedDict("RotateKeyParameters", {
    "key_id": str,
})


# POST /admin/keys/{key_id}/rotate
rotate_key: Signature[models.AdminRotationRequest, RotateKeyParameters, models.AdminNewKey] = Signature("rotateKey")


RevokeKeyParameters = TypedDict("RevokeKeyParameters", {
    "key_id": str,
})


# POST /admin/keys/{key_id}/revoke
revoke_key: Signature[None, RevokeKeyParameters, models.AdminKey] = Signature("revokeKey")


ListUsersParameters = TypedDict("ListUsersParameters", {
    "team": NotRequired[str],
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "find": NotRequired[str],
})


# GET /admin/users
list_users: Signature[None, ListUsersParameters, models.AdminUserList] = Signature("listUsers")


# POST /admin/users
invite_user: Signature[models.AdminInvitationRequest, object, models.AdminInvitation] = Signature("inviteUser")


GetUserParameters = TypedDict("GetUserParameters", {
    "user_id": str,
})


# GET /admin/users/{user_id}
get_user: Signature[None, GetUserParameters, models.AdminUser] = Signature("getUser")


EditUserParameters = TypedDict("EditUserParameters", {
    "user_id": str,
})


# PATCH /admin/users/{user_id}
edit_user: Signature[models.AdminUserChange, EditUserParameters, models.AdminUser] = Signature("editUser")


DisableUserParameters = TypedDict("DisableUserParameters", {
    "user_id": str,
})


# POST /admin/users/{user_id}/disable
disable_user: Signature[None, DisableUserParameters, models.AdminUser] = Signature("disableUser")


EnableUserParameters = TypedDict("EnableUserParameters", {
    "user_id": str,
})


# POST /admin/users/{user_id}/enable
enable_user: Signature[None, EnableUserParameters, models.AdminUser] = Signature("enableUser")


ListEventsParameters = TypedDict("ListEventsParameters", {
    "team": NotRequired[str],
    "key": NotRequired[str],
    "user": NotRequired[str],
    "action": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "limit": NotRequired[int],
    "after": NotRequired[int],
})


# GET /admin/events
list_events: Signature[None, ListEventsParameters, models.AdminEventList] = Signature("listEvents")


ListLoggedRequestsParameters = TypedDict("ListLoggedRequestsParameters", {
    "team": NotRequired[str],
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "outcome": NotRequired[Literal['errors', 'completed', 'refused', 'failed', 'abandoned', 'lost', '']],
    "model": NotRequired[str],
    "key": NotRequired[str],
    "user": NotRequired[str],
    "tag": NotRequired[str],
})


# GET /admin/requests
list_logged_requests: Signature[None, ListLoggedRequestsParameters, models.AdminLog] = Signature("listLoggedRequests")


GetLoggedRequestParameters = TypedDict("GetLoggedRequestParameters", {
    "inference_id": str,
})


# GET /admin/requests/{inference_id}
get_logged_request: Signature[None, GetLoggedRequestParameters, models.AdminLogRow] = Signature("getLoggedRequest")


GetDailyUsageParameters = TypedDict("GetDailyUsageParameters", {
    "team": NotRequired[str],
    "days": NotRequired[int],
    "limit": NotRequired[int],
    "after": NotRequired[str],
})


# GET /admin/usage
get_daily_usage: Signature[None, GetDailyUsageParameters, models.AdminUsage] = Signature("getDailyUsage")


GetStatementParameters = TypedDict("GetStatementParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
    "by": NotRequired[str],
})


# GET /admin/statement
get_statement: Signature[None, GetStatementParameters, models.AdminStatement] = Signature("getStatement")


GetRevenueParameters = TypedDict("GetRevenueParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
    "by": NotRequired[str],
})


# GET /admin/revenue
get_revenue: Signature[None, GetRevenueParameters, models.AdminRevenue] = Signature("getRevenue")


ListBalancesParameters = TypedDict("ListBalancesParameters", {
    "limit": NotRequired[int],
    "after": NotRequired[str],
    "sort": NotRequired[Literal['days_left', 'balance', 'spend', 'name']],
})


# GET /admin/balances
list_balances: Signature[None, ListBalancesParameters, models.AdminBalanceList] = Signature("listBalances")


# GET /admin/routes
list_routes: Signature[None, object, models.AdminRouteList] = Signature("listRoutes")


# GET /
show_catalog: Signature[None, object, OtherMedia] = Signature("showCatalog")


# GET /console/quickstart
show_quickstart: Signature[None, object, OtherMedia] = Signature("showQuickstart")


ShowReferenceParameters = TypedDict("ShowReferenceParameters", {
    "operation": NotRequired[str],
    "schema": NotRequired[str],
    "find": NotRequired[str],
})


# GET /console/reference
show_reference: Signature[None, ShowReferenceParameters, OtherMedia] = Signature("showReference")


GetConsoleFileParameters = TypedDict("GetConsoleFileParameters", {
    "name": str,
})


# GET /console/static/{name}
get_console_file: Signature[None, GetConsoleFileParameters, OtherMedia] = Signature("getConsoleFile")


# GET /console/sign-up
show_sign_up: Signature[None, object, OtherMedia] = Signature("showSignUp")


# POST /console/sign-up
request_sign_up_link: Signature[models.LinkRequestForm, object, OtherMedia] = Signature("requestSignUpLink")


# GET /console/sign-up/link
show_sign_up_link: Signature[None, object, OtherMedia] = Signature("showSignUpLink")


# POST /console/sign-up/link
finish_sign_up: Signature[models.SignUpForm, object, SeeOther | OtherMedia] = Signature("finishSignUp")


# GET /console/sign-in
show_sign_in: Signature[None, object, OtherMedia] = Signature("showSignIn")


# POST /console/sign-in
sign_in: Signature[models.SignInForm, object, SeeOther | OtherMedia] = Signature("signIn")


StartSingleSignOnParameters = TypedDict("StartSingleSignOnParameters", {
    "next": NotRequired[str],
})


# GET /console/sign-in/oidc
start_single_sign_on: Signature[None, StartSingleSignOnParameters, SeeOther | OtherMedia] = Signature("startSingleSignOn")


FinishSingleSignOnParameters = TypedDict("FinishSingleSignOnParameters", {
    "code": NotRequired[str],
    "state": NotRequired[str],
    "iss": NotRequired[str],
    "error": NotRequired[str],
})


# GET /console/sign-in/oidc/callback
finish_single_sign_on: Signature[None, FinishSingleSignOnParameters, SeeOther | OtherMedia] = Signature("finishSingleSignOn")


# POST /console/sign-in/mail
request_sign_in_link: Signature[models.LinkRequestForm, object, OtherMedia] = Signature("requestSignInLink")


# GET /console/sign-in/link
show_sign_in_link: Signature[None, object, OtherMedia] = Signature("showSignInLink")


# POST /console/sign-in/link
sign_in_by_link: Signature[models.LinkForm, object, SeeOther | OtherMedia] = Signature("signInByLink")


# POST /console/sign-out
sign_out: Signature[models.ConsoleForm, object, SeeOther | OtherMedia] = Signature("signOut")


ShowUsageParameters = TypedDict("ShowUsageParameters", {
    "team": NotRequired[str],
    "days": NotRequired[int],
})


# GET /console
show_usage: Signature[None, ShowUsageParameters, OtherMedia] = Signature("showUsage")


ShowRequestLogParameters = TypedDict("ShowRequestLogParameters", {
    "team": NotRequired[str],
    "id": NotRequired[str],
    "after": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "outcome": NotRequired[Literal['errors', 'completed', 'refused', 'failed', 'abandoned', 'lost', '']],
    "model": NotRequired[str],
    "key": NotRequired[str],
    "user": NotRequired[str],
    "tag": NotRequired[str],
})


# GET /console/requests
show_request_log: Signature[None, ShowRequestLogParameters, OtherMedia] = Signature("showRequestLog")


ExportRequestLogParameters = TypedDict("ExportRequestLogParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "outcome": NotRequired[Literal['errors', 'completed', 'refused', 'failed', 'abandoned', 'lost', '']],
    "model": NotRequired[str],
    "key": NotRequired[str],
    "user": NotRequired[str],
    "tag": NotRequired[str],
})


# GET /console/requests.csv
export_request_log: Signature[None, ExportRequestLogParameters, OtherMedia] = Signature("exportRequestLog")


ShowRevenueParameters = TypedDict("ShowRevenueParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
})


# GET /console/revenue
show_revenue: Signature[None, ShowRevenueParameters, OtherMedia] = Signature("showRevenue")


ExportRevenueParameters = TypedDict("ExportRevenueParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
    "by": NotRequired[str],
})


# GET /console/revenue.csv
export_revenue: Signature[None, ExportRevenueParameters, OtherMedia] = Signature("exportRevenue")


ShowStatementParameters = TypedDict("ShowStatementParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
    "by": NotRequired[str],
})


# GET /console/statement
show_statement: Signature[None, ShowStatementParameters, OtherMedia] = Signature("showStatement")


ExportStatementCsvParameters = TypedDict("ExportStatementCsvParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
    "by": NotRequired[str],
})


# GET /console/statement.csv
export_statement_csv: Signature[None, ExportStatementCsvParameters, OtherMedia] = Signature("exportStatementCsv")


ExportStatementJsonParameters = TypedDict("ExportStatementJsonParameters", {
    "team": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "month": NotRequired[str],
    "by": NotRequired[str],
})


# GET /console/statement.json
export_statement_json: Signature[None, ExportStatementJsonParameters, models.AdminStatement | OtherMedia] = Signature("exportStatementJson")


# GET /console/playground
show_playground: Signature[None, object, OtherMedia] = Signature("showPlayground")


# POST /console/playground/messages
create_playground_message: Signature[models.MessagesRequest, object, models.Message | EventStream] = Signature("createPlaygroundMessage")


# POST /console/playground/count
count_playground_tokens: Signature[models.CountTokensRequest, object, models.TokenCount] = Signature("countPlaygroundTokens")


# POST /console/playground/answers
describe_playground_answer: Signature[models.PlaygroundAnswerRequest, object, models.PlaygroundAnswer] = Signature("describePlaygroundAnswer")


ShowTeamsParameters = TypedDict("ShowTeamsParameters", {
    "sort": NotRequired[Literal['days_left', 'balance', 'spend', 'name']],
    "find": NotRequired[str],
    "after": NotRequired[str],
})


# GET /console/teams
show_teams: Signature[None, ShowTeamsParameters, OtherMedia] = Signature("showTeams")


# POST /console/teams
submit_team: Signature[models.TeamForm, object, SeeOther | OtherMedia] = Signature("submitTeam")


SubmitSearchParameters = TypedDict("SubmitSearchParameters", {
    "team": NotRequired[str],
})


# POST /console/searches
submit_search: Signature[models.SearchForm, SubmitSearchParameters, SeeOther | OtherMedia] = Signature("submitSearch")


# POST /console/key-imports
submit_key_import: Signature[models.KeyImportForm, object, OtherMedia] = Signature("submitKeyImport")


ShowTeamParameters = TypedDict("ShowTeamParameters", {
    "keys_after": NotRequired[int],
    "top_ups_after": NotRequired[int],
    "find": NotRequired[str],
    "notice": NotRequired[Literal['saved', 'paid', 'repeated']],
    "team": str,
})


# GET /console/teams/{team}
show_team: Signature[None, ShowTeamParameters, OtherMedia] = Signature("showTeam")


SubmitTopUpParameters = TypedDict("SubmitTopUpParameters", {
    "team": str,
})


# POST /console/teams/{team}/top-ups
submit_top_up: Signature[models.TopUpForm, SubmitTopUpParameters, SeeOther | OtherMedia] = Signature("submitTopUp")


SubmitLimitsParameters = TypedDict("SubmitLimitsParameters", {
    "team": str,
})


# POST /console/teams/{team}/limits
submit_limits: Signature[models.LimitsForm, SubmitLimitsParameters, SeeOther | OtherMedia] = Signature("submitLimits")


SubmitKeyParameters = TypedDict("SubmitKeyParameters", {
    "team": str,
})


# POST /console/teams/{team}/keys
submit_key: Signature[models.KeyForm, SubmitKeyParameters, OtherMedia] = Signature("submitKey")


SubmitAdjustmentParameters = TypedDict("SubmitAdjustmentParameters", {
    "team": str,
})


# POST /console/teams/{team}/adjustments
submit_adjustment: Signature[models.AdjustmentForm, SubmitAdjustmentParameters, SeeOther | OtherMedia] = Signature("submitAdjustment")


SubmitRefundParameters = TypedDict("SubmitRefundParameters", {
    "team": str,
})


# POST /console/teams/{team}/refunds
submit_refund: Signature[models.AdjustmentForm, SubmitRefundParameters, SeeOther | OtherMedia] = Signature("submitRefund")


SubmitSuspensionParameters = TypedDict("SubmitSuspensionParameters", {
    "team": str,
})


# POST /console/teams/{team}/suspend
submit_suspension: Signature[models.SuspensionForm, SubmitSuspensionParameters, SeeOther | OtherMedia] = Signature("submitSuspension")


SubmitResumptionParameters = TypedDict("SubmitResumptionParameters", {
    "team": str,
})


# POST /console/teams/{team}/resume
submit_resumption: Signature[models.ConsoleForm, SubmitResumptionParameters, SeeOther | OtherMedia] = Signature("submitResumption")


SubmitDeletionParameters = TypedDict("SubmitDeletionParameters", {
    "team": str,
})


# POST /console/teams/{team}/delete
submit_deletion: Signature[models.DeletionForm, SubmitDeletionParameters, SeeOther | OtherMedia] = Signature("submitDeletion")


ShowKeyParameters = TypedDict("ShowKeyParameters", {
    "notice": NotRequired[Literal['saved', 'paid', 'repeated']],
    "key_id": str,
})


# GET /console/keys/{key_id}
show_key: Signature[None, ShowKeyParameters, OtherMedia] = Signature("showKey")


SubmitKeyChangeParameters = TypedDict("SubmitKeyChangeParameters", {
    "key_id": str,
})


# POST /console/keys/{key_id}
submit_key_change: Signature[models.KeyForm, SubmitKeyChangeParameters, SeeOther | OtherMedia] = Signature("submitKeyChange")


SubmitRotationParameters = TypedDict("SubmitRotationParameters", {
    "key_id": str,
})


# POST /console/keys/{key_id}/rotate
submit_rotation: Signature[models.RotationForm, SubmitRotationParameters, OtherMedia] = Signature("submitRotation")


SubmitRevocationParameters = TypedDict("SubmitRevocationParameters", {
    "key_id": str,
})


# POST /console/keys/{key_id}/revoke
submit_revocation: Signature[models.ConsoleForm, SubmitRevocationParameters, SeeOther | OtherMedia] = Signature("submitRevocation")


ShowBillingParameters = TypedDict("ShowBillingParameters", {
    "team": NotRequired[str],
    "after": NotRequired[int],
    "checkout": NotRequired[str],
})


# GET /console/billing
show_billing: Signature[None, ShowBillingParameters, OtherMedia] = Signature("showBilling")


SubmitCheckoutParameters = TypedDict("SubmitCheckoutParameters", {
    "team": str,
})


# POST /console/teams/{team}/checkouts
submit_checkout: Signature[models.CheckoutForm, SubmitCheckoutParameters, OtherMedia] = Signature("submitCheckout")


SubmitTrialClaimParameters = TypedDict("SubmitTrialClaimParameters", {
    "team": NotRequired[str],
})


# POST /console/trial-claims
submit_trial_claim: Signature[models.TrialClaimForm, SubmitTrialClaimParameters, SeeOther | OtherMedia] = Signature("submitTrialClaim")


ShowOwnKeysParameters = TypedDict("ShowOwnKeysParameters", {
    "model": NotRequired[str],
    "after": NotRequired[int],
})


# GET /console/me
show_own_keys: Signature[None, ShowOwnKeysParameters, OtherMedia] = Signature("showOwnKeys")


SubmitOwnKeyParameters = TypedDict("SubmitOwnKeyParameters", {
    "team": str,
})


# POST /console/teams/{team}/own-keys
submit_own_key: Signature[models.OwnKeyForm, SubmitOwnKeyParameters, OtherMedia] = Signature("submitOwnKey")


ShowPeopleParameters = TypedDict("ShowPeopleParameters", {
    "team": NotRequired[str],
    "after": NotRequired[str],
    "find": NotRequired[str],
})


# GET /console/people
show_people: Signature[None, ShowPeopleParameters, OtherMedia] = Signature("showPeople")


# POST /console/people
submit_invitation: Signature[models.InvitationForm, object, SeeOther | OtherMedia] = Signature("submitInvitation")


ShowPersonParameters = TypedDict("ShowPersonParameters", {
    "notice": NotRequired[Literal['saved', 'mailed', 'unmailed']],
    "user_id": str,
})


# GET /console/people/{user_id}
show_person: Signature[None, ShowPersonParameters, OtherMedia] = Signature("showPerson")


SubmitRoleParameters = TypedDict("SubmitRoleParameters", {
    "user_id": str,
})


# POST /console/people/{user_id}/role
submit_role: Signature[models.RoleForm, SubmitRoleParameters, SeeOther | OtherMedia] = Signature("submitRole")


SubmitPersonalBudgetParameters = TypedDict("SubmitPersonalBudgetParameters", {
    "user_id": str,
})


# POST /console/people/{user_id}/budget
submit_personal_budget: Signature[models.PersonalBudgetForm, SubmitPersonalBudgetParameters, SeeOther | OtherMedia] = Signature("submitPersonalBudget")


SubmitDisablingParameters = TypedDict("SubmitDisablingParameters", {
    "user_id": str,
})


# POST /console/people/{user_id}/disable
submit_disabling: Signature[models.ConsoleForm, SubmitDisablingParameters, SeeOther | OtherMedia] = Signature("submitDisabling")


SubmitEnablingParameters = TypedDict("SubmitEnablingParameters", {
    "user_id": str,
})


# POST /console/people/{user_id}/enable
submit_enabling: Signature[models.ConsoleForm, SubmitEnablingParameters, SeeOther | OtherMedia] = Signature("submitEnabling")


ShowEventsParameters = TypedDict("ShowEventsParameters", {
    "team": NotRequired[str],
    "key": NotRequired[str],
    "user": NotRequired[str],
    "action": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "after": NotRequired[int],
})


# GET /console/events
show_events: Signature[None, ShowEventsParameters, OtherMedia] = Signature("showEvents")


ExportEventsParameters = TypedDict("ExportEventsParameters", {
    "team": NotRequired[str],
    "key": NotRequired[str],
    "user": NotRequired[str],
    "action": NotRequired[str],
    "from": NotRequired[str],
    "to": NotRequired[str],
})


# GET /console/events.csv
export_events: Signature[None, ExportEventsParameters, OtherMedia] = Signature("exportEvents")


# GET /console/routes
show_routes: Signature[None, object, OtherMedia] = Signature("showRoutes")


# POST /mcp
call_mcp: Signature[models.JsonRpcRequest, object, models.JsonRpcResponse] = Signature("callMcp")


# POST /a2a/v1
call_agent: Signature[models.JsonRpcRequest, object, models.JsonRpcResponse] = Signature("callAgent")


# GET /.well-known/agent-card.json
get_agent_card: Signature[None, object, models.AgentCard] = Signature("getAgentCard")


AskByQueryParameters = TypedDict("AskByQueryParameters", {
    "query": str,
    "decontextualized_query": NotRequired[str],
    "streaming": NotRequired[Literal['true', 'false', 'True', 'False', '1', '0']],
    "query_id": NotRequired[str],
    "mode": NotRequired[Literal['list']],
})


# GET /ask
ask_by_query: Signature[None, AskByQueryParameters, models.AskResults | EventStream] = Signature("askByQuery")


# POST /ask
ask_by_body: Signature[models.AskRequest, object, models.AskAnswer | EventStream] = Signature("askByBody")


# GET /scim/v2/ServiceProviderConfig
get_scim_features: Signature[None, object, OtherMedia] = Signature("getScimFeatures")


ListScimUsersParameters = TypedDict("ListScimUsersParameters", {
    "filter": NotRequired[str],
    "startIndex": NotRequired[int],
    "count": NotRequired[int],
})


# GET /scim/v2/Users
list_scim_users: Signature[None, ListScimUsersParameters, OtherMedia] = Signature("listScimUsers")


# POST /scim/v2/Users
create_scim_user: Signature[models.ScimUserRequest, object, OtherMedia] = Signature("createScimUser")


GetScimUserParameters = TypedDict("GetScimUserParameters", {
    "user_id": str,
})


# GET /scim/v2/Users/{user_id}
get_scim_user: Signature[None, GetScimUserParameters, OtherMedia] = Signature("getScimUser")


ReplaceScimUserParameters = TypedDict("ReplaceScimUserParameters", {
    "user_id": str,
})


# PUT /scim/v2/Users/{user_id}
replace_scim_user: Signature[models.ScimUserRequest, ReplaceScimUserParameters, OtherMedia] = Signature("replaceScimUser")


PatchScimUserParameters = TypedDict("PatchScimUserParameters", {
    "user_id": str,
})


# PATCH /scim/v2/Users/{user_id}
patch_scim_user: Signature[models.ScimPatch, PatchScimUserParameters, OtherMedia] = Signature("patchScimUser")


DeleteScimUserParameters = TypedDict("DeleteScimUserParameters", {
    "user_id": str,
})


# DELETE /scim/v2/Users/{user_id}
delete_scim_user: Signature[None, DeleteScimUserParameters, OtherMedia] = Signature("deleteScimUser")


# GET /metrics
get_metrics: Signature[None, object, OtherMedia] = Signature("getMetrics")


CallMcpServerParameters = TypedDict("CallMcpServerParameters", {
    "server": str,
})


# POST /mcp/{server}
call_mcp_server: Signature[models.JsonRpcRequest, CallMcpServerParameters, models.JsonRpcResponse] = Signature("callMcpServer")


GetGeminiFileParameters = TypedDict("GetGeminiFileParameters", {
    "file_id": str,
})


# GET /v1beta/files/{file_id}
get_gemini_file: Signature[None, GetGeminiFileParameters, models.GeminiFile] = Signature("getGeminiFile")


DeleteGeminiFileParameters = TypedDict("DeleteGeminiFileParameters", {
    "file_id": str,
})


# DELETE /v1beta/files/{file_id}
delete_gemini_file: Signature[None, DeleteGeminiFileParameters, models.GeminiEmpty] = Signature("deleteGeminiFile")
