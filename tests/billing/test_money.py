from decimal import Decimal

import pytest

from support.crowd import Crowd
from support.gateway import GENERATIONS, Customer, config_for, events, eventually, generation
from support.money import chunk, usage
from support.upstream import Reply, Tokens
from tollway.gateway.store import backend

pytestmark = pytest.mark.both_stores

PROMPT_TOKENS = 13  # of the default request, by the scripted upstream's tokenizer
WORST_CASE = Decimal(PROMPT_TOKENS * 1 + 100 * 2) / 10**6
every_dialect = pytest.mark.parametrize("dialect", GENERATIONS)


@every_dialect
def test_the_cost_has_no_float_noise_in_the_header_or_the_log(serve, upstream, dialect):
    customer = serve(price={"input": "0.10", "output": "0.20"})
    upstream.default = Reply(usage=Tokens(1, 1))
    responses = [customer.ask(dialect) for _ in range(3)]
    assert [response.headers["x-response-cost"] for response in responses] == ["0.0000003"] * 3
    assert [response.headers["x-key-spend"] for response in responses] == [
        "0.0000003",
        "0.0000006",
        "0.0000009",
    ]
    logged = {row["inference_id"]: row["cost"] for row in customer.log()}
    assert logged == {response.headers["inference-id"]: "0.0000003" for response in responses}
    assert customer.account()["balance"] == "99.9999991"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("rates", "cost"),
    [({"cached_input": "0.1", "cache_write": "1.25"}, "0.0003375"), ({}, "0.00102")],
    ids=["own rates", "at the input rate"],
)
def test_cache_reads_and_writes_are_kept_apart(serve, upstream, rates, cost, stream):
    customer = serve(price={"input": "1", "output": "2", **rates})
    upstream.will(Reply(usage=Tokens(input=50, cached=800, cache_write=150, output=10)))
    customer.ask(stream=stream)
    [row] = customer.log()
    assert row["usage"] == {"input": 50, "cached_input": 800, "cache_write": 150, "output": 10}
    assert row["cost"] == cost


def test_a_balance_beyond_64_bits_stays_exact(gateway, upstream):
    rich = gateway.deployment.customer("999999999999.000000000001")
    upstream.will(Reply("", usage=Tokens(1, 0)))
    rich.ask()
    assert rich.account()["balance"] == "999999999998.999999000001"


def test_usage_that_follows_the_finish_chunk_is_billed_and_rides_on_ours(gateway, upstream):
    upstream.will(
        Reply(events=[chunk("Done"), chunk(finish="stop"), {"choices": [], "usage": usage(12, 2)}, "[DONE]"])
    )
    last = events(gateway.ask(stream=True))[-2]
    assert last["choices"][0]["finish_reason"] == "stop"
    assert (last["usage"]["prompt_tokens"], last["usage"]["completion_tokens"]) == (12, 2)
    assert [(row["cost"], row["usage_source"]) for row in gateway.log()] == [("0.000016", "reported")]


def test_an_answer_without_usage_is_counted_by_us(serve, upstream):
    customer = serve("vllm")
    upstream.will(Reply(events=[chunk("one two three"), chunk(finish="stop"), "[DONE]"]))
    shown = events(customer.ask(stream=True))[-2]["usage"]
    assert (shown["prompt_tokens"], shown["completion_tokens"]) == (PROMPT_TOKENS, 3)
    assert [(row["cost"], row["usage_source"]) for row in customer.log()] == [("0.000019", "counted")]


def test_llama_cpp_is_charged_for_every_choice_and_one_prompt(serve, upstream):
    customer = serve("llama.cpp")
    ends = [{"choices": [{"index": i, "delta": {"content": "a"}, "finish_reason": "stop"}]} for i in range(2)]
    upstream.will(Reply(events=[ends[0], {"usage": usage(12, 3)}, ends[1], {"usage": usage(12, 4)}]))
    assert customer.ask(n=2).json()["usage"]["total_tokens"] == 12 + 3 + 4


