"""The ledger against a bill that is kept at the upstream, whatever the caller does."""

import http.client
import json
import threading
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from typing import ClassVar

import httpx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support import batches
from support.code import needs_bubblewrap, python, results, with_sandbox
from support.documents import embed_topics
from support.gateway import config_for, eventually, generation
from support.money import noticed_the_hang_up
from support.upstream import Call, Reply, Tokens, responses

KINDS = ["openai-compatible", "openai", "openai-responses", "anthropic", "gemini"]
THRESHOLD = 2000
PDF = "data:application/pdf;base64,JVBERi0xLjcK"
SHORT = {"input": "1.75", "cached_input": "0.175", "output": "14"}
LONG = {"input": "3.5", "cached_input": "0.35", "output": "21"}


def bill_for(used):
    rates = {name: Decimal(rate) for name, rate in (LONG if used.prompt > THRESHOLD else SHORT).items()}
    millionths = (
        used.input * rates["input"] + used.cached * rates["cached_input"] + used.output * rates["output"]
    )
    return millionths / 10**6


def streamed(dialect, model, text):
    if dialect == "gemini":
        body = {"contents": [{"parts": [{"text": text}]}], "generationConfig": {"maxOutputTokens": 50_000}}
        return f"/v1beta/models/{model}:streamGenerateContent?alt=sse", body
    if dialect == "cohere":
        return "/v2/chat", generation("chat", text, model=model, max_tokens=50_000, stream=True)[1]
    return generation(dialect, text, model=model, max_tokens=50_000, stream=True)


def test_the_charge_and_the_write_off_equal_the_bill_and_leaving_never_costs_more(deploy, upstream):
    config = config_for(upstream, price=SHORT | {"above": [{"tokens": THRESHOLD, **LONG}]})
    model = config["models"].pop("m")
    config["upstreams"] = {kind: {"kind": kind, "base_url": upstream.url} for kind in KINDS}
    config["models"] = {kind: model | {"routes": [{"upstream": kind, "model": "inner"}]} for kind in KINDS}
    config["models"] |= {
        f"{kind}-closed": each | {"close_when_left": True} for kind, each in config["models"].items()
    }
    deployment = deploy(config)
    address = httpx.URL(deployment.url)
    endings = set()

    @settings(max_examples=60)
    @given(
        dialect=st.sampled_from(["chat", "messages", "responses", "gemini", "cohere"]),
        kind=st.sampled_from(KINDS),
        words=st.sampled_from([10, 1500, 4000]),
        is_warm=st.booleans(),
        visible=st.integers(1, 6),
        hidden=st.sampled_from([0, 20_000]),
        leaves_after=st.none() | st.integers(0, 12),  # writes; None is before the headers
        reports=st.booleans(),
    )
    def check(dialect, kind, words, is_warm, visible, hidden, leaves_after, reports):
        customer, gate = deployment.customer(), threading.Event()
        path, body = streamed(dialect, kind if reports else f"{kind}-closed", "word " * words)
        cached = words if is_warm and words > 1024 else 0
        used = Tokens(words + 200 - cached, visible + hidden, cached=cached, reasoning=hidden)
        answer = {"text": " cat" * visible, "piece": 4, "usage": used}
        upstream.reset()
        upstream.will(*[Reply(**answer)] * is_warm, Reply(**answer, gate=gate, gate_after=leaves_after))
        if is_warm:
            customer.http.post(path, json=body)

        with closing(http.client.HTTPConnection(address.host, address.port)) as connection:
            connection.request("POST", path, json.dumps(body), {"authorization": f"Bearer {customer.key}"})
            eventually(lambda: len(upstream.requests) > is_warm)
        noticed_the_hang_up(customer)
        if reports:
            gate.set()
        *stayed, row = eventually(lambda: len(log := customer.log()) > is_warm and log)
        gate.set()

        cost, write_off = Decimal(row["cost"]), Decimal(row["write_off"])
        assert [Decimal(each["cost"]) for each in stayed] == [bill_for(used)] * is_warm
        assert 0 < cost + write_off <= bill_for(used)
        if reports:
            assert (cost + write_off, row["usage_source"]) == (bill_for(used), "reported")
        endings.add((row["outcome"], row["usage_source"]))

    check()
    assert {("abandoned", "reported"), ("abandoned", "counted")} <= endings
    assert "Clean" in deployment.run("audit")


