"""The Messages dialect, over a chat upstream."""

import json

import anthropic
import jsonschema_rs
import pytest

from support.blocks import SCHEMA, STOCK, USE, ask, assistant, text, user
from support.checkout import CASES
from support.gateway import PROMPT, events
from support.responses import both_ways
from support.upstream import Call, Reply, Tokens

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}
PICTURE_PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "7"}
ADAPTIVE = {"type": "adaptive"}


def content(message):
    return [block.model_dump(exclude_none=True) for block in message.content]


@both_ways
def test_text_and_usage_come_back(gateway, upstream, stream):
    usage = Tokens(input=50, cached=800, cache_write=150, output=10, reasoning=4)
    upstream.will(Reply('倉庫 📦 "7" 100%\n', usage=usage))
    message = ask(gateway, stream, system="You count stock.")
    assert upstream.body["messages"] == [{"role": "system", "content": "You count stock."}, *PROMPT]
    assert (message.model, message.stop_reason) == ("m", "end_turn")
    assert content(message) == [text('倉庫 📦 "7" 100%\n')]
    assert message.usage.model_dump(exclude_none=True) == {
        "input_tokens": 50,
        "cache_read_input_tokens": 800,
        "cache_creation_input_tokens": 150,
        "output_tokens": 10,
        "output_tokens_details": {"thinking_tokens": 4},
    }


@both_ways
def test_parallel_calls_become_blocks(gateway, upstream, stream):
    upstream.will(Reply("Looking.", calls=[Call("stock", {"bin": "A"}), Call("stock", "")]))
    message = ask(gateway, stream, tools=[STOCK])
    assert content(message) == [text("Looking."), USE | {"id": "c0"}, USE | {"id": "c1", "input": {}}]
    assert message.stop_reason == "tool_use"


def test_a_stream_names_its_events_and_keeps_blocks_apart(gateway, upstream):
    upstream.will(Reply("Hi", reasoning="Hm", calls=[Call("stock", {})]))
    response = gateway.ask("messages", stream=True, tools=[STOCK], thinking=ADAPTIVE)
    names = [line.removeprefix("event: ") for line in response.text.splitlines() if line.startswith("event:")]
    assert names == [event["type"] for event in events(response)]
    steps = [(event["type"].removeprefix("content_block_"), event.get("index")) for event in events(response)]
    assert steps == [
        ("message_start", None),
        *[("start", 0), ("delta", 0), ("delta", 0), ("stop", 0)],
        *[("start", 1), ("delta", 1), ("stop", 1)],
        *[("start", 2), ("delta", 2), ("stop", 2)],
        ("message_delta", None),
        ("message_stop", None),
    ]


def validator(contract, name):
    return jsonschema_rs.Draft202012Validator({"$ref": f"#/components/schemas/{name}", **contract})


@pytest.mark.parametrize("finish", ["tool_calls", "length", "content_filter"])
def test_answers_keep_to_the_contract_and_plain_ones_to_the_baseline(gateway, upstream, finish):
    upstream.default = Reply("Hi", reasoning="Hm", calls=[Call("stock", {})], finish=finish)
    contract = gateway.http.get("/openapi.json").json()
    baseline = json.loads((CASES / "baseline.openapi.json").read_text())
    validator(baseline, "Message").validate(gateway.ask("messages", tools=[STOCK]).json())
    validator(contract, "Message").validate(gateway.ask("messages", tools=[STOCK], thinking=ADAPTIVE).json())
    stream = events(gateway.ask("messages", tools=[STOCK], thinking=ADAPTIVE, stream=True))
    assert stream[-1] == {"type": "message_stop"}
    assert all(map(validator(contract, "MessagesStreamData").is_valid, stream))


def test_a_fault_in_mid_stream_is_an_error_event(gateway, upstream, breaking):
    upstream.default = breaking(3, "A long enough answer")
    response = gateway.ask("messages", stream=True)
    assert "event: error\n" in response.text
    assert "message_delta" not in response.text
    assert events(response)[-1]["error"]["type"] == "api_error"
    with pytest.raises(anthropic.APIStatusError, match="server failed"):
        ask(gateway, stream=True)


@both_ways
@pytest.mark.parametrize(("fields", "reason"), [({}, "end_turn"), ({"thinking": ADAPTIVE}, "refusal")])
def test_a_filtered_answer_says_so(gateway, upstream, stream, fields, reason):
    upstream.will(Reply(finish="content_filter"))
    message = ask(gateway, stream, **fields)
    assert (message.stop_reason, message.stop_details.type) == (reason, "refusal")


