"""Who is calling, whether they may, and how often."""

import time
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from ..gateway.billing import accounts, limits
from ..gateway.config import ServerConfig
from ..gateway.errors import Forbidden, RateLimited
from ..handlers.call import Call
from .contract import Operation


async def authenticate(call: Call[Any], operation: Operation) -> None:
    offered = []
    for header in operation.key_headers:
        value = call.headers.get(header, "")
        if header == "authorization":
            scheme, _, value = value.partition(" ")
            value = value if scheme.lower() == "bearer" else ""
        if value:
            offered.append(value.strip())
    deployment = call.deployment
    call.key = await deployment.store.read(accounts.authenticate, offered)
    granted = deployment.document["x-api-key-grants"][call.key.grant]["permissions"]
    if missing := operation.permissions.difference(granted):
        raise Forbidden(f"this key lacks the permission {', '.join(sorted(missing))}")


async def limit(call: Call[Any], operation: Operation, policy: limits.Policy, peer: str) -> None:
    deployment = call.deployment
    if operation.limited_per_team:
        caller = str(call.key.team.id)
    else:
        caller = caller_address(peer, call.headers.get("x-forwarded-for", ""), deployment.config.server)
    allowance = await deployment.store.write(limits.use_quota, policy, caller, time.time())
    if not operation.limited_per_team:
        call.reply_headers["ratelimit-policy"] = f'"{policy.name}";q={policy.quota};w={policy.window}'
        call.reply_headers["ratelimit"] = f'"{policy.name}";r={allowance.remaining};t={allowance.resets_in}'
    if not allowance.granted:
        message = f"the limit of {policy.quota} requests in {policy.window} seconds is reached"
        raise RateLimited(message, retry_after=allowance.resets_in)


def caller_address(peer: str, forwarded_for: str, config: ServerConfig) -> str:
    """The nearest address that is not a trusted proxy. An IPv6 caller is its whole /64."""
    address: IPv4Address | IPv6Address | None = None
    with suppress(ValueError):
        for hop in [peer, *reversed(forwarded_for.split(","))]:
            address = ip_address(hop.strip())
            address = getattr(address, "ipv4_mapped", None) or address
            if not any(address in network for network in config.trusted_proxies):
                break
    if isinstance(address, IPv6Address):
        return str(ip_network((int(address), 64), strict=False)) if int(address) >> 32 else str(address)
    return str(address or peer)
