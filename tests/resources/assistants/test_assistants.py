"""Assistants, threads and messages as stored objects, and what a run shows the model."""

import asyncio
import base64
import io
import random
from itertools import accumulate

import openai
import pytest
from PIL import Image

from support.assistants import SEARCH, STOCK, Desk, quiet_sdk
from support.gateway import config_for
from support.upstream import Call, Reply, Tokens
from support.upstream.chat import count
from tollway.gateway.context.truncation import longest_fit
from tollway.gateway.resources import objects
from tollway.server.http.contract import read_json

pytestmark = quiet_sdk
CODE = {"type": "code_interpreter"}


def said(upstream):
    return [message["content"] for message in upstream.body["messages"]]


def chatter(length):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"n{n} " + "word " * 20} for n in range(length)]


@pytest.mark.both_stores
def test_an_assistant_is_made_changed_listed_and_deleted(gateway):
    assistants = gateway.openai.beta.assistants
    first = assistants.create(
        model="m", name="Ada", instructions="Be brief.", tools=[STOCK], metadata={"a": "b"}
    )
    others = [assistants.create(model="m").id for _ in range(2)]
    assert assistants.retrieve(first.id) == first
    changed = assistants.update(first.id, name=None, temperature=0.5, response_format={"type": "json_object"})
    assert (changed.name, changed.instructions, changed.temperature) == (None, "Be brief.", 0.5)
    assert (changed.tools, changed.metadata) == (first.tools, {"a": "b"})
    assert [each.id for each in assistants.list(limit=2, order="asc")] == [first.id, *others]
    assert assistants.delete(first.id).deleted
    with pytest.raises(openai.NotFoundError):
        assistants.retrieve(first.id)


@pytest.mark.both_stores
def test_a_thread_keeps_its_messages_in_order_and_takes_everything_with_it(gateway):
    desk = Desk(gateway, "one", {"role": "assistant", "content": [{"type": "text", "text": "двa"}]})
    third = desk.say("三\0", metadata={"a": "b"})
    assert desk.messages.retrieve(third.id, **desk.at) == third
    assert desk.messages.update(third.id, **desk.at, metadata={"c": "d"}).metadata == {"c": "d"}
    assert desk.beta.threads.update(desk.thread.id, metadata={"e": "f"}) == desk.beta.threads.retrieve(
        **desk.at
    )
    run = desk.run()
    assert desk.texts() == ["one", "двa", "三\0", "Done"]
    assert [each.role for each in desk.messages.list(**desk.at, run_id=run.id)] == ["assistant"]
    assert desk.runs.update(run.id, **desk.at, metadata={"g": "h"}) == desk.runs.list(**desk.at).data[0]
    assert desk.messages.delete(third.id, **desk.at).deleted
    assert desk.texts() == ["one", "двa", "Done"]
    assert desk.beta.threads.delete(desk.thread.id).deleted
    assert [desk.stored(kind) for kind in ("thread", "message", "run", "run step")] == [0] * 4


@pytest.mark.both_stores
def test_a_page_of_large_messages_ends_early_and_none_is_lost(gateway, monkeypatch):
    monkeypatch.setattr(objects, "PAGE_BYTES", 150_000)
    texts = ["a" * 100_000, "b", "c" * 100_000, "d" * 200_000, "e"]
    desk = Desk(gateway, *texts)
    page = desk.messages.list(**desk.at, order="asc")
    assert (len(page.data), page.has_more, desk.texts()) == (3, True, texts)


def test_a_thread_can_be_made_with_no_body(gateway):
    assert gateway.http.post("/v1/threads").json()["object"] == "thread"


@pytest.mark.parametrize("prefix", ["/openai", "/openai/v1"])
def test_azure_paths_reach_the_same_objects(gateway, prefix):
    desk = Desk(gateway)
    body = {"assistant_id": desk.assistant.id}
    run = gateway.http.post(f"{prefix}/threads/runs?api-version=2024-05-01-preview", json=body).json()
    assert desk.runs.poll(run["id"], run["thread_id"]).status == "completed"


def test_another_team_finds_nothing_on_any_route(gateway):
    desk = Desk(gateway)
    run = desk.run()
    ids = {**desk.both, "message_id": desk.last().id, "run_id": run.id, "step_id": desk.steps(run)[0].id}
    stranger = Desk(gateway.deployment.customer())
    body = {"assistant_id": stranger.assistant.id, "role": "user", "content": "Hi", "tool_outputs": []}
    routes = [
        (method, path.format(**ids))
        for path, item in read_json("openapi.json")["paths"].items()
        for method in item
        if path.startswith(("/v1/assistants/{", "/v1/threads/{"))
    ]
    assert len(routes) == 19
    for method, path in routes:
        answer = stranger.customer.http.request(method, path, json=body if method == "post" else None)
        assert answer.status_code == 404, (method, path)
    with pytest.raises(openai.NotFoundError):
        stranger.runs.create(**stranger.at, assistant_id=desk.assistant.id)
    assert [each.id for each in stranger.beta.assistants.list()] == [stranger.assistant.id]


