"""`file_search` in Responses: what the model is shown, citations, bounds, and the money of each step."""

import json
import re
from decimal import Decimal

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import batches
from support.assistants import Desk
from support.console import Visitor, operator_of
from support.documents import embed_topics
from support.gateway import PROMPT, ThreadDeployment, config_for, eventually, generation
from support.money import hung_up_on, noticed_the_hang_up
from support.responses import STOCK, both_ways, replayed, respond, result
from support.upstream import Call, Reply, Tokens
from tollway.gateway.conversation import PartDelta, PartEnd, PartStart, Text
from tollway.gateway.dialects.passages import Passage
from tollway.gateway.errors import DiskFull
from tollway.gateway.generation.tools.citations import Citations
from tollway.gateway.generation.tools.toolset import Toolset
from tollway.gateway.resources.responses import records
from tollway.gateway.upstreams.embedded import DEFAULT_EMBEDDER

RESULTS = ["file_search_call.results"]
CATS, SHIPS = "The cat sleeps.", "The ship sails."
USED = Tokens(100, 10)  # $0.00012
THREE_STEPS = "0.000241"  # two of those, and a query of one token


def search(query="kitten", call_id="c0"):
    return Call("file_search", {"query": query}, id=call_id)


def searching(*calls):
    return Reply("", calls=list(calls or [search()]), usage=USED)


def cite_the_best(seen):
    marker = re.search("【.*?】", seen.body["messages"][-1]["content"])[0]
    return Reply(f"Voilà 🐈{marker}, and nothing【9:9†source】.", usage=USED)


def script(upstream, *replies):
    """The chat model gives these replies, and then keeps giving the last."""
    left = list(replies)

    def answer(seen):
        if "input" in seen.body:
            return embed_topics(seen)
        reply = left.pop(0) if len(left) > 1 else left[0]
        return reply(seen) if callable(reply) else reply

    upstream.default = answer


def chats(upstream):
    return [seen.body for seen in upstream.requests if "messages" in seen.body]


def stock_store(customer, **notes):
    """Gives the tool. Each note's name is its file's, and its attribute `topic`."""
    client = customer.openai
    store = client.vector_stores.create().id
    for name, text in notes.items():
        file = client.files.create(file=(f"{name}.txt", text.encode()), purpose="assistants")
        client.vector_stores.files.create(store, file_id=file.id, attributes={"topic": name})
    eventually(lambda: client.vector_stores.retrieve(store).file_counts.completed == len(notes), 120)
    return {"type": "file_search", "vector_store_ids": [store]}


def rows(customer):
    """The log of Responses, by each row's step: "" for the request's own."""
    log = [row for row in customer.log() if row["operation"] == "createResponse"]
    return {row["inference_id"].partition(".")[2]: row for row in log}


@pytest.fixture(scope="module")
def shared(_upstream, tmp_path_factory):
    config = config_for(_upstream, context_window=4000)
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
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


@pytest.fixture
def tool(customer, upstream):
    script(upstream, searching(), cite_the_best)
    return stock_store(customer, ships=SHIPS, cats=CATS)


@both_ways
def test_the_answer_cites_what_was_found(customer, upstream, tool, stream):
    response = respond(customer, stream, tools=[tool], include=RESULTS, max_output_tokens=50)
    call, message = response.output
    assert (call.status, call.queries, [each.text for each in call.results]) == (
        "completed",
        ["kitten"],
        [CATS, SHIPS],
    )
    [text] = message.content
    assert text.text == "Voilà 🐈, and nothing【9:9†source】."
    [cited] = text.annotations
    assert (cited.file_id, cited.filename, cited.index) == (call.results[0].file_id, "cats.txt", 7)
    assert (response.usage.input_tokens, response.usage.output_tokens) == (200, 20)
    assert [body["max_tokens"] for body in chats(upstream)] == [50, 40]
    assert response.tools[0].vector_store_ids == tool["vector_store_ids"]


def test_a_stream_tells_of_the_search_and_the_citation(customer, tool):
    with customer.openai.responses.stream(model="m", input="Who sleeps?", tools=[tool]) as stream:
        names = [event.type.removeprefix("response.") for event in stream]
    steps = [f"file_search_call.{now}" for now in ("in_progress", "searching", "completed")]
    assert names[2:7] == ["output_item.added", *steps, "output_item.done"]
    assert names[-5:-3] == ["output_text.annotation.added", "output_text.done"]
    assert stream.get_final_response().output[0].results is None


