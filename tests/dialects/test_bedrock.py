"""Bedrock's Converse and embeddings, over a scripted Bedrock that refuses what the real one does."""

import base64
import json
import os
from decimal import Decimal
from unittest.mock import patch

import pytest
from botocore.eventstream import EventStreamBuffer

from support.checkout import CASES
from support.gateway import ThreadDeployment, events
from support.upstream import Call, Reply, Tokens, anthropic, bedrock
from support.upstream.embeddings import vector_of

PROFILE_ARN = "arn:aws:bedrock:eu-west-3:123456789012:inference-profile/eu.anthropic.claude-opus-5"
CHAT = {
    "m": "global.anthropic.claude-sonnet-5-5",
    "haiku": "eu.anthropic.claude-haiku-4-5-20251001-v1:0",
    "sonnet-4": "eu.anthropic.claude-sonnet-4-20250514-v1:0",
    "arn": PROFILE_ARN,
    "opaque": "arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/a1b2c3",
    "nova": "eu.amazon.nova-pro-v1:0",
    "llama": "us.meta.llama4-maverick-17b-instruct-v1:0",
    "oss": "openai.gpt-oss-120b-1:0",
    "qwen": "qwen.qwen3-32b-v1:0",
}
EMBEDDING = {
    "titan-1": "amazon.titan-embed-text-v1",
    "titan-2": "amazon.titan-embed-text-v2:0",
    "cohere-3": "cohere.embed-english-v3",
    "cohere-4": "eu.cohere.embed-v4:0",
}
PRICE = {"input": "3", "cached_input": "0.3", "cache_write": "4", "cache_write_1h": "6", "output": "15"}
FLEX = {"tiers": {"flex": {"input": "1", "output": "5"}}}
STOCK = {"name": "stock", "input_schema": {"type": "object"}}
MARK = {"cache_control": {"type": "ephemeral"}}
POINT = {"cachePoint": {"type": "default"}}
DATA = base64.b64encode(b"some bytes").decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": DATA}}
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    def model(own_id, **keys):
        return {"routes": [{"upstream": "aws", "model": own_id}], "context_window": 200_000, **keys}

    aws = {
        "kind": "bedrock",
        "region": bedrock.REGION,
        "base_url": _upstream.origin,
        "api_key_env": "AWS_KEY",
    }
    config = {
        "upstreams": {"aws": aws},
        "models": {name: model(own_id, price=PRICE) for name, own_id in CHAT.items()}
        | {"tiered": model(CHAT["nova"], price={"input": "2", "output": "10"} | FLEX)}
        | {name: model(own_id, task="embedding", price={"input": "1"}) for name, own_id in EMBEDDING.items()},
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    config["models"]["named"] = model(CHAT["opaque"], price=PRICE)
    config["models"]["named"]["routes"][0]["family"] = "claude-opus-5"
    with patch.dict(os.environ, AWS_KEY=bedrock.KEY):
        started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture(scope="module")
def customer(deployment):
    return deployment.customer()


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def user(*content):
    return {"role": "user", "content": list(content)}


def tool_turns(*result, beside=(), call_id="c1", **fields):
    call = {"type": "tool_use", "id": call_id, "name": "stock", "input": {"bin": "A"}}
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": list(result), **fields}
    return [user(text("Look.")), {"role": "assistant", "content": [call]}, user(answer, *beside)]


def send(customer, model="m", dialect="messages", **fields):
    response = customer.ask(dialect, model=model, **{"max_tokens": 4000, **fields})
    assert response.status_code == 200, response.text
    return response


RECORDED = [
    path
    for client in ("codex", "claude-code")
    for path in (CASES / "client-requests" / client).iterdir()
    if path.stem != "web_search"
]


@pytest.mark.parametrize("model", ["m", "haiku", "nova", "llama"])
@pytest.mark.parametrize("path", sorted(RECORDED), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_coding_agents_request_keeps_the_rules(customer, upstream, path, model):
    case = json.loads(path.read_text())
    beta = {name: value for name, value in case["headers"].items() if name == "anthropic-beta"}
    response = customer.http.post(case["path"], json=case["body"] | {"model": model}, headers=beta)
    assert response.status_code == 200, response.text
    if path.stem != "count_tokens":
        assert "Done" in response.text or '"Don"' in response.text
        if model in ("m", "haiku"):
            assert json.dumps(upstream.body).count("cachePoint") >= path.read_text().count("cache_control")


@pytest.mark.parametrize(
    ("model", "counted_as"),
    [("haiku", "anthropic.claude-haiku-4-5-20251001-v1:0"), ("arn", "anthropic.claude-opus-5")],
)
def test_a_profile_is_called_by_its_id_and_counted_by_its_models(customer, upstream, model, counted_as):
    upstream.scaffolding = 300
    fields = {"model": model, "messages": [user(text("Look."))], "system": "Count.", "tools": [STOCK]}
    counted = customer.anthropic.messages.count_tokens(**fields)
    assert upstream.side_requests[0].path == f"/model/{counted_as}/count-tokens"
    assert counted.input_tokens == send(customer, **fields).json()["usage"]["input_tokens"]
    assert upstream.requests[0].raw_path == f"/model/{CHAT[model].replace('/', '%2F')}/converse"


@pytest.mark.parametrize(
    ("model", "own"),
    [
        (
            "m",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"}},
        ),
        ("haiku", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
        ("oss", {"reasoning_effort": "low"}),
        ("nova", None),
        ("opaque", None),
    ],
)
def test_an_effort_goes_in_the_models_own_form(customer, upstream, model, own):
    send(customer, model, "chat", reasoning_effort="low")
    assert upstream.body.get("additionalModelRequestFields") == own


def test_settings_go_where_converse_has_them(customer, upstream):
    ending = bedrock.whole(Reply(), {"messages": []}, Tokens()) | {
        "stopReason": "stop_sequence",
        "additionalModelResponseFields": {"stop_sequence": "END"},
    }
    upstream.will(Reply(json=ending))
    answer = send(customer, "haiku", temperature=0, top_k=5, stop_sequences=["END"]).json()
    assert upstream.body["inferenceConfig"] == {"maxTokens": 4000, "temperature": 0, "stopSequences": ["END"]}
    assert upstream.body["additionalModelRequestFields"] == {"top_k": 5}
    assert (answer["stop_reason"], answer["stop_sequence"]) == ("stop_sequence", "END")
    send(customer, "nova", "chat", temperature=0, top_p=0.5, max_tokens=None)
    assert upstream.body["inferenceConfig"] == {"temperature": 0, "topP": 0.5}


@pytest.mark.parametrize(
    ("model", "fields", "named"),
    [
        ("m", {"temperature": 0.2}, "temperature"),
        (
            "m",
            {"tools": [{"type": "function", "function": {"name": "stock"}}], "tool_choice": "required"},
            "tool_choice",
        ),
        ("nova", {"temperature": 1.5}, "temperature"),
        ("nova", {"seed": 1}, "seed"),
        ("nova", {"response_format": {"type": "json_object"}}, "response_format"),
        (
            "m",
            {"messages": [user({"type": "image_url", "image_url": {"url": "https://a.test/b.png"}})]},
            "URL",
        ),
    ],
)
def test_what_the_model_lacks_is_refused_by_name(customer, upstream, model, fields, named):
    response = customer.ask(model=model, **fields)
    assert (response.status_code, upstream.requests) == (400, [])
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize("model", ["haiku", "nova"])
@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ({"type": "auto"}, None),
        ({"type": "any"}, {"any": {}}),
        ({"type": "tool", "name": "stock"}, {"tool": {"name": "stock"}}),
    ],
)
def test_tool_choice(customer, upstream, model, choice, sent):
    send(customer, model, tools=[STOCK], tool_choice=choice)
    assert upstream.body["toolConfig"].get("toolChoice") == sent


@pytest.mark.parametrize("choice", [{"type": "none"}, {"type": "any", "disable_parallel_tool_use": True}])
def test_a_choice_that_converse_lacks_goes_to_claude_in_its_own_form(customer, upstream, choice):
    send(customer, "haiku", messages=tool_turns(text("3")), tools=[STOCK], tool_choice=choice)
    assert upstream.body["additionalModelRequestFields"] == {"tool_choice": choice}


@pytest.mark.parametrize(
    ("model", "fields"), [("m", {}), ("nova", {"tools": [STOCK], "tool_choice": {"type": "none"}})]
)
def test_past_calls_go_as_text_when_no_tool_may_be_called(customer, upstream, model, fields):
    send(customer, model, messages=tool_turns(text("three bolts")), **fields)
    _, call, result = upstream.body["messages"]
    assert "toolConfig" not in upstream.body
    assert 'stock: {"bin":"A"}' in call["content"][0]["text"]
    assert {"text": "three bolts"} in result["content"]


@pytest.mark.parametrize("model", ["m", "nova", "llama", "oss"])
@pytest.mark.parametrize(
    ("messages", "kept"),
    [
        (tool_turns(), "toolResult"),
        (tool_turns(text(" "), is_error=True), "rror"),
        (tool_turns(IMAGE, **MARK), DATA),
        (tool_turns(PDF, PDF | MARK), DATA),
        (tool_turns(text("3"), beside=[text("Go on.")]), "Go on."),
        (tool_turns(text("3"), beside=[PDF]), DATA),
        (tool_turns(text("3"), call_id="a|" * 50) * 2, "toolResult"),
        ([{"role": "assistant", "content": "Hello."}, user(text("Hi."))], "Hello."),
        ([user(PDF | {"title": "Q3  résumé_v2.pdf"}), user(PDF | {"title": "報告"})], DATA),
    ],
)
def test_awkward_histories_keep_the_rules_and_their_content(customer, upstream, model, messages, kept):
    send(customer, model, messages=messages, tools=[STOCK])
    assert kept in json.dumps(upstream.body["messages"])


def test_office_files_go_as_documents_and_text_files_as_text(customer, upstream):
    files = [
        {"type": "file", "file": {"filename": name, "file_data": f"data:{kind};base64,{DATA}"}}
        for name, kind in [("a.csv", "text/csv"), ("b.docx", DOCX)]
    ]
    send(customer, "m", "chat", messages=[user(files[0], files[1] | MARK)])
    plain, document, *_ = upstream.body["messages"][0]["content"]
    assert plain == {"text": "[File a.csv]\nsome bytes"}
    assert document == {"document": {"format": "docx", "name": "b docx (1)", "source": {"bytes": DATA}}}


def test_a_schema_goes_as_text(customer, upstream):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
    send(customer, output_config={"format": {"type": "json_schema", "schema": schema}})
    assert (
        json.loads(upstream.body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]) == schema
    )


