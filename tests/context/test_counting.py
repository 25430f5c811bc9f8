"""Counters and their learning, as `count_tokens` shows them."""

import base64
import io
import json
import re
import socket
from functools import partial

import pytest
import tiktoken
from PIL import Image
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from support.conversations import STOCK, blocks, chat, used
from support.ports import free_port
from support.upstream import Reply, Tokens
from support.upstream.chat import IMAGE_TOKENS
from support.upstream.chat import count as toy_count
from tollway.gateway.context import vocabulary
from tollway.gateway.context.agreement import MATCHES_AFTER_MISS, MATCHES_TO_TRUST
from tollway.gateway.context.counter import RECENT_COUNTS

SENTENCE = "The ferry leaves at dawn and nobody has told the cook. "
HELLO = chat("Check bins A and B.")

# Gives what the scripted upstream counts, if calls come parsed and JSON is not escaped.
TEMPLATE = """
{{ tools | tojson if tools }}
{% for message in messages %}
  {{ bos_token }} {{ message.role }} : {% generation %}{{ message.content + ' ;' }}{% endgeneration %}
  {% for call in message.tool_calls %}
    {{ call.function.name }} {{ call.function.arguments | tojson }}
  {% endfor %}
{% endfor %}
{{ 'over to you' if add_generation_prompt }}
"""


