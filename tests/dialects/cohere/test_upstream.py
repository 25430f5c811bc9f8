"""Cohere's V2 API as an upstream."""

from decimal import Decimal

import cohere
import openai
import pydantic
import pytest

from support.chat import PARAMETERS, STOCK, complete
from support.cohere import chat
from support.gateway import PROMPT, ThreadDeployment, config_for
from support.upstream import Call, Reply, Seen, Tokens
from support.upstream import cohere as protocol
from support.upstream.script import Refuse

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
CALL = {"id": "a", "type": "function", "function": {"name": "stock", "arguments": '{"bin": "A"}'}}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "3"}
SENT_STOCK = {"type": "function", "function": {**STOCK["function"], "description": "stock"}}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    config = config_for(_upstream, "cohere", price={"input": "1", "cached_input": "0.1", "output": "2"})
    config["upstreams"]["scripted"] |= {"base_url": _upstream.origin, "api_key_env": "COHERE_TEST_KEY"}
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COHERE_TEST_KEY", "provider-key")
        started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


@pytest.mark.parametrize(
    "fields", [{"top_p": 0.5}, {"p": 1}, {"k": "3"}, {"messages": [{**PROMPT[0], "name": "ann"}]}]
)
def test_the_scripted_protocol_refuses_what_the_sdk_would_not_send(upstream, fields):
    body = {"model": "m", "messages": PROMPT, "stream": False}
    protocol.check(upstream, Seen("/v2/chat", {}, body, ()))
    with pytest.raises(Refuse):
        protocol.check(upstream, Seen("/v2/chat", {}, body | fields, ()))


def test_the_scripted_protocol_answers_in_the_sdks_types():
    event_type = pydantic.TypeAdapter(cohere.V2ChatStreamResponse)
    for reply in (Reply("Four", "Hm"), Reply("I will look.", calls=[Call("stock", {})])):
        cohere.V2ChatResponse.model_validate(protocol.whole(reply, {"logprobs": True}, Tokens()))
        *steps, _ = protocol.events(reply, {"logprobs": True}, Tokens())
        assert [event_type.validate_python(step).type for step in steps] == [step["type"] for step in steps]


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({}, {}),
        (
            {"max_tokens": 9, "stop": "END", "seed": 1},
            {"max_tokens": 9, "stop_sequences": ["END"], "seed": 1},
        ),
        ({"top_p": 0.5, "extra_body": {"top_k": 4}}, {"p": 0.5, "k": 4}),
        ({"top_p": 1, "temperature": 0, "extra_body": {"top_k": -1}}, {"p": 0.99, "temperature": 0, "k": 0}),
        ({"tools": [STOCK], "tool_choice": "auto"}, {"tools": [SENT_STOCK]}),
        ({"tools": [STOCK], "tool_choice": "none"}, {"tools": [SENT_STOCK], "tool_choice": "NONE"}),
        (
            {
                "tools": [{"type": "function", "function": {"name": "other"}}, STOCK],
                "tool_choice": {"type": "function", "function": {"name": "stock"}},
            },
            {"tools": [SENT_STOCK], "tool_choice": "REQUIRED"},
        ),
        (
            {"tools": [{"type": "function", "function": {**STOCK["function"], "strict": True}}]},
            {"tools": [SENT_STOCK], "strict_tools": True},
        ),
        (
            {"tools": [STOCK], "parallel_tool_calls": False},
            {
                "tools": [SENT_STOCK],
                "messages": [{"role": "system", "content": "Call at most one tool in each turn."}, *PROMPT],
            },
        ),
        (
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "bin", "schema": PARAMETERS},
                }
            },
            {"response_format": {"type": "json_object", "json_schema": PARAMETERS}},
        ),
        ({"reasoning_effort": "none"}, {"thinking": {"type": "disabled"}}),
        ({"reasoning_effort": "low"}, {"thinking": {"type": "enabled", "token_budget": 2048}}),
        (
            {"reasoning_effort": "high", "max_tokens": 500},
            {"thinking": {"type": "enabled", "token_budget": 500}, "max_tokens": 500},
        ),
        (
            {"messages": [{**PROMPT[0], "name": "ann"}, {"role": "assistant", "content": ""}]},
            {"messages": [{"role": "user", "content": f"ann:\n{PROMPT[0]['content']}"}]},
        ),
    ],
)
def test_requests_are_written_in_coheres_words(customer, upstream, fields, sent):
    complete(customer, **fields)
    [seen] = upstream.requests
    assert (seen.path, seen.headers["authorization"]) == ("/v2/chat", "Bearer provider-key")
    assert seen.body == {"model": "vendor/inner-id", "messages": PROMPT, "stream": False, **sent}


