import time

import pytest

from support.console import operator_of, words
from support.gateway import PRICE, Customer, config_for, eventually
from support.ports import free_port
from support.upstream import Reply, ScriptedUpstream, bedrock
from tollway.gateway.config import RoutingConfig
from tollway.gateway.errors import UpstreamFault
from tollway.gateway.models import probes
from tollway.gateway.upstreams.health import Health


@pytest.fixture
def config(upstream, spare):
    """Model `m`, and a dearer fallback on `spare`."""
    config = config_for(upstream, fallbacks=["dear"])
    config["upstreams"]["spare"] = {"base_url": spare.url}
    config["models"]["dear"] = {"routes": [{"upstream": "spare"}], "price": PRICE | {"output": "20"}}
    config["routing"] |= {
        "retries": 0,
        "failures_before_cooldown": 2,
        "cooldown": 3600,
        "probe_interval": 0.02,
    }
    return config


def is_listed(customer):
    """Unlike the catalog, this has no quota that polling could use up."""
    return "m" in [model["id"] for model in customer.http.get("/v1/models").json()["data"]]


def is_serving(customer):
    return is_listed(customer) and offer(customer)["serving"]


def offer(customer):
    return next(each for each in customer.http.get("/api/catalog").json()["data"] if each["id"] == "m")


def poisoned_by(reply):
    return lambda seen: reply if "poison" in str(seen.body) else Reply()


@pytest.mark.parametrize("kind", ["openai-compatible", "vllm"])
@pytest.mark.parametrize(
    ("reply", "stream"),
    [(Reply(status=500), False), (Reply(status=403), False), (Reply("one two three", break_after=3), True)],
)
def test_one_teams_bad_requests_move_nobody_else(deploy, config, upstream, kind, reply, stream):
    config["upstreams"]["scripted"]["kind"] = kind
    deployment = deploy(config)
    careless, other = deployment.customer(), deployment.customer()
    upstream.default = poisoned_by(reply)
    for _ in range(6):
        careless.ask("chat", "poison", stream=stream)
    assert (is_serving(other), offer(other)["lastFailure"]) == (True, None)
    assert other.ask().json()["model"] == "m"


def test_trial_keys_are_no_witnesses(deploy, config, upstream):
    deployment = deploy(config | {"trial": {"enabled": True}})
    upstream.default, other = poisoned_by(Reply(status=500)), deployment.customer()
    for _ in range(3):
        trial = Customer(deployment, None, other.http.post("/api/agent-key").json()["key"])
        assert trial.ask("chat", "poison").json()["model"] == "dear"
    assert other.ask().json()["model"] == "m"


def test_a_team_avoids_the_route_that_keeps_failing_it(deploy, config, upstream):
    customer = deploy(config).customer()
    upstream.default = Reply(status=500)
    assert [customer.ask().json()["model"] for _ in range(5)] == ["dear"] * 5
    assert len(upstream.requests) == 2


def test_a_route_that_fails_two_teams_is_down_until_it_answers(deploy, config, upstream):
    config["routing"]["cooldown"] = 0.01
    deployment = deploy(config)
    one, other = deployment.customer(), deployment.customer()
    upstream.default = Reply(status=500)
    one.ask(), other.ask()
    time.sleep(0.1)  # neither the cool-down's end nor its list of models brings it back
    assert not is_serving(one)
    upstream.default = Reply()
    eventually(lambda: one.ask().json()["model"] == "m")  # a probe may just have failed
    assert is_serving(one)


def test_a_self_hosted_route_in_doubt_is_asked_for_a_token(deploy, config, upstream):
    config["upstreams"]["scripted"]["kind"] = "vllm"
    customer = deploy(config).customer()
    upstream.default = Reply(status=500)
    customer.ask(), customer.ask()
    eventually(lambda: not is_listed(customer))
    upstream.default = Reply()
    eventually(lambda: is_serving(customer))
    assert (upstream.body["max_tokens"], len(customer.log())) == (1, 2)


def test_a_busy_engine_does_not_fail_its_probe(deploy, config, upstream, monkeypatch):
    ended, generate = [], probes._generate

    async def noting_the_end(route):
        ended.append(await generate(route))

    monkeypatch.setattr(probes, "_generate", noting_the_end)
    del config["models"]["dear"], config["models"]["m"]["fallbacks"], config["upstreams"]["spare"]
    config["upstreams"]["scripted"]["kind"] = "vllm"
    customer = deploy(config).customer()
    upstream.default = lambda seen: Reply(status=429 if seen.body["max_tokens"] == 1 else 500)
    customer.ask(), customer.ask()
    eventually(lambda: ended)
    assert upstream.body["max_tokens"] == 1
    assert is_serving(customer)


