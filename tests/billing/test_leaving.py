"""A caller who leaves pays for what the upstream did, and whatever it did shows in the log."""

import base64
from decimal import Decimal
from types import SimpleNamespace

import orjson
import pytest

from support.gateway import GENERATIONS, config_for, eventually
from support.money import chunk, hung_up_on, leave_after, noticed_the_hang_up, usage
from support.upstream import Reply, Tokens
from tollway.gateway.tasks.chat import prompt_cache
from tollway.gateway.tasks.chat.reader import AnswerReader

PRICE = {"input": "1.75", "cached_input": "0.175", "output": "14"}
PROMPT_TOKENS = 13
LONG = "The bins are counted every morning before the doors open. " * 2000
PDF = "data:application/pdf;base64," + base64.b64encode(b"%PDF-1.7" + bytes(4 * 2**20)).decode()
WITH_PDF = [{"type": "text", "text": "Sum it up."}, {"type": "file", "file": {"file_data": PDF}}]
every_dialect = pytest.mark.parametrize("dialect", GENERATIONS)


def only_row(customer, *fields):
    [row] = eventually(customer.log)
    assert customer.account()["held"] == "0"
    assert "Clean" in customer.deployment.run("audit")
    return tuple(row[field] for field in fields)


@pytest.mark.usefixtures("reads_on_for_ever")
@every_dialect
def test_leaving_after_the_last_word_pays_for_the_unseen_reasoning(serve, upstream, gate, dialect):
    customer = serve(price=PRICE)
    used = Tokens(13, 20_002, reasoning=20_000)
    upstream.will(Reply("The end", piece=7, usage=used, gate=gate, gate_after=2))
    leave_after(customer, "end", dialect, max_tokens=30_000)
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "outcome", "usage_source", "cost") == ("abandoned", "reported", "0.28005075")


@pytest.mark.usefixtures("reads_on_for_ever")
@pytest.mark.parametrize("gate_after", [None, 0], ids=["before the headers", "after the headers"])
def test_leaving_before_the_first_output_pays_what_is_then_reported(serve, upstream, gate, gate_after):
    customer = serve(price=PRICE)
    upstream.will(Reply(usage=Tokens(150_000, 2), gate=gate, gate_after=gate_after))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests)
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "outcome", "usage_source", "cost") == ("abandoned", "reported", "0.262528")


@pytest.mark.usefixtures("no_report_comes")
@pytest.mark.parametrize(("gate_after", "billed"), [(0, ("0.000013", "0")), (None, ("0", "0.000013"))])
def test_with_no_report_the_prompt_is_charged_once_accepted_and_else_written_off(
    serve, upstream, gate, called, gate_after, billed
):
    customer, accepted = serve("llama.cpp"), called(AnswerReader, "next_events")
    upstream.will(Reply(gate=gate, gate_after=gate_after))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests if gate_after is None else accepted.is_set())
    assert only_row(customer, "outcome", "usage_source", "cost", "write_off") == (
        "abandoned",
        "counted",
        *billed,
    )
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.usefixtures("reads_on_for_ever")
@pytest.mark.parametrize("failure", [{"status": 400}, {"status": 500}, {"text": "a b c", "break_after": 2}])
def test_what_would_have_been_free_for_staying_is_free_for_leaving(serve, upstream, gate, failure):
    customer = serve()
    upstream.will(Reply(gate=gate, **failure))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests)
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "cost") == ("0",)
    assert len(upstream.requests) == 1  # nobody waits for a retry


@pytest.mark.usefixtures("no_report_comes")
@every_dialect
def test_with_no_report_what_was_produced_is_counted(serve, upstream, dialect):
    customer = serve("vllm")
    upstream.will(Reply(" cat" * 19 + " dog" + " cat" * 80, piece=4, stall_after=21))
    leave_after(customer, "dog", dialect)
    outcome, source, used, cost = only_row(customer, "outcome", "usage_source", "usage", "cost")
    assert (outcome, source, cost) == ("abandoned", "counted", "0.000053")
    assert (used["input"], used["output"]) == (PROMPT_TOKENS, 20)
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.usefixtures("no_report_comes")
@pytest.mark.both_stores
def test_what_the_team_has_just_sent_is_counted_at_the_cached_rate_by_any_worker(deploy, upstream):
    config = config_for(upstream, "vllm", price=PRICE)
    customer = deploy(config).customer()
    stranger = customer.deployment.customer()
    elsewhere = type(customer)(deploy(config, customer.deployment.data), customer.team, customer.key)
    customer.ask("chat", LONG)
    upstream.default = Reply(" cat" * 4 + " dog" + " cat" * 80, piece=4, stall_after=6)
    shares = []
    for caller, text in ((stranger, LONG), (elsewhere, LONG + "And then?"), (elsewhere, "Now: " + LONG)):
        before = len(caller.log())
        leave_after(caller, "dog", "chat", text)
        used = eventually(lambda caller=caller, before=before: caller.log()[before:])[0]["usage"]
        shares.append(round(used["cached_input"] / (used["input"] + used["cached_input"]), 2))
    assert shares == [0, 1, 0]


