"""Presidio, LiteLLM's generic API and moderation models, as guardrails."""

import gc
import json

import pytest

from support.gateway import events
from support.guardrails import CARD, CARDS, guarded_config, placeholders, presidio, sent, vendor
from support.responses import PNG
from support.upstream import Call, Reply
from tollway.gateway.guardrails.memory import Memory


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def said(response):
    chunks = [each for each in events(response) if isinstance(each, dict)]
    return "".join(c["delta"].get("content") or "" for each in chunks for c in each.get("choices", ()))


def test_a_name_is_masked_wherever_it_is_repeated(guarded, service, upstream):
    customer = guarded(pii={"kind": "presidio", "url": service(presidio).url})
    customer.ask(messages=turns("😀 I am Ana Núñez", "Hello Ana Núñez.", json.dumps({"to": "x\nAna Núñez"})))
    name = placeholders(upstream)[0]
    texts = [each["content"] for each in upstream.body["messages"]]
    assert texts[:2] == [f"😀 I am {name}", f"Hello {name}."] and json.loads(texts[2]) == {"to": f"x\n{name}"}


@pytest.mark.parametrize(("takes_lists", "calls"), [(True, [1, 1]), (False, [4, 3])])
def test_short_texts_go_to_presidio_in_one_call_if_it_takes_that(
    guarded, service, upstream, takes_lists, calls
):
    def answer(path, body):
        return presidio(path, body) if takes_lists or isinstance(body["text"], str) else (500, {})

    analyzer = service(answer)
    customer = guarded(pii={"kind": "presidio", "url": analyzer.url})
    for turn, expected in enumerate(calls):
        analyzer.bodies.clear()
        customer.ask(messages=turns(f"I am Ann{turn}", f"Well {turn}", "…", "?", f"No, I am Bob{turn}"))
        assert (len(analyzer.bodies), len(set(placeholders(upstream)))) == (expected, 2)


def test_a_long_text_is_checked_in_pieces_and_no_name_is_cut(guarded, service, upstream):
    analyzer = service(presidio)
    text = " ".join(f"I am Name{number} Last." for number in range(1500))
    guarded(pii={"kind": "presidio", "url": analyzer.url}).ask(text=text)
    assert len(analyzer.bodies) > 3 and max(len("".join(each["text"])) for each in analyzer.bodies) <= 8000
    assert len(set(placeholders(upstream))) == 1500 and "Last" not in sent(upstream)


@pytest.mark.parametrize(("kind", "answer"), [("presidio", presidio), ("http", vendor)])
def test_only_what_is_new_is_checked_for_one_team_and_no_text_is_kept(
    guarded, service, upstream, kind, answer
):
    checker = service(answer)
    customer, history, sizes = guarded(g={"kind": kind, "url": checker.url}), [], []
    for turn in range(10, 60):
        history += [f"I am Quill{turn}, darn it", f"Noted {turn}"]
        checker.bodies.clear()
        assert customer.ask(messages=turns(*history[:-1])).status_code == 200
        sizes.append(len(json.dumps(checker.bodies)))
        if turn > 10:
            assert upstream.body["messages"][:-2] == upstream.requests[-2].body["messages"]
    assert sizes[49] == sizes[1]
    checker.bodies.clear()
    customer.deployment.customer().ask(messages=turns(history[0]))
    assert history[0] in str(checker.bodies)
    kept = [vars(each) for each in gc.get_objects() if type(each) is Memory]
    assert "_Entry" in str(kept) and "Quill" not in str(kept)


@pytest.mark.parametrize("kind", ["presidio", "http"])
def test_it_fails_closed_unless_the_operator_says_otherwise(deploy, service, upstream, gate, kind):
    checker = service(None)
    rule = {"kind": kind, "url": checker.url, "timeout": 0.3}
    rules = {"closed": rule | {"models": ["m"]}, "open": rule | {"models": ["chat"], "on_error": "allow"}}
    customer = deploy(guarded_config(upstream, **rules)).customer()
    faults = [
        (500, {}),
        (401, {}),
        (200, b"<html>"),
        (200, {}),
        (200, {"action": "MAYBE"}),
        (200, [{"start": 1}]),
    ]
    for answer in [*(lambda *_, fault=fault: fault for fault in faults), lambda *_: gate.wait(), None]:
        checker.answer = answer or checker.stop()
        refused = customer.ask()
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "guardrail_unavailable")
        assert not upstream.requests
        assert customer.ask(model="chat").status_code == 200
        upstream.reset()
    assert {row["guardrails"] for row in customer.log()} == {"closed:failed", "open:skipped"}


def test_input_that_a_service_refuses_does_not_open_it(guarded, service):
    rule = {"kind": "http", "url": service(lambda *_: (413, {})).url, "on_error": "allow"}
    assert guarded(open=rule).ask().status_code == 503


