"""What each role may do: every operation of the document, and then the finer rules."""

import json
import re

import pytest

from support.checkout import CHECKOUT
from support.console import Visitor, operator_of, words
from support.gateway import Customer
from support.people import Person, address, records, scim_client, secret_in, with_id
from tollway.gateway.accounts import accounts
from tollway.server.http import access

DOCUMENT = json.loads((CHECKOUT / "openapi.json").read_text())
OPERATIONS = [
    (method, path, spec)
    for path, item in DOCUMENT["paths"].items()
    for method, spec in item.items()
    if "operationId" in spec and spec.get("security") != []
]
# Stated here again, so that widening a role in the document takes a change to a test.
OF_MEMBERS = {
    *("signOut", "showUsage", "showRequestLog", "exportRequestLog", "showOwnKeys", "submitOwnKey"),
    *("showKey", "submitRotation", "submitRevocation"),
}
OF_ADMINS = OF_MEMBERS | {
    *(
        "showStatement",
        "exportStatementCsv",
        "exportStatementJson",
        "showTeam",
        "submitKey",
        "submitKeyChange",
    ),
    *("showPeople", "showPerson", "submitInvitation", "submitRole", "submitPersonalBudget"),
    *("showBilling", "submitCheckout", "submitTrialClaim"),
    *("showEvents", "exportEvents", "submitSearch"),
}
NAMES_NOTHING = {"signOut", "showOwnKeys"}


def allowed_for(role):
    return {spec["operationId"] for _, _, spec in OPERATIONS if role in spec.get("x-roles", ())}


def test_the_document_gives_each_role_what_it_should():
    assert allowed_for("member") == OF_MEMBERS
    assert allowed_for("admin") == OF_ADMINS
    reading = {spec["operationId"] for method, _, spec in OPERATIONS if method == "get"}
    assert allowed_for("auditor") == allowed_for("operator") & (reading | {"signOut", "submitSearch"})


def try_everything(site, client, key_id, user_id):
    """The ids of the operations that are not refused, when they are aimed at the team `search`."""
    names, passed = {"team": "search", "key_id": key_id, "user_id": user_id}, set()
    form = {"csrf_token": getattr(client, "csrf", "")}
    last = ("submitRevocation", "submitRole", "signOut")  # each takes away what the others need
    for method, path, spec in sorted(
        OPERATIONS, key=lambda each: each[2]["operationId"] in last and last.index(each[2]["operationId"]) + 1
    ):
        name = spec["operationId"]
        by_team = any(each["name"] == "team" and each["in"] == "query" for each in spec.get("parameters", ()))
        fields = {
            "submitInvitation": {"email": address(), "team": "search"},
            "submitRole": {"team": "search"},
        }
        answer = client.request(
            method,
            re.sub(r"\{(\w+)\}", lambda found: str(names.get(found[1], "absent")), path),
            params={"team": "search"} if by_team else None,
            data=None if method == "get" else form | fields.get(name, {}),
            headers={"accept": "*/*", "x-csrf-token": form["csrf_token"]},
            follow_redirects=False,
        )
        assert answer.status_code < 500, name
        if answer.status_code not in (401, 403):
            passed.add(name)
    return passed


@pytest.mark.parametrize("role", ["operator", "auditor", "admin", "member"])
def test_every_operation_as_every_role(site, role):
    person = Person(site, "--role", role, *(["--team", "search"] if role in ("admin", "member") else []))
    other = Person(site, "--team", "search")
    key = (person if role == "member" else other).new_key("search")
    before = records(site, "events")

    assert try_everything(site, person, key.id, other.id) == allowed_for(role)
    if role == "auditor":
        assert records(site, "events") == before


@pytest.mark.parametrize("role", ["admin", "member"])
def test_every_operation_as_another_team(site, role):
    stranger, owner = Person(site, "--team", "support", "--role", role), Person(site, "--team", "search")
    key, before = owner.new_key("search"), records(site, "events")

    assert try_everything(site, stranger, key.id, owner.id) == NAMES_NOTHING
    assert records(site, "events") == before


def test_every_operation_as_a_member_who_is_admin_elsewhere_and_auditor(site):
    person, other = Person(site, "--team", "support", "--role", "admin"), Person(site, "--team", "search")
    site.run("users", "edit", person.email, "--team", "search", "--role", "member")
    site.run("users", "edit", person.email, "--role", "auditor")

    passed = try_everything(site, person, other.new_key("search").id, other.id)
    assert passed == allowed_for("auditor") | {"submitOwnKey"}


