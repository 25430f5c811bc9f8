"""Which alerts money raises, and who is told."""

import json

import pytest

from support.gateway import Customer, config_for
from support.upstream import Reply, Tokens
from support.webhooks import drain, rows, with_user_budget
from tollway.gateway import clock
from tollway.gateway.alerts import audience
from tollway.gateway.billing import budgets
from tollway.gateway.billing.money import PICO
from tollway.gateway.billing.rate_limits import Policy
from tollway.gateway.store import users

pytestmark = pytest.mark.both_stores
BOTH = ["budget.threshold", "budget.exhausted"]


def budgeted(deployment, *options):
    return deployment.customer("1000", key_options=("--budget", *options))


def key_id(customer):
    return json.loads(customer.deployment.run("keys", "list", "--team", customer.team, "--json"))["id"]


def person(deployment, email, role, team=None):
    with deployment.transaction() as tx:
        added = users.add(tx, email, clock.now())
        added.grants = [users.Grant(tx.team_named(team).id if team else users.EVERYWHERE, team, role, False)]
        users.save(tx, added)
    return added


def own(customer, owner):
    with customer.deployment.transaction() as tx:
        team_id = tx.team_named(customer.team).id
        tx.run("update keys set owner_id = ? where team_id = ?", owner.id, team_id)


def test_a_budget_alerts_once_at_each_line_and_again_after_a_raise(deploy, config, hook, spend):
    deployment = deploy(config)
    customer = budgeted(deployment, "10", "--name", "nightly")
    spend(customer, 7)
    drain(deployment)
    assert hook.types == []
    assert [spend(customer, 1) for _ in range(6)] == [200] * 3 + [429] * 3
    drain(deployment)
    assert hook.types == BOTH
    assert hook.events[0]["data"] == {
        "kind": "key",
        "team": customer.team,
        "key_id": key_id(customer),
        "key_name": "nightly",
        "owner": None,
        "end_user": None,
        "budget": "10",
        "used": "8",
        "period": None,
        "renews_at": None,
    }
    deployment.run("keys", "edit", str(key_id(customer)), "--budget", "20")
    assert [spend(customer, dollars) for dollars in (6, 4, 1)] == [200, 200, 429]
    drain(deployment)
    assert hook.types == BOTH * 2
    assert len(set(hook.ids)) == 4
    assert len(rows(deployment, "select * from alerts")) == 2


def test_an_end_users_budget_alerts_again_when_it_has_renewed(deploy, config, hook, spend, move_clock):
    deployment = deploy(config)
    customer = with_user_budget(deployment, "10", "day")
    for _ in range(2):
        assert [spend(customer, 8, user="a:b"), spend(customer, 1, user="c")] == [200, 200]
        drain(deployment)
        move_clock(86_400)
    first, second = (each["data"] for each in hook.events)
    assert [(each["kind"], each["end_user"]) for each in (first, second)] == [("end_user", "a:b")] * 2
    assert first["renews_at"] < second["renews_at"]


@pytest.mark.parametrize("customer_with", [budgeted, with_user_budget])
def test_a_sliver_that_pays_for_nothing_is_the_end(deploy, config, hook, spend, customer_with):
    deployment = deploy(config)
    customer = customer_with(deployment, "5.5")
    spend(customer, 5, user="u")
    drain(deployment)
    assert hook.types == BOTH[:1]
    assert [spend(customer, 1, user="u") for _ in range(3)] == [429] * 3
    drain(deployment)
    assert hook.types == BOTH


def test_a_request_that_is_too_large_for_a_fresh_budget_is_not(deploy, config, hook, spend):
    deployment = deploy(config)
    assert spend(budgeted(deployment, "0.5"), 1) == 429
    drain(deployment)
    assert hook.types == []


def test_a_balance_is_low_at_a_fifth_of_what_its_latest_credit_made_it(deploy, config, hook, spend):
    deployment = deploy(config)
    customer = deployment.customer("10")
    assert [spend(customer, dollars) for dollars in (7, 1, 1, 1, 1)] == [200] * 4 + [429]
    deployment.run("teams", "credit", customer.team, "50")
    assert [spend(customer, dollars) for dollars in (39, 1, 1)] == [200] * 3
    drain(deployment)
    assert hook.types == ["balance.low"] * 2
    amounts = [(each["data"]["balance"], each["data"]["balance_after_credit"]) for each in hook.events]
    assert amounts == [("2", "10"), ("10", "50")]


