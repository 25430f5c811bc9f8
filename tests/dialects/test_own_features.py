"""A provider's own tools: what they cost, who may use them, and whose objects they reach."""

import json
from decimal import Decimal

import pytest

from support.gateway import PROMPT, ThreadDeployment, events, eventually
from support.upstream import Reply, Tokens, responses
from support.webhooks import SECRET, Hook

PRICE = {"input": "1", "output": "2", "per_web_search": "0.01", "per_code_execution": "0.03"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
CODE = {"type": "code_execution_20250825", "name": "code_execution"}
BETAS = {"anthropic-beta": "code-execution-2025-08-25,novel-2027-01-01"}
STOCK = {"name": "stock", "input_schema": {"type": "object"}}
PAGE = {"url": "https://example.com/", "title": "Bolts"}
SEARCHED = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "bolts"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "encrypted_content": "c2VhbGVk", **PAGE}],
    },
    {
        "type": "text",
        "text": "Bolts are cheap.",
        "citations": [
            {"type": "web_search_result_location", "cited_text": "cheap", "encrypted_index": "aQ", **PAGE}
        ],
    },
]
RAN = [
    {
        "type": "server_tool_use",
        "id": "srvtoolu_2",
        "name": "bash_code_execution",
        "input": {"command": "ls"},
    },
    {
        "type": "bash_code_execution_tool_result",
        "tool_use_id": "srvtoolu_2",
        "content": {
            "type": "bash_code_execution_result",
            "stdout": "",
            "stderr": "",
            "return_code": 0,
            "content": [{"type": "bash_code_execution_output", "file_id": "file_made"}],
        },
    },
]
ADDED = {
    "type": "tool_addition",
    "tool": {"type": "tool_definition", "definition": {"type": "tool_search_tool_bm25", "name": "find"}},
}
streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def config(upstream, **sections):
    def model(*routes, **settings):
        routes = [{"upstream": kind, "model": name} for kind, name in routes]
        return {"routes": routes, "context_window": 200_000, "price": PRICE, **settings}

    kinds = ("anthropic", "openai", "gemini", "vllm")
    return {
        "upstreams": {kind: {"kind": kind, "base_url": upstream.url} for kind in kinds},
        "models": {
            "claude": model(("anthropic", "claude-opus-5")),
            "unpriced": model(("anthropic", "claude-opus-5"), price={"input": "1", "output": "2"}),
            "mixed": model(("vllm", "open"), ("anthropic", "claude-opus-5")),
            "open": model(("vllm", "open")),
            "gpt": model(("openai", "gpt-5.5")),
            "gpt-next": model(("openai", "gpt-5.6"), price=PRICE | {"per_image": "0.04"}),
            "searcher": model(("openai", "gpt-4o-search-preview")),
            "gemini-2": model(("gemini", "gemini-2.5-flash")),
            "gemini-3": model(("gemini", "gemini-3.1-pro-preview")),
        },
        "routing": {"retries": 0, "failures_before_cooldown": 10**6},
        **sections,
    }


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    started = ThreadDeployment(config(_upstream), tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def team(deployment, upstream):
    return deployment.customer()


def from_claude(blocks, stream=False, searches=0, usage=None, **ending):
    usage = {"input_tokens": 3000, "output_tokens": 50, **(usage or {})}
    usage["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    ending = {"stop_reason": "end_turn", "stop_sequence": None, **ending}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-opus-5"}
    if not stream:
        return Reply(json=head | {"content": blocks, "usage": usage} | ending)
    steps = [
        {
            "type": "message_start",
            "message": head | {"content": [], "usage": {"input_tokens": 20, "output_tokens": 1}},
        }
    ]
    for index, block in enumerate(blocks):
        steps.append({"type": "content_block_start", "index": index, "content_block": block})
        steps.append({"type": "content_block_stop", "index": index})
    return Reply(
        events=[*steps, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
    )


def from_gpt(items, stream=False):
    whole = responses.whole(Reply(), {"model": "gpt-5.5"}, Tokens(3000, 50)) | {"output": items}
    steps = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(items):
        steps += [
            (f"output_item.{step}", {"output_index": index, "item": item}) for step in ("added", "done")
        ]
    steps.append(("completed", {"response": whole}))
    return (
        Reply(events=[{"type": f"response.{name}", **data} for name, data in steps])
        if stream
        else Reply(json=whole)
    )


def message_of(team, stream, model="claude", messages=PROMPT, **fields):
    request = {"model": model, "messages": messages, "max_tokens": 100, "extra_headers": BETAS, **fields}
    if not stream:
        return team.anthropic.beta.messages.create(**request).to_dict(mode="json")
    with team.anthropic.beta.messages.stream(**request) as steps:
        return steps.get_final_message().to_dict(mode="json")


def refused(answer):
    assert answer.status_code == 400, answer.text
    return answer.json()["error"]["message"]


@streamed
def test_a_search_comes_back_whole_is_bounded_and_is_on_the_bill(team, upstream, stream):
    upstream.will(from_claude(SEARCHED, stream, searches=2, stop_reason="pause_turn"))
    message = message_of(team, stream, tools=[SEARCH])
    assert upstream.body["tools"] == [SEARCH | {"max_uses": 10}]
    assert upstream.requests[0].headers["anthropic-beta"] == BETAS["anthropic-beta"]
    assert (message["content"], message["stop_reason"], message["model"]) == (
        SEARCHED,
        "pause_turn",
        "claude",
    )
    assert message["usage"]["server_tool_use"]["web_search_requests"] == 2
    assert team.log()[0]["cost"] == "0.0231"


def test_a_history_of_searches_goes_to_its_provider_and_is_named_elsewhere(team, upstream):
    history = [*PROMPT, {"role": "assistant", "content": SEARCHED}, *PROMPT]
    message_of(team, False, messages=history)
    assert upstream.body["messages"] == history
    answer = team.ask("messages", model="open", messages=history)
    assert upstream.body["messages"][1] == {"role": "assistant", "content": "Bolts are cheap."}
    named = answer.headers["x-dropped-fields"].split(", ")
    assert {"server_tool_use", "web_search_tool_result", "messages.content.citations"} <= set(named)


def test_only_a_route_that_can_run_the_tool_gets_the_request(team, upstream):
    upstream.will(from_claude(SEARCHED, searches=1))
    message_of(team, False, model="mixed", tools=[SEARCH])
    assert [seen.path for seen in upstream.requests] == ["/v1/messages"]


def test_a_tool_without_a_price_is_refused_or_left_out(team, upstream):
    assert "per_web_search" in refused(team.ask("messages", model="unpriced", tools=[SEARCH]))
    assert "advisor" in refused(team.ask("messages", model="claude", tools=[{"type": "advisor_20260301"}]))
    assert upstream.requests == []
    answer = team.ask("messages", model="unpriced", tools=[SEARCH, STOCK])
    assert (answer.headers["x-omitted-tools"], upstream.body["tools"]) == (SEARCH["type"], [STOCK])


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [SEARCH | {"input_schema": {"type": "object"}}]},
        {"messages": [*PROMPT, {"role": "system", "content": [{"type": "tool_addition", "tool": SEARCH}]}]},
        {"messages": [*PROMPT, {"role": "system", "content": [ADDED]}]},
        {"messages": [{"role": "assistant", "content": [{"type": "compaction", "tool_changes": [ADDED]}]}]},
    ],
)
def test_a_tool_cannot_be_slipped_past_its_price(team, upstream, fields):
    refused(team.ask("messages", model="unpriced", **fields))
    assert upstream.requests == []