def test_the_key_of_an_operator_who_is_admin_manages_nothing_and_nor_does_the_scim_token(site):
    admin = Person(site, "--team", "search", "--role", "admin")
    site.run("users", "edit", admin.email, "--role", "operator")
    key = admin.new_key("search")
    managing = {
        spec["operationId"] for *_, spec in OPERATIONS if "admin:manage" in spec["x-required-permissions"]
    }
    scim = scim_client(site)
    scim.base_url = site.url

    for client in (key.http, Visitor(site, key.key)):
        assert not try_everything(site, client, key.id, admin.id) & managing
    assert try_everything(site, scim, key.id, "absent") == {
        spec["operationId"] for _, path, spec in OPERATIONS if path.startswith("/scim/")
    }


@pytest.mark.both_stores
def test_a_member_sees_only_their_own_requests_and_keys_even_through_a_key(site):
    member, colleague = Person(site, "--team", "search"), Person(site, "--team", "search")
    mine, theirs = member.new_key("search", name="mine"), colleague.new_key("search", name="theirs")
    own_id, other_id = (key.ask().headers["inference-id"] for key in (mine, theirs))

    for viewer in (member, Visitor(site, mine.key)):
        for path in ("/console/requests", "/console/requests.csv"):
            assert own_id in viewer.get(path).text
            assert other_id not in viewer.get(path).text
            assert "127.0.0.1" not in viewer.get(path).text
            assert other_id not in viewer.get(path, params={"key": theirs.id}).text
        assert "No request has that id" in viewer.get("/console/requests", params={"id": other_id}).text
        assert "mine" in words(viewer.get("/console"))
        assert theirs.key[:12] not in viewer.get("/console").text
        assert viewer.get("/console/statement.csv").status_code == 403
    for reference in (theirs.id, theirs.key[:12], 999):
        assert member.get(f"/console/keys/{reference}").status_code == 403
        assert member.submit(f"/console/keys/{reference}/rotate").status_code == 403
    assert other_id in Person(site, "--team", "search", "--role", "admin").get("/console/requests").text


def test_a_member_makes_rotates_and_revokes_a_key_and_copies_settings(site):
    member = Person(site, "--team", "search", "--budget", "5", "--period", "month")
    made = member.submit("/console/teams/search/own-keys", name="<b>laptop</b>", budget="1", owner=address())
    key = with_id(Customer(site, "search", secret_in(made)))

    assert "<b>" not in made.text
    assert f"export ANTHROPIC_AUTH_TOKEN={key.key}" in words(made)
    assert "CLAUDE_CODE_MAX_CONTEXT_TOKENS=200000" in words(made)
    assert f'experimental_bearer_token = "{key.key}"' in words(made)
    assert key.key not in member.get("/console/me").text
    assert records(site, "keys", "list")[0]["owner"] == member.email
    cost = key.ask().headers["x-response-cost"]
    assert member.record()["budget_used"] == cost

    rotated = Customer(site, "search", secret_in(member.submit(f"/console/keys/{key.id}/rotate", grace="0")))
    assert (key.ask().status_code, rotated.ask().status_code) == (401, 200)
    assert member.submit(f"/console/keys/{key.id}/revoke").url.path == "/console/me"
    assert rotated.ask().status_code == 401


def test_a_personal_budget_binds_every_key_that_a_member_makes(site):
    member = Person(site, "--team", "search", "--budget", "0")
    assert "the key owner's budget" in member.new_key("search").ask().json()["error"]["message"]


