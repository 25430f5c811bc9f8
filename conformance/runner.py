"""Chooses checks, runs them, and turns each ending into a result that is safe to print."""

import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from .check import Check
from .checks import checks_for
from .document import Document, load
from .evidence import Evidence, excerpt
from .findings import Finding, check_of, merged, of_check
from .options import Options, Profile
from .target import Target
from .verdicts import Inconclusive, Skip

# `known` fails only as --known-failures says, and `fixed` no longer fails as it says.
Outcome = Literal["pass", "fail", "skip", "error", "known", "fixed"]


@dataclass(frozen=True)
class Result:
    """How one check ended."""

    id: str
    rule: str
    outcome: Outcome
    reason: str
    seconds: float = 0
    findings: list[Finding] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)  # its known failures that did not occur

    @property
    def evidence(self) -> list[Evidence]:
        """Of its first new finding."""
        return next((finding.evidence for finding in self.findings if not finding.known), [])

    @property
    def details(self) -> str:
        shown = dict.fromkeys(each for found in self.findings if not found.known for each in found.evidence)
        exchanges = [f"{exchange.curl}\n\n{exchange.answer}" for exchange in shown]
        return "\n\n".join([f"Rule: {self.rule}\nFound: {self.reason}", *exchanges])


@dataclass(frozen=True)
class Report:
    """The results of a whole run."""

    url: str
    profile: Profile
    model: str
    seed: int
    requests: int
    spent: Decimal
    results: list[Result]

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.results)

    @cached_property
    def findings(self) -> list[Finding]:
        """Those that are not known, each cause once."""
        return merged(finding for result in self.results for finding in result.findings if not finding.known)

    @property
    def by_evidence(self) -> list[list[Finding]]:
        """The findings that the same exchanges show, together."""
        groups = defaultdict(list)
        for finding in self.findings:
            groups[tuple(each.curl for each in finding.evidence)].append(finding)
        return sorted(groups.values(), key=lambda group: group[0].route)

    @property
    def exit_code(self) -> int:
        counts = self.counts
        if counts["fail"] or counts["fixed"]:
            return 1
        return 2 if counts["error"] or not (counts["pass"] or counts["known"]) else 0

    @property
    def verdict(self) -> str:
        if self.exit_code == 1:
            return "Does not conform" if self.counts["fail"] else "The known failures are out of date"
        if self.exit_code == 2:
            return "Not judged in full"
        return "Only known failures" if self.counts["known"] else "Conforms"

    @property
    def tally(self) -> str:
        counts = self.counts
        rare: dict[Outcome, str] = {"known": "failed as known", "fixed": "fixed", "error": "could not run"}
        tally = f"{counts['pass']} passed, {counts['fail']} failed, {counts['skip']} skipped"
        tally += "".join(f", {counts[outcome]} {words}" for outcome, words in rare.items() if counts[outcome])
        found = len(self.findings)
        return tally + (f"; {found} finding{'s' * (found > 1)}" if found else "")


def choose(profile: Profile, only: tuple[str, ...] = (), skip: tuple[str, ...] = ()) -> list[Check]:
    included = ("baseline", "full") if profile == "full" else (profile,)
    checks = [check for check in checks_for(load(profile)) if check.profile in included]
    for pattern in (*only, *skip):
        if not any(fnmatchcase(check.id, pattern) for check in checks):
            raise Inconclusive(f"no check of the profile {profile} matches {pattern!r}; see --list")
    return [check for check in checks if not only or _matches(check, only)]


@contextmanager
def connected(options: Options, document: Document | None = None) -> Iterator[Target]:
    target = Target(options, document or load(options.profile))
    with closing(target.client):
        try:
            target.connect()
        except Inconclusive as error:
            raise Inconclusive(excerpt(str(error), target.client.secrets)) from None
        yield target


def run(check: Check, target: Target) -> Result:
    options, started = target.options, time.monotonic()
    if _matches(check, options.skip):
        return Result(check.id, check.rule, "skip", "left out by --skip")
    if not set(check.needs) <= set(options.allow):
        flags = " ".join(f"--allow {permission}" for permission in check.needs)
        return Result(check.id, check.rule, "skip", f"needs {flags}")

    outcome, reason = _judge(check, target)
    known = [line for line in options.known if check_of(line) == check.id]
    found = of_check(check.id, target.violations, target.client, known)
    met = {line for finding in found for line in (check.id, finding.line)}
    fixed = [] if outcome == "error" else [line for line in known if line not in met]
    if new := [finding for finding in found if not finding.known]:
        outcome, reason = "fail", "\n".join(map(str, new))
    elif fixed:
        outcome, reason = "fixed", "\n".join(f"no longer found: {line}" for line in fixed)
    elif found and outcome != "error":
        outcome, reason = "known", "\n".join(map(str, found))
    return Result(check.id, check.rule, outcome, reason, round(time.monotonic() - started, 3), found, fixed)


def _judge(check: Check, target: Target) -> tuple[Outcome, str]:
    """How the check ended, but for its violations, which it leaves in the target."""
    target.violations, secrets = [], target.client.secrets
    try:
        with target.apart():
            check.judge(target)
    except Skip as skip:
        return "skip", excerpt(str(skip), secrets)
    except Inconclusive as inconclusive:
        return "error", excerpt(str(inconclusive), secrets)
    except Exception:  # one broken check must not cost the report of all the others
        return "error", excerpt(f"the check itself failed: {traceback.format_exc(limit=-3)}", secrets)
    return "pass", ""


def report(target: Target, results: list[Result]) -> Report:
    options, client = target.options, target.client
    model = excerpt((client.models.get("chat") or client.models["embedding"]).id, client.secrets)
    spent = client.spent.normalize()
    return Report(options.url, options.profile, model, options.seed, len(client.history), spent, results)


def _matches(check: Check, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(check.id, pattern) for pattern in patterns)
