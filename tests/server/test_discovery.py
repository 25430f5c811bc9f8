import asyncio
import sys
from decimal import Decimal

import httpx
import jsonschema_rs
import pytest

from support.gateway import ThreadDeployment, config_for, events
from support.upstream import Reply, Tokens

CARD = "/.well-known/agent-card.json"
MODERN = {
    "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
}


def catalog(upstream):
    price = {"input": "0.60", "cached_input": "0.11", "output": "2.200001"}
    config = config_for(upstream, price=price, aliases=["big"], supports=["tools", "vision"])
    routes = config["models"]["m"]["routes"]
    config["models"] |= {
        "mini-1.5": {
            "routes": routes,
            "context_window": 8000,
            "best_for": "Translation.",
            "price": {"input": "0.1", "output": "0.2"},
        },
        "ears": {"routes": routes, "task": "transcription", "price": {"per_audio_minute": "0.006"}},
        "gratis": {"routes": routes, "task": "embedding"},
    }
    return config | {"trial": {"enabled": True}, "batches": {"discount": "0.5"}}


@pytest.fixture(scope="module")
def _site(_upstream, tmp_path_factory):
    deployment = ThreadDeployment(catalog(_upstream), tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.stop()


@pytest.fixture
def site(_site, upstream):
    with _site.transaction() as tx:
        tx.run("delete from quotas")
    return _site


@pytest.fixture
def http(site):
    with httpx.Client(base_url=site.url, timeout=120, verify=False) as client:
        yield client


def rpc(method, params=None):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}


def by_mcp(site, work, **options):
    from mcp import Client

    async def run():
        async with Client(f"{site.url}/mcp", **options) as client:
            return await work(client)

    return asyncio.run(run())


def by_a2a(site, *parts, version="1.0", **fields):
    """Sends texts and data, and gives the text and the data of the answer."""
    from a2a import helpers, types
    from a2a.client import A2ACardResolver, ClientConfig, ClientFactory

    async def run():
        async with httpx.AsyncClient(timeout=120, verify=False) as transport:
            card = await A2ACardResolver(transport, site.url).get_agent_card()
            [interface] = [each for each in card.supported_interfaces if each.protocol_version == version]
            card.ClearField("supported_interfaces")
            card.supported_interfaces.append(interface)
            client = ClientFactory(ClientConfig(httpx_client=transport)).create(card)
            made = [
                (helpers.new_text_part if type(each) is str else helpers.new_data_part)(each)
                for each in parts
            ]
            message = helpers.new_message(made, role=types.Role.ROLE_USER, **fields)
            [reply] = [each async for each in client.send_message(types.SendMessageRequest(message=message))]
            return helpers.get_message_text(reply.message), helpers.get_data_parts(reply.message.parts)[0]

    return asyncio.run(run())


def estimate(http, **arguments):
    call = rpc("tools/call", {"name": "estimate_cost", "arguments": arguments})
    return http.post("/mcp", json=call).json()["result"]


def assert_documented(http, path, response, method="post"):
    document = http.get("/openapi.json?view=exact").json()
    described = document["paths"][path][method]["responses"][str(response.status_code)]
    schema = described["content"][response.headers["content-type"]]["schema"]
    jsonschema_rs.validate({**schema, "components": document["components"]}, response.json())


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_mcp_client_uses_every_tool(site, http, upstream, mode):
    async def work(client):
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["list_models", "estimate_cost", "describe_trial"]
        arguments = [{"task": "transcription"}, {"model": "big", "output_tokens": 1}, {}]
        return [
            (await client.call_tool(*each)).structured_content for each in zip(names, arguments, strict=True)
        ]

    listing, cost, trial = by_mcp(site, work, mode=mode)
    assert [(each["id"], each["rates"]) for each in listing["models"]] == [
        ("ears", {"per_audio_minute": "0.006"})
    ]
    assert (cost["model"], cost["cost"]) == ("m", "0.000002200001")
    assert trial == {"available": True, "offer": http.get("/api/agent-key").json()}
    assert not upstream.requests


