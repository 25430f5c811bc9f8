"""A deployment on the scripted upstream that gives every conformance check something to judge."""

import copy
import re
from functools import cache
from itertools import takewhile

from tollway.conformance import runner
from tollway.conformance.checks.code_interpreter import CODE
from tollway.conformance.document import Document, load
from tollway.conformance.options import Options

from .code import HAS_BUBBLEWRAP
from .gateway import config_for
from .tool_servers import KEY, SearchService, TicketServer
from .upstream import chat, media
from .upstream.script import Call, Reply, Tokens

WINDOW = 4096
CACHED = 2
ARGUMENTS = {
    "file_search": {"query": "the word"},
    "code_interpreter": {"code": CODE},
    "web_search": {"query": "the word"},
}
# Low enough for the default --max-spend. A quarter of a second of audio has to be rounded.
OTHER_TASKS = {
    "embedding": {"input": "0.02"},
    "rerank": {"input": "0.03", "per_search": "0.0001"},
    "moderation": {"input": "0.05"},
    "image": {"per_image": "0.0004", "variants": [{"quality": "high", "per_image": "0.0009"}]},
    "transcription": {"per_audio_minute": "0.007"},
    "speech": {"per_million_characters": "1.5"},
}


def rich_config(upstream, **model):
    """Model `m` is the cheapest, is counted exactly and has cached, long-context and priority rates; `old` is deprecated."""
    upstream.window = WINDOW
    upstream.default = lambda seen: _reply(upstream, seen)
    settings = {
        "context_window": WINDOW,
        "max_output_tokens": 1000,
        "supports": ["tools", "reasoning", "vision"],
        "price": {
            "input": "0.15",
            "cached_input": "0.035",
            "output": "0.60",
            "above": [{"tokens": 2000, "input": "0.25"}],
            "tiers": {"priority": {"input": "0.2", "output": "0.9"}},
        },
    }
    config = config_for(upstream, "vllm", **settings | model)
    config["models"]["old"] = config["models"]["m"] | {
        "price": {"input": "3", "output": "15"},
        "deprecated_at": "2020-01-01",
        "sunset_at": "2099-01-01",
    }
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    return config | {"trial": {"enabled": True}}


def every_task_config(provider):
    """Adds a model for each other task, named after it, and lets `m` be fine-tuned on a `TuningProvider`."""
    config = rich_config(provider, fine_tuning="provider")
    chat_model = config["models"]["m"]
    chat_model["price"] |= {"training": "0.5"}
    del config["models"]["old"]["fine_tuning"]
    config["upstreams"]["plain"] = {"kind": "openai-compatible", "base_url": provider.url}
    for task, price in OTHER_TASKS.items():
        routes = [{"upstream": "plain", "model": f"vendor/{task}"}]
        config["models"][task] = {"task": task, "price": price, "routes": routes}
    search, tickets = _tool_servers()
    config["tools"] = config.get("tools", {}) | {
        "web_search": {"kind": "searxng", "url": search.url, "price": "0.0002"}
    }
    server = {"url": tickets.url, "headers": {"authorization": f"Bearer {KEY}"}, "price": "0.0001"}
    return config | {"mcp_servers": {"tickets": server | {"allowed_tools": ["purge"]}}}


@cache
def _tool_servers():
    """They last as long as the process."""
    return SearchService(), TicketServer()


def with_code(config):
    """Adds the code interpreter, on a machine that can run it."""
    tool = {"code_interpreter": {"sandbox": "bubblewrap", "price": "0.0003"}} if HAS_BUBBLEWRAP else {}
    return config | {"tools": config.get("tools", {}) | tool}


@cache
def with_few_aliases():
    """Most checks send to every alias, and Google's SDK alone has dozens."""
    raw = copy.deepcopy(load("full").raw)
    for spec in (spec for item in raw["paths"].values() for spec in item.values()):
        kept = {"createMessage": 2, "createChatCompletion": 1, "createEmbeddings": 1}.get(
            spec["operationId"], 0
        )
        spec["x-aliases"] = [alias for alias in spec.get("x-aliases", []) if "{model}" in alias][:kept]
    return Document(raw)


def judge(url, key, check_id, document=None, **options):
    """Runs one check, in this process, and returns its result."""
    options = Options(url, key, **{"profile": "full", "examples": 3, **options})
    (check,) = runner.choose(options.profile, (check_id,))
    with runner.connected(options, document) as target:
        return runner.run(check, target)


def _reply(upstream, seen):
    """In chat it thinks unless told not to, calls the first tool that it is offered, and cites what it finds."""
    if seen.path.endswith("/speech"):
        return media.spoken()
    if "messages" not in (body := seen.body):
        return Reply()
    thinks = "enable_thinking': False" not in str(body) and body.get("reasoning_effort") != "none"
    if found := re.search("【w?\\d.*?】", str(body["messages"][-1].get("content"))):
        return Reply(f"Hello{found[0]}")
    if "Count from 1 to" in str(body["messages"][-1].get("content")):
        return _counting(upstream, body)
    if "kelvin" in str(body.get("response_format")):
        return Reply('{"unit": "kelvin"}')
    tools = [] if body.get("tool_choice") == "none" else body.get("tools", [])
    return Reply(
        text="Hello there",
        reasoning="Hmm" if thinks else "",
        calls=[
            Call(name, ARGUMENTS.get(name, {})) for tool in tools[:1] if (name := tool["function"]["name"])
        ],
        usage=Tokens(
            chat.count(upstream, body) - CACHED, output=1, cached=CACHED, tier=body.get("service_tier")
        ),
    )


def _counting(upstream, body):
    """A token for each number, up to the limit or a stop sequence."""
    limit = chat.output_limit(body) or 40
    numbers = list(takewhile(lambda word: word not in body.get("stop", []), map(str, range(1, limit + 1))))
    usage = Tokens(chat.count(upstream, body), output=len(numbers))
    return Reply(" ".join(numbers), finish="length" if len(numbers) == limit else "stop", usage=usage)
