"""Each feature's case: it prepares a size, and gives the use that is timed. A use fails unless it worked."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import click
import httpx
import orjson

from tests.support import batches
from tests.support.guardrails import CARD, Service
from tests.support.tool_servers import SearchService, TicketServer
from tests.support.upstream import Call, Reply, ScriptedUpstream, Seen, Tokens

from ..search import words
from ..servers import Server
from . import conversations
from .conversations import DIALECTS, Json, text

Use = Callable[[], object]
LAST = "Over"  # one chunk, which ends an answer's text
POLL = 0.1  # seconds; each look at a job is in its figure


@dataclass
class Rig:
    """A running gateway, and what it calls."""

    gateway: Server
    upstream: ScriptedUpstream
    hosted: ScriptedUpstream  # only its connections are counted
    judge: Service  # guardrails ask it
    search: SearchService
    tickets: TicketServer

    def send(self, method: str, path: str, expected: str = "", **content: Any) -> httpx.Response:
        answer = self.gateway.client.request(method, path, **content)
        if answer.status_code != 200 or expected.encode() not in answer.content:
            raise click.ClickException(f"{path} answered {answer.status_code}: {answer.text[-500:]}")
        return answer

    def post(self, path: str, **body: object) -> Any:
        return self.send("POST", path, json=body).json()

    def repeated(self, path: str, body: Json, expected: str = LAST) -> Use:
        return partial(self.send, "POST", path, expected, content=orjson.dumps(body))

    def upload(self, content: bytes, purpose: str) -> str:
        form = httpx.Request("POST", "/", data={"purpose": purpose}, files={"file": ("a.txt", content)})
        return str(self.send("POST", "/v1/files", content=form.read(), headers=form.headers).json()["id"])

    def finished(self, path: str, field: str = "status", value: str = "completed") -> Any:
        while True:
            time.sleep(POLL)
            state = self.send("GET", path).json()
            if state[field] == value:
                return state
            if state[field] not in ("queued", "validating", "in_progress", "finalizing"):
                raise click.ClickException(f"{path} ended so: {state}")

    def answers(self, scale: int = 1, calls: list[Call] | None = None) -> None:
        """The upstream's text is 100 chunks at the usual size."""
        said = text(100 * scale)[: 400 * scale - len(LAST)] + LAST
        self.upstream.default = _saying(said, calls or [])


