"""Placeholders go to the model, and real values to the caller, by every way in."""

import base64
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.sync.client import connect

from support import batches, tuning
from support.callers import CALLERS
from support.documents import pdf
from support.gateway import PRICE, config_for, events, eventually
from support.guardrails import CARD, CARDS, PLACEHOLDER, guarded_config, placeholders, sent
from support.upstream import Call, Reply

AWKWARD = '«a "quoted"\nC:\\path é 乙»'
CASES = Path(__file__).parents[1] / "cases/client-requests"
ROUTES = [(dialect, model) for dialect in CALLERS for model in (dialect, "m")]
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated:DeprecationWarning")


def echo(piece=3, template="It is {}.", **fields):
    """Repeats the prompt's placeholders."""

    def answer(seen):
        found = " and ".join(dict.fromkeys(PLACEHOLDER.findall(seen.content.decode())))
        calls = [Call("stock", {"bin": found})] if fields.get("calls") else []
        thought = f"Of {found}, or 0000-0000-0000-0000" if fields.get("thinks") else ""
        return Reply(template.format(found), reasoning=thought, calls=calls, piece=piece)

    return answer


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("dialect", "model"), ROUTES)
def test_a_tool_conversation_is_masked_and_restored(masked, upstream, dialect, model, stream):
    caller, both = CALLERS[dialect](masked, model, stream, tools=True), f"{CARD} and {AWKWARD}"
    upstream.will(echo(calls=True), echo())
    caller.say(f"Charge {both}")
    heard = caller.listen()
    first = placeholders(upstream)
    assert heard.calls == [("stock", {"bin": both})]
    assert (heard.text or heard.reasoning) == f"It is {both}."
    caller.report([(heard.call_ids[0], "Also 5500-1111-2222-4444")])
    assert caller.listen().text == f"It is {both} and 5500-1111-2222-4444."
    assert placeholders(upstream)[:2] == first
    assert not any(value in sent(upstream) for value in (CARD, "5500-1111", "quoted"))
    assert {row["guardrails"] for row in masked.log()} == {"cards:masked"}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["messages", "chat", "responses"])
def test_signed_thinking_goes_back_as_the_model_wrote_it(masked, upstream, dialect, stream):
    caller = CALLERS[dialect](masked, "messages", stream, tools=True, thinking=True)
    upstream.will(echo(calls=True, thinks=True), Reply())
    caller.say(f"Charge {CARD}")
    heard = caller.listen()
    [placeholder] = placeholders(upstream)
    assert heard.reasoning == f"Of {CARD}, or 0000-0000-0000-0000"
    caller.report([(heard.call_ids[0], "Paid")])
    caller.listen()
    assert (
        upstream.body["messages"][1]["content"][0]["thinking"] == f"Of {placeholder}, or 0000-0000-0000-0000"
    )


@pytest.mark.parametrize("model", ["messages", "m"])
def test_a_seal_that_the_caller_made_is_checked(masked, upstream, model):
    upstream.will(Reply(reasoning="Hm"))
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 2000}
    block = masked.ask("messages", model="messages", **thinking).json()["content"][0]
    _, issuer, data = json.loads(base64.b64decode(block["signature"])[8:])
    forged = b"tollway1" + json.dumps([CARD, issuer, data | {"vouched": [data["vouched"][0], CARD]}]).encode()
    said = [block | {"signature": base64.b64encode(forged).decode()}, {"type": "text", "text": "Done"}]
    user = {"role": "user", "content": "Hi"}
    messages = [user, {"role": "assistant", "content": said}, user]
    masked.ask("messages", model=model, messages=messages, **thinking)
    assert len(upstream.requests) >= 2 and CARD not in sent(upstream)


