"""Who is calling, whether they may, and how often."""

from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from secrets import compare_digest
from urllib.parse import parse_qs, urlsplit

from ...gateway.accounts import accounts, events, roles, sessions
from ...gateway.billing import rate_limits
from ...gateway.config import ServerConfig
from ...gateway.conversation import Json
from ...gateway.errors import Forbidden, RateLimited, Unauthorized
from ...gateway.resources import upload_tokens
from ...gateway.store.rows import Author, Key
from ...gateway.store.users import Person
from ...handlers.call import Call
from .contract import Operation
from .starlette_parsers import read_cookies

POLLS_A_REQUEST = 10
LEAST_PLAYGROUND_CALLS = 300  # a minute; the page counts its prompt at each pause in typing
LEAST_POLLS = 1200  # a minute: twenty runs or files, each asked about once a second
CHANGES = rate_limits.Policy("changes", 60, rate_limits.MINUTE)  # by one person; each is an event for good
_PEOPLE = 1 << 40  # each has a share of the worker as a team does, under an id that no team has


async def authenticate(
    call: Call, operation: Operation, query: bytes = b"", path: Json | None = None
) -> None:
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
    scim_token = deployment.auth.scim_token if operation.takes_scim_token else None
    if scim_token and any(compare_digest(each.encode(), scim_token.value().encode()) for each in offered):
        call.author = Author("SCIM", address=call.address)
        return
    if operation.cookie:
        call.cookies, call.author = read_cookies(call.headers.get("cookie", "")), Author(address=call.address)
    if operation.cookie and not offered:
        if not await _find_session(call, operation, call.cookies.get(operation.cookie.name)):
            return
    elif (
        operation.takes_upload_token
        and not offered
        and path
        and (token := parse_qs(query.decode(errors="replace")).get("token"))
    ):
        call.key = await upload_tokens.key_behind(deployment, token[0], path["upload_id"])
    else:
        try:
            call.key = await accounts.find_caller(deployment.store, offered)
        except Unauthorized as refusal:
            await events.note_stopped_key(deployment.store, deployment.ledger.quotas, refusal, call.address)
            raise
    call.permissions = frozenset(deployment.document["x-api-key-grants"][call.key.grant]["permissions"])
    if missing := operation.permissions - call.permissions:
        raise Forbidden(f"this key lacks the permission {', '.join(sorted(missing))}")
    if operation.is_keyed and not operation.is_for_customers:
        call.author = Author.of(call.key, call.address)


async def _find_session(call: Call, operation: Operation, token: str | None) -> bool:
    """True if it is a key's, whose permissions are then still to be checked."""
    holder = await call.deployment.store.read(sessions.holder_of, token) if token else None
    if holder is None:
        if operation.is_keyed:
            message = "the session has ended; sign in again" if token else "sign in with a key"
            raise Unauthorized(message, code="not_signed_in")
        return False
    call.session = token
    if isinstance(holder, Key):
        call.key = holder
        return True
    call.person, call.share.team_id = holder, _PEOPLE + holder.id
    if operation.is_keyed:
        roles.require(roles.anywhere(holder), operation.roles)
        call.author = Author(holder.email, user_id=holder.id, address=call.address)
    return False


async def check_role(call: Call[Json, Json], operation: Operation) -> None:
    """Holds a person to their roles for the team, key or person that the request names."""
    store, parameters = call.deployment.store, call.parameters
    # Again, since a form may take long to arrive.
    person = await store.read(sessions.holder_of, call.session or "")
    if not isinstance(person, Person):
        raise Unauthorized("the session has ended; sign in again", code="not_signed_in")
    if operation.is_by_team and not (parameters.get("team") or person.role):
        teams = [team for team, role in person.teams.items() if role in operation.roles]
        parameters["team"] = (teams or list(person.teams))[0]
    call.person, call.roles = person, await store.read(roles.for_request, person, parameters)
    roles.require(call.roles, operation.roles)
    if not operation.only_reads and operation.permissions - {"models:read"}:
        await call.deployment.ledger.quotas.require(CHANGES, str(person.id))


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
        call.quota_address = caller
    use = await deployment.ledger.quotas.use(policy, caller)
    if not operation.limited_per_team:
        call.reply_headers["ratelimit-policy"] = f'"{policy.name}";q={policy.quota};w={policy.window}'
        call.reply_headers["ratelimit"] = f'"{policy.name}";r={use.remaining};t={use.resets_in}'
    if not use.granted:
        message = f"the limit of {policy.quota} requests in {policy.window} seconds is reached"
        raise RateLimited(message, retry_after=use.resets_in)


async def limit_free_route(call: Call, operation: Operation, rpm: int) -> None:
    """Paid calls, polls, the playground's and the rest are counted apart, so none uses another's limit."""
    if operation.is_polled:
        policy = rate_limits.Policy("polls", max(LEAST_POLLS, POLLS_A_REQUEST * rpm), rate_limits.MINUTE)
    elif call.session:
        policy = rate_limits.Policy("playground calls", max(LEAST_PLAYGROUND_CALLS, rpm), rate_limits.MINUTE)
    else:
        policy = rate_limits.Policy("free requests", rpm, rate_limits.MINUTE)
    await call.deployment.ledger.quotas.require(policy, str(call.key.team.id))


def client_address(peer: str, forwarded_for: str | None, config: ServerConfig) -> str | None:
    """For the log and for events."""
    if forwarded_for and config.trusted_proxies:
        return str(_nearest_untrusted(peer, forwarded_for, config) or peer).partition("%")[0] or None
    return peer or None


def caller_address(peer: str, forwarded_for: str, config: ServerConfig) -> str:
    """For quotas. An IPv6 caller is its whole /64."""
    address = _nearest_untrusted(peer, forwarded_for, config)
    if isinstance(address, IPv6Address):
        return str(ip_network((int(address), 64), strict=False)) if int(address) >> 32 else str(address)
    return str(address or peer)


@lru_cache(4096)
def _parsed(text: str) -> IPv4Address | IPv6Address:
    address = ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def _nearest_untrusted(
    peer: str, forwarded_for: str, config: ServerConfig
) -> IPv4Address | IPv6Address | None:
    address = None
    with suppress(ValueError):
        for hop in [peer, *reversed(forwarded_for.split(","))]:
            address = _parsed(hop.strip()[:64])
            if not any(address in network for network in config.trusted_proxies):
                break
    return address
