import base64
import json
import math
import struct
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import openai
import pytest
from google.genai import errors as google_errors

from support import cohere
from support.gateway import ThreadDeployment, eventually
from support.google import MODES, google
from support.upstream import Reply, Tokens
from support.upstream.embeddings import inputs_of, vector_of
from tollway.gateway.context.vocabulary import embedding_vocabulary

# By model id: the kind of upstream, the model's id there, and the most inputs that it takes at once.
ROUTES = {
    "e": ("openai-compatible", "vendor/inner-id", 32),
    "openai": ("openai", "inner", 2048),
    "azure": ("azure", "inner", 2048),
    "vllm": ("vllm", "inner", 256),
    "llama": ("llama.cpp", "inner", 64),
    "ollama": ("ollama", "inner", 64),
    "cohere": ("cohere", "inner", 96),
    "gemini": ("gemini", "inner", 100),
    "vertex": ("vertex", "text-embedding-005", 250),
    "vertex-gemini": ("vertex", "gemini-embedding-001", 1),
}
TEXTS = ["bin A is full", "empty"]
VECTORS = [vector_of(text) for text in TEXTS]
COST = "0.0000001"  # of the five words
LONG = "word " * 600


def embedding_config(upstream):
    return {
        "upstreams": {
            f"up-{name}": {"kind": kind, "base_url": upstream.url, "api_key_env": "EMBEDDING_TEST_KEY"}
            for name, (kind, _, _) in ROUTES.items()
        },
        "models": {
            name: {
                "task": "embedding",
                "routes": [{"upstream": f"up-{name}", "model": inner}],
                "context_window": 512,
                "price": {"input": "0.02"},
                "own_token_ids": name in ("vllm", "cohere"),
            }
            for name, (_, inner, _) in ROUTES.items()
        }
        | {"chat": {"routes": [{"upstream": "up-e"}]}},
        "routing": {"backoff": 0, "retries": 0, "failures_before_cooldown": 10**6},
    }


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMBEDDING_TEST_KEY", "upstream-secret")
        started = ThreadDeployment(embedding_config(_upstream), tmp_path_factory.mktemp("data"))
        yield started
        started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


@pytest.fixture
def two_routes(deploy, upstream, deployment):
    config = embedding_config(upstream)
    config["models"]["llama"]["routes"].append({"upstream": "up-vllm", "model": "second"})
    config["routing"]["failures_before_cooldown"] = 1
    return deploy(config).customer()


def post(customer, given=TEXTS, model="e", **fields):
    return customer.http.post("/v1/embeddings", json={"model": model, "input": given, **fields})


def vectors_in(response):
    assert response.status_code == 200, response.text
    return [each["embedding"] for each in response.json()["data"]]


def refusal(customer, response, status=400, *, is_late=False):
    assert response.status_code == status, response.text
    account = customer.account()
    error = response.json()["error"]
    assert (account["spent"] != "0", "is charged" in error["message"], account["held"]) == (
        is_late,
        is_late,
        "0",
    )
    return error


@pytest.mark.parametrize("model", ROUTES)
def test_every_upstream_embeds_through_the_sdk_at_an_exact_cost(customer, model):
    raw = customer.openai.embeddings.with_raw_response.create(
        model=model, input=TEXTS, encoding_format="float"
    )
    answer = raw.parse()
    assert [(each.index, each.embedding) for each in answer.data] == list(enumerate(VECTORS))
    assert (answer.model, answer.usage.prompt_tokens, raw.headers["x-response-cost"]) == (model, 5, COST)
    (entry,) = customer.log()
    assert (entry["inference_id"], entry["cost"]) == (raw.headers["inference-id"], COST)


@pytest.mark.parametrize(("model", "sent"), [("e", None), ("openai", "base64")])
def test_floats_are_never_asked_for_by_name(customer, upstream, model, sent):
    vectors_in(post(customer, "bin", model, encoding_format="float"))
    assert upstream.body.get("encoding_format") == sent


def test_the_azure_sdk_names_the_model_in_the_path_and_decodes_base64(customer):
    with openai.AzureOpenAI(azure_endpoint=customer.url, api_key=customer.key, api_version="1") as sdk:
        assert [each.embedding for each in sdk.embeddings.create(model="e", input=TEXTS).data] == VECTORS


@pytest.mark.parametrize("given", ["AACAPwAAAEA=", [1.0, 2.0]])
@pytest.mark.parametrize(("asked", "wanted"), [("base64", "AACAPwAAAEA="), ("float", [1.0, 2.0])])
def test_the_caller_gets_its_encoding_whatever_the_upstream_gives(customer, upstream, given, asked, wanted):
    upstream.will(Reply(json={"data": [{"index": 0, "embedding": given}]}))
    assert vectors_in(post(customer, "bin", "openai", encoding_format=asked)) == [wanted]


