"""People in Chromium: with npm's `oidc-provider`, and with a link that is mailed."""

import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.gateway import Customer, config_for
from support.installs import from_npm, node_of_at_least
from support.mail import MailServer
from support.people import CLIENT_SECRET, SCIM_TOKEN, patch_of, records, scim_client
from support.ports import free_port

PROVIDER = "oidc-provider@9.16.1"


@pytest.fixture
def site(deploy, upstream, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", CLIENT_SECRET)
    monkeypatch.setenv("SCIM_TOKEN", SCIM_TOKEN)
    node, port = node_of_at_least(20), free_port()
    modules = from_npm(PROVIDER, node=node)
    oidc = {"issuer": f"http://127.0.0.1:{port}", "client_id": "tollway", "client_secret_env": "OIDC_SECRET"}
    auth = {"oidc": oidc | {"groups": {"eng": {"team": "search"}}}, "scim": {"token_env": "SCIM_TOKEN"}}
    deployment = deploy(config_for(upstream) | {"auth": auth})
    deployment.run("teams", "create", "search", "--credit", "10")
    arguments = [modules, str(port), CLIENT_SECRET, f"{deployment.url}/console/sign-in/oidc/callback"]
    command = [node, Path(__file__).with_name("provider.mjs"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider:
        try:
            assert "listening\n" in provider.stdout
            yield deployment
        finally:
            provider.terminate()


def test_a_new_person_signs_in_and_calls_a_model_until_scim_disables_them(site, page):
    page.goto(f"{site.url}/console/me")
    page.get_by_role("link", name="Continue with single sign-on").click()
    page.locator("[name=login]").fill("newcomer")
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("heading", name="search member")).to_be_visible()

    page.get_by_label("Label").fill("laptop")
    page.get_by_role("button", name="Create key").click()
    customer = Customer(site, "search", page.locator(".secret code").inner_text())
    inference_id = customer.ask().raise_for_status().headers["inference-id"]
    page.get_by_role("link", name="Requests").click()
    expect(page.locator("main")).to_contain_text(inference_id)

    scim = scim_client(site)
    [user] = scim.get("/Users", params={"filter": 'userName eq "newcomer@example.com"'}).json()["Resources"]
    scim.patch(f"/Users/{user['id']}", json=patch_of({"op": "replace", "value": {"active": False}}))
    assert customer.ask().status_code == 401
    page.reload()
    page.get_by_role("link", name="Continue with single sign-on").click()
    expect(page.get_by_role("alert")).to_have_text("Your account is disabled")
    assert [each["author"] for each in records(site, "events", "--action", "user.disabled")] == ["SCIM"]


def test_a_mailed_link_signs_in_once(deploy, upstream, page, monkeypatch):
    with MailServer() as smtp:
        site = deploy(config_for(upstream) | {"mail": smtp.config(monkeypatch)})
        site.run("users", "invite", "auditor@example.com", "--role", "auditor")
        page.goto(f"{site.url}/console/sign-in")
        page.get_by_label("Email address").fill("auditor@example.com")
        page.get_by_role("button", name="Mail me a link").click()
        link = re.search(r"http\S+", smtp.wait()[0].get_content())[0]

    page.goto(link)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("banner")).to_contain_text("auditor@example.com")
    page.get_by_role("button", name="Sign out").click()
    page.goto(link)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("alert")).to_contain_text("has been used")
