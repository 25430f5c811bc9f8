"""A loopback server that hands each exchange to a function: to spoil a gateway's answer, or to make its own."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

_FRAMING = ("host", "content-length", "transfer-encoding", "connection")


@dataclass
class Exchange:
    method: str
    path: str
    asked: dict  # the request's headers
    sent: bytes
    status: int = 404
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    content: bytes = b""

    @property
    def json(self):
        return json.loads(self.content)

    def answer(self, status, body):
        self.status, self.content = status, json.dumps(body).encode()
        self.headers["content-type"] = "application/json"

    @property
    def streamed(self):
        return self.headers.get("content-type", "").startswith("text/event-stream")


class Proxy:
    def __init__(self, origin):
        self.origin = origin
        self.reset()
        self._client = httpx.Client(timeout=120, verify=False)
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def relay(self):
                sent = self.rfile.read(int(self.headers.get("content-length", 0)))
                asked = {name.lower(): value for name, value in self.headers.items()}
                exchange = proxy._relay(Exchange(self.command, self.path, asked, sent))
                self.send_response_only(exchange.status)
                for name, value in exchange.headers.items():
                    if name not in _FRAMING:
                        self.send_header(name, value)
                self.send_header("content-length", len(exchange.content))
                self.end_headers()
                self.wfile.write(exchange.content)

            do_GET = do_POST = do_DELETE = relay

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.exchanges = []
        self.tamper = lambda exchange: None

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self._client.close()

    def _relay(self, exchange):
        headers = {name: value for name, value in exchange.asked.items() if name not in _FRAMING}
        url = self.origin + exchange.path
        answer = self._client.request(exchange.method, url, headers=headers, content=exchange.sent)
        exchange.status, exchange.headers, exchange.content = (
            answer.status_code,
            answer.headers,
            answer.content,
        )
        self.tamper(exchange)
        self.exchanges.append(exchange)
        return exchange