@pytest.mark.parametrize(("price", "header"), [(None, None), ({"input": "0", "output": "0"}, "0")])
def test_unpriced_and_free_models_need_no_credit(deploy, upstream, price, header):
    customer = deploy(config_for(upstream, price=price)).customer("0")
    response = customer.ask()
    assert (response.status_code, response.headers.get("x-response-cost")) == (200, header)


@every_dialect
def test_no_credit_is_a_final_429_until_a_top_up(gateway, upstream, dialect):
    customer = gateway.deployment.customer("0")
    refused = customer.ask(dialect)
    error = refused.json()["error"]
    assert (refused.status_code, error["type"], error["code"]) == (429, *["insufficient_quota"] * 2)
    assert refused.headers["x-should-retry"] == "false"
    assert not upstream.requests
    customer.deployment.run("teams", "credit", customer.team, "1")
    assert customer.ask(dialect).status_code == 200


@pytest.mark.parametrize(("n", "granted"), [(1, 43), (3, 14)])
def test_max_tokens_is_lowered_to_what_the_balance_pays_for_all_choices(deploy, upstream, n, granted):
    customer = deploy(config_for(upstream, "vllm")).customer("0.0001")
    response = customer.ask(max_tokens=500, n=n)
    assert upstream.body["max_tokens"] == granted == (100 - PROMPT_TOKENS) // (2 * n)
    assert response.headers["x-granted-max-tokens"] == str(granted)


def test_a_key_budget_binds_that_key_alone(deploy, upstream):
    deployment = deploy(config_for(upstream, "vllm"))
    capped = deployment.customer(key_options=("--budget", "0.00002"))
    assert capped.ask().headers["x-granted-max-tokens"] == "3"
    refused = capped.ask()
    assert (refused.status_code, refused.headers["x-key-spend"]) == (429, "0.000017")
    assert "key's budget" in refused.json()["error"]["message"]
    sibling = Customer(
        deployment, capped.team, deployment.run("keys", "create", "--team", capped.team).strip()
    )
    assert sibling.ask().headers["x-key-spend"] == "0.000017"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_without_max_tokens_a_small_balance_ends_the_answer_as_a_length_stop(
    deploy, upstream, dialect, stream
):
    customer = deploy(config_for(upstream, "vllm")).customer("0.000053")
    upstream.will(Reply(" cat" * 500, piece=4, stall_after=400))
    response = customer.ask(dialect, max_tokens=None, stream=stream)
    assert upstream.body["stream"]
    assert "max_tokens" not in upstream.body
    assert '"length"' in response.text if dialect == "chat" else '"max_output_tokens"}' in response.text
    if not stream:
        assert response.text.count(" cat") == 20
    [row] = customer.log()
    assert (row["cost"], row["write_off"], row["usage"]["output"]) == ("0.000053", "0", 20)
    assert upstream.requests[0].hung_up.wait(30)


def test_without_max_tokens_a_large_balance_is_neither_streamed_nor_all_held(serve, upstream, gate):
    customer = serve(context_window=1016)
    upstream.default = Reply(gate=gate)
    crowd = Crowd([customer.url], customer.key, 2, max_tokens=None)
    eventually(lambda: len(upstream.requests) == 2)
    assert Decimal("0.004") < Decimal(customer.account()["held"]) < Decimal("0.006")  # two windows
    gate.set()
    assert [result.status for result in crowd.wait()] == [200, 200]
    assert not any(seen.body.get("stream") for seen in upstream.requests)


def test_an_upstream_that_ignores_the_cap_is_the_operators_loss(deploy, upstream):
    customer = deploy(config_for(upstream, "vllm")).customer("0.001")
    upstream.will(Reply(usage=Tokens(1000, 1000)))
    assert customer.ask().headers["x-response-cost"] == "0.001"
    assert [(row["cost"], row["write_off"]) for row in customer.log()] == [("0.001", "0.002")]
    assert customer.account()["balance"] == "0"
    assert "Clean" in customer.deployment.run("audit")


