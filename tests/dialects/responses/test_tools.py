"""Tools in the Responses dialect, over a chat upstream that knows only functions."""

import json

import openai
import pytest

from support.gateway import PROMPT
from support.responses import STOCK, both_ways, fault_request, replayed, respond, result
from support.upstream import Call, Reply

WEB = {"type": "web_search"}
PATCH = {"type": "custom", "name": "patch"}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}


def namespace(name, *tools, description=""):
    return {"type": "namespace", "name": name, "description": description, "tools": list(tools)}


def call(call_id):
    return {"type": "function_call", "call_id": call_id, "name": "stock", "arguments": "{}"}


def offered(upstream):
    return {tool["function"]["name"]: tool["function"] for tool in upstream.body.get("tools", [])}


def past_calls(upstream):
    calls = [
        call["function"] for message in upstream.body["messages"] for call in message.get("tool_calls", [])
    ]
    return [(call["name"], json.loads(call["arguments"])) for call in calls]


@both_ways
def test_every_kind_of_tool_maps_to_a_function_and_back(serve, upstream, stream):
    gateway, request = serve("llama.cpp"), fault_request("responses_codex", "llama.cpp")
    made = [("stock", {"bin": "A"}), ("apply_patch", {"input": 'a\n"b"'}), ("shop__stock", {"bin": "B"})]
    upstream.will(Reply("", calls=[Call(*each) for each in made]))
    response = respond(gateway, stream, **request)

    assert list(offered(upstream)) == [name for name, _ in made]
    assert [(item.type, item.name, item.namespace) for item in response.output] == [
        ("function_call", "stock", None),
        ("custom_tool_call", "apply_patch", None),
        ("function_call", "stock", "shop"),
    ]
    assert response.output[1].input == 'a\n"b"'

    results = [result("c0", "7"), result("c1", "ok") | {"type": "custom_tool_call_output"}, result("c2", "9")]
    respond(gateway, **request | {"input": [*PROMPT, *replayed(response), *results]})
    assert past_calls(upstream) == made


@both_ways
def test_web_search_beside_functions_is_left_out_and_named(gateway, upstream, stream):
    answer = gateway.ask("responses", stream=stream, tools=[WEB, WEB, STOCK])
    assert answer.headers["x-omitted-tools"] == "web_search"
    assert list(offered(upstream)) == ["stock"]


def test_names_that_would_collide_stay_distinct_and_stable(gateway, upstream):
    tools = [
        namespace("shop", STOCK),
        STOCK | {"name": "shop__stock"},
        PATCH | {"name": "shop__stock"},
        namespace("a", STOCK | {"name": "b__c"}),
        namespace("a__b", STOCK | {"name": "c"}),
    ]
    respond(gateway, tools=tools)
    names = list(offered(upstream))
    assert names[1] == "shop__stock"

    upstream.will(Reply("", calls=[Call(name, {"input": "x"}) for name in names]))
    assert [(item.type, item.namespace, item.name) for item in respond(gateway, tools=tools).output] == [
        ("function_call", "shop", "stock"),
        ("function_call", None, "shop__stock"),
        ("custom_tool_call", None, "shop__stock"),
        ("function_call", "a", "b__c"),
        ("function_call", "a__b", "c"),
    ]


def test_the_model_is_told_what_a_function_has_no_field_for(gateway, upstream):
    grammar = {"type": "grammar", "syntax": "regex", "definition": "[a-z]+"}
    tools = [
        STOCK | {"output_schema": {"type": "integer"}},
        PATCH | {"description": "Edits.", "format": grammar},
    ]
    respond(gateway, tools=[namespace("shop", *tools, description="For the shop.")])
    assert [function["description"] for function in offered(upstream).values()] == [
        'About the shop tools: For the shop.\n\nThe result matches this JSON Schema: {"type":"integer"}',
        "Edits.\n\n`input` must match this regex grammar:\n[a-z]+",
    ]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ('{"patch": "x"}', "x"),
        ('{"why": "y", "input": "x"}', "x"),
        ("bare", "bare"),
        ('{"input": 5}', '{"input": 5}'),
    ],
)
def test_a_custom_tools_input_survives_a_careless_model(gateway, upstream, arguments, text):
    upstream.will(Reply("", calls=[Call("patch", arguments)]))
    assert respond(gateway, True, tools=[PATCH]).output[0].input == text


