"""An integer of any length in a tool's call or result arrives as it was written."""

import re

import pytest

from support.gateway import PROMPT, generation
from support.upstream import Call, Reply

NUMBER = 123456789012345678901234
ARGUMENTS = {"order": NUMBER, "more": [-NUMBER, 1.5, "1234567890123456789012"]}
KINDS = ["openai-compatible", "anthropic", "gemini", "openai-responses"]
GEMINI = "/v1beta/models/m:generateContent"


def has_them(text):
    text = re.sub(r"(?<=_)[0-9a-f]{8,}", "", text)  # a random id may hold "e23"
    return text.count(str(NUMBER)) >= 2 and "e+23" not in text and "e23" not in text


@pytest.mark.parametrize("kind", KINDS)
def test_it_reaches_the_caller(serve, upstream, kind):
    customer = serve(kind)
    upstream.default = Reply("", calls=[Call("f", ARGUMENTS)], piece=999)
    asked = [
        generation(dialect, stream=stream)
        for dialect in ("chat", "messages", "responses")
        for stream in (False, True)
    ]
    for path, body in [*asked, (GEMINI, {"contents": [{"parts": [{"text": "Hi"}]}]})]:
        assert has_them(customer.http.post(path, json=body).text), (path, body)
    assert customer.ask("messages").json()["content"][0]["input"] == ARGUMENTS


@pytest.mark.parametrize("kind", KINDS)
def test_it_reaches_the_model_again(serve, upstream, kind):
    customer = serve(kind)
    call = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "f", "input": ARGUMENTS}],
    }
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]}
    contents = [
        {"role": "user", "parts": [{"text": "Hi"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": ARGUMENTS}}]},
    ]
    for path, body in (
        generation("messages", messages=[*PROMPT, call, result]),
        (GEMINI, {"contents": contents}),
    ):
        answer = customer.http.post(path, json=body)
        assert answer.status_code == 200, answer.text
        assert has_them(upstream.requests[-1].content.decode()), path