def test_marks_become_cache_points(customer, upstream):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    fields = {
        "tools": [STOCK | hour],
        "system": [text("Count.", **hour)],
        "messages": tool_turns(text("3", **MARK)),
    }

    def points(model):
        send(customer, model, **fields)
        body = upstream.body
        ends = body["toolConfig"]["tools"][-1], body["system"][-1], body["messages"][-1]["content"][-1]
        return [end["cachePoint"].get("ttl", "5m") if "cachePoint" in end else None for end in ends]

    assert points("m") == ["1h", "1h", "5m"]
    assert points("sonnet-4") == ["5m", "5m", "5m"]
    assert points("nova") == [None, "5m", None]
    assert points("llama") == [None, None, None]


def test_a_caller_without_marks_gets_them_on_claude(customer, upstream):
    send(customer, "m", "responses", instructions="Count.")
    assert upstream.body["system"][-1] == upstream.body["messages"][-1]["content"][-1] == POINT


def test_the_betas_that_bedrock_knows_go_in_the_body(customer, upstream):
    send(
        customer, "haiku", headers={"anthropic-beta": "claude-code-20250219,interleaved-thinking-2025-05-14"}
    )
    assert upstream.body["additionalModelRequestFields"] == {
        "anthropic_beta": ["interleaved-thinking-2025-05-14"]
    }
    assert "anthropic-beta" not in upstream.requests[0].headers


