"""Embeddings in Cohere's shape, for callers and upstreams."""

from array import array
from collections.abc import Callable
from typing import Any, cast

from ....generated.models import CohereEmbeddings, CohereEmbedInput, CohereEmbedRequest, CohereEmbedResponse
from ...conversation import Json
from ...errors import BadRequest, Unsupported
from ..embedding import (
    DOCUMENT,
    PURPOSES,
    QUERIES,
    Embedded,
    Embedder,
    EmbedRequest,
    Input,
    Side,
    Vector,
    as_base64,
    as_floats,
    whole_number,
)

_INPUT_TYPES = dict.fromkeys(QUERIES, "search_query") | {
    DOCUMENT: "search_document",
    "CLASSIFICATION": "classification",
    "CLUSTERING": "clustering",
}
_INTEGERS = {"int8": "b", "uint8": "B"}  # with their codes in an array
_SIDES: dict[str | None, Side] = {"START": "start", "END": "end"}


def _signs(vector: Vector) -> list[int]:
    bits = "".join("1" if value > 0 else "0" for value in vector)
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


_ENCODINGS: dict[str, Callable[[Vector], object]] = {
    "float": as_floats,
    "base64": as_base64,
    "ubinary": _signs,
    "binary": lambda vector: [byte - 128 for byte in _signs(vector)],
}


def read_request(body: CohereEmbedRequest) -> EmbedRequest:
    if body.get("images") or body["input_type"] == "image":
        raise _only_text("images" if body.get("images") else "input_type")
    if bool(body.get("texts")) == bool(body.get("inputs")):
        raise BadRequest("give either texts or inputs, with at least one entry", param="texts")
    texts = {f"texts[{index}]": text for index, text in enumerate(body.get("texts") or ())}
    for index, each in enumerate(body.get("inputs") or ()):
        texts[f"inputs[{index}]"] = _text_of(each, f"inputs[{index}]")
    return EmbedRequest(
        [Input(name, text, purpose=PURPOSES[body["input_type"]]) for name, text in texts.items()],
        whole_number(body.get("output_dimension")),
        _SIDES.get(body.get("truncate")),
        whole_number(body.get("max_tokens")),
        tuple(kind for kind in _INTEGERS if kind in (body.get("embedding_types") or ())),
    )


def _text_of(given: CohereEmbedInput, name: str) -> str:
    texts = [part["text"] for part in given["content"] if part["type"] == "text"]
    if len(texts) < len(given["content"]):
        raise _only_text(name)
    if not any(texts):
        raise BadRequest(f"{name} has no text", param=name)
    return "\n".join(texts)


def _only_text(param: str) -> Unsupported:
    return Unsupported(f"{param}: images are not supported; only text is embedded", param=param)


def write_answer(
    answer_id: str, body: CohereEmbedRequest, request: EmbedRequest, embedded: Embedded
) -> CohereEmbedResponse:
    kinds = dict.fromkeys(body.get("embedding_types") or ["float"])
    embeddings: dict[str, object] = {
        kind: embedded.integers.get(kind) or [_ENCODINGS[kind](each) for each in embedded.vectors]
        for kind in kinds
    }
    return {
        "id": answer_id,
        "response_type": "embeddings_by_type",
        "embeddings": cast(CohereEmbeddings, embeddings),
        "texts": [each.text for each in request.inputs],
        "meta": {"billed_units": {"input_tokens": embedded.tokens}},
    }


class CohereEmbedder(Embedder):
    """Cohere's `/embed`."""

    takes_max_tokens = one_purpose_a_request = gives_integers = True
    purposes = _INPUT_TYPES
    cuts = ("start", "end")

    def write(self, model: str, request: EmbedRequest) -> Json:
        options = {"output_dimension": request.dimensions, "max_tokens": request.max_tokens}
        return {
            "model": model,
            "texts": [each.titled_text for each in request.inputs],
            "input_type": _INPUT_TYPES.get(request.inputs[0].purpose or "", "search_document"),
            "embedding_types": ["float", *request.integers],
            "truncate": (request.cut or "none").upper(),
            **{name: value for name, value in options.items() if value},
        }

    def read(self, answer: Any) -> tuple[list[Any], Any]:
        billed = (answer.get("meta") or {}).get("billed_units") or {}
        return answer["embeddings"]["float"], billed.get("input_tokens")

    def read_integers(self, answer: Any, kind: str) -> "list[array[int]]":
        return [array(_INTEGERS[kind], each) for each in answer["embeddings"][kind]]
