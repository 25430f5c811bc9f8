"""Embeddings in OpenAI's shape, for callers and upstreams, and in Ollama's own."""

from typing import Any

from ....generated.models import EmbeddingList, EmbeddingRequest
from ...conversation import Json
from ..embedding import (
    DOCUMENT,
    PURPOSES,
    QUERIES,
    Embedded,
    Embedder,
    EmbedRequest,
    Input,
    as_base64,
    as_floats,
    whole_number,
)


def read_request(body: EmbeddingRequest) -> EmbedRequest:
    given: Any = body["input"]
    if isinstance(given, str) or not isinstance(given[0], str | list):
        given = [given]
    purpose = PURPOSES.get(body.get("input_type") or "")
    inputs = [
        Input(f"input[{index}]", each, purpose=purpose)
        if isinstance(each, str)
        else Input(f"input[{index}]", tokens=_integers(each), purpose=purpose)
        for index, each in enumerate(given)
    ]
    return EmbedRequest(inputs, whole_number(body.get("dimensions")))


def _integers(ids: list[Any]) -> list[int]:
    """JSON Schema lets 5.0 pass as an integer. Only then are the ids copied, since there may be millions."""
    return list(map(int, ids)) if float in map(type, ids) else ids


def write_answer(body: EmbeddingRequest, embedded: Embedded) -> EmbeddingList:
    encode = as_base64 if body.get("encoding_format") == "base64" else as_floats
    return {
        "object": "list",
        "model": embedded.model,
        "data": [
            {"object": "embedding", "index": index, "embedding": encode(vector)}
            for index, vector in enumerate(embedded.vectors)
        ],
        "usage": {"prompt_tokens": embedded.tokens, "total_tokens": embedded.tokens},
    }


class OpenAIEmbedder(Embedder):
    """The usual `/embeddings`."""

    takes_tokens = True

    def __init__(self, *, base64: bool = False) -> None:
        # Floats are every server's default, and Voyage refuses to be asked for them.
        self._encoding = {"encoding_format": "base64"} if base64 else {}

    def write(self, model: str, request: EmbedRequest) -> Json:
        return _basics(model, request) | self._encoding

    def read(self, answer: Any) -> tuple[list[Any], Any]:
        entries, usage = answer["data"], answer.get("usage") or {}
        by_index = {entry.get("index", place): entry["embedding"] for place, entry in enumerate(entries)}
        tokens = usage.get("prompt_tokens") or usage.get("total_tokens")
        return [by_index[index] for index in range(len(entries))], tokens


class MistralEmbedder(OpenAIEmbedder):
    """It takes only text, and has a name of its own for `dimensions`."""

    takes_tokens = False

    def write(self, model: str, request: EmbedRequest) -> Json:
        body = super().write(model, request)
        if "dimensions" in body:
            body["output_dimension"] = body.pop("dimensions")
        return body


class VoyageEmbedder(OpenAIEmbedder):
    """It cuts a long input unless it is told not to."""

    takes_tokens, one_purpose_a_request, cuts = False, True, ("end",)
    purposes: dict[str, str] = dict.fromkeys(QUERIES, "query") | {DOCUMENT: "document"}

    def write(self, model: str, request: EmbedRequest) -> Json:
        body = super().write(model, request) | {"truncation": request.cut == "end"}
        if (size := body.pop("dimensions", None)) in (256, 512, 1024, 2048):  # the gateway shortens to others
            body["output_dimension"] = size
        input_type = self.purposes.get(request.inputs[0].purpose or "")
        return body | {"input_type": input_type} if input_type else body


class JinaEmbedder(OpenAIEmbedder):
    """`tasks` are the model's names for purposes, since each model refuses those that it lacks."""

    takes_tokens, one_purpose_a_request, cuts = False, True, ("end",)

    def __init__(self, tasks: dict[str, str]) -> None:
        super().__init__()
        self.purposes: dict[str, str] = tasks

    def write(self, model: str, request: EmbedRequest) -> Json:
        body = super().write(model, request) | ({"truncate": True} if request.cut == "end" else {})
        task = self.purposes.get(request.inputs[0].purpose or "")
        return body | {"task": task} if task else body


class OllamaEmbedder(Embedder):
    """Ollama's own `/api/embed`."""

    cuts = ("end",)

    def write(self, model: str, request: EmbedRequest) -> Json:
        return {**_basics(model, request), "truncate": request.cut == "end"}

    def read(self, answer: Any) -> tuple[list[Any], Any]:
        return answer["embeddings"], answer.get("prompt_eval_count")


def _basics(model: str, request: EmbedRequest) -> Json:
    body: Json = {"model": model, "input": [each.tokens or each.titled_text for each in request.inputs]}
    if request.dimensions:
        body["dimensions"] = request.dimensions
    return body
