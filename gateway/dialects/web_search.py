"""Web search in no dialect: its definition, the pages that it finds, and the sites that a caller allows."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import unquote, urlsplit

import orjson

from ..conversation import HostedTool, Json, Text, Tool, ToolCall, ToolResult
from ..errors import BadRequest
from .hosted_tools import HostedCall

TOOL = Tool(
    "web_search",
    "Searches the web, and gives the pages that match best, each with an excerpt. Each page starts with a "
    "marker such as 【w0:1†source】. When you use a page, copy its marker right after the statement "
    "it supports.",
    {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A few key words."}},
        "required": ["query"],
    },
)
NOT_SHOWN = "The pages are no longer shown. Search again if you need them."
FAILED = "The search failed."
MAX_DOMAINS = 2000  # in one list


@dataclass(slots=True, frozen=True)
class Page:
    """One result of a search."""

    url: str
    title: str
    text: str  # an excerpt
    age: str | None = None


@dataclass(slots=True)
class WebSearchCall(HostedCall):
    """A search that the gateway runs, or ran in an earlier turn."""

    query: str = ""
    pages: list[Page] | None = None  # None until it has run, and if a later turn did not bring them back


def labelled(search: int, pages: Iterable[Page]) -> dict[str, Page]:
    """By what their markers hold: the search's number in the conversation, and the rank."""
    return {f"w{search}:{rank}": page for rank, page in enumerate(pages)}


def show(search: int, pages: Iterable[Page]) -> str:
    """What the model reads of a search."""
    shown = (
        "\n".join(filter(None, (f"【{label}†source】 {page.title}", page.url, page.age, page.text)))
        for label, page in labelled(search, pages).items()
    )
    return "\n\n".join(shown) or "No page matches."


def replayed(search: WebSearchCall, number: int, name: str) -> tuple[ToolCall, ToolResult]:
    """An earlier turn's search, as the model reads it again."""
    call = ToolCall(f"call_web_{number}", name, orjson.dumps({"query": search.query}).decode())
    text = search.failure or (NOT_SHOWN if search.pages is None else show(number, search.pages))
    return call, ToolResult(call.id, [Text(text)], is_error=search.failure is not None)


@dataclass(slots=True, frozen=True)
class Sites:
    """The sites that a search may give. Each is a domain, with its subdomains, and perhaps a path's start."""

    allowed: list[str]
    blocked: list[str]

    @classmethod
    def of(cls, tool: HostedTool) -> Self:
        if not isinstance(filters := tool.wire.get("filters") or {}, dict):
            raise BadRequest(f"{tool.param}: filters must be an object", param=tool.param)
        options: Json = tool.wire | filters

        def listed(*names: str) -> list[str]:
            sites = []
            for name in names:
                given = options.get(name) or []
                read = (
                    list(map(_site, given)) if isinstance(given, list) and len(given) <= MAX_DOMAINS else [""]
                )
                if not all(read):
                    message = (
                        f"{tool.param}: {name} must list at most {MAX_DOMAINS} domains, like example.com"
                    )
                    raise BadRequest(message, param=tool.param)
                sites += read
            return sites

        return cls(listed("allowed_domains"), listed("blocked_domains", "excludeDomains", "exclude_domains"))

    def admit(self, url: str) -> bool:
        if not (url.lower().startswith(("http://", "https://")) and (site := _site(url))):
            return False
        is_allowed = not self.allowed or any(_is_within(site, each) for each in self.allowed)
        return is_allowed and not any(_is_within(site, each) for each in self.blocked)


def _site(text: object) -> str:
    """`HOST/PATH` in one spelling; empty if it is no address."""
    if not isinstance(text, str):
        return ""
    try:
        # A browser reads a backslash as a slash.
        address = urlsplit(text.strip().replace("\\", "/") if "://" in text else f"//{text.strip()}")
        host = (address.hostname or "").removeprefix("*.").strip(".").encode("idna").decode()
    except ValueError:
        return ""
    return host and host + unquote(address.path).rstrip("/")


def _is_within(site: str, wider: str) -> bool:
    (host, _, path), (domain, _, start) = site.partition("/"), wider.partition("/")
    return f".{host}".endswith(f".{domain}") and (not start or fnmatchcase(f"{path}/", f"{start}/*"))