def test_each_call_is_held_for_before_it_is_sent(deployment, upstream):
    poor = deployment.customer("0.05")
    answer = poor.ask("messages", model="claude", tools=[SEARCH])
    assert (answer.status_code, answer.json()["error"]["code"], upstream.requests) == (
        429,
        "insufficient_quota",
        [],
    )
    assert poor.ask("messages", model="claude", tools=[SEARCH | {"max_uses": 1}]).status_code == 200


def test_a_compaction_is_charged_though_the_totals_leave_it_out(team, upstream):
    steps = [
        {"type": "compaction", "input_tokens": 100_000, "output_tokens": 1000},
        {"type": "message", "input_tokens": 3000, "output_tokens": 50, "model": "claude-opus-5"},
    ]
    upstream.will(from_claude([{"type": "compaction", "content": "So far."}], usage={"iterations": steps}))
    edits = {"edits": [{"type": "compact_20260112"}]}
    answer = team.ask("messages", model="claude", context_management=edits, headers=BETAS)
    assert answer.headers["x-response-cost"] == "0.1051"
    assert "opus" not in answer.text


@streamed
def test_a_container_and_its_files_work_only_for_their_team(deployment, team, upstream, stream):
    container = {"id": "container_1", "expires_at": "2030-01-01T00:00:00Z"}
    upstream.will(from_claude(RAN, stream, container=container))
    message = message_of(team, stream, tools=[CODE])
    assert team.log()[0]["cost"] == "0.0331"
    history = [*PROMPT, {"role": "assistant", "content": message["content"]}, *PROMPT]
    given = message["container"]["id"]
    message_of(team, False, messages=history, tools=[CODE], container=given)
    assert (upstream.body["container"], upstream.body["messages"][1]["content"]) == ("container_1", RAN)

    upstream.reset()
    other, made = deployment.customer(), message["content"][1]["content"]["content"][0]["file_id"]
    upload = [{"role": "user", "content": [{"type": "container_upload", "file_id": made}]}]
    document = [
        {"role": "user", "content": [{"type": "document", "source": {"type": "file", "file_id": made}}]}
    ]
    for customer, fields in (
        (other, {"container": given}),
        (other, {"container": {"id": given}}),
        (other, {"messages": history}),
        (other, {"messages": upload}),
        (other, {"messages": document}),
        (team, {"container": "container_1"}),
        (team, {"container": given.replace("container_1", "container_2")}),
        (team, {"container": {"skills": [{"type": "custom", "skill_id": "skill_1"}]}}),
    ):
        refused(customer.ask("messages", model="claude", tools=[CODE], **fields))
    assert upstream.requests == []


