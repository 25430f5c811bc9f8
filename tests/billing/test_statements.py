"""Statements add up to the ledger, in the command line, the admin API and the console."""

import csv
import io
import json
import random
from decimal import Decimal

import pytest

from support.console import Visitor, log_request, operator_of, words
from tollway.gateway import clock
from tollway.gateway.billing import dates, retention, statements, usage

pytestmark = pytest.mark.usefixtures("midday")

RATES = {"input": "0.37", "output": "1.000001"}
EVER = ("--from", "2000-01-01")


def day(days_ago):
    return dates.date_of(dates.today() - days_ago).isoformat()


def lines(customer, *options):
    printed = customer.deployment.run("statement", "--team", customer.team, "--json", *options)
    return list(map(json.loads, printed.splitlines()))


def costs(rows, field):
    sums = {}
    for row in rows:
        sums[row[field]] = sums.get(row[field], 0) + Decimal(row["cost"])
    return sums


def spend(tx, customer, dollars, **fields):
    log_request(tx, customer.key, usage={"input": dollars * 10**6}, rates={"input": "1"}, **fields)


@pytest.mark.both_stores
def test_every_grouping_adds_up_to_the_ledger_before_and_after_pruning(gateway):
    chance = random.Random(1)
    with gateway.deployment.transaction() as tx:
        for number in range(120):
            log_request(
                tx,
                gateway.key,
                days_ago=chance.randrange(1, 70),
                model=chance.choice(["m", "n", None]),
                end_user=chance.choice(["ann", "bob", None]),
                tags=chance.choice(["env=dev,web", "env=prod", "web", None]),
                usage={"input": chance.randrange(9999), "output": chance.randrange(999)},
                rates=RATES,
            )
            if number in (40, 80):
                usage.sum_some(tx)
    log, spent = gateway.log(), Decimal(gateway.account()["spent"])
    groupings = ("model", "key", "user", "tag", "tag:env", "day", "day,user,tag,model,key,team")
    before = {by: lines(gateway, *EVER, "--by", by) for by in groupings}
    for rows in before.values():
        assert sum(Decimal(row["cost"]) for row in rows) == spent > 0
        assert sum(row["requests"] for row in rows) == 120
    for field in ("user", "model"):
        assert costs(before[field], field) == costs(log, field)
    assert costs(before["tag:env"], "tag")["env=dev"] == costs(before["tag"], "tag")["env=dev,web"]

    with gateway.deployment.transaction() as tx:
        while retention.prune(tx, clock.now() + 1):
            pass
    assert gateway.log() == []
    assert {by: lines(gateway, *EVER, "--by", by) for by in groupings} == before


@pytest.mark.both_stores
def test_the_opening_balance_and_credits_less_charges_are_the_closing_balance(gateway):
    deployment, team = gateway.deployment, gateway.team
    with deployment.transaction() as tx:
        tx.run("update top_ups set at = at - 864000 where team_id = ?", tx.team_named(team).id)
        spend(tx, gateway, 7, days_ago=5)
        spend(tx, gateway, 3, days_ago=1, inference_id=f"inf_{team}")
        spend(tx, gateway, 2)
    deployment.run("teams", "adjust", team, "--note", "A typo of mine", "--", "-49.50")
    deployment.run("teams", "adjust", team, "--note", "Sorry", "--inference-id", f"inf_{team}")
    deployment.run("teams", "limit", team, "--allowance", "50", "--period", "month")
    operator = operator_of(deployment)

    def balances(first, last):
        found = operator.http.get("/admin/statement", params={"team": team, "from": first, "to": last}).json()
        names = ("opening_balance", "credited", "charged", "closing_balance")
        return [Decimal(found[name]) for name in names], found["credited_by_kind"]

    assert balances(day(20), day(5)) == ([0, 100, 7, 93], {"top_up": "100"})
    assert balances(day(4), "yesterday") == ([93, 0, 3, 90], {})
    assert balances("today", "today") == (
        [90, -38, 2, 50],
        {"adjustment": "-49.5", "refund": "3", "allowance": "8.5"},
    )
    printed = " ".join(deployment.run("statement", "--team", team, "--from", "today").split())
    assert "Opening balance 90 Adjustments -49.5 Refunds 3 Allowances 8.5 Charges -2 Closing" in printed

    visitor = Visitor(deployment, gateway.key)
    page = words(visitor.get("/console/statement?from=today"))
    assert "Adjustments −$49.50 Refunds $3.00 Allowances $8.50 Charges −$2.00 Closing balance $50.00" in page
    assert "typo" not in page + visitor.get("/console/statement.json").text
    assert "typo" in words(operator.http.get("/console/statement"))
    for path in ("", ".csv", ".json"):
        assert visitor.get(f"/console/statement{path}?team=operators").status_code == 403


def test_users_text_stays_text(gateway):
    gateway.ask(user="=1+1", metadata={"-x": "<script>"})
    command = ("statement", "--team", gateway.team, "--by", "user,tag", "--csv")
    text = gateway.http.get("/console/statement.csv?by=user,tag").content.decode("utf-8-sig")
    assert gateway.deployment.run(*command).lstrip("\ufeff").splitlines() == text.splitlines()
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["user"], row["tag"], row["cost"]) == ("'=1+1", "'-x=<script>", gateway.account()["spent"])
    assert '"\'=1+1"' in gateway.http.get("/console/requests.csv").text
    for path in ("/console/statement?by=tag", "/console/requests"):
        assert "-x=&lt;script&gt;" in gateway.http.get(path).text


@pytest.mark.both_stores
def test_very_many_users_are_folded_and_still_add_up(gateway, monkeypatch):
    monkeypatch.setattr(usage, "MAX_SUMS_WITH_TAGS", 3)
    monkeypatch.setattr(usage, "MAX_SUMS_WITH_USERS", 6)
    with gateway.deployment.transaction() as tx:
        for number in [*range(20), 0]:
            spend(tx, gateway, 1, end_user=f"u{number}", tags=f"n={number}")
            usage.sum_some(tx)
    users = {"u0": 2, "u1": 1, "u2": 1, "u3": 1, "u4": 1, "u5": 1, "(other)": 14}
    assert costs(lines(gateway, "--by", "user"), "user") == users
    assert costs(lines(gateway, "--by", "tag"), "tag") == {"n=0": 2, "n=1": 1, "n=2": 1, "(other)": 17}

    monkeypatch.setattr("tollway.console.statement.SHOWN", 2)
    assert "5 more, in the download 5 " in words(gateway.http.get("/console/statement?by=user"))
    monkeypatch.setattr(statements, "MAX_LINES", 3)
    assert costs(lines(gateway, "--by", "user"), "user") == {"u0": 2, "(other)": 19}


@pytest.mark.parametrize(
    ("query", "param"),
    [
        ("month=2026-13", "month"),
        ("month=2026-12&to=today", "month"),
        ("from=12/01/2026", "from"),
        ("to=9999-12-31x", "to"),
        ("from=today&to=yesterday", "from"),
        ("by=customer", "by"),
        ("by=tag,tag:env", "by"),
    ],
)
def test_bad_dates_and_groupings_are_refused(gateway, query, param):
    answer = operator_of(gateway.deployment).http.get(f"/admin/statement?{query}")
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, param)
