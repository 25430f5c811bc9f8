import collections

import pytest

from support.crowd import Crowd
from support.gateway import GENERATIONS, PRICE, config_for, events, eventually
from support.upstream import Reply, Tokens

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {"type": "object", "properties": {"bin": {"type": "string"}}},
        },
    }
    for name in ("stock", "order")
]
NAMED = {"type": "function", "function": {"name": "stock"}}
IMAGE = [{"type": "image_url", "image_url": {"url": "https://example.com/bin.png"}}]


@pytest.fixture
def config(upstream, spare):
    """Model `m`, on two routes in order."""
    config = config_for(upstream, "vllm")
    config["upstreams"]["spare"] = {"kind": "vllm", "base_url": spare.url}
    config["models"]["m"]["routes"].append({"upstream": "spare"})
    return config


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "fault",
    [
        Reply(status=500),
        Reply(status=429),
        Reply(status=401),
        Reply(status=404),
        Reply(break_after=0),
        Reply(json={"choices": "nonsense"}),
        Reply(json=[]),
        Reply(raw=[b"<html>"]),
        Reply(events=[{"choices": [{"index": 0, "delta": {"role": "assistant"}}]}]),
        Reply(events=[{"error": {"message": "out of memory"}}]),
    ],
)
def test_a_fault_before_the_first_byte_fails_over_and_is_charged_once(
    deploy, config, upstream, spare, fault, stream
):
    customer = deploy(config).customer()
    upstream.default = fault
    assert customer.ask(stream=stream).status_code == 200
    assert (len(upstream.requests), len(spare.requests)) == (1, 1)
    assert [(row["upstream"], row["cost"]) for row in customer.log()] == [("spare", "0.000017")]
    assert customer.account()["held"] == "0"


@pytest.mark.parametrize("dialect", GENERATIONS)
def test_a_fault_after_the_first_byte_is_an_error_event(deploy, config, upstream, spare, dialect):
    upstream.will(Reply("one two three", events=[{"choices": [{"index": 0, "delta": {"content": "one"}}]}]))
    last = [
        event for event in events(deploy(config).customer().ask(dialect, stream=True)) if event != "[DONE]"
    ][-1]
    assert last.get("type") == {"chat": None, "messages": "error", "responses": "response.failed"}[dialect]
    assert last.get("response", last)["error"]["message"]
    assert not spare.requests


@pytest.mark.parametrize("status", [400, 422])
def test_the_callers_mistake_is_a_scrubbed_400_with_no_retry_and_no_mark(
    deploy, config, upstream, spare, monkeypatch, status
):
    monkeypatch.setenv("INNER_KEY", "inner-secret")
    config["upstreams"]["scripted"]["api_key_env"] = "INNER_KEY"
    config["routing"]["failures_before_cooldown"] = 1
    message = f"bad seed for vendor/inner-id on scripted at {upstream.url} with inner-secret"
    upstream.default = Reply(status=status, json={"error": {"message": message}})
    customer = deploy(config).customer()
    for _ in range(2):
        response = customer.ask()
        assert response.status_code == 400
        assert response.json()["error"]["message"].endswith(
            "bad seed for m on [hidden] at [hidden] with [hidden]"
        )
    assert (len(upstream.requests), len(spare.requests)) == (2, 0)
    assert upstream.requests[0].headers["authorization"] == "Bearer inner-secret"


def test_a_refusal_of_our_credential_is_a_final_503(serve, upstream):
    upstream.default = Reply(status=401, json={"error": {"message": "bad key FAKE-UPSTREAM-KEY"}})
    customer = serve()
    response = customer.ask()
    assert (response.status_code, response.json()["error"]["code"]) == (503, "upstream_auth_failed")
    assert response.headers["x-should-retry"] == "false"
    assert "FAKE" not in response.text
    assert (len(upstream.requests), customer.account()["spent"]) == (1, "0")


def test_a_route_is_retried_unless_it_asks_for_time(serve, upstream):
    customer = serve()
    upstream.will(Reply(status=502), Reply(status=503))
    assert customer.ask().status_code == 200
    upstream.will(Reply(status=429, headers={"retry-after": "7"}))
    response = customer.ask()
    assert (response.status_code, response.headers["retry-after"], len(upstream.requests)) == (503, "7", 4)


