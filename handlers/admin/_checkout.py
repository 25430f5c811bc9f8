"""Beginning a checkout, for the admin API and the console alike."""

from urllib.parse import urlencode

from ...gateway import clock
from ...gateway.accounts import payments
from ...gateway.store import payments as stored
from ..call import Call


async def begin_checkout(call: Call, name: str, dollars: str) -> str:
    """Gives the address of Stripe's page. Nobody has it before the checkout is stored."""
    deployment, stripe = call.deployment, call.deployment.shop.stripe
    amount = payments.read_amount(dollars, stripe.config)
    team = await deployment.store.write(payments.admit_checkout, name)
    checkout_id, url = await stripe.create_checkout(
        team.name,
        amount,
        f"{deployment.config.site.name} credit",
        call.person.email if call.person else None,
        f"{deployment.public_url}/console/billing?{urlencode({'team': team.name})}",
    )
    await call.change(stored.add, team, checkout_id, amount, clock.now())
    return url