@pytest.mark.parametrize("messages", ["messages", "input", "contents", "prompt"])
def test_a_prompts_sections_are_its_fields_as_they_were_sent(messages):
    body = {"é": 1.5, "system": 'a "b"\n', messages: [{"text": "naïve 😀"}], "n": None, "tools": [{}]}
    plan = SimpleNamespace(prompt=SimpleNamespace(body=body, payload=orjson.dumps(body)))
    assert list(map(bytes, prompt_cache._sections(plan))) == [
        orjson.dumps(body[name]) for name in ("system", messages, "tools")
    ]


@pytest.mark.usefixtures("no_report_comes")
def test_no_guess_at_a_file_is_billed(serve, upstream):
    customer = serve(price=PRICE)
    upstream.will(Reply(" cat dog cat", piece=4, stall_after=3))
    leave_after(customer, "dog", "chat", WITH_PDF)
    assert only_row(customer, "usage")[0]["input"] < 50


@pytest.mark.usefixtures("reads_on_for_ever")
@pytest.mark.parametrize(
    ("kind", "script", "billed"),
    [
        ("vllm", [chunk(" cat", usage=usage(7, 1)), chunk(" dog", usage=usage(7, 5))], (7, 0, 5)),
        ("llama.cpp", [chunk(" dog", timings={"cache_n": 4, "prompt_n": 3, "predicted_n": 5})], (3, 4, 5)),
    ],
)
def test_an_engine_that_reports_as_it_goes_is_freed_at_once(serve, upstream, kind, script, billed):
    customer = serve(kind)
    upstream.will(Reply(events=[*script, "[DONE]"], stall_after=len(script)))
    leave_after(customer, "dog")
    source, used = only_row(customer, "usage_source", "usage")
    assert (source, used["input"], used["cached_input"], used["output"]) == ("reported", *billed)
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.usefixtures("reads_on_for_ever")
def test_such_an_engine_is_freed_at_once_before_its_first_output_too(serve, upstream, gate):
    customer = serve("vllm")
    upstream.will(Reply(gate=gate, gate_after=0))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests)
    assert only_row(customer, "cost") == ("0.000013",)
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.usefixtures("no_report_comes")
def test_output_that_followed_the_last_report_is_counted(gateway, upstream):
    script = [chunk(" cat", usage=usage(7, 1)), chunk(" cat dog")]
    upstream.will(Reply(events=[*script, "[DONE]"], stall_after=len(script)))
    leave_after(gateway, "dog")
    source, used = only_row(gateway, "usage_source", "usage")
    assert (source, used["input"], used["output"]) == ("counted", 7, 3)


def test_a_whole_answer_that_nobody_waits_for_is_charged_as_the_upstream_reports(gateway, upstream, gate):
    upstream.will(Reply(gate=gate, usage=Tokens(12, 400)))
    with hung_up_on(gateway, max_tokens=400):
        eventually(lambda: upstream.requests)
    noticed_the_hang_up(gateway)
    gate.set()
    assert only_row(gateway, "cost", "usage_source") == ("0.000812", "reported")


@every_dialect
def test_a_stream_that_the_upstream_breaks_is_written_off(gateway, upstream, breaking, dialect):
    upstream.will(breaking(3, "one two three"))
    assert "connection to the model's server failed" in gateway.ask(dialect, stream=True).text
    *ending, write_off = only_row(gateway, "status", "outcome", "cost", "write_off")
    assert ending == [503, "failed", "0"] and Decimal(write_off) > 0


def test_an_attempt_that_broke_is_written_off_beside_the_one_that_answered(deploy, upstream, breaking):
    customer = deploy(config_for(upstream, "vllm")).customer("0.1")
    upstream.will(breaking(2, " cat" * 9, piece=20), Reply(usage=Tokens(13, 2)))
    response = customer.ask(max_tokens=None)
    request = response.headers["inference-id"]
    assert response.headers["x-response-cost"] == "0.000017"
    assert [(row["inference_id"], row["cost"], row["write_off"]) for row in customer.log()] == [
        (f"{request}.1", "0", "0.000023"),
        (request, "0.000017", "0"),
    ]
    assert "Clean" in customer.deployment.run("audit")


def test_a_list_that_fails_late_writes_off_what_the_upstream_did(serve, upstream):
    customer = serve(task="embedding", price={"input": "1"}, context_window=None)
    refusal = Reply(status=400, json={"error": {"message": "this input is not allowed"}})
    upstream.default = lambda seen: refusal if "bad" in seen.body["input"] else Reply(usage=Tokens(1000))
    response = customer.http.post("/v1/embeddings", json={"model": "m", "input": ["good"] * 320 + ["bad"]})
    assert response.status_code == 400
    assert only_row(customer, "cost", "write_off") == ("0", "0.01")
