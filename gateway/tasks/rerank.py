"""Scoring documents against a query: by a rerank model, or by the similarity of their embeddings."""

import math
import operator
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..billing.claim import Claim
from ..conversation import Json
from ..dialects.embedding import DOCUMENT, QUERY, EmbedRequest, Input, Vector
from ..errors import Unsupported
from ..guardrails.guard import Guard
from ..limits.json_text import check_text_size
from ..models.catalog import Catalog, Destination, Model
from ..pipeline.pipeline import perform
from ..pipeline.task import Measured, Task
from ..scope import Scope
from ..upstreams.controls import Source
from ..upstreams.providers.profiles import RerankCall
from .embeddings import EmbeddingTask
from .reports import credible, is_free_hit
from .splitting import MARGIN, InputTooLong, ListTask, batches

DOCUMENTS_IN_A_SEARCH = 100
CHUNK_TOKENS = 500  # Cohere bills a longer document, the query included, as several


@dataclass(frozen=True, slots=True)
class RerankResult:
    """The scores, and the usage that is charged for them."""

    model: str  # the one that answered, which may be a fallback
    scores: list[float]  # in the order of the documents
    tokens: int
    searches: int

    @property
    def best_first(self) -> list[int]:
        return sorted(range(len(self.scores)), key=self.scores.__getitem__, reverse=True)


async def rerank(
    scope: Scope,
    model: Model,
    query: str,
    documents: Sequence[str],
    *,
    cut_to: int | None = None,
    source: Source | None = None,
) -> RerankResult:
    """A score for each of one or more documents, charged to the ticket. `cut_to` is in tokens."""
    check_text_size(len(query), "the query")  # each request to the upstream has a copy
    named = (Input(f"documents[{index}]", text, purpose=DOCUMENT) for index, text in enumerate(documents))
    inputs = await scope.share.run_if_heavy(lambda: list(named))
    task = _RerankTask(scope.deployment.catalog, Input("query", query, purpose=QUERY), inputs, cut_to, source)
    return await perform(scope, model, task)


class _RerankTask(Task[RerankResult]):
    """Hands each route to the subtask that suits it: native scoring, or embeddings to compare."""

    _running: "EmbeddingTask | _ScoringTask"

    def __init__(
        self,
        catalog: Catalog,
        query: Input,
        documents: list[Input],
        cut_to: int | None,
        source: Source | None,
    ) -> None:
        self._source = source
        self._catalog, self._query, self._documents, self._cut_to = catalog, query, documents, cut_to

    async def screen(self, guard: Guard) -> None:
        self._query, self._documents = await guard.input((self._query, self._documents))
        self._source = await guard.extras(self._source or {})

    def _subtask(self, destination: Destination) -> "EmbeddingTask | _ScoringTask":
        route = destination.route
        call = None if self._embeds(destination) else route.profile.rerank_call(route.model)
        cut_to = self._cut_to
        if cut_to and not (call and call.cuts_at) and any(each.size > cut_to for each in self._documents):
            raise Unsupported("max_tokens_per_doc is not supported by this model", param="max_tokens_per_doc")
        subtask: EmbeddingTask | _ScoringTask
        if call:
            subtask = _ScoringTask(call, self._query, self._documents, cut_to, self._source)
        else:
            subtask = EmbeddingTask(EmbedRequest([self._query, *self._documents]), self._source)
        subtask.scope = self.scope
        return subtask

    def _embeds(self, destination: Destination) -> bool:
        """Whether the route is an embedding model's too."""
        route = destination.route
        return any(
            other.route.upstream is route.upstream and other.route.model == route.model
            for model in self._catalog.models.values()
            if model.config.task == "embedding"
            for other in model.destinations
        )

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        claim = await self._subtask(destination).claim(destination, counted=counted)
        return replace(claim, units=claim.units or {"per_search": _searches(len(self._documents))})

    async def run(self, destination: Destination) -> AsyncGenerator[RerankResult]:
        subtask = self._running = self._subtask(destination)
        if isinstance(subtask, EmbeddingTask):
            (embedded,) = [each async for each in subtask.run(destination)]
            scores = await self.scope.share.run(lambda: _similarities(*embedded.vectors))
        else:
            (scores,) = [each async for each in subtask.run(destination)]
        usage, _ = await self.measure()
        yield RerankResult(destination.model.id, scores, usage["input"], usage["per_search"])

    async def measure(self) -> Measured:
        usage, source = await self._running.measure()
        return {"per_search": _searches(len(self._documents))} | usage, source

    async def measure_failed(self) -> Measured | None:
        return await self.measure() if await self._running.measure_failed() else None


