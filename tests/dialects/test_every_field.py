"""Every field of every dialect's request in `openapi.json`, on every protocol, is sent, refused or named.

Two requests that differ in one field are written for a route. The field is lost in silence if the two come out
the same. It is tried in each kind of message or tool that may have it, and must count in at least one.
"""

import json
from collections import defaultdict
from functools import cache

import pytest

from support.checkout import CHECKOUT
from support.routes import read, route_to
from tollway.gateway.errors import BadRequest, Unsupported

SCHEMAS = json.loads((CHECKOUT / "openapi.json").read_text())["components"]["schemas"]
REQUESTS = {
    "chat": "ChatCompletionRequest",
    "messages": "MessagesRequest",
    "responses": "ResponsesRequest",
    "gemini": "GeminiRequest",
    "cohere": "CohereChatRequest",
    "completions": "CompletionRequest",
}
ROUTES = {
    "vllm": ("vllm", "open", {}),
    "no reasoning": ("vllm", "open", {"supports": ["tools", "vision", "audio", "files"]}),
    "openai": ("openai", "gpt-4.1", {}),
    "responses": ("openai-responses", "gpt-5.6", {}),
    "messages": ("anthropic", "claude-sonnet-4-6", {}),
    "gemini": ("gemini", "gemini-3.1-pro-preview", {}),
    "cohere": ("cohere", "command-a", {}),
    "bedrock": ("bedrock", "eu.anthropic.claude-sonnet-4-5", {}),
    "nova": ("bedrock", "eu.amazon.nova-pro-v1:0", {}),
}
KINDS = ("type", "role")  # they say what an object is, and each protocol has its own words for that
PICTURES = ["data:image/png;base64,AAAA", "data:image/png;base64,BBBB"]
OBJECTS = [{"type": "object", "title": title} for title in "AB"]
# Two values for a field, where any of its type would not do.
VALUES = {
    **dict.fromkeys(("url", "image_url"), PICTURES),
    **dict.fromkeys(("file_url", "fileUri"), ("https://a.example/a.pdf", "https://a.example/b.pdf")),
    **dict.fromkeys(("media_type", "mimeType"), ("image/png", "image/webp")),
    **dict.fromkeys(("data", "result"), ("AAAA", "BBBB")),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), (9000, 9500)),
    **dict.fromkeys(("budget_tokens", "token_budget", "thinkingBudget"), (2000, 2100)),
    "arguments": ['{"a": 1}', '{"a": 2}'],
    "file_data": ["data:application/pdf;base64,AAAA", "data:application/pdf;base64,BBBB"],
    "audio_url": ["data:audio/wav;base64,AAAA", "data:audio/wav;base64,BBBB"],
    "parallel_tool_calls": [False, True],
    "type": ["function"],
    "configs": [{"zoom": {"enabled": False}}],
    "phase": ["commentary"],
    "detail": ["high", "low"],
    "display": ["omitted", "summarized"],
    "responseMimeType": ["application/json", "text/plain"],
    "prompt_cache_options": [{"mode": "explicit"}, {"mode": "implicit"}],
    "prompt_cache_breakpoint": [{"mode": "explicit"}, None],
}
# Optional fields without which an object is refused, or means nothing.
NEEDED = {
    "ChatMessage": {"content": "Hi", "tool_call_id": "stock"},
    "ChatFile": {"file_data": VALUES["file_data"][0]},
    "ChatJsonSchema": {"schema": OBJECTS[1]},
    "MessagesTurn": {"content": "Hi"},
    "MessagesHostedTool": {"display_width_px": 9, "display_height_px": 9},
    "ResponsesBuiltInTool": {"display_width": 9, "display_height": 9},
    "ResponsesFileSearchTool": {"vector_store_ids": ["vs_1"]},
    "ResponsesToolReference": {"name": "stock"},
    "MessagesToolChoice": {"name": "stock"},
    "ResponsesFilePart": {"file_data": VALUES["file_data"][0]},
    "ResponsesCallOutput": {"call_id": "stock"},
    "GeminiPart": {"text": "Hi", "inlineData": {"mimeType": "image/png", "data": "AAAA"}},
    "GeminiContent": {"parts": [{"text": "Hi"}]},
    "GeminiCallingConfig": {"mode": "ANY"},
    "GeminiBlob": {"mimeType": "image/webp"},
    "GeminiFileData": {"fileUri": VALUES["fileUri"][1]},
    "CohereMessage": {"content": "Hi"},
}
# The gateway itself does what these ask, so that no upstream need hear of them.
HONOURED_HERE = """
    ChatStreamOptions.include_usage ChatCompletionRequest.prompt_cache_options CompletionRequest.echo
    MessagesThinking.display GeminiFunctionResponse.id ResponsesReasoningOptions.summary ResponsesRequest.include
    ResponsesRequest.metadata ResponsesRequest.store ResponsesRequest.truncation ResponsesRequest.max_tool_calls
    ResponsesRequest.previous_response_id ResponsesRequest.conversation ResponsesRequest.background
    ResponsesRequest.prompt_cache_options ResponsesFileSearchTool.filters ResponsesFileSearchTool.max_num_results
    ResponsesFileSearchTool.vector_store_ids ResponsesRanking.ranker
    ComparisonFilter.key ComparisonFilter.value CompoundFilter.filters ResponsesRanking.score_threshold
    ResponsesRanking.hybrid_search ResponsesHybridSearch.embedding_weight ResponsesHybridSearch.text_weight
"""
# A signature goes only to the upstream that made it, and these were made by none.
SIGNATURES = """
    ToolCall.extra_content ChatReasoningDetail.data ChatReasoningDetail.index MessagesThinkingBlock.signature
    MessagesRedactedThinkingBlock.data ResponsesReasoningItem.encrypted_content GeminiPart.thoughtSignature
    CohereThought.signature
"""
# They came with a past answer, to identify or describe it, and ask for nothing.
LABELS = """
    ResponsesFunctionCall.id ResponsesFunctionCall.status ResponsesCustomCall.id ResponsesCustomCall.status
    ResponsesReasoningItem.id ResponsesReasoningItem.status ResponsesFileSearchCall.id
    ResponsesFileSearchCall.status ResponsesFileSearchResult.file_id ResponsesFileSearchResult.score
    ResponsesFileSearchResult.attributes MessagesToolResultBlock.toolset_name MessagesTextSource.media_type
"""
# Each of these asks for what the model does unasked, wherever it is not sent.
USUAL = """
    ChatCompletionRequest.modalities ChatCompletionRequest.reasoning_effort=none ChatImage.detail=auto
    ChatCompletionRequest.tool_choice=auto ChatCompletionRequest.function_call=auto ChatJsonSchema.strict
    ChatCacheControl.ttl=5m MessagesToolResultBlock.status=completed MessagesTurn.clear_at=never
    ResponsesRequest.tool_choice=auto ResponsesReasoningOptions.effort=none ResponsesSchemaFormat.strict
    ResponsesFunctionTool.allowed_callers ResponsesCustomTool.allowed_callers GeminiFunction.behavior=BLOCKING
    GeminiCallingConfig.mode=AUTO CohereImageUrl.detail=auto CohereCitationOptions.mode=DISABLED
    CohereCitationOptions.mode=OFF GeminiMediaResolution.level=MEDIA_RESOLUTION_MEDIUM
    GeminiGenerationConfig.mediaResolution=MEDIA_RESOLUTION_MEDIUM
"""
EXCUSED = {*HONOURED_HERE.split(), *SIGNATURES.split(), *LABELS.split(), *USUAL.split()}


