"""Amazon Bedrock's runtime. Shapes come from botocore's service model; the other rules are the service's."""

import base64
import binascii
import json
import re
import struct
import zlib
from functools import cache
from urllib.parse import unquote

from . import anthropic, claude, embeddings
from .script import Refuse

PATH = r"/model/.+/(converse|converse-stream|invoke)"
STREAM_TYPE = "application/vnd.amazon.eventstream"
KEY = "bedrock-api-key"
ACCESS_KEYS = {"AKIDFIXED": "fixed-secret", "ASIATEMPORARY": "temporary-secret"}
REGION = "eu-west-3"
STOP_REASONS = anthropic.STOP_REASONS | {"content_filter": "content_filtered"}
CLAUDES_OWN = {"thinking", "output_config", "top_k", "tool_choice", "anthropic_beta", "context_management"}
BETAS = ("interleaved-thinking", "fine-grained-tool-streaming", "thinking-binding-controls", "context-1m")
OTHERS_OWN = {
    "amazon.nova": {"inferenceConfig"},
    "openai.gpt-oss": {"reasoning_effort"},
    "openai.gpt-6": {"reasoning"},
    "qwen3": {"reasoning_config"},
}


def _demand(condition, message):
    if not condition:
        raise Refuse(400, {"message": message})


@cache
def _operation(name):
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime").operation_model(name)


def _check_shape(value, shape, where):
    """botocore's own validator leaves patterns, enums and maxima to the service."""
    kind, limits = shape.type_name, shape.metadata
    if kind == "structure":
        if shape.is_document_type:
            return
        _demand(isinstance(value, dict), f"{where}: must be an object")
        _demand(value.keys() <= shape.members.keys(), f"{where}: unknown member among {list(value)}")
        _demand(value.keys() >= set(shape.required_members), f"{where}: needs {shape.required_members}")
        _demand(len(value) == 1 or not shape.is_tagged_union, f"{where}: exactly one member must be set")
        for name, member in value.items():
            _check_shape(member, shape.members[name], f"{where}.{name}")
        return
    types = {"list": [list], "map": [dict], "float": [int, float], "boolean": [bool]}
    types |= {"string": [str], "blob": [str], "integer": [int], "long": [int]}
    _demand(type(value) in types[kind], f"{where}: must be of type {kind}")
    if kind == "blob":
        try:
            value = base64.b64decode(value, validate=True)
        except binascii.Error:
            _demand(False, f"{where}: invalid base64")
    size = len(value) if hasattr(value, "__len__") else value
    _demand(limits.get("min", size) <= size <= limits.get("max", size), f"{where}: out of range")
    _demand(value in limits.get("enum", [value]), f"{where}: must be one of {limits.get('enum')}")
    if "pattern" in limits:
        _demand(re.fullmatch(limits["pattern"], value), f"{where}: must match {limits['pattern']}")
    for index, member in enumerate(value if kind == "list" else ()):
        _check_shape(member, shape.member, f"{where}.{index}")


def _check_sign_in(seen):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    given = seen.headers.get("authorization", "")
    if given == f"Bearer {KEY}":
        return
    scope = rf"Credential=(\w+)/\d{{8}}/{REGION}/bedrock/aws4_request"
    found = re.fullmatch(rf"AWS4-HMAC-SHA256 {scope}, SignedHeaders=(\S+), Signature=(\w+)", given)
    if not found or found[1] not in ACCESS_KEYS:
        raise Refuse(403, {"Message": "The security token included in the request is invalid."})
    names = found[2].split(";")
    # The signature is worked out again, from the path, headers and bytes as they arrived.
    url = f"http://{seen.headers['host']}{seen.raw_path}"
    request = AWSRequest("POST", url, {name: seen.headers[name] for name in names}, seen.content)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    auth = SigV4Auth(Credentials(found[1], ACCESS_KEYS[found[1]]), "bedrock", REGION)
    expected = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    has_token = "x-amz-security-token" in names
    if found[3] != expected or "host" not in names or has_token != found[1].startswith("ASIA"):
        raise Refuse(403, {"message": "The request signature we calculated does not match"})


def _model(seen):
    segments = seen.raw_path.split("/")
    if len(segments) != 4:
        raise Refuse(404, {"message": "UnknownOperationException"})
    return unquote(segments[2])


def _of(kind, blocks):
    return [block[kind] for block in blocks if kind in block]


