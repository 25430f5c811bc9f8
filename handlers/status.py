"""The deployment's health and its contract."""

from functools import lru_cache

import orjson

from ..gateway.errors import StoreUnavailable
from ..generated import operations as op
from ..generated.models import Health, OpenApiDocument
from ._document import served_document
from ._generators import for_generators
from .call import Call, EncodedJson, handles


@handles(op.get_health)
async def get_health(call: Call[None]) -> Health:
    return {"status": "ok"}


@handles(op.get_readiness)
async def get_readiness(call: Call[None]) -> Health:
    # The worker's heartbeat is a write, so this is at most a few seconds old, and costs the store nothing.
    if call.deployment.store.failing:
        raise StoreUnavailable("the gateway cannot write to its store", retry_after=5)
    return {"status": "ok"}


@handles(op.get_open_api_document)
async def get_open_api_document(
    call: Call[None, op.GetOpenApiDocumentParameters],
) -> EncodedJson[OpenApiDocument]:
    exact = orjson.dumps(served_document(call.deployment))
    return EncodedJson(exact if call.parameters.get("view") == "exact" else _view_of(exact), 200)


@lru_cache(maxsize=1)  # making it holds the event loop for ten times as long as encoding does
def _view_of(exact: bytes) -> bytes:
    return orjson.dumps(for_generators(orjson.loads(exact)))