@pytest.mark.parametrize("model", ["e", "llama", "ollama", "gemini"])
def test_openais_token_ids_reach_any_other_model_as_text(customer, upstream, model):
    assert vectors_in(post(customer, [[15339, 1917]], model)) == vectors_in(
        post(customer, ["hello world"], model)
    )
    assert upstream.requests[0].body == upstream.requests[1].body


@pytest.mark.parametrize("model", ["openai", "azure"])
def test_openai_gets_its_own_token_ids(customer, upstream, model):
    post(customer, [[15339, 1917]], model).raise_for_status()
    assert upstream.body["input"] == [[15339, 1917]]


def test_token_ids_are_refused_for_as_long_as_their_encoding_cannot_be_had(customer, upstream, monkeypatch):
    def offline(name):
        raise ConnectionError

    embedding_vocabulary.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr("tiktoken.get_encoding", offline)
        assert "check_embedding_ctx_length" in refusal(customer, post(customer, [15339]))["message"]
    assert not upstream.requests
    assert vectors_in(post(customer, [15339])) == [vector_of("hello")]


def test_token_ids_stand_for_a_bounded_text(customer, upstream, monkeypatch):
    monkeypatch.setattr("tollway.gateway.tasks.token_ids.MAX_TEXT_BYTES", 20)
    assert post(customer, [[15339, 1917]] * 2).status_code == 413


@pytest.mark.parametrize("given", [[[5, 150000, 9]], [5, 150000, 9], [5.0, 150000, 9]])
def test_token_ids_pass_through_unchanged_as_one_input(customer, upstream, given):
    response = post(customer, given, "vllm")
    assert json.dumps(upstream.body["input"]) == "[[5, 150000, 9]]"
    assert (len(vectors_in(response)), response.json()["usage"]["prompt_tokens"]) == (1, 3)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": "cohere", "given": [1, 2]}, "token ids"),
        ({"model": "chat"}, "is for chat"),
        ({"given": ""}, "input"),
        ({"given": []}, "input"),
        ({"given": [[]]}, "input[0]"),
        ({"given": ["a", ""]}, "input[1]"),
        ({"given": ["a", 1]}, "input["),
        ({"given": [[5], [150000]]}, "input[1] has token ids that cl100k_base lacks"),
        ({"given": [-1]}, "input[0]"),
        ({"given": ["a"] * 8193}, "8192"),
        ({"given": [[1], [1] * 513], "model": "vllm"}, "input[1] is longer than the model's limit of 512"),
        ({"dimensions": 0}, "dimensions"),
    ],
)
def test_what_cannot_be_embedded_is_refused_by_name_before_dispatch(customer, upstream, fields, named):
    assert named in refusal(customer, post(customer, **fields))["message"]
    assert not upstream.requests


@pytest.mark.parametrize("model", ROUTES)
def test_dimensions_are_forwarded_and_hold_even_if_the_upstream_ignores_them(customer, upstream, model):
    (vector,) = vectors_in(post(customer, " ".join(map(str, range(99))), model, dimensions=17))
    head = vector_of(list(range(99)))[:17]
    assert vector == pytest.approx([value / math.hypot(*head) for value in head])
    assert '": 17' in json.dumps(upstream.body)


def test_more_dimensions_than_the_model_has_are_refused(customer):
    assert "has 64" in refusal(customer, post(customer, dimensions=65), is_late=True)["message"]


@pytest.mark.parametrize("model", ROUTES)
def test_a_long_list_is_split_in_order_and_charged_once(customer, upstream, model):
    most = ROUTES[model][2]
    texts = [f"bin {number}" for number in range(2 * most + 1)]
    response = post(customer, texts, model)
    assert vectors_in(response) == list(map(vector_of, texts))
    assert sorted(len(inputs_of(each.body)) for each in upstream.requests) == [1, most, most]
    assert [Decimal(entry["cost"]) for entry in customer.log()] == [2 * len(texts) * Decimal("0.00000002")]


def test_a_list_is_split_by_its_tokens_too(customer, upstream):
    vectors_in(post(customer, ["x" * 9000] * 3, "vertex"))
    assert sorted(len(each.body["instances"]) for each in upstream.requests) == [1, 2]


