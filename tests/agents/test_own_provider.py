"""Claude Code and Codex send their own provider the same requests through the gateway as they do directly."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

from coding_agents import CLAUDE_CODE, CODEX, new_project

from support.gateway import PRICE
from support.identity import differences
from support.upstream import Call, Reply, Tokens, anthropic, responses

ANSWER = "An M6 bolt costs four cents."
PAGE = {"url": "https://bolts.example/m6", "title": "M6 bolts"}
# These differ between any two runs of an agent.
OF_A_RUN = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}|cch=\w+|\d{10}(\.?\d+)?|Chunk ID: \w+|Wall time: [\d.]+"
)


def both_ways(agent, kind, model, script, deploy, upstream, home, options=()):
    """The customer, and each request as it came directly and through the gateway."""
    price = PRICE | {"per_web_search": "0.01"}
    served = {"routes": [{"upstream": "own", "model": model}], "context_window": 200_000, "price": price}
    config = {"upstreams": {"own": {"kind": kind, "base_url": upstream.url}}, "models": {model: served}}
    customer = deploy(config | {"routing": {"retries": 0}}).customer()
    settings = customer.deployment.run("connect", agent.name, "--url", customer.url)
    direct = SimpleNamespace(run=lambda *command: settings.replace(customer.url, upstream.origin))
    provider = SimpleNamespace(deployment=direct, url=upstream.origin, key="provider-key")
    runs = []
    for server in (provider, customer):
        upstream.reset()
        upstream.will(*script)
        shutil.rmtree(home, ignore_errors=True)
        new_project(home)
        result = agent.run(server, home, "What does an M6 bolt cost?", options)
        assert ANSWER in result.stdout, result.stdout + result.stderr
        assert len(upstream.requests) == len(script)  # so none was refused
        runs.append(upstream.requests)
    return customer, list(zip(*runs, strict=True))


def changed(pairs):
    def steady(seen):
        return json.loads(OF_A_RUN.sub("0", json.dumps(seen.body)))

    return {
        path: was for direct, through in pairs for path, was in differences(steady(direct), steady(through))
    }


def claude_searches(seen):
    start, *text, ending, stop = anthropic.events(Reply("Four cents."), seen.body, Tokens(3000, 50))
    found = [{"type": "web_search_result", "encrypted_content": "c2VhbGVk", **PAGE}]
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "M6"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found},
    ]
    steps = []
    for index, block in enumerate(blocks):
        steps.append({"type": "content_block_start", "index": index, "content_block": block})
        steps.append({"type": "content_block_stop", "index": index})
    steps += [each | {"index": len(blocks)} for each in text if "index" in each]
    ending["usage"]["server_tool_use"] = {"web_search_requests": 1, "web_fetch_requests": 0}
    return Reply(events=[start, *steps, ending, stop])


def test_claude_code_searches_the_web(deploy, upstream, tmp_path):
    search = Call("WebSearch", {"query": "M6 bolt price"}, "toolu_search")
    script = [
        Reply("Looking.", reasoning="The web will say.", calls=[search]),
        claude_searches,
        Reply(ANSWER),
    ]
    agent = replace(CLAUDE_CODE, arguments=["--allowedTools", "WebSearch", "-p"])

    customer, pairs = both_ways(
        agent, "anthropic", "claude-sonnet-5-5", script, deploy, upstream, tmp_path / "home"
    )

    assert changed(pairs) == {}
    for direct, through in pairs:
        for name in ("anthropic-beta", "anthropic-version"):
            assert through.headers[name] == direct.headers[name]
    assert [tool["type"] for tool in pairs[1][1].body["tools"]] == ["web_search_20250305"]
    assert PAGE["url"] in json.dumps(pairs[2][1].body)
    assert "0.0131" in [entry["cost"] for entry in customer.log()]  # the tokens, and a cent


def gpt_searches(seen):
    reply = Reply(
        "Looking.",
        reasoning="The web will say.",
        calls=[Call("exec_command", {"cmd": "true", "login": False})],
    )
    *steps, last = responses.events(reply, seen.body, Tokens(3000, 50))
    output = last["response"]["output"]
    item = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "M6"},
    }
    steps += [
        {"type": f"response.output_item.{step}", "output_index": len(output), "item": item}
        for step in ("added", "done")
    ]
    output.append(item)
    return Reply(events=[*steps, last])


def test_codex_keeps_its_search_its_grammar_and_its_verbosity(deploy, upstream, tmp_path):
    script = [gpt_searches, Reply(ANSWER)]

    customer, pairs = both_ways(CODEX, "openai", "gpt-5.5", script, deploy, upstream, tmp_path / "home")

    assert changed(pairs).keys() == {"prompt_cache_key", "max_tool_calls"}
    sent = pairs[1][1].body
    assert {"web_search", "custom"} <= {tool["type"] for tool in sent["tools"]}
    assert "verbosity" in sent["text"]
    assert {"reasoning", "web_search_call"} <= {item.get("type") for item in sent["input"]}
    assert "0.0131" in [entry["cost"] for entry in customer.log()]
