"""Gemini and Vertex AI as upstreams. The scripted protocol holds every request to google-genai's types."""

import os
from unittest import mock

import pytest
from google.genai import types

from support.gateway import PROMPT, ThreadDeployment, config_for, events, eventually
from support.google import generate, parts_of
from support.upstream import Call, Reply, Tokens
from support.upstream.gemini import NO_SIGNATURE, SIGNATURE

SCHEMA = {"type": "object", "properties": {"bin": {"type": "string"}}}
STOCK = {"type": "function", "function": {"name": "stock", "parameters": SCHEMA}}
CALLS = [Call("stock", {"bin": "A"}), Call("stock", {"bin": "B"})]
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}
INLINE = {"inlineData": {"mimeType": "image/png", "data": "cG5n"}}
MODELS = [
    "gemini-2.0-flash", "gemini-2.5-flash", "gemini-2.5-pro", "gemini-3-pro-preview", "gemini-3.5-flash-lite",
    "gemini-3.8-flash",
]  # fmt: skip

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    config = config_for(_upstream, "gemini", price={"input": "1", "cached_input": "0.1", "output": "2"})
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    gemini = config["upstreams"]["scripted"]
    gemini["api_key_env"] = "GEMINI_TEST_KEY"
    config["upstreams"]["cloud"] = {**gemini, "kind": "vertex", "project": "shop"}
    config["upstreams"]["other"] = dict(gemini)
    routes = {name: ("scripted", name) for name in MODELS} | {"v": ("cloud", "g"), "other": ("other", "g")}
    for name, (upstream, model) in routes.items():
        config["models"][name] = {**config["models"]["m"], "routes": [{"upstream": upstream, "model": model}]}
    with mock.patch.dict(os.environ, GEMINI_TEST_KEY="google-key"):
        started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


def chunk(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], **fields}


