import json
import re
import socket
import sqlite3
from contextlib import closing

import pytest

from support.checkout import CHECKOUT
from support.crowd import Crowd
from support.gateway import Customer, Deployment, config_for, eventually
from support.process import tollway
from support.upstream import Reply
from tollway.gateway.config import load_config
from tollway.gateway.models.catalog import Catalog

UPSTREAM = '[upstreams.gpu]\nbase_url = "http://127.0.0.1:9/v1"\n'
MODEL = '[models.m]\nroutes = [{ upstream = "gpu" }]\n'


@pytest.fixture
def offline(tmp_path):
    return Deployment(tmp_path, None)


def one_line(result):
    assert result.returncode == 1
    [line] = (result.stdout + result.stderr).splitlines()
    return line


def test_teams_and_keys(offline):
    offline.run("teams", "create", "équipe 1", "--credit", "1.50", "--tpm", "1000")
    offline.run("teams", "credit", "équipe 1", "0.25")
    team = json.loads(offline.run("teams", "show", "équipe 1", "--json"))
    assert team == {
        "name": "équipe 1",
        "balance": "1.75",
        "held": "0",
        "spent": "0",
        "credit": "1.75",
        "tpm": 1000,
        "rpm": None,
        "state": "active",
        **dict.fromkeys(["models", "allowance", "period", "renews_at", "retention_days", "store_responses"]),
        "suspension_reason": None,
        "provider_tools": "on",
    }

    key = offline.run("keys", "create", "--team", "équipe 1")
    assert re.fullmatch(r"sk-tw-\w{48}\n", key)
    assert not any(key.strip().encode() in path.read_bytes() for path in offline.data.iterdir())
    assert key.strip() not in offline.run("keys", "list")
    offline.run("keys", "revoke", "1")
    assert json.loads(offline.run("keys", "list", "--json"))["state"] == "revoked"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["teams", "create", "acme"], 1, "already a team 'acme'"),
        (["teams", "create", "a\nb"], 1, "printable"),
        (["teams", "show", "acne"], 1, "did you mean 'acme'?"),
        (["keys", "revoke", "7"], 1, "no such key"),
        (["keys", "create", "--team", "acme", "--expires", "soon"], 2, "30d"),
        (["log", "--database-url", "mysql://db"], 1, "sqlite:///"),
        *[
            (["teams", "credit", "acme", "--", amount], 2, "such as 12.50")
            for amount in ("-1", "1,50", "NaN", "1e3", "0.0000000000001")
        ],
    ],
)
def test_a_bad_command_names_its_cause(offline, arguments, status, cause):
    offline.run("teams", "create", "acme")
    assert cause in offline.run(*arguments, status=status)


