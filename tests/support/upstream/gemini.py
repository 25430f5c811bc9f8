"""The Gemini API and Vertex AI. Requests are held to google-genai's own types."""

import base64
import json
from functools import cache

from .script import Refuse, count_words

PATH = r".*/models/.+:(generateContent|streamGenerateContent)"
IMAGE_TOKENS = 258
SIGNATURE = base64.b64encode(b"signed by the model \xfb\xff").decode()
NO_SIGNATURE = "skip_thought_signature_validator"
# The thinking that a model takes: a range of budgets, levels, or nothing. Any other model takes all.
THINKING = {
    "gemini-2.0-flash": (),
    "gemini-2.5-flash-image": (),
    "gemini-2.5-pro": range(128, 32769),
    "gemini-2.5-flash": range(24577),
    "gemini-3.1-pro-preview": ("LOW", "MEDIUM", "HIGH"),
    "gemini-pro-latest": ("LOW", "MEDIUM", "HIGH"),
}
_FINISHES = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}


def _refuse(message):
    raise Refuse(400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})


def _part_tokens(part):
    if "inlineData" in part or "fileData" in part:
        return IMAGE_TOKENS
    if response := part.get("functionResponse"):
        return count_words(json.dumps(response["response"])) + sum(
            map(_part_tokens, response.get("parts", []))
        )
    return count_words(part["text"] if "text" in part else json.dumps(part.get("functionCall")))


def count(upstream, body):
    """A toy tokenizer: a token per word or sign, and one per turn."""
    contents = [*body["contents"], *filter(None, [body.get("systemInstruction")])]
    total = upstream.scaffolding + count_words(json.dumps(body["tools"]) if "tools" in body else "")
    return total + sum(1 + sum(map(_part_tokens, content["parts"])) for content in contents)


@cache
def _generation_config():
    from google.genai import types

    class GenerationConfig(types.GenerationConfig):  # the SDK has this field only in its own config
        image_config: types.ImageConfig | None = None

    return GenerationConfig


def _check_types(body, allowed):
    import pydantic
    from google.genai import types

    shapes = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "serviceTier": types.ServiceTier,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
        "generationConfig": _generation_config(),
        "safetySettings": list[types.SafetySetting],
        "labels": dict[str, str],
    }
    for name, value in body.items():
        if name not in shapes or name not in (allowed or shapes):
            _refuse(f"Unknown name {name!r}")
        try:
            # The SDK's models forbid unknown fields.
            pydantic.TypeAdapter(shapes[name]).validate_json(json.dumps(value))
        except (pydantic.ValidationError, AttributeError) as error:
            _refuse(f"{name}: {error}")


def _named(content, kind):
    return [part[kind]["name"] for part in content["parts"] if kind in part]


def _check_prompt(body, vertex, allowed=None):
    _check_types(body, allowed)
    if not body.get("contents"):
        _refuse("contents is not specified")
    if "toolConfig" in body and "tools" not in body:
        _refuse("a function calling config needs function declarations")
    awaited = []
    for content in body["contents"]:
        parts = content["parts"]
        if content.get("role", "user") not in ("user", "model") or not parts or {"text": ""} in parts:
            _refuse("a turn needs a valid role, and parts that are not empty")
        if _named(content, "functionResponse") != awaited or (awaited and len(parts) != len(awaited)):
            _refuse("a turn of function responses must match the turn of calls before it")
        awaited = _named(content, "functionCall")
        calls = [part for part in parts if "functionCall" in part]
        if calls and "thoughtSignature" not in calls[0]:
            _refuse("a function call is missing its thought_signature")
        if any(part.get("thoughtSignature", SIGNATURE) not in (SIGNATURE, NO_SIGNATURE) for part in parts):
            _refuse("corrupted thought signature")
        if vertex and any(
            "id" in (part.get("functionCall") or part.get("functionResponse", {})) for part in parts
        ):
            _refuse("Unknown name 'id'")


