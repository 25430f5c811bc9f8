"""One run of wrk against one server."""

import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click

from .servers import Server
from .workloads import Workload

MOST_REQUESTS = 1_000_000
GRACE = 120  # seconds for the last answers


class InvalidRun(click.ClickException):
    """Not every answer was a 200 with the expected text, so the run has no figures."""


@dataclass(frozen=True)
class Run:
    """The figures of one run of wrk."""

    answers: int
    cpu_us: float  # for a request, or a chunk of a stream
    per_second: float
    p99_ms: float


def run(server: Server, workload: Workload, *, seconds: int = GRACE, requests: int = MOST_REQUESTS) -> Run:
    """Sends until either bound is reached, and then waits for every answer."""
    with tempfile.NamedTemporaryFile() as body:
        body.write(server.body_of(workload))
        body.flush()
        command = ["wrk", "-t1", f"-c{workload.connections}", f"-d{seconds + GRACE}", f"--timeout={GRACE}"]
        command += [f"--header={name}: {value}" for name, value in server.headers.items()]
        command += [f"--script={Path(__file__).with_name('load.lua')}", server.url + workload.path, "--"]
        script_arguments = (body.name, workload.expected, workload.pieces, workload.connections)
        command += map(str, (*script_arguments, seconds, requests))
        cpu, started = server.cpu_seconds(), time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as wrk:
            assert wrk.stdout
            drained = "drained\n" in wrk.stdout
            cpu, elapsed = server.cpu_seconds() - cpu, time.monotonic() - started
            wrk.send_signal(signal.SIGINT)
            report = wrk.stdout.read()
    what = f"{server.name}, {workload.title}"
    if not drained:
        raise InvalidRun(f"{what}: some requests were never answered")
    right, wrong, p99_us, sample = report.partition("result\t")[2].split("\t", 3)
    if int(wrong) or not int(right):
        raise InvalidRun(f"{what}: {wrong} wrong answers and {right} right. {sample.strip()}")
    units = int(right) * workload.units
    return Run(int(right), cpu * 1e6 / units, units / elapsed, float(p99_us) / 1000)
