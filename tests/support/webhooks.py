"""A receiver of webhooks on loopback, which checks them with the Standard Webhooks library."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from tollway.gateway.billing.money import picodollars

from .gateway import eventually

SECRET = "whsec_" + base64.b64encode(b"a signing secret of 32 bytes ....").decode()
PATH = "/services/T0/B0/hush-hush"


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Hook:
    """`replies` are the next statuses, each with its headers. It answers only while `gate` is set."""

    def __init__(self, tls=None):
        self.posts, self.replies, self.status, self.gate = [], [], 204, threading.Event()
        self.gate.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, headers = hook.replies.pop(0) if hook.replies else (hook.status, {})
                hook.posts.append(Post(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
                hook.gate.wait()
                with suppress(OSError):
                    self.send_response_only(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()

            do_GET = do_POST

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}{PATH}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def config(self, **keys):
        return {"url": self.url, "secret_env": "WEBHOOK_SECRET", **keys}

    @property
    def events(self):
        return [Webhook(SECRET).verify(post.body, post.headers) for post in self.posts]

    @property
    def types(self):
        return [event["type"] for event in self.events]

    @property
    def ids(self):
        return [post.headers["webhook-id"] for post in self.posts]

    def wait(self, count=1):
        eventually(lambda: len(self.posts) >= count)

    def stop(self):
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()


def with_user_budget(deployment, dollars, period=None):
    """A customer whose key has a budget for each end user."""
    customer = deployment.customer("1000")
    with deployment.transaction() as tx:
        statement = "update keys set user_budget = ?, user_period = ? where team_id = ?"
        tx.run(statement, str(picodollars(dollars)), period, tx.team_named(customer.team).id)
    return customer


def rows(deployment, statement):
    with deployment.transaction() as tx:
        return tx.run(statement).fetchall()


def drain(deployment):
    """Waits until all that has been raised is delivered."""
    waiting = "select 1 from alerts where pending is not null union all select 1 from outbox"
    eventually(lambda: not rows(deployment, waiting))