@pytest.mark.parametrize("version", ["1.0", "0.3"])
def test_the_a2a_client_gets_the_answers_that_the_others_give(site, http, upstream, version):
    question = {"model": "m", "input_tokens": 1234, "output_tokens": 56}
    _, data = by_a2a(site, {"skill": "estimate_cost", **question}, version=version)
    assert data == estimate(http, **question)["structuredContent"]

    text, data = by_a2a(site, "Which model has vision?", version=version)
    assert (
        data["results"]
        == http.post("/ask", json={"query": {"text": "Which model has vision?"}}).json()["results"]
    )
    assert text.startswith("m (id m) is a model for chat. Its context window is 200,000 tokens.")
    assert not upstream.requests


def test_an_estimate_is_what_the_ledger_charges(site, http, upstream):
    upstream.will(Reply(usage=Tokens(input=37, cached=11, output=7)))
    charged = site.customer().ask().headers["x-response-cost"]
    answer = estimate(http, model="m", input_tokens=37, cached_input_tokens=11, output_tokens=7)
    assert answer["structuredContent"]["cost"] == charged == "0.000038810007"


@pytest.mark.parametrize(
    ("question", "cost"),
    [
        ({"model": "m", "input_tokens": 10**6, "batch": True}, "0.3"),
        ({"model": "m", "cache_write_tokens": 10**12}, "600000"),
        ({"model": "ears", "audio_milliseconds": 90_000, "input_tokens": 0}, "0.009"),
        ({"model": "gratis", "input_tokens": 5}, "0"),
    ],
)
def test_estimates(http, question, cost):
    assert estimate(http, **question)["structuredContent"]["cost"] == cost


@pytest.mark.parametrize(
    ("question", "complaint"),
    [
        ({}, '"model" is a required'),
        ({"model": "mini"}, "did you mean 'mini-1.5'"),
        ({"model": "m", "output_token": 5}, "output_token"),
        ({"model": "m", "input_tokens": -1}, "input_tokens: "),
        ({"model": "m", "input_tokens": 1.5}, "input_tokens: "),
        ({"model": "ears", "input_tokens": 5}, "give audio_milliseconds"),
        ({"model": "ears", "batch": True}, "batch: "),
    ],
)
def test_a_bad_question_is_told_what_is_wrong(site, http, question, complaint):
    from a2a.utils.errors import InvalidParamsError

    answer = estimate(http, **question)
    assert answer["isError"] and complaint in answer["content"][0]["text"]
    with pytest.raises(InvalidParamsError, match=complaint):
        by_a2a(site, {"skill": "estimate_cost", **question})


def message(*parts, **fields):
    return {"message": {"messageId": "1", "role": "ROLE_USER", "parts": list(parts), **fields}}


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("Dance", {}, -32601),
        ("SendMessage", {}, -32602),
        ("SendMessage", {"message": "private words"}, -32602),
        ("SendMessage", message({"data": [1]}), -32602),
        ("SendMessage", message({"data": {"skill": "dance"}}), -32602),
        ("SendMessage", message({"raw": "AAAA"}), -32005),
        ("SendMessage", message({"text": "hi"}, taskId="t"), -32001),
        ("GetTask", {"id": "t"}, -32001),
        ("SendStreamingMessage", message({"text": "hi"}), -32004),
        ("message/stream", {}, -32004),
        ("CreateTaskPushNotificationConfig", {"taskId": "t"}, -32003),
    ],
)
def test_a2a_refuses_in_its_own_terms_and_logs_nothing(http, caplog, method, params, code):
    response = http.post("/a2a/v1", json=rpc(method, params), headers={"a2a-version": "1.0"})
    assert response.json()["error"]["code"] == code
    assert_documented(http, "/a2a/v1", response)
    assert not caplog.records


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (rpc("dance"), {}, 200),
        (rpc("tools/call", {"name": "dance"}), {}, 200),
        (rpc("tools/list"), {"mcp-protocol-version": b"1999-\xff"}, 400),
        (rpc("dance", MODERN), {"mcp-protocol-version": "2026-07-28", "mcp-method": "dance"}, 404),
        (
            rpc("subscriptions/listen", {**MODERN, "notifications": {}}),
            {"mcp-protocol-version": "2026-07-28", "mcp-method": "subscriptions/listen"},
            404,
        ),
        ([rpc("tools/list")], {}, 400),
        (rpc("tools/list"), {"origin": "http://elsewhere.example"}, 403),
        (rpc("tools/list", {"padding": "x" * 70_000}), {}, 413),
    ],
)
def test_mcp_refuses_as_the_document_says(http, body, headers, status):
    response = http.post("/mcp", json=body, headers=headers)
    assert (response.status_code, "error" in response.json()) == (status, True)
    assert_documented(http, "/mcp", response)


