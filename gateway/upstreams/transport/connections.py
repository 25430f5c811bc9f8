"""The pool of connections to one address: its proxy, the authorities that it trusts, and TCP keep-alive."""

import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterable, AsyncIterator, Callable
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path
from typing import cast

import aiohttp
import httpx
from multidict import CIMultiDict
from yarl import URL

from ...config import UpstreamConfig
from ...errors import SetupError

MAX_CONNECTIONS = 4096
LONG_BODY = 2**20  # aiohttp writes a file in pieces, and warns of so many bytes in one
IDLE_SECONDS = 4  # engines close idle connections at 5
HOSTED_IDLE_SECONDS = 50  # the clouds' load balancers close them at 60 or later
# NAT gateways forget a connection that is silent for minutes, as one is while a model thinks.
# macOS calls the first of these options TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}

_usual_authorities = cache(httpx.create_ssl_context)


def authorities(name: str, config: UpstreamConfig) -> ssl.SSLContext:
    return trusting(f"upstreams.{name}.ca_file", config.ca_file)


def trusting(where: str, path: str | None) -> ssl.SSLContext:
    """A new context that trusts the usual authorities, and those in the file that a config key names."""
    context = httpx.create_ssl_context()
    if path:
        try:
            # Reading it as ASCII drops a BOM, and the accents of names in comments.
            context.load_verify_locations(cadata=Path(path).read_text("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise SetupError(f"{where}: {path} holds no PEM certificate") from None
        except OSError as error:
            raise SetupError(f"{where}: cannot read {path}: {error.strerror}") from None
    return context


class Connections(httpx.AsyncBaseTransport):
    """An httpx transport on aiohttp's pool. Its failures are aiohttp's own exceptions.

    Used without a client: redirects, cookies and auth flows are unwanted, and cost CPU.
    """

    def __init__(
        self,
        proxy: str | None,
        context: ssl.SSLContext | None,
        connect_timeout: float,
        idle: float = IDLE_SECONDS,
    ) -> None:
        self._context = context or _usual_authorities()
        # httpx.Proxy takes the password out of the URL, which is what errors quote.
        self._proxy = httpx.Proxy(proxy) if proxy else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=MAX_CONNECTIONS, keepalive_timeout=idle, socket_factory=_keep_alive_socket
            ),
            timeout=aiohttp.ClientTimeout(connect=connect_timeout, sock_connect=connect_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=str(self._proxy.url) if self._proxy else None,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        headers = CIMultiDict([(name.decode(), value.decode()) for name, value in request.headers.raw])
        tunnel_headers = None
        if self._proxy and self._proxy.raw_auth:
            login = {"Proxy-Authorization": f"Basic {b64encode(b':'.join(self._proxy.raw_auth)).decode()}"}
            if request.url.scheme == "https":
                tunnel_headers = login
            else:  # aiohttp sends `proxy_headers` only with CONNECT
                headers.update(login)
        body: bytes | BytesIO | AsyncIterable[bytes] | None
        if isinstance(request.stream, httpx.ByteStream):
            whole = b"".join(request.stream)
            body = BytesIO(whole) if len(whole) > LONG_BODY else whole or None
        else:
            body = cast("AsyncIterable[bytes]", request.stream)
            headers.pop("transfer-encoding", None)  # aiohttp sets its own
        response = await self._session.request(
            request.method,
            _address(str(request.url)),
            headers=headers,
            data=body,
            allow_redirects=False,
            ssl=self._context,
            proxy_headers=tunnel_headers,
        )
        reply = httpx.Response(
            response.status, headers=response.raw_headers, stream=Body(response), request=request
        )
        if "content-encoding" in response.headers:  # aiohttp expands it, a bounded piece at a time
            del reply.headers["content-encoding"]
        reply.headers.encoding = "latin-1"  # or each response's would be detected
        return reply

    async def aclose(self) -> None:
        await self._session.close()


class Body(httpx.AsyncByteStream):
    """A response's bytes, as they arrive."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.read = response.content.readany  # gives no bytes at the end
        self.on_close: Callable[[], None] | None = None

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def aclose(self) -> None:
        self._response.release()
        if self.on_close:
            self.on_close()


def body_of(response: httpx.Response) -> Body:
    assert isinstance(response.stream, Body)
    return response.stream


@lru_cache(1024)
def _address(url: str) -> URL:
    return URL(url, encoded=True)


def _keep_alive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEP_ALIVE.items():
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    return connection
