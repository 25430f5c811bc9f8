"""A gateway whose sandbox cannot be made does not start."""

import pytest

from support.code import needs_bubblewrap, python, results, with_sandbox
from support.gateway import Deployment
from support.upstream import Reply


def refusal(tmp_path, command, more=""):
    (file := tmp_path / "tollway.toml").write_text(
        f'[tools.code_interpreter]\nsandbox = "bubblewrap"\n{more}'
    )
    deployment = Deployment(tmp_path / "data", "")
    deployment.environment["TOLLWAY_CONFIG"] = str(file)
    return deployment.run(*command, status=1)


@pytest.mark.parametrize("command", [("serve", "--port", "0"), ("config", "check")])
def test_without_bubblewrap(tmp_path, monkeypatch, command):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "tools.code_interpreter: the sandbox cannot be made: bubblewrap" in refusal(tmp_path, command)


@needs_bubblewrap
def test_on_a_host_that_refuses_namespaces(tmp_path, monkeypatch):
    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2\nexit 1\n")
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "cannot be made: bwrap: No permissions" in refusal(tmp_path, ("serve", "--port", "0"))


@needs_bubblewrap
def test_with_a_python_that_is_not_there(tmp_path):
    said = refusal(tmp_path, ("serve", "--port", "0"), f'python = "{tmp_path}/missing"')
    assert "missing is not a Python that can be run" in said


@needs_bubblewrap
def test_the_real_command_gives_the_code_neither_its_listener_nor_its_variables(launch, upstream):
    customer = launch(with_sandbox(upstream), "--workers", "2", MARKER_SECRET="marker-value").customer()
    code = "import glob, os; print(os.environ, *map(os.path.realpath, glob.glob('/proc/self/fd/*')))"
    upstream.will(python(code), Reply())
    customer.ask("responses", tools=[{"type": "code_interpreter"}], max_tokens=None)
    (told,) = results(upstream.requests[-1])
    assert "pipe:" in told and "socket:" not in told and "marker-value" not in told
