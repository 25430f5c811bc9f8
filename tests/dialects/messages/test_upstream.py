"""Anthropic as an upstream. The scripted one answers 400 to whatever breaks the API's rules."""

import json

import httpx
import pytest

from support.blocks import SCHEMA, STOCK, USE, ask, assistant, text, user
from support.checkout import CASES
from support.gateway import PROMPT, ThreadDeployment, config_for, events
from support.responses import both_ways
from support.upstream import Call, Reply, Tokens
from support.upstream.anthropic import REDACTED, THINKING, signature

FUNCTION = {"type": "function", "function": {"name": "stock", "parameters": SCHEMA}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "7"}]}
MARK = {"cache_control": {"type": "ephemeral"}}
HAIKU, OPUS_4_6, OPUS_5, SONNET, FABLE = THINKING
ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    """`m`, each Claude under its own id, and `elsewhere` on another account."""
    config = config_for(_upstream, "anthropic", max_output_tokens=64_000, prompt_caching=False)
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    config["upstreams"]["other"] = config["upstreams"]["scripted"]
    routes = {name: {"upstream": "scripted", "model": name} for name in THINKING}
    for name, route in (routes | {"elsewhere": {"upstream": "other"}}).items():
        config["models"][name] = config["models"]["m"] | {"routes": [route]}
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def claude(deployment, upstream):
    return deployment.customer()


def fault(opening):
    [case] = [c for c in json.loads((CASES / "faults.json").read_text()) if c["fault"].startswith(opening)]
    return case["input"]


def scripted(stream, blocks=(), **ending):
    """A reply with blocks and an ending that the script has no words for."""
    usage = {"input_tokens": 5, "output_tokens": 2}
    if not stream:
        return Reply(json={"type": "message", "content": blocks, "usage": usage, **ending})
    opening = {"type": "message_start", "message": {"content": [], "usage": usage}}
    starts = [{"type": "content_block_start", "index": i, "content_block": b} for i, b in enumerate(blocks)]
    return Reply(events=[opening, *starts, {"type": "message_delta", "delta": ending, "usage": usage}])


ASKED = user(text(PROMPT[0]["content"]))


@both_ways
def test_text_and_parallel_calls_come_back(claude, upstream, stream):
    upstream.will(Reply("Looking.", calls=[Call("stock", {"bin": "A"}), Call("stock", {"bin": "B"})]))
    message = ask(claude, stream, system="You count stock.", tools=[STOCK])
    assert message.content[0].text == "Looking."
    assert [(block.id, block.input) for block in message.content[1:]] == [
        ("c0", {"bin": "A"}),
        ("c1", {"bin": "B"}),
    ]
    assert message.stop_reason == "tool_use"
    assert upstream.body == {
        "model": "vendor/inner-id",
        "max_tokens": 200,
        "system": "You count stock.",
        "messages": PROMPT,
        "tools": [STOCK],
    } | ({"stream": True} if stream else {})


@both_ways
@pytest.mark.parametrize(
    ("reason", "sequence", "given"),
    [
        ("stop_sequence", "END", "stop_sequence"),
        ("max_tokens", None, "max_tokens"),
        ("model_context_window_exceeded", None, "model_context_window_exceeded"),
        ("pause_turn", None, "pause_turn"),
        ("refusal", None, "refusal"),
    ],
)
def test_stop_reasons_carry_over(claude, upstream, stream, reason, sequence, given):
    upstream.will(scripted(stream, [text("So")], stop_reason=reason, stop_sequence=sequence))
    message = ask(claude, stream, stop_sequences=["END"], thinking=ADAPTIVE)
    assert (message.stop_reason, message.stop_sequence) == (given, sequence)
    assert upstream.body["stop_sequences"] == ["END"]


def test_cache_marks_stay_where_they_were_put(claude, upstream):
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    marked = {
        "tools": [STOCK | hour],
        "system": [text("You count stock.") | hour],
        "messages": [ASKED, assistant(USE), user(RESULT | MARK)],
        **MARK,
    }
    ask(claude, **marked)
    assert upstream.body == {"model": "vendor/inner-id", "max_tokens": 200, **marked}


@both_ways
def test_the_three_kinds_of_input_are_priced_apart(serve, upstream, stream):
    case = fault("Input totals included cached tokens")
    customer = serve(
        "anthropic", price={"input": "1", "cached_input": "0.1", "cache_write": "1.25", "output": "2"}
    )
    upstream.will(Reply(usage=Tokens(input=50, cached=800, cache_write=150, output=10)))
    answer = customer.openai.chat.completions.create(**case["request"], stream=stream)
    usage = list(answer)[-1].usage if stream else answer.usage
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (1000, 800)
    assert customer.log()[0]["cost"] == "0.0003375"