def test_all_share_the_public_quota(deploy, upstream):
    site = deploy(catalog(upstream))  # its own, since a worker remembers a caller that it has refused
    http = httpx.Client(base_url=site.url, timeout=120, verify=False)
    site.clients.append(http)

    def visit_all():
        return [
            http.get("/api/catalog"),
            http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"}),
            http.post("/a2a/v1", json=rpc("ListTasks")),
            http.get(CARD),
            http.get("/ask?query=key"),
            http.post("/ask", json={}),
        ]

    def hold_the_window_open(used):
        with site.transaction() as tx:
            tx.run("update quotas set used = ?, resets_at = resets_at + 25", used)

    http.get("/api/catalog")
    hold_the_window_open(114)
    answers = visit_all()
    assert [each.status_code for each in answers] == [200, 202, 200, 200, 200, 400]
    assert [each.headers["ratelimit"].split(";")[1] for each in answers] == [
        f"r={n}" for n in range(5, -1, -1)
    ]
    assert {(each.status_code, "retry-after" in each.headers) for each in visit_all()} == {(429, True)}


@pytest.mark.parametrize(
    ("question", "best"),
    [
        ("How do I get started with curl?", "Quickstart"),
        ("Is there a free trial?", "Keys"),
        ("What does MINI-1.5 cost?", "mini-1.5"),
        ("a model for translations", "mini-1.5"),
        ("the cheapest model", "mini-1.5"),
        ("the cheapest model with vision", "m"),
        ("largest context window", "m"),
        ("I want to transcribe a meeting", "ears"),
    ],
)
def test_ask_finds_the_best_match(http, question, best):
    response = http.get("/ask", params={"query": question, "streaming": "false"})
    first = response.json()["results"][0]
    assert (first["name"], first["score"]) == (best, 100)
    assert_documented(http, "/ask", response, "get")


def test_ask_gives_exact_prices_and_nothing_that_does_not_match(http):
    [found] = http.post("/ask", json={"query": "ears", "streaming": 0}).json()["results"]
    [price] = found["schema_object"]["offers"]["priceSpecification"]
    assert (Decimal(price["price"]), price["unitText"]) == (Decimal("0.006"), "minute of audio")
    assert http.get("/ask?query=погода&streaming=0&query_id=q").json() == {"query_id": "q", "results": []}


def test_ask_streams_what_it_would_answer_whole(http):
    whole = http.post("/ask", json={"query": "models", "streaming": False}).json()["results"]
    begin, result, end = events(http.get("/ask?query=models"))
    assert (begin["message_type"], end["message_type"]) == ("begin-nlweb-response", "end-nlweb-response")
    assert result["content"] == whole and len(whole) == 4

    nested = http.post("/ask", json={"query": {"text": "models"}, "prefer": {"streaming": True}})
    names = [line[7:] for line in nested.text.split("\n") if line.startswith("event: ")]
    assert names == ["start", *["result"] * 4, "complete"]
    assert [each["item"] for each in events(nested)[1:-1]] == [each["schema_object"] for each in whole]


@pytest.mark.parametrize(
    ("query", "param"),
    [("", "query"), ("query=a&streaming=maybe", "streaming"), ("query=a&mode=generate", "mode")],
)
def test_ask_names_the_bad_parameter(http, query, param):
    response = http.get(f"/ask?{query}")
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_a_closed_trial_is_an_answer(serve):
    _, data = by_a2a(serve(), {"skill": "describe_trial"})
    assert data == {"available": False, "reason": "this deployment offers no trial keys"}


def test_without_the_extra_only_ask_answers(http, monkeypatch):
    for protocol in ("mcp", "a2a"):
        monkeypatch.delitem(sys.modules, f"tollway.discovery.{protocol}_server", raising=False)
    for package in ("mcp_types", "a2a"):
        monkeypatch.setitem(sys.modules, package, None)
    for response in (
        http.post("/mcp", json=rpc("ping")),
        http.post("/a2a/v1", json=rpc("GetTask")),
        http.get(CARD),
    ):
        assert (response.status_code, response.headers["x-should-retry"]) == (503, "false")
        assert "the extra `discovery`" in response.json()["error"]["message"]
    assert http.get("/ask?query=key").status_code == 200
