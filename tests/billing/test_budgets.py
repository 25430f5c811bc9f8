"""Budgets for a person over all their keys, and for each end user of a key."""

import itertools
import json
from decimal import Decimal

import pytest

from support import batches
from support.crowd import Crowd
from support.gateway import Customer, config_for, eventually
from tollway.gateway import clock
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import budgets, renewals
from tollway.gateway.billing.dates import moment, period_around
from tollway.gateway.billing.money import picodollars

pytestmark = [pytest.mark.both_stores, pytest.mark.usefixtures("midday")]

COST = Decimal("0.000017")  # of the default request
FOR_ONE = "0.00002"
NAMED = "X-OpenWebUI-User-Id"
people = itertools.count(1)


@pytest.fixture
def config(upstream):
    return config_for(upstream, "vllm") | {"server": {"user_headers": [NAMED]}}


def app(deployment, budget=FOR_ONE, period=None):
    """A key with a budget for each end user."""
    customer = deployment.customer()
    with deployment.transaction() as tx:
        terms = {"user_budget": picodollars(budget), "user_period": period}
        accounts.set_key_terms(tx, accounts.find_key(tx, customer.key), terms)
    return customer


def keys_of_one_person(deployment, budget, period=None):
    """Two, in two teams."""
    customers, person = [deployment.customer(), deployment.customer()], next(people)
    with deployment.transaction() as tx:
        budgets.set_for_person(tx, person, picodollars(budget), period)
        for each in customers:
            tx.run("update keys set owner_id = ? where id = ?", person, accounts.find_key(tx, each.key).id)
    return customers


def refusal(response):
    assert (response.status_code, response.headers["x-should-retry"]) == (429, "false")
    assert response.json()["error"]["code"] == "insufficient_quota"
    return response.json()["error"]["message"]


def test_each_end_user_has_a_budget_and_those_without_a_name_share_one(deploy, config):
    customer = app(deploy(config))
    for named in ({"user": "ann"}, {"headers": {"x-end-user": "bob"}}, {}):
        assert customer.ask(**named).headers["x-granted-max-tokens"] == "3"
        assert "the end user's budget has $0.000003 left, and" in refusal(customer.ask(**named))
    assert customer.ask("messages", metadata={"user_id": "ann"}).status_code == 429
    assert {row["lowered_by"] for row in customer.log() if row["status"] == 200} == {"user_budget"}
    assert app(customer.deployment).ask(user="ann").status_code == 200
    customer.deployment.run("audit")


def test_an_end_user_whom_a_configured_header_names_cannot_take_another_name(deploy, config):
    customer, headers = app(deploy(config)), {NAMED: "ann"}
    assert customer.ask(headers=headers, user="one").status_code == 200
    refusal(customer.ask(headers=headers | {"x-end-user": "two"}, user="three"))
    lines = [batches.request(name, user=name) for name in ("four", "five")]
    batches.run(customer, lines, metadata={"user_id": "six"}, extra_headers=headers)
    assert {row["user"] for row in customer.log()} == {"ann"}


def test_a_budget_says_when_it_renews_and_then_does(deploy, config, move_clock):
    deployment = deploy(config)
    renews_at = period_around("day", clock.now())[1]
    callers = [app(deployment, period="day"), keys_of_one_person(deployment, FOR_ONE, "day")[0]]
    for each in callers:
        each.ask().raise_for_status()
        assert f"until it renews at {moment(renews_at)}" in refusal(each.ask())
    move_clock(renews_at - clock.now() - 60)
    assert [each.ask().status_code for each in callers] == [429, 429]
    move_clock(61)
    assert [each.ask().status_code for each in callers * 2] == [200, 200, 429, 429]

    move_clock(86_400)
    with deployment.transaction() as tx:
        renewals.renew_due(tx, clock.now())
        assert [each.kind for each in tx.budgets()] == ["person"]


def test_a_person_cannot_overspend_through_two_teams_and_two_replicas(deploy, config):
    first = deploy(config)
    urls = [first.url, deploy(config, first.data).url]
    customers = keys_of_one_person(first, "0.001")
    crowds = [Crowd(urls, each.key, 60, at_once=20, max_tokens=2) for each in customers]
    statuses = [result.status for crowd in crowds for result in crowd.wait()]
    assert set(statuses) == {200, 429}
    assert statuses.count(200) == Decimal("0.001") // COST
    assert "the key owner's budget has $0.000014 left" in refusal(customers[0].ask())
    first.run("audit")


def test_changed_terms_bind_end_users_who_have_already_spent(deploy, config):
    customer = app(deployment := deploy(config))
    customer.ask(user="ann").raise_for_status()
    for budget, status in (("0.00003", 429), ("0.00004", 200), (None, 200), ("0.00004", 429)):
        with deployment.transaction() as tx:
            terms = {"user_budget": budget and picodollars(budget)}
            accounts.set_key_terms(tx, accounts.find_key(tx, customer.key), terms)
        assert customer.ask(user="ann").status_code == status


def test_a_refund_gives_an_end_user_their_budget_back(deploy, config):
    customer = app(deployment := deploy(config))
    request = customer.ask(user="ann").headers["inference-id"]
    deployment.run("teams", "adjust", customer.team, "--inference-id", request, "--note", "a bad answer")
    assert [customer.ask(user="ann").status_code for _ in range(2)] == [200, 429]


def test_one_end_users_hold_is_not_in_the_way_of_another(deploy, config, upstream, gate):
    customer = app(deploy(config))
    upstream.default.gate = gate
    crowds = [Crowd([customer.url], customer.key, 2, user=name) for name in ("ann", "bob")]
    eventually(lambda: len(upstream.requests) == 2)
    gate.set()
    assert [sorted(result.status for result in crowd.wait()) for crowd in crowds] == [[200, 429]] * 2


def test_a_key_is_told_where_it_stands(deploy, config):
    customer = keys_of_one_person(deployment := deploy(config), "5", "month")[0]
    with deployment.transaction() as tx:
        terms = {"user_budget": picodollars("1"), "budget": picodollars("7"), "rpm": 60}
        key = accounts.set_key_terms(tx, accounts.find_key(tx, customer.key), terms)
    customer.ask(user="ann").raise_for_status()

    def standing(of, budget, period=None):
        renews_at = period and moment(period_around(period, clock.now())[1])
        used = {"used": str(COST), "left": str(budget - COST)}
        return {"of": of, "budget": str(budget), **used, "period": period, "renews_at": renews_at}

    assert customer.http.get("/v1/key?user=ann").json() == {
        "id": key.id,
        "hint": key.hint,
        "name": None,
        "expires_at": None,
        "models": ["m"],
        "tpm": None,
        "rpm": 60,
        "left": str(1 - COST),
        "team": {
            "name": customer.team,
            "balance": str(100 - COST),
            "renews_at": None,
            "tpm": None,
            "rpm": None,
        },
        "budgets": [standing("key", 7), standing("person", 5, "month"), standing("user", 1)],
    }
    assert customer.http.get("/v1/key?user=ann", headers={NAMED: "bob"}).json()["left"] == "1"
    assert Customer(deployment, None, "wrong").http.get("/v1/key").status_code == 401
    assert customer.key not in json.dumps(customer.http.get("/v1/key").json())