@both_ways
@pytest.mark.parametrize("display", ["summarized", "omitted"])
def test_signed_thinking_goes_back_to_its_issuer_alone(claude, upstream, stream, display):
    upstream.will(Reply("", reasoning="A first.", calls=[Call("stock", {"bin": "A"}, "t1")]))
    message = ask(claude, stream, tools=[STOCK], thinking={"type": "adaptive", "display": display})
    history = [ASKED, assistant(*message.content), user(RESULT)]
    ask(claude, messages=history)
    signed = {"type": "thinking", "thinking": "A first.", "signature": signature("A first.")}
    assert upstream.body["messages"][1] == assistant(signed, USE)
    ask(claude, messages=history, model="elsewhere")
    assert upstream.body["messages"][1] == assistant(USE)


@both_ways
def test_redacted_and_textless_thinking_keep_their_order(claude, upstream, stream):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": signature("")},
        {"type": "redacted_thinking", "data": REDACTED},
        {"type": "thinking", "thinking": "A first.", "signature": signature("A first.")},
        USE,
    ]
    upstream.will(scripted(stream, blocks, stop_reason="tool_use"))
    message = ask(claude, stream, tools=[STOCK], thinking=ADAPTIVE)
    ask(claude, messages=[ASKED, assistant(*message.content), user(RESULT)])
    assert upstream.body["messages"][1] == assistant(*blocks)


def test_a_turn_of_thinking_alone_is_left_out(claude, upstream):
    upstream.will(Reply("", reasoning="Let me see.", finish="length"))
    message = ask(claude, thinking=ADAPTIVE)
    ask(claude, messages=[ASKED, assistant(*message.content), user(text("Go on."))])
    assert upstream.body["messages"] == [user(*ASKED["content"], text("Go on."))]


def test_foreign_thinking_is_left_out(claude, upstream):
    ask(claude, **fault("Thinking blocks with signatures made up")["request"])
    assert upstream.body["messages"][1] == assistant(text("7 and 9"))


def test_empty_arguments_are_an_empty_object_both_ways(claude, upstream):
    upstream.will(Reply("", calls=[Call("stock", "")]))
    request = fault("A past call with an empty arguments string")["request"]
    chunks = claude.openai.chat.completions.create(**request, stream=True)
    calls = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    assert "".join(call.function.arguments or "" for call in calls) == "{}"
    assert upstream.body["messages"][1] == assistant(USE | {"id": "c0", "input": {}})


def test_codex_hears_of_each_item_before_its_deltas(claude, upstream):
    upstream.will(Reply("7 and 9", reasoning="Easy."))
    stream = list(claude.openai.responses.create(**fault("After a reasoning item")["request"]))
    open_item = None
    for event in stream:
        if event.type == "response.output_item.added":
            assert open_item is None
            open_item = event.item.id
        elif event.type == "response.output_item.done":
            assert event.item.id == open_item
            open_item = None
        elif event.type.endswith(".delta"):
            assert event.item_id == open_item
    response = stream[-1].response
    assert (stream[-1].type, open_item) == ("response.completed", None)
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert response.id
    assert response.usage.output_tokens == 2


def test_a_foreign_call_id_is_rewritten_alike_in_call_and_result(claude, upstream):
    ask(claude, **fault("Rewriting call ids")["request"])
    _, [call], [result] = (turn["content"] for turn in upstream.body["messages"])
    assert call["id"] == result["tool_use_id"] != "functions.stock:0"


@pytest.mark.parametrize(
    ("room", "thinking"), [(6000, {"type": "enabled", "budget_tokens": 3750}), (1024, None)]
)
def test_the_budget_falls_with_max_tokens(serve, upstream, room, thinking):
    customer = serve("anthropic", context_window=room + 13, safety_margin=0)  # the prompt has 13 tokens
    ask(customer, **fault("The proxy capped max_tokens")["request"])
    assert (upstream.body["max_tokens"], upstream.body.get("thinking")) == (room, thinking)


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


def effort(level):
    return {"thinking": ADAPTIVE, "output_config": {"effort": level}}


OFF = {"thinking": {"type": "disabled"}}


