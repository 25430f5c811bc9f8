"""A deployment on the scripted upstream that gives every conformance check something to judge."""

from tollway.conformance import runner
from tollway.conformance.options import Options

from .gateway import config_for
from .upstream import chat
from .upstream.script import Call, Reply, Tokens

WINDOW = 4096
CACHED = 2


def rich_config(upstream, **model):
    """Model `m` is the cheapest, is counted exactly and has a cached rate; `old` is deprecated."""
    upstream.window = WINDOW
    upstream.default = lambda seen: _reply(upstream, seen.body)
    settings = {
        "context_window": WINDOW,
        "max_output_tokens": 1000,
        "supports": ["tools", "reasoning", "vision"],
        "price": {"input": "0.15", "cached_input": "0.035", "output": "0.60"},
    }
    config = config_for(upstream, "vllm", **settings | model)
    config["models"]["old"] = config["models"]["m"] | {
        "price": {"input": "3", "output": "15"},
        "deprecated_at": "2020-01-01",
        "sunset_at": "2099-01-01",
    }
    config["routing"] |= {"retries": 0, "failures_before_cooldown": 10**6}
    return config | {"trial": {"enabled": True}}


def judge(url, key, check_id, **options):
    """Runs one check, in this process, and returns its result."""
    options = Options(url, key, **{"profile": "full", "examples": 3, **options})
    (check,) = runner.choose(options.profile, (check_id,))
    with runner.connected(options) as target:
        return runner.run(check, target)


def _reply(upstream, body):
    """Thinks unless told not to, and calls the first tool that it is offered."""
    thinks = "enable_thinking': False" not in str(body) and body.get("reasoning_effort") != "none"
    tools = [] if body.get("tool_choice") == "none" else body.get("tools", [])
    return Reply(
        text="Hello there",
        reasoning="Hmm" if thinks else "",
        calls=[Call(tool["function"]["name"], {}) for tool in tools[:1] if tool["function"]["name"]],
        usage=Tokens(chat.count(upstream, body) - CACHED, output=1, cached=CACHED),
    )
