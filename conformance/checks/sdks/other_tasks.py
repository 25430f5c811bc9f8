"""The official SDKs on the other tasks and on resources. OpenAI's also runs as `AzureOpenAI`."""

import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

import httpx

from ... import samples
from ...check import Check, check
from ...generation import RUN_PROMPT
from ...options import Permission
from ...resources import Resources
from ...routes import BY_NAME
from ...samples import PROMPT, TINY
from ...target import Target
from ...verdicts import Skip
from .chat import ORIGIN, TURN, expect, sdk_http_client, strict

Use = Callable[[Any, str, Resources], None]  # gets the SDK, the model's id, and what it has created


def _on_openai(
    name: str, what: str, task: str = "chat", needs: tuple[Permission, ...] = ()
) -> Callable[[Use], Check]:
    def judge(use: Use, target: Target) -> None:
        import openai

        model = (target.model_for(BY_NAME[name]) if name in BY_NAME else target.model_of(task)).id
        azure = {"azure_endpoint": ORIGIN, "api_version": "2024-10-21"}
        for kind, options in ((openai.OpenAI, {"base_url": f"{ORIGIN}/v1"}), (openai.AzureOpenAI, azure)):
            made = Resources(target.client, target.document, target.options.timeout)
            with (
                made.tidying(),
                warnings.catch_warnings(action="ignore", category=DeprecationWarning),
                strict(target, kind, api_key=target.options.key, **options) as sdk,
            ):
                use(sdk, model, made)

    rule = f"OpenAI's SDK accepts {what}, with strict validation, also on Azure's paths."
    return lambda use: check(f"sdk.{name}", rule, "full", needs)(lambda target: judge(use, target))


@_on_openai("completions", "completions")
def completions(sdk: Any, model: str, _: Resources) -> None:
    from openai.types import Completion

    request = {"model": model, "prompt": PROMPT, "max_tokens": TINY}
    expect(sdk.completions.create(**request).choices, "the answer has no choices")
    # The SDK's type forbids `finish_reason: null`, which every chunk before the last has.
    with sdk.completions.with_streaming_response.create(**request, stream=True) as response:
        chunks = [line[5:] for line in response.read().splitlines() if line.startswith(b"data:")]
    expect(Completion.model_validate_json(chunks[-2]).usage, "the stream does not end with its usage")


@_on_openai("embeddings", "embeddings, as floats and as base64", "embedding")
def embeddings(sdk: Any, model: str, _: Resources) -> None:
    request = {"model": model, "input": [PROMPT, "hello"]}
    floats = sdk.embeddings.create(**request, encoding_format="float").data
    # Strict validation comes before the SDK decodes base64, and so refuses it from anyone.
    lenient = sdk.copy()
    lenient._strict_response_validation = False
    decoded = lenient.embeddings.create(**request).data
    sizes = {len(each.embedding) for each in floats + decoded}
    expect(len(floats) == len(decoded) == 2 and len(sizes) == 1, "the vectors differ in number or length")


@_on_openai("moderations", "moderations", "moderation")
def moderations(sdk: Any, model: str, _: Resources) -> None:
    results = sdk.moderations.create(model=model, input=[PROMPT, "hello"]).results
    expect(len(results) == 2, "two texts did not get two results")


@_on_openai("images", "generations, edits and variations", "image")
def images(sdk: Any, model: str, _: Resources) -> None:
    request = {"model": model, "prompt": PROMPT}
    expect(sdk.images.generate(**request).data, "there is no image")
    expect(list(sdk.images.generate(**request, stream=True))[-1].b64_json, "the stream has no image")
    expect(sdk.images.edit(**request, image=tuple(samples.IMAGE)).data, "there is no edited image")
    expect(sdk.images.create_variation(model=model, image=tuple(samples.IMAGE)).data, "there is no variation")


@_on_openai("transcriptions", "transcriptions and translations", "transcription")
def transcriptions(sdk: Any, model: str, _: Resources) -> None:
    request = {"model": model, "file": tuple(samples.RECORDING)}
    expect(sdk.audio.transcriptions.create(**request).usage, "the transcription has no usage")
    last = list(sdk.audio.transcriptions.create(**request, stream=True))[-1]
    expect(last.type == "transcript.text.done", "the stream does not end")
    sdk.audio.translations.create(**request)


@_on_openai("speech", "speech", "speech")
def speech(sdk: Any, model: str, _: Resources) -> None:
    expect(sdk.audio.speech.create(model=model, input=PROMPT, voice="alloy").content, "there is no audio")


@_on_openai("batches", "files and batches")
def batches(sdk: Any, model: str, _: Resources) -> None:
    lines = samples.batch(model)
    file = sdk.files.create(file=tuple(lines), purpose="batch")
    expect(sdk.files.content(file.id).content == lines.content, "the file's bytes have changed")
    expect(sdk.files.retrieve(file.id).bytes == len(lines.content), "the file's size is wrong")
    sdk.files.list(limit=1)
    batch = sdk.batches.create(
        input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
    )
    sdk.batches.retrieve(batch.id)
    sdk.batches.list(limit=1)


