"""The limits on what a JSON text holds, on every path by which JSON comes in."""

import io
import json
import threading
from unittest.mock import patch

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import batches
from support.documents import embedding_config
from support.gateway import GENERATIONS, PROMPT
from support.upstream import Reply
from tollway.gateway.conversation import Reasoning, Request, Seal
from tollway.gateway.dialects import seals
from tollway.gateway.errors import TooLarge
from tollway.gateway.limits import json_text
from tollway.gateway.limits.json_text import JsonLimits, JsonTally
from tollway.gateway.limits.limiter import SMALL
from tollway.gateway.resources import jsonl
from tollway.gateway.upstreams.route import Route
from tollway.server.http.contract import read_json

CHAT = "/v1/chat/completions"
LIMITS = read_json("openapi.json")["x-request-limits"]
TOO_MANY = [{}] * (LIMITS["containers"] + 1)
TEXT = st.text('"\\{}[],: aé')
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner)
)


def chat(**fields):
    return {"model": "m", "max_tokens": 5, "messages": PROMPT, **fields}


def calling(*arguments):
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "f", "arguments": each}}
        for n, each in enumerate(arguments)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    return chat(messages=[*PROMPT, {"role": "assistant", "tool_calls": calls}, *results])


def assert_too_many(response):
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_many_values")


def walk(value):
    yield value
    if isinstance(value, dict):
        yield from value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk(child)


@given(VALUES, st.integers(1, 9))
def test_the_tally_agrees_with_a_parser_wherever_the_text_is_cut(value, step):
    text, tally = orjson.dumps(value), JsonTally(JsonLimits(10**6, 10**6, 10**6, 100, 0))
    with patch.object(json_text, "SLICE", step):
        tally.add(text)
    containers = [each for each in walk(value) if isinstance(each, dict | list)]
    assert tally.containers == len(containers)
    assert tally.strings == sum(isinstance(each, str) for each in walk(value))
    assert tally.values == sum(max(1, len(each)) for each in containers)


def test_a_limit_itself_is_allowed():
    JsonTally(JsonLimits(2, 1, 3, 9, 0)).add(b'[["a"],1]')
    for lower in (JsonLimits(1, 1, 3, 9, 0), JsonLimits(2, 0, 3, 9, 0), JsonLimits(2, 1, 2, 9, 0)):
        with pytest.raises(TooLarge):
            JsonTally(lower).add(b'[["a"],1]')


