"""The suite under pytest, a test for each check: `pytest --pyargs tollway.conformance`.

It reads TOLLWAY_URL and TOLLWAY_KEY, and any options of the command from TOLLWAY_CONFORMANCE.
"""

import os
import shlex
from collections.abc import Iterator

import click
import pytest

from . import runner
from .check import Check
from .cli import command, options_from
from .target import Target
from .verdicts import Inconclusive

try:
    arguments = shlex.split(os.environ.get("TOLLWAY_CONFORMANCE", ""))
    OPTIONS = options_from(command.make_context("conformance", arguments).params)
    CHECKS = runner.choose(OPTIONS.profile, OPTIONS.only, OPTIONS.skip)
except (click.ClickException, Inconclusive) as error:
    raise pytest.Collector.CollectError(str(error)) from None


@pytest.fixture(scope="module")
def target() -> Iterator[Target]:
    try:
        with runner.connected(OPTIONS) as connected:
            yield connected
    except Inconclusive as error:
        pytest.exit(str(error), returncode=2)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.id)
def test_rule(check: Check, target: Target) -> None:
    result = runner.run(check, target)
    if result.outcome == "skip":
        pytest.skip(result.reason)
    if result.outcome == "known":
        pytest.xfail(result.reason)
    if result.outcome != "pass":
        pytest.fail(f"{result.details}\n\nSeed: {OPTIONS.seed}", pytrace=False)
