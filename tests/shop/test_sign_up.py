"""Strangers: signing up, trials that are claimed or paid for, and what the public pages tell them."""

import sqlite3
import time
from contextlib import closing

import httpx
import pytest

from support.console import Visitor, field, words
from support.gateway import Customer, config_for
from support.people import Person, records, secret_in
from support.webhooks import drain, rows
from tollway.gateway import clock
from tollway.gateway.accounts import accounts, sign_up, trials
from tollway.gateway.store import migrations
from tollway.gateway.store.database import Store
from tollway.server.cli.config_problems import inspect

DAY = 86_400


def ask_for_link(shop, email):
    return Visitor(shop).post("/console/sign-up", data={"email": email})


def link_for(shop, smtp, email):
    count = len(smtp.mails) + 1
    ask_for_link(shop, email).raise_for_status()
    return smtp.link(count)


def signed_up(shop, smtp, email="new@example.com", **fields):
    visitor = Visitor(shop)
    page = visitor.post("/console/sign-up/link", data={"token": link_for(shop, smtp, email), **fields})
    visitor.csrf = field(page.raise_for_status(), "csrf_token")
    visitor.teams = lambda: [row.name for row in rows(shop, TEAMS_OF % email.lower())]
    return visitor


TEAMS_OF = """select t.name from teams t join roles r on r.team_id = t.id join users u on u.id = r.user_id
    where u.email = '%s' and r.role = 'admin' order by t.id"""


def mint(shop):
    key = httpx.post(f"{shop.url}/api/agent-key", verify=False).json()["key"]
    with shop.transaction() as tx:
        return Customer(shop, accounts.find_key(tx, key).team.name, key)


def pay(visitor, stripe, team):
    page = visitor.submit(f"/console/teams/{team}/checkouts", amount="20")
    stripe.pay(stripe.session_at(page.headers["refresh"]))
    stripe.deliver()


def end_trials(shop, move_clock):
    move_clock(DAY + 1)
    with shop.transaction() as tx:
        trials.close_expired(tx, clock.now())


def test_by_default_only_invited_people_get_in(open_shop, smtp):
    shop = open_shop(auth={"sign_up": "invited"})
    assert "sign-up" not in Visitor(shop).get("/").text
    for path in ("/console/sign-up", "/console/sign-up/link"):
        assert Visitor(shop).get(path).status_code == 404
        assert Visitor(shop).post(path, data={"email": "a@example.com", "token": "a"}).status_code == 404
    assert inspect({"auth": {"sign_up": "open"}})[1] == [
        "auth.sign_up: 'open' verifies addresses by mail; add [mail]"
    ]


@pytest.mark.both_stores
def test_a_verified_address_gets_one_team_which_is_a_trials_equal_until_it_pays(
    open_shop, smtp, stripe, upstream
):
    shop = open_shop(models={"inner": config_for(upstream, published=False, price=None)["models"]["m"]})
    link = link_for(shop, smtp, "new@example.com")
    assert records(shop, "users", "list") == records(shop, "teams", "list") == []
    assert Visitor(shop).post("/console/sign-in/link", data={"token": link}).status_code == 401
    visitor = signed_up(shop, smtp, "New@Example.com")
    assert Visitor(shop).post("/console/sign-up/link", data={"token": link}).status_code == 401
    [team] = signed_up(shop, smtp).teams()

    customer = Customer(shop, team, secret_in(visitor.submit(f"/console/teams/{team}/own-keys")))
    assert (customer.account()["balance"], customer.account()["rpm"]) == ("0", 6)
    assert f"/console/billing?team={team}" in customer.ask().text
    assert customer.ask(model="inner").status_code == 400
    invitation = {"email": "friend@example.com", "team": team}
    assert visitor.submit("/console/people", **invitation).status_code == 403

    pay(visitor, stripe, team)
    assert (customer.account()["balance"], customer.account()["rpm"]) == ("20", None)
    assert customer.ask().status_code == customer.ask(model="inner").status_code == 200
    assert "once they have accepted" in visitor.submit("/console/people", **invitation, budget="0").text
    assert len(records(shop, "users", "list")) == 1
    assert visitor.submit("/console/people", **invitation).status_code == 200


def test_the_answer_is_the_same_for_a_new_a_known_and_a_disabled_address(shop, smtp):
    for email in ("known@example.com", "gone@example.com"):
        Person(shop, "--role", "auditor", email=email)
    shop.run("users", "disable", "gone@example.com")
    emails = ("new@example.com", "known@example.com", "gone@example.com")
    assert len({ask_for_link(shop, email).text.replace(email, "") for email in emails}) == 1
    drain(shop)
    assert sorted(mail["to"] for mail in smtp.mails) == ["known@example.com", "new@example.com"]


