"""The Responses dialect over a chat upstream: text, reasoning, media, options and refusals."""

import json
from importlib.resources import files

import jsonschema_rs
import openai
import pytest
from openai.types.responses import response_create_params
from pydantic import BaseModel

from support.checkout import CASES
from support.gateway import PROMPT, events
from support.responses import (
    PNG,
    QUESTION,
    REPLAYABLE,
    STOCK,
    both_ways,
    check_stream,
    fault_request,
    replayed,
    respond,
    result,
)
from support.upstream import Call, Reply, Tokens

CONTRACT = json.loads((files("tollway") / "openapi.json").read_text(encoding="utf-8"))
BASELINE = json.loads((CASES / "baseline.openapi.json").read_text(encoding="utf-8"))
BUSY = Reply(
    "Looking.", reasoning="Two bins.", calls=[Call("stock", {"bin": "A"}), Call("stock", {"bin": "B"})]
)


def validate(document, name, value):
    jsonschema_rs.validate(
        {"$ref": f"#/components/schemas/{name}", "components": document["components"]}, value
    )


def user(*content):
    return {"input": [{"role": "user", "content": list(content)}]}


@both_ways
def test_text_comes_back_with_its_usage(gateway, upstream, stream):
    upstream.will(Reply("Семь, 九.", usage=Tokens(input=10, cached=20, cache_write=5, output=7, reasoning=3)))
    response = respond(gateway, stream, instructions="Be brief.", metadata={"job": "7"})

    assert (response.status, response.model, response.output_text) == ("completed", "m", "Семь, 九.")
    assert (response.instructions, response.metadata) == ("Be brief.", {"job": "7"})
    assert response.usage.to_dict() == {
        "input_tokens": 35,
        "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 5},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": 42,
    }
    assert upstream.body["messages"] == [{"role": "system", "content": "Be brief."}, *PROMPT]


def test_the_sdks_stream_helper_builds_the_answer(gateway, upstream):
    upstream.will(BUSY)
    with gateway.openai.responses.stream(
        model="m", input=QUESTION, tools=[STOCK], include=REPLAYABLE
    ) as stream:
        output = stream.get_final_response().output
    assert [item.type for item in output] == ["reasoning", "message", "function_call", "function_call"]


def test_a_stream_keeps_to_the_contract_and_ends_with_done(gateway, upstream):
    upstream.will(Reply("Hi", reasoning="Hm.", calls=[Call("stock", {}), Call("patch", {"input": "x"})]))
    tools = [STOCK, {"type": "custom", "name": "patch"}]
    answer = gateway.ask("responses", stream=True, tools=tools, include=REPLAYABLE)

    *received, end = events(answer)
    assert end == "[DONE]"
    check_stream(received)
    for event in received:
        validate(CONTRACT, "ResponsesEventData", event)
    names = [line.removeprefix("event: ") for line in answer.text.split("\n") if line.startswith("event:")]
    assert names == [event["type"] for event in received]


def test_a_baseline_request_gets_a_baseline_answer_without_reasoning(gateway, upstream):
    upstream.will(BUSY)
    answer = gateway.ask("responses", tools=[STOCK], reasoning={"effort": "high"}).json()
    validate(BASELINE, "Response", answer)
    validate(CONTRACT, "Response", answer)
    assert [item["type"] for item in answer["output"]] == ["message", "function_call", "function_call"]


@both_ways
@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("content_filter",) * 2])
def test_an_answer_that_stops_early_is_incomplete(gateway, upstream, stream, finish, reason):
    upstream.will(Reply("Looking.", calls=[Call("stock", '{"bi')], finish=finish))
    response = respond(gateway, stream, tools=[STOCK], max_output_tokens=9)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", reason)
    assert [item.status for item in response.output] == ["completed", "incomplete"]


@both_ways
def test_a_limit_spent_on_hidden_reasoning_leaves_no_output(gateway, upstream, stream):
    upstream.will(Reply("", reasoning="Let me see", finish="length"))
    response = respond(gateway, stream)
    assert (response.status, response.output) == ("incomplete", [])


def test_a_broken_stream_ends_as_a_failure_that_codex_retries(gateway, upstream):
    upstream.will(Reply(events=[{"choices": [{"index": 0, "delta": {"content": "Half"}}]}]))
    received = list(gateway.openai.responses.create(model="m", input=QUESTION, stream=True))
    assert [event.type for event in received[-2:]] == ["response.output_text.delta", "response.failed"]
    assert [event.sequence_number for event in received] == list(range(len(received)))
    assert (received[-1].response.status, received[-1].response.error.code) == ("failed", "server_error")


