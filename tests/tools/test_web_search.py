"""Web search on any model: each dialect's blocks, the three services, bounds, and the money of each call."""

import json
import threading
from decimal import Decimal

import anthropic
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import blocks, google
from support.gateway import PROMPT, Customer, ThreadDeployment, config_for, eventually, generation
from support.money import noticed_the_hang_up
from support.responses import STOCK, both_ways, replayed, respond, result
from support.tool_servers import KEY, PAGES, STEP, SearchService, calling, results_in, saying
from support.upstream import Call, Reply
from tollway.gateway.conversation import HostedTool
from tollway.gateway.dialects.web_search import Sites
from tollway.gateway.generation.tools.priced import PricedToolset

CLAUDES = {"type": "web_search_20250305", "name": "web_search"}
OPENAIS = {"type": "web_search"}
MEDLAR = PAGES[0][0]
SEARCH = calling("web_search", {"query": "medlar season"})
CITING = saying("Well. It ripens in November.【w0:0†source】 Enjoy 🍐.")
ANSWER = "Well. It ripens in November. Enjoy 🍐."
FEE, STEP_COST = Decimal("0.005"), Decimal("0.00012")


@pytest.fixture(scope="module")
def _service():
    yield (service := SearchService())
    service.stop()


@pytest.fixture
def service(_service):
    _service.reset()
    return _service


def searching(upstream, service, upstream_kind="openai-compatible", model=(), **keys):
    config = config_for(upstream, upstream_kind, **dict(model))
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    return config | {
        "tools": {"web_search": {"kind": "searxng", "url": service.url, "price": "0.005", **keys}}
    }


@pytest.fixture(scope="module")
def deployment(_upstream, _service, tmp_path_factory):
    config = searching(_upstream, _service) | {"trial": {"enabled": True}}
    yield (started := ThreadDeployment(config, tmp_path_factory.mktemp("data")))
    started.stop()


@pytest.fixture
def customer(deployment, upstream, service):
    return deployment.customer()


def spent(customer):
    return sum(Decimal(row["cost"]) for row in customer.log())


@both_ways
def test_messages_gets_anthropic_s_blocks_citations_and_usage(customer, upstream, service, stream):
    upstream.will(SEARCH, CITING)
    message = blocks.ask(customer, stream, tools=[CLAUDES])

    use, found, text = message.content
    assert (use.type, use.input, found.tool_use_id) == ("server_tool_use", {"query": "medlar season"}, use.id)
    assert [(page.url, page.title) for page in found.content] == [page[:2] for page in PAGES]
    assert (text.text, message.stop_reason) == (ANSWER, "end_turn")
    assert [(each.url, each.cited_text) for each in text.citations] == [(MEDLAR, PAGES[0][2])]
    assert (message.usage.server_tool_use.web_search_requests, message.usage.input_tokens) == (1, 200)
    assert service.queries == ["medlar season"]  # the model's, and not the user's words
    assert PAGES[1][2] in results_in(upstream.body)[0]


@both_ways
def test_responses_gets_openai_s_item_and_a_link_in_the_text(customer, upstream, stream):
    upstream.will(SEARCH, CITING)
    response = respond(customer, stream, tools=[OPENAIS], include=["web_search_call.action.sources"])

    search, message = response.output
    assert (search.status, search.action.query, search.action.sources[0].url) == (
        "completed",
        "medlar season",
        MEDLAR,
    )
    [cited], text = message.content[0].annotations, response.output_text
    assert text[cited.start_index : cited.end_index] == f"([fruit.example]({MEDLAR}))"
    assert (cited.url, cited.title, response.tools[0].type) == (MEDLAR, "Medlar", "web_search")
    assert response.usage.server_tool_use == {"web_search_requests": 1}


@both_ways
def test_gemini_gets_grounding(customer, upstream, stream):
    upstream.will(SEARCH, CITING)
    chunks = google.generate(customer, stream=stream, tools=[{"google_search": {}}])

    grounding = chunks[-1].candidates[0].grounding_metadata
    [support] = grounding.grounding_supports
    assert google.text_of(chunks) == ANSWER
    assert not any(part.function_call for part in google.parts_of(chunks))
    assert (grounding.web_search_queries, support.segment.text) == (
        ["medlar season"],
        "It ripens in November.",
    )
    assert grounding.grounding_chunks[support.grounding_chunk_indices[0]].web.uri == MEDLAR


