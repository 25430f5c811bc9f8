"""An assistant's `file_search`: stores and attachments, what the model is shown, and citations."""

import re
from functools import partial

import openai
import pytest

from support.assistants import SEARCH, STOCK, Desk, checked_events, quiet_sdk
from support.documents import embed_topics, pdf
from support.gateway import ThreadDeployment, config_for, eventually
from support.upstream import Call, Reply
from tollway.gateway.generation.tools.toolset import Toolset
from tollway.gateway.upstreams.embedded import DEFAULT_EMBEDDER

pytestmark = quiet_sdk
PASSAGES = ["step_details.tool_calls[*].file_search.results[*].content"]
SMALL = {"type": "static", "static": {"max_chunk_size_tokens": 100, "chunk_overlap_tokens": 0}}


def search(query="kitten"):
    return Call("file_search", {"query": query})


def script(upstream, *replies, **indexing):
    """The chat model gives these replies, and then keeps giving the last."""
    left = list(replies)

    def answer(seen):
        if "input" in seen.body:
            return embed_topics(seen, **indexing)
        reply = left.pop(0) if len(left) > 1 else left[0]
        return reply(seen) if callable(reply) else reply

    upstream.default = answer


def cite_the_best(seen):
    marker = re.search("【.*?】", seen.body["messages"][-1]["content"])[0]
    return Reply(f"Voilà 🐈{marker}, and nothing【9:9†source】.")


def chats(upstream):
    return [seen.body for seen in upstream.requests if "messages" in seen.body]


def upload(customer, content, name="note.txt"):
    content = content.encode() if isinstance(content, str) else content
    return customer.openai.files.create(file=(name, content), purpose="assistants").id


def attached(file_id):
    return {
        "role": "user",
        "content": "What does it say?",
        "attachments": [{"file_id": file_id, "tools": [SEARCH]}],
    }


@pytest.fixture(scope="module")
def shared(_upstream, tmp_path_factory):
    config = config_for(_upstream, context_window=4000)
    config["models"]["e"] = {
        "task": "embedding",
        "routes": [{"upstream": "scripted"}],
        "price": {"input": "1"},
    }
    deployment = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield deployment
    deployment.stop()


@pytest.fixture
def customer(shared, upstream):
    return shared.customer()


def test_both_stores_are_searched_and_the_answer_cites_its_file(customer, upstream):
    script(upstream, Reply("", calls=[search()]), cite_the_best, Reply())
    ships, cats = upload(customer, "The ship sails."), upload(customer, "The cat sleeps.", "cats.md")
    resources = {"file_search": {"vector_stores": [{"file_ids": [ships]}]}}
    desk = Desk(customer, attached(cats), tools=[SEARCH], tool_resources=resources)
    with desk.runs.stream(**desk.both, include=PASSAGES) as stream:
        events = list(stream)
    text = desk.last().content[0].text
    (citation,) = text.annotations
    assert citation.file_citation.file_id == cats
    assert text.value[citation.start_index : citation.end_index] == citation.text == "【0:0†source】"
    deltas = [event.data.delta.content[0].text for event in events if event.event == "thread.message.delta"]
    assert [each.text for delta in deltas for each in delta.annotations] == [citation.text]

    run = stream.get_final_run()
    step = desk.steps(run, include=PASSAGES)[0]
    assert step == next(event.data for event in events if event.event == "thread.run.step.completed")
    found = step.step_details.tool_calls[0].file_search
    assert [each.content[0].text for each in found.results] == ["The cat sleeps.", "The ship sails."]
    assert desk.steps(run)[0].step_details.tool_calls[0].file_search.results[0].content is None
    assert {each["inference_id"]: each["cost"] for each in customer.log()}[found.inference_id] == "0.000001"

    desk.say("Thanks")
    desk.run()
    assert ["The cat sleeps." in str(body) for body in chats(upstream)] == [False, True, False]


def test_an_older_store_is_searched_beside_one_of_a_newer_model(deploy, upstream):
    script(upstream, Reply("", calls=[search()]), Reply())
    config = config_for(upstream)
    for name, price in (("new", "2"), ("old", "1")):
        config["models"][name] = {
            "task": "embedding",
            "routes": [{"upstream": "scripted"}],
            "price": {"input": price},
        }
    deployment = deploy(config)
    customer = deployment.customer()
    key = deployment.run("keys", "create", "--team", customer.team, "--models", "old").strip()
    older = customer.openai.with_options(api_key=key).vector_stores
    store = older.create(file_ids=[upload(customer, "The ship sails.")]).id
    resources = {"file_search": {"vector_store_ids": [store]}}
    desk = Desk(
        customer, attached(upload(customer, "The cat sleeps.")), tools=[SEARCH], tool_resources=resources
    )
    assert desk.run().status == "completed"
    assert re.search("The cat sleeps.*The ship sails", str(chats(upstream)[-1]))
    costs = [each["cost"] for each in customer.log() if each["operation"] == "searchVectorStore"]
    assert sorted(costs) == ["0.000001", "0.000002"]


def test_a_search_waits_for_a_file_that_was_just_attached(customer, upstream, gate):
    script(upstream, Reply("", calls=[search()]), cite_the_best, gate=gate)
    desk = Desk(customer, attached(upload(customer, "The cat sleeps.")), tools=[SEARCH])
    run = desk.start()
    eventually(lambda: any(step.usage for step in desk.steps(run)))
    gate.set()
    assert desk.wait(run).status == "completed" and desk.last().content[0].text.annotations
    (store_id,) = desk.thread.tool_resources.file_search.vector_store_ids
    assert customer.openai.vector_stores.retrieve(store_id).expires_after.days == 7


