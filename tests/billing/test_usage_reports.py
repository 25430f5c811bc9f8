"""A report of usage is checked against what was seen, and a guess at a file's size refuses nothing."""

import base64
import struct

import pytest

from support.gateway import config_for
from support.upstream import Reply, Tokens

TEXT = "word " * 2000
PROMPT_TOKENS = 2007


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reported", "billed", "source"),
    [
        (Tokens(0, 0), (PROMPT_TOKENS, 500), "counted"),
        (Tokens(0, 510), (PROMPT_TOKENS, 510), "counted"),
        (Tokens(2100, 0), (2100, 500), "counted"),
        (Tokens(1, 1), (PROMPT_TOKENS, 500), "counted"),
        (Tokens(10**12, 510), (PROMPT_TOKENS, 510), "counted"),
        (Tokens(2100, 10**12), (2100, 500), "counted"),
        (Tokens(1200, 300), (1200, 300), "reported"),
    ],
)
def test_a_report_that_cannot_be_true_is_completed_by_counting(
    serve, upstream, reported, billed, source, stream
):
    customer = serve("vllm")
    upstream.will(Reply(" cat" * 500, piece=400, usage=reported))
    assert customer.ask("chat", TEXT, max_tokens=1000, stream=stream).status_code == 200
    [row] = customer.log()
    assert (row["usage"]["input"], row["usage"]["output"], row["usage_source"]) == (*billed, source)


@pytest.mark.parametrize("kind", ["anthropic", "openai-responses", "gemini", "cohere"])
def test_zeros_are_not_free_in_any_protocol(serve, upstream, kind):
    customer = serve(kind)
    upstream.will(Reply(usage=Tokens(0, 0)))
    used = customer.ask().json()["usage"]
    assert used["prompt_tokens"] > 0 and used["completion_tokens"] == 1


def test_an_upstream_with_a_free_cache_of_its_own_is_believed(deploy, upstream):
    config = config_for(upstream)
    config["upstreams"]["scripted"]["free_cache_hits"] = True
    upstream.will(Reply(usage=Tokens(0, 0)))
    assert deploy(config).customer().ask().headers["x-response-cost"] == "0"


def attachment(kind):
    data = base64.b64encode(bytes(8 * 2**20 if kind == "pdf" else 32 * 2**20)).decode()
    if kind == "pdf":
        return [{"type": "file", "file": {"file_data": f"data:application/pdf;base64,{data}"}}]
    return [{"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}]


@pytest.mark.parametrize("kind", ["pdf", "wav"])
def test_a_guess_at_a_file_neither_refuses_nor_lowers_on_window_budget_or_rate(serve, upstream, kind):
    customer = serve().deployment.customer("1", "--tpm", "10000", key_options=("--budget", "0.02"))
    upstream.will(Reply(usage=Tokens(5000, 2)))
    response = customer.ask("chat", attachment(kind), max_tokens=4000)
    assert (response.status_code, upstream.body["max_tokens"]) == (200, 4000)
    assert response.headers["x-response-cost"] == "0.005004"


def test_count_tokens_agrees_that_such_a_request_fits(gateway):
    source = {"type": "base64", "media_type": "application/pdf", "data": "A" * 2**23}
    body = {"model": "m", "max_tokens": 4000}
    body["messages"] = [{"role": "user", "content": [{"type": "document", "source": source}]}]
    count = gateway.http.post("/v1/messages/count_tokens", json=body).json()
    assert (count["fits"], count["granted_max_tokens"], count["exact"]) == (True, 4000, False)
    assert sum(count["breakdown"].values()) == count["input_tokens"] == 200_000 - 16 - 4000


@pytest.mark.parametrize(("model", "billed"), [("gpt-4o-mini", 48_169), ("vendor/any", 2240)])
def test_credit_is_held_for_the_most_that_a_small_image_is_billed(serve, upstream, model, billed):
    deployment = serve(routes=[{"upstream": "scripted", "model": model}]).deployment
    png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 8, 8) + bytes(16)
    url = "data:image/png;base64," + base64.b64encode(png).decode()
    upstream.default = Reply(usage=Tokens(billed + 9, 2))
    for tokens, status in ((billed, 429), (billed + 1000, 200)):
        customer = deployment.customer(str(tokens / 10**6))
        assert customer.ask("chat", [{"type": "image_url", "image_url": {"url": url}}]).status_code == status
        assert [row["write_off"] for row in customer.log()] == ["0"]
