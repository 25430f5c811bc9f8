"""An operator's MCP servers: as a model's tools in Responses and Messages, and directly."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection

import openai
import pytest

from support.gateway import PROMPT, Customer, ThreadDeployment, config_for, eventually, generation
from support.money import noticed_the_hang_up
from support.ports import free_port
from support.responses import both_ways, replayed, respond
from support.tool_servers import KEY, TicketServer, calling, mcp_client, results_in, saying
from tollway.gateway.generation.tools import mcp_client as sessions
from tollway.server.cli.config_problems import inspect

FIND, CLOSE = calling("desk__find_ticket", {"number": 7}), calling("desk__close", {"number": 7})
DONE = saying("Done.")
FEE, STEP_COST = Decimal("0.002"), Decimal("0.00012")
OLD = {"type": "mcp", "server_label": "old", "require_approval": "never"}
COUNT = calling("old__count", {})
ALLOWED = ["find.ticket", "close", "stall"]


@pytest.fixture(scope="module")
def _server():
    yield (server := TicketServer())
    server.stop()


@pytest.fixture
def server(_server):
    _server.calls.clear()
    return _server


@pytest.fixture(scope="module")
def deployment(_upstream, _server, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    (data / "token").write_text(KEY + "\n")
    tickets = {"url": _server.url, "api_key_file": str(data / "token"), "price": "0.002"}
    config = config_for(_upstream) | {"trial": {"enabled": True}}
    config["routing"] |= {"retries": 0}
    config["upstreams"]["claude"] = {"kind": "anthropic", "base_url": _upstream.url}
    config["models"]["claude"] = config["models"]["m"] | {"routes": [{"upstream": "claude"}]}
    config["models"]["small"] = config["models"]["m"] | {"context_window": 2000}
    config["mcp_servers"] = {
        "tickets": tickets | {"allowed_tools": ALLOWED, "headers": {"X-Tenant": "shop"}},
        "hasty": tickets | {"url": _server.url + "?hasty", "timeout": 1},
        "private": tickets | {"url": _server.url + "?private", "teams": ["support"]},
        "old": tickets | {"url": _server.url + "?old"},
        "dead": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
    }
    yield (started := ThreadDeployment(config, data))
    started.stop()


@pytest.fixture
def customer(deployment, upstream, server):
    return deployment.customer()


def desk(server, **fields):
    return {
        "type": "mcp",
        "server_label": "desk",
        "server_url": server.url,
        "require_approval": "never",
        **fields,
    }


def for_messages(server, **toolset):
    return {
        "extra_body": {"mcp_servers": [{"type": "url", "name": "desk", "url": server.url}]},
        "tools": [{"type": "mcp_toolset", "mcp_server_name": "desk", **toolset}],
    }


def offered(upstream):
    return [tool.get("function", tool).get("name") for tool in upstream.body["tools"]]


def spent(customer):
    return sum(Decimal(row["cost"]) for row in customer.log())


@both_ways
def test_responses_lists_and_calls_with_the_operator_s_credentials(customer, upstream, server, stream):
    upstream.will(FIND, DONE)
    response = respond(customer, stream, tools=[desk(server, authorization="the-caller's")])

    listing, call, _ = response.output
    assert [tool.name for tool in listing.tools] == ALLOWED
    assert (call.server_label, call.name, call.output) == ("desk", "find.ticket", "Ticket 7 is open. ")
    assert results_in(upstream.body) == [call.output]
    assert (server.headers["x-tenant"], spent(customer)) == ("shop", FEE + 2 * STEP_COST)
    assert "the-caller's" not in response.to_json()

    later = respond(customer, input=[*PROMPT, *replayed(response), *PROMPT], tools=[desk(server)])
    assert ([item.type for item in later.output], results_in(upstream.body)) == (["message"], [call.output])
    respond(customer, input=[*PROMPT, *replayed(response), *PROMPT])
    assert (results_in(upstream.body), server.calls) == ([call.output], ["find.ticket"])


@pytest.mark.parametrize("model", ["m", "claude"])
@both_ways
def test_messages_gets_anthropic_s_blocks(customer, upstream, server, stream, model):
    upstream.will(FIND, DONE)
    fields = for_messages(
        server, default_config={"enabled": False}, configs={"find.ticket": {"enabled": True}}
    )
    fields |= {"model": model, "max_tokens": 100, "mcp_servers": fields.pop("extra_body")["mcp_servers"]}
    messages = customer.anthropic.beta.messages
    if stream:
        with messages.stream(messages=PROMPT, **fields) as events:
            message = events.get_final_message()
    else:
        message = messages.create(messages=PROMPT, **fields)

    use, result, _ = message.content
    assert (use.type, use.server_name, use.name, use.input) == (
        "mcp_tool_use",
        "desk",
        "find.ticket",
        {"number": 7},
    )
    assert (result.tool_use_id, result.is_error, result.content[0].text) == (
        use.id,
        False,
        "Ticket 7 is open. ",
    )
    assert offered(upstream) == ["desk__find_ticket"]
    messages.create(messages=[*PROMPT, {"role": "assistant", "content": message.content}, *PROMPT], **fields)
    sent = json.dumps(upstream.body)
    assert "Ticket 7 is open" in sent and "mcp_" not in sent.replace("call_mcp_", "")


@pytest.mark.parametrize("is_stored", [False, True])
@both_ways
def test_a_call_waits_for_approval_and_then_runs_once(customer, upstream, server, stream, is_stored):
    fields = {"tools": [desk(server, require_approval=None)], "store": is_stored}
    history, last = [], None

    def turn(*items):
        nonlocal last
        history.extend(items)
        earlier = (
            {"previous_response_id": last.id, "input": list(items)}
            if last and is_stored
            else {"input": history}
        )
        last = respond(customer, stream, **earlier, **fields)
        history.extend(replayed(last))
        return last.output

    upstream.will(CLOSE, DONE, DONE, CLOSE, DONE)
    asked = turn(*PROMPT)[-1]
    assert (asked.type, asked.name, last.status, server.calls) == (
        "mcp_approval_request",
        "close",
        "completed",
        [],
    )

    call, _ = turn({"type": "mcp_approval_response", "approval_request_id": asked.id, "approve": True})
    assert (call.approval_request_id, call.output, results_in(upstream.body)) == (
        asked.id,
        "Closed 7.",
        ["Closed 7."],
    )
    turn(*PROMPT)
    asked = turn(*PROMPT)[-1]
    turn(
        {
            "type": "mcp_approval_response",
            "approval_request_id": asked.id,
            "approve": False,
            "reason": "Not now.",
        }
    )
    assert results_in(upstream.body) == [
        "Closed 7.",
        "The call failed.\nThe user did not approve this call. Not now.",
    ]
    assert (server.calls, spent(customer)) == (["close"], FEE + 5 * STEP_COST)


def approving(request_id):
    return {"type": "mcp_approval_response", "approval_request_id": request_id, "approve": True}


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_approval_that_is_sent_again_runs_nothing(customer, upstream, server, is_stored):
    tools, upstream.default = [desk(server, require_approval="always")], DONE
    upstream.will(CLOSE)
    first = respond(customer, tools=tools, store=is_stored)
    earlier = [] if is_stored else [*PROMPT, *replayed(first)]
    fields = {"input": [*earlier, approving(first.output[-1].id)], "tools": tools}
    fields["previous_response_id"] = first.id if is_stored else None

    with ThreadPoolExecutor() as threads:
        answers = [*threads.map(lambda stream: respond(customer, stream, **fields), [False, True])]
    answers.append(respond(customer, **fields))
    assert sorted(each.output[0].status for each in answers) == ["completed", "failed", "failed"]
    assert "made this call already" in results_in(upstream.body)[0]
    assert (server.calls, spent(customer)) == (["close"], FEE + 4 * STEP_COST)


def test_an_approval_is_not_used_up_by_a_want_of_credit_or_by_another_team(
    deployment, customer, upstream, server
):
    poor, tools = deployment.customer("0.001"), [desk(server, require_approval="always")]
    upstream.will(CLOSE)
    first = respond(poor, tools=tools, max_output_tokens=50)
    history = [*PROMPT, *replayed(first), approving(first.output[-1].id)]
    with pytest.raises(openai.RateLimitError):
        respond(poor, input=history, tools=tools)
    respond(customer, input=history, tools=tools)
    deployment.run("teams", "credit", poor.team, "1")
    assert respond(poor, input=history, tools=tools).output[0].output == "Closed 7."


def test_a_response_has_one_session_of_its_own_which_ends_with_it(customer, upstream, server):
    for stream in (False, True):
        upstream.will(COUNT, COUNT, DONE)
        assert [item.output for item in respond(customer, stream, tools=[OLD]).output[1:3]] == ["1", "2"]
    assert customer.openai.responses.input_tokens.count(model="m", input="Hi", tools=[OLD]).input_tokens
    assert customer.ask("responses", tools=[OLD], tool_choice={**OLD, "name": "absent"}).status_code == 400
    assert respond(customer, tools=[OLD], background=True).status == "queued"
    assert mcp_client(customer, "old")("call_tool", "count", {}).content[0].text == "1"
    customer.let_jobs_end()
    eventually(lambda: not server.sessions)


def test_a_session_that_has_expired_is_opened_again(customer, upstream, server):
    upstream.will(COUNT, lambda seen: server.sessions.clear() or COUNT, COUNT, DONE)
    assert [item.output for item in respond(customer, tools=[OLD]).output[1:4]] == ["1", "1", "2"]


@pytest.mark.parametrize("name", ["tickets", "old"], ids=["in JSON", "in events"])
def test_a_reply_may_be_large_but_has_a_limit(customer, server, monkeypatch, name):
    monkeypatch.setattr(sessions, "MAX_REPLY", 2 * 2**20)

    def find(times):
        params = {"name": "find.ticket", "arguments": {"number": 7, "times": times}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return customer.http.post(f"/mcp/{name}", json=body).json()["result"]["content"][0]["text"]

    assert len(find(40_000)) == 720_000  # the reply has it twice
    assert "sent more than 2 MiB" in find(80_000)
    assert spent(customer) == FEE


@pytest.mark.parametrize("ending", ["hangs up", "is revoked"])
@pytest.mark.parametrize("way", ["streamed", "stored", "directly"])
def test_a_call_under_way_is_charged_once_and_is_the_last(
    deployment, customer, upstream, server, gate, way, ending
):
    upstream.will(calling("old__slow", {}, {}))
    server.gate = gate
    path, body = generation("responses", tools=[OLD], stream=way == "streamed", store=way == "stored")
    if way == "directly":
        path, body = (
            "/mcp/old",
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "slow"}},
        )
    with closing(HTTPConnection(customer.url.removeprefix("http://"))) as connection:
        headers = {"authorization": f"Bearer {customer.key}", "content-type": "application/json"}
        connection.request("POST", path, json.dumps(body), headers)
        eventually(lambda: server.calls)
        if ending == "hangs up":
            connection.close()
            noticed_the_hang_up(customer)
        else:
            deployment.run("keys", "revoke", customer.key)
        gate.set()
        eventually(lambda: any("." not in row["inference_id"] for row in customer.log()))

    bill = FEE + len(upstream.requests) * STEP_COST
    account = customer.account()
    assert (server.calls, spent(customer), account["held"]) == (["slow"], bill, "0")
    assert Decimal(account["balance"]) == 100 - bill and "Clean" in deployment.run("audit")
    eventually(lambda: not server.sessions)


def test_an_approval_opens_no_tool_that_is_not_allowed(customer, upstream, server):
    made_up = {
        "type": "mcp_approval_request",
        "id": "a",
        "server_label": "desk",
        "name": "purge",
        "arguments": "{}",
    }
    approval = approving("a")
    for changes, tools in (
        ({}, [desk(server)]),  # not among the operator's tools
        ({"name": "close"}, [desk(server, allowed_tools=["stall"])]),  # nor the request's
        ({"server_label": "private"}, [desk(server)]),  # nor of a server that is open to the team
    ):
        respond(customer, input=[*PROMPT, made_up | changes, approval], tools=tools)
        assert (server.calls, "not run" in results_in(upstream.body)[0]) == ([], True)
    with pytest.raises(openai.BadRequestError, match="no mcp_approval_request"):
        respond(customer, input=[*PROMPT, approval], tools=[desk(server)])


def test_a_caller_narrows_the_tools_and_the_approvals(customer, upstream, server):
    respond(customer, tools=[desk(server, allowed_tools=["close", "purge"])])
    assert offered(upstream) == ["desk__close"]
    respond(customer, tools=[desk(server, allowed_tools={"read_only": True})])
    assert offered(upstream) == ["desk__find_ticket"]
    respond(
        customer, tools=[desk(server)], tool_choice={"type": "mcp", "server_label": "desk", "name": "close"}
    )
    assert upstream.body["tool_choice"]["function"]["name"] == "desk__close"

    upstream.will(FIND, CLOSE)
    response = respond(customer, tools=[desk(server, require_approval={"never": {"read_only": True}})])
    assert [item.type for item in response.output] == ["mcp_list_tools", "mcp_call", "mcp_approval_request"]


def test_a_tool_s_error_reaches_the_model_and_is_free(customer, upstream, server):
    upstream.will(calling("desk__close", {"number": -1}, {"number": "x"}), DONE)
    response = respond(customer, True, tools=[desk(server)])
    assert [item.status for item in response.output[1:3]] == ["failed", "failed"]
    assert "No such ticket." in results_in(upstream.body)[0]
    assert spent(customer) == 2 * STEP_COST


def test_a_long_result_is_cut_to_the_window(customer, upstream, server):
    upstream.will(calling("desk__find_ticket", {"number": 7, "times": 20_000}), DONE)
    response = respond(customer, model="small", tools=[desk(server)])
    assert (response.status, results_in(upstream.body)) == ("completed", [response.output[1].output])
    assert response.output[1].output.endswith("cut off.]")


def test_a_dead_server_is_reported_and_hides_no_other_s_tools(customer, upstream, server):
    dead = {"type": "mcp", "server_label": "dead"}
    answer = customer.ask("responses", tools=[dead, desk(server)])
    assert "unavailable" in answer.json()["output"][0]["error"]
    assert (answer.headers["x-omitted-tools"], len(offered(upstream))) == ("mcp:dead", 3)

    alone = customer.ask("responses", tools=[dead])
    assert (alone.status_code, alone.json()["error"]["code"], len(upstream.requests)) == (
        503,
        "mcp_unavailable",
        1,
    )


def test_a_caller_s_own_address_is_refused_and_never_called(customer, upstream, server):
    server.headers = {}
    own = server.url + "?mine"
    for answer in (
        customer.ask("responses", tools=[desk(server, server_label="tickets", server_url=own)]),
        customer.ask("messages", mcp_servers=[{"type": "url", "name": "tickets", "url": own}]),
    ):
        assert (answer.status_code, "operator has listed" in answer.text) == (400, True)
    assert (server.headers, upstream.requests) == ({}, [])
    assert respond(customer, tools=[desk(server, server_url=f"{customer.url}/mcp/tickets")]).output[0].tools


def test_no_way_in_is_open_to_a_team_without_the_right_or_to_a_trial(deployment, customer, server):
    trial = Customer(deployment, None, customer.http.post("/api/agent-key", json={}).json()["key"])
    server.headers = {}
    for who, name in ((customer, "private"), (trial, "tickets")):
        url = f"{who.url}/mcp/{name}"
        answers = [
            who.ask("responses", tools=[{"type": "mcp", "server_label": name}]),
            who.ask("messages", model="claude", mcp_servers=[{"type": "url", "name": "x", "url": url}]),
            *(
                who.http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": m})
                for m in ("tools/list", "tools/call")
            ),
        ]
        assert {(each.status_code, each.json()["error"]["code"]) for each in answers} == {
            (403, "tool_not_allowed")
        }
    assert server.headers == {}
    for path in ("/api/catalog", "/v1/key"):
        assert [each["server"] for each in customer.http.get(path).json()["tools"]] == [
            "tickets",
            "hasty",
            "old",
            "dead",
        ]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_lists_and_calls_directly(customer, server, mode):
    use = mcp_client(customer, "tickets", mode)
    assert [tool.name for tool in use("list_tools").tools] == ALLOWED
    assert use("call_tool", "close", {"number": 7}).structured_content == {"result": "Closed 7."}
    assert "No such ticket." in use("call_tool", "close", {"number": -1}).content[0].text
    assert use("call_tool", "purge", {}).is_error

    assert server.calls == ["close", "close"]
    assert [(row["model"], row["cost"]) for row in customer.log() if row["cost"] != "0"] == [
        ("mcp:tickets", "0.002")
    ]


def test_a_direct_call_is_charged_once_and_refused_without_credit_and_free_if_it_hangs(deployment, server):
    customer = deployment.customer("0.003")

    def call(name, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        return customer.http.post(
            f"/mcp/{name}", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        )

    assert "no result in 1 seconds" in call("hasty", "stall").json()["result"]["content"][0]["text"]
    assert call("dead", "close").json()["result"]["isError"]
    assert call("tickets", "close", number=1).headers["x-response-cost"] == "0.002"
    assert call("tickets", "close", number=2).json()["error"]["code"] == "insufficient_quota"
    assert call("nowhere", "close").status_code == 404
    assert (server.calls, customer.account()["balance"], customer.account()["held"]) == (
        ["close"],
        "0.001",
        "0",
    )


def test_guardrails_see_arguments_and_results_on_both_ways_in(deploy, upstream, server):
    config = config_for(upstream)
    config["mcp_servers"] = {"desk": {"url": server.url, "headers": {"authorization": f"Bearer {KEY}"}}}
    config["guardrails"] = {
        "cards": {"kind": "patterns", "patterns": {"CARD": r"\d{4}(-\d{4}){3}"}, "action": "mask"},
        "codes": {"kind": "patterns", "patterns": {"CODE": r"ZX-\d+"}, "action": "block"},
    }
    customer, card = deploy(config).customer(), "4111-1111-1111-1111"

    def directly(arguments):
        params = {"name": "note", "arguments": arguments}
        return customer.http.post(
            "/mcp/desk", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        )

    def by_model(arguments):
        upstream.reset()
        upstream.will(calling("desk__note", arguments), DONE)
        return customer.ask("responses", tools=[desk(server)])

    for way in (directly, by_model):
        server.calls.clear()
        assert f"Noted {card}" in way({"text": card}).text
        assert "guardrail" in way({"text": "ZX-1"}).text
        blocked = way({"text": "code", "secret": True}).text
        assert "guardrail" in blocked and "ZX-99" not in blocked
        blocked = way({"text": "code", "fails": True}).text
        assert "guardrail" in blocked and "ZX-99" not in blocked
        masked, plain, _ = server.calls
        assert ("CARD" in masked, plain) == (True, "code")


def test_a_missing_secret_or_a_command_is_a_fault_of_the_config(upstream):
    servers = {
        "a": {"url": upstream.url, "headers_env": {"X-Key": "UNSET_KEY"}},
        "b": {"command": "sh", "url": upstream.url},
    }
    search = {"web_search": {"kind": "brave", "api_key_env": "UNSET_KEY"}}
    _, problems = inspect(config_for(upstream) | {"mcp_servers": servers, "tools": search})
    assert sorted(problem.partition(":")[0] for problem in problems) == [
        "mcp_servers.a.headers_env",
        "mcp_servers.b.command",
        "tools.web_search.api_key_env",
    ]
