"""A stream is never silent for long, and each dialect's own client passes over what fills the silence."""

import threading

import anthropic
import openai
import pytest

from support import cohere, google
from support.gateway import PROMPT, config_for, events, eventually, generation
from support.upstream import Reply
from tollway.server.http import streaming

GEMINI = {"contents": [{"parts": [{"text": "Hi"}]}]}


@pytest.fixture
def pinged(monkeypatch):
    """A gate that opens once a stream has been sent two keep-alives."""
    monkeypatch.setattr(streaming, "KEEP_ALIVE_AFTER", 0.02)
    gate, pings, write = threading.Event(), [], streaming.StreamSender._write

    async def counted(sender, chunk, **options):
        await write(sender, chunk, **options)
        pings.extend([chunk] * (chunk == sender._stream.keep_alive))
        if len(pings) >= 2:
            gate.set()

    monkeypatch.setattr(streaming.StreamSender, "_write", counted)
    yield gate
    gate.set()


def by_chat(customer):
    chunks = customer.openai.chat.completions.create(model="m", messages=PROMPT, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def by_messages(customer):
    with customer.anthropic.messages.stream(model="m", messages=PROMPT, max_tokens=99) as stream:
        return stream.get_final_text()


def by_responses(customer, **fields):
    stream = customer.openai.responses.create(model="m", input="Hi", stream=True, **fields)
    response = list(stream)[-1].response
    return response.error.code if response.error else response.output_text


def by_assistants(customer):
    beta = customer.openai.beta
    assistant = beta.assistants.create(model="m").id
    with beta.threads.create_and_run_stream(assistant_id=assistant, thread={"messages": PROMPT}) as stream:
        return "".join(stream.text_deltas)


def by_gemini(customer):
    chunks = google.google(customer).models.generate_content_stream(model="m", contents="Hi")
    return "".join(chunk.text or "" for chunk in chunks)


def by_gemini_as_an_array(customer):
    chunks = customer.http.post("/v1beta/models/m:streamGenerateContent", json=GEMINI).json()
    return "".join(
        part["text"] for each in chunks for part in each["candidates"][0].get("content", {}).get("parts", ())
    )


def in_the_background(customer):
    return by_responses(customer, background=True)


def by_cohere(customer):
    return cohere.chat(customer, stream=True).message.content[0].text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("gate_after", [None, 2], ids=["before the first output", "after it"])
@pytest.mark.parametrize(
    "ask",
    [
        by_chat,
        by_messages,
        by_responses,
        in_the_background,
        by_assistants,
        by_gemini,
        by_gemini_as_an_array,
        by_cohere,
    ],
)
def test_a_model_that_thinks_for_long_is_waited_for(gateway, upstream, pinged, ask, gate_after):
    upstream.will(Reply("Done at last", gate=pinged, gate_after=gate_after))
    assert ask(gateway) == "Done at last"


def test_a_refusal_after_the_headers_is_an_event_and_is_logged(gateway, upstream, pinged):
    upstream.default = Reply(status=500, gate=pinged)
    assert by_responses(gateway) == "server_error"
    assert [(row["status"], row["cost"]) for row in eventually(gateway.log)] == [(503, "0")]


@pytest.mark.parametrize(("ask", "error"), [(by_chat, openai.APIError), (by_messages, anthropic.APIError)])
def test_the_sdks_raise_such_a_refusal(gateway, upstream, pinged, ask, error):
    upstream.default = Reply(status=500, gate=pinged)
    with pytest.raises(error, match="model"):
        ask(gateway)


def test_an_early_refusal_keeps_its_status_and_a_lively_stream_has_no_keep_alive(deploy, upstream):
    customer = deploy(config_for(upstream)).customer()
    upstream.will(Reply(status=400))
    assert customer.ask(stream=True).status_code == 400
    answer = customer.http.post("/v1/messages", json=generation("messages", stream=True)[1])
    assert "ping" not in [event["type"] for event in events(answer)]
    assert streaming.KEEP_ALIVE_AFTER <= 15
