"""The console's pages, the admin API's lists and the commands, on a usual store and on ten times that."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import click

from tollway.gateway.billing import dates
from tollway.gateway.store.database import Store

from . import servers
from .books import SHOP, SMALL_TEAM, Size, fill
from .report import progress, table
from .servers import Server
from .stress import Harness, peak_mb, peak_mb_in, reset_peak

LARGE = Size(1_000_000, 5_000, 50_000)
SIZES = {
    "100,000 rows, 500 teams, 5,000 keys": Size(100_000, 500, 5_000),
    "Ten times that": LARGE,
    "The same, nine tenths in one team with 100,000 end users": replace(
        LARGE, shop_tenths=9, shop_keys=45_000, end_users=100_000, tags=(("feature", 200), ("project", 20))
    ),
}
_MONTH = dates.month_around(dates.today() - 15)  # the one that has most of the log
MONTH = f"{dates.date_of(_MONTH.start):%Y-%m}"
# Half a month is the longest stretch that no month's sums shorten.
HALF = f"from={dates.date_of(dates.today() - 17)}&to={dates.date_of(dates.today() - 3)}"
OWN = f"team={SHOP}"
_OF_LOG = ("outcome=errors", "model=rare", "key=5", "user=user-7", "user=(none)", "tag=unused", HALF)
PAGES = (
    *(f"/console{query}" for query in ("", "?days=90", f"?{OWN}", f"?{OWN}&days=90")),
    *(f"/console/teams{query}" for query in ("", "?sort=spend", "?find=service+4999", "?find=unused")),
    *(f"/console/teams/{SHOP}{query}" for query in ("", "?find=unused")),
    *(f"/console/revenue?{query}" for query in (f"month={MONTH}", HALF, f"{HALF}&{OWN}")),
    *(
        f"/console/statement?{days}&by={by}"
        for days in (f"month={MONTH}", HALF)
        for by in ("model", "day,model", "team", "team,model", "key", "key,model")
    ),
    *(
        f"/console/statement?{days}&{OWN}&by={by}"
        for days in (f"month={MONTH}", HALF)
        for by in ("model", "key", "user", "user,model", "tag", "tag:project")
    ),
    *(f"/console/requests?{team}{query}" for team in ("", f"{OWN}&") for query in ("", *_OF_LOG)),
    *(f"/console/requests?team={SMALL_TEAM}&{query}" for query in ("model=large", "outcome=errors")),
    *(f"/console/events?{query}" for query in ("", OWN, "action=config", "key=1", "user=1", HALF)),
    *(f"/console/people{query}" for query in ("", f"?{OWN}", "?find=unused", "/1")),
    *(f"/console/{page}" for page in ("keys/1", "billing", f"billing?{OWN}", "routes")),
    *(f"/admin/teams/{SHOP}{part}" for part in ("", "/top-ups", "/payments", "/keys", "/keys?find=unused")),
    *(f"/admin/{rows}?limit=100" for rows in ("teams", "keys", "users", "events", "requests", "balances")),
    *(f"/admin/{rows}?find=unused" for rows in ("keys", "users")),
    *(f"/admin/{part}" for part in ("keys/1", "users/1", "routes", "events?key=1", "requests?tag=unused")),
    *(f"/admin/usage?{team}limit=1000" for team in ("", f"{OWN}&")),
    f"/admin/statement?month={MONTH}",
    f"/admin/revenue?month={MONTH}&by=team",
    "/metrics",
)
EXPORTS = (
    "/admin/usage?days=7",
    f"/admin/revenue?month={MONTH}",
    f"/admin/statement?month={MONTH}&{OWN}&by=user",
    f"/console/revenue.csv?month={MONTH}&by=day,team",
    f"/console/statement.csv?month={MONTH}&by=key,model",
    f"/console/statement.json?month={MONTH}&by=key",
    f"/console/requests.csv?{OWN}&model=rare",
    "/console/events.csv?action=user",
)
COMMANDS = (
    "--version",  # what any command takes to start
    "log",
    f"log --team {SMALL_TEAM} --model large",
    "teams list",
    "teams balances",
    "users list",
    "events",
    "keys list",
    "keys list --json",
    f"statement --month {MONTH}",
    f"statement --month {MONTH} --by key --csv",
    f"revenue --month {MONTH}",
)
# Not `ru_maxrss`, which starts at the size of the process that forked.
_WITH_ITS_PEAK = """import atexit, runpy, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
runpy.run_module("tollway", run_name="__main__")"""

Cost = tuple[float, float]  # seconds of CPU, and MB


def growth(harness: Harness) -> None:
    columns = []
    for size in SIZES.values():
        gateway = harness.set_up()
        progress(f"Filling a store with {size.rows:,} requests")
        with closing(Store(gateway.folder / "data" / "tollway.db")) as store, store.transaction() as tx:
            fill(tx, size)
        columns.append(measure(gateway, harness.rounds))
    rows = [[case, *(figure for column in columns for figure in column[case])] for case in columns[0]]
    header = ["Case", *(name for each in SIZES for name in (f"{each}: CPU s", "MB"))]
    table("Reports: a page's MB come on top of the gateway's, and a command's are its peak", header, rows)


def measure(gateway: Server, rounds: int) -> dict[str, Cost]:
    """The median CPU of the rounds and their most memory, since a later one may reuse the first's."""

    def cost(run: Callable[[], Cost]) -> Cost:
        seconds, megabytes = zip(*(run() for _ in range(rounds)), strict=True)
        return statistics.median(seconds), max(megabytes)

    key, costs = servers.manage(gateway, "keys", "create", "--admin").strip(), {}
    with gateway:
        gateway.client.headers = {"authorization": f"Bearer {key}"}
        gateway.client.post("/console/sign-in", data={"key": key})
        _fetch(gateway, f"/console?team={SMALL_TEAM}")  # the first page imports the console
        resting = gateway.memory_mb()  # once, since a case may run in the memory that another has left
        for path in (*PAGES, *EXPORTS):
            seconds, peak = cost(partial(_fetch, gateway, path))
            costs[path] = seconds, peak - resting
    return costs | {f"tollway {each}": cost(partial(_run, gateway, each)) for each in COMMANDS}


def _fetch(gateway: Server, path: str) -> Cost:
    reset_peak(gateway)
    seconds = gateway.cpu_seconds()
    with gateway.client.stream("GET", path) as answer:
        if answer.status_code != 200 or not sum(map(len, answer.iter_raw())):
            raise click.ClickException(f"{path} answered {answer.status_code}")
    return gateway.cpu_seconds() - seconds, peak_mb(gateway)


def _run(gateway: Server, arguments: str) -> Cost:
    command = [sys.executable, "-c", _WITH_ITS_PEAK, *arguments.split()]
    before = os.times()
    done = subprocess.run(command, cwd=gateway.folder, env=gateway.environment, capture_output=True)
    if done.returncode:
        raise click.ClickException(f"tollway {arguments} failed")
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return seconds, peak_mb_in(done.stderr.decode())
