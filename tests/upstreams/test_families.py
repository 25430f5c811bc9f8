"""What is sent to each family of models. The scripted providers refuse what the real ones do, by model id."""

import json

import pytest

from support.checkout import CASES
from support.gateway import PRICE, PROMPT, ThreadDeployment, events
from support.upstream import Call, Reply, Tokens, anthropic, gemini, gpt
from support.upstream.claude import BINDING_BETA
from tollway.gateway.billing.claim import OutputLimit
from tollway.gateway.billing.ticket import Ticket
from tollway.gateway.config.family import FamilyConfig
from tollway.gateway.errors import SetupError
from tollway.gateway.tasks.moderation.native import CATEGORIES
from tollway.gateway.upstreams.families.registry import configured_family, family_of

SCHEMA = {"type": "object", "properties": {"bin": {"type": "string"}}}
FUNCTION = {"type": "function", "function": {"name": "stock", "parameters": SCHEMA}}
STOCK = {"name": "stock", "input_schema": SCHEMA}
MARK = {"cache_control": {"type": "ephemeral"}}
EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
HAIKU, OPUS_4_6, _, SONNET, FABLE = anthropic.THINKING
OLD_CLAUDE = "claude-3-haiku-20240307"
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"


@pytest.fixture(scope="module")
def deployment(_upstream, tmp_path_factory):
    def model(upstream, name, family=None, **keys):
        route = {"upstream": upstream, "model": name} | ({"family": family} if family else {})
        return {"routes": [route], "context_window": 200_000, "price": PRICE, **keys}

    kinds = ("openai", "azure", "anthropic", "gemini", "openrouter")
    upstreams = {kind: {"kind": kind, "base_url": _upstream.url} for kind in kinds}
    upstreams["unverified"] = upstreams["openai"] | {"headers": {"OpenAI-Organization": gpt.UNVERIFIED}}
    served = {
        "openai": gpt.MODELS,
        "azure": gpt.DEPLOYMENTS,
        "anthropic": [*anthropic.THINKING, OLD_CLAUDE],
        "gemini": gemini.THINKING,
        "openrouter": ["anthropic/claude-opus-4.6", "z-ai/glm-5.2"],
    }
    models = {name: model(kind, name) for kind, names in served.items() for name in names} | {
        "on-azure": model("azure", "gpt-5.5"),
        "unverified": model("unverified", "gpt-5.5"),
        "unverified-metered": model("unverified", "gpt-5.5"),
        "told": model("azure", "prod-large", "gpt-6.3-astra"),
        "described": model(
            "azure", "prod-large", {"protocol": "responses", "efforts": ["high"], "sampling": False}
        ),
        "uncached": model("anthropic", OPUS_4_6, prompt_caching=False),
    }
    config = {"upstreams": upstreams, "models": models, "routing": {"retries": 0}}
    started = ThreadDeployment(config, tmp_path_factory.mktemp("data"))
    yield started
    started.stop()


@pytest.fixture
def team(deployment, upstream):
    return deployment.customer()


def ok(response):
    assert response.status_code == 200, response.text
    return response


def refused(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]["param"]


def paths(upstream):
    return [seen.path for seen in upstream.requests]


def marks(upstream):
    return json.dumps(upstream.body).count('"cache_control"')


@pytest.mark.parametrize(
    "model", [*gpt.MODELS, "on-azure", "told", "described", *anthropic.THINKING, *gemini.THINKING]
)
def test_no_effort_or_budget_is_ever_refused(team, upstream, model):
    asked = [("chat", {"reasoning_effort": effort}) for effort in EFFORTS]
    asked += [("chat", {"tools": [FUNCTION], "reasoning_effort": effort}) for effort in (None, "none", "max")]
    asked += [
        ("messages", {"thinking": {"type": "enabled", "budget_tokens": budget}, "max_tokens": 70_000})
        for budget in (1024, 60_000)
    ]
    asked += [("chat", {"temperature": 1, "top_p": 0.95, "frequency_penalty": 0})]
    for dialect, fields in asked:
        ok(team.ask(dialect, model=model, **fields))
    assert len(upstream.requests) == len(asked)  # none took a second try


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.4", "gpt-5.5", "gpt-6.3-astra", HAIKU, SONNET])
def test_the_agents_recorded_requests_are_answered(team, upstream, model):
    names = ["codex/turn2", "codex/gpt56_turn2", "claude-code/turn2", "claude-code/title", "opencode/turn2"]
    for name in names:
        case = json.loads((CASES / "client-requests" / f"{name}.json").read_text())
        betas = {name: value for name, value in case["headers"].items() if name == "anthropic-beta"}
        ok(team.http.post(case["path"], json=case["body"] | {"model": model}, headers=betas))
    assert len(upstream.requests) == len(names)