def test_the_cost_is_the_sum_of_the_steps_under_one_id(shared, customer, tool):
    answer = customer.ask("responses", tools=[tool])
    inference_id = answer.headers["inference-id"]
    assert answer.headers["x-response-cost"] == THREE_STEPS
    log = rows(customer)
    assert {step: row["cost"] for step, row in log.items()} == {
        "": "0",
        "1": "0.00012",
        "2": "0.000001",
        "3": "0.00012",
    }
    assert (log[""]["inference_id"], log[""]["outcome"]) == (inference_id, "completed")

    found = operator_of(shared).http.get(f"/admin/requests/{inference_id}").json()
    assert found["cost"] == THREE_STEPS
    assert f"In all: ${THREE_STEPS}" in shared.run("log", "--id", inference_id)
    assert [step["inference_id"] for step in found["steps"]] == [f"{inference_id}.{n}" for n in (1, 2, 3)]
    assert (
        THREE_STEPS
        in Visitor(shared, customer.key).get("/console/requests", params={"id": inference_id}).text
    )


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({"max_num_results": 1}, [CATS]),
        ({"filters": {"type": "eq", "key": "topic", "value": "ships"}}, [SHIPS]),
        ({"ranking_options": {"score_threshold": 0.5}}, [CATS]),
        (
            {
                "ranking_options": {
                    "score_threshold": 0.1,
                    "hybrid_search": {"embedding_weight": 0, "text_weight": 1},
                }
            },
            [],
        ),
    ],
)
def test_options_narrow_what_the_model_reads(customer, upstream, tool, options, shown):
    script(upstream, searching(), Reply())
    respond(customer, tools=[tool | options])
    assert [text for text in (CATS, SHIPS) if text in chats(upstream)[-1]["messages"][-1]["content"]] == shown


@both_ways
@pytest.mark.parametrize("include", [RESULTS, []])
def test_a_step_may_call_functions_too_and_is_replayed_whole(customer, upstream, tool, stream, include):
    script(
        upstream, searching(search(), Call("stock", {"bin": "A"}, id="c1")), Reply("Asleep【0:0†source】.")
    )
    first = respond(customer, stream, tools=[tool, STOCK], include=include)
    assert [item.type for item in first.output] == ["file_search_call", "function_call"]

    second = respond(customer, tools=[tool, STOCK], input=[*PROMPT, *replayed(first), result("c1", "7")])
    _, said, found, stock = chats(upstream)[1]["messages"]
    assert [call["id"] for call in said["tool_calls"]] == [found["tool_call_id"], stock["tool_call_id"]]
    assert (CATS if include else "no longer shown") in found["content"]
    assert [each.filename for each in second.output[0].content[0].annotations] == ["cats.txt"] * len(include)


def test_a_function_may_have_the_tools_name(customer, upstream, tool):
    script(upstream, searching())
    response = respond(customer, tools=[tool, STOCK | {"name": "file_search"}])
    assert [item.type for item in response.output] == ["function_call"]


def test_a_forced_search_is_forced_once_and_max_tool_calls_ends_searching(customer, upstream, tool):
    script(upstream, searching(), searching(search(), search("boat", "c1")), Reply())
    response = respond(customer, tools=[tool], tool_choice={"type": "file_search"}, max_tool_calls=2)
    assert [item.type for item in response.output] == ["file_search_call", "file_search_call", "message"]
    forced = {"type": "function", "function": {"name": "file_search"}}
    assert [body.get("tool_choice") for body in chats(upstream)] == [forced, None, "none"]
    assert "no calls are left" in chats(upstream)[-1]["messages"][-1]["content"]


@both_ways
def test_a_model_that_only_searches_is_stopped(customer, upstream, tool, stream):
    script(upstream, searching())
    response = respond(customer, stream, tools=[tool])
    assert (response.status, len(response.output), len(chats(upstream))) == (
        "failed",
        Toolset.max_rounds,
        Toolset.max_rounds + 1,
    )
    assert "still calling tools" in response.error.message


def test_the_output_limit_covers_all_steps(customer, upstream, tool):
    script(upstream, searching())
    response = respond(customer, tools=[tool], max_output_tokens=20)
    assert (response.status, response.usage.output_tokens, len(chats(upstream))) == ("incomplete", 20, 2)


