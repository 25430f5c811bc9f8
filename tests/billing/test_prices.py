"""Tiers and the rates beside those of text: what is sent, held, charged, shown and logged."""

import csv
import io
from decimal import Decimal

import pytest

from support.console import Visitor, operator_of
from support.gateway import PROMPT, ThreadDeployment, config_for, events, eventually, generation
from support.money import chunk, leave_after
from support.upstream import Reply, Tokens
from tollway.gateway.config import parse_config
from tollway.gateway.errors import SetupError

PRICE = {
    "input": "1",
    "output": "10",
    "cached_input": "0.1",
    "cache_write": "1.25",
    "cache_write_1h": "2",
    "audio_input": "30",
    "cached_audio_input": "3",
    "above": [{"tokens": 2000, "input": "2", "output": "15"}],
    "tiers": {
        "priority": {"input": "4", "output": "40", "above": [{"tokens": 2000, "input": "8"}]},
        "fast": {"input": "6", "output": "60"},
        "flex": {"input": "0.5", "output": "5"},
    },
}
KINDS = ("openai", "openai-responses", "anthropic", "gemini", "cohere", "openrouter")


@pytest.fixture(scope="module")
def shared(_upstream, tmp_path_factory):
    """A model named after each kind, with PRICE; and `flat`, which has no tiers."""
    models = {
        kind: {"routes": [{"upstream": kind}], "price": PRICE, "context_window": 10**6} for kind in KINDS
    }
    models["flat"] = {
        "routes": [{"upstream": "openai", "model": "gpt-4.1"}],
        "price": {"input": "5", "output": "20"},
        "extra_fields": ["service_tier", "speed"],
    }
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.url} for kind in KINDS},
        "models": models,
        "routing": {"retries": 0},
    }
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.run("audit")
    deployment.stop()


@pytest.fixture
def customer(shared, upstream):
    return shared.customer()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("kind", "asked", "used", "microdollars", "tier"),
    [
        ("cohere", None, Tokens(2000, 10), 2100, None),
        ("cohere", None, Tokens(2001, 10), 4152, "above 2000"),
        ("gemini", None, Tokens(1001, 10, cached=1000), 2252, "above 2000"),
        ("anthropic", None, Tokens(100, 10, cache_write=1000, one_hour=600), 1900, None),
        ("openai", None, Tokens(1000, 10, audio=900), 27_200, None),
        ("gemini", None, Tokens(1000, 10, cached=500, audio=900, cached_audio=400), 28_410, None),
        ("openai", "priority", Tokens(100, 10, tier="priority"), 800, "priority"),
        ("openai", "priority", Tokens(3000, 10, tier="priority"), 24_400, "priority, above 2000"),
        ("openai", "priority", Tokens(100, 10, tier="default"), 200, None),
        ("openai", None, Tokens(100, 10, tier="scale"), 200, None),
        ("openai-responses", "flex", Tokens(100, 10, tier="flex"), 100, "flex"),
        ("openai-responses", "flex", Tokens(100, 10, tier="default"), 200, None),
        ("openrouter", "flex", Tokens(100, 10), 100, "flex"),
        ("anthropic", "fast", Tokens(100, 10, tier="fast"), 1200, "fast"),
        ("anthropic", "fast", Tokens(100, 10, tier="standard"), 200, None),
        ("gemini", "priority", Tokens(100, 10, tier="priority"), 800, "priority"),
        ("gemini", "priority", Tokens(100, 10, tier="standard"), 200, None),
    ],
)
def test_the_charge_follows_what_each_protocol_reports(
    customer, upstream, kind, asked, used, microdollars, tier, stream
):
    upstream.will(Reply(usage=used))
    assert customer.ask(model=kind, stream=stream, service_tier=asked).status_code == 200
    [row] = customer.log()
    assert (Decimal(row["cost"]) * 10**6, row["tier"]) == (microdollars, tier)
    assert sum(Decimal(row["rates"][name]) * used for name, used in row["usage"].items()) == microdollars


