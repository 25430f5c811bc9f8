"""A gateway with guardrails and a model for each protocol and task, and the services that guardrails ask."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .conformance import OTHER_TASKS
from .gateway import PRICE

CARD = "4929-1111-2222-3333"
CARDS = {"kind": "patterns", "patterns": {"CARD": r"\d{4}(-\d{4}){3}"}}
PLACEHOLDER = re.compile(r"[A-Z][A-Z_]*_[0-9a-f]{12}")
# By the dialect that each is native to.
KINDS = {
    "m": "vllm",
    "chat": "openai",
    "responses": "openai-responses",
    "messages": "anthropic",
    "gemini": "gemini",
    "cohere": "cohere",
}


def guarded_config(upstream, **guardrails):
    upstreams = {
        name: {"kind": kind, "base_url": upstream.origin, "probe": False} for name, kind in KINDS.items()
    }
    upstreams["plain"] = {"base_url": upstream.url, "probe": False}
    fees = {"per_web_search": "0.01", "per_code_execution": "0.01"}
    models = {
        name: {
            "routes": [{"upstream": name, "model": "inner"}],
            "context_window": 400_000,
            "price": PRICE | fees,
        }
        for name in KINDS
    }
    for task, price in OTHER_TASKS.items():
        models[task] = {
            "task": task,
            "price": price,
            "routes": [{"upstream": "plain"}],
            "extra_fields": ["note"],
        }
    routing = {"retries": 0, "failures_before_cooldown": 10**6}
    return {"upstreams": upstreams, "models": models, "routing": routing, "guardrails": guardrails}


def sent(upstream):
    """All that has reached it, counts included."""
    seen = [*upstream.requests, *upstream.side_requests]
    return "\n".join(f"{each.path} {each.headers} {each.content.decode() or each.body}" for each in seen)


def placeholders(upstream):
    return PLACEHOLDER.findall(upstream.requests[-1].content.decode())


class Service:
    """Answers each POST by `answer`, a function from the path and the body to a status and a body."""

    def __init__(self, answer):
        self.answer, self.bodies, self.headers = answer, [], []
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                service.bodies.append(body)
                service.headers.append(self.headers)
                status, reply = service.answer(self.path, body)
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a gateway that has given up
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def presidio(path, body):
    """It knows a name only after "I am", as a real one misses some in other contexts."""
    if path != "/analyze":
        return 404, {"error": "not found"}
    if not (body.get("text") and body.get("language")):
        return 500, {"error": "No text provided"}
    return 200, list(map(_names, body["text"])) if isinstance(body["text"], list) else _names(body["text"])


def _names(text):
    found = re.finditer(r"(?<=I am )[A-Z]\w+( [A-Z]\w+)?", text)
    return [{"entity_type": "PERSON", "start": m.start(), "end": m.end(), "score": 0.85} for m in found]


def vendor(path, body):
    """LiteLLM's generic API. It blocks "forbidden", and the tool `wipe`, and rewrites "darn"."""
    if path != "/beta/litellm_basic_guardrail_api":
        return 404, {"detail": "Not Found"}
    if body["input_type"] not in ("request", "response") or not isinstance(body["request_data"], dict):
        return 422, {"detail": "invalid"}
    names = [each["function"]["name"] for each in (body["tools"] or []) + (body["tool_calls"] or [])]
    if "forbidden" in " ".join(body["texts"]) or "wipe" in names:
        return 200, {"action": "BLOCKED", "blocked_reason": "against policy 7"}
    texts = [text.replace("darn", "[REDACTED]") for text in body["texts"]]
    return 200, {"action": "NONE"} if texts == body["texts"] else {
        "action": "GUARDRAIL_INTERVENED",
        "texts": texts,
    }
