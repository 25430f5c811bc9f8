"""Replicas on a PostgreSQL that is 10 ms away, beside the same gateway on SQLite."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import psutil

from tests.support.gateway import eventually
from tests.support.ports import free_ports
from tests.support.servers import PostgresServer

from . import load, servers, workloads
from .report import progress, table
from .servers import Server, manage
from .stress import Harness

DELAY = 0.010
OPEN = 512  # with fewer, the wait for the database alone sets the rate
TEAMS = 16


def on_postgres(harness: Harness) -> None:
    with ExitStack() as stack:
        database = stack.enter_context(closing(PostgresServer()))
        far, trips_so_far = stack.enter_context(_delayed(database.url, DELAY))
        alone, first = harness.set_up(), _gateway(harness, database.url)
        keys = {gateway.folder: _teams(gateway) for gateway in (alone, first)}
        replicas = [stack.enter_context(_replica(first, far))]
        lone_request = _lone_request(replicas[0], trips_so_far)

        def measure(title: str, gateways: list[Server]) -> list[object]:
            row: list[object] = [title]
            for teams in (1, TEAMS):
                runs = []
                for _ in range(harness.rounds):
                    cpu = _cpu_seconds(database)
                    answers, rate = _load(gateways, keys[gateways[0].folder][:teams], harness.seconds)
                    runs.append((rate, (_cpu_seconds(database) - cpu) * 1e6 / answers))
                    progress(f"{title}, {teams} teams: {rate:.0f} a second")
                rate, cpu_us = map(median, zip(*runs, strict=True))
                row += [rate, None if gateways == [alone] else cpu_us]
            return row

        with alone:
            rows = [measure("SQLite", [alone])]
        rows.append(measure("One replica", replicas))
        replicas += [stack.enter_context(_replica(first, far)) for _ in range(2)]
        rows.append(measure("Three replicas", replicas))
        manage(first, "audit")
    columns = [
        each for teams in ("1 team", f"{TEAMS} teams") for each in (f"A second, {teams}", "Database CPU µs")
    ]
    table(f"Small requests, {OPEN} open, {DELAY * 1000:.0f} ms to PostgreSQL", ["Store", *columns], rows)
    table("One request alone", ["Round trips", "ms"], [lone_request])


@contextmanager
def _delayed(url: str, seconds: float) -> Iterator[tuple[str, Callable[[], int]]]:
    """The URL by way of a relay, and a count of the relay's round trips."""
    [port], target = free_ports(1), urlsplit(url).port
    command = [sys.executable, "-m", "bench.delay", str(port), str(target), str(seconds)]
    with (
        tempfile.TemporaryFile(buffering=0) as marks,
        subprocess.Popen(command, cwd=servers.ROOT, stdout=marks) as relay,
    ):
        try:
            eventually(marks.tell)
            yield url.replace(f":{target}/", f":{port}/"), marks.tell
        finally:
            relay.terminate()


def _gateway(harness: Harness, url: str) -> Server:
    folder = Path(tempfile.mkdtemp(dir=harness.upstream.folder))
    return servers.tollway(folder, harness.upstream.url, TOLLWAY_DATABASE_URL=url)


def _replica(first: Server, url: str) -> Server:
    [port] = free_ports(1)
    command = [*first.command[:-1], f"--port={port}"]
    environment = first.environment | {"TOLLWAY_DATABASE_URL": url}
    return replace(first, name=f"Replica {port}", port=port, command=command, environment=environment)


def _teams(gateway: Server) -> list[str]:
    """A key of each."""
    keys = []
    for team in (f"team-{number}" for number in range(TEAMS)):
        manage(gateway, "teams", "create", team, *servers.TEAM_OPTIONS)
        keys.append(manage(gateway, "keys", "create", f"--team={team}").strip())
    return keys


def _load(gateways: list[Server], keys: list[str], seconds: int) -> tuple[int, float]:
    """Every team calls every replica. Gives the answers, and their rate."""
    callers = [copy(gateway) for gateway in gateways for _ in keys]
    for caller, key in zip(callers, keys * len(gateways), strict=True):
        caller.headers = caller.headers | {"authorization": f"Bearer {key}"}
    workload = replace(workloads.small(), connections=OPEN // len(callers))
    with ThreadPoolExecutor(len(callers)) as pool:
        runs = list(pool.map(lambda caller: load.run(caller, workload, seconds=seconds), callers))
    return sum(run.answers for run in runs), sum(run.per_second for run in runs)


def _lone_request(gateway: Server, trips_so_far: Callable[[], int]) -> list[float]:
    """Its round trips and milliseconds. The worker's own polling adds a trip to some."""
    runs = []
    for _ in range(41):
        trips, started = trips_so_far(), time.monotonic()
        gateway.ask(workloads.small())
        runs.append((trips_so_far() - trips, 1000 * (time.monotonic() - started)))
    return list(map(median, zip(*runs, strict=True)))


def _cpu_seconds(database: PostgresServer) -> float:
    server = psutil.Process(database.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children()))
