"""Stored responses, conversations, truncation and compaction, through the strict SDK."""

import asyncio
import json
import sqlite3
from contextlib import closing
from functools import partial

import openai
import pytest

from support.gateway import config_for, eventually
from support.responses import STOCK, both_ways, respond, result
from support.upstream import Call, Reply
from tollway.gateway.dialects.responses import summaries
from tollway.gateway.store.connections import unavailable
from tollway.gateway.store.database import Store


def sent(upstream):
    """The roles and texts that the model was last given."""
    return [(message["role"], message["content"]) for message in upstream.requests[-1].body["messages"]]


def stored_bytes(customer):
    with customer.deployment.transaction() as tx:
        return tx.total(f"stored_bytes:{tx.one('select id from teams where name = ?', customer.team).id}")


def is_on_disk(customer, text):
    files = [path for path in customer.deployment.data.rglob("*") if path.is_file()]
    return any(text.encode() in path.read_bytes() for path in files)


@both_ways
def test_only_a_request_that_asks_leaves_its_text_on_disk(gateway, upstream, stream):
    question, answer = f"quince-{stream}", f"medlar-{stream}"
    upstream.will(Reply(answer, piece=100), Reply(answer, piece=100))
    assert respond(gateway, stream, input=question).to_dict()["store"] is False
    assert not (is_on_disk(gateway, question) or is_on_disk(gateway, answer))
    response = respond(gateway, stream, input=question, store=True)
    assert is_on_disk(gateway, question) and is_on_disk(gateway, answer)
    assert gateway.openai.responses.retrieve(response.id) == response
    assert [row["cost"] for row in gateway.log()] == [gateway.log()[0]["cost"]] * 2


def test_an_id_that_was_not_stored_is_refused_with_both_fixes(gateway):
    unstored = respond(gateway)
    for attempt in (
        lambda: respond(gateway, previous_response_id=unstored.id),
        lambda: respond(gateway, input=[{"type": "item_reference", "id": unstored.output[0].id}]),
        lambda: gateway.openai.responses.retrieve(unstored.id),
    ):
        with pytest.raises(openai.APIStatusError) as refusal:
            attempt()
        assert "`store: true`" in refusal.value.body["message"]
        assert 'store = "always"' in refusal.value.body["message"]


@pytest.mark.both_stores
def test_a_response_continues_with_its_calls_and_unseen_reasoning(gateway, upstream):
    upstream.will(Reply("", reasoning="Look.", calls=[Call("stock", {"bin": "A"}, "c1")]))
    first = respond(gateway, input="A?", instructions="Old.", tools=[STOCK], store=True)
    with pytest.raises(openai.BadRequestError, match="no tool call 'c2'"):
        respond(gateway, input=[result("c2", "7")], previous_response_id=first.id)
    second = respond(gateway, input=[result("c1", "7")], previous_response_id=first.id, store=True)
    assert [role for role, _ in sent(upstream)] == ["user", "assistant", "tool"]
    assert upstream.requests[-1].body["messages"][1]["reasoning_content"] == "Look."
    items = list(gateway.openai.responses.input_items.list(second.id, order="asc", limit=1))
    assert [item.type for item in items] == ["message", "reasoning", "function_call", "function_call_output"]


def test_references_stand_for_their_items(gateway, upstream):
    first = respond(gateway, input="A?", store=True)
    [question] = gateway.openai.responses.input_items.list(first.id)
    references = [{"id": question.id}, {"type": "item_reference", "id": first.output[0].id}]
    respond(gateway, input=[*references, {"role": "user", "content": "B?"}])
    assert sent(upstream) == [("user", "A?"), ("assistant", "Done"), ("user", "B?")]


@pytest.mark.parametrize("resends", [False, True])
def test_storage_grows_with_length_and_survives_deleting_early_responses(gateway, upstream, resends):
    ids, said, sizes = [], [], [0]
    for turn in range(8):
        said.append({"role": "user", "content": f"{turn} " + "bins " * 1000})
        fields = (
            {"input": said} if resends else {"input": said[-1:], "previous_response_id": (ids or [None])[-1]}
        )
        ids.append(respond(gateway, store=True, **fields).id)
        said.append({"role": "assistant", "content": "Done"})
        sizes.append(stored_bytes(gateway))
    assert sizes[-1] - sizes[-2] < 1.2 * sizes[1]
    for early in ids[:-1]:
        gateway.openai.responses.delete(early)
    respond(gateway, input="And?", previous_response_id=ids[-1])
    assert sent(upstream)[:-1] == [(each["role"], each["content"]) for each in said]
    gateway.openai.responses.delete(ids[-1])
    assert stored_bytes(gateway) == 0