def test_a_split_list_has_one_hold_and_four_requests_at_once(customer, upstream, gate):
    upstream.default = Reply(gate=gate)
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(post, customer, ["bin"] * 640)
        eventually(lambda: len(upstream.requests) >= 4)
        held, running = customer.account()["held"], len(upstream.requests)
        gate.set()
        assert len(vectors_in(sent.result())) == 640
    assert (Decimal(held), running) == (640 * (3 + 4) * Decimal("0.00000002"), 4)


def test_one_failed_part_fails_the_list_free_of_charge(customer, upstream):
    upstream.will(Reply(), Reply(status=500))
    assert refusal(customer, post(customer, ["bin"] * 200), 503)["code"] == "upstream_error"


def test_after_a_fault_the_next_route_embeds_the_whole_list_and_only_that_is_charged(two_routes, upstream):
    upstream.will(Reply(), Reply(status=500))
    assert post(two_routes, ["bin"] * 100, "llama").json()["usage"]["prompt_tokens"] == 100
    assert (upstream.body["model"], len(upstream.body["input"])) == ("second", 100)


@pytest.mark.parametrize("model", [name for name in ROUTES if name != "gemini"])
def test_an_over_long_input_is_named_though_it_has_not_the_most_bytes(customer, upstream, model):
    upstream.window = 512
    error = refusal(customer, post(customer, ["a", "b" * 5000, "c", LONG, "d"], model), is_late=True)
    assert (error["code"], error["param"]) == ("CONTEXT_LENGTH_EXCEEDED", "input[3]")
    assert error["message"].startswith("input[3] is longer than the model's limit of 512 tokens")


def test_gemini_which_would_cut_in_silence_is_asked_to_count_long_inputs(customer, upstream):
    upstream.pages["/v1/models/inner:countTokens"] = {"totalTokens": 513}
    assert refusal(customer, post(customer, ["a", LONG], "gemini"))["param"] == "input[1]"
    assert not upstream.requests
    upstream.pages["/v1/models/inner:countTokens"] = {"totalTokens": 512}
    assert len(vectors_in(post(customer, ["a", LONG], "gemini"))) == 2


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (500, "input (602 tokens) is too large to process. increase the physical batch size"),
        (400, "the input length exceeds the context length"),
        (400, "Invalid 'input[0]': maximum input length is 8192 tokens."),
        (400, "Input texts at positions 0 are longer than the maximum number of tokens for this model"),
        (413, "Input validation error: `inputs` must have less than 512 tokens. Given: 620"),
    ],
)
def test_an_engines_word_for_too_long_is_no_fault_of_its_route(two_routes, upstream, status, message):
    upstream.default = Reply(status=status, json={"error": {"message": message}})
    assert refusal(two_routes, post(two_routes, LONG, "llama"))["param"] == "input[0]"
    upstream.default = Reply()
    vectors_in(post(two_routes, TEXTS, "llama"))
    assert upstream.body["model"] == "inner"


def test_a_bound_refuses_neither_for_the_window_nor_for_credit(deployment, upstream):
    upstream.window = 512
    customer = deployment.customer("0.000012")  # 600 tokens
    assert post(customer, "information " * 400).headers["x-response-cost"] == "0.000008"
    assert post(customer, "information " * 400).json()["error"]["code"] == "insufficient_quota"


@pytest.mark.parametrize("usage", [0, -3, "many", None, 1, 100_000])
def test_usage_that_is_not_reported_is_counted(customer, upstream, usage):
    upstream.will(Reply(usage=Tokens(usage)))
    response = post(customer)
    assert (response.json()["usage"]["prompt_tokens"], response.headers["x-response-cost"]) == (5, COST)
    assert customer.log()[0]["usage_source"] == "counted"


@pytest.mark.parametrize(
    "data",
    [
        [{"index": 0, "embedding": [1]}],
        [{"index": 0, "embedding": [1]}] * 2,
        *(
            [{"index": 0, "embedding": [1]}, {"index": 1, "embedding": second}]
            for second in ([], [None], [[1]], [1, 2], [1e99], "not base64!", "AACA", "AADAfw==", None)
        ),
    ],
)
def test_a_broken_answer_is_a_fault_and_not_a_vector(customer, upstream, data):
    upstream.will(Reply(json={"data": data}))
    assert refusal(customer, post(customer), 503)["code"] == "upstream_error"