@_on_openai("vector-stores", "a vector store's life", "embedding")
def vector_stores(sdk: Any, _: str, made: Resources) -> None:
    stores, file = sdk.vector_stores, sdk.files.create(file=tuple(samples.TEXT), purpose="assistants")
    store = stores.create(name="conformance").id
    batch = stores.file_batches.create(store, file_ids=[file.id])
    made.settled(f"/v1/vector_stores/{store}/file_batches/{batch.id}")
    if (status := stores.files.retrieve(file.id, vector_store_id=store).status) != "completed":
        raise Skip(f"the file's indexing is {status}")
    found = [result.file_id for result in stores.search(store, query="hello").data]
    expect(found == [file.id], "the search does not find the store's one file")
    stores.files.content(file.id, vector_store_id=store)
    stores.list(limit=1)
    expect(stores.delete(store).deleted, "the store was not deleted")


@_on_openai("assistants", "an assistant's streamed run")
def assistants(sdk: Any, model: str, _: Resources) -> None:
    threads, assistant = sdk.beta.threads, sdk.beta.assistants.create(model=model).id
    thread = threads.create(messages=TURN).id
    limits = {"max_prompt_tokens": RUN_PROMPT, "max_completion_tokens": TINY}
    with threads.runs.stream(thread_id=thread, assistant_id=assistant, **limits) as stream:
        run = stream.get_final_run()
    if run.status == "failed":
        raise Skip(f"the run failed: {run.last_error.message}")
    expect(run.usage, "the stream does not end with the run's usage")
    expect(threads.runs.retrieve(run.id, thread_id=thread).status == run.status, "the run's status changed")
    threads.runs.steps.list(run.id, thread_id=thread)
    expect(threads.messages.list(thread).data, "the thread has no messages")


@_on_openai("fine-tuning", "a fine-tuning job", "training", needs=("train",))
def fine_tuning(sdk: Any, model: str, _: Resources) -> None:
    jobs, file = sdk.fine_tuning.jobs, sdk.files.create(file=tuple(samples.EXAMPLES), purpose="fine-tune")
    job = jobs.create(model=model, training_file=file.id, hyperparameters={"n_epochs": 1}).id
    jobs.retrieve(job)
    jobs.list_events(job)
    jobs.checkpoints.list(job)
    jobs.list(limit=1)


@check("sdk.gemini-files", "Google's SDK uploads a file, finds it, counts it and deletes it.", "full")
def gemini_files(target: Target) -> None:
    from google import genai

    if "startGeminiUpload" not in target.document.operations:
        raise Skip("the document has no resumable upload")
    model = target.model.id
    with sdk_http_client(target, httpx) as http:
        options = genai.types.HttpOptions(base_url=ORIGIN, httpx_client=http)
        sdk = genai.Client(vertexai=False, api_key=target.options.key, http_options=options)
        file = sdk.files.upload(file=BytesIO(samples.TEXT.content), config={"mime_type": "text/plain"})
        try:
            found = sdk.files.get(name=file.name or "")
            expect(found.size_bytes == len(samples.TEXT.content), "the file's size is wrong")
            expect(sdk.models.count_tokens(model=model, contents=file).total_tokens, "its count is 0")
        finally:
            sdk.files.delete(name=file.name or "")


@check("sdk.gemini-embeddings", "Google's SDK accepts embeddings, also on Vertex's paths.", "full")
def gemini_embeddings(target: Target) -> None:
    from google import genai

    model = target.model_of("embedding").id
    for vertex in (False, True):
        with sdk_http_client(target, httpx) as http:
            options = genai.types.HttpOptions(base_url=ORIGIN, httpx_client=http)
            sdk = genai.Client(vertexai=vertex, api_key=target.options.key, http_options=options)
            found = sdk.models.embed_content(model=model, contents=PROMPT).embeddings
            expect(found and found[0].values, "there is no vector")


def _on_cohere(target: Target, method: str, task: str, **request: Any) -> None:
    import cohere

    model = target.model_of(task).id
    with sdk_http_client(target, httpx) as http:
        sdk = cohere.ClientV2(api_key=target.options.key, base_url=ORIGIN, httpx_client=http)
        answer = getattr(sdk, method)(model=model, **request, request_options={"max_retries": 0})
        type(answer).model_validate_json(target.client.history[-1].content)  # the SDK itself does not


@check("sdk.cohere-embed", "Cohere's SDK accepts embeddings.", "full")
def cohere_embed(target: Target) -> None:
    _on_cohere(target, "embed", "embedding", texts=[PROMPT], input_type="search_query")


@check("sdk.cohere-rerank", "Cohere's SDK accepts a ranking.", "full")
def cohere_rerank(target: Target) -> None:
    _on_cohere(target, "rerank", "rerank", query=PROMPT, documents=["hello", "goodbye"])
