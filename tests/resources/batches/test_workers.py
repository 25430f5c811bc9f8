"""Batches across crashes, restarts and several workers: each line is answered once and charged once."""

from collections import Counter
from unittest.mock import AsyncMock

import pytest

from support.batches import counts, ended, numbered, prompt_of, results, run, start, until
from support.gateway import Customer, config_for, eventually
from support.upstream import Reply
from tollway.gateway.resources import jobs, scheduler
from tollway.gateway.resources.batches import worker


def at(deployment, customer):
    return Customer(deployment, customer.team, customer.key)


def end_leases(deployment):
    """Spares the test the wait."""
    with deployment.transaction() as tx:
        tx.run("update jobs set due_at = 0")


def assert_once_each(customer, *batches):
    paid_for = []
    for batch in batches:
        answers = results(customer, batch.output_file_id)
        total = batch.request_counts.total
        assert (batch.status, counts(batch)) == ("completed", (total, total, 0))
        assert [answer["custom_id"] for answer in answers] == [f"n{number}" for number in range(total)]
        paid_for += [answer["response"]["request_id"] for answer in answers]
    charged = [entry["inference_id"] for entry in customer.log() if entry["cost"] != "0"]
    assert sorted(charged) == sorted(paid_for)
    assert customer.deployment.run("audit").startswith("Clean")


@pytest.mark.both_stores
def test_a_batch_goes_on_after_kill_9(launch, deploy, upstream, gate):
    first = launch(config_for(upstream))
    customer = first.customer()
    upstream.will(*[Reply()] * 20)
    upstream.default = Reply(gate=gate)
    batch = start(customer, numbered(450))
    until(customer, batch, lambda current: counts(current)[1] == 20 and len(upstream.requests) == 28)
    first.kill()
    gate.set()

    # The second is killed at no chosen moment, with results on their way to the store.
    end_leases(first)
    second = launch(config_for(upstream))
    eventually(lambda: len(upstream.requests) > 150)
    second.kill()

    end_leases(first)
    customer = at(deploy(config_for(upstream), first.data), customer)
    assert_once_each(customer, ended(customer, batch))
    assert 450 + 8 <= len(upstream.requests) <= 450 + 2 * 8


@pytest.mark.both_stores
def test_two_workers_share_batches_and_ask_for_no_line_twice(launch, deploy, upstream, gate):
    first = launch(config_for(upstream))
    second = deploy(config_for(upstream), first.data)
    customer = first.customer()
    upstream.default = Reply(gate=gate)
    batches = [start(at(deployment, customer), numbered(20)) for deployment in (first, second) * 3]
    eventually(lambda: len(upstream.requests) == 6 * 8)  # one worker runs only four batches
    gate.set()
    assert_once_each(customer, *(ended(customer, batch) for batch in batches))
    assert set(Counter(map(prompt_of, upstream.requests)).values()) == {6}


def test_a_worker_that_was_only_slow_neither_records_nor_charges_its_answers(serve, upstream, gate):
    customer = serve()
    upstream.will(*[Reply("late", gate=gate)] * 3)
    batch = start(customer, numbered(3))
    eventually(lambda: len(upstream.requests) == 3)
    with customer.deployment.transaction() as tx:
        tx.run("update jobs set due_at = 0, token = null")
    batch = ended(customer, batch)

    gate.set()
    eventually(lambda: len(customer.log()) == 6)
    assert_once_each(customer, batch)
    assert "late" not in customer.openai.files.content(batch.output_file_id).text
    assert customer.account()["held"] == "0"


def test_a_stopped_gateway_hands_its_batch_over_at_once(deploy, upstream, gate):
    first = deploy(config_for(upstream))
    customer = first.customer()
    upstream.default = Reply(gate=gate)
    batch = start(customer, numbered(12))
    eventually(lambda: len(upstream.requests) == 8)
    first.stop()
    with first.transaction() as tx:
        assert tx.one("select token, failures from jobs") == (None, 0)

    gate.set()
    customer = at(deploy(config_for(upstream), first.data), customer)
    assert_once_each(customer, ended(customer, batch))


def test_batches_that_wait_for_a_limit_make_way_for_another_teams(serve, monkeypatch):
    monkeypatch.setattr(worker, "TIME_SLICE", 0)
    monkeypatch.setattr(scheduler, "RENEW_EVERY", 0.2)
    # No spare places, and no limit on the uploads.
    monkeypatch.setattr(jobs.Runner, "places_for_a_team", lambda _, running: 4 * (running.total() < 4))
    monkeypatch.setattr("tollway.server.http.access.limit_free_route", AsyncMock())
    customer = serve()
    limited = customer.deployment.customer("1", "--rpm", "2")
    waiting = [start(limited, numbered(2)) for _ in range(4)]
    assert_once_each(customer, run(customer, numbered(1)))
    assert [batch.status for batch in limited.openai.batches.list()] == ["in_progress"] * len(waiting)


def test_a_batch_that_is_cancelled_before_its_turn_accounts_for_every_line(serve, upstream, gate):
    customer = serve()
    upstream.default = Reply(gate=gate)
    *_, queued = (start(customer, numbered(2)) for _ in range(5))
    assert customer.openai.batches.cancel(queued.id).status == "cancelling"
    gate.set()
    batch = ended(customer, queued)
    assert (batch.status, counts(batch), batch.in_progress_at) == ("cancelled", (2, 0, 2), None)


def test_a_batch_whose_work_keeps_raising_ends_as_failed(serve, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_FAILURES", 2)
    monkeypatch.setattr(worker, "pages", None)
    batch = run(serve(), numbered(1))
    assert (batch.status, batch.errors.data[0].code) == ("failed", "internal_error")
