"""A forbidden model, tried by every way that a model can be reached; and an unpublished one."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from PIL import Image

from support import batches, tuning
from support.assistants import SEARCH, Desk, quiet_sdk
from support.console import Visitor, operator_of
from support.gateway import PRICE, PROMPT, Customer, ThreadDeployment, eventually
from support.media import silence
from support.shop import Shop
from support.upstream import Reply
from support.upstream.script import Call
from tollway.server.http.contract import operations, read_json

pytestmark = quiet_sdk
DOCUMENT = read_json("openapi.json")
CHAT, MESSAGES = {"messages": PROMPT}, {"messages": PROMPT, "max_tokens": 9}
PARTS = {"parts": [{"text": "Hi"}]}
RANKING = {"query": "a", "documents": ["b"]}


def picture():
    content = io.BytesIO()
    Image.new("RGB", (8, 8)).save(content, "PNG")
    return {"image": ("a.png", content.getvalue())}


# By operation: the model's task, the rest of the body, and any files.
CALLS = {
    "createChatCompletion": ("chat", CHAT),
    "createMessage": ("chat", MESSAGES),
    "createResponse": ("chat", {"input": "Hi"}),
    "compactResponse": ("chat", {"input": "Hi"}),
    "createCompletion": ("chat", {"prompt": "Hi"}),
    "createCohereChat": ("chat", CHAT),
    "generateGeminiContent": ("chat", {"contents": [PARTS]}),
    "streamGeminiContent": ("chat", {"contents": [PARTS]}),
    "createPlaygroundMessage": ("chat", MESSAGES),
    "countMessageTokens": ("chat", CHAT),
    "countResponseInputTokens": ("chat", {"input": "Hi"}),
    "countGeminiTokens": ("chat", {"contents": [PARTS]}),
    "countPlaygroundTokens": ("chat", CHAT),
    "createModeration": ("chat", {"input": "Hi"}),
    "createAssistant": ("chat", {}),
    "createFineTuningJob": ("chat", {"training_file": "file-1"}),
    "createEmbeddings": ("embedding", {"input": "Hi"}),
    "createCohereEmbeddings": ("embedding", {"texts": ["Hi"], "input_type": "search_query"}),
    "embedGeminiContent": ("embedding", {"content": PARTS}),
    "embedGeminiContents": ("embedding", {"requests": [{"content": PARTS}]}),
    "predictVertexEmbeddings": ("embedding", {"instances": [{"content": "Hi"}]}),
    "createRanking": ("embedding", RANKING),
    "createCohereRanking": ("embedding", RANKING),
    "createImage": ("image", {"prompt": "A bin"}),
    "createImageEdit": ("image", {"prompt": "A bin"}, picture()),
    "createImageVariation": ("image", {}, picture()),
    "createTranscription": ("transcription", {}, {"file": ("a.wav", silence())}),
    "createTranslation": ("transcription", {}, {"file": ("a.wav", silence())}),
    "createSpeech": ("speech", {"input": "Hi", "voice": "alloy"}),
}
PATHS = {item["post"]["operationId"]: path for path, item in DOCUMENT["paths"].items() if "post" in item}
TASKS = {task for task, *_ in CALLS.values()}


@pytest.fixture(scope="module")
def _provider():
    server = tuning.TuningProvider()
    yield server
    server.stop()


@pytest.fixture
def provider(_provider):
    _provider.reset()
    return _provider


@pytest.fixture(scope="module")
def deployment(_provider, tmp_path_factory):
    def model(name, **settings):
        return {"routes": [{"upstream": "scripted", "model": name}], "context_window": 9000, **settings}

    models = {f"hosted-{task}": model("hosted", task=task, aliases=[f"best-{task}"]) for task in TASKS}
    models["hosted-chat"] |= {"fine_tuning": "provider", "price": PRICE | {"training": "8"}}
    models["m"] = model("local", fallbacks=["hosted-chat"], price=PRICE)
    models["quiet-model"] = model("quiet", published=False, aliases=["quiet-alias"])
    config = {
        "upstreams": {"scripted": {"kind": "openai-compatible", "base_url": _provider.url}},
        "models": models,
        "routing": {"retries": 0, "backoff": 0, "failures_before_cooldown": 10**6},
        "batches": {"concurrency": 1},
        "trial": {"enabled": True, "pool": "1"},
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture(params=["team", "key"])
def narrow(request, deployment):
    """Leaves a customer only some models, by its team's list or by its key's."""

    def to(customer, models="m"):
        subject = (
            ("teams", "limit", customer.team) if request.param == "team" else ("keys", "edit", customer.key)
        )
        deployment.run(*subject, "--models", models)
        return customer

    return to


def reached(provider):
    return [seen.body.get("model") for seen in (*provider.requests, *provider.side_requests)]


def test_every_paid_operation_is_tried_here():
    paid = {name for name, operation in operations(DOCUMENT).items() if operation.is_paid}
    assert paid - CALLS.keys() == {
        "searchVectorStore",
        "callMcpServer",
    }  # they name no model, and have tests of their own


def test_no_call_reaches_it_by_its_id_or_an_alias(deployment, provider, narrow):
    customer = narrow(deployment.customer())
    for operation, (task, body, *files) in CALLS.items():
        for name in (f"hosted-{task}", f"best-{task}"):
            path = PATHS[operation].format(model=name)
            fields = body if name in path else {**body, "model": name}
            sent = {"data": fields, "files": files[0]} if files else {"json": fields}
            refused = customer.http.post(path, **sent)
            assert (refused.status_code, "may not use" in refused.text) == (403, True), refused.text
    assert (reached(provider), customer.account()["spent"]) == ([], "0")
    assert customer.ask().status_code == 200


def test_no_listing_or_suggestion_names_it(deployment, narrow):
    customer = narrow(deployment.customer())
    assert [model.id for model in customer.openai.models.list()] == ["m"]
    assert customer.http.get("/v1/models/hosted-chat").status_code == 404
    for answer in (
        customer.http.get("/v1/models", headers={"x-goog-api-client": "genai"}),
        customer.http.get("/v1/model/info"),
        customer.ask(model="hostd-chat"),
        Visitor(deployment, customer.key).get("/console/playground"),
    ):
        assert answer.status_code in (200, 400)
        assert "hosted-" not in answer.text
        assert "best-" not in answer.text


def test_a_key_has_only_what_its_team_has_too(deployment):
    customer = deployment.customer(key_options=["--models", "m,hosted-chat"])
    deployment.run("teams", "limit", customer.team, "--models", "hosted-chat,quiet-model")
    assert [model.id for model in customer.openai.models.list()] == ["hosted-chat"]
    assert "team may not use" in deployment.run(
        "keys", "create", "--team", customer.team, "--models", "m", status=1
    )


@pytest.mark.parametrize("stream", [False, True])
def test_it_is_no_fallback(deployment, provider, narrow, stream):
    provider.default = lambda seen: Reply(status=500, json={}) if seen.body["model"] == "local" else Reply()
    customer = deployment.customer()
    assert customer.ask(stream=stream).status_code == 200
    assert narrow(customer).ask(stream=stream).status_code == 503
    assert [seen.body["model"] for seen in provider.requests] == ["local", "hosted", "local"]


def test_a_running_batch_loses_it(deployment, provider, narrow, gate):
    customer = deployment.customer()
    provider.will(Reply(gate=gate))
    batch = batches.start(customer, batches.numbered(4, model="hosted-chat"))
    eventually(lambda: provider.requests)
    narrow(customer)
    gate.set()
    batch = batches.ended(customer, batch)
    errors = batches.results(customer, batch.error_file_id)
    assert [line["response"]["body"]["error"]["code"] for line in errors] == ["model_not_allowed"] * 3
    assert len(provider.requests) == 1


def test_a_request_that_waits_for_credit_loses_it(deployment, provider, narrow, gate, queued):
    customer = deployment.customer("0.003")
    provider.will(Reply(gate=gate))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(customer.ask, max_tokens=1000)
        eventually(lambda: provider.requests)
        second = pool.submit(customer.ask, model="hosted-chat", max_tokens=1000)
        assert queued.wait(30)
        narrow(customer)
        gate.set()
        assert (first.result().status_code, second.result().status_code) == (200, 403)
    assert (len(provider.requests), customer.account()["held"]) == (1, "0")


def test_runs_indexing_and_search_lose_it(deployment, provider, narrow):
    customer = deployment.customer()
    shop = Shop(customer)
    assert shop.add("Bin A is by the door.").status == "completed"
    desk = Desk(customer, tools=[SEARCH], tool_resources={"file_search": {"vector_store_ids": [shop.id]}})
    desk.beta.assistants.update(desk.assistant.id, model="hosted-chat")
    narrow(customer)
    provider.reset()
    for attempt in (desk.start, lambda: shop.find("bin"), lambda: Shop(customer)):
        with pytest.raises(openai.PermissionDeniedError):
            attempt()
    assert "may not use" in shop.add("Bin B is not.").last_error.message
    provider.will(Reply("", calls=[Call("file_search", {"query": "bin"})]))
    assert "may not use" in desk.run(model="m").last_error.message
    assert set(reached(provider)) == {"local"}


def test_a_fine_tune_goes_with_its_base(deployment, provider, narrow):
    customer = deployment.customer()
    job = tuning.start(customer, model="hosted-chat")
    provider.finish(provider.job())
    tuned = tuning.settled(customer, job).fine_tuned_model
    assert narrow(customer, "hosted-chat").ask(model=tuned).status_code == 200
    assert narrow(customer).ask(model=tuned).status_code == 403
    assert tuned not in customer.http.get("/v1/models").text


def test_a_list_is_checked_and_kept_as_ids(deployment):
    operator, team = operator_of(deployment).http, f"/admin/teams/{deployment.customer().team}"
    assert operator.patch(team, json={"models": ["best-chat", "m"]}).json()["models"] == ["hosted-chat", "m"]
    assert "did you mean 'hosted-chat'" in operator.patch(team, json={"models": ["hostedchat"]}).text
    assert operator.patch(team, json={"models": []}).status_code == 400
    assert operator.patch(team, json={"models": None}).json()["models"] is None


def test_an_unpublished_model_shows_only_to_a_customer(deployment, provider):
    with httpx.Client(base_url=deployment.url, verify=False, timeout=120) as anybody:
        pages = ["/", "/api/catalog", "/openapi.json", "/console/quickstart", "/.well-known/agent-card.json"]
        for path in (*pages, "/console/reference?schema=ModelId", "/ask?query=models&streaming=false"):
            answer = anybody.get(path)
            assert (answer.status_code, "quiet-" in answer.text) == (200, False), path
        trial = Customer(
            deployment,
            "",
            next(
                value
                for value in anybody.post("/api/agent-key").json().values()
                if str(value).startswith("sk-")
            ),
        )
    assert "quiet-" not in trial.http.get("/v1/models").text + trial.ask(model="quietmodel").text
    assert json.loads(trial.ask(model="quiet-model").text)["error"]["code"] == "model_not_found"
    assert deployment.customer().ask(model="quiet-alias").status_code == 200
