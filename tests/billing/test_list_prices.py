"""A hosted model with no price takes its provider's, which genai-prices itself checks here."""

import random
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import genai_prices
import pytest
from genai_prices.data import providers

from support.gateway import config_for, eventually
from support.money import hung_up_on
from support.upstream import Reply, Tokens
from tollway.gateway.billing.money import dollars
from tollway.gateway.config import parse_config
from tollway.gateway.dialects.usage import checked, shares_of
from tollway.gateway.errors import SetupError
from tollway.gateway.models import price_list, prices
from tollway.gateway.models.catalog import Catalog
from tollway.server.cli import startup

NOW = datetime(2026, 12, 20, 12, tzinfo=UTC)


def config_of(*routes, **model):
    """Each route is an upstream's settings, or its kind, and a model."""
    upstreams = {
        f"u{at}": {"kind": each} if isinstance(each, str) else each for at, (each, _) in enumerate(routes)
    }
    listed = [{"upstream": f"u{at}", "model": name} for at, (_, name) in enumerate(routes)]
    return parse_config({"upstreams": upstreams, "models": {"m": {"routes": listed, **model}}}, "test")


def model_of(*routes, **model):
    return Catalog(config_of(*routes, **model)).models["m"]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=NOW)
    monkeypatch.setattr(prices, "clock", SimpleNamespace(now=lambda: clock.now.timestamp()))
    return clock


def name_of(provider, entry):
    """An id that the list resolves to this entry, which its own id need not be."""
    clauses = getattr(entry.match, "or_", [entry.match])
    names = [
        entry.id,
        *(value for clause in clauses for value in vars(clause).values() if isinstance(value, str)),
    ]
    return next((name for name in names if provider.find_model(name) is entry), entry.id)


def seeded_usage(rng):
    """The same usage as genai-prices takes it, and as a report of it is read."""
    most = rng.choice([50, 20_000, 90_000])
    text, cached, written, hour, audio, image, video, cached_audio, cached_image, output, *made = (
        rng.choice([0, rng.randrange(most), rng.randrange(most)]) for _ in range(13)
    )
    given = {"audio": audio + cached_audio, "image": image + cached_image, "video": video}
    made = dict(zip(given, made, strict=True))
    read = cached + cached_audio + cached_image
    prompt, output = 1 + text + cached + written + hour + sum(given.values()), output + sum(made.values())
    theirs = genai_prices.Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written + hour,
        cache_write_1h_tokens=hour,
        cache_audio_read_tokens=cached_audio,
        cache_image_read_tokens=cached_image,
        **{f"input_{modality}_tokens": tokens for modality, tokens in given.items()},
        **{f"output_{modality}_tokens": tokens for modality, tokens in made.items()},
    )
    totals = checked(prompt, output, 0, read, written + hour, 0)
    shares = shares_of(totals, given, {"audio": cached_audio, "image": cached_image}, made, hour)
    return theirs, replace(totals, shares=shares).quantities()


@pytest.mark.parametrize(
    "moment", [datetime(2026, 3, 1, tzinfo=UTC), NOW, datetime(2027, 1, 1, tzinfo=UTC)], ids=str
)
@pytest.mark.parametrize(
    ("kind", "listed_as"), [("openai", "openai"), ("anthropic", "anthropic"), ("gemini", "google")]
)
def test_every_chat_model_costs_what_the_price_list_computes(clock, kind, listed_as, moment):
    clock.now, rng = moment, random.Random(13)
    [provider] = [each for each in providers if each.id == listed_as]
    chat = [each for each in provider.models if each.get_prices(moment).output_mtok is not None]
    assert len(chat) > 25
    for entry in chat:
        name = name_of(provider, entry)
        card = prices.list_schedule("m", config_of((kind, name))).current()
        tiers = [each.when for each in entry.price_variants or () if "processing" not in each.when]
        for context in [{}] * 4 + tiers * 2:
            theirs, ours = seeded_usage(rng)
            expected = genai_prices.calc_price(
                theirs, name, provider_id=listed_as, genai_request_timestamp=moment, price_context=context
            )
            applied = card.tier(next(iter(context.values()), None)).for_usage(ours)
            assert Decimal(dollars(applied.cost(ours))) == expected.total_price, (name, context, ours)


