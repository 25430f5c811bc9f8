"""A real gateway on a loopback port, with a real store, and the clients to call it."""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import closing, contextmanager
from functools import cached_property
from unittest import mock

import httpx
import uvicorn
from click.testing import CliRunner

from tollway.gateway import clock
from tollway.gateway.accounts import accounts, terms
from tollway.gateway.config import parse_config
from tollway.gateway.deployment import Site
from tollway.gateway.store.database import Store
from tollway.server.cli import main as cli
from tollway.server.cli.places import Places
from tollway.server.http.app import App
from tollway.server.http.connection import Connection
from tollway.server.http.websocket_protocol import UVICORN_SETTINGS

from . import stores

PRICE = {"input": "1.00", "output": "2.00"}
PROMPT = [{"role": "user", "content": "Check bins A and B."}]
GENERATIONS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
_ON_LOOPBACK = {"verify": False, "trust_env": False}  # spares a client loading certificates and proxies


def config_for(upstream, kind="openai-compatible", **model):
    """One model, `m`, on one upstream. A model key that is set to None is left out."""
    model = {
        "routes": [{"upstream": "scripted", "model": "vendor/inner-id"}],
        "context_window": 200_000,
        "price": PRICE,
        **model,
    }
    return {
        "upstreams": {"scripted": {"kind": kind, "base_url": upstream.url}},
        "models": {"m": {key: value for key, value in model.items() if value is not None}},
        "routing": {"backoff": 0},
    }


def generation(dialect, text=PROMPT[0]["content"], *, model="m", max_tokens=100, **fields):
    """The path and body of one user turn in a dialect."""
    body = {"input": text} if dialect == "responses" else {"messages": [{"role": "user", "content": text}]}
    if max_tokens is not None:
        body["max_output_tokens" if dialect == "responses" else "max_tokens"] = max_tokens
    return GENERATIONS[dialect], {"model": model, **body, **fields}


def events(response):
    """The `data` of a stream's events, parsed; `[DONE]` stays a string."""
    payloads = [line[5:].strip() for line in response.text.split("\n") if line.startswith("data:")]
    return [payload if payload == "[DONE]" else json.loads(payload) for payload in payloads]


def eventually(condition, timeout=30):
    """Waits for something that happens in the background, and returns it."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Customer:
    """A team, one of its keys, and clients that use it."""

    def __init__(self, deployment, team, key):
        self.deployment, self.team, self.key = deployment, team, key
        self.url = deployment.url
        self.http = httpx.Client(
            base_url=self.url, headers={"authorization": f"Bearer {key}"}, timeout=120, **_ON_LOOPBACK
        )
        deployment.clients.append(self.http)

    def _sdk(self, module, kind, base_url):
        transport = module.DefaultHttpxClient(**_ON_LOOPBACK)
        self.deployment.clients.append(transport)
        return kind(
            base_url=base_url,
            api_key=self.key,
            max_retries=0,
            http_client=transport,
            _strict_response_validation=True,
        )

    @cached_property
    def openai(self):
        import openai

        return self._sdk(openai, openai.OpenAI, f"{self.url}/v1")

    @cached_property
    def anthropic(self):
        import anthropic

        return self._sdk(anthropic, anthropic.Anthropic, self.url)

    def ask(self, dialect="chat", *args, headers=None, **kwargs):
        """Posts a `generation` over plain HTTP."""
        path, body = generation(dialect, *args, **kwargs)
        return self.http.post(path, json=body, headers=headers)

    def replay(self, case):
        """Sends a request from tests/cases/client-requests, with this key and model `m`."""
        skipped = ("authorization", "x-api-key", "x-goog-api-key", "accept-encoding")
        headers = {name: value for name, value in case["headers"].items() if name not in skipped}
        return self.http.post(case["path"], json={**case["body"], "model": "m"}, headers=headers)

    def let_jobs_end(self):
        """So that none calls the upstream during the next test. One that outlasts this has stalled there."""
        active = """select 1 from jobs join teams on teams.id = team_id
            where teams.name = ? and (token is not null or due_at <= ?)"""
        give_up_at = time.monotonic() + 3
        while time.monotonic() < give_up_at:
            with self.deployment.transaction() as tx:
                if not tx.one(active, self.team, clock.now()):
                    return
            time.sleep(0.02)

    def account(self):
        return json.loads(self.deployment.run("teams", "show", self.team, "--json"))

    def log(self):
        return [
            json.loads(line)
            for line in self.deployment.run("log", "--json", "--team", self.team).splitlines()
        ]


class Deployment:
    """A data folder and the address that serves it."""

    def __init__(self, data, url):
        self.data, self.url = data, url
        self.clients = []
        self.database = stores.database_of(data)
        self.environment = {"TOLLWAY_DATA": str(data)}
        if isinstance(self.database, str):
            self.environment["TOLLWAY_DATABASE_URL"] = self.database

    @contextmanager
    def transaction(self):
        """Direct access to the store, which shuts out the server's writes meanwhile."""
        with closing(Store(self.database)) as store, store.transaction(alone=True) as tx:
            if tx.dialect == "postgres":  # a test may keep the lock for longer than a replica may
                tx.run("set local idle_in_transaction_session_timeout = 0")
            yield tx

    def run(self, *arguments, status=0, with_errors=False):
        """Runs a `tollway` command and returns its standard output; or, if it is meant to fail, all its output."""
        # Not the runner's `env`: a change to C's environment crashes a thread that libpq is reading it in.
        with mock.patch("os.environ", os.environ | self.environment):
            result = CliRunner().invoke(cli.main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output if status or with_errors else result.stdout

    def customer(self, credit="100", *team_options, key_options=()):
        team = f"team-{uuid.uuid4().hex[:8]}"
        if not (team_options or key_options):  # what the two commands do, at a quarter of their cost
            url = self.environment.get("TOLLWAY_DATABASE_URL")
            with Places(None, self.data, url).transaction() as tx:
                key = accounts.create_key(tx, accounts.create_team(tx, team, terms.amount(credit)))
            return Customer(self, team, key)
        self.run("teams", "create", team, "--credit", credit, *team_options)
        return Customer(self, team, self.run("keys", "create", "--team", team, *key_options).strip())

    def stop(self):
        for client in self.clients:
            client.close()


class ThreadDeployment(Deployment):
    """Served from a thread of the test's own process, which starts far sooner than a new one."""

    def __init__(self, config, data, **options):
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(data, f"http://127.0.0.1:{listener.getsockname()[1]}")
        config = stores.with_storage(config, data)
        app = App(parse_config(config, "test config"), Site(data, self.database, self.url), **options)
        settings = uvicorn.Config(
            app,
            http=Connection,
            log_config=None,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
            timeout_keep_alive=75,
            **UVICORN_SETTINGS,
        )
        self._server = uvicorn.Server(settings)
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        eventually(lambda: self._server.started or not self._thread.is_alive())
        assert self._server.started

    def stop(self, wait=True):
        super().stop()
        self._server.should_exit = True
        if wait:
            self._thread.join()
