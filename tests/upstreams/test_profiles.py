"""What each kind of chat upstream is sent, and how its errors are understood."""

import openai
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from support.chat import STOCK, complete
from support.gateway import PROMPT, ThreadDeployment, config_for
from support.upstream import Reply
from tollway.gateway.upstreams.providers.errors import EngineOverflow, interpret

KINDS = ["azure", "openai", "openrouter", "deepseek", "vllm", "sglang", "ollama"]
CALL = {"id": "a", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
NO_COMPRESSION = {"plugins": [{"id": "context-compression", "enabled": False}]}


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    """A model for each kind, under the kind's name."""
    model = config_for(_upstream, prompt_caching=False)["models"]["m"]
    config = {
        "upstreams": {
            kind: {"kind": kind, "base_url": _upstream.origin, "api_key_env": "PROFILE_TEST_KEY"}
            for kind in KINDS
        },
        "models": {kind: model | {"routes": [{"upstream": kind, "model": "inner"}]} for kind in KINDS},
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROFILE_TEST_KEY", "provider-key")
        started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def customer(deployment, upstream):
    return deployment.customer()


@pytest.fixture
def sent(customer, upstream):
    """The fields that a request adds to the body that one kind always gets."""

    def send(kind, **fields):
        complete(customer, model=kind, **fields)
        constant = {"model": "inner", "messages": PROMPT, **(NO_COMPRESSION if kind == "openrouter" else {})}
        assert upstream.body.keys() >= constant.keys()
        return {name: value for name, value in upstream.body.items() if (name, value) not in constant.items()}

    return send


@pytest.mark.parametrize("kind", KINDS)
def test_path_credential_and_output_limit(sent, upstream, kind):
    limit = "max_completion_tokens" if kind in ("openai", "azure") else "max_tokens"
    assert sent(kind, max_tokens=50) == sent(kind, max_completion_tokens=50) == {limit: 50}
    seen = upstream.requests[-1]
    credentials = {name: seen.headers[name] for name in ("authorization", "api-key") if name in seen.headers}
    assert (seen.path, credentials) == (
        ("/openai/v1/chat/completions", {"api-key": "provider-key"})
        if kind == "azure"
        else ("/v1/chat/completions", {"authorization": "Bearer provider-key"})
    )


TEMPLATE_OFF = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
TEMPLATE_HIGH = {
    "chat_template_kwargs": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    "reasoning_effort": "high",
}


@pytest.mark.parametrize(
    ("kind", "off", "high"),
    [
        *(
            (kind, {"reasoning_effort": "none"}, {"reasoning_effort": "high"})
            for kind in ("openai", "azure", "ollama")
        ),
        ("openrouter", {"reasoning": {"enabled": False}}, {"reasoning": {"effort": "high"}}),
        (
            "deepseek",
            {"thinking": {"type": "disabled"}},
            {"thinking": {"type": "enabled"}, "reasoning_effort": "high"},
        ),
        ("vllm", TEMPLATE_OFF, TEMPLATE_HIGH),
        ("sglang", TEMPLATE_OFF, TEMPLATE_HIGH),
    ],
)
def test_the_reasoning_switch(sent, kind, off, high):
    assert [sent(kind), sent(kind, reasoning_effort="none"), sent(kind, reasoning_effort="high")] == [
        {},
        off,
        high,
    ]


@pytest.mark.parametrize("kind", ["openai", "azure", "openrouter", "deepseek"])
def test_the_greatest_effort_goes_as_the_greatest_that_chat_takes(sent, kind):
    fields = sent(kind, reasoning_effort="max")
    assert (fields.get("reasoning_effort") or fields["reasoning"]["effort"]) == (
        "xhigh" if kind in ("openai", "azure") else "max"
    )


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("openai", None),
        ("azure", None),
        ("openrouter", "reasoning"),
        ("deepseek", "reasoning_content"),
        ("vllm", "reasoning"),
        ("sglang", "reasoning_content"),
        ("ollama", "reasoning"),
    ],
)
def test_past_reasoning_goes_back_in_the_engines_own_field(sent, kind, field):
    past = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    result = {"role": "tool", "tool_call_id": "a", "content": "3"}
    fields = sent(kind, tools=[STOCK], messages=[*PROMPT, past | {"reasoning_content": "Hm"}, result])
    assert fields["messages"][1] == past | ({field: "Hm"} if field else {})


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_asks_for_usage(sent, kind):
    running = {"continuous_usage_stats": True} if kind in ("vllm", "sglang") else {}
    assert sent(kind, stream=True) == {"stream": True, "stream_options": {"include_usage": True, **running}}


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_is_passed_on(sent, kind):
    messages = [
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}],
        }
    ]
    assert sent(kind, messages=messages) == {"messages": messages}