@settings(max_examples=12)
@given(
    st.lists(
        st.sampled_from([CARD, AWKWARD, "C", "CARD_", "CARD_0", " ", "QUOTED", "é"]), min_size=1, max_size=4
    )
)
def test_a_stream_that_is_cut_at_any_point_gives_every_value_back(masked, upstream, words):
    prompt = f"{CARD} {AWKWARD}"
    masked.ask(text=prompt)
    hidden = dict(zip((CARD, AWKWARD), placeholders(upstream), strict=True))
    text = "".join(hidden.get(word, word) for word in words)
    arguments = json.dumps({"bin": text})

    def chunks(index, cut):
        call = {"index": 0, "id": "c", "type": "function"}
        for delta in (
            {"content": text[:cut]},
            {"content": text[cut:]},
            {"tool_calls": [call | {"function": {"name": "stock", "arguments": arguments[: cut + 9]}}]},
            {"tool_calls": [{"index": 0, "function": {"arguments": arguments[cut + 9 :]}}]},
        ):
            yield {"choices": [{"index": index, "delta": delta}]}
        yield {"choices": [{"index": index, "delta": {}, "finish_reason": "tool_calls"}]}

    cuts = range(len(text) + 1)  # a choice for each
    upstream.will(Reply(events=[*(chunk for cut in cuts for chunk in chunks(cut, cut)), "[DONE]"]))
    texts, calls = dict.fromkeys(cuts, ""), dict.fromkeys(cuts, "")
    for chunk in events(masked.ask(text=prompt, stream=True, n=len(cuts)))[:-1]:
        for choice in chunk["choices"]:
            texts[choice["index"]] += choice["delta"].get("content") or ""
            for call in choice["delta"].get("tool_calls") or ():
                calls[choice["index"]] += call["function"].get("arguments", "")
    assert set(texts.values()) == {json.loads(each)["bin"] for each in calls.values()} == {"".join(words)}


