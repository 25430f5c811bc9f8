"""Runs: polled and streamed, with functions, and through limits, faults, cancelling and crashes."""

import asyncio
import threading
from decimal import Decimal
from itertools import groupby

import openai
import pytest

from support.assistants import STOCK, Desk, checked_events, paired, quiet_sdk
from support.gateway import Customer, config_for, eventually
from support.upstream import Call, Reply, Tokens
from tollway.gateway.caller import Caller
from tollway.gateway.resources import objects, scheduler
from tollway.gateway.resources.assistants import feed, runs

pytestmark = quiet_sdk
CALLS = [Call("stock", {"bin": "A"}), Call("stock", {"bin": "Б"})]
STALLED = Reply("Half of the answer", piece=4, stall_after=2)


class Recorder(openai.AssistantEventHandler):
    def __init__(self):
        super().__init__()
        self.pieces, self.finished, self.called = [], [], []

    def on_text_delta(self, delta, snapshot):
        self.pieces.append(delta.value)

    def on_text_done(self, text):
        self.finished.append(text.value)

    def on_tool_call_done(self, call):
        self.called.append(call.function.arguments)


def until(stream, name):
    return next(event.data for event in stream if event.event == name)


def charges(customer):
    return [entry for entry in customer.log() if Decimal(entry["cost"] or 0)]


@pytest.mark.both_stores
def test_a_polled_run_answers_and_its_step_leads_to_its_charge(gateway, upstream):
    desk = Desk(gateway)
    upstream.will(Reply("Héllo there", usage=Tokens(1000, 500)))
    run = desk.runs.create_and_poll(**desk.both)
    assert (run.status, run.usage.total_tokens, run.expires_at) == ("completed", 1500, None)
    assert run.created_at <= run.started_at <= run.completed_at
    (step,), (entry,) = desk.steps(run), gateway.log()
    assert (step.step_details.message_creation.message_id, step.usage.prompt_tokens) == (desk.last().id, 1000)
    assert (entry["inference_id"], entry["cost"]) == (step.inference_id, "0.002")
    assert (desk.texts(), gateway.account()["held"]) == (["Hello", "Héllo there"], "0")
    assert desk.runs.with_raw_response.retrieve(run.id, **desk.at).headers["openai-poll-after-ms"] == "200"


def test_a_thread_and_its_run_are_made_at_once(gateway):
    desk = Desk(gateway)
    fields = {"assistant_id": desk.assistant.id, "thread": {"messages": [{"role": "user", "content": "Hi"}]}}
    assert desk.beta.threads.create_and_run_poll(**fields).status == "completed"
    with desk.beta.threads.create_and_run_stream(**fields) as stream:
        assert next(stream).event == "thread.created"
        assert "".join(stream.text_deltas) == "Done"


@pytest.mark.both_stores
def test_a_stream_has_openais_events_in_order_and_leaves_none_stored(gateway, upstream):
    desk = Desk(gateway, tools=[STOCK])
    upstream.will(Reply("Let me look.", calls=CALLS))
    body = {"assistant_id": desk.assistant.id, "stream": True}
    names = checked_events(gateway.http.post(f"/v1/threads/{desk.thread.id}/runs", json=body).text)
    assert " ".join(name.removeprefix("thread.") for name, _ in groupby(names)) == (
        "run.created run.queued run.in_progress run.step.created run.step.in_progress message.created "
        "message.in_progress message.delta message.completed run.step.completed run.step.created "
        "run.step.in_progress run.step.delta run.requires_action done"
    )
    eventually(lambda: desk.stored(feed.FEEDS.name) == desk.stored(feed.EVENT_CHUNKS.name) == 0)


