"""The chat dialect, through OpenAI's SDK with strict validation."""

import json

import openai
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import BaseModel

from support.chat import STOCK, chunk, complete
from support.checkout import CASES
from support.gateway import PROMPT, config_for, events
from support.upstream import Call, Reply, Tokens
from tollway.generated.models import ChatCompletionRequest

OPENCODE = CASES / "client-requests" / "opencode"
PNG = "data:image/png;base64,iVBORw0KGgo="
PLAIN = {"model": "vendor/inner-id", "messages": PROMPT}
AUDIT = {"type": "function", "function": {"name": "audit"}}

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def named(name):
    return {"type": "function", "function": {"name": name}}


def replayed(answer):
    return answer.choices[0].message.to_dict()


@both_ways
def test_an_answer_has_the_public_model_and_the_reported_usage(gateway, upstream, stream):
    upstream.will(Reply("Seven.", "Count.", usage=Tokens(50, 9, cached=800, cache_write=150, reasoning=4)))
    answer = complete(gateway, stream)
    [choice] = answer.choices
    assert (answer.model, answer.id) == ("m", gateway.log()[0]["inference_id"])
    assert (choice.message.role, choice.message.content, choice.finish_reason) == (
        "assistant",
        "Seven.",
        "stop",
    )
    assert choice.message.reasoning_content == "Count."
    assert answer.usage.to_dict() == {
        "prompt_tokens": 1000,
        "completion_tokens": 9,
        "total_tokens": 1009,
        "prompt_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 150},
        "completion_tokens_details": {"reasoning_tokens": 4},
    }


@both_ways
def test_a_limit_spent_on_thinking_gives_empty_text(gateway, upstream, stream):
    upstream.will(Reply("", "Well", finish="length"))
    [choice] = complete(gateway, stream).choices
    assert (choice.message.content, choice.finish_reason) == ("", "length")


@pytest.mark.parametrize("asked", [False, True])
def test_the_last_chunk_alone_has_the_usage(gateway, upstream, asked):
    upstream.will(Reply(usage=Tokens(12, 2)))
    *earlier, last, done = events(gateway.ask(stream=True, stream_options={"include_usage": asked}))
    assert (done, last["usage"]["total_tokens"]) == ("[DONE]", 14)
    assert [choice["finish_reason"] for choice in last["choices"]] == ([] if asked else ["stop"])
    assert all("usage" not in piece and len(piece["choices"]) == 1 for piece in earlier)


def test_a_broken_stream_ends_in_an_error_that_the_sdk_raises(gateway, upstream):
    upstream.default = Reply(events=[chunk(content="Sev")])
    with pytest.raises(openai.APIError, match="broke off"):
        complete(gateway, stream=True)
    assert "[DONE]" not in events(gateway.ask(stream=True))


@both_ways
def test_parallel_calls_go_out_and_their_results_come_back(gateway, upstream, stream):
    upstream.will(Reply("", calls=[Call("stock", '{"bin": "A"}'), Call("audit", "")]))
    answer = complete(gateway, stream, tools=[STOCK, AUDIT])
    assert (answer.choices[0].finish_reason, answer.choices[0].message.content) == ("tool_calls", None)
    results = [{"role": "tool", "tool_call_id": id, "content": "7"} for id in ("c0", "c1")]
    complete(gateway, messages=[*PROMPT, replayed(answer), *results], tools=[STOCK, AUDIT])
    calls = [
        {"id": "c0", "type": "function", "function": {"name": "stock", "arguments": '{"bin": "A"}'}},
        {"id": "c1", "type": "function", "function": {"name": "audit", "arguments": "{}"}},
    ]
    assert upstream.body["messages"][1:] == [
        {"role": "assistant", "content": None, "tool_calls": calls},
        *results,
    ]
    assert upstream.body["tools"][1]["function"]["parameters"] == {"type": "object", "properties": {}}


def test_tool_choices_reach_the_upstream(serve, upstream):
    customer = serve("openai")
    for choice in ("none", "auto", "required", named("stock")):
        complete(customer, tools=[STOCK, AUDIT], tool_choice=choice, parallel_tool_calls=False)
        assert (upstream.body["tool_choice"], upstream.body["parallel_tool_calls"]) == (choice, False)
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named("stock")]}}
    complete(customer, tools=[STOCK, AUDIT], tool_choice=allowed)
    assert (upstream.body["tools"], upstream.body["tool_choice"]) == ([STOCK, AUDIT], allowed)
    complete(serve("vllm"), tools=[STOCK, AUDIT], tool_choice=allowed)
    assert (upstream.body["tools"], upstream.body["tool_choice"]) == ([STOCK], "required")