def test_coheres_sdk_gets_each_type_of_embedding(customer, upstream):
    values = [1.0, -1.0, 0.0, 0.5, 0.0, 0.0, 0.0, 2.0, 3.0]
    upstream.will(Reply(json={"data": [{"embedding": values}], "usage": {"total_tokens": 5}}))
    raw = cohere.client(customer).with_raw_response.embed(
        model="e",
        input_type="search_query",
        inputs=[{"content": [{"type": "text", "text": "bin"}, {"type": "text", "text": "A"}]}],
        embedding_types=["float", "base64", "binary", "ubinary"],
    )
    answer = type(raw.data).model_validate(raw.data.dict())
    found = answer.embeddings
    assert (found.float_, found.ubinary, found.binary) == ([values], [[0b10010001, 128]], [[17, 0]])
    assert base64.b64decode(found.base64[0]) == struct.pack("<9f", *values)
    assert (answer.meta.billed_units.input_tokens, raw.headers["x-response-cost"]) == (5, COST)
    assert upstream.body["input"] == ["bin\nA"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"images": ["data:image/png;base64,AA=="]}, "images"),
        ({"embedding_types": ["int8"]}, "int8"),
        ({"texts": []}, "texts or inputs"),
        ({"texts": None, "inputs": [{"content": [{"type": "text", "text": ""}]}]}, "inputs[0]"),
        ({"max_tokens": 2}, "max_tokens"),
        ({"texts": ["a", LONG], "truncate": "END"}, "texts[1] is longer"),
    ],
)
def test_cohere_callers_are_refused_by_name(customer, upstream, fields, named):
    upstream.window = 512
    body = {"model": "e", "input_type": "clustering", "texts": TEXTS, **fields}
    response = customer.http.post("/v2/embed", json=body)
    assert (response.status_code, named in response.json()["message"]) == (400, True)


@pytest.mark.parametrize("model", ["cohere", "ollama", "gemini", "vertex", "vertex-gemini"])
def test_an_input_is_cut_when_the_caller_asks_and_the_route_can(customer, upstream, model):
    upstream.window = 512
    answer = cohere.client(customer).embed(model=model, input_type="clustering", texts=[LONG], truncate="END")
    assert len(answer.embeddings.float_) == 1
    assert not upstream.side_requests


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("model", "texts"), [("e", TEXTS), ("vertex-gemini", TEXTS[:1]), ("gemini", TEXTS[:1])]
)
def test_googles_sdk_embeds_in_each_mode(customer, mode, model, texts):
    answer = google(customer, mode).models.embed_content(model=model, contents=texts)
    assert [each.values for each in answer.embeddings] == VECTORS[: len(texts)]
    if mode.startswith("vertex"):
        tokens = sum(each.statistics.token_count for each in answer.embeddings)
    else:
        tokens = answer.usage_metadata.prompt_token_count
    assert tokens == len(" ".join(texts).split())
    assert Decimal(answer.sdk_http_response.headers["x-response-cost"]) == int(tokens) * Decimal("0.00000002")


@pytest.mark.parametrize("mode", ["gemini-v1beta", "vertex-key-v1"])
@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("gemini", '"taskType": "RETRIEVAL_QUERY", "title": "Bins", "outputDimensionality": 8'),
        ("vertex", '"task_type": "RETRIEVAL_QUERY", "title": "Bins"'),
        ("cohere", '"texts": ["Bins\\n\\nfull"], "input_type": "search_query"'),
        ("e", '"input": ["Bins\\n\\nfull"], "dimensions": 8'),
    ],
)
def test_googles_settings_reach_each_upstream(customer, upstream, mode, model, sent):
    config = {"task_type": "RETRIEVAL_QUERY", "title": "Bins", "output_dimensionality": 8}
    answer = google(customer, mode).models.embed_content(model=model, contents="full", config=config)
    assert len(answer.embeddings[0].values) == 8
    assert sent in json.dumps(upstream.body)


@pytest.mark.parametrize(
    ("second", "named"),
    [
        ({"content": {"parts": [{"inline_data": {"mime_type": "image/png", "data": "AA=="}}]}}, "inlineData"),
        ({"content": {}}, "requests[1] has no text"),
        ({"content": {"parts": [{"text": "b"}]}, "output_dimensionality": 3}, "outputDimensionality"),
    ],
)
def test_google_callers_are_refused_by_name(customer, second, named):
    body = {"requests": [{"content": {"parts": [{"text": "a"}]}}, second]}
    error = refusal(customer, customer.http.post("/v1beta/models/e:batchEmbedContents", json=body))
    assert (error["status"], named in error["message"]) == ("INVALID_ARGUMENT", True)


def test_googles_sdk_reads_the_refusal_of_a_long_instance(customer, upstream):
    upstream.window = 512
    with pytest.raises(google_errors.ClientError, match=r"instances\[1\] is longer"):
        google(customer, "vertex-key-v1").models.embed_content(model="e", contents=["a", LONG])
