"""Measures Tollway, other gateways and a bare forwarder, then Tollway alone under stress.

It needs Linux with user namespaces, wrk, unshare, ip and, for Portkey, Node with npm.
"""

import os
import platform
import resource
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from . import servers
from .calls import calls
from .comparison import compare
from .features import features
from .growth import growth
from .neighbours import neighbours
from .peers import PEERS
from .replicas import on_postgres
from .stress import STRESS_TRIALS, Harness
from .waiting import waiting
from .workloads import COMPARED

TRIALS = STRESS_TRIALS | {"calls": calls, "growth": growth, "neighbours": neighbours}
WITH_POSTGRES = {"postgres": on_postgres, "features": features, "waiting": waiting}
_RESTARTED = "TOLLWAY_BENCH_RESTARTED"
GATEWAYS = {
    "tollway": servers.tollway,
    **{name: set_up for name, (_, set_up) in PEERS.items()},
    "floor": servers.floor,
}


@click.command(help=__doc__)
@click.option("--gateway", "-g", "gateways", multiple=True, type=click.Choice(list(GATEWAYS)))
@click.option(
    "--workload", "-w", "chosen", multiple=True, type=click.Choice([*COMPARED, *TRIALS, *WITH_POSTGRES])
)
@click.option("--rounds", default=3, show_default=True, type=click.IntRange(1, 15))
@click.option("--seconds", default=10, show_default=True, type=click.IntRange(1, 60), help="Of one run.")
def main(gateways: tuple[str, ...], chosen: tuple[str, ...], rounds: int, seconds: int) -> None:
    gateways, chosen = gateways or tuple(GATEWAYS), chosen or (*COMPARED, *TRIALS, *WITH_POSTGRES)
    workloads = [make() for name, make in COMPARED.items() if name in chosen]
    peers = [name for name in PEERS if workloads and name in gateways]
    for program in ["wrk", "unshare", "ip", *(["node", "npm"] if "portkey" in peers else [])]:
        if not shutil.which(program):
            raise click.ClickException(f"put {program} on PATH")
    for name in peers:
        install, _ = PEERS[name]
        install()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # First, since PostgreSQL refuses to run in a namespace in which every user is root.
    for name, trial in WITH_POSTGRES.items():
        if name in chosen and "tollway" in gateways and _RESTARTED not in os.environ:
            with _harness(rounds, seconds) as harness:
                trial(harness)
    _leave_the_network()

    click.echo(f"{_processor()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with _harness(rounds, seconds) as harness:
        if workloads:
            set_up = [harness.set_up(each) for name, each in GATEWAYS.items() if name in gateways]
            compare(set_up, workloads, rounds, seconds)
        for name, trial in TRIALS.items():
            if name in chosen and "tollway" in gateways:
                trial(harness)


@contextmanager
def _harness(rounds: int, seconds: int) -> Iterator[Harness]:
    # Not in /tmp, which is often in memory: the ledger must sync to a real disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, servers.upstream(Path(folder)) as upstream:
        yield Harness(upstream, rounds, seconds)


def _leave_the_network() -> None:
    """Starts this command again in a network namespace that has only loopback, unless it is in one."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
        os.environ[_RESTARTED] = "1"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *inside])


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


main()
