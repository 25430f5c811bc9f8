"""A route that is down or back, as replicas with views of their own decide it."""

import pytest

from support.gateway import eventually
from support.ports import free_port
from support.upstream import Reply, ScriptedUpstream
from support.webhooks import drain, rows
from tollway.gateway.alerts import routes

pytestmark = pytest.mark.both_stores


@pytest.fixture(autouse=True)
def _quick_reports(monkeypatch):
    monkeypatch.setattr(routes, "POLL_EVERY", 0.03)
    monkeypatch.setattr(routes, "CONFIRM_EVERY", 0.03)


@pytest.fixture
def looked(monkeypatch):
    """Waits until the replicas have made several more reports."""
    report, done = routes.report, []

    async def counted(*arguments):
        await report(*arguments)
        done.append(True)

    monkeypatch.setattr(routes, "report", counted)
    return lambda: done.clear() or eventually(lambda: len(done) >= 12)


def at(config, url):
    routing = {"retries": 0, "failures_before_cooldown": 2, "probe_interval": 0.03}
    return config | {"upstreams": {"scripted": {"base_url": url}}, "routing": routing}


def test_each_outage_is_told_once_by_two_replicas(deploy, config, hook, monkeypatch):
    monkeypatch.setattr(routes, "QUIET", 0.2)
    port = free_port()
    first = deploy(config := at(config, f"http://127.0.0.1:{port}/v1"))
    deploy(config, first.data)
    hook.wait(1)
    engine = ScriptedUpstream(port=port)
    hook.wait(2)
    engine.stop()
    hook.wait(3)
    drain(first)
    assert hook.types == ["route.down", "route.up", "route.down"]
    assert hook.events[0]["data"] == {
        "upstream": "scripted",
        "upstream_model": "vendor/inner-id",
        "models": ["m"],
        "cause": "upstream_unreachable",
    }


def test_replicas_that_disagree_do_not_flap(deploy, config, upstream, hook, looked, move_clock):
    cut_off = deploy(at(config, f"http://127.0.0.1:{free_port()}/v1"))
    hook.wait()
    well = deploy(at(config, upstream.url), cut_off.data)
    for _ in range(3):  # in all, for longer than QUIET
        move_clock(routes.QUIET / 2)
        looked()
    drain(well)
    assert hook.types == ["route.down"]
    cut_off.stop()
    move_clock(routes.QUIET)
    hook.wait(2)
    assert hook.types == ["route.down", "route.up"]


def test_a_restart_does_not_bring_a_route_back(deploy, config, upstream, hook, spend, looked, move_clock):
    first = deploy(config := at(config, upstream.url))
    upstream.default = Reply(status=500)
    for _ in range(2):
        first.customer().ask(max_tokens=1)
    hook.wait()
    first.stop()
    second = deploy(config, first.data)  # which finds that the upstream can be reached
    move_clock(routes.QUIET)
    looked()
    assert rows(second, "select * from outages")
    spend(second.customer(), 1)
    hook.wait(2)
    assert hook.types == ["route.down", "route.up"]
