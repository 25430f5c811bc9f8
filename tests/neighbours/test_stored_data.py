"""What a team has stored or queued takes no more of a worker than what it sends."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.console import Visitor
from support.gateway import config_for, eventually
from support.upstream import Reply
from tollway.gateway.billing import statements
from tollway.gateway.limits import limiter
from tollway.gateway.store import objects
from tollway.gateway.store.transaction import Transaction

MIB = 2**20
PNG = b"\x89PNG" + bytes(18 * MIB)


def in_a_conversation(customer):
    items = [{"role": "user", "content": "word " * (24 * MIB // 10)}] * 2
    return {"conversation": customer.http.post("/v1/conversations", json={"items": items}).json()["id"]}


def in_a_file(customer):
    file_id = customer.openai.files.create(file=("a.png", PNG), purpose="vision").id
    return {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": file_id}]}]}


def ask(customer, fields):
    return customer.http.post(
        "/v1/responses", json={"model": "m", "input": "Hi", "max_output_tokens": 9} | fields
    )


@pytest.fixture
def small_worker(deploy, upstream):
    config = config_for(upstream, context_window=10**8, price={"input": "0.001", "output": "1"})
    return deploy(config | {"server": {"body_memory_mb": 128}})


@pytest.mark.parametrize("store", [in_a_conversation, in_a_file])
def test_it_is_not_loaded_for_a_team_that_cannot_pay(small_worker, monkeypatch, store):
    broke, sizes, stored = small_worker.customer("0"), [], objects._stored
    fields = store(broke)
    monkeypatch.setattr(objects, "_stored", lambda row: sizes.append(len(row.data)) or stored(row))
    monkeypatch.setattr("tollway.gateway.resources.attachments.open_file", None)  # a call would be a 500
    for background in (False, True):
        assert ask(broke, fields | {"background": background}).json()["error"]["code"] == "insufficient_quota"
    assert sum(sizes) < MIB


@pytest.mark.parametrize("store", [in_a_conversation, in_a_file])
def test_it_fills_only_its_team_s_share_of_the_memory(small_worker, upstream, gate, monkeypatch, store):
    monkeypatch.setattr(limiter, "ROOM_TIMEOUT", 0.2)
    greedy, other = small_worker.customer(), small_worker.customer()
    fields, running = store(greedy), []
    upstream.default = lambda seen: Reply(gate=gate if len(seen.content) > MIB else None)
    with ThreadPoolExecutor(2) as pool:
        try:
            running.append(pool.submit(ask, greedy, fields))
            eventually(lambda: upstream.requests)
            running.append(pool.submit(ask, greedy, fields))
            eventually(lambda: len(upstream.requests) == 2 or running[1].done())
            assert ask(greedy, fields).json()["error"]["code"] == "too_many_bytes_in_flight"
            assert other.ask("chat", "word " * 100_000).status_code == 200
        finally:
            gate.set()
    assert running[0].result().status_code == ask(greedy, fields).status_code == 200


def test_background_jobs_wait_for_memory_too(small_worker, upstream, gate, monkeypatch):
    customer, refused, reserve = small_worker.customer(), threading.Event(), limiter.Share.reserve
    first = ask(customer, {"input": "word " * (24 * MIB // 5), "store": True}).json()["id"]

    async def reserve_at_once(share, size, caller):
        if not share._limiter.memory.has_room(share.team_id, size):
            refused.set()
        await reserve(share, size, caller)

    monkeypatch.setattr(limiter.Share, "reserve", reserve_at_once)
    upstream.reset()
    upstream.default = Reply(gate=gate)
    with ThreadPoolExecutor(3) as pool:
        asked = [
            pool.submit(ask, customer, {"previous_response_id": first, "background": True}) for _ in range(3)
        ]
        assert refused.wait(30)
        assert len(upstream.requests) <= 2
        gate.set()
    for path in (f"/v1/responses/{each.result().json()['id']}" for each in asked):
        eventually(lambda path=path: customer.http.get(path).json()["status"] == "completed")


def test_adding_items_with_ids_does_not_read_through_the_conversation(gateway, monkeypatch):
    def items(start):
        return {
            "items": [{"role": "user", "content": "a", "id": f"msg_{n}"} for n in range(start, start + 20)]
        }

    path = f"/v1/conversations/{gateway.http.post('/v1/conversations', json={}).json()['id']}/items"
    steps, run = [], Transaction.run

    def counted(tx, statement, *values):
        tx.connection.set_progress_handler(lambda: steps.append(1), 10)
        return run(tx, statement, *values)

    def steps_to_add(start):
        steps.clear()
        with monkeypatch.context() as patch:
            patch.setattr(
                Transaction,
                "run",
                lambda tx, statement, *values: (counted if "tag = ?" in statement else run)(
                    tx, statement, *values
                ),
            )
            assert gateway.http.post(path, json=items(start)).status_code == 200
        return len(steps)

    short = steps_to_add(0)
    for start in range(20, 1000, 20):
        gateway.http.post(path, json=items(start))
    assert 0 < steps_to_add(1000) < 3 * short


def test_slow_statements_keep_no_other_read_waiting(serve, gate, monkeypatch):
    greedy, stuck, read = serve(), [], statements.read_statement
    monkeypatch.setattr(
        statements, "read_statement", lambda *given: stuck.append(1) or (gate.wait() and read(*given))
    )
    visitor, other = Visitor(greedy.deployment, greedy.key), greedy.deployment.customer()
    with ThreadPoolExecutor(40) as pool:
        try:
            pages = [pool.submit(visitor.get, "/console/statement") for _ in range(40)]
            eventually(lambda: len(stuck) == limiter.READS_A_TEAM)
            for customer in (other, greedy):
                first = ask(customer, {"store": True}).json()["id"]
                assert ask(customer, {"previous_response_id": first}).status_code == 200
            assert other.http.get("/v1/files").status_code == 200
            assert len(stuck) == limiter.READS_A_TEAM
        finally:
            gate.set()
    assert {page.result().status_code for page in pages} == {200}


@pytest.mark.parametrize("whose", ["team", "key"])
def test_background_responses_are_accepted_no_faster_than_they_may_run(gateway, whose):
    limit = ("--rpm", "3")
    customer = gateway.deployment.customer(
        "1", *limit * (whose == "team"), key_options=limit * (whose == "key")
    )
    answers = [ask(customer, {"background": True}) for _ in range(6)]
    assert [answer.status_code for answer in answers] == [200] * 3 + [429] * 3
    assert 0 < int(answers[-1].headers["retry-after"]) <= 60
    eventually(lambda: sum(row["cost"] != "0" for row in customer.log()) == 3)


def test_jobs_that_meet_a_limit_wait_together(serve, upstream, gate):
    customer = serve().deployment.customer("1", "--tpm", "100")
    upstream.default = Reply(gate=gate)
    asked = [ask(customer, {"background": True, "max_output_tokens": 60}) for _ in range(10)]
    assert {answer.status_code for answer in asked} == {200}

    def waits():
        with customer.deployment.transaction() as tx:
            rows = tx.run("select due_at from jobs where token is null").fetchall()
        return len(rows) == 9 and [row.due_at for row in rows]

    eventually(lambda: (times := waits()) and min(times) > asked[0].json()["created_at"] + 50)
    assert len(upstream.requests) == 1
