"""The record of changes, and what the log and the key import know of people."""

import csv
import hashlib
import io
import json

import pytest
import tomli_w

from support.console import Visitor, operator_of, words
from support.gateway import Customer, eventually
from support.people import Person, address, records


@pytest.mark.both_stores
def test_each_change_says_who_from_where_before_and_after(site):
    operator, api = Person(site, "--role", "operator"), operator_of(site)
    site.run("teams", "limit", "search", "--allowance", "50", "--period", "month")
    operator.submit("/console/teams/search/limits", allowance="90000", period="month")

    first, second = records(site, "events", "--team", "search", "--action", "team.changed")
    assert first["author"].endswith("(command line)") and first["address"] is None
    assert (second["author"], second["address"]) == (operator.email, "127.0.0.1")
    assert (second["before"], second["after"]) == ({"allowance": "50"}, {"allowance": "90000"})
    assert "allowance: 50 → 90000" in words(operator.get("/console/events"))
    assert "allowance: 50 → 90000" in site.run("events")

    start, email, http = len(records(site, "events")), address(), api.http
    user = http.post("/admin/users", json={"email": email, "team": "support", "budget": "1"}).json()
    key = http.post("/admin/teams/support/keys", json={"owner": email}).json()
    http.patch(f"/admin/keys/{key['id']}", json={"rpm": 5})
    http.patch(f"/admin/keys/{key['id']}", json={"rpm": 5})  # which changes nothing
    http.patch(f"/admin/keys/{key['id']}", json={"rpm": 6, "period": "day"})  # which is refused
    rotated = http.post(f"/admin/keys/{key['id']}/rotate").json()
    Visitor(site, rotated["key"])
    for path in (f"keys/{key['id']}/revoke", f"users/{user['id']}/disable", f"users/{user['id']}/enable"):
        http.post(f"/admin/{path}")
    http.post("/admin/teams/support/top-ups", json={"amount": "1", "reference": "r"})
    http.post("/admin/teams/support/suspend")
    http.post("/admin/teams/support/resume")
    http.delete("/admin/teams/support")

    made = records(site, "events")[start:]
    assert [each["action"] for each in made] == [
        *(
            "user.created",
            "user.role_changed",
            "user.budget_changed",
            "key.created",
            "key.changed",
            "key.rotated",
        ),
        *("key.signed_in", "key.revoked", "user.disabled", "user.enabled", "team.credit_changed"),
        *("team.suspended", "team.resumed", "team.deleted"),
    ]
    assert all(each["author_key_id"] and each["address"] for each in made)
    assert http.get("/admin/events", params={"limit": len(made)}).json()["data"] == made[::-1]
    assert records(site, "events", "--key", str(key["id"])) == made[3:8]
    assert records(site, "events", "--user", email) == made[:10]
    assert records(site, "events", "--to", "yesterday") == []
    for secret in (key["key"], rotated["key"], api.key, operator.cookies["tollway_session"]):
        for text in (secret, hashlib.sha256(secret.encode()).hexdigest()):
            assert text not in json.dumps(records(site, "events"))


@pytest.mark.both_stores
@pytest.mark.parametrize("statement", ["update events set author = 'other'", "delete from events"])
def test_the_store_refuses_to_edit_one(site, statement):
    with pytest.raises(Exception, match="never changed"), site.transaction() as tx:
        tx.run(statement)


@pytest.mark.both_stores
def test_use_of_a_revoked_key_shows_once_an_hour(site, move_clock):
    customer = site.customer()
    site.run("keys", "revoke", customer.key)
    for _ in range(2):
        assert {customer.ask().status_code for _ in range(10)} == {401}
        Customer(site, "", "sk-tw-unknown").ask()
        move_clock(3601)
    seen = records(site, "events", "--action", "key.refused")
    assert [(each["team"], each["address"], each["after"]) for each in seen] == [
        (customer.team, "127.0.0.1", {"reason": "the API key is revoked"})
    ] * 2


def test_an_admin_exports_only_their_teams_and_text_stays_text(site):
    admin, stranger = Person(site, "--team", "search", "--role", "admin"), Person(site, "--team", "support")
    Person(site, "--team", "search", email="=cmd@example.com").new_key("search", name="<script>")

    rows = list(csv.DictReader(io.StringIO(admin.get("/console/events.csv").text)))
    assert {(row["team"], row["address"]) for row in rows} == {("search", "")}
    assert (rows[0]["author"], json.loads(rows[0]["after"])["name"]) == ("'=cmd@example.com", "<script>")
    assert "name: &lt;script&gt;" in admin.get("/console/events").text
    for email in (stranger.email, address()):
        assert "No event matches" in admin.get("/console/events", params={"user": email}).text


def test_a_change_of_config_is_recorded_once_without_its_secrets(launch, config):
    site = launch(config, "--workers", "2")
    eventually(lambda: records(site, "events", "--action", "config"))
    config["models"]["m"]["price"] = {"input": "9.00", "output": "2.00"}
    config["upstreams"]["scripted"] |= {
        "headers": {"x-token": "hush-1"},
        "proxy": "http://user:hush-2@127.0.0.1:1",
    }
    site.config_file.write_text(tomli_w.dumps(config))

    eventually(lambda: len(records(site, "events", "--action", "config")) > 1)
    site.stop()
    _, change = records(site, "events", "--action", "config")
    assert (change["before"]["models.m.price.input"], change["after"]["models.m.price.input"]) == (
        "1.00",
        "9.00",
    )
    assert change["after"]["upstreams.scripted.proxy"] == "http://127.0.0.1:1/…"
    assert len(change["after"]) == 3
    assert "hush" not in json.dumps(change)


@pytest.mark.parametrize(
    ("settings", "logged"),
    [
        ({}, "127.0.0.1"),
        ({"server": {"trusted_proxies": ["127.0.0.0/8"]}}, "2001:db8::7"),
        ({"log": {"client_addresses": False}}, None),
    ],
)
def test_the_log_has_the_owner_and_the_clients_address(deploy, config, settings, logged):
    site = deploy(config | settings)
    team = site.customer().team
    member = Person(site, "--team", team)
    key = member.new_key(team)
    key.ask(headers={"x-forwarded-for": "192.0.2.1, 2001:db8::7"})
    assert [(row["owner"], row["client_address"]) for row in key.log()] == [(member.email, logged)]


@pytest.mark.both_stores
def test_the_key_import_brings_owners_and_their_budgets(site, tmp_path):
    owner = {
        "user_email": "Owner@example.com",
        "user_max_budget": 10,
        "user_spend": 10.0,
        "user_budget_duration": "30d",
    }
    rows = [
        owner | {"team_alias": "search", "user_role": "proxy_admin"},
        owner | {"team_alias": "support"},
        {"team_alias": "search", "user_id": "not-an-address"},
    ]
    file = tmp_path / "keys.jsonl"
    tokens = [hashlib.sha256(f"sk-{number}".encode()).hexdigest() for number in range(3)]
    file.write_text(
        "\n".join(json.dumps(row | {"token": token}) for row, token in zip(rows, tokens, strict=True))
    )
    site.run("keys", "import", str(file))

    [person] = records(site, "users", "list")
    assert (person["email"], person["role"], len(person["teams"])) == ("owner@example.com", None, 2)
    assert (person["budget"], person["budget_used"], person["period"]) == ("10", "10", "month")
    assert [Customer(site, "", f"sk-{number}").ask().status_code for number in range(3)] == [429, 429, 200]
    site.run("audit")
