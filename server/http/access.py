"""Who is calling, whether they may, and how often."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from secrets import compare_digest
from urllib.parse import parse_qs, urlsplit

from ...gateway.accounts import accounts, sessions
from ...gateway.billing import rate_limits
from ...gateway.config import ServerConfig
from ...gateway.conversation import Json
from ...gateway.errors import Forbidden, RateLimited, Unauthorized
from ...handlers.call import Call
from .contract import Operation
from .starlette_parsers import read_cookies

POLLS_A_REQUEST = 10
LEAST_POLLS = 1200  # a minute: twenty runs or files, each asked about once a second


async def authenticate(call: Call, operation: Operation, query: bytes = b"") -> None:
    offered = []
    for header in operation.key_headers:
        value = call.headers.get(header, "")
        if header == "authorization":
            scheme, _, value = value.partition(" ")
            value = value if scheme.lower() == "bearer" else ""
        if value:
            offered.append(value.strip())
    if operation.key_parameter and query:
        offered += parse_qs(query.decode(errors="replace")).get(operation.key_parameter, [])[:1]
    deployment = call.deployment
    metrics_key = deployment.metrics_key if operation.takes_metrics_key else None
    if metrics_key and any(compare_digest(each.encode(), metrics_key.encode()) for each in offered):
        return
    if operation.cookie and not offered:
        token = read_cookies(call.headers.get("cookie", "")).get(operation.cookie.name)
        key = await deployment.store.read(sessions.key_of, token) if token else None
        if key is None:
            if operation.is_keyed:
                raise Unauthorized(
                    "the session has ended; sign in again" if token else "sign in with a key",
                    code="not_signed_in",
                )
            return
        call.key, call.session = key, token
    else:
        call.key = await accounts.find_caller(deployment.store, offered)
    call.permissions = frozenset(deployment.document["x-api-key-grants"][call.key.grant]["permissions"])
    if missing := operation.permissions - call.permissions:
        raise Forbidden(f"this key lacks the permission {', '.join(sorted(missing))}")


def check_csrf(call: Call[Json], operation: Operation) -> None:
    """Refuses cross-site request forgery. A form's token is in its body."""
    if operation.only_reads or not operation.cookie:
        return
    if not _is_same_origin(call):
        raise Forbidden("this request was made by another site's page", code="cross_site_request")
    if call.session and operation.is_keyed:
        form = call.body if operation.page_form else {}
        offered = call.headers.get(operation.cookie.csrf_header) or form.get(operation.cookie.csrf_field, "")
        if not compare_digest(offered.encode(), sessions.csrf_token(call.session).encode()):
            raise Forbidden("the CSRF token is missing or stale; reload the page", code="invalid_csrf_token")


def _is_same_origin(call: Call) -> bool:
    """Browsers send `Sec-Fetch-Site` only to HTTPS and loopback, and `Origin` elsewhere too."""
    if site := call.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = call.headers.get("origin")
    ours = (call.headers.get("host"), urlsplit(call.deployment.public_url).netloc)
    return origin is None or origin.partition("://")[2] in ours


async def limit(call: Call, operation: Operation, policy: rate_limits.Policy, peer: str) -> None:
    deployment = call.deployment
    if operation.limited_per_team:
        caller = str(call.key.team.id)
    else:
        caller = caller_address(peer, call.headers.get("x-forwarded-for", ""), deployment.config.server)
    use = await deployment.ledger.quotas.use(policy, caller)
    if not operation.limited_per_team:
        call.reply_headers["ratelimit-policy"] = f'"{policy.name}";q={policy.quota};w={policy.window}'
        call.reply_headers["ratelimit"] = f'"{policy.name}";r={use.remaining};t={use.resets_in}'
    if not use.granted:
        message = f"the limit of {policy.quota} requests in {policy.window} seconds is reached"
        raise RateLimited(message, retry_after=use.resets_in)


async def limit_free_route(call: Call, operation: Operation, rpm: int) -> None:
    """These are counted apart from paid calls and from polls, so that no kind uses up another's limit."""
    if operation.is_polled:
        policy = rate_limits.Policy("polls", max(LEAST_POLLS, POLLS_A_REQUEST * rpm), rate_limits.MINUTE)
    else:
        policy = rate_limits.Policy("free requests", rpm, rate_limits.MINUTE)
    await call.deployment.ledger.quotas.require(policy, str(call.key.team.id))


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