def _check_thinking(seen):
    taken = THINKING.get(seen.path.rpartition("/models/")[2].partition(":")[0])
    config = seen.body.get("generationConfig", {}).get("thinkingConfig")
    if taken is None or config is None:
        return
    asked = config.get("thinkingLevel", config.get("thinkingBudget", -1))
    if not taken or not (asked == -1 or asked in taken):
        _refuse(f"Thinking of {asked} is not supported by this model.")


def check(upstream, seen):
    _check_thinking(seen)
    _check_prompt(seen.body, vertex="/publishers/" in seen.path)
    if ":stream" in seen.path and not seen.path.endswith("?alt=sse"):
        _refuse("the scripted upstream streams only server-sent events")
    if upstream.window and (prompt := count(upstream, seen.body)) > upstream.window:
        _refuse(
            f"The input token count ({prompt}) exceeds the maximum number of tokens allowed "
            f"({upstream.window})."
        )


def _count_tokens(upstream, seen):
    body = seen.body
    if "/publishers/" in seen.path:
        _check_prompt(body, True, ("contents", "systemInstruction", "tools", "generationConfig"))
    elif list(body) == ["generateContentRequest"]:
        body = dict(body["generateContentRequest"])
        if not body.pop("model", "").startswith("models/"):
            _refuse("generateContentRequest needs a model")
        _check_prompt(body, False)
    else:
        _check_prompt(body, False, ("contents",))
    return {"totalTokens": count(upstream, body)}


def _usage(tokens):
    counts = {
        "promptTokenCount": tokens.prompt,
        "cachedContentTokenCount": tokens.cached,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.prompt + tokens.output,
        "serviceTier": tokens.tier,
    }
    for name, audio in (("prompt", tokens.audio + tokens.cached_audio), ("cache", tokens.cached_audio)):
        counts[f"{name}TokensDetails"] = audio and [{"modality": "AUDIO", "tokenCount": audio}]
    return {name: value for name, value in counts.items() if value}


def _calls(reply):
    """A model that has reasoned signs its first call."""
    parts = []
    for call in reply.calls:
        function = {"name": call.name, "args": json.loads(call.text)}
        parts.append({"functionCall": function | ({"id": call.id} if call.id else {})})
    if parts and reply.reasoning:
        parts[0]["thoughtSignature"] = SIGNATURE
    return parts


def _text_signature(reply):
    return {"thoughtSignature": SIGNATURE} if reply.reasoning and not reply.calls else {}


def _answer(body, parts, usage, *, pieces=(), finish=None):
    config = body.get("generationConfig", {})
    candidate = {"content": {"role": "model", "parts": parts}}
    if finish:
        candidate["finishReason"] = _FINISHES[finish]
    if pieces and config.get("responseLogprobs"):
        chosen = [{"token": piece, "logProbability": -0.25} for piece in pieces]
        top = [{"candidates": [each] * config.get("logprobs", 0)} for each in chosen]
        candidate["logprobsResult"] = {"chosenCandidates": chosen, "topCandidates": top}
    others = [{**candidate, "index": index} for index in range(1, config.get("candidateCount", 1))]
    return {"candidates": [candidate, *others], "usageMetadata": usage, "modelVersion": "upstream-model"}


def whole(reply, body, tokens):
    parts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
    if reply.text:
        parts.append({"text": reply.text, **_text_signature(reply)})
    return _answer(
        body, parts + _calls(reply), _usage(tokens), pieces=reply.pieces(reply.text), finish=reply.reason
    )


def events(reply, body, tokens):
    early = {"promptTokenCount": tokens.prompt, "totalTokenCount": tokens.prompt}
    for piece in reply.pieces(reply.reasoning):
        yield _answer(body, [{"text": piece, "thought": True}], early)
    for piece in reply.pieces(reply.text):
        yield _answer(body, [{"text": piece}], early, pieces=[piece])
    for part in _calls(reply):
        yield _answer(body, [part], early)
    yield _answer(body, [{"text": "", **_text_signature(reply)}], _usage(tokens), finish=reply.reason)


SIDE_ROUTES = {r".*/models/.+:countTokens": _count_tokens}
