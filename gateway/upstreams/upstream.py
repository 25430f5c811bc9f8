"""One upstream server: its address, its credential and its pool of connections."""

import asyncio
import base64
import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import IO, Any

import httpx
import orjson

from ..config import UpstreamConfig
from ..conversation import Json
from ..errors import SetupError, UpstreamFault
from ..limits.pool import Pool
from .key_file import KeyFile
from .providers.registry import provider_of
from .transport.connections import HOSTED_IDLE_SECONDS, IDLE_SECONDS, Connections, authorities, body_of
from .transport.proxies import proxy_for

MAX_BODY_BYTES = 256 * 2**20

_ADDRESS = re.compile(r"https?://\S+|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?|\b[A-Za-z][\w.-]*:\d{4,5}\b")
_SHORTEST_SECRET = 8  # a shorter value of a header, such as "1", is taken for none


@dataclass(slots=True)
class Form:
    """A multipart body. Its files are read as they are sent, from their start."""

    fields: dict[str, str | list[str]]
    files: list[tuple[str, tuple[str, IO[bytes], str]]]  # the field; then the file's name, content and type


Payload = bytes | Form  # bytes are JSON


class Upstream:
    """One `[upstreams.NAME]` of the config. It sends authenticated requests, and knows no protocol.

    A path is taken from the base URL, or from the server's root if it starts with `^`.
    """

    def __init__(self, name: str, config: UpstreamConfig) -> None:
        self.name = name
        self.config = config
        self.slots = Pool(config.max_concurrency)
        self.provider = provider = provider_of(name, config)
        base_url, _, self._query = (config.base_url or "").partition("?")
        address = provider.address(config.model_copy(update={"base_url": base_url or None}))
        if address is None:
            needed = ", or ".join(["this key", *provider.address_keys])
            raise SetupError(f"upstreams.{name}.base_url: kind {config.kind!r} needs {needed}; add it")
        self.base_url = address if httpx.URL(address).path != "/" else address + provider.version_path
        usual = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "tollway"}
        self._headers = httpx.Headers({**usual, **provider.headers})
        self._headers.update(config.headers)
        self._key: str | None = None
        self._last_key: str | None = None  # requests that were sent with it may still be running
        key = _key_from_environment(name, config)
        file = config.api_key_file
        self._key_file = KeyFile(f"upstreams.{name}.api_key_file", file) if file else None
        if key := self._key_file.key() if self._key_file else key:
            self._use_key(key)
        self._proxy = proxy_for(name, config, self.base_url)
        self._authorities = authorities(name, config) if config.ca_file else None
        self._secrets = _secrets_of(config, self._proxy)
        self._signer = provider.signer(name, config) if provider.signer and not self._key else None
        self._url = lru_cache(1024)(self._resolve)

    @cached_property
    def _transport(self) -> httpx.AsyncBaseTransport:
        idle = HOSTED_IDLE_SECONDS if self.provider.price_list_id else IDLE_SECONDS
        return Connections(self._proxy, self._authorities, self.config.connect_timeout, idle)

    def _use_key(self, key: str) -> None:
        self._last_key, self._key = self._key, key
        self._headers = self._headers.copy()  # requests that are being sent share the old ones
        for header in self.provider.key_headers:
            self._headers[header] = f"Bearer {key}" if header == "authorization" else key

    def _resolve(self, path: str) -> httpx.URL:
        for start, query in self.provider.queries.items():
            if path.startswith(start):
                path = f"{path}?{query}"
        address = self.base_url.removesuffix("/v1") + path[1:] if path[:1] == "^" else self.base_url + path
        if not self._query:
            return httpx.URL(address)
        address, _, own = address.partition("?")
        configured = httpx.QueryParams(self._query)
        kept = [pair for pair in own.split("&") if pair and pair.partition("=")[0] not in configured]
        return httpx.URL(f"{address}?{'&'.join([*kept, self._query])}")

    async def open(
        self,
        path: str,
        payload: Payload | None,
        *,
        keep_alive: bool = True,
        method: str | None = None,
        extra: dict[str, str] | None = None,
    ) -> httpx.Response:
        """POSTs the payload, or GETs without one. The caller closes the response."""
        if self._key_file and (key := self._key_file.key()) != self._key:
            self._use_key(key)
        headers = self._headers if keep_alive else httpx.Headers({**self._headers, "connection": "close"})
        if extra:  # each adds to a list that the config may have begun
            headers = headers.copy()
            for name, value in extra.items():
                headers[name] = f"{headers[name]},{value}" if name in headers else value
        url = self._url(path)
        if isinstance(payload, Form):
            untyped = {name: value for name, value in headers.items() if name != "content-type"}
            request = httpx.Request("POST", url, headers=untyped, data=payload.fields, files=payload.files)
        else:
            method = method or ("GET" if payload is None else "POST")
            # Given a stream, httpx does not compute Host and Content-Length, which aiohttp does anyway.
            body = httpx.ByteStream(payload or b"")
            request = httpx.Request(method, url, stream=body)
            request.headers = headers  # a copy would work out their encoding again
        if self._signer:
            request.headers = request.headers.copy()  # the upstream's own are shared by all its requests
            if not isinstance(payload, Form):
                request.read()
            await self._signer.sign(request)
        return await self._transport.handle_async_request(request)

    async def ask(
        self,
        path: str,
        body: Json | bytes | None = None,
        *,
        timeout: float,
        headers: dict[str, str] | None = None,
    ) -> Any:
        """A small JSON query, such as a count. Raises one of QUERY_FAILURES if there is no good answer."""
        async with asyncio.timeout(timeout):
            payload = orjson.dumps(body) if isinstance(body, dict) else body
            response = await self.open(path, payload, extra=headers)
            try:
                content = await read_body(response)
            finally:
                await response.aclose()
        response.raise_for_status()
        return orjson.loads(content)

    def scrub(self, text: str) -> str:
        """Takes out whatever would name this upstream to a caller."""
        for secret in filter(None, (self._key, self._last_key, *self._secrets)):
            text = text.replace(secret, "[hidden]")
        text = _ADDRESS.sub("[hidden]", text).replace(httpx.URL(self.base_url).host, "[hidden]")
        return re.sub(rf"(?<![\w-]){re.escape(self.name)}(?![\w-])", "[hidden]", text, flags=re.IGNORECASE)

    async def close(self) -> None:
        if "_transport" in vars(self):
            await self._transport.aclose()


def _key_from_environment(name: str, config: UpstreamConfig) -> str | None:
    if not config.api_key_env:
        return None
    if config.api_key_file:
        raise SetupError(f"upstreams.{name}.api_key_file: api_key_env is set too; remove one")
    if key := os.environ.get(config.api_key_env, "").strip():
        return key
    raise SetupError(f"upstreams.{name}.api_key_env: {config.api_key_env} is not set; export it")


def _secrets_of(config: UpstreamConfig, proxy: str | None) -> list[str]:
    """What an error page may echo, beside the key."""
    values = [value.removeprefix("Bearer ") for value in config.headers.values()]
    secrets = [value for value in values if len(value) >= _SHORTEST_SECRET]
    if proxy and (login := httpx.Proxy(proxy).auth):
        secrets += [base64.b64encode(":".join(login).encode()).decode(), login[1]]
    return secrets


async def read_body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in body_of(response):
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise UpstreamFault(f"the model's answer is larger than {MAX_BODY_BYTES} bytes")
    return bytes(body)