@both_ways
def test_a_custom_tool_is_a_function_of_one_string_upstream(gateway, upstream, stream):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "SELECT .*"}}
    tools = [{"type": "custom", "custom": {"name": "sql", "format": grammar}}, STOCK]
    upstream.will(Reply("", calls=[Call("sql", {"input": 'SELECT "a"'}), Call("stock", {})]))
    answer = complete(gateway, stream, tools=tools)
    assert (
        "SELECT .*"
        in upstream.body["tools"][0]["function"]["parameters"]["properties"]["input"]["description"]
    )
    custom, function = replayed(answer)["tool_calls"]
    assert (custom["custom"], function["function"]["name"]) == (
        {"name": "sql", "input": 'SELECT "a"'},
        "stock",
    )
    complete(gateway, messages=[*PROMPT, replayed(answer)], tools=tools)
    sent = upstream.body["messages"][1]["tool_calls"][0]["function"]
    assert (sent["name"], json.loads(sent["arguments"])) == ("sql", {"input": 'SELECT "a"'})


@both_ways
def test_the_older_function_fields_work(gateway, upstream, stream):
    upstream.will(Reply("", calls=[Call("stock", {"bin": "A"}), Call("stock", {"bin": "B"})]))
    [choice] = complete(gateway, stream, functions=[STOCK["function"]], function_call="auto").choices
    assert (upstream.body["tools"], upstream.body["parallel_tool_calls"]) == ([STOCK], False)
    assert (choice.finish_reason, choice.message.function_call.arguments) == ("function_call", '{"bin": "A"}')
    assert [call.function.arguments for call in choice.message.tool_calls] == ['{"bin": "B"}']

    turn = [
        {"role": "assistant", "function_call": {"name": "stock", "arguments": "{}"}},
        {"role": "function", "name": "stock", "content": "7"},
    ]
    complete(gateway, messages=PROMPT + turn * 2)
    sent = upstream.body["messages"][1:]
    ids = [message["tool_calls"][0]["id"] for message in sent[::2]]
    assert ids == [message["tool_call_id"] for message in sent[1::2]]
    assert len(set(ids)) == 2


@both_ways
def test_each_choice_has_its_own_text_and_logprobs(gateway, upstream, stream):
    upstream.will(Reply("Seven."))
    answer = complete(gateway, stream, n=3, logprobs=True, top_logprobs=2)
    assert [(choice.index, choice.message.content) for choice in answer.choices] == [
        (n, "Seven.") for n in range(3)
    ]
    for choice in answer.choices:
        tokens = [
            (one.token, one.logprob, bytes(one.bytes), len(one.top_logprobs))
            for one in choice.logprobs.content
        ]
        assert tokens == [("Sev", -0.25, b"Sev", 2), ("en.", -0.25, b"en.", 2)]


def test_structured_output_is_parsed_by_the_sdk(gateway, upstream):
    class Count(BaseModel):
        boxes: int

    upstream.will(Reply('{"boxes": 7}'))
    answer = gateway.openai.chat.completions.parse(model="m", messages=PROMPT, response_format=Count)
    assert answer.choices[0].message.parsed == Count(boxes=7)
    sent = upstream.body["response_format"]["json_schema"]
    assert (sent["name"], sent["strict"], sent["schema"]["required"]) == ("Count", True, ["boxes"])


SAMPLING = {
    "temperature": 0,
    "top_p": 0.5,
    "top_k": 4,
    "seed": 0,
    "presence_penalty": 1,
    "logit_bias": {"5": -9},
}
HINTS = {
    "user": "u",
    "metadata": {"a": "b"},
    "store": False,
    "modalities": ["text"],
    "service_tier": "auto",
    "verbosity": "low",
    "prompt_cache_key": "k",
    "prediction": {"type": "content", "content": "Seven."},
}
NULLS = dict.fromkeys(ChatCompletionRequest.__annotations__.keys() - {"model", "messages"})


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        (SAMPLING, SAMPLING),
        (HINTS, {}),
        (NULLS, {}),
        ({"n_predict": 9999, "n_cmpl": 8}, {}),
        ({"stop": "END"}, {"stop": ["END"]}),
        ({"stop": ["", "END"]}, {"stop": ["END"]}),
        ({"max_completion_tokens": 8}, {"max_tokens": 8}),
        ({"max_completion_tokens": 8, "max_tokens": 5.0}, {"max_tokens": 5}),
        ({"response_format": {"type": "text"}}, {}),
        ({"response_format": {"type": "json_object"}}, {"response_format": {"type": "json_object"}}),
    ],
)
def test_only_listed_fields_go_upstream(gateway, upstream, fields, sent):
    complete(gateway, extra_body=fields)
    assert upstream.body == PLAIN | sent


