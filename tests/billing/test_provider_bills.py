"""A list-priced model is charged what its provider charges: the cost it reports, its region, its cache."""

import base64
import json
from decimal import Decimal

import pytest

from support import batches
from support.conformance import judge
from support.console import operator_of, words
from support.gateway import PRICE, PROMPT, ThreadDeployment, eventually
from support.money import leave_after, noticed_the_hang_up
from support.upstream import Reply, Tokens, chat_providers
from tollway.gateway.usage import Usage

MINI = "openai/gpt-5.1-codex-mini"
# The figures of OpenRouter's answer about a PDF of one page. Its tokens alone are listed at $0.00016775.
WITH_A_PAGE = Tokens(31, 80, cost=0.00216775)
PDF = {
    "type": "file",
    "file": {"file_data": "data:application/pdf;base64," + base64.b64encode(b"%PDF-1.4").decode()},
}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}


@pytest.fixture(scope="module")
def shop(_upstream, tmp_path_factory):
    def model(*routes, **keys):
        listed = [{"upstream": kind, "model": name} for kind, name in routes]
        return {"routes": listed, "context_window": 200_000, **keys}

    kinds = ("openrouter", "xai", "openai", "anthropic", "mistral", "deepseek")
    models = {
        "listed": model(("openrouter", MINI), markup="0.15"),
        "own": model(("openrouter", MINI), price={"input": "0.25", "output": "2"}),
        "mixed": model(("deepseek", "deepseek-chat"), ("openrouter", MINI)),
        "tiered": model(("openrouter", MINI), ("openai", "gpt-5.6-sol")),
        "grok": model(("xai", "grok-4.3")),
        "gpt": model(("openai", "gpt-5.6-sol")),
        "passing": model(("openrouter", MINI), extra_fields=["prompt_cache_options"]),
        "older": model(("openai", "gpt-5.5")),
        "claude": model(("anthropic", "claude-sonnet-4-6"), extra_fields=["inference_geo"]),
        "mistral": model(("mistral", "mistral-large-latest"), price=PRICE),
    }
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.url} for kind in kinds},
        "models": models,
        "batches": {"discount": "0.5"},
    }
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("bills"))
    yield deployment
    deployment.run("audit")
    deployment.stop()


@pytest.fixture
def team(shop, upstream):
    return shop.customer()


def about_a_pdf(team, model="listed"):
    return team.ask(model=model, messages=[{"role": "user", "content": [PDF]}])


def pricing(team, model):
    return next(
        each["pricing"] for each in team.http.get("/api/catalog").json()["data"] if each["id"] == model
    )


def undercharged(shop, model):
    text = operator_of(shop).http.get("/metrics").text
    start = f'tollway_undercharged_dollars_total{{model="{model}"'
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(start))


def test_the_reported_cost_is_the_price_with_the_markup(shop, team, upstream):
    upstream.will(Reply(usage=WITH_A_PAGE))
    answer = about_a_pdf(team)
    assert answer.headers["x-response-cost"] == "0.0024929125"
    assert (answer.json()["usage"]["reported_cost"], pricing(team, "listed")["reported_cost"]) == (
        "0.00216775",
        1.15,
    )
    [row] = team.log()
    assert (row["tier"], row["rates"]["input"], row["usage"]["input"]) == ("reported cost", "0", 31)
    assert "$1.15 / $1" in words(team.http.get("/console/requests"))
    shop.run("audit")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["chat", "responses", "messages", "gemini", "cohere"])
def test_every_dialect_shows_the_reported_cost(team, upstream, dialect, stream):
    upstream.will(Reply(usage=Tokens(1000, 100, cost=0.0007)))
    if dialect == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        answer = team.http.post(
            f"/v1beta/models/listed:{method}", json={"contents": [{"parts": [{"text": "Hi"}]}]}
        )
    elif dialect == "cohere":
        answer = team.http.post("/v2/chat", json={"model": "listed", "messages": PROMPT, "stream": stream})
    else:
        answer = team.ask(dialect, model="listed", stream=stream)
    assert f'"{"reportedCost" if dialect == "gemini" else "reported_cost"}":"0.0007"' in answer.text
    assert team.log()[0]["cost"] == "0.000805"


