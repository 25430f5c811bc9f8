import json
from decimal import Decimal

import openai
import pytest
from openai.types import Completion, CreateEmbeddingResponse, ModerationCreateResponse
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from support.batches import counts, ended, jsonl, numbered, prompt_of, request, results, run, start, until
from support.checkout import CASES
from support.gateway import PRICE, config_for, eventually
from support.llama import small_engine
from support.upstream import Reply, Tokens
from tollway.gateway.resources.batches import input_file

FAULTS = json.loads((CASES / "faults.json").read_text())


def faults(batch):
    return [(error.line, error.code, error.param) for error in batch.errors.data]


def unanswered(customer, batch):
    failed = results(customer, batch.error_file_id)
    assert all(result["response"] is None for result in failed)
    return [(result["custom_id"], result["error"]["code"]) for result in failed]


@pytest.mark.both_stores
def test_a_batch_answers_each_line_in_order_and_charges_it(gateway, upstream):
    upstream.default = lambda seen: Reply(prompt_of(seen), usage=Tokens(10, 5, cached=4, reasoning=2))
    ids = [f"n{number}" for number in range(30)] + ["报告 🙂", "a\u2028b\x85\x00"]
    expiry = {"anchor": "created_at", "seconds": 7200}
    created = start(gateway, map(request, ids), metadata={"job": "bins"}, output_expires_after=expiry)
    assert (created.status, created.expires_at) == ("validating", created.created_at + 24 * 3600)

    batch = ended(gateway, created)
    assert (batch.status, counts(batch), batch.model) == ("completed", (32, 32, 0), "m")
    assert (batch.metadata, batch.errors, batch.error_file_id) == ({"job": "bins"}, None, None)
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    assert batch.usage.to_dict() == {
        "input_tokens": 32 * 14,
        "input_tokens_details": {"cached_tokens": 32 * 4},
        "output_tokens": 32 * 5,
        "output_tokens_details": {"reasoning_tokens": 32 * 2},
        "total_tokens": 32 * 19,
    }
    output = gateway.openai.files.retrieve(batch.output_file_id)
    assert (output.purpose, output.expires_at) == ("batch_output", output.created_at + 7200)

    answers = results(gateway, output.id)
    assert [answer["custom_id"] for answer in answers] == ids
    assert [answer["response"]["body"]["choices"][0]["message"]["content"] for answer in answers] == ids
    charges = {entry["inference_id"]: entry["cost"] for entry in gateway.log()}
    assert charges == {answer["response"]["request_id"]: "0.000024" for answer in answers}


@pytest.mark.parametrize(
    ("endpoint", "task", "body", "shape"),
    [
        ("/v1/chat/completions", "chat", {}, ChatCompletion),
        ("/v1/responses", "chat", {"input": "Bins?"}, Response),
        ("/v1/completions", "chat", {"prompt": "Bins"}, Completion),
        ("/v1/embeddings", "embedding", {"input": ["bin", "box"]}, CreateEmbeddingResponse),
        ("/v1/moderations", "moderation", {"input": "bin"}, ModerationCreateResponse),
    ],
)
def test_each_endpoint_answers_and_charges_a_line_as_it_does_a_caller(serve, endpoint, task, body, shape):
    customer = serve("openai", task=task, price=PRICE if task == "chat" else {"input": "1"})
    line = request("a", endpoint, **body)
    live = customer.http.post(endpoint, json=line["body"]).raise_for_status().json()
    batch = run(customer, [line], endpoint)

    [answer] = results(customer, batch.output_file_id)
    shape.model_validate(answer["response"]["body"])
    assert answer["response"]["body"].keys() == live.keys()
    assert batch.usage.total_tokens == live.get("usage", {}).get("total_tokens", 0)
    direct, batched = ((entry["operation"], entry["usage"], entry["cost"]) for entry in customer.log())
    assert batched == direct


def test_azures_client_runs_a_batch(gateway):
    options = {"azure_endpoint": gateway.url, "api_key": gateway.key, "api_version": "2024-10-21"}
    with openai.AzureOpenAI(**options, _strict_response_validation=True) as gateway.openai:
        batch = run(gateway, [request("a", "/chat/completions"), request("b")], "/chat/completions")
        assert [answer["custom_id"] for answer in results(gateway, batch.output_file_id)] == ["a", "b"]


