import re
import time

import httpx
import pytest

from support.crowd import Crowd
from support.gateway import GENERATIONS, Customer, Deployment, config_for, eventually, generation
from support.upstream import Reply, Tokens
from tollway.gateway.accounts import accounts
from tollway.gateway.accounts.trials import close_expired
from tollway.gateway.billing import rate_limits
from tollway.gateway.billing.ledger import sweep
from tollway.server.http.contract import read_json

pytestmark = pytest.mark.both_stores


@pytest.fixture
def counted(deploy, upstream):
    return deploy(config_for(upstream, "vllm"))


@pytest.mark.parametrize("dialect", GENERATIONS)
def test_simultaneous_requests_share_the_tokens_of_a_minute(counted, upstream, gate, dialect):
    customer = counted.customer("1", "--tpm", "1000")
    upstream.default = Reply(gate=gate)
    crowd = Crowd([counted.url], customer.key, 6, dialect=dialect, max_tokens=400)
    eventually(lambda: len(upstream.requests) + len(crowd.results) == 6)
    assert len(upstream.requests) == 2
    assert all(
        result.status == 429 and 1 <= int(result.headers["retry-after"]) <= 60 for result in crowd.results
    )
    gate.set()
    crowd.wait()
    assert customer.account()["spent"] == "0.000034"


def test_the_admitted_figure_is_corrected_to_real_usage(counted, upstream):
    customer = counted.customer("1", "--tpm", "1000")
    assert [customer.ask(max_tokens=900).status_code for _ in range(3)] == [200] * 3
    upstream.will(Reply(usage=Tokens(13, 950)))
    assert customer.ask(max_tokens=None).status_code == 200
    assert customer.ask(max_tokens=1).status_code == 429


def test_a_failed_request_gives_its_tokens_back(counted, upstream):
    customer = counted.customer("1", "--tpm", "1000")
    upstream.will(*[Reply(status=500)] * 3)
    assert [customer.ask(max_tokens=900).status_code for _ in range(2)] == [503, 200]


def test_a_request_that_could_never_be_admitted_says_so(counted):
    customer = counted.customer("1", "--tpm", "1000")
    assert customer.ask(max_tokens=987).status_code == 200
    refused = customer.ask(max_tokens=988)
    assert (refused.status_code, refused.headers["x-should-retry"]) == (429, "false")
    assert "1001 tokens" in refused.json()["error"]["message"]


def test_retries_do_not_count_as_requests_and_a_limit_can_be_lifted(counted, upstream):
    customer = counted.customer("1", "--rpm", "2")
    upstream.will(Reply(status=500), Reply(status=500))
    assert [customer.ask().status_code for _ in range(3)] == [200, 200, 429]
    counted.run("teams", "limit", customer.team, "--rpm", "0")
    assert customer.ask().status_code == 200


@pytest.mark.parametrize(("tokens", "wait"), [(100, None), (101, 10), (700, 10), (701, 50)])
def test_retry_after_is_when_enough_has_left_the_window(tmp_path, tokens, wait):
    with Deployment(tmp_path, None).transaction() as tx:
        team = accounts.create_team(tx, "team", 0, tpm=1000)
        for second, used in [(940, 999), (950, 600), (990, 300)]:
            tx.add_traffic(team.id, second, used, 1)
        refusal = rate_limits.LastMinute(tx, team, 1000.5).refusal_of(tokens)
    assert (refusal and refusal.retry_after) == wait