@both_ways
@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("m", "/v1/models/vendor/inner-id"),
        ("v", "/v1/projects/shop/locations/global/publishers/google/models/g"),
    ],
)
def test_a_request_is_written_in_googles_terms(customer, upstream, model, path, stream):
    upstream.will(Reply("Full.", usage=Tokens(input=10, cached=20, output=7, reasoning=3)))
    response = customer.ask(
        model=model,
        messages=[{"role": "system", "content": "Be brief."}, *PROMPT, {"role": "system", "content": "Now."}],
        stream=stream,
        tools=[STOCK],
        tool_choice={"type": "function", "function": {"name": "stock"}},
        stop=["END"],
        temperature=0,
        presence_penalty=0,
        seed=7,
        response_format={
            "type": "json_schema",
            "json_schema": {"name": "x", "schema": {"$schema": "s", **SCHEMA}},
        },
    )
    [seen] = upstream.requests
    assert seen.path == path + (":streamGenerateContent?alt=sse" if stream else ":generateContent")
    assert seen.headers["x-goog-api-key"] == "google-key"
    assert seen.body == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Check bins A and B."}, {"text": "Now."}]}],
        "tools": [{"functionDeclarations": [{"name": "stock", "parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["stock"]}},
        "generationConfig": {
            "temperature": 0,
            "seed": 7,
            "maxOutputTokens": 100,
            "stopSequences": ["END"],
            "responseMimeType": "application/json",
            "responseJsonSchema": SCHEMA,
        },
    }
    usage = (events(response)[-2] if stream else response.json())["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (30, 7)
    assert customer.log()[0]["cost"] == "0.000026"


def chat_turn(customer, stream, model):
    request = {"model": "m", "messages": PROMPT, "tools": [STOCK]}
    if stream:
        with customer.openai.chat.completions.stream(model="m", messages=PROMPT) as answer:
            message = answer.get_final_completion().choices[0].message
    else:
        message = customer.openai.chat.completions.create(**request).choices[0].message
    results = [{"role": "tool", "tool_call_id": call.id, "content": "7"} for call in message.tool_calls or []]
    messages = [*PROMPT, message.model_dump(exclude_none=True), *(results or PROMPT)]
    customer.openai.chat.completions.create(**request | {"model": model, "messages": messages})


def messages_turn(customer, stream, model):
    request = {"model": "m", "max_tokens": 200, "messages": PROMPT, "thinking": {"type": "adaptive"}}
    if stream:
        with customer.anthropic.messages.stream(**request) as answer:
            content = answer.get_final_message().content
    else:
        content = customer.anthropic.messages.create(**request).content
    results = [
        {"type": "tool_result", "tool_use_id": each.id, "content": "7"}
        for each in content
        if each.type == "tool_use"
    ]
    messages = [
        *PROMPT,
        {"role": "assistant", "content": content},
        {"role": "user", "content": results or "More."},
    ]
    customer.anthropic.messages.create(**request | {"model": model, "messages": messages})


def responses_turn(customer, stream, model):
    request = {"model": "m", "input": PROMPT, "include": ["reasoning.encrypted_content"]}
    answer = customer.openai.responses.create(**request, stream=stream)
    output = (list(answer)[-1].response if stream else answer).output
    results = [
        {"type": "function_call_output", "call_id": each.call_id, "output": "7"}
        for each in output
        if each.type == "function_call"
    ]
    customer.openai.responses.create(
        **request | {"model": model, "input": [*PROMPT, *output, *(results or PROMPT)]}
    )


def gemini_turn(customer, stream, model):
    parts = parts_of(generate(customer, stream=stream, thinking_config={"include_thoughts": True}))
    results = [
        types.Part.from_function_response(name="stock", response={"output": "7"})
        for part in parts
        if part.function_call
    ]
    generate(customer, ["Hi", types.ModelContent(parts), types.UserContent(results or "More.")], model=model)


every_caller = pytest.mark.parametrize("two_turns", [chat_turn, messages_turn, responses_turn, gemini_turn])


def signatures(upstream):
    """Of the calls, and of the text as a whole, which Gemini's own callers send back in its pieces."""
    parts = [part for part in upstream.body["contents"][1]["parts"] if not part.get("thought")]
    texts = [part for part in parts if "text" in part]
    calls = [(part["functionCall"]["args"], part.get("thoughtSignature")) for part in parts[len(texts) :]]
    return (
        [("".join(part["text"] for part in texts), texts[-1].get("thoughtSignature")), *calls]
        if texts
        else calls
    )


@both_ways
@every_caller
def test_a_calls_signature_returns_on_that_call(customer, upstream, two_turns, stream):
    upstream.will(Reply("Let me look.", reasoning="Two bins.", calls=CALLS))
    two_turns(customer, stream, "m")
    assert signatures(upstream) == [("Let me look.", None), ({"bin": "A"}, SIGNATURE), ({"bin": "B"}, None)]


@both_ways
@every_caller
def test_a_texts_signature_returns_on_the_text(customer, upstream, two_turns, stream):
    upstream.will(Reply("Both are full.", reasoning="Two bins."))
    two_turns(customer, stream, "m")
    assert signatures(upstream) == [("Both are full.", SIGNATURE)]


@every_caller
def test_another_upstream_gets_the_stand_in_for_a_signature(customer, upstream, two_turns):
    upstream.will(Reply("", reasoning="Two bins.", calls=CALLS))
    two_turns(customer, False, "other")
    assert signatures(upstream) == [({"bin": "A"}, NO_SIGNATURE), ({"bin": "B"}, None)]


def test_a_signature_in_mid_text_does_not_cut_the_text(customer, upstream):
    signed = {"text": "are ", "thoughtSignature": SIGNATURE}
    upstream.will(
        Reply(events=[chunk({"text": "Both "}), chunk(signed), chunk({"text": "full."}, finish="STOP")])
    )
    output = events(customer.ask("responses", stream=True))[-2]["response"]["output"]
    assert [item["content"][0]["text"] for item in output if item["type"] == "message"] == ["Both are full."]


@pytest.mark.parametrize("model", ["m", "v", "gemini-2.5-flash"])
def test_results_follow_their_calls_in_order_with_their_pictures(customer, upstream, model):
    uses = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("look", "weigh")]
    results = [
        {"type": "tool_result", "tool_use_id": "weigh", "content": "No scales.", "is_error": True},
        {
            "type": "tool_result",
            "tool_use_id": "look",
            "content": [{"type": "text", "text": "See."}, PICTURE],
        },
        {"type": "tool_result", "tool_use_id": "lost", "content": "Stray."},
    ]
    messages = [*PROMPT, {"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    assert customer.ask("messages", model=model, messages=messages).status_code == 200
    _, _, answered, *rest = upstream.body["contents"]
    look, weigh = (part["functionResponse"] for part in answered["parts"])
    assert (look["response"], weigh["response"]) == ({"output": "See."}, {"error": "No scales."})
    assert look.get("id") == (None if model == "v" else "look")
    assert (rest[0]["parts"][1:] if "2.5" in model else look["parts"]) == [INLINE]
    assert rest[-1]["parts"][-1] == {"text": "Stray."}


def test_a_pictures_address_goes_with_its_type(customer, upstream):
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png?v=1.2", "detail": "low"}}
    customer.ask(messages=[{"role": "user", "content": [picture]}])
    assert upstream.body["contents"][0]["parts"] == [
        {"fileData": {"mimeType": "image/png", "fileUri": "https://example.com/a.png?v=1.2"}}
    ]
    assert upstream.body["generationConfig"]["mediaResolution"] == "MEDIA_RESOLUTION_LOW"


@pytest.mark.parametrize(
    ("model", "effort", "written"),
    [
        ("gemini-2.0-flash", "high", None),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-flash", "xhigh", {"includeThoughts": True, "thinkingBudget": 24576}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 128}),
        ("gemini-3-pro-preview", "medium", {"includeThoughts": True, "thinkingLevel": "LOW"}),
        ("gemini-3.5-flash-lite", "none", {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.8-flash", "none", {"thinkingLevel": "LOW"}),
        ("gemini-3.8-flash", "xhigh", {"includeThoughts": True, "thinkingLevel": "HIGH"}),
        ("gemini-3.8-flash", None, None),
    ],
)
def test_each_generation_gets_thinking_in_its_own_form(customer, upstream, model, effort, written):
    assert customer.ask(model=model, reasoning_effort=effort).status_code == 200
    assert upstream.body["generationConfig"].get("thinkingConfig") == written


@both_ways
def test_candidates_and_logprobs_are_read(customer, upstream, stream):
    upstream.will(Reply("Full."))
    response = customer.ask(stream=stream, n=2, logprobs=True, top_logprobs=1)
    choices = [
        each for body in (events(response)[:-1] if stream else [response.json()]) for each in body["choices"]
    ]
    tokens = [
        token
        for each in choices
        if each["index"] == 1
        for token in (each.get("logprobs") or {}).get("content", [])
    ]
    assert [(each["token"], len(each["top_logprobs"])) for each in tokens] == [("Ful", 1), ("l.", 1)]


@pytest.mark.parametrize("model", ["m", "v"])
def test_the_provider_counts_the_tools_and_the_system_prompt(customer, model):
    request = {"model": model, "system": "Be brief.", "tools": [{"name": "stock", "input_schema": SCHEMA}]}
    body = {**request, "messages": PROMPT, "tool_choice": {"type": "any"}}
    count = customer.http.post("/v1/messages/count_tokens", json=body).json()
    assert count["exact"]
    assert count["input_tokens"] == customer.ask("messages", **request).json()["usage"]["input_tokens"]


def test_tool_prompts_and_thoughts_are_added_to_the_counts_that_lack_them(customer, upstream):
    usage = {
        "promptTokenCount": 10,
        "toolUsePromptTokenCount": 5,
        "candidatesTokenCount": 2,
        "thoughtsTokenCount": 4,
    }
    labels = {"trafficType": "ON_DEMAND"}
    upstream.will(
        Reply(events=[chunk({"text": "Hi"}, finish="STOP", usageMetadata=usage), {"usageMetadata": labels}])
    )
    usage = events(customer.ask(stream=True))[-2]["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (15, 6)


def test_an_abandoned_stream_pays_for_output_that_was_not_reported_yet(serve, upstream):
    customer = serve("gemini", close_when_left=True)
    upstream.will(Reply("Both bins are full to the top.", piece=10, stall_after=2))
    with customer.http.stream(
        "POST", "/v1/chat/completions", json={"model": "m", "messages": PROMPT, "stream": True}
    ) as response:
        next(response.iter_bytes())
    [entry] = eventually(customer.log)
    assert entry["usage_source"] == "counted"


@pytest.mark.parametrize(
    ("reason", "finish"), [("MAX_TOKENS", "length"), ("RECITATION", "content_filter"), ("STOP", "stop")]
)
def test_a_finish_without_content_is_an_answer(customer, upstream, reason, finish):
    upstream.will(
        Reply(json={"candidates": [{"finishReason": reason}], "usageMetadata": {"promptTokenCount": 3}})
    )
    assert customer.ask().json()["choices"][0]["finish_reason"] == finish


@both_ways
@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, 400, "prompt_blocked"),
        ({"error": {"code": 503, "status": "UNAVAILABLE", "message": "busy"}}, 503, "upstream_error"),
        (chunk({"executableCode": {"code": "1"}}, finish="STOP"), 503, "upstream_error"),
        (chunk({"text": 5}, finish="STOP"), 503, "upstream_error"),
        (chunk(), 503, "upstream_error"),
        ({"candidates": "none"}, 503, "upstream_error"),
    ],
)
def test_what_is_no_answer_is_refused_and_free(customer, upstream, stream, body, status, code):
    upstream.will(Reply(events=[body]) if stream else Reply(json=body))
    response = customer.ask(stream=stream, n=2 if status == 400 else 1)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert customer.account()["spent"] == "0"


def test_the_providers_overflow_is_the_gateways(serve, upstream):
    upstream.window = 3
    assert serve("gemini").ask().json()["error"]["code"] == "CONTEXT_LENGTH_EXCEEDED"


def test_words_before_a_malformed_call_are_given_and_paid_for(customer, upstream):
    upstream.will(Reply(json=chunk({"text": "So"}, finish="MALFORMED_FUNCTION_CALL")))
    assert customer.ask().json()["choices"][0]["message"]["content"] == "So"
    assert customer.account()["spent"] != "0"
