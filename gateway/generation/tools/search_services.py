"""The operator's search service: SearXNG, Brave or Tavily. No other address is ever called."""

import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from html import unescape

import httpx
import orjson

from ...config.tools import WebSearchConfig
from ...conversation import Json
from ...dialects.web_search import Page, Sites
from ...errors import SetupError
from ...upstreams.transport.connections import Connections
from ...upstreams.transport.failures import MALFORMED, NETWORK_FAILURES
from .endpoint import Endpoint
from .toolset import ToolFailed

log = logging.getLogger(__name__)

WHERE = "tools.web_search"
MAX_QUERY, MAX_WORDS = 400, 50  # characters and words; Brave refuses more
MAX_REPLY = 8 * 2**20  # bytes
MAX_EXCERPT, MAX_TITLE, MAX_URL = 1200, 300, 2000  # characters
MOST_RESULTS = 20  # that Brave and Tavily give
MOST_SITES = 5  # that are worth naming in a query
_USUAL_URLS = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}
_PATHS = {"searxng": "/search", "brave": "/res/v1/web/search", "tavily": "/search"}
# At a word's start, these tell SearXNG which engine to ask, where to redirect, or how long to wait.
_SEARX_COMMAND = re.compile(r"(?<!\S)[!?:<]+")


class SearchService:
    """Raises SetupError if its key, proxy or certificates cannot be had."""

    def __init__(self, settings: WebSearchConfig) -> None:
        self._settings = settings
        url = httpx.URL(settings.url or _USUAL_URLS[settings.kind])
        is_whole = url.path.endswith("/search")
        self._url = url if is_whole else url.copy_with(path=url.path.rstrip("/") + _PATHS[settings.kind])
        self._endpoint = Endpoint(WHERE, str(self._url), settings)

    async def search(self, query: str, sites: Sites) -> list[Page]:
        """Only pages of those sites, whatever the service makes of them."""
        ask: Callable[[str, Sites], Awaitable[list[Page]]] = getattr(self, f"_ask_{self._settings.kind}")
        found = {page.url: page for page in await ask(query, sites) if sites.admit(page.url)}
        return list(found.values())[: self._settings.max_results]

    async def _ask_searxng(self, query: str, sites: Sites) -> list[Page]:
        """Only some of its engines know `site:`, so that is a second try."""
        query, pages = _SEARX_COMMAND.sub("", query), []
        for text in dict.fromkeys((query, _naming_sites(query, sites))):
            reply = await self._send("GET", self._bearer, params={"q": text, "format": "json"})
            if text == query and not reply["results"] and reply.get("unresponsive_engines"):
                raise ValueError("its engines did not answer")
            pages = _pages(reply["results"], "content", "publishedDate")
            if any(sites.admit(page.url) for page in pages):
                break
        return pages

    async def _ask_brave(self, query: str, sites: Sites) -> list[Page]:
        count = MOST_RESULTS if sites.allowed or sites.blocked else self._settings.max_results
        params = {"q": _naming_sites(query, sites), "count": count, "text_decorations": "false"}
        reply = await self._send("GET", {"x-subscription-token": self._endpoint.key or ""}, params=params)
        pages = _pages((reply.get("web") or {}).get("results") or [], "description", "page_age")
        return [replace(page, title=unescape(page.title), text=unescape(page.text)) for page in pages]

    async def _ask_tavily(self, query: str, sites: Sites) -> list[Page]:
        body: Json = {"query": query, "max_results": self._settings.max_results}
        if 0 < len(sites.allowed) <= 300:
            body["include_domains"] = _domains(sites.allowed)
        if whole_domains := [site for site in sites.blocked if "/" not in site][:150]:
            body["exclude_domains"] = whole_domains
        reply = await self._send("POST", self._bearer, body=body)
        return _pages(reply["results"], "content", "published_date")

    @property
    def _bearer(self) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if (key := self._endpoint.key) else {}

    async def _send(
        self, method: str, headers: dict[str, str], params: Json | None = None, body: Json | None = None
    ) -> Json:
        headers = headers | {"accept": "application/json", "user-agent": "tollway"}
        request = httpx.Request(method, self._url.copy_merge_params(params or {}), headers=headers, json=body)
        endpoint, content = self._endpoint, bytearray()
        async with (
            aclosing(Connections(endpoint.proxy, endpoint.context, self._settings.timeout)) as connections,
            aclosing(await connections.handle_async_request(request)) as reply,
        ):
            if not reply.is_success:
                is_format = reply.status_code == 403 and self._settings.kind == "searxng"
                advice = "; add json to search.formats in its settings.yml" if is_format else ""
                raise SetupError(f"{WHERE}: it answered {reply.status_code}{advice}")
            async for chunk in reply.aiter_raw():
                content += chunk
                if len(content) > MAX_REPLY:
                    raise SetupError(f"{WHERE}: its answer is over {MAX_REPLY} bytes")
        return dict(orjson.loads(content))


async def search(settings: WebSearchConfig, query: str, sites: Sites) -> list[Page]:
    """Raises ToolFailed, and tells the operator why."""
    try:
        return await SearchService(settings).search(query, sites)
    except SetupError as error:
        log.warning("%s", error)
    except (*NETWORK_FAILURES, *MALFORMED) as error:  # its text may quote the query
        log.warning("%s: the search failed: %s", WHERE, type(error).__name__)
    raise ToolFailed("The search failed: the search service is unavailable.")


def shortened(query: str) -> str:
    return " ".join(query.split()[:MAX_WORDS])[:MAX_QUERY]


def _domains(sites: list[str]) -> list[str]:
    return list(dict.fromkeys(site.partition("/")[0] for site in sites))


def _naming_sites(query: str, sites: Sites) -> str:
    domains = _domains(sites.allowed)
    text = f"{query} {' OR '.join(f'site:{domain}' for domain in domains)}"
    return text if 0 < len(domains) <= MOST_SITES and shortened(text) == text else query


def _pages(results: list[Json], text_field: str, age_field: str) -> list[Page]:
    def line(value: object, most: int) -> str:
        return " ".join(str(value or "").split())[:most]

    return [
        Page(
            each["url"],
            line(each.get("title") or each["url"], MAX_TITLE),
            line(each.get(text_field), MAX_EXCERPT),
            line(each.get(age_field), MAX_TITLE) or None,
        )
        for each in results
        if isinstance(each.get("url"), str) and len(each["url"]) <= MAX_URL
    ]
