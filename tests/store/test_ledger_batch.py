"""Holds and settlements that commit together end as they would have one by one."""

import asyncio
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.stores import database_of
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import holds
from tollway.gateway.billing.audit import differences
from tollway.gateway.billing.claim import Claim
from tollway.gateway.billing.money import RateCard
from tollway.gateway.errors import Unauthorized
from tollway.gateway.store.database import Store
from tollway.gateway.store.ledger_batch import rows_for_budgets, rows_for_hold, rows_for_settlement
from tollway.gateway.store.rows import Entry

pytestmark = pytest.mark.both_stores
RATES = RateCard({"input": "0.000003", "output": "0.000007"})
TEAM_OF_KEY = {1: 1, 2: 1, 3: 2}


def stocked(folder):
    store = Store(database_of(Path(folder)))
    with store.transaction() as tx:
        limited = accounts.create_team(tx, "limited", 9000, tpm=1500, rpm=8)
        accounts.create_key(tx, limited)
        accounts.create_key(tx, limited, budget=3000)
        secret = accounts.create_key(tx, accounts.create_team(tx, "free", 4000))
        tx.run("update keys set owner_id = 1, user_budget = '8000'")
        return store, secret


def budget_rows(key):
    return rows_for_budgets(["person:1", f"user:{key}:"])


def admit(name, key, tokens, now=1000, loose=False):
    entry, claim = Entry(name, now, TEAM_OF_KEY[key], key, "test"), Claim(RATES, tokens, tokens, loose=loose)
    reads = rows_for_hold(key, [TEAM_OF_KEY[key]], now - 60) + budget_rows(key)
    return (
        key,
        partial(holds.admit, entry=entry, claim=claim, worker_id="worker", now=now, again=False),
        reads,
    )


def settle(name, key, tokens, now=1000, **fields):
    usage = {"input": tokens, "output": tokens}
    entry = Entry(name, now, TEAM_OF_KEY[key], key, "test", usage=usage, rates=RATES.rates, **fields)
    reads = rows_for_settlement(key, name, is_held=tokens % 2 == 0) + budget_rows(key)
    return key, partial(holds.settle, entry=entry, due=RATES.cost(usage), now=now), reads


def outcome(steps, *, together):
    """Each step's result, and then the books."""

    async def run():
        queued = [
            store.post((TEAM_OF_KEY[key],), *step)
            if together
            else store.write_within(TEAM_OF_KEY[key], step[0])
            for key, *step in steps
        ]
        return await asyncio.gather(*queued, return_exceptions=True)

    with tempfile.TemporaryDirectory() as folder, closing(stocked(folder)[0]) as store:
        results = [repr(result) for result in asyncio.run(run())]
        with store.transaction(write=False) as tx:
            assert list(differences(tx)) == []
            spending = [(key.spent, key.held, key.team) for key in tx.all_keys()]
            held = sorted(tx.holds(), key=repr)
            return results, spending, held, tx.traffic(1, 0), list(tx.entries())


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(1, 250), st.sampled_from([0, 0, 1, 59])), min_size=8)
)
def test_any_run_of_ledger_updates_ends_as_it_would_one_by_one(drawn):
    steps, begun, now = [], set(), 1000
    for number, tokens, pause in drawn:
        now += pause
        step = settle if number in begun else partial(admit, loose=tokens % 3 == 0)
        steps.append(step(str(number), number % 3 + 1, tokens, now))
        begun.add(number)
    assert outcome(steps, together=True) == outcome(steps, together=False)


def test_a_ledger_update_that_breaks_is_undone_alone():
    broken = settle("b", 1, 10, model=object())
    steps = [admit("a", 1, 10), admit("b", 1, 10), broken, settle("a", 1, 10)]
    results, spending, held, _, logged = outcome(steps, together=True)
    assert ["Error" in result for result in results] == [False, False, True, False]
    assert spending[0][:2] == (100, 100)
    assert [row.inference_id for row in (*held, *logged)] == ["b", "a"]


def test_an_update_that_the_database_refuses_is_undone_alone():
    results, spending, held, _, _ = outcome(
        [admit("a", 3, 10), admit("a", 3, 10), admit("b", 3, 10)], together=True
    )
    assert [result.startswith("Grant") for result in results] == [True, False, True]
    assert (spending[2][:2], [row.inference_id for row in held]) == ((0, 200), ["a", "b"])


def test_a_shared_look_up_is_not_kept_for_a_later_request(tmp_path):
    async def run():
        assert (await accounts.find_caller(store, [secret])).id == 3
        await store.write(accounts.revoke_key, "3")
        with pytest.raises(Unauthorized, match="revoked"):
            await accounts.find_caller(store, [secret])

    store, secret = stocked(tmp_path)
    with closing(store):
        asyncio.run(run())


@pytest.fixture
def trips(monkeypatch, store_kind):
    """What each round trip has sent."""
    if store_kind != "postgres":
        pytest.skip("SQLite makes no round trips.")
    sent, execute = [], psycopg.Cursor.execute

    def noting(cursor, query, *given, **more):
        sent.append(query)
        return execute(cursor, query, *given, **more)

    monkeypatch.setattr(psycopg.Cursor, "execute", noting)
    return sent


def test_keys_that_come_together_take_one_round_trip_and_each_caller_gets_its_own(tmp_path, trips):
    async def run():
        trips.clear()
        callers = [asyncio.create_task(accounts.find_caller(store, [secret])) for secret in secrets * 2]
        await asyncio.sleep(0)
        callers[0].cancel()
        assert [key.id for key in await asyncio.gather(*callers[1:])] == ([*range(4, 24)] * 2)[1:]
        assert len(trips) == 1
        mixed = (
            accounts.find_caller(store, keys) for keys in (["wrong"], ["wrong", secrets[1]], secrets[2:])
        )
        wrong, *found = await asyncio.gather(*mixed, return_exceptions=True)
        assert (type(wrong), [key.id for key in found]) == (Unauthorized, [5, 6])

    with closing(stocked(tmp_path)[0]) as store:
        with store.transaction() as tx:
            secrets = [accounts.create_key(tx, tx.team(2)) for _ in range(20)]
        asyncio.run(run())


def test_holds_or_settlements_of_any_number_take_two_round_trips_and_as_many_statements(tmp_path, trips):
    async def statements_by_trip(step, names):
        trips.clear()
        steps = [step(str(name), 1 if name % 20 == 0 else 3, 2) for name in names]
        results = await asyncio.gather(*(store.post((TEAM_OF_KEY[key],), *rest) for key, *rest in steps))
        assert {type(each) for each in results} == {holds.Grant if step is admit else holds.Receipt}
        return [sent.count(b";") for sent in trips]

    async def run():
        for step in (admit, settle):
            one, many = await statements_by_trip(step, [0]), await statements_by_trip(step, range(1, 61))
            assert (len(one), many) == (2, one)

    with closing(stocked(tmp_path)[0]) as store:
        asyncio.run(run())
