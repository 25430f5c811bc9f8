"""A stranger's way through the shop in Chromium, with a real SMTP server and a stand-in for Stripe."""

from playwright.sync_api import expect

from support.gateway import Customer, config_for
from support.mail import MailServer
from support.people import records
from support.stripe import StripeStandIn


def add_credit(page, stripe, amount):
    page.get_by_label("Amount in dollars").fill(amount)
    page.get_by_role("button", name="Add credit").click()
    page.get_by_role("button", name=f"Pay ${amount}").click()
    expect(page.get_by_role("status")).to_contain_text("yet to confirm")
    stripe.deliver()
    expect(page.get_by_role("status")).to_contain_text(f"${amount} of credit is added")


def test_a_stranger_goes_from_the_home_page_to_a_paid_request_and_a_second_top_up(
    deploy, upstream, page, monkeypatch
):
    with MailServer() as smtp, StripeStandIn() as stripe:
        tables = {"mail": smtp.config(monkeypatch), "payments": stripe.config(monkeypatch)}
        tables["site"] = {"name": "Example Inference", "terms_url": "https://example.com/terms"}
        shop = deploy(config_for(upstream) | tables | {"auth": {"sign_up": "open"}})
        stripe.endpoint = f"{shop.url}/api/payments/stripe"

        page.goto(shop.url)
        page.get_by_role("link", name="Create an account").click()
        page.get_by_label("Email address").fill("stranger@example.com")
        page.get_by_role("button", name="Mail me a link").click()
        page.goto(smtp.link())
        page.get_by_label("I accept").check()
        page.get_by_role("button", name="Create account").click()
        page.get_by_role("button", name="Create key").click()
        customer = Customer(shop, None, page.locator(".secret code").inner_text())
        refusal = customer.ask()
        assert refusal.status_code == 429

        page.get_by_role("link", name="Add credit").click()
        add_credit(page, stripe, "10.00")
        inference_id = customer.ask().raise_for_status().headers["inference-id"]
        page.get_by_role("link", name="Requests").click()
        expect(page.locator("main")).to_contain_text(inference_id)

        page.goto(refusal.json()["error"]["message"].split()[-1])
        add_credit(page, stripe, "25.50")
        expect(page.get_by_role("link", name="Receipt")).to_have_count(2)
        assert records(shop, "teams", "list")[0]["credit"] == "35.5"
        assert "Clean" in shop.run("audit")