def test_the_contract_knows_every_field_of_the_sdks_request():
    assert (
        CompletionCreateParamsStreaming.__annotations__.keys() <= ChatCompletionRequest.__annotations__.keys()
    )


def test_leading_system_messages_merge_and_text_parts_join(gateway, upstream):
    messages = [
        {"role": "system", "content": "Count."},
        {"role": "developer", "content": [text("Be brief."), text("Be kind.")]},
        {"role": "user", "name": "ann", "content": [text("A?"), text("B?")]},
        {"role": "assistant", "content": None, "refusal": "No.", "tool_calls": None},
        {"role": "user"},
    ]
    complete(gateway, messages=messages)
    assert upstream.body["messages"] == [
        {"role": "system", "content": "Count.\nBe brief.\nBe kind."},
        {"role": "user", "name": "ann", "content": "A?\nB?"},
        {"role": "assistant", "content": "No."},
        {"role": "user", "content": ""},
    ]


def test_images_audio_and_files_arrive_as_they_were_sent(gateway, upstream):
    pdf = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERg=="}}
    messages = user(
        text("What are these?"),
        {"type": "image_url", "image_url": {"url": PNG, "detail": "low"}},
        {"type": "image_url", "image_url": {"url": f"{upstream.origin}/a.png"}},
        {"type": "input_audio", "input_audio": {"data": "SUQz", "format": "mp3"}},
        pdf,
    )
    complete(gateway, messages=messages)
    assert upstream.body["messages"] == messages
    complete(gateway, messages=user({"type": "file", "file": {"filename": "a.pdf", "file_data": "JVBERg=="}}))
    assert upstream.body["messages"] == user(pdf)


def test_cache_marks_go_only_where_they_are_taken(gateway, serve, upstream):
    mark = {"type": "ephemeral", "ttl": "1h"}
    messages = user(text("A", cache_control=mark), text("B", prompt_cache_breakpoint={"mode": "explicit"}))
    complete(gateway, messages=messages)
    assert upstream.body["messages"][0]["content"] == "A\nB"
    complete(serve("openrouter"), messages=messages)
    assert upstream.body["messages"] == user(
        text("A", cache_control=mark), text("B", cache_control={"type": "ephemeral"})
    )


def template(on, **effort):
    return {"chat_template_kwargs": {"enable_thinking": on, "thinking": on, **effort}, **effort}


@pytest.mark.parametrize(
    ("kind", "off", "highest"),
    [
        ("openai-compatible", {"reasoning_effort": "none"}, {"reasoning_effort": "high"}),
        ("openai", {"reasoning_effort": "none"}, {"reasoning_effort": "xhigh"}),
        ("vllm", template(False), template(True, reasoning_effort="high")),
        (
            "deepseek",
            {"thinking": {"type": "disabled"}},
            {"thinking": {"type": "enabled"}, "reasoning_effort": "max"},
        ),
        ("openrouter", {"reasoning": {"enabled": False}}, {"reasoning": {"effort": "max"}}),
    ],
)
def test_thinking_is_switched_in_each_engines_way(serve, upstream, kind, off, highest):
    customer = serve(kind)
    complete(customer)
    default = upstream.body
    assert not default.keys() & highest.keys()
    for effort, sent in (("none", off), ("max", highest)):
        complete(customer, reasoning_effort=effort)
        assert upstream.body == default | sent


