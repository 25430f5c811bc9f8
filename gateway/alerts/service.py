"""One worker's part in alerts and mail. Each step reads the config anew, so a reload takes effect."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..background import Background
from ..config import Config
from ..deployment import Deployment
from ..store import alerts
from . import audience, courier, routes
from .mail import Mailer
from .receiver import Receiver
from .webhooks import Webhook


def receivers_of(config: Config) -> list[Receiver]:
    mail: list[Receiver] = [Mailer(config.mail)] if config.mail else []
    return [*mail, *(Webhook(place, each) for place, each in enumerate(config.webhooks))]


@asynccontextmanager
async def alerting(deployment: Deployment) -> AsyncIterator[None]:
    store = deployment.store

    async def report_routes() -> None:
        if deployment.config.mail or deployment.config.webhooks:
            await routes.report(store, deployment.catalog)

    async def hand_out() -> None:
        while await store.poll(alerts.any_pending()):
            await store.write_within(
                courier.SCOPE, audience.hand_out, deployment.config, deployment.public_url
            )

    async def deliver() -> None:
        await carrier.deliver({each.id: each for each in receivers_of(deployment.config)})

    async with Background() as background:
        carrier = courier.Courier(store, background)
        background.repeat("reporting on routes", report_routes, routes.POLL_EVERY)
        background.repeat("handing out alerts", hand_out, courier.POLL_EVERY)
        background.repeat("delivering the outbox", deliver, courier.POLL_EVERY)
        try:
            yield
        finally:
            carrier.stop()
