"""Statements add up to the ledger, in the command line, the admin API and the console."""

import csv
import io
import json
import random
import sqlite3
from collections import Counter
from decimal import Decimal
from itertools import product

import pytest

from support.console import Visitor, log_request, operator_of, roll_up_again, words
from tollway.gateway import clock
from tollway.gateway.billing import dates, label_sums, retention, usage
from tollway.gateway.billing.labels import tag_named
from tollway.gateway.store.migrations import m013_label_usage as m013
from tollway.gateway.store.usage import any_unsummed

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
    monkeypatch.setattr(label_sums, "MAX_TAG_SUMS", 3)
    monkeypatch.setattr(label_sums, "MAX_USER_SUMS", 6)
    with gateway.deployment.transaction() as tx:
        for number in [*range(20), 0]:
            spend(tx, gateway, 1, end_user=f"u{number}", tags=f"n={number}")
            usage.sum_some(tx)
    users = {"u0": 2, "u1": 1, "u2": 1, "u3": 1, "u4": 1, "u5": 1, "(other)": 14}
    assert costs(lines(gateway, "--by", "user"), "user") == users
    tags = {"n=0": 2, "n=1": 1, "n=2": 1}
    assert costs(lines(gateway, "--by", "tag"), "tag") == tags | {"n=(other)": 17}
    assert costs(lines(gateway, "--by", "tag:n"), "tag") == tags | {"(other)": 17}

    monkeypatch.setattr("tollway.console.statement.SHOWN", 2)
    assert "5 more, in the download 5 " in words(gateway.http.get("/console/statement?by=user"))


def sum_everything(tx):
    while any_unsummed(tx):
        usage.sum_some(tx)


def stored_sums(tx, customer):
    team_id = tx.team_named(customer.team).id
    count = "select count(*) as found from {} where team_id = ?"
    return [tx.one(count.format(table), team_id).found for table in ("label_usage", "labelled_usage")]


@pytest.fixture
def small_limits(monkeypatch):
    limits = {"MAX_USER_SUMS": 40, "MAX_TAG_SUMS": 20, "MAX_BARE_NAMES": 10, "MAX_NAMES": 14}
    for name, limit in (limits | {"WIDE": 8, "NARROW": 4, "COMBINATIONS": (10, 80, 120, 200)}).items():
        monkeypatch.setattr(label_sums, name, limit)


def test_a_trace_id_in_every_request_leaves_later_projects_exact(gateway):
    with gateway.deployment.transaction() as tx:
        for number in range(5_300):
            log_request(tx, gateway.key, tags=f"project=early,trace_id={number}")
        sum_everything(tx)
    metadata = {"project": "late", "trace_id": "last"}
    cost = Decimal(gateway.ask(user="ann", metadata=metadata).headers["x-response-cost"])
    with gateway.deployment.transaction() as tx:
        sum_everything(tx)
        assert max(stored_sums(tx, gateway)) < 5_010

    def statement(by):
        return gateway.http.get("/console/statement.json", params={"by": by}).json()["data"]

    for by in ("tag:project", "user,tag:project"):
        assert {row["tag"]: row["requests"] for row in statement(by)} == {
            "project=early": 5_300,
            "project=late": 1,
        }
    assert costs(statement("user,tag:project"), "user")["ann"] == cost > 0
    assert costs(statement("tag"), "tag")["project=late,trace_id=(other)"] == cost


NOISE = {
    "one tag": lambda n: ([f"trace={n}"], None),
    "several tags": lambda n: ([f"a={n}", f"span={n}", f"trace={n // 2}"], None),
    "tags in turn": lambda n: ([f"t{n // 60}={n}"], None),
    "bare tags": lambda n: ([f"job:{n}"], None),
    "users": lambda n: ([], f"u{n}"),
    "users and tags": lambda n: ([f"trace={n}"], f"u{n}"),
}


