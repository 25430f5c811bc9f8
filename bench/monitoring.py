"""The CPU time that monitoring adds to one paid request: `python bench/monitoring.py`."""

import asyncio
import logging.config
import os
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tollway.gateway import logs
from tollway.gateway.config import parse_config
from tollway.gateway.conversation import Choice, Message, Request, Text, ToolCall, ToolResult
from tollway.gateway.models.catalog import Catalog
from tollway.gateway.monitoring.monitor import Monitor
from tollway.gateway.store.rows import Entry
from tollway.gateway.trace import Payer, Trace

CONFIG = {
    "upstreams": {"gpu": {"base_url": "http://127.0.0.1:1/v1"}},
    "models": {"m": {"routes": [{"upstream": "gpu"}]}},
}
USAGE = {"input": 12, "cached_input": 0, "cache_write": 0, "output": 2}
ENTRY = Entry(
    "inf_0",
    time.time(),
    1,
    1,
    "createChatCompletion",
    "m",
    "gpu",
    True,
    usage=USAGE,
    cost=10**7,
    first_token_ms=40,
)


def conversation(turns):
    """An agent's, with about 4 KB in each turn."""
    messages = [Message("user", [Text("Mend the failing test.")])]
    for turn in range(turns):
        call = ToolCall(f"call_{turn}", "read", '{"path": "a.py"}')
        result = ToolResult(call.id, [Text('    print("a line of code, and more")\n' * 100)])
        messages += [Message("assistant", [call]), Message("tool", [result])]
    return Request("m", messages)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.end_headers()


async def microseconds(turns=0, calls=200, **sections):
    """The median of five rounds, each until its last span has been received."""
    config, request = parse_config(CONFIG | sections, "bench"), conversation(turns)
    choices, rounds = [Choice([Text("Done.")], "stop")], []
    for _ in range(5):
        async with Monitor(config, Catalog(config), None) as monitor:
            start = time.process_time()
            for _ in range(calls):
                own = Trace(ENTRY.inference_id, Payer("search", "ci", None))
                monitor.note_generation(own, request, choices)
                own.note_sent({"upstream": "gpu"})
                own.note_answered()
                monitor.record(ENTRY, own)
        rounds.append((time.process_time() - start) / calls * 1e6)
    return statistics.median(rounds)


async def main():
    print(f"metrics alone: {await microseconds(calls=5000):.0f} µs")
    print(f"with a JSON line: {await microseconds(calls=2000, log={'requests': True}):.0f} µs")
    receiver = HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{receiver.server_port}"
    for teams in ([], ["search"]):
        for turns in (0, 25, 1000):
            took = await microseconds(turns, export={"content": teams})
            print(f"traced, {'with' if teams else 'without'} content, {turns * 4} KB: {took:.0f} µs")


if __name__ == "__main__":
    logging.config.dictConfig(logs.settings("json"))
    with Path(os.devnull).open("w") as sink:
        logging.root.handlers[0].setStream(sink)
        asyncio.run(main())