def test_an_address_that_the_model_writes_out_is_cited_if_it_was_found(customer, upstream):
    upstream.will(SEARCH, saying(f"See {MEDLAR}, not https://made-up.example."))
    [cited] = respond(customer, tools=[OPENAIS]).output[1].content[0].annotations
    assert (cited.url, cited.start_index, cited.end_index) == (MEDLAR, 4, 4 + len(MEDLAR))


def test_every_step_and_fee_is_logged_under_the_request_at_the_published_price(customer, upstream):
    upstream.will(SEARCH, CITING)
    answer = customer.ask("messages", tools=[CLAUDES | {"max_uses": 3}])

    own = answer.headers["inference-id"]
    rows = {
        row["inference_id"].removeprefix(own): (row["model"], Decimal(row["cost"])) for row in customer.log()
    }
    assert rows == {"": ("m", 0), ".1": ("m", STEP_COST), ".2": ("web_search", FEE), ".3": ("m", STEP_COST)}
    assert Decimal(answer.headers["x-response-cost"]) == FEE + 2 * STEP_COST
    assert "x-dropped-fields" not in answer.headers
    for path in ("/api/catalog", "/v1/key"):
        assert customer.http.get(path).json()["tools"] == [{"type": "web_search", "perCall": 0.005}]


def test_the_fee_is_held_first_and_a_team_that_cannot_pay_it_gets_no_search(
    deployment, upstream, service, gate
):
    poor, rich = deployment.customer("0.004"), deployment.customer()
    upstream.will(SEARCH, SEARCH, CITING)
    assert respond(poor, tools=[OPENAIS]).status == "incomplete"
    assert (service.asked, spent(poor)) == ([], STEP_COST)

    service.gate = gate
    asking = threading.Thread(target=respond, args=(rich,), kwargs={"tools": [OPENAIS]})
    asking.start()
    eventually(lambda: service.asked)
    assert Decimal(rich.account()["held"]) == FEE
    gate.set()
    asking.join()


@pytest.mark.parametrize(
    "fault",
    [
        (500, {}),
        (302, {}),
        (200, b"<html>"),
        (200, [1]),
        (200, {"results": [], "unresponsive_engines": [["a", "b"]]}),
    ],
)
def test_a_search_that_fails_is_an_error_to_the_model_and_free(customer, upstream, service, fault):
    service.fault = fault
    upstream.will(SEARCH, saying("Sorry."))
    message = blocks.ask(customer, tools=[CLAUDES])

    assert (message.content[1].content.error_code, message.usage.server_tool_use) == ("unavailable", None)
    assert "failed" in results_in(upstream.body)[0]
    assert (spent(customer), len(service.asked)) == (2 * STEP_COST, 1)


def test_a_search_that_hangs_is_given_up_and_free(deploy, upstream, service, gate):
    customer, service.gate = deploy(searching(upstream, service, timeout=0.1)).customer(), gate
    upstream.will(SEARCH, saying("Sorry."))
    assert respond(customer, True, tools=[OPENAIS]).output[0].status == "failed"
    assert (spent(customer), customer.account()["held"]) == (2 * STEP_COST, "0")


def test_max_uses_and_the_rounds_bound_the_searches(customer, upstream, service):
    upstream.will(calling("web_search", *[{"query": word} for word in "abc"]), CITING)
    assert (
        blocks.ask(customer, tools=[CLAUDES | {"max_uses": 2}]).usage.server_tool_use.web_search_requests == 2
    )
    assert (service.queries, upstream.body["tool_choice"]) == (["a", "b"], "none")

    service.reset()
    upstream.default = SEARCH
    with pytest.raises(anthropic.InternalServerError, match=r"still calling tools.*are charged") as raised:
        blocks.ask(customer, tools=[CLAUDES])
    assert raised.value.response.headers["x-should-retry"] == "false"
    assert len(service.asked) == PricedToolset.max_rounds


