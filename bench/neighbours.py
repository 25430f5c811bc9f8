"""One team does its worst within the stated limits, while another's small requests are timed."""

import multiprocessing
import random
import socket
import string
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from statistics import median
from typing import Any

import click
import httpx
import orjson

from tests.support.documents import pdf

from . import workloads
from .report import progress, table
from .servers import ROOMY, ROOT, SIZES, Server, manage, tight
from .stress import Harness, peak_mb, reset_peak
from .timed_loop import STRETCHES
from .upstream import script
from .workloads import MODEL

LONGEST_WAIT_MS = 300
LONGEST_WAIT_FOR_LARGEST_MS = 1000  # for bodies over 16 MiB
MOST_MB = 800
KILL_AT_MB = 1500
TIME_CAP = 90  # seconds for any one call
CHAT = "/v1/chat/completions"
TINY = {"role": "user", "content": "a"}
_EMBEDDERS = """
[models.embedder]
task = "embedding"
routes = [{{ upstream = "scripted", model = "scripted" }}]
context_window = 8192
price = {{ input = "0.02" }}

[upstreams.openai]  # which is sent 2,048 inputs at once
kind = "openai"
base_url = "{upstream}/v1"

[models.wide]
task = "embedding"
routes = [{{ upstream = "openai", model = "scripted" }}]
context_window = 8192
price = {{ input = "0.02" }}
"""
_COLUMNS = [
    "One team sends",
    "It gets",
    "Another's median wait, ms",
    "Longest",
    "Loop's longest, CPU ms",
    "Its job, ms",
    "MB",
]

Outcomes = Counter[int | str]
Deeds = dict[str, tuple[Callable[[httpx.Client], Outcomes], Callable[[httpx.Client], None] | None]]


def _post(client: httpx.Client, path: str, body: Any, times: int, at_once: int) -> Outcomes:
    content = body if isinstance(body, bytes) else orjson.dumps(body)
    with ThreadPoolExecutor(at_once) as pool:
        return Counter(pool.map(lambda _: client.post(path, content=content).status_code, range(times)))


def _messages(count: int, times: int, client: httpx.Client) -> Outcomes:
    return _post(client, CHAT, {"model": ROOMY, "max_tokens": 8, "messages": [TINY] * count}, times, times)


def _chat(content: Callable[[], Any], client: httpx.Client, model: str = ROOMY) -> Outcomes:
    messages = [{"role": "system", "content": "Sum up."}, {"role": "user", "content": content()}]
    return _post(client, CHAT, {"model": model, "max_tokens": 8, "messages": messages}, 1, 1)


def _words() -> str:
    return "some words. " * 5_000_000