def alternatives(schema, name=""):
    """The schema's non-null branches, each with its name."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from alternatives(SCHEMAS[name], name)
    elif "anyOf" in schema and "properties" not in schema:
        for each in schema["anyOf"]:
            yield from alternatives(each)
    else:
        for base in schema.get("allOf", ()):
            [(_, inherited)] = alternatives(base)
            merged = inherited["properties"] | schema["properties"]
            schema = (
                schema | {"properties": merged, "required": inherited["required"] + schema["required"]}
                if "required" in inherited
                else schema | {"properties": merged}
            )
        kinds = schema.get("type", "object" if "properties" in schema else "string")
        for kind in [kinds] if isinstance(kinds, str) else kinds:
            if kind != "null":
                yield name, schema | {"type": kind}


def values(schema, field, name=""):
    """Some values of one branch; of an object, the least that it takes."""
    if "const" in schema or "enum" in schema:
        listed = [
            each
            for each in schema.get("enum", [schema.get("const")])
            if each and "UNSPECIFIED" not in str(each).upper()
        ]
        return list({str(each).lower(): each for each in reversed(listed)}.values())[::-1]
    if "properties" in schema:
        least = {each: first(schema["properties"][each], each) for each in schema.get("required", ())}
        found = [NEEDED.get(name, {}) | least]
        for kind in KINDS:
            if kind in schema["properties"]:
                [(_, inner)] = alternatives(schema["properties"][kind])
                words = (
                    values(inner, kind)
                    if "pattern" not in inner
                    else [
                        "bash_20250124",
                        "web_search_20250305",
                        "computer_20251124",
                        "text_editor_20250728",
                        "computer_toolset_20260801",
                    ]
                )
                found = [each | {kind: word} for each in found for word in words]
        return found
    if schema["type"] == "array":
        items = list(alternatives(schema.get("items", {})))
        return [[each] for own, branch in items[:1] for each in values(branch, field, own)[:2]]
    plain = {
        "string": ["stock" if field.lower().endswith(("name", "names", "id")) else "sample", "other"],
        "integer": [2, 3],
        "number": [0.5, 0.6],
        "boolean": [True, False],
    }
    return VALUES.get(field) or plain.get(schema["type"], OBJECTS)


def first(schema, field):
    name, branch = next(alternatives(schema))
    return values(branch, field, name)[0]


def changes(schema, within=()):
    """Each field's label, with two values of the schema that differ only in that field."""
    for name, branch in alternatives(schema):
        if branch["type"] == "array":
            yield from ((label, [a], [b]) for label, a, b in changes(branch.get("items", {}), within))
        if "properties" not in branch or within.count(name) > (name == "GeminiPart"):
            continue
        for field, inner in branch["properties"].items():
            if field in KINDS or field == "model":
                continue
            nested = list(changes(inner, (*within, name)))
            for least in values(branch, "", name):
                yield from ((label, least | {field: a}, least | {field: b}) for label, a, b in nested)
                for own, each in alternatives(inner):
                    for value in _trials(values(each, field, own), each, least.get(field)):
                        label = f"{name}.{field}" + f"={value}" * ("enum" in each)
                        rest = {key: least[key] for key in least if (key, field) != ("file_data", "file_url")}
                        yield label, least, rest | {field: value}


