"""What a worker spends while many jobs wait, or many streams are silent. All is on loopback. Linux only."""

import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import click
import orjson
import psutil

from tests.support import stores
from tests.support.crowd import Crowd
from tests.support.encodings import fill_tiktoken_cache
from tests.support.gateway import Customer, config_for, eventually, generation
from tests.support.process import ProcessDeployment
from tests.support.servers import PostgresServer
from tests.support.upstream import Reply, ScriptedUpstream
from tollway.gateway.store.database import Store

from .report import progress, table
from .stress import Harness

COUNT = 1000
WINDOW = 14  # seconds, in which every stream has one keep-alive
RUNNING = 256  # background responses, in one worker; the rest are queued


def open_streams(customer: Customer, count: int, stack: ExitStack, **fields: object) -> None:
    path, body = generation("responses", stream=True, **fields)
    content = orjson.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {customer.key}\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(content)}\r\n\r\n"
    address = "127.0.0.1", int(customer.url.rpartition(":")[2])
    for left in range(count, 0, -20):
        streams = [stack.enter_context(socket.create_connection(address)) for _ in range(min(left, 20))]
        for stream in streams:
            stream.sendall(head.encode() + content)
        for stream in streams:
            if not (answer := stream.recv(4096)).startswith(b"HTTP/1.1 200"):
                raise click.ClickException(f"a stream was refused: {answer.decode()}")


def idle(*_: object) -> int:
    return 0


def short_of_credit(gateway: ProcessDeployment, count: int, _: ExitStack) -> int:
    customer = gateway.customer("0.0003")  # enough for one at a time
    results = Crowd(
        [gateway.url], customer.key, count, at_once=20, dialect="responses", background=True
    ).wait()
    if {each.status for each in results} != {200}:
        raise click.ClickException("a response was not queued")

    def have_all_been_tried() -> bool:
        time.sleep(1)
        with closing(Store(gateway.database)) as store, store.transaction(write=False) as tx:
            return bool(tx.one("select count(needed) from jobs")[0] == count - 1)

    eventually(have_all_been_tried, 600)
    return 1


def live_streams(gateway: ProcessDeployment, count: int, stack: ExitStack) -> int:
    open_streams(gateway.customer(), count, stack)
    return count


def background_streams(gateway: ProcessDeployment, count: int, stack: ExitStack) -> int:
    open_streams(gateway.customer(), count, stack, background=True)
    return min(count, RUNNING)


# Each gives the number of requests that reach the upstream.
CASES: dict[str, Callable[[ProcessDeployment, int, ExitStack], int]] = {
    "Nothing": idle,
    f"{COUNT:,} jobs that wait for credit": short_of_credit,
    f"{COUNT:,} silent streams": live_streams,
    f"{COUNT:,} silent background streams": background_streams,
}


def measure(name: str, postgres: PostgresServer | None, windows: int) -> list[float]:
    """The percentage of a core, and MB."""
    upstream = ScriptedUpstream()
    upstream.default = Reply("word " * 9, stall_after=2)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.callback(upstream.stop)
        fill_tiktoken_cache(Path(folder))
        database = (
            {"TOLLWAY_DATABASE_URL": stores.new_database(CASES[name].__name__, postgres.url)}
            if postgres
            else {}
        )
        config = config_for(upstream, "vllm")
        gateway = ProcessDeployment(config, Path(folder) / "data", TIKTOKEN_CACHE_DIR=folder, **database)
        stack.callback(gateway.kill)
        gateway.environment |= database
        gateway.database = database.get("TOLLWAY_DATABASE_URL", gateway.database)
        reaching, process = CASES[name](gateway, COUNT, stack), psutil.Process(gateway.process.pid)
        eventually(lambda: sum("completions" in each.path for each in upstream.requests) >= reaching, 300)
        shares = []
        for _ in range(1 + windows):  # the first lets it settle
            before = sum(process.cpu_times()[:2])
            time.sleep(WINDOW)
            shares.append(100 * (sum(process.cpu_times()[:2]) - before) / WINDOW)
        return [statistics.median(shares[1:]), process.memory_info().rss / 1e6]


def waiting(harness: Harness) -> None:
    rows = []
    with closing(PostgresServer()) as postgres:
        for name in CASES:
            progress(f"Waiting: {name}")
            rows.append(
                [name, *measure(name, None, harness.rounds), *measure(name, postgres, harness.rounds)]
            )
    table(
        "A waiting worker", ["It holds", "SQLite: % of a core", "MB", "PostgreSQL: % of a core", "MB"], rows
    )
