"""A team's balance and payments, the form that adds credit, and the one that claims a trial."""

from urllib.parse import urlencode

from ...gateway.accounts import accounts, sign_up
from ...gateway.errors import BadRequest, Forbidden
from ...gateway.store import payments
from ...gateway.store.transaction import Transaction
from ...generated import operations as op
from ...generated.models import CheckoutForm, TrialClaimForm
from ..admin._checkout import begin_checkout
from ..call import Call, Content, Redirect, handles
from ._forms import form_page, typed
from ._pages import go_to, page, root

PAGE_SIZE = 50
WAITING_SECONDS = 3  # between looks at a payment whose webhook has yet to come


@handles(op.show_billing)
async def show_billing(call: Call[None, op.ShowBillingParameters]) -> Content:
    return await _billing_page(call, call.parameters)


@handles(op.submit_checkout)
async def submit_checkout(call: Call[CheckoutForm, op.SubmitCheckoutParameters]) -> Content:
    team = call.parameters["team"]
    try:
        url = await begin_checkout(call, team, typed(call.body).get("amount", "").removeprefix("$"))
    except BadRequest as problem:
        return await _billing_page(call, {"team": team}, problem, "checkout")
    # Not a redirect: the page's policy lets no form lead to another site, and Checkout's host can be any.
    call.reply_headers["refresh"] = f"0; url={url}"
    return await page(call, "checkout", checkout_url=url)


@handles(op.submit_trial_claim)
async def submit_trial_claim(call: Call[TrialClaimForm, op.SubmitTrialClaimParameters]) -> Content | Redirect:
    if call.person is None:
        raise Forbidden("a trial is claimed by a person, and a key is no person")
    secret = call.body.get("trial_key", "")
    try:
        team = await call.change(sign_up.claim, call.person.email, secret, call.deployment.config)
    except BadRequest as problem:
        return await _billing_page(call, {"team": call.parameters.get("team", "")}, problem, "claim")
    return go_to(call, f"/console/billing?{urlencode({'team': team.name})}")


async def _billing_page(
    call: Call, query: op.ShowBillingParameters, problem: BadRequest | None = None, form: str = ""
) -> Content:
    def read(tx: Transaction) -> tuple[payments.Payment | None, dict[str, object]]:
        team = accounts.find_team(tx, name) if (name := query.get("team")) else None
        latest = payments.of_checkout(tx, query.get("checkout", ""))
        values = {"team": team, "payments": payments.page(tx, team, PAGE_SIZE, query.get("after"))}
        return latest if latest and latest.team == name else None, dict(values)

    latest, values = await call.scan(read)
    if latest and latest.state == "open":
        # Without an address, Chromium would not reload a page that has kept a fragment of Checkout's.
        again = urlencode({"team": latest.team, "checkout": latest.checkout_id})
        call.reply_headers["refresh"] = f"{WAITING_SECONDS}; url={root(call)}/console/billing?{again}"
    stripe = call.deployment.config.payments.stripe
    return await form_page(call, "billing", problem, form, latest=latest, stripe=stripe, **values)