@streamed
@pytest.mark.parametrize("store", [False, True])
def test_openais_tools_are_counted_by_their_items(deployment, team, upstream, stream, store):
    searched = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    ran = {"type": "code_interpreter_call", "id": "ci_1", "status": "completed", "code": "1", "outputs": None}
    items = [
        searched | {"action": {"type": "search", "query": "bolts"}},
        searched | {"id": "ws_2", "action": {"type": "open_page", "url": PAGE["url"]}},
        ran | {"container_id": "cntr_1"},
    ]
    upstream.will(from_gpt(items, stream))
    tools = [{"type": "web_search"}, {"type": "code_interpreter", "container": {"type": "auto"}}]
    answer = team.ask("responses", model="gpt", tools=tools, stream=stream, store=store)
    response = events(answer)[-2]["response"] if stream else answer.json()
    assert (upstream.body["tools"], upstream.body["max_tool_calls"], upstream.body["store"]) == (
        tools,
        10,
        False,
    )
    assert response["usage"]["server_tool_use"] == {"web_search_requests": 1, "code_execution_requests": 1}
    assert team.log()[0]["cost"] == "0.0431"

    output = response["output"]
    replayed = [{"type": "item_reference", "id": item["id"]} for item in output] if store else output
    reuse = [{"type": "code_interpreter", "container": output[2]["container_id"]}]
    assert (
        team.ask("responses", model="gpt", input=[*PROMPT, *replayed, *PROMPT], tools=reuse).status_code
        == 200
    )
    assert upstream.body["input"][3]["container_id"] == upstream.body["tools"][0]["container"] == "cntr_1"
    other = deployment.customer()
    assert "container" in refused(other.ask("responses", model="gpt", tools=reuse))
    assert "container_id" in refused(other.ask("responses", model="gpt", input=[*PROMPT, *output]))