@pytest.fixture
def folder(tmp_path):
    """A tokenizer that agrees with the scripted upstream, and whose file asks to truncate."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\w+|[^\w\s]"), "removed", invert=True)
    tokenizer.enable_truncation(8)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {"chat_template": TEMPLATE, "bos_token": {"content": "BOS"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    return tmp_path


@pytest.fixture(params=["engine", "template", "estimate"])
def any_counter(request, serve, folder):
    return serve(
        "vllm" if request.param == "engine" else "openai-compatible",
        tokenizer=str(folder) if request.param == "template" else None,
    )


def count(gateway, body):
    return (
        gateway.http.post("/v1/messages/count_tokens", json={"model": "m", **body}).raise_for_status().json()
    )


def tokens(gateway, body):
    return count(gateway, body)["input_tokens"]


def send(gateway, body, **fields):
    body = {"model": "m", "max_tokens": 5, **body, **fields}
    return gateway.http.post("/v1/messages", json=body).raise_for_status()


def teach(gateway, body):
    """Counts and then sends. Returns the count, and the prompt usage that was reported."""
    counted = count(gateway, body)
    return counted, send(gateway, body).json()["usage"]["input_tokens"]


def teach_plain_chat(gateway, lessons=MATCHES_TO_TRUST):
    for lesson in range(lessons):
        teach(gateway, chat(SENTENCE * (1 + 3 * lesson)))


def picture(width, height, kind="PNG", **options):
    file = io.BytesIO()
    Image.new("L", (width, height)).save(file, kind, **options)
    return image_block(file.getvalue(), kind.lower())


def image_block(data, kind="png"):
    source = {"type": "base64", "media_type": f"image/{kind}", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def showing(image):
    return chat([*blocks("What is this?"), image])


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if ".context." in record.name]


def test_the_engine_counts_first_and_is_exact(serve, folder):
    counted, reported = teach(serve("vllm", tokenizer=str(folder)), used("Check.", ({"bin": "A"}, "7")))
    assert (counted["input_tokens"], counted["exact"]) == (reported, True)


def test_when_the_engine_cannot_count_the_template_does_and_then_an_estimate(serve, upstream, folder):
    upstream.counter_status = 500
    by_template, reported = teach(serve("vllm", tokenizer=str(folder)), HELLO)
    by_estimate = count(serve("vllm"), HELLO)
    assert by_estimate["input_tokens"] > by_template["input_tokens"] == reported
    assert not by_template["exact"]
    assert not by_estimate["exact"]


def test_an_engine_whose_counter_disagrees_with_its_usage_is_corrected_and_not_exact(serve, upstream):
    gateway = serve("vllm")
    upstream.default = lambda seen: Reply(usage=Tokens(toy_count(upstream, seen.body) + 40))
    teach_plain_chat(gateway)
    counted, reported = teach(gateway, HELLO)
    assert not counted["exact"]
    assert reported <= counted["input_tokens"] < reported + 20


def test_a_template_earns_exactness_for_each_kind_of_conversation(serve, folder):
    gateway = serve(tokenizer=str(folder))
    assert [teach(gateway, HELLO)[0]["exact"] for _ in range(MATCHES_TO_TRUST + 1)] == [
        False
    ] * MATCHES_TO_TRUST + [True]
    with_tools = used("Check.", ({"bin": "<склад>"}, blocks("7", "left")))
    (first, reported), (second, _) = teach(gateway, with_tools), teach(gateway, with_tools)
    assert (first["exact"], second["exact"]) == (False, True)
    assert second["input_tokens"] == reported
    assert not count(gateway, showing(picture(8, 8)))["exact"]


def test_a_template_that_drifts_is_corrected_and_must_agree_for_longer(serve, upstream, folder):
    gateway = serve(tokenizer=str(folder))
    teach_plain_chat(gateway)
    upstream.scaffolding = 300
    teach_plain_chat(gateway)
    counted, reported = teach(gateway, HELLO)
    assert not counted["exact"]
    assert reported <= counted["input_tokens"] < reported + 30

    upstream.scaffolding = 0
    assert [teach(gateway, HELLO)[0]["exact"] for _ in range(MATCHES_AFTER_MISS + 1)] == [
        False
    ] * MATCHES_AFTER_MISS + [True]


def test_a_count_teaches_the_generation_that_follows_whatever_its_settings(serve, folder):
    gateway = serve(tokenizer=str(folder))
    for settings in ({"stream": True}, {"max_tokens": 900, "temperature": 0}, {"stop_sequences": ["x"]}):
        assert not count(gateway, HELLO)["exact"]
        send(gateway, HELLO, **settings)
    assert count(gateway, HELLO)["exact"]


@pytest.mark.parametrize(("others", "remembered"), [(RECENT_COUNTS - 1, True), (RECENT_COUNTS, False)])
def test_only_the_last_few_counts_are_remembered(serve, upstream, others, remembered):
    gateway = serve("vllm")
    count(gateway, HELLO)
    for number in range(others):
        count(gateway, chat(f"Check bin {number}."))
    upstream.scaffolding = 1
    send(gateway, HELLO)
    assert count(gateway, HELLO)["exact"] is not remembered


def test_a_template_file_comes_before_the_one_in_the_settings(serve, folder):
    (folder / "chat_template.jinja").write_text("just three words")
    assert tokens(serve(tokenizer=str(folder)), HELLO) == 3


@pytest.mark.parametrize(
    "template",
    [
        "{{ raise_exception(messages[0].content) }}",
        "{{ messages.append(1) }}",
        "{{ ''.__class__.__mro__ }}",
        "{% if",
    ],
)
def test_a_template_that_fails_or_leaves_its_sandbox_gives_way_to_the_estimate(
    serve, folder, caplog, template
):
    (folder / "chat_template.jinja").write_text(template)
    gateway = serve(tokenizer=str(folder))
    assert count(gateway, HELLO) == count(gateway, HELLO) == count(serve(), HELLO)
    [warning] = warnings(caplog)
    assert "bins" not in warning


def test_a_tokenizer_that_cannot_be_loaded_is_logged_once(serve, tmp_path, caplog):
    gateway = serve(tokenizer=str(tmp_path / "missing"))
    assert count(gateway, HELLO) == count(gateway, HELLO) == count(serve(), HELLO)
    [warning] = warnings(caplog)
    assert "missing" in warning


@pytest.mark.parametrize("fault", ["refused", "silent"])
def test_without_its_encoding_tiktoken_gives_way_to_bytes(
    serve, monkeypatch, tmp_path, caplog, request, fault
):
    import tiktoken
    from tiktoken.load import read_file_cached

    host = socket.create_server(("127.0.0.1", free_port()))
    address = f"http://127.0.0.1:{host.getsockname()[1]}/encoding"
    request.addfinalizer(host.close)
    if fault == "refused":
        host.close()
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: read_file_cached(address))
    monkeypatch.setattr(vocabulary, "TIMEOUT", 0.1)
    vocabulary.general_vocabulary.cache_clear()
    request.addfinalizer(vocabulary.general_vocabulary.cache_clear)

    gateway = serve()
    for body in (HELLO, chat(SENTENCE * 50)):
        counted, reported = teach(gateway, body)
        assert reported <= counted["input_tokens"] < 2 * reported + 60
    [warning] = warnings(caplog)
    assert "from bytes" in warning


@pytest.mark.parametrize("hidden", [60, 500, 5000])
@pytest.mark.parametrize("lesson", [teach, send], ids=["counted", "only bounded"])
def test_estimates_learn_hidden_scaffolding(serve, upstream, hidden, lesson):
    gateway = serve()
    upstream.scaffolding = hidden
    for length in (1, 9, 3):
        lesson(gateway, chat(SENTENCE * length))
    for body in (chat("a"), chat(SENTENCE * 200), chat("Hi", system="Be brief.", tools=[STOCK])):
        counted, reported = teach(gateway, body)
        assert reported <= counted["input_tokens"] < 1.5 * reported + 400


@pytest.mark.parametrize("hidden", [400, 3000])
@pytest.mark.parametrize("fields", [{"tools": [STOCK]}, {"system": "Be brief."}], ids=["tools", "system"])
def test_scaffolding_that_only_some_prompts_get_is_charged_to_them_alone(serve, upstream, fields, hidden):
    def usage(seen):
        marked = "tools" in seen.body or seen.body["messages"][0]["role"] == "system"
        return Reply(usage=Tokens(toy_count(upstream, seen.body) + hidden * marked))

    gateway = serve()
    upstream.default = usage
    for length in (1, 9, 3, 20, 2, 6, 12, 4):
        lessons = teach(gateway, chat(SENTENCE * length, **fields)), teach(gateway, chat(SENTENCE * length))
    for counted, reported in lessons:
        assert reported <= counted["input_tokens"] < 1.5 * reported + 30


def test_scaffolding_that_was_learned_brings_a_short_request_near_the_limit(serve, upstream):
    gateway = serve("vllm", context_window=1000, safety_margin=0)
    upstream.scaffolding = 800
    _, reported = teach(gateway, HELLO)
    send(gateway, HELLO, max_tokens=500)
    assert upstream.body["max_tokens"] == 1000 - reported


@pytest.mark.parametrize(
    "text", ["仓库里还剩多少箱苹果", "Сколько коробок на складе ", "31415926535", "x[i]+=f(&y);\n"]
)
def test_a_wasteful_tokenizer_is_learned_without_inflating_english(serve, upstream, text):
    def wasteful(seen):
        content = seen.body["messages"][0]["content"].encode()
        return Reply(usage=Tokens(7 + len(re.findall(rb" ?[A-Za-z]+|[^A-Za-z]", content))))

    gateway = serve()
    upstream.default = wasteful
    for length in (5, 20):
        teach(gateway, chat(SENTENCE * length))
        teach(gateway, chat(text * length))
    counted, reported = teach(gateway, chat(SENTENCE * 30 + text * 300))
    assert counted["input_tokens"] >= reported
    counted, reported = teach(gateway, chat(SENTENCE * 300))
    assert reported <= counted["input_tokens"] < 1.5 * reported


@pytest.mark.parametrize("odd", [0, 1, 512, 900, 10**9], ids=["zero", "one", "cut", "cut a little", "huge"])
def test_one_odd_report_leaves_estimates_as_they_were(serve, upstream, odd):
    gateway = serve(price=None)
    upstream.scaffolding = 200
    teach_plain_chat(gateway, 5)
    long = chat(SENTENCE * 100)
    before = tokens(gateway, HELLO), tokens(gateway, long)
    upstream.will(Reply(usage=Tokens(odd)))
    teach(gateway, long)
    assert (tokens(gateway, HELLO), tokens(gateway, long)) == before


def test_estimates_come_down_again_when_scaffolding_goes(serve, upstream):
    gateway = serve()
    upstream.scaffolding = 700
    teach_plain_chat(gateway)
    upstream.scaffolding = 0
    teach_plain_chat(gateway, 6)
    counted, reported = teach(gateway, HELLO)
    assert reported <= counted["input_tokens"] < reported + 60


def test_the_breakdown_is_what_each_part_adds(any_counter):
    measure = partial(tokens, any_counter)
    text = chat(blocks(SENTENCE * 10), system="Be brief.")
    whole = chat([*blocks(SENTENCE * 10), picture(64, 64)], system="Be brief.", tools=[STOCK])
    counted = count(any_counter, whole)
    parts = counted["breakdown"]
    assert sum(parts.values()) == counted["input_tokens"]
    assert parts["tools"] == measure({**text, "tools": [STOCK]}) - measure(text)
    assert parts["images"] == measure(whole) - measure({**text, "tools": [STOCK]}) >= IMAGE_TOKENS
    assert parts["content"] > 120 > parts["scaffolding"] > 0


@pytest.mark.parametrize("body", [chat("a"), chat([picture(8, 8)]), used("?", ({}, [picture(8, 8)]))])
def test_a_breakdown_of_next_to_nothing_still_adds_up(any_counter, body):
    counted = count(any_counter, body)
    assert min(counted["breakdown"].values()) >= 0
    assert sum(counted["breakdown"].values()) == counted["input_tokens"]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (picture(28, 28), 257),
        (picture(560, 280), 456),
        (picture(560, 280, compress_level=0), 456),
        (picture(560, 280, "GIF"), 456),
        (picture(560, 280, "WEBP"), 456),
        (picture(560, 280, "JPEG", icc_profile=bytes(100_000)), 456),
        (picture(4000, 4000), 16_384),
        (image_block(b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0\x08\0"), 16_384),
        (image_block(b"not a picture" * 9000), 4096),
        ({"type": "image", "source": {"type": "url", "url": "http://127.0.0.1/never-fetched.png"}}, 4096),
    ],
)
def test_an_image_counts_by_its_pixels_and_never_as_text(gateway, image, expected):
    counted = count(gateway, chat([*blocks(SENTENCE * 10), image]))
    assert counted["breakdown"]["images"] == expected


def test_a_file_counts_by_an_allowance(gateway):
    source = {
        "type": "base64",
        "media_type": "application/pdf",
        "data": base64.b64encode(bytes(48_000)).decode(),
    }
    with_file = chat([*blocks(SENTENCE * 10), {"type": "document", "source": source}])
    assert tokens(gateway, with_file) - tokens(gateway, chat(SENTENCE * 10)) == 4096 + 3000


def test_text_that_looks_like_a_special_token_is_counted(any_counter):
    assert tokens(any_counter, chat("<|endoftext|>" * 50)) > tokens(any_counter, HELLO) + 50


def test_a_long_prompt_is_counted_in_pieces_with_no_token_gained_or_lost(serve, folder):
    counted, reported = teach(serve(tokenizer=str(folder)), chat("Extraordinary, длинный 仓库! " * 5000))
    assert counted["input_tokens"] == reported


@pytest.mark.parametrize("character", ["a", " ", "仓"])
def test_one_giant_word_is_counted(gateway, character):
    assert 5000 < tokens(gateway, chat("x" + character * 1_000_000)) < 3_001_000


@pytest.mark.parametrize("is_estimate", [False, True])
def test_a_history_that_a_team_sends_again_is_not_tokenised_again(serve, folder, monkeypatch, is_estimate):
    customer, tokenised = serve(tokenizer=None if is_estimate else str(folder), context_window=10**6), []
    kind, method = (tiktoken.Encoding, "encode_ordinary") if is_estimate else (Tokenizer, "encode_batch_fast")
    encode = getattr(kind, method)
    monkeypatch.setattr(
        kind, method, lambda own, text, **more: tokenised.append(text) or encode(own, text, **more)
    )

    def work(who, turns):
        tokenised.clear()
        texts = (f"{folder} {turn}: {SENTENCE * 100}" for turn in range(turns))
        return tokens(who, chat(*texts)), len("".join(map("".join, tokenised)))

    assert work(customer, 41)[1] > 200_000
    again, stranger = work(customer, 43), work(customer.deployment.customer(), 43)
    assert again[0] == stranger[0]
    assert again[1] < 40_000 < 200_000 < stranger[1]
