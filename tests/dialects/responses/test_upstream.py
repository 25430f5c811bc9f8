"""OpenAI's Responses API as an upstream. The scripted one holds each request to the SDK's types."""

import copy
from types import SimpleNamespace

import anthropic
import httpx
import openai
import pytest

from support.gateway import PROMPT, ThreadDeployment, config_for, events, eventually
from support.responses import (
    PNG,
    QUESTION,
    REPLAYABLE,
    STOCK,
    both_ways,
    fault_request,
    replayed,
    respond,
    result,
)
from support.upstream import Call, Reply, Tokens
from support.upstream.responses import SECRET

ASKED = {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]}
CREATED = {"type": "response.created", "response": {"status": "in_progress", "output": []}}
DELTA = {"type": "response.output_text.delta", "output_index": 0, "delta": "Half"}
USAGE = {"input_tokens": 12, "output_tokens": 2}
THINKING = {"reasoning": {"effort": "high"}, "include": REPLAYABLE, "tools": [STOCK]}
BUSY = Reply(
    "Looking.", reasoning="Two bins.", calls=[Call("stock", {"bin": "A"}), Call("stock", {"bin": "B"})]
)


def failed(code):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": "It went wrong."}}}


def completed(*output):
    return {"type": "response.completed", "response": {"output": list(output), "usage": USAGE}}


@pytest.fixture(scope="module")
def _deployment(_upstream, tmp_path_factory):
    config = config_for(_upstream, "openai-responses", prompt_caching=False)
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.stop()


@pytest.fixture
def gateway(_deployment, upstream):
    return _deployment.customer()


@both_ways
def test_the_scripted_upstream_answers_as_the_sdk_expects(upstream, stream):
    upstream.will(BUSY)
    with openai.OpenAI(base_url=upstream.url, api_key="-", _strict_response_validation=True) as client:
        assert len(respond(SimpleNamespace(openai=client), stream, input=[ASKED]).output) == 4


@pytest.mark.parametrize(
    "fields", [{"stop": ["x"]}, {"input": [{"role": "user", "content": [{"type": "text"}]}]}]
)
def test_the_scripted_upstream_refuses_what_the_sdk_does_not_describe(upstream, fields):
    answer = httpx.post(f"{upstream.url}/responses", json={"model": "m", "input": [ASKED], **fields})
    assert answer.json()["error"]["message"].endswith(next(iter(fields)))


@both_ways
def test_text_and_usage_come_back_and_nothing_is_stored(gateway, upstream, stream):
    upstream.will(Reply("Seven.", usage=Tokens(input=10, cached=20, cache_write=5, output=7, reasoning=3)))
    response = respond(gateway, stream)

    usage, details = response.usage, response.usage.input_tokens_details
    assert response.output_text == "Seven."
    assert (usage.input_tokens, details.cached_tokens, details.cache_write_tokens) == (35, 20, 5)
    assert (usage.output_tokens, usage.output_tokens_details.reasoning_tokens) == (7, 3)
    sent = {"model": "vendor/inner-id", "input": PROMPT[0]["content"], "store": False, "stream": stream}
    assert upstream.body == sent


@both_ways
def test_encrypted_reasoning_goes_back_to_its_issuer(gateway, upstream, stream):
    upstream.will(BUSY)
    first = respond(gateway, stream, **THINKING)
    assert upstream.body["include"] == REPLAYABLE
    assert upstream.body["reasoning"] == {"effort": "high"}

    respond(gateway, input=[*PROMPT, *replayed(first), result("c0", "7"), result("c1", "9")], **THINKING)
    summary = [{"type": "summary_text", "text": "Two bins."}]
    assert upstream.body["input"] == [
        *PROMPT,
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SECRET},
        *replayed(first)[1:],
        result("c0", "7"),
        result("c1", "9"),
    ]


def test_encrypted_reasoning_survives_the_messages_dialect(gateway, upstream):
    upstream.will(Reply(reasoning="Two bins."))
    settings = {"model": "m", "max_tokens": 4000, "thinking": {"type": "enabled", "budget_tokens": 2000}}
    turn = {
        "role": "assistant",
        "content": gateway.anthropic.messages.create(messages=PROMPT, **settings).content,
    }
    gateway.anthropic.messages.create(messages=[*PROMPT, turn, *PROMPT], **settings)
    assert upstream.body["input"][1]["encrypted_content"] == SECRET