@both_ways
def test_reasoning_is_restored_from_encrypted_content_alone(serve, upstream, stream):
    gateway, request = serve("deepseek"), fault_request("reasoning", "deepseek")
    upstream.will(BUSY)
    reasoning, *rest = replayed(respond(gateway, stream, **request))
    assert reasoning["summary"] == [{"type": "summary_text", "text": "Two bins."}]

    bare = {"type": "reasoning", "encrypted_content": reasoning["encrypted_content"]}
    respond(gateway, **request | {"input": [*PROMPT, bare, *rest, result("c0", "7"), result("c1", "9")]})
    _, turn, *results = upstream.body["messages"]
    assert (turn["reasoning_content"], turn["content"], len(turn["tool_calls"])) == (
        "Two bins.",
        "Looking.",
        2,
    )
    assert [message["content"] for message in results] == ["7", "9"]


@both_ways
def test_summary_none_keeps_only_the_encrypted_reasoning(gateway, upstream, stream):
    upstream.will(Reply(reasoning="Two bins."))
    reasoning = respond(gateway, stream, include=REPLAYABLE, reasoning={"summary": "none"}).output[0]
    assert reasoning.summary == []
    assert reasoning.encrypted_content


@pytest.mark.parametrize("token", [None, "gAAAA-from-elsewhere", "не base64"])
def test_reasoning_without_our_token_goes_as_its_readable_text(gateway, upstream, token):
    summary = [{"type": "summary_text", "text": "Two bins."}]
    reasoning = {"type": "reasoning", "summary": summary, "content": None, "encrypted_content": token}
    respond(gateway, input=[*PROMPT, reasoning, {"role": "assistant", "content": "Seven."}, *PROMPT])
    assert upstream.body["messages"][1] == {
        "role": "assistant",
        "content": "Seven.",
        "reasoning_content": "Two bins.",
    }


def test_each_item_is_announced_after_a_thinking_block(serve, upstream):
    upstream.will(Reply(reasoning="Two bins."))
    response = respond(serve("anthropic"), **fault_request("responses_codex", "anthropic"))
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert response.usage.total_tokens > 0


@pytest.mark.parametrize(
    ("fields", "forwarded"),
    [
        ({"temperature": 0, "top_p": 0.5}, {"temperature": 0, "top_p": 0.5}),
        ({"max_output_tokens": 5}, {"max_tokens": 5}),
        ({"reasoning": {"effort": "none"}}, {"reasoning_effort": "none"}),
        (
            {"reasoning": {"effort": "low", "summary": "detailed", "mode": "standard"}},
            {"reasoning_effort": "low"},
        ),
        ({"text": {"format": {"type": "json_object"}}}, {"response_format": {"type": "json_object"}}),
        ({"text": {"format": {"type": "text"}, "verbosity": "low"}}, {}),
        ({"tools": [], "tool_choice": "auto", "parallel_tool_calls": False}, {}),
        (
            {"store": False, "truncation": "disabled", "user": "u", "prompt_cache_key": "k", "n_predict": 9},
            {},
        ),
        (
            dict.fromkeys(
                response_create_params.ResponseCreateParamsBase.__annotations__.keys() - {"model", "input"}
            ),
            {},
        ),
    ],
)
def test_options_are_forwarded_and_hints_are_not(gateway, upstream, fields, forwarded):
    respond(gateway, extra_body=fields)
    assert upstream.body == {"model": "vendor/inner-id", "messages": PROMPT, **forwarded}


def test_the_contract_lists_every_field_of_the_sdk():
    listed = CONTRACT["components"]["schemas"]["ResponsesRequest"]["properties"]
    assert response_create_params.ResponseCreateParamsStreaming.__annotations__.keys() <= listed.keys()


def test_structured_output_is_parsed_by_the_sdk(gateway, upstream):
    class Count(BaseModel):
        items: int

    upstream.will(Reply('{"items": 7}'))
    assert gateway.openai.responses.parse(
        model="m", input=QUESTION, text_format=Count
    ).output_parsed == Count(items=7)
    form = upstream.body["response_format"]["json_schema"]
    assert (form["name"], form["strict"], form["schema"]["required"]) == ("Count", True, ["items"])


@both_ways
def test_logprobs_come_with_the_text(gateway, upstream, stream):
    response = respond(gateway, stream, include=["message.output_text.logprobs"], top_logprobs=2)
    entries = response.output[0].content[0].logprobs
    assert [(e.token, e.logprob, len(e.top_logprobs)) for e in entries] == [
        ("Don", -0.25, 2),
        ("e", -0.25, 2),
    ]


