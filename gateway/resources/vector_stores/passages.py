"""Turns a chunk or a query into what the index holds: a vector, and terms."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from hashlib import blake2b

from ... import extras
from ...deployment import Deployment
from ...errors import BadRequest
from ...models.catalog import Model
from ...store.rows import Key
from ...store.vectors.passages import Passage
from .private import StoredVectorStore

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_WORD = rf"(?V1)([{_UNSPACED}]+)|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
# Where a power or a footnote's mark starts, so that 10⁶ is not 106. A unit such as m² stays one word.
_RAISED_MARK = r"(?=[⁰¹²³⁴-⁹]|(?=\p{Lm})\p{Latin})(?<=\d|\p{L}{3})"
_HYPHENATED = r"\b[^\W\d]++-[^\W\d]++"
_ACCENTS = dict.fromkeys([0xAD, *range(0x300, 0x370)])  # and the soft hyphen


async def model_of(deployment: Deployment, key: Key, store: StoredVectorStore) -> Model:
    """Without its fallbacks, since another model's vectors cannot be compared with the store's."""
    extras.refuse_without("documents", "vector stores")
    name = store.private["model"]
    try:
        model = copy(await deployment.models.find(key, name, "embedding"))
    except BadRequest:
        message = f"vector store {store.id} needs the embedding model {name!r}, which is no longer served"
        raise BadRequest(message, code="model_not_found") from None
    model.fallbacks = []
    return model


def check_dimensions(store: StoredVectorStore, dimensions: int) -> None:
    if (known := store.private.get("dimensions", dimensions)) != dimensions:
        raise BadRequest(
            f"vector store {store.id} holds vectors of {known} numbers, but its model now gives "
            f"{dimensions}; make a new store",
            code="embedding_model_changed",
        )


def terms_of(store_id: str) -> Callable[[str], str]:
    """Words are hashed with the store's id. So terms hold no query syntax, a search meets no other store's,
    and the index, which deletes lazily, keeps no readable word of a deleted file."""
    return cache(lambda word: blake2b(f"{store_id} {word}".encode(), digest_size=6).hexdigest())


def passage(
    term: Callable[[str], str], text: str, vector: Sequence[float], most_terms: int | None = None
) -> Passage:
    import numpy

    numbers = numpy.array(vector, numpy.float32)
    # A hyphen may only have ended a line, so a chunk with ef-fects is also found by effects.
    joined = [] if most_terms else [word.replace("-", "") for word in re.findall(_HYPHENATED, text)]
    distinct = list(dict.fromkeys(words(" ".join([text, *joined]))))[:most_terms]
    terms = list(map(term, distinct))
    return Passage(text, numbers / (numpy.linalg.norm(numbers) or numpy.float32(1)), terms)


def words(text: str) -> Iterator[str]:
    """Without case or accents. Scripts that run their words together give each character and each pair."""
    import regex

    text = regex.sub(_RAISED_MARK, " ", text)
    plain = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).casefold().translate(_ACCENTS))
    for match in regex.finditer(_WORD, plain):
        if run := match[1]:
            yield from (run[start : start + size] for start in range(len(run)) for size in (1, 2))
        else:
            yield match[0]
