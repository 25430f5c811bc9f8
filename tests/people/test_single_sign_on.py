"""Signing in through a provider that issues good and bad tokens. tests/browser has a real provider."""

import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from support.console import Visitor, field, words
from support.gateway import Customer
from support.people import CLIENT_SECRET, Person, ScriptedProvider, records, secret_in
from tollway.gateway.config import parse_config
from tollway.gateway.errors import SetupError

START = "/console/sign-in/oidc"
EMAIL = "member@example.com"
CLAIMS = {"sub": "subject-1", "email": EMAIL, "email_verified": True, "groups": ["eng"]}
GROUPS = {
    "eng": {"team": "search"},
    "leads": {"team": "search", "role": "admin"},
    "help": {"team": "support"},
    "typo": {"team": "absent"},
    "platform": {"role": "operator"},
}


@pytest.fixture(scope="module")
def _provider():
    server = ScriptedProvider()
    yield server
    server.stop()


@pytest.fixture
def provider(_provider):
    _provider.reset()
    _provider.claims = dict(CLAIMS)
    return _provider


@pytest.fixture
def config(config, provider):
    config["auth"]["oidc"] = provider.config(groups=GROUPS)
    return config


def sign_in(site, provider, **claims):
    provider.claims = CLAIMS | claims
    visitor = Visitor(site)
    visitor.page = visitor.get(START)
    if visitor.page.status_code == 200:
        visitor.csrf = field(visitor.page, "csrf_token")
    return visitor


def key_of(visitor, site, team):
    return Customer(site, team, secret_in(visitor.submit(f"/console/teams/{team}/own-keys")))


def roles(site):
    return {
        each["email"]: (each["role"], {t["team"]: t["role"] for t in each["teams"]})
        for each in records(site, "users", "list")
    }


def test_bad_tokens_are_refused(site, provider, caplog):
    good, other_key = provider.sign, rsa.generate_private_key(65537, 2048)
    assert sign_in(site, provider).page.status_code == 200  # so that a cache of identities would be warm
    before = records(site, "events")
    for name, claims, sign in [
        ("issuer", {"iss": "https://id.example.com"}, good),
        ("audience", {"aud": "another"}, good),
        ("shared audience", {"aud": ["tollway", "another"], "azp": "another"}, good),
        ("nonce", {"nonce": "another"}, good),
        ("no nonce", {"nonce": None}, good),
        ("expired", {"exp": int(time.time()) - 120}, good),
        ("no expiry", {"exp": None}, good),
        ("empty subject", {"sub": ""}, good),
        ("key", {}, lambda claims: jwt.encode(claims, other_key, "RS256", {"kid": "one"})),
        ("unknown key", {}, lambda claims: jwt.encode(claims, other_key, "RS256", {"kid": "two"})),
        ("unsigned", {}, lambda claims: jwt.encode(claims, None, "none", {"kid": "one"})),
        ("shared secret", {}, lambda claims: jwt.encode(claims, CLIENT_SECRET, "HS256", {"kid": "one"})),
        ("no token", {}, lambda claims: None),
    ]:
        provider.sign = sign
        visitor = sign_in(site, provider, **claims)
        assert "token is not valid" in words(visitor.page), name
        assert visitor.get("/console/me").status_code == 401, name
    assert records(site, "events") == before
    assert "eyJ" not in caplog.text and CLIENT_SECRET not in caplog.text


def test_two_tokens_that_begin_alike_are_two_people(site, provider):
    first = sign_in(site, provider)
    second = sign_in(site, provider, sub="subject-2", email="other@example.com")
    assert EMAIL in words(first.get("/console/me"))
    assert EMAIL not in words(second.get("/console/me"))


def test_a_callback_works_once_and_only_in_the_browser_that_began(site, provider):
    owner, victim = Visitor(site), Visitor(site)
    at_provider = owner.get(START, follow_redirects=False).headers["location"]
    callback = owner.get(at_provider, follow_redirects=False).headers["location"]

    assert victim.get(callback).status_code == 401
    victim.get(START, follow_redirects=False)
    assert victim.get(callback).status_code == 401
    assert owner.get(f"{callback}&iss=https://id.example.com").status_code == 401
    assert owner.get(callback).status_code == 200
    assert owner.get(callback).status_code == 401


def test_it_leads_on_only_to_a_page_of_the_console(site):
    for asked, reached in [
        ("/console/requests?team=search&model=a;b", "/console/requests?team=search&model=a;b"),
        ("//127.0.0.1:1/console", "/console/me"),
        ("http://127.0.0.1:1/console/", "/console/me"),
        ("/console/\r\nx: y", "/console/me"),
    ]:
        assert str(Visitor(site).get(START, params={"next": asked}).url) == site.url + reached


