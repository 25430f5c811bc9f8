import json
import logging
import os
import re
import sys
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import psutil
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client.parser import text_string_to_metric_families

from support.collector import Collector, attributes, resource_spans, spans
from support.console import operator_of
from support.gateway import config_for, eventually, generation
from support.upstream import Reply, Tokens
from tollway.gateway import logs
from tollway.gateway.billing import holds, ledger
from tollway.gateway.errors import StoreUnavailable
from tollway.gateway.monitoring.metrics import MetricsRecorder
from tollway.gateway.monitoring.shared_metrics import SharedMetrics, Snapshot
from tollway.gateway.store.rows import Entry
from tollway.gateway.tasks.chat.task import Chat
from tollway.gateway.trace import Trace

PRIVATE = "my-private-words"
ECHO = Reply(status=500, json={"error": {"message": PRIVATE, "code": PRIVATE}})
TRACE_ID, PARENT_ID = "ab" * 16, "cd" * 8


class Metrics:
    """One scrape, on a connection of its own."""

    def __init__(self, deployment, key=None):
        key = key or deployment.run("keys", "create", "--admin").strip()
        response = httpx.get(
            f"{deployment.url}/metrics", headers={"authorization": f"Bearer {key}"}, timeout=120, verify=False
        )
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
        self.text = response.text
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def __call__(self, name, **labels):
        [value] = [
            each.value
            for each in self.samples
            if each.name == f"tollway_{name}" and labels.items() <= each.labels.items()
        ]
        return value


def test_only_an_operator_reads_the_metrics(gateway):
    assert gateway.http.get("/metrics").status_code == 403
    assert gateway.http.get("/metrics", headers={"authorization": ""}).status_code == 401


@pytest.mark.both_stores
def test_each_teams_balance_is_a_gauge_but_a_mere_trials_is_not(deploy, upstream, monkeypatch):
    deployment = deploy(config_for(upstream) | {"trial": {"enabled": True}})
    customer, operator = deployment.customer("5"), operator_of(deployment)
    customer.ask()
    for _ in range(2):
        httpx.post(f"{deployment.url}/api/agent-key").raise_for_status()
    converted = re.search(r"trial-\w+", deployment.run("teams", "list"))[0]
    deployment.run("teams", "credit", converted, "1")

    def balances():
        text = operator.http.get("/metrics").raise_for_status().text
        return dict(re.findall(r'tollway_team_balance_dollars\{team="(.*)"\} (.*)', text))

    assert balances() == {customer.team: customer.account()["balance"], converted: "1.01"}

    def down(*_):
        raise StoreUnavailable("down")

    monkeypatch.setattr("tollway.gateway.store.balances.customers", down)
    assert balances() == {}


def test_the_metrics_agree_with_the_ledger(serve, upstream):
    customer = serve(max_output_tokens=500)
    upstream.will(Reply(usage=Tokens(input=30, cached=10, output=5)), Reply(usage=Tokens(input=7, output=3)))
    customer.ask()
    customer.ask("messages", max_tokens=900, stream=True)
    customer.ask(max_tokens="many")

    metrics = Metrics(customer.deployment)
    assert (
        metrics("requests_total", operation="createMessage", model="m", upstream="scripted", status="200")
        == 1
    )
    assert metrics("requests_total", operation="createChatCompletion", outcome="completed") == 1
    assert metrics("requests_total", outcome="refused", status="400", model="m") == 1
    assert [metrics("tokens_total", kind=kind) for kind in ("input", "cached_input", "output")] == [37, 10, 8]
    assert metrics("cost_dollars_total") == float(customer.account()["spent"]) == 0.000063
    assert metrics("lowerings_total") == 1
    assert metrics("first_token_seconds_bucket", le="+Inf") == 1
    assert metrics("overhead_seconds_count") == metrics("request_duration_seconds_count") == 2
    assert 0 < metrics("overhead_seconds_sum") < metrics("request_duration_seconds_sum")
    assert (metrics("route_up"), metrics("route_faults_total")) == (1, 0)


def test_overhead_leaves_out_the_models_time_and_a_tuned_model_makes_no_label():
    recorder, trace = MetricsRecorder(SimpleNamespace(models={"m": None})), Trace("id")
    trace.started, trace.sent, trace.answered = 10, 10.125, 70
    recorder.add(Entry("id", 0, 1, 1, "op", f"ft:m:{PRIVATE}:1"), trace, 70.125)
    assert recorder.counts["overhead_seconds", "(other)", "sum"] == 250_000
    assert recorder.counts["request_duration_seconds", "(other)", "sum"] == 60_125_000
    assert PRIVATE not in str(recorder.counts)


def test_a_failing_route_shows_and_so_does_its_recovery(deploy, upstream):
    config = config_for(upstream)
    config["routing"] |= {"failures_before_cooldown": 2, "cooldown": 3600, "retries": 0}
    customer = deploy(config).customer()
    upstream.will(ECHO, ECHO)
    assert [each.ask().status_code for each in (customer, customer.deployment.customer())] == [503, 503]
    metrics = Metrics(customer.deployment)
    assert (metrics("route_up"), metrics("route_faults_total", model="m", upstream="scripted")) == (0, 2)
    assert metrics("requests_total", outcome="failed", status="503") == 2

    upstream.will(Reply())
    assert customer.ask().status_code == 200
    assert Metrics(customer.deployment)("route_up") == 1