@pytest.mark.parametrize(
    ("model", "asked", "sent"),
    [
        (HAIKU, effort("low"), budget(2048)),
        (HAIKU, effort("max"), budget(10_000)),
        (HAIKU, budget(100), budget(1024)),
        (HAIKU, OFF, OFF),
        (OPUS_4_6, budget(5000), budget(5000)),
        (OPUS_4_6, effort("xhigh"), effort("high")),
        (OPUS_5, budget(5000), effort("medium")),
        (OPUS_5, effort("xhigh"), effort("xhigh")),
        (OPUS_5, {"thinking": {"type": "adaptive"}}, {"thinking": {"type": "adaptive"}}),
        (OPUS_5, OFF, OFF),
        (SONNET, OFF, {"thinking": {"type": "between_tools"}}),
        (FABLE, OFF, effort("low")),
        (FABLE, {}, {}),
        (FABLE, {"temperature": 1, "top_p": 1}, {}),
        (HAIKU, {"temperature": 0.2, "top_p": 1, "top_k": 5}, {"temperature": 0.2, "top_k": 5}),
        (HAIKU, budget(2000) | {"top_p": 0.95}, budget(2000) | {"top_p": 0.95}),
    ],
)
def test_each_generation_gets_the_settings_that_it_takes(claude, upstream, model, asked, sent):
    assert claude.ask("messages", model=model, max_tokens=20_000, **asked).status_code == 200
    assert upstream.body == {"model": model, "max_tokens": 20_000, "messages": PROMPT, **sent}


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        ({"max_tokens": None}, {"max_tokens": 64_000}),
        (
            {"tools": [{"type": "function", "function": {"name": "stock"}}]},
            {"tools": [{"name": "stock", "input_schema": {"type": "object"}}]},
        ),
        (
            {"tools": [FUNCTION], "parallel_tool_calls": False},
            {"tools": [STOCK], "tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
        ),
        (
            {"tools": [FUNCTION], "tool_choice": "none", "parallel_tool_calls": False},
            {"tools": [STOCK], "tool_choice": {"type": "none"}},
        ),
        (
            {"tools": [FUNCTION], "tool_choice": "required"},
            {"tools": [STOCK], "tool_choice": {"type": "any"}},
        ),
        (
            {"tools": [FUNCTION], "tool_choice": {"type": "function", "function": {"name": "stock"}}},
            {"tools": [STOCK], "tool_choice": {"type": "tool", "name": "stock"}},
        ),
        (
            {
                "reasoning_effort": "minimal",
                "response_format": {"type": "json_schema", "json_schema": {"name": "bin", "schema": SCHEMA}},
            },
            {
                "thinking": ADAPTIVE,
                "output_config": {
                    "effort": "low",
                    "format": {"type": "json_schema", "schema": SCHEMA | {"additionalProperties": False}},
                },
            },
        ),
    ],
)
def test_chat_options_go_in_anthropics_form(claude, upstream, asked, sent):
    upstream.will(Reply(calls=[Call("stock", {})] if "tool_choice" in asked else []))
    assert claude.ask("chat", **asked).status_code == 200
    sent_body = {name: value for name, value in upstream.body.items() if name != "stream"}
    assert sent_body == {"model": "vendor/inner-id", "max_tokens": 100, "messages": [ASKED], **sent}


def system(words):
    return {"role": "system", "content": words}


@pytest.mark.parametrize(
    ("messages", "turns"),
    [
        ([system("Say hi.")], [user(text("Say hi."))]),
        ([user(text("A")), assistant(text(" ")), user(text("B"))], [user(text("A"), text("B"))]),
        ([user(text("A"), text("\n") | MARK)], [user(text("A") | MARK)]),
        ([ASKED, assistant(text("Bin A has "))], [ASKED, assistant(text("Bin A has"))]),
        ([user(text("A")) | {"name": "clerk"}], [user(text("clerk:"), text("A"))]),
        (
            [ASKED, assistant(text("")), assistant(USE), system("Hurry."), user(RESULT)],
            [ASKED, assistant(USE), user(RESULT, text("Hurry."))],
        ),
        (
            [ASKED, assistant(USE), user(RESULT | {"content": "", "is_error": True})],
            [ASKED, assistant(USE), user(RESULT | {"content": [text("The tool failed.")], "is_error": True})],
        ),
    ],
)
def test_turns_are_shaped_to_the_rules(claude, upstream, messages, turns):
    ask(claude, messages=messages)
    assert upstream.body["messages"] == turns


def test_a_reused_call_id_is_made_unique(claude, upstream):
    ask(claude, messages=[ASKED, *[assistant(USE), user(RESULT)] * 2])
    again = [assistant(USE | {"id": "t1-again-2"}), user(RESULT | {"tool_use_id": "t1-again-2"})]
    assert upstream.body["messages"] == [ASKED, assistant(USE), user(RESULT), *again]


def picture(url):
    return {"type": "image_url", "image_url": {"url": url}}


def file(url):
    return {"type": "file", "file": {"filename": "bins", "file_data": url}}


def inline(kind, media_type, data):
    return {"source": {"type": kind, "media_type": media_type, "data": data}}