def _base64(size: int, signs: str = "+/") -> str:
    return "iVBORw0K" + f"Ab{signs}" * (size // 4)


def _pictures(count: int) -> list[Any]:
    url = f"data:image/png;base64,{_base64(60_000_000 // count)}"
    return [{"type": "image_url", "image_url": {"url": url}}] * count


def _other_dialects(client: httpx.Client) -> Outcomes:
    """One at a time: 60 MB of text in each, and then a picture of that size."""
    outcomes = Outcomes()
    for is_text in (True, False):
        text, data = _words(), _base64(60_000_000)
        source = {"type": "base64", "media_type": "image/png", "data": data}
        url, blob = (
            f"data:image/png;base64,{data}",
            {"mimeType": "image/png", "data": _base64(len(data), "-_")},
        )
        for path, field, picture in (
            ("/v1/messages", "messages", {"type": "image", "source": source}),
            ("/v1/responses", "input", {"type": "input_image", "image_url": url}),
            ("/v2/chat", "messages", {"type": "image_url", "image_url": {"url": url}}),
        ):
            body = {"model": ROOMY, field: [{"role": "user", "content": text if is_text else [picture]}]}
            outcomes += _post(client, path, body | ({"max_tokens": 8} if field == "messages" else {}), 1, 1)
        contents = [{"parts": [{"text": text} if is_text else {"inlineData": blob}]}]
        outcomes += _post(client, f"/v1beta/models/{ROOMY}:generateContent", {"contents": contents}, 1, 1)
    return outcomes


def _long_answers(client: httpx.Client) -> Outcomes:
    return _post(client, "/v1/embeddings", {"model": "wide", "input": ["a"] * 2048, "dimensions": 3072}, 2, 2)


def _empty_objects(client: httpx.Client) -> Outcomes:
    body = b'{"model":"%b","messages":[%b],"x":[' % (ROOMY.encode(), orjson.dumps(TINY))
    return _post(client, CHAT, body + b"{}," * 20_000_000 + b"{}]}", 2, 2)


def _token_ids(client: httpx.Client) -> Outcomes:
    body = {"model": "embedder", "input": [list(range(10_000, 11_024))] * 2048}
    return _post(client, "/v1/embeddings", body, 2, 2)


def _random_letters(client: httpx.Client) -> Outcomes:
    text = "".join(random.Random(0).choices(string.ascii_lowercase, k=10**6))
    body = {"model": MODEL, "messages": [{"role": "user", "content": text}]}
    return _post(client, "/v1/messages/count_tokens", body, 10, 10)


def _unfinished(client: httpx.Client) -> Outcomes:
    head = f"POST {CHAT} HTTP/1.1\r\nhost: x\r\nauthorization: {client.headers['authorization']}\r\n"
    body = f'{head}content-length: 59000100\r\n\r\n{{"x":"'.encode() + b"a" * 59_000_000

    def send(data: bytes) -> int | str:
        with socket.create_connection(("127.0.0.1", client.base_url.port), TIME_CAP) as connection:
            connection.sendall(data)
            return int(answer.split()[1]) if (answer := connection.recv(100)) else "closed"

    with ThreadPoolExecutor(12) as pool:
        return Counter(pool.map(send, [*[body] * 10, head.encode(), b""]))


def _slow_pdfs(client: httpx.Client) -> Outcomes:
    content = pdf(*["word"] * 4000)
    return Counter(_index(client, "slow.pdf", content)[1] for _ in range(2))


def _waiting_runs(client: httpx.Client) -> Outcomes:
    return Counter(_run(client, script(2, 15))[1] for _ in range(256))


def _refusals(client: httpx.Client) -> Outcomes:
    return _post(client, CHAT, {"model": "none", "messages": [TINY]}, 2000, 16)


def _index(client: httpx.Client, name: str, content: bytes) -> tuple[str, str]:
    """The path of a file that is being indexed, and its status."""
    file = client.post("/v1/files", files={"file": (name, content)}, data={"purpose": "assistants"}).json()
    files = f"/v1/vector_stores/{client.post('/v1/vector_stores', json={}).json()['id']}/files"
    return f"{files}/{file['id']}", client.post(files, json={"file_id": file["id"]}).json()["status"]


def _run(client: httpx.Client, text: str) -> tuple[str, str]:
    assistant = client.post("/v1/assistants", json={"model": MODEL}).json()
    body = {"assistant_id": assistant["id"], "thread": {"messages": [{"role": "user", "content": text}]}}
    run = client.post("/v1/threads/runs", json=body).json()
    return f"/v1/threads/{run['thread_id']}/runs/{run['id']}", run["status"]


def _complete(start: Callable[[httpx.Client], tuple[str, str]], client: httpx.Client) -> None:
    (path, status), give_up_at = start(client), time.monotonic() + TIME_CAP
    while status in ("queued", "in_progress") and time.monotonic() < give_up_at:
        time.sleep(0.02)
        status = client.get(path).json()["status"]
    if status != "completed":
        raise click.ClickException(f"the other team's job is {status}")


def _prompts_of_16_mib(client: httpx.Client) -> Outcomes:
    return sum((_chat(lambda: "a word" * (2**24 // 6 - 100), client) for _ in range(4)), Outcomes())


def _items_with_ids(client: httpx.Client) -> Outcomes:
    path = f"/v1/conversations/{client.post('/v1/conversations', json={}).json()['id']}/items"
    batches = ([TINY | {"id": f"msg_{n}_{i}"} for i in range(100)] for n in range(200))
    return Outcomes(client.post(path, json={"items": items}).status_code for items in batches)


def _stored_conversation(client: httpx.Client) -> Outcomes:
    items = [{"role": "user", "content": "a word" * 2_500_000}] * 2
    named = client.post("/v1/conversations", json={"items": items}).json()["id"]
    body = {"model": ROOMY, "input": "Hi", "conversation": named, "max_output_tokens": 16}
    return _post(client, "/v1/responses", body, 80, 80)


# What the one team does, and the other's job that is then timed. Those that leave work running come last.
FLOODS: Deeds = {
    "A million messages, twice": (partial(_messages, 10**6, 2), None),
    "39,000 messages, six times": (partial(_messages, 39_000, 6), None),
    "A 16 MiB prompt, four times": (_prompts_of_16_mib, None),
    "Items with ids, for a conversation of 20,000": (_items_with_ids, None),
    "60 MB of `{}`, twice": (_empty_objects, None),
    "Ten 1 MB texts of random letters to count": (_random_letters, None),
    "Ten unfinished 59 MB bodies, half a header, silence": (_unfinished, None),
    "2,000 refused requests": (_refusals, None),
    "256 waiting runs": (_waiting_runs, partial(_complete, partial(_run, text=script(1, 0)))),
    "Two slow PDFs": (_slow_pdfs, partial(_complete, partial(_index, name="a.txt", content=b"hello world"))),
}
LARGEST_BODIES: Deeds = {
    "A 60 MB prompt": (partial(_chat, _words), None),
    "A 60 MB prompt that must be counted": (partial(_chat, _words, model=MODEL), None),
    "60 MB of Chinese": (partial(_chat, lambda: "漢字" * 10_000_000), None),
    "60 MB of emoji": (partial(_chat, lambda: "😀" * 15_000_000), None),
    "60 MB of English and one emoji": (partial(_chat, lambda: _words() + "😀"), None),
    "60 MB of escapes": (partial(_chat, lambda: 'a\n"' * 12_000_000), None),
    "60 MB in 25,000 texts": (
        partial(_chat, lambda: [{"type": "text", "text": "a word" * 400}] * 25_000),
        None,
    ),
    "60 MB in a field of the wrong type": (
        partial(_chat, lambda: [{"type": "text", "text": [_words()]}]),
        None,
    ),
    "2,048 inputs of 1,024 token ids, twice": (_token_ids, None),
    "2,048 vectors of 3,072 floats to fetch, twice": (_long_answers, None),
    "A stored 30 MB conversation, named 80 times": (_stored_conversation, None),
    "A 60 MB picture": (partial(_chat, partial(_pictures, 1)), None),
    "Twenty 3 MB pictures": (partial(_chat, partial(_pictures, 20)), None),
    "60 MB of text, then of picture, in four more dialects": (_other_dialects, None),
}


def _client(url: str, key: str) -> httpx.Client:
    headers = {"authorization": f"Bearer {key}"}
    return httpx.Client(base_url=url, headers=headers, timeout=TIME_CAP, trust_env=False)


def _do(name: str, url: str, key: str) -> Outcomes:
    with _client(url, key) as client:
        return (FLOODS | LARGEST_BODIES)[name][0](client)


@contextmanager
def _memory_cap(gateway: Server) -> Iterator[None]:
    def watch() -> None:
        with suppress(OSError, IndexError):  # the gateway has ended
            while not done.wait(0.05):
                if peak_mb(gateway) > KILL_AT_MB:
                    gateway.process.kill()

    done = threading.Event()
    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        done.set()


def _milliseconds(work: Callable[[], None]) -> float:
    started = time.monotonic()
    work()
    return 1000 * (time.monotonic() - started)


def neighbours(harness: Harness) -> None:
    missed = []
    for deeds, longest_wait_ms in ((FLOODS, LONGEST_WAIT_MS), (LARGEST_BODIES, LONGEST_WAIT_FOR_LARGEST_MS)):
        rounds, rows = [_on_one_worker(harness, deeds) for _ in range(harness.rounds)], []
        for name in deeds:
            answers, *figures = zip(*(each[name] for each in rounds), strict=True)
            usual, longest, stretch, job, peak = (None if None in each else median(each) for each in figures)
            rows.append([name, answers[-1], usual, longest, stretch, job, peak])
            if longest > longest_wait_ms or peak > MOST_MB:
                missed.append(name)
        table("A greedy neighbour", _COLUMNS, rows)
    if missed:
        raise click.ClickException(f"over the longest wait, or {MOST_MB} MB: {'; '.join(missed)}")


def _on_one_worker(harness: Harness, deeds: Deeds) -> dict[str, tuple[Any, ...]]:
    gateway, found = harness.set_up(), {}
    with (gateway.folder / "tollway.toml").open("a") as config:
        config.write(_EMBEDDERS.format(upstream=harness.upstream.url))
    manage(gateway, "teams", "create", "greedy", "--credit=1000")
    key = manage(gateway, "keys", "create", "--team=greedy").strip()
    gateway.command[:3] = [sys.executable, "-P", str(ROOT / "bench" / "timed_loop.py")]
    stretches = gateway.folder / STRETCHES
    with ExitStack() as stack:
        # In a process of its own, so that making its requests delays no timed one.
        greedy = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("fork")))
        greedy.submit(int).result()
        stack.enter_context(gateway)
        stack.enter_context(_memory_cap(gateway))
        other = stack.enter_context(_client(gateway.url, gateway.headers["authorization"].split()[1]))
        gateway.ask(workloads.agent(model=tight(SIZES[0])))  # loads the tokenizer
        for name, (_, job) in deeds.items():
            reset_peak(gateway)
            stretches.write_text("")
            deed, waits = greedy.submit(_do, name, gateway.url, key), list[float]()
            while not deed.done() or len(waits) < 20:
                waits.append(_milliseconds(partial(gateway.ask, workloads.small())))  # raises unless right
                time.sleep(0.01)
            answers = ", ".join(f"{count} {outcome}" for outcome, count in deed.result().most_common())
            job_ms = _milliseconds(partial(job, other)) if job else None
            stretch, peak = max(map(int, stretches.read_text().split()), default=0), peak_mb(gateway)
            found[name] = answers, median(waits), max(waits), stretch, job_ms, peak
            progress(f"{name}: the other waited {max(waits):.0f} ms")
    return found
