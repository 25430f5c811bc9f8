"""A caller who leaves pays for what the upstream did, and whatever it did shows in the log."""

import base64
from decimal import Decimal

import pytest

from support.console import Visitor, operator_of, words
from support.gateway import GENERATIONS, config_for, eventually, generation
from support.money import chunk, hung_up_on, leave_after, noticed_the_hang_up, usage
from support.upstream import Reply, Tokens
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


@every_dialect
def test_leaving_after_the_last_word_pays_for_the_unseen_reasoning(serve, upstream, gate, dialect):
    customer = serve("openai", price=PRICE | {"cached_input": "1.75"})
    used = Tokens(13, 20_002, reasoning=20_000)
    upstream.will(Reply("The end", piece=7, usage=used, gate=gate, gate_after=2))
    leave_after(customer, "end", dialect, max_tokens=30_000)
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "outcome", "usage_source", "cost") == ("abandoned", "reported", "0.28005075")


@pytest.mark.parametrize("gate_after", [None, 0], ids=["before the headers", "after the headers"])
def test_leaving_before_the_first_output_pays_what_is_then_reported(serve, upstream, gate, gate_after):
    customer = serve(price=PRICE)
    upstream.will(Reply(usage=Tokens(150_000, 2), gate=gate, gate_after=gate_after))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests)
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "outcome", "usage_source", "cost") == ("abandoned", "reported", "0.262528")


@pytest.mark.parametrize(("gate_after", "billed"), [(0, ("0.000013", "0")), (None, ("0", "0.000013"))])
def test_closed_at_once_the_prompt_is_charged_if_accepted_and_else_written_off(
    serve, upstream, gate, called, gate_after, billed
):
    customer, accepted = serve("llama.cpp", close_when_left=True), called(AnswerReader, "next_events")
    upstream.will(Reply(gate=gate, gate_after=gate_after))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests if gate_after is None else accepted.is_set())
    assert only_row(customer, "outcome", "usage_source", "cost", "write_off") == (
        "abandoned",
        "counted",
        *billed,
    )
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.parametrize("failure", [{"status": 400}, {"status": 500}, {"text": "a b c", "break_after": 2}])
def test_what_would_have_been_free_for_staying_is_free_for_leaving(serve, upstream, gate, failure):
    customer = serve(price=PRICE)
    upstream.will(Reply(gate=gate, **failure))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests)
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "cost") == ("0",)
    assert len(upstream.requests) == 1  # nobody waits for a retry


@every_dialect
def test_with_no_report_what_was_produced_is_counted(serve, upstream, dialect):
    customer = serve("vllm")
    upstream.will(Reply(" cat" * 19 + " dog" + " cat" * 80, piece=4, stall_after=21))
    leave_after(customer, "dog", dialect)
    outcome, source, used, cost = only_row(customer, "outcome", "usage_source", "usage", "cost")
    assert (outcome, source, cost) == ("abandoned", "counted", "0.000053")
    assert (used["input"], used["output"]) == (PROMPT_TOKENS, 20)
    assert upstream.requests[0].hung_up.wait(30)


@pytest.mark.both_stores
def test_a_cached_prompt_that_is_left_is_charged_as_reported_and_says_so_meanwhile(serve, upstream, gate):
    customer = serve(price=PRICE)
    upstream.will(
        Reply(" cat dog cat", piece=4, usage=Tokens(100, 3, cached=100_000), gate=gate, gate_after=3)
    )
    with customer.http.stream(
        "POST", "/v1/chat/completions", json=generation("chat", LONG, stream=True)[1]
    ) as answer:
        assert any("dog" in line for line in answer.iter_lines())
    inference_id, visitor = answer.headers["inference-id"], Visitor(customer.deployment, customer.key)
    eventually(
        lambda: "the caller left" in words(visitor.get("/console/requests", params={"id": inference_id}))
    )
    assert "the caller left" in customer.deployment.run("log", "--id", inference_id, status=1)
    operator, path = operator_of(customer.deployment), f"/admin/requests/{inference_id}"
    assert operator.http.get(path).json()["error"]["code"] == "usage_awaited"
    gate.set()
    assert only_row(customer, "outcome", "usage_source", "cost") == ("abandoned", "reported", "0.017717")


