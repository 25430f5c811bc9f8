"""What traces say of the caller, and of the prompts and answers of the teams that are exported."""

import base64
import json
import os
import random
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner

from support import batches
from support.collector import Collector, attributes, spans
from support.console import Visitor, operator_of, words
from support.gateway import Customer, ThreadDeployment, config_for, eventually
from support.guardrails import CARD, CARDS, KINDS, PLACEHOLDER, guarded_config, placeholders
from support.tool_servers import KEY, TicketServer
from support.upstream import Call, Reply, Tokens
from tollway.gateway import conversation as model
from tollway.gateway.monitoring import delivery, monitor
from tollway.gateway.monitoring.content import Transcript
from tollway.server.cli.main import main

ASKED, ANSWERED, RULES = "my-private-question", "my-private-answer", "my-private-rules"
SCHEMA = {"type": "object", "properties": {"bin": {"type": "string"}}}
CASES = Path(__file__).parent.parent / "cases" / "client-requests"
LANGFUSE = "/api/public/otel/v1/traces", f"Basic {base64.b64encode(b'pk-lf-1:sk-lf-2').decode()}"
CONTENT = ("input.messages", "output.messages", "system_instructions", "tool.definitions")
TOOL = {"name": "count", "description": "Counts.", "parameters": SCHEMA}


@pytest.fixture(scope="module")
def environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("OTEL_", "LANGFUSE_"))]:
            patch.delenv(name)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        patch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-1")
        patch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-2")
        yield


@pytest.fixture
def langfuse(environment):
    with closing(Collector(*LANGFUSE)) as collector:
        yield collector


class Site:
    """A gateway that sends to Langfuse. Team `masked` has its input masked, and `checked` its output."""

    def __init__(self, upstream, data):
        self.collector, self.tickets = Collector(*LANGFUSE), TicketServer()
        config = guarded_config(
            upstream,
            cards=CARDS | {"teams": ["masked"], "trusted_tools": ["mcp:desk"]},
            answers=CARDS | {"teams": ["checked"], "check": ["output"]},
            stop={"kind": "patterns", "patterns": {"W": "forbidden"}, "action": "block"}
            | {"teams": ["checked"], "check": ["input", "output"]},
        )
        config["export"] = {"content": ["open", "masked", "checked"], "langfuse": {"url": self.collector.url}}
        desk = {"url": self.tickets.url, "headers": {"authorization": f"Bearer {KEY}"}, "price": "0.002"}
        config["mcp_servers"] = {"desk": desk}
        self.deployment = deployment = ThreadDeployment(config, data)
        for team in ("open", "masked", "checked", "private"):
            deployment.run("teams", "create", team, "--credit", "1000")
            key = deployment.run("keys", "create", "--team", team, "--name", "laptop").strip()
            setattr(self, team, Customer(deployment, team, key))

    def trace(self, response):
        """The attributes of a request's root span, and of its calls to a model."""

        def root():
            wanted = {"tollway.inference_id": response.headers["inference-id"]}
            roots = (each for each in spans(self.collector) if not each.parent_span_id)
            return next((each for each in roots if wanted.items() <= attributes(each).items()), None)

        found = eventually(root)
        inside = [each for each in spans(self.collector) if each.trace_id == found.trace_id]
        return attributes(found), *(attributes(each) for each in inside if each.kind == each.SPAN_KIND_CLIENT)

    def has_sent(self, *texts):
        return any(text.encode() in b"".join(self.collector) for text in texts)

    def flush(self):
        self.trace(self.private.ask(model="none"))


@pytest.fixture(scope="module")
def _site(environment, _upstream, tmp_path_factory):
    site = Site(_upstream, tmp_path_factory.mktemp("data"))
    yield site
    site.deployment.stop()
    site.collector.close()
    site.tickets.stop()


@pytest.fixture
def site(_site, upstream):
    yield _site
    _site.flush()
    _site.collector.clear()


def read(call, name):
    return json.loads(call[f"gen_ai.{name}"])


def text(content):
    return {"type": "text", "content": content}