def test_a_stream_that_is_left_is_counted_once(serve, upstream):
    customer = serve()
    upstream.will(Reply(text="Many words " * 9, stall_after=4))
    path, body = generation("chat", stream=True)
    with customer.http.stream("POST", path, json=body) as response:
        next(response.iter_raw())
    eventually(lambda: "abandoned" in Metrics(customer.deployment).text)
    metrics = Metrics(customer.deployment)
    assert metrics("requests_total") == 1
    assert metrics("cost_dollars_total") == float(customer.account()["spent"]) > 0


@pytest.mark.parametrize(("timeout", "outcome"), [(0, "failed"), (600, "completed")])
def test_a_settlement_that_is_retried_or_owed_is_counted_once(serve, monkeypatch, timeout, outcome):
    monkeypatch.setattr(ledger, "SETTLE_TIMEOUT", timeout)
    customer, settle = serve(), holds.settle

    def fail_once(*_):
        monkeypatch.setattr(holds, "settle", settle)
        raise StoreUnavailable("the disk is full")

    monkeypatch.setattr(holds, "settle", fail_once)
    customer.ask()
    eventually(lambda: "outcome=" in Metrics(customer.deployment).text)
    metrics = Metrics(customer.deployment)
    assert metrics("requests_total") == metrics("requests_total", outcome=outcome) == 1
    assert metrics("cost_dollars_total") == float(customer.account()["spent"])
    assert (metrics("write_off_dollars_total") > 0) == (outcome == "failed")


def test_no_label_comes_from_a_caller(serve):
    customer = serve(aliases=["alias"])
    for model in ("alias", PRIVATE, f"ft:{PRIVATE}"):
        customer.ask("chat", PRIVATE, model=model)
    metrics = Metrics(customer.deployment)
    assert {each.labels.get("model", "") for each in metrics.samples} == {"m", ""}
    assert PRIVATE not in metrics.text and customer.key not in metrics.text


def test_a_late_post_lowers_no_count_and_a_dead_worker_rests_no_route(tmp_path, monkeypatch):
    one, other = SharedMetrics(tmp_path), SharedMetrics(tmp_path)
    one.publish(Snapshot({("tokens", "m"): 10**30}, {("m", "gpu")}))
    one.publish(Snapshot({("tokens", "m"): 5}, set()))
    other.publish(Snapshot({("tokens", "m"): 1}, set()))
    now = time.time()
    monkeypatch.setattr("tollway.gateway.monitoring.shared_metrics._ALIVE_FOR", now)
    assert other.total() == Snapshot({("tokens", "m"): 10**30 + 1}, {("m", "gpu")})
    monkeypatch.setattr("tollway.gateway.monitoring.shared_metrics._ALIVE_FOR", 0)
    assert other.total() == Snapshot({("tokens", "m"): 10**30 + 1}, set())


def test_every_worker_counts_for_all_even_after_one_dies(launch, upstream):
    deployment = launch(config_for(upstream), "--workers", "2")
    customer, key = deployment.customer(), deployment.run("keys", "create", "--admin").strip()

    def workers():
        children = psutil.Process(deployment.process.pid).children()
        return [each for each in children if "spawn_main" in " ".join(each.cmdline())]

    @contextmanager
    def without(worker):
        with deployment.transaction():  # so that it is not stopped in the middle of a write
            worker.suspend()
            eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
        try:
            yield
        finally:
            worker.resume()

    def ask_and_count():
        assert customer.ask(headers={"connection": "close"}).status_code == 200
        return Metrics(deployment, key)("requests_total")

    def both_have_started():
        with deployment.transaction() as tx:
            return tx.one("select count(*) from workers")[0] == 2

    eventually(both_have_started, timeout=120)
    first, second = workers()
    with without(first):
        assert ask_and_count() == 1
    with without(second):
        assert ask_and_count() == 2
    second.kill()
    second.wait(120)
    eventually(lambda: set(workers()) - {first, second}, timeout=120)
    with without(first):
        assert ask_and_count() == 3

    deployment.stop()
    assert not list(deployment.data.glob("metrics-*"))


@pytest.fixture
def collector(monkeypatch):
    """An OTLP receiver, named in the environment. It is the list of the bodies that it was sent."""
    with closing(Collector()) as bodies:
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", bodies.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield bodies