def test_an_operator_who_closes_at_once_bears_what_is_not_known(serve, upstream):
    customer = serve("openai", price=PRICE, close_when_left=True)
    upstream.will(Reply(" cat dog cat", piece=4, stall_after=3))
    leave_after(customer, "dog", "chat", LONG)
    used, finish = only_row(customer, "usage", "finish_reason")
    assert (used["input"], used["cached_input"] > 20_000, used["output"], finish) == (0, True, 2, None)
    assert upstream.requests[0].hung_up.wait(30)


def test_a_stream_that_is_closed_has_no_finish_reason_and_its_row_says_why(serve, upstream):
    customer = serve()
    upstream.will(Reply(" cat dog cat", piece=4, stall_after=3))
    leave_after(customer, "dog")
    told = customer.deployment.run("log", "--id", *only_row(customer, "inference_id"))
    assert "The caller left" in told and "Ended" not in told


def test_a_signature_of_unseen_thought_does_not_pass_for_a_report(serve, upstream, gate):
    customer = serve("anthropic", routes=[{"upstream": "scripted", "model": "claude-sonnet-4-5"}])
    block = {"type": "redacted_thinking", "data": "abc"}
    script = [
        {
            "type": "message_start",
            "message": {"usage": {"input_tokens": 10, "output_tokens": 1}, "content": []},
        },
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": block},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3000}},
        {"type": "message_stop"},
    ]
    upstream.will(Reply(events=script, gate=gate, gate_after=4))
    leave_after(
        customer, "thinking", "messages", max_tokens=4000, thinking={"type": "enabled", "budget_tokens": 3000}
    )
    noticed_the_hang_up(customer)
    gate.set()
    assert only_row(customer, "cost") == ("0.00601",)


def test_no_guess_at_a_file_is_billed(serve, upstream):
    customer = serve(price=PRICE, close_when_left=True)
    upstream.will(Reply(" cat dog cat", piece=4, stall_after=3))
    leave_after(customer, "dog", "chat", WITH_PDF)
    assert only_row(customer, "usage")[0]["input"] < 50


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


def test_such_an_engine_is_freed_at_once_before_its_first_output_too(serve, upstream, gate):
    customer = serve("vllm")
    upstream.will(Reply(gate=gate, gate_after=0))
    with hung_up_on(customer, stream=True):
        eventually(lambda: upstream.requests)
    assert only_row(customer, "cost") == ("0.000013",)
    assert upstream.requests[0].hung_up.wait(30)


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


@pytest.mark.parametrize(
    ("status", "answered", "billed"), [(400, 400, ("0.01", "0")), (500, 503, ("0", "0.01"))]
)
def test_a_list_that_fails_late_is_paid_for_by_whoever_made_it_fail(
    deploy, upstream, status, answered, billed
):
    config = config_for(upstream, task="embedding", price={"input": "1"}, context_window=None)
    customer = deploy(config | {"routing": {"retries": 0}}).customer()
    refusal = Reply(status=status, json={"error": {"message": "this input is not allowed"}})
    upstream.default = lambda seen: refusal if "bad" in seen.body["input"] else Reply(usage=Tokens(1000))
    response = customer.http.post("/v1/embeddings", json={"model": "m", "input": ["good"] * 320 + ["bad"]})
    assert (response.status_code, "is charged" in response.text) == (answered, status == 400)
    assert only_row(customer, "cost", "write_off") == billed


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "ending",
    [
        [
            chunk(),
            {
                "choices": [
                    {"index": 0, "delta": {"tool_calls": [{"index": 0, "function": {"arguments": "{}1"}}]}}
                ]
            },
        ],
        [{"error": {"message": "Failed to parse tool call arguments as JSON", "code": "tool_use_failed"}}],
    ],
    ids=["nameless", "unparsable"],
)
def test_words_that_end_in_a_broken_tool_call_are_given_and_paid_for(gateway, upstream, ending, stream):
    upstream.will(
        Reply(
            events=[chunk(" cat" * 2000), *ending, chunk(None, "tool_calls", usage=usage(13, 2000)), "[DONE]"]
        )
    )
    answer = gateway.ask(stream=stream, max_tokens=3000)
    assert (answer.text.count(" cat"), '"finish_reason":"stop"' in answer.text) == (2000, True)
    assert only_row(gateway, "cost", "write_off", "finish_reason") == ("0.004013", "0", "malformed")
