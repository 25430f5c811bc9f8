"""A run at the command line: progress on standard error, then the report on standard output."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence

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
STYLES |= {"known": "yellow", "fixed": "bold cyan"}
BRIEF = 160  # characters of a reason or an answer; the report files have more
MOST_NAMED = 5  # checks, under one finding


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
        results += [Result(c.id, c.rule, "error", "interrupted") for c in checks[len(results) :]]
    return results


def _show(report: Report) -> None:
    """The checks that gave no verdict, then each cause once, under the request that shows it."""
    console = _console()
    unjudged = defaultdict(list)
    for result in report.results:
        if result.outcome in ("skip", "error"):
            unjudged[result.outcome, result.reason].append(result.id)
    table = Table(Column("Check", max_width=45), "Result", Column("Reason", overflow="fold"), box=box.SIMPLE)
    for (outcome, reason), ids in unjudged.items():
        table.add_row(
            _named(ids), Text(outcome, STYLES[outcome]), _brief(reason) if outcome == "skip" else reason
        )
    if unjudged:
        console.print(table)
    route = None
    for group in report.by_evidence:
        if route != (route := group[0].route):
            console.rule(Text(route, STYLES["fail"]), align="left")
        for finding in group:
            console.print(
                Text.assemble(
                    f"• {_brief(finding.problem, 2 * BRIEF)} ", (f"({_named(finding.checks)})", "dim")
                ),
                soft_wrap=True,
            )
        for exchange in group[0].evidence:
            head, _, body = exchange.answer.partition("\n\n")
            console.print(f"  {exchange.curl}", soft_wrap=True)  # a wrapped curl line would not run
            console.print(f"  {head.splitlines()[0]} {_brief(body)}", style="dim", soft_wrap=True)
        console.print()
    for line in (line for result in report.results for line in result.fixed):
        console.print(Text.assemble(("No longer found: ", STYLES["fixed"]), line), soft_wrap=True)
    style = STYLES[("pass", "fail", "error")[report.exit_code]]
    console.print(Text(f"{report.verdict}: {report.tally}.", style))
    console.print(
        f"{report.url}, profile {report.profile}, model {report.model}, seed {report.seed}; "
        f"{report.requests} requests, ${report.spent:f}.",
        soft_wrap=True,
    )


def _named(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - MOST_NAMED} more" if len(ids) > MOST_NAMED else ""
    return ", ".join(ids[:MOST_NAMED]) + more


def _brief(text: str, most: int = BRIEF) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[:most]}…"
