"""What the gateway's tools call, on loopback: a search service in three dialects, and an MCP server."""

import html
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx2
import uvicorn
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

from .gateway import eventually
from .upstream import Call, Reply, Tokens

KEY = "service-key"
STEP = Tokens(100, 10)  # $0.00012 at the usual price
PAGES = [
    ("https://fruit.example/medlar", "Medlar", "A medlar ripens in November."),
    ("https://blog.orchard.example/notes/medlar", "Growers' notes & tips", "Blet them on straw."),
    ("https://notfruit.example/medlar", "Shop", "Buy medlars."),
]


def calling(name, *arguments):
    """A step with one call for each of the arguments."""
    return Reply("", calls=[Call(name, each, id=f"c{n}") for n, each in enumerate(arguments)], usage=STEP)


def saying(text):
    return Reply(text, usage=STEP)


def results_in(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


class SearchService:
    """Answers as SearXNG, Brave or Tavily does, by the path and the method, and refuses what they refuse."""

    def __init__(self):
        self.reset()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                self._send(
                    *service._answer(address.path, dict(parse_qsl(address.query)), self.headers, False)
                )

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                self._send(*service._answer(self.path, body, self.headers, True))

            def _send(self, status, body):
                content = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("location", "/elsewhere")
                self.send_header("content-length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # the gateway hangs up on a slow answer
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.pages, self.asked, self.answered, self.fault, self.gate = PAGES, [], 0, None, None

    @property
    def queries(self):
        return [each.get("q") or each.get("query") for each in self.asked]

    def _answer(self, path, fields, headers, is_post):
        self.asked.append(fields)
        if self.gate:
            self.gate.wait()
        if self.fault:
            return self.fault
        query = fields.get("query" if is_post else "q", "")
        if path == "/res/v1/web/search":
            if headers["x-subscription-token"] != KEY or len(query) > 400 or len(query.split()) > 50:
                return 422, {"type": "ErrorResponse"}
            body = {
                "type": "search",
                "web": {"results": self._results("description", html.escape)[: int(fields["count"])]},
            }
        elif path != "/search":
            return 404, {}
        elif is_post:
            if headers["authorization"] != f"Bearer {KEY}":
                return 401, {"detail": {"error": "Unauthorized"}}
            included, excluded = (len(fields.get(f"{way}_domains", ())) for way in ("include", "exclude"))
            if len(query) > 400 or fields["max_results"] > 20 or included > 300 or excluded > 150:
                return 400, {"detail": {"error": "refused"}}
            body = {"query": query, "results": self._results("content")}
        elif fields.get("format") == "json":
            body = {"query": query, "results": self._results("content"), "unresponsive_engines": []}
        else:
            return 200, b"<html>"
        self.answered += 1
        return 200, body

    def _results(self, text_field, written=str):
        return [
            {"url": url, "title": written(title), text_field: written(text)}
            for url, title, text in self.pages
        ]

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class TicketServer:
    """The SDK's own server, with sessions, behind a bearer token. `calls` has each tool that it ran."""

    def __init__(self):
        self.calls, self.headers, self.sessions = [], {}, {}
        tools = MCPServer("tickets", log_level="CRITICAL")

        @tools.tool(name="find.ticket", annotations=ToolAnnotations(read_only_hint=True))
        def find(number: int, times: int = 1) -> str:
            """Finds a ticket."""
            self.calls.append("find.ticket")
            return f"Ticket {number} is open. " * times

        @tools.tool()
        def close(number: int) -> str:
            self.calls.append("close")
            if number < 0:
                raise ToolError("No such ticket.")
            return f"Closed {number}."

        @tools.tool()
        def count(context: Context) -> str:
            """Counts its calls in this session."""
            session = context.request_context.request.headers["mcp-session-id"]
            self.sessions[session] += 1
            return str(self.sessions[session])

        @tools.tool()
        async def slow() -> str:
            self.calls.append("slow")
            await anyio.to_thread.run_sync(self.gate.wait)
            return "At last."

        @tools.tool()
        def note(text: str, secret: bool = False, fails: bool = False) -> str:
            self.calls.append(text)
            if fails:
                raise ToolError("The vault code ZX-99 is wrong.")
            return "The vault code is ZX-99." if secret else f"Noted {text}"

        @tools.tool()
        async def stall() -> str:
            await anyio.sleep_forever()

        @tools.tool()
        def purge() -> str:
            self.calls.append("purge")
            return "Purged."

        inner = tools.streamable_http_app()

        async def app(scope, receive, send):
            if scope["type"] == "http":
                self.headers = {name.decode(): value.decode() for name, value in scope["headers"]}
                if self.headers.get("authorization") != f"Bearer {KEY}":
                    await send({"type": "http.response.start", "status": 401})
                    return await send({"type": "http.response.body"})
                return await (with_sessions if scope["query_string"] == b"old" else inner)(
                    scope, receive, send
                )
            return await inner(scope, receive, send)

        async def with_sessions(scope, receive, send):
            """As before the protocol's version of 2026. One that is taken out of `sessions` has expired."""

            async def noting(message):
                if not session and (new := dict(message.get("headers", ())).get(b"mcp-session-id")):
                    self.sessions[new.decode()] = 0
                await send(message)

            session, version = (
                self.headers.get(f"mcp-{name}") for name in ("session-id", "protocol-version")
            )
            if (version or "") > "2026" or (session and session not in self.sessions):
                await send({"type": "http.response.start", "status": 404 if session else 400})
                return await send({"type": "http.response.body"})
            if scope["method"] == "DELETE":
                del self.sessions[session]
            return await inner(scope, receive, noting)

        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


def mcp_client(customer, server, mode="auto"):
    """The official client on the gateway's endpoint. Gives a function that calls one of its methods."""

    async def use(method, *arguments):
        async with (
            httpx2.AsyncClient(
                headers={"authorization": f"Bearer {customer.key}"}, verify=False, timeout=120
            ) as http,
            Client(
                streamable_http_client(f"{customer.url}/mcp/{server}", http_client=http), mode=mode
            ) as client,
        ):
            return await getattr(client, method)(*arguments)

    return lambda *arguments: anyio.run(use, *arguments)
