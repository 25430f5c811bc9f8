"""A chat, Messages and embedding upstream that never waits. A chat stream's last message is its script."""

import asyncio
from array import array
from base64 import b64encode
from typing import Any

import orjson
from starlette.types import Receive, Scope, Send

ANSWER = "The capital of France is Paris."
PIECE = "morsel"
TURN_CHUNKS, TURN_PAUSE = 200, 0.005  # of a Messages stream
UNPARSED = 20_000_000  # bytes; to join or parse more would keep the timed requests waiting here
_HEAD = {"id": "chatcmpl-1", "created": 1_800_000_000, "model": "scripted"}
_counts = {"open": 0, "most_open": 0, "bytes_sent": 0}  # of streams


def script(chunks: int, pause: float, padding: int = 0) -> str:
    return f"{chunks} {pause} {padding}"


async def read_body(receive: Receive) -> tuple[bytes, int]:
    """With its size. Of one that is too long to parse, only the two ends."""
    parts: list[bytes] = []
    size, has_more = 0, True
    while has_more:
        message = await receive()
        parts.append(message.get("body", b""))
        size, has_more = size + len(parts[-1]), message.get("more_body", False)
        if size >= UNPARSED:
            del parts[2:-2]
    return b"".join(parts), size


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    raw, size = await read_body(receive)
    if scope["path"] in ("/counts", "/health"):  # vllm-router asks for the second
        return await _send_json(send, 200, _counts)
    if scope["path"] == "/v1/embeddings":
        body = orjson.loads(raw)
        vectors = [{"embedding": _vector(body)}] * len(body["input"])
        return await _send_json(send, 200, {"data": vectors, "usage": _usage(size // 6, 0)})
    if scope["path"] == "/v1/messages":
        return await _message(send, orjson.loads(raw), size // 4)
    if scope["path"] != "/v1/chat/completions":
        return await _send_json(send, 404, {"error": {"message": "no such route"}})
    body, prompt_tokens = orjson.loads(raw) if size < UNPARSED else _stand_in(raw), size // 4
    if body.get("stream"):
        chunks, pause, padding = body["messages"][-1]["content"].split()
        return await _stream(receive, send, prompt_tokens, int(chunks), float(pause), int(padding))
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
    answer = {**_HEAD, "object": "chat.completion", "choices": [choice], "usage": _usage(prompt_tokens, 8)}
    return await _send_json(send, 200, answer)


def _stand_in(raw: bytes) -> dict[str, Any]:
    return {"stream": b'"stream":true' in raw[:1000] + raw[-1000:], "messages": [{"content": script(1, 0)}]}


def _vector(request: dict[str, Any]) -> list[float] | str:
    vector = array("f", [0.6, 0.8]) * (request.get("dimensions", 2) // 2)
    return b64encode(vector).decode() if request.get("encoding_format") == "base64" else vector.tolist()


async def _send_json(send: Send, status: int, value: object) -> None:
    body = orjson.dumps(value)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _stream(
    receive: Receive, send: Send, prompt_tokens: int, chunks: int, pause: float, padding: int
) -> None:
    headers = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    hang_up = asyncio.ensure_future(receive())
    _counts["open"] += 1
    _counts["most_open"] = max(_counts["most_open"], _counts["open"])
    for number in range(chunks):
        if hang_up.done():
            break
        # Numbered, because LiteLLM ends a stream whose chunks repeat.
        event = _event([{"index": 0, "delta": {"content": f"{PIECE}{number} {'x' * padding}"}}])
        await send({"type": "http.response.body", "body": event, "more_body": True})
        _counts["bytes_sent"] += len(event)
        await asyncio.sleep(pause)
    _counts["open"] -= 1
    finish = _event([{"index": 0, "delta": {}, "finish_reason": "stop"}])
    usage = _event([], usage=_usage(prompt_tokens, chunks))
    await send({"type": "http.response.body", "body": finish + usage + b"data: [DONE]\n\n"})
    await hang_up


async def _message(send: Send, request: dict[str, Any], prompt_tokens: int) -> None:
    usage = {"input_tokens": prompt_tokens, "output_tokens": 8}
    ending = {"stop_reason": "end_turn", "stop_sequence": None}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "usage": usage}
    if not request.get("stream"):
        return await _send_json(send, 200, message | ending | {"content": [{"type": "text", "text": ANSWER}]})

    async def emit(kind: str, **data: object) -> None:
        event = b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **data}))
        await send({"type": "http.response.body", "body": event, "more_body": kind != "message_stop"})

    headers = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await emit("message_start", message=message | {"content": [], **dict.fromkeys(ending)})
    await emit("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for number in range(TURN_CHUNKS):
        await emit("content_block_delta", index=0, delta={"type": "text_delta", "text": f"{PIECE}{number} "})
        await asyncio.sleep(TURN_PAUSE)
    await emit("content_block_stop", index=0)
    await emit("message_delta", delta=ending, usage=usage | {"output_tokens": 2 * TURN_CHUNKS})
    return await emit("message_stop")


def _event(choices: list[object], **rest: object) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(
        {**_HEAD, "object": "chat.completion.chunk", "choices": choices, **rest}
    )


def _usage(prompt: int, completion: int) -> dict[str, int]:
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