def turn(customer, dialect, model, stream, asked=ASKED):
    """With a system prompt and a tool."""
    if dialect == "gemini":
        body = {
            "systemInstruction": {"parts": [{"text": RULES}]},
            "contents": [{"role": "user", "parts": [{"text": asked}]}],
            "tools": [{"functionDeclarations": [TOOL]}],
        }
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return customer.http.post(f"/v1beta/models/{model}:{action}", json=body).raise_for_status()
    messages = [{"role": "system", "content": RULES}, {"role": "user", "content": asked}]
    chat = {"messages": messages, "tools": [{"type": "function", "function": TOOL}]}
    if dialect == "cohere":
        return customer.http.post(
            "/v2/chat", json={"model": model, "stream": stream, **chat}
        ).raise_for_status()
    claude_tool = {"name": "count", "description": "Counts.", "input_schema": SCHEMA}
    fields = {
        "chat": chat,
        "messages": {"system": RULES, "tools": [claude_tool]},
        "responses": {"instructions": RULES, "tools": [{"type": "function", **TOOL}]},
    }[dialect]
    return customer.ask(dialect, asked, model=model, stream=stream, **fields).raise_for_status()


EVERY_WAY = [
    (dialect, model, stream)
    for dialect in list(KINDS)[1:]
    for model in ("m", dialect)
    for stream in (False, True)
]


@pytest.mark.parametrize("way", EVERY_WAY, ids=str)
def test_a_trace_has_the_prompt_and_the_answer_with_its_tool_calls(site, upstream, way):
    upstream.will(Reply(text=ANSWERED, calls=[Call("count", {"bin": "A"})]))
    root, call = site.trace(turn(site.open, *way))
    assert read(call, "system_instructions") == [text(RULES)]
    assert read(call, "input.messages") == [{"role": "user", "parts": [text(ASKED)]}]
    assert read(call, "tool.definitions") == [{"type": "function", **TOOL}]
    [answer] = read(call, "output.messages")
    said, called = answer["parts"]
    assert (answer["role"], answer["finish_reason"], said) == ("assistant", "tool_call", text(ANSWERED))
    assert (called["type"], called["name"], called["arguments"]) == ("tool_call", "count", {"bin": "A"})
    # Langfuse shows a trace as blank unless its root has them.
    assert (root["input.value"], json.loads(root["output.value"])) == (ASKED, [answer])
    assert "tollway.content_is_cut" not in call


def test_no_content_leaves_for_another_team_and_none_is_prepared(site, upstream, monkeypatch):
    monkeypatch.setattr(monitor, "Transcript", None)
    for way in EVERY_WAY:
        upstream.will(Reply(text=ANSWERED, reasoning=ANSWERED, calls=[Call("count", {"bin": ANSWERED})]))
        response = turn(site.private, *way)
    assert site.trace(response)[1]["tollway.team"] == "private"
    assert not site.has_sent(ASKED, ANSWERED, RULES, "Counts.", site.private.key)


def test_by_default_no_content_leaves(langfuse, deploy, upstream):
    customer = deploy(config_for(upstream) | {"export": {"langfuse": {"url": langfuse.url}}}).customer()
    upstream.will(Reply(text=ANSWERED))
    turn(customer, "chat", "m", False)
    customer.deployment.stop()
    assert len(spans(langfuse)) == 2 and b"my-private" not in b"".join(langfuse)


def test_every_span_names_the_caller(site, upstream):
    site.deployment.run("users", "invite", "ann@example.com", "--team", "private")
    options = "--team", "private", "--name", "ci", "--owner", "ann@example.com"
    ann = Customer(site.deployment, "private", site.deployment.run("keys", "create", *options).strip())
    upstream.will(Reply(usage=Tokens(input=30, cached=10, output=5)))
    root, call = site.trace(ann.ask(user="u7", headers={"x-tags": "nightly,app=a", "x-session-id": "s1"}))
    caller = {
        "tollway.team": "private",
        "tollway.key_name": "ci",
        "tollway.key_owner": "ann@example.com",
        "user.id": "u7",
        "session.id": "s1",
        "langfuse.trace.tags": ["app=a", "nightly"],
    }
    assert caller.items() <= root.items() and caller.items() <= call.items()
    assert call["gen_ai.usage.cost"] == 0.00005 and "gen_ai.usage.cost" not in root  # or it counts twice
    assert json.loads(call["langfuse.observation.usage_details"]) == {
        "input": 30,
        "cached_input": 10,
        "output": 5,
    }