@pytest.mark.parametrize(
    ("key", "reply", "stream", "status"),
    [
        ("first_token_timeout", Reply(stall_after=0), False, 503),
        ("first_token_timeout", Reply(raw=[b": still here\n\n"] * 6000, pause=0.01), True, 503),
        ("silence_timeout", Reply("one two", stall_after=2), True, 200),
    ],
)
def test_time_outs_hang_up_and_charge_nothing(deploy, upstream, key, reply, stream, status):
    config = config_for(upstream)
    config["upstreams"]["scripted"][key] = 0.5
    upstream.default = reply
    customer = deploy(config).customer()
    response = customer.ask(stream=stream)
    assert response.status_code == status
    assert "upstream_timeout" in response.text
    assert all(seen.hung_up.wait(30) for seen in upstream.requests)
    assert customer.account()["spent"] == "0"


@pytest.fixture
def with_fallback(deploy, config):
    model = config["models"]["m"]
    config["models"]["small"] = {
        "routes": [model["routes"].pop()],
        "context_window": 100,
        "price": PRICE | {"output": "10"},
    }
    model |= {"fallbacks": ["small"], "aliases": ["gpt-5.6-sol"], "supports": []}
    return deploy(config).customer()


def test_a_fallback_is_fitted_again_and_answers_under_its_own_id_and_price(with_fallback, upstream, spare):
    assert with_fallback.ask(model="gpt-5.6-sol").json()["model"] == "m"
    upstream.default, spare.default = Reply(status=500), Reply(usage=Tokens(13, 1))
    response = with_fallback.ask(max_tokens=500)
    assert (upstream.body["max_tokens"], spare.body["max_tokens"]) == (500, 100 - 16 - 13)
    assert (response.json()["model"], response.headers["x-response-cost"]) == ("small", "0.000023")


def test_a_fallback_that_is_too_small_leaves_the_fault_retryable(with_fallback, upstream):
    upstream.default = Reply(status=500)
    assert with_fallback.ask("chat", "bin " * 500).status_code == 503


def test_a_fallback_does_not_answer_what_the_model_refuses(with_fallback, spare):
    assert (with_fallback.ask(tools=TOOLS).status_code, spare.requests) == (400, [])


def test_a_prompt_too_long_for_one_route_takes_a_larger_one(deploy, config, upstream, spare):
    upstream.pages["/v1/models"] = {"data": [{"id": "vendor/inner-id", "max_model_len": 100}]}
    assert deploy(config).customer().ask("chat", "bin " * 500).status_code == 200
    assert (len(upstream.requests), len(spare.requests)) == (0, 1)


@pytest.mark.parametrize("stream", [False, True])
def test_killing_one_of_two_routes_fails_no_request_that_had_not_begun(
    deploy, config, upstream, spare, stream
):
    config["models"]["m"]["routes"].reverse()
    upstream.default = Reply(pause=0.003)
    # After 60 answers, all 30 callers stall on the route that dies: some before their output, some within it.
    spare.will(*[Reply(pause=0.003)] * 60, *[Reply(stall_after=2 if stream else 0)] * 15)
    spare.default = Reply(stall_after=0)
    customer = deploy(config).customer()
    crowd = Crowd([customer.url], customer.key, 400, at_once=30, stream=stream)
    eventually(lambda: len(spare.requests) == 90)
    spare.stop()
    results = crowd.wait()
    assert {result.status for result in results} == {200}
    broken = [result for result in results if '"error"' in result.text]
    assert all('"content":"Don"' in result.text for result in broken)
    assert upstream.requests
    outcomes = collections.Counter(row["outcome"] for row in customer.log())
    assert (outcomes["completed"], outcomes["failed"]) == (400 - len(broken), len(broken))


@pytest.mark.parametrize("stream", [False, True])
def test_connections_to_an_upstream_are_reused(gateway, upstream, stream):
    Crowd([gateway.url], gateway.key, 100, at_once=1, stream=stream).wait()
    assert len(upstream.requests) == 100
    assert len({seen.peer for seen in upstream.requests}) <= 10


