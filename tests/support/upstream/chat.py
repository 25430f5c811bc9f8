"""The chat protocol, and the counters of the engines that speak it.

A protocol module has PATH (a pattern), `check`, `count`, `whole` and `events`, and may have SIDE_ROUTES.
"""

import json

from . import completions, gpt
from .script import Refuse, count_words

PATH = r".*/chat/completions"
IMAGE_TOKENS = 85


def count(upstream, body):
    """A toy tokenizer: a token per word or sign, four per message, and three to begin the answer."""
    total = 3 + upstream.scaffolding + count_words(json.dumps(body["tools"]) if body.get("tools") else "")
    for message in body["messages"]:
        content = message.get("content") or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        total += 4 + sum(count_words(part["text"]) if "text" in part else IMAGE_TOKENS for part in parts)
        total += sum(
            count_words(" ".join(filter(None, call["function"].values())))
            for call in message.get("tool_calls", [])
        )
    return total


def output_limit(body):
    return body.get("max_tokens") or body.get("max_completion_tokens")


def _refuse(message):
    raise Refuse(400, {"error": {"message": message, "type": "BadRequestError", "code": 400}})


def check(upstream, seen):
    body = seen.body
    gpt.check_chat(seen)
    if body.get("tools") == [] or ("tool_choice" in body and "tools" not in body):
        _refuse("`tools` must not be empty, and `tool_choice` needs it")
    if upstream.window:
        prompt, limit = count(upstream, body), output_limit(body) or 1
        if prompt + limit > upstream.window:
            # Older vLLM's wording, whose prompt size is only derived from the limit.
            _refuse(
                f"This model's maximum context length is {upstream.window} tokens. You requested {limit} "
                f"output tokens and the prompt contains at least {upstream.window + 1 - limit} input tokens."
            )


def _usage(tokens):
    return {
        "prompt_tokens": tokens.prompt,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.prompt + tokens.output,
        "prompt_tokens_details": {
            "cached_tokens": tokens.cached,
            "cache_write_tokens": tokens.cache_write,
            "audio_tokens": tokens.audio + tokens.cached_audio,
        },
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
        **({} if tokens.cost is None else {"cost": tokens.cost}),
    }


def _call(number, call, arguments):
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id or f"c{number}", "type": "function", "function": function}


def _logprobs(body, pieces):
    if not body.get("logprobs"):
        return None
    entries = [{"token": piece, "logprob": -0.25, "bytes": list(piece.encode())} for piece in pieces]
    return {
        "content": [{**entry, "top_logprobs": [entry] * body.get("top_logprobs", 0)} for entry in entries]
    }


def whole(reply, body, tokens):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_call(number, call, call.text) for number, call in enumerate(reply.calls)]
    choice = {
        "message": message,
        "finish_reason": reply.reason,
        "logprobs": _logprobs(body, reply.pieces(reply.text)),
    }
    return {
        "id": "upstream-id",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": index, **choice} for index in range(body.get("n", 1))],
        "usage": _usage(tokens),
        "service_tier": tokens.tier,
    }


def events(reply, body, tokens):
    steps = [{"delta": {"role": "assistant", "content": ""}}]
    steps += [{"delta": {"reasoning_content": piece}} for piece in reply.pieces(reply.reasoning)]
    steps += [
        {"delta": {"content": piece}, "logprobs": _logprobs(body, [piece])}
        for piece in reply.pieces(reply.text)
    ]
    for number, call in enumerate(reply.calls):
        deltas = [
            _call(number, call, ""),
            *({"function": {"arguments": piece}} for piece in reply.pieces(call.text)),
        ]
        steps += [{"delta": {"tool_calls": [{"index": number, **delta}]}} for delta in deltas]
    steps.append({"delta": {}, "finish_reason": reply.reason})

    head = {"id": "upstream-id", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    head |= {"service_tier": tokens.tier} if tokens.tier else {}
    for step in steps:
        for index in range(body.get("n", 1)):
            yield {**head, "choices": [{"index": index, "finish_reason": None, **step}]}
    if body.get("stream_options", {}).get("include_usage"):
        yield {**head, "choices": [], "usage": _usage(tokens)}
    yield "[DONE]"


def _tokenize(upstream, seen):
    if "messages" in seen.body:
        return {"count": count(upstream, seen.body)}
    return completions.tokenize(upstream, seen)


SIDE_ROUTES = {
    r"(/v1)?/tokenize": _tokenize,
    r"/v1/chat/completions/input_tokens": lambda upstream, seen: {"input_tokens": count(upstream, seen.body)},
}
