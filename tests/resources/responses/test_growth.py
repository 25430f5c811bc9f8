"""Long histories and long waits cost the store no more than short ones. Nothing here is timed."""

from collections import Counter
from contextlib import ExitStack, suppress

import openai
import pytest

from support.crowd import Crowd
from support.gateway import Customer, config_for, eventually
from support.upstream import Reply, Tokens
from tollway.gateway.resources import credit_waits, feeds
from tollway.gateway.resources.jobs import Job
from tollway.gateway.resources.objects import Repository, Storage
from tollway.gateway.resources.registry import KINDS
from tollway.gateway.resources.responses import segments
from tollway.gateway.resources.responses.records import RESPONSES
from tollway.gateway.store import changes
from tollway.gateway.store.rows import NO_LABELS

pytestmark = pytest.mark.both_stores


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of functions, by name."""
    counts = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([name]) or function(*given))
        return counts

    return count


def rest(counts, name, times):
    goal = counts[name] + times
    eventually(lambda: counts[name] >= goal)


@pytest.fixture
def statements_of(monkeypatch, store_kind):
    """Those that a call has run on stored objects. On PostgreSQL each is a round trip."""
    import psycopg

    from tollway.gateway.store.sqlite import SQLite

    sent, execute, connect = [], psycopg.Cursor.execute, SQLite.connect

    def traced(backend):
        connection = connect(backend)
        connection.set_trace_callback(sent.append)
        return connection

    monkeypatch.setattr(SQLite, "connect", traced)
    monkeypatch.setattr(
        psycopg.Cursor, "execute", lambda *given, **more: sent.append(given[1]) or execute(*given, **more)
    )

    def of(call):
        sent.clear()
        assert call().status_code == 200
        statements = ";".join(map(str, sent)).split(";")  # polls of several tables travel together
        return sum("objects" in each and "kind =" in each for each in statements)

    return of


def test_a_turn_after_2000_responses_reads_as_often_as_one_after_two(statements_of, serve, upstream):
    customer = serve(context_window=10**6)
    first = customer.openai.responses.create(model="m", input="Turn 0", store=True)
    second = customer.openai.responses.create(
        model="m", input="Go on", store=True, previous_response_id=first.id
    )

    def turn(text):
        return lambda: customer.ask("responses", text, store=True, previous_response_id=second.id)

    short = statements_of(turn("After two"))
    # As 2,000 turns would leave it, without their time.
    with customer.deployment.transaction() as tx:
        repo = Repository(tx, tx.team_named(customer.team).id, 2**30, KINDS, None, NO_LABELS)
        stored = repo.get(RESPONSES, second.id)
        rows, previous = [], stored.private["input"]
        for number in range(2000):
            name = f"seg_{number:032x}"
            items = f'[{{"role": "user", "content": "Turn {number + 1}{" of many" * 20}"}}]'
            rows += [
                (
                    repo.team_id,
                    segments.SEGMENTS.name,
                    "",
                    name,
                    f'{{"previous": "{previous}", "users": 1}}',
                    60,
                ),
                (repo.team_id, segments.CONTENTS.name, name, "items", items, len(items)),
            ]
            previous = name
        tx.connection.executemany(
            """insert into objects (team_id, kind, parent, id, data, size, private, blob_size)
            values (?, ?, ?, ?, ?, ?, '{}', 0)""",
            rows,
        )
        stored.private["input"] = previous
        repo.save(stored)
    assert customer.ask("responses", "Keep it", store=True, previous_response_id=second.id).is_success
    said = str(upstream.requests[-1].body["messages"])
    assert 0 < said.index("Turn 0") < said.index("Turn 1 ") < said.index("Turn 2000 ") < said.index("Keep it")
    assert said.count("Turn ") == 2001
    assert 0 < statements_of(turn("After many")) <= short


def test_a_long_conversation_is_read_as_often_as_a_short_one(statements_of, serve):
    customer = serve()
    conversation = customer.openai.conversations.create().id

    def turn(length):
        items = [{"role": "user", "content": f"Item {number} of {length}"} for number in range(length)]
        return lambda: customer.ask("responses", items, conversation=conversation)

    turn(2)()
    short = statements_of(turn(1))
    turn(300)()
    assert 0 < statements_of(turn(1)) <= short


def test_silent_streams_are_not_woken_and_another_worker_s_are_woken_by_its_events(
    deploy, upstream, gate, calls, monkeypatch
):
    monkeypatch.setattr(changes, "QUIET_POLL", 0.02)
    monkeypatch.setattr(feeds, "LONGEST_SLEEP", 10**6)
    calls(Storage, "read")
    calls(Job, "write")
    counts = calls(changes.Changes, "poll")
    first = deploy(config_for(upstream))
    customer = first.customer()
    upstream.default = Reply("Seven in A", gate=gate, gate_after=3)
    with ExitStack() as streams:
        create = customer.openai.responses.create
        near = [
            streams.enter_context(create(model="m", input="Bins?", background=True, stream=True))
            for _ in range(5)
        ]
        ids = [next(stream).response.id for stream in near]
        eventually(lambda: len(upstream.requests) == 5)
        elsewhere = Customer(deploy(config_for(upstream), first.data), customer.team, customer.key).openai
        far = [streams.enter_context(elsewhere.responses.retrieve(each, stream=True)) for each in ids]

        def is_quiet():
            before = counts["read"], counts["write"]
            rest(counts, "poll", 150)  # over a second
            return before == (counts["read"], counts["write"])

        eventually(is_quiet)
        elsewhere.responses.cancel(ids[0])
        assert [list(each)[-1].type for each in (near[0], far[0])] == ["response.incomplete"] * 2
        elsewhere.responses.delete(ids[1])
        with suppress(openai.APIError):  # it is cancelled and then deleted, and a reader may see either
            assert list(near[1])[-1].type == "response.incomplete"
        gate.set()
        assert {list(each)[-1].type for each in (*near[2:], *far[2:])} == {"response.completed"}


def test_jobs_that_wait_for_credit_rest_until_they_fit(deploy, upstream, gate, calls, monkeypatch):
    monkeypatch.setattr(credit_waits, "POLL_EVERY", 0.02)
    calls(Job, "charging")
    counts = calls(credit_waits, "wake_those_that_fit")
    server = deploy(config_for(upstream, "vllm"))
    customer, upstream.default = server.customer("0.0003"), Reply(usage=Tokens(1, 1), gate=gate)
    doomed = Customer(server, customer.team, server.run("keys", "create", "--team", customer.team).strip())
    results = Crowd([server.url], customer.key, 12, dialect="responses", background=True).wait()
    assert {each.status for each in results} == {200}

    def waiting():
        with server.transaction() as tx:
            return tx.one("select count(*) from jobs where needed is not null")[0]

    eventually(lambda: waiting() == 11)
    stopped = doomed.ask("responses", background=True).json()["id"]
    eventually(lambda: waiting() == 12)
    attempts = counts["charging"]
    rest(counts, "wake_those_that_fit", 100)  # longer than a refusal's Retry-After
    assert (counts["charging"], len(upstream.requests)) == (attempts, 1)

    server.run("keys", "revoke", doomed.key)
    eventually(lambda: customer.openai.responses.retrieve(stopped).status == "failed")
    server.run("teams", "credit", customer.team, "0.00045")
    eventually(lambda: len(upstream.requests) == 3)
    gate.set()
    eventually(lambda: len(upstream.requests) == 12 and customer.account()["held"] == "0", 90)
    assert "Clean" in server.run("audit")
