"""The suite on a server that is not Tollway: no false alarm, a finding for each cause, and known failures."""

import json
import socket
import threading
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from support.conformance import judge, rich_config
from support.gateway import ThreadDeployment
from support.plants import GONE, field, on, status, text, without_event
from support.proxy import Proxy
from support.tuning import TuningProvider
from tollway.conformance import cli
from tollway.conformance.client import Client
from tollway.conformance.document import load
from tollway.conformance.options import VENDORS, Options

CHAT, MESSAGES, RESPONSES = GENERATIONS = "/v1/chat/completions", "/v1/messages", "/v1/responses"
LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


class Site(Proxy):
    def __init__(self, deployment, folder):
        super().__init__(deployment.url)
        self.key, self.json = deployment.customer().key, folder / "report.json"

    def plant(self, *plants):
        self.tamper = lambda exchange: [plant(exchange) for plant in plants]

    def run(self, *arguments, profile="openai", keyed=True):
        given = [f"--url={self.url}", f"--profile={profile}", f"--json={self.json}", "--examples=2"]
        settings = {"TOLLWAY_KEY": self.key if keyed else None}
        return CliRunner().invoke(
            cli.command, [*given, *map(str, arguments)], env=settings, catch_exceptions=False
        )

    @property
    def report(self):
        return json.loads(self.json.read_text())

    @property
    def findings(self):
        return [(each["route"], each["cause"]) for each in self.report["findings"]]

    @property
    def outcomes(self):
        return {each["id"]: each["outcome"] for each in self.report["results"]}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    upstream = TuningProvider()
    made = ThreadDeployment(rich_config(upstream), tmp_path_factory.mktemp("data"))
    yield made
    made.stop()
    upstream.stop()


@pytest.fixture
def site(deployment, tmp_path):
    server = Site(deployment, tmp_path)
    yield server
    server.stop()


def serving(*paths):
    def tamper(exchange):
        if exchange.path not in paths:
            exchange.answer(404, {"detail": "Not Found"})
            exchange.headers = {"content-type": "application/json"}

    return tamper


def without_our_headers(exchange):
    exchange.headers = {"content-type": exchange.headers.get("content-type", "")}


def test_a_server_with_only_chat_and_no_headers_of_ours_conforms(site):
    site.plant(serving(CHAT), without_our_headers)
    assert "give --model" in site.run().stderr
    result = site.run("--model=m")
    assert result.exit_code == 0, result.output
    passed = {name for name, outcome in site.outcomes.items() if outcome == "pass"}
    assert passed == {name for name in site.outcomes if ".chat." in name} - {"openai.chat.completion-limit"}
    assert "/v1/responses is not served (404)" in result.stdout
    assert site.run("--model=m", profile="anthropic").exit_code == 2


def test_what_openai_itself_does_is_no_violation(site):
    def as_a_reasoning_model(exchange):
        advice = {
            b'"max_tokens"': "Use 'max_completion_tokens' instead.",
            b'"temperature"': "No 'temperature'.",
        }
        for name, message in advice.items():
            if name in exchange.sent and exchange.status == 200:
                exchange.answer(400, {"error": {"message": message, "type": "invalid_request_error"}})

    site.plant(as_a_reasoning_model, on(RESPONSES, without_event("DONE"), stream=True))
    result = site.run("--check=*.answer", "--check=*.stream", "--check=*.limit", "--skip=*embeddings*")
    assert "6 passed, 0 failed" in result.stdout


def test_a_server_that_takes_no_key_needs_none(site):
    relay = site._relay
    site._relay = lambda exchange: (
        exchange.asked.update(authorization=f"Bearer {site.key}"),
        relay(exchange),
    )
    assert site.run("--check=openai.chat.answer", "--check=openai.chat.key", keyed=False).exit_code == 0
    assert site.outcomes == {"openai.chat.answer": "pass", "openai.chat.key": "skip"}
    site._relay = relay
    assert "give --key" in site.run(keyed=False).stderr


def test_a_misspelt_model_is_not_a_route_that_is_missing(site):
    site.plant(on(CHAT, status(404), 400))
    result = site.run("--model=misspelt", "--check=openai.chat.answer", "--check=openai.models.list")
    assert result.exit_code == 2
    assert "does not know the model 'misspelt'" in result.stdout


@pytest.mark.parametrize("profile", ["baseline", *VENDORS])
def test_every_generation_has_an_output_limit(site, profile):
    assert site.run(profile=profile).exit_code == 0
    bodies = []
    for exchange in site.exchanges:
        with suppress(ValueError):
            bodies += [json.loads(exchange.sent)] if exchange.path in GENERATIONS else []
    bodies = [body for body in bodies if isinstance(body, dict) and body.get("messages") != 0]
    assert len(bodies) > 20
    for body in bodies:
        assert 0 < max(body[name] for name in LIMITS & body.keys()) <= 64