def test_xai_reports_its_cost_in_ticks(team, upstream):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "cost_in_usd_ticks": 16_000_000}
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    upstream.will(Reply(json={"choices": [choice], "usage": usage}))
    assert team.ask(model="grok").headers["x-response-cost"] == "0.0016"


def test_a_batchs_discount_applies_to_the_reported_cost(team, upstream):
    upstream.will(Reply(usage=Tokens(1000, 100, cost=0.0007)))
    batches.run(team, batches.jsonl([batches.request("a", model="listed")]))
    assert Decimal(team.account()["spent"]) == Decimal("0.0004025")


@pytest.mark.parametrize("cost", [None, 0, 0.000001, -1, 0.5])
def test_a_cost_that_cannot_be_true_leaves_the_tokens_to_be_charged(team, upstream, cost):
    upstream.will(Reply(usage=Tokens(1000, 100, cost=cost)))
    answer = team.ask(model="listed")
    assert answer.headers["x-response-cost"] == "0.0005175"
    assert "reported_cost" not in answer.json()["usage"]


def test_a_cost_beside_tokens_that_cannot_be_true_is_not_billed(team, upstream):
    upstream.will(Reply(usage=Tokens(0, 2, cost=0.0001)))
    assert "reported_cost" not in team.ask(model="listed").json()["usage"]
    assert team.log()[0]["usage_source"] == "counted"


def test_only_a_provider_that_is_known_to_report_its_cost_is_believed(team, upstream):
    upstream.will(Reply(usage=Tokens(1000, 100, cost=0.0007)))
    assert "reported_cost" not in team.ask(model="mixed").json()["usage"]
    assert pricing(team, "mixed")["reported_cost"] == 1


def test_a_tier_that_only_another_route_lists_does_not_make_the_answer_free(team, upstream):
    upstream.will(Reply(usage=Tokens(1000, 100, cost=0.0007, tier="priority")))
    answer = team.ask(model="tiered")
    assert (answer.json()["service_tier"], answer.headers["x-response-cost"]) == ("priority", "0.0007")


def test_an_own_price_stands_and_a_metric_shows_what_it_misses(shop, team, upstream):
    upstream.will(Reply(usage=WITH_A_PAGE), Reply(usage=Tokens(1000, 100, cost=0.0001)))
    answer = about_a_pdf(team, "own")
    assert answer.headers["x-response-cost"] == "0.00016775"
    assert "reported_cost" not in answer.json()["usage"].keys() | pricing(team, "own").keys()
    assert team.ask(model="own").headers["x-response-cost"] == "0.00045"
    eventually(lambda: undercharged(shop, "own") == 0.002)


def test_reading_a_document_is_held_for(shop, upstream):
    poor = shop.customer("0.2")
    assert about_a_pdf(poor).json()["error"]["code"] == "insufficient_quota"
    assert not upstream.requests
    assert poor.ask(model="listed").status_code == about_a_pdf(poor, "own").status_code == 200


def test_a_cost_above_the_credit_is_written_off_and_not_undercharged(shop, upstream):
    poor, before = shop.customer("0.3"), undercharged(shop, "listed")
    upstream.will(Reply(usage=Tokens(31, 80, cost=1)))
    assert about_a_pdf(poor).headers["x-response-cost"] == "0.3"
    assert (poor.log()[0]["write_off"], undercharged(shop, "listed")) == ("0.85", before)


def test_steps_have_a_reported_cost_only_if_each_has_one():
    billed = Usage(10, billed_cost=7)
    assert (Usage() + billed + billed).billed_cost == 14
    assert (Usage() + billed + Usage(10) + billed).billed_cost is None


def marked(dialect):
    kind, field = ("input_text", "input") if dialect == "responses" else ("text", "messages")
    parts = [{"type": kind, "text": "The manual", **BREAKPOINT}, {"type": kind, "text": "A question"}]
    return {field: [{"role": "user", "content": parts}]}


