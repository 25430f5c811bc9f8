"""What the console's handlers share. The console itself is imported by the first request for a page."""

from collections.abc import Mapping
from functools import partial
from typing import NotRequired, TypedDict
from urllib.parse import urlsplit

from ...gateway.accounts import accounts, key_search, roles, sessions
from ...gateway.accounts.payments import CENT
from ...gateway.billing import dates, statements
from ...gateway.errors import Forbidden, NotFound, Refusal
from ...gateway.reports import revenue
from ...gateway.store import balances
from ...gateway.store.rows import Team
from ...generated import operations as op
from ..call import Call, Content, Redirect

HTML = "text/html; charset=utf-8"
MAX_CHOICES = 500  # in a filter's list

Asked = tuple[Team | None, range, tuple[str, ...]]  # whose report, of which days, and by what


class TeamFilter(TypedDict):
    """The parameters of an operation that can be narrowed to one team."""

    team: NotRequired[str]


def sees_all(call: Call) -> bool:
    """Whether it is an operator or an auditor."""
    return "admin:manage" in call.permissions or bool(call.person and call.person.role)


def may(call: Call, operation_id: str, held: roles.Roles | None = None) -> bool:
    """Whether the document lets the caller do this to what the request names. Pages offer only that."""
    specs = (spec for item in call.deployment.document["paths"].values() for spec in item.values())
    spec = next(each for each in specs if "operationId" in each and each["operationId"] == operation_id)
    if call.person:
        return not (call.roles if held is None else held).isdisjoint(spec.get("x-roles", ()))
    return call.permissions.issuperset(spec["x-required-permissions"])


def owner_in_view(call: Call) -> int | None:
    """The person to whose keys the view is confined. A key shows no more than its owner would as a member."""
    if call.person:
        return call.person.id if call.roles == {"member"} else None
    return call.key.owner_id


def ways_in(call: Call) -> dict[str, bool]:
    config = call.deployment.config
    return {
        "by_provider": bool(config.auth.oidc),
        "by_mail": bool(config.mail) and config.auth.allows_mailed_links,
    }


def root(call: Call) -> str:
    """The path under which a proxy serves the deployment; usually empty."""
    return urlsplit(call.deployment.public_url).path.rstrip("/")


def go_to(call: Call, path: str) -> Redirect:
    return Redirect(root(call) + path)


async def page(call: Call, template: str, status: int = 200, /, **values: object) -> Content:
    from ...console.rendering import render

    config = call.deployment.config
    values |= {
        "root": root(call),
        "url": call.deployment.public_url,
        "site": config.site,
        "logo": call.deployment.shop.logo,
        "sign_up": config.auth.sign_up == "open",
        "sells": bool(config.payments.stripe),
        "short_teams": _short_teams(call, values),
        "exported_teams": _exported_teams(call, values),
        "viewer": getattr(call, "key", None),
        "person": call.person,
        "operator": sees_all(call),
        "may": partial(may, call),
        "may_over": lambda name, key: may(
            call, name, roles.over_key(call.person, key) if call.person else None
        ),
        "may_somewhere": partial(may, call, held=roles.anywhere(call.person) if call.person else None),
        "csrf_token": sessions.csrf_token(call.session) if call.session else "",
    }
    return Content(HTML, await call.share.run(render, template, values), status)


def _exported_teams(call: Call, values: dict[str, object]) -> list[str]:
    """Those of the viewer's teams, and the page's, whose prompts and answers go into traces."""
    key, shown = getattr(call, "key", None), values.get("team")
    names = {team.name for team in (shown, key and key.team) if isinstance(team, Team)}
    names |= set(call.person.teams if call.person else ())
    return sorted(filter(call.deployment.monitor.exports, names - {accounts.OPERATORS}))


def _short_teams(call: Call, values: dict[str, object]) -> list[Team]:
    """Those of a page's teams that are out of credit. Without a shop, one that never spent may need none."""
    listed, key = values.get("teams"), getattr(call, "key", None)
    shown = listed if isinstance(listed, list) else [values.get("team") or (key and key.team)]
    sells = call.deployment.config.payments.stripe
    return [
        team
        for team in shown
        if isinstance(team, Team) and team.name != accounts.OPERATORS and not team.deleted_at
        if team.balance < 0 or (team.balance < min(CENT, team.credit // 10 + 1) and (sells or team.spent))
    ]


async def refusal_page(call: Call, refusal: Refusal, asked_for: str = "", is_form: bool = False) -> Content:
    """`asked_for` is the path and query of a page, which signing in then leads to."""
    if refusal.status != 401:
        return await page(call, "refusal", refusal=refusal)
    asked_for = asked_for or getattr(call, "body", {}).get("next", "")  # of a mistyped form
    if asked_for.startswith("/console/sign-in"):  # a provider's code is of no use twice
        asked_for = ""
    unsent = is_form and refusal.code == "not_signed_in"
    if unsent:  # signing in leads back to the form's page
        came_from = call.headers.get("referer", "").partition("://")[2].partition("/")[2]
        asked_for = f"/{came_from}".removeprefix(root(call))[:2000]
    return await page(call, "sign_in", refusal=refusal, next=asked_for, unsent=unsent, **ways_in(call))


async def filtered_page(
    call: Call[object, Mapping[str, object]], template: str, problem: Refusal | None = None, **values: object
) -> Content:
    """A page with filters. If one is at fault, it shows only the filters, as they were typed."""
    names = list(call.person.teams) if call.person else []
    if sees_all(call):
        names = await call.scan(lambda tx: balances.customer_names(tx, MAX_CHOICES))
    if problem and isinstance(problem, NotFound) and not problem.param:
        problem.param = "team"
    typed = {name: key_search.without_secrets(str(value)) for name, value in call.parameters.items()}
    status = problem.status if problem else 200
    return await page(call, template, status, problem=problem, typed=typed, team_names=names, **values)


async def team_in_view(call: Call[object, TeamFilter]) -> Team | None:
    """None stands for all teams."""
    name = call.parameters.get("team")
    if sees_all(call) or call.person:  # whose role in that team the server has checked
        return await call.deployment.store.read(accounts.find_team, name) if name else None
    if name and name != call.key.team.name:
        raise Forbidden("this key shows only its own team")
    return call.key.team


def days_in_view(call: Call[object, op.ShowRevenueParameters]) -> range:
    given = call.parameters
    return dates.of_statement(given.get("month"), given.get("from"), given.get("to"))


async def revenue_in_view(call: Call[object, op.GetRevenueParameters]) -> Asked:
    return await team_in_view(call), days_in_view(call), revenue.groupings(call.parameters.get("by"))


async def statement_in_view(call: Call[object, op.GetStatementParameters]) -> Asked:
    if owner_in_view(call) is not None:
        raise Forbidden("a statement is of a whole team, and a person's key shows only their own use")
    return await team_in_view(call), days_in_view(call), statements.groupings(call.parameters.get("by"))
