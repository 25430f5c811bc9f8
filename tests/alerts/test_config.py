"""`[mail]` and `[[webhooks]]` in `config check`, and in a reload."""

import pytest
import tomli_w
from click.testing import CliRunner

from support.gateway import eventually
from support.webhooks import SECRET
from tollway.gateway.config import load_config
from tollway.server import reloading
from tollway.server.cli.main import main

URL = "https://hooks.test/hush"
MAIL = {"url_env": "GIVEN", "sender": "a@example.com"}


@pytest.fixture
def problems(tmp_path, monkeypatch):
    def check(document, given="smtp://mail.test"):
        monkeypatch.setenv("GIVEN", given)
        (file := tmp_path / "t.toml").write_text(tomli_w.dumps(document))
        result = CliRunner().invoke(main, ["config", "check", "--config", str(file)], catch_exceptions=False)
        assert "hush" not in result.output
        return result.output.replace(f"{file}: ", "").splitlines()[:-1]

    return check


def test_every_webhooks_problem_is_reported_in_its_place(problems):
    slack = {"url": URL, "format": "slack"}
    webhooks = [
        {"url": URL},
        slack | {"event": ["route.up"]},
        slack | {"events": ["route.sideways"]},
        {"url_env": "NO_SUCH_VARIABLE", "format": "slack"},
        {"url": "hooks.test/hush", "format": "slack"},
        {"url": URL, "secret_env": "GIVEN"},
        slack,
        slack,
    ]
    found = sorted(problems({"webhooks": webhooks}, given="whsec_hush"))
    expected = [
        "webhooks.0: needs exactly one of secret_env and secret_file",
        "webhooks.1.event: unknown key; did you mean 'events'?",
        "webhooks.2.events.0: Input should be 'budget.threshold'",
        "webhooks.3.url_env: NO_SUCH_VARIABLE is not set",
        "webhooks.4: its address should be",
        "webhooks.5: its secret should be",
        "webhooks.7: it has the address of webhooks.6",
    ]
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("document", "given", "start"),
    [
        ({"mail": MAIL}, "https://me:hush@mail.test", "mail.url_env: should hold smtp://"),
        ({"mail": MAIL}, "smtp://me:hush/x@mail.test", "mail.url_env: should hold smtp://"),
        ({"mail": MAIL | {"starttls": False}}, "smtp://me:hush@mail.test", "mail.starttls: false would"),
        ({"mail": MAIL | {"sender": "a@example.com\nBcc: b@example.com"}}, "", "mail.sender: should be"),
        ({"mail": {"sender": "a@example.com"}}, "", "mail: needs exactly one of"),
        ({"mail": 3}, "", "mail: "),
        ({"webhooks": {"url": URL}}, "", "webhooks: "),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_quoted(problems, document, given, start):
    [line] = problems(document, given)
    assert line.startswith(start)


def test_a_relay_without_a_password_may_do_without_tls(problems):
    assert problems({"mail": MAIL | {"starttls": False}}) == []


def test_a_reload_adds_a_webhook_and_refuses_a_broken_one(
    deploy, config, hook, spend, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(reloading, "POLL_INTERVAL", 0.02)
    file, secret, without = tmp_path / "t.toml", tmp_path / "secret", config | {"webhooks": []}
    file.write_text(tomli_w.dumps(without))
    deployment = deploy(without, file=reloading.ConfigFile(file, load_config(file), load_config(file)))
    changed = tomli_w.dumps(config | {"webhooks": [{"url": hook.url, "secret_file": str(secret)}]})
    file.write_text(changed)
    eventually(lambda: "webhooks.0.secret_file: cannot read" in caplog.text)
    secret.write_text(f"{SECRET}\n")
    file.write_text(f"{changed}\n")
    eventually(lambda: "is now in force" in caplog.text)
    spend(deployment.customer("10"), 9)
    hook.wait()
    assert hook.types == ["balance.low"]