def test_a_session_is_found_in_metadata_or_is_the_conversation(site):
    assert site.trace(site.private.ask(metadata={"session_id": "s2"}))[0]["session.id"] == "s2"
    stored = site.private.openai.conversations.create().id
    assert site.trace(site.private.ask("responses", conversation=stored))[0]["session.id"] == stored


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_an_agents_turn_has_its_session_and_its_tools_results(site, agent):
    case = json.loads((CASES / agent / "turn2.json").read_text())
    root, call = site.trace(site.open.replay(case).raise_for_status())
    assert root["session.id"] in [value for name, value in case["headers"].items() if "session" in name]
    parts = [part for message in read(call, "input.messages") for part in message["parts"]]
    calls, results = (
        {p["id"] for p in parts if p["type"] == kind} for kind in ("tool_call", "tool_call_response")
    )
    assert calls == results != set()


def test_a_native_answer_still_passes_as_it_came(site, upstream):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "bins"}}
    page = {"type": "web_search_result", "url": "https://example.com/", "encrypted_content": "SEALED"}
    result = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]}
    body = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "inner",
        "stop_reason": "end_turn",
    }
    body |= {"content": [search, result, {"type": "text", "text": ANSWERED, "novel": 1}]}
    upstream.will(Reply(json=body | {"usage": {"input_tokens": 1, "output_tokens": 1}}))
    response = site.open.ask("messages", model="messages")
    assert response.json()["content"][2]["novel"] == 1
    called, found, _ = read(site.trace(response)[1], "output.messages")[0]["parts"]
    assert (called["name"], called["arguments"]) == ("web_search", {"query": "bins"})
    assert "example.com" in found["response"] and not site.has_sent("SEALED")


@pytest.mark.parametrize("way", [way for way in EVERY_WAY if (way[1] == "m") != way[2]], ids=str)
def test_content_is_exported_as_masked(site, upstream, way):
    turn(site.masked, *way, CARD)
    [hidden] = placeholders(upstream)
    upstream.will(Reply(text=f"It is {hidden}.", calls=[Call("count", {"bin": hidden})]))
    response = turn(site.masked, *way, CARD)
    _, call = site.trace(response)
    said, called = read(call, "output.messages")[0]["parts"]
    assert read(call, "input.messages")[0]["parts"] == [text(hidden)]
    assert (said, called["arguments"]) == (text(f"It is {hidden}."), {"bin": hidden})
    assert CARD in response.text and not site.has_sent(CARD)


@pytest.mark.parametrize("stream", [False, True])
def test_what_a_guardrail_keeps_from_the_caller_is_not_exported(site, upstream, stream):
    upstream.will(Reply(text=f"It is {CARD}.", reasoning=CARD, calls=[Call("count", {"bin": CARD})]))
    _, call = site.trace(turn(site.checked, "chat", "m", stream))
    assert len(PLACEHOLDER.findall(call["gen_ai.output.messages"])) == 3
    assert read(call, "output.messages")[0]["finish_reason"] == "tool_call"
    upstream.will(Reply(text="That is forbidden."))
    for asked in (ASKED, "A forbidden question"):
        root, *_ = site.trace(site.checked.ask("chat", asked, stream=stream))
        assert root["tollway.error_code"] == "guardrail_blocked"
    assert not site.has_sent(CARD, "forbidden")


def test_a_failed_call_has_its_prompt_and_what_was_answered(site, upstream):
    upstream.will(Reply(status=500, json={}), Reply(text="One two three four", break_after=4))
    root, call = site.trace(site.open.ask("chat", ASKED))
    assert root["input.value"] == ASKED and "gen_ai.output.messages" not in call
    root, call = site.trace(site.open.ask("chat", ASKED, stream=True))
    assert root["output.value"].startswith("One") and root["tollway.outcome"] == "failed"


