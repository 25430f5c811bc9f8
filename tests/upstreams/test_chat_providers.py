"""Providers of the chat protocol, each against a script that refuses what it refuses."""

import pytest

from support.chat import PARAMETERS, STOCK, chunk, complete
from support.gateway import GENERATIONS, PROMPT, ThreadDeployment, config_for, events
from support.upstream import Call, Reply
from support.upstream import chat_providers as rules
from support.upstream.chat_providers import strict

HOSTED = ["groq", "mistral", "xai", "together", "fireworks", "deepseek", "openrouter"]
KINDS = [*HOSTED, "lmstudio", "vllm", "sglang", "llama.cpp", "openai-compatible"]
DROPPED = "x-dropped-fields"
UNHELD = {"n_predict": 9999, "n_cmpl": 8, "best_of": 8, "options": {"num_predict": -1}, "chat_template": "x"}
USAGE = {"prompt_tokens": 12, "completion_tokens": 2, "total_tokens": 14}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    """A model for each kind, under the kind's name."""
    model = config_for(_upstream)["models"]["m"]
    models = {kind: model | {"routes": [{"upstream": kind, "model": "inner"}]} for kind in KINDS}
    models["m"] = models["openai-compatible"] | {"extra_fields": [*UNHELD, "max_tokens", "top_a"]}
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.origin} for kind in KINDS},
        "models": models,
        "routing": {"backoff": 0, "failures_before_cooldown": 10**6},
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


def turns(*pairs):
    return [{"role": role, "content": text} for role, text in pairs]


@pytest.mark.parametrize(
    ("kind", "prefix"),
    [("groq", "/openai"), ("fireworks", "/inference"), ("mistral", ""), ("xai", ""), ("together", "")],
)
def test_a_hosted_kinds_path(customer, upstream, kind, prefix):
    assert customer.ask(model=kind).status_code == 200
    assert upstream.requests[0].path == f"{prefix}/v1/chat/completions"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["groq", "mistral", "xai", "deepseek"])
