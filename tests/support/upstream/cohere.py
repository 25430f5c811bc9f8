"""Cohere's V2 chat. What it receives is held to the SDK's own types, and to the rules that Cohere states."""

import inspect
import json
from functools import cache

from . import chat
from .script import Refuse

PATH = r".*/v[12]/chat"
PREAMBLE = 500  # tokens that Cohere adds to every prompt, and does not bill
MARKERS = 5  # the same, in the answer
RANGES = {"p": (0.01, 0.99), "k": (0, 500), "frequency_penalty": (0, 1), "presence_penalty": (0, 1)}


@cache
def _request_type():
    import pydantic
    from cohere.v2.client import V2Client

    parameters = dict(inspect.signature(V2Client.chat).parameters)
    del parameters["self"], parameters["request_options"]
    fields = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else None)
        for name, parameter in parameters.items()
    }
    return pydantic.create_model("ChatRequest", stream=(bool, ...), **fields)


def _refuse(message):
    raise Refuse(400, {"id": "upstream-id", "message": message})


def _check_message(message, calls):
    content = message.get("content")
    if message.get("tool_calls"):
        if isinstance(content, str) or any(block["type"] == "text" for block in content or ()):
            _refuse("invalid request: text content is not allowed when tool_calls are provided")
        if content and message.get("tool_plan"):
            _refuse("invalid request: `tool plan` cannot be used with this model")
        calls.update(call["id"] for call in message["tool_calls"])
    elif message["role"] == "tool":
        if message["tool_call_id"] not in calls:
            _refuse("tool call id not found in previous tool calls")
    elif not content:
        _refuse("message must not be empty in a turn")


def check(upstream, seen):
    body = seen.body
    try:
        _request_type().model_validate_json(json.dumps(body), strict=True, extra="forbid")
    except ValueError as error:
        _refuse(f"invalid request: {error}")
    # The SDK's enumerations let any value pass.
    if body.get("tool_choice", "NONE") not in ("REQUIRED", "NONE"):
        _refuse("invalid request: tool_choice")
    for name, (least, most) in RANGES.items():
        if not least <= body.get(name, least) <= most:
            _refuse(f"invalid request: {name} must be between {least} and {most} inclusive.")
    calls = set()
    for message in body["messages"]:
        _check_message(message, calls)
    if upstream.window and (excess := count(upstream, body) - upstream.window) > 0:
        _refuse(
            f"too many tokens: size limit exceeded by {excess} tokens. "
            f"The limit for this model is {upstream.window} tokens."
        )


count = chat.count


def _ending(reply, tokens):
    reasons = {"stop": "COMPLETE", "length": "MAX_TOKENS", "tool_calls": "TOOL_CALL"}
    usage = {
        "billed_units": {"input_tokens": tokens.prompt, "output_tokens": tokens.output},
        "tokens": {"input_tokens": tokens.prompt + PREAMBLE, "output_tokens": tokens.output + MARKERS},
        "cached_tokens": tokens.cached + PREAMBLE,
    }
    return {"finish_reason": reasons.get(reply.reason, reply.reason), "usage": usage}


def _blocks(reply):
    """Beside calls, text is the plan."""
    blocks = {"thinking": reply.reasoning, "text": "" if reply.calls else reply.text}
    return [(kind, text) for kind, text in blocks.items() if text]


def _call(number, call, arguments):
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id or f"{call.name}_{number}", "type": "function", "function": function}


def _logprobs(piece):
    return {"text": piece, "token_ids": [7, 8], "logprobs": [-0.125, -0.125]}


def whole(reply, body, tokens):
    message = {"role": "assistant"}
    if blocks := _blocks(reply):
        message["content"] = [{"type": kind, kind: text} for kind, text in blocks]
    if reply.calls:
        message["tool_calls"] = [_call(number, call, call.text) for number, call in enumerate(reply.calls)]
        if reply.text:
            message["tool_plan"] = reply.text
    answer = {"id": "upstream-id", "message": message, **_ending(reply, tokens)}
    if body.get("logprobs"):
        answer["logprobs"] = [_logprobs(piece) for piece in reply.pieces(reply.text)]
    return answer


def _step(kind, index, **message):
    return {"type": kind, "index": index, "delta": {"message": message}}


def events(reply, body, tokens):
    empty = {"role": "assistant", "content": [], "tool_plan": "", "tool_calls": [], "citations": []}
    yield {"type": "message-start", "id": "upstream-id", "delta": {"message": empty}}
    for index, (kind, text) in enumerate(_blocks(reply)):
        yield _step("content-start", index, content={"type": kind, kind: ""})
        for piece in reply.pieces(text):
            step = _step("content-delta", index, content={kind: piece})
            yield step | ({"logprobs": _logprobs(piece)} if body.get("logprobs") else {})
        yield {"type": "content-end", "index": index}
    for piece in reply.pieces(reply.text if reply.calls else ""):
        yield {"type": "tool-plan-delta", "delta": {"message": {"tool_plan": piece}}}
    for index, call in enumerate(reply.calls):
        yield _step("tool-call-start", index, tool_calls=_call(index, call, ""))
        for piece in reply.pieces(call.text):
            yield _step("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield {"type": "tool-call-end", "index": index}
    yield {"type": "message-end", "delta": _ending(reply, tokens)}
    yield "[DONE]"