def test_an_attachment_that_cannot_be_read_fails_one_run_and_the_prompt_names_the_files(customer, upstream):
    script(upstream, Reply())
    good, bad = upload(customer, "The cat sleeps.", "cats.md"), upload(customer, b"tr\xe8s", "old.txt")
    desk = Desk(customer, attached(good), attached(bad), tools=[SEARCH])
    run = desk.run()
    assert (run.status, chats(upstream)) == ("failed", [])
    assert f"'old.txt' ({bad}) failed: byte 2 is not UTF-8" in run.last_error.message
    assert desk.run().status == "completed"
    prompt = str(chats(upstream)[0]["messages"])
    assert '[Attached files: "cats.md"]' in prompt and '"old.txt" (byte 2 is not UTF-8' in prompt


def test_a_search_and_a_function_can_share_a_step(customer, upstream):
    script(upstream, Reply("", calls=[Call("stock", {}), search()]), Reply())
    desk = Desk(customer, attached(upload(customer, "The cat sleeps.")), tools=[SEARCH, STOCK])
    body = {"assistant_id": desk.assistant.id, "stream": True, "tool_choice": SEARCH}
    names = checked_events(customer.http.post(f"/v1/threads/{desk.thread.id}/runs", json=body).text)
    assert names[-2:] == ["thread.run.requires_action", "done"]
    assert desk.answer(desk.runs.list(**desk.at).data[0], "7").status == "completed"
    first, second = chats(upstream)
    assert first["tool_choice"]["function"]["name"] == "file_search"
    assert [each["content"] for each in second["messages"][-2:]] == [
        "7",
        "【0:0†source】 note.txt\nThe cat sleeps.",
    ]


@pytest.mark.parametrize(
    ("options", "found"),
    [({"max_num_results": 2}, [2]), ({"ranking_options": {"score_threshold": 1}}, [0]), ({}, range(5, 12))],
)
def test_passages_are_limited_by_the_options_and_by_the_window(customer, upstream, options, found):
    script(upstream, Reply("", calls=[search()]), Reply())
    file = upload(customer, " ".join(f"cat number {number} naps." for number in range(600)))
    resources = {"file_search": {"vector_stores": [{"file_ids": [file], "chunking_strategy": SMALL}]}}
    desk = Desk(customer, tools=[{**SEARCH, "file_search": options}], tool_resources=resources)
    results = desk.steps(desk.run())[0].step_details.tool_calls[0].file_search.results
    assert len(results) == chats(upstream)[1]["messages"][-1]["content"].count("†") and len(results) in found


@pytest.mark.parametrize(
    ("calls", "words"),
    [([search()], "no files"), ([Call("file_search", "{oops")], '"query"'), ([search()] * 9, "at most 8")],
)
def test_the_model_is_told_why_nothing_was_searched(customer, upstream, calls, words):
    script(upstream, Reply("", calls=calls), Reply())
    assert Desk(customer, tools=[SEARCH]).run().status == "completed"
    assert words in chats(upstream)[1]["messages"][-1]["content"]


def test_a_model_that_only_searches_is_stopped(customer, upstream):
    script(upstream, Reply("", calls=[search()]))
    assert "still calling tools" in Desk(customer, tools=[SEARCH]).run().last_error.message
    assert [body.get("tool_choice") for body in chats(upstream)] == [None] * Toolset.max_rounds + ["none"]


def test_a_store_must_be_the_teams_own_and_still_there(customer, shared, upstream):
    script(upstream, Reply("", calls=[search()]))
    store = customer.openai.vector_stores.create()
    settings = {"tools": [SEARCH], "tool_resources": {"file_search": {"vector_store_ids": [store.id]}}}
    with pytest.raises(openai.NotFoundError):
        Desk(shared.customer(), **settings)
    with pytest.raises(openai.NotFoundError):
        Desk(shared.customer(), attached(upload(customer, "Private")))
    desk = Desk(customer, **settings)
    customer.openai.vector_stores.delete(store.id)
    assert store.id in desk.run().last_error.message


def test_an_embedding_model_cannot_be_an_assistants(customer):
    desk = Desk(customer)
    assistants = desk.beta.assistants
    for attempt in (assistants.create, partial(assistants.update, desk.assistant.id), desk.start):
        with pytest.raises(openai.BadRequestError, match="not for chat"):
            attempt(model="e")


@pytest.mark.model
def test_the_real_embedding_model_finds_the_right_passage_of_a_pdf(launch, upstream):
    subjects = [
        "Refunds are made to the original card within ten working days of a return.",
        "The hives are opened in May, and the honey is extracted and put into jars in August.",
        "Lorries unload at the east dock, where a forklift moves the pallets indoors.",
    ]
    config = config_for(upstream)
    config["upstreams"]["local"] = {"kind": "embedded", "source": DEFAULT_EMBEDDER, "threads": 1}
    config["models"]["e"] = {"task": "embedding", "routes": [{"upstream": "local"}]}
    customer = launch(config).customer()
    manual = upload(customer, pdf(*([subject] * 12 for subject in subjects)), "manual.pdf")
    # The query shares no word with the passage.
    script(upstream, Reply("", calls=[search("beekeeping season")]), cite_the_best)
    resources = {"file_search": {"vector_stores": [{"file_ids": [manual], "chunking_strategy": SMALL}]}}
    desk = Desk(customer, tools=[{**SEARCH, "file_search": {"max_num_results": 1}}], tool_resources=resources)
    assert desk.run().status == "completed"
    shown = upstream.body["messages"][-1]["content"]
    assert shown.count("honey") > shown.count("Refunds") + shown.count("forklift")
    assert desk.last().content[0].text.annotations[0].file_citation.file_id == manual
