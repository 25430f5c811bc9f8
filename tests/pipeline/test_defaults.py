"""Models' `defaults`, and the time-out for a stream's first output."""

from functools import reduce

import pytest
import tomli_w

from support.gateway import Deployment, config_for, generation
from support.upstream import Reply
from tollway.gateway.upstreams import route


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_defaults_fill_in_what_the_caller_leaves_out(deploy, upstream, dialect):
    extra = {"min_p": 0.05, "provider": {"zdr": True}}
    defaults = {"temperature": 0.6, "top_p": 0.9, "reasoning_effort": "high", "extra_body": extra}
    customer = deploy(config_for(upstream, defaults=defaults)).customer()
    path, body = generation(dialect, temperature=0)
    assert customer.http.post(path, json=body).status_code == 200
    expected = {"temperature": 0, "top_p": 0.9, "reasoning_effort": "high", **extra}
    assert {name: upstream.requests[-1].body.get(name) for name in expected} == expected
    customer.ask(reasoning_effort="low")
    assert [upstream.requests[-1].body[name] for name in ("temperature", "reasoning_effort")] == [0.6, "low"]


@pytest.mark.parametrize(
    ("kind", "model", "dialect", "defaults", "expected"),
    [
        (
            "openai",
            "gpt-4.1",
            "chat",
            {"temperature": 0.6, "stop": ["X"]},
            {"temperature": 0.6, "stop": ["X"]},
        ),
        (
            "openai-responses",
            "gpt-5",
            "responses",
            {"reasoning_effort": "high", "temperature": 0.6},
            {"reasoning.effort": "high", "temperature": None},
        ),
        ("anthropic", "claude-sonnet-4-5", "messages", {"thinking": 2048}, {"thinking.budget_tokens": 2048}),
        (
            "anthropic",
            "claude-sonnet-4-5",
            "messages",
            {"top_k": 5, "stop": ["X"]},
            {"top_k": 5, "stop_sequences": ["X"]},
        ),
        (
            "gemini",
            "gemini-2.5-flash",
            "gemini",
            {"top_k": 5, "thinking": 2048},
            {"generationConfig.topK": 5, "generationConfig.thinkingConfig.thinkingBudget": 2048},
        ),
    ],
)
def test_a_request_in_its_providers_own_dialect_gets_them_too(
    deploy, upstream, kind, model, dialect, defaults, expected
):
    routes = [{"upstream": "scripted", "model": model}]
    customer = deploy(config_for(upstream, kind, defaults=defaults, routes=routes)).customer()
    google = "/v1beta/models/m:generateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}
    path, body = google if dialect == "gemini" else generation(dialect, max_tokens=4000)
    assert customer.http.post(path, json=body).status_code == 200
    assert {
        name: reduce(dict.get, name.split("."), upstream.requests[-1].body) for name in expected
    } == expected


def test_a_route_and_a_fallback_have_their_own(deploy, upstream):
    config = config_for(upstream, defaults={"temperature": 0.6, "seed": 1}, fallbacks=["other"])
    config["models"]["m"]["routes"][0]["defaults"] = {"seed": 2}
    config["models"]["other"] = config_for(upstream, defaults={"stop": ["END"]})["models"]["m"]
    upstream.will(Reply(status=500))
    assert deploy(config).customer().ask().status_code == 200
    sent = [[each.body.get(name) for name in ("temperature", "seed", "stop")] for each in upstream.requests]
    assert sent == [[0.6, 2, None], [None, None, ["END"]]]


def test_a_default_never_gets_a_request_refused(deploy, upstream):
    config = config_for(upstream, "anthropic", defaults={"thinking": 2048, "top_k": 5})
    config["models"]["m"]["routes"][0]["model"] = "claude-sonnet-4-5"
    customer = deploy(config).customer()
    assert customer.ask(max_tokens=4000).status_code == 200
    sent = upstream.requests[-1].body
    assert (sent["thinking"]["budget_tokens"], "top_k" in sent) == (2048, False)
    assert customer.ask(max_tokens=4000, temperature=0.2).status_code == 200
    sent = upstream.requests[-1].body
    assert (sent["temperature"], "thinking" in sent) == (0.2, False)
    tool = {"name": "f", "input_schema": {"type": "object"}}
    for own in ({"max_tokens": 50}, {"temperature": 0.2}, {"tools": [tool], "tool_choice": {"type": "any"}}):
        path, body = generation("messages", **{"max_tokens": 4000} | own)
        assert customer.http.post(path, json=body).status_code == 200
        sent = upstream.requests[-1].body
        assert {name: sent[name] for name in own} == own
        assert sent.get("thinking", {}).get("type") != "enabled"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"defaults": {"max_tokens": 5}}, "max_tokens would cut answers short"),
        ({"defaults": {"extra_body": {"n_predict": 5}}}, "n_predict could make a call use more"),
        ({"defaults": {"temprature": 1}}, "did you mean 'temperature'"),
        ({"defaults": {"seed": 1}, "task": "embedding", "price": None}, "defaults do not apply"),
    ],
)
def test_defaults_that_cannot_be_had_are_a_problem(upstream, tmp_path, model, cause):
    (file := tmp_path / "t.toml").write_text(tomli_w.dumps(config_for(upstream, **model)))
    assert cause in Deployment(tmp_path, None).run("config", "check", "--config", str(file), status=1)


@pytest.mark.parametrize("where", ["route", "upstream", "default"])
def test_a_hung_stream_fails_over_long_before_a_whole_answer_would(
    deploy, upstream, spare, monkeypatch, where
):
    config = config_for(upstream, supports=["tools"])
    config["upstreams"]["spare"] = {"base_url": spare.url}
    config["models"]["m"]["routes"].append({"upstream": "spare"})
    if where == "default":
        monkeypatch.setattr(route, "STREAM_TIMEOUT", 0.2)
    else:
        table = config["models"]["m"]["routes"][0] if where == "route" else config["upstreams"]["scripted"]
        table["stream_timeout"] = 0.2
    upstream.default = Reply(stall_after=0)
    assert deploy(config).customer().ask(stream=True).text.endswith("[DONE]\n\n")
    assert (len(upstream.requests), len(spare.requests)) == (1, 1)


@pytest.mark.parametrize(("own", "stream"), [({"stream_timeout": 0.05}, False), ({}, True)])
def test_a_whole_answer_and_by_default_the_last_route_may_take_longer(
    deploy, upstream, monkeypatch, own, stream
):
    monkeypatch.setattr(route, "STREAM_TIMEOUT", 0.05)
    config = config_for(upstream, supports=["tools"])
    config["upstreams"]["scripted"] |= own
    upstream.default = Reply("slow", pause=0.2)
    answer = deploy(config).customer().ask(stream=stream)
    assert (answer.status_code, "upstream_timeout" in answer.text) == (200, False)