class _ScoringTask(ListTask[float, list[float]]):
    """Scores by the protocol that Cohere, vLLM and llama.cpp share. It is run once."""

    _query: Input

    def __init__(
        self,
        call: RerankCall,
        query: Input,
        documents: list[Input],
        cut_to: int | None,
        source: Source | None,
    ) -> None:
        super().__init__(documents, query, source)
        self._call, self._cut_to = call, cut_to
        self._reported_searches = 0
        self._without_searches: list[Input] = []  # scored in requests that reported none

    async def claim(self, destination: Destination, *, counted: bool) -> Claim:
        claim = await super().claim(destination, counted=counted)
        if not _bills_by_chunk(destination):
            return claim
        count = await destination.counter.text_counter() if counted else None

        def most_tokens(given: Input) -> int:
            return min(given.size, math.ceil(count(given.text) * MARGIN)) if count else given.size

        def most_searches() -> int:  # each request is rounded up by itself
            parts = batches(self.inputs, self._call.most_documents)
            return sum(self._chunked([self.inputs[place] for place in part], most_tokens) for part in parts)

        return replace(
            claim,
            units={"per_search": await self.scope.share.run(most_searches) if count else most_searches()},
        )

    async def run(self, destination: Destination) -> AsyncGenerator[list[float]]:
        yield await self.gather(destination, batches(self.inputs, self._call.most_documents))

    async def ask(self, destination: Destination, inputs: list[Input]) -> tuple[list[float], Any]:
        call = self._call
        query, texts = self._query.text, [each.text for each in inputs]
        body: Json = {
            **({} if "{model}" in call.path else {"model": destination.route.model}),
            **call.fixed_fields,
            "query": query,
            "documents": texts,
            call.count_field: len(texts),
        }
        if call.takes_texts:
            body = {"query": query, "texts": texts, "truncate": False}
        if call.cuts_at:
            body["max_tokens_per_doc"] = self._cut_to or max(call.cuts_at, *(each.size for each in inputs))
        async with self.post(destination, call.path, body, inputs) as (answer, _):
            answer = {"results": answer} if isinstance(answer, list) else answer  # TEI and SGLang
            results = answer.get("results") or answer["data"]
            by_index = {
                each["index"]: _score(each.get("relevance_score", each.get("score"))) for each in results
            }
            scores = [by_index[index] for index in range(len(inputs))]
            usage = (answer.get("usage") or {}) | ((answer.get("meta") or {}).get("billed_units") or {})
        tokens = usage.get("total_tokens", usage.get("input_tokens"))
        self._note_searches(destination, inputs, usage.get("search_units"))
        return list(map(_sigmoid, scores)) if call.gives_logits else scores, tokens

    async def measure(self) -> Measured:
        unread = [each for inputs in self._unreported.values() for each in inputs]
        self._without_searches += unread
        (usage, source), destination = await super().measure(), self._destination
        rest, rates = self._without_searches, destination.model.rates
        searches = _searches(len(rest))
        if not rest and rates and not rates.cost({"input": 1}):
            source = "reported"  # Cohere reports no tokens where it does not bill them
        elif rest and _bills_by_chunk(destination):
            count = await destination.counter.text_counter()
            searches = await self.scope.share.run(
                lambda: self._chunked(rest, lambda given: count(given.text))
            )
            source = "counted" if rates and rates.cost({"per_search": 1}) else source
        return usage | {"per_search": self._reported_searches + searches}, source

    def _note_searches(self, destination: Destination, inputs: list[Input], report: Any) -> None:
        if is_free_hit(destination, report):
            return
        most = self._chunked(inputs, lambda given: given.size + CHUNK_TOKENS)
        if searches := credible(report, 1, most):
            self._reported_searches += searches
        else:
            self._without_searches += inputs

    def _chunked(self, documents: list[Input], tokens_of: Callable[[Input], int]) -> int:
        """The searches of one request by Cohere's rule. Each chunk repeats the query, up to half its room."""
        query = tokens_of(self._query)
        repeated = min(query, CHUNK_TOKENS // 2)
        lengths = (min(tokens_of(each), self._cut_to or math.inf) + query - repeated for each in documents)
        return _searches(sum(max(1, math.ceil(length / (CHUNK_TOKENS - repeated))) for length in lengths))

    def too_long(self, given: Input, window: int | None) -> InputTooLong:
        return InputTooLong(given, window, "the query counts too, so shorten either")


def _searches(documents: int) -> int:
    return math.ceil(documents / DOCUMENTS_IN_A_SEARCH)


def _bills_by_chunk(destination: Destination) -> bool:
    """Cohere's models, at its own address or a reseller's."""
    return destination.route.profile.protocol == "cohere" or "cohere" in destination.route.model.lower()


def _score(value: Any) -> float:
    if type(value) not in (int, float):
        raise TypeError("not a score")
    return float(value)


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


def _similarities(query: Vector, *documents: Vector) -> list[float]:
    """Cosines, moved into the range from 0 to 1."""
    length = math.hypot(*query)
    cosines = (sum(map(operator.mul, query, each)) / (length * math.hypot(*each) or 1) for each in documents)
    return [min(max((1 + cosine) / 2, 0.0), 1.0) for cosine in cosines]
