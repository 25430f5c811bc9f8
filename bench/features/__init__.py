"""The gateway's CPU time for each feature, at a usual size and at ten times that, on both stores."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import median

import tomli_w

from tests.support import guardrails
from tests.support.servers import PostgresServer
from tests.support.tool_servers import KEY, SearchService, TicketServer
from tests.support.upstream import ScriptedUpstream, bedrock

from .. import servers
from ..report import progress, table
from ..servers import Server
from ..stress import Harness
from .cases import CASES, Rig, pair
from .conversations import DIALECTS

APART = 30  # seconds between two calls to a hosted provider
AT_LEAST = 0.25  # seconds for each figure, since a quick use varies severalfold
KINDS = {  # a model of each name is on an upstream of that kind
    "chat": "openai-compatible",
    "openai": "openai",
    "responses": "openai-responses",
    "messages": "anthropic",
    "gemini": "gemini",
    "cohere": "cohere",
    "bedrock": "bedrock",
}
STREAMED = {"whole": False, "streamed": True}


def features(harness: Harness) -> None:
    with closing(PostgresServer()) as database:
        stores = {"SQLite": {}, "PostgreSQL": {"TOLLWAY_DATABASE_URL": database.url}}
        columns = [_on_store(harness, store, variables) for store, variables in stores.items()]
    header = ["Feature, at its usual size", *(each for store in stores for each in (store, "Ten times"))]
    rows = [[title, *(each for column in columns for each in column[title])] for title in CASES]
    table("CPU ms of the gateway, without PostgreSQL's own", header, rows)


def _on_store(harness: Harness, store: str, variables: dict[str, str]) -> dict[str, list[float]]:
    """Prints the table of pairs, and gives the other cases' figures."""
    with running(harness, variables) as rig, ThreadPoolExecutor(1) as aside:

        def costs(prepare: Callable[..., Callable[[], object]], *options: object) -> list[float]:
            usual = prepare(rig, 1, *options)
            usual()  # which loads what the feature needs
            return [
                _cpu_ms(rig, usual, harness.rounds),
                _cpu_ms(rig, prepare(rig, 10, *options), harness.rounds),
            ]

        connections, rows = aside.submit(_connections, rig), []
        for dialect, (manner, stream) in product(DIALECTS, STREAMED.items()):
            progress(f"{store}: {dialect}, {manner}")
            cells = ("{:.1f} / {:.0f}".format(*costs(pair, dialect, model, stream)) for model in KINDS)
            rows.append([f"{dialect}, {manner}", *cells])
        title = f"{store}: CPU ms for 80 messages in 33 KB and 150 chunks sent at once / for ten times that"
        table(title, ["Caller, to an upstream of", *KINDS], rows)
        found = {}
        for title, prepare in CASES.items():
            progress(f"{store}: {title}")
            found[title] = costs(prepare)
        table(f"Two calls to a hosted provider, {APART} s apart", ["Connections"], [[connections.result()]])
        servers.manage(rig.gateway, "audit")
        return found


@contextmanager
def running(harness: Harness, variables: dict[str, str]) -> Iterator[Rig]:
    folder = Path(tempfile.mkdtemp(dir=harness.upstream.folder))
    gateway = servers.tollway(folder, harness.upstream.url, BEDROCK_KEY=bedrock.KEY, MCP_KEY=KEY, **variables)
    with ExitStack() as stack:
        services = []
        for start in (
            ScriptedUpstream,
            ScriptedUpstream,
            partial(guardrails.Service, _judge),
            SearchService,
            TicketServer,
        ):
            services.append(start())
            stack.callback(services[-1].stop)
        rig = Rig(gateway, *services)
        _configure(gateway, rig)
        with gateway:
            yield rig


def _configure(gateway: Server, rig: Rig) -> None:
    def model(upstream: str, name: str = "inner", **keys: object) -> dict[str, object]:
        routes, price = [{"upstream": upstream, "model": name}], {"input": "3", "output": "15"}
        return {"routes": routes, "context_window": 10_000_000, "price": price, **keys}

    upstreams = {f"to-{name}": {"kind": kind, "base_url": rig.upstream.url} for name, kind in KINDS.items()}
    upstreams["to-bedrock"] |= {
        "region": bedrock.REGION,
        "api_key_env": "BEDROCK_KEY",
        "base_url": rig.upstream.origin,
    }
    upstreams["hosted"] = {"kind": "openai", "base_url": rig.hosted.url}
    by_input = {"price": {"input": "0.02"}, "context_window": 8192}
    models = {name: model(f"to-{name}") for name in KINDS} | {
        "bedrock": model("to-bedrock", "eu.anthropic.claude-opus-4-6-v1"),
        "hosted": model("hosted"),
        "narrow": model("to-openai", context_window=8000),
        "embed": model("scripted", task="embedding", **by_input),
        "rerank": model("to-chat", task="rerank", **by_input),
        "moderate": model("to-openai", task="moderation", **by_input),
    }
    both_sides = {"check": ["input", "output"]}
    checks = {
        "patterns": guardrails.CARDS | {"presets": ["secrets"]},
        "patterns-both": guardrails.CARDS | {"presets": ["secrets"]} | both_sides,
        "presidio": {"kind": "presidio", "url": rig.judge.url},
        "http": {"kind": "http", "url": rig.judge.url} | both_sides,
        "moderation": {"kind": "moderation", "model": "moderate"},
    }
    config = {
        "upstreams": upstreams,
        "models": models | {name: model("to-chat") for name in checks},
        "guardrails": {name: {**check, "models": [name]} for name, check in checks.items()},
        "tools": {"web_search": {"kind": "searxng", "url": rig.search.url, "price": "0.005"}},
        "mcp_servers": {"tickets": {"url": rig.tickets.url, "api_key_env": "MCP_KEY"}},
        "vector_stores": {"embedding_model": "embed"},
    }
    with (gateway.folder / "tollway.toml").open("ab") as file:
        tomli_w.dump(config, file)


def _judge(path: str, body: object) -> object:
    return (guardrails.presidio if path == "/analyze" else guardrails.vendor)(path, body)


def _cpu_ms(rig: Rig, use: Callable[[], object], rounds: int) -> float:
    """The median of one use at a time."""
    readings, until = [rig.gateway.cpu_seconds()], time.monotonic() + AT_LEAST
    while len(readings) <= rounds or time.monotonic() < until:
        use()
        readings.append(rig.gateway.cpu_seconds())
    rig.upstream.requests.clear()  # it would keep every one
    return 1000 * median(later - earlier for earlier, later in pairwise(readings))


def _connections(rig: Rig) -> int:
    for pause in (APART, 0):
        rig.post("/v1/chat/completions", model="hosted", messages=[{"role": "user", "content": "Hello."}])
        time.sleep(pause)
    return len({seen.peer for seen in rig.hosted.requests})