def test_a_long_chain_expires_wholly(gateway, monkeypatch):
    monkeypatch.setattr("tollway.gateway.resources.responses.segments.SLICE", 2)
    gateway.deployment.run("teams", "limit", gateway.team, "--retention-days", "2")
    last = None
    for _ in range(6):
        last = respond(gateway, store=True, previous_response_id=last and last.id)
    with gateway.deployment.transaction() as tx:
        row = tx.one("select team_id, expires_at from objects where id = ?", last.id)
        tx.run("update objects set expires_at = 1 where kind = 'response' and team_id = ?", row.team_id)
    assert row.expires_at - last.created_at == pytest.approx(2 * 86400, abs=600)
    eventually(lambda: stored_bytes(gateway) == 0)


def test_the_operator_and_the_team_decide_what_is_stored(deploy, upstream):
    config = config_for(upstream) | {"responses": {"store": "always"}, "storage": {"quota_bytes": 5000}}
    customer = deploy(config).customer()
    assert customer.openai.responses.retrieve(respond(customer).id).status == "completed"
    assert respond(customer, store=False).to_dict()["store"] is False
    assert respond(customer, input="bins " * 1000).to_dict()["store"] is False
    with pytest.raises(openai.BadRequestError, match="quota"):
        respond(customer, input="bins " * 1000, store=True)
    customer.deployment.run("teams", "limit", customer.team, "--store-responses", "never")
    assert respond(customer).to_dict()["store"] is False
    for field, value in {"store": True, "background": True, "conversation": "conv_1"}.items():
        assert customer.ask("responses", **{field: value}).json()["error"]["param"] == field
    assert customer.http.post("/v1/conversations").status_code == 400
    assert len(upstream.requests) == 4


def test_a_batch_line_can_be_stored(gateway):
    lines = [{"model": "m", "input": "A?", **fields} for fields in ({"store": True}, {"background": True})]
    text = "\n".join(
        json.dumps({"custom_id": str(n), "method": "POST", "url": "/v1/responses", "body": body})
        for n, body in enumerate(lines)
    )
    client = gateway.openai
    file = client.files.create(file=("a.jsonl", text.encode()), purpose="batch")
    batch = client.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h")
    done = eventually(lambda: (now := client.batches.retrieve(batch.id)).status == "completed" and now)
    answer = client.files.content(done.output_file_id).json()["response"]["body"]
    assert client.responses.retrieve(answer["id"]).output_text == "Done"
    assert "background" in client.files.content(done.error_file_id).text


@pytest.mark.both_stores
def test_a_conversation_gains_each_turn(gateway, upstream):
    api = gateway.openai.conversations
    conversation = api.create(items=[{"role": "developer", "content": "Be brief."}], metadata={"a": "b"})
    first = respond(gateway, input="A?", conversation=conversation.id)
    [added] = api.items.create(conversation.id, items=[{"role": "user", "content": "B?"}]).data
    second = respond(gateway, True, input=[], conversation={"id": conversation.id})
    assert sent(upstream) == [("system", "Be brief."), ("user", "A?"), ("assistant", "Done"), ("user", "B?")]
    assert second.conversation.id == conversation.id
    listed = [item.id for item in api.items.list(conversation.id, limit=2)]
    assert (len(listed), listed[:3]) == (5, [second.output[0].id, added.id, first.output[0].id])
    assert api.items.retrieve(added.id, conversation_id=conversation.id).content[0].text == "B?"
    api.items.delete(added.id, conversation_id=conversation.id)
    assert len(api.items.list(conversation.id, after=added.id).data) == 3
    assert api.update(conversation.id, metadata={"c": "d"}).metadata == {"c": "d"}
    with pytest.raises(openai.BadRequestError, match=r"items\[0\]"):
        api.items.create(conversation.id, items=[{"role": "user", "content": [{"type": "input_text"}]}])
    assert api.delete(conversation.id).deleted
    with pytest.raises(openai.NotFoundError):
        respond(gateway, conversation=conversation.id)


