"""A real Presidio, with spaCy's small English model, as a guardrail."""

import json
from pathlib import Path

import pytest
from real_engines import running

from support.gateway import config_for
from support.guardrails import PLACEHOLDER, sent
from support.installs import from_conda_forge, uv
from support.ports import free_port
from support.upstream import Call, Reply


@pytest.fixture
def presidio(tmp_path):
    python = from_conda_forge("python=3.12", "spacy=3.8", "spacy-model-en_core_web_sm=3.8") / "python"
    uv("pip", "install", "--python", python, "presidio-analyzer==2.2.366", cwd=tmp_path)
    port = free_port()
    command = [python, Path(__file__).with_name("presidio_server.py"), str(port)]
    offline = {"HOME": str(tmp_path), "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""}
    with running(command, url := f"http://127.0.0.1:{port}", tmp_path / "presidio.log", offline):
        yield url


def test_a_name_is_masked_end_to_end(deploy, upstream, presidio):
    rule = {"kind": "presidio", "url": presidio, "timeout": 300}
    customer = deploy(config_for(upstream, "anthropic") | {"guardrails": {"people": rule}}).customer()

    def answer(seen):
        name, address = PLACEHOLDER.findall(seen.body["messages"][0]["content"])
        assert (name[:7], address[:14]) == ("PERSON_", "EMAIL_ADDRESS_")
        return Reply(f"Writing to {name}.", calls=[Call("mail", {"to": address, "name": name})])

    upstream.will(answer, Reply())
    messages = [{"role": "user", "content": "😀 Please write to Maria Johnson at maria@example.com"}]
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    options = {"model": "m", "max_tokens": 99, "tools": [{"name": "mail", "input_schema": schema}]}
    with customer.anthropic.messages.stream(messages=messages, **options) as stream:
        text, call = stream.get_final_message().content
    assert text.text == "Writing to Maria Johnson."
    assert call.input == {"to": "maria@example.com", "name": "Maria Johnson"}
    result = {"type": "tool_result", "tool_use_id": call.id, "content": json.dumps({"sent": call.input})}
    messages += [{"role": "assistant", "content": [text, call]}, {"role": "user", "content": [result]}]
    customer.anthropic.messages.create(messages=messages, **options)
    first, second = (each.body for each in upstream.requests)
    assert second["messages"][0] == first["messages"][0] and second["tools"] == options["tools"]
    assert "maria" not in sent(upstream).lower()
    customer.ask(text=[{"type": "text", "text": each} for each in ("Pay with 40128888", "88881881, please")])
    assert "8888" not in str(upstream.body["messages"])
