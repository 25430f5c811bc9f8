"""A run at the command line: progress on standard error, then the report on standard output."""

import tempfile

from hypothesis.configuration import set_hypothesis_home_dir
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from . import runner
from .check import Check
from .options import Options
from .runner import Report, Result
from .target import Target

STYLES = {"pass": "green", "fail": "bold red", "skip": "yellow", "error": "bold magenta"}
BRIEF = 160  # characters of a reason that the table shows


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    return console


def list_checks(checks: list[Check]) -> None:
    table = Table(Column("Check", no_wrap=True), "Profile", "Rule", box=box.SIMPLE_HEAD)
    for check in checks:
        table.add_row(check.id, check.profile, check.rule)
    _console().print(table)


def run(options: Options) -> Report:
    checks = runner.choose(options.profile, options.only, options.skip)
    with runner.connected(options) as target, tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)  # or it leaves a folder wherever the command was run
        report = runner.report(target, _with_progress(checks, target))
    set_hypothesis_home_dir(None)
    _show(report)
    return report


def _with_progress(checks: list[Check], target: Target) -> list[Result]:
    console, results = _console(stderr=True), list[Result]()
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}")
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            task = progress.add_task("", total=len(checks))
            for check in checks:
                progress.update(task, description=check.id, completed=len(results))
                results.append(runner.run(check, target))
                if not console.is_terminal:
                    console.print(f"[{len(results)}/{len(checks)}] {check.id}: {results[-1].outcome}")
    except KeyboardInterrupt:
        results += [Result(c.id, c.rule, "error", "interrupted", [], 0) for c in checks[len(results) :]]
    return results


def _show(report: Report) -> None:
    console = _console()
    table = Table(Column("Check", no_wrap=True), "Result", Column("Reason", overflow="fold"), box=box.SIMPLE)
    for result in report.results:
        reason = result.reason if len(result.reason) <= BRIEF else f"{result.reason[:BRIEF]}…"
        table.add_row(result.id, Text(result.outcome, STYLES[result.outcome]), reason)
    console.print(table)
    for result in report.results:
        if result.outcome == "fail" or (result.outcome == "error" and len(result.reason) > BRIEF):
            console.rule(Text(result.id, STYLES[result.outcome]), align="left")
            console.print(result.details, end="\n\n", soft_wrap=True)  # a wrapped curl line would not run
    style = STYLES[("pass", "fail", "error")[report.exit_code]]
    console.print(Text(f"{report.verdict}: {report.tally}.", style))
    console.print(
        f"{report.url}, profile {report.profile}, model {report.model}, seed {report.seed}; "
        f"{report.requests} requests, ${report.spent:f}.",
        soft_wrap=True,
    )
