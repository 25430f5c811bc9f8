"""A task that no request waits for is logged when it fails, and one that repeats goes on."""

import asyncio

from support.gateway import config_for, eventually
from tollway.gateway import background
from tollway.gateway.billing import usage


def test_a_loop_that_fails_is_logged_and_goes_on(deploy, upstream, monkeypatch, caplog):
    failures, sum_some = ["a secret"], usage.sum_some

    def fail_once(tx):
        if failures:
            raise ValueError(failures.pop())
        sum_some(tx)

    monkeypatch.setattr(usage, "sum_some", fail_once)
    monkeypatch.setattr(usage, "SUM_EVERY", 0.01)
    monkeypatch.setattr(background, "OUTAGE_PAUSE", 0.01)
    customer = deploy(config_for(upstream)).customer()
    customer.ask()

    def is_summed():
        with customer.deployment.transaction() as tx:
            return tx.one("select 1 from daily_usage")

    eventually(is_summed)
    assert "summing usage failed with ValueError" in caplog.text and "a secret" not in caplog.text


def test_a_single_task_that_fails_is_logged(caplog):
    async def fail():
        raise KeyError

    async def main():
        async with background.Background() as tasks:
            tasks.start("the errand", fail())

    asyncio.run(main())
    assert "the errand failed with KeyError" in caplog.text
