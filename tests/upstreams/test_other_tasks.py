"""Tasks other than chat: engines' own shapes, `extra_fields`, and labels that match the bytes."""

import base64
from io import BytesIO
from typing import get_args

import pytest
from PIL import Image

from support.gateway import ThreadDeployment, config_for
from support.upstream import Reply, Tokens, bedrock
from support.upstream.chat_providers import tei_rerank
from tollway.gateway.config import TaskName, parse_config
from tollway.gateway.errors import SetupError
from tollway.gateway.models.catalog import Catalog
from tollway.gateway.rates import TASK_RATES
from tollway.server.cli.config_problems import inspect

TOKENS = {"input": "1"}
MODELS = {  # the task, the kind and the price
    "tei": ("rerank", "tei", TOKENS),
    "sglang": ("rerank", "sglang", TOKENS),
    "rerank": ("rerank", "vllm", TOKENS),
    "embed": ("embedding", "vllm", TOKENS),
    "judge": ("moderation", "vllm", TOKENS),
    "voice": ("speech", "vllm", None),
    "painter": ("image", "vllm", None),
}
RANK = {"query": "bin", "documents": ["a", "abc", "ab"]}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    config = config_for(_upstream)
    config["upstreams"] = {
        kind: {"kind": kind, "base_url": _upstream.origin} for _, kind, _ in MODELS.values()
    }
    config["models"] = {
        name: {"task": task, "routes": [{"upstream": kind}], "extra_fields": ["input_type", "best_of"]}
        | ({"price": price} if price else {})
        for name, (task, kind, price) in MODELS.items()
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def post(deployment, upstream):
    customer = deployment.customer()
    return lambda path, model, **body: customer.http.post(f"/v1/{path}", json={"model": model, **body})


def test_tei_and_sglang_rerank(post, upstream):
    upstream.will(
        tei_rerank, Reply(json=[{"index": index, "score": score} for index, score in enumerate([0, 1, 0.5])])
    )
    for model in ("tei", "sglang"):
        assert [each["index"] for each in post("rerank", model, **RANK).json()["results"]] == [1, 2, 0]
    assert [seen.path for seen in upstream.requests] == ["/rerank", "/v1/rerank"]


@pytest.mark.parametrize(
    ("path", "model", "body"),
    [
        ("embeddings", "embed", {"input": "bin"}),
        ("rerank", "rerank", RANK),
        ("rerank", "embed", RANK),
        ("moderations", "judge", {"input": "bin"}),
    ],
)
def test_extra_fields_are_sent_on_every_path(post, upstream, path, model, body):
    answer = post(path, model, **body, input_type="query", best_of=4, unlisted=1)
    assert (upstream.body["input_type"], upstream.body.keys() & {"best_of", "unlisted"}) == ("query", set())
    assert answer.headers["x-dropped-fields"] == "best_of, unlisted"


@pytest.mark.parametrize(
    ("asked", "writes", "media_type"),
    [
        ("mp3", [b"RI", b"FF0000WAVE"], "audio/wav"),
        ("wav", [b"\xff\xfb\x90\x00"], "audio/mpeg"),
        ("pcm", [b"\xff\xfb\x90\x00"], "audio/pcm"),
    ],
)
def test_speech_is_labelled_by_its_bytes(post, upstream, asked, writes, media_type):
    upstream.will(Reply(raw=writes, pause=0.01, headers={"content-type": "application/octet-stream"}))
    answer = post("audio/speech", "voice", input="Hi", voice="a", response_format=asked)
    assert (answer.headers["content-type"], answer.content) == (media_type, b"".join(writes))


def test_an_image_is_labelled_by_its_bytes(post, upstream):
    Image.new("RGB", (8, 8)).save(file := BytesIO(), "JPEG")
    image = {"b64_json": base64.b64encode(file.getvalue()).decode()}
    upstream.will(Reply(json={"data": [image], "output_format": "png"}))
    assert post("images/generations", "painter", prompt="A bin").json()["output_format"] == "jpeg"


@pytest.mark.parametrize(
    ("kind", "task", "model"),
    [
        *(("anthropic", task, "claude-opus-5") for task in get_args(TaskName) if task != "chat"),
        ("azure", "embedding", "claude-opus-5"),
        ("bedrock", "image", "amazon.nova-canvas-v1:0"),
        ("cohere", "transcription", "inner"),
        ("deepseek", "speech", "inner"),
        ("gemini", "speech", "gemini-2.5-flash-preview-tts"),
        ("gemini", "image", "imagen-4.0-generate-001"),
        ("groq", "embedding", "inner"),
        ("ollama", "rerank", "bge-reranker-v2"),
        ("tei", "chat", "inner"),
    ],
)
def test_a_task_that_a_kind_cannot_speak_stops_start_up(upstream, monkeypatch, kind, task, model):
    monkeypatch.setenv("SOME_KEY", "secret")
    config = config_for(
        upstream, kind, task=task, price=None, routes=[{"upstream": "scripted", "model": model}]
    )
    config["upstreams"]["scripted"] |= {"api_key_env": "SOME_KEY"} | (
        {"region": "eu-west-3"} if kind == "bedrock" else {}
    )
    config["models"]["m"]["price"] = dict.fromkeys(TASK_RATES[task].needed[0], "1")
    said = (
        f"models.m.routes: at upstream 'scripted', kind {kind} cannot serve '{model}' for the task '{task}'"
    )
    with pytest.raises(SetupError, match=said):
        Catalog(parse_config(config, "test"))
    assert any(said in problem for problem in inspect(config)[1])


@pytest.mark.parametrize(
    ("model", "own"),
    [("cohere.rerank-v3-5:0", {"api_version": 2, "max_tokens_per_doc": 4096}), ("amazon.rerank-v1:0", {})],
)
def test_bedrock_reranks(deploy, upstream, monkeypatch, model, own):
    monkeypatch.setenv("SOME_KEY", bedrock.KEY)
    routes = [{"upstream": "scripted", "model": model}]
    config = config_for(upstream, "bedrock", task="rerank", price={"per_search": "0.002"}, routes=routes)
    config["upstreams"]["scripted"] |= {
        "api_key_env": "SOME_KEY",
        "region": "eu-west-3",
        "base_url": upstream.origin,
    }
    scores = [{"index": index, "relevance_score": score} for index, score in enumerate([0.1, 0.9, 0.5])]
    upstream.will(Reply(json={"results": scores}, usage=Tokens()))
    answer = deploy(config).customer().http.post("/v1/rerank", json={"model": "m", **RANK})
    assert [each["index"] for each in answer.json()["results"]] == [1, 2, 0]
    assert answer.headers["x-response-cost"] == "0.002"
    assert (upstream.requests[0].path, upstream.body) == (
        f"/model/{model}/invoke",
        {**RANK, "top_n": 3, **own},
    )


@pytest.mark.parametrize(
    ("kind", "url", "sent"),
    [
        (
            "vllm",
            "data:audio/wav;base64,QUJD",
            {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "wav"}},
        ),
        (
            "vllm",
            "https://example.com/a.wav",
            {"type": "audio_url", "audio_url": {"url": "https://example.com/a.wav"}},
        ),
        (
            "openai",
            "data:audio/mpeg;base64,QUJD",
            {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "mp3"}},
        ),
        ("gemini", "data:audio/wav;base64,QUJD", {"inlineData": {"mimeType": "audio/wav", "data": "QUJD"}}),
    ],
)
def test_a_model_hears_an_audio_url_part(serve, upstream, kind, url, sent):
    part = {"type": "audio_url", "audio_url": {"url": url}}
    assert serve(kind).ask("chat", [part]).status_code == 200
    body = upstream.body
    assert (body["contents"][0]["parts"] if kind == "gemini" else body["messages"][0]["content"]) == [sent]
