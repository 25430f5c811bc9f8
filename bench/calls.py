"""How many functions Tollway calls for a request or a chunk."""

import signal
import sys
import time
from dataclasses import replace

from . import load
from .counted_calls import COUNT
from .report import table
from .servers import ROOT, Server
from .stress import Harness
from .workloads import COMPARED

REQUESTS, STREAMS = 200, 3


def calls(harness: Harness) -> None:
    gateway, rows = harness.set_up(), []
    gateway.command[:3] = [sys.executable, "-P", str(ROOT / "bench" / "counted_calls.py")]
    with gateway:
        for make in COMPARED.values():
            workload = replace(make(), connections=1)  # or the count would depend on the commits' sizes
            gateway.ask(workload)
            before = _count(gateway)
            run = load.run(gateway, workload, requests=REQUESTS if workload.pieces == 1 else STREAMS)
            rows.append([workload.title, (_count(gateway) - before) // (run.answers * workload.units)])
    table("One at a time", ["Workload", "Calls of Python and built-in functions"], rows)


def _count(gateway: Server) -> int:
    file = gateway.folder / COUNT
    file.unlink(missing_ok=True)
    gateway.process.send_signal(signal.SIGUSR1)
    while not file.exists():
        time.sleep(0.01)
    return int(file.read_text())
