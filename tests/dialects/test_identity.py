"""To its own provider and back, nothing changes but what docs/own-dialect.md lists.

The cases are drawn from the SDKs' types, with fixed seeds: every field, block, item, tool and event.
"""

import re
from collections import Counter

import pytest
from anthropic.types import beta as anthropic
from google.genai import types as google
from openai.types import chat as openai_chat
from openai.types import responses as openai_responses

from support.gateway import ThreadDeployment, events
from support.identity import differences
from support.sdk_values import Drawer, branches, fields, members
from support.upstream import Reply
from support.upstream.server import PROTOCOLS

SEEDS = range(2)
MODELS = {
    "messages": ("anthropic", "claude-sonnet-4-6"),
    "chat": ("openai", "gpt-4.1"),
    "responses": ("openai", "gpt-5.6"),
    "gemini": ("gemini", "gemini-3.1-pro-preview"),
}
PRICE = {
    "input": "1",
    "output": "2",
    "per_web_search": "0.01",
    "per_code_execution": "0.01",
    "per_image": "0.01",
}
QUESTION = {"role": "user", "content": "Any JSON on bolts?"}
PICTURE, PDF = "data:image/png;base64,AAAA", "data:application/pdf;base64,AAAA"
FIXED = {
    "url": "https://example.com/a.png",
    "fileUri": "https://example.com/a.png",
    "file_url": "https://example.com/a.pdf",
    "file_data": PDF,
    "filename": "a.pdf",
    "data": "AAAA",
    "mimeType": "image/png",
    "arguments": '{"bin": 1}',
    "budget_tokens": 2000,
    "ResponseInputImageParam.image_url": PICTURE,
    "ResponseInputImageContentParam.image_url": PICTURE,
    "BetaToolResultBlockParam.is_error": False,
    "encrypted_content": "c2VhbGVk",
    "ResponseOutputTextParam.annotations": [],
    **dict.fromkeys(("file_id", "file_ids", "allowed_callers")),
}

# What the gateway changes in a request, by path.
REQUEST_CHANGES = {
    "messages": "model tools.max_uses",
    "chat": "model max_tokens max_completion_tokens prompt_cache_key stream_options stream_options.include_usage",
    "responses": "model store include prompt_cache_key max_tool_calls",
    "gemini": "contents.parts.thoughtSignature",
}
# What may be left out of one, or fitted to the model, if it is named.
NAMED = {
    "messages": "diagnostics thinking thinking.block_binding tool_choice",
    "chat": "store metadata reasoning_effort prompt_cache_breakpoint prompt_cache_options.mode "
    "prompt_cache_options.ttl tool_choice function_call parallel_tool_calls",
    "responses": "storage_routing stream_options prompt_cache_options.comparison_response_id",
    "gemini": "generationConfig.thinkingConfig",
}
# Why one may be refused.
REASONS = re.compile(
    "only an id that|no bound|the operator|no price|has a price|is stored|no stored|there is no |there are none|the key's team"
    "|routes decide|the \\w+ tool is not supported|with a hosted tool|configuration_update"
    "|while it reasons|raw PCM|input_video_reference|without a call_id"
    # The types allow these, and no provider does.
    "|tool_choice|function_call names|is required|must be|must name|needs|cannot go with|takes one value"
)
# What the gateway changes in an answer, and what it may add.
ANSWER_CHANGES = re.compile(
    r"((message|response)\.)?(id|model|modelVersion|responseId|sequence_number|store|background|previous_response_id|prompt_cache_key)"
)
ADDITIONS = re.compile(
    r"((message|response)\.)?(usage(Metadata)?\..*)|candidates\.index"
    r"|candidates\.(content\.role|logprobsResult\..*)|choices\.delta\..*\.arguments"
)


