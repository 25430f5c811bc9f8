"""Embeddings in Google's three shapes, for callers and upstreams."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

from ....generated.models import (
    GeminiBatchEmbedAnswer,
    GeminiBatchEmbedRequest,
    GeminiEmbedAnswer,
    GeminiEmbedRequest,
    VertexPrediction,
    VertexPredictions,
    VertexPredictRequest,
    VertexStatistics,
)
from ...conversation import Json
from ...errors import BadRequest
from ..embedding import PURPOSES, Embedded, Embedder, EmbedRequest, Input, as_floats, whole_number
from .spelling import fields, unsupported

_Entry = tuple[str, str, Mapping[str, Any]]  # an input's name, its text and its settings
_NOT_TEXT = (
    *("inlineData", "fileData", "functionCall", "functionResponse"),
    *("executableCode", "codeExecutionResult", "toolCall", "toolResponse"),
)


def read_one(body: GeminiEmbedRequest) -> EmbedRequest:
    return _request([_entry("content", body)])


def read_batch(body: GeminiBatchEmbedRequest) -> EmbedRequest:
    return _request([_entry(f"requests[{index}]", each) for index, each in enumerate(body["requests"])])


def read_instances(body: VertexPredictRequest) -> EmbedRequest:
    shared = fields(body.get("parameters"))
    return _request(
        [
            (f"instances[{index}]", each["content"], {**shared, **fields(each)})
            for index, each in enumerate(body["instances"])
        ]
    )


def _entry(name: str, given: GeminiEmbedRequest) -> _Entry:
    given = fields(given)
    parts = [fields(part) for part in given["content"].get("parts") or ()]
    if odd := next((kind for part in parts for kind in _NOT_TEXT if kind in part), None):
        raise unsupported(f"{name}.{odd}", "only text is embedded")
    if not (texts := [text for part in parts if (text := part.get("text"))]):
        raise BadRequest(f"{name} has no text", param=name)
    return name, "\n".join(texts), {**given, **fields(given.get("embedContentConfig"))}


def _request(entries: list[_Entry]) -> EmbedRequest:
    first, inputs = entries[0][2], []
    for name, text, settings in entries:
        for shared in ("outputDimensionality", "autoTruncate"):
            if (settings.get(shared) or None) != (first.get(shared) or None):
                raise BadRequest(f"{name}: {shared} must be the same for every input", param=name)
        purpose = None if settings.get("taskType") == "TASK_TYPE_UNSPECIFIED" else settings.get("taskType")
        inputs.append(Input(name, text, purpose=purpose, title=settings.get("title")))
    return EmbedRequest(
        inputs, whole_number(first.get("outputDimensionality")), "end" if first.get("autoTruncate") else None
    )


def write_one(embedded: Embedded) -> GeminiEmbedAnswer:
    return {
        "embedding": {"values": as_floats(embedded.vectors[0])},
        "usageMetadata": {"promptTokenCount": embedded.tokens},
    }


def write_batch(embedded: Embedded) -> GeminiBatchEmbedAnswer:
    return {
        "embeddings": [{"values": as_floats(vector)} for vector in embedded.vectors],
        "usageMetadata": {"promptTokenCount": embedded.tokens},
    }


def write_predictions(request: EmbedRequest, embedded: Embedded) -> VertexPredictions:
    """This shape has a count for each input and no total; most upstreams give only the total."""
    ends = [0, *accumulate(each.size for each in request.inputs)]
    marks = [embedded.tokens * end // ends[-1] for end in ends]
    predictions: list[VertexPrediction] = []
    for vector, (start, end) in zip(embedded.vectors, pairwise(marks), strict=True):
        statistics: VertexStatistics = {"token_count": end - start}
        if not request.cut:
            statistics["truncated"] = False
        predictions.append({"embeddings": {"values": as_floats(vector), "statistics": statistics}})
    return {"predictions": predictions}


class GeminiEmbedder(Embedder):
    """The Gemini API's `batchEmbedContents`."""

    cuts = ("end",)
    purposes = frozenset(PURPOSES.values())

    def write(self, model: str, request: EmbedRequest) -> Json:
        return {
            "requests": [
                {"model": f"models/{model}", "content": _content(each), **_settings(each, request)}
                for each in request.inputs
            ]
        }

    def read(self, answer: Any) -> tuple[list[Any], Any]:
        return [each["values"] for each in answer["embeddings"]], _usage(answer)


class VertexContentEmbedder(Embedder):
    """Vertex AI's `embedContent`, which takes one input."""

    cuts = ("end",)
    purposes = frozenset(PURPOSES.values())

    def write(self, model: str, request: EmbedRequest) -> Json:
        (only,) = request.inputs
        config = {**_settings(only, request), "autoTruncate": request.cut == "end"}
        return {"content": _content(only), "embedContentConfig": config}

    def read(self, answer: Any) -> tuple[list[Any], Any]:
        return [answer["embedding"]["values"]], _usage(answer)


class VertexEmbedder(Embedder):
    """Vertex AI's `predict`."""

    cuts = ("end",)
    purposes = frozenset(PURPOSES.values())

    def write(self, model: str, request: EmbedRequest) -> Json:
        return {
            "instances": [
                _given(content=each.text, task_type=each.purpose, title=each.title) for each in request.inputs
            ],
            "parameters": _given(outputDimensionality=request.dimensions, autoTruncate=request.cut == "end"),
        }

    def read(self, answer: Any) -> tuple[list[Any], Any]:
        found = [each["embeddings"] for each in answer["predictions"]]
        counts = [(each.get("statistics") or {}).get("token_count") for each in found]
        return [each["values"] for each in found], sum(counts) if all(counts) else None


def _given(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _content(given: Input) -> Json:
    return {"parts": [{"text": given.text}]}


def _settings(given: Input, request: EmbedRequest) -> Json:
    return _given(taskType=given.purpose, title=given.title, outputDimensionality=request.dimensions)


def _usage(answer: Any) -> Any:
    return (answer.get("usageMetadata") or {}).get("promptTokenCount")
