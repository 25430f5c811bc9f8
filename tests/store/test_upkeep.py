"""Work in the background is done when it is due, and otherwise leaves the store to requests."""

import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from support.stores import database_of
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import holds, ledger, usage
from tollway.gateway.billing.claim import Claim
from tollway.gateway.billing.money import RateCard
from tollway.gateway.store import controls, writer
from tollway.gateway.store import usage as stored_usage
from tollway.gateway.store.database import Store
from tollway.gateway.store.rows import Entry

pytestmark = pytest.mark.both_stores


@pytest.fixture
def store(tmp_path):
    with closing(Store(database_of(tmp_path))) as store:
        with store.transaction() as tx:
            accounts.create_key(tx, accounts.create_team(tx, "team", 1000))
        yield store


def log_rows(tx, names):
    for name in names:
        tx.add_entry(Entry(str(name), 1000, 1, 1, "test"))


@pytest.mark.parametrize(("backlog", "rounds"), [(0, 0), (1, 1), (450, 2)])
def test_summing_clears_a_backlog_but_rests_under_steady_traffic(store, monkeypatch, backlog, rounds):
    sums, sum_some = [], usage.sum_some

    def as_more_rows_come(tx):
        sum_some(tx)
        sums.append(tx)
        assert len(sums) < 10, "it never rests"
        log_rows(tx, [f"new {len(sums)}"])

    monkeypatch.setattr(usage, "sum_some", as_more_rows_come)
    with store.transaction() as tx:
        log_rows(tx, range(backlog))
    asyncio.run(usage.sum_all(store))
    with store.transaction(write=False) as tx:
        assert (len(sums), len(list(stored_usage.unsummed(tx)))) == (
            rounds,
            backlog + rounds - min(backlog, 400),
        )
        assert (
            sum(day.requests for day in usage.totals(tx, None, range(1), ["day"]).values())
            == backlog + rounds
        )


def orphan_a_hold(tx):
    claim = Claim(RateCard({"input": "0.000003", "output": "0.000007"}), 10, 10)
    tx.mark_alive("dead", 1000)
    holds.admit(tx, Entry("a", 1000, 1, 1, "test"), claim, "dead", 1000, again=False)
    return lambda tx: tx.team(1).held == 0


def end_an_allowance_s_period(tx):
    team = tx.team(1)
    team.allowance, team.period, team.renews_at = 5000, "day", 1000
    controls.save_team(tx, team)
    return lambda tx: tx.team(1).balance == 5000


def end_a_budget_s_period(tx):
    key = tx.key(1)
    key.budget, key.period, key.renews_at = 500, "day", 1000
    controls.save_key(tx, key)
    return lambda tx: tx.key(1).renews_at > time.time()


@pytest.fixture
def sweeps_in(store, monkeypatch):
    """Counts those of so many heartbeats of a worker that has started."""
    swept, sweep, worker = [], ledger.sweep, ledger.Ledger(store, print)
    monkeypatch.setattr(ledger, "sweep", lambda *given: swept.append(sweep(*given)))
    monkeypatch.setattr(ledger, "SWEEP_EVERY", 10**6)
    with asyncio.Runner() as runner:

        def count(beats):
            swept.clear()
            for _ in range(beats):
                runner.run(worker._beat())
            return len(swept)

        assert count(1) == 1
        yield count


@pytest.mark.parametrize("make_due", [orphan_a_hold, end_an_allowance_s_period, end_a_budget_s_period])
def test_a_sweep_runs_as_soon_as_something_is_due_and_only_then(store, sweeps_in, make_due):
    assert sweeps_in(3) == 0
    with store.transaction() as tx:
        is_done = make_due(tx)
        assert not is_done(tx)
    assert sweeps_in(1) == 1
    with store.transaction(write=False) as tx:
        assert is_done(tx)
    assert sweeps_in(3) == 0


def test_old_rows_are_forgotten_though_nothing_is_due(store, sweeps_in, monkeypatch):
    with store.transaction() as tx:
        tx.add_traffic(1, 1000, 5, 1)
    monkeypatch.setattr(ledger, "SWEEP_EVERY", -1)
    assert sweeps_in(1) == 1
    with store.transaction(write=False) as tx:
        assert tx.traffic(1, 0) == []


def test_the_writer_s_pause_is_bounded_and_dies_away_after_contention(store, monkeypatch):
    pauses, waits = [], iter([0, 0, 4, 4])
    monkeypatch.setattr(store.backend, "lock_wait", lambda _: next(waits, 0))
    monkeypatch.setattr(writer, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append))

    async def pause_before_a_write():
        pauses.clear()
        await store.post((1,), lambda tx: None)
        return sum(pauses)

    async def run():
        return [await pause_before_a_write() for _ in range(50)]

    taken = asyncio.run(run())
    assert taken[:5] == [0, 0, 0, writer.LONGEST_PAUSE, writer.LONGEST_PAUSE]
    assert taken[4:] == sorted(taken[4:], reverse=True)
    assert taken[-10:] == [0] * 10
