"""Whom a guardrail binds, how it blocks and fails, and what is recorded of that."""

import base64
import logging

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from support.console import operator_of
from support.gateway import events, eventually
from support.guardrails import CARD, CARDS, guarded_config, placeholders, sent
from support.responses import PNG
from support.upstream import Call, Reply, Tokens
from tollway.gateway.config import parse_config
from tollway.gateway.config.guardrails import GuardrailConfig
from tollway.gateway.errors import SetupError
from tollway.gateway.guardrails import patterns, texts

BLOCK = CARDS | {"action": "block"}
PICTURE = [{"type": "image_url", "image_url": {"url": PNG}}]


def streamed_text(response):
    chunks = [each for each in events(response) if isinstance(each, dict)]
    return "".join(c["delta"].get("content") or "" for each in chunks for c in each.get("choices", ()))


def test_a_block_is_a_400_in_each_dialect_and_costs_nothing(guarded, upstream, caplog):
    caplog.set_level(logging.DEBUG, "tollway")
    customer = guarded(cards=BLOCK, first=CARDS)
    answers = [customer.ask(each, CARD, stream=True) for each in ("chat", "responses", "messages")]
    contents = {"contents": [{"parts": [{"text": CARD}]}]}
    answers.append(customer.http.post("/v1beta/models/m:generateContent", json=contents))
    answers.append(customer.ask("responses", CARD, background=True))
    answers.append(customer.ask(text=CARD, guardrails=[], metadata={"disable_global_guardrails": "true"}))
    for answer in answers:
        assert answer.status_code == 400
        assert answer.json()["error"]["message"] == "guardrail 'cards' blocked the request"
    assert answers[2].json()["type"] == "error" and answers[3].json()["error"]["status"] == "INVALID_ARGUMENT"
    assert sent(upstream) == ""
    rows = {(row["error_code"], row["guardrails"], row["cost"]) for row in customer.log()}
    assert rows == {("guardrail_blocked", "cards:blocked", "0")}
    metrics = operator_of(customer.deployment).http.get("/metrics").text
    assert 'tollway_guardrail_actions_total{action="blocked",guardrail="cards"} 6.0' in metrics
    assert CARD not in f"{metrics} {caplog.text} {customer.log()}"


def test_it_binds_its_teams_and_its_models_however_they_are_reached(deploy, upstream, monkeypatch, caplog):
    config = guarded_config(upstream, cards=BLOCK | {"teams": ["bound"], "models": ["talk"]})
    config["models"]["chat"]["aliases"] = ["talk"]
    config["models"]["gemini"]["fallbacks"] = ["chat"]
    deployment = deploy(config)
    assert "guardrails.cards.teams: there is no team 'bound'" in caplog.text
    other = deployment.customer()
    deployment.run("teams", "create", "bound", "--credit", "5")
    key = {"authorization": f"Bearer {deployment.run('keys', 'create', '--team', 'bound').strip()}"}
    statuses = [
        other.ask(text=CARD, model=model, headers=key).status_code
        for model in ("chat", "talk", "gemini", "m")
    ]
    assert statuses == [400, 400, 400, 200]
    monkeypatch.delattr(texts.Walk, "_value")  # a team that is not bound has nothing walked
    assert other.ask(text=CARD, model="chat").status_code == 200


def test_what_cannot_be_read_is_blocked_unless_the_operator_allows_it(guarded, masked, upstream):
    customer, data = guarded(cards=CARDS), base64.b64encode(b"%PDF-1.4").decode()
    document = {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": data},
    }
    screenshot = {"type": "computer_screenshot", "image_url": PNG}
    for what, ask in [
        ("a picture", lambda each: each.ask("chat", PICTURE)),
        ("a picture", lambda each: each.ask("chat", [{"type": "image_url", "image_url": {"url": "https://a.example/b"}}])),
        ("a picture", lambda each: each.ask("responses", [{"type": "computer_call_output", "call_id": "c", "output": screenshot}], model="responses")),
        ("a file that is not text", lambda each: each.ask("messages", [document], model="messages")),
        ("token ids", lambda each: each.http.post("/v1/completions", json={"model": "m", "prompt": [1, 2]})),
    ]:  # fmt: skip
        upstream.reset()
        assert ask(customer).json()["error"]["message"].endswith(f"it cannot read {what}")
        assert not upstream.requests
        ask(masked)
        assert upstream.requests


@pytest.mark.parametrize("stream", [False, True])
def test_a_blocked_answer_is_withheld_and_charged(guarded, upstream, stream):
    customer = guarded(cards=BLOCK | {"check": ["output"]})
    for dialect, fields, reply in [
        ("chat", {}, Reply(f"Sure, it is {CARD}, as you asked")),
        ("chat", {}, Reply("", calls=[Call("pay", '{"card": "\\u0034' + CARD[1:] + '"}')])),
        ("messages", {"model": "messages"}, Reply(reasoning=CARD)),
        ("responses", {"store": True, "model": "responses"}, Reply(CARD)),
    ]:
        reply.usage = Tokens(12, 20)
        upstream.will(reply)
        answer = customer.ask(dialect, stream=stream, **fields)
        assert "guardrail 'cards' blocked the answer" in answer.text
        assert "929-" not in answer.text and "4929" not in streamed_text(answer)
    rows = customer.log()
    assert {(row["status"], row["guardrails"], row["write_off"]) for row in rows} == {
        (400, "cards:blocked", "0")
    }
    assert len(rows) == 4 and all(float(row["cost"]) > 0 for row in rows)
    assert customer.account()["held"] == "0"


