"""Tollway alone: many streams, large requests, a long log, hang-ups, and callers who could stall others."""

import json
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from . import load, servers, workloads
from .load import InvalidRun
from .report import table
from .servers import ROOMY, SIZES, Server, manage, tight
from .upstream import PIECE
from .workloads import KB, Workload

STREAMS = 1000
LOG_ROWS = 1_000_000
STAGES, ANSWERED, HANG_UPS = 10, 19_400, 600  # 200,000 requests in all
IDLE = 9  # seconds after which no upstream connection is kept: aiohttp sweeps them only every 4


@dataclass
class Harness:
    """What every trial shares: the running upstream, and the number and length of its rounds."""

    upstream: Server
    rounds: int
    seconds: int

    def set_up(self, gateway: Callable[[Path, str], Server] = servers.tollway) -> Server:
        return gateway(Path(tempfile.mkdtemp(dir=self.upstream.folder)), self.upstream.url)

    def upstream_count(self, name: str) -> int:
        return int(self.upstream.client.get("/counts").json()[name])


def open_streams(harness: Harness) -> None:
    with harness.set_up() as gateway:
        before = gateway.memory_mb()
        run = load.run(gateway, workloads.stream(30, 0.5, STREAMS), requests=STREAMS)
        row = [
            harness.upstream_count("most_open"),
            run.answers,
            run.cpu_us,
            run.p99_ms,
            before,
            peak_mb(gateway),
        ]
    columns = ["Open at once", "Whole answers", "CPU µs a chunk", "p99, ms", "MB before", "MB at the peak"]
    table("Streams of 30 chunks, 500 ms apart", columns, [row])


