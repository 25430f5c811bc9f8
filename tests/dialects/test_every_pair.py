"""One conversation, from every caller's dialect to every upstream's protocol."""

import json
import os
from collections import Counter
from decimal import Decimal
from unittest.mock import patch

import pytest

from support.callers import CALLERS
from support.gateway import ThreadDeployment, config_for
from support.upstream import Call, Reply, Tokens, anthropic, bedrock, gemini, responses
from tollway.gateway.dialects.protocols import CODECS

KINDS = {
    "chat": "openai-compatible",
    "responses": "openai-responses",
    "messages": "anthropic",
    "gemini": "gemini",
    "cohere": "cohere",
    "bedrock": "bedrock",
}
PRICE = {"input": "3", "cached_input": "0.3", "output": "15"}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
QUESTION = "What is in bins Ä and 乙?"
THOUGHT = "Both bins need a look."
CALLS = [Call("stock", {"bin": "Ä"}), Call("stock", {"bin": '乙 "top"'})]
RESULTS = ["three bolts", "no nuts"]


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    """A model for each protocol, under the protocol's name."""
    model = config_for(_upstream, price=PRICE)["models"]["m"]
    config = {
        "upstreams": {name: {"kind": kind, "base_url": _upstream.origin} for name, kind in KINDS.items()},
        "models": {name: model | {"routes": [{"upstream": name, "model": "inner"}]} for name in KINDS},
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    config["upstreams"]["bedrock"] |= {"region": bedrock.REGION, "api_key_env": "BEDROCK_KEY"}
    config["models"]["bedrock"]["routes"][0]["model"] = "eu.anthropic.claude-opus-4-6-v1"
    with patch.dict(os.environ, BEDROCK_KEY=bedrock.KEY):
        started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


def objects(value):
    """Every object in a body, in order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from objects(child)


def exchanges(protocol, body):
    """The arguments of each call that the upstream was shown, with the result that it would match to it."""
    calls, results = [], []
    for item in objects(body):
        match protocol, item:
            case "chat" | "cohere", {"id": id, "function": {"name": "stock", "arguments": arguments}}:
                calls.append((id, json.loads(arguments)))
            case "responses", {
                "type": "function_call",
                "name": "stock",
                "call_id": id,
                "arguments": arguments,
            }:
                calls.append((id, json.loads(arguments)))
            case "messages", {"type": "tool_use", "name": "stock", "id": id, "input": arguments}:
                calls.append((id, arguments))
            case "bedrock", {"toolUse": {"name": "stock", "toolUseId": id, "input": arguments}}:
                calls.append((id, arguments))
            case "gemini", {"functionCall": {"name": "stock", "args": arguments}}:
                calls.append((len(calls), arguments))
            case (
                ("chat" | "cohere", {"tool_call_id": id, "content": result})
                | ("responses", {"call_id": id, "output": result})
                | ("messages", {"tool_use_id": id, "content": result})
                | ("bedrock", {"toolUseId": id, "content": result})
            ):
                results.append((id, result))
            case "gemini", {"functionResponse": {"response": result}}:
                results.append((len(results), result))
    assert len(calls) == len(results)
    return [(arguments, str(dict(results)[id])) for id, arguments in calls]


def image(protocol):
    url = f"data:image/png;base64,{PNG}"
    return {
        "chat": {"url": url},
        "cohere": {"url": url},
        "responses": {"type": "input_image", "image_url": url},
        "messages": {"type": "base64", "media_type": "image/png", "data": PNG},
        "gemini": {"mimeType": "image/png", "data": PNG},
        "bedrock": {"format": "png", "source": {"bytes": PNG}},
    }[protocol]


def own_reasoning(protocol):
    """What each protocol needs back of its reasoning, to go on from a call."""
    return {
        "chat": {"reasoning_content": THOUGHT},
        "cohere": {"type": "thinking", "thinking": THOUGHT},
        "responses": {"encrypted_content": responses.SECRET},
        "messages": {"thinking": THOUGHT, "signature": anthropic.signature(THOUGHT)},
        "gemini": {"thoughtSignature": gemini.SIGNATURE},
        "bedrock": {"text": THOUGHT, "signature": anthropic.signature(THOUGHT)},
    }[protocol]


def holds(body, fields):
    return any(item.items() >= fields.items() for item in objects(body))


def test_no_protocol_is_left_out():
    assert KINDS.keys() == CODECS.keys()
    assert CALLERS.keys() == KINDS.keys() - {"bedrock"}  # which only upstreams speak


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("protocol", KINDS)
@pytest.mark.parametrize("dialect", CALLERS)
def test_every_pair(deployment, upstream, dialect, protocol, stream):
    customer = deployment.customer()

    # Plain text, with nothing else asked for.
    caller = CALLERS[dialect](customer, protocol, stream)
    caller.say(QUESTION)
    upstream.will(Reply("Ask\u2028me 🙂 again.", usage=Tokens(input=10, output=5)))
    heard = caller.listen()
    assert (heard.text, heard.calls, heard.finish) == ("Ask\u2028me 🙂 again.", [], caller.stop)
    assert heard.tokens == (10, 0, 5)
    assert holds(upstream.body, {"text": QUESTION}) or holds(upstream.body, {"content": QUESTION})
    assert bool(upstream.body.get("stream") or "stream" in upstream.requests[-1].path) == stream

    # An image, reasoning and parallel calls.
    caller = CALLERS[dialect](customer, protocol, stream, tools=True, thinking=True)
    caller.say(QUESTION, PNG)
    upstream.will(Reply("", THOUGHT, CALLS, usage=Tokens(input=100, output=40, reasoning=25), piece=7))
    heard = caller.listen()
    assert holds(json.loads(json.dumps(upstream.body).replace("mime_type", "mimeType")), image(protocol))
    assert holds(upstream.body.get("toolConfig", upstream.body)["tools"], {"name": "stock"})
    assert (heard.text, heard.reasoning, heard.finish) == ("", THOUGHT, caller.called)
    assert heard.calls == [(call.name, call.arguments) for call in CALLS]
    assert (
        len(set(heard.call_ids) - {None, ""}) == 2 or dialect == protocol == "gemini"
    )  # Google may give none
    assert heard.tokens == (100, 0, 40)

    # The calls and their results replayed, on a prompt that is partly cached.
    caller.report(zip(heard.call_ids, RESULTS, strict=True))
    upstream.will(Reply("Bolts only.", usage=Tokens(input=60, cached=100, output=4)))
    heard = caller.listen()
    for (arguments, result), call, text in zip(
        exchanges(protocol, upstream.body), CALLS, RESULTS, strict=True
    ):
        assert arguments == call.arguments
        assert text in result
    assert holds(upstream.body, own_reasoning(protocol))
    assert (heard.text, heard.finish, heard.tokens) == ("Bolts only.", caller.stop, (160, 100, 4))

    millionths = [10 * 3 + 5 * 15, 100 * 3 + 40 * 15, 60 * 3 + 30 + 4 * 15]
    assert Counter(Decimal(entry["cost"]) * 10**6 for entry in customer.log()) == Counter(millionths)
