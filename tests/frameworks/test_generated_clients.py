"""Clients that the usual generators make from the served document, on their default settings."""

import json
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from isolation import run_isolated

from support.gateway import config_for
from support.installs import from_npm, from_pypi, node_of_at_least

HERE = Path(__file__).parent
TYPESCRIPT = ("openapi-typescript@7.13.0", "openapi-fetch@0.17.0", "typescript@5.9.3")
EXPECTED = {"chat": ["Done"], "messages": ["Done"], "responses": ["Done"], "refused": "temperature"}


@pytest.fixture
def customer(deploy, upstream):
    # Ids that differ only in case or punctuation, and so would get one name in an enum.
    return deploy(config_for(upstream, aliases=["gpt-4.1", "gpt-4-1", "GPT-4.1", "4o"])).customer()


@pytest.fixture
def run(customer, tmp_path):
    def run(*command, **variables):
        variables |= {"HOME": tmp_path, "ANTHROPIC_BASE_URL": customer.url, "ANTHROPIC_API_KEY": customer.key}
        done = run_isolated(command, port=urlsplit(customer.url).port, cwd=tmp_path, variables=variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_python(customer, run, tmp_path):
    packages = from_pypi(HERE / "generator-requirements.txt")
    tools = {"PYTHONPATH": packages, "PATH": f"{packages.parents[2] / 'bin'}:{os.defpath}"}
    generator = [sys.executable, "-S", "-m", "openapi_python_client", "generate"]
    said = run(*generator, "--url", f"{customer.url}/openapi.json", "--fail-on-warning", **tools)
    assert "Warning" not in said, said

    project = tmp_path / "tollway-client"
    paths = customer.http.get("/openapi.json").json()["paths"]
    assert len(list(project.glob("tollway_client/api/*/[a-z]*.py"))) == sum(map(len, paths.values()))
    program = shutil.copy(HERE / "programs/with_generated.py", project)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--no-warn-redundant-casts"]
    run(*mypy, project / "tollway_client", program, PYTHONPATH=packages)
    assert json.loads(run(sys.executable, "-S", program, **tools)) == EXPECTED


def test_typescript(customer, run, tmp_path):
    node = node_of_at_least(22)
    modules = from_npm(*TYPESCRIPT, node=node)
    (tmp_path / "node_modules").symlink_to(modules)
    run(node, modules / ".bin/openapi-typescript", f"{customer.url}/openapi.json", "--output", "api.d.ts")
    program = shutil.copy(HERE / "programs/with_generated.mts", tmp_path)
    run(node, modules / ".bin/tsc", "--strict", "--module", "nodenext", "--target", "es2022", program)
    assert json.loads(run(node, "with_generated.mjs")) == EXPECTED