def test_reasoning_that_the_api_would_refuse_is_left_out(gateway, upstream):
    upstream.will(Reply("", reasoning="Let me see", finish="length"))
    [unfollowed] = replayed(respond(gateway, **THINKING))
    unsealed = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Two bins."}]}
    said = {"role": "assistant", "content": "Seven."}
    respond(gateway, input=[*PROMPT, unfollowed, *PROMPT, unsealed, said, *PROMPT])
    assert upstream.body["input"] == [*PROMPT, *PROMPT, said, *PROMPT]


def test_a_chat_request_is_translated(gateway, upstream):
    upstream.will(Reply("", calls=[Call("stock", {})]))
    schema = {"name": "count", "schema": {"type": "object"}, "strict": True}
    file = {"filename": "a.pdf", "file_data": "data:application/pdf;base64,QQ=="}
    content = [{"type": "image_url", "image_url": {"url": PNG}}, {"type": "file", "file": file}]
    answer = gateway.openai.chat.completions.create(
        model="m",
        messages=[{"role": "developer", "content": "Be brief."}, {"role": "user", "content": content}],
        tools=[{"type": "function", "function": {"name": "stock"}}],
        tool_choice={"type": "function", "function": {"name": "stock"}},
        parallel_tool_calls=False,
        response_format={"type": "json_schema", "json_schema": schema},
        reasoning_effort="none",
        temperature=0.5,
        max_tokens=16,
    )
    assert answer.choices[0].finish_reason == "tool_calls"
    media = [{"type": "input_image", "image_url": PNG, "detail": "auto"}, {"type": "input_file", **file}]
    assert upstream.body == {
        "model": "vendor/inner-id",
        "input": [
            {"role": "system", "content": [{"type": "input_text", "text": "Be brief."}]},
            {"role": "user", "content": media},
        ],
        "tools": [STOCK | {"parameters": {"type": "object", "properties": {}}, "strict": False}],
        "tool_choice": {"type": "function", "name": "stock"},
        "parallel_tool_calls": False,
        "text": {"format": {"type": "json_schema", **schema}},
        "reasoning": {"effort": "none"},
        "temperature": 0.5,
        "max_output_tokens": 16,
        "store": False,
    }


def test_an_image_stays_in_its_tool_result(gateway, upstream):
    output = [
        {"type": "input_text", "text": "Bin A:"},
        {"type": "input_image", "image_url": PNG, "detail": "low"},
    ]
    call = {"type": "function_call", "call_id": "c0", "name": "stock", "arguments": "{}"}
    respond(gateway, input=[*PROMPT, call, result("c0", output)])
    assert upstream.body["input"][-1] == result("c0", output)


def test_a_long_namespaced_name_is_shortened_and_restored(gateway, upstream):
    upstream.will(lambda seen: Reply("", calls=[Call(seen.body["tools"][0]["name"], {})]))
    tools = [{"type": "namespace", "name": "n" * 65, "description": "", "tools": [STOCK]}]
    [call] = respond(gateway, True, tools=tools).output
    assert (call.namespace, call.name) == ("n" * 65, "stock")


@both_ways
def test_logprobs_come_with_the_text(gateway, stream):
    entries = respond(gateway, stream, top_logprobs=1).output[0].content[0].logprobs
    assert [(entry.token, len(entry.top_logprobs)) for entry in entries] == [("Don", 1), ("e", 1)]


@both_ways
@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("content_filter",) * 2])
def test_an_early_stop_keeps_its_reason(gateway, upstream, stream, finish, reason):
    upstream.will(Reply(finish=finish))
    assert respond(gateway, stream).incomplete_details.reason == reason