def test_truncation_leaves_out_the_oldest_whole_turns(serve, upstream):
    customer = serve(context_window=1000)
    items = [{"role": "developer", "content": "Be brief."}]
    for turn in range(12):
        call = {"type": "function_call", "call_id": f"c{turn}", "name": "stock", "arguments": "{}"}
        items += [{"role": "user", "content": f"{turn} " + "bins " * 200}, call, result(f"c{turn}", "7")]
    with pytest.raises(openai.BadRequestError, match="too long"):
        respond(customer, input=items)
    for stream in (False, True):
        assert respond(customer, stream, input=items, truncation="auto").truncation == "auto"
        system, *kept = sent(upstream)
        assert system == ("system", "Be brief.")
        assert 3 < len(kept) < 15
        assert [role for role, _ in kept] == ["user", "assistant", "tool"] * (len(kept) // 3)
        assert kept[-3][1].startswith("11 ")


def test_a_compacted_conversation_goes_on_from_its_summary(gateway, upstream):
    upstream.will(Reply("", calls=[Call("stock", {"bin": "A"}, "c1")]), Reply("Ann asks about bin A."))
    items = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "I am Ann. A?"}]
    first = respond(gateway, input=items, tools=[STOCK], store=True)
    raw = gateway.http.post("/v1/responses/compact", json={"model": "m", "previous_response_id": first.id})
    assert "I am Ann. A?" in sent(upstream)[-1][1]
    assert float(raw.headers["x-response-cost"]) > 0
    output = raw.json()["output"]
    kinds = [item.get("role", item["type"]) for item in output]
    assert kinds == ["developer", "user", "compaction", "function_call"]
    respond(gateway, input=[*output, result("c1", "7")])
    system, *said, call, answer = sent(upstream)
    assert (system, call[0], answer) == (("system", "Be brief."), "assistant", ("tool", "7"))
    assert said[0][1].startswith("I am Ann. A?")
    assert said[-1][1].endswith("Ann asks about bin A.")


def compacted(customer, items):
    output = customer.http.post("/v1/responses/compact", json={"model": "m", "input": items}).json()["output"]
    return output, [part["text"] for item in output[:-1] for part in item["content"]]


def test_compaction_keeps_the_latest_user_messages_that_leave_room(serve):
    customer, questions = serve(context_window=2000), [f"{turn} " + "bins " * 120 for turn in range(5)]
    items = [{"role": "system", "content": "Be brief."}]
    for question in (*questions, "pasted " * 400):
        items += [{"role": "user", "content": question}, {"role": "assistant", "content": "Done"}]
    output, texts = compacted(customer, items)
    assert texts == ["Be brief.", *questions[2:]]
    again, texts = compacted(customer, [items[0], *output, {"role": "user", "content": "More?"}])
    assert texts == ["Be brief.", *questions[2:], "More?"]
    assert [item["type"] for item in again].count("compaction") == 1


def test_system_messages_in_an_earlier_compaction_item_outlast_the_next(gateway, upstream):
    earlier = {
        "type": "compaction",
        "encrypted_content": summaries.pack(summaries.Summary(["Be brief."], "A.")),
    }
    respond(gateway, input=compacted(gateway, [earlier])[0])
    assert sent(upstream)[0] == ("system", "Be brief.")


def test_a_model_that_writes_no_summary_loses_nothing(gateway, upstream):
    upstream.will(Reply(""))
    [item] = gateway.openai.responses.compact(model="m", input="I am Ann.").output
    respond(gateway, input=[item.to_dict()])
    assert "I am Ann." in sent(upstream)[0][1]


@pytest.mark.parametrize("perhaps_written", [False, True])
@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"background": True}], ids=str)
def test_an_answer_outlasts_a_stall_of_the_store_at_its_end(
    serve, upstream, monkeypatch, fields, perhaps_written
):
    customer, failures, write = serve(), [], Store.write_within

    async def stalled(written):
        await (written() if perhaps_written else asyncio.sleep(0))
        failures.append(1)
        raise unavailable(perhaps_written=perhaps_written)

    def stalling(store, scope, work, *given):
        written = partial(write, store, scope, work, *given)
        is_settling = work.__qualname__.startswith("Ledger.settle") and upstream.requests
        return asyncio.ensure_future(stalled(written)) if is_settling and len(failures) < 3 else written()

    conversation = customer.openai.conversations.create().id
    monkeypatch.setattr(Store, "write_within", stalling)
    answer = customer.ask("responses", conversation=conversation, **fields)
    path = f"/v1/responses/resp_{answer.headers['inference-id']}"
    eventually(lambda: len(failures) == 3 and customer.http.get(path).json()["status"] == "completed")
    assert "response.failed" not in answer.text
    assert len(customer.openai.conversations.items.list(conversation).data) == 2
    assert [(row["cost"], row["write_off"]) for row in customer.log() if row["usage"]] == [("0.000017", "0")]


def test_a_clean_stop_leaves_no_deleted_text_on_disk(launch, upstream):
    deployment = launch(config_for(upstream))
    customer = deployment.customer()
    with closing(
        sqlite3.connect(deployment.database)
    ) as reader:  # such as another worker, which keeps the log
        reader.execute("select 1 from teams").fetchall()
        stored = customer.openai.responses.create(model="m", input="The safe's code is 4711.", store=True)
        customer.openai.responses.delete(stored.id)
        deployment.stop()
        files = list(deployment.data.glob("tollway.db*"))
        assert len(files) > 1 and not any(b"code is 4711" in file.read_bytes() for file in files)