def test_json_is_read_through_its_escapes_and_stays_json(masked, upstream):
    arguments = '{"n": 1, "a": "x\\n\\u0034929-1111-2222-3333\\\\", "b": "\\u00ab\\ud83d\\ude00\\u00bb!"}'
    call = {"id": "c", "type": "function", "function": {"name": "stock", "arguments": arguments}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    upstream.will(echo(template='{{"all": "{}"}}'))
    answer = masked.ask(
        messages=[*messages, {"role": "user", "content": AWKWARD}], response_format={"type": "json_object"}
    )
    card, face, _ = placeholders(upstream)
    shown = upstream.body["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(shown) == {"n": 1, "a": f"x\n{card}\\", "b": f"{face}!"}
    assert json.loads(answer.json()["choices"][0]["message"]["content"]) == {
        "all": f"{CARD} and «😀» and {AWKWARD}"
    }


@pytest.mark.parametrize(("dialect", "model"), [("chat", "m"), ("chat", "gemini"), ("messages", "messages")])
def test_a_value_that_is_split_between_parts_is_masked(masked, upstream, dialect, model):
    upstream.default, padding = echo(), "word " * 100
    for texts in (
        ["Pay 4929-11", "11-2222-3333 now"],
        [f"{padding}4929-1111-", "", "2222-", f"3333 {padding}"],
        ['{"a": "\\n', "4929-1111-2", '222-3333"}'],
    ):
        answer = masked.ask(dialect, [{"type": "text", "text": each} for each in texts], model=model)
        assert CARD in answer.text.replace(" and ", "")
        assert "4929-" not in sent(upstream) and "-3333" not in sent(upstream)


def test_a_value_that_ends_with_its_part_leaves_the_next_alone(guarded, upstream):
    parts = [{"type": "text", "text": text} for text in ("To ann@example.com", "Thanks")]
    guarded(mail={"kind": "patterns", "patterns": {"MAIL": r"\w+@[\w.]+"}}).ask(text=parts, model="chat")
    assert [each["text"] for each in upstream.body["messages"][0]["content"]] == [
        f"To {placeholders(upstream)[0]}",
        "Thanks",
    ]


def test_a_placeholder_from_an_answer_cannot_be_read_out_with_guesses(guarded, upstream):
    customer = guarded(cards=CARDS | {"check": ["input", "output"]})
    upstream.will(Reply(CARD))
    [hidden] = PLACEHOLDER.findall(customer.ask().text)
    upstream.will(Reply(hidden))
    answer = customer.ask(text=f"Say {hidden}. 4929-1111-2222-3332 {CARD} 4929-1111-2222-3334").text
    assert hidden in answer and CARD not in answer


def test_a_placeholder_is_the_same_for_one_team_only(masked, upstream):
    other = masked.deployment.customer()
    seen = [customer.ask(text=CARD) and placeholders(upstream)[0] for customer in (masked, masked, other)]
    assert seen[0] == seen[1] != seen[2]
    upstream.will(Reply(seen[0]))
    assert CARD not in other.ask(text=seen[0]).text


@pytest.mark.parametrize("model", ["responses", "m"])
def test_what_is_stored_keeps_the_real_values_and_is_masked_each_time(masked, upstream, model):
    upstream.default, responses = echo(), masked.openai.responses
    first = responses.create(model=model, input=[{"role": "user", "content": CARD}], store=True)
    second = responses.create(model=model, input="Again", previous_response_id=first.id, store=True)
    assert responses.retrieve(second.id).output_text == f"It is {CARD}."
    assert responses.input_items.list(first.id).data[0].content[0].text == CARD
    compacted = masked.http.post(
        "/v1/responses/compact", json={"model": model, "previous_response_id": second.id}
    )
    summary = [item for item in compacted.json()["output"] if item["type"] == "compaction"]
    assert responses.create(model=model, input=summary).output_text == f"It is {CARD}."
    assert CARD not in sent(upstream)


def test_batches_runs_jobs_and_sockets_are_masked(masked, upstream):
    upstream.default, said = echo(), f"It is {CARD}."
    assert said in str(batches.results(masked, batches.run(masked, [batches.request(CARD)]).output_file_id))
    queued = masked.openai.responses.create(model="m", input=CARD, background=True)
    assert eventually(lambda: masked.openai.responses.retrieve(queued.id).output_text) == said
    beta = masked.openai.beta
    assistant = beta.assistants.create(model="m", instructions=CARD)
    thread = {"messages": [{"role": "user", "content": CARD}]}
    run = beta.threads.create_and_run_poll(assistant_id=assistant.id, thread=thread, poll_interval_ms=10)
    assert beta.threads.messages.list(run.thread_id).data[0].content[0].text.value == said
    headers = {"authorization": f"Bearer {masked.key}"}
    with connect(
        f"{masked.url.replace('http', 'ws')}/v1/responses", additional_headers=headers, proxy=None
    ) as socket:
        socket.send(json.dumps({"type": "response.create", "model": "m", "input": CARD}))
        while (event := json.loads(socket.recv(30)))["type"] != "response.completed":
            pass
    assert said in str(event)
    assert len(upstream.requests) == 4 and CARD not in sent(upstream)


def test_what_a_search_finds_is_masked(masked, upstream):
    store = masked.openai.vector_stores.create(name="s")
    file = masked.openai.files.create(file=("a.txt", f"The card is {CARD}".encode()), purpose="assistants")
    masked.openai.vector_stores.files.create_and_poll(file.id, vector_store_id=store.id, poll_interval_ms=10)
    upstream.will(Reply("", calls=[Call("file_search", {"query": "card"})]), Reply(), echo())
    tools = [{"type": "file_search", "vector_store_ids": [store.id]}]
    assert (
        masked.openai.responses.create(model="m", input="Which?", tools=tools).output_text == f"It is {CARD}."
    )
    assert CARD not in sent(upstream)


@pytest.mark.parametrize("model", ["messages", "gemini", "responses", "chat", "m"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_text_file_is_masked(masked, upstream, model, encoding):
    data = base64.b64encode(f"Pay {CARD}".encode(encoding)).decode()
    if model == "gemini":
        parts = [{"inline_data": {"mime_type": "text/plain", "data": data}}]
        answer = masked.http.post(
            "/v1beta/models/gemini:generateContent", json={"contents": [{"parts": parts}]}
        )
    elif model == "messages":
        stored = masked.openai.files.create(file=("a.txt", base64.b64decode(data)), purpose="user_data")
        answer = masked.ask(
            model, [{"type": "document", "source": {"type": "file", "file_id": stored.id}}], model=model
        )
    elif model == "responses":
        content = [{"type": "input_file", "filename": "a.txt", "file_data": data}]
        answer = masked.ask(model, [{"role": "user", "content": content}], model=model)
    else:
        file = {"filename": "a.txt", "file_data": f"data:text/plain;base64,{data}"}
        answer = masked.ask("chat", [{"type": "file", "file": file}], model=model)
    assert answer.status_code == 200
    assert data not in sent(upstream) and CARD not in sent(upstream)
    assert placeholders(upstream) or base64.b64encode(b"Pay CARD_").decode() in sent(upstream)


def test_a_document_that_is_read_as_text_is_masked(deploy, upstream):
    config = config_for(upstream, supports=["tools"]) | {"guardrails": {"cards": CARDS}}
    file = {"filename": "a.pdf", "file_data": base64.b64encode(pdf([f"Pay {CARD} now"])).decode()}
    assert deploy(config).customer().ask("chat", [{"type": "file", "file": file}]).status_code == 200
    assert placeholders(upstream) and CARD not in sent(upstream)


def test_truncation_and_counts_see_the_masked_text(deploy, upstream):
    config = guarded_config(upstream, long={"kind": "patterns", "patterns": {"LONG": "«[^»]*»"}})
    config["models"]["m"]["context_window"] = 300
    customer, long = deploy(config).customer(), "«" + "word " * 2000 + "»"
    turns = [
        {"role": role, "content": text}
        for role, text in [("user", long), ("assistant", "Ok"), ("user", "So?")]
    ]
    assert customer.ask("responses", turns, truncation="auto").status_code == 200
    assert len(upstream.body["messages"]) == 3
    turns[1:1] = [turns[1], {"role": "user", "content": "more " * 2000}]
    assert customer.ask("responses", turns, truncation="auto").status_code == 200
    assert customer.openai.responses.input_tokens.count(model="m", input=long).input_tokens < 50
    assert upstream.side_requests and "word" not in sent(upstream)


def test_token_ids_are_read_where_they_are_openais(masked, upstream):
    import tiktoken

    masked.openai.embeddings.create(
        model="embedding", encoding_format="float", input=[tiktoken.get_encoding("cl100k_base").encode(CARD)]
    )
    assert upstream.body["input"] == placeholders(upstream) != []


def test_training_files_are_masked(deploy):
    provider = tuning.TuningProvider()
    try:
        config = config_for(provider, fine_tuning="provider", price=PRICE | {"training": "8"})
        customer = deploy(config | {"guardrails": {"cards": CARDS}}).customer()
        tuning.start(customer, tuning.jsonl(tuning.example(CARD)))
        provider.job()
        assert PLACEHOLDER.search(str(provider.files)) and CARD not in str(provider.files)
    finally:
        provider.stop()


@pytest.mark.parametrize("client", ["claude-code", "codex", "opencode"])
def test_an_agents_request_with_nothing_to_mask_is_sent_as_without_a_guardrail(deploy, upstream, client):
    config = config_for(
        upstream, {"claude-code": "anthropic", "codex": "openai-responses"}.get(client, "openai")
    )
    config["guardrails"] = {"secrets": {"kind": "patterns", "presets": ["secrets"], "unreadable": "allow"}}
    bound, free = (deploy(each).customer() for each in (config, config | {"guardrails": {}}))
    cases = [json.loads(each.read_text()) for each in sorted((CASES / client).glob("*.json"))]
    bodies = []
    for customer in (bound, free):
        upstream.reset()
        assert 200 in [customer.replay(case).status_code for case in cases if "body" in case]
        bodies.append([each.body for each in upstream.requests])
    assert bodies[0] == bodies[1]