@pytest.mark.parametrize(
    ("model", "fields", "path"),
    [
        ("gpt-4o", {"tools": [FUNCTION]}, CHAT),
        ("gpt-5.5", {}, CHAT),
        ("gpt-5.5", {"n": 2}, CHAT),
        ("gpt-5.5", {"max_tokens": 1}, CHAT),
        ("gpt-5.5", {"tools": [FUNCTION]}, RESPONSES),
        ("gpt-5.5", {"tools": [FUNCTION], "n": 2, "reasoning_effort": "none"}, CHAT),
        ("gpt-5.4", {"tools": [FUNCTION], "n": 2}, CHAT),
        ("gpt-5.4", {"tools": [FUNCTION], "reasoning_effort": "low"}, RESPONSES),
        ("gpt-5.6-sol", {"reasoning_effort": "max"}, RESPONSES),
        ("gpt-5.6-sol", {"reasoning_effort": "max", "n": 2}, CHAT),
        ("gpt-5.5-pro", {}, RESPONSES),
        ("described", {}, RESPONSES),
    ],
)
def test_responses_is_used_where_chat_cannot_do_the_job(team, upstream, model, fields, path):
    assert len(ok(team.ask(model=model, **fields)).json()["choices"]) == fields.get("n", 1)
    assert paths(upstream) == [path]


def test_a_count_is_of_the_body_that_would_be_sent(team, upstream):
    body = {"model": "gpt-5.5", "messages": PROMPT, "tools": [STOCK], "max_tokens": 100}
    count = ok(team.http.post("/v1/messages/count_tokens", json=body)).json()
    usage = ok(team.http.post("/v1/messages", json=body)).json()["usage"]
    assert count["input_tokens"] == usage["input_tokens"]
    assert len(upstream.side_requests) == 3  # the breakdown, too, though it leaves the tools out


@pytest.mark.parametrize(
    "fields",
    [{"temperature": 0.2}, {"top_p": 0.5}, {"stop": ["."]}, {"presence_penalty": 1}, {"logprobs": True}],
)
def test_a_chosen_option_is_refused_by_name_while_the_model_reasons(team, upstream, fields):
    assert refused(team.ask(model="gpt-5.5", **fields)) in fields
    assert not upstream.requests
    ok(team.ask(model="gpt-5.5", reasoning_effort="none", **fields))
    assert fields.items() <= upstream.body.items()


def test_what_is_left_out_is_named(team):
    assert team.ask(model="gpt-5.5", top_p=0.95).headers["x-dropped-fields"] == "top_p"
    assert team.ask(model="gpt-4o", reasoning_effort="low").headers["x-dropped-fields"] == "reasoning_effort"


def test_model_info_lists_only_what_a_model_takes(team):
    listed = team.http.get("/v1/model/info").json()["data"]
    takes = {
        each["model_name"]: set(each["model_info"].get("supported_openai_params", ())) for each in listed
    }
    optional = {"temperature", "stop", "presence_penalty", "logprobs", "n", "reasoning_effort"}
    assert takes["gpt-4o"] & optional == optional - {"reasoning_effort"}
    assert takes["gpt-5.4"] & optional == {"temperature", "logprobs", "n", "reasoning_effort"}
    assert takes["gpt-5.5"] & optional == {"n", "reasoning_effort"}
    assert takes["gpt-5.5-pro"] & optional == takes["told"] & optional == {"reasoning_effort"}
    assert takes[SONNET] & optional == {"stop", "reasoning_effort"}