def test_one_reader_checks_routes_and_charges_a_file_with_a_byte_order_mark(gateway, upstream):
    [case] = [case for case in FAULTS if case["dialect"] == "openai_batch"]
    batch = run(gateway, case["input"]["request"]["raw_file"].encode())
    assert (batch.status, counts(batch), batch.model) == ("completed", (1, 1, 0), "m")
    assert [prompt_of(seen) for seen in upstream.requests] == ["Check bins A and B."]
    assert [(entry["model"], entry["status"]) for entry in gateway.log()] == [("m", 200)]


@pytest.mark.both_stores
def test_a_file_with_bad_lines_fails_before_anything_is_spent_and_names_each(gateway, upstream):
    lines = [request("a"), request("b") | {"method": "GET"}, request("c", "/v1/embeddings"), request("a")]
    lines += [request("d") | {"custom_id": 7}, {"custom_id": "e", "method": "POST", "url": lines[0]["url"]}]
    batch = run(gateway, b"\n" + jsonl(lines) + b"{oops\n")
    assert (batch.status, batch.output_file_id, upstream.requests) == ("failed", None, [])
    assert faults(batch) == [
        (3, "invalid_request", "method"),
        (4, "url_mismatch", "url"),
        (5, "duplicate_custom_id", "custom_id"),
        (6, "invalid_request", "custom_id"),
        (7, "invalid_request", "body"),
        (8, "invalid_json_line", None),
    ]
    assert batch.errors.data[2].message == "line 5: custom_id: line 2 has the same one"


def test_a_file_may_be_neither_empty_nor_too_long_and_its_faults_are_capped(gateway, monkeypatch):
    assert faults(run(gateway, b"\r\n \n")) == [(None, "empty_file", None)]
    assert [line for line, *_ in faults(run(gateway, b"x\n" * 1000))] == list(range(1, 101))
    monkeypatch.setattr(input_file, "MAX_LINES", 3)
    assert faults(run(gateway, numbered(5))) == [(4, "too_many_lines", None)]
    assert counts(run(gateway, numbered(3))) == (3, 3, 0)


def test_a_bad_body_fails_its_own_line_with_the_live_routes_refusal(serve):
    customer = serve(context_window=200)
    deep = json.loads("[" * 120 + "]" * 120)
    bad = [request("a", temperature="hot"), request("b", model="n"), request("c", unknown=deep)]
    bad.append(request("d", messages=[{"role": "user", "content": "bin " * 5000}]))
    batch = run(customer, [*bad, request("good", stream=False)])
    assert (batch.status, counts(batch), batch.model) == ("completed", (5, 1, 4), None)

    refused = [result["response"] for result in results(customer, batch.error_file_id)]
    live = [customer.http.post(line["url"], json=line["body"]) for line in bad]
    assert [each["status_code"] for each in refused] == [400] * 4
    assert [each["body"] for each in refused[:3]] == [each.json() for each in live[:3]]
    assert refused[3]["body"]["error"]["code"] == live[3].json()["error"]["code"] == "CONTEXT_LENGTH_EXCEEDED"


def test_a_line_that_asks_for_a_stream_fails_the_batch_before_anything_is_spent(gateway, upstream):
    batch = run(gateway, [request("good"), request("streamed", stream=True)])
    [error] = batch.errors.data
    assert (batch.status, upstream.requests) == ("failed", [])
    assert (error.code, error.line, error.param) == ("streaming_unsupported", 2, "body.stream")


def test_creating_needs_a_batch_file_and_a_known_endpoint(gateway):
    file = gateway.openai.files.create(file=("a", b"{}"), purpose="assistants")
    body = {"input_file_id": file.id, "endpoint": "/v1/responses", "completion_window": "24h"}
    changes = [{}, {"input_file_id": "file-x"}, {"endpoint": "/v1/videos"}, {"completion_window": "1h"}]
    answers = [gateway.http.post("/v1/batches", json=body | change) for change in changes]
    assert [(answer.status_code, answer.json()["error"].get("param")) for answer in answers] == [
        (400, "input_file_id"),
        (404, None),
        (400, "endpoint"),
        (400, "completion_window"),
    ]


