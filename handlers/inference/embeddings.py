"""Embedding in OpenAI's, Cohere's and Google's dialects."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from ...gateway.dialects.chat import embeddings as openai
from ...gateway.dialects.cohere import embeddings as cohere
from ...gateway.dialects.embedding import Embedded, EmbedRequest
from ...gateway.dialects.gemini import embeddings as google
from ...gateway.pipeline.pipeline import perform
from ...gateway.tasks.embeddings import EmbeddingTask
from ...gateway.upstreams.controls import Source
from ...generated import operations as op
from ...generated.models import (
    CohereEmbedRequest,
    CohereEmbedResponse,
    EmbeddingList,
    EmbeddingRequest,
    GeminiBatchEmbedAnswer,
    GeminiBatchEmbedRequest,
    GeminiEmbedAnswer,
    GeminiEmbedRequest,
    VertexPredictions,
    VertexPredictRequest,
)
from ..call import Call, handles
from .gemini import _model

Answer = TypeVar("Answer", bound=Mapping[str, object])

MAX_VECTORS_ON_LOOP = 16  # writing more would keep other requests waiting


@handles(op.create_embeddings)
async def create_embeddings(call: Call[EmbeddingRequest]) -> EmbeddingList:
    body = call.body
    request = await call.share.run_if_heavy(openai.read_request, body)
    return await _embed(call, body["model"], request, partial(openai.write_answer, body))


@handles(op.create_cohere_embeddings)
async def create_cohere_embeddings(call: Call[CohereEmbedRequest]) -> CohereEmbedResponse:
    request = await call.share.run_if_heavy(cohere.read_request, call.body)
    write = partial(cohere.write_answer, call.ticket.id, call.body, request)
    return await _embed(call, call.body["model"], request, write)


@handles(op.embed_gemini_content)
async def embed_gemini_content(
    call: Call[GeminiEmbedRequest, op.EmbedGeminiContentParameters],
) -> GeminiEmbedAnswer:
    request = await call.share.run_if_heavy(google.read_one, call.body)
    return await _embed(call, _model(call), request, google.write_one)


@handles(op.embed_gemini_contents)
async def embed_gemini_contents(
    call: Call[GeminiBatchEmbedRequest, op.EmbedGeminiContentsParameters],
) -> GeminiBatchEmbedAnswer:
    request = await call.share.run_if_heavy(google.read_batch, call.body)
    return await _embed(call, _model(call), request, google.write_batch)


@handles(op.predict_vertex_embeddings)
async def predict_vertex_embeddings(
    call: Call[VertexPredictRequest, op.PredictVertexEmbeddingsParameters],
) -> VertexPredictions:
    request = await call.share.run_if_heavy(google.read_instances, call.body)
    return await _embed(call, _model(call), request, partial(google.write_predictions, request))


async def _embed(
    call: Call[Source], model: str, request: EmbedRequest, write: Callable[[Embedded], Answer]
) -> Answer:
    found = await call.model(model, "embedding")
    task = EmbeddingTask(request, call.body, own_ids=found.config.own_token_ids)
    embedded = await perform(call, found, task)
    call.share.is_heavy |= len(embedded.vectors) > MAX_VECTORS_ON_LOOP
    return await call.share.run_if_heavy(write, embedded)