@pytest.mark.parametrize("preamble", ["", "\n\n", "Let me look."])
def test_functions_are_called_and_answered_over_streams(gateway, upstream, preamble):
    desk, first, second = Desk(gateway, tools=[STOCK]), Recorder(), Recorder()
    upstream.will(Reply(preamble, calls=CALLS, pause=0.004), Reply("A has 7."))
    with desk.runs.stream(**desk.both, event_handler=first) as stream:
        run = stream.get_final_run()
    assert first.called == [call.text for call in CALLS]
    assert "".join(first.pieces) == preamble.strip()
    outputs = paired(run, "7", "")[::-1]
    with desk.runs.submit_tool_outputs_stream(
        run_id=run.id, **desk.at, tool_outputs=outputs, event_handler=second
    ) as stream:
        run = stream.get_final_run()
    assert (run.status, "".join(second.pieces), second.finished) == ("completed", "A has 7.", ["A has 7."])
    _, turn, *results = upstream.body["messages"]
    assert (turn["content"] or "", [call["id"] for call in turn["tool_calls"]]) == (
        preamble.strip(),
        ["c0", "c1"],
    )
    assert [(each["tool_call_id"], each["content"]) for each in results] == [("c0", "7"), ("c1", "")]
    assert sum(step.usage.total_tokens for step in desk.steps(run)) == run.usage.total_tokens


@pytest.mark.both_stores
def test_outputs_must_match_the_calls_and_are_taken_once(gateway, upstream):
    desk = Desk(gateway, tools=[STOCK])
    upstream.will(Reply("", calls=CALLS))
    run = desk.run(tool_choice={"type": "function", "function": {"name": "stock"}})
    outputs = paired(run, "7", "8")
    for wrong in ([], outputs[:1], outputs + outputs[:1], [outputs[0], {"tool_call_id": "c1", "output": ""}]):
        with pytest.raises(openai.BadRequestError, match="exactly one output"):
            desk.runs.submit_tool_outputs(run.id, **desk.at, tool_outputs=wrong)
    done = desk.runs.submit_tool_outputs_and_poll(run_id=run.id, **desk.at, tool_outputs=outputs)
    assert [call.function.output for call in desk.steps(done)[0].step_details.tool_calls] == ["7", "8"]
    assert ["tool_choice" in seen.body for seen in upstream.requests] == [True, False]
    with pytest.raises(openai.BadRequestError, match="is completed"):
        desk.answer(run, "7", "8")


def test_sealed_reasoning_goes_back_within_a_run_and_no_further(serve, upstream):
    desk = Desk(serve("anthropic"), tools=[STOCK], reasoning_effort="low")
    upstream.will(Reply("Looking", reasoning="I should check.", calls=CALLS[:1]))
    assert desk.answer(desk.run(), "7").status == "completed"  # the upstream checks the signature
    assert [block["type"] for block in upstream.body["messages"][1]["content"]] == [
        "thinking",
        "text",
        "tool_use",
    ]
    assert desk.texts() == ["Hello", "Looking", "Done"]
    desk.say("Thanks")
    desk.run()
    assert [block["type"] for block in upstream.body["messages"][1]["content"]] == ["text", "tool_use"]


def test_a_thread_with_an_active_run_takes_no_other_and_no_message(gateway, upstream):
    desk = Desk(gateway, tools=[STOCK])
    upstream.will(Reply("Looking", calls=CALLS))
    run = desk.run()
    for attempt in (
        desk.start,
        lambda: desk.say("More"),
        lambda: desk.messages.delete(desk.last().id, **desk.at),
    ):
        with pytest.raises(openai.BadRequestError, match=run.id):
            attempt()
    assert desk.runs.cancel(run.id, **desk.at).status == "cancelled"
    assert [step.status for step in desk.steps(run)] == ["completed", "cancelled"]
    assert desk.run().status == "completed"
    assert [message["content"] for message in upstream.body["messages"]] == ["Hello", "Looking"]
    with pytest.raises(openai.BadRequestError, match="cannot be cancelled"):
        desk.runs.cancel(run.id, **desk.at)