def test_a_family_makes_an_opaque_arn_claude(customer, upstream):
    customer.ask(model="named", reasoning_effort="low")
    assert upstream.body["additionalModelRequestFields"]["output_config"] == {"effort": "low"}


def test_of_too_many_marks_four_are_kept_with_the_last(customer, upstream):
    send(customer, messages=[user(*(text(str(number), **MARK) for number in range(6)), text("End."))], **MARK)
    content = upstream.body["messages"][0]["content"]
    assert (content.count(POINT), content[-2:]) == (4, [{"text": "End."}, POINT])


@pytest.mark.parametrize("stream", [False, True])
def test_cache_reads_and_writes_are_charged_at_their_rates(deployment, upstream, stream):
    customer = deployment.customer()
    upstream.will(Reply(usage=Tokens(input=10, cached=100, cache_write=50, one_hour=20, output=2)))
    send(customer, stream=stream)
    assert Decimal(customer.log()[0]["cost"]) * 10**6 == 10 * 3 + 30 + 30 * 4 + 20 * 6 + 2 * 15


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("served", "millionths"), [("flex", 15), ("default", 30)])
def test_the_tier_that_was_served_is_charged(deployment, upstream, stream, served, millionths):
    customer = deployment.customer()
    upstream.will(Reply(usage=Tokens(input=10, output=1, tier=served)))
    send(customer, "tiered", "chat", service_tier="flex", stream=stream)
    assert upstream.body["serviceTier"] == {"type": "flex"}
    assert Decimal(customer.log()[0]["cost"]) * 10**6 == millionths


