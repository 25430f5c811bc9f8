"""Runs one large batch through a real gateway on loopback, and shows its memory on the way. Linux only."""

import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click
import psutil

from tests.support.batches import ENDED, counts, numbered, results, run, start
from tests.support.encodings import fill_tiktoken_cache
from tests.support.gateway import config_for
from tests.support.process import ProcessDeployment
from tests.support.upstream import Reply, ScriptedUpstream, Tokens

WARM_UP = 500
READINGS = 5
PROMPT = [{"role": "user", "content": "bin " * 250}]


def measure(gateway: ProcessDeployment, upstream: ScriptedUpstream, lines: int) -> None:
    customer, process = gateway.customer(), psutil.Process(gateway.process.pid)

    def show_memory(moment: str) -> None:
        click.echo(f"| {moment} | {process.memory_info().rss >> 20} |")

    click.echo("| Moment | MiB |\n|---|---|")
    show_memory("Idle")
    run(customer, numbered(WARM_UP))
    show_memory(f"After a first batch of {WARM_UP} lines")

    cpu_before, shown = sum(process.cpu_times()[:2]), 0
    batch = start(customer, numbered(lines, messages=PROMPT))
    while batch.status not in ENDED:
        time.sleep(0.5)
        upstream.requests.clear()  # it would keep every one
        batch = customer.openai.batches.retrieve(batch.id)
        if (reached := counts(batch)[1] * READINGS // lines) > shown:
            show_memory(f"At {counts(batch)[1]:,} lines")
            shown = reached
    cpu_ms = 1000 * (sum(process.cpu_times()[:2]) - cpu_before)
    if len(results(customer, batch.output_file_id)) != lines:
        raise click.ClickException(f"not every line was answered: {batch.request_counts}")

    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    click.echo(f"| Peak, with the upload and the download | {int(peak) >> 10} |")
    files = map(customer.openai.files.retrieve, (batch.input_file_id, batch.output_file_id))
    read, written = (file.bytes / 1e6 for file in files)
    click.echo(f"\n{read:.0f} MB in, {written:.0f} MB out, {cpu_ms / lines:.1f} ms of CPU for each line.")


@click.command(help=__doc__)
@click.argument("lines", type=click.IntRange(READINGS, 100_000))
def main(lines: int) -> None:
    upstream = ScriptedUpstream()
    upstream.default = Reply("word " * 200, usage=Tokens(260, 200))  # an unlikely usage would be counted
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        running.callback(upstream.stop)
        fill_tiktoken_cache(Path(folder))
        gateway = ProcessDeployment(config_for(upstream), Path(folder) / "data", TIKTOKEN_CACHE_DIR=folder)
        running.callback(gateway.stop)
        measure(gateway, upstream, lines)


if __name__ == "__main__":
    main()