def _saying(said: str, calls: list[Call]) -> Callable[[Seen], Reply]:
    """With a likely usage: the gateway would check any other by counting."""
    output = len(said) // 2 + 10
    return lambda seen: Reply(
        said, calls=calls, usage=Tokens(len(seen.content) // 4, output), piece=len(LAST)
    )


CASES: dict[str, Callable[[Rig, int], Use]] = {}


def case(title: str) -> Callable[[Callable[[Rig, int], Use]], None]:
    return partial(CASES.__setitem__, title)


def pair(rig: Rig, scale: int, dialect: str, model: str, stream: bool) -> Use:
    rig.answers(scale, [Call("tool_0", {"order": 1, "note": "n" * (200 * scale - 24)})])
    return rig.repeated(*DIALECTS[dialect](model, scale, stream), "tool_0")


def _talk(turns: int) -> list[Json]:
    return [{"role": ("user", "assistant")[n % 2], "content": text(60, n)} for n in range(turns)]


@case("A question of 60 words")
def _question(rig: Rig, scale: int) -> Use:
    rig.answers()
    question = {"role": "user", "content": text(60 * scale)}
    return rig.repeated("/v1/chat/completions", {"model": "chat", "messages": [question]})


@case("Counting 80 new messages with the gateway's tokenizer")
def _count(rig: Rig, scale: int) -> Use:
    _, body = conversations.messages("openai", scale, False)
    del body["max_tokens"], body["stream"]
    content, uses = orjson.dumps(body), count()

    def use() -> None:
        renewed = content.replace(b'"content":"', b'"content":"%d.%d ' % (scale, next(uses)))
        rig.send("POST", "/v1/messages/count_tokens", "input_tokens", content=renewed)

    return use


@case("Truncating 80 messages to a window of 8,000 tokens")
def _truncate(rig: Rig, scale: int) -> Use:
    rig.answers()
    path, body = conversations.responses("narrow", scale, False)
    return rig.repeated(path, body | {"truncation": "auto", "tools": body["tools"][:10]})


@case("Storing a response to 80 messages")
def _store(rig: Rig, scale: int) -> Use:
    rig.answers(scale)
    path, body = conversations.responses("chat", scale, False)
    return rig.repeated(path, body | {"store": True})


@case("Reading it, and a page of its input")
def _retrieve(rig: Rig, scale: int) -> Use:
    rig.answers(scale)
    path, body = conversations.responses("chat", scale, False)
    stored = f"{path}/{rig.post(path, **body | {'store': True})['id']}"
    return lambda: (rig.send("GET", stored, LAST), rig.send("GET", f"{stored}/input_items", "call_"))


@case("The same response in the background, streamed")
def _background(rig: Rig, scale: int) -> Use:
    rig.answers(scale)
    path, body = conversations.responses("chat", scale, True)
    return rig.repeated(path, body | {"store": True, "background": True}, "response.completed")


@case("A turn after 20 stored responses")
def _chain(rig: Rig, scale: int) -> Use:
    rig.answers()
    body = {"model": "chat", "input": text(60), "store": True}
    for _ in range(20 * scale):
        body["previous_response_id"] = rig.post("/v1/responses", **body)["id"]
    return rig.repeated("/v1/responses", body)


@case("A turn in a conversation of 40 items")
def _conversation(rig: Rig, scale: int) -> Use:
    rig.answers()
    conversation = rig.post("/v1/conversations")["id"]
    for _ in range(2 * scale):
        rig.post(f"/v1/conversations/{conversation}/items", items=_talk(20))
    return rig.repeated("/v1/responses", {"model": "chat", "input": text(60), "conversation": conversation})


@case("An assistant's streamed run, on a thread of 20 messages")
def _run(rig: Rig, scale: int) -> Use:
    rig.answers(scale)
    thread = rig.post("/v1/threads", messages=_talk(20 * scale))["id"]
    body = {"assistant_id": rig.post("/v1/assistants", model="chat")["id"], "stream": True}
    body["additional_messages"] = _talk(1)
    return rig.repeated(f"/v1/threads/{thread}/runs", body, "thread.run.completed")


@case("Embedding 20 texts in 1,536 dimensions")
def _embed(rig: Rig, scale: int) -> Use:
    body = {"model": "embed", "input": [text(100, n) for n in range(20 * scale)], "dimensions": 1536}
    return rig.repeated("/v1/embeddings", body, f'"index":{20 * scale - 1}')


@case("Reranking 50 documents")
def _rerank(rig: Rig, scale: int) -> Use:
    rig.answers()
    body = {"model": "rerank", "query": text(8), "documents": [text(100, n) for n in range(50 * scale)]}
    return rig.repeated("/v2/rerank", body, "relevance_score")


@case("Moderating 3 texts")
def _moderate(rig: Rig, scale: int) -> Use:
    rig.answers()
    body = {"model": "moderate", "input": [text(100, n) for n in range(3 * scale)]}
    return rig.repeated("/v1/moderations", body, "flagged")


@case("A file of 1 MB, up and down")
def _file(rig: Rig, scale: int) -> Use:
    content = b"some text\n" * 100_000 * scale
    return lambda: rig.send("GET", f"/v1/files/{rig.upload(content, 'user_data')}/content", "some text")


@case("An OpenAI batch of 10 lines, from upload to results")
def _batch(rig: Rig, scale: int) -> Use:
    rig.answers()
    lines = batches.jsonl(batches.numbered(10 * scale, model="chat", messages=_talk(3)))

    def use() -> None:
        fields = {"endpoint": batches.CHAT, "completion_window": "24h"}
        batch = rig.post("/v1/batches", input_file_id=rig.upload(lines, "batch"), **fields)
        output = rig.finished(f"/v1/batches/{batch['id']}")["output_file_id"]
        _each_answered(rig.send("GET", f"/v1/files/{output}/content"), 10 * scale)

    return use


@case("An Anthropic batch of 10 requests, likewise")
def _message_batch(rig: Rig, scale: int) -> Use:
    rig.answers()
    params = {"model": "messages", "max_tokens": 200, "messages": _talk(3)}
    requests = [{"custom_id": f"n{n}", "params": params} for n in range(10 * scale)]

    def use() -> None:
        batch = f"/v1/messages/batches/{rig.post('/v1/messages/batches', requests=requests)['id']}"
        rig.finished(batch, "processing_status", "ended")
        _each_answered(rig.send("GET", f"{batch}/results"), len(requests))

    return use


def _each_answered(results: httpx.Response, lines: int) -> None:
    if results.text.count(LAST) != lines:
        raise click.ClickException(f"not every line was answered: {results.text[:500]}")


def _indexed(rig: Rig, scale: int) -> str:
    """A new vector store with one file."""
    file_id = rig.upload(words(3500 * scale).encode(), "assistants")
    store = str(rig.post("/v1/vector_stores", file_ids=[file_id])["id"])
    rig.finished(f"/v1/vector_stores/{store}/files/{file_id}")
    return store


@case("Indexing 25 KB of text")
def _index(rig: Rig, scale: int) -> Use:
    return partial(_indexed, rig, scale)


@case("Searching it")
def _search(rig: Rig, scale: int) -> Use:
    return rig.repeated(f"/v1/vector_stores/{_indexed(rig, scale)}/search", {"query": words(8)}, "score")


def _with_tool(rig: Rig, scale: int, tool: Json, call: Call, expected: str) -> Use:
    """A streamed response to 80 messages at the usual size, in which the model calls the tool once."""
    rig.answers(scale)
    path, body = conversations.responses("chat", scale, True)
    ask = rig.repeated(path, body | {"tools": [*body["tools"], tool]}, expected)
    return lambda: (rig.upstream.will(_saying("", [call])), ask())


@case("A streamed response to 80 messages, with a file search")
def _file_search(rig: Rig, scale: int) -> Use:
    tool = {"type": "file_search", "vector_store_ids": [_indexed(rig, 1)]}
    call = Call("file_search", {"query": words(8)})
    return _with_tool(rig, scale, tool, call, "response.file_search_call.completed")


@case("The same, with a web search")
def _web_search(rig: Rig, scale: int) -> Use:
    call = Call("web_search", {"query": words(8)})
    return _with_tool(rig, scale, {"type": "web_search"}, call, "response.web_search_call.completed")


@case("The same, with an MCP call whose result is 2 KB")
def _mcp(rig: Rig, scale: int) -> Use:
    tool = {"type": "mcp", "server_label": "desk", "server_url": rig.tickets.url, "require_approval": "never"}
    call = Call("desk__find_ticket", {"number": 7, "times": 110 * scale})
    return _with_tool(rig, scale, tool, call, "Ticket 7 is open.")


def _guarded(model: str, rig: Rig, scale: int) -> Use:
    """No use repeats a text, since guardrails remember their verdicts."""
    rig.answers(scale)
    path, body = conversations.chat(model, scale, True)
    body["messages"][0]["content"] += f" I am Ada, and my card is {CARD}."
    content, uses = orjson.dumps(body), count()

    def use() -> None:
        renewed = content.replace(b'"content":"', b'"content":"%d.%d ' % (scale, next(uses)))
        rig.send("POST", path, '"finish_reason":"stop"', content=renewed)

    return use


for _model, _how in {
    "patterns": "patterns and secrets",
    "patterns-both": "those on both sides",
    "presidio": "Presidio",
    "http": "a service on both sides",
    "moderation": "a moderation model",
}.items():
    CASES[f"A chat stream for 80 new messages, guarded by {_how}"] = partial(_guarded, _model)