@pytest.fixture(scope="module")
def team(_upstream, tmp_path_factory):
    config = {
        "upstreams": {kind: {"kind": kind, "base_url": _upstream.url} for kind, _ in MODELS.values()},
        "models": {
            dialect: {"routes": [{"upstream": kind, "model": model}], "context_window": 10**6, "price": PRICE}
            for dialect, (kind, model) in MODELS.items()
        },
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    with pytest.MonkeyPatch.context() as patch:
        for protocol in PROTOCOLS:  # a drawn request has the right types, but need not make sense
            patch.setattr(protocol, "check", lambda upstream, seen: None)
            patch.setattr(protocol, "count", lambda upstream, body: 12, raising=False)
        yield deployment.customer("10000", "--tpm", str(10**9))
    deployment.stop()


def post(team, dialect, body, stream=False):
    if dialect == "gemini":
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return team.http.post(f"/v1beta/models/gemini:{action}", json=body)
    path = "/v1/chat/completions" if dialect == "chat" else f"/v1/{dialect}"
    return team.http.post(path, json=body | {"model": dialect})


def least(dialect, stream=False):
    if dialect == "gemini":
        return {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
    body = {"input" if dialect == "responses" else "messages": [QUESTION]}
    return (
        body | ({"max_tokens": 9000} if dialect == "messages" else {}) | ({"stream": True} if stream else {})
    )


def each_field(draw, kind, but=()):
    for name, (inner, _) in fields(kind).items():
        if name not in (*but, "model", "stream"):
            yield from ({name: FIXED.get(name) or draw(branch)} for branch in branches(inner))


def messages_requests(draw):
    params = anthropic.message_create_params.MessageCreateParamsBase
    yield from each_field(draw, params, but=("messages", "max_tokens", "tools", "betas"))
    yield from ({"tools": [draw(tool)]} for tool in members(fields(params)["tools"][0]))
    for kind in branches(anthropic.BetaContentBlockParam):
        block = draw(kind)
        if block["type"] == "tool_result":
            call = {"type": "tool_use", "id": block["tool_use_id"], "name": "stock", "input": {}}
            turns = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [block]}]
        else:
            role = "user" if block["type"] in ("image", "document", "search_result") else "assistant"
            turns = [{"role": role, "content": [block, {"type": "text", "text": "So."}]}]
        yield {"messages": [QUESTION, *turns, QUESTION]}


def chat_requests(draw):
    params = openai_chat.completion_create_params.CompletionCreateParamsBase
    yield from each_field(draw, params, but=("messages",))
    for kind in branches(openai_chat.ChatCompletionMessageParam) * 3:
        message = draw(kind)
        call = {
            "id": message.get("tool_call_id"),
            "type": "function",
            "function": {"name": "a", "arguments": "{}"},
        }
        before = [{"role": "assistant", "tool_calls": [call]}] * (message["role"] == "tool")
        before += [{"role": "assistant", "function_call": call["function"]}] * (message["role"] == "function")
        yield {"messages": [QUESTION, *before, message]}


def responses_requests(draw):
    params = openai_responses.response_create_params.ResponseCreateParamsBase
    yield from each_field(draw, params, but=("input", "tools", "background", "max_output_tokens"))
    yield from ({"tools": [draw(tool)]} for tool in members(fields(params)["tools"][0]))
    after = {"role": "assistant", "content": "So."}
    for kind in branches(openai_responses.ResponseInputItemParam):
        item = draw(kind)
        if item.get("type") == "reasoning":
            item["encrypted_content"] = FIXED["encrypted_content"]  # nothing is stored, so an id will not do
        if item.get("type") != "file_search_call":  # that tool is the gateway's
            yield {"input": [QUESTION, item, after, QUESTION]}


def gemini_requests(draw):
    yield from ({"generationConfig": each} for each in each_field(draw, google.GenerationConfig))
    yield from ({"tools": [each]} for each in each_field(draw, google.Tool))
    yield from ({"toolConfig": each} for each in each_field(draw, google.ToolConfig))
    yield {
        "safetySettings": [draw(google.SafetySetting)],
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
    }
    for part in each_field(draw, google.Part):
        role = "model" if part.keys() & {"functionCall", "executableCode", "toolCall", "thought"} else "user"
        if part.keys().isdisjoint({"functionCall", "functionResponse", "inlineData", "fileData"}):
            part = {"text": "So."} | part
        call = {"functionCall": {"name": part.get("functionResponse", {}).get("name")}}
        before = [{"role": "model", "parts": [call]}] * ("functionResponse" in part)
        yield {"contents": [*least("gemini")["contents"], *before, {"role": role, "parts": [part]}]}


REQUESTS = {
    "messages": messages_requests,
    "chat": chat_requests,
    "responses": responses_requests,
    "gemini": gemini_requests,
}


@pytest.mark.parametrize("dialect", MODELS)
def test_a_request_arrives_as_it_was_written_or_is_refused_by_name(team, upstream, dialect):
    faults, outcomes = {}, Counter()
    for seed in SEEDS:
        stream = bool(seed % 2)
        for drawn in REQUESTS[dialect](Drawer(seed, FIXED)):
            body = least(dialect, stream) | drawn
            answer = post(team, dialect, body, stream)
            outcomes[answer.status_code] += 1
            if answer.status_code != 200:
                assert answer.status_code in (400, 404), (drawn, answer.text)
                assert REASONS.search(answer.json()["error"]["message"]), (drawn, answer.text)
                continue
            named = set(filter(None, answer.headers.get("x-dropped-fields", "").split(", ")))
            assert named <= set(NAMED[dialect].split()), drawn
            for path, given in differences(body, upstream.body):
                is_named = any(f".{name}." in f".{path}." or name.startswith(f"{path}.") for name in named)
                if not (is_named or path in REQUEST_CHANGES[dialect].split() or given in (False, {})):
                    faults[path] = drawn
    assert faults == {}
    assert outcomes[200] > 0.65 * outcomes.total()


