"""On PostgreSQL, a write waits only for the teams whose rows it needs."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest

from support.crowd import Crowd
from support.gateway import Customer, config_for, eventually
from support.upstream import Reply
from tollway.gateway import clock
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import ledger, retention
from tollway.gateway.resources import scheduler
from tollway.gateway.store import account_change, jobs
from tollway.gateway.store.database import Store

pytestmark = pytest.mark.both_stores
WAITING = "select 1 from pg_locks l join pg_database d on d.oid = l.database where not granted and datname = current_database()"


@pytest.fixture(autouse=True)
def _only_postgres(store_kind):
    if store_kind != "postgres":
        pytest.skip("SQLite has one writer.")


@pytest.fixture
def server(deploy, upstream):
    return deploy(config_for(upstream))


@pytest.fixture
def store(server):
    with closing(Store(server.database)) as store:
        yield store


@pytest.fixture
def operator(server):
    return Customer(server, None, server.run("keys", "create", "--admin").strip()).http


def id_of(store, customer):
    with store.transaction(write=False) as tx:
        return tx.team_named(customer.team).id


@contextmanager
def busy(store, team_id):
    """Another replica is in the middle of a commit for the team."""
    with closing(store.backend.connect()) as connection:
        store.backend.begin_write(connection, [team_id])
        connection.execute("set local idle_in_transaction_session_timeout = 0")
        yield connection
        connection.execute("commit")


def test_a_job_is_taken_renewed_and_ended_while_another_team_is_busy(
    deploy, upstream, gate, called, monkeypatch
):
    monkeypatch.setattr(scheduler, "RENEW_EVERY", 0.05)
    server, renewed = deploy(config_for(upstream)), called(jobs, "renew_all")
    other, customer = server.customer(), server.customer()
    upstream.will(Reply(gate=gate))
    with closing(Store(server.database)) as store, busy(store, id_of(store, other)):
        started = customer.openai.responses.create(model="m", input="Hello", background=True)
        assert renewed.wait(30)
        gate.set()
        eventually(lambda: customer.openai.responses.retrieve(started.id).status == "completed")


def test_accounts_are_managed_and_kept_up_while_another_team_is_busy(server, store, operator):
    other, customer = server.customer(), server.customer()
    team, charged = f"/admin/teams/{customer.team}", customer.ask().headers["inference-id"]
    with busy(store, id_of(store, other)):
        key = operator.post(f"{team}/keys", json={}).json()["id"]
        for method, path, body in [
            ("POST", "/admin/teams", {"name": "new"}),
            ("PATCH", team, {"rpm": 100}),
            ("POST", f"{team}/top-ups", {"amount": "1", "reference": "a"}),
            ("POST", f"{team}/adjustments", {"inference_id": charged, "note": "A refund", "reference": "b"}),
            ("POST", "/admin/users", {"email": "a@example.com", "team": customer.team, "budget": "5"}),
            ("POST", f"/admin/keys/{key}/rotate", {}),
        ]:
            response = operator.request(method, path, json=body)
            assert response.is_success, (path, response.text)
        server.run("keys", "revoke", str(key))
        server.run("users", "disable", "a@example.com")
        file = customer.openai.files.create(file=("a.txt", b"text"), purpose="assistants")
        customer.openai.files.delete(file.id)
        server.run("teams", "suspend", customer.team)

        async def keep_up():
            await store.write(ledger.sweep, clock.now())
            await retention.prune_log(store, 1)

        asyncio.run(keep_up())
    assert "Clean" in server.run("audit")


def test_a_change_that_is_under_way_keeps_no_other_team_waiting(server, store):
    other, customer = server.customer(), server.customer()
    with store.transaction() as tx:
        tx.run("set local idle_in_transaction_session_timeout = 0")
        accounts.set_limits(tx, other.team, {"rpm": 5})
        assert customer.ask().status_code == customer.ask("responses", store=True).status_code == 200
        assert customer.http.get("/api/ready").status_code == 200


def test_a_change_sees_the_charge_that_it_waited_for(server, store, operator):
    customer = server.customer("1")
    with ThreadPoolExecutor() as pool:
        with busy(store, team_id := id_of(store, customer)) as connection:
            connection.execute("update teams set spent = credit where id = ?", [team_id])
            body = {"amount": "-1", "note": "All of it", "reference": "a"}
            taking = pool.submit(operator.post, f"/admin/teams/{customer.team}/adjustments", json=body)
            eventually(lambda: connection.execute(WAITING).fetchall())
        assert taking.result().json()["error"]["code"] == "balance_too_low"


@pytest.mark.parametrize("most_locks", [account_change.MAX_LOCKS, 1])
def test_a_commit_gives_way_to_a_change_that_takes_its_locks_out_of_order(
    server, store, monkeypatch, most_locks
):
    monkeypatch.setattr(account_change, "MAX_LOCKS", most_locks)
    low, high = (id_of(store, server.customer()) for _ in range(2))
    has_written = threading.Event()

    def commit_for_both():
        with closing(store.backend.connect()) as connection:
            store.backend.begin_write(connection, [low, high])
            connection.execute("commit")
            has_written.set()

    with ThreadPoolExecutor() as pool:
        with store.transaction() as tx:
            tx.team(high)
            committing = pool.submit(commit_for_both)
            eventually(lambda: tx.one(WAITING))
            tx.team(low)
            assert not has_written.is_set()
        committing.result()


def test_a_change_takes_no_lock_for_what_it_creates_and_never_more_than_the_server_has_room_for(
    store, monkeypatch
):
    monkeypatch.setattr(account_change, "MAX_LOCKS", 5)
    locks = "select mode from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()"
    with store.transaction() as tx:
        teams = [accounts.create_team(tx, f"team {number}", 1) for number in range(20)]
        assert len(tx.run(locks).fetchall()) == 2
    with store.transaction() as tx:
        assert [tx.team(team.id) for team in teams] == teams
        assert len(tx.run(locks).fetchall()) == 2 + 5 + 1


def test_refunds_and_budgets_stay_exact_beside_two_replicas_charges(server, deploy, upstream, operator):
    second, teams = deploy(config_for(upstream), server.data), [server.customer(), server.customer()]
    for customer in teams:
        body = {"email": "a@example.com", "team": customer.team, "budget": "50"}
        person = operator.post("/admin/users", json=body).json()["id"]
    keys = [
        server.run("keys", "create", "--team", each.team, "--owner", "a@example.com").strip()
        for each in teams
    ]
    crowds = [Crowd([server.url, second.url], key, 10**5, at_once=4) for key in keys]
    for number in range(20):
        crowd, team = crowds[number % 2], teams[number % 2].team
        eventually(lambda crowd=crowd, number=number: len(crowd.results) > number)
        body = {"inference_id": crowd.results[number].headers["inference-id"], "note": "A refund"}
        body["reference"] = str(number)
        assert operator.post(f"/admin/teams/{team}/adjustments", json=body).is_success
        assert operator.patch(f"/admin/users/{person}", json={"budget": str(50 + number)}).is_success
    for crowd in crowds:
        crowd.stopping = True
    assert {each.status for crowd in crowds for each in crowd.wait()} == {200}
    assert "Clean" in server.run("audit")
    charges = [Decimal(row["cost"]) for customer in teams for row in customer.log()]
    shown = operator.get(f"/admin/users/{person}").json()
    assert (shown["budget"], Decimal(shown["budget_used"])) == ("69", sum(charges) - 20 * charges[0])