def sizes(harness: Harness) -> None:
    gateway, rows = harness.set_up(), []
    for size in SIZES:
        row: list[object] = [len(workloads.agent(size).body) // KB]
        for model in (ROOMY, tight(size)):
            with gateway:
                counted = gateway.client.post("/v1/messages/count_tokens", content=workloads.small().body)
                counted.raise_for_status()  # it has loaded the tokenizer
                before, workload = reset_peak(gateway), workloads.agent(size, model, 1)
                first = load.run(gateway, workload, requests=1)
                again = load.run(gateway, workload, seconds=harness.seconds)
                row += [first.cpu_us / 1000] * (model != ROOMY)
                row += [again.cpu_us / 1000, peak_mb(gateway) - before]
        rows.append(row)
    columns = ["KB", "CPU ms", "More MB at the peak", "CPU ms if counted", "If counted again", "More MB"]
    table("Agent requests, one at a time", columns, rows)


def long_log(harness: Harness) -> None:
    new, old, small = harness.set_up(), harness.set_up(), workloads.small()
    with old:
        pass  # its first request leaves a row to copy
    _copy_first_row(old.folder / "data/tollway.db", LOG_ROWS)
    with new, old:
        rounds = [
            [load.run(gateway, small, seconds=harness.seconds) for gateway in (new, old)]
            for _ in range(1 + harness.rounds)
        ]
    rows = [
        [count, median(run.cpu_us for run in runs), median(run.p99_ms for run in runs)]
        for count, runs in zip((0, LOG_ROWS), zip(*rounds[1:], strict=True), strict=True)
    ]
    table("Small requests", ["Log rows at the start", "CPU µs", "p99, ms"], rows)


def hang_ups(harness: Harness) -> None:
    rows = []
    with harness.set_up() as gateway, ThreadPoolExecutor(1) as aside:
        for stage in range(1, STAGES + 1):
            rude = aside.submit(_hang_up, gateway, HANG_UPS)
            load.run(gateway, workloads.small(), requests=ANSWERED)
            rude.result()
            if stage in (1, 2, STAGES // 2, STAGES):
                time.sleep(IDLE)
                held = json.loads(manage(gateway, "teams", "show", "bench", "--json"))["held"]
                sent, files = stage * (ANSWERED + HANG_UPS), gateway.process.num_fds()
                rows.append([sent, gateway.memory_mb(), files, harness.upstream_count("open"), held])
        manage(gateway, "audit")
    columns = ["Requests", "MB", "Open files and sockets", "Upstream streams", "Dollars held"]
    table(f"{HANG_UPS / (ANSWERED + HANG_UPS):.0%} of callers hang up; the audit is clean", columns, rows)


def slow_reader(harness: Harness) -> None:
    flood = workloads.stream(50_000, 0, padding=KB)
    with harness.set_up() as gateway:
        rows = [["No such caller", None, gateway.memory_mb(), *_gaps_ms(gateway)]]
        before, started = harness.upstream_count("bytes_sent"), time.monotonic()
        with _sent(gateway, flood):
            for _ in range(2):
                time.sleep(3)
                taken = (harness.upstream_count("bytes_sent") - before) / 1e6
                when = f"After {time.monotonic() - started:.0f} s"
                rows.append([when, taken, gateway.memory_mb(), *_gaps_ms(gateway)])
    columns = ["", "MB the upstream has sent", "Gateway's MB", "Another stream's median gap, ms", "Longest"]
    table("A caller reads nothing of a 58 MB stream", columns, rows)


def huge_prompt(harness: Harness) -> None:
    with harness.set_up() as gateway, ThreadPoolExecutor(1) as aside:
        gateway.ask(workloads.agent(model=tight(SIZES[0])))
        rows = [["None", None, *_gaps_ms(gateway)]]
        for size in SIZES[1:]:
            huge = workloads.agent(size, tight(size), 1)
            gaps = aside.submit(_gaps_ms, gateway, 1000)
            time.sleep(0.2)
            run = load.run(gateway, huge, requests=1)
            if gaps.done():
                raise InvalidRun("the stream ended before the prompt was counted")
            rows.append([f"{size // KB:,} KB", 1000 / run.per_second, *gaps.result()])
    columns = ["Prompt", "Its answer took, ms", "Another stream's median gap, ms", "Longest"]
    table("A prompt is counted beside a stream of chunks 5 ms apart", columns, rows)


STRESS_TRIALS = {
    "open-streams": open_streams,
    "sizes": sizes,
    "long-log": long_log,
    "hang-ups": hang_ups,
    "slow-reader": slow_reader,
    "huge-prompt": huge_prompt,
}


def reset_peak(server: Server) -> float:
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    return peak_mb(server)


def peak_mb(server: Server) -> float:
    return peak_mb_in(Path(f"/proc/{server.process.pid}/status").read_text())


def peak_mb_in(status: str) -> float:
    """From the text of a process's /proc/PID/status."""
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _copy_first_row(database: Path, copies: int) -> None:
    """The copies have earlier ids in order, as a real log's do, and are in the daily sums already."""
    with closing(sqlite3.connect(database)) as connection, connection:
        columns = {row[1]: row[1] for row in connection.execute("pragma table_info(requests)")}
        new_id = "printf('inf_%012x%s', n, lower(hex(randomblob(10))))"
        columns |= {"id": "null", "inference_id": new_id, "summed": "1"}
        connection.execute(
            f"""with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < ?)
            insert into requests select {", ".join(columns.values())} from numbers, requests where id = 1""",
            [copies],
        )


def _sent(server: Server, workload: Workload, *, missing: int = 0) -> socket.socket:
    """A connection that has sent the request, but for its last `missing` bytes."""
    headers = server.headers | {"host": "127.0.0.1", "content-length": str(len(workload.body))}
    lines = [f"POST {workload.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    request = "\r\n".join([*lines, "", ""]).encode() + workload.body
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=load.GRACE)
    connection.sendall(request[: len(request) - missing])
    return connection


def _hang_up(server: Server, count: int) -> None:
    """In turn: within the request's body, before the answer, and within a stream."""
    small, stream = workloads.small(), workloads.stream()
    for _ in range(count // 3):
        with _sent(server, small, missing=10), _sent(server, small):
            time.sleep(0.005)
        with _sent(server, stream) as connection, connection.makefile("rb") as lines:
            if not any(PIECE.encode() in line for line in lines):
                raise InvalidRun("a stream did not begin")


def _gaps_ms(server: Server, chunks: int = 200) -> tuple[float, float]:
    """The median and the longest time between the chunks of one stream."""
    workload = workloads.stream(chunks)
    with server.client.stream("POST", workload.path, content=workload.body) as answer:
        times = [time.monotonic() for line in answer.iter_lines() if PIECE in line]
    if len(times) != chunks:
        raise InvalidRun(f"a stream had {len(times)} of its {chunks} chunks")
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(times)]
    return median(gaps), max(gaps)
