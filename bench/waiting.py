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

WINDOWS, WINDOW = 3, 14  # each has one keep-alive of every stream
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
    "idle": lambda *_: 0,
    "credit": short_of_credit,
    "live": live_streams,
    "background": background_streams,
}


def measure(name: str, count: int, postgres: PostgresServer | None) -> None:
    upstream = ScriptedUpstream()
    upstream.default = Reply("word " * 9, stall_after=2)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.callback(upstream.stop)
        fill_tiktoken_cache(Path(folder))
        database = {"TOLLWAY_DATABASE_URL": stores.new_database(name, postgres.url)} if postgres else {}
        config = config_for(upstream, "vllm")
        gateway = ProcessDeployment(config, Path(folder) / "data", TIKTOKEN_CACHE_DIR=folder, **database)
        stack.callback(gateway.kill)
        gateway.environment |= database
        gateway.database = database.get("TOLLWAY_DATABASE_URL", gateway.database)
        reaching, process = CASES[name](gateway, count, stack), psutil.Process(gateway.process.pid)
        eventually(lambda: sum("completions" in each.path for each in upstream.requests) >= reaching, 300)
        shares = []
        for _ in range(1 + WINDOWS):  # the first lets it settle
            before = sum(process.cpu_times()[:2])
            time.sleep(WINDOW)
            shares.append(100 * (sum(process.cpu_times()[:2]) - before) / WINDOW)
        click.echo(f"| {name} | {statistics.median(shares[1:]):.1f} | {process.memory_info().rss >> 20} |")


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--count", default=1000, type=click.IntRange(1, 2000))
@click.option("--postgres", is_flag=True)
def main(cases: tuple[str, ...], count: int, postgres: bool) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(closing(PostgresServer())) if postgres else None
        click.echo("| Case | % of a core | MiB |\n|---|---|---|")
        for name in cases or CASES:
            measure(name, count, server)


if __name__ == "__main__":
    main()