def test_a_fault_in_a_later_step_reports_what_was_paid_for(customer, upstream, tool):
    script(upstream, searching(), Reply(status=500))
    answer = customer.ask("responses", tools=[tool])
    assert (answer.json()["status"], answer.headers["x-response-cost"]) == ("failed", "0.000121")
    assert rows(customer)[""]["outcome"] == "failed"


@pytest.mark.parametrize("way", ["background", "batch"])
def test_a_job_logs_a_later_steps_fault_as_a_request_does(customer, upstream, tool, way):
    script(upstream, searching(), Reply(status=500))
    if way == "batch":
        batches.run(
            customer, [batches.request("a", "/v1/responses", input="Hi", tools=[tool])], "/v1/responses"
        )
    else:
        queued = respond(customer, tools=[tool], background=True)
        eventually(lambda: customer.openai.responses.retrieve(queued.id).status == "failed")
    log = rows(customer)
    own = log["" if way == "batch" else "1"]
    assert (own["status"], own["outcome"], own["error_code"]) == (503, "failed", "upstream_error")
    assert sum(Decimal(row["cost"]) for row in log.values()) == Decimal("0.000121")


def test_a_fault_in_the_first_step_is_a_free_refusal(customer, upstream, tool):
    script(upstream, Reply(status=500))
    assert customer.ask("responses", tools=[tool]).status_code == 503
    assert {row["cost"] for row in rows(customer).values()} == {"0"}


@both_ways
def test_credit_that_ends_between_steps_ends_the_answer(shared, upstream, stream):
    customer = shared.customer("0.001")
    script(upstream, Reply("", calls=[search()], usage=Tokens(380, 300)))
    response = respond(customer, stream, tools=[stock_store(customer, cats=CATS)], max_output_tokens=300)
    assert (response.status, len(chats(upstream))) == ("incomplete", 1)
    assert 0 <= Decimal(customer.account()["balance"]) < Decimal("0.00002")


@both_ways
def test_no_step_starts_after_the_caller_has_left(customer, upstream, tool, gate, stream):
    script(upstream, Reply("", calls=[search()], usage=USED, gate=gate))
    with hung_up_on(customer, "responses", tools=[tool], stream=stream):
        eventually(lambda: chats(upstream))
    noticed_the_hang_up(customer)
    gate.set()
    log = eventually(lambda: (found := rows(customer)).keys() >= {"", "1"} and found)
    assert (log.keys(), log[""]["outcome"], log["1"]["cost"]) == ({"", "1"}, "abandoned", "0.00012")
    assert customer.account()["held"] == "0"


@pytest.mark.parametrize("way", [{}, {"stream": True}, {"background": True}])
def test_another_teams_store_is_not_found(shared, upstream, tool, way):
    with pytest.raises(openai.NotFoundError):
        respond(shared.customer(), tools=[tool], **way)
    assert chats(upstream) == []


def test_a_background_response_searches_and_its_successor_sees_the_passages(customer, upstream, tool):
    responses = customer.openai.responses
    queued = respond(customer, tools=[tool], background=True)
    done = eventually(lambda: (now := responses.retrieve(queued.id)).status == "completed" and now)
    assert (done.output[0].results, len(done.output[1].content[0].annotations)) == (None, 1)
    assert sum(
        Decimal(row["cost"]) for row in customer.log() if row["operation"] == "createResponse"
    ) == Decimal(THREE_STEPS)
    script(upstream, Reply())
    respond(customer, tools=[tool], previous_response_id=queued.id)
    assert CATS in str(chats(upstream)[-1])


def test_a_cancelled_background_response_pays_for_the_steps_that_ended(customer, upstream, tool, gate):
    script(upstream, searching(), Reply(gate=gate))
    queued = respond(customer, tools=[tool], background=True)
    eventually(lambda: len(chats(upstream)) == 2)
    customer.openai.responses.cancel(queued.id)
    gate.set()
    log = eventually(lambda: (found := rows(customer)).keys() >= {"1", "1.1", "1.2", "1.3"} and found)
    assert (log["1.1"]["cost"], log["1.2"]["cost"]) == ("0.00012", "0.000001")


