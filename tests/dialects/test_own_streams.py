"""A provider's own stream, when it is cut, left, stored, run in the background or sent over a WebSocket."""

import json
import threading
from decimal import Decimal

import pytest
from websockets.sync.client import connect

from support.gateway import PROMPT, ThreadDeployment, events, eventually, generation
from support.responses import STOCK, check_stream, result
from support.upstream import Call, Reply, Tokens, responses

PRICE = {"input": "1", "output": "1000", "per_web_search": "0.01"}
ROUTES = {
    "gpt": ("openai", "gpt-4.1"),
    "thinker": ("openai", "gpt-5.5"),
    "claude": ("anthropic", "claude-opus-4-6"),
    "gemini": ("gemini", "gemini-2.0-flash"),
}
ENDLESS = "bolt " * 1000
SEARCH = {
    "type": "web_search_call",
    "id": "ws_1",
    "status": "completed",
    "action": {"type": "search", "query": "M6"},
}
CONTENTS = {"contents": [{"parts": [{"text": "Hi"}]}]}
GEMINI_STREAM = "/v1beta/models/gemini:streamGenerateContent?alt=sse"


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.url} for kind, _ in ROUTES.values()},
        "models": {
            name: {"routes": [{"upstream": kind, "model": model}], "context_window": 100_000, "price": PRICE}
            for name, (kind, model) in ROUTES.items()
        },
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


def searching(reply, tokens):
    """A Responses stream that opens with a search."""

    def written(seen):
        created, in_progress, *steps, last = responses.events(reply(), seen.body, tokens)
        last["response"]["output"].insert(0, SEARCH)
        search = [
            {"type": f"response.output_item.{step}", "output_index": 0, "item": SEARCH}
            for step in ("added", "done")
        ]
        later = [each | {"output_index": each["output_index"] + 1} for each in steps]
        own = reply()
        own.events = [created, in_progress, *search, *later, last]
        return own

    return written


def assert_spent(customer):
    account = customer.account()
    assert (account["held"], 0 <= Decimal(account["balance"]) < Decimal("0.01")) == ("0", True), account


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize(
    "reply",
    [Reply(ENDLESS, piece=50), Reply("Looking.", calls=[Call("stock", {"bin": ENDLESS})], piece=50)],
    ids=["text", "call"],
)
def test_a_response_that_outruns_its_credit_ends_with_the_items_that_it_streamed(
    deployment, upstream, reply, store
):
    poor = deployment.customer("0.1")
    upstream.will(reply)
    answer = poor.ask("responses", model="gpt", max_tokens=None, stream=True, store=store, tools=[STOCK])
    *received, _ = events(answer)
    check_stream(received)
    response = received[-1]["response"]
    assert (response["status"], response["output"][-1]["status"]) == ("incomplete", "incomplete")
    assert "bolt bolt" in json.dumps(response["output"][-1])
    assert_spent(poor)
    if store:
        assert poor.http.get(f"/v1/responses/{response['id']}").json() == response


def test_chat_and_gemini_streams_that_outrun_their_credit_end_as_length_stops(deployment, upstream):
    upstream.default = Reply(ENDLESS, piece=50)
    poor = deployment.customer("0.1")
    *_, last, done = events(poor.ask(model="gpt", max_tokens=None, stream=True))
    assert (last["choices"][0]["finish_reason"], last["usage"]["completion_tokens"] > 80, done) == (
        "length",
        True,
        "[DONE]",
    )
    assert_spent(poor)
    poor = deployment.customer("0.1")
    last = events(poor.http.post(GEMINI_STREAM, json=CONTENTS))[-1]
    assert last["candidates"][0]["finishReason"] == "MAX_TOKENS"
    assert_spent(poor)


def test_a_search_is_not_had_for_nothing_by_outrunning_the_credit(deployment, upstream):
    poor = deployment.customer("0.2")
    upstream.will(searching(lambda: Reply(ENDLESS, piece=50), Tokens(15_000, 1000)))
    fields = {"tools": [{"type": "web_search"}], "max_tool_calls": 1}
    answer = poor.ask("responses", model="gpt", max_tokens=None, stream=True, **fields)
    assert (answer.status_code, answer.json()["error"]["code"], upstream.requests) == (
        429,
        "insufficient_quota",
        [],
    )


def test_who_leaves_after_a_search_pays_for_it_and_for_what_it_read(deployment, upstream):
    customer, gate = deployment.customer(), threading.Event()
    upstream.will(searching(lambda: Reply("Four cents.", gate=gate, gate_after=7), Tokens(15_000, 5)))
    path, body = generation("responses", model="gpt", stream=True, tools=[{"type": "web_search"}])
    with customer.http.stream("POST", path, json=body) as answer:
        assert any("output_text.delta" in line for line in answer.iter_lines())
    upstream.requests[0].hung_up.wait(0.3)
    gate.set()
    assert eventually(customer.log)[0]["cost"] == "0.03"


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_who_leaves_pays_no_more_than_who_stays(deployment, upstream, dialect):
    customer, gate = deployment.customer(), threading.Event()
    upstream.will(Reply("bolt " * 20, piece=5, usage=Tokens(12, 20), gate=gate, gate_after=10))
    path, body = generation(dialect, model="claude" if dialect == "messages" else "gpt", stream=True)
    with customer.http.stream("POST", path, json=body) as answer:
        assert any("bolt" in line for line in answer.iter_lines())
    upstream.requests[0].hung_up.wait(0.3)
    gate.set()
    assert Decimal("0.001") < Decimal(eventually(customer.log)[0]["cost"]) <= Decimal("0.020012")
    assert customer.account()["held"] == "0"