def test_a_checked_stream_is_held_back_only_where_a_match_may_have_begun(guarded, upstream, gate):
    customer = guarded(cards=CARDS | {"check": ["input", "output"]})
    customer.ask(text=CARD)
    [own] = placeholders(upstream)
    upstream.will(Reply(f"It is 5500-1111-2222-4444, not {own}.", piece=8, gate=gate, gate_after=2))
    messages = [{"role": "user", "content": CARD}]
    chunks = customer.openai.chat.completions.create(model="m", messages=messages, stream=True)
    texts = (chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    assert next(filter(None, texts)) == "It is "
    gate.set()
    hidden, _, rest = "".join(texts).partition(",")
    assert hidden.startswith("CARD_") and rest == f" not {CARD}."


@given(
    st.text("ab1- ", max_size=14),
    st.sampled_from([r"a(b1)?", r"\b1+\b", r"(?<=a)b+", r"ab(?!1)", r"a.*?b", r"1-1|-a"]),
)
def test_a_growing_text_has_the_matches_of_the_whole(text, expression):
    detector = patterns.Patterns("p", GuardrailConfig(kind="patterns", patterns={"P": expression}))
    start, found = 0, []
    for end in range(len(text) + 1):
        start, spans = detector.settled(text[:end], start, is_whole=end == len(text))
        found += spans
    assert found == detector.settled(text, 0, is_whole=True)[1]


def test_a_slow_expression_or_a_long_text_is_kept_off_the_event_loop():
    detector = patterns.Patterns("p", GuardrailConfig(kind="patterns", patterns={"P": "(a|aa)+$"}))
    assert detector.settled_at_once("a" * 80 + "b", 0, is_whole=False) is None
    assert detector.settled_at_once("b" * (patterns.SHORT + 1), 0, is_whole=False) is None


def test_an_expression_that_never_ends_is_stopped(guarded, upstream, monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.2)
    answer = guarded(slow={"kind": "patterns", "patterns": {"SLOW": r"(a|aa)+\1$"}}).ask(text="a" * 200 + "!")
    assert (answer.status_code, answer.json()["error"]["code"]) == (503, "guardrail_unavailable")
    assert not upstream.requests


def test_the_ready_patterns_mask_secrets_and_leave_code_alone(guarded, upstream):
    customer, body = guarded(secrets={"kind": "patterns", "presets": ["secrets"]}), "Ab3" * 14
    begin, end = "-----BEGIN RSA PRIVATE" + " KEY-----", "-----END RSA PRIVATE" + " KEY-----"
    secrets = [
        *(prefix + body for prefix in ("sk-proj-", "sk-ant-api03-", "ghp_", "xoxb-", "sk_live_", "AIza")),
        *("AKIA" + "B7" * 8, f"eyJ{body}.eyJ{body}.{body}", f"{begin}\n{body}\n{body}\n{end}"),
        *(f"aws_secret_access_key = {body[:40]}", f"postgres://app:{body}@db/main"),
    ]
    customer.ask(text="\\n".join(each + " " for each in secrets))
    assert len(placeholders(upstream)) == len(secrets) and "Ab3Ab3Ab3" not in sent(upstream)
    assert "postgres://app:URL_PASSWORD_" in sent(upstream)
    detector = patterns.Patterns("p", GuardrailConfig(kind="patterns", presets=["secrets"]))
    for secret in secrets:  # no part of one leaves a stream
        [span] = detector.settled(secret, 0, is_whole=True)[1]
        assert all(
            detector.settled(secret[:end], 0, is_whole=False)[0] <= span.start for end in range(span.end)
        )
    code = "task-management-and-scheduling-framework-v2-beta sk-learn http://host:8080/a@b git@host:a/b.git"
    code += " amqp://user:password@host pg://app:${DB_PASS}@db pg://app:{pw}@db pg://app:<password>@db"
    customer.ask(text=code)
    assert upstream.body["messages"][0]["content"] == code


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"kind": "patterns"}, "needs patterns or presets"),
        ({"kind": "patterns", "patterns": {"A": "("}}, "not a regular expression"),
        ({"kind": "patterns", "patterns": {"A": "a*"}}, "matches the empty text"),
        ({"kind": "patterns", "patterns": {"A": "\bword"}}, "use single quotes"),
        (CARDS | {"on_error": "allow"}, "takes no on_error"),
        (CARDS | {"models": ["mesages"]}, "did you mean 'messages'"),
        (CARDS | {"team": ["a"]}, "did you mean 'teams'"),
        (CARDS | {"teams": []}, "should not be empty"),
        ({"kind": "moderation", "model": "embedding"}, "there is no moderation model"),
        ({"kind": "moderation", "model": "m", "action": "mask"}, "does not say what to mask"),
    ],
)
def test_a_mistake_in_the_config_is_named(upstream, rule, problem):
    with pytest.raises(SetupError, match=problem):
        parse_config(guarded_config(upstream, rule=rule), "config")


def test_a_reload_applies_a_new_guardrail(launch, upstream):
    config = guarded_config(upstream)
    deployment = launch(config)
    customer = deployment.customer()
    assert customer.ask(text=CARD).status_code == 200
    deployment.config_file.write_text(tomli_w.dumps(config | {"guardrails": {"cards": BLOCK}}))
    eventually(lambda: customer.ask(text=CARD).status_code == 400)