def ask_in(dialect, customer, model, stream, tier):
    """The last object of the answer that has usage."""
    if dialect == "gemini":
        path = f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"
        response = customer.http.post(
            path, json={"contents": [{"parts": [{"text": "Hi"}]}], "serviceTier": tier}
        )
    elif dialect == "cohere":
        body = {"model": model, "messages": PROMPT, "stream": stream, "service_tier": tier}
        response = customer.http.post("/v2/chat", json=body)
    else:
        response = customer.ask(dialect, model=model, stream=stream, service_tier=tier)
    assert response.status_code == 200, response.text
    bodies = [each for each in events(response) if each != "[DONE]"] if stream else [response.json()]
    inner = [each for body in bodies for each in (body, body.get("response", {}), body.get("delta", {}))]
    inner = [each for each in inner if isinstance(each, dict)]
    return [each for each in inner if each.get("usage") or each.get("usageMetadata")][-1]


def shown(dialect, answer):
    """Prompt, cached, written, written for an hour, audio, cached audio, output, and the tier."""
    usage = answer.get("usage") or answer["usageMetadata"]
    if dialect == "gemini":
        names = ("prompt", "cachedContent", "cacheWrite", "cacheWrite1h")
        details = (usage.get(f"{name}TokensDetails", []) for name in ("prompt", "cache"))
        audio = [sum(each["tokenCount"] for each in some if each["modality"] == "AUDIO") for some in details]
        totals = [usage.get(f"{name}TokenCount", 0) for name in names]
        return *totals, *audio, usage["candidatesTokenCount"], usage["serviceTier"]
    figures = usage | usage.get("tokens", {}) | usage.get("prompt_tokens_details", {})
    figures |= usage.get("input_tokens_details", {})
    if dialect == "messages":
        figures["cached_tokens"] = cached = usage["cache_read_input_tokens"]
        figures["cache_write_tokens"] = written = usage["cache_creation_input_tokens"]
        figures["cache_write_1h_tokens"] = usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens", 0)
        figures["input_tokens"] += cached + written
    shares = [
        figures.get(f"{name}_tokens", 0)
        for name in ("cached", "cache_write", "cache_write_1h", "audio", "cached_audio")
    ]
    prompt, output = ("prompt", "completion") if dialect == "chat" else ("input", "output")
    tier = answer.get("service_tier") or usage["service_tier"]
    return figures[f"{prompt}_tokens"], *shares, figures[f"{output}_tokens"], tier


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["chat", "responses", "messages", "gemini", "cohere"])
def test_a_caller_recomputes_the_charge_from_the_answer_and_the_catalog(customer, upstream, dialect, stream):
    catalog = {each["id"]: each["pricing"] for each in customer.http.get("/api/catalog").json()["data"]}
    for model, used in {
        "anthropic": Tokens(1500, 7, cached=300, cache_write=900, one_hour=500, tier="priority"),
        "gemini": Tokens(700, 7, cached=300, audio=400, cached_audio=100, tier="priority"),
    }.items():
        upstream.will(Reply(usage=used))
        answer = ask_in(dialect, customer, model, stream, "priority")
        prompt, cached, written, hour, audio, cached_audio, output, tier = shown(dialect, answer)
        rates = catalog[model]["tiers"][tier]
        rates = [rates, *(step for step in rates["above"] if prompt > step["tokens"])][-1]
        quantities = {
            "input": prompt - cached - written - (audio - cached_audio),
            "cached_input": cached - cached_audio,
            "cache_write": written - hour,
            "cache_write_1h": hour,
            "audio_input": audio - cached_audio,
            "cached_audio_input": cached_audio,
            "output": output,
        }
        cost = sum(Decimal(str(rates[name])) * tokens for name, tokens in quantities.items()) / 10**6
        assert Decimal(customer.log()[-1]["cost"]) == cost
        assert (hour, audio) == (used.one_hour, used.audio + used.cached_audio)


