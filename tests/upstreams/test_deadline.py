"""The movable time limit on an upstream's reads."""

import asyncio

import pytest

from tollway.gateway.limits.deadline import Deadline

NEVER = 3600


async def wait_for_ever(deadline):
    with deadline:
        await asyncio.Event().wait()


@pytest.mark.parametrize(("first", "then"), [(NEVER, 0), (0.01, 0.03)])
def test_a_wait_ends_at_the_time_that_was_set_last(first, then):
    async def scenario():
        deadline = Deadline(first)
        with deadline:
            pass
        deadline.move(then)
        with pytest.raises(TimeoutError):
            await wait_for_ever(deadline)
        assert asyncio.current_task().cancelling() == 0

    asyncio.run(scenario())


def test_an_earlier_time_does_not_end_a_later_wait():
    async def scenario():
        deadline = Deadline(0)
        with deadline:
            pass
        deadline.move(NEVER)
        with deadline:
            return await asyncio.sleep(0.01, "finished")

    assert asyncio.run(scenario()) == "finished"


def test_time_that_runs_out_between_waits_ends_only_the_next():
    async def scenario():
        deadline = Deadline(0)
        with deadline:
            pass
        await asyncio.sleep(0.01)
        with pytest.raises(TimeoutError):
            await wait_for_ever(deadline)

    asyncio.run(scenario())


@pytest.mark.parametrize("seconds", [0, NEVER])
def test_a_cancellation_is_not_taken_for_a_time_out(seconds):
    async def scenario():
        task = asyncio.create_task(wait_for_ever(Deadline(seconds)))
        asyncio.get_running_loop().call_later(0, task.cancel)
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(scenario())
