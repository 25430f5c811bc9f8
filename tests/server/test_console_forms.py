"""The operator's forms, used carelessly: older tabs, ended sessions, pasted keys and large imports."""

import re

import pytest

from support.console import Visitor, field, operator_of, words
from support.gateway import PRICE, config_for
from support.people import Person, records, with_id
from tollway.gateway.accounts.accounts import digest


@pytest.fixture
def site(deploy, upstream):
    config = config_for(upstream)
    config["models"]["other"] = {"routes": [{"upstream": "scripted"}], "price": PRICE}
    return deploy(config)


@pytest.fixture
def operator(site):
    return Visitor(site, operator_of(site).key)


def shown(page, action):
    return re.search(rf'action="{action}">.*?name="shown" value="([^"]*)"', page.text, re.S)[1]


def test_saving_limits_from_an_older_tab_keeps_what_was_set_since(site, operator):
    customer = site.customer("1", "--rpm", "5", "--tpm", "900")
    path = f"/console/teams/{customer.team}/limits"
    old = shown(operator.get(path.removesuffix("/limits")), path)
    site.run("teams", "limit", customer.team, "--models", "m", "--allowance", "50", "--period", "month")

    operator.submit(path, shown=old, rpm="60")
    team = customer.account()
    assert [team[name] for name in ("rpm", "tpm", "models", "allowance")] == [60, None, ["m"], "50"]

    page = operator.submit(path, shown=old, rpm="5", tpm="900", models=["m", "other"])
    assert "This was set to m after you opened the page" in words(page)
    assert customer.account() == team
    assert (field(page, "allowance"), page.text.count('value="other" checked')) == ("50", 1)
    operator.submit(
        path, shown=shown(page, path), rpm="60", allowance="50", period="month", models=["other", "m"]
    )
    assert customer.account() == team | {"models": ["other", "m"]}


def test_an_older_tab_undoes_nothing_of_a_key_or_a_person(site, operator):
    customer = with_id(site.customer())
    person = Person(site, "--team", customer.team, "--role", "admin", "--budget", "5")
    key, own = f"/console/keys/{customer.id}", f"/console/people/{person.id}"
    key_page, person_page = operator.get(key), operator.get(own)
    site.run("keys", "edit", str(customer.id), "--budget", "3", "--expires", "1d", "--models", "m")
    site.run(
        "users",
        "edit",
        person.email,
        "--team",
        customer.team,
        "--role",
        "member",
        "--budget",
        "5",
        "--period",
        "day",
    )
    [before] = records(site, "keys", "list", "--team", customer.team)

    operator.submit(key, shown=shown(key_page, key), name="renamed")
    operator.submit(f"{own}/budget", shown=shown(person_page, f"{own}/budget"), budget="9")
    operator.submit(f"{own}/role", shown=shown(person_page, f"{own}/role"), team=customer.team, role="admin")
    assert records(site, "keys", "list", "--team", customer.team) == [before | {"name": "renamed"}]
    after = person.record()
    assert (after["budget"], after["period"], after["teams"][0]["role"]) == ("9", "day", "member")


def test_an_expired_key_is_not_rotated_until_its_expiry_is_extended(site, operator):
    customer = with_id(site.customer())
    with site.transaction() as tx:
        tx.run("update keys set expires_at = 1 where id = ?", customer.id)
    page = operator.submit(f"/console/keys/{customer.id}/rotate", grace="0")
    assert page.status_code == 400 and "extend its expiry first" in words(page)
    answer = operator_of(site).http.post(f"/admin/keys/{customer.id}/rotate", json={})
    assert answer.json()["error"]["code"] == "key_expired"
    assert "has expired" in site.run("keys", "rotate", str(customer.id), status=1)
    site.run("keys", "edit", str(customer.id), "--expires", "1d")
    assert site.run("keys", "rotate", str(customer.id)).startswith("sk-tw-")


