"""The operator's view: revenue and margin, and how long teams' credit will last."""

import csv
import io
import sqlite3

import pytest

from support.console import Visitor, log_request, operator_of, roll_up_again, words
from support.gateway import config_for
from support.people import records
from tollway.console.figures import usd
from tollway.gateway.billing import usage
from tollway.gateway.billing.money import picodollars
from tollway.gateway.store.migrations import m018_provider_costs as m018

SO_FAR = {"from": "2020-01-01", "to": "today"}


def spend(tx, customer, dollars, cost=None, **fields):
    provider_cost = None if cost is None else picodollars(cost)
    used = {"usage": {"input": 10**6}, "rates": {"input": dollars}}
    return log_request(tx, customer.key, provider_cost=provider_cost, **used, **fields)


@pytest.fixture
def trade(gateway):
    """A model that earns, one that loses, and one whose cost is unknown; a failure and a refund."""
    with gateway.deployment.transaction() as tx:
        refunded = spend(tx, gateway, "10", "6", model="earner", days_ago=1)
        spend(tx, gateway, "2", "1.5", model="earner", outcome="failed", days_ago=1)
        spend(tx, gateway, "1", "1.250000000001", model="loser", end_user="ann")
        usage.sum_some(tx)
        spend(tx, gateway, "7", model="local")
        log_request(tx, gateway.key, model="earner", outcome="refused")
    refund = ("--note", "Garbled", "--inference-id", refunded.inference_id)
    gateway.deployment.run("teams", "adjust", gateway.team, "0.5", *refund)
    return SO_FAR | {"team": gateway.team, "by": "model"}


def figures(line):
    return [
        line[name] for name in ("revenue", "provider_cost", "write_offs", "margin", "unknown_cost_requests")
    ]


@pytest.mark.both_stores
def test_the_api_the_command_the_csv_and_the_page_give_the_same_margins(gateway, trade):
    operator = operator_of(gateway.deployment)
    report = operator.http.get("/admin/revenue", params=trade).json()
    assert {line["model"]: figures(line) for line in report["data"]} == {
        "earner": ["9.5", "7.5", "2", "2", 0],
        "local": ["7", "0", "0", None, 1],
        "loser": ["1", "1.250000000001", "0", "-0.250000000001", 0],
    }
    assert figures(report["total"]) == ["17.5", "8.750000000001", "2", "1.749999999999", 1]
    options = [f"--{name}={value}" for name, value in trade.items()]
    assert records(gateway.deployment, "revenue", *options) == report["data"]
    assert "1.749999999999" in gateway.deployment.run("revenue", *options).splitlines()[-1]
    saved = operator.http.get("/console/revenue.csv", params=trade).content.decode("utf-8-sig")
    assert [row["margin"] for row in csv.DictReader(io.StringIO(saved))] == ["2", "", "-0.250000000001"]
    page = words(operator.http.get("/console/revenue", params=SO_FAR | {"team": gateway.team}))
    assert "Margin $1.75 17% of $10.50" in page and "local 1 $7.00 Unknown $0.00 Unknown" in page
    assert "unknown for 1 of 5 requests" in page
    yesterday = operator.http.get("/admin/revenue", params=trade | {"to": "yesterday"}).json()
    assert figures(yesterday["total"]) == ["10", "7.5", "2", "2.5", 0]
    for path in ("/admin/revenue", "/admin/balances", "/console/revenue", "/console/revenue.csv"):
        assert gateway.http.get(path).status_code == 403


@pytest.mark.both_stores
def test_an_upgrade_fills_the_sums_from_the_log_and_what_was_pruned_is_unknown(gateway, trade):
    with gateway.deployment.transaction() as tx:
        usage.sum_some(tx)
        tx.run("delete from requests where model = 'loser'")
        tx.run(
            "update daily_usage set write_off = '0', provider_cost = '0', costed_requests = '0', costed_charges = '0'"
        )
        for statement in m018.SQLITE if isinstance(tx.connection, sqlite3.Connection) else m018.POSTGRES:
            tx.run(statement)
        roll_up_again(tx)
    report = operator_of(gateway.deployment).http.get("/admin/revenue", params=trade).json()
    assert figures(report["total"]) == ["17.5", "7.5", "2", "2", 2]


@pytest.mark.parametrize("page", ["revenue", "statement", "events"])
def test_a_filter_at_fault_is_marked_and_kept(gateway, page):
    operator = Visitor(gateway.deployment, operator_of(gateway.deployment).key)
    answer = operator.get(f"/console/{page}", params={"from": "2026-12-31", "to": "2026-12-01"})
    assert answer.status_code == 400 and 'value="2026-12-01"' in answer.text
    assert "From From is later than to" in words(answer)
    assert "Team There is no team 'nobody'" in words(operator.get(f"/console/{page}?team=nobody"))


def test_teams_that_are_nearly_out_of_credit_come_first_and_are_marked(deploy, upstream):
    deployment = deploy(config_for(upstream))
    ample, idle, new, empty = (deployment.customer(credit) for credit in ("1000", "1", "25", "3"))
    renewed = deployment.customer("0", "--allowance", "50", "--period", "day")
    with deployment.transaction() as tx:
        spend(tx, ample, "500", days_ago=20)
        spend(tx, ample, "7", days_ago=2)
        spend(tx, new, "10")
        spend(tx, empty, "3", days_ago=9)
        spend(tx, renewed, "10")
    operator = operator_of(deployment)
    rows = operator.http.get("/admin/balances").json()["data"]
    assert records(deployment, "teams", "balances") == rows
    assert [(row["team"], row["days_left"], row["is_low"]) for row in rows[:3]] == [
        (new.team, 1, True),
        (empty.team, None, True),
        (renewed.team, 4, False),
    ]
    assert (rows[3]["team"], rows[3]["spend"], 422 <= rows[3]["days_left"] <= 493) == (
        ample.team,
        "507",
        True,
    )
    assert not next(row for row in rows if row["team"] == idle.team)["is_low"]
    after = {"sort": "spend", "limit": 2, "after": ample.team}
    assert {row["team"] for row in operator.http.get("/admin/balances", params=after).json()["data"]} == {
        new.team,
        renewed.team,
    }
    page = words(operator.http.get("/console/teams"))
    assert "2 teams are out of credit" in page
    assert f"Days left {new.team} low credit $15.00 $10.00 1 {empty.team} out of credit $0.00 $3.00" in page


def test_money_is_rounded_for_the_eye_and_only_nothing_is_zero():
    amounts = ["488.010370360584", "1999.995", "0.01", "0.009", "0.000000000001", "0"]
    assert [usd(picodollars(each)) for each in amounts] == [
        "$488.01",
        "$2,000.00",
        "$0.01",
        "<$0.01",
        "<$0.01",
        "$0.00",
    ]
    assert (usd(-1), usd(picodollars("0.0001234"), 6), usd(1, 6)) == ("−<$0.01", "$0.000123", "<$0.000001")