@pytest.mark.parametrize(
    ("part", "block"),
    [
        (picture("data:image/jpg;base64,anBn"), {"type": "image", **inline("base64", "image/jpeg", "anBn")}),
        (
            picture("https://example.com/a.png"),
            {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
        ),
        (
            file("data:application/pdf;base64,cGRm"),
            {"type": "document", "title": "bins", **inline("base64", "application/pdf", "cGRm")},
        ),
        (
            file("data:text/csv;base64,QSw3"),
            {"type": "document", "title": "bins", **inline("text", "text/plain", "A,7")},
        ),
    ],
)
def test_pictures_and_files_become_blocks(claude, upstream, part, block):
    assert claude.ask("chat", [part]).status_code == 200
    assert upstream.body["messages"] == [user(block)]


THINKS = {"model": HAIKU, "reasoning_effort": "low", "max_tokens": 4000}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"temperature": 1.5}, "temperature"),
        ({"model": OPUS_5, "temperature": 0}, "temperature"),
        (THINKS | {"temperature": 0.5}, "temperature"),
        (THINKS | {"top_p": 0.5}, "top_p"),
        (THINKS | {"tools": [FUNCTION], "tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"messages": [user(picture("data:image/tiff;base64,dGlm"))]}, "image/tiff"),
        ({"messages": [user(file("data:text/plain;base64,/w=="))]}, "UTF-8"),
        ({"messages": [*PROMPT, assistant(text("7")), user(text(" "))]}, "empty"),
    ],
)
def test_what_anthropic_cannot_do_is_refused_by_name(claude, upstream, fields, named):
    response = claude.ask("chat", **fields)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]
    assert not upstream.requests


MESSAGES_CASES = [
    path
    for path in sorted(CASES.glob("client-requests/*/*.json"))
    if "/v1/messages" in path.read_text() and path.stem != "web_search"
]


@pytest.mark.parametrize("path", MESSAGES_CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_real_clients_request_keeps_the_rules_and_its_cache_marks(claude, upstream, path):
    case = json.loads(path.read_text())
    assert claude.replay(case).status_code == 200
    sent = (upstream.requests or upstream.side_requests)[0].body
    assert json.dumps(sent).count("cache_control") == json.dumps(case["body"]).count("cache_control")


def test_anthropic_counts_what_would_be_sent(claude, upstream):
    upstream.scaffolding = 300
    fields = {"system": "You count stock.", "tools": [STOCK], "thinking": ADAPTIVE}
    counted = claude.anthropic.messages.count_tokens(model="m", messages=PROMPT, **fields)
    assert counted.input_tokens == ask(claude, **fields).usage.input_tokens


def test_an_overflow_keeps_its_figures(claude, upstream):
    upstream.window = 10
    error = claude.ask("messages").json()["error"]
    assert error["code"] == "CONTEXT_LENGTH_EXCEEDED"
    assert error["message"].startswith("prompt is too long: 13 tokens > ")


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
BEGUN = {"type": "content_block_start", "index": 0, "content_block": text("So")}


@pytest.mark.parametrize(
    ("reply", "stream"),
    [
        (Reply(status=529, json=OVERLOADED), False),
        (Reply(json=OVERLOADED), False),
        (Reply(json={"type": "message", "content": "So"}), False),
        (scripted(False, [text("So")], stop_reason=None), False),
        (scripted(False, [{"type": "server_tool_use"}], stop_reason="end_turn"), False),
        (Reply(events=[OVERLOADED]), True),
        (Reply(events=[BEGUN, OVERLOADED], pause=0.01), True),
        (Reply(events=[BEGUN]), True),
    ],
)
def test_a_fault_is_never_a_success_or_a_charge(claude, upstream, reply, stream):
    upstream.will(reply)
    response = claude.ask("messages", stream=stream)
    begun = stream and response.status_code == 200
    assert begun or response.status_code == 503
    assert (events(response)[-1] if begun else response.json())["error"]["code"] == "upstream_error"
    assert float(claude.account()["spent"]) == 0


@pytest.mark.parametrize(
    "fields",
    [
        {"seed": 1},
        {"messages": [user({"type": "text"})]},
        {"messages": [user(text("A") | {"detail": "low"})]},
        {
            "messages": [
                ASKED,
                assistant({"type": "thinking", "thinking": "A", "signature": "B"}, text("7")),
                ASKED,
            ]
        },
        {"messages": [ASKED, assistant(USE), user(text("A"), RESULT)]},
        budget(2000),
    ],
)
def test_the_scripted_upstream_is_strict(upstream, fields):
    def status(**fields):
        body = {"model": HAIKU, "max_tokens": 2000, "messages": [ASKED], **fields}
        headers = {"anthropic-version": "2023-06-01"}
        return httpx.post(f"{upstream.url}/messages", json=body, headers=headers, verify=False).status_code

    assert (status(), status(**fields)) == (200, 400)


def test_words_that_break_their_schema_are_given_and_paid_for(claude, upstream):
    upstream.will(scripted(False, [text("{")], stop_reason="schema_enforcement_failed"))
    assert claude.ask("messages").json()["content"][0]["text"] == "{"
    assert claude.account()["spent"] != "0"
