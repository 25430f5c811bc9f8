"""Violations gathered by their cause, and the file of those that are already known."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .client import Client
from .evidence import MOST_CHARACTERS, Evidence, describe, excerpt
from .exchange import Exchange
from .verdicts import Violation, WrongStatus

SIGN = 80  # characters; the rest of a refusal often repeats the request
# What differs from run to run: text in quotes, a list, or a word with a digit. Names in backticks stay.
_VALUE = re.compile(r"""(`[^`]*`)|(?<!\w)'[^']*'|"[^"]*"|\[[^\]]*\]|[\w.-]*\d[\w.-]*""")


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong on one route, with the first exchanges that showed it."""

    route: str
    cause: str  # the same in every run
    problem: str  # the same with this run's values
    checks: tuple[str, ...]
    evidence: list[Evidence]
    sign: str = ""  # what tells apart two faults that give one status
    known: bool = False

    @property
    def line(self) -> str:
        """As the file of known failures has it."""
        return f"{self.checks[0]}: {self.route}: {self.cause}"

    def __str__(self) -> str:
        return f"{self.route}: {self.problem}"


def of_check(check: str, violations: list[Violation], client: Client, known: Iterable[str]) -> list[Finding]:
    """A finding for each cause. Whatever was asked of a route that is not there, that is the cause."""
    found: dict[tuple[str, str, str], Finding] = {}
    for violation in violations:
        evidence, problem, sign = violation.evidence, str(violation), ""
        cause = violation.cause or _without_values(problem)
        if absent := next(filter(client.lacks, evidence), None):
            evidence, cause = (absent,), "the route is not served"
            problem = f"{cause} ({absent.status})"
        elif isinstance(violation, WrongStatus):
            sign = problem if evidence[0].ok else _without_values(evidence[0].message)[:SIGN]
        route, cause = (
            " ".join(excerpt(text, client.secrets).split()) for text in (_route(evidence[-1]), cause)
        )
        if (route, cause, sign) not in found:
            shown = [describe(answer, client.secrets) for answer in evidence]
            finding = Finding(route, cause, excerpt(problem, client.secrets), (check,), shown, sign)
            found[route, cause, sign] = replace(finding, known=check in known or finding.line in known)
    return list(found.values())


def _without_values(text: str) -> str:
    return _VALUE.sub(lambda value: value[1] or "…", text[:MOST_CHARACTERS])


def _route(answer: Exchange) -> str:
    return f"{answer.request.method} {answer.operation.path if answer.operation else answer.request.url.path}"


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One for each cause, however many checks met it."""
    found: dict[tuple[str, str, str], Finding] = {}
    for each in findings:
        key = each.route, each.cause, each.sign
        found[key] = replace(found[key], checks=found[key].checks + each.checks) if key in found else each
    return list(found.values())


def check_of(line: str) -> str:
    return line.partition(":")[0]


def read_known(path: Path) -> tuple[str, ...]:
    return tuple(line for line in _lines(path) if line and not line.startswith("#"))


def update_known(path: Path, new: Iterable[str], gone: Iterable[str]) -> None:
    """Comments stay, and so do the lines of checks that did not run."""
    kept = [line for line in _lines(path) if line not in gone] if path.exists() else []
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in [*kept, *sorted(new)]), encoding="utf-8")


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
