"""Calls the Responses dialect through the strict SDK, and holds every stream to the dialect's rules."""

import json

import pytest

from .checkout import CASES

QUESTION = "Check bins A and B."
STOCK = {
    "type": "function",
    "name": "stock",
    "parameters": {"type": "object", "properties": {"bin": {"type": "string"}}},
}
REPLAYABLE = ["reasoning.encrypted_content"]
PNG = "data:image/png;base64,iVBORw0KGgo="

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def fault_request(kind, upstream):
    """The request of the one case in faults.json of this kind that has Responses on either side."""
    [case] = [
        case
        for case in json.loads((CASES / "faults.json").read_text(encoding="utf-8"))
        if (case["kind"], case["upstream"]) == (kind, upstream)
        and "openai_responses" in (case["dialect"], upstream)
    ]
    return case["input"]["request"]


def respond(customer, stream=False, **fields):
    answer = customer.openai.responses.create(**{"model": "m", "input": QUESTION, **fields, "stream": stream})
    if not stream:
        return answer
    received = list(answer)
    check_stream([event.to_dict() for event in received])
    return received[-1].response


def replayed(response):
    return [item.to_dict() for item in response.output]


def result(call_id, output):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def check_stream(received):
    """Events are numbered; items come one at a time; deltas add up to their item, and items to the answer."""
    assert [event["sequence_number"] for event in received] == list(range(len(received)))
    created, in_progress, *middle, last = received
    assert (created["type"], in_progress["type"]) == ("response.created", "response.in_progress")
    assert last["type"] == f"response.{last['response']['status']}"
    assert last["response"]["id"] == created["response"]["id"]
    done, current, text = [], None, ""
    for event in middle:
        assert event["output_index"] == len(done)
        if event["type"] == "response.output_item.added":
            assert current is None
            current, text = event["item"]["id"], ""
            assert _text_of(event["item"]) == ""
        elif event["type"] == "response.output_item.done":
            assert (event["item"]["id"], _text_of(event["item"])) == (current, text)
            done.append(event["item"])
            current = None
        else:
            assert event["item_id"] == current
            text += event.get("delta", "")
            assert all(
                event[name] == text for name in ("text", "refusal", "arguments", "input") if name in event
            )
            assert _part_text(event.get("part", {"text": text})) == text
    assert current is None
    assert done == last["response"]["output"]


def _text_of(item):
    if item["type"] == "code_interpreter_call":
        return item["code"]
    if item["type"] in ("function_call", "mcp_call", "custom_tool_call"):
        return item["input" if item["type"] == "custom_tool_call" else "arguments"]
    return "".join(map(_part_text, item.get("content") or item.get("summary") or []))


def _part_text(part):
    return part["refusal" if part.get("type") == "refusal" else "text"]