@pytest.mark.parametrize(
    ("request_fields", "cause"),
    [({"tools": TOOLS}, "tools"), ({"text": IMAGE}, "image input")],
)
def test_what_a_model_lacks_is_a_clear_400(serve, upstream, request_fields, cause):
    response = serve(supports=[]).ask(**request_fields)
    assert (response.status_code, response.json()["error"]["message"]) == (
        400,
        f"model 'm' does not support {cause}",
    )
    assert not upstream.requests


def test_llama_cpp_is_asked_what_its_template_can_do(serve, upstream):
    upstream.pages["/v1/models"] = {"data": [{"id": "/models/any.gguf"}]}
    upstream.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 512},
        "chat_template_caps": {"supports_tools": False},
    }
    customer = serve("llama.cpp", context_window=None)
    assert customer.ask(tools=TOOLS).status_code == 400
    assert customer.openai.models.retrieve("m").context_length == 512


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["llama.cpp", "ollama"])
def test_a_named_tool_is_enforced_by_its_schema_where_the_engine_ignores_it(serve, upstream, kind, stream):
    upstream.will(Reply('\n{"bin": "A"}'))
    client, request = (
        serve(kind).openai,
        {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS, "tool_choice": NAMED},
    )
    if stream:
        with client.chat.completions.stream(**request) as chunks:
            [choice] = chunks.get_final_completion().choices
    else:
        [choice] = client.chat.completions.create(**request).choices
    assert [(call.function.name, call.function.arguments) for call in choice.message.tool_calls] == [
        ("stock", '{"bin": "A"}')
    ]
    assert (choice.finish_reason, choice.message.content or None) == ("tool_calls", None)
    assert (upstream.body["tools"], upstream.body["tool_choice"]) == (TOOLS[:1], "required")
    assert upstream.body["response_format"]["json_schema"]["schema"] == TOOLS[0]["function"]["parameters"]


def test_only_listed_fields_go_upstream(serve, upstream):
    serve(extra_fields=["min_p", "model"]).ask(min_p=0.1, n_predict=9999)
    assert upstream.body.keys() - {"stream"} == {"model", "messages", "max_tokens", "min_p"}
    assert upstream.body["model"] == "vendor/inner-id"


@pytest.mark.parametrize(
    ("reply", "status", "code"),
    [
        (
            Reply(status=400, json={"error": {"message": "bad tool name 'API key not valid'"}}),
            400,
            "upstream_rejected",
        ),
        (
            Reply(status=400, json={"error": {"message": "bad tool name 'too many tokens'"}}),
            400,
            "upstream_rejected",
        ),
        (
            Reply(events=[{"error": {"code": 429, "message": "Too many tokens, please wait"}}]),
            503,
            "upstream_error",
        ),
        (
            Reply(
                events=[{"choices": [{"delta": {"tool_calls": [{"index": [0], "function": {"name": "f"}}]}}]}]
            ),
            503,
            "upstream_error",
        ),
    ],
)
def test_an_error_is_classed_by_what_it_is_and_not_by_what_it_quotes(gateway, upstream, reply, status, code):
    upstream.will(reply)
    response = gateway.ask(stream=True)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)


def test_an_engine_that_ignores_n_is_not_at_fault_and_gives_nothing_away(serve, upstream):
    customer = serve()
    answer = {"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]}
    upstream.default = Reply(events=[answer | {"usage": {"prompt_tokens": 13, "completion_tokens": 2}}])
    assert customer.ask(n=2).json()["error"]["param"] == "n"
    assert events(customer.ask(n=2, stream=True))[-1] == "[DONE]"
    assert ([row["cost"] for row in customer.log()], len(upstream.requests)) == (["0.000017"] * 2, 2)


def test_a_fallback_that_is_too_dear_leaves_the_fault_retryable(with_fallback, upstream):
    upstream.default = Reply(status=500)
    assert with_fallback.deployment.customer("0.00002").ask().status_code == 503
