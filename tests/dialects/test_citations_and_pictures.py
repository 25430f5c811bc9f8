"""A cited page and a picture from one protocol's answer reach a caller of each dialect, in its own form."""

import json

import pytest

from support.gateway import PROMPT, events
from support.upstream import Reply

TEXT, CITED = "Größe M6 is cheap.", "M6"
URL, DATA = "https://bolts.example/m6", "iVBORw0KGgo="
PICTURE = f"data:image/png;base64,{DATA}"
PLACE = {"start_index": TEXT.index(CITED), "end_index": TEXT.index(CITED) + len(CITED)}
CITATION = {"url": URL, "title": "M6", **PLACE}
ANNOTATIONS = [{"type": "url_citation", "url_citation": CITATION}]
IMAGES = [{"type": "image_url", "image_url": {"url": PICTURE}}]

pytestmark = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(autouse=True)
def _answers(upstream, stream):
    usage = {"prompt_tokens": 9, "completion_tokens": 9}
    deltas = [{"content": TEXT}, {"annotations": ANNOTATIONS}, {"images": IMAGES}]
    if stream:
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        last = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}
        upstream.will(Reply(events=[*chunks, last, "[DONE]"]))
    else:
        message = {name: value for delta in deltas for name, value in delta.items()}
        upstream.will(
            Reply(json={"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})
        )


def test_chat(gateway, stream):
    answer = gateway.ask(stream=stream)
    pieces = (
        [each["choices"][0]["delta"] for each in events(answer)[:-1]]
        if stream
        else [answer.json()["choices"][0]["message"]]
    )
    assert [each for piece in pieces for each in piece.get("annotations", ())] == ANNOTATIONS
    assert [each["image_url"]["url"] for piece in pieces for each in piece.get("images", ())] == [PICTURE]


def test_responses(gateway, stream):
    answer = gateway.openai.responses.create(model="m", input=PROMPT, stream=stream)
    received = list(answer) if stream else []
    message, picture = (received[-1].response if stream else answer).output
    assert [each.to_dict() for each in message.content[0].annotations] == [
        {"type": "url_citation", **CITATION}
    ]
    assert (picture.type, picture.result) == ("image_generation_call", DATA)


def test_messages(gateway, stream):
    request = {"model": "m", "max_tokens": 100, "messages": PROMPT}
    if stream:
        with gateway.anthropic.messages.stream(**request) as steps:
            message = steps.get_final_message()
    else:
        message = gateway.anthropic.messages.create(**request)
    assert [each.url for block in message.content for each in block.citations or ()] == [URL]
    assert "".join(block.text for block in message.content) == f"{TEXT}![image]({PICTURE})"


def test_gemini(gateway, stream):
    action = "streamGenerateContent?alt=sse" if stream else "generateContent"
    answer = gateway.http.post(f"/v1beta/models/m:{action}", json={"contents": [{"parts": [{"text": "Hi"}]}]})
    candidates = [chunk["candidates"][0] for chunk in (events(answer) if stream else [answer.json()])]
    parts = [part for each in candidates for part in each["content"]["parts"]]
    assert {"inlineData": {"mimeType": "image/png", "data": DATA}} in parts
    grounding = candidates[-1]["groundingMetadata"]
    segment = grounding["groundingSupports"][0]["segment"]
    assert TEXT.encode()[segment["startIndex"] : segment["endIndex"]].decode() == CITED
    assert grounding["groundingChunks"][0]["web"]["uri"] == URL


def test_cohere(gateway, stream):
    answer = gateway.http.post("/v2/chat", json={"model": "m", "messages": PROMPT, "stream": stream})
    assert f"![image]({PICTURE})" in json.dumps(events(answer) if stream else answer.json())
