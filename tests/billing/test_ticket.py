"""A ticket's states, and its children, on a real store."""

import asyncio
from contextlib import closing

import pytest

from support.stores import database_of
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import holds
from tollway.gateway.billing.audit import differences
from tollway.gateway.billing.claim import Claim
from tollway.gateway.billing.ledger import Ledger
from tollway.gateway.billing.money import RateCard, picodollars
from tollway.gateway.billing.ticket import Ticket, TicketMisuse
from tollway.gateway.caller import Caller
from tollway.gateway.errors import StoreUnavailable, UpstreamFault
from tollway.gateway.store.database import Store

pytestmark = pytest.mark.both_stores

RATES = RateCard({"input": "1", "output": "1"})
CLAIM, USAGE, COST = Claim(RATES, 1000, 1000), {"input": 1000, "output": 1000}, picodollars("0.002")
either_kind = pytest.mark.parametrize("deferred", [False, True])


@pytest.fixture
def books(tmp_path):
    """Runs work with a way to make tickets. Gives the log, once nothing is held and the audit is clean."""

    def run(work):
        async def with_ledger():
            async with Ledger(store, lambda entry, trace: None) as ledger:
                await work(lambda deferred=False: Ticket(ledger, key, "test", Caller(), is_job=deferred))

        with closing(Store(database_of(tmp_path))) as store:
            with store.transaction() as tx:
                accounts.create_key(tx, accounts.create_team(tx, "team", picodollars("1")))
                key = tx.key(1)
            asyncio.run(with_ledger())
            with store.transaction(write=False) as tx:
                assert (tx.holds(), list(differences(tx))) == ([], [])
                return [(entry.outcome, entry.cost, entry.write_off) for entry in tx.entries()]

    return run


async def spend(ticket):
    await ticket.hold(CLAIM)
    await ticket.charge(RATES, USAGE, "reported")


@either_kind
def test_a_second_hold_or_charge_raises_and_the_first_charge_stands(books, deferred):
    async def work(new_ticket):
        async with new_ticket(deferred) as ticket:
            await spend(ticket)
            with pytest.raises(TicketMisuse, match="cannot hold"):
                await ticket.hold(CLAIM)
            with pytest.raises(TicketMisuse, match="cannot charge"):
                await ticket.charge(RATES, USAGE, "reported")
            if deferred:
                await ticket.commit(lambda tx: None)
            with pytest.raises(TicketMisuse, match="cannot commit"):
                await ticket.commit(lambda tx: None)

    assert books(work) == [("completed", COST, 0)]


@either_kind
def test_nothing_is_charged_or_committed_before_it_is_held(books, deferred):
    async def work(new_ticket):
        async with new_ticket(deferred) as ticket:
            with pytest.raises(TicketMisuse, match="is open"):
                await ticket.charge(RATES, USAGE, "reported")
            with pytest.raises(TicketMisuse, match="is open"):
                await ticket.commit(lambda tx: None)

    assert books(work) == [("abandoned", 0, 0)]


@either_kind
def test_each_step_is_charged_on_its_own_child_and_the_receipt_is_their_sum(books, deferred):
    async def work(new_ticket):
        async with new_ticket(deferred) as ticket:
            for number in (1, 2):
                async with ticket.child() as step:
                    await spend(step)
                assert step.id == f"{ticket.id}.{number}"
            if deferred:
                assert ticket.receipt.cost is None
                await ticket.commit(lambda tx: None)
            assert (ticket.receipt.cost, ticket.receipt.key_spent) == (2 * COST, 2 * COST)

    assert books(work) == [("completed", COST, 0), ("completed", COST, 0), ("completed", 0, 0)]


@pytest.mark.parametrize(
    ("deferred", "first"), [(False, ("completed", COST, 0)), (True, ("failed", 0, COST))]
)
def test_a_failed_step_leaves_each_earlier_one_charged_or_written_off(books, deferred, first):
    async def work(new_ticket):
        with pytest.raises(UpstreamFault):
            async with new_ticket(deferred) as ticket:
                async with ticket.child() as step:
                    await spend(step)
                async with ticket.child() as step:
                    await step.hold(CLAIM)
                    raise UpstreamFault("it broke")

    assert sorted(books(work)) == sorted([first, ("failed", 0, 0), ("failed", 0, 0)])


def test_an_owed_settlement_that_keeps_failing_blocks_no_other_and_frees_its_hold(books, monkeypatch):
    settle = holds.settle

    def store_is_down(*_):
        raise StoreUnavailable("the disk is full")

    async def work(new_ticket):
        tickets = [new_ticket(deferred=True) for _ in range(2)]

        def refuse_the_first(tx, entry, *rest):
            if entry.inference_id == tickets[0].id and entry.usage:
                raise ValueError("this row cannot be written")
            return settle(tx, entry, *rest)

        monkeypatch.setattr(holds, "settle", refuse_the_first)
        for ticket in tickets:
            await spend(ticket)
        commits = [ticket.commit(store_is_down) for ticket in tickets]
        assert {type(error) for error in await asyncio.gather(*commits, return_exceptions=True)} == {
            StoreUnavailable
        }

    assert books(work) == [("failed", 0, COST), ("failed", 0, 0)]
