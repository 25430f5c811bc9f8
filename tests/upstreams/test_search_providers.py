"""Providers' own names for the options of embeddings and rerank."""

import pytest

from support.gateway import ThreadDeployment
from support.upstream import Reply
from support.upstream.embeddings import vector_of

MODELS = {
    "voyage-3.5": "voyage",
    "rerank-2.5": "voyage",
    "jina-embeddings-v3": "jina",
    "jina-embeddings-v4": "jina",
    "jina-embeddings-v2-base-en": "jina",
    "embed-v4.0": "cohere",
    "open": "vllm",
}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.url} for kind in MODELS.values()},
        "models": {
            name: {"task": "rerank" if "rerank" in name else "embedding", "routes": [{"upstream": kind}]}
            | ({} if name.startswith("voyage") else {"price": {"input": "1"}})
            for name, kind in MODELS.items()
        },
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def post(deployment, upstream):
    customer = deployment.customer()
    return lambda path, model, **body: customer.http.post(path, json={"model": model, **body})


def vectors(seen):
    data = [{"index": index, "embedding": [0.5] * 1024} for index in range(len(seen.body["input"]))]
    return Reply(json={"data": data, "usage": {"total_tokens": 2}})


@pytest.mark.parametrize(
    ("model", "given", "sent"),
    [
        ("voyage-3.5", "search_query", {"input_type": "query"}),
        ("voyage-3.5", "search_document", {"input_type": "document"}),
        ("voyage-3.5", "clustering", {}),
        ("jina-embeddings-v3", "search_document", {"task": "retrieval.passage"}),
        ("jina-embeddings-v3", "clustering", {"task": "separation"}),
        ("jina-embeddings-v4", "search_query", {"task": "retrieval.query"}),
        ("jina-embeddings-v4", "clustering", {}),
        ("jina-embeddings-v2-base-en", "search_query", {}),
        ("embed-v4.0", "search_query", {"input_type": "search_query"}),
        ("open", "search_query", {}),
    ],
)
def test_a_purpose_is_sent_under_the_providers_name_or_is_named(post, upstream, model, given, sent):
    for path, field in (("/v1/embeddings", "input"), ("/v2/embed", "texts")):
        answer = post(path, model, input_type=given, **{field: ["bin A"]})
        assert answer.status_code == 200
        assert {name: upstream.body[name] for name in ("input_type", "task") if name in upstream.body} == sent
        assert answer.headers.get("x-dropped-fields") == (None if sent else "input_type")


@pytest.mark.parametrize(("size", "sent"), [(256, {"output_dimension": 256}), (100, {})])
def test_voyage_gets_only_its_own_fields_and_has_a_list_price(post, upstream, size, sent):
    upstream.will(vectors)
    answer = post("/v1/embeddings", "voyage-3.5", input="bin A", dimensions=size)
    assert upstream.body == {"model": "voyage-3.5", "input": ["bin A"], "truncation": False, **sent}
    assert len(answer.json()["data"][0]["embedding"]) == size
    assert answer.headers["x-response-cost"] == "0.00000012"


@pytest.mark.parametrize(
    ("model", "switch", "detail"),
    [
        ("voyage-3.5", "truncation", "It does not fit into the model's context window of 32000 tokens."),
        (
            "jina-embeddings-v3",
            "truncate",
            {"message": "Input text exceeds the model's maximum of 8194 tokens."},
        ),
    ],
)
def test_an_input_is_cut_only_if_the_caller_asks(post, upstream, model, switch, detail):
    upstream.will(vectors, Reply(status=400, json={"detail": detail}))
    assert post("/v2/embed", model, texts=["a"], input_type="search_query", truncate="END").status_code == 200
    assert post("/v1/embeddings", model, input="a").json()["error"]["code"] == "CONTEXT_LENGTH_EXCEEDED"
    assert [bool(seen.body.get(switch)) for seen in upstream.requests] == [True, False]


def test_voyage_reranks(post, upstream):
    scores = [{"index": 1, "relevance_score": 0.9}, {"index": 0, "relevance_score": 0.1}]
    upstream.will(Reply(json={"data": scores, "usage": {"total_tokens": 4}}))
    asked = {"query": "bin", "documents": ["a", "bin"]}
    assert post("/v1/rerank", "rerank-2.5", **asked, top_n=1).json()["results"][0]["index"] == 1
    assert upstream.body == {"model": "rerank-2.5", **asked, "top_k": 2, "truncation": False}


def test_coheres_integers_come_in_the_order_of_the_texts(post, upstream):
    def embedded(seen):
        texts = seen.body["texts"]
        made = {"float": list(map(vector_of, texts)), "int8": [[-int(text)] * 64 for text in texts]}
        return Reply(json={"embeddings": {kind: made[kind] for kind in seen.body["embedding_types"]}})

    upstream.default, texts = embedded, list(map(str, range(100)))
    asked = {"texts": texts, "input_type": "clustering", "embedding_types": ["int8", "float"]}
    found = post("/v2/embed", "embed-v4.0", **asked).json()["embeddings"]
    assert (len(upstream.requests), found["int8"]) == (2, [[-number] * 64 for number in range(100)])
    assert found["float"] == list(map(vector_of, texts))
