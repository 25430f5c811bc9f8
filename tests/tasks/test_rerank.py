import math

import pytest

from support import cohere
from support.gateway import ThreadDeployment
from support.upstream import Reply

QUERY = "full bin"
DOCUMENTS = ["the shelf", "a full bin", "a bin"]
BY_TOKEN = {"input": "1.00"}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    def model(kind, task="rerank", price=BY_TOKEN, inner="inner"):
        return {"task": task, "routes": [{"upstream": f"up-{kind}", "model": inner}], "price": price}

    kinds = ("openai-compatible", "cohere", "vllm", "llama.cpp", "openai")
    config = {
        "upstreams": {f"up-{kind}": {"kind": kind, "base_url": _upstream.url} for kind in kinds},
        "models": {kind: model(kind) for kind in kinds}
        | {
            "searches": model("cohere", price={"per_search": "0.002"}),
            "embedder": model("cohere", "embedding", inner="embed-v4"),
            "twin": model("cohere", inner="embed-v4"),
            "chat": model("vllm", "chat", {"input": "1", "output": "1"}),
        },
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


def post(customer, model="vllm", **fields):
    body = {"model": model, "query": QUERY, "documents": DOCUMENTS, **fields}
    return customer.http.post("/v1/rerank", json=body)


def order(response):
    assert response.status_code == 200, response.text
    return [each["index"] for each in response.json()["results"]]


@pytest.mark.parametrize(
    ("model", "path", "tokens"),
    [
        *((model, "/v1/rerank", 13) for model in ("openai-compatible", "cohere", "vllm", "llama.cpp")),
        ("openai", "/v1/embeddings", 9),
        ("embedder", "/v1/embed", 9),
        ("twin", "/v1/embed", 9),
    ],
)
def test_coheres_sdk_ranks_on_every_kind_of_route(customer, upstream, model, path, tokens):
    raw = cohere.client(customer).with_raw_response.rerank(model=model, query=QUERY, documents=DOCUMENTS)
    answer = type(raw.data).model_validate(raw.data.dict())
    assert [each.index for each in answer.results] == [1, 2, 0]
    assert all(0 <= each.relevance_score <= 1 for each in answer.results)
    assert {each.path for each in upstream.requests} == {path}
    assert (answer.meta.billed_units.input_tokens, raw.headers["x-response-cost"]) == (
        tokens,
        f"0.{tokens:06}",
    )


def test_similarity_embeds_the_query_as_a_query_and_maps_the_cosine(customer, upstream):
    scores = [each["relevance_score"] for each in post(customer, "embedder").json()["results"]]
    assert scores == pytest.approx([(1 + 2 / math.sqrt(6)) / 2, 0.75, 0.5])
    sent = {each.body["input_type"]: each.body["texts"] for each in upstream.requests}
    assert sent == {"search_query": [QUERY], "search_document": DOCUMENTS}


def test_llama_cpps_logits_become_probabilities(customer, upstream):
    results = [{"index": index, "relevance_score": score} for index, score in enumerate([-1000, 0, 2.0])]
    upstream.will(Reply(json={"results": results}))
    scores = [each["relevance_score"] for each in post(customer, "llama.cpp").json()["results"]]
    assert scores == pytest.approx([0.880797, 0.5, 0])


def test_the_best_come_back_with_their_texts(customer):
    documents = [{"text": text} for text in DOCUMENTS]
    results = post(customer, documents=documents, top_n=1, return_documents=True).json()["results"]
    assert results == [{"index": 1, "relevance_score": 1, "document": {"text": "a full bin"}}]


def test_a_long_list_is_split_and_ranked_as_one(customer, upstream):
    response = post(customer, "llama.cpp", documents=["shelf"] * 140 + ["full bin"], top_n=3)
    assert (order(response), len(upstream.requests)) == ([140, 0, 1], 3)
    assert [entry["cost"] for entry in customer.log()] == ["0.000424"]


@pytest.mark.parametrize(("documents", "searches", "cost"), [(100, 1, "0.002"), (101, 2, "0.004")])
def test_a_search_covers_a_hundred_documents(customer, documents, searches, cost):
    response = post(customer, "searches", documents=["bin"] * documents)
    assert (response.json()["usage"]["search_units"], response.headers["x-response-cost"]) == (searches, cost)


def test_a_search_is_held_before_dispatch(deployment, upstream):
    response = post(deployment.customer("0.003"), "searches", documents=["bin"] * 101)
    assert (response.status_code, upstream.requests) == (429, [])


@pytest.mark.parametrize(("fields", "sent"), [({}, 5000), ({"max_tokens_per_doc": 7}, 7)])
def test_cohere_cuts_a_document_only_if_the_caller_asks(customer, upstream, fields, sent):
    order(post(customer, "cohere", documents=["word " * 1000], **fields))
    assert upstream.body["max_tokens_per_doc"] == sent


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"documents": ["a", "word " * 600, "b"]}, "documents[1]"),
        ({"documents": ["a", "word " * 600, "b"], "model": "embedder"}, "documents[1]"),
        ({"query": "word " * 600, "model": "embedder"}, "query"),
        ({"documents": []}, "documents"),
        ({"documents": ["a", {}]}, "documents[1].text"),
        ({"top_n": 0}, "top_n"),
        ({"max_tokens_per_doc": 2}, "max_tokens_per_doc"),
        ({"relevant_spans": {"mode": "enabled"}}, "relevant_spans"),
        ({"model": "chat"}, "model"),
    ],
)
def test_what_cannot_be_ranked_is_refused_by_name(customer, upstream, fields, param):
    upstream.window = 512
    response = post(customer, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert (customer.account()["spent"] == "0") == (fields.get("model") != "embedder")  # which had begun


@pytest.mark.parametrize("second", [{"index": 0, "relevance_score": 1}, {"index": 1, "relevance_score": "1"}])
def test_a_missing_score_is_a_fault_and_not_a_zero(customer, upstream, second):
    upstream.will(Reply(json={"results": [{"index": 0, "relevance_score": 1}, second]}))
    assert post(customer, documents=["a", "b"]).status_code == 503
    assert customer.account()["spent"] == "0"


def billed(*units):
    """Cohere's answers to the next requests: it reports search units, and no tokens."""

    def answer(seen):
        results = [{"index": index, "relevance_score": 0.5} for index in range(len(seen.body["documents"]))]
        return Reply(json={"results": results, "meta": {"billed_units": {"search_units": next(each)}}})

    each = iter(units)
    return [answer] * len(units)


LONG = ["word " * 3900] * 100  # eight chunks each


def test_the_search_units_that_cohere_reports_are_billed_and_shown(customer, upstream):
    upstream.will(*billed(8.0))
    raw = cohere.client(customer).with_raw_response.rerank(model="searches", query=QUERY, documents=LONG)
    assert (raw.data.meta.billed_units.search_units, raw.headers["x-response-cost"]) == (8, "0.016")
    [entry] = customer.log()
    assert (entry["usage"]["per_search"], entry["usage_source"]) == (8, "reported")


def test_the_units_of_a_split_list_are_added_up(customer, upstream):
    upstream.will(*billed(11, 11))
    response = post(customer, "searches", documents=["word " * 200] * 2000)
    assert (response.json()["usage"]["search_units"], response.headers["x-response-cost"]) == (22, "0.044")


@pytest.mark.parametrize("units", [0, -1, 10**6, "8", None])
def test_search_units_that_cannot_be_true_are_counted_by_the_chunk(customer, upstream, units):
    upstream.will(*billed(units))
    assert post(customer, "searches", documents=LONG).json()["usage"]["search_units"] == 8
    assert customer.log()[0]["usage_source"] == "counted"


def test_the_chunks_of_long_documents_are_held_for(deployment, upstream):
    assert post(deployment.customer("0.015"), "searches", documents=LONG).status_code == 429
    assert upstream.requests == []
    assert post(deployment.customer("0.002"), "searches", documents=LONG, max_tokens_per_doc=400).is_success
    assert post(deployment.customer("0.02"), "searches", documents=LONG).is_success


def test_splitting_adds_no_searches_on_an_engine_that_reports_none(customer, upstream):
    response = post(customer, "llama.cpp", documents=LONG)
    assert (response.json()["usage"]["search_units"], len(upstream.requests)) == (1, 2)


def test_only_the_part_of_a_failed_list_that_was_done_is_written_off(customer, upstream):
    upstream.default = lambda seen: (
        billed(10)[0](seen) if len(seen.body["documents"]) > 500 else Reply(status=500)
    )
    assert post(customer, "searches", documents=["bin"] * 1500).status_code == 503
    assert [(entry["cost"], entry["write_off"]) for entry in customer.log()] == [("0", "0.02")]


@pytest.mark.parametrize(
    ("answer", "lost"), [({"results": []}, "0.002"), ({"error": {"message": "no"}}, "0")]
)
def test_an_answer_that_cannot_be_read_is_written_off(customer, upstream, answer, lost):
    upstream.will(Reply(json=answer))
    assert post(customer, "searches").status_code == 503
    assert [(entry["cost"], entry["write_off"]) for entry in customer.log()] == [("0", lost)]
