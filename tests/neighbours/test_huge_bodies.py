"""The largest bodies and answers, and the limits on their text."""

import base64
import json
from threading import current_thread

import orjson
import pytest

from support.documents import embedding_config
from support.gateway import GENERATIONS, generation
from tollway.gateway.context import estimate
from tollway.gateway.conversation import Message, Request, Text
from tollway.gateway.limits.json_text import MAX_COPIED_TEXT
from tollway.gateway.resources.responses import segments
from tollway.gateway.upstreams.route import Route
from tollway.server.http import validation
from tollway.server.http.contract import read_json

CHAT = "/v1/chat/completions"
MIB = 2**20
LIMITS = read_json("openapi.json")["x-request-limits"]
LONG = "a word" * (MAX_COPIED_TEXT // 6 + 1)
PICTURE = "iVBORw0K" + "Ab+/" * (MAX_COPIED_TEXT // 4)


def chat(content, **fields):
    return {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": content}], **fields}


def refusal(answer):
    return answer.status_code, answer.json()["error"]["message"]


@pytest.mark.parametrize("dialect", GENERATIONS)
def test_a_huge_prompt_arrives_whole(serve, upstream, dialect):
    customer = serve(context_window=10**9, price={"input": "0.001", "cached_input": "0", "output": "1"})
    text = 'é"\n漢😀\\ ' * (MAX_COPIED_TEXT // 30)
    path, body = generation(dialect, text)
    answer = customer.http.post(path, content=b"\xef\xbb\xbf" + json.dumps(body).encode())
    assert answer.status_code == 200, answer.text
    assert upstream.body["messages"][0]["content"] == text


def test_a_huge_prompt_is_counted(gateway):
    answer = gateway.http.post("/v1/messages/count_tokens", json=chat([{"type": "text", "text": LONG}]))
    assert len(LONG) / 6 < answer.json()["input_tokens"] < len(LONG)


def test_long_texts_are_measured_without_being_joined():
    parts, seen = [Text(LONG), Text("😀"), Text("b")], []
    features = estimate.measure(Request("m", [Message("user", parts)]), lambda text: seen.append(text) or 1)
    assert seen[0] is LONG
    assert features.values["wide"] == 1


def test_a_huge_picture_arrives_whole_from_chat_and_from_gemini(serve, upstream):
    customer, url = serve(context_window=10**9), f"data:image/png;base64,{PICTURE}"
    blob = {"mime_type": "image/png", "data": PICTURE.replace("+", "-").replace("/", "_")}
    for path, body in (
        (CHAT, chat([{"type": "image_url", "image_url": {"url": url}}])),
        ("/v1beta/models/m:generateContent", {"contents": [{"parts": [{"inline_data": blob}]}]}),
    ):
        assert customer.http.post(path, json=body).status_code == 200
        assert upstream.body["messages"][0]["content"][0]["image_url"]["url"] == url


def test_too_much_wide_text_is_refused_wherever_it_stands(gateway):
    text = "a" * (LIMITS["text_bytes"] // 4)
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
    for content in (text + "😀", [{**document, "source": {**document["source"], "data": text + "😀"}}]):
        status, message = refusal(gateway.http.post("/v1/messages", json=chat(content)))
        assert (status, message[:18]) == (413, "the text and media")


def test_too_much_of_a_text_that_is_copied_often_is_refused(gateway):
    file = {"filename": "a.txt", "file_data": base64.b64encode(LONG.encode()).decode()}
    for path, body in (
        (CHAT, chat([{"type": "file", "file": file}])),
        ("/v1/moderations", {"model": "m", "input": "<" * (3 * MIB)}),
    ):
        status, message = refusal(gateway.http.post(path, json=body))
        assert status == 413, message
        assert message.endswith(f"at most {MAX_COPIED_TEXT} bytes")


def test_a_huge_body_s_faults_are_named(gateway):
    def post(tail):
        return refusal(gateway.http.post(CHAT, content=b'{"x":"%b",%b' % (LONG.encode(), tail)))

    assert post(b"?}")[1].endswith(f"(char {len(LONG) + 8})")
    assert post(b'"y":' + b"[" * 2000)[1] == "the body is nested more than 100 levels deep"


def test_a_huge_bad_field_is_named_from_its_start(gateway):
    answer = gateway.http.post(CHAT, json=chat([{"type": "text", "text": [LONG]}]))
    assert refusal(answer) == (400, "messages[0].content[0].text: must be string")
    body = {"a": [LONG]}
    assert validation._shorten_strings(body) == 1 + len(body["a"][0]) < MIB


def test_what_is_stored_in_one_row_is_limited(gateway, monkeypatch):
    assert gateway.http.post("/v1/threads", content=b" " * (32 * MIB + 1)).status_code == 413
    monkeypatch.setattr(segments, "MAX_BYTES", 100)
    assert gateway.ask("responses", "a" * 100, store=True).json()["error"]["param"] == "store"


def test_stored_history_makes_a_short_request_heavy(serve, monkeypatch):
    customer, threads, prepare = serve(context_window=10**9), [], Route.prepare
    first = customer.ask("responses", "a word" * 400_000, store=True).json()
    monkeypatch.setattr(
        Route, "prepare", lambda *given: threads.append(current_thread().name) or prepare(*given)
    )
    assert customer.ask("responses", previous_response_id=first["id"]).status_code == 200
    assert {name.rpartition("_")[0] for name in threads} == {"tollway-work"}


def test_a_bad_id_among_a_great_many_is_named(deploy, upstream):
    customer = deploy(embedding_config(upstream, context_window=8192)).customer()
    for bad in (-1, 2**31, 0.5, True):
        inputs = [[7] * 8000] * 40 + [[7, 7, 7, bad, 7]]
        answer = customer.http.post("/v1/embeddings", content=orjson.dumps({"model": "m", "input": inputs}))
        assert (answer.status_code, answer.json()["error"]["param"][:9]) == (400, "input[40]")


def test_many_vectors_arrive_whole(deploy, upstream):
    customer, texts = (
        deploy(embedding_config(upstream, kind="openai")).customer(),
        [f"t{n}" for n in range(99)],
    )
    answer = customer.http.post("/v1/embeddings", json={"model": "m", "input": texts})
    assert float(answer.headers["x-response-cost"]) > 0
    last = customer.http.post("/v1/embeddings", json={"model": "m", "input": texts[-1]}).json()["data"][0]
    assert answer.json()["data"][-1] == last | {"index": 98}
