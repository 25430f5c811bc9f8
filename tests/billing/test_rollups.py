"""Whichever sums a report reads, it says what the log says."""

import random
from collections import Counter
from itertools import combinations

import pytest

from support.console import log_request, operator_of, roll_up_again
from tollway.gateway.accounts import accounts
from tollway.gateway.billing import dates, statements, usage
from tollway.gateway.billing.money import picodollars
from tollway.gateway.store.usage import DAY

pytestmark = pytest.mark.both_stores
FIELDS = ("team_id", "day", "key_id", "model")


def log_months(gateway, scale=1):
    """A hundred days of three teams. The last requests are not summed yet."""
    draw = random.Random(1)
    with gateway.deployment.transaction() as tx:
        teams = [accounts.create_team(tx, name, 0) for name in ("x", "y", "z")]
        secrets = [accounts.create_key(tx, team) for team in teams * 2]
        for number in range(300):
            log_request(
                tx,
                draw.choice(secrets),
                days_ago=draw.randrange(100),
                model=draw.choice(["m", "n", None]),
                end_user=draw.choice(["ana", "bo", None]),
                usage={"input": draw.randrange(10**8) * scale},
                rates={"input": "1.000001"},
            )
            if number % 90 == 89:
                usage.sum_some(tx)
    return teams


def logged(tx, team, days, by):
    costs = Counter()
    for entry in tx.entries(team):
        values = vars_of(entry)
        if values["day"] in days:
            costs[tuple(values[name] for name in by)] += entry.cost
    return costs


def vars_of(entry):
    names = {"model": entry.model or "", "user": entry.end_user or ""}
    return {"team_id": entry.team_id, "day": int(entry.at // DAY), "key_id": entry.key_id, **names}


@pytest.mark.parametrize("scale", [1, 10**7], ids=["usual", "past 64 bits"])
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_every_grouping_of_any_days_adds_up_to_the_log(serve, scale, is_upgraded):
    teams, month = log_months(gateway := serve(), scale), dates.month_around(dates.today() - 45)
    spans = [month, month[1:], month[3:-3], month[:9], range(month.start - 3, month.stop + 3), dates.ALL_DAYS]
    spans.append(dates.last_days(70))
    with gateway.deployment.transaction() as tx:
        if is_upgraded:
            roll_up_again(tx)
        for days in spans:
            for team in (None, teams[1]):
                for by in (each for size in range(4) for each in combinations(FIELDS, size)):
                    found = {group: sums.cost for group, sums in usage.totals(tx, team, days, by).items()}
                    assert found == logged(tx, team, days, by), (days, team, by)
                for by in [("key",), ("model", "key")]:
                    whole = list(statements.read_statement(tx, team, days, by).lines)
                    first = statements.read_statement(tx, team, days, by, 2)
                    assert (first.lines, first.more_lines) == (whole[:2], len(whole) - 2)
                    assert [sums.cost for _, sums in whole] == sorted(
                        logged(tx, team, days, ("key_id", *by[:-1])).values(), reverse=True
                    )
                for by in [("user",), ("user", "model")]:
                    lines = list(statements.read_statement(tx, team, days, by).lines)
                    assert {group: sums.cost for group, sums in lines} == logged(tx, team, days, by)


@pytest.mark.parametrize("only", [{}, {"team": "y"}])
def test_the_pages_of_daily_usage_are_the_whole_answer(serve, monkeypatch, only):
    monkeypatch.setattr("tollway.handlers.admin.usage.USAGE_AT_A_TIME", 17)
    log_months(gateway := serve())
    admin, query = operator_of(gateway.deployment).http, {"days": 70, **only}
    whole = admin.get("/admin/usage", params=query).json()
    pages = [admin.get("/admin/usage", params=query | {"limit": 10}).json()]
    while pages[-1]["has_more"]:
        pages.append(
            admin.get("/admin/usage", params=query | {"limit": 10, "after": pages[-1]["next"]}).json()
        )
    assert [row for page in pages for row in page["data"]] == whole["data"]
    with gateway.deployment.transaction() as tx:
        costs = logged(
            tx,
            tx.team_named("y") if only else None,
            dates.last_days(70),
            ("day", "team_id", "key_id", "model"),
        )
    assert [row["key_id"] for row in whole["data"]] == [group[2] for group in sorted(costs)]
    assert sum(picodollars(row["cost"]) for row in whole["data"]) == costs.total()
    assert admin.get("/admin/usage", params={"after": "7"}).json()["error"]["param"] == "after"


def test_a_long_export_is_one_file(serve, monkeypatch):
    log_months(gateway := serve())
    admin = operator_of(gateway.deployment).http
    query = {"from": dates.date_of(dates.today() - 99).isoformat(), "by": "day,team"}
    paths = ("/admin/statement", "/admin/revenue", "/console/statement.csv", "/console/revenue.csv")
    at_once = [admin.get(path, params=query).raise_for_status().content for path in paths]
    monkeypatch.setattr("tollway.gateway.reports.spreadsheets.LINES_AT_A_TIME", 7)
    assert [admin.get(path, params=query).content for path in paths] == at_once
    assert at_once[2].count(b"\n") > 100


def test_the_longest_labels_can_be_summed(serve):
    """PostgreSQL refuses a row of an index that is longer than 2,704 bytes."""
    gateway, draw = serve(), random.Random(2)

    def rare(length):
        return "".join(chr(draw.randrange(0x20000, 0x2A000)) for _ in range(length))

    labels = {"user": rare(256), "metadata": {rare(64): rare(64) for _ in range(8)}}
    assert gateway.ask("chat", **labels).is_success
    with gateway.deployment.transaction() as tx:
        usage.sum_some(tx)
        [((user, tags), sums)] = statements.read_statement(
            tx, None, dates.last_days(2), ("user", "tag")
        ).lines
    assert (user, sums.requests) == (labels["user"], 1)
    assert tags and set(tags.split(",")) <= set(map("=".join, labels["metadata"].items()))
