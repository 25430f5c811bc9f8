"""OpenAI's embeddings."""

import base64
import math
import struct
from typing import Any

from ...answer import Answer
from ...check import check
from ...exchange import value_at
from ...target import Target
from ...verdicts import Skip, Violation
from .api import accepted, items, judged, model_known, offered, served
from .sdks import against

TEXTS = ["hello", "The train to Lyon leaves at nine."]
ALIKE = 0.99  # the cosine of two vectors of one text; an engine's arithmetic differs with the batch


def _embed(target: Target, given: Any = TEXTS, **fields: Any) -> Answer:
    if "embedding" not in target.client.models:
        raise Skip("no embedding model is known, or --max-spend does not cover it; give --embedding-model")
    body = {"model": target.client.models["embedding"].id, "input": given, **fields}
    return target.call("POST", "/v1/embeddings", body)


def _plain(target: Target) -> Answer:
    if _plain not in target.memo:
        target.memo[_plain] = _embed(target)
    return accepted(served(model_known(target.memo[_plain], target)), "a list of texts")


def _vector(answer: Answer, place: int = 0) -> list[float]:
    found = value_at(answer.json, f"data.{place}.embedding")
    try:
        return [float(number) for number in found]
    except (TypeError, ValueError):
        raise Violation("`data[].embedding` is no list of numbers", answer) from None


def _are_alike(first: list[float], second: list[float]) -> bool:
    product = sum(a * b for a, b in zip(first, second, strict=False))
    return len(first) == len(second) and product > ALIKE * math.hypot(*first) * math.hypot(*second)


@check("openai.embeddings.answer", "Each text gets its own vector, in order, in the SDK's type.", "openai")
def in_order(target: Target) -> None:
    answer = _plain(target)
    target.violations += against("openai.types.CreateEmbeddingResponse", answer.json, answer)
    answer.expect_equal("the indexes", [each.get("index") for each in items(answer.json, "data")], [0, 1])
    alone = accepted(_embed(target, TEXTS[1]), "one text")
    if not _are_alike(_vector(answer, 1), _vector(alone)):
        raise Violation("a text has one vector alone, and another in a list", alone, answer)


@check("openai.embeddings.base64", "`base64`, which the SDKs ask for, gives the vector as float32.", "openai")
def packed(target: Target) -> None:
    plain = _vector(_plain(target))
    answer = accepted(_embed(target, encoding_format="base64"), "`encoding_format: base64`")
    try:
        content = base64.b64decode(answer.field("data.0.embedding", str))
        numbers = [number for (number,) in struct.iter_unpack("<f", content)]
    except (ValueError, struct.error):
        numbers = []
    answer.expect(_are_alike(plain, numbers), "the base64 does not decode to the vector")


@check(
    "openai.embeddings.dimensions", "`dimensions` sets a vector's size, or is refused with a 4xx.", "openai"
)
def dimensions(target: Target) -> None:
    size = len(_vector(_plain(target))) // 2
    answer = offered(_embed(target, dimensions=size), "`dimensions`")
    answer.expect(len(_vector(answer)) == size, "`dimensions` is accepted, and the vector has another size")


@check("openai.embeddings.bad-requests", "A caller's mistake never gets a 5xx.", "openai")
def bad_requests(target: Target) -> None:
    _plain(target)
    mistakes: dict[str, Any] = {"no input": None, "an empty list": [], "an object for the input": {"a": 1}}
    for what, given in mistakes.items():
        with target.apart():
            judged(_embed(target, given), what)
