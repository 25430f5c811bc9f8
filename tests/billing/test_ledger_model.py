"""The ledger on a real store, under any order of holds, charges, payments, disputes and deaths."""

import asyncio
import itertools
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from support.stores import database_of
from tollway.gateway import clock
from tollway.gateway.accounts import accounts, credit, payments
from tollway.gateway.billing import budgets, holds
from tollway.gateway.billing.audit import differences
from tollway.gateway.billing.claim import Claim, OutputLimit
from tollway.gateway.billing.ledger import PRESUMED_DEAD, sweep
from tollway.gateway.billing.money import RateCard
from tollway.gateway.billing.renewals import renew_due
from tollway.gateway.errors import Refusal
from tollway.gateway.store import payments as stored_payments
from tollway.gateway.store.database import Store
from tollway.gateway.store.rows import Budget, Entry
from tollway.gateway.store.transaction import Transaction

RATES = RateCard(
    {"input": "0.000003", "cached_input": "0.000001", "cache_write": "0.000004", "output": "0.000007"}
)
# Keys 2 and 3 have one owner, and key 3 has a budget for each end user.
PAYERS = [(1, None), (2, None), (3, None), (3, "a"), (3, "b")]
BUDGETS = {"key:2": 3000, "person:7": 4000, "user:3:": 1500, "user:3:a": 1500, "user:3:b": 1500}
ALLOWANCE, DAY = 4000, 86_400
claims = st.builds(
    Claim,
    st.just(RATES),
    st.integers(1, 200),
    st.integers(1, 300) | st.just(100_000),
    st.integers(1, 3),
    st.sampled_from(OutputLimit),
    loose=st.booleans(),
    batched=st.booleans(),
    file_tokens=st.sampled_from([0, 0, 1, 900]),
)
usages = st.fixed_dictionaries({name: st.integers(0, 300) for name in RATES.rates})


def budgets_binding(entry):
    return {1: [], 2: ["key:2", "person:7"], 3: ["person:7", f"user:3:{entry.end_user or ''}"]}[entry.key_id]