@pytest.mark.both_stores
def test_of_simultaneous_runs_only_one_starts(gateway, upstream, gate):
    desk, statuses = Desk(gateway), []
    upstream.default = Reply(gate=gate)
    path, body = f"/v1/threads/{desk.thread.id}/runs", {"assistant_id": desk.assistant.id}
    callers = [
        threading.Thread(target=lambda: statuses.append(gateway.http.post(path, json=body).status_code))
        for _ in range(6)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert sorted(statuses) == [200] + [400] * 5
    gate.set()
    assert desk.wait(desk.runs.list(**desk.at).data[0]).status == "completed"


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_a_run_that_is_stopped_closes_the_upstream_and_keeps_what_was_paid_for(gateway, upstream, ending):
    desk = Desk(gateway)
    upstream.will(STALLED)
    with desk.runs.stream(**desk.both) as stream:
        assert next(stream.text_deltas) == "Half"  # while the upstream has yet to finish
        if ending == "cancelled":
            assert desk.runs.cancel(stream.current_run.id, **desk.at).status == "cancelling"
        else:
            desk.expire(stream.current_run)
        run = stream.get_final_run()
    assert (run.status, desk.steps(run)[0].status, desk.texts()[-1]) == (ending, ending, "Half")
    assert desk.last().incomplete_details.reason == f"run_{ending}"
    assert upstream.requests[0].hung_up.wait(30)
    (entry,) = eventually(lambda: charges(gateway))
    assert (entry["inference_id"], entry["outcome"]) == (desk.steps(run)[0].inference_id, "abandoned")


def test_a_run_that_is_cancelled_before_its_upstream_refuses_it_is_free(gateway, upstream, gate, called):
    desk, noticed = Desk(gateway), called(Caller, "leave")
    upstream.will(Reply(status=500, gate=gate))
    run = desk.start()
    eventually(lambda: upstream.requests)
    cancelling = desk.runs.cancel(run.id, **desk.at)
    assert noticed.wait(30)
    gate.set()
    assert desk.wait(cancelling).status == "cancelled"
    eventually(gateway.log)
    assert (desk.texts(), gateway.account()["spent"], gateway.account()["held"]) == (["Hello"], "0", "0")


def test_a_run_expires_while_it_waits_for_outputs(gateway, upstream):
    desk = Desk(gateway, tools=[STOCK])
    upstream.will(Reply("", calls=CALLS))
    run = desk.run()
    assert run.expires_at == run.created_at + 600
    desk.expire(run)
    eventually(lambda: desk.now(run).status == "expired")
    assert desk.steps(run)[0].expired_at and desk.now(run).required_action is None
    with pytest.raises(openai.BadRequestError, match="is expired"):
        desk.answer(run, "7", "8")
    desk.say("The thread is free")


@pytest.mark.both_stores
def test_deleting_a_thread_stops_its_run_and_charges_for_the_output(gateway, upstream, monkeypatch):
    monkeypatch.setattr(objects, "SLICE", 1)
    desk = Desk(gateway, "One", "Two", "Three")
    upstream.will(STALLED)
    with desk.runs.stream(**desk.both) as stream:
        next(stream.text_deltas)
        desk.beta.threads.delete(desk.thread.id)
        with pytest.raises(openai.APIError, match="thread was deleted"):
            stream.until_done()
    assert upstream.requests[0].hung_up.wait(30)
    assert len(eventually(lambda: charges(gateway))) == 1
    assert [desk.stored(kind) for kind in ("thread", "message", "run", "run step")] == [0] * 4


def test_a_run_goes_on_when_its_caller_leaves_the_stream(gateway, upstream, gate):
    desk = Desk(gateway)
    upstream.will(Reply("All of it", gate=gate))
    with desk.runs.stream(**desk.both) as stream:
        run = until(stream, "thread.run.in_progress")
    eventually(lambda: desk.stored(feed.FEEDS.name) == 0)
    gate.set()
    assert (desk.wait(run).status, desk.texts()[-1], desk.stored(feed.EVENT_CHUNKS.name)) == (
        "completed",
        "All of it",
        0,
    )


def test_a_stream_that_falls_behind_is_dropped_and_the_run_goes_on(gateway, upstream, monkeypatch):
    monkeypatch.setattr(feed, "MAX_BACKLOG", 0)
    monkeypatch.setattr("tollway.gateway.resources.feeds.children_of", lambda _: "")  # it is not woken
    monkeypatch.setattr("tollway.gateway.store.changes.Changes.next_anywhere", lambda *_: asyncio.Future())
    monkeypatch.setattr("tollway.gateway.resources.feeds.LONGEST_SLEEP", 0.3)
    desk = Desk(gateway)
    with desk.runs.stream(**desk.both) as stream, pytest.raises(openai.APIError, match="too slowly"):
        stream.until_done()
    assert desk.wait(desk.runs.list(**desk.at).data[0]).status == "completed"


def test_a_long_stream_loses_nothing_as_its_backlog_is_cleared(gateway, upstream, monkeypatch):
    monkeypatch.setattr(feed, "BATCH", 2)
    desk, text = Desk(gateway), " ".join(map(str, range(150)))
    upstream.will(Reply(text, pause=0.002))
    with desk.runs.stream(**desk.both) as stream:
        assert "".join(stream.text_deltas) == text


@pytest.mark.parametrize(
    ("reply", "code", "texts"),
    [
        (Reply(status=500), "server_error", ["Hello"]),
        (Reply(status=400), "invalid_prompt", ["Hello"]),
        ("broken", "server_error", ["Hello", "Half"]),
    ],
)
def test_an_upstreams_fault_fails_the_run_free_of_charge(gateway, upstream, breaking, reply, code, texts):
    desk = Desk(gateway)
    upstream.will(breaking(2, "Half of it", piece=4) if reply == "broken" else reply)
    with desk.runs.stream(**desk.both) as stream:
        run = stream.get_final_run()
    assert (run.status, run.last_error.code, desk.texts(), charges(gateway)) == ("failed", code, texts, [])
    assert all(step.status == "failed" for step in desk.steps(run))


def test_a_run_fails_once_its_key_is_revoked(gateway, upstream, gate):
    desk = Desk(gateway, tools=[{"type": "file_search"}])
    upstream.will(Reply("", calls=[Call("file_search", {"query": "bins"})], gate=gate))
    with desk.runs.stream(**desk.both) as stream:
        eventually(lambda: upstream.requests)
        with gateway.deployment.transaction() as tx:
            tx.run(
                "update keys set revoked_at = 1 where team_id = (select id from teams where name = ?)",
                gateway.team,
            )
        gate.set()
        assert "revoked" in stream.get_final_run().last_error.message
    assert len(upstream.requests) == 1


def test_a_run_without_credit_fails_with_the_reason(gateway):
    error = Desk(gateway.deployment.customer("0")).run().last_error
    assert error.code == "rate_limit_exceeded" and "credit has $0 left" in error.message


def test_a_rate_limit_makes_a_run_wait_unless_waiting_cannot_help(gateway, upstream, monkeypatch):
    desk = Desk(gateway.deployment.customer("1", "--tpm", "1000"))
    assert "can never fit" in desk.run(max_completion_tokens=2000).last_error.message
    upstream.will(Reply(usage=Tokens(10, 990)))
    desk.run()
    with monkeypatch.context() as patch:
        patch.setattr(runs, "LIFETIME", 20)
        assert desk.run().last_error.code == "rate_limit_exceeded"
    with desk.runs.stream(**desk.both) as stream:
        until(stream, "thread.run.in_progress")
        until(stream, "thread.run.queued")

        def let_a_minute_pass():
            with gateway.deployment.transaction() as tx:
                tx.run("delete from traffic")
                return tx.run("update jobs set due_at = 0 where token is null").rowcount

        eventually(let_a_minute_pass)
        assert stream.get_final_run().status == "completed"


@pytest.mark.both_stores
def test_a_run_survives_kill_9_and_each_step_is_charged_once(launch, deploy, upstream):
    config = config_for(upstream)
    doomed = launch(config)
    desk = Desk(doomed.customer(), tools=[STOCK])
    upstream.will(
        Reply("", calls=CALLS[:1], usage=Tokens(900, 100)), STALLED, Reply("A has 7.", usage=Tokens(100, 900))
    )
    waiting = desk.run()
    with desk.runs.submit_tool_outputs_stream(
        run_id=waiting.id, **desk.at, tool_outputs=paired(waiting, "7")
    ) as stream:
        assert next(stream.text_deltas) == "Half"
    doomed.kill()
    with doomed.transaction() as tx:
        tx.run("update jobs set due_at = 0")
        tx.run("update workers set seen_at = 0")
        tx.run("update holds set at = at - 60")

    customer = Customer(deploy(config, doomed.data), desk.customer.team, desk.customer.key)
    desk.runs, desk.messages = customer.openai.beta.threads.runs, customer.openai.beta.threads.messages
    run = desk.wait(waiting)
    assert (run.status, run.usage.total_tokens, desk.texts()) == ("completed", 2000, ["Hello", "A has 7."])
    assert {step.inference_id for step in desk.steps(run)} == {
        each["inference_id"] for each in charges(customer)
    }
    assert (customer.account()["spent"], customer.account()["held"]) == ("0.003", "0")
    assert upstream.requests[1].body == upstream.requests[2].body


def test_a_stream_follows_its_run_from_one_replica_to_another(launch, deploy, upstream, monkeypatch):
    first = launch(config_for(upstream))

    async def take_none(self):
        pass

    take = scheduler.JobScheduler._take_due_jobs
    monkeypatch.setattr(scheduler.JobScheduler, "_take_due_jobs", take_none)
    desk = Desk(deploy(config_for(upstream), first.data).customer())
    upstream.will(STALLED, Reply("Whole"))
    with desk.runs.stream(**desk.both) as stream:
        assert next(stream.text_deltas) == "Half"
        first.kill()
        monkeypatch.setattr(scheduler.JobScheduler, "_take_due_jobs", take)
        with first.transaction() as tx:
            tx.run("update jobs set due_at = 0")
        assert "".join(stream.text_deltas) == "Whole"
        assert [message.status for message in stream.get_final_messages()] == ["incomplete", "completed"]
    assert (desk.texts(), len(charges(desk.customer))) == (["Hello", "Whole"], 1)


def test_a_step_that_a_shutdown_interrupts_is_charged_only_when_it_is_made_again(deploy, upstream):
    first = deploy(config_for(upstream))
    desk = Desk(first.customer())
    upstream.will(STALLED)
    run = desk.start()
    desk.await_writing(run)
    first.stop()
    customer = Customer(deploy(config_for(upstream), first.data), desk.customer.team, desk.customer.key)
    assert customer.openai.beta.threads.runs.poll(run.id, **desk.at).status == "completed"
    assert (len(charges(customer)), customer.account()["held"]) == (1, "0")


def test_a_cancelled_run_pays_for_what_the_upstream_then_reports(serve, upstream, gate, called):
    gateway = serve("openai", routes=[{"upstream": "scripted", "model": "gpt-5"}])
    desk, noticed = Desk(gateway), called(Caller, "leave")
    used = Tokens(100, 5001, reasoning=5000)
    upstream.will(Reply("Half", piece=4, usage=used, gate=gate, gate_after=2))
    with desk.runs.stream(**desk.both) as stream:
        next(stream.text_deltas)
        desk.runs.cancel(stream.current_run.id, **desk.at)
        assert noticed.wait(30)
        gate.set()
        stream.until_done()
    assert [(row["usage_source"], row["cost"]) for row in eventually(gateway.log)] == [
        ("reported", "0.010102")
    ]
    assert stream.current_run.status == "cancelled"