@pytest.mark.parametrize("announced", [True, False])
def test_items_that_come_without_deltas_are_read_once(gateway, upstream, announced):
    items = [
        {"type": "message", "content": [{"type": "refusal", "refusal": "Only bin A."}]},
        {"type": "function_call", "call_id": "c0", "name": "stock", "arguments": '{"bin":"A"}'},
    ]
    steps = [
        {"type": f"response.output_item.{step}", "output_index": index, "item": item}
        for index, item in enumerate(items)
        for step in ("added", "done")
    ]
    upstream.will(Reply(events=[CREATED, *(steps if announced else []), completed(*items)]))
    with gateway.openai.chat.completions.stream(model="m", messages=PROMPT, max_tokens=100) as chunks:
        message = chunks.get_final_completion().choices[0].message
    [call] = message.tool_calls
    assert (message.refusal, call.function.arguments) == ("Only bin A.", '{"bin":"A"}')


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"stop": ["END"]}, "stop"),
        ({"seed": 1}, "seed"),
        ({"n": 2}, "n above 1"),
        ({"max_tokens": 15}, "at least 16"),
    ],
)
def test_what_the_protocol_cannot_carry_is_refused_by_name(gateway, upstream, fields, named):
    answer = gateway.ask("chat", **fields)
    assert (answer.status_code, upstream.requests) == (400, [])
    assert named in answer.json()["error"]["message"]


def test_the_provider_counts_the_prompt_that_it_will_get(gateway, upstream):
    request = {"model": "m", "input": QUESTION, "instructions": "Be brief.", "tools": [STOCK]}
    counted = gateway.openai.responses.input_tokens.count(**request, extra_body={"temperature": 1})
    assert upstream.side_requests
    assert counted.input_tokens == respond(gateway, **request).usage.input_tokens


def test_claude_codes_billing_line_does_not_spoil_the_prefix(gateway, upstream):
    first = fault_request("system_prompt", "openai_responses")
    second = copy.deepcopy(first)
    second["system"][0]["text"] = second["system"][0]["text"].replace("00001", "00002")
    for request in (first, second):
        gateway.anthropic.messages.create(**request)
    system = {"role": "system", "content": [{"type": "input_text", "text": "You count stock."}]}
    assert [seen.body["input"] for seen in upstream.requests] == [[system, ASKED]] * 2


@pytest.mark.parametrize("configured_window", [8000, None])
def test_an_overflow_is_worded_so_that_claude_code_compacts(serve, upstream, configured_window):
    upstream.window = 8000
    gateway = serve("openai-responses", context_window=configured_window)
    request = fault_request("context_and_counting", "openai_responses")
    request["messages"][0]["content"] = "bin " * (9000 - 7)  # the upstream adds seven tokens
    with pytest.raises(anthropic.BadRequestError) as refusal:
        gateway.anthropic.messages.create(**request)
    error = refusal.value.body["error"]
    assert (error["type"], error["code"]) == ("invalid_request_error", "CONTEXT_LENGTH_EXCEEDED")
    assert error["message"].startswith("prompt is too long: 9000 tokens > ")


@pytest.mark.parametrize(
    ("event", "status", "code"),
    [
        (failed("server_error"), 503, "upstream_error"),
        ({"type": "response.failed", "response": {"error": None}}, 503, "upstream_error"),
        ({"type": "error", "code": "server_error", "message": "It went wrong."}, 503, "upstream_error"),
        (completed({"type": "web_search_call"}), 503, "upstream_error"),
        (failed("context_length_exceeded"), 400, "CONTEXT_LENGTH_EXCEEDED"),
        ({"type": "error", "error": {"code": "context_length_exceeded"}}, 400, "CONTEXT_LENGTH_EXCEEDED"),
    ],
)
def test_a_failure_before_any_output_gets_a_real_status(gateway, upstream, event, status, code):
    upstream.default = Reply(events=[CREATED, event])
    answer = gateway.http.post("/v1/messages", json=fault_request("errors", "openai_responses"))
    assert (answer.status_code, answer.json()["error"]["code"]) == (status, code)
    assert [entry["status"] for entry in eventually(gateway.log)] == [status]


@pytest.mark.parametrize("ending", [[failed("server_error")], ["{"], []], ids=["failed", "malformed", "cut"])
@pytest.mark.parametrize("split", [(), (100_000,)], ids=["apart", "in one read"])
def test_a_failure_after_output_is_an_error_event_and_is_free(gateway, upstream, ending, split):
    upstream.will(Reply(events=[CREATED, DELTA, *ending], split=split))
    answer = gateway.http.post("/v1/messages", json=fault_request("errors", "openai_responses"))
    assert events(answer)[-1]["type"] == "error"
    assert "end_turn" not in answer.text
    assert [entry["status"] for entry in eventually(gateway.log)] == [503]
    assert gateway.account()["spent"] == "0"
