"""Tollway installed with no extra: it is small, counts as any other install does, and names what it lacks."""

import base64
import io
import os
import sys

import openai
import pytest
import tomli_w
from PIL import Image

from support import process
from support.assistants import Desk, quiet_sdk
from support.checkout import CHECKOUT
from support.gateway import config_for, events, eventually
from support.installs import uv
from support.upstream import bedrock

MAX_MEGABYTES = 125


@pytest.fixture(scope="module")
def environment(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    uv("venv", "--python", sys.executable, "env", cwd=folder)
    # With bytecode, as pip installs it.
    options = ["--python", "env", "--compile-bytecode", "--constraints", CHECKOUT / "constraints.txt"]
    uv("pip", "install", *options, source, cwd=folder)
    return folder / "env"


@pytest.fixture(autouse=True)
def _run_the_base_install(environment, monkeypatch):
    monkeypatch.setattr(
        process, "COMMAND", [environment / ("Scripts" if os.name == "nt" else "bin") / "tollway"]
    )
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture
def config(upstream):
    config = config_for(upstream)
    config["models"]["e"] = {
        "task": "embedding",
        "routes": [{"upstream": "scripted"}],
        "price": {"input": "1"},
    }
    return config


def picture(kind):
    file = io.BytesIO()
    Image.new("RGB", (2800, 1400)).save(file, kind)
    return file.getvalue()


def test_it_is_small(environment):
    files = [path for path in environment.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < MAX_MEGABYTES * 10**6


def with_model(**keys):
    return {"models": {"x": {"routes": [{"upstream": "scripted"}], **keys}}}


@pytest.mark.parametrize(
    ("additions", "cause", "extras"),
    [
        (with_model(tokenizer="owner/model"), "models.x.tokenizer", "tokenizers"),
        (with_model(task="image"), "models.x: task 'image'", "media"),
        (with_model(task="transcription", tokenizer="t"), "task 'transcription'", "tokenizers,media"),
        ({"vector_stores": {"embedding_model": "e"}}, "vector_stores.embedding_model", "documents"),
        ({"upstreams": {"cloud": {"kind": "vertex", "project": "p"}}}, "upstreams.cloud", "vertex"),
        (
            {"upstreams": {"aws": {"kind": "bedrock", "region": "r", "base_url": "http://127.0.0.1:1"}}},
            "upstreams.aws",
            "bedrock",
        ),
        (
            {"upstreams": {"az": {"kind": "azure", "entra": True, "base_url": "http://127.0.0.1:1"}}},
            "upstreams.az",
            "azure",
        ),
        ({"upstreams": {"own": {"kind": "embedded", "source": "model.gguf"}}}, "upstreams.own", "local"),
        (None, "the embedded engine", "local"),
    ],
)
def test_a_config_that_needs_an_extra_stops_the_start(config, tmp_path, additions, cause, extras):
    if additions:
        for section, entries in additions.items():
            config.setdefault(section, {}).update(entries)
        (tmp_path / "tollway.toml").write_text(tomli_w.dumps(config))
    done = process.tollway("serve", "--port", "0", data=tmp_path)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr
    assert f'-m pip install "tollway[{extras}] @ file://' in done.stderr


def test_it_answers_and_counts_an_image_by_its_pixels(launch, config):
    customer = launch(config).customer()
    assert customer.ask().status_code == 200
    assert customer.openai.embeddings.create(model="e", input="A toll road", encoding_format="float").data
    for kind in ("png", "jpeg", "gif", "webp"):
        source = {"type": "base64", "media_type": f"image/{kind}"}
        image = {"type": "image", "source": source | {"data": base64.b64encode(picture(kind)).decode()}}
        body = {"model": "m", "messages": [{"role": "user", "content": [image]}]}
        count = customer.http.post("/v1/messages/count_tokens", json=body).json()
        assert count["breakdown"]["images"] == pytest.approx(256 + 100 * 50, abs=1)  # the parts are rounded


@quiet_sdk
def test_a_request_that_needs_an_extra_is_refused_for_free(deploy, launch, config, tmp_path):
    (tmp_path / "data").mkdir()
    before = deploy(config, tmp_path / "data")  # a store from an install that had the extra
    owner = before.customer()
    store = owner.openai.vector_stores.create(name="Old")
    before.stop()
    server = launch(config)
    customer = type(owner)(server, owner.team, owner.key)

    for path, body in (("", {}), (f"/{store.id}/search", {"query": "cats"})):
        response = customer.http.post(f"/v1/vector_stores{path}", json=body)
        assert (response.status_code, response.json()["error"]["code"]) == (400, "extra_not_installed")
        assert "extra `documents`" in response.json()["error"]["message"]

    notes = customer.openai.files.create(file=("notes.html", b"<p>Cats"), purpose="assistants")
    files = customer.openai.vector_stores.files
    files.create(store.id, file_id=notes.id)
    error = eventually(lambda: files.retrieve(notes.id, vector_store_id=store.id).last_error)
    assert "extra `documents`" in error.message

    image = customer.openai.files.create(file=("a.png", picture("png")), purpose="vision")
    part = {"type": "image_file", "image_file": {"file_id": image.id}}
    with pytest.raises(openai.BadRequestError, match="extra `media`"):
        Desk(customer, {"role": "user", "content": [part]})
    assert [row for row in customer.log() if float(row["cost"])] == []


def test_bedrock_by_api_key_needs_no_extra(launch, upstream):
    config = config_for(upstream, "bedrock")
    aws = {"base_url": upstream.origin, "region": bedrock.REGION, "api_key_env": "BEDROCK_KEY"}
    config["upstreams"]["scripted"] |= aws
    config["models"]["m"]["routes"][0]["model"] = "eu.amazon.nova-pro-v1:0"
    *chunks, last = events(launch(config, BEDROCK_KEY=bedrock.KEY).customer().ask(stream=True))
    assert "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks) == "Done"
    assert last == "[DONE]"