def test_signed_and_redacted_reasoning_go_back_to_claude_alone(customer, upstream):
    answer = bedrock.whole(Reply("", "Hm.", [Call("stock", {}, "c1")]), {"messages": []}, Tokens())
    sealed = answer["output"]["message"]["content"]
    sealed.insert(1, {"reasoningContent": {"redactedContent": anthropic.REDACTED}})
    upstream.will(Reply(json=answer))
    turns = tool_turns(text("3"))
    turns[1]["content"] = send(customer, tools=[STOCK], thinking={"type": "adaptive"}).json()["content"]
    send(customer, messages=turns, tools=[STOCK])
    assert upstream.body["messages"][1]["content"][:3] == sealed
    send(customer, "nova", messages=turns, tools=[STOCK])
    assert "reasoningContent" not in json.dumps(upstream.body)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("status", "kind", "message", "code"),
    [
        (400, "validation", "Input is too long for requested model.", "CONTEXT_LENGTH_EXCEEDED"),
        (400, "validation", f"Bad image, at {PROFILE_ARN}", "upstream_rejected"),
        (400, "validation", "The provided model identifier is invalid.", "upstream_error"),
        (
            400,
            "validation",
            "Invocation of model ID a.b with on-demand throughput isn't supported.",
            "upstream_error",
        ),
        (400, "validation", "Operation not allowed", "upstream_auth_failed"),
        (429, "throttling", "Too many tokens, please wait before trying again.", "upstream_error"),
        (424, "modelStreamError", "The model failed.", "upstream_error"),
    ],
)
def test_errors_mean_the_same_inside_a_stream(deployment, upstream, stream, status, kind, message, code):
    customer = deployment.customer()
    inside = Reply(
        events=[{"messageStart": {"role": "assistant"}}, {f"{kind}Exception": {"message": message}}]
    )
    upstream.will(inside if stream else Reply(status=status, json={"message": message}))
    response = customer.ask(stream=stream)
    assert response.json()["error"]["code"] == code
    assert "123456789012" not in response.text
    assert Decimal(customer.log()[0]["cost"]) == 0


SO = bedrock.frame({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "So"}}})
STOP = bedrock.frame({"messageStop": {"stopReason": "end_turn"}})


@pytest.mark.parametrize(
    "writes",
    [
        [SO + bedrock.frame({"internalServerException": {"message": "Oops"}})],
        [SO, SO.replace(b"So", b"No") + STOP],
        [SO, STOP[:-3]],
        [SO, b"\xff" * 20],
        [SO],
    ],
    ids=["exception", "damaged", "cut", "garbage", "unfinished"],
)
def test_a_stream_that_breaks_gives_its_output_and_then_an_error(customer, upstream, output_read, writes):
    upstream.will(Reply(raw=writes, gate=output_read, gate_after=1))
    *chunks, last = events(customer.ask(stream=True))
    assert "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks) == "So"
    assert last["error"]["code"] == "upstream_error"


