"""The requests that are sent, and what each answer must hold."""

import random
from dataclasses import dataclass
from typing import Any

import orjson

from .upstream import ANSWER, PIECE, TURN_CHUNKS, script

MODEL = "bench"
CLAUDE = "bench-claude"  # on an upstream of Anthropic's kind
KB = 1000
TOOLS = 20
ROUNDS_OF_CALLS = 18  # of two messages each; with a system prompt and three turns of talk, 40 messages
_WORDS = """the a of to in is for with return if else self def class import value name path file line test
error result config request None True ( ) : = == , . [ ] 0 1 42 "text" # list index update naïve""".split()  # noqa: SIM905

Json = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    """One request to send many times, and what each answer must hold."""

    title: str
    body: bytes
    path: str = "/v1/chat/completions"
    connections: int = 50
    expected: str = ANSWER
    pieces: int = 1  # how often an answer holds the expected text
    is_per_piece: bool = False  # CPU time is given for each of those, and not for the request
    model: str = MODEL

    @property
    def units(self) -> int:
        return self.pieces if self.is_per_piece else 1


def small() -> Workload:
    question = {"role": "user", "content": "What is the capital of France?"}
    return Workload("Small chat request", _body(MODEL, messages=[question]))


def stream(chunks: int = 200, pause: float = 0.005, connections: int = 20, padding: int = 0) -> Workload:
    body = _body(MODEL, messages=[{"role": "user", "content": script(chunks, pause, padding)}], stream=True)
    return Workload(
        "Streamed chunk", body, connections=connections, expected=PIECE, pieces=chunks, is_per_piece=True
    )


def agent(size: int = 100 * KB, model: str = MODEL, connections: int = 50) -> Workload:
    """A larger request has more turns of the same length, as a longer session does."""
    session = _Session(size)
    messages: list[Json] = [{"role": "system", "content": session.system}, *session.opening]
    for call_id, name, arguments, result in session.calls:
        function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
        call = {"id": call_id, "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": "I will read it.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    tools = [
        {"type": "function", "function": {"name": name, "description": about, "parameters": schema}}
        for name, about, schema in session.tools
    ]
    body = _body(model, messages=messages, tools=tools)
    return Workload("100 KB agent request", body, connections=connections)


def messages() -> Workload:
    body = _body(MODEL, **_as_messages(_Session(100 * KB)))
    return Workload("100 KB Messages request to a chat upstream", body, "/v1/messages")


def small_messages() -> Workload:
    body = _body(CLAUDE, messages=[{"role": "user", "content": "What is the capital of France?"}])
    return Workload("Small Messages request", body, "/v1/messages", model=CLAUDE)


def turn() -> Workload:
    """A coding agent's: over 400 KB with 120 calls to its own provider, answered by a stream."""
    fields = _as_messages(_Session(423 * KB, calls=120))
    fields["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    body = _body(CLAUDE, **fields, stream=True)
    return Workload("A whole turn", body, "/v1/messages", 20, PIECE, TURN_CHUNKS, model=CLAUDE)


def _as_messages(session: "_Session") -> Json:
    turns = list(session.opening)
    for call_id, name, arguments, result in session.calls:
        call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        turns += [
            {"role": "assistant", "content": [{"type": "text", "text": "I will read it."}, call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
        ]
    tools = [
        {"name": name, "description": about, "input_schema": schema} for name, about, schema in session.tools
    ]
    return {"system": session.system, "messages": turns, "tools": tools}


COMPARED = {
    "small": small,
    "agent": agent,
    "stream": stream,
    "messages": messages,
    "small-messages": small_messages,
    "turn": turn,
}


class _Session:
    """A coding agent's conversation of about `size` bytes, in no dialect."""

    def __init__(self, size: int, calls: int | None = None) -> None:
        self._random = random.Random(0)
        self.system = self._text(8 * KB)
        self.opening: list[Json] = [
            {"role": role, "content": self._text(300)} for role in ("user", "assistant", "user")
        ]
        self.tools = [(f"tool_{number}", self._text(400), self._schema()) for number in range(TOOLS)]
        count = calls or ROUNDS_OF_CALLS * size // (100 * KB)
        each = (size - 30 * KB) // count - 400  # less what the rest and the JSON take
        self.calls = [
            (f"call_{number}", f"tool_{number % TOOLS}", {"path": f"src/{number}.py"}, self._text(each))
            for number in range(count)
        ]

    def _schema(self) -> Json:
        fields = {"path": "string", "pattern": "string", "limit": "integer", "recursive": "boolean"}
        properties = {name: {"type": kind, "description": self._text(80)} for name, kind in fields.items()}
        return {"type": "object", "properties": properties, "required": ["path"]}

    def _text(self, length: int) -> str:
        lines = (" ".join(self._random.choices(_WORDS, k=12)) for _ in range(length // 25))
        return "\n".join(lines)[:length]


def _body(model: str, **fields: object) -> bytes:
    return orjson.dumps({"model": model, "max_tokens": 1024, **fields})
