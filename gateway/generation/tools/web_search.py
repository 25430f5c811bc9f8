"""The web search tool, on the operator's search service."""

from dataclasses import replace

from ...config.tools import WebSearchConfig
from ...conversation import Request, ToolCall, ToolResult
from ...dialects.web_search import TOOL, Page, Sites, WebSearchCall, labelled, replayed, show
from ...models.catalog import Model
from ...rates import TOOL_RATES
from ...scope import Scope
from .priced import Fee, PricedToolset
from .search_services import search, shortened
from .takeover import offer, take_over, withhold
from .toolset import query_of

_HONOURED = ("max_uses", "allowed_domains", "blocked_domains", "filters", "external_web_access")


class WebSearch(PricedToolset):
    """One conversation's searches. They are numbered through, since a citation's marker names its search."""

    kind = "web_search"

    def __init__(self, model: Model, settings: WebSearchConfig, sites: Sites) -> None:
        super().__init__(model, Fee("web_search", TOOL_RATES["web_search"], settings))
        self._settings, self._sites = settings, sites
        self._searches = 0
        self.sources: dict[str, Page] = {}

    def replay(self, call: WebSearchCall) -> tuple[ToolCall, ToolResult]:
        """An earlier turn's search, whose pages can then be cited again."""
        return replayed(call, self._add(call.pages or []), next(iter(self.names), TOOL.name))

    def accept(self, call: ToolCall) -> WebSearchCall:
        return WebSearchCall(call.id, call.name, call.arguments, query=shortened(query_of(call)))

    async def perform(self, scope: Scope, call: ToolCall) -> tuple[WebSearchCall, str]:
        assert isinstance(call, WebSearchCall)
        pages = await search(self._settings, call.query, self._sites)
        return replace(call, pages=pages), show(self._searches, pages)

    def shown(self, call: ToolCall, text: str) -> WebSearchCall:
        assert isinstance(call, WebSearchCall)
        found = labelled(self._searches, call.pages or ())
        pages = [page for label, page in found.items() if f"【{label}†" in text]
        self._add(pages)
        return replace(call, pages=pages)

    def _add(self, pages: list[Page]) -> int:
        """Gives the search's number."""
        self.sources |= labelled(self._searches, pages)
        self._searches += 1
        return self._searches - 1


def open_web_search(scope: Scope, model: Model, request: Request) -> WebSearch | None:
    """None unless the request has the tool, and the gateway is to run it."""
    settings, dialect = (
        scope.deployment.config.tools.web_search,
        request.original and request.original.dialect,
    )
    if settings is None or dialect == "chat":  # chat has no place for a search in its answer
        return None
    asked = [tool for tool in request.hosted_tools if tool.kind == "web_search"]
    taken = [tool for tool in asked if take_over(scope, model, request, tool, settings)]
    if not taken:
        return None
    sites = list(map(Sites.of, taken))
    toolset = WebSearch(model, settings, sites[0])
    toolset.names, toolset.max_calls = offer(request, taken[0], [TOOL]), taken[0].max_calls
    toolset.is_replayed = dialect != "gemini"
    for tool in taken:
        withhold(request, tool, _HONOURED)
    return toolset