@pytest.mark.both_stores
@pytest.mark.parametrize("order", ["noise first", "noise last", "shuffled"])
@pytest.mark.parametrize("noise", NOISE)
def test_a_label_with_many_values_spoils_no_other(gateway, small_limits, noise, order):
    requests = []
    for number in range(300):
        tags, user = NOISE[noise](number)
        project = [f"project=p{number // 100}"] if number >= 100 else []
        requests.append((",".join(sorted(tags + project)), user or f"u{number // 75}", *project[:1]))
    if order == "noise last":
        requests.reverse()
    elif order == "shuffled":
        random.Random(2).shuffle(requests)
    with gateway.deployment.transaction() as tx:
        for number, (tags, user, *_) in enumerate(requests):
            spend(tx, gateway, 0, end_user=user, tags=tags or None)
            if number % 7 == 0:
                usage.sum_some(tx)
        sum_everything(tx)
        assert max(stored_sums(tx, gateway)) < 120

    def counted(by, key):
        found = Counter()
        for row in lines(gateway, "--by", by):
            found[key(row)] += row["requests"]
        return found

    projects = {None: 100, "project=p1": 100, "project=p2": 100}
    assert counted("tag:project", lambda row: row["tag"]) == projects
    assert counted("tag", lambda row: tag_named(row["tag"] or "", "project")) == projects
    together = counted("user,tag:project", lambda row: row["tag"])
    assert together["project=p1"] == together["project=p2"] == 100 and together.total() == 300
    if "users" not in noise:
        assert counted("user", lambda row: row["user"]) == {f"u{number}": 75 for number in range(4)}
        pairs = Counter((user, *project) for _, user, *project in requests if project)
        assert pairs <= counted("user,tag:project", lambda row: (row["user"], row["tag"]))


def test_each_tag_is_exact_when_their_combinations_are_too_many(gateway, small_limits):
    with gateway.deployment.transaction() as tx:
        for values in product(range(4), repeat=4):
            spend(tx, gateway, 0, tags="a={},b={},c={},d={}".format(*values))
        sum_everything(tx)
        assert stored_sums(tx, gateway) == [16, 201]
    for name in "abcd":
        assert [row["requests"] for row in lines(gateway, "--by", f"tag:{name}")] == [64] * 4


def test_a_name_that_found_no_room_is_other_and_not_absent(gateway, small_limits):
    with gateway.deployment.transaction() as tx:
        for tags in [*(f"n{number}=x" for number in range(15)), "late=1", "late=1,n0=x", None]:
            spend(tx, gateway, 1, tags=tags)
        sum_everything(tx)
    assert costs(lines(gateway, "--by", "tag:late"), "tag") == {None: 15, "(other)": 3}
    assert costs(lines(gateway, "--by", "tag:n0"), "tag") == {None: 16, "n0=x": 2}


@pytest.mark.both_stores
@pytest.mark.parametrize("is_summed", [False, True])
def test_one_tag_is_told_from_those_that_look_like_it(gateway, is_summed):
    with gateway.deployment.transaction() as tx:
        for tags in ["a=p,p=1", "p=1,z", "p", "p=", "pp=2,xp=3", "a=p=4", "p=é'%?", "p=(other)", None]:
            spend(tx, gateway, 1, end_user="ann", tags=tags)
        if is_summed:
            sum_everything(tx)
    for by in ("tag:p", "user,tag:p"):
        expected = {"p=1": 2, "p": 1, "p=": 1, "p=é'%?": 1, "(other)": 1, None: 3}
        assert costs(lines(gateway, "--by", by), "tag") == expected


@pytest.mark.both_stores
def test_sums_from_before_each_label_had_its_own_are_carried_over(gateway):
    odd = 'project=a"\\=é'
    with gateway.deployment.transaction() as tx:
        for tags, user in [
            (f"{odd},web", "ann"),
            (odd, "bob"),
            ("(other)", "ann"),
            (None, "bob"),
            ("web", None),
        ]:
            spend(tx, gateway, 3, tags=tags, end_user=user)
        sum_everything(tx)
        tx.run("delete from label_usage")
        for statement in m013.SQLITE if isinstance(tx.connection, sqlite3.Connection) else m013.POSTGRES:
            tx.run(statement)
        roll_up_again(tx)
    assert costs(lines(gateway, "--by", "tag:project"), "tag") == {odd: 6, "(other)": 3, None: 6}
    assert costs(lines(gateway, "--by", "user"), "user") == {"ann": 6, "bob": 6, None: 3}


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