def test_holds_that_rest_on_a_bound_do_not_crowd_others_out(deploy, upstream, gate):
    config = config_for(upstream, "vllm") | {"server": {"credit_wait_seconds": 0}}
    customer = deploy(config).customer(str(30 * WORST_CASE))
    upstream.default = Reply(gate=gate)
    crowd = Crowd([customer.url], customer.key, 40)
    eventually(lambda: len(upstream.requests) + len(crowd.results) == 40)
    assert len(upstream.requests) == 30
    assert {(result.status, result.code, result.headers["retry-after"]) for result in crowd.results} == {
        (429, "credit_held", "1")
    }
    assert Decimal(customer.account()["held"]) == 30 * WORST_CASE
    gate.set()
    crowd.wait()
    assert customer.account()["held"] == "0"


def test_a_new_price_leaves_old_charges_as_they_were(deploy, upstream, tmp_path):
    upstream.default = Reply("", usage=Tokens(10, 0))
    before = deploy(config_for(upstream), tmp_path).customer()
    before.ask()
    after = deploy(config_for(upstream, price={"input": "7", "output": "7"}), tmp_path)
    Customer(after, before.team, before.key).ask()
    assert [(row["rates"]["input"], row["cost"]) for row in before.log()] == [
        ("1", "0.00001"),
        ("7", "0.00007"),
    ]
    assert "spent $0.00008" in after.run("audit")


@pytest.mark.parametrize(
    ("tampering", "finding"),
    [
        ("update teams set spent = '1'", "spent is stored as $0.000000000001, but comes to $0.000017"),
        ("update teams set credit = '5' || credit", "credit is stored as $5100, but comes to $100"),
        ("update keys set held = '7'", "key 1: held"),
        ("update requests set usage = '{\"output\": 1}'", "is stored as $0.000017, but comes to $0.000002"),
    ],
)
def test_the_audit_finds_what_does_not_add_up(serve, tampering, finding):
    customer = serve()
    customer.ask()
    with customer.deployment.transaction() as tx:
        tx.run(tampering)
    assert finding in customer.deployment.run("audit", status=1)


@pytest.fixture
def impatient(monkeypatch, deploy, upstream):
    with monkeypatch.context() as patch:
        patch.setattr(backend, "LOCK_TIMEOUT", 0.2)
        deployment = deploy(config_for(upstream))
    return deployment.customer()


def test_while_the_store_cannot_be_written_no_paid_work_starts(impatient, upstream):
    with impatient.deployment.transaction():
        results = Crowd([impatient.url], impatient.key, 500, at_once=100).wait()
    assert {(result.status, result.code) for result in results} == {(503, "store_unavailable")}
    assert not upstream.requests
    assert impatient.ask().status_code == 200
    assert len(impatient.log()) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_a_finished_answer_waits_for_the_store_to_come_back(impatient, upstream, gate, stream, monkeypatch):
    monkeypatch.setattr("tollway.gateway.billing.ledger.SETTLE_TIMEOUT", 600)
    upstream.will(Reply(gate=gate))
    crowd = Crowd([impatient.url], impatient.key, 1, stream=stream)
    eventually(lambda: upstream.requests)
    with impatient.deployment.transaction():
        gate.set()
        eventually(lambda: impatient.http.get("/api/ready").status_code == 503)
        assert not crowd.results
    [result] = crowd.wait()
    assert (result.status, '"error"' in result.text) == (200, False)
    assert [row["cost"] for row in impatient.log()] == ["0.000017"]


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_waited_in_vain_is_an_error_and_written_off(
    impatient, upstream, gate, stream, monkeypatch
):
    monkeypatch.setattr("tollway.gateway.billing.ledger.SETTLE_TIMEOUT", 0)
    upstream.will(Reply(gate=gate))
    crowd = Crowd([impatient.url], impatient.key, 1, stream=stream)
    eventually(lambda: upstream.requests)
    with impatient.deployment.transaction():
        gate.set()
        [result] = crowd.wait()
    assert "store_unavailable" in result.text
    assert ("Don" in result.text) == stream
    assert [(row["cost"], row["write_off"]) for row in eventually(impatient.log)] == [("0", "0.000017")]
    assert impatient.account()["held"] == "0"
    assert "Clean" in impatient.deployment.run("audit")