@pytest.mark.both_stores
def test_a_greedy_admin_gains_nothing(site):
    admin = Person(site, "--team", "search", "--role", "admin", "--budget", "5")
    shared, auditor = Person(site, "--team", "support"), Person(site, "--role", "auditor")
    for each in (shared, auditor):  # inviting someone puts neither their budget nor a link in reach
        page = admin.submit("/console/people", email=each.email, team="search")
        assert page.status_code == 200
        assert "link#" not in page.text and "support" not in words(page)
    before = records(site, "events")

    for path, fields in [
        ("/console/teams/search/limits", {"allowance": "90000", "period": "month"}),
        (f"/console/people/{admin.id}/budget", {}),
        (f"/console/people/{admin.id}/role", {"role": "auditor"}),
        (f"/console/people/{admin.id}/role", {"team": "support", "role": "admin"}),
        (f"/console/people/{shared.id}/role", {"team": "support"}),
        (f"/console/people/{auditor.id}/role", {}),
        (f"/console/people/{shared.id}/budget", {"budget": "0"}),
        (f"/console/people/{auditor.id}/budget", {"budget": "0"}),
        ("/console/people", {"email": admin.email.upper(), "team": "search", "budget": "999"}),
        ("/console/people", {"email": shared.email, "team": "search", "budget": "999"}),
        ("/console/people", {"email": address(), "role": "operator"}),
        ("/console/people", {"email": address(), "role": "operator", "team": "search"}),
        ("/console/people", {"email": address(), "role": "auditor"}),
        ("/console/people", {"email": address(), "team": "operators"}),
        ("/console/people", {"email": address(), "team": "no-such-team"}),
    ]:
        assert admin.submit(path, **fields).status_code == 403, (path, fields)
    assert admin.submit("/console/people", email=address(), team="search", role="auditor").status_code == 400
    assert records(site, "events") == before


def test_an_admin_manages_the_teams_people_and_keys(site):
    admin, email = Person(site, "--team", "search", "--role", "admin"), address()
    here = admin.submit("/console/people", email=email, team="search", budget="5", period="week").url.path
    assert "of $7.00" in words(admin.submit(f"{here}/budget", budget="7", period="day"))
    made = admin.submit("/console/teams/search/keys", owner=email, user_budget="2", user_period="day")
    key = Customer(site, "search", secret_in(made))

    [record] = records(site, "keys", "list")
    assert (record["owner"], record["user_budget"], record["user_period"]) == (email, "2", "day")
    assert admin.submit("/console/teams/search/keys", owner=address()).status_code == 400
    assert "Add credit" not in made.text and "Save limits" not in made.text
    assert key.ask().status_code == 200
    assert admin.submit(f"{here}/role", team="search").url.path == "/console/people"
    assert key.ask().status_code == 401


def test_only_the_command_line_makes_or_restores_an_operator(site):
    person, api = Person(site, "--role", "operator"), operator_of(site).http
    other = Person(site, "--role", "operator")

    assert api.post("/admin/users", json={"email": address(), "role": "operator"}).status_code == 403
    assert person.submit("/console/people", email=address(), role="operator").status_code == 403
    rename = {"userName": other.email, "emails": [{"value": address()}]}
    assert api.put(f"/scim/v2/Users/{other.id}", json=rename).status_code == 403
    assert api.post(f"/admin/users/{other.id}/disable").json()["state"] == "disabled"
    assert api.post(f"/admin/users/{other.id}/enable").status_code == 403


@pytest.mark.both_stores
def test_the_admin_api_manages_people(site):
    api, email = operator_of(site).http, address()
    invited = api.post(
        "/admin/users", json={"email": email, "team": "search", "budget": "3", "period": "day"}
    ).json()
    assert (invited["mailed"], invited["teams"]) == (
        False,
        [{"team": "search", "role": "member", "by_group": False}],
    )
    here = f"/admin/users/{invited['id']}"

    changed = api.patch(here, json={"team": "support", "role": "admin", "budget": "4"}).json()
    assert (changed["budget"], changed["period"], len(changed["teams"])) == ("4", "day", 2)
    assert (
        api.post("/admin/users", json={"email": email, "team": "support"}).json()["teams"] == changed["teams"]
    )
    assert api.get("/admin/users", params={"team": "support"}).json()["data"] == [api.get(here).json()]
    assert api.patch(here, json={"budget": None}).json()["period"] is None
    assert api.post("/admin/teams/search/keys", json={"owner": email}).json()["owner"] == email
    for bad in (
        "a@example.com\r\nBcc: b@example.com",
        "a@example.com, b@example.com",
        "\u212a@example.com",
        "a",
    ):
        assert api.post("/admin/users", json={"email": bad, "team": "search"}).status_code == 400
    assert api.post("/admin/users", json={"email": address()}).status_code == 400


def test_a_persons_keys_and_changes_are_bounded(site, monkeypatch):
    monkeypatch.setattr(accounts, "MAX_OWNED_KEYS", 2)
    monkeypatch.setattr(access, "CHANGES", access.rate_limits.Policy("changes", 3, 3600))
    member = Person(site, "--team", "search")
    assert [member.submit("/console/teams/search/own-keys").status_code for _ in range(4)] == [
        200,
        200,
        400,
        429,
    ]
    assert member.submit("/console/sign-out").status_code == 200