class Provider:
    """Does all that a request's limit allows, as a model that is led to, and keeps its own bill."""

    RATES: ClassVar = {"input": "1.25", "cached_input": "0.125", "output": "10"}
    PDF_TOKENS, UNSEEN, WORDS = 270_000, 100_000, 8

    def __init__(self):
        self.bill, self.calls = Decimal(0), 0
        self.gate, self.gate_after, self.searches, self.is_warm = threading.Event(), None, False, False

    def __call__(self, seen):
        body, text = seen.body, seen.content.decode()
        if "embeddings" in seen.path:
            return embed_topics(seen)
        limit, n = (
            body.get("max_completion_tokens") or body.get("max_output_tokens") or 128_000,
            body.get("n", 1),
        )
        words = min(self.WORDS, limit)
        unseen = min(self.UNSEEN, limit - words) if body["model"] == "gpt-5.1" else 0
        prompt = 400 + self.PDF_TOKENS * ("application/pdf" in text)
        cached = prompt * self.is_warm
        used = Tokens(prompt - cached, (words + unseen) * n, cached=cached, reasoning=unseen * n)
        quantities = {"input": used.input, "cached_input": used.cached, "output": used.output}
        self.bill += sum(quantities[name] * Decimal(rate) for name, rate in self.RATES.items()) / 10**6
        self.calls += 1
        calls = [Call("file_search", {"query": "cat"})] * (
            self.searches and '"tool"' not in text and "call_output" not in text and words > 1
        )
        return Reply(
            " cat" * words, piece=4, calls=calls, usage=used, gate=self.gate, gate_after=self.gate_after
        )


class GreedyCaller:
    """Each way of asking gives a function that ends the work early."""

    def __init__(self, customer, model, max_tokens, has_file):
        self.customer, self.http, self.model, self.max_tokens = customer, customer.http, model, max_tokens
        self.text, self.has_file = "word " * 400, has_file

    def _connect(self, path, body):
        address = httpx.URL(self.customer.url)
        connection = http.client.HTTPConnection(address.host, address.port)
        connection.request("POST", path, json.dumps(body), {"x-api-key": self.customer.key})
        return connection

    def _chat(self, **fields):
        content = [
            {"type": "text", "text": self.text},
            *[{"type": "file", "file": {"file_data": PDF}}] * self.has_file,
        ]
        return generation("chat", content, model=self.model, max_tokens=self.max_tokens, **fields)

    def _response(self, **fields):
        content = [
            {"type": "input_text", "text": self.text},
            *[{"type": "input_file", "file_data": PDF}] * self.has_file,
        ]
        turn = [{"role": "user", "content": content}]
        return generation("responses", turn, model=self.model, max_tokens=self.max_tokens, **fields)

    def chat(self, ending, stream, n):
        connection = self._connect(*self._chat(stream=stream, n=n))
        return connection, connection.close

    def search(self, ending, stream, n):
        store = self.http.post("/v1/vector_stores", json={}).json()["id"]
        tools = [{"type": "file_search", "vector_store_ids": [store]}]
        connection = self._connect(*self._response(stream=stream, store=n > 1, tools=tools))
        return connection, connection.close

    def background(self, ending, stream, n):
        path, body = self._response(background=True, stream=stream)
        with self.http.stream("POST", path, json=body) as answer:
            path += f"/resp_{answer.headers['inference-id']}"
        return (
            None,
            lambda: self.http.delete(path) if ending == "deletes" else self.http.post(f"{path}/cancel"),
        )

    def run(self, ending, stream, n):
        assistant = self.http.post("/v1/assistants", json={"model": self.model}).json()["id"]
        body = {"assistant_id": assistant, "thread": {"messages": [{"role": "user", "content": self.text}]}}
        run = self.http.post(
            "/v1/threads/runs", json=body | {"max_completion_tokens": self.max_tokens}
        ).json()
        thread = f"/v1/threads/{run['thread_id']}"
        return (
            None,
            lambda: (
                self.http.delete(thread)
                if ending == "deletes"
                else self.http.post(f"{thread}/runs/{run['id']}/cancel")
            ),
        )

    def batch(self, ending, stream, n):
        path, body = self._chat(n=n)
        lines = [{"custom_id": name, "method": "POST", "url": path, "body": body} for name in "ab"]
        batch = batches.start(self.customer, batches.jsonl(lines))
        path = f"/v1/files/{batch.input_file_id}"
        return (
            None,
            lambda: (
                self.http.delete(path)
                if ending == "deletes"
                else self.http.post(f"/v1/batches/{batch.id}/cancel")
            ),
        )


