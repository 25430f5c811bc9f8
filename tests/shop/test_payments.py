"""Buying credit through Stripe, and losing it again to refunds and disputes."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from stripe import InvalidRequestError, StripeClient

from support.console import Visitor, operator_of, words
from support.gateway import config_for, eventually
from support.people import Person, records
from support.stripe import API_KEY, WEBHOOK_SECRET, signature
from support.upstream import Reply
from tollway.gateway import clock
from tollway.server.cli.config_problems import inspect


@pytest.fixture
def buyer(shop, stripe):
    """A customer with no credit. `checkout` gives a new session at Stripe."""
    customer, operator = shop.customer("0"), operator_of(shop).http
    customer.admin = lambda method, path, **body: operator.request(
        method, f"/admin/teams/{customer.team}{path}", json=body or None
    )
    customer.checkout = lambda amount: stripe.session_at(
        customer.admin("POST", "/checkouts", amount=amount).raise_for_status().json()["url"]
    )
    customer.balance = lambda: customer.admin("GET", "").json()["balance"]
    customer.payments = lambda: customer.admin("GET", "/payments").json()["data"]
    yield customer
    assert "Clean" in shop.run("audit")


@pytest.mark.both_stores
def test_credit_arrives_once_and_only_by_the_webhook(shop, stripe, buyer):
    session = stripe.pay(buyer.checkout("12.34"))
    admin = Person(shop, "--team", buyer.team, "--role", "admin")
    back = session["success_url"].replace("{CHECKOUT_SESSION_ID}", session["id"])
    assert "yet to confirm" in words(admin.get(back))
    assert (buyer.balance(), buyer.payments()) == ("0", [])

    with ThreadPoolExecutor(4) as pool:
        assert {each.status_code for each in pool.map(stripe.send, stripe.events * 3)} == {200}
    assert buyer.balance() == "12.34"
    [payment] = buyer.payments()
    assert (payment["state"], payment["paid"]) == ("paid", "12.34")
    assert payment["receipt_url"] == stripe.all("charge")[0]["receipt_url"]
    page = admin.get(back)
    assert payment["receipt_url"] in page.text
    assert "refresh" not in page.headers
    assert [each["author"] for each in records(shop, "events", "--action", "team.credit_changed")] == [
        "Stripe"
    ]
    assert buyer.ask().status_code == 200


def test_only_a_fresh_signature_of_the_very_body_counts(stripe, buyer):
    stripe.pay(buyer.checkout("10"))
    body = stripe.events[-1]
    for header in (
        *("", "t=1", "nonsense", signature(body) + "x", signature(body, age=400)),
        *(signature(body, ""), signature(body, "whsec_other"), signature(body + b" ")),
        signature(body, "other") + ",secret=whsec_****0000",
    ):
        answer = stripe.send(body, header)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "invalid_signature")
        assert WEBHOOK_SECRET[-4:] not in answer.text
    assert buyer.balance() == "0"


def test_what_stripe_holds_counts_and_not_what_the_event_or_the_checkout_said(stripe, buyer):
    unpaid = buyer.checkout("10")
    claim = unpaid | {"status": "complete", "payment_status": "paid"}
    event = {"type": "checkout.session.completed", "data": {"object": claim}}
    assert stripe.send(json.dumps(event).encode()).json() == {"known": True}
    stripe.expire(unpaid)
    for changes in ({"amount_total": 700}, {"currency": "jpy"}):
        session = buyer.checkout("10")
        session |= changes
        stripe.pay(session)
    stripe.deliver()
    assert buyer.balance() == "7"
    assert [each["state"] for each in buyer.payments()] == ["wrong_currency", "paid"]


def test_another_products_payments_on_the_account_are_passed_over(stripe, buyer):
    other = stripe.objects["cs_test_other"] = buyer.checkout("10") | {"id": "cs_test_other"}
    stripe.refund(stripe.pay(other))
    assert [stripe.send(body).json() for body in stripe.events] == [{"known": False}] * 3
    assert buyer.balance() == "0"


def test_a_bank_debit_counts_when_its_money_comes(stripe, buyer):
    good, bad = (stripe.pay(buyer.checkout(amount), by_bank=True) for amount in ("10", "20"))
    stripe.deliver()
    assert (buyer.balance(), [each["state"] for each in buyer.payments()]) == ("0", ["pending"] * 2)
    stripe.clear(good)
    stripe.clear(bad, succeeds=False)
    stripe.deliver()
    assert (buyer.balance(), [each["state"] for each in buyer.payments()]) == ("10", ["failed", "paid"])


def test_events_may_come_in_any_order(stripe, buyer):
    for count, order in enumerate(itertools.permutations(range(3)), 1):
        session = stripe.pay(buyer.checkout("10"))
        stripe.refund(session, 300)
        stripe.dispute(session, "warning_needs_response")  # an inquiry, which takes nothing
        for place in order:
            stripe.send(stripe.events[place - 3]).raise_for_status()
            assert buyer.balance() == str(7 * count)


def test_a_slow_reading_does_not_undo_a_later_one(stripe, buyer, gate):
    session, has_read = stripe.pay(buyer.checkout("10")), threading.Event()
    stripe.before_answer = lambda path: path == "/v1/disputes" and (has_read.set(), gate.wait())
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(stripe.send, stripe.events[-1])
        assert has_read.wait(30)
        stripe.before_answer = lambda path: None
        stripe.refund(session, 400)
        stripe.send(stripe.events[-1]).raise_for_status()
        gate.set()
        slow.result().raise_for_status()
    assert buyer.balance() == "6"


def test_while_stripe_is_down_the_webhook_fails_so_that_it_is_sent_again(stripe, buyer):
    stripe.pay(buyer.checkout("10"))
    stripe.is_down = True
    assert stripe.send(stripe.events[-1]).status_code == 503
    assert buyer.admin("POST", "/checkouts", amount="10").json()["error"]["code"] == "payments_unavailable"
    stripe.is_down = False
    stripe.deliver()
    assert buyer.balance() == "10"


def test_a_payment_gives_back_what_was_refunded_and_never_more_than_it_bought(stripe, buyer):
    session = stripe.pay(buyer.checkout("10"))
    refunds = [stripe.refund(session, 1) for _ in range(101)]  # more than a page
    stripe.events[:-1] = []
    for change, balance in (
        (lambda: None, "8.99"),
        (lambda: stripe.fail_refund(refunds[0]), "9"),
        (lambda: stripe.dispute(session, "prevented"), "9"),
        (lambda: stripe.close_dispute(stripe.dispute(session), "lost"), "0"),
    ):
        change()
        stripe.deliver()
        assert buyer.balance() == balance


@pytest.mark.both_stores
def test_a_dispute_leaves_a_debt_which_stops_the_team_until_it_is_won(open_shop, stripe, smtp, upstream):
    unpriced = config_for(upstream, price=None)["models"]["m"]
    shop = open_shop(models={"free": unpriced})
    customer = shop.customer("0")
    admin = Person(shop, "--team", customer.team, "--role", "admin")
    billing = f"{shop.url}/console/billing?team={customer.team}"
    assert customer.ask().json()["error"]["message"].endswith(f"add credit at {billing}")
    assert "has no credit yet. Add credit" in words(admin.get("/console"))

    leaving = admin.submit(f"/console/teams/{customer.team}/checkouts", amount="5")
    session = stripe.pay(stripe.session_at(leaving.headers["refresh"]))
    assert session["customer_email"] == admin.email
    stripe.deliver()
    cost = customer.ask().headers["x-response-cost"]
    assert "Add credit" not in words(admin.get("/console"))
    dispute = stripe.dispute(session)
    stripe.deliver()

    assert customer.account()["balance"] == f"-{cost}"
    for model in ("m", "free"):
        refusal = customer.ask(model=model)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (429, "insufficient_quota")
        assert f"owes ${cost}" in refusal.text and billing in refusal.text
    assert "is stopped until that is paid" in words(admin.get("/console/me"))
    assert "disputed" in words(admin.get(billing))
    assert "Disputes" in words(admin.get("/console/statement"))
    [mail] = eventually(lambda: [each for each in smtp.mails if "owes" in each["subject"]])
    assert billing in mail.get_content()
    assert "Clean" in shop.run("audit")

    stripe.close_dispute(dispute, "won")
    stripe.deliver()
    assert customer.ask().status_code == 200
    assert "Clean" in shop.run("audit")


def test_a_request_that_runs_during_a_dispute_is_still_charged(shop, stripe, buyer, upstream, gate):
    session = stripe.pay(buyer.checkout("10"))
    stripe.deliver()
    upstream.default = Reply(gate=gate)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(buyer.ask)
        eventually(lambda: upstream.requests)
        stripe.dispute(session)
        stripe.deliver()
        assert "Clean" in shop.run("audit")
        gate.set()
        cost = running.result().headers["x-response-cost"]
    assert (cost != "0", buyer.balance(), buyer.log()[-1]["write_off"]) == (True, f"-{cost}", "0")


def test_a_chargeback_by_hand_leaves_a_debt_that_no_allowance_pays(shop, buyer):
    def adjust(amount, reference, **more):
        return buyer.admin("POST", "/adjustments", amount=amount, note="why", reference=reference, **more)

    assert adjust("-3", "a").json()["error"]["code"] == "balance_too_low"
    assert adjust("3", "b", chargeback=True).status_code == 400
    assert adjust("-3", "c", chargeback=True).json()["kind"] == "dispute"
    shop.run("teams", "adjust", buyer.team, "-1", "--note", "why", "--chargeback")
    shop.run("teams", "limit", buyer.team, "--allowance", "50", "--period", "month")
    adjust("1", "d").raise_for_status()
    assert (buyer.balance(), buyer.ask().status_code) == ("-3", 429)
    shop.run("teams", "credit", buyer.team, "4")
    assert buyer.ask().status_code == 200


def test_the_audit_finds_a_payment_that_differs_from_its_credit(shop, stripe, buyer):
    stripe.pay(buyer.checkout("10"))
    stripe.deliver()
    with shop.transaction() as tx:
        tx.run("update payments set refunded = paid")
    assert "its credit is stored as $0, but comes to $10" in shop.run("audit", status=1)
    with shop.transaction() as tx:
        tx.run("update payments set refunded = '0'")


def test_a_checkout_is_refused_for_a_wrong_amount_a_suspension_or_too_many_tries(shop, stripe, buyer):
    admin = Person(shop, "--team", buyer.team, "--role", "admin")
    for amount in ("4.99", "1000.01", "10.001", "-5", "1e3", "ten", ""):
        page = admin.submit(f"/console/teams/{buyer.team}/checkouts", amount=amount)
        assert (page.status_code, 'role="alert"' in page.text) == (400, True)
    assert not stripe.objects
    buyer.admin("POST", "/suspend")
    assert buyer.admin("POST", "/checkouts", amount="5").json()["error"]["code"] == "team_suspended"
    buyer.admin("POST", "/resume")
    with shop.transaction() as tx:
        for _ in range(19):
            tx.use_quota("checkouts", str(tx.team_named(buyer.team).id), 3600, clock.now())
    assert [buyer.admin("POST", "/checkouts", amount="5").status_code for _ in range(2)] == [200, 429]


def test_a_suspension_keeps_its_reason(shop, buyer):
    operator = Visitor(shop, operator_of(shop).key)
    shop.run("teams", "suspend", buyer.team, "--reason", "Stolen card")
    assert buyer.admin("POST", "/suspend").json()["suspension_reason"] == "Stolen card"
    assert "Stolen" not in buyer.ask().text
    assert buyer.admin("POST", "/resume").json()["suspension_reason"] is None
    page = operator.submit(f"/console/teams/{buyer.team}/suspend", reason="<b>Spam</b>")
    assert "&lt;b&gt;Spam" in page.text
    assert buyer.admin("POST", "/suspend", reason="Both").json()["suspension_reason"] == "Both"
    reasons = [each["after"]["reason"] for each in records(shop, "events", "--action", "team.suspended")]
    assert sorted(reasons) == ["<b>Spam</b>", "Both", "Stolen card"]


def test_without_stripe_a_refusal_names_the_support_address(deploy, upstream):
    site = deploy(config_for(upstream) | {"site": {"support_email": "help@example.com"}})
    assert site.customer("0").ask().json()["error"]["message"].endswith("write to help@example.com")
    assert "write to" not in site.customer("5", key_options=("--budget", "0")).ask().text
    event = {"type": "checkout.session.completed", "data": {"object": {}}}
    assert httpx.post(f"{site.url}/api/payments/stripe", json=event).status_code == 404


@pytest.mark.parametrize(
    ("variable", "value", "problem"),
    [
        ("STRIPE_WEBHOOK_SECRET", " ", "STRIPE_WEBHOOK_SECRET is not set"),
        ("STRIPE_WEBHOOK_SECRET", API_KEY, "should begin with whsec_"),
        ("STRIPE_KEY", "pk_test_1", "secret or restricted"),
    ],
)
def test_a_wrong_secret_stops_the_start(stripe, monkeypatch, variable, value, problem):
    config = {"payments": stripe.config(monkeypatch)}
    assert inspect(config)[1] == []
    monkeypatch.setenv(variable, value)
    assert problem in inspect(config)[1][0]


def test_the_stand_in_refuses_what_stripe_does(stripe, monkeypatch):
    monkeypatch.setattr("stripe.enable_telemetry", False)
    create = StripeClient(API_KEY, base_addresses={"api": stripe.url}).v1.checkout.sessions.create
    price = {"currency": "usd", "unit_amount": 500, "product_data": {"name": "Credit"}}

    def params(price=price, **more):
        items = [{"quantity": 1, "price_data": price}]
        return {"mode": "payment", "success_url": "https://example.com", "line_items": items, **more}

    assert create(params()).amount_total == 500
    for wrong in (
        *(params(amount=5), params(success_url="/back"), params(adaptive_pricing={"enabled": "no"})),
        *(
            params(price | changes)
            for changes in ({"unit_amount": 49}, {"unit_amount": 5.5}, {"currency": None})
        ),
    ):
        with pytest.raises(InvalidRequestError):
            create(wrong)
