"""Embedding requests and vectors, independent of any dialect, and the interface of an upstream's format."""

import base64
import math
import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, cast

from ..conversation import Json

Vector: TypeAlias = "array[float]"  # 32-bit, an eighth of the memory of a list
Side = Literal["start", "end"]

# Purposes go by Google's names, which include everyone else's.
QUERY, DOCUMENT = "RETRIEVAL_QUERY", "RETRIEVAL_DOCUMENT"
QUERIES = (QUERY, "QUESTION_ANSWERING", "FACT_VERIFICATION", "CODE_RETRIEVAL_QUERY")
PURPOSES = {  # by `input_type`: Cohere's names, and then Voyage's and NVIDIA's
    "search_document": DOCUMENT,
    "search_query": QUERY,
    "classification": "CLASSIFICATION",
    "clustering": "CLUSTERING",
    "query": QUERY,
    "document": DOCUMENT,
    "passage": DOCUMENT,
}


@dataclass(frozen=True, slots=True)
class Input:
    """One text, or list of token ids, to embed."""

    name: str  # where the caller put it, as in `input[3]`
    text: str = ""
    tokens: Sequence[int] = ()  # in place of a text
    purpose: str | None = None
    title: str | None = None
    size: int = field(init=False)  # its tokens at most, special ones aside: none is shorter than a byte

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", len(self.tokens) or len(self.titled_text.encode()))

    @property
    def titled_text(self) -> str:
        return f"{self.title}\n\n{self.text}" if self.title else self.text


@dataclass(frozen=True, slots=True)
class EmbedRequest:
    """What a caller asks to have embedded."""

    inputs: Sequence[Input]
    dimensions: int | None = None
    cut: Side | None = None  # which end of a long input the caller allows to be cut off
    max_tokens: int | None = None  # of each input
    integers: tuple[str, ...] = ()  # `int8` or `uint8`, beside the floats: only the model can calibrate them


@dataclass(frozen=True, slots=True)
class Embedded:
    """The vectors for a request, in the order of its inputs."""

    model: str  # the one that answered, which may be a fallback
    vectors: list[Vector]
    tokens: int
    integers: "dict[str, list[array[int]]]" = field(default_factory=dict)  # by the type that was asked for


class Embedder(ABC):
    """An upstream's embedding protocol."""

    takes_tokens = False
    takes_max_tokens = False
    one_purpose_a_request = False
    cuts: tuple[Side, ...] = ()  # when asked to
    purposes: Collection[str] = ()  # those that it is sent
    gives_integers = False

    @abstractmethod
    def write(self, model: str, request: EmbedRequest) -> Json: ...

    @abstractmethod
    def read(self, answer: Any) -> tuple[list[Any], Any]:
        """The vectors in the order of the inputs, as lists or base64; and the tokens, if it reports them."""

    def read_integers(self, answer: Any, kind: str) -> "list[array[int]]":
        raise NotImplementedError


def whole_number(value: float | None) -> int | None:
    """JSON Schema lets `5.0` pass as an integer."""
    return None if value is None else int(value)


def read_vector(value: Any) -> Vector:
    if isinstance(value, str):
        vector = _little_endian(array("f", base64.b64decode(value, validate=True)))
    else:
        vector = array("f", value)
    if not vector or not math.isfinite(sum(vector)):
        raise ValueError("not a vector")
    return vector


def shortened(vector: Vector, dimensions: int) -> Vector:
    """Its first dimensions, at unit length."""
    head = vector[:dimensions]
    length = math.hypot(*head) or 1
    return array("f", [value / length for value in head])


def as_base64(vector: Vector) -> str:
    return base64.b64encode(_little_endian(vector)).decode()


def as_floats(vector: Vector) -> list[float]:
    """JSON writers turn an array into a list, so a large answer is never millions of floats at once."""
    return cast(list[float], vector)


def _little_endian(vector: Vector) -> Vector:
    if sys.byteorder == "big":
        vector = vector[:]
        vector.byteswap()
    return vector
