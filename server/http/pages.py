"""What a browser gets where a program would get a refusal in JSON."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from starlette.types import Scope

from ...gateway.caller import Caller
from ...gateway.deployment import Deployment
from ...gateway.errors import NotFound
from ...handlers.call import Call
from ...handlers.console._pages import refusal_page, root
from .headers import FOR_PAGES

Answer = tuple[int, dict[str, str], bytes]  # status, headers and HTML
MissingPage = Callable[[Scope], Awaitable[Answer]]


def page_asked_for(scope: Scope) -> str:
    """The path and query; empty for a form, which cannot be sent again by a link."""
    return _with_query(scope["path"], scope) if scope["method"] == "GET" else ""


def sends_form(scope: Scope) -> bool:
    """Whether it is a form that would have to be sent again. Signing out need not be."""
    return bool(scope["method"] == "POST" and scope["path"] != "/console/sign-out")


def _with_query(path: str, scope: Scope) -> str:
    query = quote(scope["query_string"], safe="%&=+")
    return quote(path) + (f"?{query}" if query else "")


def is_browsing_console(scope: Scope) -> bool:
    wants_html = b"text/html" in dict(scope["headers"]).get(b"accept", b"")
    return wants_html and scope["method"] == "GET" and scope["path"].startswith("/console/")


async def missing_page(deployment: Deployment, scope: Scope) -> Answer:
    call, path = Call(deployment, {}, Caller()), scope["path"]
    if path.endswith("/"):
        return 308, {"location": root(call) + _with_query(path.rstrip("/"), scope)}, b""
    content = await refusal_page(call, NotFound(f"there is no page {path[:200]}", code="route_not_found"))
    return 404, dict(FOR_PAGES), content.body
