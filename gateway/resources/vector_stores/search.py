"""Search in vector stores, by meaning and by words at once."""

from collections.abc import Sequence

from ....generated.models import AttributeFilter, VectorStoreSearchResult
from ... import clock
from ...dialects.embedding import QUERY
from ...errors import BadRequest
from ...models.catalog import Model
from ...scope import Scope
from ...store.rows import Key
from ...store.vectors import index as vectors
from ...tasks.embeddings import embed
from ..objects import Repository, Storage
from .filters import Test, compile_filter
from .passages import check_dimensions, model_of, passage, terms_of
from .private import StoredVectorStore
from .vector_stores import STORE_FILES, live_store, touch

WORD_WEIGHT = 0.4
MAX_QUERY_TERMS = 64


async def search(
    storage: Storage,
    scope: Scope,
    store_ids: Sequence[str],
    queries: Sequence[str],
    *,
    limit: int = 10,
    threshold: float = 0,
    filters: AttributeFilter | None = None,
    word_weight: float = WORD_WEIGHT,
) -> list[VectorStoreSearchResult]:
    """The best chunks of one or more stores, best first.

    The scope's ticket pays for embedding the queries, in one call; each further model takes a child.
    A deferred ticket is the caller's to commit.
    """
    passes = compile_filter(filters)
    if not all(query.strip() for query in queries):
        raise BadRequest("a query is blank", param="query")
    groups = await open_stores(storage, scope.key, store_ids)
    now = int(clock.now())
    if stale := [store.id for _, stores in groups for store in stores if store.data["last_active_at"] < now]:
        await storage.write(lambda repo: [touch(repo, store_id) for store_id in stale])

    async def find(
        payer: Scope, model: Model, stores: list[StoredVectorStore]
    ) -> list[VectorStoreSearchResult]:
        embedded = await embed(payer, model, queries, purpose=QUERY)
        asked = list(zip(queries, embedded.vectors, strict=True))
        return await storage.scan(
            lambda repo: [
                found
                for store in stores
                for found in _scan(repo, store.id, asked, passes, limit, word_weight)
            ]
        )

    results = []
    for group in groups[1:]:
        async with scope.charging(scope.ticket.child()) as child:
            results += await find(child, *group)
    results += await find(scope, *groups[0])
    results.sort(key=lambda result: -result["score"])
    return [result for result in results[:limit] if result["score"] >= threshold]


async def open_stores(
    storage: Storage, key: Key, ids: Sequence[str]
) -> list[tuple[Model, list[StoredVectorStore]]]:
    """The stores by their embedding model. Raises unless the key can search them all.

    Once the model for new stores has changed, an assistant's store and its threads' stores differ in theirs.
    """
    groups: dict[str, list[StoredVectorStore]] = {}
    for store in await storage.read(lambda repo: [live_store(repo, each) for each in dict.fromkeys(ids)]):
        groups.setdefault(store.private["model"], []).append(store)
    return [(await model_of(storage.deployment, key, stores[0]), stores) for stores in groups.values()]


def _scan(
    repo: Repository,
    store_id: str,
    asked: Sequence[tuple[str, Sequence[float]]],
    passes: Test,
    limit: int,
    word_weight: float,
) -> list[VectorStoreSearchResult]:
    check_dimensions(live_store(repo, store_id), len(asked[0][1]))
    files = {
        member.private["document"]: member
        for member in repo.each(STORE_FILES, store_id, tag="completed")
        if passes(member.data["attributes"])
    }
    queries = [passage(terms_of(store_id), text, vector, MAX_QUERY_TERMS) for text, vector in asked]
    return [
        {
            "file_id": files[match.document].data["id"],
            "filename": files[match.document].private["filename"],
            "score": match.score,
            "attributes": files[match.document].data["attributes"],
            "content": [{"type": "text", "text": match.text}],
        }
        for match in vectors.best(repo.tx, files, queries, word_weight, limit)
    ]