def test_an_optional_max_tokens_is_tried_only_if_allowed(site):
    site.plant(on(MESSAGES, field("error.message", "`messages` is wrong"), 400))
    check = "dialects.messages-max-tokens"
    assert judge(site.url, site.key, check).outcome == "skip"
    assert not any(b"hello" in exchange.sent for exchange in site.exchanges)
    site.plant(site.tamper, on(MESSAGES, status(200), 400, holding=b"hello"))
    assert judge(site.url, site.key, check, allow=("uncapped",)).outcome == "fail"


def test_a_missing_route_is_one_finding(site):
    site.plant(lambda exchange: "count_tokens" in exchange.path and serving()(exchange))
    result = site.run(profile="baseline")
    assert site.findings == [("POST /v1/messages/count_tokens", "the route is not served")]
    assert site.report["counts"]["fail"] > 8
    assert result.stdout.count("curl ") == 1


@pytest.mark.parametrize(
    ("profile", "check"), [("openai", "*.responses.*types"), ("full", "schema.createResponse")]
)
def test_one_bad_field_hides_no_other(site, profile, check):
    plants = (
        field("model", GONE),
        field("id", GONE),
        field("usage.input_tokens", "1"),
        field("output.0.id", 5),
    )
    site.plant(*(on(RESPONSES, plant, holding=b"one word") for plant in plants))
    site.run(f"--check={check}", profile=profile)
    causes = {cause for _, cause in site.findings}
    assert {"`model` is missing", "`id` is missing", "`usage.input_tokens` is a string"} < causes
    assert any(cause.endswith("].id` is a number") for cause in causes)


def test_two_crashes_on_one_route_are_two_findings(site):
    def crash(exchange):
        exchange.answer(500, {"error": {"message": "no prompt" if b"}" in exchange.sent else "no JSON"}})

    site.plant(on(CHAT, crash, 400))
    site.run("--check=errors.malformed", profile="baseline")
    assert [each["problem"].rpartition(": ")[2] for each in site.report["findings"]] == [
        "no prompt",
        "no JSON",
    ]


def test_a_run_is_green_until_something_changes(site, tmp_path):
    known, junit = tmp_path / "new" / "known.txt", tmp_path / "junit.xml"
    chosen = (f"--known-failures={known}", "--check=openai.chat.types", "--check=openai.chat.answer")
    no_date, wrong_total = on(CHAT, field("created", GONE)), on(CHAT, field("usage.total_tokens", id))
    site.plant(no_date, wrong_total)
    assert "--update-known-failures writes it" in site.run(*chosen).stderr
    assert site.run(*chosen, "--update-known-failures").exit_code == 0
    lines = known.read_text().splitlines()
    assert lines[1] == f"openai.chat.types: POST {CHAT}: `created` is missing"

    other = "anthropic.messages.types"
    known.write_bytes("\r\n".join(["\ufeff# ours", *lines, "", other, ""]).encode())
    site.plant(no_date, on(CHAT, field("usage.total_tokens", 7)))  # the same fault, with another value
    result = site.run(*chosen, f"--junit={junit}")
    assert (result.exit_code, site.report["verdict"]) == (0, "Only known failures")
    assert ElementTree.parse(junit).find("testsuite").get("failures") == "0"

    site.plant(no_date, wrong_total, on(CHAT, field("model", GONE)))
    assert site.run(*chosen).exit_code == 1
    assert site.findings == [(f"POST {CHAT}", "`model` is missing")]

    site.plant(wrong_total)
    result = site.run(*chosen)
    assert (result.exit_code, f"No longer found: {lines[1]}" in result.stdout) == (1, True)
    assert site.run(*chosen, "--skip=*.types").exit_code == 0
    assert site.run(*chosen, "--update-known-failures").exit_code == 0
    assert known.read_text().splitlines() == ["# ours", lines[0], "", other]


def test_a_known_failure_hides_no_outage_and_a_misspelt_one_is_refused(site, tmp_path):
    known = tmp_path / "known.txt"
    known.write_text("openai.chat.types\n")
    chosen = (f"--known-failures={known}", "--check=openai.chat.types")
    site.plant(on(CHAT, text('"created"', '"x"')))
    assert site.run(*chosen).exit_code == 0
    site.plant(on(CHAT, status(503)))
    assert site.run(*chosen, "--update-known-failures").exit_code == 2
    assert known.read_text() == "openai.chat.types\n"
    known.write_text("openai.chat.typos\n")
    assert "'openai.chat.typos'" in site.run(*chosen).stderr


def test_a_server_that_drops_a_used_connection_causes_no_error():
    def serve():
        for _ in range(3):
            with listener.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
                connection.recv(65536)  # the client's close, or a second request, which gets no answer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        client = Client(Options(f"http://127.0.0.1:{listener.getsockname()[1]}", "key"), load("baseline"))
        assert [client.call("GET", "/v1/models").status for _ in range(3)] == [200] * 3
        client.close()
