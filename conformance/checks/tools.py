"""The deployment's own web search and MCP servers. No MCP tool is run, since any may change something."""

from decimal import Decimal
from typing import Any

from ..answer import Answer
from ..check import check
from ..document import ABSENT, Json
from ..exchange import value_at
from ..models import MOST_OUTPUT
from ..routes import reported_usage
from ..samples import LIST_TOOLS
from ..target import Target
from ..validation import validate
from ..verdicts import Inconclusive, Skip
from .headers import COST

QUESTION = "Search the web once for when medlars ripen, and cite a page."
RESULT_BYTES = 20_000  # about the most of one search
MOST_SEARCHES = 10  # in an answer whose request cannot limit them
_SEARCHES: dict[str, Json] = {
    "messages": {
        "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1}],
        "tool_choice": {"type": "tool", "name": "web_search"},
    },
    "responses": {
        "tools": [{"type": "web_search"}],
        "tool_choice": {"type": "web_search_preview"},
        "max_tool_calls": 1,
        "include": ["web_search_call.action.sources"],
    },
    "gemini": {"tools": [{"googleSearch": {}}]},
}


def _objects(value: Any) -> list[Json]:
    """All of them, at any depth."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] * isinstance(value, dict) + [each for item in inner for each in _objects(item)]


def _of_type(answer: Answer, *types: str) -> list[Json]:
    return [each for each in _objects(answer.json) if each.get("type") in types]


def _require_tools(target: Target) -> None:
    if not target.model.takes_tools:
        raise Skip(f"{target.model.id} takes no tools")


def _searches_shown(answer: Answer) -> int:
    blocks = [
        each for each in _of_type(answer, "web_search_tool_result") if isinstance(each["content"], list)
    ]
    items = [each for each in _of_type(answer, "web_search_call") if each["status"] == "completed"]
    queries = value_at(answer.json, "candidates.0.groundingMetadata.webSearchQueries") or []
    return len(blocks) + len(items) + len(queries)


@check(
    "tools.web-search",
    "Each search is shown, counted and charged its price; only its pages are cited.",
    "full",
)
def web_search(target: Target) -> None:
    price, model, searches = Decimal(target.tool("web_search")["perCall"]), target.model, 0
    _require_tools(target)
    listed: Json = next((each for each in target.served.field("data", list) if each["id"] == model.id), {})
    if value_at(listed, "pricing.per_web_search") is not None:
        raise Skip(f"the provider of {model.id} may search instead; try another --model")
    for route, fields in _SEARCHES.items():
        most = (MOST_SEARCHES if route == "gemini" else 1) * (price + model.worst_case(RESULT_BYTES))
        target.client.spend(most)
        answer = target.ask(route, QUESTION, limit=MOST_OUTPUT, **fields).expect_status(200)
        target.client.spent -= most  # the answer's own cost has been counted since
        shown = _searches_shown(validate(answer, target.document))
        counts = (each.get("web_search_requests") for each in _objects(answer.json))
        answer.expect_equal("the number of searches in the usage", sum(filter(None, counts)), shown)
        answer.expect(route == "gemini" or shown <= 1, "it searched more often than the request allows")
        found = {each["url"] for each in _of_type(answer, "web_search_result", "url")}
        cited = {each["url"] for each in _of_type(answer, "web_search_result_location", "url_citation")}
        answer.expect(cited <= found, "it cites a page that no search found")
        # The usage is a sum, which does not show which steps had long-context rates.
        if model.rates and model.rates.table_for(usage := reported_usage(answer)) is model.rates:
            answer.expect_equal(COST, answer.dollars(COST), model.rates.cost(usage) + shown * price)
        searches += shown
    if not searches:
        raise Inconclusive("no search succeeded")


@check(
    "tools.mcp", "A server lists the same tools in both ways, for free; a call waits for approval.", "full"
)
def mcp(target: Target) -> None:
    name = target.tool("mcp")["server"]
    target.call("POST", f"/mcp/{ABSENT}", LIST_TOOLS).expect_status(404)
    target.call("POST", f"/mcp/{name}", LIST_TOOLS, credentials={}).expect_status(401)
    listing = validate(target.call("POST", f"/mcp/{name}", LIST_TOOLS).expect_status(200), target.document)
    unknown = LIST_TOOLS | {"method": "tools/call", "params": {"name": ABSENT}}
    failed = target.call("POST", f"/mcp/{name}", unknown).expect_status(200)
    failed.expect(
        value_at(failed.json, "result.isError") or "error" in failed.json, "an unknown tool is no error"
    )
    for answer in (listing, failed):
        answer.expect_equal(COST, Decimal(answer.headers.get(COST, 0)), 0)
    _require_tools(target)
    if not (tools := listing.field("result.tools", list)):
        raise Skip(f"{name} has no tools")

    first = tools[0]["name"]
    tool = {"type": "mcp", "server_label": name, "allowed_tools": [first], "require_approval": "always"}
    answer = target.ask("responses", limit=MOST_OUTPUT, tools=[tool], tool_choice="required").expect_status(
        200
    )
    listed = [each["name"] for item in _of_type(answer, "mcp_list_tools") for each in item["tools"]]
    answer.expect_equal("the tools that are listed", listed, [first])
    answer.expect(not _of_type(answer, "mcp_call"), "a tool was called without approval")
    if not _of_type(validate(answer, target.document), "mcp_approval_request"):
        raise Inconclusive("the model called no tool")
