"""Disabling a person, by command, console or SCIM."""

import pytest

from support.console import Visitor
from support.gateway import Customer, generation
from support.people import Person, address, patch_of, records, scim_client
from support.upstream import Reply

pytestmark = pytest.mark.both_stores
LEAVING = {
    "command": lambda site, person: site.run("users", "disable", person.email),
    "console": lambda site, person: Person(site, "--role", "operator").submit(
        f"/console/people/{person.id}/disable"
    ),
    "team": lambda site, person: site.run(
        "users", "edit", person.email, "--team", "search", "--role", "none"
    ),
    "Okta": lambda site, person: scim_client(site).patch(
        f"/Users/{person.id}", json=patch_of({"op": "replace", "value": {"active": False}})
    ),
    "Entra": lambda site, person: scim_client(site).patch(
        f"/Users/{person.id}", json=patch_of({"op": "Replace", "path": "active", "value": "False"})
    ),
    "SCIM's DELETE": lambda site, person: scim_client(site).delete(f"/Users/{person.id}"),
}


@pytest.mark.parametrize("way", LEAVING)
def test_leaving_stops_sessions_keys_and_a_stream_on_another_replica(
    site, deploy, config, upstream, gate, way
):
    person, colleague = Person(site, "--team", "search"), Person(site, "--team", "search")
    key, other_key = person.new_key("search"), colleague.new_key("search")
    by_key, replica = Visitor(site, key.key), Customer(deploy(config, site.data), "search", key.key)
    upstream.reply(Reply(gate=gate, gate_after=2))
    path, body = generation("chat", stream=True)

    with replica.http.stream("POST", path, json=body, timeout=20) as stream:
        lines = stream.iter_lines()
        next(lines)
        LEAVING[way](site, person)
        assert "invalid_api_key" in "".join(lines)

    assert (key.ask().status_code, replica.ask().status_code) == (401, 401)
    assert [each.get("/console").status_code for each in (person, by_key, colleague)] == [401, 401, 200]
    gate.set()
    assert other_key.ask().status_code == 200


def test_enabling_brings_back_keys_but_no_session_and_scim_does_not_undo_an_operator(site):
    person, scim = Person(site, "--team", "search"), scim_client(site)
    key = person.new_key("search")
    by_key = Visitor(site, key.key)
    site.run("users", "disable", person.email)

    for active in (False, True):
        assert not scim.put(f"/Users/{person.id}", json={"userName": person.email, "active": active}).json()[
            "active"
        ]
    assert "is disabled" in site.run("users", "invite", person.email, "--team", "support", status=1)
    assert "no active person" in site.run(
        "keys", "create", "--team", "search", "--owner", person.email, status=1
    )
    site.run("users", "enable", person.email)
    assert [
        key.ask().status_code,
        person.get("/console").status_code,
        by_key.get("/console").status_code,
    ] == [200, 401, 401]


def test_scim_as_okta_and_entra_send_it(site):
    scim, email = scim_client(site), address()

    def found(text):
        return [each["id"] for each in scim.get("/Users", params={"filter": text}).json()["Resources"]]

    body = {
        "schemas": ["urn:ietf:params:scim:schemas:core:2.0:User"],
        "userName": "Login@corp.example",
        "externalId": "00u1",
        "name": {"givenName": "Test", "familyName": "User"},
        "emails": [
            {"value": "home@example.com", "type": "home"},
            {"value": email, "type": "work", "primary": True},
        ],
        "password": "never-stored",
        "groups": [],
        "active": True,
    }
    assert found('userName eq "login@corp.example"') == []
    made = scim.post("/Users", json=body)
    user, here = made.json(), made.headers["location"]
    assert (made.status_code, made.headers["content-type"]) == (201, "application/scim+json")
    assert (user["displayName"], user["emails"][0]["value"]) == ("Test User", email)
    again = scim.post("/Users", json=body).json()
    assert (again["status"], again["scimType"]) == ("409", "uniqueness")
    for text in (
        'userName eq "LOGIN@corp.example"',
        'externalId eq "00u1"',
        f'emails[type eq "work"].value eq "{email}"',
    ):
        assert found(text) == [user["id"]]
    assert (
        scim.get("/Users", params={"filter": 'userName eq "a" or userName eq "b"'}).json()["scimType"]
        == "invalidFilter"
    )

    operations = [
        {"op": "Replace", "path": 'emails[type eq "work"].value', "value": "new@example.com"},
        {
            "op": "Add",
            "path": "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User:department",
            "value": "R&D",
        },
        {"op": "Replace", "path": "active", "value": "False"},
    ]
    changed = scim.patch(here, json=patch_of(*operations)).json()
    assert (changed["emails"][0]["value"], changed["active"]) == ("new@example.com", False)
    assert (
        scim.patch(here, json=patch_of({"op": "replace", "path": "active", "value": "maybe"})).status_code
        == 400
    )
    assert scim.put(here, json=body).json() == user
    other = Person(site, "--team", "search")
    page = scim.get("/Users", params={"startIndex": 2, "count": 5}).json()
    assert (page["totalResults"], [each["userName"] for each in page["Resources"]]) == (2, [other.email])
    assert "never-stored" not in site.run("events", "--json")
    assert scim.get("/Users", headers={"authorization": "Bearer wrong"}).status_code == 401


def test_a_clash_of_names_does_not_keep_a_leaver_in(site):
    leaver, other, scim = (
        Person(site, "--team", "search"),
        Person(site, "--team", "search"),
        scim_client(site),
    )
    body = {"userName": other.email, "emails": [{"value": other.email}]}
    assert scim.put(f"/Users/{leaver.id}", json=body).status_code == 409
    assert scim.put(f"/Users/{leaver.id}", json=body | {"active": False}).json()["active"] is False


def test_one_who_gets_a_deleted_persons_address_inherits_nothing(site):
    person, scim = Person(site, "--team", "search", "--role", "admin"), scim_client(site)
    key = person.new_key("search")
    assert scim.delete(f"/Users/{person.id}").status_code == 204
    assert scim.get(f"/Users/{person.id}").status_code == 404

    assert scim.post("/Users", json={"userName": person.email}).json()["active"]
    assert records(site, "users", "list")[0]["teams"] == []
    site.run("users", "invite", person.email, "--team", "search")
    assert key.ask().status_code == 401
