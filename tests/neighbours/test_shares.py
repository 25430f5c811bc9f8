"""Teams' shares of the tokenizer, of the places for jobs, of free routes and of the log."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from support import batches
from support.documents import embed_topics, embedding_config
from support.gateway import PROMPT, config_for, eventually
from support.upstream import Reply
from tollway.gateway.billing.rate_limits import LOGGED_REFUSALS
from tollway.gateway.context import counter, vocabulary
from tollway.gateway.limits import limiter
from tollway.gateway.resources.registry import RUNNERS

COUNT = "/v1/messages/count_tokens"


def test_work_that_fails_gives_its_thread_back():
    async def fail_often():
        share = limiter.Share(limiter.Limiter(0), 1)
        for _ in range(limiter.THREADS):
            with pytest.raises(ZeroDivisionError):
                await share.run(lambda: 1 / 0)
        return await share.run(lambda: 1)

    assert asyncio.run(fail_often()) == 1


def test_a_tokenizer_never_sees_more_than_a_piece_of_unbroken_text():
    seen = []
    count = partial(vocabulary._count_in_pieces, lambda text: seen.append(len(text)) or len(text))
    assert count("x" * 10**6) == 10**6
    assert max(seen) == vocabulary.PIECE + vocabulary.OVERLAP


def test_free_counts_keep_no_other_count_waiting(deploy, upstream, gate, monkeypatch):
    measure, stuck = counter.measure, []

    def measure_slowly(request, count):
        if "slow" in str(request.messages):
            stuck.append(request)
            gate.wait()
        return measure(request, count)

    monkeypatch.setattr(counter, "measure", measure_slowly)
    deployment = deploy(config_for(upstream, context_window=4000))
    greedy, other = deployment.customer(), deployment.customer()
    body = {"model": "m", "messages": [{"role": "user", "content": "slow"}]}
    with ThreadPoolExecutor(10) as pool:
        try:
            counts = [pool.submit(greedy.http.post, COUNT, json=body) for _ in range(10)]
            eventually(lambda: len(stuck) == limiter.THREADS_A_TEAM)
            for customer in (other, greedy):
                assert customer.ask("chat", "word " * 1000).status_code == 200  # more bytes than the window
            assert other.http.post(COUNT, json={"model": "m", "messages": PROMPT}).status_code == 200
            assert len(stuck) == limiter.THREADS_A_TEAM
        finally:
            gate.set()
    assert [each.result().status_code for each in counts] == [200] * 10


@pytest.mark.parametrize("runner", RUNNERS, ids=lambda runner: runner.kind.name)
def test_teams_that_fill_every_place_leave_room_for_the_next_but_places_are_bounded(runner):
    running = Counter()
    for team in range(1000):
        while running[team] < runner.places_for_a_team(running):
            running[team] += 1
    assert running[0] == runner.concurrency
    assert running[1] >= runner.concurrency // 2
    assert all(running[team] for team in range(6))
    assert running.total() == runner.concurrency + max(8, runner.concurrency)


def test_slow_files_keep_no_other_team_s_from_being_indexed(deploy, upstream, gate):
    upstream.default = lambda seen: embed_topics(seen, gate=gate if "slow" in str(seen.body) else None)
    deployment = deploy(embedding_config(upstream))
    greedy, other = deployment.customer().openai, deployment.customer().openai
    store = greedy.vector_stores.create()
    for _ in range(3):
        greedy.vector_stores.files.upload(vector_store_id=store.id, file=("a.txt", b"slow"))
    eventually(lambda: len(upstream.requests) == 2)

    own = other.vector_stores.create()
    other.vector_stores.files.upload(vector_store_id=own.id, file=("a.txt", b"hello world"))
    eventually(lambda: other.vector_stores.retrieve(own.id).file_counts.completed)
    assert greedy.vector_stores.retrieve(store.id).file_counts.in_progress == 3
    assert len(upstream.requests) == 3


def test_waiting_runs_keep_no_other_team_s_from_starting(deploy, upstream, gate, monkeypatch):
    runner = next(each for each in RUNNERS if "assistants" in each.work.__module__)
    monkeypatch.setitem(vars(runner), "concurrency", 3)
    upstream.default = lambda seen: Reply(gate=gate if "slow" in str(seen.body) else None)
    deployment = deploy(config_for(upstream))

    def start(customer, text):
        assistant = customer.http.post("/v1/assistants", json={"model": "m"}).json()
        body = {"assistant_id": assistant["id"], "thread": {"messages": [{"role": "user", "content": text}]}}
        run = customer.http.post("/v1/threads/runs", json=body).json()
        return lambda: customer.http.get(f"/v1/threads/{run['thread_id']}/runs/{run['id']}").json()["status"]

    greedy = deployment.customer()
    waiting = [start(greedy, "slow") for _ in range(5)]
    eventually(lambda: len(upstream.requests) == 3)
    status = start(deployment.customer(), "quick")
    eventually(lambda: status() == "completed")
    assert Counter(each() for each in waiting) == {"in_progress": 3, "queued": 2}


def test_a_team_s_request_limit_covers_free_and_storage_routes_but_spares_polls(gateway):
    customer = gateway.deployment.customer("1", "--rpm", "4")
    http = customer.http
    batch = batches.start(customer, batches.jsonl(batches.numbered(1)))  # two requests
    requests = [
        partial(http.post, COUNT, json={"model": "m", "messages": PROMPT}),
        partial(http.get, "/v1/files"),
        partial(http.get, "/v1/models"),
        partial(http.post, "/v1/threads", json={}),
    ]
    answers = [request() for request in requests * 2]
    assert [answer.status_code for answer in answers] == [200] * 2 + [429] * 6
    assert 0 < int(answers[-1].headers["retry-after"]) <= 60
    with customer.deployment.transaction() as tx:  # later refusals write nothing
        assert tx.one("select used from quotas where policy = 'free requests'").used == 5

    assert {http.get(f"/v1/batches/{batch.id}").status_code for _ in range(20)} == {200}
    assert customer.ask().status_code == 200
    assert gateway.http.get("/v1/files").status_code == 200


def test_polls_have_a_limit_too(gateway, monkeypatch):
    monkeypatch.setattr("tollway.server.http.access.LEAST_POLLS", 0)
    http = gateway.deployment.customer("1", "--rpm", "1").http
    assert [http.get("/v1/batches/none").status_code for _ in range(11)] == [404] * 10 + [429]


def test_a_burst_of_refusals_is_counted_whole_but_logged_in_part(serve):
    customer = serve()
    burst = [customer.ask(model="none") for _ in range(3 * LOGGED_REFUSALS)]
    another_kind = customer.http.post("/v1/chat/completions", content=b"{")
    logged = {row["inference_id"] for row in customer.log()}
    assert logged == {each.headers["inference-id"] for each in [*burst[:LOGGED_REFUSALS], another_kind]}

    admin = customer.deployment.run("keys", "create", "--admin").strip()
    metrics = customer.http.get("/metrics", headers={"authorization": f"Bearer {admin}"}).text
    totals = [line for line in metrics.splitlines() if line.startswith("tollway_requests_total")]
    assert sum(float(line.split()[-1]) for line in totals) == len(burst) + 1