@pytest.mark.parametrize(
    ("lists", "url", "is_admitted"),
    [
        ({"allowed_domains": ["fruit.example"]}, "https://www.FRUIT.example.:8443/a", True),
        ({"allowed_domains": ["fruit.example"]}, "https://notfruit.example/", False),
        ({"allowed_domains": ["fruit.example"]}, "https://fruit.example@other.example/", False),
        ({"allowed_domains": ["fruit.example"]}, "https://other.example\\@fruit.example/", False),
        ({"allowed_domains": ["https://fruit.example/blog/"]}, "http://fruit.example/blog/1", True),
        ({"allowed_domains": ["fruit.example/blog"]}, "http://fruit.example/shop", False),
        ({"filters": {"allowed_domains": ["bücher.example"]}}, "https://xn--bcher-kva.example", True),
        ({"blocked_domains": ["*.fruit.example"]}, "https://a.fruit.example/", False),
        ({"excludeDomains": ["fruit.example"]}, "https://fruit.example/", False),
        ({}, "javascript://fruit.example/%0aalert(1)", False),
    ],
)
def test_a_domain_takes_in_its_subdomains_and_nothing_that_only_looks_like_it(lists, url, is_admitted):
    assert Sites.of(HostedTool("web_search", "tools[0]", lists, "web_search")).admit(url) == is_admitted


@pytest.mark.parametrize("kind", ["searxng", "brave", "tavily"])
def test_each_service_is_asked_in_its_own_way_and_its_results_are_filtered(
    deploy, upstream, service, kind, monkeypatch
):
    monkeypatch.setenv("SEARCH_KEY", KEY)
    customer = deploy(searching(upstream, service, kind=kind, api_key_env="SEARCH_KEY")).customer()
    upstream.will(SEARCH, CITING, calling("web_search", {"query": "medlar " * 200}), CITING)

    found = (
        blocks.ask(customer, tools=[CLAUDES | {"allowed_domains": ["orchard.example"]}]).content[1].content
    )
    assert [(page.url, page.title) for page in found] == [PAGES[1][:2]]
    assert MEDLAR not in results_in(upstream.body)[0]
    assert ("orchard.example" in json.dumps(service.asked)) == (kind != "searxng")
    found = (
        blocks.ask(customer, tools=[CLAUDES | {"blocked_domains": ["orchard.example"]}]).content[1].content
    )
    assert [page.url for page in found] == [MEDLAR, PAGES[2][0]]


def test_a_model_cannot_give_searxng_commands_and_a_bad_list_is_refused(customer, upstream, service):
    upstream.will(calling("web_search", {"query": "!!g !wp :fr <9 medlar!"}), CITING)
    respond(customer, tools=[OPENAIS])
    assert service.queries == ["g wp fr 9 medlar!"]
    with pytest.raises(openai.BadRequestError, match="allowed_domains"):
        respond(customer, tools=[OPENAIS | {"filters": {"allowed_domains": "fruit.example"}}])
    assert customer.ask("messages", tools=[CLAUDES | {"filters": ["fruit.example"]}]).status_code == 400


def test_results_are_cut_to_the_window_and_so_is_the_next_turn(deploy, upstream, service):
    customer = deploy(searching(upstream, service, model={"context_window": 2000})).customer()
    service.pages = [(f"https://fruit.example/{n}", "Medlar", f"page {n} of 900; " * 300) for n in range(20)]
    upstream.will(SEARCH, CITING)
    message = blocks.ask(customer, tools=[CLAUDES])

    assert 0 < len(message.content[1].content) < 3
    assert results_in(upstream.body)[0].endswith("cut off.]")
    later = [*PROMPT, {"role": "assistant", "content": message.content}, *PROMPT]
    assert blocks.ask(customer, messages=later, tools=[CLAUDES]).stop_reason == "end_turn"


@pytest.mark.parametrize("way", ["messages", "responses", "stored"])
def test_a_search_beside_the_caller_s_own_call_comes_back_in_the_next_turn(customer, upstream, service, way):
    both = [Call("stock", {"bin": "A"}, id="own"), *SEARCH.calls]
    upstream.will(Reply("", calls=both, usage=STEP), CITING)
    if way == "messages":
        tools = [CLAUDES, {"name": "stock", "input_schema": {"type": "object"}}]
        first = blocks.ask(customer, tools=tools)
        answered = blocks.user({"type": "tool_result", "tool_use_id": "own", "content": "7"})
        history = [*PROMPT, {"role": "assistant", "content": first.content}, answered]
        [cited] = blocks.ask(customer, messages=history, tools=tools).content[0].citations
    else:
        fields = {"tools": [OPENAIS, STOCK], "store": way == "stored"}
        first = respond(customer, include=["web_search_call.results"] * (way != "stored"), **fields)
        earlier = [] if way == "stored" else [*PROMPT, *replayed(first)]
        fields["previous_response_id"] = first.id if way == "stored" else None
        [cited] = (
            respond(customer, input=[*earlier, result("own", "7")], **fields).output[0].content[0].annotations
        )

    pages, stock = results_in(upstream.body)
    assert (PAGES[0][2] in pages, stock, cited.url, len(service.asked)) == (True, "7", MEDLAR, 1)
    assert [each["role"] for each in upstream.body["messages"]] == ["user", *["assistant", "tool"] * 2]