def test_credit_and_a_rate_limit_that_cover_the_counted_figure_admit_a_request(serve):
    deployment = serve().deployment
    text = "The bins are counted every morning before the doors open. " * 200
    figure = (
        deployment.customer()
        .http.post("/v1/messages/count_tokens", json=generation("messages", text)[1])
        .json()["input_tokens"]
    )
    customer = deployment.customer(str(Decimal(figure + 2) / 10**6), "--tpm", str(figure))
    assert customer.ask("chat", text, max_tokens=1).status_code == 200


def test_two_processes_let_three_of_200_run_on_credit_for_three(launch, upstream, gate):
    config = config_for(upstream, "vllm") | {"server": {"credit_wait_seconds": 0}}
    servers = [launch(config) for _ in range(2)]
    customer = servers[0].customer(str(3 * WORST_CASE))
    upstream.default = Reply(gate=gate, usage=Tokens(PROMPT_TOKENS, 100))
    crowd = Crowd([server.url for server in servers], customer.key, 200)
    eventually(lambda: len(upstream.requests) + len(crowd.results) == 200, timeout=120)
    gate.set()
    assert sorted(result.status for result in crowd.wait()) == [200] * 3 + [429] * 197
    assert (customer.account()["balance"], customer.account()["held"]) == ("0", "0")
    assert [row["outcome"] for row in customer.log() if row["status"] != 429] == ["completed"] * 3


def test_after_kill_9_every_charge_that_a_client_saw_is_logged_once(launch, upstream, gate, monkeypatch):
    server = launch(config_for(upstream))
    customer = server.customer()
    upstream.will(Reply(gate=gate))
    Crowd([server.url], customer.key, 1)  # its hold is certain to be open at the kill
    eventually(lambda: upstream.requests)
    upstream.default = Reply(pause=0.005)
    whole, streamed = (
        Crowd([server.url], customer.key, 5000, at_once=15, stream=stream) for stream in (False, True)
    )
    eventually(lambda: len(whole.results) > 100 and len(streamed.results) > 50)
    server.kill()
    whole.stopping = streamed.stopping = True
    seen = {
        result.headers["inference-id"]: result.headers["x-response-cost"]
        for result in whole.wait()
        if result.status
    }
    seen |= {
        result.headers["inference-id"]: "0.000017" for result in streamed.wait() if "[DONE]" in result.text
    }

    rows = customer.log()
    logged = {row["inference_id"]: row["cost"] for row in rows}
    assert len(logged) == len(rows)
    assert seen.items() <= logged.items()
    assert "Clean" in server.run("audit")

    assert customer.account()["held"] != "0"
    monkeypatch.setattr("tollway.gateway.billing.ledger.PRESUMED_DEAD", 0)  # as if that time had passed
    assert customer.account()["held"] == "0"
    assert {row["cost"] for row in customer.log() if row["outcome"] == "lost"} == {"0"}
    assert "Clean" in server.run("audit")


@pytest.mark.parametrize(
    ("script", "billed"),
    [
        ([chunk(usage=usage(10, 0)), chunk(" cat" * 50, "stop")], (10, 50)),
        ([chunk(" cat", "stop", usage=usage(10, 500)), {"usage": usage(0, 0)}], (10, 500)),
    ],
    ids=["a stale report", "zeros after a report"],
)
def test_odd_reports_do_not_make_output_free(gateway, upstream, script, billed):
    upstream.will(Reply(events=script))
    gateway.ask(stream=True)
    assert [(row["usage"]["input"], row["usage"]["output"]) for row in gateway.log()] == [billed]


def test_a_stream_that_loses_only_its_end_is_whole(gateway, upstream, breaking):
    upstream.will(breaking(1, events=[chunk("Hi", "stop", usage=usage(13, 2)), "[DONE]"]))
    assert events(gateway.ask(stream=True))[-1] == "[DONE]"
    assert gateway.account()["spent"] == "0.000017"


def test_a_metered_answer_that_comes_in_one_piece_is_cut_and_not_dropped(deploy, upstream):
    upstream.will(Reply(" cat" * 500, piece=2000))
    response = deploy(config_for(upstream, "vllm")).customer("0.000053").ask(max_tokens=None)
    assert (response.text.count(" cat"), response.headers["x-response-cost"]) == (20, "0.000053")