def test_batches_are_paged_newest_first(gateway):
    ids = [start(gateway, b"").id for _ in range(5)]
    assert [batch.id for batch in gateway.openai.batches.list(limit=2)] == ids[::-1]


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([Reply(status=500), Reply(status=429), Reply(status=502), Reply()], 200),
        ([Reply(status=500)] * 4, 503),
        ([Reply(status=401)], 503),
        ([Reply(status=400)], 400),
    ],
)
def test_only_a_fault_that_may_pass_is_retried_and_only_thrice(gateway, upstream, replies, status):
    upstream.will(*replies)
    batch = run(gateway, numbered(1))
    [result] = results(gateway, batch.output_file_id or batch.error_file_id)
    assert (result["response"]["status_code"], len(upstream.requests)) == (status, len(replies))
    assert sum(entry["cost"] != "0" for entry in gateway.log()) == (status == 200)


def test_the_discount_is_published_held_charged_and_logged(deploy, upstream, gate):
    deployment = deploy(config_for(upstream) | {"batches": {"discount": "0.25"}})
    customer = deployment.customer()
    assert customer.http.get("/api/catalog").json()["batchDiscount"] == 0.25
    upstream.default = Reply(usage=Tokens(10, 5), gate=gate)
    batch = start(customer, [request("a", max_tokens=100_000)])
    eventually(lambda: upstream.requests)
    assert Decimal("0.15") < Decimal(customer.account()["held"]) < Decimal("0.16")

    gate.set()
    ended(customer, batch)
    customer.ask()
    charges = [(entry["cost"], entry["rates"]["output"]) for entry in customer.log()]
    assert charges == [("0.000015", "1.5"), ("0.00002", "2")]
    assert deployment.run("audit").startswith("Clean")


@pytest.mark.parametrize("limit", [("--rpm", "6"), ("--tpm", "6400")])
def test_a_batch_waits_at_half_of_a_limit_without_logging_and_leaves_the_rest(gateway, upstream, limit):
    upstream.default = Reply(usage=Tokens(10, 990))
    customer = gateway.deployment.customer("1", *limit)
    batch = start(customer, numbered(6, max_tokens=1000))
    until(customer, batch, lambda current: counts(current)[1] >= 3)
    assert [customer.ask(max_tokens=1000).status_code for _ in range(4)] == [200, 200, 200, 429]
    assert counts(customer.openai.batches.retrieve(batch.id)) == (6, 3, 0)

    with customer.deployment.transaction() as tx:
        tx.run("delete from traffic")  # the minute has passed
    assert counts(ended(customer, batch)) == (6, 6, 0)
    assert sorted(entry["status"] for entry in customer.log()) == [200] * 9 + [429]


def test_a_line_that_could_never_fit_a_batchs_share_fails_and_says_so(gateway):
    customer = gateway.deployment.customer("1", "--tpm", "1000")
    batch = run(customer, [request("large", max_tokens=600), request("small")])
    [result] = results(customer, batch.error_file_id)
    assert (counts(batch), result["response"]["status_code"]) == ((2, 1, 1), 429)
    assert "a batch's share of 500 a minute" in result["response"]["body"]["error"]["message"]


def test_when_credit_runs_out_the_remaining_lines_fail_and_say_why(gateway, upstream):
    upstream.default = Reply(usage=Tokens(10, 20))
    customer = gateway.deployment.customer("0.00015")
    batch = run(customer, numbered(200))
    assert (batch.status, counts(batch)) == ("completed", (200, 3, 197))
    assert faults(batch) == [(None, "insufficient_quota", None)]
    assert {code for _, code in unanswered(customer, batch)} == {"insufficient_quota"}
    assert customer.account()["balance"] == "0"
    assert len(customer.log()) <= 3 + 8


def cancel(customer, batch):
    for _ in range(2):
        assert customer.openai.batches.cancel(batch.id).status == "cancelling"


