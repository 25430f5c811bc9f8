"""Bodies and answers that are too long for one call of orjson, and the limits on their text."""

import base64
import json

import orjson
import pytest

from support.documents import embedding_config
from support.gateway import GENERATIONS, PROMPT, generation
from tollway.gateway import json_pieces
from tollway.gateway.context import estimate
from tollway.gateway.conversation import Message, Request, Text
from tollway.gateway.errors import TooLarge
from tollway.gateway.limits import json_text as json_limits
from tollway.gateway.limits.json_text import HUGE_WEIGHT, JsonTally, line_limits
from tollway.gateway.resources.responses import segments
from tollway.gateway.upstreams.providers import echoes
from tollway.server.http import validation
from tollway.server.http.contract import read_json

CHAT = "/v1/chat/completions"
MIB = 2**20
LIMITS = read_json("openapi.json")["x-request-limits"]
LONG = "a word" * (HUGE_WEIGHT // 6 + 1)
PICTURE = "iVBORw0K" + "Ab+/" * (HUGE_WEIGHT // 4)


@pytest.fixture
def longest_step(monkeypatch):
    """The most bytes that the gateway has given to one call of orjson, or had from one."""
    sizes = [0]

    def watch(name, size_of):
        real = getattr(orjson, name)

        def watched(given, **options):
            result = real(given, **options)
            sizes.append(size_of(given, result))
            return result

        monkeypatch.setattr(orjson, name, watched)

    watch("loads", lambda given, _: len(given))
    watch("dumps", lambda _, result: len(result))
    return lambda: max(sizes)


def chat(content, **fields):
    return {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": content}], **fields}


def refusal(answer):
    return answer.status_code, answer.json()["error"]["message"]


@pytest.mark.parametrize("dialect", GENERATIONS)
def test_a_huge_prompt_arrives_whole_though_no_step_takes_it_whole(serve, upstream, longest_step, dialect):
    customer = serve(context_window=10**9, price={"input": "0.001", "cached_input": "0", "output": "1"})
    text = 'é"\n漢😀\\ ' * (HUGE_WEIGHT // 30)
    path, body = generation(dialect, text)
    answer = customer.http.post(path, content=b"\xef\xbb\xbf" + json.dumps(body).encode())
    assert answer.status_code == 200, answer.text
    assert longest_step() < MIB
    assert upstream.body["messages"][0]["content"] == text


def test_a_huge_prompt_is_counted_in_steps(gateway, longest_step):
    answer = gateway.http.post("/v1/messages/count_tokens", json=chat([{"type": "text", "text": LONG}]))
    assert len(LONG) / 6 < answer.json()["input_tokens"] < len(LONG)
    assert longest_step() < MIB


def test_long_texts_are_measured_without_being_joined():
    parts, seen = [Text(LONG), Text("😀"), Text("b")], []
    features = estimate.measure(Request("m", [Message("user", parts)]), lambda text: seen.append(text) or 1)
    assert seen[0] is LONG
    assert features.values["wide"] == 1


def test_a_huge_picture_arrives_whole_from_chat_and_from_gemini(serve, upstream, longest_step):
    customer, url = serve(context_window=10**9), f"data:image/png;base64,{PICTURE}"
    blob = {"mime_type": "image/png", "data": PICTURE.replace("+", "-").replace("/", "_")}
    for path, body in (
        (CHAT, chat([{"type": "image_url", "image_url": {"url": url}}])),
        ("/v1beta/models/m:generateContent", {"contents": [{"parts": [{"inline_data": blob}]}]}),
    ):
        assert customer.http.post(path, json=body).status_code == 200
        assert upstream.body["messages"][0]["content"][0]["image_url"]["url"] == url
    assert longest_step() < MIB


@pytest.mark.parametrize(("widest", "width"), [("a", 1), ("é", 1), ("’", 2), ("漢字", 2), ("😀", 4)])
def test_text_counts_by_its_widest_character_and_media_by_their_bytes(widest, width):
    tally = JsonTally(line_limits())
    tally.add_string("url", ["a" * MIB] * 32)
    tally.add_string("text", [json.loads(json.dumps(widest + "a" * (MIB - len(widest))))])
    tally.add_string("text", ["a" * MIB] * (32 // width - 1))
    with pytest.raises(TooLarge):
        tally.add_string("text", ["a"])


def test_a_body_that_is_not_huge_is_within_the_limits_on_text():
    assert min(LIMITS["text_bytes"] // 4, LIMITS["embedded_bytes"]) >= HUGE_WEIGHT


def test_too_much_wide_text_is_refused_wherever_it_stands(gateway):
    text = "a" * (LIMITS["text_bytes"] // 4)
    document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}
    for content in (text + "😀", [{**document, "title": "😀"}]):
        status, message = refusal(gateway.http.post("/v1/messages", json=chat(content)))
        assert (status, message[:18]) == (413, "the text and media")


def test_too_much_json_or_files_as_text_is_refused(gateway):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": LONG}}
    use = {"type": "tool_use", "id": "c", "name": "f", "input": {"data": LONG}}
    file = {"filename": "a.txt", "file_data": base64.b64encode(LONG.encode()).decode()}
    for path, body in (
        (CHAT, chat("") | {"messages": [*PROMPT, {"role": "assistant", "tool_calls": [call]}]}),
        ("/v1/messages", chat("") | {"messages": [*PROMPT, {"role": "assistant", "content": [use]}]}),
        (CHAT, chat([{"type": "file", "file": file}])),
        ("/v1/moderations", {"model": "m", "input": "<" * (3 * MIB)}),
    ):
        status, message = refusal(gateway.http.post(path, json=body))
        assert status == 413, message
        assert message.endswith(f"at most {LIMITS['embedded_bytes']} bytes")


def test_a_huge_body_s_faults_are_named(gateway):
    def post(tail):
        return refusal(gateway.http.post(CHAT, content=b'{"x":"%b",%b' % (LONG.encode(), tail)))

    assert post(b"?}")[1].endswith(f"at byte {len(LONG) + 8}")
    assert post(b'"y":' + b"[" * 2000)[1] == "the body is nested more than 100 levels deep"
    assert post(b" " * 2 * MIB + b'"y":1}')[0] == 413


def test_a_huge_bad_field_is_named_from_its_start(gateway):
    answer = gateway.http.post(CHAT, json=chat([{"type": "text", "text": [LONG]}]))
    assert refusal(answer) == (400, "messages[0].content[0].text: must be string")
    body = {"a": [LONG]}
    assert validation._shorten_strings(body) == 1 + len(body["a"][0]) < MIB


def test_what_is_stored_in_one_row_is_limited(gateway, monkeypatch):
    assert gateway.http.post("/v1/threads", content=b" " * (32 * MIB + 1)).status_code == 413
    monkeypatch.setattr(segments, "MAX_BYTES", 100)
    assert gateway.ask("responses", "a" * 100, store=True).json()["error"]["param"] == "store"


def test_stored_history_makes_a_short_request_huge(serve, upstream, monkeypatch):
    customer, written = serve(context_window=10**9), []
    first = customer.ask("responses", "a word" * 100_000, store=True).json()
    monkeypatch.setattr(json_limits, "HUGE_WEIGHT", 500_000)
    monkeypatch.setattr(
        json_limits, "dump_in_pieces", lambda *given: written.append(1) or json_pieces.dump_in_pieces(*given)
    )
    assert customer.ask("responses", previous_response_id=first["id"]).status_code == 200
    assert written


def test_a_bad_id_among_a_great_many_is_named(deploy, upstream):
    customer = deploy(embedding_config(upstream, context_window=8192)).customer()
    for bad in (-1, 2**31, 0.5, True):
        inputs = [[7] * 8000] * 40 + [[7, 7, 7, bad, 7]]
        answer = customer.http.post("/v1/embeddings", content=orjson.dumps({"model": "m", "input": inputs}))
        assert (answer.status_code, answer.json()["error"]["param"][:9]) == (400, "input[40]")


def test_many_vectors_are_read_and_written_in_steps(deploy, upstream, monkeypatch):
    monkeypatch.setattr(json_pieces, "LONG_ANSWER", 1000)
    monkeypatch.setattr(json_pieces, "PIECE", 1000)
    customer, texts = (
        deploy(embedding_config(upstream, kind="openai")).customer(),
        [f"t{n}" for n in range(99)],
    )
    answer = customer.http.post("/v1/embeddings", json={"model": "m", "input": texts})
    assert "content-length" not in answer.headers
    assert float(answer.headers["x-response-cost"]) > 0
    last = customer.http.post("/v1/embeddings", json={"model": "m", "input": texts[-1]}).json()["data"][0]
    assert answer.json()["data"][-1] == last | {"index": 98}


def test_an_echo_is_found_wherever_a_long_request_is_cut():
    assert echoes._letters(b"\\u00e9A\\\\n\\nb" * 20_000) == b"anb" * 20_000