def test_no_choice_of_a_greedy_caller_s_leads_to_a_write_off(deploy, upstream, monkeypatch):
    monkeypatch.setattr(responses, "MEDIA_TOKENS", Provider.PDF_TOKENS)  # its count agrees with its bill
    config = config_for(
        upstream, "openai", price=Provider.RATES, context_window=400_000, max_output_tokens=128_000
    )
    model = config["models"].pop("m")
    config["models"] = {
        name: model | {"routes": [{"upstream": "scripted", "model": name}]} for name in ("gpt-5.1", "gpt-4.1")
    }
    config["models"]["e"] = {
        "task": "embedding",
        "routes": [{"upstream": "scripted"}],
        "price": {"input": "0"},
    }
    deployment, seen = deploy(config | {"batches": {"discount": "0"}}), set()

    def is_at_work(customer):
        jobs = "select 1 from jobs join teams on teams.id = team_id where teams.name = ? and kind != 'discarded document'"
        with deployment.transaction() as tx:
            return tx.team_named(customer.team).held or tx.one(jobs, customer.team)

    @settings(max_examples=150, phases=[Phase.generate])  # each failure takes ten seconds, too long to shrink
    @given(
        way=st.sampled_from(["chat", "search", "background", "run", "batch"]),
        model=st.sampled_from(["gpt-5.1", "gpt-5.1", "gpt-4.1"]),
        credit=st.sampled_from(["0.0001", "0.01", "0.6", "1000"]),
        budget=st.sampled_from([None, None, "0.01"]),
        max_tokens=st.sampled_from([None, 300, 120_000]),
        n=st.sampled_from([1, 1, 4]),
        flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
        ending=st.sampled_from(["stays", "leaves", "deletes"]),
        after=st.none() | st.integers(0, 12),  # writes; None is before the headers
    )
    def check(way, model, credit, budget, max_tokens, n, flags, ending, after):
        customer = deployment.customer(credit, key_options=("--budget", budget) if budget else ())
        upstream.reset()
        upstream.default = provider = Provider()
        (stream, has_file, provider.is_warm), provider.gate_after, provider.searches = (
            flags,
            after,
            way == "search",
        )
        connection, end = getattr(GreedyCaller(customer, model, max_tokens, has_file), way)(ending, stream, n)
        try:
            eventually(lambda: provider.calls or (customer.log() and not is_at_work(customer)))
            if ending != "stays":
                end()
                noticed_the_hang_up(customer)
        finally:
            provider.gate.set()
        if connection and ending == "stays":
            connection.getresponse().read()
            connection.close()
        eventually(
            lambda: (
                not is_at_work(customer)
                and sum(Decimal(row["cost"]) for row in customer.log()) == provider.bill
            ),
            10,
        )
        assert {row["write_off"] for row in customer.log()} == {"0"}
        assert Decimal(customer.account()["balance"]) == Decimal(credit) - provider.bill >= 0
        seen.update((way, row["outcome"]) for row in customer.log())

    check()
    assert {
        (way, outcome)
        for way in ("chat", "search", "background", "run")
        for outcome in ("completed", "abandoned", "refused")
    } <= seen
    assert "Clean" in deployment.run("audit")


@needs_bubblewrap
@pytest.mark.parametrize("way", ["whole", "stream", "stored", "background", "run"])
def test_the_bill_has_each_call_of_code_whose_result_reached_the_model(deploy, upstream, way):
    used, bill = Tokens(300, 20), []

    def provider(seen):
        bill.append(bill_for(used))
        if told := results(seen):
            bill.extend(Decimal("0.03") for each in told if "was stopped" not in each)
            return Reply(usage=used)
        return replace(python("open('a', 'w').write('a')", "import os; os._exit(1)", "1 / 0"), usage=used)

    config = with_sandbox(upstream)
    config["models"]["m"]["price"], upstream.default = SHORT, provider
    customer, tools = deploy(config).customer(), [{"type": "code_interpreter"}]
    if way == "run":
        assistant = customer.http.post("/v1/assistants", json={"model": "m", "tools": tools}).json()["id"]
        thread = {"messages": [{"role": "user", "content": "Go"}]}
        customer.http.post(
            "/v1/threads/runs", json={"assistant_id": assistant, "thread": thread, "stream": True}
        )
    else:
        fields = {"stream": way in ("stream", "background"), "background": way == "background"}
        customer.ask(
            "responses", tools=tools, store=way in ("stored", "background"), max_tokens=1000, **fields
        )
    assert sum(bill) == 2 * bill_for(used) + Decimal("0.06") == 100 - Decimal(customer.account()["balance"])
    assert [file["filename"] for file in customer.http.get("/v1/files").json()["data"]] == ["a"]
    assert "Clean" in customer.deployment.run("audit")