def test_the_second_turn_of_a_tool_loop(customer, upstream, kind, stream):
    upstream.default = strict(getattr(rules, kind), Reply())
    call = {"id": "toolu_01A09q90qw90", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    messages = [
        *turns(("user", "Hello"), ("assistant", "Hi")),
        PROMPT[0] | {"name": "clerk"},
        {"role": "assistant", "reasoning_content": "Look.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "7"},
        *turns(("system", "Be brief.")),
    ]
    answer = complete(
        customer,
        stream,
        model=kind,
        messages=messages,
        tools=[STOCK],
        reasoning_effort="low",
        presence_penalty=1,
    )
    assert answer.choices[0].message.content == "Done"
    assert "clerk" in str(upstream.body)


@pytest.mark.parametrize(
    ("kind", "check", "field"),
    [("groq", rules.groq, "reasoning_effort"), ("vllm", rules.mistral_tokenizer, "chat_template_kwargs")],
)
def test_a_switch_that_one_model_refuses_is_dropped_and_named(customer, upstream, kind, check, field):
    upstream.default = strict(check, Reply())
    answer = customer.ask(model=kind, reasoning_effort="low")
    assert (answer.status_code, answer.headers[DROPPED]) == (200, field)
    assert [attempt["status"] for attempt in customer.log()[0]["attempts"]] == [400, 200]


@pytest.mark.parametrize("stream", [False, True])
def test_mistral_takes_a_seed_and_continues_a_turn(customer, upstream, stream):
    upstream.default = strict(rules.mistral, Reply("Bin A has 7"))
    answer = complete(
        customer, stream, model="mistral", seed=5, messages=PROMPT + turns(("assistant", "Bin A"))
    )
    assert (answer.choices[0].message.content, upstream.body["random_seed"]) == (" has 7", 5)


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_an_engine_is_told_to_continue_a_turn_and_counts_so(customer, upstream, kind):
    fields = {"model": kind, "messages": PROMPT + turns(("assistant", "Bin A"))}
    customer.anthropic.messages.count_tokens(**fields)
    complete(customer, **fields)
    for body in (upstream.body, upstream.side_requests[0].body):
        assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    complete(customer, **fields, extra_body={"continue_final_message": False})
    assert (upstream.body["continue_final_message"], "add_generation_prompt" in upstream.body) == (
        False,
        False,
    )


def test_deepseek_gets_a_schema_in_its_prompt(customer, upstream):
    upstream.default = strict(rules.deepseek, Reply("{}"))
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": PARAMETERS}}
    answer = customer.ask(model="deepseek", response_format=form)
    assert (answer.status_code, answer.headers[DROPPED]) == (200, "response_format.json_schema")
    assert '"bin"' in upstream.body["messages"][0]["content"]


def test_lm_studio_is_offered_a_named_tool_alone(customer, upstream):
    upstream.default = strict(rules.lmstudio, Reply(calls=[Call("stock", {})]))
    other = {"type": "function", "function": {"name": "other"}}
    complete(customer, model="lmstudio", tools=[STOCK, other], tool_choice=other)
    assert (len(upstream.body["tools"]), upstream.body["tool_choice"]) == (1, "required")


def test_groqs_stream_has_its_usage_and_its_error_in_a_field_of_its_own(customer, upstream):
    for ending in ({"usage": USAGE}, {"error": "over_capacity"}):
        upstream.will(Reply(events=[chunk(content="Hi"), chunk("stop") | {"x_groq": ending}, "[DONE]"]))
        customer.ask(model="groq", stream=True)
    good, bad = customer.log()
    assert (good["usage_source"], good["usage"]["input"]) == ("reported", 12)
    assert (bad["outcome"], bad["cost"]) == ("failed", "0")


@pytest.mark.parametrize(
    ("kind", "fields", "sent"),
    [
        ("vllm", {"structured_outputs": {"choice": ["a"]}, "cache_salt": "s", "min_p": 0.1}, None),
        ("vllm", {"guided_json": PARAMETERS}, {"structured_outputs": {"json": PARAMETERS}}),
        ("sglang", {"regex": "a+", "repetition_penalty": 1.1}, None),
        ("llama.cpp", {"repetition_penalty": 1.1, "grammar": "g"}, {"repeat_penalty": 1.1, "grammar": "g"}),
        ("together", {"chat_template_kwargs": {"thinking": False}}, None),
        ("openrouter", {"top_a": 0.1}, None),
        ("m", {"top_a": 0.1}, None),
    ],
)
def test_controls_arrive_and_what_would_defeat_a_hold_does_not(customer, upstream, kind, fields, sent):
    answer = customer.ask(model=kind, **fields, **UNHELD)
    assert upstream.body.items() >= (sent or fields).items()
    assert (answer.headers[DROPPED], upstream.body.keys() & UNHELD) == (", ".join(UNHELD), set())


def test_template_arguments_are_filtered_and_counted(customer, upstream):
    arguments = {"enable_thinking": False, "chat_template": "{{ 'a' * 10**6 }}", "eos_token": "a", "a": [1]}
    answer = customer.ask(model="vllm", chat_template_kwargs=arguments)
    assert answer.headers[DROPPED].replace("chat_template_kwargs.", "") == "chat_template, eos_token, a"
    body = {"model": "vllm", "messages": PROMPT, "chat_template_kwargs": arguments}
    customer.http.post("/v1/messages/count_tokens", json=body)
    for seen in (upstream.requests[0], upstream.side_requests[0]):
        assert seen.body["chat_template_kwargs"] == {"enable_thinking": False}
    assert (
        customer.ask(model="vllm", chat_template_kwargs="off").json()["error"]["param"]
        == "chat_template_kwargs"
    )


@pytest.mark.parametrize(
    ("messages", "calls"),
    [
        (turns(("user", "one"), ("user", "two")), 2),
        (turns(("user", "one"), ("assistant", "two"), ("assistant", "three"), ("user", "four")), 2),
        (turns(("user", "one"), ("system", "two")), 2),
        (turns(("assistant", "one"), ("user", "two")), 2),
        (turns(("system", "one"), ("user", "two")), 2),
    ],
)
def test_a_template_that_needs_alternating_roles_sees_every_message(customer, upstream, messages, calls):
    upstream.default = strict(rules.alternating_template, Reply())
    complete(customer, messages=messages)
    seen = " ".join(message["content"] for message in upstream.body["messages"]).strip(". ").split()
    assert (seen, len(upstream.requests)) == ([message["content"] for message in messages], calls)


def test_a_templates_needs_are_remembered_for_the_team_that_met_them(deployment, customer, upstream):
    messages, joined = turns(("user", "one"), ("user", "two")), turns(("user", "one\n\ntwo"))
    upstream.default = strict(rules.alternating_template, Reply())
    for _ in range(2):
        complete(customer, model="vllm", messages=messages)
    assert [seen.body["messages"] for seen in upstream.requests] == [messages, joined, joined]
    upstream.reset()
    customer.http.post("/v1/messages/count_tokens", json={"model": "vllm", "messages": messages})
    assert upstream.side_requests[0].body["messages"] == joined
    complete(deployment.customer(), model="vllm", messages=messages)
    assert upstream.body["messages"] == messages


@pytest.mark.parametrize(("messages", "calls"), [(PROMPT, 2), (PROMPT * 2, 4)])
def test_a_workaround_that_does_not_help_ends_in_the_refusal_and_is_forgotten(
    customer, upstream, messages, calls
):
    upstream.default = Reply(status=400, json={"error": {"message": "Roles must alternate"}})
    for _ in range(2):
        assert customer.ask(messages=messages).json()["error"]["code"] == "upstream_rejected"
    assert (len(upstream.requests), customer.account()["held"]) == (calls, "0")


SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
SIGNED = [
    {"id": "a", "type": "function", "function": {"name": "stock", "arguments": "{}"}},
    {
        "id": "b",
        "type": "function",
        "function": {"name": "stock", "arguments": "{}"},
        "extra_content": SIGNATURE,
    },
]


def signed_reply(stream):
    if stream:
        return Reply(events=[*(chunk(tool_calls=[call]) for call in SIGNED), chunk("stop"), "[DONE]"])
    return Reply(json={"choices": [{"message": {"tool_calls": SIGNED}, "finish_reason": "stop"}]})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kept", ["tool_calls", "reasoning_details"])
def test_a_calls_unknown_field_goes_back_to_its_issuer_only(customer, upstream, stream, kept):
    upstream.will(signed_reply(stream))
    message = complete(customer, stream, tools=[STOCK]).choices[0].message.model_dump(exclude_none=True)
    if kept == "tool_calls":
        del message["reasoning_details"]
    else:
        del message["tool_calls"][1]["extra_content"]
    results = [{"role": "tool", "tool_call_id": each, "content": "7"} for each in "ab"]
    complete(customer, messages=[*PROMPT, message, *results], tools=[STOCK])
    assert upstream.body["messages"][1]["tool_calls"] == SIGNED
    complete(customer, model="vllm", messages=[*PROMPT, message, *results], tools=[STOCK])
    assert "extra_content" not in str(upstream.body)


def test_messages_and_responses_callers_replay_it_too(customer, upstream):
    upstream.will(signed_reply(False))
    content = customer.ask("messages", thinking={"type": "adaptive"}).json()["content"]
    results = [{"type": "tool_result", "tool_use_id": each, "content": "7"} for each in "ab"]
    customer.ask("messages", messages=PROMPT + turns(("assistant", content), ("user", results)))
    assert upstream.body["messages"][1]["tool_calls"] == SIGNED

    upstream.will(signed_reply(False))
    output = customer.ask("responses", include=["reasoning.encrypted_content"]).json()["output"]
    results = [{"type": "function_call_output", "call_id": each, "output": "7"} for each in "ab"]
    customer.ask("responses", input=[*PROMPT, *output, *results])
    assert upstream.body["messages"][1]["tool_calls"] == SIGNED


@pytest.mark.parametrize(("limit", "finish"), [(100, "stop"), (2, "length")])
def test_a_stream_that_ends_properly_needs_no_finish_reason(customer, upstream, limit, finish):
    pieces = [chunk(content="Hi"), {"choices": [], "usage": USAGE}]
    upstream.will(Reply(events=[*pieces, "[DONE]"]), Reply(events=pieces))
    assert complete(customer, True, max_tokens=limit).choices[0].finish_reason == finish
    assert "error" in events(customer.ask(stream=True))[-1]


PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.mark.parametrize("dialect", GENERATIONS)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "message", [{"images": [PICTURE]}, {"content": [PICTURE]}, {"audio": {"data": "AAAA"}}]
)
def test_a_picture_or_a_sound_is_delivered_and_charged(customer, upstream, dialect, stream, message):
    whole = {"choices": [{"message": {"content": "Here"} | message, "finish_reason": "stop"}], "usage": USAGE}
    events = [chunk("stop", **message) | {"usage": USAGE}, "[DONE]"]
    upstream.default = Reply(events=events) if stream else Reply(json=whole)
    answer = customer.ask(dialect, model="openrouter", stream=stream)
    assert (answer.status_code, len(upstream.requests)) == (200, 1)
    assert ("AAAA" if "audio" in message else PICTURE["image_url"]["url"].partition(",")[2]) in answer.text
    assert customer.account()["spent"] != "0"


def test_a_video_is_an_uncharged_error(customer, upstream):
    upstream.default = Reply(json={"choices": [{"message": {"videos": ["a"]}, "finish_reason": "stop"}]})
    answer = customer.ask(model="openrouter")
    assert (answer.status_code, len(upstream.requests), customer.account()["spent"]) == (503, 1, "0")