@pytest.mark.parametrize("path", [CHAT, "/v1/messages/count_tokens", "/v1/threads"])
@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "user", "content": "a"}] * 100_000},
        {"unknown": TOO_MANY},
        {"unknown": [0] * (LIMITS["values"] + 1)},
        {"unknown": dict.fromkeys(map(str, range(LIMITS["strings"] // 2 + 1)), "")},
    ],
    ids=["messages", "objects", "numbers", "strings"],
)
def test_too_many_values_are_refused_unparsed(gateway, monkeypatch, path, fields):
    monkeypatch.setattr(JsonTally, "parse", None)  # a call would be a 500
    assert_too_many(gateway.http.post(path, content=orjson.dumps(chat(**fields))))


def test_a_body_of_unstated_length_is_counted_too(gateway):
    assert_too_many(gateway.http.post(CHAT, content=iter([b'{"x":[', b"{}," * len(TOO_MANY), b"{}]}"])))


def test_a_text_full_of_brackets_is_one_value(serve, upstream):
    upstream.will(Reply("Done"))
    answer = serve(context_window=10**8).ask("chat", '{[,"\\' * 400_000)
    assert answer.status_code == 200, answer.text


def test_a_long_agent_session_is_served(serve):
    arguments = json.dumps({"path": "a.py", "edits": [{"old": "f(a, b)", "new": "g([a], {b})"}]})
    answer = serve(context_window=10**8).http.post(CHAT, json=calling(*[arguments] * 4000))
    assert answer.status_code == 200, answer.text


def test_a_signature_cannot_hide_a_mass_of_values(gateway):
    def ask(data):
        thought = {
            "type": "thinking",
            "thinking": "",
            "signature": seals.pack(Reasoning("", Seal("issuer", data))),
        }
        messages = [*PROMPT, {"role": "assistant", "content": [thought]}, *PROMPT]
        return gateway.http.post("/v1/messages/count_tokens", json=chat(messages=messages))

    assert (
        ask({"details": [{"type": "reasoning.text", "text": "a, b", "index": 0}] * 2000}).status_code == 200
    )
    assert_too_many(ask({"x": [{}] * 1000}))


def test_a_quoted_number_is_not_parsed_if_it_holds_more(gateway, upstream):
    schema = {"type": "INTEGER", "enum": ["7", json.dumps(TOO_MANY)]}
    settings = {"responseMimeType": "application/json", "responseSchema": schema}
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": settings}
    assert gateway.http.post("/v1beta/models/m:generateContent", json=body).status_code == 200
    assert upstream.body["response_format"]["json_schema"]["schema"]["enum"] == [7, json.dumps(TOO_MANY)]


@pytest.mark.parametrize("dialect", GENERATIONS)
def test_only_a_heavy_body_is_translated_off_the_loop(serve, monkeypatch, dialect):
    customer, threads = serve(context_window=10**8), []

    def noting_thread(work):
        return lambda *values: threads.append(threading.current_thread().name) or work(*values)

    monkeypatch.setattr(Request, "__post_init__", noting_thread(Request.__post_init__))
    monkeypatch.setattr(Route, "prepare", noting_thread(Route.prepare))
    for text, is_heavy in (("word " * 500_000, True), ("word", False)):
        threads.clear()
        assert customer.ask(dialect, text).status_code == 200
        assert {name.startswith("tollway-work") for name in threads} == {is_heavy}


def test_a_bad_field_of_a_heavy_body_is_named(gateway):
    answer = gateway.http.post(CHAT, json=chat(messages=[*PROMPT * 15_000, {"role": 1}]))
    assert (answer.status_code, answer.json()["error"]["param"][:15]) == (400, "messages[15000]")


def test_embeddings_may_hold_more_token_ids_than_other_bodies_may_hold_values(deploy, upstream):
    config = embedding_config(upstream)
    model = next(name for name, each in config["models"].items() if each.get("task") == "embedding")
    config["models"][model]["context_window"] = 8192
    customer = deploy(config).customer()

    def embed(inputs):
        return customer.http.post("/v1/embeddings", content=orjson.dumps({"model": model, "input": inputs}))

    assert len(embed([[7] * 8191] * 40).json()["data"]) == 40
    assert_too_many(embed([[7] * 8191] * 300))


def test_tool_call_arguments_share_the_body_s_limits(gateway):
    part = json.dumps({"a": TOO_MANY[:7000]})
    assert_too_many(gateway.http.post(CHAT, json=calling(json.dumps(TOO_MANY))))
    assert_too_many(gateway.http.post(CHAT, json=calling('"never closed', *[part] * 10)))


def test_a_form_s_fields_are_counted(gateway):
    fields = {"purpose": "batch", "expires_after": json.dumps({"a": TOO_MANY})}
    assert_too_many(gateway.http.post("/v1/files", data=fields, files={"file": ("a.jsonl", b"{}")}))


@pytest.mark.parametrize("record", [{"a": TOO_MANY}, calling(json.dumps(TOO_MANY))], ids=["own", "arguments"])
def test_a_line_of_a_batch_or_training_file_is_counted(record):
    [_, line] = jsonl.lines(io.BytesIO(b"{}\n" + orjson.dumps(record)))
    with pytest.raises(jsonl.BadLine, match="line 2: the JSON holds more than"):
        line.record()


def test_a_batch_s_line_has_its_operation_s_limit(gateway):
    line = batches.request("a", unknown=[0] * (LIMITS["values"] + 1))
    batch = batches.run(gateway, batches.jsonl([line]))
    assert "too_many_values" in gateway.openai.files.content(batch.error_file_id).text


def test_bodies_that_are_not_counted_are_too_short_to_pass_a_limit():
    assert min(LIMITS["containers"], LIMITS["strings"], LIMITS["values"]) > SMALL // 2
    for item in read_json("openapi.json")["paths"].values():
        if (post := item.get("post", {})).get("security") == [] and "application/json" in str(
            post.get("requestBody")
        ):
            is_counted = post["operationId"] == "receiveStripeEvent"
            assert is_counted or post["x-max-body-bytes"] <= SMALL  # MCP, A2A and /ask
