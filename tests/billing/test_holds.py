"""Holds that do not crowd out other work: slices, waiting, unseen reasoning and batches."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from support.batches import ended, numbered, results, start
from support.crowd import Crowd
from support.gateway import Customer, config_for, eventually
from support.money import chunk, hung_up_on, noticed_the_hang_up, usage
from support.upstream import Reply, Tokens
from tollway.gateway.tasks.chat.meter import Meter
from tollway.gateway.upstreams import reply

pytestmark = pytest.mark.both_stores

DEAR = {"context_window": 1_000_000, "price": {"input": "3", "output": "15"}}
WITH_PDF = [{"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0xLjcK"}}]
GPT = {"routes": [{"upstream": "scripted", "model": "gpt-5.1"}], "max_output_tokens": 128_000, **DEAR}


def with_cheap_model(config):
    config["models"]["cheap"] = config["models"]["m"] | {"price": {"input": "0.1", "output": "0.1"}}
    return config


def held(customer):
    return Decimal(customer.account()["held"])


def only_for_m(gate):
    return lambda seen: Reply(gate=None if "cheap" in str(seen.body) else gate)


@pytest.mark.parametrize(
    ("kind", "limit"), [("openai-compatible", None), ("vllm", 128_000), ("anthropic", 128_000)]
)
def test_forty_requests_without_max_tokens_run_at_once_on_ten_dollars(deploy, upstream, gate, kind, limit):
    config = config_for(upstream, kind, max_output_tokens=limit, **DEAR)
    customer = deploy(with_cheap_model(config)).customer("10")
    upstream.default = only_for_m(gate)
    crowd = Crowd([customer.url], customer.key, 40, max_tokens=None)
    eventually(lambda: len(upstream.requests) == 40)
    assert held(customer) < 1
    assert customer.ask("chat", "cheap", model="cheap", max_tokens=5).status_code == 200
    gate.set()
    assert [(result.status, "Done" in result.text) for result in crowd.wait()] == [(200, True)] * 40
    assert held(customer) == 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_slice_grows_with_a_long_answer(deploy, upstream, stream):
    customer = deploy(config_for(upstream, "vllm", **DEAR)).customer("10")
    upstream.will(Reply(" cat" * 5000, piece=400, usage=Tokens(13, 5000)))
    response = customer.ask(max_tokens=None, stream=stream)
    assert (response.text.count(" cat"), '"length"' in response.text) == (5000, False)
    assert [(row["cost"], row["write_off"]) for row in customer.log()] == [("0.075039", "0")]


def test_a_configured_output_limit_that_the_engine_does_not_keep_overspends_nothing(deploy, upstream):
    customer = deploy(config_for(upstream, "vllm", max_output_tokens=100)).customer("0.004013")
    upstream.will(Reply(" cat" * 5000, piece=40, stall_after=400))
    assert customer.ask(max_tokens=None).json()["choices"][0]["finish_reason"] == "length"
    assert [(row["cost"], row["write_off"]) for row in customer.log()] == [("0.004013", "0")]


def test_streams_in_two_processes_share_the_last_credit_and_none_overspends(launch, upstream, gate):
    config = config_for(upstream, "vllm") | {"server": {"credit_wait_seconds": 1}}
    servers = [launch(config) for _ in range(2)]
    customer = servers[0].customer("0.05")
    upstream.default = Reply(" cat" * 30_000, piece=200, stall_after=600, gate=gate)
    crowd = Crowd([server.url for server in servers], customer.key, 8, max_tokens=None)
    eventually(lambda: len(upstream.requests) == 8)
    gate.set()
    results = crowd.wait()
    assert [(result.status, '"length"' in result.text) for result in results] == [(200, True)] * 8
    assert {row["write_off"] for row in customer.log()} == {"0"}
    assert 0 <= Decimal(customer.account()["balance"]) < Decimal("0.001")
    assert "Clean" in servers[0].run("audit")


def test_streams_that_have_used_all_the_credit_do_not_wait_for_each_other(deploy, upstream, gate):
    config = config_for(upstream, "vllm") | {"server": {"credit_wait_seconds": 600}}
    customer = deploy(config).customer("0.02")
    upstream.default = Reply(" cat" * 30_000, piece=200, stall_after=600, gate=gate)
    crowd = Crowd([customer.url], customer.key, 4, max_tokens=None)
    eventually(lambda: len(upstream.requests) == 4)
    gate.set()
    results = crowd.wait()
    assert ['"length"' in result.text for result in results] == [True] * 4


def test_requests_wait_their_turn_for_held_credit(deploy, upstream, gate):
    customer = deploy(config_for(upstream, "vllm")).customer("0.005")
    upstream.default = Reply(gate=gate)
    crowd = Crowd([customer.url], customer.key, 20, max_tokens=1000)
    eventually(lambda: len(upstream.requests) == 2)
    assert not crowd.results
    gate.set()
    assert [result.status for result in crowd.wait()] == [200] * 20
    assert {seen.body["max_tokens"] for seen in upstream.requests} == {1000}


def test_a_wait_ends_in_a_429_or_with_a_top_up(deploy, upstream, gate):
    config = config_for(upstream, "vllm")
    impatient = deploy(config | {"server": {"credit_wait_seconds": 0.2}}).customer("0.003")
    patient = Customer(deploy(config, impatient.deployment.data), impatient.team, impatient.key)
    upstream.will(Reply(gate=gate))
    first = Crowd([patient.url], patient.key, 1, max_tokens=1000)
    eventually(lambda: upstream.requests)
    waiting = Crowd([patient.url], patient.key, 1, max_tokens=1000)
    refused = impatient.ask(max_tokens=1000)
    assert (refused.json()["error"]["code"], refused.headers["retry-after"]) == ("credit_held", "1")
    patient.deployment.run("teams", "credit", patient.team, "1")
    assert (waiting.wait()[0].status, first.results) == (200, [])


@pytest.mark.parametrize("stream", [False, True])
def test_a_caller_who_leaves_the_queue_is_never_dispatched(deploy, upstream, gate, stream):
    customer = deploy(config_for(upstream, "vllm")).customer("0.003")
    upstream.will(Reply(gate=gate))
    first = Crowd([customer.url], customer.key, 1, max_tokens=1000)
    eventually(lambda: upstream.requests)
    counts = len(upstream.side_requests)
    with hung_up_on(customer, max_tokens=1000, stream=stream):
        eventually(lambda: len(upstream.side_requests) > counts)
    noticed_the_hang_up(customer)
    assert [(row["outcome"], row["cost"]) for row in eventually(customer.log)] == [("abandoned", "0")]
    gate.set()
    first.wait()
    assert len(upstream.requests) == 1


def test_unseen_reasoning_has_its_worst_case_held_and_stays_unstreamed(deploy, upstream, gate):
    customer = deploy(config_for(upstream, "openai", **GPT)).customer("10")
    upstream.default = Reply(gate=gate)
    crowd = Crowd([customer.url], customer.key, 7, max_tokens=None)
    eventually(lambda: len(upstream.requests) == 5)
    assert Decimal("9.6") < held(customer) < Decimal("9.7")
    gate.set()
    assert [result.status for result in crowd.wait()] == [200] * 7
    assert not any(seen.body.get("stream") for seen in upstream.requests)


@pytest.mark.parametrize(("n", "limit", "balance"), [(1, 664, "1.920"), (128, 5, "245.76")])
def test_on_less_than_that_the_refusal_gives_the_limit_and_the_balance_that_would_do(
    deploy, upstream, n, limit, balance
):
    customer = deploy(config_for(upstream, "openai", **GPT)).customer("0.01")
    refused = customer.ask(max_tokens=None, n=n)
    error = refused.json()["error"]
    assert (refused.status_code, error["code"], error["param"]) == (429, "insufficient_quota", "max_tokens")
    most, enough = re.search(r"at most (\d+), or bring the balance to \$([\d.]+)", error["message"]).groups()
    assert (0.9 * limit < int(most) <= limit, enough.startswith(balance), upstream.requests) == (
        True,
        True,
        [],
    )
    upstream.default = Reply(usage=Tokens(0, 0))
    assert "x-granted-max-tokens" not in customer.ask(max_tokens=int(most), n=n).headers
    assert customer.deployment.customer(enough).ask(max_tokens=None, n=n).status_code == 200
    assert "max_completion_tokens" not in upstream.body


@pytest.mark.parametrize(("credit", "is_limited"), [("0.01", True), ("10", False)])
def test_an_operator_may_have_the_limit_added_that_can_be_paid(deploy, upstream, credit, is_limited):
    config = config_for(upstream, "openai", **GPT) | {"server": {"limit_output_to_credit": True}}
    assert deploy(config).customer(credit).ask(max_tokens=None).status_code == 200
    assert (600 < upstream.body.get("max_completion_tokens", 0) < 667) == is_limited
    assert ("max_completion_tokens" in upstream.body) == is_limited


@pytest.mark.parametrize("fields", [{"max_tokens": None}, {"text": WITH_PDF}], ids=["reasoning", "a file"])
def test_one_request_at_a_time_may_pass_a_key_s_budget_and_the_team_pays(deploy, upstream, gate, fields):
    deployment = deploy(with_cheap_model(config_for(upstream, "openai", **GPT)))
    customer = deployment.customer("1000", key_options=("--budget", "0.01"))
    used = Tokens(13, 100_000, reasoning=99_998) if "max_tokens" in fields else Tokens(270_000, 2)
    upstream.default = lambda seen: Reply() if "cheap" in str(seen.body) else Reply(gate=gate, usage=used)
    with ThreadPoolExecutor(3) as pool:
        try:
            asked = [pool.submit(customer.ask, **fields) for _ in range(3)]
            eventually(lambda: upstream.requests)
            assert customer.ask("chat", "cheap", model="cheap", max_tokens=5).status_code == 200
            assert (len(upstream.requests), held(customer) > 1) == (2, True)
            assert "Clean" in deployment.run("audit")
        finally:
            gate.set()
    assert sorted(each.result().status_code for each in asked) == [200, 429, 429]
    bill = Decimal(used.input * 3 + used.output * 15) / 10**6
    assert (max(Decimal(row["cost"]) for row in customer.log()), held(customer)) == (bill, 0)
    assert {row["write_off"] for row in customer.log()} == {"0"}
    assert "the key's budget has $0 left" in customer.ask().json()["error"]["message"]


def test_a_file_that_nobody_has_counted_is_held_at_the_whole_window(deploy, upstream):
    deployment = deploy(config_for(upstream, "openai", **GPT) | {"trial": {"enabled": True}})
    error = trial_of(deployment).ask("chat", WITH_PDF).json()["error"]
    assert (error["code"], upstream.requests) == ("insufficient_quota", [])
    assert "needs at least $3.000015, with 9999" in error["message"]
    assert deployment.customer("3.01").ask("chat", WITH_PDF).status_code == 200


def test_an_engine_that_reports_as_it_goes_is_stopped_before_the_credit_is_passed(deploy, upstream):
    customer = deploy(config_for(upstream, "vllm")).customer("0.000113")
    upstream.will(Reply(events=[chunk(" cat" * 3, usage=usage(13, 3 * n)) for n in range(1, 99)], pause=0.01))
    assert customer.ask(max_tokens=None).json()["choices"][0]["finish_reason"] == "length"
    [row] = customer.log()
    assert (row["write_off"], row["usage"]["output"] > 30) == ("0", True)


def trial_of(deployment):
    key = deployment.customer().http.post("/api/agent-key").json()["key"]
    return Customer(deployment, None, key)


def test_a_trial_key_is_asked_for_max_tokens_where_reasoning_is_unseen(deploy, upstream):
    trial = trial_of(deploy(config_for(upstream, "openai", **GPT) | {"trial": {"enabled": True}}))
    refused = trial.ask(max_tokens=None)
    assert (refused.status_code, refused.json()["error"]["param"]) == (429, "max_tokens")
    assert not upstream.requests
    assert trial.ask(max_tokens=5000).status_code == 200


def test_only_a_minted_team_is_a_trial_and_only_until_it_is_topped_up(deploy, upstream):
    config = config_for(upstream, "openai", **GPT) | {"trial": {"enabled": True}}
    config["models"]["private"] = config["models"]["m"] | {"published": False}
    deployment = deploy(config)

    def statuses(customer):
        return customer.ask(max_tokens=None).status_code, customer.ask(model="private").status_code

    trial = trial_of(deployment)
    assert statuses(trial) == (429, 400)
    with deployment.transaction() as tx:
        (name,) = [team.name for team in tx.teams() if team.has_trial]
    deployment.run("teams", "credit", name, "2")
    assert statuses(trial) == (200, 200)
    deployment.run("teams", "create", "trial-lawyers", "--credit", "0.01")
    key = deployment.run("keys", "create", "--team", "trial-lawyers").strip()
    assert statuses(Customer(deployment, None, key)) == (429, 200)


def test_a_route_that_turns_out_to_reason_unseen_is_treated_so(deploy, upstream):
    deployment = deploy(config_for(upstream) | {"trial": {"enabled": True}})
    trial = trial_of(deployment)
    assert trial.ask(max_tokens=None).status_code == 200
    upstream.will(Reply(usage=Tokens(13, 902, reasoning=900)))
    deployment.customer().ask(max_tokens=1000)
    assert trial.ask(max_tokens=None).status_code == 429


def test_a_batch_leaves_half_of_the_credit_to_live_calls(deploy, upstream, gate):
    config = config_for(upstream, "vllm") | {"batches": {"concurrency": 16}}
    customer = deploy(config | {"server": {"credit_wait_seconds": 0}}).customer("0.017")
    upstream.default = lambda seen: Reply(gate=None if "live" in str(seen.body) else gate)
    batch = start(customer, numbered(16, max_tokens=1000))
    eventually(lambda: len(upstream.requests) == 4)
    with ThreadPoolExecutor(4) as pool:
        live = list(pool.map(lambda _: customer.ask("chat", "live", max_tokens=1000), range(4)))
    assert [(each.status_code, each.headers.get("x-granted-max-tokens")) for each in live] == [
        (200, None)
    ] * 4
    assert held(customer) <= Decimal("0.0085")
    gate.set()
    assert ended(customer, batch).request_counts.completed == 16


def test_a_batchs_slices_pass_its_half_only_for_what_is_written(deploy, upstream, gate, monkeypatch):
    reads, admit = set(), Meter.admit

    async def once_all_have_begun(meter, fragments):
        """Or the first lines' growth could keep the last from starting."""
        while len(upstream.requests) < 8:  # noqa: ASYNC110 (they are noted by another thread)
            await asyncio.sleep(0.01)
        return await admit(meter, fragments)

    monkeypatch.setattr(Meter, "admit", once_all_have_begun)
    monkeypatch.setattr(reply.Reply, "progressed", lambda upstream_reply: reads.add(upstream_reply))
    customer = deploy(config_for(upstream, "vllm")).customer("0.04")
    upstream.default = Reply(" cat" * 2000, piece=2400, usage=Tokens(10, 2000), gate=gate, gate_after=2)
    batch = start(customer, numbered(8, max_tokens=None))
    eventually(lambda: len(reads) == 8)
    assert held(customer) <= Decimal("0.02")  # they have written $0.0096
    gate.set()
    answers = results(customer, ended(customer, batch).output_file_id)
    assert [each["response"]["body"]["choices"][0]["finish_reason"] for each in answers] == ["stop"] * 8
    assert (customer.account()["spent"], held(customer)) == ("0.03208", 0)