@both_ways
def test_a_search_that_the_client_runs_adds_tools(gateway, upstream, stream):
    upstream.will(
        Reply("", calls=[Call("tool_search", {"query": "bins"})]), Reply("", calls=[Call("shop__stock", {})])
    )
    [search] = replayed(respond(gateway, stream, tools=[SEARCH]))
    assert (search["type"], search["execution"], search["arguments"]) == (
        "tool_search_call",
        "client",
        {"query": "bins"},
    )

    found = {"type": "tool_search_output", "call_id": search["call_id"], "tools": [namespace("shop", STOCK)]}
    [made] = respond(gateway, stream, tools=[SEARCH], input=[*PROMPT, search, found]).output
    assert (made.namespace, made.name) == ("shop", "stock")
    assert list(offered(upstream)) == ["tool_search", "shop__stock"]
    assert past_calls(upstream) == [("tool_search", {"query": "bins"})]
    assert "shop__stock" in upstream.body["messages"][-1]["content"]


def test_parallel_calls_are_replayed_as_one_turn(gateway, upstream):
    respond(gateway, **fault_request("history_and_tool_results", "openai_compatible"))
    assert [message["role"] for message in upstream.body["messages"]] == ["user", "assistant", "tool", "tool"]
    assert past_calls(upstream) == [("stock", {"bin": "A"}), ("stock", {"bin": "B"})]


def test_results_follow_their_calls_whatever_stands_between(gateway, upstream):
    items = [
        *PROMPT,
        call("a"),
        call("b"),
        result("a", "1"),
        *PROMPT,
        result("b", "2"),
        call("c"),
        result("c", "3"),
    ]
    respond(gateway, input=items)
    order = [message.get("tool_call_id", message["role"]) for message in upstream.body["messages"]]
    assert order == ["user", "assistant", "a", "b", "user", "assistant", "c"]


@pytest.mark.parametrize("output", [{"count": 7}, [7, {"type": "bin"}], []])
def test_an_output_that_is_plain_data_goes_as_json(gateway, upstream, output):
    respond(gateway, input=[*PROMPT, call("a"), result("a", output)])
    assert json.loads(upstream.body["messages"][-1]["content"]) == output


def _allowed(*references):
    return {"type": "allowed_tools", "mode": "required", "tools": list(references)}


EVERY = ["stock", "patch", "shop__stock", "shop__order"]


@pytest.mark.parametrize(
    ("choice", "names", "forwarded"),
    [
        ("none", EVERY, "none"),
        ("required", EVERY, "required"),
        ({"type": "function", "name": "stock"}, EVERY, "stock"),
        ({"type": "function", "name": "stock", "namespace": "shop"}, EVERY, "shop__stock"),
        ({"type": "function", "name": "order"}, EVERY, "shop__order"),
        ({"type": "custom", "name": "patch"}, EVERY, "patch"),
        (_allowed(PATCH), ["patch"], "required"),
        (_allowed({"type": "namespace", "name": "shop"}), EVERY[2:], "required"),
    ],
)
def test_tool_choice_is_forwarded(serve, upstream, choice, names, forwarded):
    tools = [STOCK, PATCH, namespace("shop", STOCK, STOCK | {"name": "order"})]
    upstream.will(Reply("", calls=[Call(forwarded if forwarded in names else names[0], {})]))
    respond(serve("vllm"), tools=tools, tool_choice=choice)
    named = {"type": "function", "function": {"name": forwarded}}
    assert upstream.body["tool_choice"] == (named if forwarded in names else forwarded)
    assert list(offered(upstream)) == names


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        *(
            ({"tools": [STOCK, {"type": kind}]}, f"tools[1]: the {kind} tool")
            for kind in ("mcp", "code_interpreter", "image_generation", "tool_search", "clock", "video_read")
        ),
        (
            {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
            "tools[0]: the shell tool",
        ),
        ({"tools": [WEB]}, "tools[0]: the web_search tool"),
        ({"tools": [WEB, STOCK], "tool_choice": WEB}, "tool_choice: the web_search tool"),
        (
            {"tools": [WEB, STOCK], "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [WEB]}},
            "tool_choice: the web_search tool",
        ),
        ({"tools": [{"type": "file_search"}]}, "needs vector_store_ids"),
        ({"tools": [STOCK | {"async": True}]}, "tools[0].async"),
        (
            {"tools": [namespace("a", STOCK | {"allowed_callers": ["programmatic"]})]},
            "tools[0].tools[0].allowed_callers",
        ),
        ({"tools": [{"type": "function"}]}, "tools"),
        ({"tools": [], "tool_choice": "required"}, "no tool is on offer"),
        ({"tools": [STOCK], "tool_choice": {"type": "file_search"}}, "tool_choice file_search"),
        (
            {"tools": [STOCK], "tool_choice": {"type": "function", "name": "sell"}},
            "'sell', which is not among",
        ),
        (
            {"tools": [namespace("a", STOCK), namespace("b", STOCK)], "tool_choice": STOCK},
            "several namespaces",
        ),
    ],
)
def test_tools_that_cannot_be_offered_are_refused_by_name(gateway, upstream, fields, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        respond(gateway, **fields)
    assert named in refusal.value.body["message"]
    assert upstream.requests == []