def test_a_deployment_of_unknown_family_is_learned_from_its_refusals(team, upstream):
    ok(team.ask(model="prod-large", tools=[FUNCTION]))
    ok(team.ask(model="prod-large", tools=[FUNCTION]))
    assert paths(upstream) == [CHAT, RESPONSES, RESPONSES]
    ok(team.ask(model="prod-large", reasoning_effort="none", top_p=0.95))
    assert upstream.body["reasoning_effort"] == "low"
    assert team.ask(model="prod-large", reasoning_effort="minimal").status_code == 200
    ok(team.ask("messages", model="prod-small", thinking={"type": "enabled", "budget_tokens": 1024}))
    assert team.ask(model="prod-large", temperature=0.2).status_code == 400


def test_a_summary_is_asked_for_only_when_it_is_wanted_and_allowed(team, upstream):
    ok(team.ask(model="gpt-5.5", tools=[FUNCTION], reasoning_effort="low"))
    assert upstream.body["reasoning"] == {"effort": "low"}
    ok(team.ask("responses", model="gpt-5.5", reasoning={"summary": "auto"}))
    assert upstream.body["reasoning"] == {"summary": "auto"}
    upstream.reset()
    for _ in range(2):
        ok(team.ask("responses", model="unverified", reasoning={"summary": "auto"}))
    assert ["reasoning" in seen.body for seen in upstream.requests] == [True, False, False]


def test_a_stream_that_is_forced_for_metering_is_held_anew_if_it_is_refused(
    deployment, upstream, monkeypatch
):
    poor, held, hold = deployment.customer("0.5"), [], Ticket.hold

    def noting(ticket, claim, recount):
        held.append((len(upstream.requests), claim.limit))
        return hold(ticket, claim, recount)

    monkeypatch.setattr(Ticket, "hold", noting)
    ok(poor.ask(model="unverified-metered", max_tokens=None, reasoning_effort="none"))
    assert set(held) == {(0, OutputLimit.WATCHED), (1, OutputLimit.UNWATCHED)}
    assert [seen.body.get("stream") for seen in upstream.requests] == [True, None]


def test_credit_for_less_than_the_least_output_is_out_of_credit(deployment, upstream):
    assert (
        deployment.customer("0.00003").ask(model="gpt-5.5-pro").json()["error"]["code"]
        == "insufficient_quota"
    )


def test_json_mode_works_without_the_word(team):
    ok(team.ask(model="gpt-4o", response_format={"type": "json_object"}))


@pytest.mark.parametrize("stream", [False, True])
def test_phase_comes_back_and_is_replayed(team, upstream, stream):
    upstream.will(Reply("Looking.", calls=[Call("stock", {})]))
    answer = ok(team.ask("responses", model="gpt-5.3-codex", stream=stream))
    message = (events(answer)[-2]["response"] if stream else answer.json())["output"][0]
    assert message["phase"] == "commentary"
    for model, phase in (("gpt-5.3-codex", "commentary"), ("gpt-5-mini", None)):
        items = [*PROMPT, message, *PROMPT]
        ok(team.ask("responses", model=model, input=items, reasoning={"summary": "auto"}))
        assert upstream.body["input"][1].get("phase") == phase


def test_phase_is_inferred_for_dialects_that_have_none(team, upstream):
    call = {"id": "c", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    messages = [
        *PROMPT,
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "7"},
        {"role": "assistant", "content": "Seven."},
        *PROMPT,
    ]
    ok(team.ask(model="gpt-5.5", messages=messages, tools=[FUNCTION]))
    assert [item["phase"] for item in upstream.body["input"] if "phase" in item] == [
        "commentary",
        "final_answer",
    ]