@pytest.mark.both_stores
def test_an_address_claims_an_account_only_if_it_is_verified_and_free(site, provider):
    site.run("users", "invite", EMAIL, "--role", "operator", "--print")
    for verified in (False, "false", None):
        assert "not verified" in words(sign_in(site, provider, email_verified=verified).page)
    provider.userinfo = {"email": "own@example.com", "email_verified": True}
    assert sign_in(site, provider, email_verified=None).page.status_code == 403
    provider.userinfo = {"email": EMAIL, "email_verified": False}
    assert sign_in(site, provider, email=None).page.status_code == 403

    assert sign_in(site, provider, email=EMAIL.upper()).get("/console/teams").status_code == 200
    assert "another identity" in words(sign_in(site, provider, sub="subject-2").page)
    site.run("users", "edit", EMAIL, "--forget-identity")
    assert sign_in(site, provider, sub="subject-2").page.status_code == 200


def test_a_person_is_their_subject_and_cannot_take_anothers_address(site, provider):
    operator = Person(site, "--role", "operator")
    sign_in(site, provider)
    assert sign_in(site, provider, email=operator.email).get("/console/teams").status_code == 403
    sign_in(site, provider, email="renamed@example.com")
    assert roles(site).keys() == {operator.email, "renamed@example.com"}


def test_a_provider_that_does_not_say_can_be_trusted(deploy, config, provider):
    config["auth"]["oidc"]["trust_email"] = True
    site = deploy(config)
    assert sign_in(site, provider, groups=["platform"], email_verified=False).page.status_code == 403
    assert sign_in(site, provider, groups=["platform"], email_verified=None).page.status_code == 200


@pytest.mark.both_stores
def test_groups_decide_roles_at_each_sign_in_and_losing_one_stops_that_teams_keys(site, provider):
    assert sign_in(site, provider, groups=["unmapped", "typo"]).page.status_code == 403
    assert roles(site) == {}
    first = sign_in(site, provider, groups=["eng", "leads", "help", "platform"])
    assert roles(site) == {EMAIL: ("operator", {"search": "admin", "support": "member"})}
    search, support = key_of(first, site, "search"), key_of(first, site, "support")

    sign_in(site, provider, groups=["help"])
    assert (search.ask().status_code, support.ask().status_code) == (401, 200)
    assert first.get("/console/teams/search").status_code == 403

    assert sign_in(site, provider, groups=None).page.status_code == 403
    assert (support.ask().status_code, first.get("/console/me").status_code) == (401, 401)


def test_groups_that_are_left_out_or_out_of_reach_take_no_role_away(site, provider):
    provider.userinfo = {"groups": ["eng"]}
    key = key_of(sign_in(site, provider, groups=None), site, "search")

    provider.userinfo = {}
    assert "too many groups" in words(
        sign_in(site, provider, groups=None, _claim_names={"groups": "src1"}).page
    )
    provider.userinfo = {"sub": "subject-2", "groups": ["platform"]}
    assert sign_in(site, provider, groups=None).page.status_code == 401
    provider.userinfo_status = 500
    assert sign_in(site, provider, groups=None).page.status_code == 503
    assert key.ask().status_code == 200


def test_a_disabled_person_cannot_sign_in(site, provider):
    sign_in(site, provider)
    site.run("users", "disable", EMAIL)
    for _ in range(2):
        assert "disabled" in words(sign_in(site, provider).page)
    assert len(records(site, "events", "--action", "user.refused")) == 1


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"issuer": "http://id.example.com"}, "should begin with https://"),
        ({"groups": {"eng": {"role": "admin"}}}, "add team"),
        ({"groups": {"eng": {"team": "search", "role": "operator"}}}, "over all teams"),
        ({"group": {}}, "did you mean 'groups'"),
    ],
)
def test_an_unsafe_config_is_refused(provider, keys, problem):
    with pytest.raises(SetupError, match=problem):
        parse_config({"auth": {"oidc": provider.config(**keys)}}, "test")


def test_config_check_names_a_missing_secret_and_a_short_token(site, tmp_path, monkeypatch):
    file = tmp_path / "tollway.toml"
    for text, problem in [
        (
            '[auth.oidc]\nissuer = "https://id.example.com"\nclient_id = "a"\nclient_secret_env = "UNSET"',
            "UNSET is not set",
        ),
        ('[auth.oidc]\nissuer = "https://id.example.com"', "auth.oidc.client_id"),
        ('[auth.scim]\ntoken_env = "SHORT"', "32 characters"),
    ]:
        monkeypatch.setenv("SHORT", "short")
        file.write_text(text)
        assert problem in site.run("config", "check", "--config", str(file), status=1)