def test_safety_mode_off_is_passed_on(customer, upstream):
    chat(customer, safety_mode="OFF")
    assert upstream.body["safety_mode"] == "OFF"


@pytest.mark.parametrize(
    ("effort", "beside_calls"),
    [
        ("none", {"tool_plan": "I will look."}),
        ("low", {"content": [{"type": "thinking", "thinking": "Hm\n\nI will look."}]}),
    ],
)
def test_text_beside_calls_goes_as_a_plan_or_as_thinking(customer, upstream, effort, beside_calls):
    past = {"role": "assistant", "content": "I will look.", "reasoning_content": "Hm", "tool_calls": [CALL]}
    complete(customer, messages=[*PROMPT, past, RESULT], tools=[STOCK], reasoning_effort=effort)
    assert upstream.body["messages"][1:] == [
        {"role": "assistant", "tool_calls": [CALL], **beside_calls},
        RESULT,
    ]


@pytest.mark.parametrize(
    "fields", [{"n": 2}, {"logit_bias": {"1": 5}}, {"top_logprobs": 2, "logprobs": True}], ids=str
)
def test_what_cohere_cannot_do_is_refused_by_name(customer, upstream, fields):
    with pytest.raises(openai.BadRequestError) as caught:
        complete(customer, **fields)
    assert caught.value.param == next(iter(fields))
    assert not upstream.requests


@both_ways
def test_a_chunks_tokens_have_their_joint_logprob(customer, stream):
    tokens = complete(customer, stream, logprobs=True).choices[0].logprobs.content
    assert [(token.token, token.logprob) for token in tokens] == [("Don", -0.25), ("e", -0.25)]


@both_ways
def test_a_length_stop_is_kept(customer, upstream, stream):
    upstream.will(Reply(finish="length"))
    assert chat(customer, stream).finish_reason == "MAX_TOKENS"


def test_null_arguments_become_an_empty_object(customer, upstream):
    upstream.will(Reply("", calls=[Call("stock", "null")]))
    assert complete(customer, tools=[STOCK]).choices[0].message.tool_calls[0].function.arguments == "{}"


def tokens(prompt, output):
    return {"input_tokens": prompt, "output_tokens": output}


@pytest.mark.parametrize(
    ("usage", "millionths"),
    [
        ({"billed_units": tokens(10, 3), "tokens": tokens(510, 8)}, "16"),
        ({"billed_units": tokens(10.0, 3.0), "tokens": tokens(510, 8), "cached_tokens": 448}, "16"),
        ({"billed_units": tokens(10, 3), "tokens": tokens(510, 8), "cached_tokens": 504}, "12.4"),
        ({"tokens": tokens(20, 3)}, "26"),
    ],
)
def test_only_billed_units_are_charged(customer, upstream, usage, millionths):
    upstream.will(Reply(json=protocol.whole(Reply(), {}, Tokens()) | {"usage": usage}))
    assert Decimal(customer.ask().headers["x-response-cost"]) == Decimal(millionths) / 10**6


@both_ways
@pytest.mark.parametrize("finish", ["ERROR", "TIMEOUT"])
def test_a_failed_generation_is_a_free_fault(customer, upstream, stream, finish):
    upstream.will(Reply("", finish=finish))
    assert customer.ask(stream=stream).status_code == 503
    assert Decimal(customer.account()["spent"]) == 0


@pytest.mark.parametrize(
    "body",
    [
        {"message": "internal server error"},
        {"message": {"content": [{"type": "text", "text": 5}]}, "finish_reason": "COMPLETE"},
        {"message": {"content": [{"type": "text", "text": "Half"}]}},
        [],
    ],
)
def test_a_malformed_answer_is_a_fault(customer, upstream, body):
    upstream.will(Reply(json=body))
    assert customer.ask().status_code == 503


def test_an_overflow_is_told_in_the_gateways_words(serve, upstream):
    upstream.window = 5
    error = serve("cohere").ask().json()["error"]
    assert error["code"] == "CONTEXT_LENGTH_EXCEEDED"