@pytest.mark.parametrize("kind", ["openai", "azure"])
def test_openai_gets_only_fields_that_its_sdk_has(sent, kind):
    fields = {
        "max_completion_tokens": 9,
        "n": 2,
        "stop": ["END"],
        "temperature": 1,
        "top_p": 1,
        "seed": 1,
        "logit_bias": {"1": 1},
        "logprobs": True,
        "top_logprobs": 1,
        "tools": [STOCK],
        "tool_choice": {"type": "function", "function": {"name": "stock"}},
        "parallel_tool_calls": False,
        "response_format": {"type": "json_object"},
    }
    body = sent(kind, stream=True, **fields, extra_body={"top_k": 64})
    assert body.items() >= fields.items()
    assert body.keys() <= CompletionCreateParamsStreaming.__annotations__.keys()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("openai", "top_k", 5),
        ("azure", "top_k", 5),
        ("openrouter", "n", 2),
        ("deepseek", "seed", 1),
        ("deepseek", "n", 2),
        ("ollama", "top_k", 5),
        ("ollama", "logit_bias", {"1": 1}),
        ("ollama", "n", 2),
    ],
)
def test_a_field_that_the_engine_lacks_is_refused_by_name(sent, upstream, kind, name, value):
    with pytest.raises(openai.BadRequestError) as caught:
        sent(kind, extra_body={name: value})
    assert (caught.value.param, upstream.requests) == (name, [])


@pytest.mark.parametrize(("kind", "path"), [("vllm", "/tokenize"), ("sglang", "/v1/tokenize")])
def test_an_engine_counts_with_the_switches_that_shape_its_prompt(customer, upstream, kind, path):
    count = customer.anthropic.messages.count_tokens(
        model=kind, messages=PROMPT, thinking={"type": "disabled"}
    )
    seen = upstream.side_requests[0]
    assert (seen.path, seen.body) == (path, {"model": "inner", "messages": PROMPT, **TEMPLATE_OFF})
    assert count.exact


W = "This model's maximum context length is 4096 tokens"
OVERFLOWS = {
    "vllm": (f"{W}. However, your prompt contains 5000 input tokens", 5000, 4096),
    "vllm at least": (f"{W}. However, your prompt contains at least 4097 input tokens", None, 4096),
    "vllm characters": (
        f"{W}. However, your prompt contains 90000 characters (more than 65536 characters, "
        "which is the upper bound for 4096 input tokens).",
        None,
        4096,
    ),
    "vllm engine": (
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        5000,
        4096,
    ),
    "vllm limit": ("max_tokens=9000 cannot be greater than max_model_len=4096.", None, 4096),
    "sglang": ("Input length (5000 tokens) exceeds the maximum allowed length (4096 tokens).", 5000, 4096),
    "sglang sum": (
        f"Requested token count exceeds the model's maximum context length. {W} on this server. "
        "You requested a total of 5000 tokens: 3000 tokens from the input messages "
        "and 2000 tokens for the completion.",
        3000,
        4096,
    ),
    "ollama": ("the prompt is longer than the context length", None, None),
    "openai": (f"{W}. However, your messages resulted in 5000 tokens.", 5000, 4096),
    "openai input limit": (
        "Input tokens exceed the configured limit of 4096 tokens. Your messages resulted in 5000 tokens.",
        5000,
        4096,
    ),
    "openrouter": (
        "This endpoint's maximum context length is 4096 tokens. However, you requested about 5000 tokens "
        "(3000 of text input, 2000 in the output).",
        3000,
        4096,
    ),
    "deepseek": (
        f"{W}. However, you requested 5000 tokens (3000 in the messages, 2000 in the completion).",
        3000,
        4096,
    ),
    "cohere": (
        "too many tokens: total number of tokens in the prompt cannot exceed 4096 - received 5000.",
        5000,
        4096,
    ),
    "cohere excess": (
        "too many tokens: size limit exceeded by 904 tokens. The limit for this model is 4096 tokens.",
        None,
        4096,
    ),
}


@pytest.mark.parametrize(("message", "prompt", "window"), OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_is_recognised_with_its_figures(message, prompt, window):
    overflow = interpret(400, {"error": {"message": message}}, None, str)
    assert isinstance(overflow, EngineOverflow)
    assert (overflow.prompt_tokens, overflow.window) == (prompt, window)


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 9000. This model supports at most 4096 completion tokens, "
        "whereas you provided 9000.",
        "too many tokens: max tokens must be less than or equal to 4096, the maximum output for this model",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
    ],
    ids=["openai", "cohere", "deepseek"],
)
def test_a_short_prompt_is_not_called_too_long_for_its_output_limit(customer, upstream, message):
    upstream.default = Reply(status=400, json={"error": {"message": message}})
    error = customer.ask(model="openai", max_tokens=9000).json()["error"]
    assert error["code"] == "upstream_rejected"
    assert "4096" in error["message"]


def test_openrouters_moderation_is_not_a_bad_credential(customer, upstream):
    metadata = {"reasons": ["harassment"], "flagged_input": "Check bins"}
    upstream.will(
        Reply(status=403, json={"error": {"code": 403, "message": "Input was flagged", "metadata": metadata}})
    )
    response = customer.ask(model="openrouter")
    assert (response.status_code, response.json()["error"]["code"]) == (400, "upstream_rejected")


def test_azures_opening_filter_report_is_not_an_answer(customer, upstream):
    report = {"id": "", "object": "", "choices": [], "prompt_filter_results": [{"prompt_index": 0}]}
    text = {"choices": [{"index": 0, "delta": {"content": "Hello"}, "content_filter_results": {}}]}
    end = {"choices": [{"index": 0, "finish_reason": "content_filter", "content_filter_results": {}}]}
    upstream.will(Reply(events=[report, text, end, "[DONE]"]))
    *chunks, last = customer.openai.chat.completions.create(model="azure", messages=PROMPT, stream=True)
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["Hello"]
    assert chunks[0].prompt_filter_results == report["prompt_filter_results"]
    assert last.choices[0].finish_reason == "content_filter"