@pytest.mark.parametrize(
    ("part", "forwarded"),
    [
        (
            {"type": "input_image", "image_url": PNG, "detail": "low"},
            {"image_url": {"url": PNG, "detail": "low"}},
        ),
        (
            {"type": "input_image", "image_url": "https://example.com/a.png"},
            {"image_url": {"url": "https://example.com/a.png"}},
        ),
        (
            {"type": "input_file", "filename": "a.pdf", "file_data": "QQ=="},
            {"file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,QQ=="}},
        ),
        (
            {"type": "input_file", "filename": "a", "file_data": "data:application/pdf;base64,QQ=="},
            {"file": {"filename": "a", "file_data": "data:application/pdf;base64,QQ=="}},
        ),
        (
            {"type": "input_audio", "audio_url": "data:audio/wav;base64,QQ=="},
            {"input_audio": {"data": "QQ==", "format": "wav"}},
        ),
        (
            {"type": "input_audio", "input_audio": {"data": "QQ==", "format": "mp3"}},
            {"input_audio": {"data": "QQ==", "format": "mp3"}},
        ),
    ],
)
def test_media_reaches_the_model(gateway, upstream, part, forwarded):
    respond(gateway, **user(part))
    assert upstream.body["messages"][0]["content"] == [{"type": next(iter(forwarded)), **forwarded}]


