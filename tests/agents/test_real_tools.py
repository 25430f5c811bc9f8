"""The gateway's tools between real counterparts: agents over Debian's searx, and MCP's reference server."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml
from coding_agents import CLAUDE_CODE, CODEX, LEAST_NODE, new_project

from support.gateway import Customer, config_for, eventually
from support.installs import from_npm, node_of_at_least
from support.ports import free_port
from support.responses import respond
from support.tool_servers import PAGES, calling, mcp_client, results_in, saying
from support.upstream import Call, Reply

REFERENCE = "@modelcontextprotocol/server-everything"
MEDLAR = PAGES[0][0]
# The reference server has no setting for its address.
ON_LOOPBACK = """const { Server } = require("net"), { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest); };"""


@contextmanager
def serving(command, port, folder, **variables):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (folder / "log").open("w") as log:
        variables |= {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
    try:
        eventually(lambda: process.poll() is not None or is_listening(), timeout=120)
        assert process.poll() is None, (folder / "log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def searx(tmp_path_factory):
    """Its only engine reads a SQLite file, so it calls nobody."""
    assert shutil.which("searx-run"), "install Debian's package searx"
    folder, port = tmp_path_factory.mktemp("searx"), free_port()
    with closing(sqlite3.connect(folder / "pages.db")) as pages, pages:
        pages.execute("create table pages (url, title, content)")
        pages.executemany("insert into pages values (?, ?, ?)", PAGES)
    settings = yaml.safe_load(Path("/usr/share/doc/searx/examples/settings.yml").read_text())
    settings["server"] |= {"port": port, "bind_address": "127.0.0.1", "secret_key": "for-tests"}
    settings["engines"] = [
        {
            "name": "pages",
            "engine": "sqlite",
            "shortcut": "p",
            "database": str(folder / "pages.db"),
            "query_str": "select * from pages where content like '%' || :query || '%'",
            "timeout": 60,
        }
    ]
    (folder / "settings.yml").write_text(yaml.safe_dump(settings))
    with serving(["searx-run"], port, folder, SEARX_SETTINGS_PATH=str(folder / "settings.yml")) as url:
        yield url


@pytest.fixture
def searcher(deploy, upstream, searx, tmp_path):
    """Its model searches once, by whichever tool it has, and then repeats what it found."""

    def answer(seen):
        names = [tool["function"]["name"] for tool in seen.body.get("tools", ())]
        if len(upstream.requests) > 6:  # or a fault would make an endless loop
            return saying(json.dumps([names, seen.body["messages"][-3:]]))
        if "ToolSearch" in names and "WebSearch" not in names:  # Claude Code loads it only when asked
            return Reply("", calls=[Call("ToolSearch", {"query": "select:WebSearch"}, id="load")])
        if found := "".join(each for each in map(str, results_in(seen.body)) if MEDLAR in each):
            marker = re.search("【.*?】", found)
            return saying(f"In November.{marker[0]}" if marker else found)
        name = next((each for each in ("WebSearch", "web_search") if each in names), None)
        return calling(name, {"query": "ripens"}) if name else saying("Medlars")

    new_project(tmp_path)
    upstream.default = answer
    search = {"kind": "searxng", "url": searx, "price": "0.005", "timeout": 90}
    return deploy(config_for(upstream) | {"tools": {"web_search": search}}).customer()


def fees(customer):
    return [row["cost"] for row in customer.log() if row["model"] != "m" and row["cost"] != "0"]


def test_claude_code_reports_its_search(searcher, tmp_path):
    options = ["--allowedTools=WebSearch", "--output-format=json"]
    result = CLAUDE_CODE.run(searcher, tmp_path, "When do medlars ripen?", options)

    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert sum(usage["webSearchRequests"] for usage in report["modelUsage"].values()) == 1, report["result"]
    assert MEDLAR in report["result"] and "In November." in report["result"]
    assert fees(searcher) == ["0.005"]


def test_codex_cites_its_search(searcher, tmp_path):
    result = CODEX.run(searcher, tmp_path, "When do medlars ripen?", ["-c", 'web_search="live"'])

    assert result.returncode == 0, result.stdout + result.stderr
    assert f"In November. ([fruit.example]({MEDLAR}))" in result.stdout
    assert "ripens" in result.stderr  # where it shows each search
    assert fees(searcher) == ["0.005"]


def test_the_reference_server_serves_a_team_with_the_right_and_outlives_a_restart(deploy, upstream, tmp_path):
    node, port = node_of_at_least(LEAST_NODE), free_port()
    program = from_npm(f"{REFERENCE}@2026.8.31", node=node) / REFERENCE / "dist/index.js"
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    command = [node, "--require", tmp_path / "loopback.cjs", program, "streamableHttp"]
    server = {"url": f"http://127.0.0.1:{port}/mcp", "allowed_tools": ["echo", "get-sum"], "price": "0.001"}
    deployment = deploy(
        config_for(upstream) | {"mcp_servers": {"everything": server | {"teams": ["support"]}}}
    )
    deployment.run("teams", "create", "support", "--credit", "1")
    member = Customer(deployment, "support", deployment.run("keys", "create", "--team", "support").strip())
    stranger, use = deployment.customer(), mcp_client(member, "everything")

    with serving(command, port, tmp_path, PORT=str(port)):
        assert [tool.name for tool in use("list_tools").tools] == ["echo", "get-sum"]
        assert "5" in use("call_tool", "get-sum", {"a": 2, "b": 3}).content[0].text
        for request in (("list_tools",), ("call_tool", "echo", {"message": "hello"})):
            with pytest.raises(Exception, match=r"TaskGroup|Server returned|not open"):
                mcp_client(stranger, "everything")(*request)
        assert {(row["status"], row["error_code"]) for row in stranger.log()} == {(403, "tool_not_allowed")}
    with serving(command, port, tmp_path, PORT=str(port)):
        upstream.will(calling("everything__echo", {"message": "hello"}), saying("Done."))
        tool = {"type": "mcp", "server_label": "everything", "require_approval": "never"}
        assert respond(member, tools=[tool]).output[1].output == "Echo: hello"
    assert fees(member) == ["0.001"] * 2
