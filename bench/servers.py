"""Setting up, starting and watching the upstream and each gateway."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import click
import httpx
import psutil

from tests.support.encodings import fill_tiktoken_cache
from tests.support.ports import free_port

from . import workloads
from .workloads import CLAUDE, KB, MODEL, Workload

ROOT = Path(__file__).resolve().parent.parent
START_TIMEOUT = 180
SIZES = (100 * KB, 1000 * KB, 10_000 * KB)
ROOMY = "roomy"  # a model whose window holds any request's bytes, so that nothing is counted
TEAM_OPTIONS = ("--credit=10000000", f"--tpm={10**12}", f"--rpm={10**8}")
_MODEL_CONFIG = """
[models.{name}]
routes = [{{ upstream = "scripted", model = "scripted" }}]
context_window = {window}
max_output_tokens = 32768
price = {{ input = "0.60", cached_input = "0.11", output = "2.20" }}
"""


@dataclass
class Server:
    """A `with` block runs it, from its first answer to a chat request."""

    name: str
    folder: Path
    port: int | None  # None if it chooses its own
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    path_prefix: str = ""
    model_prefix: str = ""
    models: tuple[str, ...] = (MODEL,)  # those of the workloads that it serves
    mark: tuple[str, str] | None = None  # a header that shows which of its parts has answered
    start_seconds: float = 0
    url: str = ""  # once it has started

    def __post_init__(self) -> None:
        self.headers["content-type"] = "application/json"
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        self.environment = inherited | {"HOME": str(self.folder)} | self.environment

    def __enter__(self) -> Self:
        log = self.folder / f"{self.name}.log"
        self.client = httpx.Client(headers=self.headers, timeout=START_TIMEOUT, trust_env=False)
        started = time.monotonic()
        with log.open("w") as sink:
            self.process = psutil.Popen(
                self.command, cwd=self.folder, env=self.environment, stdout=sink, stderr=sink
            )
        try:
            while not (port := self._open_port()):
                if self.process.poll() is not None or time.monotonic() > started + START_TIMEOUT:
                    raise click.ClickException(f"{self.name} did not start:\n{log.read_text()}")
                time.sleep(0.01)
            self.client.base_url = self.url = f"http://127.0.0.1:{port}{self.path_prefix}"
            self.ask(workloads.small() if MODEL in self.models else workloads.small_messages())
        except BaseException:
            self.__exit__()
            raise
        self.start_seconds = time.monotonic() - started
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        if self.process.poll() is None:
            family = self._family()
            self.process.terminate()
            for survivor in psutil.wait_procs(family, timeout=15)[1]:
                survivor.kill()
        self.process.wait()

    def body_of(self, workload: Workload) -> bytes:
        return workload.body.replace(b'"model":"', b'"model":"' + self.model_prefix.encode(), 1)

    def ask(self, workload: Workload) -> None:
        answer = self.client.post(workload.path, content=self.body_of(workload))
        if answer.status_code != 200 or workload.expected not in answer.text:
            raise click.ClickException(f"{self.name} answered {answer.status_code}: {answer.text[:300]}")
        if self.mark and answer.headers.get(self.mark[0]) != self.mark[1]:
            raise click.ClickException(f"{self.name} answered without {': '.join(self.mark)}")

    def cpu_seconds(self) -> float:
        """By Linux's clock of each process, since /proc counts only hundredths; and of ended children."""
        return sum(
            time.clock_gettime(~each.pid << 3 | 2) + sum(each.cpu_times()[2:4]) for each in self._family()
        )

    def memory_mb(self) -> float:
        return sum(process.memory_info().rss for process in self._family()) / 1e6

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def _open_port(self) -> int | None:
        if self.port is None:
            sockets = self.process.net_connections("tcp")
            return next((each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN), None)
        with socket.socket() as probe:
            return self.port if probe.connect_ex(("127.0.0.1", self.port)) == 0 else None


def upstream(folder: Path) -> Server:
    return _on_uvicorn("upstream", folder, "bench.upstream:app", {})


def floor(folder: Path, upstream_url: str) -> Server:
    return _on_uvicorn("Floor", folder, "bench.floor:app", {"UPSTREAM": upstream_url})


def tollway(folder: Path, upstream_url: str, **variables: str) -> Server:
    """With a key, a team with both limits, and priced models with windows."""
    windows = {MODEL: 200_000, ROOMY: 100_000_000} | {tight(size): size // 2 for size in SIZES}
    config = f'[upstreams.scripted]\nbase_url = "{upstream_url}/v1"\n'
    config += "".join(_MODEL_CONFIG.format(name=name, window=size) for name, size in windows.items())
    config += f'[upstreams.claude]\nkind = "anthropic"\nbase_url = "{upstream_url}/v1"\n'
    config += _MODEL_CONFIG.format(name=CLAUDE, window=1_000_000).replace('"scripted",', '"claude",')
    (folder / "tollway.toml").write_text(config)
    fill_tiktoken_cache(folder / "tiktoken")
    port = free_port()
    command = [sys.executable, "-m", "tollway", "serve", f"--port={port}"]
    environment = {"TOLLWAY_DATA": str(folder / "data"), "TIKTOKEN_CACHE_DIR": str(folder / "tiktoken")}
    server = Server("Tollway", folder, port, command, environment | variables, models=(MODEL, CLAUDE))
    manage(server, "teams", "create", "bench", *TEAM_OPTIONS)
    server.headers["authorization"] = f"Bearer {manage(server, 'keys', 'create', '--team=bench').strip()}"
    return server


def tight(size: int) -> str:
    """A model whose window holds the tokens of a request of this size but not its bytes, so it is counted."""
    return f"tight-{size}"


def manage(server: Server, *arguments: str) -> str:
    command = [sys.executable, "-m", "tollway", *arguments]
    return subprocess.check_output(command, cwd=server.folder, env=server.environment, text=True)


def _on_uvicorn(name: str, folder: Path, app: str, environment: dict[str, str]) -> Server:
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        app,
        f"--app-dir={ROOT}",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    command += ["--lifespan=off", "--ws=none", "--no-proxy-headers", "--no-server-header", "--no-access-log"]
    return Server(name, folder, port, [*command, "--timeout-keep-alive=600"], environment)