def test_a_hosted_model_is_charged_its_list_price_and_markup(deploy, upstream):
    route = {"upstream": "scripted", "model": "claude-haiku-4-5"}
    config = config_for(upstream, "anthropic", routes=[route], price=None, context_window=None, markup="0.15")
    deployment = deploy(config)
    assert deployment.customer("0").ask().status_code == 429
    customer = deployment.customer()
    upstream.will(Reply(usage=Tokens(1000, 100)))
    assert customer.ask().headers["x-response-cost"] == "0.001725"
    assert customer.log()[0]["provider_cost"] == "0.0015"
    [offer] = customer.http.get("/api/catalog").json()["data"]
    assert (offer["contextTokens"], offer["inputPerMillionTokens"]) == (200_000, 1.15)


def test_a_price_changes_on_its_date_and_at_its_hour(clock):
    dated, daily = model_of(("gemini", "gemini-2.5-pro")), model_of(("deepseek", "deepseek-chat"))
    seen = set()
    for hour in range(20, 50):
        for minute in (0, 29, 30):
            clock.now = datetime(2026, 12, 31, tzinfo=UTC) + timedelta(hours=hour, minutes=minute)
            for model, name in ((dated, "gemini-2.5-pro"), (daily, "deepseek-chat")):
                listed = genai_prices.calc_price(
                    genai_prices.Usage(input_tokens=1000), name, genai_request_timestamp=clock.now
                )
                assert Decimal(model.rates.rates["input"]) == listed.total_price * 1000
                seen.add((name, listed.total_price))
    assert len(seen) == 4


def test_several_routes_take_the_highest_of_each_rate_and_keep_their_own_tiers():
    model = model_of(
        ("openai", "gpt-5.4"),
        ("anthropic", "claude-sonnet-4-6"),
        ({"kind": "vllm", "base_url": "http://127.0.0.1:1"}, "own"),
    )
    assert (model.rates.rates["input"], model.rates.for_prompt(272_001).rates["input"]) == ("3", "5")
    assert ["priority" in each.service_tiers for each in model.destinations] == [True, False, False]


def test_a_marked_up_rate_is_rounded_up_to_six_decimals():
    model = model_of(("openai", "text-embedding-3-small"), task="embedding", markup="0.000001")
    assert model.rates.published == {"input": "0.020001"}


@pytest.mark.parametrize("kind", ["openai-compatible", "anthropic"])
def test_a_providers_address_makes_any_kind_hosted(kind):
    config = config_of(({"kind": kind, "base_url": "https://api.deepseek.com/v1"}, "deepseek-chat"))
    assert prices.list_schedule("m", config).current().rate("output") > 0


@pytest.mark.parametrize(
    ("route", "model", "problem"),
    [
        (("openai", "my-model"), {}, r"no chat price for 'my-model' at openai.*add price = \{ input"),
        (("openai", "ft:gpt-4.1-2025-04-14:acme::abc"), {}, "no chat price"),
        (("openai", "whisper-1"), {}, "no chat price"),
        (("openrouter", "perplexity/sonar-deep-research"), {}, "no chat price"),
        (("openai", "gpt-4.1"), {"fine_tuning": "provider"}, "no price for training"),
        (("openai", "gpt-4.1"), {"markup": "0.1", "price": {"input": "1", "output": "1"}}, "remove one"),
        (({"base_url": "http://127.0.0.1:1"}, "gpt-4.1"), {"markup": "0.1"}, "no route is hosted"),
    ],
)
def test_what_cannot_be_priced_stops_a_start_or_a_reload(route, model, problem):
    with pytest.raises(SetupError, match=problem):
        startup.check(config_of(route, **model), None, needs_models=True)


def test_an_unpriced_model_and_a_price_for_one_token_are_named(caplog):
    engine = ({"base_url": "http://127.0.0.1:1"}, "own")
    prices.warn_of_prices(config_of(engine, price={"input": "0.01", "output": "0"}))
    prices.warn_of_prices(config_of(engine))
    prices.warn_of_prices(config_of(engine, price={"input": "0.000003", "output": "15"}))
    assert caplog.messages == [
        "unpriced, so any key may use them without limit: m; add a price",
        'models.m.price.input looks like a price per token; for a million, write "3"',
    ]


def test_the_command_warns_at_start_up(launch, upstream):
    assert "may use them without limit: m;" in launch(config_for(upstream, price=None)).output


def test_discovery_at_a_provider_leaves_out_what_the_list_lacks(monkeypatch):
    async def listed(_upstream):
        return "openai-compatible", ["gpt-4.1", "text-embedding-3-small", "whisper-1", "unheard-of"]

    monkeypatch.setattr(startup, "_ask", listed)
    config = startup.with_discovered_server(parse_config({}, "test"), "https://api.openai.com/v1")
    assert list(config.models) == ["gpt-4.1", "text-embedding-3-small"]