def test_counting_agrees_with_the_usage_then_reported(serve):
    gateway = serve("vllm")
    counted = gateway.openai.responses.input_tokens.count(model="m", input=QUESTION, tools=[STOCK])
    assert counted.input_tokens == respond(gateway, tools=[STOCK]).usage.input_tokens


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (fault_request("responses_codex", "ollama"), "previous_response_id"),
        ({"conversation": {"id": 5}}, "conversation"),
        ({"input": [{"type": "compaction"}]}, "input[0]: compaction"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"context_management": [{"type": "compaction"}]}, "context_management"),
        ({"moderation": {"model": "omni"}}, "moderation"),
        ({"access_programs": {"cyber": "daybreak_red"}}, "access_programs"),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ({"prompt_cache_options": {"prewarm": True}}, "prewarm"),
        ({"reasoning": {"effort": "huge"}}, "effort"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"input": 5}, "input"),
        ({"input": []}, "input"),
        ({"input": [{"role": "robot", "content": "Hi"}]}, "input"),
        ({"input": [*PROMPT, {"type": "compaction", "encrypted_content": "x"}]}, "reads compaction items"),
        ({"input": [{"type": "function_call_output", "output": "7"}]}, "call_id"),
        (
            {"input": [{"role": "system", "content": [{"type": "input_image", "image_url": PNG}]}]},
            "input[0].content",
        ),
        (user(5), "input[0].content[0]"),
        (user({"type": ["input_text"], "text": "Hi"}), "input[0].content[0]"),
        (user({"type": "input_text", "text": None}), "input[0].content[0]"),
        (user({"type": "input_image", "image_url": PNG, "detail": 5}), "content[0].detail"),
        (user({"type": "input_image", "image_url": "a.png"}), "content[0].image_url"),
        (
            user({"type": "input_file", "file_data": 5, "file_url": "https://example.com/a"}),
            "content[0].file_data",
        ),
        (
            user({"type": "input_audio", "audio_url": PNG, "format": {"type": "audio/pcm"}}),
            "content[0].format",
        ),
        (user({"type": "input_video_reference", "video_id": "v"}), "input_video_reference"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(gateway, upstream, fields, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        respond(gateway, extra_body=fields)
    assert named in refusal.value.body["message"]
    assert upstream.requests == []


TEXT = "Sample text."


def _said(role, pieces=1):
    return {"role": role, "content": "\n".join([TEXT] * pieces)}


def _called(name, arguments='{"path":"note.txt"}', output="one line of notes", **more):
    call = {"id": "call_a1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call], **more},
        {"role": "tool", "tool_call_id": "call_a1", "content": output},
    ]


OPENING = [_said("system", 3), _said("user"), _said("user")]
OPENING_56 = [_said("system", 6), _said("user"), _said("user")]
NOTES = ["open_note", "notes__list_notes"]
NOTES_56 = ["run_script", "list_notes", "notes__list_notes"]
SETTINGS = {"tool_choice": "auto", "parallel_tool_calls": True}
SETTINGS_56 = {"tool_choice": "auto", "parallel_tool_calls": False, "reasoning_effort": "low"}


def _image_turns(body):
    image = {
        "type": "image_url",
        "image_url": {"url": body["input"][3]["content"][1]["image_url"], "detail": "high"},
    }
    text = {"type": "text", "text": TEXT}
    return [
        *OPENING[:2],
        {"role": "user", "content": [text, image, text, text]},
        *_called(
            "open_note", output="The result is attached to the next user message.", reasoning_content=TEXT
        ),
        {
            "role": "user",
            "content": [{"type": "text", "text": "Attached to the result of call call_a1:"}, image],
        },
    ]


def _title_format(body):
    return {name: value for name, value in body["text"]["format"].items() if name != "type"}


# From a recorded body: the messages, the tools' names and the other fields that must go upstream.
RECORDED = {
    "codex/turn1": lambda body: (OPENING, NOTES, SETTINGS),
    "codex/turn2": lambda body: (OPENING + _called("open_note"), NOTES, SETTINGS),
    "codex/namespace_turn2": lambda body: (OPENING + _called("notes__list_notes"), NOTES, SETTINGS),
    "codex/compaction": lambda body: ([*OPENING, *_called("open_note"), _said("user")], [], {}),
    "codex/image_reasoning_turn2": lambda body: (
        _image_turns(body),
        NOTES,
        SETTINGS | {"reasoning_effort": "high"},
    ),
    "codex/title": lambda body: (
        [_said("system", 2), *OPENING[1:]],
        [],
        {"response_format": {"type": "json_schema", "json_schema": _title_format(body)}},
    ),
    "codex/gpt56_turn1": lambda body: (OPENING_56, NOTES_56, SETTINGS_56),
    "codex/gpt56_turn2": lambda body: (
        OPENING_56 + _called("run_script", '{"input":"show note.txt"}', f"{TEXT}\n{TEXT}"),
        NOTES_56,
        SETTINGS_56,
    ),
    "opencode/responses_turn2": lambda body: (
        [_said("system"), _said("user"), *_called("open_note")],
        ["open_note"],
        {"tool_choice": "auto", "max_tokens": 32000, "reasoning_effort": "medium"},
    ),
}
CLIENT_REQUESTS = {
    f"{path.parent.name}/{path.stem}": case
    for path in sorted((CASES / "client-requests").glob("*/*.json"))
    if (case := json.loads(path.read_text(encoding="utf-8")))["path"] == "/v1/responses"
}


@pytest.mark.parametrize("name", CLIENT_REQUESTS)
def test_a_real_clients_request_is_answered(gateway, upstream, name):
    case = CLIENT_REQUESTS[name]
    *received, end = events(gateway.replay(case))
    check_stream(received)
    assert (received[-1]["response"]["output"][0]["content"][0]["text"], end) == ("Done", "[DONE]")

    messages, tools, settings = RECORDED[name](case["body"])
    sent = dict(upstream.body)
    assert [tool["function"]["name"] for tool in sent.pop("tools", [])] == tools
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    assert sent == {"model": "vendor/inner-id", "messages": messages, **settings, **streaming}


@both_ways
def test_a_summary_alone_brings_reasoning(gateway, upstream, stream):
    upstream.will(Reply("Seven", reasoning="Count them."))
    thought, _ = respond(gateway, stream, reasoning={"summary": "auto"}).output
    assert (thought.summary[0].text, thought.encrypted_content) == ("Count them.", None)


def test_the_response_echoes_what_was_sent(gateway, upstream):
    sent = {
        "temperature": 0,
        "top_p": 0.5,
        "presence_penalty": 0.25,
        "frequency_penalty": -1,
        "max_tool_calls": 3,
        "safety_identifier": "person-7",
        "prompt_cache_key": "shop",
        "user": "ann",
        "reasoning": {"effort": "low", "summary": "concise"},
        "text": {"format": {"type": "text"}, "verbosity": "low"},
        "metadata": {"order": "7"},
    }
    body = {"model": "m", "input": "Hi", "tools": [{"type": "function", "name": "stock"}], **sent}
    response = gateway.http.post("/v1/responses", json=body).json()
    assert {name: response.get(name) for name in sent} == sent, response
    assert response["tools"] == [
        {"type": "function", "name": "stock", "description": None, "parameters": None, "strict": False}
    ]
    assert response["completed_at"] >= response["created_at"]
    assert upstream.requests[-1].body["presence_penalty"] == 0.25
