"""The API under /admin/, and the commands that share its logic."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema_rs
import pytest

from support.console import log_request, operator_of
from support.gateway import PRICE, Customer, config_for, eventually
from support.upstream import Reply
from tollway.gateway.billing import dates, retention, usage
from tollway.gateway.store.usage import any_unsummed
from tollway.server.http.contract import read_json

pytestmark = pytest.mark.usefixtures("midday")

DOCUMENT = read_json("openapi.json")
both_stores = pytest.mark.both_stores


@pytest.fixture
def admin(gateway):
    return operator_of(gateway.deployment).http


def shaped(response, schema):
    assert response.status_code == 200, response.text
    reference = {"$ref": f"#/components/schemas/{schema}", "components": DOCUMENT["components"]}
    jsonschema_rs.validate(reference, response.json(), validate_formats=True)
    return response.json()


def all_pages(admin, path, schema, cursor, **parameters):
    rows = []
    while True:
        page = shaped(admin.get(path, params={"limit": 2, **parameters}), schema)
        rows += page["data"]
        if not page["has_more"]:
            return rows
        parameters["after"] = rows[-1][cursor]


def test_a_customer_key_reaches_nothing_that_manages(gateway):
    managing = [
        (method, path)
        for path, item in DOCUMENT["paths"].items()
        for method, spec in item.items()
        if path.startswith(("/admin/", "/console/teams", "/console/keys", "/console/routes"))
    ]
    assert len(managing) >= 21
    for method, path in managing:
        assert gateway.http.request(method, path.replace("{team}", gateway.team)).status_code == 403, path


def test_an_operators_key_calls_no_model(gateway, upstream):
    assert operator_of(gateway.deployment).ask().status_code == 403
    assert upstream.requests == []


@pytest.mark.parametrize("options", [(), ("--admin", "--team", "x"), ("--admin", "--budget", "1")])
def test_a_key_is_for_a_team_or_for_an_operator(gateway, options):
    assert "--" in gateway.deployment.run("keys", "create", *options, status=2).splitlines()[-1]


@both_stores
def test_a_team_is_made_limited_and_given_a_key_that_is_then_revoked(gateway, admin):
    name, path = "équipe #1?", "/admin/teams/équipe %231%3F"
    made = shaped(
        admin.post("/admin/teams", json={"name": name, "credit": "2.50", "tpm": 9000.0}), "AdminTeam"
    )
    assert made == json.loads(gateway.deployment.run("teams", "show", name, "--json"))
    assert admin.patch(path, json={"rpm": 5}).json() == made | {"rpm": 5}
    assert admin.patch(path, json={"tpm": None}).json() == made | {"rpm": 5, "tpm": None}

    key = shaped(admin.post(f"{path}/keys", json={"budget": "1", "expires": "2999-01-31"}), "AdminNewKey")
    assert (key["grant"], key["budget"], key["expires_at"]) == ("llm_api", "1", "2999-01-31T00:00:00Z")
    customer = Customer(gateway.deployment, name, key["key"])
    assert admin.get(path).json()["balance"] == "2.5"
    cost = customer.ask().headers["x-response-cost"]
    assert admin.get(path).json()["spent"] == cost
    assert key["key"] not in admin.get(f"{path}/keys").text
    assert shaped(admin.post(f"/admin/keys/{key['id']}/revoke"), "AdminKey")["state"] == "revoked"
    assert customer.ask().status_code == 401


@both_stores
def test_a_top_up_pays_once_however_it_is_repeated(gateway, admin):
    path, body = (
        f"/admin/teams/{gateway.team}/top-ups",
        {"amount": "0.000000000001", "reference": gateway.team},
    )
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: shaped(admin.post(path, json=body), "AdminTopUp"), range(16)))
    gateway.deployment.run("teams", "credit", gateway.team, body["amount"], "--reference", gateway.team)
    assert answers == [answers[0]] * 16
    assert gateway.account()["balance"] == "100.000000000001"
    latest, first = shaped(admin.get(path), "AdminTopUpList")["data"]
    assert (latest, first["amount"]) == (answers[0], "100")
    assert latest["key_id"] == admin.get("/admin/teams/operators/keys").json()["data"][0]["id"]

    other = gateway.deployment.customer()
    for team, amount in ((gateway.team, "2"), (other.team, body["amount"])):
        refused = admin.post(f"/admin/teams/{team}/top-ups", json=body | {"amount": amount})
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "reference_reused")
    assert (gateway.account()["balance"], other.account()["balance"]) == ("100.000000000001", "100")
    assert "Clean" in gateway.deployment.run("audit")


@both_stores
@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("POST /admin/teams", {"name": "operators"}, 400, "already"),
        ("POST /admin/teams", {"name": "a/b"}, 400, "slash"),
        ("POST /admin/teams", {"name": ".."}, 400, "dots"),
        ("POST /admin/teams", {"name": "a\0"}, 400, "printable"),
        ("POST /admin/teams", {"name": "a", "credit": 1.5}, 400, "credit"),
        ("POST /admin/teams", {"name": "a", "credit": "1\n"}, 400, "credit"),
        ("PATCH /admin/teams/operators", {"tpm": 10**30}, 400, "tpm"),
        ("POST /admin/teams/operators/top-ups", {"amount": "1"}, 400, "reference"),
        ("POST /admin/teams/operators/top-ups", {"amount": "0", "reference": "r"}, 400, "more than $0"),
        ("POST /admin/teams/operators/top-ups", {"amount": "-1", "reference": "r"}, 400, "amount"),
        ("POST /admin/teams/operators/top-ups", {"amount": "1", "reference": "\0"}, 400, "printable"),
        ("POST /admin/teams/operators/keys", {"expires": "9999-12-31T23:00-12:00"}, 400, "30d"),
        ("GET /admin/teams/operator", None, 404, "did you mean 'operators'"),
        ("POST /admin/keys/99999999999999999999/revoke", None, 404, "no such key"),
        ("GET /admin/requests/%00", None, 404, "no such request"),
        ("GET /admin/requests?after=%00", None, 200, '"data":[]'),
        ("GET /admin/teams?after=%00", None, 200, "operators"),
    ],
)
def test_bad_input_is_named(admin, route, body, status, cause):
    response = admin.request(*route.split(), json=body)
    assert response.status_code == status
    assert cause in response.text


@both_stores
def test_lists_come_whole_a_page_at_a_time(gateway, admin):
    run, team = gateway.deployment.run, f"/admin/teams/{gateway.team}"
    for number in range(4):
        gateway.ask()
        admin.post(f"{team}/keys")
        run("teams", "credit", gateway.team, str(number + 1))
    log = all_pages(admin, "/admin/requests", "AdminLog", "inference_id", team=gateway.team)
    assert log[::-1] == gateway.log()
    assert shaped(admin.get(f"/admin/requests/{log[2]['inference_id']}"), "AdminLogRow") == log[2]
    keys = [json.loads(line) for line in run("keys", "list", "--json", "--team", gateway.team).splitlines()]
    assert all_pages(admin, f"{team}/keys", "AdminKeyList", "id") == keys[::-1]
    top_ups = all_pages(admin, f"{team}/top-ups", "AdminTopUpList", "id")
    assert [each["amount"] for each in top_ups] == ["4", "3", "2", "1", "100"]
    names = sorted(json.loads(line)["name"] for line in run("teams", "list", "--json").splitlines())
    assert [each["name"] for each in all_pages(admin, "/admin/teams", "AdminTeamList", "name")] == names


@both_stores
def test_daily_sums_are_the_same_before_and_after_summing_and_outlive_the_log(monkeypatch, deploy, upstream):
    monkeypatch.setattr(usage, "SUM_EVERY", 3600)
    deployment = deploy(config_for(upstream))
    customer, admin = deployment.customer("100000000"), operator_of(deployment).http
    used = {"input": 10**13 + 1, "cache_write": 2, "cached_input": 5, "output": 7}

    def sums(**parameters):
        rows = shaped(admin.get("/admin/usage", params={"team": customer.team, **parameters}), "AdminUsage")
        figures = ("requests", "input_tokens", "cached_tokens", "output_tokens", "cost")
        return [tuple(map(row.get, figures)) for row in rows["data"]]

    once, twice = (1, 10**13 + 3, 5, 7, "10000000.000022"), (2, 2 * 10**13 + 6, 10, 14, "20000000.000044")
    stranger = deployment.customer()
    with deployment.transaction() as tx:
        log_request(tx, stranger.key, usage=used)
        for days_ago in (40, 3, 1):
            log_request(tx, customer.key, days_ago=days_ago, usage=used, rates=PRICE)
        lost = log_request(tx, customer.key, days_ago=1, outcome="lost")
    assert sums() == [once, once]
    with deployment.transaction() as tx:
        usage.sum_some(tx)
        log_request(tx, customer.key, days_ago=1, usage=used, rates=PRICE, inference_id=lost.inference_id)
    assert sums() == [once, twice]
    with deployment.transaction() as tx:
        usage.sum_some(tx)
        assert retention.prune(tx, float("inf")) == 5
    assert sums(days=60) == [once, once, twice]


@pytest.mark.both_stores
def test_rows_that_are_pruned_before_they_are_summed_stay_in_the_sums(deploy, upstream):
    deployment = deploy(config_for(upstream))
    customer = deployment.customer()
    with deployment.transaction() as tx:
        for _ in range(300):
            log_request(tx, customer.key, days_ago=3, usage={"input": 2})
        assert retention.prune(tx, float("inf")) == 300
        [sums] = usage.totals(tx, None, dates.last_days(30), ["day", "key_id", "model"]).values()
    assert (sums.requests, sums.input) == (300, 600)


def test_the_log_is_summed_in_the_background_whatever_was_reported(monkeypatch, deploy, upstream):
    monkeypatch.setattr(usage, "SUM_EVERY", 0.01)
    deployment = deploy(config_for(upstream))
    customer = deployment.customer()
    with deployment.transaction() as tx:
        for _ in range(450):
            log_request(tx, customer.key, usage={"input": 2**62})

    def is_done():
        with deployment.transaction() as tx:
            return not any_unsummed(tx)

    eventually(is_done)
    with deployment.transaction() as tx:
        [sums] = usage.totals(tx, None, dates.last_days(2), ["day", "key_id", "model"]).values()
    assert (sums.requests, sums.input) == (450, 450 * 2**62)


def test_routes_show_their_health_and_how_counts_match_usage(deploy, upstream):
    config = config_for(upstream, "vllm", context_window=4096)
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 1}
    deployment = deploy(config)
    customer, admin = deployment.customer(), operator_of(deployment).http
    customer.ask(max_tokens=5000)
    upstream.default = Reply(status=500)
    customer.ask(), deployment.customer().ask()
    [route] = shaped(admin.get("/admin/routes"), "AdminRouteList")["data"]
    assert (route["upstream"], route["state"]) == ("scripted", "cooling")
    assert [(each["counter"], each["compared"], each["equal"]) for each in route["counts"]] == [
        ("engine", 1, 1)
    ]
    assert "100%" in admin.get("/console/routes").text
