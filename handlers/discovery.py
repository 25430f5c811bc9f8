"""MCP, A2A and NLWeb, for agents that have no key."""

from collections.abc import Mapping
from typing import Any, cast
from urllib.parse import urlsplit

from ..discovery import nlweb, sdks
from ..gateway.errors import Forbidden
from ..generated.models import AgentCard, AskAnswer, AskRequest, JsonRpcRequest
from .call import Call, Content, Stream


async def call_mcp(call: Call[JsonRpcRequest]) -> Content:
    # The protocol demands this check, against DNS rebinding.
    ours = "{0.scheme}://{0.netloc}".format(urlsplit(call.deployment.public_url))
    if call.headers.get("origin", ours) != ours:
        raise Forbidden("this request was made by another site's page", code="cross_site_request")
    await sdks.load("mcp")
    from ..discovery import mcp_server

    response = await mcp_server.respond(call.deployment, call.body, call.headers)
    return Content("application/json", response.content, response.status_code)


async def call_agent(call: Call[JsonRpcRequest]) -> Content:
    await sdks.load("a2a")
    from ..discovery import a2a_server

    response = await a2a_server.respond(call.deployment, call.body, call.headers)
    return Content("application/json", response.content, response.status_code)


async def get_agent_card(call: Call[None]) -> AgentCard:
    await sdks.load("a2a")
    from ..discovery import a2a_server

    return cast(AgentCard, a2a_server.card(call.deployment))


async def ask_by_query(call: Call[None]) -> AskAnswer | Stream:
    return await _ask(call, cast(AskRequest, call.parameters))


async def ask_by_body(call: Call[AskRequest]) -> AskAnswer | Stream:
    return await _ask(call, call.body)


async def _ask(call: Call[Any], request: AskRequest) -> AskAnswer | Stream:
    answer = await nlweb.ask(call.deployment, request, call.headers.get("accept", ""))
    return answer if isinstance(answer, Mapping) else Stream("text/event-stream", answer)