def test_a_vendor_blocks_and_rewrites_and_sees_only_what_is_masked(guarded, service, upstream, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "k-1")
    checker = service(vendor)
    rule = {"kind": "http", "url": checker.url, "api_key_env": "VENDOR_KEY", "params": {"level": 2}}
    customer = guarded(vendor=rule, cards=CARDS | {"unreadable": "allow"})
    content = [{"type": "text", "text": f"darn {CARD}"}, {"type": "image_url", "image_url": {"url": PNG}}]
    assert customer.ask(text=content, model="chat").status_code == 200
    [body], [card] = checker.bodies, placeholders(upstream)
    assert upstream.body["messages"][0]["content"][0]["text"] == f"[REDACTED] {card}"
    assert (body["texts"], body["images"]) == ([f"darn {card}"], [PNG])
    assert body["structured_messages"] == turns(f"darn {card}")
    assert body["request_data"]["user_api_key_team_alias"] == customer.team
    assert (body["additional_provider_specific_params"], checker.headers[0]["x-api-key"]) == (
        {"level": 2},
        "k-1",
    )
    tools = [{"type": "function", "function": {"name": "wipe"}}]
    for refused in (
        customer.ask(text="forbidden"),
        customer.ask(text="forbidden"),
        customer.ask(tools=tools),
    ):
        assert (
            refused.json()["error"]["message"] == "guardrail 'vendor' blocked the request: against policy 7"
        )
    assert len(upstream.requests) == 1


def test_a_vendor_judges_a_stream_before_it_goes_out(guarded, service, upstream):
    checker = service(vendor)
    customer = guarded(vendor={"kind": "http", "url": checker.url, "check": ["output"]})
    upstream.will(Reply("Well darn. That works. Bye"), Reply("This is fine. This is forbidden. Bye"))
    assert said(customer.ask(stream=True)) == "Well [REDACTED]. That works. Bye"
    answer = customer.ask(stream=True)
    assert said(answer) in ("", "This is fine. ") and "against policy 7" in answer.text
    upstream.will(Reply("", calls=[Call("wipe", {})]))
    assert customer.ask().status_code == 400
    assert {each["input_type"] for each in checker.bodies} == {"response"}


def test_a_vendor_can_have_the_end_of_a_stream_held_back(guarded, service, upstream):
    def across_lines(_, body):
        texts = [each.replace("Ann\nLee", "[NAME]") for each in body["texts"]]
        return 200, {"action": "GUARDRAIL_INTERVENED", "texts": texts, "stream_holdback_chars": [4]}

    customer = guarded(vendor={"kind": "http", "url": service(across_lines).url, "check": ["output"]})
    upstream.will(Reply("To Ann\nLee now", piece=1))
    assert said(customer.ask(stream=True)) == "To [NAME] now"


def test_presidio_masks_a_stream(guarded, service, upstream):
    customer = guarded(pii={"kind": "presidio", "url": service(presidio).url, "check": ["output"]})
    upstream.will(Reply("Hello there. I am Ann Lee. Bye"))
    text = said(customer.ask(stream=True))
    assert text.startswith("Hello there. I am PERSON_") and text.endswith(". Bye") and "Lee" not in text


def test_a_moderation_model_blocks_at_no_cost_to_the_team(deploy, upstream):
    rule = {"kind": "moderation", "model": "moderation", "check": ["input", "output"]}
    config = guarded_config(upstream, tone=rule, hate=rule | {"categories": ["hate"]}, cards=CARDS)
    deployment = deploy(config)
    customer = deployment.customer(key_options=("--models", "m"))
    assert (
        customer.ask(text=f"I punch {CARD}").json()["error"]["message"]
        == "guardrail 'tone' blocked the request"
    )
    assert [each.path for each in upstream.requests] == ["/v1/moderations"] and CARD not in sent(upstream)
    assert [row["cost"] for row in customer.log()] == ["0"]
    assert customer.ask().status_code == 200
    upstream.default = Reply("A punch")
    assert "guardrail 'tone' blocked the answer" in customer.ask().text
    assert deployment.customer().openai.moderations.create(input="punch").results[0].flagged
    upstream.default = Reply(status=500)
    assert customer.ask(text="New").json()["error"]["code"] == "guardrail_unavailable"


def test_a_moderation_model_reads_across_parts(guarded):
    parts = [{"type": "text", "text": text} for text in ("A pu", "nch")]
    assert guarded(tone={"kind": "moderation", "model": "moderation"}).ask(text=parts).status_code == 400


def test_a_chat_model_can_be_the_judge(guarded, upstream):
    from support.upstream.moderations import verdict

    customer = guarded(
        tone={"kind": "moderation", "model": "chat", "models": ["m"], "categories": ["violence"]}
    )
    upstream.default = lambda seen: Reply(json.dumps(verdict(seen.body["messages"][-1])))
    assert [customer.ask(text=text).status_code for text in ("A punch", "A hug")] == [400, 200]
