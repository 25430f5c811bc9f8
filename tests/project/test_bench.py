"""The benchmark counts a run only if every answer is right."""

import importlib
import json
import re
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from support.checkout import CHECKOUT

pytestmark = pytest.mark.skipif(not shutil.which("wrk"), reason="The benchmark needs wrk on PATH.")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with mock.patch.object(sys, "path", [*sys.path, str(CHECKOUT)]):
        load, servers, workloads = (
            importlib.import_module(f"bench.{name}") for name in ("load", "servers", "workloads")
        )
    with servers.upstream(tmp_path_factory.mktemp("bench")) as upstream:
        yield SimpleNamespace(
            run=lambda workload: load.run(upstream, workload, requests=60),
            invalid=load.InvalidRun,
            small=workloads.small(),
            stream=workloads.stream(chunks=3, pause=0),
        )


@pytest.mark.parametrize("name", ["small", "stream"])
def test_a_run_counts_every_request_that_it_sent(bench, name):
    assert bench.run(getattr(bench, name)).answers == 60


@pytest.mark.parametrize(
    ("name", "change", "sample"),
    [
        ("small", {"expected": "Berlin"}, "200 .*Paris"),
        ("small", {"path": "/elsewhere", "expected": "no such route"}, "404"),
        ("stream", {"pieces": 4}, "200 .*DONE"),
    ],
)
def test_a_run_with_a_wrong_answer_has_no_figures(bench, name, change, sample):
    with pytest.raises(bench.invalid, match=f"60 wrong answers and 0 right. {sample}"):
        bench.run(replace(getattr(bench, name), **change))


def test_the_growth_trial_asks_for_every_page_and_list_that_grows_with_the_store(bench):
    growth = importlib.import_module("bench.growth")
    asked = {case.partition("?")[0] for case in (*growth.PAGES, *growth.EXPORTS)}
    paths = json.loads((CHECKOUT / "openapi.json").read_bytes())["paths"]
    fixed = r"/console/(quickstart|reference|static|sign-|playground|me$)|/admin/requests/"
    missing = [
        path
        for path, item in paths.items()
        if "get" in item and path.startswith(("/admin", "/console")) and not re.match(fixed, path)
        if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), each) for each in asked)
    ]
    assert missing == []