@pytest.mark.parametrize("given", [{}, {"prompt_cache_key": "session-7" * 20}], ids=["derived", "given"])
def test_the_cache_key_is_stable_and_differs_between_teams(deployment, team, upstream, given):
    later = [*PROMPT, {"role": "assistant", "content": "Done"}, *PROMPT]
    for customer, fields in (
        (team, {}),
        (team, {"messages": later}),
        (deployment.customer(), {}),
    ):
        # In OpenAI's own dialect, none is added.
        ok(customer.ask("chat" if given else "messages", model="gpt-5.6-sol", **fields, **given))
    ok(team.ask(model="gpt-5.6-sol", prompt_cache_key="another"))
    first, second, others, another = (seen.body["prompt_cache_key"] for seen in upstream.requests)
    assert first == second not in (others, another)
    assert "session" not in first


def conversation():
    return [
        {"role": "system", "content": "You count."},
        *PROMPT,
        {"role": "assistant", "content": "Both?"},
        *PROMPT,
    ]


def test_claude_is_asked_to_cache_for_callers_without_marks(team, upstream):
    ok(
        team.ask(
            "responses", model=SONNET, input=conversation(), tools=[{"type": "function", "name": "stock"}]
        )
    )
    body = upstream.body
    ends = [body["tools"][-1], body["system"][-1], *(turn["content"][-1] for turn in body["messages"])]
    assert ["cache_control" in end for end in ends] == [True, True, True, False, True]


@pytest.mark.parametrize(
    ("model", "count"), [(SONNET, 4), ("anthropic/claude-opus-4.6", 4), ("z-ai/glm-5.2", 0), ("uncached", 0)]
)
def test_marks_go_only_where_they_are_needed_and_wanted(team, upstream, model, count):
    ok(team.ask(model=model, messages=conversation(), tools=[FUNCTION]))
    assert marks(upstream) == count


def test_a_callers_own_marks_are_kept_up_to_four(team, upstream):
    ok(team.ask("messages", model=SONNET))
    assert marks(upstream) == 0
    blocks = [{"type": "text", "text": f"Part {number}.", **MARK} for number in range(5)]
    answer = ok(team.ask("messages", model=SONNET, system=blocks, **MARK))
    assert ["cache_control" in block for block in upstream.body["system"]] == [True, False, False, True, True]
    assert answer.headers["x-dropped-fields"] == "cache_control"


def test_another_dialects_betas_are_carried_unless_they_could_change_the_price(team, upstream):
    harmless = "interleaved-thinking-2025-05-14"
    headers = {"anthropic-beta": f"context-1m-2025-08-07, {harmless},fast-mode-2026-02-01,novel-2027-01-01"}
    answer = ok(team.ask("chat", model=SONNET, headers=headers))
    assert upstream.requests[-1].headers["anthropic-beta"] == harmless
    assert "anthropic-beta:fast-mode-2026-02-01" in answer.headers["x-dropped-fields"]
    ok(team.ask("messages", model="gpt-4o", headers=headers))
    assert "anthropic-beta" not in upstream.requests[-1].headers


@pytest.mark.parametrize("model", [SONNET, FABLE])
@pytest.mark.parametrize("thinking", [{"type": "adaptive"}, {"type": "disabled"}, None])
def test_past_thinking_survives_a_changed_prefix(team, upstream, model, thinking):
    opening = [*PROMPT, {"role": "system", "content": "Be brief.", "clear_at": "next_user_message"}]
    upstream.will(Reply(reasoning="Hm."))
    first = ok(team.ask("messages", model=model, messages=opening, thinking={"type": "adaptive"})).json()
    messages = [*opening, {"role": "assistant", "content": first["content"]}, *PROMPT]
    ok(team.ask("messages", model=model, messages=messages, **{"thinking": thinking} if thinking else {}))


def test_a_callers_own_block_binding_is_sent_with_its_beta(team, upstream):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    ok(team.ask("messages", model=FABLE, thinking=thinking))
    assert thinking.items() <= upstream.body["thinking"].items()
    assert upstream.requests[-1].headers["anthropic-beta"] == BINDING_BETA