def test_an_unusable_answer_from_bedrock_leaves_its_route_serving(deploy, config, upstream, monkeypatch):
    monkeypatch.setenv("AWS_KEY", bedrock.KEY)
    aws = {"kind": "bedrock", "region": bedrock.REGION, "base_url": upstream.origin, "api_key_env": "AWS_KEY"}
    config["upstreams"]["scripted"] = aws | {"probe": False}
    config["models"]["m"] |= {
        "fallbacks": [],
        "routes": [{"upstream": "scripted", "model": "amazon.nova-pro-v1:0"}],
    }
    deployment = deploy(config)
    upstream.default = Reply(
        json={"output": {"message": {"content": [{"image": {}}]}}, "stopReason": "end_turn"}
    )
    for customer in [deployment.customer(), deployment.customer()] * 2:
        assert "cannot deliver" in customer.ask().json()["error"]["message"]
    assert (is_serving(customer), offer(customer)["lastFailure"]) == (True, None)


def test_a_dead_upstream_shows_everywhere_without_traffic_and_so_does_its_return(deploy, config):
    mortal = ScriptedUpstream(port=free_port())
    config["upstreams"]["scripted"]["base_url"] = mortal.url
    deployment, started = deploy(config), int(time.time())
    customer, operator = deployment.customer(), operator_of(deployment).http
    mortal.stop()
    eventually(lambda: not is_listed(customer))
    failure = offer(customer)["lastFailure"]
    assert (failure["kind"], failure["at"] >= started) == ("upstream_unreachable", True)
    for page in ("/console/routes", "/admin/routes", "/metrics"):
        assert "upstream_unreachable" in operator.get(page).text
    assert 'route_up{model="m",upstream="scripted"} 0' in operator.get("/metrics").text
    revived = ScriptedUpstream(port=mortal.port)
    try:
        eventually(lambda: is_serving(customer))
        assert not revived.requests
    finally:
        revived.stop()


def test_refused_connections_need_no_second_team_and_no_probe(deploy, config):
    mortal = ScriptedUpstream(port=free_port())
    config["upstreams"]["scripted"] |= {"base_url": mortal.url, "probe": False}
    customer = deploy(config).customer()
    mortal.stop()
    customer.ask(), customer.ask()
    assert not is_serving(customer)


def test_a_fault_that_belongs_to_its_request_leaves_no_mark():
    health, fault = Health(RoutingConfig(failures_before_cooldown=1)), UpstreamFault("bad schema")
    fault.marks_route = False
    for team_id in range(3):
        health.failed(fault, team_id, is_witness=True)
    assert (health.is_down, health.is_avoided_by(0), health.last_failure) == (False, False, None)


def test_one_stray_fault_does_not_confirm_another_teams_run():
    health = Health(RoutingConfig())
    for team_id in (*[1] * 50, 2):
        health.failed(UpstreamFault("500"), team_id, is_witness=True)
    assert not health.is_down


@pytest.mark.parametrize("status", [500, 402])
def test_a_provider_that_fails_its_only_team_is_failing_then_down_and_comes_back_unasked(
    deploy, config, upstream, status
):
    unprobed = deploy(config)
    config["routing"]["cooldown"] = 0.01
    probed = deploy(config)
    upstream.default = Reply(status=status)
    for customer in (unprobed.customer(), probed.customer()):
        customer.ask(), customer.ask()
    operator = operator_of(unprobed).http
    assert operator.get("/admin/routes").json()["data"][0]["failed_calls"] == 2
    assert " m failing 2 in a row " in words(operator.get("/console/routes"))
    eventually(lambda: not is_listed(customer))
    upstream.default = Reply()
    eventually(lambda: is_serving(customer))
    assert (upstream.body["max_tokens"], len(customer.log())) == (1, 2)


def test_a_team_cannot_run_up_a_bill_for_probes(deploy, config, upstream, monkeypatch):
    healths, generate = [], probes._generate_at_a_price

    async def noting_the_end(route):
        await generate(route)
        healths.append(route.health)

    monkeypatch.setattr(probes, "_generate_at_a_price", noting_the_end)
    config["routing"]["cooldown"] = 0.01
    customer = deploy(config).customer()
    upstream.default = poisoned_by(Reply(status=500))
    customer.ask("chat", "poison"), customer.ask("chat", "poison")
    [health] = eventually(lambda: healths)
    customer.ask("chat", "poison"), customer.ask("chat", "poison")
    listed_at = time.monotonic() + 0.05
    eventually(lambda: health.reached_at > listed_at)
    assert (health.in_doubt, health.wants_paid_probe, len(healths)) == (True, False, 1)
