"""Which proxy, if any, stands between the gateway and an address."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Literal
from urllib.request import getproxies_environment

import httpx

from ...config import UpstreamConfig
from ...config.values import proxy_address
from ...errors import SetupError


def proxy_for(name: str, config: UpstreamConfig, address: str) -> str | None:
    return choose_proxy(f"upstreams.{name}", config.proxy, address)


def choose_proxy(where: str, own: str | Literal[False] | None, address: str) -> str | None:
    """A config table's own `proxy`, or else the environment's. The result may hold a password."""
    if own is not None:
        return own or None
    url, variables = httpx.URL(address), getproxies_environment()
    scheme = url.scheme if url.scheme in variables else "all"
    if scheme not in variables or is_local(url.host):
        return None
    if any(_exempts(entry, url) for entry in variables.get("no", "").lower().replace(",", " ").split()):
        return None
    try:
        return proxy_address(variables[scheme])
    except ValueError as error:
        raise SetupError(f"{where}: {scheme.upper()}_PROXY {error}; fix it, or set proxy = false") from None


def is_local(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host.removeprefix("::ffff:"))
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether one entry of NO_PROXY covers the URL. urllib's own check knows no networks."""
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(entry.strip("[]"), strict=False)
    host = f"[{url.host}]" if ":" in url.host else url.host.rstrip(".")
    port = url.port or (443 if url.scheme == "https" else 80)
    suffix = "." + entry.lstrip("*.").rstrip(".")
    return entry == "*" or f".{host}".endswith(suffix) or f".{host}:{port}".endswith(suffix)