def test_a_request_joins_the_callers_trace(collector, serve, upstream):
    customer = serve()
    upstream.will(ECHO, Reply(text=PRIVATE, usage=Tokens(input=30, cached=10, output=5)))
    response = customer.ask(
        "chat", PRIVATE, stream=True, headers={"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01"}
    )
    customer.ask(headers={"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-00"})  # not sampled
    customer.deployment.stop()

    call, request = spans(collector)
    assert (request.name, request.kind) == ("createChatCompletion", Span.SPAN_KIND_SERVER)
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE_ID, PARENT_ID)
    assert [each.name for each in request.events] == ["tollway.route_fault"]
    assert attributes(request)["tollway.cost"] == "0.00005"
    assert (call.name, call.kind, call.parent_span_id) == ("chat m", Span.SPAN_KIND_CLIENT, request.span_id)
    assert (
        request.start_time_unix_nano
        < call.start_time_unix_nano
        < call.end_time_unix_nano
        < request.end_time_unix_nano
    )
    facts = attributes(call)
    assert facts.pop("gen_ai.response.time_to_first_chunk") >= 0
    assert {name: value for name, value in facts.items() if name.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai-compatible",
        "gen_ai.request.model": "m",
        "gen_ai.request.max_tokens": 100,
        "gen_ai.request.stream": True,
        "gen_ai.response.id": response.headers["inference-id"],
        "gen_ai.usage.input_tokens": 40,
        "gen_ai.usage.cache_read.input_tokens": 10,
        "gen_ai.usage.cache_creation.input_tokens": 0,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cost": 0.00005,
        "gen_ai.response.finish_reasons": ["stop"],
    }
    assert facts["tollway.upstream"] == "scripted"
    assert attributes(resource_spans(collector)[0].resource)["service.name"] == "tollway"
    assert not any(secret.encode() in b"".join(collector) for secret in (PRIVATE, customer.key))


def test_a_failure_marks_its_spans_and_a_refusal_does_not(collector, serve, upstream, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    customer = serve()
    upstream.will(ECHO, ECHO, ECHO)
    customer.ask(headers={"traceparent": "nonsense"})
    customer.ask(model=PRIVATE)
    customer.deployment.stop()
    assert [(each.status.code, attributes(each).get("error.type")) for each in spans(collector)] == [
        (Status.STATUS_CODE_ERROR, "upstream_error"),
        (Status.STATUS_CODE_ERROR, "upstream_error"),
        (Status.STATUS_CODE_UNSET, None),
    ]
    assert attributes(resource_spans(collector)[0].resource)["service.name"] == "edge"
    assert PRIVATE.encode() not in b"".join(collector)


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "true", None),
        ("OTEL_TRACES_EXPORTER", "none", None),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "use otlp by http/protobuf"),
        ("OTEL_TRACES_EXPORTER", "otlp", "the extra `telemetry` is not installed"),
    ],
)
def test_it_serves_without_traces(collector, serve, monkeypatch, caplog, name, value, warning):
    monkeypatch.setenv(name, value)
    if value == "otlp":
        monkeypatch.delitem(sys.modules, "tollway.gateway.monitoring.tracing", raising=False)
        monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    customer = serve()
    assert customer.ask().status_code == 200
    customer.deployment.stop()
    assert not collector
    assert warning in caplog.text if warning else not caplog.text


def test_json_lines_hold_the_inference_id_and_no_secret(launch, upstream):
    config = config_for(upstream) | {"log": {"format": "json", "requests": True}}
    config["upstreams"]["scripted"]["api_key_env"] = "UPSTREAM_KEY"
    deployment = launch(config, UPSTREAM_KEY="the-upstreams-key", PYTHONPROFILEIMPORTTIME="1")
    customer = deployment.customer()
    upstream.will(ECHO, Reply(text=PRIVATE))
    answered, refused = customer.ask("chat", PRIVATE), customer.ask(model=PRIVATE)
    deployment.stop()

    output = deployment.output
    warning, first, second = [json.loads(line) for line in output.split("\n") if line.startswith("{")]
    assert (warning["level"], warning["inference_id"]) == ("warning", answered.headers["inference-id"])
    assert (first["inference_id"], first["cost"]) == (
        warning["inference_id"],
        answered.headers["x-response-cost"],
    )
    assert (second["inference_id"], second["error_code"]) == (
        refused.headers["inference-id"],
        "model_not_found",
    )
    assert not any(secret in output for secret in (PRIVATE, customer.key, "the-upstreams-key"))

    imported = set(re.findall(r"^import time:.*\| +(\w+)", output, re.MULTILINE))
    assert "uvicorn" in imported and not imported & {"mcp", "a2a", "prometheus_client", "opentelemetry"}


@pytest.mark.parametrize("formatter", [logs.JsonFormatter, logs.TextFormatter])
def test_a_bug_is_logged_with_the_id_and_without_its_message(gateway, monkeypatch, caplog, formatter):
    async def crash(self):
        raise ValueError(PRIVATE)

    caplog.set_level(logging.INFO, logs.requests.name)
    monkeypatch.setattr(caplog.handler, "formatter", formatter())
    monkeypatch.setattr(Chat, "measure", crash)
    response = gateway.ask()
    assert [record.levelname for record in caplog.records] == ["ERROR"]  # no line for the request by default
    assert response.headers["inference-id"] in caplog.text.split("\n")[0]
    assert "ValueError" in caplog.text and PRIVATE not in caplog.text
