"""Embeddings in every vendor's shape. A vector counts its text's words, so related texts come out near."""

import base64
import math
import re
import struct
import zlib

from .script import Refuse

PATH = r".*/(embeddings|embed)|.*:(batchEmbedContents|embedContent|predict)"
DIMENSIONS = 64
EXPECTED = {
    "/embeddings": "input",
    "/api/embed": "truncate",
    "/embed": "input_type",
    ":batchEmbedContents": "requests",
    ":embedContent": "content",
    ":predict": "instances",
}


def words(given):
    return re.findall(r"\w+", given.lower()) if isinstance(given, str) else list(map(str, given))


def vector_of(given):
    """At unit length, and exact in 32 bits."""
    counts = [0] * DIMENSIONS
    for word in words(given) or [""]:
        counts[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    length = math.hypot(*counts)
    return [struct.unpack("f", struct.pack("f", each / length))[0] for each in counts]


def inputs_of(body):
    if "instances" in body:
        return [each["content"] for each in body["instances"]]
    if "requests" in body or "content" in body:
        return [each["content"]["parts"][0]["text"] for each in body.get("requests", [body])]
    return body.get("texts") or body["input"]


def count(upstream, body):
    return sum(len(words(each)) for each in inputs_of(body))


def check(upstream, seen):
    body = seen.body
    field = next(field for end, field in EXPECTED.items() if seen.path.endswith(end))
    if field not in body:
        raise Refuse(400, {"error": {"message": f"{field} is required"}})
    settings = body.get("parameters") or body.get("embedContentConfig") or {"autoTruncate": False}
    cuts = "requests" in body or body.get("truncate") in (True, "START", "END")
    if cuts or settings.get("autoTruncate", True) or not upstream.window:
        return
    if any(len(words(each)) > upstream.window for each in inputs_of(body)):
        message = f"This model's maximum context length is {upstream.window} tokens"
        raise Refuse(400, {"error": {"message": message}})


def whole(reply, body, tokens):
    """Like llama.cpp, it ignores `dimensions`."""
    inputs = inputs_of(body)
    vectors = list(map(vector_of, inputs))
    if "instances" in body:
        return {
            "predictions": [
                {"embeddings": {"values": vector, "statistics": {"token_count": len(words(text))}}}
                for text, vector in zip(inputs, vectors, strict=True)
            ]
        }
    usage = {"promptTokenCount": tokens.input}
    if "requests" in body:
        return {"embeddings": [{"values": vector} for vector in vectors], "usageMetadata": usage}
    if "content" in body:
        return {"embedding": {"values": vectors[0]}, "usageMetadata": usage}
    if "texts" in body:
        return {"embeddings": {"float": vectors}, "meta": {"billed_units": {"input_tokens": tokens.input}}}
    if "truncate" in body:
        return {"embeddings": vectors, "prompt_eval_count": tokens.input}
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{DIMENSIONS}f", *each)).decode() for each in vectors]
    data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    # Backwards, because only `index` gives the order.
    return {"data": data[::-1], "usage": {"prompt_tokens": tokens.input, "total_tokens": tokens.input}}