def test_a_step_is_found_only_under_its_own_run(gateway):
    desk = Desk(gateway)
    first, second = desk.run(), desk.run()
    (step,) = desk.steps(first)
    assert desk.runs.steps.retrieve(step.id, **desk.at, run_id=first.id) == step
    with pytest.raises(openai.NotFoundError):
        desk.runs.steps.retrieve(step.id, **desk.at, run_id=second.id)


def user(content="Hi", **fields):
    return {"additional_messages": [{"role": "user", "content": content, **fields}]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tools": [CODE]}, "has not set it up"),
        ({"tool_choice": CODE}, "names no tool"),
        (user(attachments=[{"file_id": "file-1", "tools": [CODE]}]), "has not set it up"),
        (user(attachments=[{"file_id": "file-1", "tools": [SEARCH]}]), "embedding"),
        (
            {
                "additional_messages": user(attachments=[{"file_id": "f", "tools": [SEARCH]}] * 100)[
                    "additional_messages"
                ]
                * 6
            },
            "at most 500",
        ),
        ({"model": "n"}, "there is no model"),
        ({"model": ""}, "there is no model"),
        ({"tools": [STOCK, STOCK]}, "two tools are named"),
        ({"tools": [SEARCH, {"type": "function", "function": {"name": "file_search"}}]}, "two tools"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"tools": [STOCK], "tool_choice": SEARCH}, "names no tool"),
        ({"tools": [STOCK], "tool_choice": {"type": "function"}}, "names no tool"),
        ({"truncation_strategy": {"type": "last_messages"}}, "needs last_messages"),
        (user(""), "content"),
        (user([{"type": "image_url", "image_url": {"url": "cat.png"}}]), "http"),
        (user([{"type": "image_url", "image_url": {"url": "https://a.test"}}], role="assistant"), "user's"),
    ],
)
def test_a_run_that_cannot_work_is_refused_and_leaves_nothing(gateway, fields, words):
    desk = Desk(gateway)
    with pytest.raises(openai.BadRequestError, match=words):
        desk.start(**user("Also") | fields)
    assert (desk.texts(), desk.runs.list(**desk.at).data) == (["Hello"], [])


@pytest.mark.parametrize(
    "fields", [{"tools": [CODE]}, {"tool_resources": {CODE["type"]: {"file_ids": ["f"]}}}]
)
def test_an_assistant_cannot_have_a_code_interpreter(gateway, fields):
    with pytest.raises(openai.BadRequestError, match="code_interpreter is not supported"):
        gateway.openai.beta.assistants.create(model="m", **fields)
    assert gateway.openai.beta.assistants.list().data == []


def test_messages_count_against_the_quota(deploy, upstream):
    desk = Desk(deploy(config_for(upstream) | {"storage": {"quota_bytes": 5000}}).customer())
    with pytest.raises(openai.BadRequestError, match="quota"):
        desk.say("x" * 5000)


def test_a_run_overrides_its_assistant_and_inherits_the_rest(gateway, upstream):
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}}
    desk = Desk(gateway, instructions="Old.", temperature=1, top_p=0.5, response_format=form, tools=[STOCK])
    desk.run(additional_instructions="More.", temperature=0, parallel_tool_calls=False, **user("Also"))
    assert said(upstream) == ["Old.\n\nMore.", "Hello", "Also"]
    sent = {"temperature": 0, "top_p": 0.5, "response_format": form, "parallel_tool_calls": False}
    assert sent.items() <= upstream.body.items()
    desk.run(instructions="", tools=[], reasoning_effort="low")
    assert (said(upstream), upstream.body["reasoning_effort"]) == (["Hello", "Also", "Done"], "low")
    assert not {"tools", "max_tokens"} & upstream.body.keys()


def test_images_reach_the_model(gateway, upstream):
    picture = io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    file = gateway.openai.files.create(file=("misnamed.jpg", picture.getvalue()), purpose="vision")
    content = [
        {"type": "image_file", "image_file": {"file_id": file.id, "detail": "low"}},
        {"type": "image_url", "image_url": {"url": "https://pictures.test/a.png"}},
    ]
    desk = Desk(gateway, {"role": "user", "content": content})
    assert desk.run().status == "completed"
    assert [part["image_url"] for part in said(upstream)[0]] == [
        {"url": f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}", "detail": "low"},
        {"url": "https://pictures.test/a.png"},
    ]
    gateway.openai.files.delete(file.id)
    error = desk.run().last_error
    assert error.code == "invalid_prompt" and file.id in error.message


