"""The gateways side by side, in interleaved rounds."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from operator import attrgetter, truediv
from statistics import median

from . import load
from .load import Run
from .report import progress, table
from .servers import Server
from .workloads import MODEL, Workload

WARM_UP = 5
Runs = dict[tuple[str, str], list[Run]]  # by gateway and workload, one a round


def compare(gateways: list[Server], workloads: list[Workload], rounds: int, seconds: int) -> None:
    starts: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for _ in range(rounds):
        for gateway in gateways:
            with gateway:
                starts[gateway.name].append((gateway.start_seconds, gateway.memory_mb()))

    pairs = [(gateway, each) for each in workloads for gateway in gateways if _serves(gateway, each)]
    runs: Runs = defaultdict(list)
    with ExitStack() as running:
        for gateway in gateways:
            running.enter_context(gateway)
        for gateway, workload in pairs:
            load.run(gateway, workload, seconds=math.ceil(WARM_UP / len(workloads)))
        for number in range(1, rounds + 1):
            for gateway, workload in pairs:
                run = load.run(gateway, workload, seconds=seconds)
                runs[gateway.name, workload.title].append(run)
                progress(f"Round {number}, {workload.title}, {gateway.name}: {run.cpu_us:,.0f} µs")
        loaded = {gateway.name: gateway.memory_mb() for gateway in gateways}

    names, titles = list(loaded), [workload.title for workload in workloads]

    def by_gateway(heading: str, figure: Callable[[Run], float]) -> None:
        medians = {pair: median(map(figure, each)) for pair, each in runs.items()}
        rows = [[title, *(medians.get((name, title)) for name in names)] for title in titles]
        table(heading, ["Workload", *names], rows)

    by_gateway("CPU µs", attrgetter("cpu_us"))
    if "Tollway" in names and (others := [name for name in names if name != "Tollway"]):
        rows = [[title, *(_ratio(runs, name, title) for name in others)] for title in titles]
        table("Times Tollway's CPU: the median round (least to most)", ["Workload", *others], rows)
    by_gateway("p99 of a whole answer, ms", attrgetter("p99_ms"))
    by_gateway("Requests or chunks a second", attrgetter("per_second"))
    table(
        "Start-up and memory",
        ["Gateway", "Seconds to the first answer", "MB then", "MB after the load"],
        [[name, *map(median, zip(*starts[name], strict=True)), loaded[name]] for name in names],
    )


def _serves(gateway: Server, workload: Workload) -> bool:
    translates = workload.model == MODEL and workload.path != "/v1/chat/completions"
    return workload.model in gateway.models and (not translates or gateway.name in ("Tollway", "LiteLLM"))


def _ratio(runs: Runs, name: str, title: str) -> str | None:
    theirs, ours = ([run.cpu_us for run in runs.get((each, title), [])] for each in (name, "Tollway"))
    ratios = list(map(truediv, theirs, ours))
    return f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})" if ratios else None