class Ledger(RuleBasedStateMachine):
    """Two workers, each with its own connection and writing thread.

    They really race, so the choice of rules never depends on the state.
    """

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.stores = [Store(database_of(Path(self.folder.name))) for _ in range(2)]
        self.loop = asyncio.Runner()
        self.numbers = itertools.count()
        self.workers = ["first", "second"]
        self.now = 1000.0
        self.credit, self.charges = 5000, {}
        self.refunded = Counter()
        self.passed = Counter()  # what each budget was charged beyond what it had held
        self.used = Counter()  # of each budget in this period, as the test reckons it
        self.at_stripe = {}  # the latest reading of each checkout
        self.readings = []  # that have been made, each with its checkout and its number
        self.booked = {}  # for each checkout, the number and the credit of the newest reading that has arrived
        self.was_taken_back = False
        self.running, self.presumed_lost, self.settled = {}, [], []
        with self.stores[0].transaction() as tx:
            team = accounts.create_team(tx, "team", self.credit, tpm=10_000)
            accounts.create_key(tx, team)
            accounts.create_key(tx, team, budget=3000, tpm=5000)
            accounts.create_key(tx, team, user_budget=1500, user_period="day")
            tx.run("update keys set owner_id = 7 where id > 1")
            person = Budget(subject="person:7")
            budgets.set_terms(person, 4000, "day", self.now)
            tx.save_budget(person)
            accounts.set_limits(tx, "team", {"allowance": ALLOWANCE, "period": "day"}, self.now)
            accounts.set_key_terms(tx, tx.key(2), {"period": "day"}, self.now)

    @staticmethod
    def queue(store, work, *arguments):
        write = store.post if work in (holds.admit, holds.settle) else store.write_within
        return write((1,), lambda tx: work(tx, *arguments))

    def at_once(self, *writes):
        async def run():
            queued = [self.queue(self.stores[worker], *work) for worker, *work in writes]
            return await asyncio.gather(*queued, return_exceptions=True)

        results = self.loop.run(run())
        assert not [
            result for result in results if isinstance(result, Exception) and not isinstance(result, Refusal)
        ]
        return results

    @rule(
        wanted=st.lists(
            st.tuples(st.sampled_from([0, 1]), st.sampled_from(PAYERS), claims), min_size=1, max_size=6
        )
    )
    def hold(self, wanted):
        asks = [
            (worker, Entry(str(next(self.numbers)), self.now, 1, key, "test", end_user=user), claim)
            for worker, (key, user), claim in wanted
        ]
        verdicts = self.at_once(
            *(
                (worker, holds.admit, entry, claim, self.workers[worker], self.now, False)
                for worker, entry, claim in asks
            )
        )
        for (worker, entry, claim), verdict in zip(asks, verdicts, strict=True):
            if isinstance(verdict, holds.Grant):
                assert self.team().held <= self.team().balance
                assert 1 <= verdict.held <= verdict.affordable <= claim.output_tokens
                assert verdict.held == verdict.affordable or claim.limit is OutputLimit.WATCHED
                self.note_hold(worker, entry, replace(claim, output_tokens=verdict.held))

    def note_hold(self, worker, entry, claim):
        """A hold pays for its tokens, and for the most that its files can come to."""
        with self.stores[0].transaction(write=False) as tx:
            [held] = [hold.amount for hold in tx.holds() if hold.inference_id == entry.inference_id]
        assert held == claim.cost(claim.output_tokens)
        self.running[entry.inference_id] = (worker, entry, claim, held)

    @rule(more=st.integers(1, 300))
    def extend_every_slice_at_once(self, more):
        sliced = [each for each in self.running.values() if each[2].limit is OutputLimit.WATCHED]
        verdicts = self.at_once(
            *(
                (worker, holds.extend, entry.inference_id, claim, claim.output_tokens + more, True, self.now)
                for worker, entry, claim, _ in sliced
            )
        )
        for (worker, entry, claim, _), verdict in zip(sliced, verdicts, strict=True):
            if not isinstance(verdict, holds.Blocked) and (verdict or not self.was_taken_back):
                assert verdict >= claim.output_tokens
                self.note_hold(worker, entry, replace(claim, output_tokens=verdict))

    def settle(self, worker, entry, usage, outcome):
        entry.usage, entry.rates, entry.outcome = usage, RATES.rates, outcome
        with self.stores[0].transaction(write=False) as tx:
            held = next((hold.parts for hold in tx.holds() if hold.inference_id == entry.inference_id), {})
        before = self.team()
        [receipt] = self.at_once((worker, holds.settle, entry, RATES.cost(usage), self.now))
        after = self.team()
        assert after.balance - after.held >= min(0, before.balance - before.held)  # no request makes a debt
        for subject in budgets_binding(entry):
            self.passed[subject] += max(0, receipt.cost - held.get(subject, 0))
            self.used[subject] += receipt.cost
        self.charges[entry.inference_id] = receipt.cost
        self.settled.append(entry)
        return receipt.cost

    @rule(
        pick=st.integers(0, 99), usage=usages, outcome=st.sampled_from(["completed", "abandoned", "failed"])
    )
    def end(self, pick, usage, outcome):
        if not self.running:
            return
        worker, entry, _, held = self.running.pop(list(self.running)[pick % len(self.running)])
        cost = self.settle(worker, entry, usage, outcome)
        assert cost == 0 if outcome == "failed" else min(held, RATES.cost(usage)) <= cost <= RATES.cost(usage)

    @rule(pick=st.integers(0, 99))
    def count_a_loose_prompt(self, pick):
        if not self.running:
            return
        worker, entry, claim, held = self.running[list(self.running)[pick % len(self.running)]]
        if claim.loose and held == claim.cost(claim.output_tokens):
            counted = Claim(RATES, claim.prompt_tokens // 3, claim.output_tokens, claim.choices, claim.limit)
            self.at_once((worker, holds.tighten, entry.inference_id, claim, counted))
            self.running[entry.inference_id] = (worker, entry, counted, counted.cost(counted.output_tokens))

    @rule()
    def settle_twice(self):
        if not self.settled:
            return
        entry = self.settled[-1]
        [receipt] = self.at_once((0, holds.settle, entry, 10**6, self.now))
        assert receipt.cost == self.charges[entry.inference_id]

    @rule(amount=st.integers(0, 5000))
    def top_up(self, amount):
        with self.stores[1].transaction() as tx:
            tx.add_top_up(accounts.find_team(tx, "team"), amount, self.now)
        self.credit += amount

    def deliver(self, checkout, number, reading):
        """Both workers get it at once."""
        self.at_once(*((worker, payments.apply, checkout, number, reading) for worker in (0, 1)))
        latest, earlier = self.booked.get(checkout, (0, 0))
        if number > latest:
            kept = max(0, reading.paid - reading.refunded - reading.disputed)
            self.booked[checkout] = number, kept
            self.credit += kept - earlier
            self.was_taken_back |= kept < earlier

    def change_at_stripe(self, checkout, is_slow, **changes):
        self.at_stripe[checkout] = reading = replace(self.at_stripe[checkout], **changes)
        [number] = self.at_once((0, stored_payments.next_reading, checkout))
        self.readings.append((checkout, number, reading))
        if not is_slow:
            self.deliver(checkout, number, reading)

    @rule(amount=st.integers(1, 20_000), is_slow=st.booleans())
    def pay(self, amount, is_slow):
        checkout = f"cs_{next(self.numbers)}"
        self.at_once((0, stored_payments.add, self.team(), checkout, amount, self.now))
        self.at_stripe[checkout] = payments.Reading("open")
        self.change_at_stripe(checkout, is_slow, state="paid", paid=amount)

    @rule(
        pick=st.integers(0, 99),
        what=st.sampled_from(["refunded", "disputed"]),
        halves=st.sampled_from([2, 1, 0]),  # 0 is a dispute that is won, or a refund that fails
        is_slow=st.booleans(),
    )
    def refund_or_dispute(self, pick, what, halves, is_slow):
        if self.at_stripe:
            checkout = list(self.at_stripe)[pick % len(self.at_stripe)]
            self.change_at_stripe(checkout, is_slow, **{what: self.at_stripe[checkout].paid * halves // 2})

    @rule(pick=st.integers(0, 99))
    def a_reading_comes_late_or_again(self, pick):
        if self.readings:
            self.deliver(*self.readings[pick % len(self.readings)])

    @rule(amount=st.integers(1, 8000))
    def chargeback(self, amount):
        self.at_once((0, credit.adjust, "team", -amount, "why", None, None, credit.Author(), True))
        self.credit -= amount
        self.was_taken_back = True

    def team(self):
        with self.stores[0].transaction(write=False) as tx:
            return accounts.find_team(tx, "team")

    def adjust_on_both_workers(self, amount, inference_id=None):
        """True if it was made, which is then once."""
        work = (credit.adjust, "team", amount, "why", str(next(self.numbers)), inference_id, credit.Author())
        results = self.at_once((0, *work), (1, *work))
        if all(isinstance(result, Refusal) for result in results):
            return False
        assert sorted(result.repeated for result in results) == [False, True]
        self.credit += amount
        return True

    @rule(amount=st.integers(-6000, 2000).filter(bool))
    def adjust(self, amount):
        team = self.team()
        assert self.adjust_on_both_workers(amount) == (amount > 0 or team.balance + amount >= team.held)

    @rule(pick=st.integers(0, 99), amount=st.integers(1, 1500))
    def refund(self, pick, amount):
        if not self.settled:
            return
        entry = self.settled[pick % len(self.settled)]
        request = entry.inference_id
        is_due = self.refunded[request] + amount <= self.charges[request]
        with patch.object(clock, "now", lambda: self.now):
            assert self.adjust_on_both_workers(amount, request) == is_due
        self.refunded[request] += amount * is_due
        if is_due and entry.at // DAY == self.now // DAY:
            self.used.subtract(dict.fromkeys(budgets_binding(entry), amount))

    @rule(days=st.integers(0, 2))
    def renew_on_both_workers(self, days):
        team = self.team()
        self.now += days * DAY
        self.at_once((0, renew_due, self.now), (1, renew_due, self.now))
        self.credit += max(0, ALLOWANCE - team.balance) if days and team.balance >= 0 else 0
        if days:
            self.used.clear()

    @rule(worker=st.sampled_from([0, 1]))
    def restart(self, worker):
        self.stores[worker].close()
        self.stores[worker] = Store(self.stores[worker].location)
        self.workers[worker] = f"worker {next(self.numbers)}"
        self.now += PRESUMED_DEAD + 1
        self.at_once(*((each, Transaction.mark_alive, self.workers[each], self.now) for each in (0, 1)))
        self.at_once((worker, sweep, self.now))
        for inference_id in [each for each, (owner, *_) in self.running.items() if owner == worker]:
            self.presumed_lost.append(self.running.pop(inference_id)[1])

    @rule(usage=usages)
    def a_worker_was_only_slow(self, usage):
        if not self.presumed_lost:
            return
        self.settle(0, self.presumed_lost.pop(), usage, "completed")

    @invariant()
    def the_books_balance(self):
        with self.stores[0].transaction(write=False) as tx:
            team = accounts.find_team(tx, "team")
            assert self.credit == team.balance + team.spent
            assert team.spent == sum(self.charges.values())
            assert team.held >= 0 and (team.held <= team.balance or self.was_taken_back)
            _, *others = budgets.funds_of(tx, tx.key(3), list(BUDGETS)[1:], self.now).budgets
            for each in (tx.key(2), *others):
                assert (each.budget, each.budget_used) == (BUDGETS[each.subject], self.used[each.subject])
                assert 0 <= each.held <= each.budget + self.passed[each.subject] - each.budget_used
            assert {hold.inference_id: hold.amount for hold in tx.holds()} == {
                inference_id: held for inference_id, (*_, held) in self.running.items()
            }
            assert list(differences(tx)) == []

    def teardown(self):
        try:
            while self.running:
                self.end(0, {"output": 1}, "abandoned")
            self.the_books_balance()
        finally:
            for store in self.stores:
                store.close()
            self.loop.close()
            self.folder.cleanup()


@pytest.mark.both_stores
def test_the_books_always_balance():
    run_state_machine_as_test(Ledger, settings=settings(max_examples=20, stateful_step_count=32))


def test_a_stream_keeps_its_hold_when_a_chargeback_leaves_less():
    ledger = Ledger()
    try:
        ledger.pay(20_000, is_slow=False)
        ledger.hold([(0, PAYERS[0], Claim(RATES, 10, 100_000, 1, OutputLimit.WATCHED))])
        held = ledger.team().held
        ledger.chargeback(24_000)
        ledger.extend_every_slice_at_once(10)
        assert ledger.team().held == held > ledger.team().balance > 0
        ledger.end(0, {"output": 1000}, "completed")
        assert ledger.team().balance == 1000 - 7000
    finally:
        ledger.teardown()
