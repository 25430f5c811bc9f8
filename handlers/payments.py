"""Stripe's webhook, and the admin API's checkouts and payments."""

from ..gateway.accounts import accounts, payments
from ..gateway.reports import records
from ..gateway.store import payments as stored
from ..gateway.store.rows import Author
from ..generated import operations as op
from ..generated.models import (
    AdminCheckout,
    AdminCheckoutRequest,
    AdminPaymentList,
    StripeEvent,
    StripeEventReceipt,
)
from .admin._accounts import page_size
from .admin._checkout import begin_checkout
from .call import Call, handles

_OF_A_PAYMENT = ("refund.", "charge.refund", "charge.dispute.")


@handles(op.create_checkout)
async def create_checkout(call: Call[AdminCheckoutRequest, op.CreateCheckoutParameters]) -> AdminCheckout:
    return {"url": await begin_checkout(call, call.parameters["team"], call.body["amount"])}


@handles(op.list_payments)
async def list_payments(call: Call[None, op.ListPaymentsParameters]) -> AdminPaymentList:
    store, query = call.deployment.store, call.parameters
    team = await store.read(accounts.find_team, query["team"])
    page = await store.read(stored.page, team, page_size(query), query.get("after"))
    return {"data": list(map(records.of_payment, page.rows)), "has_more": page.has_more}


@handles(op.receive_stripe_event)
async def receive_stripe_event(call: Call[StripeEvent]) -> StripeEventReceipt:
    """It answers 200 only once the credit is on disk, so that Stripe sends anything else again."""
    store, stripe = call.deployment.store, call.deployment.shop.stripe
    stripe.check_signature(call.signed_body, call.headers.get("stripe-signature"))
    checkout_id = await _checkout_of(call)
    number = await store.write(stored.next_reading, checkout_id) if checkout_id else None
    if checkout_id and number:
        call.author = Author("Stripe")
        await call.change(payments.apply, checkout_id, number, await stripe.read(checkout_id))
    return {"known": bool(number)}


async def _checkout_of(call: Call[StripeEvent]) -> str | None:
    kind, subject = call.body["type"], call.body["data"]["object"]
    if kind.startswith("checkout.session."):
        return subject.get("id")
    if kind.startswith(_OF_A_PAYMENT) and (intent_id := subject.get("payment_intent")):
        # A refund's event may come before that of its payment.
        known = await call.deployment.store.read(stored.checkout_of_intent, intent_id)
        return known or await call.deployment.shop.stripe.checkout_of_intent(intent_id)
    return None