@pytest.mark.parametrize("form", ["BMP", "TIFF", None])
def test_an_image_that_a_run_would_refuse_is_refused_with_its_message(gateway, form):
    picture, threads = io.BytesIO(b"words"), gateway.openai.beta.threads
    if form:
        Image.new("RGB", (4, 4)).save(picture, form)
    file = gateway.openai.files.create(file=("a.png", picture.getvalue()), purpose="vision")
    message = {"role": "user", "content": [{"type": "image_file", "image_file": {"file_id": file.id}}]}
    thread, assistant = threads.create().id, gateway.openai.beta.assistants.create(model="m").id
    for make in (
        lambda: threads.create(messages=[message]),
        lambda: threads.messages.create(thread, **message),
        lambda: threads.runs.create(thread, assistant_id=assistant, additional_messages=[message]),
        lambda: threads.create_and_run(assistant_id=assistant, thread={"messages": [message]}),
    ):
        with pytest.raises(openai.BadRequestError, match="is not a PNG"):
            make()
    assert threads.messages.list(thread).data == []


def test_last_messages_counts_the_thread_and_keeps_the_runs_own_calls(gateway, upstream):
    desk = Desk(gateway, *chatter(5), tools=[STOCK], instructions="Rules")
    upstream.will(Reply("Looking", calls=[Call("stock", {})]))
    desk.answer(desk.run(truncation_strategy={"type": "last_messages", "last_messages": 2}), "7")
    assert [text.split()[0] for text in said(upstream)] == ["Rules", "n3", "n4", "Looking", "7"]


def test_a_long_thread_is_cut_to_the_window_with_few_counts(serve, upstream):
    upstream.window = 4000
    desk = Desk(serve("vllm", context_window=4000), *chatter(999), instructions="Rules")
    assert desk.run().status == "completed"
    texts = said(upstream)
    assert (texts[0], texts[-1].split()[0], upstream.body["messages"][1]["role"]) == ("Rules", "n998", "user")
    assert 2850 <= count(upstream, upstream.body) <= 3000
    assert len(upstream.requests) == 1 and len(upstream.side_requests) <= 6


def test_a_thread_is_cut_when_only_the_engine_knows_its_window(serve, upstream):
    upstream.window = 500
    desk = Desk(serve(context_window=None), *chatter(99))
    assert desk.run().status == "completed"
    assert len(said(upstream)) > 5


def test_a_message_that_can_never_fit_fails_the_run(serve):
    error = Desk(serve("vllm", context_window=100), "word " * 200).run().last_error
    assert error.code == "invalid_prompt" and "prompt is too long" in error.message


def test_no_budget_parts_a_call_from_its_result(serve, upstream):
    desk = Desk(serve("vllm"), tools=[STOCK])
    for _ in range(3):
        upstream.will(Reply("", calls=[Call("stock", {}), Call("stock", {})]))
        desk.answer(desk.run(), "word " * 10, "7")
        desk.say("Again")
    lengths = set()
    for budget in range(70, 340, 30):
        run = desk.run(max_prompt_tokens=budget)
        assert count(upstream, upstream.body) == run.usage.prompt_tokens <= budget
        roles = [message["role"] for message in upstream.body["messages"]]
        assert roles == [*["user", "assistant", "tool", "tool", "assistant"] * (len(roles) // 5), "user"]
        lengths.add(len(roles))
        desk.messages.delete(desk.last().id, **desk.at)
    assert lengths == {1, 6, 11, 16}


@pytest.mark.parametrize(
    ("limit", "used"), [("max_prompt_tokens", Tokens(999, 1)), ("max_completion_tokens", Tokens(1, 1000))]
)
def test_a_runs_token_limits_cover_all_its_steps(gateway, upstream, limit, used):
    desk = Desk(gateway, tools=[STOCK])
    upstream.will(Reply("", calls=[Call("stock", {})], usage=used))
    run = desk.answer(desk.run(**{limit: 1000}), "7")
    assert (run.status, run.incomplete_details.reason, len(upstream.requests)) == ("incomplete", limit, 1)


def test_an_answer_that_reaches_its_limit_is_incomplete(gateway, upstream):
    desk = Desk(gateway, tools=[STOCK])
    upstream.will(Reply("", calls=[Call("stock", {})], usage=Tokens(5, 40)), Reply("Half", finish="length"))
    run = desk.answer(desk.run(max_completion_tokens=100.0), "7")
    assert [seen.body["max_tokens"] for seen in upstream.requests] == [100, 60]
    assert (run.incomplete_details.reason, desk.last().incomplete_details.reason) == (
        "max_completion_tokens",
        "max_tokens",
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_is_near_the_best_however_unevenly_the_text_tokenises(seed):
    chance = random.Random(seed)
    lengths = [chance.randint(20, 400) for _ in range(2000)]
    densities = [density for _ in range(10) for density in [chance.choice([0.15, 0.25, 1])] * 200]
    sizes = list(
        accumulate(int(length * density) for length, density in zip(lengths, densities, strict=True))
    )
    budget, asked = chance.randint(sizes[-1] // 12, sizes[-1]), []

    async def measure(index):
        asked.append(index)
        return sizes[index]

    index, size = asyncio.run(longest_fit(list(accumulate(lengths)), budget, measure))
    assert 0.8 * budget <= size == sizes[index] <= budget
    assert len(asked) <= 8
