"""One worker's part in alerts and mail."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..background import Background
from ..config import Config
from ..deployment import Deployment
from . import courier
from .mail import Mailer
from .receiver import Receiver


def receivers_of(config: Config) -> list[Receiver]:
    return [Mailer(config.mail)] if config.mail else []


@asynccontextmanager
async def alerting(deployment: Deployment) -> AsyncIterator[None]:
    async def deliver() -> None:
        await carrier.deliver({each.id: each for each in receivers_of(deployment.config)})

    async with Background() as background:
        carrier = courier.Courier(deployment.store, background)
        background.repeat("delivering the outbox", deliver, courier.POLL_EVERY, at_once=True)
        try:
            yield
        finally:
            carrier.stop()
