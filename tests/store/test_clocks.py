"""Clocks that differ between replicas, or that jump."""

import pytest

from support.gateway import Customer, config_for
from tollway.gateway import clock
from tollway.gateway.billing.ledger import PRESUMED_DEAD, sweep
from tollway.gateway.resources import objects
from tollway.gateway.store import jobs
from tollway.gateway.store.rows import Hold

pytestmark = pytest.mark.both_stores
HOUR = 3600


@pytest.fixture
def on_a_slower_replica(move_clock, monkeypatch):
    def switch():
        move_clock(-0.5)
        monkeypatch.setattr(objects, "_last_timestamp", 0)  # which each process has of its own

    return switch


def test_objects_stand_in_the_order_in_which_the_store_took_them(gateway, on_a_slower_replica):
    client, texts = gateway.openai, ["one", "two", "three"]
    conversation = client.conversations.create().id
    for text in texts:
        client.conversations.items.create(conversation, items=[{"role": "user", "content": text}])
        client.files.create(file=(text, b"a"), purpose="user_data")
        on_a_slower_replica()
    client.responses.create(model="m", input="four", conversation=conversation)
    items = client.conversations.items.list(conversation, order="asc")
    assert [item.content[0].text for item in items] == [*texts, "four", "Done"]
    assert [file.filename for file in client.files.list(order="asc")] == texts


def test_a_clock_that_was_an_hour_ahead_locks_nobody_out(deploy, upstream, move_clock):
    deployment = deploy(config_for(upstream) | {"trial": {"enabled": True, "pool": "1"}})
    customer, stranger = (
        deployment.customer("1", "--rpm", "2", "--tpm", "9999"),
        Customer(deployment, None, "x"),
    )

    def statuses():
        asked = [
            customer.ask,
            lambda: customer.http.get("/v1/files"),
            lambda: stranger.http.post("/api/agent-key"),
        ]
        return [[ask().status_code for _ in range(4)] for ask in asked]

    move_clock(HOUR)
    usual = statuses()
    assert usual == [[200, 200, 429, 429], [200, 200, 429, 429], [200, 200, 200, 429]]
    move_clock(-HOUR)
    assert statuses() == usual


def test_what_a_dead_worker_dated_ahead_does_not_wait_for_that_time(gateway):
    now = clock.now()
    with gateway.deployment.transaction() as tx:
        key = tx.all_keys()[-1]
        tx.mark_alive("dead", now + HOUR)
        tx.add_hold(Hold("inf_1", "dead", key.team.id, key.id, now + HOUR, "test", None, 0, None, False))
        jobs.add(tx, "test", "", "a", key.team.id, key.id, now + HOUR)
        sweep(tx, now)
        assert [hold.inference_id for hold in tx.orphaned_holds(now + PRESUMED_DEAD)] == ["inf_1"]
        assert jobs.is_due(tx, "test", now + 61)
        jobs.remove(tx, "test", "", "a")
