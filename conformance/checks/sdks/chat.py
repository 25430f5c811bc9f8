"""The official SDKs, validating strictly. Their requests go through the suite's client, and its budget."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from ...check import check
from ...samples import PROMPT, TINY
from ...target import Target
from ...verdicts import Inconclusive, Skip, Violation

TURN: Any = [{"role": "user", "content": PROMPT}]
ORIGIN = "http://127.0.0.1"  # only the path of an SDK's request is used
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_TRANSPORT_HEADERS = ("host", "content-length", "connection", "accept-encoding")


def _is_incidental(header: str) -> bool:
    """The SDKs' notes on the platform would make up most of a curl line."""
    return header in _TRANSPORT_HEADERS or header.startswith("x-stainless-")


@contextmanager
def sdk_http_client(target: Target, library: Any) -> Iterator[Any]:
    """An HTTP client for an SDK. Whatever the SDK raises is a violation in the last answer."""
    history, inconclusive = target.client.history, list[Inconclusive]()
    start = len(history)

    def carry(request: Any) -> Any:
        headers = {name: value for name, value in request.headers.items() if not _is_incidental(name)}
        credentials = {name: headers.pop(name) for name in _KEY_HEADERS if name in headers}
        path, body = request.url.raw_path.decode(), request.read() or None
        try:
            answer = target.call(request.method, path, body, headers=headers, credentials=credentials)
            if answer.status in (429, 503):
                answer.expect_status(200)
        except Inconclusive as error:
            inconclusive.append(error)  # an SDK would wrap it in an error of its own
            raise
        read = ("content-type", "x-goog-upload-")
        shown = {name: value for name, value in answer.headers.items() if name.startswith(read)}
        return library.Response(answer.status, headers=shown, content=answer.content)

    try:
        with library.Client(transport=library.MockTransport(carry)) as http:
            yield http
    except (Skip, Inconclusive, Violation):
        raise
    except Exception as error:
        if inconclusive or len(history) == start:
            raise (inconclusive[0] if inconclusive else error) from None
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raised = f"the SDK raises {type(error).__name__}"
        raise Violation(f"{raised}: {error}{cause}", history[-1], cause=raised) from None


@contextmanager
def strict(target: Target, sdk: Callable[..., Any], **options: Any) -> Iterator[Any]:
    import httpx2

    with sdk_http_client(target, httpx2) as http:
        yield sdk(http_client=http, max_retries=0, _strict_response_validation=True, **options)


def expect(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _chat(sdk: Any, model: str) -> None:
    request = {"model": model, "messages": TURN, "max_tokens": TINY}
    expect(sdk.chat.completions.create(**request).choices, "the answer has no choices")
    chunks = list(sdk.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    expect(chunks and chunks[-1].usage, "the stream does not end with its usage")


def _messages(sdk: Any, model: str) -> None:
    request = {"model": model, "messages": TURN, "max_tokens": TINY}
    expect(sdk.messages.create(**request).stop_reason, "the message has no stop reason")
    with sdk.messages.stream(**request) as stream:
        expect(stream.get_final_message().stop_reason, "the streamed message has no stop reason")
    expect(sdk.messages.count_tokens(model=model, messages=TURN).input_tokens, "the count is 0")


@check("sdk.openai", "OpenAI's SDK accepts chat, Responses and the models, with strict validation.", "full")
def with_openai(target: Target) -> None:
    import openai

    model = target.model.id
    with strict(target, openai.OpenAI, base_url=f"{ORIGIN}/v1", api_key=target.options.key) as sdk:
        expect(model in [entry.id for entry in sdk.models.list().data], "the model is not listed")
        sdk.models.retrieve(model)
        _chat(sdk, model)
        request = {"model": model, "input": PROMPT, "max_output_tokens": TINY}
        expect(sdk.responses.create(**request).usage, "the response has no usage")
        with sdk.responses.stream(**request) as stream:
            expect(list(stream)[-1].response.usage, "the stream does not end with its usage")


@check("sdk.azure", "`AzureOpenAI` accepts chat on Azure's paths, with strict validation.", "full")
def with_azure(target: Target) -> None:
    import openai

    options = {"azure_endpoint": ORIGIN, "api_version": "2024-10-21", "api_key": target.options.key}
    with strict(target, openai.AzureOpenAI, **options) as sdk:
        _chat(sdk, target.model.id)


@check("sdk.anthropic", "Anthropic's SDK accepts Messages and the models, with strict validation.", "full")
def with_anthropic(target: Target) -> None:
    import anthropic

    with strict(target, anthropic.Anthropic, base_url=ORIGIN, api_key=target.options.key) as sdk:
        expect(target.model.id in [entry.id for entry in sdk.models.list().data], "the model is not listed")
        _messages(sdk, target.model.id)


@check("sdk.vertex", "`AnthropicVertex` accepts Messages on Vertex's paths, with strict validation.", "full")
def with_vertex(target: Target) -> None:
    import anthropic

    place = {"base_url": f"{ORIGIN}/v1", "region": "global", "project_id": "conformance"}
    with strict(target, anthropic.AnthropicVertex, access_token=target.options.key, **place) as sdk:
        _messages(sdk, target.model.id)


@check("sdk.gemini", "Google's SDK accepts a generation, whole and streamed, and a count.", "full")
def with_gemini(target: Target) -> None:
    from google import genai

    with sdk_http_client(target, httpx) as http:
        options = genai.types.HttpOptions(base_url=ORIGIN, httpx_client=http)
        sdk = genai.Client(vertexai=False, api_key=target.options.key, http_options=options)
        prompt: Any = {"model": target.model.id, "contents": PROMPT}
        config: Any = {"max_output_tokens": TINY, "automatic_function_calling": {"disable": True}}
        expect(sdk.models.generate_content(**prompt, config=config).candidates, "there are no candidates")
        chunks = list(sdk.models.generate_content_stream(**prompt, config=config))
        expect(chunks and chunks[-1].usage_metadata, "the stream does not end with its usage")
        expect(sdk.models.count_tokens(**prompt).total_tokens, "the count is 0")


@check("sdk.cohere", "Cohere's SDK accepts chat, whole and streamed.", "full")
def with_cohere(target: Target) -> None:
    import cohere

    with sdk_http_client(target, httpx) as http:
        sdk = cohere.ClientV2(api_key=target.options.key, base_url=ORIGIN, httpx_client=http)
        request: Any = {"model": target.model.id, "messages": TURN, "max_tokens": TINY}
        request["request_options"] = {"max_retries": 0}
        answer = sdk.chat(**request)
        type(answer).model_validate_json(target.client.history[-1].content)  # the SDK itself does not
        expect(list(sdk.chat_stream(**request))[-1].type == "message-end", "the stream does not end")
