"""The console's pages, the admin API's lists and the commands, on a usual store and on ten times that."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial

import click

from tollway.gateway.billing import dates
from tollway.gateway.store.database import Store

from . import servers
from .books import SHOP, SMALL_TEAM, Size, fill
from .report import progress, table
from .servers import Server
from .stress import Harness, peak_mb, reset_peak

SIZES = (Size(100_000, 500, 5_000), Size(1_000_000, 5_000, 50_000))
MONTH = f"{dates.date_of(dates.today() - 15):%Y-%m}"  # the one that has most of the log
PAGES = (
    "/console",
    "/console?days=90",
    f"/console?team={SHOP}",
    "/console/teams",
    "/console/teams?find=service+4999",
    f"/console/teams/{SHOP}",
    f"/console/revenue?month={MONTH}",
    *(f"/console/statement?month={MONTH}&by={by}" for by in ("model", "team", "key", "key,model")),
    *(
        f"/console/statement?month={MONTH}&team={SHOP}&by={by}"
        for by in ("key", "user", "user,model", "tag:project")
    ),
    f"/console/statement?from={dates.date_of(dates.today() - 14)}&by=key",
    "/console/requests",
    f"/console/requests?team={SMALL_TEAM}&model=large",
    f"/console/requests?team={SMALL_TEAM}&outcome=errors",
    f"/console/requests?team={SHOP}&tag=unused",
    "/console/requests?outcome=errors",
    "/console/requests?tag=unused",
    "/console/events",
    "/console/events?action=user",
    "/console/people",
    "/admin/teams?limit=100",
    "/admin/keys?limit=100",
    "/admin/keys?find=unused",
    "/admin/balances",
    "/admin/events?limit=100",
    "/admin/events?key=1",
    "/admin/requests?limit=100",
    "/admin/usage?limit=1000",
    f"/admin/usage?team={SHOP}",
    f"/admin/statement?month={MONTH}&team={SHOP}&by=user",
    f"/admin/revenue?month={MONTH}&by=team",
)
EXPORTS = (
    "/admin/usage",
    f"/admin/revenue?month={MONTH}",
    f"/admin/statement?month={MONTH}&by=key",
    f"/console/statement.csv?month={MONTH}&by=key",
    f"/console/requests.csv?team={SHOP}",
    "/console/events.csv",
)
COMMANDS = (
    "--version",  # what any command takes to start
    "log",
    f"log --team {SMALL_TEAM} --model large",
    "teams list",
    "teams balances",
    "keys list",
    "keys list --json",
    f"statement --month {MONTH}",
    f"statement --month {MONTH} --by key --csv",
    f"revenue --month {MONTH}",
)

Cost = tuple[float, float]  # seconds of CPU, and MB


def growth(harness: Harness) -> None:
    columns = []
    for size in SIZES:
        gateway = harness.set_up()
        progress(f"Filling a store with {size.rows:,} requests")
        with closing(Store(gateway.folder / "data" / "tollway.db")) as store, store.transaction() as tx:
            fill(tx, size)
        columns.append(measure(gateway, harness.rounds))
    names = [f"{size.rows:,} rows, {size.teams:,} teams, {size.keys:,} keys: CPU s" for size in SIZES]
    rows = [[case, *(figure for column in columns for figure in column[case])] for case in columns[0]]
    header = ["Case", *(name for each in names for name in (each, "MB"))]
    table("Reports: a page's MB come on top of the gateway's, and a command's are its peak", header, rows)


def measure(gateway: Server, rounds: int) -> dict[str, Cost]:
    """The median CPU of the rounds and their most memory, since a later one may reuse the first's."""

    def cost(run: Callable[[], Cost]) -> Cost:
        seconds, megabytes = zip(*(run() for _ in range(rounds)), strict=True)
        return statistics.median(seconds), max(megabytes)

    key, costs = servers.manage(gateway, "keys", "create", "--admin").strip(), {}
    for path in (*PAGES, *EXPORTS):
        with gateway:  # afresh, so that no case runs in the memory that another has left
            gateway.client.headers = {"authorization": f"Bearer {key}"}
            gateway.client.post("/console/sign-in", data={"key": key})
            _fetch(gateway, f"/console?team={SMALL_TEAM}")  # the first page imports the console
            costs[path] = cost(partial(_fetch, gateway, path))
    return costs | {f"tollway {each}": cost(partial(_run, gateway, each)) for each in COMMANDS}


def _fetch(gateway: Server, path: str) -> Cost:
    seconds, megabytes = gateway.cpu_seconds(), reset_peak(gateway)
    with gateway.client.stream("GET", path) as answer:
        if answer.status_code != 200 or not sum(map(len, answer.iter_raw())):
            raise click.ClickException(f"{path} answered {answer.status_code}")
    return gateway.cpu_seconds() - seconds, peak_mb(gateway) - megabytes


def _run(gateway: Server, arguments: str) -> Cost:
    command = [sys.executable, "-m", "tollway", *arguments.split()]
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=gateway.folder, env=gateway.environment, stdout=quiet, stderr=quiet)
    _, child.returncode, used = os.wait4(child.pid, 0)
    if child.returncode:
        raise click.ClickException(f"tollway {arguments} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6