@both_ways
@pytest.mark.parametrize(
    "fields", [{}, {"thinking": {"type": "disabled"}}, {"output_config": {"effort": "low"}}]
)
def test_thinking_that_was_not_asked_for_stays_out(gateway, upstream, stream, fields):
    upstream.will(Reply("", reasoning="Let me see.", finish="length"))
    message = ask(gateway, stream, **fields)
    assert (message.content, message.stop_reason) == ([], "max_tokens")


@both_ways
@pytest.mark.parametrize(("display", "shown"), [("summarized", "A first."), ("omitted", "")])
def test_replayed_thinking_is_restored(gateway, upstream, stream, display, shown):
    upstream.will(Reply("", reasoning="A first.", calls=[Call("stock", {"bin": "A"}, "t1")]))
    message = ask(gateway, stream, tools=[STOCK], thinking=ADAPTIVE | {"display": display})
    assert message.content[0].thinking == shown
    redacted = {"type": "redacted_thinking", "data": message.content[0].signature}
    for replayed in (content(message), [redacted, USE]):
        ask(gateway, messages=[*PROMPT, assistant(*replayed), user(RESULT)], tools=[STOCK])
        assert upstream.body["messages"][1]["reasoning_content"] == "A first."


def test_deepseek_gets_unsigned_thinking_back(serve, upstream):
    faults = json.loads((CASES / "faults.json").read_text())
    [case] = [c for c in faults if (c["dialect"], c["upstream"]) == ("anthropic_messages", "deepseek")]
    serve("deepseek").anthropic.messages.create(**case["input"]["request"])
    assert upstream.body["messages"][1]["reasoning_content"] == "A first."


def function(**fields):
    return [{"type": "function", "function": {"name": "stock", "parameters": SCHEMA, **fields}}]


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"temperature": 0, "top_p": 0.5, "top_k": 3}, {"temperature": 0, "top_p": 0.5, "top_k": 3}),
        ({"stop_sequences": ["END"]}, {"stop": ["END"]}),
        ({"max_tokens": 7.0}, {"max_tokens": 7}),
        (
            {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}},
            {"reasoning_effort": "none"},
        ),
        ({"thinking": {"type": "between_tools"}}, {"reasoning_effort": "none"}),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, {"reasoning_effort": "low"}),
        ({"thinking": ADAPTIVE, "output_config": {"effort": "max"}}, {"reasoning_effort": "high"}),
        ({"tools": [STOCK], "tool_choice": {"type": "none"}}, {"tools": function(), "tool_choice": "none"}),
        (
            {"tools": [STOCK], "tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
            {"tools": function(), "tool_choice": "required", "parallel_tool_calls": False},
        ),
        (
            {"tools": [STOCK | {"description": "Counts.", "strict": True, "input_examples": [{"bin": "A"}]}]},
            {"tools": function(description='Counts.\n\nExample inputs: [{"bin":"A"}]', strict=True)},
        ),
        (
            {"output_format": {"type": "json_schema", "schema": SCHEMA}},
            {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}},
        ),
        ({"tools": [], "tool_choice": {"type": "auto"}, "temperature": None, "system": []}, {}),
        ({"metadata": {"user_id": "u"}, "service_tier": "auto", "speed": "standard", "n_predict": 9}, {}),
    ],
)
def test_options_go_upstream_in_chat_form(gateway, upstream, fields, sent):
    if fields.get("tool_choice", {}).get("type") == "any":
        upstream.will(Reply(calls=[Call("stock", {})]))
    assert gateway.ask("messages", **fields).status_code == 200
    assert upstream.body == {"model": "vendor/inner-id", "messages": PROMPT, "max_tokens": 100, **sent}


def test_a_named_tool_is_the_one_called(serve, upstream):
    upstream.will(Reply(calls=[Call("stock", {})]))
    ask(serve("vllm"), tools=[STOCK], tool_choice={"type": "tool", "name": "stock"})
    assert upstream.body["tool_choice"] == {"type": "function", "function": {"name": "stock"}}


def document(source, **fields):
    return {"type": "document", "source": source, **fields}


@pytest.mark.parametrize(
    ("block", "sent"),
    [
        (PICTURE, [PICTURE_PART]),
        (
            {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
            [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}],
        ),
        (
            document({"type": "base64", "media_type": "application/pdf", "data": "cGRm"}),
            [
                {
                    "type": "file",
                    "file": {"filename": "document", "file_data": "data:application/pdf;base64,cGRm"},
                }
            ],
        ),
        (
            document(
                {"type": "text", "media_type": "text/plain", "data": "A: 7"}, title="Bins", context="Old"
            ),
            "Title: Bins\nContext: Old\nA: 7",
        ),
        (document({"type": "content", "content": [text("A: 7"), PICTURE]}), [text("A: 7"), PICTURE_PART]),
        (
            {"type": "search_result", "title": "Bins", "source": "wiki", "content": [text("A: 7")]},
            "Title: Bins\nSource: wiki\nA: 7",
        ),
    ],
)
def test_each_kind_of_block_reaches_the_model(gateway, upstream, block, sent):
    ask(gateway, messages=[user(block)])
    assert upstream.body["messages"] == [{"role": "user", "content": sent}]


