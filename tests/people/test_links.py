"""Sign-in links: printed, or mailed through a real SMTP server."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomli_w

from support.console import Visitor, words
from support.mail import MailServer
from support.people import Person, address, records

LINK = "/console/sign-in/link"


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


@pytest.fixture
def config(config, smtp, monkeypatch):
    return config | {"mail": smtp.config(monkeypatch)}


def link_in(mail):
    return re.search(r"http\S+#\S+", mail.get_content())[0]


def use(site, link, **options):
    return Visitor(site).post(LINK, data={"token": link.partition("#")[2]}, **options)


def ask(site, email, **options):
    return Visitor(site).post("/console/sign-in/mail", data={"email": email}, **options)


@pytest.mark.both_stores
def test_a_mailed_link_survives_a_scanner_and_works_once(site, smtp, caplog):
    admin, email = Person(site, "--team", "search", "--role", "admin"), address()
    assert "on its way" in words(admin.submit("/console/people", email=email, team="search"))
    [mail] = smtp.wait()
    link = link_in(mail)
    assert mail.recipients == [email]

    scanner = Visitor(site)
    assert scanner.get(link).status_code == 200
    assert not scanner.cookies
    assert use(site, link, headers={"sec-fetch-site": "cross-site"}).status_code == 403
    with ThreadPoolExecutor(4) as pool:
        pages = sorted(pool.map(lambda _: use(site, link), range(4)), key=lambda page: page.status_code)
    assert [page.status_code for page in pages] == [200, 401, 401, 401]
    assert email in words(pages[0])
    assert link.partition("#")[2] not in site.run("events", "--json") + caplog.text


def test_asking_for_a_link_tells_nothing_and_is_bounded(site, smtp):
    member, leaver, last = (Person(site, "--team", "search") for _ in range(3))
    site.run("users", "disable", leaver.email)
    emails = [address(), leaver.email, *[member.email] * 7, last.email]
    pages = {words(ask(site, each, headers={"host": "other.example"})).replace(each, "") for each in emails}

    assert len(pages) == 1
    mails = smtp.wait(6)
    assert sorted(mail.recipients[0] for mail in mails) == sorted([*[member.email] * 5, last.email])
    links = [link_in(mail) for mail in mails if mail.recipients == [member.email]]
    assert all(link.startswith(site.url) for link in links)
    assert [use(site, link).status_code for link in links[:2]] == [200, 401]


def test_a_link_ends_with_its_time_or_its_person(site, smtp, move_clock):
    member, leaver = Person(site, "--team", "search"), address()
    printed = site.run("users", "invite", leaver, "--team", "search")
    site.run("users", "disable", leaver)
    site.run("users", "enable", leaver)
    assert use(site, printed).status_code == 401

    ask(site, member.email)
    link = link_in(smtp.wait()[0])
    move_clock(15 * 60 + 1)
    assert use(site, link).status_code == 401


def test_the_command_mails_where_it_can(site, smtp, config, tmp_path):
    file = tmp_path / "tollway.toml"
    file.write_text(tomli_w.dumps({"mail": config["mail"], "server": {"public_url": site.url}}))
    assert "#" not in site.run("users", "invite", address(), "--role", "auditor", "--config", str(file))
    assert use(site, link_in(smtp.wait()[0])).status_code == 200


def test_with_a_provider_no_link_goes_round_it(deploy, config, smtp):
    config["auth"]["oidc"] = {
        "issuer": "http://127.0.0.1:1",
        "client_id": "a",
        "client_secret_env": "OIDC_SECRET",
    }
    site = deploy(config)
    operator = Person(site, "--role", "operator")

    assert ask(site, operator.email).status_code == 404
    operator.submit("/console/people", email=address(), role="auditor")
    assert "#" not in smtp.wait()[0].get_content()
    assert len(records(site, "events", "--action", "user.link_made")) == 1