def test_the_sdks_read_the_tier_and_the_one_hour_writes(customer, upstream):
    upstream.default = Reply(usage=Tokens(10, 2, cache_write=50, one_hour=20, tier="fast"))
    asked = {"model": "anthropic", "messages": PROMPT, "max_tokens": 50}
    usage = customer.anthropic.messages.create(**asked, speed="fast").usage
    assert (usage.speed, usage.cache_creation.ephemeral_1h_input_tokens) == ("fast", 20)
    assert "fast-mode-2026-02-01" in upstream.requests[-1].headers["anthropic-beta"]
    assert customer.openai.chat.completions.create(**asked, service_tier="fast").service_tier == "fast"


@pytest.mark.parametrize(
    ("model", "fields", "sent"),
    [
        ("openai", {"service_tier": "flex"}, {"service_tier": "flex"}),
        ("openai-responses", {"speed": "fast"}, {"service_tier": "fast"}),
        ("anthropic", {"service_tier": "auto", "speed": "fast"}, {"service_tier": "auto", "speed": "fast"}),
        ("anthropic", {"service_tier": "default"}, {"service_tier": "standard_only"}),
        ("anthropic", {"speed": "standard"}, {"speed": "standard"}),
        ("gemini", {"service_tier": "PRIORITY"}, {"serviceTier": "priority"}),
        ("cohere", {"service_tier": "default"}, {}),
        ("flat", {"service_tier": "auto"}, {}),
        ("flat", {"service_tier": "standard_only"}, {"service_tier": "default"}),
        ("flat", {"service_tier": "priority"}, "service_tier"),
        ("flat", {"speed": "fast"}, "speed"),
        ("openai", {"service_tier": "scale"}, "service_tier"),
        ("openai", {"service_tier": "flex", "speed": "fast"}, "speed"),
        ("anthropic", {"service_tier": "flex"}, "service_tier"),
        ("cohere", {"service_tier": "priority"}, "service_tier"),
    ],
)
def test_a_tier_goes_upstream_only_where_its_price_is_known(customer, upstream, model, fields, sent):
    response = customer.ask("messages", model=model, **fields)
    if isinstance(sent, str):
        assert (response.status_code, upstream.requests) == (400, [])
        assert sent in response.json()["error"]["message"]
    else:
        assert response.status_code == 200
        assert {
            name: upstream.body[name]
            for name in upstream.body.keys() & {"service_tier", "serviceTier", "speed"}
        } == sent


def test_a_caller_who_leaves_a_downgraded_stream_pays_the_standard_rates(customer, upstream, gate):
    written = [chunk("Hello", service_tier="default"), chunk(finish="stop"), "[DONE]"]
    upstream.will(Reply(events=written, gate=gate, gate_after=1))
    leave_after(customer, "Hello", model="openai", service_tier="priority")
    gate.set()
    [row] = eventually(customer.log)
    assert (row["usage_source"], row["tier"], row["rates"]["output"]) == ("counted", None, "10")


SOUND = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
HOUR = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral", "ttl": "1h"}}


@pytest.mark.parametrize(
    ("dialect", "model", "content", "fields", "prompt_rate", "output_rate"),
    [
        ("chat", "openai", 'say "ttl":"1h"', {}, "1.25", 10),
        ("chat", "openai", "Hi", {"service_tier": "priority"}, "4", 40),
        ("chat", "openai", "Hi", {"service_tier": "flex"}, "1.25", 10),
        ("chat", "openai", "word " * 3000, {}, "2", 15),
        ("chat", "openai", [SOUND], {}, "30", 10),
        ("messages", "anthropic", [HOUR], {}, "2", 10),
    ],
    ids=["text", "priority", "flex", "long", "audio", "hour"],
)
def test_a_hold_is_at_the_dearest_rates_that_the_request_can_incur(
    shared, upstream, gate, dialect, model, content, fields, prompt_rate, output_rate
):
    customer = shared.customer("100", "--tpm", "10000000")
    upstream.will(Reply(gate=gate, gate_after=4, text="Hello there"))
    path, body = generation(dialect, content, model=model, stream=True, **fields)
    with customer.http.stream("POST", path, json=body) as response:
        with shared.transaction() as tx:
            [hold] = tx.holds()
        gate.set()
        response.read()
    prompt = hold.tokens - 100 + (256 if content == [SOUND] else 0)  # an allowance, which is only held
    assert hold.amount == (prompt * Decimal(prompt_rate) + 100 * output_rate) * 10**6


