"""A secret in each text field of each paid or counting operation, as openapi.json lists them."""

import base64
import json
from pathlib import Path

import pytest

from support.guardrails import CARD, PLACEHOLDER, sent
from support.media import silence
from support.upstream.media import picture

DOCUMENT = json.loads((Path(__file__).parents[2] / "openapi.json").read_text())
SCHEMAS = DOCUMENT["components"]["schemas"]
OPERATIONS = {
    operation["operationId"]: (path, operation)
    for path, item in DOCUMENT["paths"].items()
    if (operation := item.get("post", {})).get("x-header-class") == "inference"
    or operation.get("x-rate-limit") == "counting"
    if not path.startswith("/console/")  # the playground's are those of Messages, behind a session
}
PNG = picture()
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
HELLO = [{"role": "user", "content": "Hello"}]
CHAT, GEMINI = {"messages": HELLO}, {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
CONTENT, RANKING = {"content": {"parts": [{"text": "Hello"}]}}, {"query": "Hello", "documents": ["Hi"]}
# For each operation: a body that is answered, and the models to try it on, the native one first.
BASES = {
    "createChatCompletion": (CHAT, "chat", "m"),
    "createMessage": (CHAT | {"max_tokens": 2000}, "messages", "m"),
    "countMessageTokens": (CHAT, "messages"),
    "createResponse": ({"input": HELLO}, "responses", "m"),
    "countResponseInputTokens": ({"input": HELLO}, "m"),
    "compactResponse": ({"input": HELLO}, "m"),
    "generateGeminiContent": (GEMINI, "gemini", "m"),
    "streamGeminiContent": (GEMINI, "gemini"),
    "countGeminiTokens": (GEMINI, "gemini"),
    "createCohereChat": (CHAT, "cohere"),
    "createCompletion": ({"prompt": "Hello"}, "m"),
    "createEmbeddings": ({"input": "Hello"}, "embedding"),
    "createCohereEmbeddings": ({"texts": ["Hello"], "input_type": "search_query"}, "embedding"),
    "embedGeminiContent": (CONTENT, "embedding"),
    "embedGeminiContents": ({"requests": [CONTENT]}, "embedding"),
    "predictVertexEmbeddings": ({"instances": [{"content": "Hello"}]}, "embedding"),
    "createRanking": (RANKING, "rerank"),
    "createCohereRanking": (RANKING, "embedding"),
    "createModeration": ({"input": "Hello"}, "moderation", "m"),
    "createImage": ({"prompt": "Hello"}, "image"),
    "createImageEdit": ({"prompt": "Hello", "images": [{"image_url": PNG_URL}]}, "image"),
    "createImageVariation": ({"image": PNG}, "image"),
    "createTranscription": ({"file": silence()}, "transcription"),
    "createTranslation": ({"file": silence()}, "transcription"),
    "createSpeech": ({"input": "Hello", "voice": "alloy"}, "speech"),
    "searchVectorStore": ({"query": "Hello"}, None),
}
SECRET = f"pay {CARD} now"


def resolved(schema):
    while "$ref" in schema:
        schema = SCHEMAS[schema["$ref"].rpartition("/")[2]] | {k: v for k, v in schema.items() if k != "$ref"}
    return schema


def variants(schema):
    """Its alternatives, each with what they share."""
    schema = resolved(schema) if isinstance(schema, dict) else {}
    shared = {key: value for key, value in schema.items() if key not in ("allOf", "anyOf", "oneOf")}
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    for each in schema.get("allOf", ()):
        if "if" in each:
            branches.append(joined(each["if"], resolved(each["then"])))
        else:
            shared = joined(shared, variants(each)[0])
    return [joined(shared, each) for branch in branches for each in variants(branch)] or [shared]


def joined(one, other):
    first = one.get("properties", {})
    properties = first | {
        name: first.get(name, {}) | each for name, each in other.get("properties", {}).items()
    }
    required = [*one.get("required", ()), *other.get("required", ())]
    return one | other | ({"properties": properties, "required": required} if properties else {})


def types_of(schema):
    kind = schema.get("type", "object" if "properties" in schema else ["string", "object"])
    return [kind] if isinstance(kind, str) else kind


def least(schema, name=""):
    """A small value that fits."""
    schema = variants(schema)[0]
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    match types_of(schema)[0]:
        case "object":
            properties = schema.get("properties", {})
            tags = [each for each in ("type", "role") if {"const", "enum"} & properties.get(each, {}).keys()]
            return {
                each: least(properties.get(each, {}), each) for each in (*tags, *schema.get("required", ()))
            }
        case "array":
            return [least(schema.get("items", {}))]
        case "string":
            return PNG_URL if name.endswith("url") else "{}" if name == "arguments" else "abcd"
        case "boolean":
            return False
    return schema.get("minimum", 1)


def planted(schema, depth=0):
    """Each place that takes a text, with a value that has the secret there."""
    for each in variants(schema) if depth < 9 else ():
        if "const" in each or "enum" in each:
            continue
        kinds = types_of(each)
        if "string" in kinds:
            yield (), SECRET
        if "array" in kinds:
            yield from ((place, [value]) for place, value in planted(each.get("items", {}), depth + 1))
        if "object" in kinds:
            rest = least(each | {"type": "object"})
            tag = str(rest.get("type") or rest.get("role") or "")
            for name, inner in each.get("properties", {}).items():
                for place, value in planted(inner, depth + 1):
                    yield (f"{tag}.{name}", *place), rest | {name: value}
            if each.get("additionalProperties") is not False:
                yield (f"{tag}.*",), rest | {"note": SECRET}
                if "properties" not in each:
                    yield (f"{tag}.**",), {CARD: [{"type": CARD, "id": SECRET}]}


def bodies(operation, base):
    content = operation["requestBody"]["content"]
    schema = (content.get("application/json") or content["multipart/form-data"])["schema"]
    cases = {}
    for place, body in planted(schema):
        name = place[0].partition(".")[2].replace("*", "note")
        value = body.get(name)
        if (
            name in ("messages", "input", "contents")
            and isinstance(value, list)
            and isinstance(value[0], dict)
        ):
            opening = base[name] if isinstance(base.get(name), list) else []
            value = [*opening, *value, *opening]
        if name != "model" and not isinstance(base.get(name), bytes):
            cases.setdefault(json.dumps(value, sort_keys=True) + name, (place, base | {name: value}))
    return list(cases.values())


def post(customer, path, body):
    if files := {name: (f"{CARD}.bin", value) for name, value in body.items() if isinstance(value, bytes)}:
        data = {
            name: value if isinstance(value, str | list) else json.dumps(value)
            for name, value in body.items()
            if name not in files
        }
        data = {
            name: [str(each) for each in value] if isinstance(value, list) else value
            for name, value in data.items()
        }
        return customer.http.post(path, data=data, files=files)
    return customer.http.post(path, json=body)


def test_each_such_operation_is_tried():
    assert BASES.keys() == OPERATIONS.keys() - {"callMcpServer"}  # it has no upstream; see tests/tools


@pytest.mark.parametrize(
    ("name", "model"), [(name, model) for name, (_, *models) in BASES.items() for model in models]
)
def test_no_field_carries_a_secret_to_the_upstream(masked, upstream, name, model):
    (path, operation), base = OPERATIONS[name], BASES[name][0]
    if model is None:
        store = masked.openai.vector_stores.create(name="s")
        file = masked.openai.files.create(file=("a.txt", SECRET.encode()), purpose="assistants")
        masked.openai.vector_stores.files.create_and_poll(
            file.id, vector_store_id=store.id, poll_interval_ms=10
        )
        assert PLACEHOLDER.search(sent(upstream)) and CARD not in sent(upstream)
        path = path.format(vector_store_id=store.id)
    elif "{model}" in path:
        path = path.format(model=model)
    else:
        base = base | {"model": model}
    leaks, crashes, masks = [], [], 0
    for place, body in bodies(operation, base):
        upstream.reset()
        status, seen = post(masked, path, body).status_code, sent(upstream)
        leaks += [place] * (CARD in seen)
        crashes += [place] * (status == 500)
        masks += bool(PLACEHOLDER.search(seen))
    assert (leaks, crashes) == ([], [])
    # Many of these bodies are refused, or their field is never sent. Enough must get through.
    assert masks >= (10 if base.keys() & {"messages", "contents"} or base.get("input") == HELLO else 1)