def test_a_batch_line_is_charged_for_each_step_though_one_held_most_of_the_credit(shared, upstream):
    customer = shared.customer("0.002")
    script(upstream, searching(), cite_the_best)
    _, body = generation("responses", tools=[stock_store(customer, cats=CATS)], max_tokens=2000)
    line = json.dumps({"custom_id": "a", "method": "POST", "url": "/v1/responses", "body": body})
    client = customer.openai
    file = client.files.create(file=("in.jsonl", line.encode()), purpose="batch")
    batch = client.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h")
    output = eventually(lambda: client.batches.retrieve(batch.id).output_file_id)
    response = json.loads(client.files.content(output).text)["response"]["body"]
    assert (response["status"], len(response["output"])) == ("completed", 2)
    assert [row["outcome"] for row in rows(customer).values()] == ["completed"] * 4
    assert customer.account()["held"] == "0"


@pytest.mark.model
def test_the_real_embedding_model_puts_the_right_passage_before_the_model(launch, upstream):
    config = config_for(upstream)
    config["upstreams"]["local"] = {"kind": "embedded", "source": DEFAULT_EMBEDDER, "threads": 1}
    config["models"]["e"] = {"task": "embedding", "routes": [{"upstream": "local"}]}
    customer = launch(config).customer()
    tool = stock_store(
        customer,
        refunds="Refunds are made to the original card within ten working days of a return.",
        hives="The hives are opened in May, and the honey is put into jars in August.",
        dock="Lorries unload at the east dock, where a forklift moves the pallets indoors.",
    )
    script(upstream, searching(search("beekeeping season")), cite_the_best)  # it shares no word with a note
    response = respond(customer, tools=[tool | {"max_num_results": 1}])
    assert "honey" in upstream.body["messages"][-1]["content"]
    assert response.output[1].content[0].annotations[0].filename == "hives.txt"


@given(
    st.lists(st.sampled_from(["a", "【", "0", ":", "†", "】", "【0:0†s】", "【1:0†s】"])), st.integers(1, 9)
)
def test_citations_do_not_depend_on_how_the_text_is_cut(pieces, size):
    def read(text, size):
        reader = Citations({"0:0": Passage("file", "name", "text")})
        deltas = [PartDelta(0, Text(""), text[at : at + size]) for at in range(0, len(text), size)]
        events = [PartStart(0, Text("")), *deltas, PartEnd(0, Text(text))]
        _, *given, end = [each for event in events for each in reader.on_event(event)]
        assert "".join(delta.text for delta in given) == end.part.text
        return end.part

    text = "".join(pieces)
    assert read(text, size) == read(text, len(text) + 1)
    assert len(read(text, size).citations) >= pieces.count("【0:0†s】")


@both_ways
def test_a_turn_that_cannot_be_stored_is_not_charged(customer, tool, monkeypatch, stream):
    def disk_is_full(*_):
        raise DiskFull

    monkeypatch.setattr(records, "save_answer", disk_is_full)
    spent = customer.account()["spent"]
    answer = customer.ask("responses", tools=[tool], store=True, stream=stream)
    assert "response.failed" in answer.text if stream else answer.status_code == 503
    eventually(lambda: len(rows(customer)) == 4)
    assert {(row["status"], row["cost"]) for row in rows(customer).values()} == {(503, "0")}
    assert sum(Decimal(row["write_off"]) for row in rows(customer).values()) == Decimal(THREE_STEPS)
    assert (customer.account()["spent"], customer.account()["held"]) == (spent, "0")


def test_too_little_output_left_for_the_provider_ends_the_turn_as_incomplete(deploy, upstream):
    config = config_for(upstream, "openai-responses")
    config["models"]["e"] = {
        "task": "embedding",
        "routes": [{"upstream": "scripted"}],
        "price": {"input": "1"},
    }
    customer = deploy(config).customer()
    upstream.default = lambda seen: embed_topics(seen) if "embeddings" in seen.path else searching()
    tool = stock_store(customer, cats=CATS)
    for stream in (False, True):
        response = respond(customer, stream, tools=[tool], max_output_tokens=25)
        assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    resources = {"file_search": {"vector_store_ids": tool["vector_store_ids"]}}
    run = Desk(customer, tools=[{"type": "file_search"}], tool_resources=resources).run(
        max_completion_tokens=25
    )
    assert (run.status, run.incomplete_details.reason) == ("incomplete", "max_completion_tokens")
