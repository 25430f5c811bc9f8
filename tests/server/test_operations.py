"""Running a deployment: readiness, draining, reloading, retention, backups and moves."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tomli_w

from support import stores
from support.console import operator_of
from support.crowd import Crowd
from support.gateway import Customer, Deployment, config_for, eventually, generation
from support.ports import free_ports
from support.upstream import Reply
from tollway.gateway.billing import retention
from tollway.gateway.config import load_config
from tollway.gateway.errors import SetupError
from tollway.gateway.store import backend, copying
from tollway.gateway.store.database import Store
from tollway.server.cli import startup
from tollway.server.reloading import ConfigFile


@pytest.mark.both_stores
def test_readiness_follows_the_store_and_health_does_not(monkeypatch, deploy, upstream):
    with monkeypatch.context() as patch:
        patch.setattr(backend, "LOCK_TIMEOUT", 0.2)
        deployment = deploy(config_for(upstream))
    customer = deployment.customer()
    assert customer.ask().status_code == customer.http.get("/api/ready").status_code == 200
    with deployment.transaction():
        assert customer.ask().status_code == customer.http.get("/api/ready").status_code == 503
        assert customer.http.get("/api/health").status_code == 200
    assert customer.ask().status_code == customer.http.get("/api/ready").status_code == 200


@pytest.mark.both_stores
def test_migrations_are_safe_when_replicas_start_together(tmp_path):
    location = stores.database_of(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Store(location).close(), range(8)))
    assert "Clean" in Deployment(tmp_path, None).run("audit")


def test_a_database_that_is_not_there_is_one_line_without_the_password(tmp_path):
    [port] = free_ports(1)
    url = f"postgresql://me:swordfish@127.0.0.1:{port}/books"
    [line] = Deployment(tmp_path, None).run("audit", "--database-url", url, status=1).splitlines()
    assert line.startswith("Error: cannot use the store postgresql://127.0.0.1/books: ")
    assert "swordfish" not in line


def test_a_stream_that_outlasts_the_drain_is_cut_off_and_settled(launch, upstream):
    server = launch(config_for(upstream, "vllm") | {"server": {"drain_seconds": 1}})
    customer = server.customer()
    upstream.will(Reply(" cat" * 9, piece=4, stall_after=2))
    path, body = generation("chat", stream=True)
    with customer.http.stream("POST", path, json=body) as response:
        lines = response.iter_lines()
        assert any("cat" in line for line in lines)
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert [(row["outcome"], row["cost"]) for row in customer.log()] == [("abandoned", "0.000015")]
    assert customer.account()["held"] == "0"
    assert "Traceback" not in server.output


def test_the_config_reloads_without_dropping_a_request_and_a_bad_one_changes_nothing(launch, upstream, gate):
    config = config_for(upstream)
    server = launch(config)
    customer = server.customer()
    upstream.will(Reply(gate=gate))
    early = Crowd([server.url], customer.key, 1)
    eventually(lambda: upstream.requests)
    upstream.default = Reply(pause=0.02)
    steady = Crowd([server.url], customer.key, 10_000, at_once=3)

    server.config_file.write_text("deep = " + "[" * 5000)
    eventually(lambda: "RecursionError" in server.output)
    operator = operator_of(server)
    assert "tollway_config_reload_refused 1.0" in operator.http.get("/metrics").text

    config["models"]["m"]["price"] = {"input": "2", "output": "4"}
    config["models"]["new"] = config["models"]["m"]
    config["upstreams"]["scripted"]["connect_timeout"] = 3
    server.config_file.write_text(tomli_w.dumps(config))
    eventually(lambda: customer.ask(model="new").status_code == 200)
    eventually(lambda: "tollway_config_reload_refused 0.0" in operator.http.get("/metrics").text)
    gate.set()
    assert early.wait()[0].headers["x-response-cost"] == "0.000017"

    server.config_file.write_text(tomli_w.dumps(config).replace("context_window", "context_windw"))
    eventually(lambda: "context_windw: unknown key" in server.output)
    assert customer.ask(model="new").headers["x-response-cost"] == "0.000034"
    steady.stopping = True
    assert {result.status for result in steady.wait()} == {200}


def test_the_default_models_give_way_to_a_reloaded_files_own(tmp_path):
    path = tmp_path / "tollway.toml"
    path.write_text("[trial]\nenabled = true")
    written = load_config(path)
    file = ConfigFile(path, written, startup.with_default_model(written))
    assert "smollm2-360m" in file.load().models
    # The default chat model's upstream has this name too, and its price is nominal.
    upstreams = {"local": {"base_url": "http://127.0.0.1:1/v1"}}
    models = {"dear": {"routes": [{"upstream": "local"}]}}
    path.write_text(tomli_w.dumps({"upstreams": upstreams, "models": models}))
    assert file.load() == load_config(path)


def test_a_reload_cannot_give_an_embedded_engine_another_task(tmp_path):
    path = tmp_path / "tollway.toml"

    def write(task):
        upstreams = {"own": {"kind": "embedded", "source": "model.gguf"}}
        models = {"m": {"routes": [{"upstream": "own"}], "task": task}}
        path.write_text(tomli_w.dumps({"upstreams": upstreams, "models": models}))
        return load_config(path)

    file = ConfigFile(path, write("embedding"), write("embedding"))
    assert write("embedding") == file.load()
    write("chat")
    with pytest.raises(SetupError, match="own: a new task for it needs a restart"):
        file.load()


@pytest.mark.both_stores
def test_retention_drops_old_rows_and_keeps_balances_auditable(deploy, upstream, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "_AT_A_TIME", 2)
    customer = deploy(config_for(upstream), tmp_path).customer()
    ids = [customer.ask().headers["inference-id"] for _ in range(7)]
    with customer.deployment.transaction() as tx:
        tx.run("update requests set at = ? where id <= 5", time.time() - 31 * 86400)
    deployment = deploy(config_for(upstream) | {"log": {"retention_days": 30}}, tmp_path)
    eventually(lambda: [row["inference_id"] for row in customer.log()] == ids[5:])
    assert "spent $0.000119" in deployment.run("audit")
    with deployment.transaction() as tx:
        tx.run("update teams set spent = '0'")
    assert "comes to $0.000119" in deployment.run("audit", status=1)


def test_a_copy_knows_every_table(tmp_path):
    with Deployment(tmp_path, None).transaction() as tx:
        tables = {name for (name,) in tx.run("select name from sqlite_master where type = 'table'")}
    transient = {
        "holds",
        "workers",
        "traffic",
        "quotas",
        "outbox",
        "job_changes",
        "usable_by",  # the copy's own migrations write it
        "_sqlite_migrations",
        "sqlite_sequence",
    }
    assert {name for name in tables - transient if not name.startswith("chunk")} == set(copying.TABLES)


def used(customer):
    """Makes a charge and stores a file, and gives a function that finds them again."""
    customer.ask()
    file = customer.openai.files.create(file=("notes.txt", b"Bin A holds seven."), purpose="user_data")
    log = customer.log()

    def is_intact(deployment):
        again = Customer(deployment, customer.team, customer.key)
        assert again.log()[: len(log)] == log
        assert again.account()["held"] == "0"
        assert again.openai.files.content(file.id).content == b"Bin A holds seven."
        assert again.ask().status_code == deployment.customer().ask().status_code == 200
        return "Clean" in deployment.run("audit")

    return is_intact


def config_file(config, data):
    path = data / "for-commands.toml"
    path.write_text(tomli_w.dumps(stores.with_storage(config, data)))
    return str(path)


@pytest.mark.both_stores
def test_a_backup_taken_under_load_is_a_consistent_data_folder(deploy, upstream, tmp_path, monkeypatch):
    config = config_for(upstream)
    customer = deploy(config).customer()
    is_intact = used(customer)
    crowd = Crowd([customer.url], customer.key, 10_000, at_once=8)
    eventually(lambda: len(crowd.results) > 30)
    arguments = (
        "store",
        "backup",
        str(tmp_path / "backup"),
        "--config",
        config_file(config, customer.deployment.data),
    )
    assert "and 1 files" in customer.deployment.run(*arguments)
    crowd.stopping = True
    crowd.wait()
    assert "is not empty" in customer.deployment.run(*arguments, status=1)
    monkeypatch.setattr(stores, "kind", "sqlite")
    assert is_intact(deploy(config, tmp_path / "backup"))


@stores.needs_servers
def test_one_command_moves_sqlite_and_its_files_to_postgres_and_s3(deploy, upstream, tmp_path, monkeypatch):
    config = config_for(upstream)
    old = deploy(config)
    is_intact = used(old.customer())
    monkeypatch.setattr(stores, "kind", "postgres")
    arguments = ("store", "move", stores.database_of(tmp_path), "--config", config_file(config, tmp_path))
    old.run(*arguments)
    assert "already holds teams" in old.run(*arguments, status=1)
    new = deploy(config, tmp_path)
    assert is_intact(new)
    assert len([json.loads(line) for line in new.run("teams", "list", "--json").splitlines()]) == 2