def messages_answers(draw, stream):
    usage = {"input_tokens": 30, "output_tokens": 900}
    deltas = {each["type"]: each for each in map(draw, branches(anthropic.BetaRawContentBlockDelta))}
    deltas["input_json_delta"]["partial_json"] = "{}"
    follows = {
        "text": ("text", "citations"),
        "thinking": ("thinking", "signature"),
        "compaction": ("compaction",),
    }
    for block in map(draw, branches(anthropic.BetaContentBlock)):
        message = draw(anthropic.BetaMessage) | {"content": [block], "usage": usage}
        ending = draw(anthropic.BetaRawMessageDeltaEvent) | {"usage": usage}
        message["stop_reason"] = ending["delta"]["stop_reason"] = draw(anthropic.BetaStopReason)
        if not stream:
            yield message
            continue
        steps = follows.get(block["type"], ("input_json",) * ("input" in block))
        yield [
            {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *(
                {"type": "content_block_delta", "index": 0, "delta": deltas[f"{step}_delta"]}
                for step in steps
            ),
            {"type": "content_block_stop", "index": 0},
            ending,
            {"type": "message_stop"},
        ]


def chat_answers(draw, stream):
    usage = {"prompt_tokens": 30, "completion_tokens": 900, "total_tokens": 930}
    for _ in range(10):
        whole = draw(openai_chat.ChatCompletion) | {"usage": usage}
        whole["choices"] = [whole["choices"][0] | {"index": 0}]
        if not stream:
            yield whole
            continue
        chunks = [draw(openai_chat.ChatCompletionChunk) | {"usage": None} for _ in range(3)]
        for chunk, finish in zip(chunks, (None, None, whole["choices"][0]["finish_reason"]), strict=True):
            chunk["choices"] = [chunk["choices"][0] | {"index": 0, "finish_reason": finish}]
        yield [*chunks, chunks[-1] | {"choices": [], "usage": usage}]


def responses_answers(draw, stream):
    usage = {"input_tokens": 30, "output_tokens": 900, "total_tokens": 930}
    steps = [
        each
        for each in map(draw, branches(openai_responses.ResponseStreamEvent))
        if not (each.keys() & {"response", "item"} or each["type"] == "error")
    ]
    for place, item in enumerate(map(draw, branches(openai_responses.ResponseOutputItem))):
        whole = draw(openai_responses.Response) | {
            "output": [item],
            "usage": usage,
            "status": "completed",
            "error": None,
        }
        if not stream:
            yield whole
            continue
        yield [
            {
                "type": "response.created",
                "response": whole | {"output": [], "usage": None, "status": "in_progress"},
            },
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            *steps[2 * place : 2 * place + 2],
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ]


def gemini_answers(draw, stream):
    usage = {"promptTokenCount": 30, "candidatesTokenCount": 900, "totalTokenCount": 930}
    for part in each_field(draw, google.Part):
        for name, needed in (
            ("inlineData", {"mimeType": "image/png", "data": "AAAA"}),
            ("functionCall", {"name": "stock"}),
        ):
            part |= {name: part[name] | needed} if name in part else {}
        first = {"candidates": [{"content": {"role": "model", "parts": [{"text": "So."}]}}]}
        candidate = draw(google.Candidate, 3) | {"index": 0, "content": {"role": "model", "parts": [part]}}
        candidate["finishReason"] = draw(google.FinishReason).replace("FINISH_REASON_UNSPECIFIED", "STOP")
        whole = {"candidates": [candidate], "usageMetadata": usage}
        yield [first, whole] if stream else whole


ANSWERS = {
    "messages": messages_answers,
    "chat": chat_answers,
    "responses": responses_answers,
    "gemini": gemini_answers,
}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("dialect", MODELS)
def test_an_answer_comes_back_as_it_was_written(team, upstream, dialect, stream):
    faults = {}
    body = least(dialect, stream)
    body |= {"stream_options": {"include_usage": True}} if stream and dialect == "chat" else {}
    for given in ANSWERS[dialect](
        Drawer(stream, {"arguments": "{}", "data": "AAAA", "conversation": None}), stream
    ):
        upstream.will(Reply(events=given) if stream else Reply(json=given))
        answer = post(team, dialect, body, stream)
        if answer.status_code != 200:
            faults[answer.text] = given
            continue
        got = [each for each in events(answer) if each != "[DONE]"] if stream else answer.json()
        for path, was in differences(given, got):
            is_added = was is None and (ADDITIONS.fullmatch(path) or _is_default(dialect, path))
            if not (is_added or ANSWER_CHANGES.fullmatch(path)):
                faults[path] = was
    assert faults == {}


def _is_default(dialect, path):
    """A setting that a Response must echo, and that the provider left out."""
    return dialect == "responses" and "." not in path.removeprefix("response.")
