"""A model's refusal to answer, from each protocol that has one, in each caller's dialect."""

import pydantic
import pytest

from support.gateway import PROMPT, ThreadDeployment, config_for
from support.responses import both_ways, respond
from support.upstream import Reply, Tokens, responses

NO = "I cannot help."
CHAT_USAGE = {"prompt_tokens": 12, "completion_tokens": 4}


def from_chat(stream):
    if not stream:
        choice = {"message": {"content": None, "refusal": NO}, "finish_reason": "stop"}
        return Reply(json={"choices": [choice], "usage": CHAT_USAGE})
    deltas = [{"choices": [{"delta": {"refusal": piece}}]} for piece in (NO[:5], NO[5:])]
    end = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": CHAT_USAGE}
    return Reply(events=[*deltas, end, "[DONE]"])


def from_responses(stream):
    part = {"type": "refusal", "refusal": NO}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    whole = responses.whole(Reply(), {"model": "m"}, Tokens(12, 4)) | {"output": [item]}
    place = {"output_index": 0, "item_id": "msg_1", "content_index": 0}
    steps = [
        ("created", {"response": whole | {"status": "in_progress", "output": []}}),
        ("in_progress", {"response": whole | {"status": "in_progress", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": item | {"content": [], "status": "in_progress"}}),
        ("content_part.added", place | {"part": part | {"refusal": ""}}),
        *(("refusal.delta", place | {"delta": piece}) for piece in (NO[:5], NO[5:])),
        ("refusal.done", place | {"refusal": NO}),
        ("content_part.done", place | {"part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    return (
        Reply(events=[{"type": f"response.{name}", **data} for name, data in steps])
        if stream
        else Reply(json=whole)
    )


@pytest.fixture(
    scope="module",
    params=[("openai-compatible", from_chat), ("openai-responses", from_responses)],
    ids=["chat", "responses"],
)
def refusing(request, _upstream, tmp_path_factory):
    kind, reply = request.param
    deployment = ThreadDeployment(config_for(_upstream, kind), tmp_path_factory.mktemp("data"))
    yield deployment.customer(), reply
    deployment.stop()


@pytest.fixture
def customer(refusing, upstream, stream):
    upstream.will(refusing[1](stream))
    return refusing[0]


class Count(pydantic.BaseModel):
    bins: int


@both_ways
def test_chat_gives_it_as_a_refusal_that_parse_accepts(customer, stream):
    request = {"model": "m", "messages": PROMPT, "response_format": Count, "max_tokens": 100}
    if stream:
        with customer.openai.chat.completions.stream(**request) as chunks:
            [choice] = chunks.get_final_completion().choices
    else:
        [choice] = customer.openai.chat.completions.parse(**request).choices
    assert (choice.message.refusal, choice.message.content, choice.finish_reason) == (NO, None, "stop")


@both_ways
def test_responses_gives_it_as_a_refusal_part(customer, stream):
    response = respond(customer, stream, max_output_tokens=100)
    assert response.status == "completed"
    assert response.output[0].to_dict()["content"] == [{"type": "refusal", "refusal": NO}]


@pytest.mark.parametrize("stream", [False])
def test_messages_gives_its_text_and_says_why_it_stopped(customer, stream):
    message = customer.anthropic.messages.create(model="m", messages=PROMPT, max_tokens=100)
    assert (message.content[0].text, message.stop_details.type) == (NO, "refusal")