def test_the_steps_of_a_tool_loop_are_one_trace(site, upstream):
    stores = site.open.openai.vector_stores
    store = stores.create().id
    stores.files.upload_and_poll(vector_store_id=store, file=("a.txt", b"Bin A has 7."), poll_interval_ms=20)
    site.flush()
    site.collector.clear()
    embedding = Reply()
    upstream.will(
        Reply(text="", calls=[Call("file_search", {"query": "bins"})]), embedding, Reply(text=ANSWERED)
    )
    tools, session = [{"type": "file_search", "vector_store_ids": [store]}], {"x-session-id": "s3"}
    response = site.open.ask("responses", ASKED, tools=tools, headers=session).raise_for_status()
    root, first, search, second = site.trace(response)
    assert search["gen_ai.operation.name"] == "embeddings"
    assert (root["input.value"], root["output.value"]) == (ASKED, ANSWERED)
    assert [each["role"] for each in read(first, "input.messages")] == ["user"]
    assert "Bin A has 7." in read(second, "input.messages")[-1]["parts"][0]["response"]
    assert len({each.trace_id for each in spans(site.collector)}) == 1
    assert {attributes(each)["session.id"] for each in spans(site.collector)} == {"s3"}
    [tool] = [attributes(each) for each in spans(site.collector) if each.name == "execute_tool file_search"]
    assert read(tool, "tool.call.arguments") == {"query": "bins"} and "gen_ai.input.messages" not in search
    assert "Bin A has 7." in tool["gen_ai.tool.call.result"] and "gen_ai.usage.cost" not in tool


@pytest.mark.parametrize("is_direct", [False, True])
def test_a_tools_call_has_its_fee_and_its_content_as_masked(site, upstream, is_direct):
    def tool_span(customer, text):
        site.collector.clear()
        if is_direct:
            params = {"name": "note", "arguments": {"text": text}}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            customer.http.post("/mcp/desk", json=call)
        else:
            upstream.will(
                lambda seen: Reply(
                    "", calls=[Call("desk__note", {"text": seen.body["messages"][0]["content"]})]
                ),
                Reply(),
            )
            desk = {"type": "mcp", "server_label": "desk", "server_url": site.tickets.url}
            customer.ask("responses", text, tools=[desk | {"require_approval": "never"}])
        site.flush()
        [span] = [each for each in spans(site.collector) if each.name == "execute_tool mcp:desk"]
        return attributes(span)

    tool = tool_span(site.masked, CARD)
    [hidden] = PLACEHOLDER.findall(read(tool, "tool.call.arguments")["text"])
    assert f"Noted {hidden}" in tool["gen_ai.tool.call.result"] and tool["gen_ai.usage.cost"] == 0.002
    assert site.tickets.calls[-1] == CARD and not site.has_sent(CARD)
    assert ("output.value" in tool) == is_direct
    assert tool_span(site.private, ASKED)["gen_ai.operation.name"] == "execute_tool"
    assert not site.has_sent(ASKED)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"model": "embedding", "input": [CARD, ASKED]}),
        ("/v2/rerank", {"model": "rerank", "query": CARD, "documents": [ASKED]}),
        ("/v2/rerank", {"model": "embedding", "query": CARD, "documents": [ASKED]}),
        ("/v1/completions", {"model": "m", "prompt": f"{CARD}\n{ASKED}"}),
        ("/v1/images/generations", {"model": "image", "prompt": f"{CARD}\n{ASKED}"}),
    ],
)
def test_other_tasks_have_their_texts_as_masked(site, upstream, path, body):
    site.trace(site.private.http.post(path, json=body).raise_for_status())
    assert not site.has_sent(ASKED)
    root, call = site.trace(site.masked.http.post(path, json=body))
    assert root["input.value"] == f"{placeholders(upstream)[0]}\n{ASKED}"
    assert ASKED in call["gen_ai.input.messages"] and not site.has_sent(CARD)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("job", ["batch", "background", "run"])
