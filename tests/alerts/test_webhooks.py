"""Delivering an alert: its forms, retries, crashes, and receivers that are dead."""

import json
import logging

import pytest

from support.gateway import Customer, eventually
from support.network import HOST, ConnectProxy
from support.ports import free_port
from support.webhooks import PATH, SECRET, drain, rows, with_user_budget
from tollway.gateway import clock
from tollway.gateway.alerts import courier
from tollway.gateway.store import outbox


@pytest.fixture
def raise_alert(spend):
    """One `balance.low`."""
    return lambda deployment: spend(deployment.customer("10"), 9)


def next_attempt_in(deployment, attempts):
    """Seconds, once so many attempts have failed."""

    def pause():
        found = rows(deployment, f"select due_at from outbox where attempts = {attempts}")
        left = found[0].due_at - clock.now() if found else None
        return None if left is None or courier.LEASE - 5 < left <= courier.LEASE else left

    return eventually(pause)


def test_slack_gets_words_in_which_a_name_is_only_text(deploy, config, hook, spend):
    deployment = deploy(config | {"webhooks": [{"url": hook.url, "format": "slack"}]})
    customer = with_user_budget(deployment, "10")
    spend(customer, 8, user="<!channel> & <https://x.test|pay> @here")
    hook.wait()
    message = json.loads(hook.posts[0].body)
    assert "&lt;!channel&gt; &amp; &lt;https://x.test|pay&gt;" in message["text"]
    assert "@here" not in message["text"] and message["mrkdwn"] is False
    assert message["text"].endswith("is 80% used\n$8 of $10 is used. It does not renew.")


@pytest.mark.both_stores
def test_it_is_retried_under_one_id_and_follows_no_redirect(
    deploy, config, hook, new_hook, raise_alert, move_clock
):
    elsewhere = new_hook()
    hook.replies += [(500, {}), (307, {"location": elsewhere.url}), (429, {"retry-after": "100"})]
    deployment = deploy(config)
    raise_alert(deployment)
    for attempts, (earlier, pause) in enumerate([(0, 5), (5, 10), (40, 100)], 1):
        assert earlier < next_attempt_in(deployment, attempts) <= pause
        move_clock(pause)
    drain(deployment)
    assert (hook.types, len(set(hook.ids)), elsewhere.posts) == (["balance.low"] * 4, 1, [])


def test_it_gives_up_after_a_day_and_logs_no_secret(deploy, config, hook, raise_alert, move_clock, caplog):
    caplog.set_level(logging.DEBUG)
    hook.status = 500
    config["webhooks"].append(hook.config(url=f"http://127.0.0.1:{free_port()}{PATH}"))
    deployment = deploy(config)
    raise_alert(deployment)
    eventually(lambda: caplog.text.count("will be retried") == 2)
    move_clock(outbox.KEPT_FOR)
    eventually(lambda: caplog.text.count(f"gave up on {hook.ids[0]} to webhooks.") == 2)
    assert not rows(deployment, "select * from outbox")
    assert "hush" not in caplog.text and SECRET[6:] not in caplog.text


def test_a_receiver_that_is_gone_is_not_asked_again(deploy, config, hook, raise_alert, caplog):
    hook.status = 410
    raise_alert(deployment := deploy(config))
    drain(deployment)
    assert len(hook.posts) == 1


def test_a_receiver_that_hangs_holds_up_no_request_and_no_other(
    deploy, config, hook, new_hook, raise_alert, monkeypatch
):
    monkeypatch.setattr(courier, "TIMEOUT", 3600)
    dead = new_hook()
    dead.gate.clear()
    deployment = deploy(config | {"webhooks": [dead.config(), hook.config()]})
    raise_alert(deployment)
    dead.wait()
    assert [raise_alert(deployment) for _ in range(2)] == [200, 200]
    hook.wait(3)
    assert dead.ids == hook.ids[:1]


def test_an_attempt_has_a_time_limit(deploy, config, hook, raise_alert, monkeypatch, caplog):
    monkeypatch.setattr(courier, "TIMEOUT", 0.1)
    hook.gate.clear()
    raise_alert(deploy(config))
    eventually(lambda: "will be retried: no answer in" in caplog.text)


def test_it_takes_the_environments_proxy(deploy, config, new_hook, tls, raise_alert, monkeypatch):
    secure, proxy = new_hook(tls[0]), ConnectProxy(b"staff:sesame")
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://staff:sesame@{proxy.address}")
    webhook = secure.config(url=f"https://{HOST}:{secure.port}/", ca_file=tls[1])
    raise_alert(deploy(config | {"webhooks": [webhook]}))
    secure.wait()
    proxy.stop()
    assert (secure.types, proxy.tunnels) == (["balance.low"], [f"{HOST}:{secure.port}"])


@pytest.mark.both_stores
def test_replicas_send_each_alert_once(deploy, config, hook, spend):
    first = deploy(config)
    replicas = [first, deploy(config, first.data), deploy(config, first.data)]
    for _ in range(3):
        customer = first.customer("1000", key_options=("--budget", "5"))
        for number in range(9):
            spend(Customer(replicas[number % 3], customer.team, customer.key), 1)
    drain(first)
    assert sorted(hook.types) == ["budget.exhausted"] * 3 + ["budget.threshold"] * 3


@pytest.mark.both_stores
def test_two_replicas_through_a_kill_deliver_one_alert_under_one_id(
    launch, deploy, config, hook, spend, move_clock
):
    hook.gate.clear()
    doomed = launch(config)
    customer = doomed.customer("1000", key_options=("--budget", "10"))
    spend(customer, 8)
    hook.wait()  # it has sent the alert, and has no answer
    survivor = deploy(config, doomed.data)
    doomed.kill()
    hook.gate.set()
    assert spend(Customer(survivor, customer.team, customer.key), 1) == 200
    move_clock(courier.LEASE)
    drain(survivor)
    assert hook.types == ["budget.threshold"] * 2
    assert (len(set(hook.ids)), hook.posts[0].body) == (1, hook.posts[1].body)