def _with_results(blocks):
    return blocks + [inner for result in _of("toolResult", blocks) for inner in result["content"]]


def _blocks(body):
    turns = [block for turn in body["messages"] for block in turn["content"]]
    return _with_results(body.get("system", []) + turns)


def _check_turns(model, turns):
    _demand(turns, "A conversation must start with a user message.")
    calls = []
    for index, turn in enumerate(turns):
        blocks = turn["content"]
        _demand(turn["role"] == ("user", "assistant")[index % 2], "Roles must alternate, from a user's turn.")
        _demand(blocks, f"The content field in the Message object at messages.{index} is empty.")
        results = [result["toolUseId"] for result in _of("toolResult", blocks)]
        _demand(sorted(results) == sorted(calls), f"Expected toolResult blocks at messages.{index}.content")
        calls = [call["toolUseId"] for call in _of("toolUse", blocks)]
        if _of("document", _with_results(blocks)):
            _demand(_of("text", blocks), "A text block must be included when using documents.")
        if results and "meta." in model:
            _demand(len(results) == len(blocks), "Conversation blocks and tool result blocks cannot be mixed")
        if results and "claude" in model:
            _demand(not _of("document", blocks), "`tool_use` ids were found without `tool_result` blocks")


def _check_cache_points(model, body):
    tools = body.get("toolConfig", {}).get("tools", [])
    points = []
    for blocks in [tools, body.get("system", []), *(turn["content"] for turn in body["messages"])]:
        for before, block in zip([None, *blocks], blocks, strict=False):
            if "cachePoint" in block:
                points.append(block["cachePoint"].get("ttl", "5m"))
                _demand(before and "cachePoint" not in before, "There is nothing available to cache.")
                _demand("reasoningContent" not in before, "Cache point cannot be inserted after reasoning")
                _demand(before.get("document", {}).get("format", "pdf") == "pdf", "type: Field required")
                if "claude" not in model:
                    _demand("nova" in model and "text" in before, "This model doesn't support cachePoint")
                    _demand("ttl" not in block["cachePoint"], "Extended TTL is only for Anthropic models")
    _demand(len(points) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    _demand(points == sorted(points), "a ttl='1h' block must not come after a ttl='5m' block")


def _check_prompt(model, body):
    _check_turns(model, body["messages"])
    _check_cache_points(model, body)
    blocks = _blocks(body)
    _demand(all(text.strip() for text in _of("text", blocks)), "The text field in a ContentBlock is blank.")
    ids = [call["toolUseId"] for call in _of("toolUse", blocks)]
    _demand(len(ids) == len(set(ids)), "The toolUse blocks contain duplicate Ids")
    _demand("toolConfig" in body or not ids, "The toolConfig field must be defined when using toolUse")
    for spec in _of("toolSpec", body.get("toolConfig", {}).get("tools", [])):
        _demand(spec["inputSchema"]["json"].get("type") == "object", "inputSchema.json.type must be object")
        takes_strict = re.search(r"claude-\w+-4-[56]|qwen3", model)
        _demand(takes_strict or "strict" not in spec, "strict: Extra inputs are not permitted")
    for result in _of("toolResult", blocks):
        _demand(result["content"], "The content field of a toolResult cannot be empty")
        plain = "status" not in result and all("text" in block for block in result["content"])
        _demand(plain or re.search("claude|nova", model), "This model doesn't support this toolResult field")
        _demand("claude" in model or not _of("document", result["content"]), "A toolResult takes no PDF")
    names = [document["name"] for document in _of("document", blocks)]
    _demand(len(names) == len(set(names)), "Messages can't contain duplicate document names.")
    for name in names:
        _demand(re.fullmatch(r"([A-Za-z0-9()\[\]-]\s?)+", name), "The document file name is not valid.")
    for reasoning in _of("reasoningContent", blocks):
        _demand(re.search(r"claude|gpt-\d", model), "This model doesn't support the reasoningContent field")
        if signed := reasoning.get("reasoningText"):
            _demand(signed.get("signature") == anthropic.signature(signed["text"]), "Invalid `signature`")
        else:
            _demand(reasoning["redactedContent"] == anthropic.REDACTED, "Invalid `data`")


def _check_settings(model, body):
    own, common = body.get("additionalModelRequestFields", {}), body.get("inferenceConfig", {})
    others = next((fields for name, fields in OTHERS_OWN.items() if name in model), set())
    _demand(own.keys() <= (CLAUDES_OWN if "claude" in model else others), "extraneous key is not permitted")
    choice = body.get("toolConfig", {}).get("toolChoice")
    _demand(not (choice and "tool_choice" in own), "tool_choice conflicts with toolConfig.toolChoice")
    _demand("toolConfig" in body or "tool_choice" not in own, "tool_choice needs tools")
    _demand(own.get("reasoning_config", "low") in ("low", "high"), "reasoning_config: not a valid value")
    if "claude" not in model:
        return
    _demand("format" not in own.get("output_config", {}), "output_config.format: use outputConfig")
    names = {"maxTokens": "max_tokens", "temperature": "temperature", "topP": "top_p"}
    native = own | {name: common[field] for field, name in names.items() if field in common}
    native |= {"tool_choice": {"type": next(iter(choice))}} if choice else {}
    name = re.sub(r"-v\d(:\d)?$", "", model[model.index("claude") :])
    betas = own.get("anthropic_beta", [])
    _demand(all(beta.startswith(BETAS) for beta in betas), "invalid beta flag")
    _demand(re.search(r"-4-[0-6]", name) or "interleaved" not in str(betas), "invalid beta flag")
    is_unbound = "block_binding" in own.get("thinking", {})
    _demand(claude.BINDING_BETA in betas or not is_unbound, "block_binding: Extra inputs are not permitted")
    if name in claude.NEWEST and _of("reasoningContent", _blocks(body)):
        _demand(is_unbound, "The thinking block is bound to a different conversation.")
    native = {"model": name, "max_tokens": 4096, "messages": []} | native
    specs = _of("toolSpec", body.get("toolConfig", {}).get("tools", []))
    tools = [spec | {"input_schema": spec["inputSchema"]["json"]} for spec in specs]
    schema = body.get("outputConfig", {}).get("textFormat", {}).get("structure", {}).get("jsonSchema", {})
    output = {"format": {"schema": json.loads(schema.get("schema", "null"))}}
    try:
        anthropic.check_tuning(native)
        claude.check(None, native | {"tools": tools, "output_config": output}, None)
    except Refuse as refusal:
        _demand(False, f"The model returned the following errors: {refusal.body['error']['message']}")


def _check_embedding(upstream, model, body):
    if "titan" in model:
        fields = {"inputText", "dimensions", "normalize"} if "v2" in model else {"inputText"}
        _demand(body.get("dimensions", 1024) in (256, 512, 1024), "Malformed input request: #/dimensions")
    else:
        fields = {"texts", "input_type", "truncate", "embedding_types"}
        fields |= {"output_dimension", "max_tokens"} if "v4" in model else set()
        _demand(body.get("input_type") and len(body["texts"]) <= 96, "Malformed input request")
        for text in body["texts"] if "v3" in model else ():
            _demand(len(text) <= 2048, "Malformed input request: #/texts/0: expected maxLength: 2048")
    _demand(body.keys() <= fields, "Malformed input request: extraneous key is not permitted")
    if upstream.window:
        message = f"400 Bad Request: Too many input tokens. Max input tokens: {upstream.window}"
        _demand(count(upstream, body) <= upstream.window, message)


def check(upstream, seen):
    _check_sign_in(seen)
    model = _model(seen)
    if "rerank" in model:
        own = {"api_version", "max_tokens_per_doc"} if "cohere" in model else set()
        _demand(seen.body.keys() <= {"query", "documents", "top_n", *own}, "extraneous key is not permitted")
        _demand(not own or seen.body.get("api_version") == 2, "required key [api_version] not found")
        return
    if seen.path.endswith("/invoke"):
        _check_embedding(upstream, model, seen.body)
        return
    operation = _operation("ConverseStream" if is_streamed(seen) else "Converse")
    _demand("modelId" not in seen.body, "modelId belongs in the path")
    _check_shape(seen.body | {"modelId": model}, operation.input_shape, "request")
    _check_prompt(model, seen.body)
    _check_settings(model, seen.body)
    if upstream.window:
        _demand(count(upstream, seen.body) <= upstream.window, "Input is too long for requested model.")


def _count_tokens(upstream, seen):
    _check_sign_in(seen)
    model = _model(seen)
    _check_shape(seen.body | {"modelId": model}, _operation("CountTokens").input_shape, "request")
    _demand(model.startswith("anthropic."), "The provided model doesn't support counting tokens.")
    _check_prompt(model, seen.body["input"]["converse"])
    return {"inputTokens": count(upstream, seen.body["input"]["converse"])}


def _texts(body):
    return body.get("texts") or [body["inputText"]]


def count(upstream, body):
    """A toy tokenizer: a token per word, and four per turn."""
    if "messages" not in body:
        return sum(len(embeddings.words(text)) for text in _texts(body))
    text = " ".join([*_of("text", _blocks(body)), json.dumps(body.get("toolConfig", ""))])
    return upstream.scaffolding + 4 * len(body["messages"]) + len(embeddings.words(text))


def is_streamed(seen):
    return seen.path.endswith("/converse-stream")


def headers(body, tokens):
    return {} if "messages" in body else {"x-amzn-bedrock-input-token-count": str(tokens.input)}


def _metadata(tokens):
    usage = {
        "inputTokens": tokens.input,
        "outputTokens": tokens.output,
        "totalTokens": tokens.prompt + tokens.output,
        "cacheReadInputTokens": tokens.cached,
        "cacheWriteInputTokens": tokens.cache_write,
    }
    lifetimes = {"1h": tokens.one_hour, "5m": tokens.cache_write - tokens.one_hour}
    usage["cacheDetails"] = [{"ttl": ttl, "inputTokens": size} for ttl, size in lifetimes.items() if size]
    tier = {"serviceTier": {"type": tokens.tier}} if tokens.tier else {}
    return {"usage": usage, "metrics": {"latencyMs": 5}, **tier}


def _call(number, call):
    return {"toolUseId": call.id or f"tooluse_{number}", "name": call.name}


def whole(reply, body, tokens):
    if "messages" not in body:
        vectors = list(map(embeddings.vector_of, _texts(body)))
        if "texts" in body:
            return {"embeddings": {"float": vectors}, "response_type": "embeddings_by_type"}
        return {"embedding": vectors[0], "inputTextTokenCount": tokens.input}
    signed = {"text": reply.reasoning, "signature": anthropic.signature(reply.reasoning)}
    content = [{"reasoningContent": {"reasoningText": signed}}] if reply.reasoning else []
    content += [{"text": reply.text}] if reply.text else []
    for number, call in enumerate(reply.calls):
        content.append({"toolUse": _call(number, call) | {"input": json.loads(call.text or "{}")}})
    output = {"message": {"role": "assistant", "content": content}}
    answer = {"output": output, "stopReason": STOP_REASONS[reply.reason], **_metadata(tokens)}
    _check_shape(answer, _operation("Converse").output_shape, "the scripted answer")
    return answer


def events(reply, body, tokens):
    """Each as `{type: payload}`. Only a tool call has a start."""
    blocks = []
    if reply.reasoning:
        deltas = [{"text": piece} for piece in reply.pieces(reply.reasoning)]
        deltas.append({"signature": anthropic.signature(reply.reasoning)})
        blocks.append((None, [{"reasoningContent": delta} for delta in deltas]))
    if reply.text:
        blocks.append((None, [{"text": piece} for piece in reply.pieces(reply.text)]))
    for number, call in enumerate(reply.calls):
        deltas = [{"toolUse": {"input": piece}} for piece in ["", *reply.pieces(call.text)]]
        blocks.append(({"toolUse": _call(number, call)}, deltas))
    yield {"messageStart": {"role": "assistant"}}
    for index, (start, deltas) in enumerate(blocks):
        if start:
            yield {"contentBlockStart": {"contentBlockIndex": index, "start": start}}
        for delta in deltas:
            yield {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}
        yield {"contentBlockStop": {"contentBlockIndex": index}}
    yield {"messageStop": {"stopReason": STOP_REASONS[reply.reason]}}
    yield {"metadata": _metadata(tokens)}


def frame(event):
    """One binary message. Like the service, it pads the payload with a field `p`."""
    [(kind, payload)] = event.items()
    sort = "exception" if kind.endswith("Exception") else "event"
    fields = {f":{sort}-type": kind, ":content-type": "application/json", ":message-type": sort}
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    content = json.dumps(payload | {"p": "abcdefgh"}, ensure_ascii=False).encode()
    message = struct.pack(">II", 16 + len(head) + len(content), len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + content
    return message + struct.pack(">I", zlib.crc32(message))


SIDE_ROUTES = {r"/model/.+/count-tokens": _count_tokens}