@pytest.mark.parametrize("failure", [{"is_error": True}, {"status": "failed"}])
def test_results_go_ahead_of_the_rest_of_their_turn(gateway, upstream, failure):
    second = RESULT | {"tool_use_id": "t2", "content": "Jammed."} | failure
    ask(gateway, messages=[*PROMPT, assistant(USE, USE | {"id": "t2"}), user(text("And C?"), RESULT, second)])
    assert upstream.body["messages"][2:] == [
        {"role": "tool", "tool_call_id": "t1", "content": "7"},
        {"role": "tool", "tool_call_id": "t2", "content": "The call failed.\nJammed."},
        {"role": "user", "content": "And C?"},
    ]


def test_chat_style_messages_are_accepted(gateway, upstream):
    call = {"id": "t1", "type": "function", "function": {"name": "stock", "arguments": '{"bin": "A"}'}}
    messages = [
        {"role": "system", "content": "You count stock."},
        {"role": "user", "content": "Check A.", "name": "clerk"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t1", "content": "7"},
    ]
    ask(gateway, messages=messages)
    assert upstream.body["messages"] == messages


@pytest.mark.parametrize(
    "system",
    [
        [text("x-anthropic-billing-header: cch=00001;"), text("First."), text("Second.")],
        "x-anthropic-billing-header: cch=00002;\n\nFirst.\nSecond.",
    ],
)
def test_the_billing_line_is_left_out(gateway, upstream, system):
    ask(gateway, system=system)
    assert upstream.body["messages"][0] == {"role": "system", "content": "First.\nSecond."}


def test_a_system_message_can_expire_and_set_the_effort(gateway, upstream):
    def reminder(words):
        return {"role": "system", "content": words, "clear_at": "next_user_message"}

    effort = {"role": "system", "output_config": {"effort": "low"}}
    messages = [*PROMPT, reminder("Old."), assistant(text("7")), effort, *PROMPT, reminder("New.")]
    ask(gateway, messages=messages, output_config={"effort": "high"})
    said = [message["content"] for message in upstream.body["messages"]]
    assert said == ["Check bins A and B.", "7", "Check bins A and B.", "New."]
    assert upstream.body["reasoning_effort"] == "low"


def test_hosted_tools_are_left_out_and_named(gateway, upstream):
    response = gateway.ask("messages", tools=[SEARCH, STOCK, SEARCH])
    assert response.headers["x-omitted-tools"] == "web_search_20250305"
    assert upstream.body["tools"] == function()


def test_counting_takes_the_whole_body_and_agrees_with_usage(serve, upstream):
    customer = serve("vllm")
    fields = {"system": "You count stock.", "tools": [STOCK], "thinking": ADAPTIVE}
    counted = customer.anthropic.messages.count_tokens(model="m", messages=PROMPT, **fields)
    assert not upstream.requests
    assert counted.input_tokens == ask(customer, **fields).usage.input_tokens


SAMPLE = "Sample text."
THREE = {"role": "system", "content": "\n".join([SAMPLE] * 3)}
ONE = {"role": "user", "content": SAMPLE}
OPENING = [THREE, {"role": "user", "content": f"{SAMPLE}\n{SAMPLE}"}, ONE]
OPEN_NOTE = {"name": "open_note", "arguments": '{"path":"note.txt"}'}
CALLED = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "call_a1", "type": "function", "function": OPEN_NOTE}],
}
THOUGHT = CALLED | {"reasoning_content": SAMPLE}
HIGH = {"reasoning_effort": "high"}


def answered(words):
    return {"role": "tool", "tool_call_id": "call_a1", "content": words}


def recorded(name):
    return json.loads((CASES / "client-requests" / f"{name}.json").read_text())


def recorded_picture():
    result = recorded("claude-code/image_thinking_turn2")["body"]["messages"][3]["content"][0]
    url = f"data:image/png;base64,{result['content'][0]['source']['data']}"
    return user(
        text("Attached to the result of call call_a1:"), {"type": "image_url", "image_url": {"url": url}}
    )