def test_a_job_is_exported_as_masked(site, upstream, job):
    customer, asked, session = site.masked, f"Card {CARD}", "s4"
    upstream.will(Reply(text=ANSWERED))
    if job == "batch":
        line = batches.request("one", messages=[{"role": "user", "content": asked}])
        batches.run(customer, [line], metadata={"session_id": session})
    elif job == "background":
        fields = {"background": True, "store": True, "metadata": {"session_id": session}}
        customer.ask("responses", asked, **fields).raise_for_status()
    else:
        beta = customer.openai.beta
        thread = {"messages": [{"role": "user", "content": asked}]}
        assistant = beta.assistants.create(model="m").id
        session = beta.threads.create_and_run(assistant_id=assistant, thread=thread).thread_id

    def root():
        roots = (attributes(each) for each in spans(site.collector) if not each.parent_span_id)
        return next((each for each in roots if "output.value" in each), None)

    found = eventually(root)
    assert (found["input.value"], found["output.value"]) == (f"Card {placeholders(upstream)[0]}", ANSWERED)
    assert (found["tollway.team"], found["session.id"]) == ("masked", session)
    assert not site.has_sent(CARD)


def test_a_long_history_keeps_its_latest_messages_and_a_picture_is_only_named(site):
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png?signature=SIGNED"}}
    messages = [
        {"role": ("user", "assistant")[n % 2], "content": f"{n} " + "word " * 1000} for n in range(80)
    ]
    messages.append({"role": "user", "content": [{"type": "text", "text": ASKED}, picture]})
    _, call = site.trace(site.open.ask(messages=messages).raise_for_status())
    *earlier, last = read(call, "input.messages")
    assert last["parts"] == [text(ASKED), text("[image]")]
    assert earlier[-1]["parts"] == [text(messages[79]["content"])] and 40 < len(earlier) < 60
    assert call["tollway.content_is_cut"] and not site.has_sent("SIGNED")


@pytest.mark.parametrize("seed", range(40))
def test_content_is_valid_json_within_its_size(seed):
    pick = random.Random(seed).choice

    def some():
        return pick(["a", "\x01", "語", '"', "😀", "1", "["]) * pick([0, 1, 30, 400, 30_000])

    def parts():
        kinds = (
            lambda: model.Text(some()),
            lambda: model.Reasoning(some()),
            lambda: model.ToolCall(some(), some(), pick([some(), json.dumps({"a": some(), "b": 10**30})])),
            lambda: model.ToolResult(some(), [model.Text(some()), model.Media("file", some())]),
            lambda: model.Opaque({"id": some(), "input": some()}, pick(["mcp_call", "x_result", some()])),
        )
        return [pick(kinds)() for _ in range(pick([0, 1, 3, 40]))]

    messages = [model.Message(pick(["system", "user"]), parts()) for _ in range(pick([1, 8]))]
    tools = [model.Tool(some(), some(), {"title": some()}) for _ in range(pick([0, 50]))]
    size = pick([2**13, 2**16])
    content = Transcript(model.Request("m", messages, tools), [model.Choice(parts(), "stop")] * 3, size)()
    written = [content.attributes.get(f"gen_ai.{name}", "[]") for name in CONTENT]
    assert sum(len(each.encode()) for each in written) <= size
    assert all(isinstance(json.loads(each), list) for each in written)


def test_a_stalled_collector_delays_no_request_and_its_backlog_is_bounded(
    langfuse, deploy, upstream, monkeypatch
):
    monkeypatch.setattr(delivery, "MAX_BACKLOG", 6 * 2**20)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    export = {"content": ["*"], "max_content_bytes": 2**20, "langfuse": {"url": langfuse.url}}
    customer = deploy(config_for(upstream, context_window=10**7) | {"export": export}).customer()
    langfuse.gate.clear()
    customer.ask()
    eventually(langfuse.called.is_set)
    for _ in range(8):
        assert customer.ask("chat", "x" * 550_000).status_code == 200
    assert len(customer.log()) == 9 and not langfuse

    def calls():
        return [each for each in map(attributes, spans(langfuse)) if "gen_ai.request.model" in each]

    langfuse.gate.set()  # what waits is more than it takes in one request
    eventually(lambda: len(calls()) == 9)
    assert ["gen_ai.input.messages" in each for each in calls()] == [True] * 7 + [False] * 2
    eventually(lambda: customer.ask("chat", ASKED) and ASKED.encode() in b"".join(langfuse))