def test_a_trial_raises_nothing(deploy, upstream, hook):
    deployment = deploy(config_for(upstream) | {"webhooks": [hook.config()], "trial": {"enabled": True}})
    trial = Customer(deployment, None, deployment.customer().http.post("/api/agent-key").json()["key"])
    upstream.default = Reply(usage=Tokens(input=20_000))
    assert trial.ask().status_code == 200
    assert rows(deployment, "select * from requests where write_off != '0'")
    assert not rows(deployment, "select * from alerts")


def test_a_storm_of_write_offs_is_bounded(deploy, config, hook, upstream, midday, move_clock, caplog):
    deployment = deploy(config | {"webhooks": [hook.config(events=["request.written_off"])]})
    customers = [deployment.customer("1") for _ in range(7)]
    upstream.default = Reply("x", usage=Tokens(output=3))
    for customer in [customers[0], *customers]:
        deployment.run("teams", "credit", customer.team, "1")
        customer.ask(max_tokens=1)
    drain(deployment)
    assert [each["data"]["team"] for each in hook.events] == [each.team for each in customers[:5]]
    assert hook.events[0]["data"]["amount"] == "1"
    assert caplog.text.count("the rest are dropped") == 1
    move_clock(3601)
    deployment.run("teams", "credit", customers[0].team, "1")
    customers[0].ask(max_tokens=1)
    hook.wait(6)


def test_one_teams_end_users_cannot_fill_the_outbox(deploy, config, hook, spend, monkeypatch):
    monkeypatch.setattr(audience, "BUDGETS", Policy("alerts", 2, 3600))
    deployment = deploy(config | {"webhooks": [hook.config(events=["budget.threshold"])]})
    many, other = (with_user_budget(deployment, "1") for _ in range(2))
    for number, customer in enumerate([many] * 4 + [other]):
        spend(customer, 1, user=str(number))
    drain(deployment)
    assert [each["data"]["end_user"] for each in hook.events] == ["0", "1", "4"]


def test_mail_goes_to_those_concerned(deploy, config, smtp, spend, upstream, monkeypatch):
    deployment = deploy(config | {"webhooks": [], "mail": smtp.config(monkeypatch)})
    customer, other = deployment.customer("100", key_options=("--budget", "95")), deployment.customer()
    owner = person(deployment, "owner@example.com", "member", customer.team)
    person(deployment, "admin@example.com", "admin", customer.team)
    person(deployment, "member@example.com", "member", customer.team)
    person(deployment, "stranger@example.com", "admin", other.team)
    person(deployment, "operator@example.com", "operator")
    own(customer, owner)
    with deployment.transaction() as tx:
        budgets.set_for_person(tx, owner.id, 90 * PICO, None)

    def told(dollars):
        smtp.mails.clear()
        if dollars:
            spend(customer, dollars)
        drain(deployment)
        return sorted(mail.recipients[0].partition("@")[0] for mail in smtp.mails)

    assert told(72) == ["owner"]
    assert smtp.mails[0]["subject"] == "The budget of owner@example.com is 80% used"
    assert "$72 of $90 is used." in smtp.mails[0].get_content()
    assert told(4) == ["admin", "owner"]
    assert told(4) == ["admin", "operator"]
    assert "$20 is left of $100." in smtp.mails[0].get_content()
    upstream.default = Reply("x", usage=Tokens(output=30))
    customer.ask(max_tokens=1)
    drain(deployment)
    naming = [mail.recipients for mail in smtp.mails if "scripted" in mail.get_content()]
    assert naming == [["operator@example.com"]]


def test_without_receivers_nothing_piles_up(deploy, config, spend):
    deployment = deploy(config | {"webhooks": []})
    customer = deployment.customer("1")
    for _ in range(3):
        spend(customer, 1)
        deployment.run("teams", "credit", customer.team, "1")
    drain(deployment)
    assert len(rows(deployment, "select * from alerts")) == 1