def test_a_demanded_search_is_demanded_once_under_a_name_that_is_free(customer, upstream):
    upstream.will(calling("web_search_2", {"query": "medlar"}), CITING)
    response = respond(
        customer, tools=[STOCK | {"name": "web_search"}, OPENAIS], tool_choice={"type": "web_search"}
    )

    assert response.output[0].type == "web_search_call"
    first, second = (each.body.get("tool_choice") for each in upstream.requests)
    assert (first["function"]["name"], second) == ("web_search_2", None)

    only_stock = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "stock"}]}
    respond(customer, tools=[STOCK, OPENAIS], tool_choice=only_stock)
    assert [tool["function"]["name"] for tool in upstream.body["tools"]] == ["stock"]


def test_it_is_closed_to_trials_and_to_teams_that_are_not_listed(deploy, deployment, upstream, service):
    listed = deploy(searching(upstream, service, teams=["research"])).customer()
    trial = Customer(
        deployment, None, deployment.customer().http.post("/api/agent-key", json={}).json()["key"]
    )
    for customer in (listed, trial):
        refused = customer.ask("messages", tools=[CLAUDES])
        assert (refused.status_code, "not open to your team" in refused.text) == (400, True)
        assert customer.ask("responses", tools=[OPENAIS, STOCK]).headers["x-omitted-tools"] == "web_search"
        assert "tools" not in customer.http.get("/v1/key").json()


@pytest.mark.parametrize(
    ("rates", "precedence", "is_providers"),
    [
        ({"per_web_search": "0.01"}, "provider", True),
        ({"per_web_search": "0.01"}, "gateway", False),
        ({}, "provider", False),
    ],
)
def test_a_provider_s_own_search_comes_first_if_it_has_a_price(
    deploy, upstream, service, rates, precedence, is_providers
):
    model = {"price": {"input": "1", "output": "2", **rates}}
    customer = deploy(searching(upstream, service, "anthropic", model, precedence=precedence)).customer()
    upstream.will(*[SEARCH] * (not is_providers), CITING)
    message = blocks.ask(customer, tools=[CLAUDES], tool_choice={"type": "tool", "name": "web_search"})

    [tool] = upstream.body["tools"]
    assert (tool.get("type") == CLAUDES["type"], not service.asked) == (is_providers, is_providers)
    blocks.ask(customer, messages=[*PROMPT, {"role": "assistant", "content": message.content}, *PROMPT])
    assert "encrypted_" not in json.dumps(upstream.body)  # Anthropic would refuse ours


def test_the_charges_equal_the_bills_of_the_engine_and_the_search_service(deployment, upstream, service):
    endings = set()

    @settings(max_examples=25)
    @given(
        dialect=st.sampled_from(["messages", "responses"]),
        flags=st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()),
        credit=st.sampled_from(["0.004", "0.008", "100"]),
        searches=st.integers(1, 3),
    )
    def check(dialect, flags, credit, searches):
        (stream, is_stored, fails, leaves), customer = flags, deployment.customer(credit)
        upstream.reset()
        service.reset()
        upstream.will(calling("web_search", *[{"query": "medlar"}] * searches), CITING)
        service.fault, service.gate = (500, {}) if fails else None, threading.Event()
        fields = {"tools": [CLAUDES]} if dialect == "messages" else {"tools": [OPENAIS], "store": is_stored}
        path, body = generation(dialect, stream=stream, **fields)
        if leaves and stream and credit != "0.004":
            with customer.http.stream("POST", path, json=body):
                eventually(lambda: service.asked)
            noticed_the_hang_up(customer)
            service.gate.set()
        else:
            service.gate.set()
            customer.http.post(path, json=body)
        log = eventually(
            lambda: any("." not in row["inference_id"] for row in customer.log()) and customer.log()
        )

        bill = len(upstream.requests) * STEP_COST + service.answered * FEE
        assert (spent(customer), {row["write_off"] for row in log}) == (bill, {"0"})
        assert (Decimal(customer.account()["balance"]), customer.account()["held"]) == (
            Decimal(credit) - bill,
            "0",
        )
        endings.update(row["outcome"] for row in log)

    check()
    assert {"completed", "abandoned", "failed", "refused"} <= endings
    assert "Clean" in deployment.run("audit")