@pytest.mark.parametrize(("effort", "field"), [("low", "messages"), ("max", "input")])
@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_breakpoints_reach_gpt_and_its_writes_are_charged(team, upstream, dialect, effort, field):
    thinking = {"reasoning_effort": effort} if dialect == "chat" else {"reasoning": {"effort": effort}}
    upstream.will(Reply(usage=Tokens(0, 2, cache_write=1000)))
    answer = team.ask(dialect, model="gpt", **marked(dialect), **EXPLICIT, **thinking)
    [seen] = upstream.requests
    first, second = seen.body["input" if dialect == "responses" else field][0]["content"]
    assert BREAKPOINT.items() <= first.items() and EXPLICIT.items() <= seen.body.items()
    assert "prompt_cache_breakpoint" not in second and "x-dropped-fields" not in answer.headers
    rates = pricing(team, "gpt")
    expected = (1250 * rates["input"] + 2 * rates["output"]) / 10**6
    assert float(answer.headers["x-response-cost"]) == pytest.approx(expected)


def test_a_breakpoint_on_a_tools_result_is_carried_and_one_on_an_answer_is_named(team, upstream):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    output = [{"type": "input_text", "text": "42", **BREAKPOINT}]
    items = [*PROMPT, call, {"type": "function_call_output", "call_id": "c", "output": output}]
    said = {"role": "assistant", "content": [{"type": "input_text", "text": "42", **BREAKPOINT}]}
    for given, dropped in ((items, None), ([*items, said, *PROMPT], "prompt_cache_breakpoint")):
        answer = team.ask("responses", model="gpt", input=given, reasoning={"effort": "max"})
        assert answer.headers.get("x-dropped-fields") == dropped
        assert upstream.requests[-1].body["input"][2]["output"] == output


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_a_model_without_breakpoints_names_them_as_dropped(team, dialect):
    answer = team.ask(dialect, model="older", **marked(dialect), **EXPLICIT)
    assert answer.status_code == 200
    assert set(answer.headers["x-dropped-fields"].split(", ")) == {
        "prompt_cache_breakpoint",
        "prompt_cache_options.mode",
    }


def test_extra_fields_pass_the_cache_options_to_another_model(team, upstream):
    assert "x-dropped-fields" not in team.ask(model="passing", **EXPLICIT).headers
    assert EXPLICIT.items() <= upstream.requests[0].body.items()


def test_explicit_mode_keeps_marks_from_being_added_for_claude(team, upstream):
    assert "x-dropped-fields" not in team.ask(model="claude", **EXPLICIT).headers
    team.ask(model="claude")
    assert ["cache_control" in json.dumps(seen.body) for seen in upstream.requests] == [False, True]


@pytest.mark.parametrize(
    ("dialect", "model", "fields", "param"),
    [
        ("chat", "passing", {"prompt_cache_options": {"ttl": "12h"}}, "prompt_cache_options.ttl"),
        ("responses", "gpt", {"prompt_cache_options": {"ttl": "12h"}}, "prompt_cache_options.ttl"),
        *(
            (each, "claude", {"inference_geo": "us"}, "inference_geo")
            for each in ("chat", "responses", "messages")
        ),
    ],
)
def test_a_dearer_choice_with_no_rate_is_refused_by_name(team, upstream, dialect, model, fields, param):
    answer = team.ask(dialect, model=model, **fields)
    assert answer.status_code == 400 and param in answer.json()["error"]["message"]
    assert not upstream.requests


def test_mistral_gets_a_cache_key_for_each_team(shop, team, upstream):
    upstream.default = lambda seen: chat_providers.mistral(seen.body) or Reply()
    for customer in (team, team, shop.customer()):
        assert customer.ask(model="mistral", prompt_cache_key="session").status_code == 200
    first, second, others = (seen.body["prompt_cache_key"] for seen in upstream.requests)
    assert first == second != others


def test_the_conformance_suite_recomputes_a_reported_cost(team, upstream):
    upstream.default = lambda seen: Reply(usage=Tokens(20, 2, cost=0.0007))
    result = judge(team.url, team.key, "money.cost", model="listed")
    assert result.outcome == "pass", result.details
    assert {row["cost"] for row in team.log() if row["status"] == 200} == {"0.000805"}


def test_a_caller_who_leaves_is_charged_the_cost_that_is_then_reported(team, upstream, gate):
    upstream.will(Reply("One two", piece=4, usage=WITH_A_PAGE, gate=gate, gate_after=3))
    leave_after(team, "One", model="listed")
    noticed_the_hang_up(team)
    gate.set()
    [row] = eventually(team.log)
    assert (row["outcome"], Decimal(row["cost"])) == ("abandoned", Decimal("0.00216775") * Decimal("1.15"))