def test_a_store_that_is_broken_or_too_new_is_left_alone(offline):
    offline.run("teams", "list")
    with closing(sqlite3.connect(offline.data / "tollway.db")) as connection, connection:
        connection.execute("insert into _sqlite_migrations (migration_set, name) values ('tollway', 'm999')")
    assert "newer Tollway" in offline.run("teams", "list", status=1)
    (offline.data / "other.db").write_text("not a database, though it is long enough to look like one")
    assert "not a database" in offline.run(
        "log", "--database-url", f"sqlite:///{offline.data}/other.db", status=1
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            UPSTREAM + MODEL + "context_windw = 5",
            "models.m.context_windw: unknown key; did you mean 'context_window'",
        ),
        (
            UPSTREAM + MODEL + 'price = { input = "1", ouput = "1" }',
            "models.m.price.ouput: unknown key; did you mean 'output'",
        ),
        (UPSTREAM + MODEL + 'price = { input = "1" }', "models.m: price needs output"),
        (
            UPSTREAM + MODEL + 'price = { input = "0.0000001", output = "1" }',
            "models.m.price.input: .* 6 decimal places",
        ),
        (UPSTREAM + MODEL + 'context_window = "8k"', "models.m.context_window: .* integer"),
        (UPSTREAM + MODEL + 'fallbacks = ["n"]', "models.m.fallbacks: there is no model 'n'"),
        (
            UPSTREAM + MODEL.replace("gpu", "gpus"),
            "models.m.routes: there is no upstream 'gpus'; did you mean 'gpu'",
        ),
        (UPSTREAM + MODEL.replace("m]", "glm-5.2]"), "an id with a dot needs quotes"),
        (UPSTREAM + "[models.m]", "models.m.routes: this key is required"),
        (UPSTREAM.replace("http://", "") + MODEL, "upstreams.gpu.base_url: should be an address"),
        (UPSTREAM + 'kind = "vlm"\n' + MODEL, "upstreams.gpu.kind: unknown kind 'vlm'; did you mean 'vllm'"),
        (UPSTREAM + 'api_key_env = "NO_SUCH_VARIABLE"\n' + MODEL, "api_key_env: NO_SUCH_VARIABLE is not set"),
        ('[upstreams.gpu]\nkind = "embedded"\n' + MODEL, "needs source"),
        (UPSTREAM + 'api_key_env = "sk-1234"\n' + MODEL, "api_key_env: should be the name .* itself$"),
        (UPSTREAM.replace("//", "//me:pw@") + MODEL, "base_url: should hold no password"),
        (UPSTREAM + MODEL + "context_window = 16", "must be larger than safety_margin"),
        (UPSTREAM, "models: none is defined"),
        ("[server", "not valid TOML: .*line 1|not valid TOML: .*end of document"),
    ],
)
def test_a_bad_config_names_the_file_the_key_and_the_fix(offline, text, complaint):
    path = offline.data / "tollway.toml"
    path.write_text(text)
    [line] = offline.run("serve", "--port", "0", "--config", str(path), status=1).splitlines()
    assert line.startswith(f"Error: {path}: ")
    assert re.search(complaint, line)


def test_the_example_config_loads_however_it_was_saved(tmp_path, monkeypatch):
    example = CHECKOUT / "tollway.example.toml"
    config = load_config(example)
    for upstream in config.upstreams.values():
        monkeypatch.setenv(upstream.api_key_env or "UNUSED", "key")
    assert Catalog(config).models
    (tmp_path / "saved.toml").write_text("\n" + example.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "saved.toml") == config


def test_a_port_in_use_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = one_line(tollway("serve", "--port", taken.getsockname()[1], data=tmp_path))
    assert "already in use; choose another --port" in line


def test_an_upstream_that_lists_nothing_is_one_line(offline, upstream):
    assert "lists no model" in offline.run("serve", "--port", "0", "--upstream", upstream.url, status=1)
    assert "it answered 404" in offline.run(
        "serve", "--port", "0", "--upstream", f"{upstream.url}/x", status=1
    )


def test_an_existing_server_is_discovered_and_nothing_secret_is_logged(launch, upstream):
    upstream.pages["/v1/models"] = {"data": [{"id": "org/big", "owned_by": "vllm", "max_model_len": 100}]}
    server = launch(None, "--upstream", upstream.origin, TOLLWAY_UPSTREAM_KEY="inner-secret")
    customer = Customer(server, "default", re.search(r"sk-tw-\w+", server.output)[0])
    assert customer.ask(model="org/big").headers["x-granted-max-tokens"] == str(100 - 16 - 13)
    assert upstream.requests[0].headers["authorization"] == "Bearer inner-secret"

    greeting = server.output
    upstream.default = Reply(status=500, json={"error": {"message": "cannot say swordfish"}})
    assert customer.ask("chat", "swordfish", model="org/big").status_code == 503
    server.stop()
    logged = server.output.removeprefix(greeting)
    assert "failed with status 500" in logged
    assert not re.search("swordfish|inner-secret|sk-tw|Traceback", logged)
    assert not any(b"swordfish" in path.read_bytes() for path in server.data.iterdir())


def test_workers_share_the_ledger_and_sigterm_lets_requests_end(launch, upstream, gate):
    server = launch(config_for(upstream), "--workers", "2")
    customer = server.customer("1", "--rpm", "10")
    upstream.default = Reply(gate=gate)
    crowd = Crowd([server.url], customer.key, 20, stream=True)
    eventually(lambda: len(upstream.requests) + len(crowd.results) == 20)
    server.process.terminate()
    gate.set()
    assert sum("[DONE]" in result.text for result in crowd.wait()) == 10
    assert server.process.wait(60) == 0
    assert (customer.account()["spent"], customer.account()["held"]) == ("0.00017", "0")