def test_botocore_reads_the_scripted_frames():
    buffer = EventStreamBuffer()
    buffer.add_data(SO + STOP)
    assert [message.headers[":event-type"] for message in buffer] == ["contentBlockDelta", "messageStop"]


@pytest.mark.parametrize("model", EMBEDDING)
def test_embeddings(customer, upstream, model):
    texts = ["three bolts", "no nuts at all"]
    answer = customer.openai.embeddings.create(model=model, input=texts, encoding_format="float")
    assert [each.embedding for each in answer.data] == list(map(vector_of, texts))
    assert len(upstream.requests) == (2 if "titan" in model else 1)
    upstream.will(Reply(usage=Tokens(input=9)))
    answer = customer.openai.embeddings.create(
        model=model, input="three bolts", dimensions=48, encoding_format="float"
    )
    assert (len(answer.data[0].embedding), answer.usage.prompt_tokens) == (48, 9)


@pytest.mark.parametrize("model", ["titan-2", "cohere-3"])
def test_a_long_input_is_named(customer, upstream, model):
    upstream.window = 100
    error = customer.http.post("/v1/embeddings", json={"model": model, "input": ["a", "bolt " * 500]}).json()[
        "error"
    ]
    assert (error["code"], error["param"]) == ("CONTEXT_LENGTH_EXCEEDED", "input[1]")


def test_cohere_3_gets_no_more_than_it_takes_of_a_text_that_may_be_cut(customer, upstream):
    body = {"model": "cohere-3", "texts": ["bolt " * 500 + "nut"], "input_type": "search_query"}
    assert customer.http.post("/v2/embed", json=body | {"truncate": "START"}).status_code == 200
    assert upstream.body["texts"] == [body["texts"][0][-2048:]]


def test_words_before_a_malformed_call_are_given_and_paid_for(customer, upstream):
    upstream.will(Reply(raw=[SO, bedrock.frame({"messageStop": {"stopReason": "malformed_tool_use"}})]))
    response = customer.ask(stream=True)
    assert ('"So"' in response.text, events(response)[-1]) == (True, "[DONE]")
    assert customer.account()["spent"] != "0"


@pytest.mark.parametrize("model", ["m", "haiku", "sonnet-4", "arn", "named", "nova", "llama", "oss", "qwen"])
def test_strict_is_sent_only_to_a_model_that_takes_it(customer, upstream, model):
    tool = STOCK | {"strict": True, "input_schema": {"type": "object", "additionalProperties": False}}
    dropped = send(customer, model, tools=[tool]).headers.get("x-dropped-fields")
    is_sent = "strict" in upstream.body["toolConfig"]["tools"][0]["toolSpec"]
    assert (is_sent, dropped) == ((True, None) if model in ("haiku", "qwen") else (False, "tools.strict"))


@pytest.mark.parametrize(
    ("model", "is_sent"), [("haiku", True), ("sonnet-4", True), ("m", False), ("arn", False)]
)
def test_interleaving_is_asked_only_of_a_claude_that_must_be_asked(customer, upstream, model, is_sent):
    send(customer, model, headers={"anthropic-beta": "interleaved-thinking-2025-05-14"})
    assert ("interleaved" in str(upstream.body)) == is_sent


def test_nova_gets_a_tools_pdf_after_its_result(customer, upstream):
    send(customer, "nova", messages=tool_turns(IMAGE, PDF), tools=[STOCK])
    result, document, _ = upstream.body["messages"][-1]["content"]
    assert ([*result["toolResult"]["content"][0]], [*document]) == (["image"], ["document"])


def test_qwen_which_cannot_stop_reasoning_gets_its_lowest_effort(customer, upstream):
    send(customer, "qwen", "chat", reasoning_effort="none")
    assert upstream.body["additionalModelRequestFields"] == {"reasoning_config": "low"}


def test_nova_takes_top_k_in_its_own_place(customer, upstream):
    assert customer.ask(model="nova", top_k=20).status_code == 200
    assert upstream.body["additionalModelRequestFields"] == {"inferenceConfig": {"topK": 20}}
    assert customer.ask(model="llama", top_k=20).json()["error"]["param"] == "top_k"