def test_sign_up_and_its_mail_are_limited(shop, smtp, monkeypatch, move_clock):
    statuses = [ask_for_link(shop, f"one+{number}@example.com").status_code for number in range(11)]
    assert statuses == [200] * 10 + [429]
    drain(shop)
    assert len(smtp.mails) == 5
    move_clock(3601)
    assert Visitor(shop).post("/console/sign-up/link", data={"token": smtp.link()}).status_code == 401
    monkeypatch.setattr(sign_up, "IN_ALL", sign_up.Policy("sign-up mails", 1, 3600))
    assert [ask_for_link(shop, f"{name}@example.com").status_code for name in "ab"] == [200, 429]
    for wrong in ("", "nobody", "a@localhost", "a@example.com\nBcc: b@example.com"):
        assert ask_for_link(shop, wrong).status_code == 400


def test_an_address_can_be_blocked(open_shop):
    blocked = ["203.0.113.0/24", "2001:db8::/32", "@Spam.example", "bad@example.com"]
    shop = open_shop(auth={"blocked": blocked}, server={"trusted_proxies": ["127.0.0.1"]})
    for email in ("a@spam.example", "a@mx.spam.example", "Bad+1@example.com"):
        assert ask_for_link(shop, email).status_code == 403
    for client, status in (("203.0.113.9", 403), ("2001:db8::1", 403), ("203.0.114.9", 200)):
        visitor = Visitor(shop)
        visitor.headers["x-forwarded-for"] = client
        assert visitor.post("/api/agent-key").status_code == status
        assert visitor.post("/console/sign-up", data={"email": "a@nospam.example"}).status_code == status
    assert "@example.com" in inspect({"auth": {"blocked": ["example.com"]}})[1][0]


@pytest.mark.both_stores
def test_a_trial_is_claimed_once_with_its_history(shop, smtp, move_clock):
    trial, later, customer = mint(shop), mint(shop), shop.customer()
    inference_id = trial.ask().headers["inference-id"]
    file = trial.openai.files.create(file=("a", b"kept"), purpose="user_data").id
    link = link_for(shop, smtp, "other@example.com")
    visitor = signed_up(shop, smtp, trial_key=f" {trial.key} ")
    assert visitor.teams() == [trial.team]
    assert inference_id in visitor.get("/console/requests").text
    assert trial.key[:12] in visitor.get("/console/me").text

    for key in (trial.key, customer.key, trial.key[:12], "1"):
        page = Visitor(shop).post("/console/sign-up/link", data={"token": link, "trial_key": key})
        assert (page.status_code, "not a trial key" in page.text) == (400, True)
        assert field(page, 'token" type="password') == link  # a mistake costs no link
    for _ in range(2):
        visitor.submit("/console/trial-claims", trial_key=later.key).raise_for_status()
    assert visitor.teams() == [trial.team, later.team]

    end_trials(shop, move_clock)
    assert trial.ask().status_code == 401
    shop.run("teams", "credit", trial.team, "1")
    assert trial.openai.files.content(file).content == b"kept"


def test_a_trial_that_has_ended_works_again_once_it_is_claimed_and_paid(shop, smtp, stripe, move_clock):
    trial = mint(shop)
    end_trials(shop, move_clock)
    pay(signed_up(shop, smtp, trial_key=trial.key), stripe, trial.team)
    assert (trial.account()["balance"], trial.ask().status_code) == ("20", 200)
    assert "Clean" in shop.run("audit")


def test_a_trial_has_the_terms_that_are_set_and_loses_them_when_it_pays(open_shop, move_clock):
    shop = open_shop(trial={"credit": "0.25", "hours": 2, "rpm": 2, "tpm": 500, "pool": "0.75"})
    offer = Visitor(shop).get("/api/agent-key").json()
    assert [offer[name] for name in ("budgetUsd", "expiresInHours", "rpmLimit", "tpmLimit")] == [
        0.25,
        2,
        2,
        500,
    ]
    assert "Get a trial key" in Visitor(shop).get("/").text
    paying, limited, refunded = mint(shop), mint(shop), mint(shop)
    assert "trial key" not in words(Visitor(shop).get("/")) + words(Visitor(shop).get("/console/quickstart"))
    assert paying.ask(max_tokens=32_000).json()["error"]["code"] == "request_exceeds_token_limit"

    shop.run("teams", "limit", limited.team, "--rpm", "100")
    for each in (paying, limited):
        shop.run("teams", "credit", each.team, "40")
    inference_id = refunded.ask().headers["inference-id"]
    shop.run("teams", "adjust", refunded.team, "--inference-id", inference_id, "--note", "why")
    move_clock(2 * 3600)
    assert [paying.ask(max_tokens=32_000).status_code for _ in range(3)] == [200] * 3
    assert (limited.account()["rpm"], limited.account()["tpm"]) == (100, None)
    assert refunded.ask().status_code == 401


