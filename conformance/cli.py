"""The `tollway conformance` command. The suite's libraries load only when it runs."""

import gc
import re
import sys
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

import click

from .options import NO_KEY, VENDORS, Options, Permission, Profile

EXTRA = (
    "anthropic",
    "cohere",
    "google",
    "google.genai",
    "http_sfv",
    "hypothesis",
    "openai",
    "rich",
    "schemathesis",
)
_REPORT = click.Path(dir_okay=False, writable=True, path_type=Path)


class CouldNotRun(click.ClickException):
    exit_code = 2


def _origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address such as http://127.0.0.1:8400")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("should have no user, query or fragment")
    return url.rstrip("/").removesuffix("/v1")


def _key(key: str) -> str:
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise ValueError("should be printable ASCII, without spaces")
    return key.strip()


def _dollars(amount: str) -> Decimal:
    if not re.fullmatch(r"\d*\.?\d+", str(amount)):
        raise ValueError("should be an amount of dollars, such as 0.50")
    return Decimal(amount)


@click.command("conformance")
@click.option(
    "--url", type=_origin, envvar="TOLLWAY_URL", show_envvar=True, metavar="URL", help="The deployment."
)
@click.option(
    "--key", type=_key, envvar="TOLLWAY_KEY", show_envvar=True, metavar="KEY", help="An otherwise idle key."
)
@click.option(
    "--operator-key",
    type=_key,
    envvar="TOLLWAY_OPERATOR_KEY",
    show_envvar=True,
    metavar="KEY",
    help="For --allow manage.",
)
@click.option("--console-url", type=_origin, metavar="URL", help="The public routes' origin, if it differs.")
@click.option("--model", metavar="ID", help="The chat model to call.  [default: the cheapest]")
@click.option("--embedding-model", metavar="ID", help="The embedding model to call.  [default: the cheapest]")
@click.option(
    "--profile",
    type=click.Choice(get_args(Profile)),
    default=Options.profile,
    show_default=True,
    help="openai and anthropic hold any server to that API; baseline and full, to Tollway's contract.",
)
@click.option("--check", "only", multiple=True, metavar="ID", help="Run only these; `*` is a wildcard.")
@click.option("--skip", multiple=True, metavar="ID", help="Report these as skipped; `*` is a wildcard.")
@click.option(
    "--allow",
    multiple=True,
    type=click.Choice(get_args(Permission)),
    help="Also run checks that mint a trial key, drain a rate limit, fine-tune, leave teams behind, "
    "or generate with no sure output limit.",
)
@click.option(
    "--seed", type=int, default=Options.seed, show_default=True, help="Chooses the generated requests."
)
@click.option(
    "--examples",
    type=click.IntRange(1),
    default=Options.examples,
    show_default=True,
    help="Generated requests for each property, and of each kind for each operation.",
)
@click.option(
    "--max-spend",
    type=_dollars,
    default=str(Options.max_spend),
    show_default=True,
    metavar="USD",
    help="No request is sent that could take the run's cost past this.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=Options.timeout,
    show_default=True,
    metavar="SECONDS",
    help="The longest wait for an answer, or for a Retry-After.",
)
@click.option(
    "--known-failures",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Findings that do not fail the run, a line each. One that no longer occurs does.",
)
@click.option("--update-known-failures", is_flag=True, help="Bring that file up to date with this run.")
@click.option("--junit", type=_REPORT, help="Write a JUnit report.")
@click.option("--json", type=_REPORT, help="Write a JSON report.")
@click.option("--html", type=_REPORT, help="Write a self-contained page.")
@click.option("--list", "only_list", is_flag=True, help="List the chosen checks and their rules, and stop.")
def command(**chosen: Any) -> None:
    """Judge whether a server keeps OpenAI's API, Anthropic's, or Tollway's contract.

    Exits with 0 if it does, 1 on a violation, and 2 if the suite could not run.
    """
    if missing := next((name for name in EXTRA if not find_spec(name)), None):
        raise CouldNotRun(
            f"the suite needs the extra `conformance` ({missing} is missing); "
            "in Tollway's folder, run: pip install '.[conformance]'"
        )
    gc.set_threshold(50_000)  # at Python's 700, collections take an eighth of a run
    from . import findings, reports, runner, terminal
    from .verdicts import Inconclusive

    try:
        if chosen["only_list"]:
            terminal.list_checks(runner.choose(chosen["profile"], chosen["only"], chosen["skip"]))
            return
        report = terminal.run(options_from(chosen))
        for kind, render in reports.FORMATS.items():
            if path := chosen[kind]:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(render(report), encoding="utf-8")
        if chosen["update_known_failures"]:
            new = {each.line for result in report.results for each in result.findings if not each.known}
            gone = [line for result in report.results for line in result.fixed]
            findings.update_known(chosen["known_failures"], new, gone)
            click.echo(f"{chosen['known_failures']}: added {len(new)}, removed {len(gone)}.")
            sys.exit(2 if report.counts["error"] or report.exit_code == 2 else 0)
    except (Inconclusive, OSError) as error:
        raise CouldNotRun(str(error)) from None
    sys.exit(report.exit_code)


def options_from(chosen: dict[str, Any]) -> Options:
    given: dict[str, Any] = chosen | {
        "known": _known(chosen["known_failures"], updating=chosen["update_known_failures"])
    }
    if given["profile"] in VENDORS:
        given["key"] = given["key"] or NO_KEY
    for name in ("url", "key"):
        if not given[name]:
            raise CouldNotRun(f"give --{name}, or set TOLLWAY_{name.upper()}")
    return Options(**{name: given[name] for name in Options.__dataclass_fields__})


def _known(path: Path | None, *, updating: bool) -> tuple[str, ...]:
    from . import findings, runner

    if updating and not path:
        raise CouldNotRun("--update-known-failures needs --known-failures FILE")
    if not path or (updating and not path.exists()):
        return ()
    try:
        lines = findings.read_known(path)
    except FileNotFoundError:
        raise CouldNotRun(f"there is no {path}; --update-known-failures writes it") from None
    except UnicodeDecodeError:
        raise CouldNotRun(f"{path} is not UTF-8") from None
    ids = {check.id for profile in get_args(Profile) for check in runner.choose(profile)}
    if stray := next((line for line in lines if findings.check_of(line) not in ids), None):
        raise CouldNotRun(f"{path} has a line that does not start with a check's id: {stray!r}")
    return lines