def expire(customer, batch):
    with customer.deployment.transaction() as tx:
        data = json.dumps(batch.to_dict() | {"expires_at": batch.created_at})
        tx.run("update objects set data = ? where id = ?", data, batch.id)


def delete_input(customer, batch):
    customer.openai.files.delete(batch.input_file_id)


def revoke_key(customer, batch):
    with customer.deployment.transaction() as tx:
        tx.run("update keys set revoked_at = 1 where team_id = ?", tx.team_named(customer.team).id)
    key = customer.deployment.run("keys", "create", "--team", customer.team).strip()
    customer.openai.api_key = key


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("halt", "status", "code"),
    [
        (cancel, "cancelled", "batch_cancelled"),
        (expire, "expired", "batch_expired"),
        (delete_input, "completed", "input_file_gone"),
        (revoke_key, "completed", "invalid_api_key"),
    ],
)
def test_a_halted_batch_keeps_the_lines_that_began_and_accounts_for_the_rest(
    gateway, upstream, gate, halt, status, code
):
    upstream.will(Reply(), Reply())
    upstream.default = Reply(gate=gate)
    batch = start(gateway, numbered(30))
    eventually(lambda: len(upstream.requests) == 2 + 8)
    halt(gateway, until(gateway, batch, lambda current: counts(current) == (30, 2, 0)))
    gate.set()

    batch = ended(gateway, batch)
    assert (batch.status, counts(batch), len(upstream.requests)) == (status, (30, 10, 20), 10)
    assert getattr(batch, f"{status}_at") >= batch.created_at
    assert len(results(gateway, batch.output_file_id)) == len(gateway.log()) == 10
    assert unanswered(gateway, batch) == [(f"n{number}", code) for number in range(10, 30)]


def test_cancelling_ends_a_wait_for_a_limit_but_not_a_finished_batch(gateway):
    customer = gateway.deployment.customer("1", "--rpm", "4")
    finished = run(customer, numbered(1))
    with pytest.raises(openai.BadRequestError, match="status is completed"):
        customer.openai.batches.cancel(finished.id)

    batch = until(customer, start(customer, numbered(20)), lambda current: counts(current)[1])
    batch = ended(customer, customer.openai.batches.cancel(batch.id))
    assert (batch.status, counts(batch)) == ("cancelled", (20, 1, 19))


def test_results_count_against_the_quota_until_their_files_are_deleted(deploy, upstream):
    deployment = deploy(config_for(upstream) | {"storage": {"quota_bytes": 50_000}})
    customer = deployment.customer()
    upstream.default = Reply("x" * 10_000)
    batch = run(customer, numbered(40))
    assert faults(batch) == [(None, "storage_quota_exceeded", None)]
    assert 4 <= len(results(customer, batch.output_file_id)) == len(customer.log()) <= 4 + 8

    for file in customer.openai.files.list():
        customer.openai.files.delete(file.id)
    assert not list(deployment.data.glob("blobs/*"))
    assert customer.openai.files.create(file=("a", b"a" * 48_000), purpose="batch").bytes == 48_000

    def lines_kept():
        with deployment.transaction() as tx:
            return tx.one("select count(*) from batch_lines")[0]

    eventually(lambda: lines_kept() == 0)


@pytest.mark.model
def test_a_batch_completes_on_a_real_model(deploy, tmp_path, monkeypatch):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    lines = [request(f"What is the capital of {country}?", temperature=0) for country in capitals]
    with small_engine(tmp_path) as engine:
        monkeypatch.setenv("ENGINE_KEY", engine.api_key)
        llama = {"kind": "llama.cpp", "base_url": engine.base_url, "api_key_env": "ENGINE_KEY"}
        model = {"routes": [{"upstream": "llama"}], "price": PRICE}
        customer = deploy({"upstreams": {"llama": llama}, "models": {"m": model}}).customer()
        batch = run(customer, lines)

    for capital, answer in zip(capitals.values(), results(customer, batch.output_file_id), strict=True):
        assert capital in answer["response"]["body"]["choices"][0]["message"]["content"]
    cost = Decimal(batch.usage.input_tokens + 2 * batch.usage.output_tokens) / 10**6
    assert Decimal(customer.account()["spent"]) == cost > 0
