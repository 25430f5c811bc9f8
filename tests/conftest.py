import gc
import os
import shutil
import signal
import threading
import time
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from support import stores
from support.encodings import fill_tiktoken_cache
from support.gateway import ThreadDeployment, config_for
from support.process import ProcessDeployment
from support.upstream import Reply, ScriptedUpstream
from tollway.gateway import clock
from tollway.gateway.billing.credit_queue import CreditQueue
from tollway.gateway.limits.heap import COLLECT_EVERY
from tollway.gateway.store.database import Store
from tollway.gateway.upstreams import reply

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and so would the servers that tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(COLLECT_EVERY)  # as the command does


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    for name in ("TOLLWAY_CONFIG", "TOLLWAY_DATA", "TOLLWAY_DATABASE_URL"):
        os.environ.pop(name, None)
    folder = tmp_path_factory.mktemp("tiktoken")
    fill_tiktoken_cache(folder)
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """What outlives a file is mostly the SDKs' classes, which each later collection would walk again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module")
def midday():
    """Sets the clock of this process to noon, far from where days, weeks and months begin."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "offset", 43_200 - time.time() % 86_400)
        yield


@pytest.fixture
def move_clock(monkeypatch):
    """Puts the clock of this process ahead by so many seconds, or back."""
    return lambda seconds: monkeypatch.setattr(clock, "offset", clock.offset + seconds)


def pytest_terminal_summary(terminalreporter):
    for reason, count in Counter(
        report.longrepr[2] for report in terminalreporter.stats.get("skipped", [])
    ).items():
        terminalreporter.write_line(f"{count} tests. {reason}")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores"):
        on_postgres = pytest.param("postgres", marks=stores.needs_servers)
        metafunc.parametrize("store_kind", ["sqlite", on_postgres], indirect=True)


@pytest.fixture(autouse=True)
def store_kind(request, monkeypatch):
    """What new data folders stand on: SQLite and a folder, or PostgreSQL and S3."""
    monkeypatch.setattr(stores, "kind", getattr(request, "param", "sqlite"))
    return stores.kind


@pytest.fixture(scope="session")
def _upstream():
    server = ScriptedUpstream()
    yield server
    server.stop()


@pytest.fixture
def upstream(_upstream):
    """The scripted upstream, with nothing queued or seen."""
    _upstream.reset()
    return _upstream


@pytest.fixture(scope="session")
def _new_data(tmp_path_factory):
    """Makes a data folder. Its SQLite store is a copy of an empty one, which spares the migrations."""
    empty = tmp_path_factory.mktemp("empty") / "tollway.db"
    Store(empty).close()

    def make():
        data = tmp_path_factory.mktemp("data")
        if stores.kind == "sqlite":
            shutil.copy(empty, data)
        return data

    return make


@pytest.fixture
def deploy(_new_data):
    """Starts a gateway from a config, written as a dict."""
    started = []

    def start(config, data=None, **options):
        started.append(ThreadDeployment(config, data or _new_data(), **options))
        return started[-1]

    yield start
    for deployment in started:
        deployment.stop(wait=False)
    for deployment in started:  # or its jobs and probes would reach the upstream during the next test
        deployment.stop()


@pytest.fixture
def launch(tmp_path):
    """Like `deploy`, but by the real command. All that a test launches share one data folder."""
    started = []

    def start(config, *arguments, **environment):
        started.append(ProcessDeployment(config, tmp_path / "data", *arguments, **environment))
        return started[-1]

    yield start
    for deployment in started:
        deployment.stop()


@pytest.fixture
def gate():
    """Holds back the upstream's answers until it is set, which the end of the test does at the latest."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def called(monkeypatch):
    """Gives an event that is set whenever a gateway in this process calls a function."""

    def watch(owner, name):
        event, function = threading.Event(), getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: event.set() or function(*arguments))
        return event

    return watch


@pytest.fixture
def queued(called):
    """Set once a request waits for credit."""
    return called(CreditQueue, "wait")


@pytest.fixture
def output_read(called):
    """Set once the gateway has read some output. As a gate, it keeps later writes out of that read."""
    return called(reply.Reply, "progressed")


@pytest.fixture
def breaking(output_read):
    """Scripts a stream that breaks after so many writes, once they are read: a break loses unread bytes."""

    def script(writes, *text, **fields):
        def answer(_):
            output_read.clear()
            return Reply(*text, gate=output_read, gate_after=writes, break_after=writes, **fields)

        return answer

    return script


@pytest.fixture
def serve(deploy, upstream):
    """Starts a gateway with one model, `m`, on the scripted upstream, and returns a customer of it."""
    return lambda kind="openai-compatible", **model: deploy(config_for(upstream, kind, **model)).customer()


@pytest.fixture(scope="module")
def _shared_deployment(_upstream, _new_data):
    """One for each file, so that what its counters learn does not depend on the order of files."""
    started = {}

    def on(kind):
        if kind not in started:
            config = config_for(_upstream)
            config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
            started[kind] = ThreadDeployment(config, _new_data())
        return started[kind]

    yield on
    for deployment in started.values():
        deployment.stop()


@pytest.fixture
def gateway(_shared_deployment, upstream, store_kind):
    """A new customer of a shared gateway, which never retries. Quicker than `serve()`."""
    customer = _shared_deployment(store_kind).customer()
    yield customer
    customer.let_jobs_end()
