"""Background responses: polling, resumed streams, cancelling, and a worker that dies."""

from decimal import Decimal
from itertools import islice

import openai
import pytest

from support.gateway import Customer, config_for, eventually
from support.upstream import Reply, Tokens

USAGE = Tokens(input=1000, output=500)  # $0.002
TEXT = "Seven in A and none in B."


def start(customer, **fields):
    return customer.openai.responses.create(model="m", input="Bins?", background=True, **fields)


def begun(stream):
    """Reads on until the model has said something, and gives the response's id."""
    created, *_ = islice(stream, 6)
    return created.response.id


def ended(customer, response_id):
    retrieve = customer.openai.responses.retrieve
    return eventually(
        lambda: (now := retrieve(response_id)).status not in ("queued", "in_progress") and now, 90
    )


def charges(customer):
    return [
        (row["inference_id"], Decimal(row["cost"])) for row in customer.log() if Decimal(row["cost"] or 0)
    ]


def text_of(events):
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


@pytest.mark.both_stores
def test_it_is_queued_and_then_completed_in_its_conversation(gateway, upstream, gate):
    upstream.will(Reply(TEXT, usage=USAGE, gate=gate))
    conversation = gateway.openai.conversations.create()
    queued = start(gateway, conversation=conversation.id)
    assert (queued.status, queued.background, queued.output) == ("queued", True, [])
    assert gateway.ask("responses", previous_response_id=queued.id).status_code == 400
    gate.set()
    done = ended(gateway, queued.id)
    assert (done.id, done.status, done.output_text) == (queued.id, "completed", TEXT)
    assert charges(gateway) == [(queued.id.removeprefix("resp_") + ".1", Decimal("0.002"))]
    assert [item.role for item in gateway.openai.conversations.items.list(conversation.id)] == [
        "assistant",
        "user",
    ]
    with pytest.raises(openai.BadRequestError, match="completed already"):
        gateway.openai.responses.cancel(queued.id)


def test_a_stream_is_resumed_from_any_event(gateway, upstream, gate):
    upstream.will(Reply(TEXT, gate=gate, gate_after=4))
    with start(gateway, stream=True) as stream:
        first = list(islice(stream, 6))
    response_id, retrieve = first[0].response.id, gateway.openai.responses.retrieve
    rest = retrieve(response_id, stream=True, starting_after=5)
    gate.set()
    events = first + list(rest)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert text_of(events) == TEXT
    assert events[-1].response == retrieve(response_id)
    for seen in (0, 7, len(events) - 2, len(events) - 1):
        assert list(retrieve(response_id, stream=True, starting_after=seen)) == events[seen + 1 :]
    with gateway.openai.responses.stream(response_id=response_id) as helper:
        assert helper.get_final_response().output_text == TEXT


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_stopping_it_closes_the_upstream_and_charges_for_what_was_done(gateway, upstream, action):
    upstream.will(Reply(TEXT, stall_after=4))
    stream = start(gateway, stream=True)
    response_id = begun(stream)
    answer = getattr(gateway.openai.responses, action)(response_id)
    assert upstream.requests[0].hung_up.wait(30)
    assert len(eventually(lambda: charges(gateway))) == 1
    if action == "cancel":
        assert answer.status == ended(gateway, response_id).status == "cancelled"
        assert list(stream)[-1].response == gateway.openai.responses.cancel(response_id)
    stream.close()


def test_a_fault_fails_it_for_nothing(gateway, upstream):
    upstream.will(Reply(status=500, json={"error": {"message": "down"}}))
    last = list(start(gateway, stream=True))[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")
    assert charges(gateway) == []
    assert gateway.deployment.customer("0").ask("responses", background=True).status_code == 429


@pytest.mark.parametrize(("breaks", "status"), [(2, "completed"), (3, "failed")])
def test_a_broken_stream_starts_again_as_often_as_a_request_is_retried(
    serve, upstream, breaking, breaks, status
):
    customer = serve()
    upstream.will(*[breaking(3, "An answer that is lost.")] * breaks, Reply(TEXT, usage=USAGE))
    response = list(start(customer, stream=True))[-1].response
    assert (response.status, len(upstream.requests), customer.account()["held"]) == (status, 3, "0")
    if status == "completed":
        assert text_of(customer.openai.responses.retrieve(response.id, stream=True)) == TEXT
    paid = [(response.id.removeprefix("resp_") + ".3", Decimal("0.002"))]
    assert charges(customer) == (paid if status == "completed" else [])


def test_a_fault_before_any_output_gets_no_second_round_of_retries(serve, upstream):
    customer, upstream.default = serve(), Reply(status=500)
    assert (ended(customer, start(customer).id).status, len(upstream.requests)) == ("failed", 3)


def test_it_finishes_once_and_is_charged_once_when_its_worker_is_killed(launch, upstream):
    upstream.will(Reply("An answer that is lost.", stall_after=4), Reply(TEXT, usage=USAGE))
    first = launch(config_for(upstream))
    customer = first.customer()
    with start(customer, stream=True) as stream:
        response_id = begun(stream)
    first.kill()
    with first.transaction() as tx:
        tx.run("update jobs set due_at = 0")  # as when its lease has run out
    customer = Customer(launch(config_for(upstream)), customer.team, customer.key)
    assert ended(customer, response_id).output_text == TEXT
    events = list(customer.openai.responses.retrieve(response_id, stream=True))
    assert text_of(events) == TEXT
    assert [event.type for event in events].count("response.completed") == 1
    assert charges(customer) == [(response_id.removeprefix("resp_") + ".2", Decimal("0.002"))]
    assert len(upstream.requests) == 2