@pytest.mark.parametrize(
    ("tool", "named"),
    [
        ({"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["file-1"]}}, "file_ids"),
        ({"type": "code_interpreter", "container": {"type": "auto", "memory_limit": "64g"}}, "memory_limit"),
        (
            {"type": "shell", "environment": {"type": "container_reference", "container_id": "c"}},
            "container_id",
        ),
        ({"type": "mcp", "server_label": "a", "tunnel_id": "tunnel_1"}, "tunnel_id"),
        ({"type": "image_generation"}, "per_image"),
    ],
)
def test_what_reaches_into_the_account_or_has_no_price_is_refused(team, upstream, tool, named):
    assert named in refused(team.ask("responses", model="gpt", tools=[tool]))
    assert upstream.requests == []


def test_a_background_response_keeps_the_providers_tools_and_settings(team, upstream):
    searched = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    upstream.default = lambda seen: from_gpt([searched], seen.body.get("stream"))
    fields = {"tools": [{"type": "web_search"}], "text": {"verbosity": "low"}}
    body = {"model": "gpt", "input": "Hi", "background": True, "store": True, "stream": True, **fields}
    answer = team.http.post("/v1/responses", json=body)
    assert [item["type"] for item in events(answer)[-2]["response"]["output"]] == ["web_search_call"]
    assert fields.items() <= upstream.body.items()
    eventually(lambda: sum(Decimal(each["cost"]) for each in team.log()) == Decimal("0.0131"))


def said(*parts):
    return [{"role": "user", "content": list(parts)}]


def spoken(**config):
    return {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": config}


FOR_LONG = {"text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}}
TUNNEL = {"type": "url", "name": "a", "url": "https://docs.a1b2.Tunnel.anthropic.com./mcp"}
FETCHED = {
    "type": "web_fetch_tool_result",
    "tool_use_id": "srvtoolu_1",
    "content": {
        "type": "web_fetch_result",
        "url": PAGE["url"],
        "content": {"type": "document", "source": {"type": "url", "url": PAGE["url"]}},
    },
}
FRAMES = {
    "type": "video_read_call_output",
    "call_id": "c",
    "output": {"frames": [{"image_url": PAGE["url"]}]},
}
VOICE = {"voice_config": {"voice": "voice_1"}}


@pytest.mark.parametrize(
    ("dialect", "fields", "named"),
    [
        ("chat", {"messages": said({"type": "text", **FOR_LONG})}, "breakpoint.ttl"),
        ("chat", {"audio": {"format": "wav", "voice": {"id": "voice_1"}}}, "audio.voice"),
        ("chat", {"audio": {"format": "wav", "voice": "voice_1"}}, "audio.voice"),
        ("responses", {"input": said({"type": "input_text", **FOR_LONG})}, "breakpoint.ttl"),
        ("responses", {"input": [*PROMPT, FRAMES]}, "video_read_call_output"),
        ("responses", {"tools": [{"type": "image_generation", "output_format": "gif"}]}, "output_format"),
        ("responses", {"tools": [{"type": "image_generation", "output_format": "svg"}]}, "output_format"),
        ("messages", {"mcp_servers": [TUNNEL]}, "tunnel"),
        ("messages", {"messages": [*PROMPT, {"role": "assistant", "content": [FETCHED]}]}, "web_fetch"),
        ("gemini", spoken(speechConfig=VOICE), "voice"),
        (
            "gemini",
            spoken(speech_config={"multiSpeakerVoiceConfig": {"speakerVoiceConfigs": [VOICE]}}),
            "voice",
        ),
        ("gemini", spoken(responseFormat=[{"video": {"gcs_uri": "gs://bucket/a"}}]), "gcs_uri"),
    ],
)
def test_a_field_cannot_reach_the_account_or_what_is_not_held_for(team, upstream, dialect, fields, named):
    if dialect == "gemini":
        answer = team.http.post("/v1beta/models/gemini-3:generateContent", json=fields)
    else:
        answer = team.ask(dialect, model="claude" if dialect == "messages" else "gpt-next", **fields)
    assert upstream.requests == []
    assert named in refused(answer)


@pytest.mark.parametrize("limit", [-1, 2**31])
def test_a_limit_that_is_not_held_for_is_not_sent(team, upstream, limit):
    team.ask("responses", model="gpt", tools=[{"type": "web_search"}], max_tool_calls=limit)
    assert [seen.body["max_tool_calls"] for seen in upstream.requests] == [10]


def test_a_tool_that_is_named_as_left_out_is_left_out(team, upstream):
    tools = [{"type": "web_search", "web_search": {}}, {"type": "function", "function": {"name": "stock"}}]
    answer = team.ask("chat", model="searcher", tools=tools)
    assert answer.headers["x-omitted-tools"] == "web_search"
    assert [[tool["type"] for tool in seen.body["tools"]] for seen in upstream.requests] == [["function"]]


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_a_model_that_searches_unasked_is_a_providers_tool(deployment, team, upstream, dialect):
    team.ask(dialect, model="searcher")
    assert team.log()[0]["usage"].get("per_web_search") == 1
    deployment.run("teams", "limit", team.team, "--provider-tools", "off")
    assert "turned off" in refused(team.ask(dialect, model="searcher"))


def test_a_callers_mcp_server_cannot_have_an_id_signed(team, upstream):
    error = {"type": "mcp_tool_execution_error", "content": [{"file_id": "file_1", "container_id": "cntr_1"}]}
    call = {"type": "mcp_call", "id": "mcp_1", "name": "a", "server_label": "a", "arguments": "{}"}
    upstream.will(from_gpt([call | {"error": error}]))
    tools = [{"type": "mcp", "server_label": "a", "server_url": PAGE["url"]}]
    assert team.ask("responses", model="gpt", tools=tools).json()["output"][0]["error"] == error


@pytest.mark.parametrize(("dialect", "cause"), [("messages", "no"), ("responses", "input is too long")])
def test_the_calls_of_a_stream_that_fails_before_its_report_are_charged(team, upstream, dialect, cause):
    if dialect == "messages":
        steps = from_claude(SEARCHED + RAN, True).events[:-2]
        fields = {"model": "claude", "tools": [SEARCH, CODE]}
    else:
        ran = {"type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1"}
        steps = from_gpt([{"type": "web_search_call", "id": "ws_1"}, ran], True).events[:-1]
        fields = {"model": "gpt", "tools": [{"type": "web_search"}]}
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": cause}}
    upstream.will(Reply(events=[*steps, error]))
    team.ask(dialect, stream=True, **fields)
    assert {"per_web_search": 1, "per_code_execution": 1}.items() <= team.log()[0]["usage"].items()
    assert Decimal(team.log()[0]["cost"]) > Decimal("0.04")


def test_a_file_that_anthropics_code_made_is_downloaded_by_its_team_alone(deployment, team, upstream):
    upstream.will(from_claude(RAN))
    made = message_of(team, False, tools=[CODE])["content"][1]["content"]["content"][0]["file_id"]
    described = {"id": "file_made", "type": "file", "filename": "a.json", "mime_type": "application/json"}
    described |= {"size_bytes": 6, "created_at": "2027-01-01T00:00:00Z", "downloadable": True}
    upstream.pages |= {"/v1/files/file_made": described, "/v1/files/file_made/content": [1, 2]}
    found = team.anthropic.beta.files.retrieve_metadata(made)
    assert (found.id, found.filename) == (made, "a.json")
    assert team.anthropic.beta.files.download(made).read() == b"[1, 2]"

    other = deployment.customer()
    for customer, file_id in ((other, made), (team, "file_made"), (team, made.replace("made", "mine"))):
        for path in (f"/v1/anthropic/files/{file_id}", f"/v1/anthropic/files/{file_id}/content"):
            assert customer.http.get(path).status_code == 404
    upstream.reset()
    gone = team.http.get(f"/v1/files/{made}/content")
    assert (gone.status_code, "no longer has" in gone.text) == (404, True)


def test_a_file_that_openais_code_made_is_downloaded_by_its_team_alone(deployment, team, upstream):
    cited = {"type": "container_file_citation", "container_id": "cntr_1", "file_id": "cfile_1"}
    text = {"type": "output_text", "text": "Here.", "annotations": [cited]}
    upstream.will(from_gpt([{"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}]))
    answer = team.ask(
        "responses", model="gpt", tools=[{"type": "code_interpreter", "container": {"type": "auto"}}]
    )
    cited = answer.json()["output"][0]["content"][0]["annotations"][0]
    container, made = cited["container_id"], cited["file_id"]
    upstream.pages["/v1/containers/cntr_1/files/cfile_1/content"] = [1, 2]
    assert team.openai.containers.files.content.retrieve(made, container_id=container).read() == b"[1, 2]"
    for customer, place in ((deployment.customer(), container), (team, "cntr_1")):
        assert customer.http.get(f"/v1/containers/{place}/files/{made}/content").status_code == 404


@pytest.mark.parametrize(("model", "searches"), [("gemini-2", 1), ("gemini-3", 2)])
def test_grounding_is_billed_as_google_bills_it(team, upstream, model, searches):
    grounding = {"webSearchQueries": ["bolts", "nuts", "bolts", ""]}
    candidate = {
        "content": {"parts": [{"text": "Cheap."}]},
        "finishReason": "STOP",
        "groundingMetadata": grounding,
    }
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    upstream.will(Reply(json={"candidates": [candidate], "usageMetadata": usage}))
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "tools": [{"googleSearch": {}}]}
    answer = team.http.post(f"/v1beta/models/{model}:generateContent", json=body)
    assert upstream.body == body
    assert answer.json()["candidates"][0]["groundingMetadata"] == grounding
    assert Decimal(answer.headers["x-response-cost"]) == Decimal("0.00002") + searches * Decimal("0.01")


@pytest.mark.parametrize("model", ["gemini-3", "open"])
def test_a_caller_that_asks_for_arguments_in_pieces_gets_them_whole(team, upstream, model):
    config = {"functionCallingConfig": {"mode": "AUTO", "streamFunctionCallArguments": True}}
    body = spoken() | {"tools": [{"functionDeclarations": [{"name": "stock"}]}], "toolConfig": config}
    answer = team.http.post(f"/v1beta/models/{model}:generateContent", json=body)
    assert (answer.status_code, "streamFunction" in json.dumps(upstream.body)) == (200, False)
    assert (
        answer.headers["x-dropped-fields"] == "toolConfig.functionCallingConfig.streamFunctionCallArguments"
    )


def test_a_file_in_googles_account_cannot_be_named_in_any_dialect(team, upstream):
    url = "https://generativelanguage.googleapis.com/v1beta/files/abc"
    for part in ({"fileData": {"fileUri": url}}, {"file_data": {"file_uri": url}}):
        body = {"contents": [{"parts": [part]}]}
        refused(team.http.post("/v1beta/models/gemini-2:generateContent", json=body))
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    refused(team.ask(model="gemini-2", messages=[picture]))
    assert upstream.requests == []


def test_where_strangers_get_keys_a_trial_has_no_tools_and_nothing_unknown_is_sent(deploy, upstream):
    shop = deploy(config(upstream, trial={"enabled": True, "credit": "4", "tpm": 10**6}))
    paying = shop.customer()
    answer = paying.ask("messages", model="claude", novel=1, tools=[STOCK | {"fresh": True}], headers=BETAS)
    assert upstream.body["tools"] == [STOCK]
    assert upstream.requests[0].headers["anthropic-beta"] == "code-execution-2025-08-25"
    assert set(answer.headers["x-dropped-fields"].split(", ")) == {
        "novel",
        "tools.fresh",
        "anthropic-beta:novel-2027-01-01",
    }
    key = paying.http.post("/api/agent-key").json()["key"]
    trial = paying.ask("messages", model="claude", tools=[SEARCH], headers={"authorization": f"Bearer {key}"})
    assert "turned off" in refused(trial)


def test_an_unknown_field_is_sent_and_is_named_if_the_provider_refuses_it(team, upstream):
    answer = team.ask("messages", model="claude", novel={"a": 1})
    assert [seen.body.get("novel") for seen in upstream.requests] == [{"a": 1}, None]
    assert (answer.status_code, answer.headers["x-dropped-fields"]) == (200, "novel")


@pytest.mark.parametrize(
    ("dialect", "name", "value"),
    [
        ("chat", "best_of", 50),
        ("chat", "data_sources", [{}]),
        ("responses", "multi_agent", {"enabled": True}),
    ],
)
def test_an_unknown_field_that_is_known_to_be_unsafe_is_never_sent(team, upstream, dialect, name, value):
    answer = team.ask(dialect, model="gpt", **{name: value})
    assert name not in json.dumps([seen.body for seen in upstream.requests])
    assert answer.headers["x-dropped-fields"] == name


def test_an_operator_turns_a_teams_tools_off(deployment, team, upstream):
    deployment.run("teams", "limit", team.team, "--provider-tools", "off")
    assert "turned off" in refused(team.ask("messages", model="claude", tools=[SEARCH]))
    skills = {"skills": [{"type": "anthropic", "skill_id": "pptx"}]}
    assert "turned off" in refused(team.ask("messages", model="claude", container=skills))
    codex = team.ask(
        "responses", model="gpt", tools=[{"type": "web_search"}, {"type": "custom", "name": "patch"}]
    )
    assert (codex.headers["x-omitted-tools"], len(upstream.body["tools"])) == ("web_search", 1)
    assert "max_tool_calls" not in upstream.body
    deployment.run("teams", "limit", team.team, "--provider-tools", "on")
    assert team.ask("messages", model="claude", tools=[SEARCH]).status_code == 200


def test_the_rates_are_in_the_catalog_and_the_audit_recomputes_the_fees(deployment, team, upstream):
    upstream.will(from_claude(SEARCHED, searches=3))
    message_of(team, False, tools=[SEARCH])
    pricing = {each["id"]: each["pricing"] for each in team.http.get("/api/catalog").json()["data"]}
    assert (pricing["claude"]["per_web_search"], team.log()[0]["usage"]["per_web_search"]) == (0.01, 3)
    deployment.run("audit")


def test_a_quantity_without_a_rate_is_logged_and_raises_an_alert(deploy, upstream, monkeypatch, request):
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    request.addfinalizer((hook := Hook()).stop)
    team = deploy(config(upstream, webhooks=[hook.config()])).customer()
    reply = from_claude(SEARCHED)
    reply.json["usage"]["server_tool_use"] = {"web_search_requests": 1, "map_requests": 4}
    upstream.will(reply)
    assert team.ask("messages", model="unpriced").headers["x-response-cost"] == "0.0031"
    assert {"per_web_search": 1, "other_tool_call": 4}.items() <= team.log()[0]["usage"].items()
    hook.wait(2)
    told = {(each["type"], each["data"]["tool"]) for each in hook.events}
    assert told == {("usage.unpriced", "web_search"), ("usage.unpriced", "map")}