def test_a_listed_window_is_not_held_as_output(deploy, upstream, gate):
    route = {"upstream": "scripted", "model": "gpt-5.4"}
    customer = deploy(
        config_for(upstream, "azure", routes=[route], price=None, context_window=None)
    ).customer("10")
    upstream.will(Reply(gate=gate))
    with hung_up_on(customer, max_tokens=None):
        eventually(lambda: upstream.requests)
        assert 1.96 < Decimal(customer.account()["held"]) < 1.97  # 131,072 tokens at $15, not a million
        gate.set()


def test_the_list_is_not_imported_for_self_hosted_models():
    script = """
import sys
from tollway.gateway.config import parse_config
from tollway.gateway.models.catalog import Catalog
routes = {"m": {"routes": [{"upstream": "u"}]}}
Catalog(parse_config({"upstreams": {"u": {"base_url": "http://127.0.0.1:1"}}, "models": routes}, ""))
sys.exit("genai_prices" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("upstream", "model", "listed_as"),
    [
        ("groq", "llama-3.3-70b-versatile", "groq"),
        ("mistral", "mistral-large-latest", "mistral"),
        ("xai", "grok-4", "x-ai"),
        ("together", "mistralai/Mixtral-8x7B-Instruct-v0.1", "together"),
        ("fireworks", "accounts/fireworks/models/gpt-oss-120b", "fireworks"),
        ({"kind": "bedrock", "region": "us-east-1"}, "us.amazon.nova-pro-v1:0", "aws"),
        (
            {"kind": "bedrock", "region": "us-east-1"},
            "global.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "aws",
        ),
    ],
)
def test_each_hosted_kind_takes_its_providers_price(monkeypatch, upstream, model, listed_as):
    monkeypatch.setenv("PROVIDER_KEY", "key")
    settings = {"kind": upstream} if isinstance(upstream, str) else upstream
    rates = model_of((settings | {"api_key_env": "PROVIDER_KEY"}, model)).rates
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=300)
    listed = genai_prices.calc_price(usage, model, provider_id=listed_as, genai_request_timestamp=NOW)
    assert Decimal(dollars(rates.cost({"input": 1000, "output": 300}))) == listed.total_price > 0


def on_vertex(location):
    return {"kind": "vertex", "project": "p", "location": location}


@pytest.mark.parametrize(
    ("name", "premium"),
    [
        *((name, "1.1") for name in ("claude-sonnet-5-5", "claude-haiku-4-5@20251001", "claude-opus-4-6")),
        *((name, "1.1") for name in ("gemini-3.5-flash", "gemini-3.1-flash-lite", "gemini-4-carbon")),
        *(
            (name, "1")
            for name in ("claude-3-5-haiku", "claude-sonnet-4@20250514", "claude-opus-4-1@20250805")
        ),
        *((name, "1") for name in ("gemini-2.5-pro", "gemini-3.1-pro-preview")),
    ],
)
def test_a_vertex_region_costs_a_tenth_more_for_newer_models(name, premium):
    usual, regional = (
        prices.list_schedule("m", config_of((on_vertex(each), name))).current() for each in ("global", "eu")
    )
    for cheap, dear in zip([usual, *usual.others()], [regional, *regional.others()], strict=True):
        expected = {rate: Decimal(amount) * Decimal(premium) for rate, amount in cheap.published.items()}
        if "per_web_search" in expected:  # the premium is on tokens
            expected["per_web_search"] = Decimal(cheap.published["per_web_search"])
        assert {rate: Decimal(amount) for rate, amount in dear.published.items()} == expected


def test_vertex_keeps_the_prices_of_the_models_that_the_gemini_api_reroutes(clock):
    def cost(upstream, name, **usage):
        return dollars(
            prices.list_schedule("m", config_of((upstream, name))).current().for_usage(usage).cost(usage)
        )

    assert cost("gemini", "gemini-2.5-pro", input=200_000, output=100_000) == "0.525"
    for clock.now in (NOW, datetime(2027, 6, 1, tzinfo=UTC)):
        assert cost(on_vertex("global"), "gemini-2.5-pro", input=200_000, output=100_000) == "1.25"
        assert cost(on_vertex("global"), "gemini-2.5-pro", input=300_000, output=10_000) == "0.9"
        assert cost(on_vertex("global"), "gemini-2.5-flash", audio_input=10**6) == "1"


def test_every_rerouted_model_in_the_list_is_known():
    [google] = [each for each in providers if each.id == "google"]
    rerouted = {
        each.id for each in google.models if "Vertex AI pricing is separate" in (each.price_comments or "")
    }
    assert rerouted == price_list._REROUTED_AFTER.keys()