def _trials(found, schema, present):
    """Every word of an enum, or else one value. An object that is there anyway is tried by its own fields."""
    others = [value for value in found if value not in ({}, [{}], present)]
    holds_objects = "properties" in schema or any(
        "properties" in each for _, each in alternatives(schema.get("items", {}))
    )
    if holds_objects and (present or schema["type"] == "array"):
        return []
    return others if "enum" in schema or holds_objects else others[:1]


def in_context(dialect, body):
    """With a tool, and after a call of it, so that results and choices have something to refer to."""
    function = {"name": "stock", "parameters": {"type": "object"}}
    call = {"id": "stock", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    question = {"role": "user", "content": "Well?"}
    field, before, tool = (
        "messages",
        {"role": "assistant", "tool_calls": [call]},
        {"type": "function", "function": function},
    )
    if dialect == "completions":
        return body
    if dialect == "messages":
        before = {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "stock", "name": "stock", "input": {}}],
        }
        tool = {"name": "stock", "input_schema": {"type": "object"}}
    elif dialect == "responses":
        field, tool = "input", {"type": "function", **function}
        before = {"type": "function_call", "call_id": "stock", **call["function"]}
    elif dialect == "gemini":
        field, tool, question = (
            "contents",
            {"functionDeclarations": [function, {"name": "order"}]},
            {"parts": [{"text": "Well?"}]},
        )
        before = {"role": "model", "parts": [{"functionCall": {"name": "stock"}}]}
        if "mediaResolution" in body.get("generationConfig", ()) or body.get("generationConfig") == {}:
            question = {"parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}
    turns = body.get(field, [])
    body = body | {field: turns if isinstance(turns, str) else [question, before, *turns, question]}
    return body if body.keys() & {"tools", "functions"} else body | {"tools": [tool]}


@cache
def pairs_of(dialect):
    pairs = defaultdict(dict)
    for label, *bodies in changes({"$ref": f"#/{REQUESTS[dialect]}"}):
        pairs[label][tuple(json.dumps(in_context(dialect, body)) for body in bodies)] = None
    return pairs


@cache
def request_of(dialect, text):
    try:
        return read(dialect, json.loads(text))
    except BadRequest as refusal:
        return refusal.with_traceback(None)


@pytest.mark.parametrize("target", ROUTES)
@pytest.mark.parametrize("dialect", REQUESTS)
def test_no_field_is_lost_in_silence(dialect, target):
    kind, model, settings = ROUTES[target]
    route = route_to(kind, model, **settings)

    @cache
    def written(text):
        try:
            request = request_of(dialect, text)
            prompt = request if isinstance(request, BadRequest) else route.prepare(request)
        except BadRequest as refusal:
            return refusal
        if prompt is request:
            return request
        return (prompt.payload, prompt.request.stream), {
            *prompt.request.notes.dropped,
            *prompt.request.notes.omitted_tools,
        }

    def verdict(label, without, given):
        field = label.partition("=")[0].rpartition(".")[2]
        before, after = written(without), written(given)
        if isinstance(after, BadRequest):
            if not isinstance(before, BadRequest):
                return "counts"
            return "refused" if isinstance(after, Unsupported) or field in after.message else "invalid"
        if isinstance(before, BadRequest) or before != after:
            return "counts"
        steps = {step for name in after[1] for step in name.split(".")[-1:]}
        steps |= {"thinking"} if "reasoning_content" in steps else set()  # chat takes both shapes
        return "counts" if any(f'"{step}"' in _place_of(field, given) for step in steps) else "lost"

    def counts(label, pairs):
        seen = set()
        for pair in pairs:
            seen.add(verdict(label, *pair))
            if "counts" in seen:
                return True
        return "refused" in seen and "lost" not in seen

    pairs = pairs_of(dialect)
    assert len(pairs) > 15
    lost = [
        label
        for label in pairs
        if EXCUSED.isdisjoint({label, label.partition("=")[0]}) and not counts(label, pairs[label])
    ]
    assert lost == []


def _place_of(field, text):
    """The names of the fields that hold this one, and its own, any of which may be named for it."""

    def holders(value):
        if isinstance(value, list):
            return [name for each in value for name in holders(each)]
        found = []
        for name, inner in value.items() if isinstance(value, dict) else ():
            if (below := holders(inner)) or name == field:
                found += [name, *below, *([value["type"]] if isinstance(value.get("type"), str) else [])]
        return found

    return json.dumps(holders(json.loads(text)))