def calling():
    return Reply("Looking.", reasoning="The web will say.", calls=[Call("stock", {}, "c1")])


def assert_all_went_back(upstream):
    sent = upstream.body
    kinds = [item.get("type", "message") for item in sent["input"]]
    assert kinds == [
        "message",
        "web_search_call",
        "reasoning",
        "message",
        "function_call",
        "function_call_output",
    ]
    assert (sent["input"][1]["action"], sent["input"][2]["id"]) == (SEARCH["action"], "rs_1")
    assert "inf_" not in json.dumps(sent["input"][2:])
    assert (sent["store"], sent.get("previous_response_id"), sent.get("background")) == (False, None, None)


FIRST = {
    "model": "thinker",
    "input": PROMPT,
    "max_output_tokens": 100,
    "tools": [STOCK, {"type": "web_search"}],
}
SECOND = FIRST | {"input": [result("c1", "7")]}


@pytest.mark.parametrize("keeping", [{"store": True}, {"background": True}], ids=["stored", "background"])
def test_a_kept_response_is_streamed_read_and_continued(deployment, upstream, keeping):
    customer = deployment.customer()
    upstream.will(searching(calling, Tokens(3000, 7)))
    *received, _ = events(customer.http.post("/v1/responses", json=FIRST | keeping | {"stream": True}))
    response = received[-1]["response"]
    assert [event["sequence_number"] for event in received] == list(range(len(received)))
    assert [event["item"] for event in received if event["type"].endswith("item.done")] == response["output"]
    assert {event["response"]["id"] for event in received if "response" in event} == {response["id"]}
    assert customer.http.get(f"/v1/responses/{response['id']}").json() == response
    assert "0.02" in [entry["cost"] for entry in customer.log()]
    following = customer.http.post("/v1/responses", json=SECOND | {"previous_response_id": response["id"]})
    assert following.status_code == 200, following.text
    assert_all_went_back(upstream)


def test_a_websocket_continues_from_what_it_remembers(deployment, upstream):
    customer = deployment.customer()
    upstream.will(searching(calling, Tokens(3000, 7)))
    headers = {"authorization": f"Bearer {customer.key}"}

    def turn(fields):
        socket.send(json.dumps({"type": "response.create", "store": False, **fields}))
        while (event := json.loads(socket.recv(30)))["type"] != "response.completed":
            assert event["type"] not in ("error", "response.failed"), event
        return event["response"]["id"]

    url = customer.url.replace("http", "ws") + "/v1/responses"
    with connect(url, additional_headers=headers, proxy=None) as socket:
        turn(SECOND | {"previous_response_id": turn(FIRST)})
    assert_all_went_back(upstream)
    assert "type" not in upstream.body


def test_a_call_from_the_providers_code_comes_whole_in_the_first_event_and_is_free(deployment, upstream):
    customer = deployment.customer()
    caller = {"type": "code_execution_20250825", "tool_id": "srvtoolu_1"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"bin": "A"}, "caller": caller}
    message = {"type": "message", "role": "assistant", "content": [call], "stop_reason": "tool_use"}
    message["usage"] = {"input_tokens": 0, "output_tokens": 0}
    upstream.will(Reply(events=[{"type": "message_start", "message": message}, {"type": "message_stop"}]))
    with customer.anthropic.beta.messages.stream(model="claude", max_tokens=100, messages=PROMPT) as steps:
        final = steps.get_final_message()
    assert ([block.to_dict() for block in final.content], final.stop_reason) == ([call], "tool_use")
    assert customer.log()[0]["cost"] == "0"


@pytest.mark.parametrize(("caller", "is_free"), [("program", True), ("direct", False)])
def test_a_report_of_no_tokens_is_believed_only_of_a_programs_call(deployment, upstream, caller, is_free):
    whole = responses.whole(Reply("", calls=[Call("stock", {})]), {"model": "gpt-5.5"}, Tokens(0, 0))
    whole["output"][0]["caller"] = {"type": caller}
    upstream.will(Reply(json=whole))
    answer = deployment.customer().ask("responses", model="thinker", tools=[STOCK])
    assert (answer.headers["x-response-cost"] == "0") == is_free


def test_what_a_compaction_replaced_is_not_charged_for(deployment, upstream):
    compacted = {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}
    history = [{"role": "user", "content": ENDLESS * 10}, compacted, *PROMPT]
    upstream.will(Reply(usage=Tokens(200, 2)))
    headers = {"anthropic-beta": "compact-2026-01-12"}
    answer = deployment.customer().ask("messages", model="claude", messages=history, headers=headers)
    assert answer.headers["x-response-cost"] == "0.0022"


def test_google_may_be_sent_instructions_alone(deployment, upstream):
    body = {
        "contents": [{"role": "user", "parts": [{"text": ""}]}],
        "systemInstruction": {"parts": [{"text": "Hi"}]},
    }
    customer = deployment.customer()
    for later in ([], [{"role": "model", "parts": [{"text": "Hello."}]}, *CONTENTS["contents"]]):
        upstream.reset()
        body["contents"] += later
        customer.http.post(GEMINI_STREAM, json=body)
        assert upstream.requests[0].body == body