def test_public_routes_share_a_quota_across_workers_and_health_has_none(deploy, upstream, tmp_path):
    config = config_for(upstream) | {"trial": {"enabled": True}}
    clients = [deploy(config, tmp_path).customer().http for _ in range(2)]
    for number in range(120):
        response = clients[number % 2].get(
            ["/api/catalog", "/api/agent-key", "/api/catalog?serving=true"][number % 3]
        )
        assert response.status_code == 200
        assert response.headers["ratelimit-policy"] == '"public";q=120;w=60'
        assert re.fullmatch(rf'"public";r={119 - number};t=\d+', response.headers["ratelimit"])
    refused = clients[0].get("/api/catalog", headers={"x-forwarded-for": "203.0.113.9"})
    assert refused.status_code == 429
    assert refused.headers["ratelimit"] == f'"public";r=0;t={refused.headers["retry-after"]}'
    health = clients[0].get("/api/health")
    assert (health.json(), "ratelimit" in health.headers) == ({"status": "ok"}, False)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("203.0.113.1", "203.0.113.2", False),
        ("198.51.100.1, 203.0.113.1", "198.51.100.2, 203.0.113.1", True),
        ("203.0.113.1, 10.0.0.1", "203.0.113.1, 10.0.0.2", True),
        ("2001:db8::1", "2001:db8::2", True),
        ("2001:db8:0:1::1", "2001:db8:0:2::1", False),
        ("::ffff:203.0.113.1", "203.0.113.1", True),
        ("nonsense", "more nonsense", True),
    ],
)
def test_behind_a_trusted_proxy_the_caller_is_the_nearest_other_address(
    deploy, upstream, first, second, same
):
    config = config_for(upstream) | {"server": {"trusted_proxies": ["127.0.0.1", "10.0.0.0/8"]}}
    http = deploy(config).customer().http
    http.get("/api/catalog", headers={"x-forwarded-for": first})
    left = http.get("/api/catalog", headers={"x-forwarded-for": second}).headers["ratelimit"]
    assert ("r=118" if same else "r=119") in left


def test_callers_are_forgotten_when_their_window_ends(tmp_path):
    policy = rate_limits.Policy("public", 1, 60)
    with Deployment(tmp_path, None).transaction() as tx:
        assert [rate_limits.use_quota(tx, policy, "a", now).granted for now in (0, 59, 60)] == [
            True,
            False,
            True,
        ]
        sweep(tx, 120)
        assert tx.use_quota("public", "a", 60, 61) == (1, 121)


def test_counting_has_a_limit_of_its_own_and_costs_nothing(deploy, upstream):
    document = read_json("openapi.json")
    document["x-rate-limit-policies"]["counting"]["quota"] = 2
    customer = deploy(config_for(upstream, "vllm"), document=document).customer("0")
    body = generation("messages")[1]
    *counted, refused = (customer.http.post("/v1/messages/count_tokens", json=body) for _ in range(3))
    assert [response.status_code for response in (*counted, refused)] == [200, 200, 429]
    assert "retry-after" in refused.headers
    assert not {"inference-id", "x-request-id", "x-key-spend"} & set(refused.headers)


def trials(deploy, upstream, pool="5"):
    return deploy(config_for(upstream, "vllm") | {"trial": {"enabled": True, "pool": pool}})


def test_trials_are_off_by_default(serve):
    http = serve().http
    for response in (http.get("/api/agent-key"), http.post("/api/agent-key")):
        assert (response.status_code, response.json()["error"]["code"]) == (503, "trials_disabled")
        assert "ratelimit" in response.headers


def test_a_trial_key_works_on_the_terms_of_the_offer(deploy, upstream):
    deployment = trials(deploy, upstream)
    offer = httpx.get(f"{deployment.url}/api/agent-key").json()
    assert deployment.run("keys", "list", "--json") == ""
    minted = httpx.request(offer.pop("method"), offer.pop("url")).json()
    trial = Customer(deployment, None, minted.pop("key"))
    assert minted == offer
    assert (offer["budgetUsd"], offer["expiresInHours"], offer["rpmLimit"], offer["tpmLimit"]) == (
        0.01,
        24,
        6,
        30000,
    )
    assert offer["baseUrl"] == f"{deployment.url}/v1"
    assert trial.ask(max_tokens=32000).headers["x-granted-max-tokens"] == "4993"
    assert [trial.ask(max_tokens=None).status_code for _ in range(6)] == [200] * 5 + [429]


def test_minting_has_three_an_hour(deploy, upstream):
    http = trials(deploy, upstream).customer().http
    responses = [http.post("/api/agent-key") for _ in range(4)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert responses[3].headers["ratelimit-policy"] == '"mint";q=3;w=3600'


def test_the_pool_runs_out_and_gets_back_what_expired_trials_left(deploy, upstream):
    deployment = trials(deploy, upstream, "0.020017")
    http = deployment.customer().http
    keys = [http.post("/api/agent-key").json()["key"] for _ in range(2)]
    Customer(deployment, None, keys[0]).ask()
    assert http.get("/api/agent-key").json()["error"]["code"] == "trial_pool_spent"
    with deployment.transaction() as tx:
        close_expired(tx, time.time() + 24 * 3600)
        assert tx.total("trial_pool_drawn") == 17 * 10**6
    assert http.post("/api/agent-key").status_code == 200
    assert "Clean" in deployment.run("audit")
