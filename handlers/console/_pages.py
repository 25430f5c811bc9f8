"""What the console's handlers share. The console itself is imported by the first request for a page."""

from typing import NotRequired, TypedDict
from urllib.parse import urlsplit

from ...gateway.accounts import accounts, sessions
from ...gateway.billing import dates, statements
from ...gateway.billing.statements import Statement
from ...gateway.errors import Forbidden, Refusal
from ...gateway.store.rows import Team
from ...generated import operations as op
from ..call import Call, Content, Redirect

HTML = "text/html; charset=utf-8"


class TeamFilter(TypedDict):
    """The parameters of an operation that can be narrowed to one team."""

    team: NotRequired[str]


def is_operator(call: Call) -> bool:
    return "admin:manage" in call.permissions


def root(call: Call) -> str:
    """The path under which a proxy serves the deployment; usually empty."""
    return urlsplit(call.deployment.public_url).path.rstrip("/")


def go_to(call: Call, path: str) -> Redirect:
    return Redirect(root(call) + path)


async def page(call: Call, template: str, status: int = 200, /, **values: object) -> Content:
    from ...console.rendering import render

    values |= {
        "root": root(call),
        "url": call.deployment.public_url,
        "viewer": getattr(call, "key", None),
        "operator": is_operator(call),
        "csrf_token": sessions.csrf_token(call.session) if call.session else "",
    }
    return Content(HTML, await call.share.run(render, template, values), status)


async def refusal_page(call: Call, refusal: Refusal, asked_for: str = "") -> Content:
    """`asked_for` is the path and query of a page, which signing in then leads to."""
    if refusal.status != 401:
        return await page(call, "refusal", refusal=refusal)
    mistyped_form = getattr(call, "body", {})
    return await page(call, "sign_in", refusal=refusal, next=asked_for or mistyped_form.get("next", ""))


async def team_in_view(call: Call[object, TeamFilter]) -> Team | None:
    """None stands for all teams."""
    name = call.parameters.get("team")
    if is_operator(call):
        return await call.deployment.store.read(accounts.find_team, name) if name else None
    if name and name != call.key.team.name:
        raise Forbidden("this key shows only its own team")
    return call.key.team


async def statement_in_view(call: Call[object, op.GetStatementParameters]) -> Statement:
    team, given = await team_in_view(call), call.parameters
    days = dates.of_statement(given.get("month"), given.get("from"), given.get("to"))
    by = statements.groupings(given.get("by"))
    return await call.scan(lambda tx: statements.read_statement(tx, team, days, by))
