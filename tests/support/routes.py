"""Routes and callers' codecs without a server, for checks of thousands of requests."""

import json

from tollway.gateway.config import parse_config
from tollway.gateway.conversation import Access
from tollway.gateway.dialects.chat import caller_request as chat
from tollway.gateway.dialects.cohere import caller_request as cohere
from tollway.gateway.dialects.completions import caller_request as completions
from tollway.gateway.dialects.gemini import caller_request as gemini
from tollway.gateway.dialects.messages import caller_request as messages
from tollway.gateway.dialects.responses import caller_request as responses
from tollway.gateway.rates import TOOL_RATES
from tollway.gateway.upstreams.route import Route
from tollway.gateway.upstreams.upstream import Upstream

READERS = {
    "chat": chat.read_request,
    "messages": messages.read_request,
    "responses": lambda body: responses.read_request(body)[0],
    "gemini": lambda body: gemini.read_request("m", body),
    "cohere": cohere.read_request,
    "completions": lambda body: completions.read_request(body, completions.read_prompts(body)),
}


def route_to(kind, model, **settings):
    """It writes requests, and sends none."""
    upstream = {"kind": kind, "base_url": "http://127.0.0.1:9/v1"}
    upstream |= {"region": "eu-west-1"} if kind == "bedrock" else {}
    routes = [{"upstream": "u", "model": model}]
    models = {
        "m": {"routes": routes, "price": {"input": "1", "output": "1"}, "prompt_caching": False, **settings}
    }
    config = parse_config({"upstreams": {"u": upstream}, "models": models}, "test config")
    own = config.models["m"]
    route = Route(Upstream("u", config.upstreams["u"]), model, "m", own, config.routing, own.routes[0])
    route.rate_names = TOOL_RATES.values
    return route


def read(dialect, body):
    """As a team that may use everything sent it."""
    request = READERS[dialect](json.loads(json.dumps(body)))
    request.team_id, request.access = 1, Access(b"secret", has_tools=True, sends_unknown=True)
    return request
