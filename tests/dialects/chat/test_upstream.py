"""Faults that gateways have had with chat upstreams, and the wider kind of each."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from support.chat import DIALECTS, STOCK, chunk, complete, hear
from support.checkout import CASES
from support.gateway import PROMPT, events
from support.upstream import Call, Reply

FAULTS = json.loads((CASES / "faults.json").read_text(encoding="utf-8"))
A, B = '{"bin":"A"}', '{"bin":"B"}'
ONE = [("stock", {"bin": "A"})]
TWO = [*ONE, ("stock", {"bin": "B"})]
USED = {"prompt_tokens": 12, "completion_tokens": 2}

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def case(opening):
    [found] = [fault["input"] for fault in FAULTS if fault["fault"].startswith(opening)]
    return found


def piece(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


def calling(*pieces, finish="tool_calls"):
    return Reply(events=[*(chunk(tool_calls=[one]) for one in pieces), chunk(finish), "[DONE]"])


def saying(stream, finish="stop", usage=USED, **message):
    if stream:
        return Reply(events=[chunk(finish, **message), {"choices": [], "usage": usage}, "[DONE]"])
    return Reply(json={"choices": [{"message": message, "finish_reason": finish}], "usage": usage})


@every_dialect
@pytest.mark.parametrize(
    ("opening", "calls"),
    [("Pieces of two parallel", TWO), ("The opening bytes", ONE), ("A call whose first delta", ONE)],
)
def test_recorded_call_streams_are_assembled(gateway, upstream, dialect, opening, calls):
    upstream.will(Reply(events=case(opening)["upstream_behaviour"]["sse_data"]))
    assert hear(gateway, dialect, stream=True).calls == calls


CALL_STREAMS = {
    "name repeated": ([piece(0, "a", "stock", A[:4]), piece(0, None, "stock", A[4:])], ONE),
    "all repeated": ([piece(0, "a", "stock", text) for text in ("", A[:4], A[4:], "")], ONE),
    "blank name and id": ([piece(0, "a", "stock"), piece(0, "", "", A)], ONE),
    "name in pieces": ([piece(0, "a", "sto"), piece(0, None, "ck"), piece(0, arguments=A)], ONE),
    "name growing": ([piece(0, "a", "sto"), piece(0, "a", "stock", A)], ONE),
    "name last": ([piece(0, "a", None, A), piece(0, name="stock")], ONE),
    "new id on each piece": (
        [piece(0, f"x{n}", "stock", text) for n, text in enumerate(["", A[:4], A[4:]])],
        ONE,
    ),
    "new id on each piece, nested": (
        [piece(0, f"x{n}", "stock", text) for n, text in enumerate(["", '{"bin":', '{"row":1}', "}"])],
        [("stock", {"bin": {"row": 1}})],
    ),
    "sent again at the end": (
        [piece(0, "a", "stock", A[:4]), piece(0, arguments=A[4:]), piece(0, "a", "stock", A)],
        ONE,
    ),
    "empty object first": ([piece(0, "a", "stock", "{}"), piece(0, arguments=A)], ONE),
    "empty object last": ([piece(0, "a", "stock", A), piece(0, arguments="{}")], ONE),
    "empty entry": ([piece(0, "a", "stock", A), piece(1)], ONE),
    "arguments as an object": ([piece(0, "a", "stock", {"bin": "A"})], ONE),
    "index only at first": ([piece(0, "a", "stock"), piece(arguments=A)], ONE),
    "indexes from 1": ([piece(1, "a", "stock", A), piece(2, "b", "stock", B)], TWO),
    "no indexes": (
        [piece(None, "a", "stock"), piece(arguments=A), piece(None, "b", "stock"), piece(arguments=B)],
        TWO,
    ),
    "no indexes, interleaved": (
        [piece(None, "a", "stock", A[:4]), piece(None, "b", "stock", B), piece(None, "a", None, A[4:])],
        TWO,
    ),
    "index 0 reused": ([piece(0, "a", "stock", A), piece(0, "b", "stock", B)], TWO),
    "index 0 reused, no ids": ([piece(0, None, "stock", A), piece(0, None, "stock", B)], TWO),
    "index 0 reused, no ids, names apart": (
        [piece(0, name="stock"), piece(0, arguments=A), piece(0, name="stock"), piece(0, arguments=B)],
        TWO,
    ),
    "one id for all": ([piece(0, "a", "stock", A), piece(1, "a", "stock", B)], TWO),
    "one id and index for all": ([piece(0, "a", "stock", A), piece(0, "a", "stock", B)], TWO),
    "the same call twice": ([piece(0, "a", "stock", A), piece(0, "b", "stock", A)], ONE * 2),
    "no arguments": ([piece(0, "a", "audit"), piece(1, "b", "stock", A)], [("audit", {}), *ONE]),
    "no arguments, index 0 reused": (
        [piece(0, "a", "audit"), piece(0, "b", "stock", A)],
        [("audit", {}), *ONE],
    ),
    "empty arguments, no ids": (
        [piece(0, None, "audit", "{}"), piece(0, None, "stock", A)],
        [("audit", {}), *ONE],
    ),
    "braces inside": (
        [piece(0, "a", "stock", text) for text in ('{"bin":"}', '{"}')],
        [("stock", {"bin": "}{"})],
    ),
}


@every_dialect
@pytest.mark.parametrize("habit", CALL_STREAMS)
def test_calls_survive_an_engines_habits(gateway, upstream, dialect, habit):
    pieces, calls = CALL_STREAMS[habit]
    upstream.will(calling(*pieces))
    heard = hear(gateway, dialect, stream=True)
    assert heard.calls == calls
    assert len(set(filter(None, heard.call_ids))) == len(calls)


def test_text_and_finish_reasons_between_a_calls_pieces_do_not_break_it(gateway, upstream):
    first = chunk("tool_calls", tool_calls=[piece(0, "a", "stock", A[:4])])
    upstream.will(
        Reply(events=[first, chunk(content="Wait"), chunk("stop", tool_calls=[piece(0, arguments=A[4:])])])
    )
    heard = hear(gateway, "chat", stream=True)
    assert (heard.text, heard.calls, heard.finish) == ("Wait", ONE, "tool_calls")


@every_dialect
def test_a_call_that_never_gets_a_name_is_no_call_and_is_paid_for(gateway, upstream, dialect):
    upstream.will(calling(piece(0, "a", "", A)))
    response = gateway.ask(dialect, stream=True)
    assert response.status_code == 200
    assert not any(word in response.text for word in ('"tool_calls"', '"tool_use"', '"function_call"'))
    [row] = gateway.log()
    assert (row["cost"] != "0", row["write_off"]) == (True, "0")


@every_dialect
@pytest.mark.parametrize("split", [None, [1]], ids=["by event", "by byte"])
@pytest.mark.parametrize(
    ("opening", "text"),
    [("Streams using CRLF", "Done"), ("Keep-alive comments", "Done"), ("Characters split", "倉庫📦")],
)
def test_any_legal_framing_is_read(gateway, upstream, dialect, split, opening, text):
    parts = case(opening)["upstream_behaviour"]["raw_body_parts"]
    upstream.will(Reply(raw=[part.encode() for part in parts], split=split))
    heard = hear(gateway, dialect, stream=True)
    assert (heard.text, heard.tokens) == (text, (12, 0, 2))


def test_parallel_calls_are_replayed_as_one_turn_with_their_results_behind_it(gateway, upstream):
    gateway.openai.responses.create(**case("Parallel calls were replayed")["request"])
    _, turn, *results = upstream.body["messages"]
    assert [call["id"] for call in turn["tool_calls"]] == ["c0", "c1"]
    assert results == [
        {"role": "tool", "tool_call_id": "c0", "content": "7"},
        {"role": "tool", "tool_call_id": "c1", "content": "9"},
    ]


def called(*ids, arguments=A):
    calls = [
        {"id": id, "type": "function", "function": {"name": "stock", "arguments": arguments}} for id in ids
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answered(id, content="7"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def test_results_move_up_to_the_latest_call_with_their_id(gateway, upstream):
    aside = {"role": "user", "content": "Hurry."}
    history = [called("a"), aside, answered("a", "1"), called("a"), aside, answered("a", "2"), answered("z")]
    complete(gateway, messages=PROMPT + history)
    assert upstream.body["messages"][1:] == [
        *(called("a"), answered("a", "1"), aside),
        *(called("a"), answered("a", "2"), aside),
        answered("z"),
    ]


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [("", {}), (" ", {}), ('{"bin":', {"invalid_json": '{"bin":'}), ("[1]", {"invalid_json": "[1]"})],
)
def test_past_arguments_always_go_as_an_object(gateway, upstream, arguments, sent):
    complete(gateway, messages=[*PROMPT, called("a", arguments=arguments), answered("a")])
    assert json.loads(upstream.body["messages"][1]["tool_calls"][0]["function"]["arguments"]) == sent


def test_a_tools_picture_follows_all_tool_messages_and_counts_as_an_image(gateway, upstream):
    picture = io.BytesIO()
    Image.frombytes("RGB", (260, 260), random.Random(0).randbytes(260 * 260 * 3)).save(picture, "PNG")
    data = base64.b64encode(picture.getvalue()).decode()
    request = json.loads(json.dumps(case("A picture returned")["request"]))
    _, turn, results = request["messages"]
    results["content"][0]["content"][0]["source"]["data"] = data
    turn["content"].append({**turn["content"][0], "id": "t2"})
    results["content"].append(
        {"type": "tool_result", "tool_use_id": "t2", "content": "Jam", "is_error": True}
    )

    gateway.anthropic.messages.create(**request)
    first, second, shown = upstream.body["messages"][2:]
    assert first == answered("t1", "The result is attached to the next user message.")
    assert second == answered("t2", "The call failed.\nJam")
    assert shown["role"] == "user"
    assert shown["content"][-1] == {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{data}"},
    }
    count = gateway.http.post("/v1/messages/count_tokens", json=request).json()
    assert 0 < count["breakdown"]["images"] < count["input_tokens"] < 5000


def test_a_changing_attribution_line_does_not_change_the_prompt(gateway, upstream):
    request = json.dumps(case("A changing attribution")["request"])
    for value in ("00001", "00002"):
        gateway.anthropic.messages.create(**json.loads(request.replace("00001", value)))
        assert upstream.body["messages"] == [{"role": "system", "content": "You count stock."}, *PROMPT]


@pytest.mark.parametrize(("kind", "role"), [("ollama", "user"), ("openai", "system")])
def test_a_late_system_message_stays_in_place(serve, upstream, kind, role):
    customer, request = serve(kind), case("System-role messages")["request"]
    customer.anthropic.messages.create(**{**request, "messages": request["messages"][:-1]})
    before = upstream.body["messages"]
    customer.anthropic.messages.create(**request)
    assert upstream.body["messages"] == [*before, {"role": role, "content": "Little time remains."}]


def test_long_tool_names_go_as_stable_short_ones_and_come_back_whole(serve, upstream):
    customer, request = serve("openai"), case("A long tool name")["request"]

    def names(seen):
        return [tool["function"]["name"] for tool in seen.body["tools"]]

    upstream.default = lambda seen: Reply("", calls=[Call(name, A) for name in names(seen)])
    whole = customer.anthropic.messages.create(**request)
    with customer.anthropic.messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    first, second = map(names, upstream.requests)
    assert first == second
    assert len({name for name in first if len(name) <= 64}) == 2
    for answer in (whole, streamed):
        assert [block.name for block in answer.content] == [tool["name"] for tool in request["tools"]]


def test_a_name_that_is_too_long_is_not_taken_for_an_overflow(gateway, upstream):
    message = (
        "Invalid 'tools[0].function.name': string too long. Expected a maximum length of 64, but got 74."
    )
    upstream.will(Reply(status=400, json={"error": {"message": message, "code": "string_above_max_length"}}))
    response = gateway.http.post("/v1/messages", json=case("A long tool name")["request"])
    assert response.status_code == 400
    assert response.json()["error"]["code"] != "CONTEXT_LENGTH_EXCEEDED"
    assert "string too long" in response.json()["error"]["message"]


def test_an_engine_gets_its_own_call_ids_back(serve, upstream):
    customer = serve("vllm")
    upstream.will(Reply(calls=[Call("stock", A, "functions.stock:0")]))
    assert hear(customer, "messages", stream=True).call_ids == ["functions.stock:0"]
    customer.anthropic.messages.create(**case("Rewriting call ids")["request"])
    assert upstream.body["messages"][1:] == [called("functions.stock:0"), answered("functions.stock:0")]


@every_dialect
def test_no_tools_means_no_tool_fields(gateway, upstream, dialect):
    choice = {"type": "auto"} if dialect == "messages" else "auto"
    assert gateway.ask(dialect, tools=[], tool_choice=choice, parallel_tool_calls=True).status_code == 200
    assert upstream.body.keys() == {"model", "messages", "max_tokens"}


def test_a_request_without_tools_gains_none(serve, upstream):
    serve("vllm").anthropic.messages.create(**case("A request with no tools")["request"])
    assert upstream.body.keys() == {"model", "messages", "max_tokens"}


@both_ways
@pytest.mark.parametrize(
    "message",
    [
        {"content": "Done", "reasoning_content": "Hm"},
        {
            "content": "Done",
            "reasoning": "Hm",
            "reasoning_content": None,
            "tool_calls": None,
            "refusal": None,
        },
        {"content": "Done", "reasoning": "Hm", "reasoning_content": "Hm", "tool_calls": []},
        {"content": "Done", "reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Done"}]},
    ],
)
def test_reasoning_is_read_once_under_any_name(gateway, upstream, stream, message):
    upstream.will(saying(stream, **message))
    heard = hear(gateway, "chat", stream)
    assert (heard.text, heard.reasoning, heard.calls) == ("Done", "Hm", [])


@both_ways
@pytest.mark.parametrize(
    ("given", "message", "finish"),
    [
        ("eos_token", {"content": "x"}, "stop"),
        ("MAX_TOKENS", {"content": "x"}, "length"),
        ("model_length", {"content": "x"}, "length"),
        ("safety", {"content": "x"}, "content_filter"),
        ("tool_calls", {"content": "x"}, "stop"),
        ("stop", {"content": "x", "tool_calls": [piece(0, "a", "stock", A)]}, "tool_calls"),
        ("function_call", {"content": "x", "function_call": {"name": "stock", "arguments": A}}, "tool_calls"),
    ],
)
def test_finish_reasons_say_what_happened(gateway, upstream, stream, given, message, finish):
    upstream.will(saying(stream, given, **message))
    heard = hear(gateway, "chat", stream)
    assert (heard.text, heard.finish) == ("x", finish)


@pytest.mark.parametrize(
    ("fields", "counts"),  # prompt, cached, written, output, reasoning
    [
        ({"prompt_tokens_details": None, "completion_tokens_details": None}, (12, 0, 0, 2, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 8, "cache_write_tokens": 3}}, (12, 8, 3, 2, 0)),
        ({"prompt_tokens_details": {"cached_tokens": None, "created_cache_tokens": 3}}, (12, 0, 3, 2, 0)),
        ({"prompt_cache_hit_tokens": 8, "prompt_cache_miss_tokens": 4}, (12, 8, 0, 2, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 99, "cache_write_tokens": -1}}, (12, 12, 0, 2, 0)),
        ({"reasoning_tokens": 1, "total_tokens": 14}, (12, 0, 0, 2, 1)),
        ({"completion_tokens_details": {"reasoning_tokens": 5}, "total_tokens": 19}, (12, 0, 0, 7, 5)),
    ],
)
def test_usage_is_read_in_every_spelling(gateway, upstream, fields, counts):
    upstream.will(saying(False, usage=USED | fields, content="Done"))
    usage = complete(gateway).usage
    cache = usage.prompt_tokens_details
    output = (usage.completion_tokens, usage.completion_tokens_details.reasoning_tokens)
    assert (usage.prompt_tokens, cache.cached_tokens, cache.cache_write_tokens, *output) == counts


@both_ways
@pytest.mark.parametrize(
    "usage", [None, {}, {"prompt_tokens": 12}, {"prompt_tokens": -1, "completion_tokens": -1}]
)
def test_absent_or_impossible_usage_is_counted_by_the_gateway(gateway, upstream, stream, usage):
    upstream.will(saying(stream, usage=usage, content="Done"))
    counted = complete(gateway, stream).usage
    assert counted.prompt_tokens > 0
    assert counted.completion_tokens > 0


BROKEN = {
    "error object": {"error": {"message": "overloaded", "code": 500}},
    "error string": {"error": "overloaded"},
    "flat error": {"object": "error", "message": "overloaded", "code": 500},
    "error in a choice": {"choices": [{"error": {"message": "overloaded"}, "finish_reason": "stop"}]},
    "aborted": {"choices": [{"message": {"content": "x"}, "delta": {}, "finish_reason": "abort"}]},
    "text that is a number": {"choices": [{"message": {"content": 5}, "delta": {"content": 5}}]},
    "choices that are a string": {"choices": "none"},
    "no choices": {"choices": []},
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_fault_under_a_200_is_a_fault_and_is_free(gateway, upstream, fault):
    end = [] if fault == "no choices" else ["[DONE]"]  # in a stream, a chunk without choices is no fault
    upstream.will(
        Reply(json=BROKEN[fault]), Reply(events=[chunk(content="Do"), BROKEN[fault], *end], pause=0.02)
    )
    assert gateway.ask(tools=[STOCK]).status_code == 503
    streamed = gateway.ask(stream=True)
    # On a busy machine both events may come in one read, and then the fault still gets a status.
    last = streamed.json() if streamed.status_code == 503 else events(streamed)[-1]
    assert last["error"]["code"] == "upstream_error"
    assert gateway.account()["spent"] == "0"


def test_an_audio_field_with_nothing_in_it_is_no_sound(gateway, upstream):
    message = {"content": "Hi", "audio": {"data": "", "expires_at": 0, "id": "", "transcript": ""}}
    upstream.will(Reply(json={"choices": [{"message": message, "finish_reason": "stop"}]}))
    assert gateway.ask().json()["choices"][0]["message"]["content"] == "Hi"


def test_an_error_after_the_finish_spoils_neither_the_answer_nor_its_usage(gateway, upstream):
    finished = {"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "length"}]}
    late = {"error": {"code": 400, "message": "Token limit reached"}, "choices": [{"delta": {"content": ""}}]}
    upstream.will(Reply(events=[finished, late | {"usage": {"prompt_tokens": 13, "completion_tokens": 9}}]))
    assert gateway.ask(stream=True).text.endswith("[DONE]\n\n")
    [row] = gateway.log()
    assert (row["finish_reason"], row["usage_source"], row["cost"]) == ("length", "reported", "0.000031")