TITLE = {
    "name": "answer",
    "schema": recorded("claude-code/title")["body"]["output_config"]["format"]["schema"],
}
SENT = {
    "claude-code/turn1": {"messages": OPENING, **HIGH},
    "claude-code/interactive_turn1": {"messages": OPENING, **HIGH},
    "claude-code/turn2": {"messages": [*OPENING, CALLED, answered(SAMPLE)], **HIGH},
    "claude-code/tool_reference_turn2": {
        "messages": [*OPENING, CALLED, answered("The tool later_tool is available.")],
        **HIGH,
    },
    "claude-code/image_thinking_turn2": {
        "messages": [
            *OPENING,
            THOUGHT,
            answered("The result is attached to the next user message."),
            recorded_picture(),
            ONE,
        ],
        **HIGH,
    },
    "claude-code/title": {
        "messages": [THREE, ONE],
        "response_format": {"type": "json_schema", "json_schema": TITLE},
        **HIGH,
    },
    "opencode/messages_turn2": {
        "messages": [{"role": "system", "content": SAMPLE}, ONE, THOUGHT, answered(SAMPLE)],
        "tool_choice": "auto",
    },
}
NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in CASES.glob("client-requests/*/*.json"))


def functions_of(body):
    return [
        {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
        for tool in body["tools"]
        if "input_schema" in tool
    ]


@pytest.mark.parametrize(
    "name", [name for name in NAMES if recorded(name)["path"].split("?")[0] == "/v1/messages"]
)
def test_a_real_client_is_answered(gateway, upstream, name):
    case = recorded(name)
    response = gateway.replay(case)
    if name == "claude-code/web_search":  # its only tool; an answer would pass for the results of a search
        assert (response.status_code, "web_search_20250305" in response.text) == (400, True)
        return
    assert events(response)[-1] == {"type": "message_stop"}
    sent = dict(upstream.body)
    assert [tool["function"] for tool in sent.pop("tools", [])] == functions_of(case["body"])
    assert sent == {
        "model": "vendor/inner-id",
        "max_tokens": case["body"]["max_tokens"],
        "stream": True,
        "stream_options": {"include_usage": True},
        **SENT[name],
    }


def test_claude_code_can_count_its_tools(serve, upstream):
    case = recorded("claude-code/count_tokens")
    count = serve("vllm").replay(case).json()
    assert 0 < count["breakdown"]["tools"] < count["input_tokens"]
    tools = [{"type": "function", "function": function} for function in functions_of(case["body"])]
    assert {"model": "vendor/inner-id", "messages": [ONE], "tools": tools} in [
        seen.body for seen in upstream.side_requests
    ]


def saying(*turns):
    return {"messages": list(turns)}


CITED = {"citations": {"enabled": True}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"container": "container_1"}, "container"),
        ({"mcp_servers": [{"type": "url"}]}, "mcp_servers"),
        ({"fallbacks": "default"}, "fallbacks"),
        ({"thread": {"type": "create"}}, "thread"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "context_management.edits[0]"),
        ({"tools": [STOCK | {"allowed_callers": ["code_execution_20260120"]}]}, "tools[0].allowed_callers"),
        (saying(user(PICTURE | {"transformations": {"oversized_image": "error"}})), "transformations"),
        (saying(user(document({"type": "text", "data": "A"}, **CITED))), "citations"),
        (saying(assistant({"type": "server_tool_use"})), "server_tool_use"),
        (saying(assistant(USE | {"caller": {"type": "code_execution_20260120"}})), "caller"),
        (saying(user(RESULT | {"status": "running"})), "status"),
        (saying(user(RESULT | {"content": [{"type": "browser_state", "tabs": []}]})), "browser_state"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(gateway, upstream, fields, named):
    response = gateway.ask("messages", **fields)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "unsupported_parameter")
    assert named in response.json()["error"]["message"]
    assert not upstream.requests


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"system": 5}, "system"),
        ({"thinking": {"type": "deep"}}, "thinking"),
        ({"tools": [{"name": "stock"}]}, "tools"),
        ({"tools": [{"type": "a\r\nb: c"}]}, "tools"),
        ({"tools": [STOCK], "tool_choice": {"type": "tool"}}, "tool_choice.name"),
        (
            {"tools": [SEARCH, STOCK], "tool_choice": {"type": "tool", "name": "web_search"}},
            "the web_search_20250305 tool",
        ),
        ({"tools": [], "tool_choice": {"type": "any"}}, "tool_choice"),
        (saying(user({"type": "text"})), "text"),
        (saying(user({"type": "hologram"})), "content"),
        (saying(user(USE)), "tool_use"),
        (saying(assistant(RESULT)), "tool_result"),
        (saying({"role": "tool", "content": "7"}), "messages[0].tool_call_id"),
        (saying(user(PICTURE | {"source": {"type": "url", "url": "ftp://example.com/a.png"}})), "source.url"),
    ],
)
def test_bad_input_is_named(gateway, upstream, fields, named):
    response = gateway.ask("messages", **fields)
    assert (response.status_code, response.json()["type"]) == (400, "error")
    assert named in response.json()["error"]["message"]
    assert not upstream.requests