def test_narrowing_a_teams_models_names_the_keys_that_are_left_with_none(site, operator):
    customer, api = with_id(site.customer(key_options=["--models", "m"])), operator_of(site).http
    both = site.run("keys", "create", "--team", customer.team, "--models", "m,other").strip()
    said = f"Key {customer.id} ({customer.key[:12]}) can call no model"

    [warning] = api.patch(f"/admin/teams/{customer.team}", json={"models": ["other"]}).json()["warnings"]
    assert warning.startswith(said)
    assert said in words(operator.submit(f"/console/teams/{customer.team}/limits", models="other"))
    assert said in site.run("teams", "limit", customer.team, "--models", "other", with_errors=True)
    assert "This key can call no model" in words(operator.get(f"/console/keys/{customer.id}"))
    assert "the team may not use 'm'" in site.run("keys", "edit", both, "--models", "m", status=1)
    assert "warnings" not in api.patch(f"/admin/teams/{customer.team}", json={"models": ["m"]}).json()


def test_a_pasted_key_is_found_and_reaches_no_url(site, operator):
    customer, stranger = with_id(site.customer()), site.customer()
    admin = Person(site, "--team", stranger.team, "--role", "admin")
    imported = "of-another-shape-0123456789"
    operator.submit("/console/key-imports", export=f"token\n{digest(imported)}", team=customer.team)
    site.run("keys", "rotate", str(customer.id))

    def search(visitor, text):
        page = visitor.submit("/console/searches", find=text)
        for secret in (customer.key[:20], stranger.key[:20], imported):
            assert secret not in page.text + str([each.url for each in (*page.history, page)])
        return page

    for text in (f" {customer.key}\n", f'Authorization: "Bearer {customer.key}"'):
        assert search(operator, text).url.path == f"/console/keys/{customer.id}"
    assert search(operator, imported).url.path.startswith("/console/keys/")
    assert stranger.team in words(search(operator, stranger.key[:30]))
    assert "No key matches" in words(search(admin, customer.key))
    assert search(admin, stranger.key).url.path.startswith("/console/keys/")
    found = operator_of(site).http.post("/admin/key-lookups", json={"key": customer.key}).json()["data"]
    assert [key["id"] for key in found] == [customer.id]
    assert records(site, "keys", "list", "--find", customer.key) == found


def test_a_form_that_is_sent_after_the_session_has_ended_says_so_and_leads_back(site, operator):
    customer = site.customer("1")
    here = f"/console/teams/{customer.team}"
    operator.cookies.clear()
    operator.headers["referer"] = site.url + here
    page = operator.submit(f"{here}/top-ups", amount="25", reference="late")
    assert (page.status_code, field(page, "next"), customer.account()["balance"]) == (401, here, "1")
    assert "the form was not sent and nothing changed" in words(page)
    for page in (operator.get(here), operator.submit("/console/sign-out")):
        assert "not sent" not in words(page)


def test_a_new_allowance_is_paid_at_once_after_one_was_removed(site):
    customer = site.customer("0", "--allowance", "5", "--period", "month")
    site.run("teams", "limit", customer.team, "--allowance", "none")
    site.run("teams", "limit", customer.team, "--allowance", "80", "--period", "month")
    assert customer.account()["balance"] == "80"


def test_a_fault_stands_beside_its_field_and_the_form_keeps_its_values(site, operator):
    page = operator.submit(
        f"/console/teams/{site.customer().team}/keys", name='<b>"x', expires="soon", models="other"
    )
    assert re.search(
        r'<input aria-invalid="true"[^>]* name="expires" value="soon"[^>]*><span[^>]*>&#39;soon', page.text
    )
    assert 'name="name" value="&lt;b&gt;&#34;x"' in page.text and 'value="other" checked' in page.text


def test_an_import_is_measured_as_a_file_groups_its_notes_and_survives_an_error(site, operator):
    padding = '"' + ",{}" * 240 + '"'  # each character takes three in a form
    rows = [f"{number:064x},{padding}" for number in range(1000)]
    export = "\r\n".join(["\ufefftoken,aliases", *rows])
    assert 750_000 < len(export) < 2**20

    page = operator.submit("/console/key-imports", export=export, team="moved")
    assert "lines 2, 3, 4, 5, 6 and 995 more: team 'moved' has no team_max_budget" in words(page)
    assert f"{999:064x}" in page.text
    page = operator.submit("/console/key-imports", export=export, team="moved", credit="1")
    assert "Keys added: 1000." in words(page) and words(page).count("aliases is not carried over") == 1
    page = operator.submit("/console/key-imports", export=export * 2)
    assert page.status_code == 413 and "split it, or run tollway keys import" in words(page)
