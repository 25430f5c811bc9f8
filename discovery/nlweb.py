"""Search results in NLWeb's two forms: the flat one of its REST API, and the nested one of version 0.55."""

import uuid
from collections.abc import AsyncGenerator
from typing import cast
from urllib.parse import urlsplit

import orjson

from ..gateway.deployment import Deployment
from ..generated.models import AskAnswer, AskItem, AskMessage, AskMeta, AskRequest, AskResult
from .search import search

# The generated types spell this key `field_meta`.
_META = {"_meta": AskMeta(response_type="answer", version="0.55")}


async def ask(deployment: Deployment, request: AskRequest, accept: str) -> AskAnswer | AsyncGenerator[bytes]:
    query = request["query"]
    text = query if isinstance(query, str) else query["text"]
    found = await search(deployment, request.get("decontextualized_query") or text)
    by_default = isinstance(query, str) or "text/event-stream" in accept
    streaming = request.get("prefer", {}).get("streaming", request.get("streaming", by_default))
    streamed = streaming not in (False, "false", "False", "0")

    if not isinstance(query, str):
        items = [cast(AskItem, item) for _, item in found]
        return _nested_events(items) if streamed else cast(AskAnswer, {**_META, "results": items})
    query_id = request.get("query_id") or str(uuid.uuid4())
    results: list[AskResult] = [
        {
            "url": item["url"],
            "name": item["name"],
            "site": urlsplit(deployment.public_url).netloc,
            "score": score,
            "description": item["description"],
            "schema_object": cast(AskItem, item),
        }
        for score, item in found
    ]
    return _flat_events(query_id, results) if streamed else {"query_id": query_id, "results": results}


async def _flat_events(query_id: str, results: list[AskResult]) -> AsyncGenerator[bytes]:
    yield _event({"message_type": "begin-nlweb-response", "query_id": query_id})
    yield _event({"message_type": "result", "query_id": query_id, "content": results})
    yield _event({"message_type": "end-nlweb-response", "query_id": query_id})


async def _nested_events(items: list[AskItem]) -> AsyncGenerator[bytes]:
    yield b"event: start\n" + _event(cast(AskMessage, _META))
    for index, item in enumerate(items):
        yield b"event: result\n" + _event({"index": index, "item": item})
    yield b"event: complete\n" + _event(cast(AskMessage, _META))


def _event(message: AskMessage) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(message)
