"""A training file: checked line by line, and written out again in one plain form."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import orjson

from ...conversation import Json
from ..jsonl import BadLine, lines

ROLES = ("system", "developer", "user", "assistant", "tool")
TEMPLATE_ALLOWANCE = 128  # tokens that a chat template may add to an example, such as a default system prompt
_OTHER_FORMATS = {
    "prompt": "prompt and completion pairs are not supported; write each as messages",
    "preferred_output": "preference pairs are not supported; only supervised fine-tuning is",
    "functions": "functions is not supported; use tools",
}


@dataclass(slots=True)
class Measure:
    """The size of a training file."""

    examples: int = 0
    most_tokens: int = 0  # in one pass; no token is shorter than a byte


def read_examples(source: IO[bytes], *, numbered: bool = False) -> Iterator[Json]:
    """Raises BadRequest for the first fault. `numbered` gives each example its `line`. It blocks."""
    for line in lines(source):
        record = line.record()
        try:
            example = _example(record)
        except ValueError as fault:
            raise BadLine(line.number, str(fault)) from None
        yield example | {"line": line.number} if numbered else example


def write_examples(examples: list[Json], target: IO[bytes], measure: Measure) -> None:
    """Adds them to the file and to its measure. It blocks."""
    for written in map(orjson.dumps, examples):
        target.write(written + b"\n")
        measure.examples += 1
        measure.most_tokens += len(written) + TEMPLATE_ALLOWANCE
    target.flush()


def _example(record: Json) -> Json:
    for field, cause in _OTHER_FORMATS.items():
        if field in record and (field != "prompt" or "messages" not in record):
            raise ValueError(cause)
    messages = [_message(*each) for each in _objects(record.get("messages"), "messages")]
    if not any(message["role"] == "assistant" and message.get("weight", 1) for message in messages):
        raise ValueError("there is no assistant message to learn from")
    if messages[0]["role"] in ("assistant", "tool"):
        raise ValueError("messages[0] must be a system or user message")
    example: Json = {"messages": messages}
    if record.get("tools"):
        for tool, where in _objects(record["tools"], "tools"):
            _function(tool, where)
        example["tools"] = record["tools"]
    if isinstance(parallel := record.get("parallel_tool_calls"), bool):
        example["parallel_tool_calls"] = parallel
    return example


def _objects(value: Any, where: str) -> list[tuple[Json, str]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{where} must be a list of objects")
    return [(item, f"{where}[{index}]") for index, item in enumerate(value)]


def _string(holder: Json, field: str, where: str) -> str:
    if not isinstance(value := holder.get(field), str):
        raise ValueError(f"{where}.{field} must be a string")
    return value


def _function(holder: Json, where: str) -> Json:
    if not isinstance(function := holder.get("function"), dict):
        raise ValueError(f"{where}.function must be an object")
    _string(function, "name", f"{where}.function")
    return function


def _message(message: Json, where: str) -> Json:
    if (role := message.get("role")) not in ROLES:
        raise ValueError(f"{where}.role must be one of {', '.join(ROLES)}")
    if message.get("function_call"):
        raise ValueError(f"{where}.function_call is not supported; use tool_calls")
    plain: Json = {"role": "system" if role == "developer" else role}
    if message.get("tool_calls"):
        if role != "assistant":
            raise ValueError(f"{where}.tool_calls belongs to assistant messages only")
        plain["tool_calls"] = [
            _call(*each) for each in _objects(message["tool_calls"], f"{where}.tool_calls")
        ]
    if message.get("content") is not None or "tool_calls" not in plain:
        plain["content"] = _text(message, where)
    if role == "tool":
        plain["tool_call_id"] = _string(message, "tool_call_id", where)
    if message.get("name") is not None:
        plain["name"] = _string(message, "name", where)
    if (weight := message.get("weight")) is not None:
        if role != "assistant" or weight not in (0, 1):
            raise ValueError(f"{where}.weight must be 0 or 1, on an assistant message")
        plain["weight"] = int(weight)
    return plain


def _text(message: Json, where: str) -> str:
    if not isinstance(message.get("content"), list):
        return _string(message, "content", where)
    parts = _objects(message["content"], f"{where}.content")
    for part, place in parts:
        if part.get("type") != "text":
            raise ValueError(f"{place} is not text, and only text can be trained on")
    return "\n".join(_string(part, "text", place) for part, place in parts)


def _call(call: Json, where: str) -> Json:
    function = _function(call, where)
    arguments = _string(function, "arguments", f"{where}.function")
    try:
        orjson.loads(arguments)
    except ValueError:
        raise ValueError(f"{where}.function.arguments must hold JSON") from None
    return {
        "id": _string(call, "id", where),
        "type": "function",
        "function": {"name": function["name"], "arguments": arguments},
    }