def test_a_loose_bound_in_a_dearer_tier_neither_refuses_nor_lowers(shared, upstream):
    customer = shared.customer("0.0125")  # 2,000 tokens in and 1,000 out, at the standard rates
    assert customer.ask("chat", "word " * 1000, model="openai", max_tokens=1000).status_code == 200
    assert upstream.body["max_completion_tokens"] == 1000


def test_the_listings_agree_and_the_console_shows_every_tier(customer):
    [pricing] = [
        each["pricing"] for each in customer.http.get("/api/catalog").json()["data"] if each["id"] == "gemini"
    ]
    [info] = [
        each["model_info"]
        for each in customer.http.get("/v1/model/info").json()["data"]
        if each["model_name"] == "gemini"
    ]
    assert pricing == info["pricing"] == customer.http.get("/v1/models/gemini").json()["pricing"]
    assert (pricing["above"][0]["audio_input"], info["input_cost_per_audio_token"]) == (30, 3e-5)
    page = Visitor(customer.deployment).get("/").text
    assert "Priority, above 2,000 prompt tokens" in page and "One-hour cache-write" in page


def test_the_cost_estimate_takes_tiers(customer):
    arguments = {
        "model": "gemini",
        "input_tokens": 2000,
        "image_input_tokens": 1000,
        "service_tier": "priority",
    }
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "estimate_cost", "arguments": arguments},
    }
    answer = customer.http.post("/mcp", json=call, headers={"accept": "application/json, text/event-stream"})
    estimate = answer.json()["result"]["structuredContent"]
    assert (estimate["cost"], estimate["tier"]) == ("0.024", "priority, above 2000")


def test_only_operators_see_the_providers_cost(shared, customer, upstream):
    upstream.will(Reply(usage=Tokens(1000, 100)), Reply(usage=Tokens(10, 2, cost=0.000777)))
    upstream.will(
        Reply(events=[chunk("Hi", usage={"prompt_tokens": 1000, "completion_tokens": 1})], break_after=9)
    )
    answers = [
        customer.ask(model="flat"),
        customer.ask(model="openrouter"),
        customer.ask(model="flat", stream=True),
    ]
    answers.append(customer.ask(model="cohere"))
    rows = customer.log()
    assert [row["provider_cost"] for row in rows] == ["0.0028", "0.000777", "0.002008", None]
    assert (rows[2]["cost"], rows[2]["write_off"]) == ("0", "0.00502")

    operator, visitor = Visitor(shared, operator_of(shared).key), Visitor(shared, customer.key)
    table = csv.DictReader(io.StringIO(operator.get("/console/requests.csv").text))
    assert "0.000777" in [row["provider_cost"] for row in table]
    assert "a margin of" in operator.get("/console/requests").text
    assert "a margin of" not in visitor.get("/console/requests").text
    answers += [visitor.get("/console/requests"), visitor.get("/console/requests.csv")]
    for answer in answers:
        assert (
            answer.status_code == 200 and "000777" not in answer.text and "provider_cost" not in answer.text
        )


@pytest.mark.parametrize(
    ("price", "problem"),
    [
        ({"above": [{"tokens": 5}]}, "price.above.0 sets no rate"),
        ({"above": [{"tokens": 5, "input": "1"}] * 2}, "the same tokens twice"),
        ({"tiers": {"default": {"input": "1"}}}, "is the standard tier"),
        ({"tiers": {"flex": {"per_search": "1"}}}, "price.tiers.flex.per_search does not apply"),
        ({"tiers": {"flex": {"inptu": "1"}}}, "did you mean 'input'"),
        ({"above": [{"tokens": 5, "inptu": "1"}]}, "did you mean 'input'"),
        ({"input": "0.0000025"}, "for a million tokens, not for one"),
    ],
)
def test_a_mistake_in_a_price_is_named(upstream, price, problem):
    with pytest.raises(SetupError, match=problem):
        parse_config(config_for(upstream, price={"input": "1", "output": "2"} | price), "test")