@pytest.mark.parametrize(
    ("kind", "kept", "dropped"),
    [
        ("vllm", {"reasoning": "Hm"}, {}),
        ("deepseek", {"reasoning_content": "Hm"}, {"reasoning_content": " "}),
        ("openai", {}, {}),
    ],
)
def test_past_reasoning_goes_back_in_the_engines_field(serve, upstream, kind, kept, dropped):
    customer = serve(kind)
    call = {"id": "c0", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    turn = {"role": "assistant", "content": None, "tool_calls": [call]}
    for given, sent in (({"reasoning_content": "Hm"}, kept), ({"reasoning": "Hm"}, kept), ({}, dropped)):
        complete(customer, messages=[*PROMPT, turn | given])
        assert upstream.body["messages"][1] == turn | sent


@both_ways
def test_signed_reasoning_goes_back_to_its_issuer_alone(deploy, upstream, stream):
    thought = {"type": "reasoning.text", "index": 0}
    secret = {"type": "reasoning.encrypted", "data": "b3BhcXVl", "index": 1}
    details = [thought | {"text": "A first.", "signature": "sig"}, secret]
    message = {"content": "Done", "reasoning": "A first.", "reasoning_details": details}
    pieces = [
        *(
            chunk(reasoning=words, reasoning_details=[thought | {"text": words}])
            for words in ("A fi", "rst.")
        ),
        chunk(reasoning_details=[thought | {"signature": "sig"}]),
        chunk(content="Done"),
        chunk("stop", reasoning_details=[secret]),
    ]
    upstream.will(Reply(events=pieces) if stream else Reply(json={"choices": [{"message": message}]}))
    config = config_for(upstream, "openrouter")
    config["upstreams"]["second"] = config["upstreams"]["scripted"]
    config["models"]["other"] = config["models"]["m"] | {"routes": [{"upstream": "second", "model": "x"}]}
    customer = deploy(config).customer()
    history = [*PROMPT, replayed(complete(customer, stream)), *PROMPT]
    complete(customer, messages=history)
    assert upstream.body["messages"][1] == {"role": "assistant", **message}
    complete(customer, model="other", messages=history)
    assert upstream.body["messages"][1] == {
        "role": "assistant",
        "content": "Done",
        "reasoning": "A first.",
    }


@pytest.mark.parametrize(
    ("kind", "limit", "running"),
    [("openai", "max_completion_tokens", {}), ("vllm", "max_tokens", {"continuous_usage_stats": True})],
)
def test_limits_and_usage_are_asked_for_in_each_engines_way(serve, upstream, kind, limit, running):
    complete(serve(kind, prompt_caching=False), stream=True, max_tokens=8)
    assert upstream.body == PLAIN | {
        limit: 8,
        "stream": True,
        "stream_options": {"include_usage": True, **running},
    }


@pytest.mark.parametrize("name", ["turn1", "turn2", "image_reasoning_turn2"])
def test_opencodes_requests_arrive_intact(gateway, upstream, name):
    case = json.loads((OPENCODE / f"{name}.json").read_text(encoding="utf-8"))
    *_, finish, usage, done = events(gateway.replay(case))
    assert (finish["choices"][0]["finish_reason"], usage["choices"], done) == ("stop", [], "[DONE]")
    messages = [message | {"content": message["content"] or None} for message in case["body"]["messages"]]
    assert upstream.body == case["body"] | {"model": "vendor/inner-id", "messages": messages}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


UNSUPPORTED = [
    ({"audio": {"voice": "ash", "format": "wav"}}, "audio"),
    ({"modalities": ["text", "audio"]}, "modalities"),
    ({"moderation": {"model": "guard"}}, "moderation"),
    ({"web_search_options": {}}, "web_search_options"),
    ({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "messages[0].audio"),
    ({"messages": [{"role": "system", "content": [image(PNG)]}]}, "messages"),
]
INVALID = [
    ({"messages": []}, "messages"),
    ({"messages": [{"role": "robot"}]}, "messages[0].role"),
    ({"messages": [{"role": "tool", "content": "7"}]}, "messages[0].tool_call_id"),
    (
        {"messages": [{"role": "user", "function_call": {"name": "a", "arguments": ""}}]},
        "messages[0].function_call",
    ),
    ({"messages": user({"type": "video"})}, "messages[0].content[0].type"),
    ({"messages": user({"type": "text"})}, "messages[0].content[0].text"),
    ({"messages": user(image("file:///a.png"))}, "messages[0].content[0].image_url.url"),
    ({"messages": user({"type": "file", "file": {}})}, "messages[0].content[0].file.file_data"),
    ({"n": 129}, "n"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"temperature": "1"}, "temperature"),
    ({"seed": 2**64}, "seed"),
    ({"reasoning_effort": "vast"}, "reasoning_effort"),
    ({"top_logprobs": 2}, "top_logprobs"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"tools": [STOCK], "tool_choice": named("audit")}, "tool_choice"),
    ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
    ({"tools": [STOCK], "functions": [{"name": "audit"}]}, "functions"),
    ({"functions": [{"name": "audit"}], "function_call": {"name": "stock"}}, "function_call"),
]


@pytest.mark.parametrize(("fields", "param"), UNSUPPORTED + INVALID)
def test_bad_input_is_refused_by_name(gateway, upstream, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete(gateway, extra_body=fields)
    code = "unsupported_parameter" if (fields, param) in UNSUPPORTED else "invalid_request"
    assert (refusal.value.param, refusal.value.code) == (param, code)
    assert not upstream.requests
