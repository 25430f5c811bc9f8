"""Stripe, through its SDK: making a checkout, checking a webhook's signature, and reading a payment."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, cast

from .. import extras
from ..accounts.payments import CENT, Reading
from ..config.shop import StripeConfig
from ..errors import BadRequest, SetupError, Unavailable
from ..identity.credentials import Secret
from ..upstreams.transport.proxies import choose_proxy

if TYPE_CHECKING:
    from stripe import Charge, Dispute, PaymentIntent, StripeClient
    from stripe.params.checkout import SessionCreateParams

CURRENCY = "usd"
TIMEOUT = 20  # seconds, for all the calls of one job
_LEAVES_THE_MONEY = ("won", "warning_needs_response", "warning_under_review", "warning_closed")

log = logging.getLogger(__name__)


class Stripe:
    """One account at Stripe."""

    def __init__(self, config: StripeConfig) -> None:
        extras.require({"stripe": "payments.stripe"})
        self.config = config
        self._key = Secret("payments.stripe.api_key", config.api_key_env, config.api_key_file)
        self._webhook_secret = Secret(
            "payments.stripe.webhook_secret", config.webhook_secret_env, config.webhook_secret_file
        )
        if not self._key.value().startswith(("sk_", "rk_")):
            raise SetupError("payments.stripe: the API key should be a secret or restricted one, sk_ or rk_")
        if not self._webhook_secret.value().startswith("whsec_"):
            raise SetupError("payments.stripe: the webhook's secret should begin with whsec_")
        self._proxy = choose_proxy("payments.stripe", config.proxy, config.base_url)

    def check_signature(self, body: bytes, header: str | None) -> None:
        import stripe

        try:
            stripe.WebhookSignature.verify_header(
                body, header, self._webhook_secret.value(), stripe.Webhook.DEFAULT_TOLERANCE
            )
        except (stripe.SignatureVerificationError, ValueError, TypeError):
            # The SDK's own message may quote the end of the secret.
            message = (
                "Stripe-Signature is missing, is over five minutes old, or is not of this webhook's secret"
            )
            raise BadRequest(message, code="invalid_signature") from None

    async def create_checkout(
        self, team: str, amount: int, product: str, email: str | None, page_url: str
    ) -> tuple[str, str]:
        """Gives the session's id and its address. `page_url` has a query, and the payer comes back to it."""
        params: SessionCreateParams = {
            "mode": "payment",
            "client_reference_id": team,
            "line_items": [
                {
                    "quantity": 1,
                    "price_data": {
                        "currency": CURRENCY,
                        "unit_amount": amount // CENT,
                        "product_data": {"name": product},
                    },
                }
            ],
            "adaptive_pricing": {"enabled": False},  # credit is in dollars, whatever the account's default
            "payment_intent_data": {"description": f"{product} for team {team}"},
            "success_url": f"{page_url}&checkout={{CHECKOUT_SESSION_ID}}",
            "cancel_url": page_url,
        }
        if email:
            params["customer_email"] = email
        async with self._client() as client:
            session = await client.v1.checkout.sessions.create_async(params)
        return session.id, session.url or ""

    async def checkout_of_intent(self, intent_id: str) -> str | None:
        async with self._client() as client:
            found = await client.v1.checkout.sessions.list_async({"payment_intent": intent_id, "limit": 1})
        return found.data[0].id if found.data else None

    async def read(self, checkout_id: str) -> Reading:
        async with self._client() as client:
            session = await client.v1.checkout.sessions.retrieve_async(
                checkout_id, {"expand": ["payment_intent.latest_charge"]}
            )
            intent = cast("PaymentIntent | None", session.payment_intent)
            if intent is None or session.status != "complete":
                return Reading("expired" if session.status == "expired" else "open")
            if session.payment_status != "paid":  # a bank debit is complete days before its money comes
                has_failed = intent.status in ("requires_payment_method", "canceled")
                return Reading("failed" if has_failed else "pending", intent.id)
            charge = cast("Charge | None", intent.latest_charge)
            receipt_url = charge.receipt_url if charge else None
            if session.currency != CURRENCY:
                log.error("%s was paid in %s, so it is not credited; refund it", intent.id, session.currency)
                return Reading("wrong_currency", intent.id, receipt_url)
            refunds = await client.v1.refunds.list_async({"payment_intent": intent.id, "limit": 100})
            disputes = await client.v1.disputes.list_async({"payment_intent": intent.id, "limit": 100})
            refunded = [
                each.amount
                async for each in refunds.auto_paging_iter()
                if each.status not in ("failed", "canceled")
            ]
            disputed = [each.amount async for each in disputes.auto_paging_iter() if _takes_the_money(each)]
        cents = session.amount_total or 0, sum(refunded), sum(disputed)
        return Reading("paid", intent.id, receipt_url, *(each * CENT for each in cents))

    @asynccontextmanager
    async def _client(self) -> AsyncIterator["StripeClient"]:
        import stripe

        stripe.enable_telemetry = False  # it would write a file under the home folder
        # Loading the certificates would stall the event loop.
        http = await asyncio.to_thread(stripe.HTTPXClient, timeout=TIMEOUT, proxy=self._proxy)
        try:
            async with asyncio.timeout(TIMEOUT):
                yield stripe.StripeClient(
                    self._key.value(),
                    base_addresses={"api": self.config.base_url},
                    http_client=http,
                    max_network_retries=1,
                )
        except (stripe.StripeError, TimeoutError) as error:
            # Stripe's words for a wrong key quote a part of it.
            is_safe = isinstance(error, stripe.InvalidRequestError)
            log.error("a call to Stripe ended in %s%s", type(error).__name__, f": {error}" if is_safe else "")
            message = "the payment service did not answer as it should; try again in a moment"
            raise Unavailable(message, code="payments_unavailable", retry_after=5) from None
        finally:
            await http.close_async()  # type: ignore[no-untyped-call]


def _takes_the_money(dispute: "Dispute") -> bool:
    """An inquiry takes none. A prevented dispute may have been turned away, or paid."""
    if dispute.status == "prevented":
        return sum(each.amount for each in dispute.balance_transactions) < 0
    return dispute.status not in _LEAVES_THE_MONEY
