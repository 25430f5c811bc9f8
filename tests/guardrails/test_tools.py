"""A tool that the gateway runs, and whose arguments leave it."""

from contextlib import ExitStack

import pytest

from support.guardrails import CARD, CARDS, PLACEHOLDER, guarded_config, sent
from support.tool_servers import KEY, TicketServer
from support.upstream import Call, Reply
from tollway.gateway.conversation import Text, ToolResult
from tollway.gateway.resources.vector_stores.tool import FileSearch


@pytest.fixture
def look_up(guarded, upstream, monkeypatch):
    """Puts an outside service in file search's place. Gives the response, and what the service was sent."""
    asked = []

    async def run(self, scope, call, room):
        asked.append(call.query)
        return call, ToolResult(call.id, [Text(f"{call.query} replaces 5500-1111-2222-4444")])

    monkeypatch.setattr(FileSearch, "run", run)
    monkeypatch.setattr(FileSearch, "recipient", lambda self, call: call.name)

    def ask(rule, prompt):
        customer = guarded(cards=rule)
        tools = [{"type": "file_search", "vector_store_ids": [customer.openai.vector_stores.create().id]}]
        upstream.will(
            lambda seen: Reply(
                "", calls=[Call("file_search", {"query": [*PLACEHOLDER.findall(str(seen.body)), CARD][0]})]
            )
        )
        return customer.ask("responses", prompt, tools=tools).json(), asked

    return ask


@pytest.mark.parametrize("trusted", [[], ["file_search"]])
def test_its_arguments_are_masked_unless_it_is_trusted(look_up, upstream, trusted):
    response, [query] = look_up(CARDS | {"trusted_tools": trusted}, CARD)
    assert query == CARD if trusted else PLACEHOLDER.fullmatch(query)
    assert response["output"][0]["queries"] == [CARD]
    assert len(upstream.requests) == 2 and CARD not in sent(upstream)
    assert len(PLACEHOLDER.findall(upstream.body["messages"][-1]["content"])) == 2


def test_a_results_value_is_kept_from_the_caller_though_the_model_repeats_it(deploy, upstream):
    with ExitStack() as stack:
        stack.callback((server := TicketServer()).stop)
        rule = {"kind": "patterns", "patterns": {"CODE": r"ZX-\d+"}, "check": ["input", "output"]}
        config = guarded_config(upstream, codes=rule)
        config["mcp_servers"] = {"desk": {"url": server.url, "headers": {"authorization": f"Bearer {KEY}"}}}
        upstream.will(
            Reply("", calls=[Call("desk__note", {"text": "code", "secret": True})]),
            lambda seen: Reply(" or ".join(PLACEHOLDER.findall(str(seen.body)))),
        )
        tool = {"type": "mcp", "server_label": "desk", "server_url": server.url, "require_approval": "never"}
        answer = deploy(config).customer().ask("responses", "Is it ZX-1?", tools=[tool])
    *_, call, message = answer.json()["output"]
    [hidden] = PLACEHOLDER.findall(call["output"])
    assert message["content"][0]["text"] == f"ZX-1 or {hidden}" and "ZX-99" not in answer.text + sent(
        upstream
    )


def test_arguments_that_are_blocked_never_leave(look_up):
    response, asked = look_up(CARDS | {"action": "block"}, "Hello")
    assert (response["status"], asked) == ("failed", [])
    assert "guardrail 'cards' blocked" in response["error"]["message"]