def test_a_trial_that_is_out_of_credit_is_told_to_sign_up(open_shop):
    trial = mint(shop := open_shop(trial={"credit": "0.000000001"}))
    assert trial.ask().json()["error"]["message"].endswith(f"signing up at {shop.url}/console/sign-up")


def test_the_upgrade_frees_trials_that_had_paid(tmp_path, monkeypatch):
    path, now, cent = tmp_path / "old.db", time.time(), 10**10
    teams = {  # name: what was added to the cent, whether the trial is still open, and its rpm
        "trial-" + "a" * 16: (4000 * cent, True, 6),
        "trial-" + "b" * 16: (4000 * cent, False, 60),
        "trial-" + "c" * 16: (0, True, 6),
        "trial-" + "d" * 16: (-cent, False, 6),
        "trial-by-hand": (4000 * cent, False, 6),
    }
    with monkeypatch.context() as patch:
        names = [each.name for each in migrations.MIGRATIONS]
        earlier = migrations.MIGRATIONS[: names.index("m017_shop")]
        patch.setattr("tollway.gateway.store.sqlite.MIGRATIONS", earlier)
        Store(path).close()
    with closing(sqlite3.connect(path)) as old, old:
        for number, (name, (added, is_open, rpm)) in enumerate(teams.items(), 1):
            old.execute(
                "insert into teams (id, name, created_at, credit, tpm, rpm) values (?, ?, ?, ?, 30000, ?)",
                (number, name, now, str(cent + added), rpm),
            )
            old.execute(
                """insert into keys (team_id, hash, hint, grant_name, created_at, expires_at)
                values (?, ?, 'hint', 'llm_api', ?, ?)""",
                (number, name, now, now + DAY),
            )
            for amount in filter(None, (cent, added)):
                old.execute(
                    "insert into top_ups (team_id, at, amount) values (?, ?, ?)", (number, now, str(amount))
                )
            if is_open:
                old.execute("insert into trials values (?, ?)", (number, now + DAY))

    with closing(Store(path)) as store, store.transaction() as tx:
        found = [
            (key.team.tpm, key.team.rpm, bool(key.expires_at), key.team.has_trial) for key in tx.all_keys()
        ]
        assert [row.team_id for row in tx.run("select team_id from trial_terms order by 1")] == [3, 4]
    bound = (30000, 6, True)
    assert found == [
        (None, None, False, False),
        (None, 60, False, False),
        (*bound, True),
        *[(*bound, False)] * 2,
    ]


def test_the_site_has_a_name_a_logo_terms_and_a_support_address(open_shop, smtp, tmp_path):
    (logo := tmp_path / "logo.png").write_bytes(b"\x89PNG")
    site = {"name": "Q&A <AI>", "logo": str(logo), "terms_url": "https://example.com/terms"}
    shop = open_shop(site=site | {"support_email": "help@example.com"})
    home = Visitor(shop).get("/").text
    for part in (
        "· Q&amp;A &lt;AI&gt;</title>",
        "/static/logo?v=",
        site["terms_url"],
        "mailto:help@example.com",
    ):
        assert part in home
    assert "Tollway" not in home
    image = Visitor(shop).get("/console/static/logo")
    assert (image.content, image.headers["content-type"]) == (b"\x89PNG", "image/png")

    form = {"token": link_for(shop, smtp, "new@example.com")}
    assert smtp.mails[0]["subject"] == "Finish signing up to Q&A <AI>"
    assert Visitor(shop).post("/console/sign-up/link", data=form).status_code == 400
    assert Visitor(shop).post("/console/sign-up/link", data=form | {"terms": "accepted"}).status_code == 200
    assert records(shop, "events", "--action", "user.signed_up")[0]["after"] == {"terms": site["terms_url"]}
    assert "cannot read" in inspect({"site": {"logo": str(tmp_path / "absent.svg")}})[1][0]


def test_public_pages_tell_nobody_to_run_a_command(deploy):
    visitor = Visitor(deploy({}))
    for path in ("/", "/console/quickstart", "/console/sign-in", "/console"):
        assert not {"tollway", "tollway.toml"} & set(words(visitor.get(path)).split())
