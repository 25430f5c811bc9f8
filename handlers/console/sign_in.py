"""Signing in, with a key, a link or an identity provider; and signing out."""

import re
import secrets
from urllib.parse import quote, unquote

from ...gateway.accounts import events, links, people, sessions, single_sign_on
from ...gateway.errors import BadRequest, Forbidden, NotFound, Unauthorized
from ...gateway.identity.provider import Attempt, Provider
from ...gateway.store.rows import Author
from ...generated import operations as op
from ...generated.models import ConsoleForm, LinkForm, LinkRequestForm, SignInForm
from ..call import Call, Content, Redirect, handles
from ._pages import go_to, page, root, ways_in

# Never another site, and nothing that could break a header.
_CONSOLE_PAGE = re.compile(r"/console[/?][!-~]{0,2000}")
_ATTEMPT_COOKIE = "tollway_sign_in"
_ATTEMPT_SECONDS = 600
_OIDC = "/console/sign-in/oidc"
_OWN_KEYS = "/console/me"


@handles(op.show_sign_in)
async def show_sign_in(call: Call[None]) -> Content:
    return await page(call, "sign_in", refusal=None, next="", **ways_in(call))


@handles(op.sign_in)
async def sign_in(call: Call[SignInForm]) -> Redirect:
    try:
        token = await call.change(sessions.begin, call.body["key"].strip())
    except Unauthorized as refusal:
        await events.note_stopped_key(
            call.deployment.store, call.deployment.ledger.quotas, refusal, call.address
        )
        raise
    return await _enter(call, token, call.body.get("next", ""), "/console")


@handles(op.request_sign_in_link)
async def request_sign_in_link(call: Call[LinkRequestForm]) -> Content:
    deployment = call.deployment
    if not ways_in(call)["by_mail"]:
        raise NotFound("this deployment mails no sign-in links")
    email = people.read_email(call.body.get("email", ""))
    await call.change(links.mail_on_request, email, deployment.config, deployment.public_url)
    return await page(call, "link_sent", email=email, minutes=links.ASKED_MINUTES)


@handles(op.show_sign_in_link)
async def show_sign_in_link(call: Call[None]) -> Content:
    return await page(call, "link")


@handles(op.sign_in_by_link)
async def sign_in_by_link(call: Call[LinkForm]) -> Redirect:
    return await _enter(call, await call.change(links.redeem, call.body.get("token", "")), "", _OWN_KEYS)


@handles(op.start_single_sign_on)
async def start_single_sign_on(call: Call[None, op.StartSingleSignOnParameters]) -> Redirect:
    secret, asked_for = secrets.token_urlsafe(32), call.parameters.get("next", "")
    address = await _provider(call).address_for(_attempt(call, secret))
    kept = quote(asked_for, safe="/")[:3000] if _CONSOLE_PAGE.fullmatch(asked_for) else ""
    _set_cookie(call, _ATTEMPT_COOKIE, f"{secret}.{kept}", _ATTEMPT_SECONDS, _OIDC)
    return Redirect(address)


@handles(op.finish_single_sign_on)
async def finish_single_sign_on(call: Call[None, op.FinishSingleSignOnParameters]) -> Redirect:
    provider, query = _provider(call), call.parameters
    secret, _, asked_for = call.cookies.get(_ATTEMPT_COOKIE, "").partition(".")
    identity = await provider.identity(
        _attempt(call, secret), query.get("state", ""), query.get("code", ""), query.get("iss")
    )
    call.author = Author("identity provider", address=call.address)
    outcome = await call.change(single_sign_on.sign_in, identity, provider.config)
    if isinstance(outcome, Forbidden):
        raise outcome
    return await _enter(call, outcome, unquote(asked_for), _OWN_KEYS)


@handles(op.sign_out)
async def sign_out(call: Call[ConsoleForm]) -> Redirect:
    if call.session is None:
        raise BadRequest("a key in a header has no session to end", code="no_session")
    await call.deployment.store.write(sessions.end, call.session)
    _set_cookie(call, _session_cookie(call), "", 0)
    return go_to(call, "/console/sign-in")


def _provider(call: Call) -> Provider:
    if (provider := call.deployment.auth.provider) is None:
        raise NotFound("this deployment has no single sign-on")
    return provider


def _attempt(call: Call, secret: str) -> Attempt:
    return Attempt(secret, f"{call.deployment.public_url}{_OIDC}/callback")


async def _enter(call: Call, token: str, asked_for: str, otherwise: str) -> Redirect:
    if call.session:
        await call.deployment.store.write(sessions.end, call.session)
    _set_cookie(call, _session_cookie(call), token, sessions.LIFETIME)
    return go_to(call, asked_for if _CONSOLE_PAGE.fullmatch(asked_for) else otherwise)


def _session_cookie(call: Call) -> str:
    return str(call.deployment.document["components"]["securitySchemes"]["sessionCookie"]["name"])


def _set_cookie(call: Call, name: str, value: str, seconds: int, path: str = "/") -> None:
    secure = "; Secure" if call.deployment.public_url.lower().startswith("https:") else ""
    call.reply_headers["set-cookie"] = (
        f"{name}={value}; Path={root(call)}{path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"
    )