def test_a_dead_collector_loses_only_spans(environment, deploy, upstream, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    (gone := Collector()).close()
    export = {"content": ["*"], "langfuse": {"url": gone.url}}
    customer = deploy(config_for(upstream) | {"export": export}).customer()
    assert [customer.ask().status_code for _ in range(3)] == [200] * 3
    assert [each["outcome"] for each in customer.log()] == ["completed"] * 3


def test_langfuse_and_a_collector_each_get_only_their_own_key(langfuse, deploy, upstream, monkeypatch):
    with closing(Collector()) as other:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=others-key")
        export = {"langfuse": {"url": f"{langfuse.url}/api/public/otel/"}}
        customer = deploy(config_for(upstream, "mistral") | {"export": export}).customer()
        customer.ask()
        customer.deployment.stop()
    assert spans(other) == spans(langfuse)
    assert attributes(spans(other)[0])["gen_ai.provider.name"] == "mistral_ai"
    assert (other.headers[0]["x-api-key"], other.headers[0]["authorization"]) == ("others-key", None)
    assert "others-key" not in str(langfuse.headers[0])


def test_a_reload_starts_the_export_and_ends_it(langfuse, launch, upstream):
    server = launch(config := config_for(upstream))
    customer = server.customer()
    visitor = Visitor(server, customer.key)
    for teams, asked in (([customer.team], ASKED), ([], RULES)):
        export = {"content": teams, "langfuse": {"url": langfuse.url}}
        server.config_file.write_text(tomli_w.dumps(config | {"export": export}))
        eventually(lambda teams=teams: ("are copied" in visitor.get("/console").text) == bool(teams))
        customer.ask("chat", asked)
    server.stop()
    sent = b"".join(langfuse)
    assert len(spans(langfuse)) == 4 and ASKED.encode() in sent and RULES.encode() not in sent


def test_the_console_tells_the_teams_that_are_exported(site):
    notice = "The prompts and answers of team open are copied"
    for path in ("/console", "/console/playground", "/console/requests"):
        assert notice in words(Visitor(site.deployment, site.open.key).get(path))
    assert "are copied" not in words(Visitor(site.deployment, site.private.key).get("/console"))
    operator = Visitor(site.deployment, operator_of(site.deployment).key)
    assert notice in words(operator.get("/console/teams/open"))


@pytest.mark.parametrize(
    ("settings", "content"),
    [
        ({"success_callback": ["langfuse"], "failure_callback": ["langfuse", "sentry"]}, ["*"]),
        ({"callbacks": "langfuse_otel"}, ["*"]),
        ({"success_callback": ["langfuse"], "turn_off_message_logging": True}, None),
        ({"success_callback": ["langfuse"], "callback_settings": [{"mode": ["logging_only"]}]}, None),
        ({"failure_callback": ["langfuse"]}, None),
    ],
)
def test_an_import_from_litellm_carries_langfuse_over(
    langfuse, deploy, upstream, tmp_path, settings, content
):
    served = {"model_name": "m", "litellm_params": {"model": "hosted_vllm/x", "api_base": upstream.url}}
    source = {"model_list": [served], "litellm_settings": settings}
    source["environment_variables"] = {"LANGFUSE_HOST": langfuse.url, "LANGFUSE_SECRET_KEY": "sk-lf-2"}
    (file := tmp_path / "config.yaml").write_text(json.dumps(source))
    result = CliRunner().invoke(main, ["import", "litellm", str(file)])
    config = tomllib.loads(result.stdout)
    assert config["export"].get("content") == content
    assert "langfuse is not carried" not in result.output and "sk-lf-2" not in result.output
    customer = deploy(config).customer()
    customer.ask("chat", ASKED)
    customer.deployment.stop()
    assert len(spans(langfuse)) == 2 and (ASKED.encode() in b"".join(langfuse)) == bool(content)


def test_a_missing_key_is_named(environment, tmp_path):
    (file := tmp_path / "t.toml").write_text(
        '[export.langfuse]\nurl = "http://x"\nsecret_key_env = "UNSET_KEY"'
    )
    result = CliRunner().invoke(main, ["config", "check", "--config", str(file)])
    assert result.exit_code and "secret_key_env: the variable UNSET_KEY is not set" in result.output
