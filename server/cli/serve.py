"""`tollway serve`: bind the port, start the engines, run the workers, and say when it is ready."""

import gc
import json
import os
import shlex
import signal
import socket
import sys
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx
import uvicorn
from uvicorn.supervisors import Multiprocess

from ...console.quickstart import MAX_TOKENS
from ...gateway import logs
from ...gateway.accounts import accounts
from ...gateway.billing.money import picodollars
from ...gateway.config import Config
from ...gateway.conversation import Json
from ...gateway.deployment import Site
from ...gateway.errors import SetupError
from ...gateway.limits.heap import COLLECT_EVERY, share_one_heap
from ...gateway.models.prices import warn_of_prices
from ...gateway.private_files import write_private
from ...gateway.store.blobs import blobs_for
from ...gateway.store.database import Store
from ..http.app import App
from ..http.connection import Connection
from ..http.websocket_protocol import UVICORN_SETTINGS
from ..reloading import ConfigFile
from . import startup
from .places import Places

FIRST_TEAM = "default"
FIRST_CREDIT = "10"
# Seconds that a busy thread keeps the GIL. A request needs it back dozens of times, at Python's 5 ms each.
SWITCH_INTERVAL = 0.0005


def serve(places: Places, host: str, port: int, workers: int, upstream: str | None) -> None:
    share_one_heap()  # before there are threads
    config, data, database = places.config(), places.data, places.database
    as_written = config
    startup.check(config, places.config_file, needs_models=not upstream)
    startup.check_sandbox(config)
    with ExitStack() as cleanup, suppress(KeyboardInterrupt):
        listener = cleanup.enter_context(_listen(host, port))
        blobs = blobs_for(config.storage, data)
        store = cleanup.enter_context(closing(Store(database, may_upgrade=True)))
        if config.storage.url and (data / "blobs").exists():
            startup.check_files_are_reachable(store, blobs, data)
        if upstream:
            config = startup.with_discovered_server(config, upstream)
        elif not config.models:
            config = startup.with_default_model(config)
        data.mkdir(parents=True, exist_ok=True, mode=0o700)
        config = startup.with_running_engines(config, data, cleanup)
        warn_of_prices(config)

        url = _local_url(listener)
        file = ConfigFile(places.config_file.absolute(), as_written, config) if places.config_file else None
        metrics_folder = (
            Path(cleanup.enter_context(TemporaryDirectory("", "metrics-", data))) if workers > 1 else None
        )
        build = partial(_worker, config, Site(data, database, url, metrics_folder, places.config_file), file)
        app = build()  # here too with several workers, so that a mistake is one line and not one from each

        settings = uvicorn.Config(
            build if workers > 1 else app,
            factory=workers > 1,
            workers=workers,
            http=Connection,
            lifespan="on",
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=logs.settings(config.log.format),
            timeout_keep_alive=75,
            timeout_worker_healthcheck=60,  # a busy machine can take longer than the usual 5 s to start one
            timeout_graceful_shutdown=config.server.drain_seconds,
            **UVICORN_SETTINGS,
        )
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # as an exit, which stops the engines too
        # Standard output is the log in a container, where the server listens beyond loopback.
        key_file = (
            None if ip_address(listener.getsockname()[0]).is_loopback else data.absolute() / "first.key"
        )
        threading.Thread(target=_announce, args=(config, store, url, key_file), daemon=True).start()
        if workers > 1:
            Multiprocess(settings, sockets=[listener]).run()
        else:
            uvicorn.Server(settings).run([listener])


def _worker(config: Config, site: Site, file: ConfigFile | None) -> App:
    """The app, in a process that is set up for it."""
    if sys.platform == "linux":
        import resource

        # A stream takes two sockets, and the usual soft limit is 1,024.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    share_one_heap()
    app = App(config, site, file)
    gc.freeze()  # the modules and the contract are never garbage
    gc.set_threshold(COLLECT_EVERY)
    sys.setswitchinterval(SWITCH_INTERVAL)
    return app


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except UnicodeError:
        raise SetupError(f"--host: {host!r} is not a host name or address") from None
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise SetupError(
            f"cannot listen on {host} port {port}: {cause}; choose another --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(config: Config, store: Store, url: str, key_file: Path | None) -> None:
    try:
        httpx.get(f"{url}/api/health", timeout=None, trust_env=False, verify=False)
    except httpx.HTTPError:
        return  # stopped before it was ready
    key = None
    with store.transaction() as tx:
        if all(team.name == accounts.OPERATORS for team in tx.teams()):
            key = accounts.create_key(tx, accounts.create_team(tx, FIRST_TEAM, picodollars(FIRST_CREDIT)))
            if key_file:
                write_private(key_file, key)  # before the commit, so that the key cannot be lost

    url = config.server.public_url or url
    lines = [f"Tollway is serving {', '.join(config.models)} at {url}"]
    if key:
        body = json.dumps(_first_request(config))
        if key_file:
            where = f"is in this file, which only its owner can read:\n\n  {key_file}"
            header = f'"Authorization: Bearer $(cat {shlex.quote(str(key_file))})"'
        else:
            where, header = f"is shown only once:\n\n  {key}", f"'Authorization: Bearer {key}'"
        lines += [
            f"\nTeam {FIRST_TEAM!r} has ${FIRST_CREDIT}. Its key {where}\n",
            "Try it:\n",
            f"  curl -i {shlex.quote(f'{url}/v1/chat/completions')} \\",
            f"    -H {header} -H 'Content-Type: application/json' \\",
            f"    -d {shlex.quote(body)}\n",
        ]
        lines.append(f"The console is at {url}/console. For an operator's key: tollway keys create --admin")
    click.echo("\n".join(lines))


def _first_request(config: Config) -> Json:
    name, model = next(iter(config.models.items()))
    question = {"role": "user", "content": "What is the capital of France?"}
    request: Json = {"model": name, "max_tokens": MAX_TOKENS, "messages": [question]}
    if config.upstreams[model.routes[0].upstream].source:
        # A small embedded model sometimes samples a wrong answer, or rambles.
        # A hosted one may refuse a temperature.
        request |= {"max_tokens": 40, "temperature": 0}
    return request