def test_schemas_are_made_enforceable(team, upstream):
    count = {"type": "integer", "minimum": 1, "description": "How many."}
    rows = {"type": "array", "minItems": 2, "items": {"oneOf": [{"$ref": "#/$defs/row"}, {"type": "null"}]}}
    schema = {"type": "object", "properties": {"minimum": count, "rows": rows}, "$defs": {"row": SCHEMA}}
    tool = {"type": "function", "function": {"name": "stock", "parameters": schema, "strict": True}}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    ok(team.ask(model=SONNET, tools=[tool], response_format=form))
    sent = upstream.body["output_config"]["format"]["schema"]["properties"]["minimum"]
    assert sent == {"type": "integer", "description": 'How many.\n\n{"minimum":1}'}
    form["json_schema"]["schema"] = {"type": "object", "additionalProperties": count}
    assert refused(team.ask(model=SONNET, response_format=form)) == "response_format"


def test_temperature_wins_over_top_p_on_claude(team, upstream):
    answer = ok(team.ask(model=HAIKU, temperature=0.7, top_p=0.9))
    assert (upstream.body["temperature"], answer.headers["x-dropped-fields"]) == (0.7, "top_p")


def test_a_forced_call_is_refused_by_name_where_the_model_has_none(team, upstream):
    assert refused(team.ask(model=SONNET, tools=[FUNCTION], tool_choice="required")) == "tool_choice"
    assert not upstream.requests


@pytest.mark.parametrize(("model", "config"), [(OPUS_4_6, {"effort": "low"}), (HAIKU, None)])
def test_an_effort_alone_does_not_turn_thinking_on(team, upstream, model, config):
    ok(team.ask("messages", model=model, max_tokens=9000, output_config={"effort": "low"}, temperature=0))
    assert (upstream.body.get("thinking"), upstream.body.get("output_config")) == (None, config)


@pytest.mark.parametrize("model", [SONNET, "gpt-5.5", "prod-large"])
def test_moderation_by_a_model_that_takes_no_temperature(team, upstream, model):
    upstream.default = Reply(json.dumps(dict.fromkeys(CATEGORIES, False)))
    ok(team.http.post("/v1/moderations", json={"model": model, "input": "Hello."}))


def test_an_unknown_family_stops_the_start():
    with pytest.raises(SetupError, match="routes: family 'gtp-5' is not known"):
        configured_family("prod", FamilyConfig(like="gtp-5"), "m")


def test_the_default_limit_is_within_the_models_own(team):
    ok(team.ask(model=OLD_CLAUDE, max_tokens=None))


def test_the_wait_for_hidden_thinking_is_not_silence(deploy, upstream):
    route = {"upstream": "claude", "model": SONNET}
    claude = {"kind": "anthropic", "base_url": upstream.url, "silence_timeout": 0.1}
    config = {"upstreams": {"claude": claude}, "models": {"m": {"routes": [route], "price": PRICE}}}
    stream = anthropic.events(Reply(reasoning="Hm."), {}, Tokens())
    frames = [f"data: {json.dumps(event)}\n\n".encode() for event in stream]
    upstream.will(Reply(raw=[b"".join(frames[:3]), b"".join(frames[3:])], pause=0.3))
    upstream.default = Reply(status=500)
    assert "message_stop" in ok(deploy(config).customer().ask("messages", stream=True)).text


@pytest.mark.parametrize(
    ("name", "like"),
    [
        ("ft:gpt-4o-2024-08-06:acme:gpt-6-killer:x1", "gpt-4o"),
        ("gpt-35-turbo", "gpt-4o"),
        ("gpt-5-chat-latest", "gpt-4o"),
        ("gpt-5-2025-08-07", "gpt-5-mini"),
        ("Prod-GPT-5-5", "gpt-5.5"),
        ("gpt-5.5-2026-04-23", "gpt-5.5"),
        ("gpt-7", "gpt-6.3-astra"),
        ("gpt-oss-120b", "llama"),
    ],
)
def test_ids_are_recognised_in_their_usual_spellings(name, like):
    assert family_of(name) == family_of(like)
